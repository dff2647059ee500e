use super::context::{Evidence, Seen};
use super::field_pruned::reported_path;
use super::tally::{FindingKey, ObjectMatches};
use super::{Check, Finding, Severity, suggest};
use crate::crd::{FieldPath, Subtrees};
use crate::words::{listed, named};

pub const CHECK: Check = Check {
    id: "served-version-narrower",
    title: "A write through another served version erases fields",
    what: "A version that is served, but not stored, lacks fields that objects hold. Any write through it erases them, even a label change.",
    why: "With conversion strategy None, a write is applied to the object as that version shows it, and the result replaces what etcd held.",
    example: "`v1` has `spec.sound`, and `v1alpha1` is still served without it. An old script labels an object through `v1alpha1`, and `spec.sound` is gone.",
    way_out: "Where the upgrade brings the risk, the plan adds a marker to that version. If no client uses the version, an `accept` rule leaves the marker out.",
};

const ALREADY: &str = "already";

pub fn observe(seen: &Seen<'_>, hits: &mut ObjectMatches) {
    if seen.pruned_fields.is_empty() {
        return;
    }
    let (context, object) = (seen.context, &seen.stored.object);
    let lost_anyway: Subtrees = seen
        .pruned_fields
        .iter()
        .filter(|by| by.on_storage_path)
        .flat_map(|by| &by.pruned_fields)
        .map(|pruned| &pruned.path)
        .collect();
    for by in seen.pruned_fields.iter().filter(|by| !by.on_storage_path) {
        for pruned in by.pruned_fields.iter().filter(|pruned| {
            !lost_anyway.contain(&pruned.path) && context.loses(pruned, object, context.target(), by.version)
        }) {
            hits.add(
                FindingKey::new(&CHECK, &by.version.name, reported_path(pruned, &by.version.schema), ""),
                pruned.path.get(object),
            );
        }
    }
    if seen.pruned_fields.iter().any(|by| !by.already_hidden.is_empty()) {
        let versions = seen.pruned_fields.iter().filter(|by| !by.already_hidden.is_empty()).map(|by| &by.version.name);
        hits.add(FindingKey::new(&CHECK, "", FieldPath::root(), format!("{ALREADY}{}", listed(versions))), None);
    }
}

pub fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    evidence.each(&CHECK, Severity::Warning, |mut finding, cause| {
        if let Some(versions) = cause.detail.strip_prefix(ALREADY) {
            return Finding { severity: Severity::Note, ..finding }.saying(
                format!("A write through {versions} erases fields that objects hold, as it does today."),
                "The installed CRD has the same gap, so the upgrade does not add it.",
                "Keep clients away from it.",
            );
        }
        finding.suggestions.push(suggest::accept_rule(&finding.crd, &CHECK, &cause.path));
        finding.saying(
            format!("Any write through {} would erase {}.", cause.version, named(&cause.path)),
            format!("{} is served and does not declare it, and no webhook converts.", cause.version),
            "Keep clients away from that version.",
        )
    })
}
