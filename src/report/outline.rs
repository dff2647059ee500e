//! The words and groups that every format for people shares.

use crate::check::{Example, Finding, Severity};
use crate::plan::Step;
use crate::plan::model::file::{Addition, AdditionKind, CrdChange};
use crate::words::counted;

pub fn severity_name(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "note",
    }
}

pub fn change_name(change: CrdChange) -> &'static str {
    match change {
        CrdChange::Added => "new",
        CrdChange::Changed => "changed",
        CrdChange::Unchanged => "unchanged",
        CrdChange::Missing => "missing from the release",
    }
}

/// The word that a finding is filed under: an open decision outranks its severity.
pub fn rank(finding: &Finding) -> &'static str {
    if finding.decision { "decision" } else { severity_name(finding.severity) }
}

/// Whether a short report may reduce a finding to a count.
pub fn is_minor(finding: &Finding) -> bool {
    finding.severity == Severity::Note && !finding.decision
}

/// The CRD, version and path of a finding, as far as it has them.
pub fn subject(finding: &Finding) -> String {
    let crd = Some(finding.crd.clone()).filter(|crd| !crd.is_empty());
    let parts = [crd, finding.version.clone(), finding.path.as_ref().map(ToString::to_string)];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// An object's name, with its manifest's place and its value where the finding holds them.
pub fn example(example: &Example) -> String {
    let place = example.location.as_ref().map(|location| format!(" ({location})")).unwrap_or_default();
    let value = example.value.as_ref().map(|value| format!(" = {}", clipped(&value.to_string(), 200)));
    format!("{}{place}{}", example.object, value.unwrap_or_default())
}

/// How many objects a short report names for a finding. A drift finding lists every manifest.
pub const NAMED: usize = 10;

/// The affected objects, each passed through `show`: `a, b and 7 more`.
pub fn objects(finding: &Finding, most: usize, show: impl Fn(&str) -> String) -> String {
    let named: Vec<_> = finding.examples.iter().take(most).map(|it| show(&example(it))).collect();
    match unnamed(finding) + (finding.examples.len() - named.len()) as u64 {
        0 => named.join(", "),
        all if named.is_empty() => counted(all, "object"),
        rest => format!("{} and {rest} more", named.join(", ")),
    }
}

/// How many affected objects are not among the examples.
pub fn unnamed(finding: &Finding) -> u64 {
    finding.count.saturating_sub(finding.examples.len() as u64)
}

pub fn clipped(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A suggestion as an item of a rules file's list.
pub fn rule_item(suggestion: &str) -> String {
    format!("- {suggestion}")
}

/// What a finding's suggestions are to the reader.
pub fn rules_label(finding: &Finding) -> &'static str {
    match finding.suggestions.len() {
        _ if !finding.decision => "optional",
        1 => "rule",
        _ => "one of",
    }
}

/// The step that deals with a finding, and its number counted from 1.
pub fn step_of<'a>(finding: &Finding, steps: &'a [Step]) -> Option<(usize, &'a Step)> {
    (1..).zip(steps).find(|(_, step)| finding.step.as_ref() == Some(&step.id))
}

/// Findings of one check and rank together, in the order of each group's first.
pub fn like_findings<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<Vec<&'a Finding>> {
    let kind = |finding: &'a Finding| (&finding.check, rank(finding), finding.accepted.is_some());
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    for finding in findings {
        match groups.iter_mut().find(|group| kind(group[0]) == kind(finding)) {
            Some(group) => group.push(finding),
            None => groups.push(vec![finding]),
        }
    }
    groups
}

/// Where an addition goes: its version and schema node.
pub fn addition_place(addition: &Addition) -> String {
    let path = if addition.path.is_root() { "(root)".into() } else { addition.path.to_string() };
    format!("{} {path}", addition.version)
}

pub fn addition_effect(addition: &Addition) -> &'static str {
    match addition.kind {
        AdditionKind::Marker => "keeps unknown fields",
        AdditionKind::Declaration => "is declared again",
        AdditionKind::Nullable => "stays nullable",
    }
}
