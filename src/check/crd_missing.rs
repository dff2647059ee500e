use super::{Check, Evidence, Fate, Finding, Harm, Hook, Severity, StepKind};
use crate::crd::names;
use crate::installer::helm::HelmRelease;
use crate::words::shell_word;

pub const CHECK: Check = Check {
    id: "crd-missing",
    harm: Some(Harm::Deleted),
    title: "An installed CRD is not in the new release",
    what: "The new operator ignores its objects. An installer that prunes deletes the CRD, and every object with it.",
    why: "Deleting a CRD deletes its objects, and cannot be stopped once it has begun.",
    example: "A kind moves to a new API group. The new CRD starts empty, and the next sync with pruning deletes the old one.",
    way_out: "crdplan never deletes a CRD. Exempt it from pruning (`helm.sh/resource-policy: keep` for Helm), and use a `copy` rule if another CRD replaces it.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportInstalled(report)];

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    if context.fate != Fate::Removed {
        return Vec::new();
    }
    if let Some(chart) = &evidence.release.packaging.helm
        && chart.release.is_some()
        && evidence.copy.is_none()
    {
        // `crd-deleted` reports one that Helm deletes. Helm leaves any other that a release owns in place.
        if chart.deletes(context.installed()) || HelmRelease::owning_crd(context.installed()).is_some() {
            return Vec::new();
        }
    }
    let successor = evidence.replacement.as_ref().map(|replacement| &replacement.crd.name);
    let guess = successor.map(|name| format!(" {name} may replace it.")).unwrap_or_default();
    let mut finding = context.finding(&CHECK, evidence.if_in_use(Severity::Warning)).affecting(evidence.objects).saying(
        "An installer that prunes would delete this CRD and all its objects.",
        format!("It is installed, and the new release lacks it.{guess}"),
        "The plan leaves it alone. Exempt it from pruning before the upgrade (for Helm, annotate it helm.sh/resource-policy=keep).",
    );
    let can_be_copied = |destination: &str| {
        evidence
            .release
            .targets
            .get(destination)
            .is_some_and(|new| names::can_be_served_together(context.installed(), new))
    };
    if let Some(copy) = evidence.copy.as_ref().filter(|copy| can_be_copied(copy.destination)) {
        let retire = format!(
            "Once the new operator has taken over, remove the originals' finalizers and run: kubectl delete crd {}",
            shell_word(&finding.crd)
        );
        finding.remedy = format!("Each of its objects has a copy in {} already. {retire}", copy.destination);
        let planned_remedy = format!("Its objects are copied to {}. {retire}", copy.destination);
        finding = finding.remedied_by(evidence.step(&[StepKind::Copy]), planned_remedy);
    } else if evidence.replacement.as_ref().is_some_and(|replacement| replacement.stranded.count > 0) {
        // `objects-stranded` asks for the decision, and one cause gives one warning.
        finding.severity = Severity::Note;
    }
    vec![if finding.severity > Severity::Note { finding.left_to_user() } else { finding }]
}
