//! `crdplan audit`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::Outcome;
use super::output::OutputArgs;
use super::plan::save_plan;
use super::rules::RulesArg;
use super::run_options::JournalArgs;
use super::source::SourceArgs;
use crate::apply;
use crate::check::{Audit, DEFAULT_MAX_NAMES, Facts};
use crate::cluster::Connection;
use crate::input::{self, Inventory, Passes, Scope, describe_paths};
use crate::plan::releases::Release;
use crate::plan::{self, Plan, Request};
use crate::report::Report;
use crate::runtime::block_on;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Save a plan that mends what can be mended, for `crdplan apply`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    rules: RulesArg,
    /// How many affected objects each finding names
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_NAMES)]
    max_names: usize,
    /// Put stored values in the plan and the report. They can be secrets
    #[arg(long)]
    show_values: bool,
    #[command(flatten)]
    journal: JournalArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let plan = audit(&args, connection)?;
    if let Some(path) = &args.out {
        save_plan(path, &plan)?;
    }
    args.output.print(&Report::Plan(&plan), args.out.map(|path| path.display().to_string()))?;
    Ok(args.output.outcome(&plan.findings, plan.decisions().next().is_some()))
}

/// One cluster in, one finished plan out.
fn audit(args: &Args, connection: &Connection) -> Result<Plan> {
    let rules = args.rules.read()?;
    let inventory = args.source.open(connection, &Scope::EVERY_CRD)?;
    if args.source.lacks_crds(&inventory) {
        bail!("{}: it holds no CRD; give the installed ones with --from", describe_paths(&args.source.objects));
    }
    let Inventory { crds: installed, provenance, mut objects } = inventory;
    let releases = [Release::as_installed(&installed)];
    rules.check_against(&installed, &releases)?;

    let mut facts = Facts::new(provenance);
    facts.max_names = args.max_names;
    let mut webhook_failures = BTreeMap::new();
    if let Some(cluster) = objects.cluster() {
        facts.last_runs = block_on(apply::last_runs(cluster, &args.journal.journal_namespace));
        webhook_failures = input::failing_webhooks(cluster, &installed);
    }
    facts.audit = Some(Audit { now: jiff::Timestamp::now(), webhook_failures });
    let request = Request { show_values: args.show_values, ..Request::new(&installed, &releases, &rules.rules, facts) };
    plan::plan(request, &mut Passes::new(&mut objects))
}
