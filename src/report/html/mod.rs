//! The report as one page that needs nothing else.

mod anchors;
mod picture;
mod schema_diff;

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use self::anchors::FindingAnchors;
use self::picture::Picture;
use self::schema_diff::SchemaDiff;
use super::by_object::ByObject;
use super::escape::safe_lines;
use super::headline::{self, Headline};
use super::judgement::Mood;
use super::next::{self, Next};
use super::outline::{NAMED_IN_BRIEF, Rank};
use super::samples::{self, Tone};
use super::step_groups::{self, Row};
use super::tasks::{self, TaskSource};
use super::{Options, Report, graph, outline, prose, suggest};
use crate::check::{Example, Finding};
use crate::json::Value;
use crate::manifest::to_yaml;
use crate::plan::Step;
use crate::plan::model::file::{CrdChange, CrdSummary};

/// Findings start unfolded down to the rank at which there would be more than this many.
const UNFOLDED: u64 = 8;
/// With more findings than this, notes aside, a table of the CRDs comes first.
const WITHOUT_OVERVIEW: u64 = 15;

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    report: &'a Report<'a>,
    options: &'a Options,
    headline: Headline<'a>,
    /// The most pressing first.
    chapters: Vec<Chapter<'a>>,
    /// The CRDs about which there is nothing to say.
    unchanged: Vec<&'a str>,
    objects: ByObject<'a>,
    anchors: FindingAnchors,
    counts: Vec<(Rank, u64)>,
    style: String,
    script: String,
}

/// All that the page says about one CRD, or else about several and about the input as a whole.
#[derive(Default)]
struct Chapter<'a> {
    /// Empty for the latter.
    name: &'a str,
    crd: Option<&'a CrdSummary>,
    findings: Vec<&'a Finding>,
    counts: Vec<(Rank, u64)>,
    steps: Vec<(usize, &'a Step)>,
    picture: Option<Picture>,
    diffs: Vec<SchemaDiff>,
}

pub fn render(report: &Report, options: &Options) -> String {
    let (unchanged, chapters): (Vec<_>, Vec<_>) = chapters(report).into_iter().partition(Chapter::is_empty);
    let page = Page {
        report,
        options,
        headline: Headline::of(report),
        chapters,
        unchanged: unchanged.iter().map(|chapter| chapter.name).collect(),
        objects: ByObject::of(report.findings(), false),
        anchors: FindingAnchors::of(report.findings()),
        counts: count_by_rank(report, report.findings().iter()),
        style: style_sheet(),
        script: safe_lines(concat!(include_str!("filter.js"), include_str!("page.js"))),
    };
    safe_lines(&page.render().expect("the template only writes to a string"))
}

pub fn style_sheet() -> String {
    safe_lines(include_str!("style.css"))
}

/// How a Content-Security-Policy names an inline style or script.
pub fn content_hash(source: &str) -> String {
    BASE64_STANDARD.encode(Sha256::digest(source))
}

pub fn mood_class(mood: Mood) -> &'static str {
    match mood {
        Mood::Good => "good",
        Mood::Careful => "careful",
        Mood::Stop => "stop",
    }
}

fn chapters<'a>(report: &Report<'a>) -> Vec<Chapter<'a>> {
    let mut by_name: BTreeMap<&str, Chapter<'a>> = BTreeMap::new();
    for crd in report.crds() {
        by_name.entry(&crd.name).or_default().crd = Some(crd);
    }
    for finding in report.findings() {
        let crd = if finding.other_crds.is_empty() { finding.crd.as_str() } else { "" };
        by_name.entry(crd).or_default().findings.push(finding);
    }
    for (number, step) in (1..).zip(report.steps()) {
        if let Some(chapter) = step.crd.as_deref().and_then(|name| by_name.get_mut(name)) {
            chapter.steps.push((number, step));
        }
    }
    let mut chapters = Vec::new();
    for (name, mut chapter) in by_name {
        chapter.name = name;
        chapter.counts = count_by_rank(report, chapter.findings.iter().copied());
        if let Some(crd) = chapter.crd.filter(|crd| graph::is_worth_drawing(crd) && graph::has_several_versions(crd)) {
            chapter.picture = Some(Picture::of(&crd.graph, report.releases()));
        }
        if let Some((old, new)) = chapter.crd.and_then(|crd| report.old_and_new_crd(crd)) {
            chapter.diffs = SchemaDiff::all(&old, &new);
        }
        chapters.push(chapter);
    }
    chapters.sort_by_cached_key(|chapter| Rank::ALL.map(|rank| Reverse(count_of(&chapter.counts, rank))));
    chapters
}

/// Without the ranks that no finding has.
fn count_by_rank<'a>(report: &Report, findings: impl Iterator<Item = &'a Finding>) -> Vec<(Rank, u64)> {
    let mut counts = BTreeMap::new();
    for finding in findings {
        *counts.entry(report.rank(finding)).or_default() += 1;
    }
    counts.into_iter().collect()
}

fn count_of(counts: &[(Rank, u64)], rank: Rank) -> u64 {
    counts.iter().filter(|(counted, _)| *counted == rank).map(|(_, count)| count).sum()
}

