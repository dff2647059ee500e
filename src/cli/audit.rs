//! `crdplan audit`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::Outcome;
use super::fleet::{self, ContextArgs};
use super::output::OutputArgs;
use super::plan_file::save_plan;
use super::planning_options::PlanningArgs;
use super::rules::{RulesArg, RulesFromFile};
use super::source::SourceArgs;
use super::terminal::ReadingProgress;
use crate::check::Audit;
use crate::cluster::Connection;
use crate::input::{self, Inventory, Passes, Scope, describe_paths};
use crate::plan::releases::Release;
use crate::plan::{self, Plan, Request};
use crate::progress::Progress;
use crate::report::Report;

#[derive(clap::Args)]
#[command(mut_arg("contexts", |contexts| contexts.conflicts_with_all(["from", "objects", "by"])))]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    contexts: ContextArgs,
    /// Save a plan that mends what can be mended, for `crdplan apply`. With --contexts, a folder
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    rules: RulesArg,
    #[command(flatten)]
    planning: PlanningArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let rules = args.rules.read()?;
    if args.contexts.is_given() {
        let audit_one = |connection: &Connection, progress| audit(&args, &rules, connection, progress);
        let clusters = fleet::plan_each(&args.contexts, connection, args.out.as_deref(), audit_one, save_plan)?;
        args.output.print_fleet(&clusters, args.out.as_deref())?;
        return fleet::outcome(&clusters, &args.output);
    }
    let plan = audit(&args, &rules, connection, Arc::new(ReadingProgress))?;
    if let Some(path) = &args.out {
        save_plan(path, &plan)?;
    }
    args.output.print(&Report::Plan(&plan), args.out.map(|path| path.display().to_string()))?;
    Ok(args.output.outcome(&plan.findings, plan.decisions().next().is_some()))
}

/// One cluster in, one finished plan out.
fn audit(args: &Args, rules: &RulesFromFile, connection: &Connection, progress: Arc<dyn Progress>) -> Result<Plan> {
    let inventory = args.source.open_with_progress(connection, &Scope::EVERY_CRD, progress)?;
    if args.source.lacks_crds(&inventory) {
        bail!("{}: it holds no CRD; give the installed ones with --from", describe_paths(&args.source.objects));
    }
    let Inventory { crds: installed, provenance, mut objects } = inventory;
    let releases = [Release::as_installed(&installed)];
    rules.check_against(&installed, &releases)?;

    let mut facts = args.planning.facts(provenance, &objects);
    let mut webhook_failures = BTreeMap::new();
    if let Some(cluster) = objects.cluster() {
        webhook_failures = input::failing_webhooks(cluster, &installed);
    }
    facts.audit = Some(Audit { now: jiff::Timestamp::now(), webhook_failures });
    let request =
        Request { show_values: args.planning.show_values, ..Request::new(&installed, &releases, &rules.rules, facts) };
    plan::plan(request, &mut Passes::new(&mut objects))
}
