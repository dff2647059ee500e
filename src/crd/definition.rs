//! A CustomResourceDefinition, in the form in which the server would hold it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::schema::find_unknown_keywords;
use super::{Conversion, Schema, v1beta1, without_empty_settings};
use crate::json::{Map, Value, json};
use crate::manifest::{Location, QUOTABLE_DEPTH};

pub const CRD_API_VERSION: &str = "apiextensions.k8s.io/v1";
const LEGACY_API_VERSION: &str = "apiextensions.k8s.io/v1beta1";
pub const CRD_KIND: &str = "CustomResourceDefinition";

#[derive(Debug, thiserror::Error)]
#[error("the CRD {name} {cause}")]
pub struct CrdError {
    name: String,
    cause: String,
}

/// One entry of `spec.versions`.
#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    pub name: String,
    pub served: bool,
    pub storage: bool,
    /// Empty where `has_schema` is false, as only a CRD from v1beta1 may be.
    pub schema: Arc<Schema>,
    pub has_schema: bool,
    /// Subresources, printer columns and the rest.
    pub settings: Map,
}

impl Version {
    pub fn subresource(&self, name: &str) -> Option<&Value> {
        self.settings.get("subresources")?.get(name)
    }

    pub fn has_status_subresource(&self) -> bool {
        self.subresource("status").is_some()
    }

    pub fn is_deprecated(&self) -> bool {
        self.settings.contains_key("deprecated")
    }

    fn from_json(json: &Value) -> Option<Self> {
        let schema = json.at(&["schema", "openAPIV3Schema"]).filter(|schema| !schema.is_null());
        let settings =
            ["deprecated", "deprecationWarning", "subresources", "additionalPrinterColumns", "selectableFields"];
        let settings = settings.into_iter().filter_map(|key| Some((key.to_owned(), json.get(key)?.clone()))).collect();
        Some(Self {
            name: json["name"].as_str()?.to_owned(),
            served: json["served"] == true,
            storage: json["storage"] == true,
            schema: Arc::new(schema.map(Schema::from_json).unwrap_or_default()),
            has_schema: schema.is_some(),
            settings: into_map(without_empty_settings(&settings)),
        })
    }

    fn to_json(&self) -> Value {
        let mut json = Value::from(self.settings.clone());
        json["name"] = self.name.as_str().into();
        json["served"] = self.served.into();
        json["storage"] = self.storage.into();
        if self.has_schema {
            json["schema"]["openAPIV3Schema"] = self.schema.to_json();
        }
        json
    }
}

#[derive(Clone, Debug)]
pub struct Crd {
    /// `<plural>.<group>`.
    pub name: String,
    pub group: String,
    pub kind: String,
    pub plural: String,
    /// `Namespaced` or `Cluster`, unless the manifest is wrong.
    pub scope: String,
    /// `spec.names`, with the server's defaults filled in.
    pub names: Map,
    /// Never empty.
    pub versions: Vec<Version>,
    pub conversion: Conversion,
    /// `spec.preserveUnknownFields`, which switches all pruning off.
    pub legacy_preserve: bool,
    /// Whether the manifest spells that flag out. A server-side apply that omits it leaves it as it is.
    pub states_legacy_preserve: bool,
    /// `status.storedVersions`. A manifest from Git has none.
    pub stored_versions: Option<Vec<String>>,
    /// The condition `StorageMigrating`, which Kubernetes' own storage version migrator sets from 1.36.
    pub is_migrating_storage: bool,
    pub metadata: Map,
    /// Whether the manifest was `apiextensions.k8s.io/v1beta1`.
    pub written_as_v1beta1: bool,
    /// Schema keywords in the manifest that the server does not know, and drops.
    pub unknown_keywords: BTreeSet<String>,
    /// Fields of the manifest that planning has removed, because the cluster's Kubernetes release would drop them.
    pub unsupported_fields: BTreeSet<&'static str>,
    /// Where the CRD was read, if from a file.
    pub location: Option<Location>,
    /// The chart file that Helm rendered it from, if the input is the output of `helm template`.
    pub helm_source: Option<Arc<str>>,
}

