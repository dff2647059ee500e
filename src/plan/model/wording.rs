//! What each step says of itself.

use crate::crd::Crd;
use crate::json::json;
use crate::plan::rules::Verb;
use crate::plan::{Action, Stage, Step};
use crate::words::{counted, listed};

const ROLLBACK: &str = "`crdplan rollback`";
const NOTHING: &str = "Nothing to undo.";
const AS_PLANNED: &str = "The CRD is as the plan expects.";

/// `crd` is the CRD once the step is done.
pub fn step(id: String, action: Action, crd: Option<&Crd>, why: &str, release: Option<&str>) -> Step {
    let name = crd.map_or("", |crd| &crd.name);
    let storage = crd.map_or("", |crd| &crd.storage().name);
    let served = crd.map(|crd| listed(crd.served().map(|version| &version.name))).unwrap_or_default();
    let resource = crd
        .map(|crd| quote(&format!("{}.{}.{}", crd.plural, crd.request_version().name, crd.group)))
        .unwrap_or_default();
    let dump = format!("kubectl get {resource} -A -o json --show-managed-fields");
    let patch = |flags: &str, patch: crate::json::Value| {
        Some(format!("kubectl patch crd {} {flags} -p {}", quote(name), quote(&patch.to_string())))
    };
    let write =
        Some(format!("crdplan report PLAN --body {} | kubectl apply --server-side --force-conflicts -f -", quote(&id)));
    let lossless = "Every object, simulated again, keeps its values under it.";
    let (what, precondition, undo, kubectl) = match &action {
        Action::Backup => (
            "Save the CRD and its objects to this machine.".to_owned(),
            AS_PLANNED,
            NOTHING.to_owned(),
            Some(format!("(kubectl get crd {} -o json && {dump}) > {}", quote(name), quote(&format!("{name}.json")))),
        ),
        Action::Bridge => (
            format!(
                "Install a temporary CRD that holds old and new fields, serves {served}, and still stores {storage}."
            ),
            lossless,
            format!("{ROLLBACK} puts the old CRD back."),
            write,
        ),
        Action::Transform { stage, rules, pin } => (
            transform(*stage, rules, pin.len()),
            AS_PLANNED,
            format!("{ROLLBACK} restores the values from the backup."),
            None,
        ),
        Action::Copy { to, .. } => (
            format!("Copy each object to {to}, and point its dependents at the copy. The originals stay."),
            "The new CRD is served, and no other object has a copy's name.",
            format!("{ROLLBACK} points dependents back at the originals. The copies stay."),
            None,
        ),
        Action::UpgradeOperator => (
            format!(
                "Upgrade the operator{}, without letting its installer touch the CRDs.",
                release.map(|release| format!(" to {release}")).unwrap_or_default()
            ),
            "The CRDs serve both the old operator and the new.",
            format!("{ROLLBACK} stops for you to downgrade it."),
            None,
        ),
        Action::CheckConversion { version } => (
            format!(
                "Send every object through the live webhook to {version} and back, and compare. Nothing is written."
            ),
            "The webhook is running.",
            NOTHING.to_owned(),
            None,
        ),
        Action::SwitchStorage { version } => {
            let flags = crd.iter().flat_map(|crd| crd.versions.iter().enumerate());
            let operations = flags.map(|(index, v)| json!({"op": "replace", "path": format!("/spec/versions/{index}/storage"), "value": v.storage}));
            let what = format!("Make {version} the storage version, and wait until the server stores it.");
            (
                what,
                lossless,
                format!("{ROLLBACK} moves storage back and rewrites the objects."),
                patch("--type json", operations.collect()),
            )
        }
        Action::Rewrite { owners, .. } if crd.is_none() => (
            format!(
                "Repair ownerReferences, in objects of every kind, that name a departing version of {}.",
                listed(owners.iter().map(|owner| &owner.kind).collect::<std::collections::BTreeSet<_>>())
            ),
            "The versions that stay are served.",
            format!("{ROLLBACK} changes any that the old CRDs do not serve."),
            None,
        ),
        Action::Rewrite { .. } => (
            format!("Store every object anew as {storage}, and repair its managedFields."),
            "The server stores that version, and the write prunes nothing.",
            format!("{ROLLBACK} stores them in the old version again."),
            Some(format!("{dump} | kubectl replace -f -  # does not repair managedFields")),
        ),
        Action::TrimStoredVersions { version } => (
            format!("Set status.storedVersions to [{version}]."),
            "The rewrite reached every object, and the CRD has not changed since it began.",
            "Switching storage back lists the old version again.".to_owned(),
            patch("--subresource status --type merge", json!({"status": {"storedVersions": [version]}})),
        ),
        Action::Install => {
            let has_additions =
                crd.is_some_and(|crd| crd.annotation(crate::plan::schema::preserve::ADDITIONS_ANNOTATION).is_some());
            let what = format!(
                "Install the new CRD{}.",
                if has_additions { ", with the additions that keep values in use" } else { "" }
            );
            (
                what,
                "Every object, simulated again, keeps its values and stays writable.",
                format!("{ROLLBACK} puts the old CRD back. One that is new stays."),
                write,
            )
        }
        Action::Verify => (
            "Compare every object with the backup and the prediction.".to_owned(),
            AS_PLANNED,
            NOTHING.to_owned(),
            None,
        ),
    };
    let (crd, release) = (crd.map(|crd| crd.name.clone()), release.map(str::to_owned));
    Step { id, action, crd, release, what, why: why.to_owned(), precondition: precondition.to_owned(), undo, kubectl }
}

