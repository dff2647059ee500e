//! The Lease that keeps two runs from overlapping.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::apply::session::{Session, Stop};
use crate::cluster::{Cluster, Error, Request, escaped};
use crate::json::{Value, json};

/// One for the cluster, since two different plans can concern the same CRD.
pub const NAME: &str = "crdplan";
const DURATION: Duration = Duration::from_secs(12);
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
/// Writes stop this long before the Lease could be taken over.
const MARGIN: Duration = Duration::from_secs(2);

pub struct Lease {
    lock: Lock,
    renewal: JoinHandle<()>,
}

#[derive(Clone)]
struct Lock {
    cluster: Cluster,
    namespace: String,
    holder: String,
}

fn holder_of(lease: &Value) -> Option<&str> {
    lease["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty())
}

impl Lock {
    fn collection(&self) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", escaped(&self.namespace))
    }

    async fn read(&self) -> Result<Option<Value>, Error> {
        self.cluster.find(Request::get(format!("{}/{NAME}", self.collection()))).await
    }

    /// Fails with a conflict unless the Lease is still `seen`.
    async fn write(&self, seen: Option<&Value>, holder: &str) -> Result<Value, Error> {
        let now = Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.6fZ").to_string();
        let metadata =
            json!({"name": NAME, "resourceVersion": seen.map(|lease| &lease["metadata"]["resourceVersion"])});
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now});
        let body = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec});
        self.cluster
            .call(if seen.is_some() {
                Request::put(format!("{}/{NAME}", self.collection()), &body)
            } else {
                Request::post(self.collection(), &body)
            })
            .await
    }

    async fn keep_renewing(self, writer: Cluster, stop: Stop) {
        loop {
            sleep(RENEW_INTERVAL).await;
            let start = Instant::now();
            let Ok(lease) = self.read().await else { continue };
            if let Some(other) = lease.as_ref().filter(|lease| holder_of(lease) != Some(&self.holder)) {
                writer.allow_writes_until(start);
                return stop
                    .request(&format!("the Lease was taken over by {}", holder_of(other).unwrap_or("another run")));
            }
            if self.write(lease.as_ref(), &self.holder).await.is_ok() {
                writer.allow_writes_until(start + DURATION - MARGIN);
            }
        }
    }
}

impl Lease {
    /// Waits for a dead holder's Lease to run out, by this machine's clock alone. Refuses if the holder lives.
    pub async fn acquire(session: &Session) -> Result<Self> {
        let holder = format!(
            "{}, process {} since {}",
            session.who,
            std::process::id(),
            Timestamp::now().strftime("%H:%M:%S%.3f UTC")
        );
        let lock = Lock {
            cluster: session.cluster.urgent(DURATION / 3),
            namespace: session.options.journal_namespace.clone(),
            holder,
        };
        let patient = Lock { cluster: session.cluster.clone(), ..lock.clone() };
        let cannot = || format!("cannot take the Lease {}/{NAME}", lock.namespace);
        let mut first_seen: Option<(Value, Instant)> = None;
        loop {
            session.stop.check()?;
            let (start, lease) = (Instant::now(), patient.read().await.with_context(cannot)?);
            if let Some((lease, other)) =
                lease.as_ref().and_then(|lease| Some((lease, holder_of(lease).filter(|other| *other != lock.holder)?)))
            {
                let (seen, since) = first_seen.get_or_insert_with(|| {
                    session.console.say(&format!(
                        "The Lease is held by {other}. Waiting up to {} s to see whether that run is alive.",
                        DURATION.as_secs()
                    ));
                    (lease.clone(), Instant::now())
                });
                if seen != lease {
                    bail!("another run is under way, by {other}; nothing was changed");
                } else if since.elapsed() < DURATION {
                    sleep(Duration::from_millis(250)).await;
                    continue;
                }
            }
            match patient.write(lease.as_ref(), &lock.holder).await {
                Err(error) if error.is_conflict() => continue,
                written => written.with_context(cannot)?,
            };
            session.cluster.allow_writes_until(start + DURATION - MARGIN);
            return Ok(Self {
                renewal: tokio::spawn(lock.clone().keep_renewing(session.cluster.clone(), session.stop.clone())),
                lock,
            });
        }
    }

    /// If this fails, the Lease runs out by itself.
    pub async fn release(self) {
        self.renewal.abort();
        self.renewal.await.ok();
        if let Ok(Some(lease)) = self.lock.read().await
            && holder_of(&lease) == Some(&self.lock.holder)
        {
            self.lock.write(Some(&lease), "").await.ok();
        }
    }

    /// Who last took the Lease and has not given it back.
    pub async fn holder(cluster: &Cluster, namespace: &str) -> Option<String> {
        let lease = Lock { cluster: cluster.clone(), namespace: namespace.to_owned(), holder: String::new() }
            .read()
            .await
            .ok()??;
        let renewed: Timestamp = lease["spec"]["renewTime"].as_str()?.parse().ok()?;
        holder_of(&lease).filter(|_| Timestamp::now() < renewed + DURATION).map(str::to_owned)
    }
}
