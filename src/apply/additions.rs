//! Whether the live CRDs still have the additions that a finished plan made, and their guard.

use anyhow::Result;
use serde::Serialize;

use crate::additions::guard::{self, BINDING_KIND};
use crate::additions::{Addition, AdditionsRecord};
use crate::cluster::{Cluster, Permission, Resource};
use crate::crd::{ObjectName, admission};
use crate::plan::{Action, Plan, Step};

#[derive(Serialize)]
pub struct MissingAddition {
    pub crd: String,
    #[serde(flatten)]
    pub addition: Addition,
}

pub async fn find_missing(cluster: &Cluster, plan: &Plan) -> Result<Vec<MissingAddition>> {
    let mut missing = Vec::new();
    for summary in plan.crds.iter().filter(|summary| !summary.additions.is_empty()) {
        let Some(live) = cluster.crd(&summary.name).await? else { continue };
        // A later plan may have recorded other additions. An installer that replaces the CRD leaves no record at all.
        let expected = match AdditionsRecord::of(&live.crd) {
            Some(record) if !record.kept.is_empty() => record.kept,
            _ => summary.additions.clone(),
        };
        let gone = expected.into_iter().filter(|kept| kept.is_missing_from(&live.crd));
        missing.extend(gone.map(|addition| MissingAddition { crd: summary.name.clone(), addition }));
    }
    Ok(missing)
}

/// What has gone, what that means, and what to do.
pub fn describe(missing: &[MissingAddition]) -> String {
    let lines: String = missing.iter().map(|gone| format!("  {}: {}\n", gone.crd, gone.addition)).collect();
    format!(
        "these additions have been removed from the CRDs:\n{lines}\
         Unless a later plan dropped them, the values that they kept are hidden now, and each object's next write erases them. \
         Run crdplan plan for the installed release at once, and apply that plan."
    )
}

/// That of the policies, and then that of their bindings.
pub fn guard_resources() -> [Resource; 2] {
    let kinds = [
        (admission::VALIDATING_POLICY, "validatingadmissionpolicies"),
        (BINDING_KIND, "validatingadmissionpolicybindings"),
    ];
    kinds.map(|(kind, plural)| Resource {
        group: admission::GROUP.into(),
        version: "v1".into(),
        plural: plural.into(),
        kind: kind.into(),
        is_namespaced: false,
    })
}

pub fn guard_name(crd: &str) -> ObjectName {
    ObjectName { namespace: None, name: guard::name_for(crd) }
}

/// What a step needs if it installs or removes a guard. It sees the guard take effect by a dry run of the CRD.
pub fn guard_permissions(step: &Step) -> Vec<Permission> {
    let installs = matches!(step.action, Action::Guard { .. });
    let crds = crate::cluster::crd_resource();
    let mut needed = Vec::new();
    for crd in step.guard_changes() {
        needed.extend(["get", "update"].map(|verb| Permission::new(verb, &crds.group, &crds.plural).named(crd)));
        for resource in guard_resources() {
            let permission = |verb| Permission::new(verb, &resource.group, &resource.plural);
            let verbs: &[_] = if installs { &["get", "update"] } else { &["delete"] };
            needed.extend(verbs.iter().map(|verb| permission(verb).named(&guard::name_for(crd))));
            needed.extend(installs.then(|| permission("create")));
        }
    }
    needed
}

/// Whether each CRD to which the plan makes additions is seen to have its guard.
pub async fn are_guarded(cluster: &Cluster, plan: &Plan) -> bool {
    let [_, bindings] = guard_resources();
    for summary in plan.crds.iter().filter(|summary| !summary.additions.is_empty()) {
        if !matches!(cluster.get_object(&bindings, &guard_name(&summary.name)).await, Ok(Some(_))) {
            return false;
        }
    }
    true
}
