//! The runs that a cluster has a journal of: how far they are, and forgetting them.

use anyhow::{Context, Result, bail};

use crate::apply::journal::{self, Journal, Listed};
use crate::apply::{self, Lease};
use crate::cluster::{Cluster, Connection};
use crate::plan::Plan;
use crate::plan::timeline::Timeline;
use crate::report::status::{Runs, Status};
use crate::runtime::block_on;
use crate::stored::journal::Entries;

pub fn status(connection: &Connection, namespace: &str, plan: &Plan) -> Result<Status> {
    block_on(async {
        let (cluster, _) = Cluster::connect(connection).await?;
        apply::check_cluster(&cluster, plan).await?;
        let journal = Journal::load(&cluster, namespace, plan).await?;
        let holder = Lease::live_holder(&cluster, namespace).await;
        let (timeline, entries) = (Timeline::of(plan), journal.entries().clone());
        let steps = timeline.due_steps(false, |step| entries.steps.contains_key(&step.id));
        let mut status = Status::new(plan.id(), steps, entries, journal.place.clone(), holder);
        if status.is_finished() {
            status.missing_additions = apply::additions::find_missing(&cluster, plan).await?;
        }
        Ok(status)
    })
}

pub fn list(connection: &Connection, namespace: &str) -> Result<Runs> {
    block_on(async {
        let (cluster, _) = Cluster::connect(connection).await?;
        let journals = journal::list(&cluster, namespace).await?;
        Ok(Runs::new(namespace, &journals, Lease::live_holder(&cluster, namespace).await))
    })
}

pub enum ToForget<'a> {
    EveryFinished,
    Ids(&'a [String]),
}

/// Returns the ids of the runs that were removed.
pub fn forget(connection: &Connection, namespace: &str, which: ToForget<'_>) -> Result<Vec<String>> {
    block_on(async {
        let (cluster, _) = Cluster::connect(connection).await?;
        // A rollback takes the Lease before it records anything, so its journal would still read as finished.
        if let Some(holder) = Lease::live_holder(&cluster, namespace).await {
            bail!("a run is under way, by {holder}; nothing was removed");
        }
        let journals = journal::list(&cluster, namespace).await?;
        let mut removed = Vec::new();
        for journal in choose(which, namespace, &journals)? {
            journal::delete(&cluster, journal).await?;
            removed.push(journal.plan_id.clone());
        }
        Ok(removed)
    })
}

fn choose<'a>(which: ToForget<'_>, namespace: &str, journals: &'a [Listed]) -> Result<Vec<&'a Listed>> {
    let is_over = |journal: &&Listed| journal.entries.as_ref().is_ok_and(Entries::is_finished);
    let ToForget::Ids(ids) = which else { return Ok(journals.iter().filter(is_over).collect()) };
    let find = |id: &String| {
        let journal = journals.iter().find(|journal| journal.plan_id == *id);
        let journal = journal.with_context(|| format!("{namespace} has no journal of {id}"))?;
        Some(journal).filter(is_over).with_context(|| format!(
            "the journal of {id} does not show a finished run, so nothing was removed; finish it or roll it back, or delete the {} yourself",
            journal.place
        ))
    };
    ids.iter().map(find).collect()
}
