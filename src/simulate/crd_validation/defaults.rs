//! Each `default` must be a value that its own schema accepts (`defaulting.ValidateDefaults`).

use super::errors::{CrdErrors, Requirement};
use crate::crd::object::is_resource_field;
use crate::crd::schema::EMBEDDED_RESOURCE;
use crate::crd::{FieldPath, KubeVersion, Schema, Segment, Type};
use crate::json::{Value, json};
use crate::simulate::prune::{self, PruneCause};
use crate::simulate::validate::assess_default;
use crate::simulate::{Violation, metadata};

pub fn check(root: &Schema, server: KubeVersion, errors: &mut CrdErrors) {
    root.walk(&mut |path, node| {
        if node.default.is_none() && !node.embedded_resource {
            return;
        }
        let in_meta = resource_field_above(root, path);
        if node.embedded_resource && in_meta.is_some() {
            let reason = format!("{EMBEDDED_RESOURCE} is not allowed inside the metadata of a resource");
            errors.raise(Requirement::Strict, Some(path), reason);
        }
        let Some(default) = &node.default else { return };
        let root_as_resource = path.is_root().then(|| Schema { embedded_resource: true, ..node.clone() });
        let node = root_as_resource.as_ref().unwrap_or(node);
        let mut refuse =
            |requirement, reason: &str| errors.raise(requirement, Some(path), format!("the default {reason}"));
        match in_meta {
            Some(0) => return refuse(Requirement::Strict, "is not allowed in the root's apiVersion, kind or metadata"),
            Some(start) if path.0[start..].contains(&Segment::EachValue) => {
                return refuse(Requirement::Strict, "is not allowed below additionalProperties in metadata");
            }
            // The server does not look at these, and objects break on a bad one later.
            _ if path.0.contains(&Segment::EachValue) => return,
            Some(start) if !is_valid_resource(&resource_around(&path.0[start..], default), server) => {
                return refuse(Requirement::Strict, "must give a valid apiVersion, kind and metadata");
            }
            Some(_) => {}
            None if prune::pruned_below_root(node, default)
                .iter()
                .any(|pruned| pruned.cause == PruneCause::Undeclared) =>
            {
                refuse(Requirement::PrunedDefault, "must not have unknown fields");
            }
            None if node.embedded_resource && metadata::is_malformed(default) => {
                refuse(Requirement::Strict, "must have well-formed metadata");
            }
            None => {}
        }
        let verdict = assess_default(node, default, server);
        for violation in &verdict.invalid {
            refuse(Requirement::Strict, &format!("is invalid{}", detail(violation)));
        }
        for violation in &verdict.not_evaluated {
            errors.add_unchecked(Some(path), format!("the default could not be judged{}", detail(violation)));
        }
    });
}

fn detail(violation: &Violation) -> String {
    let place = if violation.path.is_root() { String::new() } else { format!(" at {}", violation.path) };
    format!("{place}: {}", violation.message)
}

/// The position in `path` of the `apiVersion`, `kind` or `metadata` of a resource, if it passes through one.
fn resource_field_above(root: &Schema, path: &FieldPath) -> Option<usize> {
    let mut node = root;
    for (position, segment) in path.0.iter().enumerate() {
        let is_resource = position == 0 || node.embedded_resource;
        if is_resource && matches!(segment, Segment::Field(name) if is_resource_field(name)) {
            return Some(position);
        }
        node = node.child(segment)?;
    }
    None
}

/// A resource that is valid but for `value` at `path`.
fn resource_around(path: &[Segment], value: &Value) -> Value {
    let mut resource = path.iter().rev().fold(value.clone(), |inner, segment| match segment {
        Segment::Field(name) => json!({name: inner}),
        _ => json!([inner]),
    });
    for (key, filler) in [("apiVersion", "v1"), ("kind", "Example")] {
        if resource.get(key).is_none() {
            resource[key] = filler.into();
        }
    }
    resource
}

fn is_valid_resource(resource: &Value, server: KubeVersion) -> bool {
    let schema = Schema { embedded_resource: true, ..Schema::of_type(Type::Object) };
    !metadata::is_malformed(resource) && assess_default(&schema, resource, server).invalid.is_empty()
}
