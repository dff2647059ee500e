//! `crdplan recover`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Outcome;
use super::output::OutputArgs;
use super::plan_file::save_plan;
use super::planning_options::PlanningArgs;
use super::rules::RulesArg;
use super::source::SourceArgs;
use crate::cluster::Connection;
use crate::input::{Inventory, Passes, SavedObjects, Scope, describe_paths};
use crate::plan::releases::Release;
use crate::plan::{Request, recover};
use crate::report::Report;

#[derive(clap::Args)]
pub struct Args {
    /// From before the upgrade: an etcd snapshot, a Velero backup, a backup folder of crdplan's, or a dump
    #[arg(long, value_name = "PATH", num_args = 1..)]
    backup: Vec<PathBuf>,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    rules: RulesArg,
    /// Save the plan, for `crdplan apply`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    planning: PlanningArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let rules = args.rules.read()?;
    let inventory = args.source.open(connection, &Scope::EVERY_CRD)?;
    ensure!(
        !args.source.lacks_crds(&inventory),
        "{}: it holds no CRD; give the installed ones with --from",
        describe_paths(&args.source.objects)
    );
    let Inventory { crds: installed, provenance, mut objects } = inventory;
    let releases = [Release::as_installed(&installed)];
    rules.check_against(&installed, &releases)?;
    let saved = SavedObjects::read(&args.backup, installed.values())?;
    ensure!(
        args.backup.is_empty() || !saved.is_empty_of(installed.values()),
        "{}: it holds no object of any installed CRD",
        describe_paths(&args.backup)
    );

    let facts = args.planning.facts(provenance, &objects);
    let request =
        Request { show_values: args.planning.show_values, ..Request::new(&installed, &releases, &rules.rules, facts) };
    let plan = recover::plan(request, &saved, &mut Passes::new(&mut objects))?;
    if let Some(path) = &args.out {
        save_plan(path, &plan)?;
    }
    args.output.print(&Report::Plan(&plan), args.out.map(|path| path.display().to_string()))?;
    Ok(args.output.outcome(&plan.findings, plan.decisions().next().is_some()))
}
