//! The field managers under which installers write.

use super::helm::{HELM_FIELD_MANAGER, HelmRelease};
use crate::crd::Crd;
use crate::crd::object::managed_fields::lists_field;
use crate::json::Value;

/// Flux, Argo CD and kubectl take over this manager's fields when they first apply server-side.
const CLIENT_SIDE_APPLY: &str = "kubectl-client-side-apply";

pub fn names(crd: &Crd) -> impl Iterator<Item = &str> {
    let entries = crd.metadata["managedFields"].as_array().into_iter().flatten();
    entries.filter_map(|entry| entry["manager"].as_str())
}

/// Whether it keeps a record of each release as Helm does. Flux installs charts as `helm-controller`.
pub fn keeps_releases(name: &str) -> bool {
    name.starts_with(HELM_FIELD_MANAGER)
}

pub fn is_argo_cd(name: &str) -> bool {
    name.starts_with("argocd")
}

/// Whether it writes what manifests say, as no operator does.
pub fn applies_manifests(name: &str) -> bool {
    const OTHERS: [&str; 3] = ["kubectl", CLIENT_SIDE_APPLY, "kustomize-controller"];
    keeps_releases(name) || is_argo_cd(name) || OTHERS.contains(&name)
}

/// Among entries of `managedFields`, that of the installer of `crd`. It owns `spec.group`, which no plan changes. Only
/// a manager that can remove its fields again counts, since no other has any use for more of them.
pub fn of_installer<'a>(entries: &'a [Value], crd: &Value) -> Option<&'a Value> {
    let is_of_helm_release = HelmRelease::owning(crd).is_some();
    let qualifies = |entry: &&Value| {
        let is_helm = entry["manager"].as_str().is_some_and(keeps_releases);
        let tracks_its_fields = entry["operation"] == "Apply" || entry["manager"] == CLIENT_SIDE_APPLY;
        lists_field(entry, &["spec", "group"]) && (is_helm || (tracks_its_fields && !is_of_helm_release))
    };
    entries.iter().filter(qualifies).max_by_key(|entry| (entry["operation"] == "Apply", entry["time"].as_str()))
}
