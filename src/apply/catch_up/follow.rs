//! Keeps both fields of each move in step while the operator is upgraded, and records how far it has seen the writes.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use anyhow::Result;
use futures::lock::Mutex;
use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use super::erased_values::Occasion;
use super::erased_values::restore_erased_values;
use super::moved_values::TransformPass;
use super::replay::Replay;
use super::transformer::Transformer;
use crate::apply::context::StepContext;
use crate::apply::for_each_object::Failure;
use crate::apply::unchanged_crd::{CRD_POLL_INTERVAL, CrdChanged};
use crate::apply::writer::Writer;
use crate::cluster::{LiveCrd, WriteMode};
use crate::crd::ObjectName;
use crate::plan::timeline::RulesInForce;

const ROUND: Duration = Duration::from_millis(100);
/// Over all CRDs, so that a release with a thousand does not flood the API server.
const MIN_TIME_BETWEEN_POLLS: Duration = Duration::from_millis(10);
const JOURNAL_INTERVAL: Duration = Duration::from_secs(5);
/// Well within the five minutes for which etcd keeps the revisions that preserved fields are restored from.
const PRESERVED_FIELDS_INTERVAL: Duration = Duration::from_secs(120);
/// An operator can answer each of crdplan's writes with an update that drops the field again. The pause before the
/// next write to that object doubles up to this limit.
const MAX_PAUSE: Duration = Duration::from_secs(5);

pub struct Follower<'a> {
    cx: StepContext<'a>,
    is_over: &'a Cell<bool>,
    crd_poll_interval: Duration,
    /// None if the CRD has no moves.
    rules: Option<RulesInForce<'a>>,
    /// Whether the replay cannot start from the journal's revision, so that a whole pass has to come first.
    needs_pass: bool,
    pauses: HashMap<ObjectName, Pause>,
    reported: BTreeSet<String>,
    preserved_fields_checked_at: Instant,
}

struct Pause {
    until: Instant,
    length: Duration,
}

impl<'a> Follower<'a> {
    /// `followers` is the number of CRDs that are followed at the same time.
    pub fn new(
        cx: StepContext<'a>,
        crd: &str,
        rules: Option<RulesInForce<'a>>,
        is_over: &'a Cell<bool>,
        followers: usize,
    ) -> Self {
        let progress = cx.run.progress_of(crd);
        Self {
            crd_poll_interval: CRD_POLL_INTERVAL.max(MIN_TIME_BETWEEN_POLLS * followers as u32),
            cx,
            is_over,
            rules,
            needs_pass: !progress.is_expanded || progress.moves_seen_to.is_none(),
            pauses: HashMap::new(),
            reported: BTreeSet::new(),
            preserved_fields_checked_at: Instant::now(),
        }
    }

    /// Problems at the gate do not stop the operator upgrade. The pass after it meets them again, and stops the run.
    pub fn warn_once(&mut self, message: String) {
        if !self.reported.contains(&message) {
            self.cx.session.say(&format!("  warning: {message}"));
            self.reported.insert(message);
        }
    }

    /// Returns when the upgrade is over, the CRD has changed, or the watch has to be started again.
    pub async fn follow(&mut self, live: &LiveCrd) -> Result<()> {
        let cx = self.cx;
        let name = &live.crd.name;
        if let Some(rules) = self.rules
            && self.needs_pass
        {
            TransformPass::new(live, rules).run(&cx).await?;
            self.needs_pass = false;
        }
        let writer = Writer::new(&cx, &live.crd, WriteMode::Persist);
        let transformer = self.rules.map(|rules| Transformer::new(&cx, &writer, live.generation(), rules));
        let mut crd_checked_at = Instant::now();
        let mut saved_at = Instant::now();
        while !self.is_over.get() && !self.needs_pass {
            let mut settled = None;
            match &transformer {
                Some(transformer) if let Some(replay) = &transformer.replay => {
                    self.update_changed_objects(transformer, &writer, replay).await?;
                    let replay = replay.lock().await;
                    self.needs_pass = replay.has_expired();
                    settled = Some(replay.settled_revision());
                }
                _ => sleep(ROUND).await,
            }
            if crd_checked_at.elapsed() < self.crd_poll_interval && !self.is_over.get() {
                continue;
            }
            crd_checked_at = Instant::now();
            if cx.session.cluster.crd_generation(name).await? != live.generation() {
                return Ok(());
            }
            let recorded = cx.run.progress_of(name).moves_seen_to;
            if let Some(revision) = settled
                && settled > recorded
                && (saved_at.elapsed() >= JOURNAL_INTERVAL || self.is_over.get())
            {
                cx.run.edit_progress(name, |progress| progress.moves_seen_to = Some(revision));
                cx.run.upgrade.journal.save().await?;
                saved_at = Instant::now();
            }
            if self.preserved_fields_checked_at.elapsed() >= PRESERVED_FIELDS_INTERVAL {
                self.preserved_fields_checked_at = Instant::now();
                restore_erased_values(&cx, live, Occasion::AtGate).await?;
            }
        }
        Ok(())
    }

    async fn update_changed_objects(
        &mut self,
        transformer: &Transformer<'_>,
        writer: &Writer<'_>,
        replay: &Mutex<Replay>,
    ) -> Result<()> {
        replay.lock().await.advance_for(ROUND, &transformer.decider.migration.moves).await;
        let now = Instant::now();
        self.pauses.retain(|_, pause| now < pause.until + MAX_PAUSE);
        let names =
            replay.lock().await.take_changed(|name| self.pauses.get(name).is_none_or(|pause| pause.until <= now));
        let update = async |name: ObjectName| {
            let outcome = match writer.objects.cluster.get_object(&writer.objects.resource, &name).await {
                Ok(Some(object)) => transformer.update(object).await.map(drop),
                Ok(None) => {
                    replay.lock().await.forget_deleted(&name);
                    Ok(())
                }
                Err(error) => Err(error.into()),
            };
            (name, outcome)
        };
        let concurrency = self.cx.session.options.concurrency;
        let outcomes: Vec<_> = stream::iter(names).map(update).buffer_unordered(concurrency).collect().await;
        for (name, outcome) in outcomes {
            match outcome {
                Ok(()) => {}
                Err(Failure::Object(problem)) => self.warn_once(format!("{name}: {problem}")),
                // The next poll of the CRD ends the watch.
                Err(Failure::Fatal(error)) if error.is::<CrdChanged>() => {}
                Err(Failure::Fatal(error)) => return Err(error.context(format!("at {name}"))),
            }
            let length = self.pauses.get(&name).map_or(ROUND, |pause| (pause.length * 2).min(MAX_PAUSE));
            self.pauses.insert(name, Pause { until: Instant::now() + length, length });
        }
        Ok(())
    }
}
