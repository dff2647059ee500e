use super::{Check, Evidence, Fate, Finding, Harm, Hook, Severity};

pub const CHECK: Check = Check {
    id: "crd-terminating",
    harm: Some(Harm::Deleted),
    title: "The installed CRD is being deleted",
    what: "No object can be created. Once the last finalizer is removed, the remaining objects and the CRD are gone, upgraded or not.",
    why: "A deletion cannot be cancelled, and the server still accepts updates of a CRD that waits for its objects' finalizers.",
    example: "The CRD was deleted while its operator was down. The upgraded operator removes the finalizers, and everything disappears.",
    way_out: "Save the objects while they can be read, let the deletion finish, install the CRD, and create the objects again.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportInstalled(report)];

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    // Deleting a CRD that the release no longer has is how an upgrade ends.
    if !context.installed().is_terminating() || context.fate == Fate::Removed {
        return Vec::new();
    }
    let save = format!("kubectl get {} -A -o yaml", crate::words::shell_word(&context.installed().name));
    let finding = context.finding(&CHECK, Severity::Error).affecting(evidence.objects).saying(
        "The CRD is being deleted, with all its objects. Applying a CRD does not stop this.",
        "The installed CRD has a deletionTimestamp.",
        format!(
            "Save the objects now with: {save}. Then let the deletion finish, install the CRD, and create them again."
        ),
    );
    vec![finding.not_acceptable()]
}
