use super::version_unserved::departing;
use super::{Check, Finding, Harm, Hook, ReleaseEvidence, Severity, StepKind};
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "helm-hook-writes-crds",
    harm: Some(Harm::Lost),
    title: "A hook of the chart writes CRDs",
    what: "The hook overwrites a bridge CRD or the plan's additions with the chart's plain CRD, which prunes the values that they keep.",
    why: "Charts work around `crds/` with a Job that runs `kubectl apply` during the upgrade. No post-renderer reaches what a Job does. It is recognised by its name, its command and the roles of its service account.",
    example: "A `pre-upgrade` Job applies the chart's CRDs while the plan is at its gate.",
    way_out: "Switch the hook off in the chart's values, since the plan installs the CRDs. `--helm-arg=--no-hooks` skips every hook. Accept the finding if the hook leaves these CRDs alone.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportRelease(report)];

/// Whether the plan has a gate, and this CRD may not be written in its final form there.
pub(super) fn is_unfinished_at_gate(release: &ReleaseEvidence<'_>, crd: &str) -> bool {
    let has_gate = release.steps.find(crd, &[StepKind::UpgradeOperator]).is_some();
    let migrates_objects = release.steps.find(crd, &[StepKind::Bridge, StepKind::RewriteObjects]).is_some();
    let loses_a_version = match (release.installed.get(crd), release.targets.get(crd)) {
        (Some(installed), Some(target)) => departing(installed, target).next().is_some(),
        _ => false,
    };
    has_gate && (migrates_objects || loses_a_version)
}

fn report(release: &ReleaseEvidence<'_>) -> Vec<Finding> {
    let Some(chart) = release.packaging.helm.as_ref().filter(|chart| !chart.crd_writing_hooks.is_empty()) else {
        return Vec::new();
    };
    let hooks = listed(&chart.crd_writing_hooks);
    let names = release.targets.keys().map(String::as_str);
    let at_risk: Vec<_> =
        names.filter(|name| release.with_additions.contains(name) || is_unfinished_at_gate(release, name)).collect();
    let Some(first) = at_risk.first() else {
        return vec![Finding::new(&CHECK, Severity::Note, "").saying(
            "A hook writes the CRDs during the upgrade.",
            format!("The chart has the hook {hooks}."),
            "Nothing: it writes the same CRDs as the plan.",
        )];
    };
    let finding = Finding::new(&CHECK, Severity::Error, first).also_about(&at_risk).saying(
        format!(
            "A hook would overwrite {} with the chart's plain CRD, and prune values that the plan keeps.",
            listed(&at_risk)
        ),
        format!("{hooks} runs during the upgrade, and seems to write CRDs."),
        "Switch it off in the chart's values, or skip all hooks with --helm-arg=--no-hooks, and plan again.",
    );
    vec![finding]
}
