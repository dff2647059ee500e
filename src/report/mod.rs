//! One model of a report, and a thin renderer for each format.
//!
//! `judgement`, `headline`, `stakes`, `tasks`, `by_object`, `samples`, `step_groups` and `outline` decide what a report says.
//! `text`, `markdown`, `html`, `json` and `sarif` only lay that out.

mod audit;
mod by_object;
mod escape;
mod explain;
pub mod fleet;
mod graph;
mod headline;
mod html;
pub mod job;
mod json;
mod judgement;
mod kustomize;
mod markdown;
mod next;
mod outline;
mod policy;
mod prose;
pub mod role;
mod samples;
mod sarif;
mod screen;
pub mod simulation;
mod stakes;
pub mod status;
mod step_groups;
mod suggest;
mod tasks;
mod text;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

pub use escape::terminal_safe;
pub use explain::{check_list, explain};
pub use json::{SchemaOf, json_schema};
pub use judgement::Judgement;
pub use suggest::suggested_rules;
pub use tasks::before_steps as tasks_before_steps;
pub use text::phase_card;

use self::outline::Rank;
use crate::additions;
use crate::check::{Finding, Verdict};
use crate::crd::Crd;
use crate::diff::Comparison;
use crate::manifest::Location;
use crate::plan::model::file::{CrdSummary, ReleaseChoice};
use crate::plan::model::identity::Identity;
use crate::plan::{Plan, Purpose, Step};
use crate::words::shell_word;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For a terminal
    Text,
    /// For a pull-request comment; it always fits one
    Markdown,
    /// One self-contained page
    Html,
    /// For scripts; `crdplan schema report` describes it
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// The version graph and the route, for Graphviz
    Dot,
    /// The version graph and the route, as a Mermaid flowchart
    Mermaid,
    /// A Kustomize component with the CRD additions that must outlive the run
    Kustomize,
    /// The same additions, as a post-renderer of a Flux HelmRelease
    Flux,
    /// The same additions, as Kustomize patches of an Argo CD Application
    Argocd,
    /// A ValidatingAdmissionPolicy that refuses a write which would remove those additions
    Policy,
}

/// What the text and Markdown reports list. The HTML report has all three.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum View {
    /// Each finding with its objects, and the steps
    Finding,
    /// Each affected object with what happens to it
    Object,
    /// Each namespace with its findings and their objects
    Namespace,
}

