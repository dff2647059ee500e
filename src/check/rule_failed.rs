use super::{Check, Constraint, Evidence, Finding, Harm, Hook, Severity, suggest};
use crate::crd::wording::named;

pub const CHECK: Check = Check {
    id: "rule-failed",
    harm: Some(Harm::Refused),
    title: "A rule cannot handle some objects",
    what: "A value does not convert, a `move` would overwrite a different value, a copy's name is taken, or the result would be invalid.",
    why: "crdplan never guesses which value should win.",
    example: "`convert` to `integer` meets `\"high\"`.",
    way_out: "Put a `map` rule before the one that fails, or correct the objects by hand.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportInstalled(report)];

/// Why the rules cannot handle an object. The proof counts these, as it applies the rules. A `rule` is one in a few words.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Failure {
    Inconvertible,
    /// Any other error of a rule.
    Unhandled {
        rule: String,
        problem: String,
    },
    NotIdempotent {
        rule: String,
    },
    WritesInvalidValue(Constraint),
    CopyRefused {
        destination: String,
        constraint: Constraint,
    },
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let mut findings = Vec::new();
    for (key, failure, affected) in evidence.after_plan.with_reason(&CHECK) {
        let mut finding = context.finding_for(&CHECK, Severity::Error, key, affected);
        let mut remedy = "Change the rules, or correct these objects by hand.";
        let cause = match failure {
            Failure::Inconvertible => {
                finding.suggestions.push(suggest::map_rule(&finding.crd, &key.path));
                remedy = "Put a map rule for those values before it; --show-values shows them.";
                "convert: the value cannot be converted without loss".to_owned()
            }
            Failure::Unhandled { rule, problem } => format!("{rule}: {problem}"),
            Failure::NotIdempotent { rule } => {
                format!("{rule}: a second run of the rules would change the result again")
            }
            Failure::WritesInvalidValue(constraint) => {
                finding.suggestions = constraint.repairs(context, key);
                format!("What a rule writes there would be invalid: {}", constraint.text)
            }
            Failure::CopyRefused { destination, constraint } => {
                finding.suggestions = constraint.repairs(context, key);
                format!("{destination} would refuse the copy: {}", constraint.text)
            }
        };
        let consequence = format!("The rules cannot handle these objects at {}.", named(&key.path));
        findings.push(finding.saying(consequence, cause, remedy));
    }
    if let Some(copy) = evidence.copy.as_ref().filter(|copy| copy.name_collisions.count > 0) {
        findings.push(context.finding(&CHECK, Severity::Error).affecting(&copy.name_collisions).saying(
            format!("These objects cannot be copied to {}: their names collide.", copy.destination),
            "Another object there, or another copy, has the same name.",
            "Rename or delete one of each pair, and plan again.",
        ));
    }
    // The run would stop at these objects, whatever reason a rule gave.
    findings.into_iter().map(|finding| finding.not_acceptable()).collect()
}
