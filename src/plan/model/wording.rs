//! What each step says of itself.

use std::collections::BTreeSet;

use crate::additions::ADDITIONS_ANNOTATION;
use crate::crd::Crd;
use crate::json::{Value, json};
use crate::plan::model::step::{Action, OwnerKind, Rewrite, Step, UndoAction};
use crate::rules::Stage;
use crate::rules::Verb;
pub use crate::words::shell_word as quote;
use crate::words::{counted, listed};

/// No command undoes a single step.
const ROLLBACK: &str = "A rollback of the whole plan";
const AS_PLANNED: &str = "The CRD is as the plan expects.";
const PRUNES_NOTHING: &str = "Every object, simulated again, keeps its values under it.";

struct Wording {
    what: String,
    precondition: &'static str,
    undo: String,
    kubectl: Option<String>,
}

impl Wording {
    fn new(what: impl Into<String>, precondition: &'static str) -> Self {
        Self { what: what.into(), precondition, undo: "Nothing to undo.".into(), kubectl: None }
    }

    fn on_rollback(self, effect: &str) -> Self {
        Self { undo: format!("{ROLLBACK} {effect}"), ..self }
    }

    fn without_rollback(self) -> Self {
        Self { undo: "None. If the run stops, run it again.".into(), ..self }
    }

    fn by_hand(self, command: String) -> Self {
        Self { kubectl: Some(command), ..self }
    }
}

/// `crd` is the CRD once the step is done, for a step that concerns one.
pub fn step(id: String, action: Action, crd: Option<&Crd>, why: &str, release: Option<&str>) -> Step {
    let Wording { what, precondition, undo, kubectl } =
        crd.and_then(|crd| for_crd(&id, &action, crd)).unwrap_or_else(|| for_release(&action, release));
    Step {
        id,
        action,
        crd: crd.map(|crd| crd.name.clone()),
        release: release.map(str::to_owned),
        what,
        why: why.to_owned(),
        precondition: precondition.to_owned(),
        undo,
        kubectl,
    }
}

/// The step that follows a plan with no gate, if its run is given an operator command.
pub fn operator_command(release: Option<&str>) -> Step {
    // The ids of a plan's own gates are numbered, so the release's name keeps this one apart from them.
    let id = format!("{}{}", Action::UpgradeOperator, release.map(|name| format!("/{name}")).unwrap_or_default());
    let why = "The CRDs of this release are in place, so its operator can follow.";
    let what = "Upgrade the operator, with --operator-command.".into();
    Step { what, ..step(id, Action::UpgradeOperator, None, why, release) }
}

pub fn operator_command_backwards(release: Option<&str>) -> Step {
    Step {
        action: Action::Undo(UndoAction::UpgradeOperator),
        what: "Downgrade the operator, with --operator-command.".into(),
        why: "The old CRDs must not go in under the new operator.".into(),
        ..operator_command(release)
    }
}

/// For a run under Flux or Argo CD. Any step but a gate stays as it is.
pub fn with_merge_as_gate(step: &mut Step) {
    let (change, direction) = match step.action {
        Action::UpgradeOperator => ("merge", "upgrade"),
        Action::Undo(UndoAction::UpgradeOperator) => ("revert", "downgrade"),
        _ => return,
    };
    step.what = format!("Wait for the {change}, and have Flux or Argo CD {direction} the operator with the CRDs held.");
    step.undo = format!("{ROLLBACK} waits for the revert.");
}

