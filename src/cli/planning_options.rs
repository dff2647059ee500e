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
use super::terminal::{Bar, ReadingProgress};
use crate::check::{DEFAULT_MAX_NAMES, Finding};
use crate::cluster::Connection;
use crate::ops::planning::{Goal, PlanRequest};
use crate::plan::Plan;
use crate::report::Report;
use crate::{manifest, ops, stored};

#[derive(clap::Args)]
pub struct PlanningArgs {
    #[command(flatten)]
    rules: RulesArg,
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
    pub suggested_rules: Option<&'a SuggestRulesArg>,
    pub helm_arguments: Option<&'a HelmPlanArgs>,
}

impl PlanningArgs {
    pub fn run(&self, goal: Goal, fleet: &ContextArgs, saves: Saves<'_>, connection: &Connection) -> Result<Outcome> {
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
        let Saves { out, suggested_rules, helm_arguments } = saves;
        let suggest_rules = |findings: &[Finding]| suggested_rules.map_or(Ok(()), |file| file.write(findings));
        let save = |path: &Path, plan: &Plan| {
            stored::file::write_text(path, &manifest::to_yaml(plan))?;
            helm_arguments.map_or(Ok(()), |helm| helm.save_beside(path, plan))
        };
        if fleet.contexts.is_empty() {
            let plan = ops::planning::plan(&request, connection, &ReadingProgress)?;
            out.map(|path| save(path, &plan)).transpose()?;
            suggest_rules(&plan.findings)?;
            self.output.print(&Report::Plan(&plan), out.map(|path| path.display().to_string()))?;
            Ok(self.output.outcome([Report::Plan(&plan)]))
        } else {
            let bar = Bar::new("clusters");
            let show = move |event: ops::fleet::PlanningEvent<'_>| fleet::show_planning(&bar, event);
            let clusters = ops::fleet::plan_each(&request, &fleet.contexts, connection, out, save, &show)?;
            drop(show);
            suggest_rules(&fleet::findings(&clusters))?;
            self.output.print_fleet(&clusters, out)?;
            fleet::check_none_failed(&clusters)?;
            Ok(self.output.outcome(clusters.iter().flat_map(|cluster| &cluster.plan).map(Report::Plan)))
        }
    }
}
