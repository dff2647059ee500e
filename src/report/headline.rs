//! The opening of a report: the verdict, and what it does not cover.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::Report;
use super::outline::{change_name, severity_name};
use crate::check::{self, Finding, Severity};
use crate::drift;
use crate::plan::Plan;
use crate::plan::model::file::{CrdChange, Verdict};
use crate::words::counted;

const NOT_COMPARED: &str = check::manifest_not_compared::CHECK.id;

/// The checks that report a gap in what crdplan knows, the severity from which the gap qualifies the verdict, and how.
const BLIND_SPOTS: [(&str, Severity, &str); 7] = [
    (check::objects_absent::CHECK.id, Severity::Note, "No stored objects were seen"),
    (check::values_unseen::CHECK.id, Severity::Warning, "Part of what is stored could not be seen"),
    (check::validation_not_evaluated::CHECK.id, Severity::Note, "Some validation was not evaluated"),
    (check::conversion_webhook_unverified::CHECK.id, Severity::Note, "A webhook's results are unknown until the run"),
    (check::schema_change_unrecognised::CHECK.id, Severity::Warning, "A schema change was not simulated"),
    (check::crd_refusal_unchecked::CHECK.id, Severity::Note, "The server may yet refuse a CRD"),
    (NOT_COMPARED, Severity::Note, "Some manifests were not compared"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mood {
    Good,
    Careful,
    Stop,
}

/// The opening of a report.
pub struct Headline {
    pub mood: Mood,
    pub verdict: &'static str,
    /// What the verdict means for the reader.
    pub meaning: String,
    /// What was not seen or not evaluated.
    pub caveats: Vec<String>,
    /// What was looked at.
    pub scope: String,
}

impl Headline {
    pub fn of(report: &Report) -> Self {
        let (mood, verdict, meaning, scope) = match *report {
            Report::Plan(plan) => {
                let (mood, verdict, meaning) = plan_verdict(plan);
                (mood, verdict, meaning, plan_scope(plan))
            }
            Report::Drift { findings, manifests } => {
                let (mood, verdict, meaning) = drift_verdict(findings, manifests);
                (mood, verdict, meaning, format!("{} compared.", counted(manifests, "manifest")))
            }
        };
        Self { mood, verdict, meaning, caveats: caveats(report.findings()), scope }
    }
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DriftVerdict {
    NoDrift,
    Drift,
    NothingCompared,
}

impl DriftVerdict {
    pub fn of(findings: &[Finding], manifests: u64) -> Self {
        match manifests {
            _ if findings.iter().any(drift::is_difference) => Self::Drift,
            0 => Self::NothingCompared,
            _ => Self::NoDrift,
        }
    }
}

fn drift_verdict(findings: &[Finding], manifests: u64) -> (Mood, &'static str, String) {
    let is_fault = |finding: &Finding| finding.severity > Severity::Note && finding.check != NOT_COMPARED;
    let same = "No manifest that was compared differs from its object.".to_owned();
    match DriftVerdict::of(findings, manifests) {
        DriftVerdict::Drift => (Mood::Stop, "Drift found", "Git and the stored objects differ.".into()),
        DriftVerdict::NothingCompared => (Mood::Careful, "Nothing was compared", "Drift cannot be ruled out.".into()),
        DriftVerdict::NoDrift if findings.iter().any(is_fault) => {
            (Mood::Careful, "No drift, but manifests need changes", same)
        }
        DriftVerdict::NoDrift => (Mood::Good, "No drift", same),
    }
}

fn plan_verdict(plan: &Plan) -> (Mood, &'static str, String) {
    let steps = counted(plan.steps.len() as u64, "step");
    let problems = severities(plan.findings.iter().filter(|finding| !finding.decision));
    let found = |opening: &str| if problems.is_empty() { String::new() } else { format!(" {opening} {problems}.") };

    match plan.verdict {
        Verdict::NeedsDecision => {
            let decisions = counted(plan.decisions().count() as u64, "decision");
            let meaning = format!("The plan cannot run until you make {decisions}.{}", found("A plain apply also has"));
            (Mood::Stop, "Needs a decision", meaning)
        }
        Verdict::NoObjectsChecked => {
            let meaning =
                format!("The plan has {steps}, but rests on the CRDs alone: stored values may still be at risk.");
            (Mood::Careful, "No objects were checked", meaning)
        }
        Verdict::SafeWithPlan => {
            let found = if problems.is_empty() { problems } else { format!(", which has {problems}") };
            (Mood::Careful, "Safe with this plan", format!("Run its {steps} instead of a plain apply{found}."))
        }
        Verdict::SafeAsIs if plan.steps.is_empty() => {
            (Mood::Good, "Nothing to do", format!("The plan has no steps.{}", found("Read its")))
        }
        Verdict::SafeAsIs => {
            let meaning = format!("A plain apply loses nothing that was evaluated.{}", found("It has"));
            (Mood::Good, "Safe to apply as it is", meaning)
        }
    }
}

fn plan_scope(plan: &Plan) -> String {
    let part = |change: CrdChange| {
        let count = plan.crds.iter().filter(|crd| crd.change == change).count();
        (count > 0).then(|| (count, change_name(change)))
    };
    let changes = [CrdChange::Changed, CrdChange::Added, CrdChange::Missing, CrdChange::Unchanged];
    let parts: Vec<_> = changes.into_iter().filter_map(part).collect();
    let crds = counted(plan.crds.len() as u64, "CRD");
    let crds = match parts[..] {
        [] | [(1, _)] => crds,
        [(_, name)] => format!("{crds} (all {name})"),
        _ => format!("{crds} ({})", parts.iter().map(|(n, name)| format!("{n} {name}")).collect::<Vec<_>>().join(", ")),
    };
    let objects = counted(plan.crds.iter().map(|crd| crd.objects).sum(), "object");
    let source = if plan.cluster.is_some() { "a cluster" } else { "files" };
    let lacks_metadata =
        plan.findings.iter().any(|it| it.check == check::values_unseen::CHECK.id && it.severity == Severity::Note);
    let assumption =
        if lacks_metadata { " The input lacks some metadata, so the plan assumes the worse case." } else { "" };
    format!("{crds} and {objects} from {source}, simulated for Kubernetes {}.{assumption}", plan.kubernetes_version)
}

fn caveats(findings: &[Finding]) -> Vec<String> {
    let caveat = |&(check, least, gap): &(&str, Severity, &str)| {
        let gaps = findings.iter().filter(|finding| finding.check == check && finding.severity >= least);
        let crds: BTreeSet<_> = gaps.map(|finding| finding.crd.as_str()).collect();
        match *crds.first()? {
            "" => Some(format!("{gap} ({check}).")),
            only if crds.len() == 1 => Some(format!("{gap} ({check}: {only}).")),
            _ => Some(format!("{gap} ({check}: {} CRDs).", crds.len())),
        }
    };
    BLIND_SPOTS.iter().filter_map(caveat).collect()
}

/// Such as `2 errors and 1 warning`; empty with neither.
fn severities<'a>(findings: impl Iterator<Item = &'a Finding> + Clone) -> String {
    let phrase = |severity: Severity| {
        let count = findings.clone().filter(|finding| finding.severity == severity).count() as u64;
        (count > 0).then(|| counted(count, severity_name(severity)))
    };
    [Severity::Error, Severity::Warning].into_iter().filter_map(phrase).collect::<Vec<_>>().join(" and ")
}