fn for_release(action: &Action, release: Option<&str>) -> Wording {
    match action {
        Action::Rewrite(Rewrite::OwnerReferences { owners }) => repair_owner_references(owners),
        Action::UpgradeOperator => upgrade_operator(release),
        Action::StopOperator => Wording::new("Scale the old operator to zero.", "The run is given --stop-operator.")
            .on_rollback("starts it again."),
        Action::ApproveInstallPlan { cluster_service_version } => {
            let of = cluster_service_version.as_deref().or(release).unwrap_or("the new release");
            let what = format!("Approve the InstallPlan of {of}, now and no earlier. OLM then writes the new CRDs.");
            Wording::new(what, PRUNES_NOTHING).on_rollback("stops for you to remove the new operator.")
        }
        // `steps/helm.rs` adds the release and the chart.
        _ if action.changes_operator() => {
            Wording::new("Run Helm.", "The release, the chart and the values are as at planning.")
        }
        Action::ProtectDependents => Wording::new(
            "Keep the dependents that survived from the garbage collector: their ownerReferences name the version awaiting-owner until the owner is back.",
            "Every kind can be listed.",
        )
        .without_rollback(),
        Action::Recreate(recreation) => {
            let what = format!(
                "Create {} from {}, owners first, with their status and field managers, and point their dependents at them. No object that exists is overwritten.",
                counted(recreation.objects(), "object"),
                listed(recreation.backups.iter().map(|path| path.display()))
            );
            Wording::new(what, "The backup is the one that the plan was made from, and the namespaces exist.").without_rollback()
        }
        Action::Guard { crds } => {
            let what = format!(
                "Install an admission policy that refuses to remove the additions to {}.",
                counted(crds.len() as u64, "CRD")
            );
            Wording::new(what, "The cluster has ValidatingAdmissionPolicy.")
                .on_rollback("removes it.")
                .by_hand("crdplan report PLAN --format policy | kubectl apply -f -".into())
        }
        Action::RemoveGuard { crds } => {
            let what = format!("Remove the admission policy that guards the additions to {}.", listed(crds));
            Wording::new(what, "The earlier steps are done.").on_rollback("installs it again.")
        }
        _ => Wording::new("Put the final CRDs into the revision that Helm recorded.", "Helm has run."),
    }
}

fn upgrade_operator(release: Option<&str>) -> Wording {
    let to = release.map(|release| format!(" to {release}")).unwrap_or_default();
    let what = format!("Upgrade the operator{to}, without letting its installer touch the CRDs.");
    Wording::new(what, "The CRDs serve both the old operator and the new.")
        .on_rollback("stops for you to downgrade it.")
}

fn repair_owner_references(owners: &[OwnerKind]) -> Wording {
    let kinds = listed(owners.iter().map(|owner| &owner.kind).collect::<BTreeSet<_>>());
    let what = format!(
        "Repair ownerReferences, in objects of every kind, that name a version of {kinds} that will not be served."
    );
    Wording::new(what, "The versions that stay are served.").on_rollback("changes any that the old CRDs do not serve.")
}

fn for_crd(id: &str, action: &Action, crd: &Crd) -> Option<Wording> {
    let storage = &crd.storage().name;
    let write_body =
        || format!("crdplan report PLAN --body {} | kubectl apply --server-side --force-conflicts -f -", quote(id));
    Some(match action {
        Action::MakeReadable { stored_versions } => {
            let what = format!(
                "Install a temporary CRD that prunes nothing, and under which objects stored as {} can be read.",
                stored_versions.join(" or ")
            );
            let undo = "None. A rollback goes back to this CRD, and not to one that cannot be read.".into();
            Wording { undo, ..Wording::new(what, AS_PLANNED) }
        }
        Action::Backup => {
            let file = quote(&format!("{}.json", crd.name));
            Wording::new(
                "Save the values at risk in the cluster, and the CRD and its objects on this machine.",
                AS_PLANNED,
            )
            .by_hand(format!(
                "(kubectl get crd {} -o json && {}) > {file}",
                quote(&crd.name),
                get_objects(crd)
            ))
        }
        Action::Bridge => {
            let served = listed(crd.served().map(|version| &version.name));
            let what = format!(
                "Install a temporary CRD that holds old and new fields, serves {served}, and still stores {storage}."
            );
            Wording::new(what, PRUNES_NOTHING).on_rollback("puts the old CRD back.").by_hand(write_body())
        }
        Action::Transform { stage, rules, pin } => Wording::new(transform(*stage, rules, pin.len()), AS_PLANNED)
            .on_rollback("restores the values from the backup."),
        Action::Copy { to, when, .. } => {
            let which = if when.is_some() { " that meets the rule's condition" } else { "" };
            let what =
                format!("Copy each object{which} to {to}, and point its dependents at the copy. The originals stay.");
            Wording::new(what, "The new CRD is served, and no other object has a copy's name.")
                .on_rollback("points dependents back at the originals. The copies stay.")
        }
        Action::CheckConversion { version } => {
            let what = format!(
                "Send every object through the live webhook to {version} and back, and compare. Nothing is written."
            );
            Wording::new(what, "The webhook is running.")
        }
        Action::SwitchStorage { version } => {
            let operations = crd.versions.iter().enumerate().map(|(index, version)| {
                json!({"op": "replace", "path": format!("/spec/versions/{index}/storage"), "value": version.storage})
            });
            Wording::new(
                format!("Make {version} the storage version, and wait until the server stores it."),
                PRUNES_NOTHING,
            )
            .on_rollback("moves storage back and rewrites the objects.")
            .by_hand(patch_crd(crd, "--type json", operations.collect()))
        }
        Action::Rewrite(Rewrite::Objects { .. }) => {
            let what =
                format!("Rewrite every object, so that etcd holds it as {storage}, and repair its managedFields.");
            Wording::new(what, "The server stores that version, and the write prunes nothing.")
                .on_rollback("migrates them to the old storage version again.")
                .by_hand(format!("{} | kubectl replace -f -  # does not repair managedFields", get_objects(crd)))
        }
        Action::TrimStoredVersions { version } => {
            let precondition = "The rewrite reached every object, and the CRD has not changed since it began.";
            let patch = json!({"status": {"storedVersions": [version]}});
            let wording = Wording::new(format!("Set status.storedVersions to [{version}]."), precondition)
                .by_hand(patch_crd(crd, "--subresource status --type merge", patch));
            Wording { undo: "Switching storage back lists the old version again.".into(), ..wording }
        }
        Action::Install => {
            let what = if crd.annotation(ADDITIONS_ANNOTATION).is_some() {
                "Install the new CRD, with the additions that keep values in use."
            } else {
                "Install the new CRD."
            };
            Wording::new(what, "Every object, simulated again, keeps its values and stays writable.")
                .on_rollback("puts the old CRD back. One that is new stays.")
                .by_hand(write_body())
        }
        Action::Restore { source, .. } => {
            let backups = listed(source.backups.iter().map(|path| path.display()));
            let what = format!("Write the pruned values back from {backups}, into each object that lacks them.");
            Wording::new(what, "The backup is the one that the plan was made from.").on_rollback("keeps the values.")
        }
        Action::Verify => Wording::new("Compare every object with the backup and the prediction.", AS_PLANNED),
        _ => return None,
    })
}

