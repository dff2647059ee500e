//! The options that all reports share.

use std::path::Path;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::{Outcome, terminal};
use crate::check::{Finding, Severity};
use crate::cluster::Connection;
use crate::plan::Plan;
use crate::report::fleet::ClusterReport;
use crate::report::{self, Format, Judgement, Options, Report, View};

#[derive(clap::Args)]
pub struct OutputArgs {
    /// The format of the report
    #[arg(long, short = 'o', value_enum, default_value = "text")]
    pub format: Format,
    /// Show every note, finding and step in full
    #[arg(long, short = 'v')]
    pub verbose: bool,
    /// What a text or Markdown report lists
    #[arg(long, value_enum, value_name = "VIEW", default_value = "finding")]
    pub by: View,
    /// Exit 3 on a finding of this severity or worse, unless a rule accepts it
    #[arg(long, value_name = "SEVERITY", value_parser = severity())]
    pub fail_on: Option<Severity>,
}

fn severity() -> impl TypedValueParser<Value = Severity> {
    PossibleValuesParser::new(["note", "warning", "error"]).try_map(|name| serde_json::from_value(name.into()))
}

impl OutputArgs {
    pub fn print(&self, report: &Report<'_>) -> Result<()> {
        self.print_rendered(&report::render(report, self.format, &self.options(None)))
    }

    /// `file` is where the plan is saved.
    pub fn print_plan(&self, plan: &Plan, file: Option<&Path>, connection: &Connection) -> Result<()> {
        let options = Options { context: connection.context.clone(), ..self.options(file) };
        self.print_rendered(&report::render(&Report::Plan(plan), self.format, &options))
    }

    pub fn print_fleet(&self, clusters: &[ClusterReport<'_>], folder: Option<&Path>) -> Result<()> {
        let options = self.options(folder);
        self.print_rendered(&report::fleet::render(clusters, self.format, &options))
    }

    fn options(&self, plan_file: Option<&Path>) -> Options {
        Options {
            width: terminal::width(),
            verbose: self.verbose,
            view: self.by,
            today: today(),
            working_folder: std::env::current_dir().unwrap_or_default(),
            plan_file: plan_file.map(|path| path.display().to_string()),
            context: None,
        }
    }

    fn print_rendered(&self, text: &str) -> Result<()> {
        if self.format == Format::Text {
            terminal::print(text)
        } else {
            terminal::print_data(text.as_bytes()).map(drop)
        }
    }

    /// For a command that has just made these reports.
    pub fn outcome<'a>(&self, reports: impl IntoIterator<Item = Report<'a>>) -> Outcome {
        let fails = |report: Report<'_>| Judgement::of(&report).needs_a_person || self.meets_fail_on(report.findings());
        if reports.into_iter().any(fails) { Outcome::NeedsAPerson } else { Outcome::Done }
    }

    /// For `report`, which only shows a saved plan again.
    pub fn outcome_of_showing(&self, findings: &[Finding]) -> Outcome {
        if self.meets_fail_on(findings) { Outcome::NeedsAPerson } else { Outcome::Done }
    }

    fn meets_fail_on(&self, findings: &[Finding]) -> bool {
        let is_met = |least| findings.iter().any(|finding| finding.accepted.is_none() && finding.severity >= least);
        self.fail_on.is_some_and(is_met)
    }
}

/// In UTC. `SOURCE_DATE_EPOCH` overrides the clock, as it does for other generated documents.
fn today() -> jiff::civil::Date {
    let fixed = std::env::var("SOURCE_DATE_EPOCH").ok().and_then(|seconds| seconds.parse().ok());
    let now = fixed.and_then(|seconds| jiff::Timestamp::from_second(seconds).ok()).unwrap_or_else(jiff::Timestamp::now);
    now.to_zoned(jiff::tz::TimeZone::UTC).date()
}
