//! `crdplan rollback`.

use anyhow::Result;

use super::Outcome;
use super::console::{Questions, ask};
use super::fleet::Order;
use super::run_options::{RunArgs, SHUTDOWN_TIMEOUT};
use super::terminal::{block_on, log};
use crate::apply::{self, WithoutBackup};
use crate::cluster::Connection;
use crate::helm;
use crate::plan::Plan;
use crate::stored;

#[derive(clap::Args)]
pub struct Args {
    /// Go on although values that rules replaced, set or dropped cannot be restored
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
    let plan = stored::plan::read(&args.plan)?;
    let approve = async |reversal: &Plan| {
        log("The rollback takes these steps:");
        for (index, step) in reversal.steps.iter().enumerate() {
            log(&format!("  {:>2} {}: {}", index + 1, step.id, step.what));
        }
        for crd in plan.crds.iter().filter(|crd| crd.change == crate::plan::model::file::CrdChange::Added) {
            log(&format!("{} is new. If it was installed it stays, as crdplan never deletes a CRD.", crd.name));
        }
        let is_legacy = |plan: &Plan, crd: &str| plan.installed(crd).map(|installed| installed.legacy_preserve);
        if plan
            .crds
            .iter()
            .any(|crd| (is_legacy(&plan, &crd.name), is_legacy(reversal, &crd.name)) == (Some(true), Some(false)))
        {
            log("spec.preserveUnknownFields cannot be switched on again, so the old schema gets markers in its place.");
        }
        args.check_can_ask()?;
        if args.yes { Ok(true) } else { ask("Roll back?").await }
    };
    block_on(async {
        let helm_request = helm::Request { helm_arguments: args.helm_arg.clone(), ..Default::default() };
        let questions = if args.yes { Questions::Never } else { Questions::OnlyAtTheGate };
        let session = args.session(connection, &plan, questions, helm_request).await?;
        args.conclude(
            "rollback",
            session
                .stop
                .unless_stopped(SHUTDOWN_TIMEOUT, apply::rollback(&session, &plan, without_backup, approve))
                .await,
            &session,
        )
    })
}