impl Page<'_> {
    fn mood(&self) -> &'static str {
        mood_class(self.headline.judgement.mood)
    }

    /// Lets the page run its own style and script, and load nothing.
    fn policy(&self) -> String {
        format!(
            "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'",
            content_hash(&self.style),
            content_hash(&self.script)
        )
    }

    /// How many findings have this rank or a more pressing one.
    fn count_down_to(&self, least: Rank) -> u64 {
        self.counts.iter().filter(|(rank, _)| *rank <= least).map(|(_, count)| count).sum()
    }

    fn starts_unfolded(&self, finding: &Finding) -> bool {
        let rank = self.report.rank(finding);
        rank != Rank::Note
            && finding.accepted.is_none()
            && !self.report.is_harmless()
            && self.count_down_to(rank) <= UNFOLDED
    }

    fn chapter_starts_unfolded(&self, chapter: &Chapter<'_>) -> bool {
        self.chapters.len() == 1 || chapter.counts.iter().any(|(rank, _)| *rank != Rank::Note)
    }

    /// Whether examples and additions start unfolded, which suits a small report.
    fn is_small(&self) -> bool {
        !self.report.is_harmless() && self.count_down_to(Rank::Error) <= UNFOLDED
    }

    fn has_overview(&self) -> bool {
        self.chapters.len() > 1 && self.count_down_to(Rank::Warning) > WITHOUT_OVERVIEW
    }

    fn has_many_crds(&self) -> bool {
        self.report.crds().len() > 1
    }

    fn step_count(&self) -> String {
        counted(self.report.steps().len() as u64, "step")
    }

    fn step_rows(&self) -> Vec<Row<'_>> {
        self.report.plan().map(step_groups::rows).unwrap_or_default()
    }

    fn is_done_by_hand(&self, step: &Step) -> bool {
        self.report.plan().is_some_and(|plan| tasks::is_done_by_hand(plan, step))
    }

    /// The first is where the task's link leads, and the others are unfolded with it.
    fn task_anchors(&self, source: &TaskSource<'_>) -> Vec<String> {
        match source {
            TaskSource::Findings(findings) => findings.iter().map(|it| self.anchors.get(it).to_owned()).collect(),
            TaskSource::Step(step) => vec![anchors::step(step)],
            TaskSource::Additions(crds) => crds.iter().map(|crd| anchors::within_crd("additions", crd)).collect(),
        }
    }

    /// The whole rules file, if any finding suggests a rule.
    fn rules_file(&self) -> Option<String> {
        let findings = self.report.findings();
        findings.iter().any(|finding| !finding.suggestions.is_empty()).then(|| suggest::suggested_rules(findings))
    }

    /// The ranks of these findings, for the filter.
    fn ranks(&self, findings: &[&Finding]) -> String {
        let counts = count_by_rank(self.report, findings.iter().copied());
        counts.iter().map(|(rank, _)| rank.name()).collect::<Vec<_>>().join(" ")
    }

    /// For each check, how many objects of a namespace it affects.
    fn checks_in<'n>(&self, namespace: &super::by_object::Namespace<'n>) -> Vec<(Rank, &'n str, usize)> {
        let mut objects_by_check: BTreeMap<(Rank, &str), usize> = BTreeMap::new();
        for object in &namespace.objects {
            let mut checks: Vec<_> =
                object.findings.iter().map(|it| (self.report.rank(it), it.check.as_str())).collect();
            checks.sort_unstable();
            checks.dedup();
            for check in checks {
                *objects_by_check.entry(check).or_default() += 1;
            }
        }
        objects_by_check.into_iter().map(|((rank, check), count)| (rank, check, count)).collect()
    }
}

impl Chapter<'_> {
    fn title(&self) -> &str {
        if self.name.is_empty() { "Not about one CRD" } else { self.name }
    }

    fn anchor(&self) -> String {
        anchors::within_crd("crd", self.name)
    }

    fn is_empty(&self) -> bool {
        self.findings.is_empty()
            && self.steps.is_empty()
            && self.crd.is_none_or(|crd| crd.change == CrdChange::Unchanged)
    }

    /// Such as `changed · v1beta1 → v1 · 8 objects`.
    fn facts(&self, report: &Report) -> String {
        let Some(crd) = self.crd else { return String::new() };
        let mut facts = vec![outline::change_name(crd.change).to_owned()];
        facts.extend(headline::storage_move(crd));
        if report.plan().is_some() {
            facts.push(counted(crd.objects, "object"));
        }
        facts.join(" · ")
    }

    fn samples_need_legend(&self) -> bool {
        self.crd.iter().flat_map(|crd| &crd.samples).any(|sample| samples::need_legend(&samples::rows(sample)))
    }
}

/// Templates pass some numbers by reference.
fn counted(count: impl Borrow<u64>, noun: &str) -> String {
    crate::words::counted(*count.borrow(), noun)
}

/// The names that a finding shows at once, and those behind a fold.
fn split_names(finding: &Finding) -> (&[Example], &[Example]) {
    finding.examples.split_at(finding.examples.len().min(NAMED_IN_BRIEF))
}

/// A witness as YAML, and whether that is the whole of it.
fn witness_yaml(witness: &Value) -> (String, bool) {
    let shown = outline::abridged(witness);
    (to_yaml(&shown).trim_end().to_owned(), shown == *witness)
}
