//! What every run has: the cluster, the user's options, its observer, and the signal to stop.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Mutex, OnceCell, Semaphore, SemaphorePermit, watch};
use tokio::time::{Instant, sleep};

use super::events::{Event, NumberedStep, Observer, StopReason};
use super::run_id::RunId;
use crate::cluster::{Cluster, Connection};
use crate::crd::{FieldPath, KubeVersion, ObjectName};
use crate::helm;
use crate::input::SavedObjects;

use crate::rules::moves::MissingValues;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A shorter wait is not worth a line. Nor is one that takes less than this part of its limit.
const QUIET_WAIT: Duration = Duration::from_secs(2);
const QUIET_PART_OF_LIMIT: u32 = 60;
/// Each pass over a CRD's objects holds up to three pages of them, so this bounds the memory of a run.
const MAX_PASSES_AT_ONCE: usize = 4;
/// For work on each CRD that involves no wait, more would only queue in the API server.
const MAX_CRD_REQUESTS_AT_ONCE: usize = 8;

tokio::task_local! {
    /// The id of the step that is speaking, where several run side by side.
    static STEP_ID: Option<String>;
}

pub struct Options {
    /// Where a new run is kept.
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
    /// The most requests a second. 0 leaves the pace to the server.
    pub qps: u32,
    /// What the plan's installer is given again.
    pub installer_input: helm::ChartInput,
    /// A shell command that changes the operator's version.
    pub operator_command: Option<String>,
    /// Further environment variables for the operator command.
    pub operator_environment: Vec<(&'static str, std::ffi::OsString)>,
    /// The Deployment to scale to zero at the gate.
    pub operator_to_stop: Option<ObjectName>,
    pub installer: InstallerOptions,
    pub missing_values: MissingValues,
    /// Whether to put the run's CRD back even over a spec that the plan does not know.
    pub restores_any_crd: bool,
    /// The user's word that the operator has been changed.
    pub is_operator_changed: bool,
    /// Whether objects may be written without a look for hidden values.
    pub allows_hidden_loss: bool,
    /// The most bytes of values that a run sets out to save, before compression.
    pub saved_values_limit: u64,
    pub allow_unlisted: bool,
    pub allowed_conversion_losses: Vec<FieldPath>,
    /// Whether to go on with a conversion webhook that crdplan itself cannot call.
    pub trusts_conversion_webhook: bool,
}

/// How to reach Flux or Argo CD.
pub struct InstallerOptions {
    /// That of the cluster which holds their objects, if it is another one.
    pub context: Option<String>,
    /// The name or the address by which Applications mean the run's cluster.
    pub destination: Option<String>,
    /// The user's word that it writes nothing, and needs no driver.
    pub is_paused_by_user: bool,
    /// Whether a run may begin although it cannot see what an owner would install.
    pub allows_unrendered: bool,
}

/// Runs `work` so that [`Session::say`] names the step, unless it is the only one that runs.
pub fn naming_step<F: Future>(numbered: NumberedStep<'_>, work: F) -> impl Future<Output = F::Output> {
    STEP_ID.scope((!numbered.is_alone).then(|| numbered.step.id.clone()), work)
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
            Some(reason) => Err(StopReason::Interrupted(reason.clone()).into()),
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
            () = stopped => Err(StopReason::Interrupted(self.0.borrow().clone().unwrap_or_default()).into()),
        }
    }
}

pub struct Session {
    pub cluster: Cluster,
    pub kube_version: KubeVersion,
    pub run_id: RunId,
    /// `is_operator_changed`, until a gate has taken it. It is the word for one gate only.
    pub(super) is_operator_changed: Cell<bool>,
    /// Whether Flux or Argo CD changes the operator. A plan with no gate then ends with one.
    pub(super) is_merge_the_gate: Cell<bool>,
    /// None if the cluster does not show it to this user.
    pub api_server_count: Option<usize>,
    /// What the `restore` steps write back, once it has been read.
    pub saved_objects: OnceCell<SavedObjects>,
    pub options: Options,
    objects: Semaphore,
    passes: Semaphore,
    /// The connections of the latest round of questions to every API server, and when they were opened.
    pub(super) connections: Mutex<Option<(Instant, Vec<Cluster>)>>,
    pub observer: Box<dyn Observer>,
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
    pub async fn connect(
        connection: &Connection,
        plan_id: &str,
        options: Options,
        observer: Box<dyn Observer>,
        stop: Stop,
    ) -> Result<Self> {
        let (cluster, kube_version) = Cluster::connect(connection).await?;
        cluster.limit_rate(options.qps);
        let login = ["USER", "USERNAME"].iter().find_map(|variable| std::env::var(variable).ok());
        let user = cluster.user().await.or(login).unwrap_or_else(|| "someone".into());
        Ok(Self {
            run_id: RunId::find(&cluster, &options.journal_namespace, plan_id).await?,
            is_operator_changed: Cell::new(options.is_operator_changed),
            is_merge_the_gate: Cell::new(false),
            api_server_count: cluster.count_api_servers().await?,
            saved_objects: OnceCell::new(),
            objects: Semaphore::new(options.concurrency),
            passes: Semaphore::new(MAX_PASSES_AT_ONCE),
            connections: Mutex::default(),
            who: format!("{user} on {}", gethostname::gethostname().to_string_lossy()),
            cluster,
            kube_version,
            options,
            observer,
            stop,
        })
    }

    /// Whether the run changes the operator even if its plan has no gate.
    pub(super) fn changes_operator(&self) -> bool {
        self.options.operator_command.is_some() || self.is_merge_the_gate.get()
    }

    /// To be held while one object is worked on.
    pub(super) async fn turn_for_object(&self) -> SemaphorePermit<'_> {
        self.objects.acquire().await.expect("the semaphore is never closed")
    }

    /// To be held from before the first page of a CRD's objects is asked for, until the last is done with.
    pub(super) async fn turn_for_pass(&self) -> SemaphorePermit<'_> {
        self.passes.acquire().await.expect("the semaphore is never closed")
    }

    pub fn say(&self, message: &str) {
        match STEP_ID.try_with(Clone::clone) {
            Ok(Some(id)) => self.observer.notify(Event::Note(&format!("  {id}: {}", message.trim_start()))),
            _ => self.observer.notify(Event::Note(message)),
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
            if !is_announced && start.elapsed() > QUIET_WAIT.max(limit / QUIET_PART_OF_LIMIT) {
                let message = format!("waiting up to {} s for {what}", limit.as_secs());
                match STEP_ID.try_with(Clone::clone) {
                    // Steps that run side by side all wait for the same, which would be a line for each CRD.
                    Ok(Some(id)) => self.observer.notify(Event::Detail(&format!("  {id}: {message}"))),
                    _ => self.say(&format!("  {message}")),
                }
                is_announced = true;
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}
