//! What every Kubernetes object has: its type and its name.

pub mod managed_fields;
pub mod owners;
pub mod references;
pub mod shortfall;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::Value;

/// The annotation in which client-side `kubectl apply` keeps the manifest.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ObjectName {
    /// Null for a cluster-scoped object.
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectName {
    pub fn of(object: &Value) -> Self {
        Self { namespace: namespace(object).map(str::to_owned), name: name(object).to_owned() }
    }

    /// The Service in the `clientConfig` of a webhook.
    pub fn of_service(service: &Value) -> Option<Self> {
        Some(Self {
            namespace: Some(service["namespace"].as_str()?.to_owned()),
            name: service["name"].as_str()?.to_owned(),
        })
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// A text field of `metadata`, or "".
pub fn meta<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

/// The entries of a list in `metadata`, such as `ownerReferences`.
pub fn meta_list<'a>(object: &'a Value, field: &str) -> &'a [Value] {
    object["metadata"][field].as_array().map_or(&[], Vec::as_slice)
}

pub fn name(object: &Value) -> &str {
    meta(object, "name")
}

pub fn namespace(object: &Value) -> Option<&str> {
    Some(meta(object, "namespace")).filter(|namespace| !namespace.is_empty())
}

pub fn is_being_deleted(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub fn kind(object: &Value) -> &str {
    object["kind"].as_str().unwrap_or_default()
}

/// The two halves of `apiVersion`, in an object, an owner reference or a `managedFields` entry.
pub fn group_version(holder: &Value) -> (&str, &str) {
    let api_version = holder["apiVersion"].as_str().unwrap_or_default();
    api_version.rsplit_once('/').unwrap_or(("", api_version))
}

/// Whether a top-level key is one that the server treats apart from the schema.
pub fn is_resource_field(key: &str) -> bool {
    matches!(key, "apiVersion" | "kind" | "metadata")
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

/// Removes an annotation, and the map too if it was the last, as the server would.
pub fn remove_annotation(object: &mut Value, key: &str) -> Option<Value> {
    let metadata = object.get_mut("metadata")?.as_object_mut()?;
    let annotations = metadata.get_mut("annotations")?.as_object_mut()?;
    let removed = annotations.remove(key);
    if annotations.is_empty() {
        metadata.remove("annotations");
    }
    removed
}