fn get_objects(crd: &Crd) -> String {
    let resource = format!("{}.{}.{}", crd.plural, crd.request_version().name, crd.group);
    format!("kubectl get {} -A -o json --show-managed-fields", quote(&resource))
}

fn patch_crd(crd: &Crd, flags: &str, patch: Value) -> String {
    format!("kubectl patch crd {} {flags} -p {}", quote(&crd.name), quote(&patch.to_string()))
}

fn transform(stage: Stage, rules: &[Verb], changing_defaults: usize) -> String {
    let mut sentences = Vec::new();
    if !rules.is_empty() {
        let rules = listed(rules.iter().map(Verb::summary));
        sentences.push(match stage {
            Stage::Expand => format!("Apply the rules ({rules}), and leave the old fields in place."),
            Stage::Contract => format!("Apply the rules ({rules}) for good."),
        });
    }
    if changing_defaults > 0 {
        sentences.push(format!(
            "Rewrite the objects that rely on {}, so that the current value is persisted in etcd.",
            counted(changing_defaults as u64, "changing default")
        ));
    }
    sentences.join(" ")
}

/// Turns a step that was planned towards the old CRDs into the step of a rollback.
pub fn backwards(step: &mut Step) {
    let (undo, what) = match &step.action {
        Action::Transform { stage: Stage::Expand, .. } => {
            (None, "Restore the old values, and leave moved fields in their new place too.".to_owned())
        }
        Action::Transform { .. } => (None, "Restore the old values, except where others have edited them.".to_owned()),
        Action::Copy { to, namespace, .. } => (
            Some(UndoAction::Copy { to: to.clone(), namespace: namespace.clone() }),
            format!("Point dependents back at the originals. The copies stay in {to}."),
        ),
        Action::UpgradeOperator => {
            let release = step.release.as_deref().unwrap_or("the old release");
            let what = format!("Put the operator back to {release}, without letting its installer touch the CRDs.");
            (Some(UndoAction::UpgradeOperator), what)
        }
        Action::Install => {
            let what = "Put the old CRD back, with a marker for any value that others wrote since and it would prune.";
            (Some(UndoAction::Install), what.to_owned())
        }
        Action::Verify => (Some(UndoAction::Verify), "Compare every object with the backup.".to_owned()),
        _ => (None, step.what.clone()),
    };
    if let Some(undo) = undo {
        step.action = Action::Undo(undo);
    }
    step.what = what;
    step.undo = "Apply the plan again.".into();
    step.kubectl = None;
}
