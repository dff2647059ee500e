use std::sync::Arc;

use super::context::{Evidence, Seen};
use super::tally::{FindingKey, ObjectMatches};
use super::{Check, Finding, Severity};
use crate::crd::{FieldPath, object};
use crate::simulate::prune;

pub const CHECK: Check = Check {
    id: "managed-fields-stale",
    title: "`managedFields` names a version that can no longer describe the object",
    what: "Server-side apply fails with 500, even with force. Any other write succeeds, and silently erases the field ownership of every manager.",
    why: "On each write the server converts the object to every version named in `managedFields`. That fails if the version is gone, or lacks a field that the object holds. A storage migration does not update those names.",
    example: "An object was labelled through `v1alpha1` years ago. The version is removed, and the next GitOps sync of that object fails.",
    way_out: "The plan changes those entries to the version that stays, and merges any that then coincide.",
};

const REMOVED: &str = "removed";

pub fn observe(seen: &Seen<'_>, hits: &mut ObjectMatches) {
    let target = &seen.context.upgrade.target;
    for entry in object::meta_list(&seen.stored.object, "managedFields") {
        let name = object::group_version(entry).1;
        let Some(version) = target.crd.version(name) else {
            hits.add(FindingKey::new(&CHECK, name, FieldPath::root(), REMOVED), None);
            continue;
        };
        let misfits = |outcome: &crate::simulate::Outcome<'_>| {
            if Arc::ptr_eq(&version.schema, &outcome.through.schema) {
                return false;
            }
            let mut written = outcome.view.object.clone().into_owned();
            target.defaults(outcome.through).apply(&mut written);
            target.pruned_fields(version, &written).iter().any(|pruned| pruned.cause == prune::PruneCause::Undeclared)
                || !version.schema.has_types_of(&written)
        };
        if !target.crd.conversion.is_webhook() && seen.outcomes.iter().any(misfits) {
            hits.add(FindingKey::new(&CHECK, name, FieldPath::root(), ""), None);
        }
    }
}

/// Whether the plan should repair entries. A CRD that does not change is left alone, unless a version is gone.
pub fn needs_repair(evidence: &Evidence<'_>) -> bool {
    evidence.tally.of(&CHECK).any(|(cause, _)| evidence.context.changed || cause.detail == REMOVED)
}

pub fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let repaired = needs_repair(evidence);
    evidence.each(&CHECK, if repaired { Severity::Warning } else { Severity::Note }, |finding, cause| {
        let lack = if cause.detail == REMOVED { "the new CRD lacks" } else { "does not declare all that they hold" };
        finding.saying(
            "Server-side apply of these objects would fail, and any other write would erase their field ownership.",
            format!("Their managedFields name {}, which {lack}.", cause.version),
            if repaired {
                "The plan changes those entries to the version that stays."
            } else {
                "This is so today. Write them through the storage version."
            },
        )
    })
}
