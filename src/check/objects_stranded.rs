use super::{Check, Evidence, Finding, Harm, Hook, Severity, suggest};
use crate::crd::{FieldPath, names};

pub const CHECK: Check = Check {
    id: "objects-stranded",
    harm: Some(Harm::Stranded),
    title: "Objects stay behind in a CRD that is replaced",
    what: "The new operator reads only the new CRD, so it ignores these objects. An installer that prunes deletes them with their CRD.",
    why: "A CRD in another group or of another name is another resource. Kubernetes moves no object to it.",
    example: "`ingressroutes.traefik.containo.us` gives way to `ingressroutes.traefik.io`, and every route stops working.",
    way_out: "A `copy` rule creates each object in the new CRD. If the objects are no longer needed, accept the finding.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportInstalled(report), Hook::ReportInstalled(report_left_out)];

fn report_left_out(evidence: &Evidence<'_>) -> Vec<Finding> {
    let Some(copy) = evidence.copy.as_ref().filter(|copy| copy.left_out.count > 0) else { return Vec::new() };
    let mut finding = evidence.context.finding(&CHECK, Severity::Error).affecting(&copy.left_out).saying(
        format!("These objects would stay behind: the new operator reads {} instead.", copy.destination),
        "The `when` of the copy rule is false for them.",
        "Change the condition. Or accept this, and keep the old CRD for as long as you need them and their dependents.",
    );
    finding.offer_acceptance(&FieldPath::root());
    vec![finding]
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let Some(replacement) = evidence.replacement.as_ref().filter(|replacement| replacement.stranded.count > 0) else {
        return Vec::new();
    };
    let old = evidence.context.installed();
    let new = replacement.crd;
    let mut finding = evidence.context.finding(&CHECK, Severity::Error).affecting(&replacement.stranded).saying(
        format!("These objects would stay behind: the new operator reads {} instead.", new.name),
        format!("The new release lacks {}, and {} has no object of these names.", old.name, new.name),
        "Copy them with a rule, and change their manifests. Keep the old CRD from being pruned until then.",
    );
    if names::can_be_served_together(old, new) {
        finding.suggestions.push(suggest::copy_rule(&old.name, &new.name));
    } else {
        finding.remedy =
            "The two CRDs cannot be served together, so no rule can copy the objects: see name-conflict.".to_owned();
    }
    finding.offer_acceptance(&FieldPath::root());
    vec![finding]
}
