//! What makes a schema structural (`ValidateStructural`): its shape is declared outside of junctors.

use super::errors::{CrdErrors, Requirement};
use super::keywords::branches;
use crate::crd::schema::{EMBEDDED_RESOURCE, INT_OR_STRING, PRESERVE_UNKNOWN};
use crate::crd::{Additional, FieldPath, KubeVersion, Schema, Type, diff};
use crate::json::json;
use crate::simulate::pattern;

/// From this release, a junctor may hold `additionalProperties: false`.
const CLOSED_BRANCHES_SINCE: KubeVersion = KubeVersion(31);

pub fn check(root: &Schema, server: KubeVersion, errors: &mut CrdErrors) {
    let mut raise = |path: &FieldPath, reason: String| errors.raise(Requirement::Structural, Some(path), reason);
    root.walk(&mut |path, node| {
        check_shape(node, path.is_root(), &mut |reason| raise(path, reason));
        check_pattern(node, &mut |reason| raise(path, reason));
        check_junctors(node, server, &mut |reason| raise(path, reason));
        if path.is_root() || node.embedded_resource {
            for (name, kind) in [("apiVersion", Type::String), ("kind", Type::String), ("metadata", Type::Object)] {
                if node.properties.get(name).is_some_and(|field| field.kind != Some(kind)) {
                    raise(&path.field(name), format!("it must have type: {}", kind.name()));
                }
            }
        }
    });
    if root.properties.get("metadata").is_some_and(constrains_more_than_names) {
        raise(&FieldPath::of(&["metadata"]), "it may declare nothing but name and generateName".into());
    }
    // Below the root, the server forgets to check this.
    for (_, branch) in branches(root) {
        check_declared(&branch, root, &FieldPath::root(), &mut raise);
    }
}

fn check_shape(node: &Schema, is_root: bool, raise: &mut impl FnMut(String)) {
    let is_resource = is_root || node.embedded_resource;
    let is_untyped = node.kind.is_none() && !node.keywords.contains_key("type");
    if node.embedded_resource && node.kind != Some(Type::Object)
        || is_root && !is_untyped && node.kind != Some(Type::Object)
    {
        raise("a resource must have type: object".into());
    } else if is_untyped && !node.int_or_string && !node.preserve_unknown {
        raise(format!("it needs a type, {INT_OR_STRING} or {PRESERVE_UNKNOWN}"));
    }
    if node.kind == Some(Type::Array) && node.items.is_none() && !node.keywords.contains_key("items") {
        raise("an array needs items".into());
    }
    if is_resource && node.additional != Additional::Absent {
        raise("a resource must not have additionalProperties".into());
    }
    if node.int_or_string && (node.preserve_unknown || node.embedded_resource) {
        raise(format!("{INT_OR_STRING} excludes {PRESERVE_UNKNOWN} and {EMBEDDED_RESOURCE}"));
    }
    if node.embedded_resource && !node.preserve_unknown && node.properties.is_empty() {
        raise(format!("an embedded resource needs properties or {PRESERVE_UNKNOWN}"));
    }
}

fn check_pattern(node: &Schema, raise: &mut impl FnMut(String)) {
    if let Some(Err(cause)) = node.text("pattern").map(pattern::translate) {
        raise(format!("pattern is not a regular expression in Go's syntax: {cause}"));
    }
}

fn constrains_more_than_names(metadata: &Schema) -> bool {
    metadata.values().is_some()
        || metadata.items.is_some()
        || metadata.properties.keys().any(|name| name != "name" && name != "generateName")
        || metadata
            .own_keywords()
            .keys()
            .any(|keyword| !["type", "default", "example", "externalDocs"].contains(&keyword.as_str()))
}

/// The one use of `type` in a junctor that is allowed.
fn spells_int_or_string(node: &Schema) -> bool {
    node.keywords.get("anyOf").is_some_and(|any_of| *any_of == json!([{"type": "integer"}, {"type": "string"}]))
}

fn check_junctors(node: &Schema, server: KubeVersion, raise: &mut impl FnMut(String)) {
    for (position, (keyword, mut branch)) in branches(node).enumerate() {
        if keyword == "allOf" && position == 0 && spells_int_or_string(&branch) {
            branch.keywords.remove("anyOf");
        }
        if keyword != "anyOf" || !spells_int_or_string(node) {
            check_branch(keyword, &branch, server, raise);
        }
    }
}

fn check_branch(junctor: &str, branch: &Schema, server: KubeVersion, raise: &mut impl FnMut(String)) {
    branch.walk(&mut |_, node| {
        let shapes = |keyword: &str| {
            keyword.starts_with("x-kubernetes-")
                || ["type", "default", "nullable", "title", "description"].contains(&keyword)
        };
        for keyword in node.own_keywords().keys().filter(|keyword| shapes(keyword)) {
            raise(format!("{keyword} is not allowed inside {junctor}"));
        }
        if server < CLOSED_BRANCHES_SINCE && node.additional != Additional::Absent {
            raise(format!("additionalProperties is not allowed inside {junctor}"));
        } else if !matches!(node.additional, Additional::Absent | Additional::Allowed(false)) {
            raise(format!("additionalProperties may only be false inside {junctor}"));
        }
        if node.properties.contains_key("metadata") {
            raise(format!("a property named metadata is not allowed inside {junctor}"));
        }
        check_pattern(node, raise);
        for (junctor, inner) in branches(node) {
            check_branch(junctor, &inner, server, raise);
        }
    });
}

fn check_declared(branch: &Schema, outside: &Schema, path: &FieldPath, raise: &mut impl FnMut(&FieldPath, String)) {
    for (_, inner) in branches(branch) {
        check_declared(&inner, outside, path, raise);
    }
    for (segment, child) in branch.children() {
        match diff::declared(outside, &segment) {
            Some(declared) => check_declared(child, declared, &path.join(segment), raise),
            None => {
                raise(&path.join(segment), "a junctor at the root names it, so it must be declared outside too".into())
            }
        }
    }
}
