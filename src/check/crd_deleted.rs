use std::collections::BTreeSet;

use super::{
    Check, Evidence, Fate, Finding, Harm, Hook, ReleaseEvidence, Severity, StepKind, ca_bundle_overwritten,
    crd_refused, legacy_preserve_unknown_fields, stored_version_dropped,
};
use crate::crd::FieldPath;
use crate::installer::helm::RESOURCE_POLICY;
use crate::installer::{self, Installer, Pruning};
use crate::words::shell_word;

pub const CHECK: Check = Check {
    id: "crd-deleted",
    harm: Some(Harm::Deleted),
    title: "The installer would delete the CRD",
    what: "The upgrade succeeds, and deletes the CRD with all its objects.",
    why: "Helm deletes a resource of its release that is no longer a template, and a file in `crds/` is not one. A Flux Kustomization that prunes deletes what leaves its source, and so does Argo CD for a CRD that has its instance label. With force on, both also delete a CRD whose update the server refuses.",
    example: "A chart moves its CRDs from `templates/` to `crds/`, or a new default switches them off.",
    way_out: "Give the live CRD the annotation that the finding names, and plan again. A plan made with `--helm-release` sets it itself. Accept the finding if the objects are meant to go.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportInstalled(report), Hook::Amend(report_forced)];

/// The checks whose errors can mean that the server answers 422 to an update of the CRD.
const REFUSALS: [&Check; 4] = [
    &crd_refused::CHECK,
    &stored_version_dropped::CHECK,
    &legacy_preserve_unknown_fields::CHECK,
    &ca_bundle_overwritten::CHECK,
];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Forced;

/// What the upgrade does with an installed CRD that the release lacks. The installer of other CRDs does nothing to it.
pub fn pruning(evidence: &Evidence<'_>) -> Pruning {
    let (crd, release) = (evidence.context.installed(), evidence.release);
    let installer = Installer::of(crd);
    if let Some(chart) = release.packaging.helm.as_ref().filter(|chart| chart.release.is_some()) {
        return if chart.deletes(crd) { Installer::Helm { release: None }.pruning(crd) } else { Pruning::Never };
    }
    let upgraded = release.installed.values().filter(|other| release.targets.contains_key(&other.name));
    let installers: BTreeSet<_> = upgraded.map(|other| Installer::of(other)).collect();
    match installer.pruning(crd) {
        Pruning::Unless { .. } if installers.contains(&Installer::Kubectl) && !installers.contains(&installer) => {
            Pruning::Unknown
        }
        _ if !installers.is_empty() && !installers.contains(&installer) => Pruning::Never,
        pruning => pruning,
    }
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    Vec::from_iter(report_chart(evidence).or_else(|| report_pruned(evidence)))
}

fn finding(evidence: &Evidence<'_>) -> Finding {
    let may_hold_objects = evidence.objects.count > 0 || !evidence.context.sees_everything();
    let severity = if may_hold_objects { Severity::Error } else { Severity::Warning };
    let mut finding = evidence.context.finding(&CHECK, severity).affecting(evidence.objects);
    if may_hold_objects && !evidence.release.packaging.runs_helm() {
        finding.offer_acceptance(&FieldPath::root());
    }
    finding.harmless_if(!may_hold_objects)
}

fn report_pruned(evidence: &Evidence<'_>) -> Option<Finding> {
    let crd = evidence.context.installed();
    if evidence.context.fate != Fate::Removed {
        return None;
    }
    let Pruning::Unless { annotation } = pruning(evidence) else { return None };
    let installer = Installer::of(crd).name();
    Some(finding(evidence).saying(
        format!("{installer} would delete this CRD and all its objects, unless its pruning is off."),
        format!("Its labels, annotations or field managers show that {installer} installs it, and the new release lacks it."),
        format!(
            "Protect it and plan again: kubectl annotate crd {} {annotation}. If --to holds only part of the release, give all of it.",
            shell_word(&crd.name)
        ),
    ))
}

fn report_chart(evidence: &Evidence<'_>) -> Option<Finding> {
    let context = evidence.context;
    let chart = evidence.release.packaging.helm.as_ref()?;
    let release = chart.release.as_ref().filter(|_| chart.deletes(context.installed()))?;
    let place =
        if context.fate == Fate::Removed { "no longer renders it" } else { "has it in crds/, not as a template" };
    let finding = finding(evidence).saying(
        "helm upgrade would delete this CRD and all its objects.",
        format!("It belongs to the release {release} and has no {RESOURCE_POLICY}=keep, and the new chart {place}."),
        format!(
            "Protect it and plan again: kubectl annotate crd {} {RESOURCE_POLICY}=keep. Or plan with --helm-release, which does that.",
            shell_word(&context.installed().name)
        ),
    );
    let remedy = format!("The plan annotates it {RESOURCE_POLICY}=keep before it runs Helm, so it stays.");
    Some(finding.remedied_by(evidence.step(&[StepKind::RunHelm]), remedy))
}

/// With force on, a refusal is not the worst outcome: the installer deletes the CRD to create it anew.
fn report_forced(release: &ReleaseEvidence<'_>, findings: &mut Vec<Finding>) {
    let is_refusal = |it: &&mut Finding| it.severity == Severity::Error && REFUSALS.iter().any(|check| it.is(check));
    let mut seen = BTreeSet::new();
    let mut deletions = Vec::new();
    for refusal in findings.iter_mut().filter(is_refusal).filter(|refusal| seen.insert(refusal.crd.clone())) {
        let name = refusal.crd.as_str();
        let (Some(installed), Some(target)) = (release.installed.get(name), release.targets.get(name)) else {
            continue;
        };
        let Some((installer, annotation)) = installer::forced_by(target).or_else(|| installer::forced_by(installed))
        else {
            let installer = Installer::of(installed);
            if let Some(setting) = installer.force_setting() {
                let installer = installer.name();
                refusal.evidence += &format!(" If {setting}, {installer} then deletes the CRD and its objects.");
            }
            continue;
        };
        let deletion = Finding::new(&CHECK, Severity::Error, name).because(Forced).affecting(release.objects[name]);
        deletions.push(deletion.left_to_user().saying(
            format!("{installer} would delete this CRD and all its objects when the server refuses the update."),
            format!("The CRD has {annotation}, and {} reports a refusal.", refusal.check),
            format!("Take {annotation} off the CRD, in Git too, before {installer} sees the new release."),
        ));
    }
    findings.extend(deletions);
}
