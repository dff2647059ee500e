use super::{Check, Constraint, Evidence, Finding, Harm, Hook, Severity, suggest};
use crate::crd::wording::named;
use crate::simulate::SizeLimit;

pub const CHECK: Check = Check {
    id: "step-unproved",
    harm: Some(Harm::Lost),
    title: "A step of the plan would fail or lose a value",
    what: "When the planner simulated its own steps, a write was refused, an object grew too large to be stored, or a value was pruned on the way.",
    why: "The installed CRD may already refuse every update of an object, so that no storage version migration can rewrite it.",
    example: "An object was created through a lax version, and the storage version requires a root-level field that it lacks.",
    way_out: "Correct the objects by hand or with a rule, and plan again.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportInstalled(report)];

/// How a step fails. The proof counts these, as it simulates the steps. An `action` is a step's, for the message.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Failure {
    PrunesValue { action: &'static str },
    WriteRefused { action: &'static str, constraint: Constraint },
    TooLarge(SizeLimit),
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let mut findings = Vec::new();
    for (key, failure, affected) in evidence.after_plan.with_reason(&CHECK) {
        // The run would stop at these objects, whatever reason a rule gave.
        let mut finding = context.finding_for(&CHECK, Severity::Error, key, affected).not_acceptable();
        let mut remedy = "Correct them by hand or with a rule, and plan again.";
        let (consequence, cause) = match failure {
            Failure::TooLarge(limit) => {
                remedy = "Make these objects smaller, or migrate them by hand, and plan again.";
                (
                    format!("Migrating these objects would exceed {limit}."),
                    "While the operator is upgraded, an object holds each moved value twice, and a record of it in an annotation.".to_owned(),
                )
            }
            Failure::PrunesValue { action } => {
                finding.suggestions = vec![suggest::drop_rule(&finding.crd, &key.path)];
                (
                    format!("Migrating these objects would prune {}.", named(&key.path)),
                    format!("The {action} step would prune the value, which {} does not declare.", key.version),
                )
            }
            Failure::WriteRefused { action, constraint } => {
                finding.suggestions = constraint.repairs(context, key);
                (
                    format!("Migrating these objects would fail validation at {}.", named(&key.path)),
                    format!(
                        "The server would refuse the writes of the {action} step. {}",
                        constraint.sentence(&key.path)
                    ),
                )
            }
        };
        findings.push(finding.saying(consequence, cause, remedy));
    }
    findings
}
