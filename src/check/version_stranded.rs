use super::{Check, Evidence, Fate, Finding, Harm, Hook, Severity};
use crate::crd::{Crd, FieldPath};
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "version-stranded",
    harm: Some(Harm::Stranded),
    title: "No release can convert the stored version to the target's",
    what: "Objects are stored in a version that the next release does not know, and this CRD's versions need a webhook to convert between them.",
    why: "A webhook converts only between the versions of its own release. Conversion strategy None would keep the values under names that nothing reads.",
    example: "Objects are stored as `v1alpha1`, the target has only `v1`, and the release that had both was not given.",
    way_out: "Add a release that shares a version with both sides to `--to`. Or do the conversion with `move` rules, or accept the finding to change only `apiVersion`.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportInstalled(report)];

/// The storage version that cannot be reached.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Unreachable(String);

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    if context.fate != Fate::Stranded {
        return Vec::new();
    }
    let stored = &context.installed().storage().name;
    let wanted = &context.target().storage().name;
    let versions = |crd: &Crd| listed(crd.versions.iter().map(|version| &version.name));
    let release = evidence.release.name.unwrap_or("the new release");
    let mut finding = context
        .finding(&CHECK, evidence.if_in_use(Severity::Error))
        .in_version(stored)
        .because(Unreachable(wanted.clone()))
        .affecting(evidence.objects)
        .saying(
            format!("Objects stored as {stored} are stranded: nothing given can convert them to {wanted}."),
            format!("The CRD has {} before, and {} in {release}.", versions(context.installed()), versions(context.target())),
            "A release is missing that has a version of each, with a webhook between them. Add it to --to, with each release's version number in its path, or convert with rules.",
        );
    finding.offer_acceptance(&FieldPath::root());
    vec![finding]
}
