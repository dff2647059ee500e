//! Schema algebra for bridges: a schema that holds and accepts whatever either of two does.

use std::collections::BTreeSet;

use crate::crd::schema::{
    DOCUMENTATION, JUNCTORS, LIST_MAP_KEYS, LIST_TYPE, LOWER_BOUNDS, MAP_TYPE, UPPER_BOUNDS, VALIDATIONS,
};
use crate::crd::{Additional, Schema, Type};
use crate::json::{Map, Value};

/// The keywords that say how server-side apply merges lists and maps. Changing them would change field ownership.
pub const TOPOLOGY: [&str; 3] = [LIST_TYPE, LIST_MAP_KEYS, MAP_TYPE];

/// Which schemas describe objects that already exist.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holders {
    First,
    Both,
}

/// A schema that prunes nothing that either keeps. It validates only what both demand, has the first one's list and map
/// types, and has no defaults or documentation.
pub fn merge(first: &Schema, second: &Schema, holders: Holders) -> Schema {
    let mut merged = merge_nodes(first, second, holders).0;
    merged.edit_all(&mut |node| {
        node.default = None;
        node.keywords.retain(|keyword, _| !DOCUMENTATION.contains(&keyword.as_str()));
    });
    merged
}

/// Also says whether types or sizes were loosened, so that a CEL rule above might not compile or cost too much.
fn merge_nodes(first: &Schema, second: &Schema, holders: Holders) -> (Schema, bool) {
    if first == second {
        return (first.clone(), false);
    }
    let nullable = first.nullable || second.nullable;
    if first.type_name() != second.type_name() {
        return (Schema { nullable, ..either_type(first, second) }, true);
    }
    if !have_same_object_form(first, second) {
        return (Schema { nullable, kind: first.kind, ..Schema::anything() }, true);
    }

    // The server estimates the cost of CEL rules from these keywords, here and in every rule below.
    let mut size_keywords = ["enum", "format", LIST_TYPE].iter().chain(&UPPER_BOUNDS);
    let is_resized = size_keywords.any(|keyword| first.keywords.get(keyword) != second.keywords.get(keyword));
    let mut has_loosened_child = false;
    let mut child = |of_first: Option<&Schema>, of_second: Option<&Schema>| match (of_first, of_second) {
        (Some(of_first), Some(of_second)) => {
            let (merged, is_loosened) = merge_nodes(of_first, of_second, holders);
            has_loosened_child |= is_loosened;
            Some(merged)
        }
        // Where one side preserves unknown fields, objects may hold anything under a key that only the other declares.
        (None, Some(only)) if first.preserve_unknown => Some(opened(&only.shape())),
        (Some(only), None) if second.preserve_unknown && holders == Holders::Both => Some(opened(&only.shape())),
        (of_first, of_second) => of_first.or(of_second).cloned(),
    };
    let names: BTreeSet<_> = first.properties.keys().chain(second.properties.keys()).collect();
    let properties = names
        .into_iter()
        .filter_map(|name| Some((name.clone(), child(first.properties.get(name), second.properties.get(name))?)));
    let allows_any_key = [first, second].iter().any(|node| node.additional == Additional::Allowed(true));
    let mut merged = Schema {
        properties: properties.collect(),
        items: child(first.items.as_deref(), second.items.as_deref()).map(Box::new),
        additional: match child(first.values(), second.values()) {
            Some(values) => Additional::Schema(Box::new(values)),
            None if allows_any_key => Additional::Allowed(true),
            None => Additional::Absent,
        },
        keywords: shared_keywords(first, second).into(),
        preserve_unknown: first.preserve_unknown || second.preserve_unknown,
        kind: first.kind,
        int_or_string: first.int_or_string,
        embedded_resource: first.embedded_resource,
        default: None,
        nullable,
    };
    if is_resized {
        remove_cel_rules(&mut merged);
    } else if has_loosened_child {
        merged.keywords.remove(VALIDATIONS);
    }
    (merged, is_resized || has_loosened_child)
}

/// A structural schema cannot be both a map and a record, or an embedded resource on one side only.
fn have_same_object_form(first: &Schema, second: &Schema) -> bool {
    let is_map = |node: &Schema| node.additional != Additional::Absent;
    let is_record = |node: &Schema| !is_map(node) && (node.preserve_unknown || !node.properties.is_empty());
    let mixes_map_and_record = (is_map(first) && is_record(second)) || (is_record(first) && is_map(second));
    let mixes_typed_and_untyped_map =
        is_map(first) && is_map(second) && first.values().is_some() != second.values().is_some();
    first.embedded_resource == second.embedded_resource && !mixes_map_and_record && !mixes_typed_and_untyped_map
}

fn remove_cel_rules(schema: &mut Schema) {
    schema.edit_all(&mut |node| {
        node.keywords.remove(VALIDATIONS);
    });
}

fn either_type(first: &Schema, second: &Schema) -> Schema {
    let both_among = |names: &[&str]| names.contains(&first.type_name()) && names.contains(&second.type_name());
    if both_among(&["integer", "number"]) {
        Schema::of_type(Type::Number)
    } else if both_among(&["integer", "string", "int-or-string"]) {
        Schema { int_or_string: true, ..Schema::default() }
    } else {
        Schema::anything()
    }
}

fn shared_keywords(first: &Schema, second: &Schema) -> Map {
    let mut shared = Map::new();
    for (keyword, value) in &first.keywords {
        let laxer = if TOPOLOGY.contains(&keyword.as_str()) {
            Some(value.clone())
        } else {
            second.keywords.get(keyword).and_then(|other| laxer_of(keyword, value, other))
        };
        if let Some(laxer) = laxer.filter(|laxer| !laxer.as_array().is_some_and(Vec::is_empty)) {
            shared.insert(keyword, laxer);
        }
    }
    shared
}

