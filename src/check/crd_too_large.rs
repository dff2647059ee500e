use super::{Check, Finding, Harm, Hook, ReleaseEvidence, Severity, StepKind, WrittenCrd};
use crate::crd::{Crd, object};

pub const CHECK: Check = Check {
    id: "crd-too-large",
    harm: Some(Harm::Refused),
    title: "The CRD is too large for client-side apply",
    what: "`kubectl apply` is refused for this CRD and goes on with the others, which leaves the bundle half upgraded.",
    why: "Client-side apply copies the manifest into an annotation, and annotations may total 262,144 bytes.",
    example: "A CRD that embeds a pod template grows to 295 kB.",
    way_out: "The plan writes CRDs without that annotation. Elsewhere use `kubectl apply --server-side`, or `ServerSideApply=true` in Argo CD.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportWritten(report)];

const ANNOTATION_LIMIT: usize = 262_144;

/// The size of the annotations once client-side apply has added its copy of the manifest.
fn annotation_bytes(crd: &Crd) -> usize {
    let manifest = crd.to_manifest();
    manifest.to_string().len() + manifest["metadata"]["annotations"].to_string().len()
}

/// Client-side apply leaves its annotation on each CRD, which only a CRD that was read from a cluster can show.
fn may_use_client_side_apply(release: &ReleaseEvidence<'_>) -> bool {
    let may_have_annotation = |crd: &&Crd| crd.uid().is_none() || crd.annotation(object::LAST_APPLIED).is_some();
    release.installed.is_empty() || release.installed.values().any(may_have_annotation)
}

fn report(crd: &WrittenCrd<'_>) -> Vec<Finding> {
    let bytes = annotation_bytes(crd.target);
    // Helm keeps no last applied configuration.
    let is_installed_by_helm = crd.release.packaging.helm.as_ref().is_some_and(|chart| chart.release.is_some());
    if bytes <= ANNOTATION_LIMIT || is_installed_by_helm {
        return Vec::new();
    }
    // An installer that has written one too large already does not use client-side apply.
    let was_too_large = crd.installed.is_some_and(|installed| annotation_bytes(installed) > ANNOTATION_LIMIT);
    let severity =
        if was_too_large || !may_use_client_side_apply(crd.release) { Severity::Note } else { Severity::Warning };
    let finding = Finding::new(&CHECK, severity, &crd.target.name)
        .saying(
            "Client-side kubectl apply would be refused for this CRD, leaving the bundle half upgraded.",
            format!("Its manifest is {} KiB, and an annotation holds 256.", bytes.div_ceil(1024)),
            "Use server-side apply.",
        )
        .remedied_by(
            crd.step(&[StepKind::Install]),
            "The plan is not affected. Use server-side apply for later syncs.",
        );
    vec![finding.averted()]
}
