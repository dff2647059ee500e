//! Schema algebra for bridges: a schema that holds and accepts whatever either of two does.

use std::collections::BTreeSet;

use crate::crd::schema::{
    DOCUMENTATION, JUNCTORS, LIST_MAP_KEYS, LIST_TYPE, LOWER_BOUNDS, MAP_TYPE, UPPER_BOUNDS, VALIDATIONS,
};
use crate::crd::{Additional, Schema, Type};
use crate::json::{Map, Text, Value};

/// How lists and maps merge under server-side apply. Changing it would change who owns what.
pub const TOPOLOGY: [&str; 3] = [LIST_TYPE, LIST_MAP_KEYS, MAP_TYPE];

/// Which schemas describe objects that already exist.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holders {
    First,
    Both,
}

/// Holds both. It validates only what both demand, keeps the first one's topology, and has no defaults or prose.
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
    let is_struct =
        |node: &Schema| node.additional == Additional::Absent && (node.preserve_unknown || !node.properties.is_empty());
    let is_map = |node: &Schema| node.additional != Additional::Absent;
    let maps_differ = is_map(first) && is_map(second) && first.values().is_some() != second.values().is_some();
    if first.embedded_resource != second.embedded_resource
        || maps_differ
        || is_map(first) && is_struct(second)
        || is_struct(first) && is_map(second)
    {
        return (Schema { nullable, kind: first.kind, ..Schema::anything() }, true);
    }

    let mut loosened = ["enum", "format", LIST_TYPE]
        .iter()
        .chain(&UPPER_BOUNDS)
        .any(|keyword| first.keywords.get(keyword) != second.keywords.get(keyword));
    let resized = loosened;
    let mut child = |a: Option<&Schema>, b: Option<&Schema>| match (a, b) {
        (Some(a), Some(b)) => {
            let (merged, changed) = merge_nodes(a, b, holders);
            loosened |= changed;
            Some(merged)
        }
        // Where one side keeps unknown keys, objects may hold anything under a key that only the other declares.
        (None, Some(only)) if first.preserve_unknown => Some(opened(&shape_of(only))),
        (Some(only), None) if second.preserve_unknown && holders == Holders::Both => Some(opened(&shape_of(only))),
        (a, b) => a.or(b).cloned(),
    };
    let names: BTreeSet<_> = first.properties.keys().chain(second.properties.keys()).collect();
    let properties = names
        .into_iter()
        .filter_map(|name| Some((name.clone(), child(first.properties.get(name), second.properties.get(name))?)));
    let mut merged = Schema {
        properties: properties.collect(),
        items: child(first.items.as_deref(), second.items.as_deref()).map(Box::new),
        additional: match child(first.values(), second.values()) {
            Some(values) => Additional::Schema(Box::new(values)),
            None if [first, second].iter().any(|node| node.additional == Additional::Allowed(true)) => {
                Additional::Allowed(true)
            }
            None => Additional::Absent,
        },
        keywords: shared_keywords(first, second),
        preserve_unknown: first.preserve_unknown || second.preserve_unknown,
        kind: first.kind,
        int_or_string: first.int_or_string,
        embedded_resource: first.embedded_resource,
        default: None,
        nullable,
    };
    if resized {
        merged.edit_all(&mut |node| drop(node.keywords.remove(VALIDATIONS)));
    } else if loosened {
        merged.keywords.remove(VALIDATIONS);
    }
    (merged, loosened)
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
    let shared = |(keyword, a): (&Text, &Value)| {
        let (name, b) = (keyword.as_str(), second.keywords.get(keyword));
        let (listed_first, listed_second) = (first.list(name), second.list(name));
        let value = match b {
            _ if TOPOLOGY.contains(&name) => a.clone(),
            None => return None,
            Some(b) if a == b => a.clone(),
            Some(b) if LOWER_BOUNDS.contains(&name) => if a.as_f64() < b.as_f64() { a } else { b }.clone(),
            Some(b) if UPPER_BOUNDS.contains(&name) => if a.as_f64() > b.as_f64() { a } else { b }.clone(),
            Some(_) if name == "enum" => listed_first
                .iter()
                .chain(listed_second.iter().filter(|entry| !listed_first.contains(entry)))
                .cloned()
                .collect(),
            Some(_) if name == "required" || name == VALIDATIONS => {
                listed_first.iter().filter(|entry| listed_second.contains(entry)).cloned().collect()
            }
            Some(_) => return None,
        };
        (!value.as_array().is_some_and(Vec::is_empty)).then(|| (keyword.clone(), value))
    };
    first.keywords.iter().filter_map(shared).collect()
}

/// Types and nesting alone: it holds what `schema` holds, and demands nothing else.
pub fn shape_of(schema: &Schema) -> Schema {
    let mut shape = schema.clone();
    shape.edit_all(&mut |node| {
        node.default = None;
        node.keywords = Default::default();
    });
    shape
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

/// Mends what the edits above can break of the server's rules for a schema.
pub fn make_structural(root: &mut Schema) {
    fn plain_resource_fields(node: &mut Schema) {
        for (name, kind) in [("apiVersion", Type::String), ("kind", Type::String), ("metadata", Type::Object)] {
            node.properties.get_mut(name).into_iter().for_each(|field| *field = Schema::of_type(kind));
        }
    }
    (root.kind, root.nullable) = (Some(Type::Object), false);
    plain_resource_fields(root);
    root.edit_all(&mut |node| {
        if node.embedded_resource {
            plain_resource_fields(node);
        }
        let keys: Vec<String> = node.list_map_keys().map(str::to_owned).collect();
        let is_set = node.text(LIST_TYPE) == Some("set");
        let Some(item) = node.items.as_deref_mut().filter(|_| is_set || !keys.is_empty()) else { return };
        let is_scalar = |node: &Schema| {
            !node.nullable
                && (node.int_or_string || node.kind.is_some_and(|kind| !matches!(kind, Type::Object | Type::Array)))
        };
        let is_sound = match is_set {
            true => is_scalar(item) || !item.nullable && item.text(MAP_TYPE) == Some("atomic"),
            false => !item.nullable && keys.iter().all(|key| item.properties.get(key).is_some_and(is_scalar)),
        };
        if !is_sound {
            return make_atomic(node);
        }
        let needed = keys.iter().filter(|key| {
            item.properties.get(key).is_some_and(|node| node.default.is_none())
                && !item.required().any(|name| name == *key)
        });
        let required: Vec<Value> =
            item.list("required").iter().cloned().chain(needed.map(|key| key.as_str().into())).collect();
        item.keywords.extend((!required.is_empty()).then(|| ("required", required.into_iter().collect())));
    });
}

/// Rules that use `oldSelf` are refused below an atomic list, so all rules there go.
pub fn make_atomic(list: &mut Schema) {
    list.keywords.retain(|keyword, _| !TOPOLOGY.contains(&keyword.as_str()));
    list.edit_all(&mut |node| drop(node.keywords.remove(VALIDATIONS)));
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
