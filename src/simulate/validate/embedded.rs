//! The type and metadata of an embedded resource (`objectmeta.Validate`).

use super::field_error::FieldError;
use crate::crd::object::{meta, meta_list};
use crate::crd::{Segment, Trail};
use crate::json::Value;
use crate::simulate::ViolationKind;
use crate::simulate::format::Checker;
use crate::simulate::names;
use crate::simulate::object_size::ANNOTATION_BYTES;

pub fn check(resource: &Value, trail: Trail<'_>, errors: &mut Vec<FieldError>) {
    let mut fail = |keys: &[&str], kind: ViolationKind, rule: &str| {
        let mut path = trail.to_path();
        path.0.extend(keys.iter().map(|key| Segment::Field((*key).to_owned())));
        errors.push(FieldError::new(path, kind, rule.into(), None));
    };
    let is_api_version = |text: &str| !text.is_empty() && text.matches('/').count() <= 1;
    let type_fields: [(&str, Checker, &str); 2] = [
        ("apiVersion", is_api_version, "must be a version, with at most one slash"),
        ("kind", names::is_kind, "must be a DNS label in any letter case"),
    ];
    for (key, is_valid, rule) in type_fields {
        match resource.get(key) {
            None => fail(&[key], ViolationKind::Required, "is required"),
            Some(value) if !value.as_str().is_some_and(is_valid) => fail(&[key], ViolationKind::Other, rule),
            Some(_) => {}
        }
    }
    if !matches!(resource["metadata"], Value::Object(_) | Value::Null) {
        fail(&["metadata"], ViolationKind::WrongType, "must be of type object");
    }
    check_metadata(resource, |key, rule| fail(&["metadata", key], ViolationKind::Other, rule));
}

/// Calls `fail` with each key of `metadata` that ObjectMeta's own validation refuses, and the rule.
pub fn check_metadata(resource: &Value, mut fail: impl FnMut(&str, &str)) {
    let metadata = &resource["metadata"];
    let mut demand = |key: &str, holds: bool, rule: &str| {
        if !holds {
            fail(key, rule);
        }
    };
    let (name, namespace) = (meta(resource, "name"), meta(resource, "namespace"));
    demand("name", !name.contains(['/', '%']) && name != "." && name != "..", "must be one segment of a URL path");
    demand("generateName", !meta(resource, "generateName").contains(['/', '%']), "must not contain / or %");
    demand("namespace", namespace.is_empty() || names::is_label(namespace), "must be a DNS label");
    demand("generation", metadata["generation"].as_i64().is_none_or(|number| number >= 0), "must not be negative");

    let entries = |key: &str| {
        let entries = metadata[key].as_object().into_iter().flatten();
        entries.map(|(key, value)| (key.as_str(), text(value)))
    };
    demand("labels", entries("labels").all(|(key, _)| names::is_qualified(key)), "must have valid keys");
    demand("labels", entries("labels").all(|(_, value)| names::is_label_value(value)), "must have valid values");
    let is_key = |key: &str| names::is_qualified(key) || names::is_qualified(&key.to_lowercase());
    demand("annotations", entries("annotations").all(|(key, _)| is_key(key)), "must have valid keys");
    let bytes: usize = entries("annotations").map(|(key, value)| key.len() + value.len()).sum();
    demand("annotations", bytes <= ANNOTATION_BYTES, "must total at most 262144 bytes");

    let finalizers = || meta_list(resource, "finalizers").iter().map(text);
    demand("finalizers", finalizers().all(names::is_qualified), "must be qualified names");
    let contradict = ["orphan", "foregroundDeletion"].iter().all(|wanted| finalizers().any(|name| name == *wanted));
    demand("finalizers", !contradict, "must not hold both orphan and foregroundDeletion");

    let owners = meta_list(resource, "ownerReferences");
    demand("ownerReferences", owners.iter().all(is_owner), "must each name an apiVersion, kind, name and uid");
    let controllers = owners.iter().filter(|owner| owner["controller"] == true).count();
    demand("ownerReferences", controllers <= 1, "must have at most one controller");
    let managers = meta_list(resource, "managedFields");
    demand("managedFields", managers.iter().all(is_managed_fields_entry), "must have valid entries");
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_owner(owner: &Value) -> bool {
    let api_version = text(&owner["apiVersion"]);
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    !version.is_empty()
        && !version.contains('/')
        && (group, version, text(&owner["kind"])) != ("", "v1", "Event")
        && ["kind", "name", "uid"].iter().all(|key| !text(&owner[key]).is_empty())
}

fn is_managed_fields_entry(entry: &Value) -> bool {
    let manager = text(&entry["manager"]);
    matches!(text(&entry["operation"]), "Apply" | "Update")
        && matches!(text(&entry["fieldsType"]), "" | "FieldsV1")
        && manager.len() <= 128
        && !manager.contains(char::is_control)
        && text(&entry["subresource"]).len() <= 256
}
