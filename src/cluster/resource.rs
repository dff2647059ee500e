//! Resources and their URLs.

use std::fmt;

use base64::Engine;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::{Metadata, NamespaceResourceScope};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::crd::{Crd, ObjectName};

const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Text as one segment of a URL, or one query value.
pub fn url_encode(text: &str) -> String {
    utf8_percent_encode(text, UNRESERVED).to_string()
}

/// A namespaced built-in kind, such as `ConfigMap` or `Lease`.
pub trait BuiltIn: Metadata<Ty = ObjectMeta, Scope = NamespaceResourceScope> + Serialize + DeserializeOwned {}

impl<K: Metadata<Ty = ObjectMeta, Scope = NamespaceResourceScope> + Serialize + DeserializeOwned> BuiltIn for K {}

/// One version of a resource, built-in or custom.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    /// Empty for the core group.
    pub group: String,
    pub version: String,
    pub plural: String,
    pub kind: String,
    pub is_namespaced: bool,
}

impl Resource {
    pub fn of(crd: &Crd, version: &str) -> Self {
        Self {
            group: crd.group.clone(),
            version: version.to_owned(),
            plural: crd.plural.clone(),
            kind: crd.kind.clone(),
            is_namespaced: crd.is_namespaced(),
        }
    }

    pub fn built_in<K: BuiltIn>() -> Self {
        Self { is_namespaced: true, ..Self::cluster_scoped::<K>() }
    }

    pub fn namespaces() -> Self {
        Self::cluster_scoped::<k8s_openapi::api::core::v1::Namespace>()
    }

    pub(super) fn cluster_scoped<K: k8s_openapi::Resource>() -> Self {
        Self {
            group: K::GROUP.to_owned(),
            version: K::VERSION.to_owned(),
            plural: K::URL_PATH_SEGMENT.to_owned(),
            kind: K::KIND.to_owned(),
            is_namespaced: false,
        }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// In one namespace, or across all.
    pub(super) fn collection(&self, namespace: Option<&str>) -> String {
        let (prefix, plural) = (version_path(&self.group, &self.version), url_encode(&self.plural));
        match namespace {
            Some(namespace) if self.is_namespaced => format!("{prefix}/namespaces/{}/{plural}", url_encode(namespace)),
            _ => format!("{prefix}/{plural}"),
        }
    }

    /// The URL path of one object.
    pub fn path(&self, name: &ObjectName) -> String {
        format!("{}/{}", self.collection(name.namespace.as_deref()), url_encode(&name.name))
    }

    /// What discovery publishes as `storageVersionHash` when this version is the storage version.
    pub fn storage_hash(&self) -> String {
        base64::prelude::BASE64_STANDARD
            .encode(&Sha256::digest(format!("{}/{}/{}", self.group, self.version, self.kind))[..8])
    }
}

/// As kubectl and RBAC name it: `secrets`, `deployments.apps`.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.plural, if self.group.is_empty() { "" } else { "." }, self.group)
    }
}

pub(super) fn version_path(group: &str, version: &str) -> String {
    if group.is_empty() {
        format!("/api/{}", url_encode(version))
    } else {
        format!("/apis/{}/{}", url_encode(group), url_encode(version))
    }
}