#[derive(Clone, Copy)]
pub enum Report<'a> {
    Plan(&'a Plan),
    Diff(&'a Comparison<'a>),
    Drift { findings: &'a [Finding], manifests: u64 },
}

pub struct Options {
    /// The terminal's width in columns.
    pub width: usize,
    /// Whether the text report shows every note, finding and step in full.
    pub verbose: bool,
    /// Where the plan is saved, for the commands that a report suggests.
    pub plan_file: Option<String>,
    /// The kubeconfig context, if the user has named one. Those commands name it too.
    pub context: Option<String>,
    pub view: View,
    /// The day of rendering. A plan has no date of its own.
    pub today: jiff::civil::Date,
    /// Files below it are shown by their relative path.
    pub working_folder: PathBuf,
}

/// Text carries ANSI styles, which the caller strips where there is no colour.
pub fn render(report: &Report, format: Format, options: &Options) -> String {
    match format {
        Format::Text => match report {
            Report::Plan(plan)
                if plan.purpose == Purpose::Audit && !options.verbose && options.view == View::Finding =>
            {
                audit::render(plan, &headline::Headline::of(report), options)
            }
            _ => text::render(report, options),
        },
        Format::Markdown => markdown::render(report, options),
        Format::Html => html::render(report, options),
        Format::Json => json::render(report),
        Format::Sarif => sarif::render(report, options),
        Format::Dot => graph::dot(&graph::worth_drawing(report.crds()), report.releases()),
        Format::Mermaid => graph::mermaid(&graph::worth_drawing(report.crds()), report.releases()),
        Format::Kustomize => kustomize::component(report.crds()),
        Format::Flux => kustomize::flux_helm_release(report.crds()),
        Format::Policy => policy::render(report.crds()),
        Format::Argocd => kustomize::argo_cd_application(report.crds()),
    }
}

impl<'a> Report<'a> {
    fn plan(&self) -> Option<&'a Plan> {
        match self {
            Self::Plan(plan) => Some(plan),
            Self::Diff(_) | Self::Drift { .. } => None,
        }
    }

    pub fn findings(&self) -> &'a [Finding] {
        match self {
            Self::Plan(plan) => &plan.findings,
            Self::Diff(comparison) => &comparison.findings,
            Self::Drift { findings, .. } => findings,
        }
    }

    fn steps(&self) -> &'a [Step] {
        self.plan().map_or(&[], |plan| &plan.steps)
    }

    fn crds(&self) -> &'a [CrdSummary] {
        match self {
            Self::Plan(plan) => &plan.crds,
            Self::Diff(comparison) => &comparison.crds,
            Self::Drift { .. } => &[],
        }
    }

    fn releases(&self) -> &'a [ReleaseChoice] {
        self.plan().map_or(&[], |plan| &plan.releases)
    }

    /// None for `drift`.
    fn identity(&self) -> Option<&'a Identity> {
        match self {
            Self::Plan(plan) => Some(&plan.identity),
            Self::Diff(comparison) => Some(&comparison.identity),
            Self::Drift { .. } => None,
        }
    }

    /// Every open error of `diff` is a decision, so there the severity says more.
    fn rank(&self, finding: &Finding) -> Rank {
        if finding.decision && !matches!(self, Self::Diff(_)) {
            Rank::Decision
        } else {
            Rank::of_severity(finding.severity)
        }
    }

    /// Whether the reader can upgrade as usual, so that the report should take no more than a screen.
    fn is_harmless(&self) -> bool {
        self.plan().is_some_and(|plan| plan.verdict == Verdict::SafeAsIs)
    }

    /// Whether the change concerns no CRD, so that one line says all.
    fn is_about_nothing(&self) -> bool {
        matches!(self, Self::Diff(_)) && self.crds().is_empty() && self.findings().is_empty()
    }

    /// A CRD before the upgrade and as the new release has it, without what the plan adds to it.
    fn old_and_new_crd(&self, summary: &CrdSummary) -> Option<(Cow<'a, Crd>, Cow<'a, Crd>)> {
        let name = &summary.name;
        match self {
            Self::Plan(plan) => {
                let released = additions::without(plan.result(name)?, &summary.additions);
                Some((Cow::Owned(plan.installed(name)?), Cow::Owned(released)))
            }
            Self::Diff(diff) => Some((Cow::Borrowed(diff.old.get(name)?), Cow::Borrowed(diff.new.get(name)?))),
            Self::Drift { .. } => None,
        }
    }
}

impl Options {
    /// The plan's file as a word of a command. For a plan that is not saved, the file that the report advises.
    fn plan_path(&self) -> String {
        escape::shell_path(self.plan_file.as_deref().unwrap_or("plan.yaml"))
    }

    /// A command on the saved plan, ready to paste into a shell.
    fn command(&self, name: &str) -> String {
        format!("crdplan {name} {}", self.plan_path())
    }

    /// One that has to reach the plan's cluster.
    fn cluster_command(&self, name: &str) -> String {
        let context = self.context.as_ref().map(|name| format!(" --context {}", shell_word(&terminal_safe(name))));
        self.command(name) + &context.unwrap_or_default()
    }

    fn by_hand(&self, step: &Step) -> Option<String> {
        outline::by_hand(step, &self.command("report"))
    }

    fn relative(&self, location: &Location) -> Location {
        match Path::new(&*location.file).strip_prefix(&self.working_folder) {
            Ok(file) => Location { file: file.to_string_lossy().into(), line: location.line },
            Err(_) => location.clone(),
        }
    }

    /// For a report that others read, to whom the folders of this machine mean nothing.
    fn shortened(&self, location: &Location) -> String {
        let location = self.relative(location);
        let path = Path::new(&*location.file);
        match path.parent().and_then(Path::parent).and_then(|above| path.strip_prefix(above).ok()) {
            Some(tail) if path.is_absolute() => format!("…/{}:{}", tail.display(), location.line),
            _ => location.to_string(),
        }
    }
}

#[cfg(test)]
mod tests;
