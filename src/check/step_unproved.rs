use super::context::Context;
use super::tally::{FindingCounts, FindingKey};
use super::{Check, Finding, Severity, suggest, validity};
use crate::words::named;

pub const CHECK: Check = Check {
    id: "step-unproved",
    title: "A step of the plan would fail or lose a value",
    what: "When the planner played its own steps through the simulator, a write was refused or a value became unreadable on the way.",
    why: "An object may be unwritable under the installed CRD already, so that no migration can store it anew.",
    example: "An object was created through a lax version, and the storage version requires a root-level field that it lacks.",
    way_out: "Correct the objects by hand or with a rule, and plan again.",
};

pub fn report(context: &Context, tally: &FindingCounts) -> Vec<Finding> {
    let finding = |(cause, affected): (&FindingKey, _)| {
        let mut finding = context.finding_for(&CHECK, Severity::Error, cause, affected).needing_decision(true);
        finding.suggestions = match cause.violation {
            Some(_) => validity::repairs(context, cause),
            None => vec![suggest::drop_rule(&finding.crd, &cause.path)],
        };
        let consequence = format!("The plan cannot bring these objects through, because of {}.", named(&cause.path));
        finding.saying(consequence, cause.detail.clone(), "Correct them by hand or with a rule, and plan again.")
    };
    tally.of(&CHECK).map(finding).collect()
}
