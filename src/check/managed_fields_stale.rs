use std::sync::Arc;

use super::{
    Check, Evidence, Finding, FindingKey, Harm, Hook, Need, ObjectMatches, Seen, Severity, StepKind,
    served_version_narrower, version_in_use,
};
use crate::crd::{FieldPath, object};
use crate::simulate::{ApplyErrorKind, ObjectOutcome};

pub const CHECK: Check = Check {
    id: "managed-fields-stale",
    harm: Some(Harm::Frozen),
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
    let mut names_another_schema = false;
    for entry in object::meta_list(&seen.stored.object, "managedFields") {
        let name = object::group_version(entry).1;
        match target.crd.version(name) {
            Some(version) => {
                names_another_schema |= !Arc::ptr_eq(&version.schema, &target.crd.request_version().schema)
            }
            None => {
                matches.add(FindingKey::new(&CHECK, name, FieldPath::root()).because(Stale::Removed), None);
                matches.need(Need::RepairManagersOfRemovedVersion);
            }
        }
    }
    if names_another_schema && !target.crd.conversion.is_webhook() {
        for outcome in seen.outcomes {
            observe_narrower_versions(seen, outcome, matches);
        }
    }
}

/// Finds the entries whose version cannot describe the object once a write has stored its defaults.
fn observe_narrower_versions(seen: &Seen<'_>, outcome: &ObjectOutcome<'_>, matches: &mut ObjectMatches) {
    let context = seen.context;
    let target = &context.upgrade.target;
    let mut written = outcome.view.object.clone().into_owned();
    target.defaults(outcome.through).apply(&mut written);
    for error in target.managed_fields_errors(&written, outcome.through) {
        if error.kind == ApplyErrorKind::VersionRemoved {
            continue;
        }
        matches.add(FindingKey::new(&CHECK, &error.version, FieldPath::root()).because(Stale::Narrower), None);
        matches.need(Need::RepairManagersOfNarrowerVersion);
        if !target.crd.serves(&error.version) {
            continue;
        }
        // The field manager's next write brings the entry back, so the version has to admit the defaulted field.
        // `served-version-narrower` sees to the fields that objects hold themselves.
        version_in_use::count_writers_of_narrower_version(seen, &error.version, matches);
        let path = outcome.through.schema.generalise(&error.path);
        let is_defaulted = outcome.through.schema.at(&path).is_some_and(|node| node.default.is_some());
        let is_accepted = [&version_in_use::CHECK, &served_version_narrower::CHECK]
            .iter()
            .any(|check| context.accepts(check, Some(&path)));
        if error.kind == ApplyErrorKind::UndeclaredField && is_defaulted && context.changed && !is_accepted {
            matches.need(Need::PreserveUnseen { version: error.version, path });
        }
    }
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let step = evidence.step(&[StepKind::RewriteObjects]);
    let names_removed_version =
        evidence.counts.with_reason(&CHECK).any(|(_, stale, _)| matches!(stale, Stale::Removed));
    let severity = if evidence.context.changed || names_removed_version { Severity::Warning } else { Severity::Note };
    evidence.each_with_reason(&CHECK, severity, |finding, key, stale| {
        let (consequence, fault) = match stale {
            Stale::Removed => (
                "Server-side apply of these objects would fail, and any other write would erase their field ownership.",
                evidence.context.tense("the new CRD lacks", "the CRD no longer has"),
            ),
            Stale::Narrower => (
                "A write through another version would erase the field ownership of these objects, or fail if it is a server-side apply.",
                "does not declare all that they hold or gain by default",
            ),
        };
        finding
            .saying(consequence, format!("Their managedFields name {}, which {fault}.", key.version),
                "This is so today. Write them through the storage version.",
            )
            .harmless_if(step.is_none())
            .remedied_by(step, "The plan changes those entries to the version that stays.")
    })
}
