//! `crdplan rollback`.

use anyhow::Result;

use super::Outcome;
use super::console::Questions;
use super::fleet::Order;
use super::run_options::RunArgs;
use crate::apply::WithoutBackup;
use crate::cluster::Connection;
use crate::helm;
use crate::ops::run::Operation;

#[derive(clap::Args)]
pub struct Args {
    /// For a run that crdplan 0.1 began: go on without its backup, although what rules replaced, set or dropped stays so
    #[arg(long)]
    without_backup: bool,
    #[command(flatten)]
    run: RunArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let without_backup = if args.without_backup { WithoutBackup::GoOn } else { WithoutBackup::Refuse };
    args.run.for_each_plan(connection, Order::Reversed, |run, connection| roll_back(run, without_backup, connection))
}

fn roll_back(args: RunArgs, without_backup: WithoutBackup, connection: &Connection) -> Result<Outcome> {
    let plan = args.open_plan(connection)?;
    let helm_request = helm::ChartInput {
        helm_arguments: args.helm_arg.clone(),
        plan_file: Some(args.plan.clone()),
        ..Default::default()
    };
    let questions = if args.yes || args.dry_run { Questions::Never } else { Questions::BeforeRollback };
    let operation =
        if args.dry_run { Operation::DryRunOfRollback(without_backup) } else { Operation::RollBack(without_backup) };
    args.run(connection, &plan, operation, questions, helm_request).map(Outcome::from)
}
