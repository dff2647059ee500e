//! Applies rules to one live object, or undoes them, and writes the result.

use std::cell::RefCell;

use futures::lock::Mutex;

use super::Lookup;
use super::history::earlier_revisions;
use super::replay::{Observed, Replay};
use crate::apply::context::{RulesInForce, StepContext};
use crate::apply::for_each_object::{Failure, Problems};
use crate::apply::session::Session;
use crate::apply::writer::Writer;
use crate::cluster::{Revision, Tried, WriteMode, revision_of};
use crate::crd::{FieldPath, ObjectName};
use crate::json::{Value, json};
use crate::rules::moves::{Desired, Goal, Migration, MissingValues, MoveRecord, Removal, Unseen};
use crate::rules::{Problem, Verb};
use crate::words::listed;

const DECIDE: &str = "decide with --missing-values restore or accept";

/// What is known of the time since the previous pass.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Period {
    /// No rule has been applied yet, or the outgoing operator is gone.
    Calm,
    /// Objects had both fields, and both operators may have written them.
    Gate,
    /// Another client replaced the CRD, which explains every missing value.
    CrdOverwritten,
}

pub struct Transformer<'a> {
    session: &'a Session,
    writer: &'a Writer<'a>,
    pub migration: Migration<'a>,
    /// The moves in the direction of this run, for handing `managedFields` over.
    applied_rules: &'a [Verb],
    goal: Goal,
    period: Period,
    /// Whether a rollback follows a run that did not finish, in which no operator had time to own the new fields.
    undoes_unfinished_run: bool,
    /// The revision up to which the annotations are known to be up to date.
    since: Option<Revision>,
    pub replay: Option<Mutex<Replay>>,
    restored: RefCell<Problems>,
    unmatched: RefCell<Problems>,
}

/// What an object's revisions showed, kept across conflicts so that a retry reads only the newer ones.
#[derive(Clone)]
struct History {
    observed: Observed,
    /// Whether every revision since the previous pass could be read.
    is_complete: bool,
}

/// What the attempts to update one object pass on to the next.
#[derive(Default)]
struct Attempts {
    history: RefCell<Option<History>>,
    /// The revision from which the last write was made.
    written_from: RefCell<Option<Observed>>,
}

impl<'a> Transformer<'a> {
    pub fn new(cx: &StepContext<'a>, writer: &'a Writer<'a>, rules: RulesInForce<'a>) -> Self {
        let name = &writer.server.crd.name;
        let progress = cx.run.progress_of(name);
        let period = if progress.was_overwritten {
            Period::CrdOverwritten
        } else if cx.run.has_expanded_objects(name) {
            Period::Gate
        } else {
            Period::Calm
        };
        let since = progress.moves.map(|seen| seen.revision);
        let mut replay = None;
        if let (Some(since), Period::Gate) = (since, period) {
            replay = Some(Mutex::new(Replay::new(&cx.session.cluster, writer.objects.resource.clone(), since)));
        }
        Self {
            session: cx.session,
            writer,
            migration: rules.migration(&writer.server),
            applied_rules: rules.applied(),
            goal: rules.goal,
            period,
            undoes_unfinished_run: rules.undo.is_some() && !cx.run.was_applied_to_the_end(name),
            since,
            replay,
            restored: RefCell::default(),
            unmatched: RefCell::default(),
        }
    }

    /// Names the objects that the user should know about.
    pub fn report(&self) {
        let restored = self.restored.take();
        if restored.count > 0 {
            self.session.say(&format!("  {}", restored.list("had lost moved values, which were put back")));
        }
        self.unmatched.take().warn(
            self.session,
            "had list elements that cannot be matched with the backup for certain, and were not restored from it",
        );
    }

    /// Returns the object as written, or None if it needed no write.
    pub async fn update(&self, object: Value, backup: Option<&Value>) -> Result<Option<Value>, Failure> {
        let attempts = Attempts::default();
        let attempt = async |object: &Value| {
            let backup = backup.filter(|saved| saved["metadata"]["uid"] == object["metadata"]["uid"]);
            match self.try_update(object, backup, &attempts).await {
                // A later revision may have settled what is wrong with this one.
                Err(Failure::Object(_)) if self.is_outdated(object).await? => Ok(Tried::Conflict),
                tried => tried,
            }
        };
        Ok(self.writer.objects.until_written(object, attempt).await?.flatten())
    }

