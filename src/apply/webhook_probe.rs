//! Keeps a CRD from being pointed at a conversion webhook that does not answer.

use std::time::Duration;

use anyhow::{Result, bail};

use super::context::StepContext;
use super::session::{Poll, Session};
use crate::cluster::{Cluster, Resource};
use crate::crd::Crd;

use crate::plan::with_injected_settings;

pub const TRUST_FLAG: &str = "--trust-conversion-webhook";
/// An operator that has just been upgraded may need a moment.
const STARTUP: Duration = Duration::from_secs(15);

pub fn startup_limit(session: &Session) -> Duration {
    STARTUP.min(session.options.wait_limit / 4)
}

pub fn names_new_webhook(live: &Crd, next: &Crd) -> bool {
    next.conversion.is_webhook() && !(live.conversion.is_webhook() && live.conversion.has_endpoint_of(&next.conversion))
}

/// Fails if writing `next` over `live` would send conversions to an address that does not answer.
pub async fn check_new_webhook(cx: &StepContext<'_>, live: &Crd, next: &Crd) -> Result<()> {
    let session = cx.session;
    if !names_new_webhook(live, next) || session.options.trusts_conversion_webhook {
        return Ok(());
    }
    // A CRD's first webhook comes with the new operator, which cannot start before its version is served. The objects
    // stay in their storage version, which is read without the webhook, until `check-conversion` has passed.
    let is_gate_ahead = cx.run.steps[cx.index..].iter().any(|step| step.action.is_gate());
    if !live.conversion.is_webhook() && is_gate_ahead {
        return Ok(());
    }
    // A rollback must be able to leave a webhook that is broken too.
    let is_rollback = cx.run.timeline.crd(&live.name).undo.is_some();
    if is_rollback && live.conversion.is_webhook() && call(&session.cluster, live, live).await.is_err() {
        return Ok(());
    }
    let next = with_injected_settings(next.clone(), Some(live));
    let answers = async || match call(&session.cluster, live, &next).await {
        Ok(()) => Ok(Poll::Ready(())),
        Err(error) => Ok(Poll::Waiting(format!("{error:#}"))),
    };
    if let Err(error) = session.wait_for("the new conversion webhook", startup_limit(session), answers).await {
        bail!(
            "{} was not pointed at its new conversion webhook, which does not answer: {error:#}\nCorrect the address, or deploy the webhook first. If only the control plane can reach it, or reads may fail until the operator is upgraded, add {TRUST_FLAG}.",
            live.name
        );
    }
    Ok(())
}

/// Calls the webhook of `crd`, with a real object where there is one: some webhooks refuse a review without any.
async fn call(cluster: &Cluster, live: &Crd, crd: &Crd) -> Result<()> {
    let webhook = cluster.conversion_webhook(crd).await?;
    let read_as = live.request_version();
    // A bridge also serves old versions, which the new webhook need not know. It does know a version that it brings.
    let others = crd.served().filter(|version| version.name != read_as.name);
    let other = others.max_by_key(|version| live.version(&version.name).is_none());
    let api_version = crd.api_version(&other.unwrap_or(crd.storage()).name);
    let mut sample = None;
    if other.is_some() && read_as.served && crd.version(&read_as.name).is_some() {
        sample = cluster.first_object(&Resource::of(live, &read_as.name)).await?;
    }
    match sample {
        Some(object) => webhook.convert(&[object], &api_version).await.map(drop),
        None => webhook.ping(&api_version).await,
    }
}
