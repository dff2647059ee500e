//! A CRD's names, scope and list of versions.

use super::errors::CrdErrors;
use crate::crd::Crd;
use crate::crd::object::LAST_APPLIED;
use crate::json::{Value, json};
use crate::simulate::names;
use crate::simulate::url::Url;
use crate::simulate::validate::check_metadata;

const APPROVAL: &str = "api-approved.kubernetes.io";

pub fn check(crd: &Crd, errors: &mut CrdErrors) {
    if crd.name != format!("{}.{}", crd.plural, crd.group) || crd.name.len() > 253 {
        errors.refuse("metadata.name must be <plural>.<group>, in at most 253 characters");
    }
    if !names::is_subdomain(&crd.group) || !crd.group.contains('.') {
        errors.refuse("spec.group must be a lower-case domain name with at least one dot");
    }
    if !matches!(crd.scope.as_str(), "Namespaced" | "Cluster") {
        errors.refuse("spec.scope must be Namespaced or Cluster");
    }
    check_names(crd, errors);
    check_versions(crd, errors);

    let mut metadata = json!({"labels": crd.metadata.get("labels"), "annotations": crd.metadata.get("annotations")});
    if let Value::Object(annotations) = &mut metadata["annotations"] {
        annotations.remove(LAST_APPLIED);
    }
    check_metadata(&json!({"metadata": metadata}), |key, rule| errors.refuse(format!("metadata.{key} {rule}")));
}

fn check_names(crd: &Crd, errors: &mut CrdErrors) {
    for (key, value) in &crd.names {
        let (is_valid, shape): (fn(&str) -> bool, _) = match key.as_str() {
            "kind" | "listKind" => (names::is_kind, "a DNS label"),
            "plural" | "singular" | "shortNames" | "categories" => (names::is_identifier, "a lower-case DNS label"),
            _ => continue,
        };
        let entries = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        for name in entries.iter().filter(|name| !name.as_str().is_some_and(is_valid)) {
            errors.refuse(format!("spec.names.{key}: {name} must be {shape} that begins with a letter"));
        }
    }
    if crd.names.get("kind") == crd.names.get("listKind") {
        errors.refuse("spec.names.kind and listKind must differ");
    }
}

fn check_versions(crd: &Crd, errors: &mut CrdErrors) {
    for (position, version) in crd.versions.iter().enumerate() {
        let name = &version.name;
        if !names::is_identifier(name) {
            errors.refuse(format!("the version {name:?} must be a lower-case DNS label that begins with a letter"));
        }
        if crd.versions[..position].iter().any(|earlier| earlier.name == *name) {
            errors.refuse(format!("the version {name:?} is listed twice"));
        }
    }
    if crd.versions.iter().filter(|version| version.storage).count() != 1 {
        errors.refuse("exactly one version must be the storage version");
    }
}

pub fn check_update(target: &Crd, installed: &Crd, errors: &mut CrdErrors) {
    for (field, old, new) in [("scope", &installed.scope, &target.scope), ("names.kind", &installed.kind, &target.kind)]
    {
        if old != new {
            errors.refuse_immutable_change(format!("spec.{field} is immutable: it cannot change from {old} to {new}"));
        }
    }
}

#[derive(PartialEq)]
enum Approval {
    Missing,
    Invalid,
    Approved,
    Bypassed,
}

impl Approval {
    fn of(crd: &Crd) -> Self {
        match crd.annotation(APPROVAL).unwrap_or_default() {
            "" => Self::Missing,
            text if text.starts_with("unapproved") => Self::Bypassed,
            url if Url::parse(url).is_some_and(|url| !url.host.is_empty()) => Self::Approved,
            _ => Self::Invalid,
        }
    }
}

/// The groups of the Kubernetes project need an annotation, which an update rechecks only if its state changes.
pub fn check_approval(target: &Crd, installed: Option<&Crd>, errors: &mut CrdErrors) {
    let is_protected =
        [".k8s.io", ".kubernetes.io"].iter().any(|domain| format!(".{}", target.group).ends_with(domain));
    let approval = Approval::of(target);
    if is_protected
        && matches!(approval, Approval::Missing | Approval::Invalid)
        && installed.is_none_or(|installed| Approval::of(installed) != approval)
    {
        errors.refuse(format!(
            "a protected group needs the annotation {APPROVAL}, with a URL or a reason that begins with \"unapproved\""
        ));
    }
}
