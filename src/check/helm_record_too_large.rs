use super::{Check, Finding, Harm, Hook, ReleaseEvidence, Severity};
use crate::installer::packaging::RecordSize;

pub const CHECK: Check = Check {
    id: "helm-record-too-large",
    harm: Some(Harm::Refused),
    title: "Helm's record of the release would not fit in its Secret",
    what: "`helm upgrade` fails with `Too long`. In a run, that would leave the new CRDs under the old release.",
    why: "Helm saves each revision in one Secret of at most 1 MiB, with the chart's files and the rendered manifest, compressed. A CRD that is a template is in both. Helm's own dry run does not try this.",
    example: "A release of the chart adds a version to each of its CRDs, and the record grows from 900 kB to 1.3 MB.",
    way_out: RecordSize::REMEDY,
};

pub const HOOKS: &[Hook] = &[Hook::ReportRelease(report)];

fn report(release: &ReleaseEvidence<'_>) -> Vec<Finding> {
    let run = release.packaging.helm.as_ref().and_then(|chart| chart.run.as_ref());
    let too_large = run.map(|run| run.record_size).filter(|size| !size.fits());
    let finding = |size| {
        let finding = Finding::new(&CHECK, Severity::Error, "").not_acceptable();
        finding.saying(
            "Helm would fail to save the release.",
            format!("After post-renderers, {size}."),
            RecordSize::REMEDY,
        )
    };
    too_large.map(finding).into_iter().collect()
}
