use super::{Check, Finding, Harm, Hook, ReleaseEvidence, Severity, StepKind};
use crate::crd::Crd;
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "helm-skips-crd",
    harm: Some(Harm::CutOff),
    title: "Helm would not upgrade a CRD in crds/",
    what: "The new operator runs against the old CRD, or without one. The fields that it adds are pruned.",
    why: "Helm creates the files of a chart's `crds/` folder at the first install, and ignores them in every upgrade. An install by Helm 4 overwrites them, and so do some releases of Flux unless `spec.upgrade.crds` is `Skip`.",
    example: "A chart adds a field to a CRD in `crds/`. After `helm upgrade`, objects that set it lose it without an error.",
    way_out: "The plan installs these CRDs. It leaves alone one that another Helm release owns.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportRelease(report)];

fn report(release: &ReleaseEvidence<'_>) -> Vec<Finding> {
    let Some(chart) = &release.packaging.helm else { return Vec::new() };
    let mut findings = Vec::new();
    for (crd, owner) in &chart.left_to_others {
        findings.push(Finding::new(&CHECK, Severity::Note, crd).because(owner.clone()).saying(
            "The chart's copy of this CRD is not installed.",
            format!("It is in crds/, and the installed CRD belongs to the release {owner}."),
            "Upgrade it through that release, if this chart needs a newer one.",
        ));
    }
    let is_helm_the_installer =
        chart.release.is_some() || release.installed.values().any(|crd| chart.is_installed_by_helm(crd));
    let install_step = |crd: &Crd| release.steps.find(&crd.name, &[StepKind::Install]);
    let is_skipped = |crd: &&Crd| {
        let is_current = release.installed.get(crd.name.as_str()).is_some_and(|installed| installed.same_spec(crd));
        !chart.templates.contains(&crd.name) && !is_current && install_step(crd).is_some()
    };
    let skipped: Vec<_> = release.targets.values().filter(is_skipped).collect();
    if let Some(first) = skipped.first()
        && is_helm_the_installer
    {
        let finding = Finding::new(&CHECK, Severity::Warning, &first.name)
            .also_about(skipped.iter().map(|crd| &crd.name))
            .saying(
                "helm upgrade would leave these CRDs as they are, so the new operator would run without its own.",
                format!("The chart has a new or changed {} in crds/.", listed(skipped.iter().map(|crd| &crd.name))),
                "Install them before the upgrade.",
            );
        findings.push(finding.remedied_by(install_step(first), "The plan installs them."));
    }
    findings
}
