//! The report for scripts, and the JSON Schemas of crdplan's formats.

use schemars::{JsonSchema, schema_for};
use serde::Serialize;

use super::judgement::{Judgement, ReportVerdict};
use super::{Report, escape};
use crate::check::Finding;
use crate::plan::model::file::{CrdSummary, ReleaseChoice};
use crate::plan::model::helm::HelmUpgrade;
use crate::plan::model::identity::Identity;
use crate::plan::{API_VERSION, Plan, Step};
use crate::rules::RulesFile;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum SchemaOf {
    /// The file that `plan --out` writes
    Plan,
    /// The file that `--rules` reads
    Rules,
    /// What `--format json` prints
    Report,
}

/// What `plan`, `report`, `diff` and `drift` print with `--format json`.
#[derive(Serialize, JsonSchema)]
#[serde(rename = "Report", rename_all = "camelCase")]
pub struct JsonReport<'a> {
    /// `crdplan/v1`.
    api_version: &'static str,
    /// `Report`.
    kind: &'static str,
    verdict: ReportVerdict,
    /// Which upgrade this is. Absent for `drift`.
    #[serde(skip_serializing_if = "Option::is_none")]
    identity: Option<&'a Identity>,
    /// The Helm release that the plan upgrades.
    #[serde(skip_serializing_if = "Option::is_none")]
    helm: Option<&'a HelmUpgrade>,
    findings: &'a [Finding],
    /// Empty for `diff` and `drift`, as is `releases`.
    steps: &'a [Step],
    crds: &'a [CrdSummary],
    releases: &'a [ReleaseChoice],
}

pub fn render(report: &Report) -> String {
    pretty(&JsonReport::of(*report))
}

impl<'a> JsonReport<'a> {
    pub fn of(report: Report<'a>) -> Self {
        Self {
            api_version: API_VERSION,
            kind: "Report",
            verdict: Judgement::of(&report).verdict,
            identity: report.identity(),
            helm: report.plan().and_then(|plan| plan.helm.as_ref()),
            findings: report.findings(),
            steps: report.steps(),
            crds: report.crds(),
            releases: report.releases(),
        }
    }
}

pub fn json_schema(of: SchemaOf) -> String {
    pretty(&match of {
        SchemaOf::Plan => schema_for!(Plan),
        SchemaOf::Rules => schema_for!(RulesFile),
        SchemaOf::Report => schema_for!(JsonReport),
    })
}

/// JSON is often read in a terminal too, and serde_json leaves C1 controls and bidirectional characters as they are.
pub fn pretty(value: &impl Serialize) -> String {
    escape::safe_lines(&serde_json::to_string_pretty(value).expect("every key in a report is a string"))
}
