//! Replaces a CRD, and waits until the API server serves it.

use anyhow::{Context, Result, bail};

use super::expected_crd::differences;
use super::session::{Poll, Session};
use crate::cluster::{Cluster, LiveCrd, Resource, Tried, retry_on_conflict};
use crate::crd::Crd;

/// Replaces `previous` by `next`, and removes the labels and annotations that only `superseded` has.
pub async fn replace_crd(session: &Session, previous: &Crd, next: &Crd, superseded: Option<&Crd>) -> Result<()> {
    let name = &next.name;
    // Controllers update a CRD's status at any time, so a conflict alone does not mean that its spec changed.
    let attempt = async || {
        let live = session.cluster.crd(name).await?.with_context(|| format!("{name} was deleted during this step"))?;
        if !live.crd.same_spec(previous) && !live.crd.same_spec(next) {
            bail!("someone else changed {name} during this step: {}", differences(previous, &live.crd));
        }
        match session.cluster.write_crd(next, Some(&live), superseded, false).await {
            Err(error) if error.is_conflict() => Ok(Tried::Conflict),
            answer => answer.map(Tried::Done).context("the server refused the CRD"),
        }
    };
    match retry_on_conflict(attempt).await? {
        Tried::Done(_) => Ok(()),
        Tried::Conflict => bail!("{name} keeps changing; pause whatever writes it, then run the same command again"),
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
    session.wait_for(&format!("{} to be served", crd.name), session.options.wait_limit, is_served).await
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
