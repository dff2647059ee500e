//! The runs that a cluster has a journal of: how far they are, and forgetting them.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::apply::journal::{self, Journal, Listed};
use crate::apply::run_id::RunId;
use crate::apply::run_state;
use crate::apply::saved::store::read_records;
use crate::apply::{self, Lease};
use crate::cluster::{Cluster, Connection};
use crate::json::Value;
use crate::plan::Plan;
use crate::plan::timeline::Timeline;
use crate::report::status::{Runs, Status};
use crate::runtime::block_on;
use crate::stored::journal::{EARLIER_NAMESPACE, Entries};
use crate::stored::saved_plan::SavedPlan;
use crate::stored::saved_values::{Reason, SavedRecord};

/// `argument` is a plan's file, or the id of a run whose plan the cluster holds.
pub fn open_plan(connection: &Connection, namespace: &str, argument: &Path) -> Result<SavedPlan> {
    let is_id = |text: &&str| text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let Some(id) = argument.to_str().filter(is_id).filter(|_| !argument.exists()) else {
        return SavedPlan::read(argument);
    };
    block_on(async {
        let (cluster, _) = Cluster::connect(connection).await?;
        run_state::read_plan(&cluster, &RunId::find(&cluster, namespace, id).await?).await
    })
}

/// Passes on each saved part of an object, with an annotation that says why it was saved. The oldest comes first.
pub fn saved_values(
    connection: &Connection,
    namespace: &str,
    id: &str,
    mut each: impl FnMut(Value) -> Result<()>,
) -> Result<()> {
    block_on(async {
        let (cluster, _) = Cluster::connect(connection).await?;
        let run = RunId::find(&cluster, namespace, id).await?;
        let journals = journal::list_in(&cluster, &run.namespace).await?;
        ensure!(
            journals.iter().any(|journal| journal.run.id == id),
            "the cluster has no run {id}; `crdplan status` lists them"
        );
        let pass_on = |mut record: SavedRecord, _: &[u8]| {
            record.object["metadata"]["annotations"]["crdplan.io/saved-as"] = record.reason.name().into();
            if matches!(record.reason, Reason::Crd | Reason::Generation) { Ok(()) } else { each(record.object) }
        };
        read_records(&cluster, &run, pass_on).await.map(drop)
    })
}

/// Who holds the Lease of this namespace, or of one that has a journal.
async fn any_holder(cluster: &Cluster, namespace: &str, journals: &[Listed]) -> Option<String> {
    let namespaces: BTreeSet<_> =
        journals.iter().map(|journal| journal.run.namespace.as_str()).chain([namespace]).collect();
    let holders =
        futures::future::join_all(namespaces.into_iter().map(|namespace| Lease::live_holder(cluster, namespace)));
    holders.await.into_iter().flatten().next()
}

pub fn status(connection: &Connection, namespace: &str, plan: &Plan) -> Result<Status> {
    block_on(async {
        let (cluster, _) = Cluster::connect(connection).await?;
        apply::check_cluster(&cluster, plan).await?;
        let run = RunId::find(&cluster, namespace, plan.id()).await?;
        let journal = Journal::load(&cluster, &run, plan).await?;
        let holder = Lease::live_holder(&cluster, &run.namespace).await;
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
        Ok(Runs::new(namespace, &journals, any_holder(&cluster, namespace, &journals).await))
    })
}

pub enum ToForget<'a> {
    EveryFinished,
    Ids(&'a [String]),
    /// These, even if they have stopped halfway.
    Unfinished(&'a [String]),
}

/// Returns the ids of the runs that were removed.
pub fn forget(connection: &Connection, namespace: &str, which: ToForget<'_>) -> Result<Vec<String>> {
    block_on(async {
        let (cluster, _) = Cluster::connect(connection).await?;
        let journals = journal::list(&cluster, namespace).await?;
        // A rollback takes the Lease before it records anything, so its journal would still read as finished.
        if let Some(holder) = any_holder(&cluster, namespace, &journals).await {
            bail!("a run is under way, by {holder}; nothing was removed");
        }
        let chosen = choose(which, namespace, &journals)?;
        for journal in &chosen {
            apply::driver::check_has_paused_nothing(&cluster, journal).await?;
        }
        let mut removed = Vec::new();
        for journal in chosen {
            journal::delete(&cluster, journal).await?;
            removed.push(journal.run.id.clone());
        }
        Ok(removed)
    })
}

fn choose<'a>(which: ToForget<'_>, namespace: &str, journals: &'a [Listed]) -> Result<Vec<&'a Listed>> {
    let is_over = |journal: &&Listed| journal.entries.as_ref().is_ok_and(Entries::is_finished);
    let (ToForget::Ids(ids) | ToForget::Unfinished(ids)) = which else {
        // Runs in other namespaces may be another team's.
        let is_own = |journal: &&Listed| [namespace, EARLIER_NAMESPACE].contains(&journal.run.namespace.as_str());
        return Ok(journals.iter().filter(is_own).filter(is_over).collect());
    };
    let find = |id: &String| {
        let journal = journals.iter().find(|journal| journal.run.id == *id);
        let journal = journal.with_context(|| format!("{namespace} has no journal of {id}"))?;
        Some(journal).filter(|journal| is_over(journal) || matches!(which, ToForget::Unfinished(_))).with_context(|| format!(
            "the journal of {id} does not show a finished run, so nothing was removed; finish it or roll it back, or give it up with --unfinished"
        ))
    };
    ids.iter().map(find).collect()
}
