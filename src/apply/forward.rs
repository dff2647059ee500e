//! `apply`, and its dry run.

use anyhow::{Context, Result, ensure};

use super::context::Run;
use super::driver::{Driver, stop_operator};
use super::dry_run::try_steps;
use super::events::Ending;
use super::journal::Journal;
use super::lease::Lease;
use super::run_state::{RunState, store_private_input};
use super::saved::hidden_values;
use super::session::Session;
use super::{additions, expected_crd, hand_back, preflight, runner, steps};
use crate::cluster::WriteMode;
use crate::plan::timeline::Timeline;
use crate::plan::{Plan, Purpose};
use crate::stored::journal::is_done;
use crate::stored::saved_plan::SavedPlan;

/// How far one run goes.
#[derive(Clone)]
pub enum Extent {
    Whole,
    NextStep,
    /// Up to and including the step with this id.
    Through(String),
}

impl Extent {
    fn last_step(&self, run: &Run<'_>) -> Result<usize> {
        match self {
            Self::Whole => Ok(run.steps.len()),
            Self::NextStep => Ok(run.pending_steps().next().map_or(0, |(index, _)| index)),
            Self::Through(id) => (run.steps.iter().position(|step| step.id == *id))
                .with_context(|| format!("the plan has no step {id}; `crdplan status` lists them")),
        }
    }
}

pub async fn apply(session: &Session, driver: &dyn Driver, saved: &SavedPlan, extent: &Extent) -> Result<Ending> {
    let plan = &saved.plan;
    let timeline = &Timeline::of(plan);
    check_access(session, driver, plan, timeline).await?;
    preflight::prepare_namespace(session, WriteMode::Persist).await?;
    Lease::hold(session, async {
        // Another run may have written the journal before this one got the Lease, so it is read again.
        let state = RunState::load(session, plan, open_journal(session, plan).await?).await?;
        let run = state.upgrade(session, plan, timeline).run(timeline, None);
        hidden_values::change_back_leftovers(&run).await?;
        steps::save_originals_from_folders(&run)?;
        let last = check_before_first_write(&run, driver, extent).await?;
        state.store(session, saved).await?;
        store_private_input(session, driver.private_input()).await?;
        let ending = run_steps(&run, driver, last).await.inspect_err(|_| stop_operator::remind(&run))?;
        if ending == Ending::Finished {
            if plan.purpose == Purpose::Recovery && !run.steps.is_empty() {
                stop_operator::start_again(&run.context(0)).await?;
            }
            // This has no record in the journal, so a finished plan that is run again repeats it.
            hand_back::after_run(session, plan).await?;
            let missing = additions::find_missing(&session.cluster, plan).await?;
            ensure!(missing.is_empty(), "the plan's steps are done, but {}", additions::describe(&missing));
        }
        Ok(ending)
    })
    .await
}

/// Objects that could not be read get the checks before the first write as soon as they can.
async fn run_steps(run: &Run<'_>, driver: &dyn Driver, last: usize) -> Result<Ending> {
    let cures = run.pending_steps().filter(|(index, step)| *index < last && step.action.makes_readable());
    if let Some((last_cure, _)) = cures.last() {
        match runner::run_through(run, driver, last_cure).await? {
            Ending::Paused => Box::pin(preflight::check_remaining_steps(run, driver)).await?,
            ending => return Ok(ending),
        }
    }
    runner::run_through(run, driver, last).await
}

/// Sends the writes of every step that can be tried now as server-side dry runs.
pub async fn dry_run(session: &Session, driver: &dyn Driver, saved: &SavedPlan, extent: &Extent) -> Result<Ending> {
    let plan = &saved.plan;
    let timeline = &Timeline::of(plan);
    check_access(session, driver, plan, timeline).await?;
    preflight::prepare_namespace(session, WriteMode::DryRun).await?;
    let state = RunState::load(session, plan, open_journal(session, plan).await?).await?;
    let run = state.upgrade(session, plan, timeline).run(timeline, None);
    let last = check_before_first_write(&run, driver, extent).await?;
    try_steps(&run, last).await?;
    Ok(if run.pending_steps().next().is_none() { Ending::Finished } else { Ending::Paused })
}

/// Returns the index of the last step to run.
async fn check_before_first_write(run: &Run<'_>, driver: &dyn Driver, extent: &Extent) -> Result<usize> {
    let last = extent.last_step(run)?;
    expected_crd::check_all(run).await?;
    preflight::check_remaining_steps(run, driver).await.map(|()| last)
}

/// Checks that this is the plan's cluster, and that the user may run the steps that remain.
async fn check_access(session: &Session, driver: &dyn Driver, plan: &Plan, timeline: &Timeline<'_>) -> Result<()> {
    if session.kube_version != plan.kubernetes_version {
        session.say(&format!(
            "warning: the plan was proved for Kubernetes {}, and this is {}. Objects are simulated again before each CRD goes in.",
            plan.kubernetes_version, session.kube_version
        ));
    }
    preflight::check_cluster(&session.cluster, plan).await?;
    let first_step = match Journal::load(&session.cluster, &session.run_id, plan).await {
        Ok(journal) if journal.entries().rollback.is_none() => {
            plan.steps.iter().take_while(|step| is_done(&journal.entries().steps, step)).count()
        }
        // A journal that cannot be read is best explained together with the other missing permissions.
        _ => 0,
    };
    preflight::check_permissions(session, driver, plan, timeline, first_step).await
}

/// After a finished rollback the plan starts again from its first step, with new backups.
async fn open_journal(session: &Session, plan: &Plan) -> Result<Journal> {
    let journal = Journal::load(&session.cluster, &session.run_id, plan).await?;
    if let Some(rollback) = journal.edit(|entries| entries.rollback.take()) {
        ensure!(
            rollback.is_finished,
            "a rollback by {} is under way; finish it with `crdplan rollback` before applying again",
            rollback.by
        );
        journal.edit(|entries| {
            entries.backups.clear();
            entries.crds.clear();
            entries.has_begun_last_step = false;
            entries.attempt += 1;
        });
    }
    Ok(journal)
}
