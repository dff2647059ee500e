//! The words and groups that every format for people shares.

use std::fmt;

use crate::check::{Example, Finding, Harm, Severity};
use crate::json::Value;
use crate::manifest::to_flow_yaml;
use crate::plan::Step;
use crate::plan::model::file::{Addition, AdditionKind, CrdChange};
use crate::words::{clipped, counted};

/// How many objects a short report names for a finding.
pub const NAMED_IN_BRIEF: usize = 10;
/// The longest stored value that is shown beside an object's name.
const LONGEST_VALUE: usize = 200;
/// A witness for a new `maxLength` or `maxItems` can be huge. Past these sizes it is abridged for people.
const LONGEST_WITNESS_TEXT: usize = 300;
const LONGEST_WITNESS_LIST: usize = 20;

/// What a finding is filed under, from the most pressing to the least. An open decision outranks its severity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Decision,
    Error,
    Warning,
    Note,
}

impl Rank {
    pub const ALL: [Self; 4] = [Self::Decision, Self::Error, Self::Warning, Self::Note];

    pub fn of_severity(severity: Severity) -> Self {
        match severity {
            Severity::Error => Self::Error,
            Severity::Warning => Self::Warning,
            Severity::Note => Self::Note,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Decision => "decision",
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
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

/// Whether a short report may reduce a finding to a count.
pub fn is_minor(finding: &Finding) -> bool {
    finding.severity == Severity::Note && !finding.decision
}

/// The CRD, version and path of a finding, as far as it has them.
pub fn subject(finding: &Finding) -> String {
    let mut parts = Vec::from_iter(crds_of(&[finding]));
    parts.extend(finding.version.clone());
    parts.extend(finding.path.as_ref().map(ToString::to_string));
    parts.join(" ")
}

/// The resource name of a CRD, without its group.
pub fn plural(crd: &str) -> &str {
    crd.split_once('.').map_or(crd, |(plural, _)| plural)
}

/// What follows an object's name: its manifest's file and line, and its value, where the finding holds them.
pub fn example_details(example: &Example) -> String {
    let mut details = String::new();
    if let Some(location) = &example.location {
        details += &format!(" ({location})");
    }
    if let Some(value) = &example.value {
        details += &format!(" = {}", clipped(&value.to_string(), LONGEST_VALUE));
    }
    details
}

/// Up to `most` of the affected objects, each passed through `show`: `a, b and 7 more`.
pub fn objects(finding: &Finding, most: usize, show: impl Fn(&str) -> String) -> String {
    let name = |example: &Example| show(&format!("{}{}", example.object, example_details(example)));
    let named: Vec<_> = finding.examples.iter().take(most).map(name).collect();
    match unnamed(finding) + (finding.examples.len() - named.len()) as u64 {
        0 => named.join(", "),
        all if named.is_empty() => counted(all, "object"),
        rest => format!("{} and {rest} more", named.join(", ")),
    }
}

/// How many affected objects the finding has no name for.
pub fn unnamed(finding: &Finding) -> u64 {
    finding.count.saturating_sub(finding.examples.len() as u64)
}

/// A witness on one line of YAML, and whether that is the whole of it.
pub fn witness_line(witness: &Value) -> (String, bool) {
    let shown = abridged(witness);
    (to_flow_yaml(&shown), shown == *witness)
}

pub const WITNESS_IS_ABRIDGED: &str = "Abridged. The JSON report has the whole witness.";

pub fn abridged(value: &Value) -> Value {
    match value {
        Value::String(text) if text.chars().count() > LONGEST_WITNESS_TEXT => {
            format!("{} ({} characters)", clipped(text, 20), text.chars().count()).into()
        }
        Value::Array(items) if items.len() > LONGEST_WITNESS_LIST => {
            vec![abridged(&items[0]), format!("… ({} items)", items.len()).into()].into()
        }
        Value::Object(fields) if fields.len() > LONGEST_WITNESS_LIST => {
            let first = fields.iter().take(1).map(|(key, value)| (key.to_string(), abridged(value)));
            first.chain([("…".to_owned(), format!("({} keys)", fields.len()).into())]).collect()
        }
        Value::Array(items) => items.iter().map(abridged).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), abridged(value))).collect(),
        scalar => scalar.clone(),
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
    let id = finding.step.as_ref()?;
    (1..).zip(steps).find(|(_, step)| step.id == *id)
}

/// A step's `kubectl` equivalent. The plan cannot know the name of its own file, and says `PLAN`.
pub fn by_hand(step: &Step, report_command: &str) -> Option<String> {
    Some(step.kubectl.as_ref()?.replace("crdplan report PLAN", report_command))
}

/// Findings of one check and rank together, in the order of each group's first.
pub fn like_findings<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<Vec<&'a Finding>> {
    let kind = |finding: &'a Finding| {
        let severity = if finding.decision { None } else { Some(finding.severity) };
        (&finding.check, severity, finding.accepted.is_some())
    };
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    for finding in findings {
        match groups.iter_mut().find(|group| kind(group[0]) == kind(finding)) {
            Some(group) => group.push(finding),
            None => groups.push(vec![finding]),
        }
    }
    groups
}

/// The CRD that these findings are about, or how many there are. None for findings about the input as a whole.
pub fn crds_of(findings: &[&Finding]) -> Option<String> {
    let crds: std::collections::BTreeSet<_> =
        findings.iter().flat_map(|it| it.other_crds.iter().chain([&it.crd])).filter(|crd| !crd.is_empty()).collect();
    if crds.len() > 1 { Some(counted(crds.len() as u64, "CRD")) } else { crds.first().map(ToString::to_string) }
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

/// A key that sorts the worst finding first.
pub fn gravity(finding: &Finding) -> (std::cmp::Reverse<Severity>, Harm) {
    (std::cmp::Reverse(finding.severity), finding.harm.unwrap_or(Harm::Unknown))
}

/// Such as `field-pruned: 3 CRDs`.
pub fn check_and_crds(findings: &[&Finding]) -> String {
    let check = &findings[0].check;
    crds_of(findings).map_or_else(|| check.clone(), |crds| format!("{check}: {crds}"))
}

/// An error or a warning that no rule accepts.
pub fn is_open_problem(finding: &Finding) -> bool {
    finding.severity > Severity::Note && finding.accepted.is_none()
}
