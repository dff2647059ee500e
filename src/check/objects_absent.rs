use super::{Check, Finding, Harm, Hook, InputEvidence, Severity};
use crate::words::counted;

pub const CHECK: Check = Check {
    id: "objects-absent",
    harm: Some(Harm::Unknown),
    title: "There is no object to simulate",
    what: "The input holds no object of the CRDs in question, so nothing could be found to be lost.",
    why: "An empty dump, a dump of one namespace and the wrong cluster all look like a safe upgrade.",
    example: "`kubectl get tunnels -o json` was run without `-A`.",
    way_out: "Check the input. If there really are no objects, nothing can be lost. `crdplan diff` says which changes could harm any valid object, and needs none.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportInput(report)];

fn report(input: &InputEvidence<'_>) -> Vec<Finding> {
    // An audit covers the whole cluster, and says how many objects it saw.
    if input.objects > 0 || (input.is_audit && input.sees_everything) {
        return Vec::new();
    }
    let give_a_dump =
        "Give a dump of all namespaces with --objects. To check a change of the CRDs alone, run `crdplan diff`.";
    let (severity, cause, remedy) = if input.installed_crds == 0 {
        let remedy = "If this is not a first installation, check the context or --from.";
        (Severity::Warning, "None of them is installed.".to_owned(), remedy)
    } else if input.sees_everything {
        (Severity::Note, "The cluster holds none.".to_owned(), "Nothing, if this is the right cluster.")
    } else if input.other_objects == 0 {
        (Severity::Warning, "The input is empty of objects.".to_owned(), give_a_dump)
    } else {
        let cause = format!("The input holds {} of other kinds only.", counted(input.other_objects, "object"));
        (Severity::Warning, cause, give_a_dump)
    };
    let consequence = "No object of these CRDs was found, so this plan says nothing about stored data.";
    vec![Finding::new(&CHECK, severity, "").saying(consequence, cause, remedy)]
}