/// The value of a keyword that accepts whatever either value does. None if only leaving the keyword out does.
fn laxer_of(keyword: &str, first: &Value, second: &Value) -> Option<Value> {
    let [in_first, in_second] = [first, second].map(|value| value.as_array().map_or(&[][..], Vec::as_slice));
    if first == second {
        Some(first.clone())
    } else if LOWER_BOUNDS.contains(&keyword) {
        Some(if first.as_f64() < second.as_f64() { first } else { second }.clone())
    } else if UPPER_BOUNDS.contains(&keyword) {
        Some(if first.as_f64() > second.as_f64() { first } else { second }.clone())
    } else if keyword == "enum" {
        Some(in_first.iter().chain(in_second.iter().filter(|entry| !in_first.contains(entry))).cloned().collect())
    } else if keyword == "required" || keyword == VALIDATIONS {
        Some(in_first.iter().filter(|entry| in_second.contains(entry)).cloned().collect())
    } else {
        None
    }
}

/// The structural schema that prunes nothing, as `spec.preserveUnknownFields: true` did.
pub fn opened(schema: &Schema) -> Schema {
    let mut open = schema.clone();
    open.edit_all(&mut |node| {
        node.keywords.retain(|keyword, _| !JUNCTORS.contains(&keyword.as_str()));
        if node.values().is_none() || !node.properties.is_empty() {
            node.additional = Additional::Absent;
            node.preserve_unknown |= !node.int_or_string && matches!(node.kind, None | Some(Type::Object));
        }
        if node.kind == Some(Type::Array) && node.items.is_none() {
            node.items = Some(Box::new(Schema::anything()));
        }
    });
    open
}

/// Restores the rules for a structural schema that merging or opening can break.
pub fn make_structural(root: &mut Schema) {
    root.kind = Some(Type::Object);
    root.nullable = false;
    reset_resource_fields(root);
    root.edit_all(&mut |node| {
        if node.embedded_resource {
            reset_resource_fields(node);
        }
        if !has_valid_list_type(node) {
            make_atomic(node);
        }
        require_list_map_keys(node);
    });
}

/// The server allows no schema of our own for these fields.
fn reset_resource_fields(resource: &mut Schema) {
    for (name, kind) in [("apiVersion", Type::String), ("kind", Type::String), ("metadata", Type::Object)] {
        if let Some(field) = resource.properties.get_mut(name) {
            *field = Schema::of_type(kind);
        }
    }
}

/// The items of a set must be scalars or atomic, and the keys of a list of type map must be scalars.
fn has_valid_list_type(list: &Schema) -> bool {
    let Some(item) = list.items.as_deref() else { return true };
    let is_scalar = |node: &Schema| {
        let has_scalar_type = node.kind.is_some_and(|kind| !matches!(kind, Type::Object | Type::Array));
        !node.nullable && (node.int_or_string || has_scalar_type)
    };
    if list.text(LIST_TYPE) == Some("set") {
        is_scalar(item) || (!item.nullable && item.text(MAP_TYPE) == Some("atomic"))
    } else {
        list.list_map_keys().all(|key| !item.nullable && item.properties.get(key).is_some_and(is_scalar))
    }
}

/// Each key of a list of type map must be required or have a default.
fn require_list_map_keys(list: &mut Schema) {
    let keys: Vec<String> = list.list_map_keys().map(str::to_owned).collect();
    let Some(item) = list.items.as_deref_mut() else { return };
    for key in keys {
        let lacks_default = item.properties.get(&key).is_some_and(|node| node.default.is_none());
        if lacks_default && !item.required().any(|name| name == key) {
            let required = item.list("required").iter().cloned().chain([key.as_str().into()]).collect();
            item.keywords.insert("required", required);
        }
    }
}

/// CEL rules that use `oldSelf` are refused below an atomic list, so all CEL rules there are removed.
pub fn make_atomic(list: &mut Schema) {
    list.keywords.retain(|keyword, _| !TOPOLOGY.contains(&keyword.as_str()));
    remove_cel_rules(list);
}

#[cfg(test)]
mod tests {
    use crate::json::json;

    use super::*;

    fn merged(first: Value, second: Value) -> Value {
        merge(&Schema::from_json(&first), &Schema::from_json(&second), Holders::First).to_json()
    }

    #[test]
    fn only_what_both_demand_is_validated() {
        let node = |required: Value, bound: i64, only: &str| json!({"type": "object", "required": required, "properties": {"n": {"type": "integer", "minimum": bound, "enum": [bound]}, only: {"type": "string"}}});
        let expected = json!({"type": "object", "required": ["n"], "properties": {
            "n": {"type": "integer", "minimum": 1, "enum": [2, 1]}, "a": {"type": "string"}, "b": {"type": "string"},
        }});
        assert_eq!(merged(node(json!(["n", "a"]), 2, "a"), node(json!(["n", "b"]), 1, "b")), expected);
    }

    #[test]
    fn a_changed_type_takes_both_and_silences_rules_above_it() {
        let node = |kind: &str| json!({"type": "object", "x-kubernetes-validations": [{"rule": "has(self.n)"}], "properties": {"n": {"type": kind}}});
        assert_eq!(
            merged(node("string"), node("integer")),
            json!({"type": "object", "properties": {"n": {"x-kubernetes-int-or-string": true}}})
        );
        assert_eq!(
            merged(node("string"), node("array"))["properties"]["n"],
            json!({"x-kubernetes-preserve-unknown-fields": true})
        );
    }
}
