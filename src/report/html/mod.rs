//! The report as one page that needs nothing else.

mod picture;
mod schema_diff;

use std::cmp::Reverse;

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use self::picture::Picture;
use self::schema_diff::SchemaDiff;
use super::escape::safe_lines;
use super::headline::{Headline, Mood};
use super::runs::StepRun;
use super::{Options, Report, graph, outline, prose};
use crate::check::Finding;
use crate::plan::Step;
use crate::plan::model::file::{CrdChange, CrdSummary, Effect, SampleChange};

/// From the most pressing to the least, as `outline::rank` names them.
const RANKS: [&str; 4] = ["decision", "error", "warning", "note"];
/// Up to this many findings, notes aside, start unfolded.
const UNFOLDED: usize = 6;

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    report: &'a Report<'a>,
    options: &'a Options,
    headline: Headline,
    /// The most pressing first.
    chapters: Vec<Chapter<'a>>,
    unfolded: bool,
    style: String,
    script: String,
}

/// All that the page says about one CRD, or about the input as a whole.
struct Chapter<'a> {
    /// Empty for the input as a whole.
    name: &'a str,
    crd: Option<&'a CrdSummary>,
    findings: Vec<&'a Finding>,
    steps: Vec<(usize, &'a Step)>,
    picture: Option<Picture>,
    diffs: Vec<SchemaDiff>,
}

pub fn render(report: &Report, options: &Options) -> String {
    let mut names: Vec<_> = report.crds().iter().map(|crd| crd.name.as_str()).collect();
    names.extend(report.findings().iter().map(|finding| finding.crd.as_str()));
    names.sort_unstable();
    names.dedup();
    let mut chapters: Vec<_> = names.into_iter().map(|name| Chapter::new(name, report)).collect();
    chapters.sort_by_cached_key(|chapter| (chapter.counts().map(|(_, count)| Reverse(count)), chapter.is_empty()));
    let page = Page {
        report,
        options,
        headline: Headline::of(report),
        chapters,
        unfolded: report.findings().iter().filter(|finding| !outline::is_minor(finding)).count() <= UNFOLDED,
        style: safe_lines(include_str!("style.css")),
        script: safe_lines(include_str!("filter.js")),
    };
    safe_lines(&page.render().expect("the template only writes to a string"))
}

impl Page<'_> {
    fn mood(&self) -> &'static str {
        match self.headline.mood {
            Mood::Good => "good",
            Mood::Careful => "careful",
            Mood::Stop => "stop",
        }
    }

    /// Lets the page run its own style and script, and load nothing.
    fn policy(&self) -> String {
        let hash = |source: &str| BASE64_STANDARD.encode(Sha256::digest(source));
        format!(
            "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'",
            hash(&self.style),
            hash(&self.script)
        )
    }

    fn counts(&self) -> [(&'static str, u64); 4] {
        count_by_rank(self.report.findings().iter())
    }

    fn has_many_crds(&self) -> bool {
        self.report.crds().len() > 1
    }

    fn step_count(&self) -> u64 {
        self.report.steps().len() as u64
    }

    fn runs(&self) -> Vec<StepRun<'_>> {
        StepRun::digest(self.report.steps())
    }
}

impl<'a> Chapter<'a> {
    fn new(name: &'a str, report: &Report<'a>) -> Self {
        let crd = report.crds().iter().find(|crd| crd.name == name);
        let bodies = report.plan().and_then(|plan| plan.installed(name).zip(plan.result(name)));
        Self {
            name,
            crd,
            findings: report.findings().iter().filter(|finding| finding.crd == name).collect(),
            steps: (1..).zip(report.steps()).filter(|(_, step)| step.concerns(name)).collect(),
            picture: crd
                .filter(|crd| graph::is_worth_drawing(crd))
                .map(|crd| Picture::of(&crd.graph, report.releases())),
            diffs: bodies.map(|(installed, result)| SchemaDiff::all(&installed, &result)).unwrap_or_default(),
        }
    }

    fn title(&self) -> &str {
        if self.name.is_empty() { "The input as a whole" } else { self.name }
    }

    /// Whether its row in the overview says all there is.
    fn is_empty(&self) -> bool {
        self.findings.is_empty()
            && self.steps.is_empty()
            && self.crd.is_none_or(|crd| crd.change == CrdChange::Unchanged)
    }

    fn counts(&self) -> [(&'static str, u64); 4] {
        count_by_rank(self.findings.iter().copied())
    }

    /// Such as `v1beta1 → v1`.
    fn storage(&self) -> String {
        let nodes = self.crd.iter().flat_map(|crd| &crd.graph.nodes);
        let mut versions: Vec<_> = nodes.filter(|node| node.storage).map(|node| node.version.as_str()).collect();
        versions.dedup();
        versions.join(" → ")
    }
}

fn count_by_rank<'a>(findings: impl Iterator<Item = &'a Finding> + Clone) -> [(&'static str, u64); 4] {
    RANKS.map(|rank| (rank, findings.clone().filter(|finding| outline::rank(finding) == rank).count() as u64))
}

/// The value where the plan holds it, and otherwise its type.
fn sample_value(change: &SampleChange) -> String {
    change
        .value
        .as_ref()
        .map_or_else(|| format!("‹{}›", change.kind), |value| outline::clipped(&value.to_string(), 400))
}
