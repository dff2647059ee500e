//! The options that `plan`, `audit` and `recover` share, and what those commands do with them.

use std::path::Path;

use anyhow::Result;

use super::Outcome;
use super::fleet::{self, ContextArgs};
use super::helm_options::HelmPlanArgs;
use super::output::OutputArgs;
use super::rules::{RulesArg, SuggestRulesArg};
use super::run_options::JournalArgs;
use super::source::SourceArgs;
use super::terminal::ReadingProgress;
use crate::check::DEFAULT_MAX_NAMES;
use crate::cluster::Connection;
use crate::ops::planning::{Goal, PlanRequest};
use crate::plan::Plan;
use crate::report::Report;
use crate::report::fleet::ClusterReport;
use crate::{manifest, ops, stored};

#[derive(clap::Args)]
pub struct PlanningArgs {
    #[command(flatten)]
    rules: RulesArg,
    #[command(flatten)]
    suggest_rules: SuggestRulesArg,
    #[command(flatten)]
    source: SourceArgs,
    /// The files have every object of the installed CRDs: a kind that they lack has none
    #[arg(long)]
    complete_dump: bool,
    /// How many affected objects each finding names
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_NAMES)]
    max_names: usize,
    /// Put stored values in the plan and the report. They can be secrets
    #[arg(long)]
    show_values: bool,
    /// Neither install nor remove the admission policy that guards the additions to the CRDs
    #[arg(long)]
    no_guard: bool,
    #[command(flatten)]
    journal: JournalArgs,
    #[command(flatten)]
    output: OutputArgs,
}

/// What a command saves besides printing its report.
#[derive(Default)]
pub struct Saves<'a> {
    pub out: Option<&'a Path>,
    pub helm_arguments: Option<&'a HelmPlanArgs>,
}

impl PlanningArgs {
    pub fn run(&self, goal: Goal, fleet: &ContextArgs, saves: Saves<'_>, connection: &Connection) -> Result<Outcome> {
        self.suggest_rules.refuse_existing_file()?;
        let request = PlanRequest {
            goal,
            source: self.source.to_source(),
            is_dump_complete: self.complete_dump,
            rules: self.rules.read()?,
            max_names: self.max_names,
            show_values: self.show_values,
            guards: !self.no_guard,
            journal_namespace: self.journal.journal_namespace.clone(),
        };
        let Saves { out, helm_arguments } = saves;
        let save = |path: &Path, plan: &Plan| {
            stored::file::write_text(path, &manifest::to_yaml(plan))?;
            helm_arguments.map_or(Ok(()), |helm| helm.save_beside(path, plan))
        };
        if fleet.contexts.is_empty() {
            let plan = ops::planning::plan(&request, connection, &ReadingProgress)?;
            // It holds the new CRDs, and writing a large plan needs their memory.
            drop(request);
            out.map(|path| save(path, &plan)).transpose()?;
            self.suggest_rules.write(&plan.findings)?;
            self.output.print_plan(&plan, out, connection)?;
            Ok(self.output.outcome([Report::Plan(&plan)]))
        } else {
            let clusters = fleet::with_progress(|notify| {
                ops::fleet::plan_each(&request, &fleet.contexts, connection, out, save, notify)
            })?;
            self.suggest_rules.write(&fleet::findings(&clusters))?;
            let reports: Vec<_> = clusters.iter().map(ClusterReport::of_plan).collect();
            self.output.print_fleet(&reports, out)?;
            Ok(self.output.outcome(fleet::unless_any_failed(&reports)?))
        }
    }
}
