//! One model of a report, and a thin renderer for each format.

mod escape;
mod explain;
mod graph;
mod headline;
mod html;
pub mod job;
mod json;
mod kustomize;
mod markdown;
mod outline;
mod policy;
mod prose;
mod runs;
mod sarif;
mod screen;
pub mod simulation;
pub mod status;
mod suggest;
mod text;

pub use escape::terminal_safe;
pub use explain::{check_list, explain};
pub use json::{SchemaOf, json_schema};
pub use suggest::suggested_rules;
pub use text::step_card;

use crate::check::Finding;
use crate::plan::model::file::{CrdSummary, ReleaseChoice};
use crate::plan::{Plan, Step};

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

#[derive(Clone, Copy)]
pub enum Report<'a> {
    Plan(&'a Plan),
    Drift { findings: &'a [Finding], manifests: u64 },
}

pub struct Options {
    /// The terminal's width in columns.
    pub width: usize,
    /// Whether the text report shows every note, finding and step in full.
    pub verbose: bool,
    /// Where the plan is saved, for the commands that a report suggests.
    pub plan_file: Option<String>,
}

/// Text carries ANSI styles, which the caller strips where there is no colour.
pub fn render(report: &Report, format: Format, options: &Options) -> String {
    match format {
        Format::Text => text::render(report, options),
        Format::Markdown => markdown::render(report, options),
        Format::Html => html::render(report, options),
        Format::Json => json::render(report),
        Format::Sarif => sarif::render(report),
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
            Self::Drift { .. } => None,
        }
    }

    fn findings(&self) -> &'a [Finding] {
        match self {
            Self::Plan(plan) => &plan.findings,
            Self::Drift { findings, .. } => findings,
        }
    }

    fn steps(&self) -> &'a [Step] {
        self.plan().map_or(&[], |plan| &plan.steps)
    }

    fn crds(&self) -> &'a [CrdSummary] {
        self.plan().map_or(&[], |plan| &plan.crds)
    }

    fn releases(&self) -> &'a [ReleaseChoice] {
        self.plan().map_or(&[], |plan| &plan.releases)
    }
}

impl Options {
    /// A command on the saved plan, ready to paste into a shell.
    fn command(&self, name: &str) -> String {
        format!("crdplan {name} {}", self.plan_file.as_deref().map_or_else(|| "PLAN".into(), escape::shell_path))
    }

    fn kustomize_command(&self) -> String {
        self.command("report") + " --format kustomize"
    }
}

#[cfg(test)]
mod tests;