impl Crd {
    pub fn is_crd(json: &Value) -> bool {
        json["kind"] == CRD_KIND && json["apiVersion"].as_str().is_some_and(|v| v.starts_with("apiextensions.k8s.io/"))
    }

    /// Reads a v1 or v1beta1 manifest. What only the server would object to is kept, for the checks to find.
    pub fn from_json(json: &Value) -> Result<Self, CrdError> {
        let name = json["metadata"]["name"].as_str();
        let error = |cause: String| CrdError { name: name.unwrap_or("in this document").to_owned(), cause };
        let written_as_v1beta1 = json["apiVersion"] == LEGACY_API_VERSION;
        if !written_as_v1beta1 && json["apiVersion"] != CRD_API_VERSION {
            return Err(error(format!("has the unknown apiVersion {}", json["apiVersion"])));
        }
        if json.depth() > QUOTABLE_DEPTH {
            return Err(error(format!("is nested too deep: over the limit of {QUOTABLE_DEPTH} levels")));
        }
        let converted = written_as_v1beta1.then(|| v1beta1::spec_to_v1(&json["spec"]));
        let spec = converted.as_ref().unwrap_or(&json["spec"]);
        let text = |keys: &[&str]| {
            let found = spec.at(keys).and_then(Value::as_str).map(str::to_owned);
            found.ok_or_else(|| error(format!("has no spec.{}", keys.join("."))))
        };
        let group = text(&["group"])?;
        let kind = text(&["names", "kind"])?;
        let plural = text(&["names", "plural"])?;
        let mut names = into_map(without_empty_settings(&spec["names"]));
        names.get_or_insert_with("singular", || kind.to_lowercase().into());
        names.get_or_insert_with("listKind", || format!("{kind}List").into());
        let entries = spec["versions"].as_array().filter(|entries| !entries.is_empty());
        let entries = entries.ok_or_else(|| error("has no spec.versions".into()))?;
        let versions: Option<Vec<_>> = entries.iter().map(Version::from_json).collect();
        let mut versions = versions.ok_or_else(|| error("has a version without a name".into()))?;
        share_equal_schemas(&mut versions);
        let mut unknown_keywords = BTreeSet::new();
        for entry in entries {
            find_unknown_keywords(&entry["schema"]["openAPIV3Schema"], &mut unknown_keywords);
        }
        let stored = json["status"]["storedVersions"].decode::<Vec<String>>();
        Ok(Self {
            name: name.ok_or_else(|| error("has no metadata.name".into()))?.to_owned(),
            scope: text(&["scope"])?,
            group,
            kind,
            plural,
            names,
            versions,
            conversion: Conversion::of(json, &spec["conversion"]),
            legacy_preserve: spec["preserveUnknownFields"] == true,
            states_legacy_preserve: spec["preserveUnknownFields"].is_boolean(),
            unknown_keywords,
            unsupported_fields: BTreeSet::new(),
            stored_versions: stored.ok().filter(|stored| !stored.is_empty()),
            is_migrating_storage: json["status"]["conditions"].as_array().is_some_and(|conditions| {
                conditions
                    .iter()
                    .any(|condition| condition["type"] == "StorageMigrating" && condition["status"] == "True")
            }),
            metadata: into_map(json["metadata"].clone()),
            written_as_v1beta1,
            location: None,
            helm_source: None,
        })
    }

    /// `spec`, in v1 form.
    pub fn spec(&self) -> Value {
        let mut spec =
            json!({"group": self.group, "scope": self.scope, "names": self.names, "conversion": self.conversion.json});
        spec["versions"] = self.versions.iter().map(Version::to_json).collect();
        if self.legacy_preserve {
            spec["preserveUnknownFields"] = true.into();
        }
        spec
    }

    /// A v1 manifest with the name, labels, annotations and spec.
    pub fn to_manifest(&self) -> Value {
        let mut manifest = json!({"apiVersion": CRD_API_VERSION, "kind": CRD_KIND, "metadata": {"name": self.name}});
        for key in ["labels", "annotations"] {
            let mut entries = into_map(self.metadata.get(key).cloned().unwrap_or_default());
            entries.remove(super::object::LAST_APPLIED);
            if !entries.is_empty() {
                manifest["metadata"][key] = entries.into();
            }
        }
        manifest["spec"] = self.spec();
        manifest
    }

