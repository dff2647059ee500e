use super::{Check, Finding, Harm, Hook, Severity, WrittenCrd};

pub const CHECK: Check = Check {
    id: "crd-refusal-unchecked",
    harm: Some(Harm::Unknown),
    title: "It is not certain that the server would accept the CRD",
    what: "A reason for refusal could not be checked.",
    why: "Only the server knows its admission policies and its exact CEL cost estimate, and asking it with a dry run needs permission to write CRDs.",
    example: "`plan` runs with a read-only role, so its dry run of the new CRD is forbidden.",
    way_out: "`crdplan apply --dry-run` asks the server, and `apply` does so itself before its first write.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportWritten(report)];

fn report(crd: &WrittenCrd<'_>) -> Vec<Finding> {
    let unchecked = crd.validation.unchecked.iter();
    unchecked.map(|doubt| finding(&crd.target.name, &doubt.reason).because(doubt.clone())).collect()
}

/// For a role that may not send the dry runs of the plan's CRDs.
pub fn report_dry_run_forbidden() -> Finding {
    finding(
        "",
        "This role may not write CRDs, so no dry run was sent: admission policies and the exact cost of CEL rules were not checked.",
    )
}

fn finding(crd: &str, cause: &str) -> Finding {
    Finding::new(&CHECK, Severity::Note, crd).saying(
        "The server may refuse a CRD for a reason that was not checked.",
        cause,
        "apply asks the server with a dry run before its first write.",
    )
}
