use super::field_pruned::{reported_path, with_remedy};
use super::{Check, Evidence, Finding, FindingKey, Harm, Hook, ObjectMatches, Seen, Severity};
use crate::additions::AdditionIndex;
use crate::crd::Subtrees;
use crate::crd::wording::named;
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "served-version-narrower",
    harm: Some(Harm::Lost),
    title: "A write through another served version erases fields",
    what: "A version that is served, but not stored, lacks fields that objects hold. Any write through it erases them, even a label change.",
    why: "With conversion strategy None, a write is applied to the object as that version shows it, and the result replaces what etcd held.",
    example: "`v1` has `spec.sound`, and `v1alpha1` is still served without it. An old script labels an object through `v1alpha1`, and `spec.sound` is gone.",
    way_out: "Where the upgrade brings the risk, the plan adds a marker to that version. If no client uses the version, an `accept` rule leaves the marker out.",
};

pub const HOOKS: &[Hook] = &[Hook::ObserveObject(observe), Hook::ReportUpgraded(report)];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    New,
    /// These versions lack the fields in the installed CRD too.
    Existing(Vec<String>),
}

fn observe(seen: &Seen<'_>, matches: &mut ObjectMatches) {
    if seen.pruned_fields.is_empty() {
        return;
    }
    let object = &seen.stored.object;
    let on_storage_path = seen.pruned_fields.iter().filter(|by| by.on_storage_path);
    let pruned_for_everyone: Subtrees =
        on_storage_path.flat_map(|by| &by.pruned_fields).map(|field| &field.path).collect();
    for by in seen.pruned_fields.iter().filter(|by| !by.on_storage_path) {
        for field in &by.pruned_fields {
            if !pruned_for_everyone.contain(&field.path) && seen.context.plain_apply_loses(field, object, by.version) {
                let key = FindingKey::new(&CHECK, &by.version.name, reported_path(field, &by.version.schema));
                matches.add(key.because(Gap::New), field.path.get(object));
            }
        }
    }
    let already_narrower = seen.pruned_fields.iter().filter(|by| !by.already_hidden.is_empty());
    let versions: Vec<_> = already_narrower.map(|by| by.version.name.clone()).collect();
    if !versions.is_empty() {
        matches.add(FindingKey::for_crd(&CHECK).because(Gap::Existing(versions)), None);
    }
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let additions = AdditionIndex::new(evidence.additions);
    evidence.each_with_reason(&CHECK, Severity::Warning, |mut finding, key, gap| match gap {
        Gap::Existing(versions) => Finding { severity: Severity::Note, ..finding }.saying(
            format!("A write through {} erases fields that objects hold, as it does today.", listed(versions)),
            "The installed CRD has the same gap, so the upgrade does not add it.",
            "Keep clients away from it.",
        ),
        Gap::New => {
            finding.offer_acceptance(&key.path);
            let finding = finding.saying(
                format!("Any write through {} would erase {}.", key.version, named(&key.path)),
                format!("{} is served and does not declare it, and no webhook converts.", key.version),
                "Keep clients away from that version.",
            );
            with_remedy(finding, evidence, &additions, |how, is_in_place| match is_in_place {
                true => format!("The installed CRD keeps them already, with {how}."),
                false => format!("The plan keeps them, with {how}."),
            })
        }
    })
}
