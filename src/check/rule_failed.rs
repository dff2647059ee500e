use super::context::Context;
use super::tally::{FindingCounts, FindingKey};
use super::{Check, Finding, Severity, suggest, validity};
use crate::words::named;

pub const CHECK: Check = Check {
    id: "rule-failed",
    title: "A rule cannot handle some objects",
    what: "A value does not convert, a `move` would overwrite a different value, a copy's name is taken, or the result would be invalid.",
    why: "crdplan never guesses which value should win.",
    example: "`convert` to `integer` meets `\"high\"`.",
    way_out: "Put a `map` rule before the one that fails, or correct the objects by hand.",
};

/// The start of the detail of a cause that a `map` rule would remove.
pub const INCONVERTIBLE: &str = "convert:";

pub fn report(context: &Context, tally: &FindingCounts) -> Vec<Finding> {
    let finding = |(cause, affected): (&FindingKey, _)| {
        let mut finding = context.finding_for(&CHECK, Severity::Error, cause, affected).needing_decision(true);
        let remedy = if cause.detail.starts_with(INCONVERTIBLE) {
            finding.suggestions.push(suggest::map_rule(&finding.crd, &cause.path));
            "Put a map rule for those values before it; --show-values shows them."
        } else {
            finding.suggestions.extend(cause.violation.map(|_| validity::repairs(context, cause)).unwrap_or_default());
            "Change the rules, or correct these objects by hand."
        };
        finding.saying(
            format!("The rules cannot handle these objects at {}.", named(&cause.path)),
            cause.detail.clone(),
            remedy,
        )
    };
    tally.of(&CHECK).map(finding).collect()
}
