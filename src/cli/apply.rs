//! `crdplan apply`.

use anyhow::{Context, Result};

use super::Outcome;
use super::console::Questions;
use super::fleet::Order;
use super::helm_options::HelmInputArgs;
use super::run_options::{RunArgs, SHUTDOWN_TIMEOUT};
use super::terminal::{block_on, log};
use crate::apply::{self, Ending, Extent};
use crate::cluster::Connection;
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
    let mut plan = stored::plan::read(&args.run.plan)?;
    apply::check_decisions(&plan)?;
    if args.run.operator_command.is_some() {
        plan.add_operator_upgrades();
    }
    let extent = match &args.until {
        Some(id) => Extent::Through(
            plan.steps
                .iter()
                .position(|step| step.id == *id)
                .with_context(|| format!("the plan has no step {id}; `{}` lists them", args.run.command("status")))?,
        ),
        None if args.step => Extent::NextStep,
        None => Extent::Through(plan.steps.len()),
    };
    if plan.steps.is_empty() {
        log("The plan has no steps: there is nothing to do.");
        return Ok(Outcome::Done);
    }
    if !args.dry_run {
        args.run.check_can_ask()?;
    }
    let helm_request = args.helm.request(&args.run.plan, &plan, &args.run.helm_arg)?;
    block_on(async {
        let questions = if args.run.yes { Questions::Never } else { Questions::BeforeEachPhase };
        let session = args.run.session(connection, &plan, questions, helm_request).await?;
        let run = async {
            if args.dry_run {
                apply::dry_run(&session, &plan, extent).await
            } else {
                apply::apply(&session, &plan, extent).await
            }
        };
        match session.stop.unless_stopped(SHUTDOWN_TIMEOUT, run).await {
            Ok(Ending::Paused) if args.dry_run => {
                log("The dry run found no obstacle in what it could try. Nothing was changed.")
            }
            Ok(Ending::Finished) if plan.helm.as_ref().is_some_and(|helm| has_templated_additions(&plan, helm)) => {
                log(&format!(
                    "The plan is finished. A plain helm upgrade would remove its additions to the CRDs, so upgrade with crdplan again, or with its post-renderer (crdplan post-render --help). To have the cluster enforce that: {} --format policy | kubectl apply -f -",
                    args.run.command("report")
                ));
            }
            Ok(Ending::Finished) if plan.helm.is_none() && plan.crds.iter().any(|crd| !crd.additions.is_empty()) => {
                log(&format!(
                    "The plan is finished. Keep its additions to the CRDs in Git, or the next sync removes them: {} --format kustomize",
                    args.run.command("report")
                ));
            }
            Ok(Ending::Finished) => log("The plan is finished."),
            ending => return args.run.conclude("apply", ending, &session),
        }
        Ok(Outcome::Done)
    })
}

/// Helm never writes the CRDs of crds/ again, so their additions are in no danger.
fn has_templated_additions(plan: &Plan, helm: &HelmUpgrade) -> bool {
    plan.crds.iter().any(|crd| !crd.additions.is_empty() && helm.templates.contains_key(&crd.name))
}
