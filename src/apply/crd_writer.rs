//! Replaces a CRD, and waits until every API server serves it.

use anyhow::{Context, Result, bail};

use super::api_servers::wait_for_generation;
use super::expected_crd::differences;
use super::session::{Poll, Session};
use crate::cluster::{self, Cluster, LiveCrd, Resource, Tried, WriteMode, retry_on_conflict};
use crate::crd::Crd;
use crate::plan::with_injected_settings;

/// Replaces `previous` by `next`, and removes the labels and annotations that only `superseded` has. Returns
/// the new generation.
pub async fn replace_crd(session: &Session, previous: &Crd, next: &Crd, superseded: Option<&Crd>) -> Result<i64> {
    let name = &next.name;
    let write = async |live: LiveCrd| {
        if !live.crd.same_spec(previous) && !live.crd.same_spec(next) {
            bail!("someone else changed {name} during this step: {}", differences(previous, &live.crd));
        }
        let next = with_injected_settings(next.clone(), Some(&live.crd));
        session
            .cluster
            .write_crd(&next, Some(&live), superseded, WriteMode::Persist)
            .await
            .context("the server refused the CRD")
    };
    let written = update_crd(&session.cluster, name, write)
        .await?
        .with_context(|| format!("{name} was deleted during this step"))?;
    written["metadata"]["generation"].as_i64().context("the CRD has no generation")
}

/// Calls `write` with the live CRD, and again after each conflict: controllers update a CRD's status at any time.
/// None if the CRD does not exist.
pub async fn update_crd<T>(
    cluster: &Cluster,
    name: &str,
    mut write: impl AsyncFnMut(LiveCrd) -> Result<T>,
) -> Result<Option<T>> {
    let attempt = async || {
        let Some(live) = cluster.crd(name).await? else { return Ok(Tried::Done(None)) };
        match write(live).await {
            Err(error) if error.downcast_ref().is_some_and(cluster::Error::is_conflict) => Ok(Tried::Conflict),
            answer => answer.map(|done| Tried::Done(Some(done))),
        }
    };
    match retry_on_conflict(attempt).await? {
        Tried::Done(done) => Ok(done),
        Tried::Conflict => bail!("{name} keeps changing; pause whatever writes it, then run the same command again"),
    }
}

/// Returns the new generation, or None if the CRD had no mark.
pub async fn remove_migration_mark(session: &Session, name: &str) -> Result<Option<i64>> {
    let remove = async |live: LiveCrd| {
        if !live.has_migration_mark {
            return Ok(None);
        }
        session.cluster.remove_migration_mark(&live).await.map(Some).context("cannot remove crdplan's printer column")
    };
    Ok(update_crd(&session.cluster, name, remove).await?.flatten())
}

/// A CRD that exists already with this spec counts as created: the answer to the first attempt may have been lost.
pub async fn create_crd(session: &Session, crd: &Crd) -> Result<()> {
    match session.cluster.write_crd(&with_injected_settings(crd.clone(), None), None, None, WriteMode::Persist).await {
        Err(error) if error.is_conflict() => match session.cluster.crd(&crd.name).await? {
            Some(live) if live.crd.same_spec(crd) => Ok(()),
            _ => bail!("someone else created {} during this step", crd.name),
        },
        answer => answer.map(drop).context("the server refused the CRD"),
    }
}

/// Returns the CRD's generation.
pub async fn wait_until_served(session: &Session, crd: &Crd) -> Result<i64> {
    let cluster = &session.cluster;
    let is_served = async || {
        let live = cluster.crd(&crd.name).await?.context("the CRD was deleted")?;
        Ok(match why_not_served(cluster, crd, &live).await? {
            Some(reason) => Poll::Waiting(reason),
            None => Poll::Ready(live.generation()),
        })
    };
    let what = format!("{} to be served", crd.name);
    let generation = session.wait_for(&what, session.options.wait_limit, is_served).await?;
    wait_for_generation(session, &crd.name, generation).await?;
    Ok(generation)
}

async fn why_not_served(cluster: &Cluster, crd: &Crd, live: &LiveCrd) -> Result<Option<String>> {
    for kind in ["NamesAccepted", "Established"] {
        let condition = live.condition(kind);
        if condition.is_none_or(|condition| condition["status"] != "True") {
            let message = condition.and_then(|condition| condition["message"].as_str());
            return Ok(Some(format!("it is not {kind}: {}", message.unwrap_or("no reason given"))));
        }
    }
    let storage = crd.storage();
    let storage_hash = Resource::of(crd, &storage.name).storage_hash();
    for version in crd.served() {
        let resources = cluster.resources_in(&crd.group, &version.name).await?;
        let discovered = resources.into_iter().find(|found| found.resource.plural == crd.plural);
        // Discovery publishes no hash for a storage version that is not served.
        let is_current =
            discovered.is_some_and(|found| !storage.served || found.storage_hash.as_ref() == Some(&storage_hash));
        if !is_current {
            return Ok(Some(format!(
                "discovery does not show {} with the storage version {}",
                version.name, storage.name
            )));
        }
    }
    let version = crd.request_version();
    if version.served
        && let Err(error) = cluster.first_object(&Resource::of(crd, &version.name)).await
        && error.code() == Some(404)
    {
        return Ok(Some("a list gives 404".into()));
    }
    Ok(None)
}
