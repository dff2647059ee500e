use std::sync::Arc;

use super::{Check, Evidence, Finding, FindingKey, Hook, Need, ObjectMatches, Seen, Severity, StepKind};
use crate::crd::{FieldPath, Version, object};
use crate::simulate::prune::PruneCause;
use crate::simulate::{Outcome, Server};

pub const CHECK: Check = Check {
    id: "managed-fields-stale",
    title: "`managedFields` names a version that can no longer describe the object",
    what: "Server-side apply fails with 500, even with force. Any other write succeeds, and silently erases the field ownership of every manager.",
    why: "On each write the server converts the object to every version named in `managedFields`. That fails if the version is gone, or lacks a field that the object holds. A storage migration does not update those names.",
    example: "An object was labelled through `v1alpha1` years ago. The version is removed, and the next GitOps sync of that object fails.",
    way_out: "The plan changes those entries to the version that stays, and merges any that then coincide.",
};

pub const HOOKS: &[Hook] = &[Hook::ObserveObject(observe), Hook::ReportUpgraded(report)];

/// What is wrong with the version that an entry names.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stale {
    Narrower,
    Removed,
}

fn observe(seen: &Seen<'_>, matches: &mut ObjectMatches) {
    let target = &seen.context.upgrade.target;
    for entry in object::meta_list(&seen.stored.object, "managedFields") {
        let name = object::group_version(entry).1;
        let (stale, need) = match target.crd.version(name) {
            None => (Stale::Removed, Need::RepairManagersOfRemovedVersion),
            Some(version) if seen.outcomes.iter().any(|outcome| cannot_describe(target, version, outcome)) => {
                (Stale::Narrower, Need::RepairManagersOfNarrowerVersion)
            }
            Some(_) => continue,
        };
        matches.add(FindingKey::new(&CHECK, name, FieldPath::root()).because(stale), None);
        matches.need(need);
    }
}

/// Whether the object, converted to `version` with strategy None, has a field or a type that the version lacks.
fn cannot_describe(target: &Server, version: &Version, outcome: &Outcome<'_>) -> bool {
    if target.crd.conversion.is_webhook() || Arc::ptr_eq(&version.schema, &outcome.through.schema) {
        return false;
    }
    let mut written = outcome.view.object.clone().into_owned();
    target.defaults(outcome.through).apply(&mut written);
    let has_undeclared_field =
        target.pruned_fields(version, &written).iter().any(|field| field.cause == PruneCause::Undeclared);
    has_undeclared_field || !version.schema.has_types_of(&written)
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let step = evidence.step(&[StepKind::RewriteObjects]);
    let names_removed_version =
        evidence.counts.with_reason(&CHECK).any(|(_, stale, _)| matches!(stale, Stale::Removed));
    let severity = if evidence.context.changed || names_removed_version { Severity::Warning } else { Severity::Note };
    evidence.each_with_reason(&CHECK, severity, |finding, key, stale| {
        let fault = match stale {
            Stale::Removed => "the new CRD lacks",
            Stale::Narrower => "does not declare all that they hold",
        };
        finding
            .saying(
                "Server-side apply of these objects would fail, and any other write would erase their field ownership.",
                format!("Their managedFields name {}, which {fault}.", key.version),
                "This is so today. Write them through the storage version.",
            )
            .remedied_by(step, "The plan changes those entries to the version that stays.")
    })
}
