use super::context::Context;
use super::tally::{Affected, FindingKey};
use super::{Check, Finding, Severity};
use crate::words::named;

pub const CHECK: Check = Check {
    id: "validation-not-evaluated",
    title: "A rule could not be evaluated",
    what: "It is unknown whether these objects satisfy a validation rule. They count as neither valid nor invalid.",
    why: "The rule uses something that the simulator lacks, or costs more than its limit.",
    example: "A CEL rule calls a function from a Kubernetes release newer than crdplan.",
    way_out: "Try the upgrade on a copy of the cluster, or check those objects against the rule yourself.",
};

pub fn describe(context: &Context, cause: &FindingKey, affected: &Affected) -> Finding {
    context.finding_for(&CHECK, Severity::Warning, cause, affected).saying(
        format!("These objects may be invalid or frozen at {}: a rule there was not evaluated.", named(&cause.path)),
        cause.detail.clone(),
        "Check them against the rule yourself, or try the upgrade on a copy of the cluster.",
    )
}
