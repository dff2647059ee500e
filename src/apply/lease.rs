//! The Lease that keeps two runs from overlapping.
//!
//! `renewTime` is written by the holder's clock, so it is never compared with this machine's. A holder counts as
//! alive if the Lease changes while it is being observed, as in client-go's leader election.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{self as coordination, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::events::StopReason;
use super::session::{Session, Stop};
use crate::cluster::{Cluster, Error, WriteMode};

/// There is one Lease for the cluster, since two different plans can concern the same CRD.
pub const NAME: &str = "crdplan";
const DURATION: Duration = Duration::from_secs(12);
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
/// Writes stop this long before the Lease could be taken over.
const MARGIN: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Lease {
    client: LeaseClient,
    identity: String,
    renewal: JoinHandle<()>,
}

#[derive(Clone)]
struct LeaseClient {
    cluster: Cluster,
    namespace: String,
}

fn holder_of(lease: &coordination::Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

/// How long the holder asked others to wait after its last renewal.
fn duration_of(lease: &coordination::Lease) -> Duration {
    let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
    seconds.and_then(|seconds| u64::try_from(seconds).ok()).map_or(DURATION, Duration::from_secs)
}

impl LeaseClient {
    async fn read(&self) -> Result<Option<coordination::Lease>, Error> {
        self.cluster.get_built_in(&self.namespace, NAME).await
    }

    /// Fails with a conflict unless the Lease is still as it was `seen`. A `holder` of None releases it.
    async fn write(&self, seen: Option<&coordination::Lease>, holder: Option<&str>) -> Result<(), Error> {
        let lease = coordination::Lease {
            metadata: ObjectMeta {
                name: Some(NAME.into()),
                namespace: Some(self.namespace.clone()),
                resource_version: seen.and_then(|lease| lease.metadata.resource_version.clone()),
                ..ObjectMeta::default()
            },
            spec: Some(LeaseSpec {
                holder_identity: holder.map(str::to_owned),
                lease_duration_seconds: DURATION.as_secs().try_into().ok(),
                renew_time: Some(MicroTime(Timestamp::now())),
                ..LeaseSpec::default()
            }),
        };
        self.cluster.save_built_in(&lease, WriteMode::Persist).await.map(drop)
    }

    /// Polls for up to `limit`. Returns false as soon as the Lease is no longer as it was `seen`.
    async fn stays_unchanged(&self, seen: &coordination::Lease, limit: Duration) -> Result<bool, Error> {
        let start = Instant::now();
        while start.elapsed() < limit {
            sleep(POLL_INTERVAL).await;
            if self.read().await?.as_ref() != Some(seen) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `fenced` is the client whose writes stop when the Lease is not known to be held.
    async fn keep_renewing(self, identity: String, fenced: Cluster, stop: Stop) {
        loop {
            sleep(RENEW_INTERVAL).await;
            let start = Instant::now();
            let Ok(lease) = self.read().await else { continue };
            if let Some(lease) = &lease
                && holder_of(lease) != Some(&identity)
            {
                fenced.allow_writes_until(start);
                stop.request(&format!("the Lease was taken over by {}", holder_of(lease).unwrap_or("another run")));
                return;
            }
            if self.write(lease.as_ref(), Some(&identity)).await.is_ok() {
                fenced.allow_writes_until(start + DURATION - MARGIN);
            }
        }
    }
}

impl Lease {
    /// Runs `work` while holding the Lease.
    pub(super) async fn hold<T>(session: &Session, work: impl Future<Output = Result<T>>) -> Result<T> {
        let lease = Self::acquire(session).await?;
        let outcome = work.await;
        lease.release().await;
        outcome
    }

    /// Waits for the Lease of a dead holder to expire, and fails if the holder is alive.
    async fn acquire(session: &Session) -> Result<Self> {
        let since = Timestamp::now().strftime("%H:%M:%S%.3f UTC");
        let identity = format!("{}, process {} since {since}", session.who, std::process::id());
        let namespace = session.run_id.namespace.clone();
        let client = LeaseClient { cluster: session.cluster.clone(), namespace };
        let cannot_take = || format!("cannot take the Lease {}/{NAME}", client.namespace);
        let mut previous_holder: Option<String> = None;
        loop {
            session.stop.check()?;
            let lease = client.read().await.with_context(cannot_take)?;
            if let Some(lease) = &lease
                && let Some(holder) = holder_of(lease).filter(|holder| *holder != identity)
            {
                if previous_holder.replace(holder.to_owned()).is_some() {
                    bail!(StopReason::LeaseHeld { holder: holder.to_owned() });
                }
                let wait = duration_of(lease);
                session.say(&format!(
                    "The Lease is held by {holder}. Waiting up to {} s to see whether that run is alive.",
                    wait.as_secs()
                ));
                let expiry = async { client.stays_unchanged(lease, wait).await.with_context(cannot_take) };
                if !session.stop.unless_stopped(Duration::ZERO, expiry).await? {
                    continue;
                }
            }
            let start = Instant::now();
            match client.write(lease.as_ref(), Some(&identity)).await {
                Err(error) if error.is_conflict() => continue,
                written => written.with_context(cannot_take)?,
            }
            session.cluster.allow_writes_until(start + DURATION - MARGIN);
            // Renewals must not queue behind --qps, nor hang for longer than the Lease lasts.
            let client = LeaseClient { cluster: session.cluster.with_timeout(DURATION / 3), ..client };
            let renewal = client.clone().keep_renewing(identity.clone(), session.cluster.clone(), session.stop.clone());
            return Ok(Self { client, identity, renewal: tokio::spawn(renewal) });
        }
    }

    /// Errors are ignored, since a Lease that is not released expires.
    async fn release(self) {
        self.renewal.abort();
        self.renewal.await.ok();
        if let Ok(Some(lease)) = self.client.read().await
            && holder_of(&lease) == Some(&self.identity)
        {
            self.client.write(Some(&lease), None).await.ok();
        }
    }

    /// Who is running a plan now. If the Lease is held, this waits a few seconds to see it renewed.
    pub async fn live_holder(cluster: &Cluster, namespace: &str) -> Option<String> {
        let client = LeaseClient { cluster: cluster.clone(), namespace: namespace.to_owned() };
        let lease = client.read().await.ok()??;
        holder_of(&lease)?;
        if client.stays_unchanged(&lease, RENEW_INTERVAL * 2).await.ok()? {
            return None;
        }
        holder_of(&client.read().await.ok()??).map(str::to_owned)
    }
}
