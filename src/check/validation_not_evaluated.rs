use super::{Affected, Check, Constraint, Context, Finding, FindingKey, Harm, Hook, Severity, Validity, violation};
use crate::crd::wording::named;

pub const CHECK: Check = Check {
    id: "validation-not-evaluated",
    harm: Some(Harm::Unknown),
    title: "A validation rule could not be evaluated",
    what: "It is unknown whether these objects satisfy a validation rule. They count as neither valid nor invalid.",
    why: "The rule uses something that the simulator lacks, or costs more than its limit.",
    example: "A CEL rule calls a function from a Kubernetes release newer than crdplan.",
    way_out: "Try the upgrade on a copy of the cluster, or check those objects against the rule yourself.",
};

pub const HOOKS: &[Hook] = &[
    Hook::CountViolations(Validity::NotEvaluated),
    Hook::ReportInstalled(|evidence| violation::report(evidence, &CHECK, describe)),
];

fn describe(context: &Context, key: &FindingKey, constraint: &Constraint, affected: &Affected) -> Finding {
    context.finding_for(&CHECK, Severity::Warning, key, affected).saying(
        format!(
            "These objects may be invalid or frozen at {}: a validation rule there was not evaluated.",
            named(&key.path)
        ),
        &constraint.text,
        "Check them against the rule yourself, or try the upgrade on a copy of the cluster.",
    )
}
