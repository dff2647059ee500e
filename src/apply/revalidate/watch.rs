//! Checks what clients write from the end of the revalidation until the API server has reloaded the CRD.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, timeout, timeout_at};

use super::loss::LossCheck;
use crate::apply::for_each_object::Problems;
use crate::cluster::{Cluster, Event, Resource, Revision, Watch, revision_of};
use crate::crd::ObjectName;
use crate::json::Value;
use crate::words::listed;

/// A watch has caught up once its reader has waited this long for events, in all.
const QUIET_TIME: Duration = Duration::from_millis(150);
const MAX_CATCH_UP: Duration = Duration::from_secs(10);
/// `tearDown` in apiextensions-apiserver sleeps this long before it closes the watches of a replaced CRD.
const MIN_RELOAD: Duration = Duration::from_secs(1);
const MAX_RELOAD: Duration = Duration::from_secs(15);

/// Reads the events so far. A watch that ends before the CRD is written cannot show the reload, and is set to None.
pub async fn catch_up(watch: &mut Option<Watch>, check: &LossCheck<'_>, losses: &mut Problems) {
    let deadline = Instant::now() + MAX_CATCH_UP;
    let mut waited = Duration::ZERO;
    while waited < QUIET_TIME && Instant::now() < deadline {
        let Some(open) = watch else { return };
        let start = Instant::now();
        let event = timeout(QUIET_TIME, open.next()).await;
        waited += start.elapsed();
        match event {
            Ok(Event::Written(object)) => note_loss(check, object, losses),
            Ok(Event::Closed | Event::Broken) => *watch = None,
            Err(_) => {}
        }
    }
}

fn note_loss(check: &LossCheck<'_>, object: Value, losses: &mut Problems) {
    let name = ObjectName::of(&object);
    if let Err(error) = check.save_given_up_values(&object) {
        return losses.add(&name, &format!("{error:#}"));
    }
    let lost = check.examine(object).lost;
    if !lost.is_empty() {
        losses.add(&name, &listed(lost));
    }
}

/// Returns whether the watch ended as it does after the last write under the previous CRD: cleanly, and no sooner
/// than the server can have reloaded a CRD that was sent at `sent_at`. Stops early at the first loss.
pub async fn follow_until_reload(
    watch: &mut Watch,
    sent_at: Instant,
    check: &LossCheck<'_>,
    losses: &mut Problems,
) -> bool {
    let deadline = Instant::now() + MAX_RELOAD;
    while losses.count == 0 {
        match timeout_at(deadline, watch.next()).await {
            Ok(Event::Written(object)) => note_loss(check, object, losses),
            Ok(Event::Closed) => return watch.ended_at().is_some_and(|end| end >= sent_at + MIN_RELOAD),
            Ok(Event::Broken) | Err(_) => return false,
        }
    }
    false
}

/// Whether any object has been written after `revision`.
pub async fn is_any_written_after(cluster: &Cluster, resource: &Resource, revision: Revision) -> Result<bool> {
    let mut pages = cluster.metadata_pages(resource);
    while let Some(page) = pages.next().await? {
        if page.items.iter().any(|object| revision_of(object).is_none_or(|written_at| written_at > revision)) {
            return Ok(true);
        }
    }
    Ok(false)
}
