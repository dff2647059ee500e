//! The permissions that steps need, and no more.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::StreamExt;

use crate::apply::{journal, lease};
use crate::cluster::{Cluster, Permission, crd_resource};
use crate::crd::object;
use crate::json::Value;
use crate::plan::rules::Verb;
use crate::plan::{Action, Plan, Step};

/// What `steps` need on the CRDs, their objects, the journal and the Lease.
pub fn required(plan: &Plan, steps: &[Step], journal_namespace: &str) -> BTreeSet<Permission> {
    let mut needed = BTreeSet::new();
    for (group, resource, name) in
        [("", "configmaps", journal::name(plan)), ("coordination.k8s.io", "leases", lease::NAME.to_owned())]
    {
        needed.insert(Permission::new("create", group, resource).within(journal_namespace));
        needed.extend(
            ["get", "update"].map(|verb| Permission::new(verb, group, resource).within(journal_namespace).named(&name)),
        );
    }
    let crds = crd_resource();
    let on_crd = |verb, subresource: &str, name: &str| {
        Permission::new(verb, &crds.group, &format!("{}{subresource}", crds.plural)).named(name)
    };
    let on_objects = |verbs: &[&'static str], subresource: &str, crd: &str| {
        let (plural, group) = crd.split_once('.').unwrap_or_default();
        verbs.iter().map(|verb| Permission::new(verb, group, &format!("{plural}{subresource}"))).collect::<Vec<_>>()
    };
    let to_apply_rules = |rules: &[Verb], crd: &str| {
        let mut permissions = on_objects(&["patch", "update"], "", crd);
        let mut paths = rules.iter().flat_map(|rule| rule.subject().into_iter().chain(rule.writes()));
        if paths.any(|path| path.begins_with("status")) {
            permissions.extend(on_objects(&["update"], "/status", crd));
        }
        permissions
    };
    for (step, name) in steps.iter().filter_map(|step| Some((step, step.crd.as_deref()?))) {
        needed.insert(on_crd("get", "", name));
        needed.extend(on_objects(&["get", "list"], "", name));
        match &step.action {
            Action::Install if plan.installed(name).is_none() => {
                needed.extend([Permission::new("create", &crds.group, &crds.plural), on_crd("update", "", name)]);
            }
            Action::Bridge | Action::SwitchStorage { .. } => {
                needed.insert(on_crd("update", "", name));
                needed.extend(on_objects(&["watch"], "", name));
            }
            Action::Install => {
                needed.insert(on_crd("update", "", name));
                needed.extend(on_objects(&["watch", "patch"], "", name));
                // Objects that clients have written in the old form since the transform are transformed here.
                let index = plan.steps.iter().position(|own| own.id == step.id).unwrap_or_default();
                if let Some(rules) = plan.rules_in_force(index, name) {
                    needed.extend(to_apply_rules(rules, name));
                }
            }
            Action::Transform { rules, pin, .. } if rules.is_empty() && !pin.is_empty() => {
                needed.extend(on_objects(&["patch"], "", name));
            }
            Action::Transform { rules, .. } => needed.extend(to_apply_rules(rules, name)),
            Action::Copy { to, .. } => {
                needed.insert(on_crd("get", "", to));
                needed.extend(on_objects(&["get", "list", "create", "update"], "", to).into_iter().chain(on_objects(
                    &["update"],
                    "/status",
                    to,
                )));
            }
            Action::CheckConversion { .. } => {
                let index = plan.steps.iter().position(|own| own.id == step.id).unwrap_or_default();
                let service = plan
                    .crd_before(index, name)
                    .map(|mut crd| crd.conversion.0["webhook"]["clientConfig"]["service"].take())
                    .unwrap_or_default();
                needed.extend(service["namespace"].as_str().map(|namespace| {
                    let target = format!("https:{}:{}", service["name"].as_str().unwrap_or_default(), service["port"]);
                    Permission::new("create", "", "services/proxy").within(namespace).named(&target)
                }));
            }
            Action::Rewrite { .. } => needed.extend(on_objects(&["patch"], "", name)),
            Action::TrimStoredVersions { .. } => {
                // The storage version migration before the trim adds a printer column to the CRD, and removes it.
                needed.extend([on_crd("patch", "/status", name), on_crd("update", "", name)]);
                needed.extend(on_objects(&["patch"], "", name));
            }
            Action::Backup | Action::UpgradeOperator | Action::Verify => {}
            Action::HelmUpgrade | Action::HelmRollback | Action::UpdateHelmRecord => {}
        }
    }
    needed
}

/// Whether the steps list objects of every kind, to find dependents.
pub fn touches_dependents(steps: &[Step]) -> bool {
    steps.iter().any(|step| {
        matches!(&step.action, Action::Copy { .. })
            || matches!(&step.action, Action::Rewrite { owners, .. } if !owners.is_empty())
    })
}

/// The permissions to patch the `ownerReferences` of the dependents that exist now.
pub async fn for_dependents(cluster: &Cluster, plan: &Plan, steps: &[Step]) -> Result<BTreeSet<Permission>> {
    let copied: Vec<_> = steps
        .iter()
        .filter(|step| matches!(step.action, Action::Copy { .. }))
        .filter_map(|step| plan.installed(step.crd.as_deref()?))
        .collect();
    let changes = |reference: &Value| {
        copied.iter().any(|crd| (object::group_version(reference).0, object::kind(reference)) == (&crd.group, &crd.kind))
            || steps.iter().any(|step| matches!(&step.action, Action::Rewrite { owners, .. } if owners.iter().any(|owner| owner.is_stale(reference))))
    };
    let (resources, _) = cluster.ownable_resources().await?;
    let pages: Vec<_> = cluster
        .dependents(&resources, &changes)
        .map(|(resource, page)| (resource, page.is_ok_and(|items| !items.is_empty())))
        .collect()
        .await;
    let holders = pages.into_iter().filter(|(_, has_any)| *has_any);
    Ok(holders
        .flat_map(|(resource, _)| ["get", "patch"].map(|verb| Permission::new(verb, &resource.group, &resource.plural)))
        .collect())
}
