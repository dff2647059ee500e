use super::{Check, Finding, Hook, ReleaseEvidence, Severity};
use crate::crd::{Crd, diff};
use crate::installer::packaging::Duplicate;
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "crd-duplicated",
    harm: None,
    title: "The release holds a CRD twice",
    what: "Both copies are written, and the last one stays. If that is the older one, it prunes what the other declares.",
    why: "Neither kubectl nor Helm compares two manifests of one name.",
    example: "Two subcharts ship the same CRD, from different releases of its operator.",
    way_out: "The plan takes the last copy, and the other findings are about that one. To get the other, switch off the subchart or file that comes last.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportRelease(report)];

fn report(release: &ReleaseEvidence<'_>) -> Vec<Finding> {
    let finding = |duplicate: &Duplicate| {
        let lacking = lacking_from(release.targets.get(&duplicate.earlier.name)?, &duplicate.earlier);
        let consequence = if lacking.is_empty() {
            "The CRD comes twice, and the last copy wins. It declares all that the other does.".to_owned()
        } else {
            format!("The CRD comes twice, and the last copy wins. It lacks {}, which the other has.", listed(&lacking))
        };
        let severity = if lacking.is_empty() { Severity::Note } else { Severity::Warning };
        Some(Finding::new(&CHECK, severity, &duplicate.earlier.name).because(duplicate.earlier_place.clone()).saying(
            consequence,
            format!("{} comes first, and {} after it.", duplicate.earlier_place, duplicate.later_place),
            "The plan takes the last copy. If the other is the newer one, leave the last out of the release and plan again.",
        ))
    };
    release.packaging.duplicates.iter().filter_map(finding).collect()
}

/// The versions and fields of `earlier` that `last` does not have.
fn lacking_from(last: &Crd, earlier: &Crd) -> Vec<String> {
    let mut lacking = Vec::new();
    for version in &earlier.versions {
        match last.version(&version.name) {
            Some(same) => lacking.extend(diff::gaps(&version.schema, &same.schema).iter().map(ToString::to_string)),
            None => lacking.push(version.name.clone()),
        }
    }
    lacking
}
