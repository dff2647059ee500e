//! What the reader of a report does next.

use super::{Options, Report};
use crate::check::Verdict;
use crate::plan::Purpose;

pub enum Next {
    /// A sentence that starts in lower case.
    Advice(&'static str),
    /// Ready to paste.
    Command(String),
}

pub fn of(report: &Report<'_>, options: &Options) -> Option<Next> {
    let has_rule_to_offer = report.findings().iter().any(|finding| finding.decision && !finding.suggestions.is_empty());
    let plan = match report {
        Report::Plan(plan) => plan,
        Report::Diff(_) if has_rule_to_offer => {
            return Some(Next::Advice(
                "correct the CRDs, or write the rules to a file with --suggest-rules FILE, review them, and pass it with --rules FILE.",
            ));
        }
        Report::Diff(_) | Report::Drift { .. } => return None,
    };
    let advice = match &options.plan_file {
        _ if plan.check_may_run().is_err() && has_rule_to_offer => {
            "write the rules to a file with --suggest-rules FILE, review them, and plan again with --rules FILE."
        }
        _ if plan.check_may_run().is_err() => "follow the remedy of each decision, and plan again.",
        _ if plan.steps.is_empty() => return None,
        Some(_) => return Some(Next::Command(options.command("apply"))),
        None if plan.purpose == Purpose::Upgrade && plan.verdict == Verdict::SafeAsIs => {
            "apply the new CRDs as usual, or save this plan with --out PLAN and run it."
        }
        None => "save the plan with --out PLAN, and run it with crdplan apply PLAN.",
    };
    Some(Next::Advice(advice))
}
