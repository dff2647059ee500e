//! Applies rules to one live object, or undoes them, and writes the result.

use std::cell::RefCell;

use futures::lock::Mutex;

use super::decisions::{MoveDecider, Period};
use super::history::earlier_revisions;
use super::observed::{History, Observed};
use super::replay::Replay;
use crate::apply::context::StepContext;
use crate::apply::for_each_object::{Failure, Problems};
use crate::apply::saved::originals::Originals;
use crate::apply::session::Session;
use crate::apply::writer::Writer;
use crate::cluster::{Revision, Tried, WriteMode, revision_of};
use crate::crd::ObjectName;
use crate::json::{Value, json};
use crate::plan::timeline::RulesInForce;
use crate::rules::Verb;
use crate::rules::moves::{Goal, MissingValues, MoveRecord};
use crate::stored::journal::CrdProgress;
use crate::words::listed;

pub fn period_of(progress: &CrdProgress) -> Period {
    match (progress.was_overwritten, progress.is_expanded) {
        (true, _) => Period::CrdOverwritten,
        (false, true) => Period::Gate,
        (false, false) => Period::Calm,
    }
}

pub struct Transformer<'a> {
    session: &'a Session,
    writer: &'a Writer<'a>,
    /// Of the CRD that the objects are meant to be read through.
    crd_generation: i64,
    originals: Originals<'a>,
    pub decider: MoveDecider<'a>,
    /// The moves in the direction of this run, for handing `managedFields` over.
    applied_rules: &'a [Verb],
    /// The revision up to which the annotations are known to be up to date.
    since: Option<Revision>,
    pub replay: Option<Mutex<Replay>>,
    restored: RefCell<Problems>,
    unmatched: RefCell<Problems>,
}

/// What the attempts to update one object pass on to the next.
#[derive(Default)]
struct Attempts {
    /// So that a retry reads only the newer revisions.
    history: RefCell<Option<History>>,
    /// The revision from which a write was made that met a conflict.
    written_from: RefCell<Option<Observed>>,
}

impl<'a> Transformer<'a> {
    pub fn new(cx: &StepContext<'a>, writer: &'a Writer<'a>, crd_generation: i64, rules: RulesInForce<'a>) -> Self {
        let name = &writer.server.crd.name;
        let progress = cx.run.progress_of(name);
        let (period, since) = (period_of(&progress), progress.moves_seen_to);
        let mut replay = None;
        if let (Some(since), Period::Gate) = (since, period) {
            replay = Some(Mutex::new(Replay::new(&cx.session.cluster, writer.objects.resource.clone(), since)));
        }
        Self {
            session: cx.session,
            writer,
            crd_generation,
            decider: MoveDecider {
                migration: rules.migration(&writer.server, cx.run.keys()),
                goal: rules.goal,
                period,
                missing_values: cx.session.options.missing_values,
                undoes_unfinished_run: rules.undo.is_some() && !cx.run.upgrade.done_steps(name).all(|is_done| is_done),
                has_earlier_pass: since.is_some(),
                has_status_subresource: writer.version().has_status_subresource(),
            },
            applied_rules: rules.applied(),
            originals: Originals::at(cx, &writer.server.crd),
            since,
            replay,
            restored: RefCell::default(),
            unmatched: RefCell::default(),
        }
    }

    /// Names the objects that the user should know about.
    pub fn report(&self) {
        self.restored.take().note(self.session, "had lost moved values, which were put back");
        self.unmatched.take().warn(
            self.session,
            "had list elements that cannot be matched with the saved ones for certain, and were not restored; `crdplan saved` prints those",
        );
    }

    /// Returns the object as written, or None if it needed no write.
    pub async fn update(&self, object: Value) -> Result<Option<Value>, Failure> {
        let attempts = Attempts::default();
        let attempt = async |object: &Value| {
            match self.try_update(object, self.originals.of(object)?.as_ref(), &attempts).await {
                // A later revision may have settled what is wrong with this one.
                Err(Failure::Object(_)) if self.is_outdated(object).await? => Ok(Tried::Conflict),
                tried => tried,
            }
        };
        Ok(self.writer.objects.until_written(object, attempt).await?.flatten())
    }

    /// What `update` would make of an object that has no history.
    pub fn predict(&self, object: &Value) -> Option<Value> {
        Some(self.decider.migration.predict(&self.decider.read(object, None), None, self.decider.goal).ok()?.object)
    }

    async fn is_outdated(&self, object: &Value) -> Result<bool, Failure> {
        let objects = &self.writer.objects;
        let current = objects.cluster.get_metadata(&objects.resource, &ObjectName::of(object)).await?;
        Ok(current.is_none_or(|current| revision_of(&current) != revision_of(object)))
    }

