//! What each keyword of a schema may hold, and which may stand together (`ValidateCustomResourceDefinitionOpenAPISchema`).

use super::errors::{CrdErrors, Requirement};
use crate::crd::schema::{
    EMBEDDED_RESOURCE, INT_OR_STRING, JUNCTORS, LIST_MAP_KEYS, LIST_TYPE, MAP_TYPE, PRESERVE_UNKNOWN, VALIDATIONS,
};
use crate::crd::{Additional, FieldPath, Schema, Type};
use crate::json::Value;

pub fn check(root: &Schema, errors: &mut CrdErrors) {
    if root.nullable {
        errors.raise(Requirement::Strict, Some(&FieldPath::root()), "the root must not be nullable");
    }
    check_tree(root, &FieldPath::root(), errors);
}

/// The branches of a node's `allOf`, `anyOf`, `oneOf` and `not`, each with its keyword.
pub fn branches(node: &Schema) -> impl Iterator<Item = (&'static str, Schema)> {
    JUNCTORS.into_iter().flat_map(|keyword| {
        let single = node.keywords.get(keyword).filter(|value| value.is_object());
        node.list(keyword).iter().chain(single).map(move |branch| (keyword, Schema::from_json(branch)))
    })
}

fn check_tree(top: &Schema, top_path: &FieldPath, errors: &mut CrdErrors) {
    top.walk(&mut |below, node| {
        let path = || FieldPath([&top_path.0[..], &below.0].concat());
        check_node(node, &mut |requirement, reason| errors.raise(requirement, Some(&path()), reason));
        for (_, branch) in branches(node) {
            check_tree(&branch, &path(), errors);
        }
    });
}

fn check_node(node: &Schema, raise: &mut impl FnMut(Requirement, String)) {
    for (keyword, value) in &node.keywords {
        if let Some((requirement, cause)) = keyword_error(keyword, value) {
            raise(requirement, format!("{keyword} {cause}"));
        }
    }
    if !node.properties.is_empty() && !matches!(node.additional, Additional::Absent | Additional::Allowed(true)) {
        raise(Requirement::Strict, "properties and additionalProperties exclude each other".into());
    }
    for (keyword, kind) in [(MAP_TYPE, Type::Object), (LIST_TYPE, Type::Array)] {
        if node.keywords.contains_key(keyword) && node.kind != Some(kind) {
            raise(Requirement::Strict, format!("{keyword} needs type: {}", kind.name()));
        }
    }
    let list_type = node.text(LIST_TYPE);
    if (list_type == Some("map")) != node.keywords.contains_key(LIST_MAP_KEYS) {
        raise(Requirement::Strict, format!("{LIST_TYPE}: map and {LIST_MAP_KEYS} need each other"));
    }
    if let (Some(list_type @ ("set" | "map")), Some(items)) = (list_type, &node.items) {
        if items.nullable {
            raise(
                Requirement::PresentListKeys,
                format!("the items of a list of type {list_type} must not be nullable"),
            );
        }
        if list_type == "set" { check_set_items(items, raise) } else { check_list_keys(node, items, raise) }
    }
}

/// `Schema` keeps a keyword that it has a field for only where the value is malformed.
fn keyword_error(keyword: &str, value: &Value) -> Option<(Requirement, &'static str)> {
    let is_list_of = |is_entry: fn(&Value) -> bool| value.as_array().is_some_and(|items| items.iter().all(is_entry));
    let (is_sound, cause) = match keyword {
        "type" if value.is_string() && value != "null" => {
            return Some((Requirement::TypeName, "must be object, array, string, integer, number or boolean"));
        }
        "$schema" => return Some((Requirement::Structural, "is not supported")),
        "type" => (false, "must name one type, and not null: use nullable"),
        "id" | "$ref" | "additionalItems" | "uniqueItems" => (false, "is not supported"),
        "definitions" | "dependencies" | "patternProperties" => {
            (value.as_object().is_some_and(crate::json::Map::is_empty), "is not supported")
        }
        "items" | "not" | "properties" | "externalDocs" => (value.is_object(), "must be an object"),
        "additionalProperties" => (false, "must be a schema or a boolean"),
        PRESERVE_UNKNOWN => (false, "must be true or absent"),
        "nullable" | "exclusiveMinimum" | "exclusiveMaximum" | INT_OR_STRING | EMBEDDED_RESOURCE => {
            (value.is_boolean(), "must be a boolean")
        }
        "minimum" | "maximum" | "multipleOf" => (value.is_number(), "must be a number"),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
            (value.as_f64().is_some_and(|count| count.fract() == 0.0), "must be an integer")
        }
        "description" | "title" | "format" | "pattern" => (value.is_string(), "must be a string"),
        "required" | LIST_MAP_KEYS => (is_list_of(Value::is_string), "must be a list of strings"),
        "allOf" | "anyOf" | "oneOf" | VALIDATIONS => (is_list_of(Value::is_object), "must be a list of objects"),
        "enum" => (value.is_array(), "must be a list"),
        MAP_TYPE => (matches!(value.as_str(), Some("atomic" | "granular")), "must be atomic or granular"),
        LIST_TYPE => (matches!(value.as_str(), Some("atomic" | "set" | "map")), "must be atomic, set or map"),
        _ => return None,
    };
    (!is_sound).then_some((Requirement::Strict, cause))
}

fn check_set_items(items: &Schema, raise: &mut impl FnMut(Requirement, String)) {
    let keyword = match items.kind {
        Some(Type::Object) if items.text(MAP_TYPE) != Some("atomic") => MAP_TYPE,
        Some(Type::Array) if items.text(LIST_TYPE).is_some_and(|list_type| list_type != "atomic") => LIST_TYPE,
        _ => return,
    };
    raise(Requirement::AtomicSetItems, format!("the items of a set must have {keyword}: atomic"));
}

fn check_list_keys(list: &Schema, items: &Schema, raise: &mut impl FnMut(Requirement, String)) {
    if items.kind != Some(Type::Object) {
        return raise(Requirement::Strict, "the items of a list of type map must be objects".into());
    }
    for (position, key) in list.list_map_keys().enumerate() {
        let (requirement, cause) = match items.properties.get(key) {
            None => (Requirement::Strict, "must be a declared property of the items"),
            Some(_) if list.list_map_keys().take(position).any(|earlier| earlier == key) => {
                (Requirement::Strict, "is listed twice")
            }
            Some(node) if matches!(node.kind, Some(Type::Object | Type::Array)) => {
                (Requirement::Strict, "must be a scalar")
            }
            Some(node) if node.nullable => (Requirement::PresentListKeys, "must not be nullable"),
            Some(node) if node.default.is_none() && !items.required().any(|name| name == key) => {
                (Requirement::PresentListKeys, "must be required or have a default")
            }
            Some(_) => continue,
        };
        raise(requirement, format!("the list key {key:?} {cause}"));
    }
}
