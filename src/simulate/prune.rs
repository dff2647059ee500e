//! Pruning: what a schema takes out of an object (`pruning.Prune` and `PruneNonNullableNullsWithoutDefaults`).

use super::metadata;
use crate::crd::object::is_resource_field;
use crate::crd::{Additional, FieldPath, KubeVersion, Schema, Trail};
use crate::json::Value;

/// Earlier servers neither prune nor default a null that the schema does not allow, so it fails validation.
pub const NULL_HANDLING_SINCE: KubeVersion = KubeVersion(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PruneCause {
    /// The schema neither declares the key nor preserves unknown ones.
    Undeclared,
    /// A null where the schema allows none and has no default.
    Null,
    /// The metadata of an embedded resource is forced into the shape of ObjectMeta.
    ObjectMeta,
}

/// One key that pruning takes out, at a concrete path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PrunedField {
    pub path: FieldPath,
    pub cause: PruneCause,
}

/// What pruning would take out. Most objects lose nothing, so looking is kept apart from changing.
pub fn pruned_fields(schema: &Schema, object: &Value) -> Vec<PrunedField> {
    let mut walk = PruneWalk::default();
    walk.walk(Some(schema), object, Trail::Root, false);
    walk.pruned_fields
}

/// As [`pruned_fields`], for a value below the root, where `metadata` is a key like any other.
pub fn pruned_below_root(schema: &Schema, value: &Value) -> Vec<PrunedField> {
    let mut walk = PruneWalk::default();
    walk.walk(Some(schema), value, Trail::Index(&Trail::Root, 0), false);
    for pruned in &mut walk.pruned_fields {
        pruned.path.0.remove(0);
    }
    walk.pruned_fields
}

/// Prunes the fields whose cause `applies` accepts. Embedded metadata is always coerced.
pub fn prune_where(schema: &Schema, object: &mut Value, applies: impl Fn(PruneCause) -> bool) {
    let mut walk = PruneWalk::default();
    walk.walk(Some(schema), object, Trail::Root, false);
    for pruned in &walk.pruned_fields {
        if pruned.cause != PruneCause::ObjectMeta && applies(pruned.cause) {
            pruned.path.remove(object);
        }
    }
    for path in &walk.embedded {
        if let Some(resource) = path.get_mut(object) {
            metadata::coerce(resource);
        }
    }
}

fn is_dropped_null(schema: &Schema, value: &Value) -> bool {
    value.is_null() && !schema.nullable && schema.default.is_none()
}

#[derive(Default)]
struct PruneWalk {
    pruned_fields: Vec<PrunedField>,
    embedded: Vec<FieldPath>,
}

impl PruneWalk {
    /// The value's own JSON type picks the branch; the schema's `type` is never consulted.
    fn walk(&mut self, schema: Option<&Schema>, value: &Value, trail: Trail<'_>, list_preserves: bool) {
        let preserves = list_preserves || schema.is_some_and(|s| s.preserve_unknown);
        match value {
            Value::Array(items) => {
                let item_schema = schema.and_then(|s| s.items.as_deref());
                if item_schema.is_some() || !preserves {
                    for (index, item) in items.iter().enumerate() {
                        self.walk(item_schema, item, Trail::Index(&trail, index), preserves);
                    }
                }
            }
            Value::Object(fields) => {
                let is_root = matches!(trail, Trail::Root);
                let is_embedded = !is_root && schema.is_some_and(|s| s.embedded_resource);
                if is_embedded {
                    self.embedded_resource(value, trail);
                }
                for (key, child) in fields {
                    if is_root && is_resource_field(key) {
                        continue;
                    }
                    let here = Trail::Field(&trail, key);
                    match schema.and_then(|s| s.field(key)) {
                        node if is_embedded && is_resource_field(key) => self.nulls(node, child, here),
                        Some(node) if is_dropped_null(node, child) => self.pruned(here, PruneCause::Null),
                        Some(node) => self.descend(Some(node), child, here),
                        None if schema.is_some_and(|s| s.additional != Additional::Absent) => {
                            self.descend(None, child, here)
                        }
                        None if preserves => {}
                        None => self.pruned(here, PruneCause::Undeclared),
                    }
                }
            }
            _ => {}
        }
    }

    fn descend(&mut self, schema: Option<&Schema>, value: &Value, trail: Trail<'_>) {
        if value.is_object() || value.is_array() {
            self.walk(schema, value, trail, false);
        }
    }

    /// What is exempt from pruning still loses the nulls that its schema does not allow.
    fn nulls(&mut self, schema: Option<&Schema>, value: &Value, trail: Trail<'_>) {
        let Some(schema) = schema else { return };
        if is_dropped_null(schema, value) && !matches!(trail, Trail::Index(..)) {
            self.pruned(trail, PruneCause::Null);
        }
        for (key, child) in value.as_object().into_iter().flatten() {
            self.nulls(schema.field(key), child, Trail::Field(&trail, key));
        }
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            self.nulls(schema.items.as_deref(), item, Trail::Index(&trail, index));
        }
    }

    fn pruned(&mut self, trail: Trail<'_>, cause: PruneCause) {
        self.pruned_fields.push(PrunedField { path: trail.to_path(), cause });
    }

    fn embedded_resource(&mut self, resource: &Value, trail: Trail<'_>) {
        let path = trail.to_path();
        for lost in metadata::losses(resource) {
            self.pruned_fields.push(PrunedField {
                path: FieldPath([path.0.clone(), lost.0].concat()),
                cause: PruneCause::ObjectMeta,
            });
        }
        self.embedded.push(path);
    }
}

#[cfg(test)]
mod tests {
    use crate::json::json;

    use super::*;

    fn pruned(node: Value, value: Value) -> Value {
        let mut object = json!({"x": value});
        prune_where(&Schema::from_json(&json!({"type": "object", "properties": {"x": node}})), &mut object, |_| true);
        object["x"].take()
    }

    #[test]
    fn a_marker_is_not_inherited_by_declared_children() {
        let node = json!({"x-kubernetes-preserve-unknown-fields": true, "properties": {"known": {"type": "object"}}});
        assert_eq!(
            pruned(node, json!({"known": {"a": 1}, "other": {"a": null}})),
            json!({"known": {}, "other": {"a": null}})
        );
    }

    #[test]
    fn a_marker_on_a_list_carries_into_its_elements() {
        let node = json!({"x-kubernetes-preserve-unknown-fields": true, "items": {"items": {"type": "object"}}});
        assert_eq!(pruned(node, json!([[{"a": 1}]])), json!([[{"a": 1}]]));
    }

    #[test]
    fn additional_properties_true_empties_nested_objects() {
        let value = json!({"s": 1, "o": {"a": 1}, "l": [1, {"a": 1}], "n": null});
        assert_eq!(
            pruned(json!({"additionalProperties": true}), value),
            json!({"s": 1, "o": {}, "l": [1, {}], "n": null})
        );
    }

    #[test]
    fn nulls_go_unless_nullable_defaulted_or_in_a_list() {
        let node = json!({"properties": {"a": {}, "b": {"nullable": true}, "c": {"default": 1}, "l": {"items": {}}}});
        assert_eq!(
            pruned(node, json!({"a": null, "b": null, "c": null, "l": [null]})),
            json!({"b": null, "c": null, "l": [null]})
        );
    }
}
