//! `crdplan apply`.

use anyhow::Result;

use super::Outcome;
use super::console::Questions;
use super::fleet::Order;
use super::helm_options::HelmInputArgs;
use super::run_options::RunArgs;
use super::terminal::log;
use crate::apply::{Ending, Extent};
use crate::cluster::Connection;
use crate::ops::run::{self, Operation};
use crate::plan::{Plan, Purpose};

#[derive(Clone, clap::Args)]
pub struct Args {
    /// Run only the next step
    #[arg(long, conflicts_with = "until")]
    step: bool,
    /// Stop after this step
    #[arg(long, value_name = "ID")]
    until: Option<String>,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    helm: HelmInputArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    args.run.for_each_plan(connection, Order::AsPlanned, |run, connection| {
        apply_plan(Args { run, ..args.clone() }, connection)
    })
}

fn apply_plan(args: Args, connection: &Connection) -> Result<Outcome> {
    let saved = args.run.open_plan(connection)?;
    let plan = &saved.plan;
    plan.check_may_run()?;
    let extent = match args.until {
        Some(id) => Extent::Through(id),
        None if args.step => Extent::NextStep,
        None => Extent::Whole,
    };
    if plan.steps.is_empty() && args.run.operator_command.is_none() {
        log("The plan has no steps: there is nothing to do.");
        return Ok(Outcome::Done);
    }
    let questions = if args.run.yes || args.run.dry_run { Questions::Never } else { Questions::BeforeEachPhase };
    questions.check_can_ask()?;
    let helm_request = args.helm.request(&args.run.plan, plan, &args.run.helm_arg)?;
    let operation = if args.run.dry_run { Operation::DryRun(extent) } else { Operation::Apply(extent) };
    let ending = args.run.run(connection, &saved, operation, questions, helm_request)?;
    if matches!(ending, Ending::Finished | Ending::Synced) {
        closing_lines(&args.run, connection, plan, ending).iter().for_each(|line| log(line));
    }
    Ok(ending.into())
}

/// The way back, and what is left to a person.
fn closing_lines(args: &RunArgs, connection: &Connection, plan: &Plan, ending: Ending) -> Vec<String> {
    let undo = plan.check_may_roll_back().map(|()| format!(" To undo it: {}", args.command("rollback")));
    let mut lines = vec![format!("The plan is finished.{}", undo.unwrap_or_default())];
    let backup = args.backup_folder(plan);
    if backup.is_dir() {
        lines.push(format!("The backup is in {}", backup.display()));
    }
    if ending == Ending::Synced {
        // The run has seen the additions and the converted manifests in Git.
        let others = plan.work_left().into_iter().filter(|task| Some(task) != plan.manifests_to_change().as_ref());
        return lines.into_iter().chain(others).collect();
    }
    lines.extend(advice_on_additions(connection, plan, &args.fix_command()));
    let has_changed_operator = args.operator_command.is_some()
        || args.says_operator_is_upgraded()
        || plan.steps.iter().any(|step| step.action.changes_operator());
    let operator =
        (plan.purpose == Purpose::Upgrade && !has_changed_operator).then(|| "Upgrade the operator.".to_owned());
    let next: Vec<_> = operator.into_iter().chain(plan.work_left()).collect();
    if !next.is_empty() {
        lines.push(format!("Your next steps: {}", next.join(" ")));
    }
    lines
}

fn advice_on_additions(connection: &Connection, plan: &Plan, fix_command: &str) -> Option<String> {
    if plan.crds.iter().all(|crd| crd.additions.is_empty()) {
        return None;
    }
    let state = if run::are_additions_guarded(connection, plan) {
        "The guard refuses any write that lacks its additions to the CRDs."
    } else {
        "Nothing guards its additions to the CRDs, and a write that lacks them loses the values that they keep."
    };
    Some(match plan.helm {
        Some(_) => {
            format!("{state} Upgrade with crdplan again, or with its post-renderer: crdplan post-render --help")
        }
        None => format!("{state} Keep them in Git: {fix_command}"),
    })
}
