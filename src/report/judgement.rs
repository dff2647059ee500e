//! The verdict, the headline and the exit status of every report.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::Report;
use super::outline::is_open_problem;
use crate::check::{self, Finding, Handler, Harm, Severity, Verdict};
use crate::drift;
use crate::plan::model::file::CrdChange;
use crate::plan::{Plan, Purpose};
use crate::words::{counted, listed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mood {
    Good,
    Careful,
    Stop,
}

/// The verdict as JSON has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ReportVerdict {
    /// Of `drift`.
    NoDrift,
    /// Of `drift`.
    Drift,
    /// Of `drift` and `diff`.
    NothingCompared,
    #[serde(untagged)]
    Upgrade(Verdict),
}

pub struct Judgement {
    pub verdict: ReportVerdict,
    pub mood: Mood,
    /// The verdict in a few words.
    pub title: &'static str,
    /// What it means for the reader.
    pub meaning: String,
    /// Whether the command exits 3, whatever `--fail-on` says.
    pub needs_a_person: bool,
}

/// A mood, a title and its meaning.
type Words = (Mood, &'static str, String);

impl Judgement {
    pub fn of(report: &Report<'_>) -> Self {
        let findings = report.findings();
        let (verdict, (mood, title, meaning)) = match *report {
            Report::Plan(plan) => {
                let words = match plan.purpose {
                    Purpose::Audit => audit_words(plan),
                    Purpose::Recovery if let Some(deleted) = plan.deleted_since_backup() => {
                        deletion_words(plan, &deleted)
                    }
                    Purpose::Recovery if plan.unreadable_kinds().next().is_some() => unreadable_words(plan),
                    Purpose::Recovery if let Some(deleted) = plan.deleted_without_crd() => {
                        (Mood::Stop, "Objects were deleted", deleted.consequence.clone())
                    }
                    Purpose::Recovery if plan.verdict != Verdict::NeedsDecision => recovery_words(plan),
                    Purpose::Upgrade | Purpose::Recovery => upgrade_words(plan),
                };
                (ReportVerdict::Upgrade(plan.verdict), words)
            }
            Report::Diff(comparison) => {
                let verdict = Verdict::of(findings, false);
                if comparison.crds.is_empty() && findings.is_empty() {
                    let meaning = "Both sides install the same CRDs, or none.".into();
                    (ReportVerdict::Upgrade(verdict), (Mood::Good, "No CRD changes", meaning))
                } else if verdict != Verdict::NeedsDecision && comparison.crds.is_empty() {
                    nothing_compared("Nothing that could be rendered changes a CRD.")
                } else if verdict != Verdict::NeedsDecision
                    && comparison.crds.iter().all(|it| it.change == CrdChange::Added)
                {
                    nothing_compared("Every CRD is new.")
                } else {
                    (ReportVerdict::Upgrade(verdict), diff_words(verdict, findings, comparison.is_from_git))
                }
            }
            Report::Drift { .. } if findings.iter().any(drift::is_difference) => {
                (ReportVerdict::Drift, (Mood::Stop, "Drift found", "Git and the stored objects differ.".into()))
            }
            Report::Drift { manifests: 0, .. } => nothing_compared("Drift cannot be ruled out."),
            Report::Drift { .. } => (ReportVerdict::NoDrift, no_drift_words(findings)),
        };
        // An audit's error is there today, whether or not its plan would mend it. So is a kind that cannot be read.
        let needs_a_person = mood == Mood::Stop
            || report.plan().is_some_and(|plan| plan.unreadable_kinds().next().is_some())
            || matches!(verdict, ReportVerdict::Drift | ReportVerdict::Upgrade(Verdict::NeedsDecision));
        Self { verdict, mood, title, meaning, needs_a_person }
    }
}

fn nothing_compared(meaning: &str) -> (ReportVerdict, Words) {
    (ReportVerdict::NothingCompared, (Mood::Careful, "Nothing was compared", meaning.into()))
}

fn count(findings: &[Finding], is_counted: impl Fn(&Finding) -> bool) -> u64 {
    findings.iter().filter(|finding| is_counted(finding)).count() as u64
}

fn no_drift_words(findings: &[Finding]) -> Words {
    let needs_a_change = |it: &Finding| it.severity > Severity::Note && !it.is(&check::manifest_not_compared::CHECK);
    let meaning = "No manifest that was compared differs from its object.".into();
    if findings.iter().any(needs_a_change) {
        (Mood::Careful, "No drift, but manifests need changes", meaning)
    } else {
        (Mood::Good, "No drift", meaning)
    }
}

fn upgrade_words(plan: &Plan) -> Words {
    let steps = counted(plan.steps.len() as u64, "step");
    let usual_way = plan.usual_way();
    let harmful = || plan.findings.iter().filter(|finding| finding.harm.is_some() && finding.accepted.is_none());
    let steps_remove_harm = plan.departs_from_release() || harmful().any(|finding| finding.step.is_some());
    let leaves_work = harmful().any(|finding| finding.handled_by != Some(Handler::Plan));
    match plan.verdict {
        Verdict::NeedsDecision => {
            let decisions = counted(plan.decisions().count() as u64, "decision");
            (Mood::Stop, "Needs a decision", format!("The plan cannot run until you make {decisions}."))
        }
        Verdict::SafeWithPlan if leaves_work && (plan.steps.is_empty() || !steps_remove_harm) => {
            (Mood::Careful, "Work is left to you", "The upgrade has a risk that no step can remove.".into())
        }
        Verdict::SafeWithPlan if plan.steps.is_empty() && plan.departs_from_release() => {
            let meaning = format!("The cluster is as the plan leaves it. A {usual_way} would remove its additions.");
            (Mood::Good, "Nothing to do", meaning)
        }
        Verdict::SafeAsIs if plan.crds.is_empty() && plan.findings.is_empty() => {
            let meaning = match &plan.identity.from {
                Some(base) => format!("No CRD differs from {base}."),
                None => "Neither the release nor the chart has CRDs.".into(),
            };
            (Mood::Good, "Nothing to check", meaning)
        }
        _ if plan.steps.is_empty() => (Mood::Good, "Nothing to do", "The plan has no steps.".into()),
        Verdict::SafeWithPlan => {
            let rest = if leaves_work { ", and do what it leaves to you" } else { "" };
            (Mood::Careful, "Safe with this plan", format!("Run its {steps} instead of a {usual_way}{rest}."))
        }
        Verdict::SafeAsIs => {
            (Mood::Good, "Safe to apply as it is", format!("A {usual_way} loses nothing that was evaluated."))
        }
    }
}

fn deletion_words(plan: &Plan, deleted: &str) -> Words {
    match plan.verdict {
        Verdict::NeedsDecision => (Mood::Stop, "Objects were deleted", format!("{deleted} {}", upgrade_words(plan).2)),
        _ => (Mood::Careful, "Objects can be created again", deleted.to_owned()),
    }
}

fn unreadable_words(plan: &Plan) -> Words {
    let crds: BTreeSet<_> = plan.unreadable_kinds().map(|finding| &finding.crd).collect();
    let handling = match plan.unreadable_kinds().all(|finding| finding.step.is_some()) {
        _ if plan.verdict == Verdict::NeedsDecision => upgrade_words(plan).2,
        true => format!("etcd still holds them. Run the plan's {}.", counted(plan.steps.len() as u64, "step")),
        false => "etcd still holds them, and a conversion webhook fails.".into(),
    };
    (Mood::Stop, "Objects cannot be read", format!("Lists of {} fail. {handling}", listed(crds)))
}

fn recovery_words(plan: &Plan) -> Words {
    if plan.steps.is_empty() {
        let meaning = "No value was found hidden, or pruned since a backup. Only a backup can show values that a write has erased.";
        return (Mood::Good, "Nothing to recover", meaning.into());
    }
    let steps = counted(plan.steps.len() as u64, "step");
    (
        Mood::Careful,
        "Values can be recovered",
        format!("Stop whatever writes these objects, and run the plan's {steps}."),
    )
}

fn audit_words(plan: &Plan) -> Words {
    let is_problem = |finding: &Finding| is_open_problem(finding) && !finding.harm.is_some_and(Harm::is_gap);
    let problems = count(&plan.findings, is_problem);
    if problems == 0 {
        let meaning = "Nothing that was checked would block or damage an upgrade.".into();
        return match plan.verdict {
            Verdict::NeedsDecision => (Mood::Stop, "Not everything was checked", meaning),
            _ if plan.findings.iter().any(is_open_problem) => (Mood::Careful, "Not everything was checked", meaning),
            _ => (Mood::Good, "No problem found", meaning),
        };
    }
    let mended = count(&plan.findings, |finding| is_problem(finding) && finding.step.is_some());
    let handling = match (mended, problems - mended) {
        (0, _) => "The plan has no step for that.".into(),
        (_, 0) => "The plan mends that.".into(),
        (mended, left) => format!("The plan mends {mended}, and leaves {left} to you."),
    };
    let meaning = format!("{} would block or damage an upgrade. {handling}", counted(problems, "finding"));
    let has_error = plan.findings.iter().any(|it| is_open_problem(it) && it.severity == Severity::Error);
    (if has_error { Mood::Stop } else { Mood::Careful }, "Problems found", meaning)
}

fn diff_words(verdict: Verdict, findings: &[Finding], is_from_git: bool) -> Words {
    let warnings = count(findings, |finding| finding.severity == Severity::Warning && finding.accepted.is_none());
    let settled = count(findings, |finding| finding.severity == Severity::Error && finding.accepted.is_some());
    let to_read = if warnings > 0 { format!(" Read {}.", counted(warnings, "warning")) } else { String::new() };
    let errors = count(findings, |finding| finding.severity == Severity::Error && finding.decision);
    if errors > 0 {
        let errors = counted(errors, "error");
        let task = match is_from_git {
            true => format!("{errors} could harm stored objects. Plan against the cluster before you merge."),
            false => format!("Correct {errors} in the CRDs, or settle each with a rule."),
        };
        (Mood::Stop, "Breaking changes", task + &to_read)
    } else if verdict == Verdict::NeedsDecision {
        (Mood::Stop, "Not everything was checked", "Part of what changes could not be rendered.".into())
    } else if settled > 0 {
        let task =
            if is_from_git { "Plan with them before you merge." } else { "Ship the rules file with the release." };
        let meaning = format!("The rules settle {}. {task}{to_read}", counted(settled, "error"));
        (Mood::Careful, "Breaking changes, all settled", meaning)
    } else if warnings > 0 {
        (Mood::Careful, "No breaking change was proved", to_read.trim_start().into())
    } else {
        (Mood::Good, "No breaking change", "No object that the old CRDs accept is harmed.".into())
    }
}
