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
    /// Ask the server about each step that can be tried now, and change nothing
    #[arg(long)]
    dry_run: bool,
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
    let questions = if args.run.yes || args.dry_run { Questions::Never } else { Questions::BeforeEachPhase };
    questions.check_can_ask()?;
    let helm_request = args.helm.request(&args.run.plan, plan, &args.run.helm_arg)?;
    let operation = if args.dry_run { Operation::DryRun(extent) } else { Operation::Apply(extent) };
    let ending = args.run.run(connection, &saved, operation, questions, helm_request)?;
    if ending == Ending::Finished {
        let mut line =
            format!("The plan is finished.{}", advice_on_additions(connection, plan, &args.run.command("report")));
        let has_changed_operator = args.run.operator_command.is_some()
            || args.run.says_operator_is_upgraded()
            || plan.steps.iter().any(|step| step.action.changes_operator());
        let operator =
            (plan.purpose == Purpose::Upgrade && !has_changed_operator).then(|| "Upgrade the operator.".to_owned());
        let next: Vec<_> = operator.into_iter().chain(plan.work_left()).collect();
        if !next.is_empty() {
            line += &format!(" Your next steps: {}", next.join(" "));
        }
        log(&line);
    }
    Ok(ending.into())
}

fn advice_on_additions(connection: &Connection, plan: &Plan, report_command: &str) -> String {
    if plan.crds.iter().all(|crd| crd.additions.is_empty()) {
        return String::new();
    }
    let state = if run::are_additions_guarded(connection, plan) {
        "The guard refuses any write that lacks its additions to the CRDs."
    } else {
        "Nothing guards its additions to the CRDs, and a write that lacks them loses the values that they keep."
    };
    match plan.helm {
        Some(_) => {
            format!(" {state} Upgrade with crdplan again, or with its post-renderer: crdplan post-render --help")
        }
        None => format!(" {state} Keep them in Git: {report_command} --format kustomize"),
    }
}