    /// Whether the specs are equal. What an operator injects into `spec.conversion` does not count.
    pub fn same_spec(&self, other: &Self) -> bool {
        (&self.group, &self.scope, &self.names, self.legacy_preserve)
            == (&other.group, &other.scope, &other.names, other.legacy_preserve)
            && self.conversion.is_same_as(&other.conversion)
            && self.versions == other.versions
    }

    /// Whether the CRD uses what the server allows only once `spec.preserveUnknownFields` is off: defaults or a webhook.
    pub fn needs_pruning(&self) -> bool {
        self.uses(|node| node.default.is_some()) || self.conversion.is_webhook()
    }

    /// Whether a schema node of any version has the feature.
    pub fn uses(&self, feature: impl Fn(&Schema) -> bool) -> bool {
        self.versions.iter().any(|version| version.schema.any(&feature))
    }

    pub fn is_namespaced(&self) -> bool {
        self.scope == "Namespaced"
    }

    pub fn version(&self, name: &str) -> Option<&Version> {
        self.versions.iter().find(|version| version.name == name)
    }

    pub fn serves(&self, name: &str) -> bool {
        self.version(name).is_some_and(|version| version.served)
    }

    pub fn served(&self) -> impl Iterator<Item = &Version> {
        self.versions.iter().filter(|version| version.served)
    }

    /// The storage version; the first one in a CRD that wrongly marks none.
    pub fn storage(&self) -> &Version {
        self.versions.iter().find(|version| version.storage).unwrap_or(&self.versions[0])
    }

    /// The version to read and write through: the storage version if it is served, else the first served one.
    pub fn request_version(&self) -> &Version {
        let storage = self.storage();
        if storage.served { storage } else { self.served().next().unwrap_or(storage) }
    }

    /// The versions that etcd may hold: `status.storedVersions`, or all where that is unknown.
    pub fn possibly_stored(&self) -> impl Iterator<Item = &Version> {
        self.versions
            .iter()
            .filter(|v| v.storage || self.stored_versions.as_ref().is_none_or(|stored| stored.contains(&v.name)))
    }

    /// Makes `name` the storage version, and notes it in `status.storedVersions` as the server does.
    pub fn switch_storage(&mut self, name: &str) {
        for version in &mut self.versions {
            version.storage = version.name == name;
        }
        if let Some(stored) = &mut self.stored_versions
            && !stored.iter().any(|version| version == name)
        {
            stored.push(name.to_owned());
        }
    }

    pub fn api_version(&self, version: &str) -> String {
        format!("{}/{version}", self.group)
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.get("deletionTimestamp").is_some_and(Value::is_string)
    }

    /// It goes up with every change of the spec. A manifest from Git has none.
    pub fn generation(&self) -> Option<i64> {
        self.metadata.get("generation")?.as_i64()
    }

    pub fn uid(&self) -> Option<&str> {
        self.metadata.get("uid")?.as_str()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.get("labels")?.get(key)?.as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.get("annotations")?.get(key)?.as_str()
    }

    pub fn short_names(&self) -> impl Iterator<Item = &str> {
        self.names.get("shortNames").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
    }
}

/// A CRD as the API server would show it through v1. etcd holds CRDs as v1beta1, even on the latest releases.
pub fn to_v1(mut crd: Value) -> Value {
    if crd["apiVersion"] == LEGACY_API_VERSION {
        crd["apiVersion"] = CRD_API_VERSION.into();
        crd["spec"] = v1beta1::spec_to_v1(&crd["spec"]);
    }
    crd
}

/// Equal schemas become one allocation, so that later comparisons are a pointer test.
fn share_equal_schemas(versions: &mut [Version]) {
    for later in 1..versions.len() {
        if let Some(earlier) = versions[..later].iter().find(|earlier| earlier.schema == versions[later].schema) {
            versions[later].schema = Arc::clone(&earlier.schema);
        }
    }
}

fn into_map(value: Value) -> Map {
    match value {
        Value::Object(map) => map,
        _ => Map::new(),
    }
}
