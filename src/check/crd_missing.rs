use super::{Check, Evidence, Fate, Finding, Harm, Hook, Severity, StepKind, crd_deleted};
use crate::crd::names;
use crate::installer::Pruning;
use crate::words::shell_word;

pub const CHECK: Check = Check {
    id: "crd-missing",
    harm: Some(Harm::Deleted),
    title: "An installed CRD is not in the new release",
    what: "The new operator ignores its objects. An installer that prunes deletes the CRD, and every object with it: `crd-deleted` reports that where the installer is known.",
    why: "Deleting a CRD deletes its objects, and cannot be stopped once it has begun.",
    example: "A kind moves to a new API group. The new CRD starts empty, and the next sync with pruning deletes the old one.",
    way_out: "crdplan never deletes a CRD. Exempt it from pruning, and use a `copy` rule if another CRD replaces it.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportInstalled(report)];

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    if context.fate != Fate::Removed {
        return Vec::new();
    }
    let pruning = crd_deleted::pruning(evidence);
    let is_deleted = matches!(pruning, Pruning::Unless { .. });
    if is_deleted && evidence.copy.as_ref().is_none_or(|copy| copy.left_out.count > 0) {
        return Vec::new();
    }
    let successor = evidence.replacement.as_ref().map(|replacement| &replacement.crd.name);
    let guess = successor.map(|name| format!(" {name} may replace it.")).unwrap_or_default();
    let (severity, consequence, remedy) = if pruning == Pruning::Unknown {
        (
            Severity::Warning,
            "An installer that prunes would delete this CRD and all its objects.",
            "If your installer prunes, exempt the CRD before the upgrade. The plan leaves it alone, as kubectl apply does.",
        )
    } else {
        (
            Severity::Note,
            "The new operator would ignore the objects of this CRD.",
            "Nothing: its installer leaves it in place.",
        )
    };
    let finding = context.finding(&CHECK, evidence.if_in_use(severity)).affecting(evidence.objects);
    let cause = format!("It is installed, and the new release lacks it.{guess}");
    let mut finding = finding.harming(Harm::Unknown).saying(consequence, cause, remedy);
    let can_be_copied = |destination: &str| {
        evidence
            .release
            .targets
            .get(destination)
            .is_some_and(|new| names::can_be_served_together(context.installed(), new))
    };
    if let Some(copy) =
        evidence.copy.as_ref().filter(|copy| copy.left_out.count == 0 && can_be_copied(copy.destination))
    {
        let retire = format!(
            "Once the new operator has taken over, remove the originals' finalizers and run: kubectl delete crd {}",
            shell_word(&finding.crd)
        );
        finding.remedy = format!("Each of its objects has a copy in {} already. {retire}", copy.destination);
        let planned_remedy = format!("Its objects are copied to {}. {retire}", copy.destination);
        finding.severity = evidence.if_in_use(Severity::Warning);
        finding = finding.harming(Harm::Stranded).remedied_by(evidence.step(&[StepKind::Copy]), planned_remedy);
    } else if evidence.replacement.as_ref().is_some_and(|replacement| replacement.stranded.count > 0)
        || evidence.copy.as_ref().is_some_and(|copy| copy.left_out.count > 0)
    {
        // `objects-stranded` asks for the decision, and one cause gives one warning.
        finding.severity = Severity::Note;
    }
    vec![if finding.severity > Severity::Note { finding.left_to_user() } else { finding }]
}
