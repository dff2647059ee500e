//! The permissions that steps need, and no more.

use std::collections::BTreeSet;

use crate::apply::lease;
use crate::apply::run_id::RunId;
use crate::apply::webhook_probe::names_new_webhook;
use crate::cluster::{Permission, crd_resource, permissions_to_call_webhook};
use crate::plan::timeline::Timeline;
use crate::plan::{Action, Rewrite, Step, UndoAction};
use crate::rules::{Verb, carry_values};

/// What the steps from `first_step` on need on the CRDs, their objects, and on what the cluster holds of the run.
pub fn required(timeline: &Timeline<'_>, first_step: usize, run: &RunId) -> BTreeSet<Permission> {
    let mut needed = BTreeSet::new();
    let own_objects = [("", "configmaps", run.name()), ("coordination.k8s.io", "leases", lease::NAME.into())];
    for (group, resource, name) in own_objects {
        let permission = |verb| Permission::new(verb, group, resource).within(&run.namespace);
        needed.extend([permission("create"), permission("get").named(&name), permission("update").named(&name)]);
    }

    // The number of Secrets is not known, so they cannot be named. The other journals show whether a run is halfway.
    let own = [("get", "secrets"), ("create", "secrets"), ("update", "secrets"), ("list", "configmaps")];
    needed.extend(own.map(|(verb, resource)| Permission::new(verb, "", resource).within(&run.namespace)));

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
        if carry_values(rules) {
            permissions.extend(on_objects(&["watch"], "", crd));
        }
        if paths.any(|path| path.begins_with("status")) {
            permissions.extend(on_objects(&["update"], "/status", crd));
        }
        permissions
    };
    let steps = timeline.planned_steps();
    for (index, step) in steps.iter().enumerate().skip(first_step) {
        needed.extend(super::additions::guard_permissions(step));
        if let Action::Recreate(recreation) = &step.action {
            for name in recreation.kinds.iter().map(|kind| kind.crd.as_str()) {
                needed.extend([on_crd("get", "", name), on_crd("update", "", name)]);
                needed.extend(on_objects(&["get", "list", "create", "update", "patch"], "", name));
                needed.extend(on_objects(&["update"], "/status", name));
            }
        }
        let Some(name) = step.crd.as_deref() else { continue };
        let timeline = timeline.crd(name);
        needed.insert(on_crd("get", "", name));
        if let Some(next) = timeline.written_by(index).filter(|next| next.conversion.is_webhook())
            && timeline.before(index).is_some_and(|before| names_new_webhook(&before, &next))
        {
            needed.extend(permissions_to_call_webhook(&next));
        }
        needed.extend(on_objects(&["get", "list"], "", name));
        match &step.action {
            Action::Install if timeline.installed().is_none() => {
                needed.extend([Permission::new("create", &crds.group, &crds.plural), on_crd("update", "", name)]);
            }
            Action::MakeReadable { .. } => {
                needed.extend([on_crd("update", "", name), on_crd("patch", "/status", name)]);
            }
            Action::Bridge | Action::SwitchStorage { .. } => {
                needed.insert(on_crd("update", "", name));
                needed.extend(on_objects(&["watch"], "", name));
            }
            Action::Install | Action::Undo(UndoAction::Install) => {
                needed.insert(on_crd("update", "", name));
                needed.extend(on_objects(&["watch", "patch"], "", name));
                // Objects that clients have written in the old form since the transform are transformed here.
                if let Some(rules) = timeline.rules_in_force(index).filter(|rules| !rules.forward.is_empty()) {
                    needed.extend(to_apply_rules(rules.forward, name));
                }
            }
            Action::Transform { rules, pin, .. } if rules.is_empty() && !pin.is_empty() => {
                needed.extend(on_objects(&["patch"], "", name));
            }
            Action::Transform { .. } => needed.extend(to_apply_rules(&timeline.all_rules(), name)),
            Action::Undo(UndoAction::Copy { to, .. }) => {
                needed.extend(on_objects(&["get", "list"], "", to).into_iter().chain([on_crd("get", "", to)]));
            }
            Action::Copy { to, .. } => {
                needed.insert(on_crd("get", "", to));
                needed.extend(
                    on_objects(&["get", "list", "create", "update", "patch"], "", to).into_iter().chain(on_objects(
                        &["update"],
                        "/status",
                        to,
                    )),
                );
            }
            Action::CheckConversion { .. } => {
                needed.extend(timeline.before(index).iter().flat_map(permissions_to_call_webhook));
            }
            Action::Rewrite(Rewrite::Objects { .. }) => needed.extend(on_objects(&["patch"], "", name)),
            Action::TrimStoredVersions { .. } => {
                // The storage version migration before the trim adds a printer column to the CRD, and removes it.
                needed.extend([on_crd("patch", "/status", name), on_crd("update", "", name)]);
                needed.extend(on_objects(&["patch"], "", name));
            }
            Action::Restore { .. } => {
                needed.extend(on_objects(&["patch", "update"], "", name));
                needed.extend(on_objects(&["update"], "/status", name));
            }
            Action::Verify | Action::Undo(UndoAction::Verify) => {
                // Values that clients have erased, or written in their old form, are mended here and at the gate.
                let rules = timeline.all_rules();
                if !rules.is_empty() {
                    needed.extend(to_apply_rules(&rules, name));
                }
                // So are those that either operator has dropped at a gate, and those that a conversion has.
                let has_gate = steps.iter().any(|step| step.action.is_gate());
                if timeline.has_additions() || has_gate || timeline.undo.is_some() {
                    needed.extend(on_objects(&["patch", "update"], "", name));
                    needed.extend(on_objects(&["update"], "/status", name));
                }
            }
            // Hidden values show only under another CRD.
            Action::Backup => needed.extend([on_crd("update", "", name)]),
            Action::UpgradeOperator | Action::Rewrite(Rewrite::OwnerReferences { .. }) => {}
            Action::HelmUpgrade | Action::Undo(_) | Action::UpdateHelmRecord => {}
            Action::StopOperator | Action::ApproveInstallPlan { .. } => {}
            Action::Guard { .. } | Action::RemoveGuard { .. } | Action::ProtectDependents | Action::Recreate(_) => {}
        }
    }
    needed
}

/// Whether the steps list objects of every kind, to find dependents.
pub fn touches_dependents(steps: &[Step]) -> bool {
    steps.iter().any(|step| {
        step.action.changes_owners() || matches!(&step.action, Action::Rewrite(Rewrite::OwnerReferences { .. }))
    })
}

#[test]
fn a_run_that_resumes_at_install_asks_to_update_objects() {
    let plan = serde_yaml::from_str(include_str!("../../testdata/formats/v1-at-the-gate/plan.yaml")).unwrap();
    let plan = crate::stored::plan::from_json(plan).unwrap();
    let install = plan.steps.iter().position(|step| step.action == Action::Install).unwrap();
    let needed = required(&Timeline::of(&plan), install, &RunId { namespace: "crdplan".into(), id: plan.id().into() });
    for resource in ["buses", "buses/status"] {
        assert!(needed.contains(&Permission::new("update", "gate.example.com", resource)), "{resource}");
    }
}
