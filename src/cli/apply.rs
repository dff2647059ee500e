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
use crate::ops::run::Operation;
use crate::plan::Plan;
use crate::plan::model::helm::HelmUpgrade;
use crate::stored;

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
    let plan = stored::plan::read(&args.run.plan)?;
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
    let helm_request = args.helm.request(&args.run.plan, &plan, &args.run.helm_arg)?;
    let operation = if args.dry_run { Operation::DryRun(extent) } else { Operation::Apply(extent) };
    let ending = args.run.run(connection, &plan, operation, questions, helm_request)?;
    if ending == Ending::Finished {
        log(&format!("The plan is finished.{}", advice_on_additions(&plan, &args.run.command("report"))));
    }
    Ok(ending.into())
}

fn advice_on_additions(plan: &Plan, report_command: &str) -> String {
    match &plan.helm {
        Some(helm) if has_templated_additions(plan, helm) => format!(
            " A plain helm upgrade would remove its additions to the CRDs, so upgrade with crdplan again, or with its post-renderer (crdplan post-render --help). To have the cluster enforce that: {report_command} --format policy | kubectl apply -f -"
        ),
        None if plan.crds.iter().any(|crd| !crd.additions.is_empty()) => format!(
            " Keep its additions to the CRDs in Git, or the next sync removes them: {report_command} --format kustomize"
        ),
        _ => String::new(),
    }
}

/// Helm never writes the CRDs of crds/ again, so their additions are in no danger.
fn has_templated_additions(plan: &Plan, helm: &HelmUpgrade) -> bool {
    plan.crds.iter().any(|crd| !crd.additions.is_empty() && helm.templates.contains_key(&crd.name))
}
