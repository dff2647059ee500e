//! `crdplan report`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::fleet::{self, ContextArgs};
use super::output::OutputArgs;
use super::rules::SuggestRulesArg;
use super::run_options::JournalArgs;
use super::{Outcome, terminal};
use crate::cluster::Connection;
use crate::crd::object;
use crate::manifest;
use crate::ops::runs;
use crate::report::fleet::ClusterReport;
use crate::words::listed;

#[derive(clap::Args)]
pub struct Args {
    /// A plan saved by `crdplan plan --out`, the id of a run, or a folder of plans
    plan: PathBuf,
    #[command(flatten)]
    contexts: ContextArgs,
    /// Print the CRD that this `bridge` or `install` step writes, in place of the report
    #[arg(long, value_name = "STEP", conflicts_with = "format")]
    body: Option<String>,
    #[command(flatten)]
    suggest_rules: SuggestRulesArg,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    journal: JournalArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    args.suggest_rules.refuse_existing_file()?;
    if args.contexts.is_for_folder(&args.plan)? {
        ensure!(args.body.is_none(), "--body is for one plan; name its file in {}", args.plan.display());
        let clusters = args.contexts.read(&args.plan)?;
        let findings = fleet::findings(&clusters);
        args.suggest_rules.write(&findings)?;
        let reports: Vec<_> = clusters.iter().map(ClusterReport::of_plan).collect();
        args.output.print_fleet(&reports, Some(&args.plan))?;
        fleet::unless_any_failed(&reports)?;
        return Ok(args.output.outcome_of_showing(&findings));
    }
    let plan = runs::open_plan(connection, &args.journal.journal_namespace, &args.plan)?.plan;
    if let Some(step) = &args.body {
        ensure!(
            plan.bodies.contains_key(step),
            "the plan has no CRD for {step}; it has {}",
            listed(plan.bodies.keys())
        );
        let mut body = plan.bodies.manifest(step)?;
        // An apply that omits the flag would leave it on.
        if plan.installed(object::name(&body)).is_some_and(|installed| installed.legacy_preserve) {
            body["spec"]["preserveUnknownFields"] = (body["spec"]["preserveUnknownFields"] == true).into();
        }
        terminal::print_data(manifest::to_yaml(&body).as_bytes())?;
        return Ok(Outcome::Done);
    }
    args.suggest_rules.write(&plan.findings)?;
    args.output.print_plan(&plan, Some(&args.plan), connection)?;
    Ok(args.output.outcome_of_showing(&plan.findings))
}
