use std::collections::BTreeMap;

use super::{Check, Context, Finding, Hook, ReleaseEvidence, Severity, StepKind};
use crate::installer::Installer;
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "crd-managed",
    harm: None,
    title: "Another tool manages the CRD",
    what: "A sync during the run puts the old CRD back, which stops the run. A sync after it removes the markers, and the values that they keep are lost.",
    why: "Argo CD, Flux, Helm and OLM each write the CRD as their own source has it.",
    example: "Argo CD heals the storage version back to `v1beta1` in the middle of the rewrite.",
    way_out: "`apply` pauses Flux and Argo CD until Git holds the new CRDs, with the edits of `crdplan fix`. For Helm, plan with `--helm-release`, and crdplan runs the upgrade itself. Hold any other tool back for the run.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportRelease(report)];

/// One finding for each installer of the CRDs that the plan has steps for.
fn report(release: &ReleaseEvidence<'_>) -> Vec<Finding> {
    let mut by_installer = BTreeMap::<_, Vec<&str>>::new();
    for crd in release.contexts.iter().map(Context::installed).filter(|crd| release.steps.concern(&crd.name)) {
        let installer = Installer::of(crd);
        let is_run_by_plan = match installer {
            Installer::Helm { .. } => release.packaging.runs_helm(),
            Installer::Flux(_) | Installer::ArgoCd { .. } => release.packaging.sources.contains_key(&crd.name),
            _ => false,
        };
        if !is_run_by_plan {
            by_installer.entry(installer).or_default().push(&crd.name);
        }
    }
    let finding = |(installer, crds): (Installer, Vec<&str>)| {
        // Where the plan only installs the release's own CRD, a sync does the same.
        let could_undo = |crd: &&str| {
            release.with_additions.contains(crd)
                || release.steps.find(crd, &[StepKind::Bridge, StepKind::SwitchStorage]).is_some()
        };
        let severity = if crds.iter().any(could_undo) { Severity::Warning } else { Severity::Note };
        let finding = Finding::new(&CHECK, severity, crds[0]).also_about(&crds).because(installer.clone()).saying(
            format!("{} could put the old CRD back during the run, or remove markers after it.", installer.name()),
            format!("Labels, annotations or field managers show that it owns {}.", listed(crds)),
            installer.how_to_pause()?,
        );
        Some(if severity == Severity::Warning { finding.left_to_user() } else { finding })
    };
    by_installer.into_iter().filter_map(finding).collect()
}
