//! Runs a plan on a cluster, and rolls it back.
//!
//! [`apply`] and [`rollback`] check what they can before the first write (`preflight`), take the Lease, and hand the
//! steps to `runner`, which runs them a `phase` at a time and records each in the `journal`. Each kind of step is one
//! file of `steps/`. A step gets a `context::StepContext`, and writes objects through `writer`. Before a CRD is
//! written, `revalidate/` simulates the objects again as they are at that moment. `catch_up/` puts back what other
//! clients erase during the run.

pub mod additions;
mod api_servers;
mod backup;
mod catch_up;
mod context;
mod crd_writer;
mod dependent_permissions;
mod dependents;
mod dry_run;
mod expected_crd;
mod field_managers;
mod for_each_object;
mod hand_back;
mod helm_records;
pub mod journal;
mod last_runs;
mod lease;
pub mod permissions;
mod phase;
mod preflight;
mod progress;
mod rehearsal;
mod revalidate;
mod rollback;
mod runner;
mod session;
mod steps;
mod stop_operator;
mod webhook_probe;
mod writer;

use anyhow::{Result, ensure};
use backup::Backups;
use context::{Direction, Run};
pub use dependent_permissions::DependentPermissions;
use journal::{Entries, Journal, is_done};
pub use last_runs::last_runs;
pub use lease::Lease;
pub use preflight::{check_cluster, check_decisions};
pub use progress::RunProgress;
pub use rollback::{WithoutBackup, rollback};
pub use runner::Ending;
pub use session::{Console, Meter, NumberedStep, OperatorUpgrade, Options, Session, SharedBySteps, Stop};

use crate::plan::Plan;

/// How far one run goes.
#[derive(Clone, Copy)]
pub enum Extent {
    NextStep,
    /// Up to and including the step at this index.
    Through(usize),
}

impl Extent {
    fn last_step(self, next_step: usize) -> usize {
        match self {
            Self::NextStep => next_step,
            Self::Through(last) => last,
        }
    }
}

pub async fn apply(session: &Session, plan: &Plan, extent: Extent) -> Result<Ending> {
    if check_access(session, plan).await? == Remaining::Nothing {
        return finish(session, plan).await;
    }
    Lease::hold(session, async {
        // Another run may have written the journal before this one got the Lease, so it is read again.
        let (journal, backups) = open_journal(session, plan).await?;
        let Some(next) = next_step(plan, &journal.entries()) else { return Ok(Ending::Finished) };
        let run = Run::new(session, plan, &journal, &backups, Direction::Apply);
        check_before_first_write(&run).await?;
        match runner::run_through(&run, extent.last_step(next)).await? {
            Ending::Finished => finish(session, plan).await,
            other => Ok(other),
        }
    })
    .await
}

async fn check_before_first_write(run: &Run<'_>) -> Result<()> {
    expected_crd::check_all(run).await?;
    preflight::check_remaining_steps(run).await?;
    stop_operator::check_can_stop(run.session).await?;
    check_helm(run).await
}

/// What follows the last step. It has no record in the journal, so a finished plan that is run again repeats it.
async fn finish(session: &Session, plan: &Plan) -> Result<Ending> {
    hand_back::after_run(session, plan).await?;
    let missing = additions::find_missing(&session.cluster, plan).await?;
    ensure!(missing.is_empty(), "the plan's steps are done, but {}", additions::describe(&missing));
    Ok(Ending::Finished)
}

/// The checks before the first write that concern Helm: the plan's own release, and any other that names a version.
async fn check_helm(run: &Run<'_>) -> Result<()> {
    helm_records::check_before_run(run).await?;
    steps::check_helm_steps(run).await
}

/// Sends the writes of every step that can be tried now as server-side dry runs.
pub async fn dry_run(session: &Session, plan: &Plan, extent: Extent) -> Result<Ending> {
    if check_access(session, plan).await? == Remaining::Nothing {
        return Ok(Ending::Finished);
    }
    let (journal, backups) = open_journal(session, plan).await?;
    let Some(next) = next_step(plan, &journal.entries()) else { return Ok(Ending::Finished) };
    let run = Run::new(session, plan, &journal, &backups, Direction::Apply);
    check_before_first_write(&run).await?;
    dry_run::try_through(&run, extent.last_step(next)).await?;
    Ok(Ending::Paused)
}

#[derive(PartialEq, Eq)]
enum Remaining {
    Nothing,
    Steps,
}

/// Checks that this is the plan's cluster, and that the user may run the steps that remain.
async fn check_access(session: &Session, plan: &Plan) -> Result<Remaining> {
    check_cluster(&session.cluster, plan).await?;
    let first = match Journal::load(&session.cluster, &session.options.journal_namespace, plan).await {
        Ok(journal) if journal.entries().rollback.is_none() => next_step(plan, &journal.entries()),
        // A journal that cannot be read is best explained together with the other missing permissions.
        _ => Some(0),
    };
    let Some(first) = first else { return Ok(Remaining::Nothing) };
    preflight::check_permissions(session, plan, &plan.steps[first..]).await?;
    Ok(Remaining::Steps)
}

fn next_step(plan: &Plan, entries: &Entries) -> Option<usize> {
    plan.steps.iter().position(|step| !is_done(&entries.steps, step))
}

/// After a finished rollback the plan starts again from its first step, with new backups.
async fn open_journal(session: &Session, plan: &Plan) -> Result<(Journal, Backups)> {
    let journal = Journal::load(&session.cluster, &session.options.journal_namespace, plan).await?;
    if let Some(rollback) = journal.edit(|entries| entries.rollback.take()) {
        ensure!(
            rollback.is_finished,
            "a rollback by {} is under way; finish it with `crdplan rollback` before applying again",
            rollback.by
        );
        journal.edit(|entries| {
            entries.backups.clear();
            entries.crds.clear();
        });
    }
    let consequence = "verify cannot compare values, and a rollback from here cannot restore them";
    let backups = Backups::find(session, &journal.entries().backups, consequence)?;
    Ok((journal, backups))
}
