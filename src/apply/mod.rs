//! Runs a plan on a cluster, and takes it back.

mod backup;
mod compare;
mod dry_run;
mod for_each_object;
pub mod journal;
mod lease;
mod managed_fields;
pub mod permissions;
mod preflight;
mod revalidate;
mod rollback;
mod run;
mod session;
mod steps;
mod writer;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use backup::Backup;
use journal::{Journal, is_done};
pub use lease::Lease;
pub use preflight::{check_cluster, check_decisions};
pub use rollback::rollback;
pub use run::Ending;
use run::Run;
pub use session::{Console, Meter, Options, Session, Stop};

use crate::plan::Plan;

/// How far one run goes.
#[derive(Clone, Copy)]
pub enum Extent {
    NextStep,
    /// Up to and including the step at this index.
    Through(usize),
}

pub async fn apply(session: &Session, plan: &Plan, extent: Extent) -> Result<Ending> {
    check_cluster(&session.cluster, plan).await?;
    let load = async || Journal::load(&session.cluster, &session.options.journal_namespace, plan).await;
    let next = |journal: &Journal| plan.steps.iter().position(|step| !is_done(&journal.entries.steps, step));
    let first_look = load().await;
    let start = match &first_look {
        Ok(journal) if journal.entries.rollback.is_none() => next(journal),
        // A journal that cannot be read is best explained together with the other missing permissions.
        _ => Some(0),
    };
    let Some(start) = start else { return Ok(Ending::Finished) };
    preflight::check_permissions(session, plan, &plan.steps[start..]).await?;

    let run = async |mut journal: Journal, is_dry: bool| {
        if let Some(rollback) = journal.entries.rollback.take() {
            ensure!(
                rollback.is_finished,
                "a rollback by {} is under way; finish it with `crdplan rollback` before applying again",
                rollback.by
            );
            journal.entries.backups.clear();
        }
        let Some(next) = next(&journal) else { return Ok(Ending::Finished) };
        let last = if let Extent::Through(last) = extent { last } else { next };
        let mut backups = find_backups(
            session,
            &journal,
            "verify cannot compare values, and a rollback from here cannot restore them",
        )?;
        let mut run = Run::new(session, plan, &mut journal, &mut backups);
        run.check_crds().await?;
        if is_dry {
            return run.dry_run(last).await.map(|()| Ending::Paused);
        }
        if run.records().is_empty() {
            run.try_bodies().await?;
        }
        run.through(last).await
    };
    if session.options.is_dry {
        return run(first_look?, true).await;
    }
    // The journal is read again under the Lease, as another run may have gone on meanwhile.
    with_lease(session, async { run(load().await?, false).await }).await
}

async fn with_lease(session: &Session, work: impl Future<Output = Result<Ending>>) -> Result<Ending> {
    let lease = Lease::acquire(session).await?;
    let outcome = work.await;
    lease.release().await;
    outcome
}

/// The backups that the journal names and this machine has. `cost` says what going on without one means.
fn find_backups(session: &Session, journal: &Journal, cost: &str) -> Result<BTreeMap<String, Backup>> {
    let mut found = BTreeMap::new();
    for (crd, note) in &journal.entries.backups {
        match Backup::find(&session.options.backup_folder, crd, note)? {
            Some(backup) => drop(found.insert(crd.clone(), backup)),
            None => session.console.say(&format!(
                "warning: the backup of {crd} is not on this machine, so {cost}. It was taken by {}, in {}; copy it here and give its parent as --backup-dir.",
                note.taken_by, note.folder.display()
            )),
        }
    }
    Ok(found)
}
