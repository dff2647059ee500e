//! The objects that Flux and Argo CD look up by name: sources, ConfigMaps and Secrets.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::cluster::Cluster;
use crate::crd::{ObjectName, object};
use crate::json::Value;

pub const FLUX_SOURCES: &str = "source.toolkit.fluxcd.io";
pub const EXTERNAL_ARTIFACT: &str = "ExternalArtifact";
pub const ARGO_CD: &str = "argoproj.io";

/// Whether an object stands for what it installs.
pub fn is_installer_object(value: &Value) -> bool {
    matches!(
        (object::group_version(value).0, object::kind(value)),
        ("kustomize.toolkit.fluxcd.io", "Kustomization")
            | ("helm.toolkit.fluxcd.io", "HelmRelease")
            | (ARGO_CD, "Application" | "ApplicationSet")
    )
}

/// The default one stands for the paths of `--to` themselves.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// Which of an Application's several sources, counted from 1.
    pub source: Option<usize>,
}

impl Id {
    pub fn of(value: &Value) -> Self {
        let namespace = object::namespace(value).unwrap_or_default().into();
        Self { kind: object::kind(value).into(), namespace, name: object::name(value).into(), source: None }
    }

    /// What a reference in this object, such as `sourceRef`, names.
    pub fn resolve(&self, reference: &Value) -> Self {
        let namespace = reference["namespace"].as_str().unwrap_or(&self.namespace).into();
        Self { kind: text(&reference["kind"]), namespace, name: text(&reference["name"]), source: None }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{separator}{}", self.kind, self.namespace, self.name)?;
        self.source.map_or(Ok(()), |number| write!(f, " (source {number})"))
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

#[derive(Default)]
pub struct Objects(HashMap<Id, InGit>);

#[derive(PartialEq)]
struct InGit {
    value: Value,
    /// By SOPS. It is then of no use, and the cluster has it decrypted.
    is_encrypted: bool,
    /// What could not be substituted in it.
    missing: Vec<String>,
}

impl Objects {
    /// An ArtifactGenerator is found under each ExternalArtifact that it makes.
    pub fn add(&mut self, value: &Value, missing: &[String]) {
        let id = Id::of(value);
        let artifact = |entry: &Value| Id { kind: EXTERNAL_ARTIFACT.into(), name: text(&entry["name"]), ..id.clone() };
        let ids = match (object::group_version(value).0, object::kind(value)) {
            (FLUX_SOURCES, _) | ("", "ConfigMap" | "Secret") => vec![id],
            ("source.extensions.fluxcd.io", "ArtifactGenerator") => {
                items(&value["spec"]["artifacts"]).map(artifact).collect()
            }
            _ => return,
        };
        let is_encrypted =
            value.get("sops").is_some() || data(value).values().any(|text| text.contains("ENC[AES256_GCM,"));
        for id in ids {
            self.0.insert(id, InGit { value: value.clone(), is_encrypted, missing: missing.to_vec() });
        }
    }

    pub fn is_in_git(&self, id: &Id) -> bool {
        self.0.contains_key(id)
    }

    pub fn missing_in(&self, id: &Id) -> &[String] {
        self.0.get(id).map_or(&[], |found| &found.missing)
    }

    pub fn get(&self, id: &Id) -> Option<&Value> {
        self.0.get(id).filter(|found| !found.is_encrypted).map(|found| &found.value)
    }

    pub fn encrypted(&self, id: &Id) -> Option<&Value> {
        self.0.get(id).filter(|found| found.is_encrypted).map(|found| &found.value)
    }

    /// The names of the objects that differ, or that only one of the two has.
    pub fn differing(&self, other: &Self) -> BTreeSet<String> {
        let ids = self.0.keys().chain(other.0.keys());
        ids.filter(|id| self.0.get(id) != other.0.get(id)).map(|id| id.name.clone()).collect()
    }
}

/// None too if the role may not read it, which the caller then names as missing.
pub async fn from_cluster(cluster: &Cluster, group: &str, id: &Id) -> Option<Value> {
    let is_name = |text: &str| text.starts_with(char::is_alphanumeric) && !text.contains(['/', '%', '?', '#']);
    if !is_name(&id.name) || !is_name(&id.namespace) {
        return None;
    }
    let resource = cluster.resources_of_group(group).await.ok()?.into_iter().find(|it| it.kind == id.kind)?;
    let name = ObjectName { namespace: Some(id.namespace.clone()), name: id.name.clone() };
    cluster.get_object(&resource, &name).await.ok()?
}

/// The entries of a ConfigMap or a Secret.
pub fn data(value: &Value) -> BTreeMap<String, String> {
    let entries = |field: &str| value[field].as_object().into_iter().flatten();
    let decode = |content: &Value| match object::kind(value) {
        "Secret" => {
            let bytes = BASE64_STANDARD.decode(text(content).replace(['\n', '\r'], ""));
            String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
        }
        _ => text(content),
    };
    let stored = entries("data").map(|(key, content)| (key.to_string(), decode(content)));
    stored.chain(entries("stringData").map(|(key, content)| (key.to_string(), text(content)))).collect()
}
