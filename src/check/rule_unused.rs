use super::{Check, Evidence, Finding, Hook, Severity, field_pruned};
use crate::crd::FieldPath;
use crate::rules::Verb;

pub const CHECK: Check = Check {
    id: "rule-unused",
    harm: None,
    title: "A rule matches nothing",
    what: "The rule changes no object, or accepts no finding.",
    why: "It may name the wrong field or value, or a finding that cannot be accepted. After the run it is expected: the rule has done its work.",
    example: "`map` lists `High`, and the objects hold `high`.",
    way_out: "Correct the rule, or remove it once every cluster is upgraded.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportInstalled(report)];

/// The rule in a few words.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Unused(String);

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let unmatched =
        evidence.rules.iter().enumerate().filter(|(position, _)| !evidence.matched_rules.contains(position));
    // One `accept` stands for a `drop` of each pruned field below its path, in use or not.
    let unused = unmatched.filter(|(_, rule)| !context.accepts(&field_pruned::CHECK, rule.removes()));
    let report = |(_, rule): (_, &Verb)| {
        report_rule(&context.installed().name, &rule.summary(), &rule.subject().cloned().unwrap_or_default())
    };
    unused.map(report).collect()
}

/// The planner calls this too, for an `accept` rule that matches no finding.
pub fn report_rule(crd: &str, rule: &str, path: &FieldPath) -> Finding {
    Finding::new(&CHECK, Severity::Warning, crd).at(path).because(Unused(rule.to_owned())).saying(
        "A rule matches nothing.",
        format!("The rule is {rule}."),
        "Check its path and values. If the upgrade is done, it can go.",
    )
}

/// For an `accept` rule that matches only findings that cannot be accepted.
pub fn report_refused_acceptance(crd: &str, rule: &str, path: &FieldPath) -> Finding {
    report_rule(crd, rule, path).saying(
        "A rule has no effect, because the finding that it names cannot be accepted.",
        format!("The rule is {rule}. The run would fail or lose a value all the same."),
        "Follow that finding's remedy, and remove the rule.",
    )
}