    async fn try_update(
        &self,
        object: &Value,
        backup: Option<&Value>,
        attempts: &Attempts,
    ) -> Result<Tried<Option<Value>>, Failure> {
        let revision = &*self.decider.read(object, backup);
        let Tried::Done(mut record) = self.record_of(revision, backup, &attempts.history).await? else {
            return Ok(Tried::Conflict);
        };
        let desire =
            |record: &MoveRecord, goal| self.decider.desired(revision, record, backup, goal).map_err(Failure::Object);
        let mut desired = desire(&record, self.decider.goal);
        // An attempt can get its write of the status in, and then lose the race for the annotation. If the other
        // client changed the moved field, only the revisions since show that the other field is crdplan's own copy.
        let written_from = attempts.written_from.borrow().clone();
        if let Some(observed) = written_from.filter(|_| desired.is_err() && record.has_undecided_values()) {
            let known = History { observed, is_complete: true };
            let Tried::Done(read) = self.read_history(revision, None, Some(known)).await? else {
                return Ok(Tried::Conflict);
            };
            if read.is_complete {
                record = read.observed.record;
                desired = desire(&record, self.decider.goal);
            }
        }
        let desired = desired?;
        if !desired.unmatched_lists.is_empty() && self.decider.missing_values == MissingValues::Stop {
            return Err(Failure::Object(format!(
                "{}: its elements have changed so that the saved values cannot be put back for certain; `crdplan saved` prints them, and --missing-values accept goes on without them",
                listed(desired.unmatched_lists)
            )));
        }
        let name = ObjectName::of(object);
        let mut written = None;
        if desired.object != *object {
            if attempts.history.borrow().is_some() || attempts.written_from.borrow().is_some() {
                self.session.require_crd_generation(&self.writer.server.crd.name, self.crd_generation).await?;
            }
            if self.writer.objects.mode == WriteMode::Persist {
                self.originals.update(revision, Some(&record), &[])?;
            }
            let mut stages = vec![desired.object];
            if self.moves_value_out_of_status(object, &stages[0]) {
                stages.insert(0, desire(&record, Goal::Expanded)?.object);
            }
            for stage in stages {
                let Tried::Done(result) = self.write(written.as_ref().unwrap_or(object), &stage).await? else {
                    let mut observed = Observed::next(None, revision, &self.decider.migration.moves);
                    observed.record = record;
                    attempts.written_from.replace(Some(observed));
                    return Ok(Tried::Conflict);
                };
                written = Some(result);
            }
        }
        if !desired.restored.is_empty() {
            self.restored.borrow_mut().add(&name, &listed(desired.restored));
        }
        if !desired.unmatched_lists.is_empty() {
            self.unmatched.borrow_mut().add(&name, &listed(desired.unmatched_lists));
        }
        Ok(Tried::Done(written))
    }

    /// Status is written first, so such a value would be in neither field if a kill came before the second write.
    fn moves_value_out_of_status(&self, object: &Value, desired: &Value) -> bool {
        let leaves_status = |rule: &Verb| match rule {
            Verb::Move { from, to, .. } => from.begins_with("status") && !to.begins_with("status"),
            // An expression may carry the value to a field outside it.
            Verb::Drop { path, .. } => {
                path.begins_with("status") && self.applied_rules.iter().any(Verb::is_computed_set)
            }
            _ => false,
        };
        self.decider.goal != Goal::Expanded
            && self.writer.objects.mode == WriteMode::Persist
            && object["status"] != desired["status"]
            && self.applied_rules.iter().any(leaves_status)
    }

    async fn write(&self, object: &Value, desired: &Value) -> Result<Tried<Value>, Failure> {
        let Tried::Done(written) = self.writer.replace(object, desired, self.applied_rules).await? else {
            return Ok(Tried::Conflict);
        };
        if self.writer.objects.mode == WriteMode::Persist
            && let Some(noted) = self.decider.migration.noting_admission(desired, &written)
        {
            let annotations = json!({"annotations": noted["metadata"]["annotations"]});
            if let Tried::Done(noted) = self.writer.objects.patch_metadata(&written, annotations).await? {
                self.writer.objects.restore_field_managers(&written, noted.clone(), &[]).await?;
                return Ok(Tried::Done(noted));
            }
        }
        Ok(Tried::Done(written))
    }

    /// What is known of the object's moved values. `Conflict` if a later revision of it has been seen.
    async fn record_of(
        &self,
        object: &Value,
        backup: Option<&Value>,
        history: &RefCell<Option<History>>,
    ) -> Result<Tried<MoveRecord>, Failure> {
        if let Some(record) = self.decider.record_without_history(object, backup) {
            return Ok(Tried::Done(record));
        }
        let Tried::Done(read) = self.read_history(object, backup, history.take()).await? else {
            return Ok(Tried::Conflict);
        };
        history.replace(Some(read.clone()));
        self.decider.record_from(read, object, backup).map(Tried::Done).map_err(Failure::Object)
    }

    /// `Conflict` if the replay has seen a later revision than this one.
    async fn read_history(
        &self,
        object: &Value,
        backup: Option<&Value>,
        known: Option<History>,
    ) -> Result<Tried<History>, Failure> {
        let moves = &self.decider.migration.moves;
        let revision = revision_of(object).unwrap_or(Revision::MAX);
        let mut since = self.since.unwrap_or_default();
        let mut observed = None;
        let mut was_complete = true;
        if let Some(replay) = &self.replay {
            let mut replay = replay.lock().await;
            replay.advance_to(revision, moves).await;
            since = replay.position();
            observed = replay.observed(&ObjectName::of(object));
        }
        if let Some(known) = known.filter(|known| known.observed.revision > since) {
            since = known.observed.revision;
            was_complete = known.is_complete;
            observed = Some(known.observed);
        }
        match observed {
            Some(observed) if observed.revision > revision => return Ok(Tried::Conflict),
            Some(observed) if observed.revision == revision => {
                return Ok(Tried::Done(History { observed, is_complete: was_complete }));
            }
            _ => {}
        }
        let objects = &self.writer.objects;
        let is_settled = |revision: &Value| self.decider.settled_record(&self.decider.read(revision, backup)).is_some();
        let revisions = earlier_revisions(objects.cluster, &objects.resource, object, since, is_settled).await?;
        let oldest_first: Vec<_> = revisions.earlier.iter().rev().chain([object]).collect();
        let observed = self.decider.observe(observed, &oldest_first, backup).expect("the object itself was observed");
        Ok(Tried::Done(History { observed, is_complete: was_complete && revisions.is_complete }))
    }
}