fn transform(stage: Stage, rules: &[Verb], pins: usize) -> String {
    let applying = (!rules.is_empty()).then(|| match stage {
        Stage::Expand => {
            format!("Apply the rules ({}), and leave the old fields in place.", listed(rules.iter().map(summary)))
        }
        Stage::Contract => format!("Apply the rules ({}) for good.", listed(rules.iter().map(summary))),
    });
    let pinning =
        (pins > 0).then(|| format!("Store the objects that show {} anew.", counted(pins as u64, "old default")));
    applying.into_iter().chain(pinning).collect::<Vec<_>>().join(" ")
}

/// A rule in a few words, without its values.
pub fn summary(rule: &Verb) -> String {
    match rule {
        Verb::Move { from, to } => format!("move {from} to {to}"),
        Verb::Map { path, .. } => format!("map {path}"),
        Verb::Convert { path, .. } => format!("convert {path}"),
        Verb::Set { path, .. } => format!("set {path}"),
        Verb::Drop { path } => format!("drop {path}"),
        Verb::Copy { to, .. } => format!("copy to {to}"),
        Verb::Accept { check, .. } => format!("accept {check}"),
    }
}

/// One word of a POSIX shell command.
pub fn quote(text: &str) -> String {
    // Neither a NUL nor a leading dash can be in a name that the server accepts.
    shlex::try_quote(text.replace('\0', "").trim_start_matches('-')).unwrap_or_default().into_owned()
}

/// Rewords a step for a rollback.
pub fn backwards(step: &mut Step) {
    let what = match &step.action {
        Action::Transform { stage: Stage::Expand, .. } => {
            "Restore the old values, and leave moved fields in their new place too.".to_owned()
        }
        Action::Transform { .. } => "Restore the old values, except where others have edited them.".to_owned(),
        Action::Copy { to, .. } => format!("Point dependents back at the originals. The copies stay in {to}."),
        Action::UpgradeOperator => {
            format!(
                "Put the operator back to {}, without letting its installer touch the CRDs.",
                step.release.as_deref().unwrap_or("the old release")
            )
        }
        Action::Install => {
            "Put the old CRD back, with a marker for any value that others wrote since and it would prune.".to_owned()
        }
        Action::Verify => "Compare every object with the backup.".to_owned(),
        _ => step.what.clone(),
    };
    (step.what, step.undo, step.kubectl) = (what, "Apply the plan again.".into(), None);
}
