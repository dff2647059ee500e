//! What every run has: the cluster, the user's options, the terminal, and the signal to stop.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::LocalBoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit, watch};
use tokio::time::{Instant, sleep};

use super::api_servers::Connections;
use super::progress::RunProgress;
use crate::cluster::Cluster;
use crate::crd::{FieldPath, KubeVersion, ObjectName};
use crate::helm::HelmRun;
use crate::input::SavedObjects;
use crate::plan::Step;
use crate::rules::moves::MissingValues;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A shorter wait is not worth a line.
const QUIET_WAIT: Duration = Duration::from_secs(2);
/// Each pass over a CRD's objects holds up to three pages of them, so this bounds the memory of a run.
const MAX_PASSES_AT_ONCE: usize = 4;
/// For work on each CRD that involves no wait, more would only queue in the API server.
const MAX_CRD_REQUESTS_AT_ONCE: usize = 8;

tokio::task_local! {
    /// The id of the step that is speaking, where several run side by side.
    static STEP_ID: Option<String>;
}

pub struct Options {
    pub journal_namespace: String,
    pub backup_folder: PathBuf,
    /// The backups for `restore` steps, in place of the paths in the plan.
    pub restore_from: Vec<PathBuf>,
    /// How many objects are worked on at once, over all steps.
    pub concurrency: usize,
    /// How many steps of a phase run at once.
    pub parallel_crds: usize,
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

#[derive(Clone, Copy)]
pub struct NumberedStep<'a> {
    pub step: &'a Step,
    /// Counted from 1.
    pub number: usize,
    /// How many the plan has.
    pub steps: usize,
    /// Whether its phase has no other step.
    pub is_alone: bool,
}

/// Runs `work` so that [`Session::say`] names the step, unless it is the only one that runs.
pub fn naming_step<F: Future>(numbered: NumberedStep<'_>, work: F) -> impl Future<Output = F::Output> {
    STEP_ID.scope((!numbered.is_alone).then(|| numbered.step.id.clone()), work)
}

pub trait Console {
    fn say(&self, message: &str);
    /// Shows the steps of a phase and asks whether to run them, unless the user has said so already.
    fn confirm<'a>(&'a self, phase: &'a [NumberedStep<'a>]) -> LocalBoxFuture<'a, Result<bool>>;
    /// Says that a step begins.
    fn announce(&self, step: NumberedStep<'_>);
    fn show_progress(&self, progress: RunProgress);
    /// The time until the next `show_progress` does not count for the estimate.
    fn hide_progress(&self);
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
    pub shared: SharedBySteps,
    pub console: Box<dyn Console>,
    pub stop: Stop,
    /// The user and the machine, for the journal and the Lease.
    pub who: String,
}

/// What steps that run side by side take turns at.
pub struct SharedBySteps {
    objects: Semaphore,
    passes: Semaphore,
    pub(super) connections: Connections,
}

impl SharedBySteps {
    pub fn new(options: &Options) -> Self {
        Self {
            objects: Semaphore::new(options.concurrency),
            passes: Semaphore::new(MAX_PASSES_AT_ONCE),
            connections: Connections::default(),
        }
    }

    /// To be held while one object is worked on.
    pub(super) async fn turn_for_object(&self) -> SemaphorePermit<'_> {
        self.objects.acquire().await.expect("the semaphore is never closed")
    }

    /// To be held from before the first page of a CRD's objects is asked for, until the last is done with.
    pub(super) async fn turn_for_pass(&self) -> SemaphorePermit<'_> {
        self.passes.acquire().await.expect("the semaphore is never closed")
    }
}

/// The answer of one poll in [`Session::wait_for`].
pub enum Poll<T> {
    Ready(T),
    /// Holds the reason, which is shown if the wait times out.
    Waiting(String),
}

impl Session {
    pub fn say(&self, message: &str) {
        match STEP_ID.try_with(Clone::clone) {
            Ok(Some(id)) => self.console.say(&format!("  {id}: {}", message.trim_start())),
            _ => self.console.say(message),
        }
    }

    /// Awaits work that has one item for each CRD, a few items at once. The results, and the error, are in its order.
    pub async fn for_each_crd<T>(&self, work: impl IntoIterator<Item: Future<Output = Result<T>>>) -> Result<Vec<T>> {
        let at_once = self.options.parallel_crds.min(MAX_CRD_REQUESTS_AT_ONCE);
        stream::iter(work).buffered(at_once).try_collect().await
    }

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
            if !is_announced && start.elapsed() > QUIET_WAIT {
                self.say(&format!("  waiting up to {} s for {what}", limit.as_secs()));
                is_announced = true;
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}
