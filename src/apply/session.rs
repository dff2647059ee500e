//! What every run has: the cluster, the user's options, the terminal, and the signal to stop.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::LocalBoxFuture;
use tokio::sync::{OnceCell, watch};
use tokio::time::{Instant, sleep};

use crate::cluster::Cluster;
use crate::crd::{FieldPath, KubeVersion, ObjectName};
use crate::helm::HelmRun;
use crate::input::SavedObjects;
use crate::plan::Step;
use crate::plan::rules::moves::MissingValues;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub struct Options {
    pub journal_namespace: String,
    pub backup_folder: PathBuf,
    /// The backups for `restore` steps, in place of the paths in the plan.
    pub restore_from: Vec<PathBuf>,
    pub concurrency: usize,
    /// How long writes that began under a previous CRD are given to finish.
    pub settle: Duration,
    /// How long API servers that cannot be asked are given to load a CRD.
    pub settle_for_unseen_servers: Duration,
    /// How long any wait for the cluster may take.
    pub wait_limit: Duration,
    pub operator_upgrade: OperatorUpgrade,
    /// Further environment variables for the operator command.
    pub operator_environment: Vec<(&'static str, std::ffi::OsString)>,
    /// The Deployment to scale to zero at the gate.
    pub operator_to_stop: Option<ObjectName>,
    pub missing_values: MissingValues,
    /// Whether to put the run's CRD back even over a spec that the plan does not know.
    pub restores_any_crd: bool,
    pub allow_unlisted: bool,
    pub allowed_conversion_losses: Vec<FieldPath>,
    /// Whether to go on with a conversion webhook that crdplan itself cannot call.
    pub trusts_conversion_webhook: bool,
}

/// Who changes the operator's version at the gate.
pub enum OperatorUpgrade {
    ByHand,
    /// A shell command of the user's.
    Command(String),
}

pub trait Console {
    fn say(&self, message: &str);
    /// Shows a step, and asks whether to run it unless the user has said so already.
    fn confirm<'a>(&'a self, step: &'a Step, position: usize, total: usize) -> LocalBoxFuture<'a, Result<bool>>;
    /// Asks the user to change the operator, and waits. False if the run is to exit at the gate instead.
    fn wait_for_operator(&self) -> LocalBoxFuture<'_, Result<bool>>;
    fn meter(&self, label: &str) -> Box<dyn Meter>;
}

pub trait Meter {
    /// Sets the number of objects in the whole pass.
    fn expect(&self, total: u64);
    fn advance(&self, count: u64);
}

/// A request to stop at the next safe moment, with its reason.
#[derive(Clone)]
pub struct Stop(watch::Sender<Option<String>>);

impl Default for Stop {
    fn default() -> Self {
        Self(watch::Sender::new(None))
    }
}

impl Stop {
    pub fn request(&self, reason: &str) {
        self.0.send_replace(Some(reason.to_owned()));
    }

    pub fn check(&self) -> Result<()> {
        match &*self.0.borrow() {
            Some(reason) => bail!("{reason}"),
            None => Ok(()),
        }
    }

    /// Runs `work` until a stop is requested, and then for `grace` more, so that writes in flight can finish.
    pub async fn unless_stopped<T>(&self, grace: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
        let stopped = async {
            self.0.subscribe().wait_for(Option::is_some).await.ok();
            sleep(grace).await;
        };
        tokio::select! {
            done = work => done,
            () = stopped => bail!("{}", self.0.borrow().as_deref().unwrap_or_default()),
        }
    }
}

pub struct Session {
    pub cluster: Cluster,
    pub kube_version: KubeVersion,
    /// None if the cluster does not show it to this user.
    pub api_server_count: Option<usize>,
    /// For a plan that upgrades a Helm release.
    pub helm: Option<HelmRun>,
    /// What the `restore` steps write back, once it has been read.
    pub saved_objects: OnceCell<SavedObjects>,
    pub options: Options,
    pub console: Box<dyn Console>,
    pub stop: Stop,
    /// The user and the machine, for the journal and the Lease.
    pub who: String,
}

/// The answer of one poll in [`Session::wait_for`].
pub enum Poll<T> {
    Ready(T),
    /// Holds the reason, which is shown if the wait times out.
    Waiting(String),
}

impl Session {
    pub async fn wait_for<T>(&self, what: &str, limit: Duration, poll: impl AsyncFn() -> Result<Poll<T>>) -> Result<T> {
        let start = Instant::now();
        let mut is_announced = false;
        loop {
            self.stop.check()?;
            let reason = match poll().await? {
                Poll::Ready(value) => return Ok(value),
                Poll::Waiting(reason) => reason,
            };
            if start.elapsed() >= limit {
                bail!("gave up waiting for {what} after {} s: {reason}", start.elapsed().as_secs());
            }
            if !is_announced && start.elapsed() > Duration::from_secs(2) {
                self.console.say(&format!("  waiting up to {} s for {what}", limit.as_secs()));
                is_announced = true;
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}
