//! The objects that Flux and Argo CD look up by name: sources, ConfigMaps and Secrets. Git comes before the cluster.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::cluster::Cluster;
use crate::crd::{ObjectName, object};
use crate::json::Value;

pub const FLUX_SOURCES: &str = "source.toolkit.fluxcd.io";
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

struct InGit {
    value: Value,
    /// What could not be substituted in it.
    missing: Vec<String>,
}

impl Objects {
    /// An object that SOPS has encrypted is of no use, and the cluster has it decrypted.
    pub fn add(&mut self, value: &Value, missing: &[String]) {
        let (group, kind) = (object::group_version(value).0, object::kind(value));
        let is_looked_up = group == FLUX_SOURCES || (group.is_empty() && ["ConfigMap", "Secret"].contains(&kind));
        let is_encrypted =
            || value.get("sops").is_some() || data(value).values().any(|text| text.contains("ENC[AES256_GCM,"));
        if is_looked_up && !is_encrypted() {
            self.0.insert(Id::of(value), InGit { value: value.clone(), missing: missing.to_vec() });
        }
    }

    pub fn is_in_git(&self, id: &Id) -> bool {
        self.0.contains_key(id)
    }

    pub fn missing_in(&self, id: &Id) -> &[String] {
        self.0.get(id).map_or(&[], |found| &found.missing)
    }

    /// None too if the role may not read it, which the caller then names as missing.
    pub async fn get(&self, group: &str, id: &Id, cluster: Option<&Cluster>) -> Option<Value> {
        if let Some(found) = self.0.get(id) {
            return Some(found.value.clone());
        }
        let is_name = |text: &str| text.starts_with(char::is_alphanumeric) && !text.contains(['/', '%', '?', '#']);
        let cluster = cluster.filter(|_| is_name(&id.name) && is_name(&id.namespace))?;
        let resource = cluster.resources_of_group(group).await.ok()?.into_iter().find(|it| it.kind == id.kind)?;
        let name = ObjectName { namespace: Some(id.namespace.clone()), name: id.name.clone() };
        cluster.get_object(&resource, &name).await.ok()?
    }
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
