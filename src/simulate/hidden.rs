//! Fields that an object's own metadata names, and that a schema prunes.
//!
//! The API server prunes on every read, so a value that a newer schema lacks cannot be read, though etcd holds it until
//! the object's next write. `managedFields` and the last-applied annotation are not pruned, and still name it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::crd::object::{self, is_resource_field, managed_fields};
use crate::crd::schema::{LIST_TYPE, MAP_TYPE};
use crate::crd::{Additional, Crd, FieldPath, Schema, Trail};
use crate::json::Value;

/// When a CRD was last changed, as far as its metadata tells. Both marks are the API server's, not a client's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastChange {
    /// The etcd revision of its last write of any kind.
    revision: Option<u64>,
    /// The last time at which a field manager changed its spec, in RFC 3339 and UTC, so that the texts sort by time.
    time: Option<String>,
}

impl LastChange {
    pub fn of(crd: &Crd) -> Self {
        let entries = crd.metadata.get("managedFields").and_then(Value::as_array).into_iter().flatten();
        let spec_writers = entries.filter(|entry| managed_fields::lists_field(entry, &["spec", "versions"]));
        Self {
            revision: crd.metadata.get("resourceVersion").and_then(Value::as_str).and_then(|text| text.parse().ok()),
            time: spec_writers.filter_map(|entry| entry["time"].as_str()).max().map(str::to_owned),
        }
    }

    pub fn is_known(&self) -> bool {
        self.revision.is_some() || self.time.is_some()
    }

    /// Whether the object is known to have been written since, which erased whatever the change hid.
    pub fn precedes(&self, object: &Value) -> bool {
        let revision = || object::meta(object, "resourceVersion").parse::<u64>().ok();
        let mut write_times = managed_fields::entries(object).iter().filter_map(|entry| entry["time"].as_str());
        self.revision.is_some_and(|changed| revision() > Some(changed))
            || self.time.as_deref().is_some_and(|changed| write_times.any(|written| written > changed))
    }
}

/// The highest fields that a `managedFields` entry lists and `schema` prunes. List elements have the index 0.
pub fn in_managed_fields(entry: &Value, schema: &Schema) -> Vec<FieldPath> {
    let mut found = Vec::new();
    walk(&entry["fieldsV1"], schema, Trail::Root, false, &mut found);
    found
}

/// `list_preserves` is set in the elements of a list that has the preserve-unknown-fields marker.
fn walk(fields: &Value, node: &Schema, trail: Trail<'_>, list_preserves: bool, found: &mut Vec<FieldPath>) {
    let preserves = list_preserves || node.preserve_unknown;
    let is_resource = matches!(trail, Trail::Root) || node.embedded_resource;
    for (key, below) in fields.as_object().into_iter().flatten() {
        if let Some(name) = key.strip_prefix("f:") {
            let here = Trail::Field(&trail, name);
            match node.field(name) {
                _ if is_resource && is_resource_field(name) => {}
                Some(child) => walk(below, child, here, false, found),
                None if preserves || node.additional != Additional::Absent => {}
                None => found.push(here.to_path()),
            }
        } else if key.starts_with("k:")
            && let Some(item) = &node.items
        {
            walk(below, item, Trail::Index(&trail, 0), preserves, found);
        }
    }
}

/// Whether `managedFields` would list the field at `path`. It lists nothing inside an atomic list or map.
pub fn is_tracked_by_field_managers(path: &FieldPath, schema: &Schema) -> bool {
    let mut node = schema;
    for segment in &path.0 {
        let is_atomic_list = node.items.is_some() && node.text(LIST_TYPE) != Some("map");
        if is_atomic_list || node.text(MAP_TYPE) == Some("atomic") {
            return false;
        }
        match node.child(segment) {
            Some(child) => node = child,
            None => break,
        }
    }
    true
}

#[test]
fn only_fields_that_the_schema_prunes_are_found() {
    use crate::json::json;
    let schema = Schema::from_json(&json!({"properties": {"spec": {"properties": {
        "open": {"x-kubernetes-preserve-unknown-fields": true},
        "map": {"additionalProperties": {"properties": {"a": {}}}},
        "keyed": {"x-kubernetes-list-type": "map", "items": {"properties": {"a": {}}}},
        "atomic": {"items": {"properties": {"a": {}}}},
    }}}}));
    let two = json!({".": {}, "f:a": {}, "f:b": {}});
    let spec =
        json!({"f:gone": two, "f:open": two, "f:map": {"f:key": two}, "f:keyed": {"k:{\"a\":1}": two}, "f:atomic": {}});
    let entry = json!({"fieldsV1": {"f:metadata": {"f:labels": two}, "f:spec": spec}});
    let found: Vec<_> =
        in_managed_fields(&entry, &schema).iter().map(|path| schema.generalise(path).to_string()).collect();
    assert_eq!(found, ["spec.gone", "spec.keyed[].b", "spec.map.*.b"]);
    let is_tracked = |path: &str| is_tracked_by_field_managers(&path.parse().unwrap(), &schema);
    assert!(is_tracked("spec.gone") && is_tracked("spec.keyed[0].b") && !is_tracked("spec.atomic[0].b"));
}
