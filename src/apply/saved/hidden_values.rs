//! Saves the values that etcd holds and the CRD prunes on every read, which any write to their object erases.
//!
//! Nothing on an object tells for certain whether it has such values. They show only under a CRD that preserves unknown
//! fields, so the CRD is changed to that while the objects are listed, and changed back.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::apply::api_servers::wait_for_mark;
use crate::apply::context::Run;
use crate::apply::crd_writer::{replace_crd, update_crd, wait_until_served};
use crate::apply::hand_back::hand_back;
use crate::cluster::{LiveCrd, Resource, WriteMode};
use crate::crd::selection::Selection;
use crate::crd::{Crd, Version, object};
use crate::json::Value;
use crate::loss::LossPolicy;
use crate::plan::at_risk::identified;
use crate::plan::schema::bridge::{is_equivalent, opened_root};
use crate::simulate::Server;
use crate::stored::saved_values::Reason;
use crate::words::counted;

pub const ADVICE: &str =
    "Let crdplan update the CRD, or add --allow-hidden-loss if its objects hide nothing that you need";

/// Stops a write to an object of this CRD. The runner saves its hidden values, and begins the step again.
#[derive(Debug, thiserror::Error)]
#[error("the hidden values of {0} are not saved yet")]
pub struct NotSaved(pub String);

pub fn preserving_everything(crd: &Crd) -> Crd {
    let mut preserving = crd.clone();
    for version in preserving.versions.iter_mut().filter(|version| version.has_schema) {
        version.schema = Arc::new(opened_root(&version.schema));
    }
    preserving
}

/// A CRD whose spec has never changed has pruned every object before it was stored.
pub fn can_hide_values(live: &LiveCrd) -> bool {
    live.generation() > 1 && !live.crd.legacy_preserve && !is_equivalent(&preserving_everything(&live.crd), &live.crd)
}

pub async fn save(run: &Run<'_>, name: &str) -> Result<()> {
    if run.progress_of(name).has_saved_hidden_values {
        return Ok(());
    }
    let live = run.session.cluster.crd(name).await?.with_context(|| format!("{name} is not installed"))?;
    save_and(run, &live, async || Ok(())).await?;
    if run.upgrade.timeline.crd(name).actions().next().is_none() {
        hand_back(run.session, [name]).await?;
    }
    Ok(())
}

/// Also runs `read` while the hidden values show.
pub async fn save_and<T>(run: &Run<'_>, live: &LiveCrd, read: impl AsyncFnOnce() -> Result<T>) -> Result<T> {
    let (session, crd) = (run.session, &live.crd);
    let through = crd.request_version();
    let may_have_any = can_hide_values(live)
        && !session.options.allows_hidden_loss
        && through.served
        && session.cluster.first_object(&Resource::of(crd, &through.name)).await?.is_some();
    let outcome = if may_have_any {
        showing_everything(run, live, async || {
            save_pruned(run, crd).await?;
            read().await
        })
        .await?
    } else {
        read().await?
    };
    run.edit_progress(&crd.name, |progress| progress.has_saved_hidden_values = true);
    run.save_journal().await.map(|()| outcome)
}

/// Runs `read` while the CRD prunes nothing.
pub async fn showing_everything<T>(run: &Run<'_>, live: &LiveCrd, read: impl AsyncFnOnce() -> Result<T>) -> Result<T> {
    let (session, crd) = (run.session, &live.crd);
    let (name, preserving) = (&crd.name, preserving_everything(crd));
    run.upgrade.saved.add(Reason::Crd, name, live.json.clone())?;
    run.edit_progress(name, |progress| progress.is_preserving_everything = true);
    run.save_journal().await?;
    let shown = async {
        let cannot = || format!("cannot make {name} show the values that a write would erase. {ADVICE}");
        replace_crd(session, crd, &preserving, None).await.with_context(cannot)?;
        // Only the printer column shows that an API server has stopped pruning.
        let mark = async |live: LiveCrd| Ok(session.cluster.add_migration_mark(&live, WriteMode::Persist).await?);
        let (mark, generation) = update_crd(&session.cluster, name, mark).await?.context("the CRD was deleted")?;
        wait_for_mark(session, &Resource::of(crd, &crd.request_version().name), &mark).await?;
        session.while_crd_has(name, generation, read()).await
    };
    let outcome = shown.await;
    let changed_back = change_back(run, crd).await;
    outcome.and_then(|outcome| changed_back.map(|()| outcome))
}

