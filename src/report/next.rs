//! What the reader of a report does next.

use super::outline::is_open_problem;
use super::{Options, Report};
use crate::check::{Finding, Severity, Verdict, objects_deleted};
use crate::plan::Purpose;
use crate::words::shell_word;

/// One line of what to do next.
pub enum Next {
    /// It starts in lower case.
    Advice(String),
    /// Ready to paste.
    Command(String),
}

impl Next {
    pub fn advice(text: &str) -> Self {
        Self::Advice(text.to_owned())
    }
}

/// Empty if there is nothing to do.
pub fn of(report: &Report<'_>, options: &Options) -> Vec<Next> {
    let has_rule_to_offer = report.findings().iter().any(|finding| finding.decision && !finding.suggestions.is_empty());
    let is_error = |finding: &Finding| finding.severity == Severity::Error;
    let write_rules = "write the rules to a file with --suggest-rules FILE, review them, and";
    let plan = match report {
        Report::Plan(plan) => plan,
        Report::Diff(comparison) if comparison.is_from_git && comparison.findings.iter().any(is_error) => {
            return vec![Next::advice("run `crdplan plan` on the same paths, with access to the cluster.")];
        }
        Report::Diff(_) if has_rule_to_offer => {
            return vec![Next::Advice(format!("correct the CRDs, or {write_rules} pass it with --rules FILE."))];
        }
        Report::Diff(_) | Report::Drift { .. } => return Vec::new(),
    };
    let again = command_name(plan.purpose);
    let deleted = plan.decisions().filter(|finding| finding.is(&objects_deleted::CHECK));
    let deleted: Vec<_> = deleted.map(|finding| finding.crd.as_str()).collect();
    // The only rule for these gives the objects up, so it does not come first.
    if !deleted.is_empty() {
        return vec![Next::Advice(format!(
            "recover again with --recreate {}. For a deletion that was meant, {write_rules} add --rules FILE.",
            shell_word(&deleted.join(","))
        ))];
    }
    if plan.check_may_run().is_err() {
        return vec![Next::Advice(match has_rule_to_offer {
            true => format!("{write_rules} {again} again with --rules FILE."),
            false => format!("follow the remedy of each decision, and {again} again."),
        })];
    }
    if plan.steps.is_empty() && plan.is_from_git && plan.crds.iter().any(|crd| !crd.additions.is_empty()) {
        let save = format!("save the plan with --out {}, and then:", options.plan_path());
        let fix = Next::Command(format!("crdplan fix . --plan {}", options.plan_path()));
        return options.plan_file.is_none().then_some(Next::Advice(save)).into_iter().chain([fix]).collect();
    }
    if plan.steps.is_empty() {
        let has_problems = (plan.purpose == Purpose::Audit && plan.findings.iter().any(is_open_problem))
            || plan.unreadable_kinds().next().is_some();
        return Vec::from_iter(
            has_problems.then(|| Next::Advice(format!("follow the remedy of each finding, and {again} again."))),
        );
    }
    let is_optional = plan.purpose == Purpose::Upgrade && plan.verdict == Verdict::SafeAsIs;
    if is_optional && plan.is_from_git {
        return vec![Next::advice("merge as usual.")];
    }
    let mut lines = Vec::new();
    if options.plan_file.is_none() {
        let usual_way = if is_optional { "apply the new CRDs as usual, or " } else { "" };
        lines.push(Next::Advice(format!("{usual_way}save the plan with --out {}, and then:", options.plan_path())));
    }
    if plan.is_from_git {
        lines.push(Next::Command(format!("crdplan fix . --plan {}", options.plan_path())));
        lines.push(Next::advice("commit its edits to the pull request, and before the merge:"));
    }
    lines.push(Next::Command(options.cluster_command("apply")));
    lines
}

/// The command that makes a plan for this purpose.
pub fn command_name(purpose: Purpose) -> &'static str {
    match purpose {
        Purpose::Upgrade => "plan",
        Purpose::Audit => "audit",
        Purpose::Recovery => "recover",
    }
}