    /// What `update` would make of an object that has no history.
    pub fn predict(&self, object: &Value) -> Option<Value> {
        Some(self.migration.predict(object, None, self.goal).ok()?.object)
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
        let Tried::Done(mut record) = self.record_of(object, backup, &attempts.history).await? else {
            return Ok(Tried::Conflict);
        };
        let mut desired = self.desired(object, &record, backup, self.goal);
        // An attempt can get its write of the status in, and then lose the race for the annotation. If the other
        // client changed the moved field, only the revisions since show that the other field is crdplan's own copy.
        let written_from = attempts.written_from.borrow().clone();
        if let Some(observed) = written_from.filter(|_| desired.is_err() && record.has_undecided_values()) {
            let known = History { observed, is_complete: true };
            let Tried::Done(read) = self.read_history(object, None, Some(known)).await? else {
                return Ok(Tried::Conflict);
            };
            if read.is_complete {
                record = read.observed.record;
                desired = self.desired(object, &record, backup, self.goal);
            }
        }
        let desired = desired?;
        let name = ObjectName::of(object);
        let mut written = None;
        if desired.object != *object {
            let mut observed = Observed::next(None, object, &self.migration.moves, None);
            observed.record = record.clone();
            attempts.written_from.replace(Some(observed));
            let mut current = object.clone();
            if self.moves_value_out_of_status(object, &desired.object) {
                let expanded = self.desired(object, &record, backup, Goal::Expanded)?.object;
                let Tried::Done(expanded) = self.write(object, &expanded).await? else { return Ok(Tried::Conflict) };
                current = expanded;
            }
            let Tried::Done(result) = self.write(&current, &desired.object).await? else { return Ok(Tried::Conflict) };
            written = Some(result);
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
        let leaves_status = |rule: &Verb| matches!(rule, Verb::Move { from, to } if from.begins_with("status") && !to.begins_with("status"));
        self.goal != Goal::Expanded
            && self.writer.objects.mode == WriteMode::Persist
            && object["status"] != desired["status"]
            && self.applied_rules.iter().any(leaves_status)
    }

    async fn write(&self, object: &Value, desired: &Value) -> Result<Tried<Value>, Failure> {
        let Tried::Done(written) = self.writer.replace(object, desired, self.applied_rules).await? else {
            return Ok(Tried::Conflict);
        };
        if self.writer.objects.mode == WriteMode::Persist
            && let Some(noted) = self.migration.noting_admission(desired, &written)
        {
            let annotations = json!({"annotations": noted["metadata"]["annotations"]});
            if let Tried::Done(noted) = self.writer.objects.patch_metadata(&written, annotations).await? {
                self.writer.objects.restore_field_managers(&written, noted.clone(), &[]).await?;
                return Ok(Tried::Done(noted));
            }
        }
        Ok(Tried::Done(written))
    }

    fn desired(
        &self,
        object: &Value,
        record: &MoveRecord,
        backup: Option<&Value>,
        goal: Goal,
    ) -> Result<Desired, Failure> {
        let on_removal = |removal: Removal| {
            let is_accident = self.period == Period::CrdOverwritten
                || (self.undoes_unfinished_run && removal == Removal::OfOnlyField);
            match self.session.options.missing_values {
                MissingValues::Stop if is_accident => MissingValues::Restore,
                chosen => chosen,
            }
        };
        self.migration.desired(object, record, backup, goal, on_removal).map_err(|error| {
            Failure::Object(match error.problem {
                Problem::Removed | Problem::ReplacedByDefault => format!("{error}; {DECIDE}"),
                Problem::ElementNotRecognised | Problem::ValueUnknown => {
                    format!("{error}; write it again, or add --missing-values accept")
                }
                _ => error.to_string(),
            })
        })
    }

    fn lookup(&self) -> Lookup {
        match self.period {
            Period::Calm => Lookup::WhereMissing,
            Period::Gate | Period::CrdOverwritten => Lookup::EveryChange,
        }
    }

    /// What is known of the object's moved values. `Conflict` if a later revision of it has been seen.
    async fn record_of(
        &self,
        object: &Value,
        backup: Option<&Value>,
        history: &RefCell<Option<History>>,
    ) -> Result<Tried<MoveRecord>, Failure> {
        let moves = &self.migration.moves;
        if moves.is_empty() {
            return Ok(Tried::Done(MoveRecord::default()));
        }
        let has_annotation = MoveRecord::text_on(object).is_some();
        if has_annotation && let Some(record) = self.settled_record(object) {
            return Ok(Tried::Done(record));
        }
        // Before the first transform, a value that the backup has and the object lacks was removed by a client.
        let is_first_transform =
            self.goal == Goal::Expanded && self.migration.undo.is_none() && self.period != Period::CrdOverwritten;
        let expects_backup_values = !has_annotation && !is_first_transform;
        let mut saved = None;
        if has_annotation || expects_backup_values {
            saved = backup.and_then(|backup| self.migration.record_of_backup(backup));
        }
        let completed = |mut record: MoveRecord| {
            if let Some(saved) = &saved {
                record.take_values_from(saved);
                if expects_backup_values {
                    record.expect_values_of(saved);
                }
            }
            record
        };
        let record = completed(Observed::next(None, object, moves, saved.as_ref()).record);
        if self.lookup() == Lookup::WhereMissing && !record.lacks_a_field() {
            return Ok(Tried::Done(record));
        }
        let Tried::Done(read) = self.read_history(object, saved.as_ref(), history.take()).await? else {
            return Ok(Tried::Conflict);
        };
        history.replace(Some(read.clone()));
        let History { observed, is_complete } = read;
        let record = completed(observed.record);
        if !is_complete && self.session.options.missing_values == MissingValues::Stop {
            self.check_no_write_is_hidden(object, &record, backup)?;
        }
        Ok(Tried::Done(record))
    }

    /// The stored record, if the object agrees with it and no earlier revision can add anything to it.
    fn settled_record(&self, object: &Value) -> Option<MoveRecord> {
        if self.period == Period::CrdOverwritten {
            return None;
        }
        let moves = &self.migration.moves;
        let stored = MoveRecord::stored_on(object, moves, None);
        let record = stored.clone().observe(moves, object);
        let may_have_changed =
            |path: &FieldPath| self.is_outside_generation(path) || record.generation() != generation_of(object);
        let may_hide_a_write = self.lookup() == Lookup::EveryChange
            && record.could_hide_a_write(moves, Unseen::AnyValue, may_have_changed).is_some();
        (record.has_values() && record.agrees_with(&stored) && !may_hide_a_write).then_some(record)
    }

    fn is_outside_generation(&self, path: &FieldPath) -> bool {
        path.begins_with("metadata") || (path.begins_with("status") && self.writer.version().has_status_subresource())
    }

    /// `Conflict` if the replay has seen a later revision than this one.
    async fn read_history(
        &self,
        object: &Value,
        saved: Option<&MoveRecord>,
        known: Option<History>,
    ) -> Result<Tried<History>, Failure> {
        let moves = &self.migration.moves;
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
        let is_settled = |revision: &Value| self.settled_record(revision).is_some();
        let revisions = earlier_revisions(objects.cluster, &objects.resource, object, since, is_settled).await?;
        for earlier in revisions.earlier.iter().rev() {
            observed = Some(self.observe(observed, earlier, saved));
        }
        let observed = self.observe(observed, object, saved);
        Ok(Tried::Done(History { observed, is_complete: was_complete && revisions.is_complete }))
    }

    fn observe(&self, earlier: Option<Observed>, revision: &Value, saved: Option<&MoveRecord>) -> Observed {
        let moves = &self.migration.moves;
        let mut next = Observed::next(earlier.clone(), revision, moves, saved);
        // An annotation that crdplan wrote under the installer's CRD lacks the values that this CRD hid from it.
        if let (Some(earlier), Period::CrdOverwritten) = (earlier, self.period) {
            next.record.add_unknown_values_of(earlier.record.observe(moves, revision));
        }
        next
    }

    /// It takes two writes to set a field and to drop it again, so one unseen write can hide nothing.
    fn check_no_write_is_hidden(
        &self,
        object: &Value,
        record: &MoveRecord,
        backup: Option<&Value>,
    ) -> Result<(), Failure> {
        let known_generation = record.generation().or(backup.and_then(generation_of)).unwrap_or_default();
        let has_two_unseen_writes = generation_of(object).is_none_or(|now| now > known_generation + 1);
        let scope =
            if self.period == Period::Gate && self.since.is_some() { Unseen::AnyValue } else { Unseen::RecordedValues };
        let may_have_changed = |path: &FieldPath| has_two_unseen_writes || self.is_outside_generation(path);
        match record.could_hide_a_write(&self.migration.moves, scope, may_have_changed) {
            Some(path) => Err(Failure::Object(format!(
                "{path}: the object was written while crdplan was not watching, and the API server no longer has those revisions, so an edit may have been dropped unseen; check the object, then {DECIDE}"
            ))),
            None => Ok(()),
        }
    }
}

fn generation_of(object: &Value) -> Option<i64> {
    object["metadata"]["generation"].as_i64()
}