async fn change_back(run: &Run<'_>, crd: &Crd) -> Result<()> {
    let (session, preserving) = (run.session, preserving_everything(crd));
    // Any other spec is another client's, and is met as such by the next step.
    if session.cluster.crd(&crd.name).await?.is_some_and(|live| live.crd.same_spec(&preserving)) {
        replace_crd(session, &preserving, crd, None).await?;
        let generation = wait_until_served(session, crd).await?;
        run.edit_progress(&crd.name, |progress| progress.generation = Some(generation));
    }
    run.edit_progress(&crd.name, |progress| progress.is_preserving_everything = false);
    run.save_journal().await
}

/// For a run that was killed while a CRD preserved everything.
pub async fn change_back_leftovers(run: &Run<'_>) -> Result<()> {
    for record in run.upgrade.saved.all_of(Reason::Crd)?.into_iter().rev() {
        if run.progress_of(&record.crd).is_preserving_everything {
            change_back(run, &LiveCrd::from_json(record.object)?.crd).await?;
            hand_back(run.session, [record.crd.as_str()]).await?;
        }
    }
    Ok(())
}

/// The versions whose schemas prune what is read through `through`. No request shows which one an object is stored in.
fn pruning_versions<'a>(crd: &'a Crd, through: &'a Version) -> impl Iterator<Item = &'a Version> {
    crd.possibly_stored().filter(|_| !crd.conversion.is_webhook()).chain([through])
}

/// Saves the values that `crd` prunes, and that the live CRD shows.
pub async fn save_pruned(run: &Run<'_>, crd: &Crd) -> Result<()> {
    let (session, saved) = (run.session, run.upgrade.saved);
    let server = Server::new(crd.clone(), session.kube_version);
    // A webhook drops hidden values, so each object has to be read in the version that it is stored in.
    let stored = crd.possibly_stored().filter(|version| version.served && crd.conversion.is_webhook());
    let others = stored.filter(|version| version.name != crd.request_version().name);
    let count = Cell::new(0);
    for through in others.chain([crd.request_version()]) {
        let save_one = async |object: Value| {
            let policy = LossPolicy::default();
            let pruned = pruning_versions(crd, through).flat_map(|version| server.pruned_fields(version, &object));
            let hidden: Vec<_> =
                pruned.filter(|field| policy.is_loss(field, &object)).map(|field| field.path).collect();
            // A value that some stored version declares is part of the upgrade, and is not worth a line.
            let is_declared = |path| crd.possibly_stored().any(|it| it.schema.at(path).is_some());
            count.update(|count| count + u64::from(!hidden.iter().all(is_declared)));
            if let Some(values) = hidden.into_iter().collect::<Selection>().take_from(&object) {
                saved.add(Reason::Hidden, &crd.name, identified(values, &object))?;
            }
            Ok(saved.flush_if_many().await.map(|()| false)?)
        };
        session.for_each_object_as("hidden values", crd, &through.name, &save_one).await?;
    }
    saved.flush().await?;
    if count.get() > 0 {
        session.say(&format!(
            "  etcd holds values that {} hides in {}. A write erases them, so they are saved: `crdplan saved {}` prints them",
            crd.name,
            counted(count.get(), "object"),
            run.upgrade.plan.id()
        ));
    }
    Ok(())
}

/// Takes out of an object's backup what no read showed at that time.
pub fn remove_from_backup(run: &Run<'_>, installed: &Server, backup: &mut Value) -> Result<()> {
    let Some(through) = installed.crd.version(object::group_version(backup).1) else { return Ok(()) };
    if !run.upgrade.saved.of(Reason::Hidden, backup)?.is_empty() {
        for version in pruning_versions(&installed.crd, through) {
            for pruned in installed.pruned_fields(version, backup).iter().rev() {
                pruned.path.remove(backup);
            }
        }
    }
    Ok(())
}
