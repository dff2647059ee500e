use super::{Check, Evidence, Fate, Finding, Harm, Hook, Severity, StepKind};
use crate::installer::helm::RESOURCE_POLICY;
use crate::words::shell_word;

pub const CHECK: Check = Check {
    id: "crd-deleted",
    harm: Some(Harm::Deleted),
    title: "Helm would delete the CRD",
    what: "`helm upgrade` succeeds, and deletes the CRD with all its objects.",
    why: "Helm deletes every resource of a release that the new chart no longer renders as a template, unless the live resource has the annotation `helm.sh/resource-policy: keep`. A file in `crds/` is not a template.",
    example: "A chart moves its CRDs from `templates/` to `crds/`, or a new default switches them off.",
    way_out: "A plan made with `--helm-release` sets that annotation before it runs Helm. Otherwise set it yourself and plan again, or accept the finding if the objects are meant to go.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportInstalled(report)];

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let Some(chart) = &evidence.release.packaging.helm else { return Vec::new() };
    let Some(release) = chart.release.as_ref().filter(|_| chart.deletes(context.installed())) else {
        return Vec::new();
    };
    let place =
        if context.fate == Fate::Removed { "no longer renders it" } else { "has it in crds/, not as a template" };
    let may_hold_objects = evidence.objects.count > 0 || !context.sees_everything();
    let severity = if may_hold_objects { Severity::Error } else { Severity::Warning };
    let finding = context.finding(&CHECK, severity).affecting(evidence.objects).saying(
        "helm upgrade would delete this CRD and all its objects.",
        format!("It belongs to the release {release} and has no {RESOURCE_POLICY}=keep, and the new chart {place}."),
        format!(
            "Protect it and plan again: kubectl annotate crd {} {RESOURCE_POLICY}=keep. Or plan with --helm-release, which does that.",
            shell_word(&context.installed().name)
        ),
    );
    let remedy = format!("The plan annotates it {RESOURCE_POLICY}=keep before it runs Helm, so it stays.");
    let finding = finding.harmless_if(!may_hold_objects && chart.run.is_none());
    vec![finding.remedied_by(evidence.step(&[StepKind::RunHelm]), remedy)]
}
