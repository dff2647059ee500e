//! What to make of an object's moved values. It takes the object and its revisions as data, and does no I/O.

use std::borrow::Cow;

use super::observed::{History, Observed};
use crate::crd::FieldPath;
use crate::json::Value;
use crate::rules::Problem;
use crate::rules::moves::{Desired, Goal, Migration, MissingValues, MoveRecord, Removal, Unseen};
use crate::stored::annotations::with_own_move_record;

const DECIDE: &str = "decide with --missing-values restore or accept";

/// What is known of the time since the previous pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Period {
    /// No rule has been applied yet, or the outgoing operator is gone.
    Calm,
    /// Objects had both fields, and both operators may have written them.
    Gate,
    /// Another client replaced the CRD, which explains every missing value.
    CrdOverwritten,
}

pub struct MoveDecider<'a> {
    pub migration: Migration<'a>,
    pub goal: Goal,
    pub period: Period,
    pub missing_values: MissingValues,
    /// Whether a rollback follows a run that did not finish, in which no operator had time to own the new fields.
    pub undoes_unfinished_run: bool,
    /// Whether an earlier pass has brought every annotation up to date.
    pub has_earlier_pass: bool,
    pub has_status_subresource: bool,
}

impl MoveDecider<'_> {
    /// A revision in the form that the other methods take: with its own record in today's format, or with none.
    pub fn read<'v>(&self, revision: &'v Value, backup: Option<&Value>) -> Cow<'v, Value> {
        with_own_move_record(revision, &self.migration.moves, || self.migration.record_of_backup(backup?))
    }

    /// What is known of the object's moved values. None if that takes its earlier revisions.
    pub fn record_without_history(&self, object: &Value, backup: Option<&Value>) -> Option<MoveRecord> {
        if self.migration.moves.is_empty() {
            return Some(MoveRecord::default());
        }
        self.settled_record(object).or_else(|| {
            let saved = self.record_of_backup(object, backup);
            let record = Observed::next(None, object, &self.migration.moves).record;
            Some(self.completed(record, object, saved)).filter(|it| self.period == Period::Calm && !it.lacks_a_field())
        })
    }

    /// Goes on from `known` through `revisions`, the oldest first. The last is the object as it is now.
    pub fn observe(&self, known: Option<Observed>, revisions: &[&Value], backup: Option<&Value>) -> Option<Observed> {
        let moves = &self.migration.moves;
        revisions.iter().fold(known, |earlier, revision| {
            let mut next = Observed::next(earlier.clone(), &self.read(revision, backup), moves);
            // An annotation that crdplan wrote under the installer's CRD lacks the values that this CRD hid from it.
            if let (Some(earlier), Period::CrdOverwritten) = (earlier, self.period) {
                next.record.add_unknown_values_of(earlier.record.observe(moves, revision));
            }
            Some(next)
        })
    }

    /// Fails if an edit may have been made and dropped in revisions that are gone.
    pub fn record_from(&self, history: History, object: &Value, backup: Option<&Value>) -> Result<MoveRecord, String> {
        // An object that was created at the gate has no annotation, and its revisions say more than its saved values.
        let is_explained = self.period == Period::Gate
            && history.is_complete
            && history.observed.record.has_values()
            && MoveRecord::text_on(object).is_none();
        let saved = self.record_of_backup(object, backup).filter(|_| !is_explained);
        let record = self.completed(history.observed.record, object, saved);
        if history.is_complete || self.missing_values != MissingValues::Stop {
            return Ok(record);
        }
        // It takes two writes to set a field and to drop it again, so one unseen write can hide nothing.
        let known_generation = record.generation().or(backup.and_then(generation_of)).unwrap_or_default();
        let has_two_unseen_writes = generation_of(object).is_none_or(|now| now > known_generation + 1);
        let is_watched_gate = self.period == Period::Gate && self.has_earlier_pass;
        let scope = if is_watched_gate { Unseen::AnyValue } else { Unseen::RecordedValues };
        let may_have_changed = |path: &FieldPath| has_two_unseen_writes || self.is_outside_generation(path);
        match record.could_hide_a_write(&self.migration.moves, scope, may_have_changed) {
            Some(path) => Err(format!(
                "{path}: the object was written while crdplan was not watching, and the API server no longer has those revisions, so an edit may have been dropped unseen; check the object, then {DECIDE}"
            )),
            None => Ok(record),
        }
    }

    pub fn desired(
        &self,
        object: &Value,
        record: &MoveRecord,
        backup: Option<&Value>,
        goal: Goal,
    ) -> Result<Desired, String> {
        let on_removal = |removal: Removal| {
            let is_accident = self.period == Period::CrdOverwritten
                || (self.undoes_unfinished_run && removal == Removal::OfOnlyField);
            match self.missing_values {
                MissingValues::Stop if is_accident => MissingValues::Restore,
                chosen => chosen,
            }
        };
        self.migration.desired(object, record, backup, goal, on_removal).map_err(|error| match error.problem {
            Problem::Removed | Problem::ReplacedByDefault => format!("{error}; {DECIDE}"),
            Problem::ElementNotRecognised | Problem::ValueUnknown => {
                format!("{error}; write it again, or add --missing-values accept")
            }
            _ => error.to_string(),
        })
    }

    /// The stored record, if the object agrees with it and no earlier revision can add anything to it.
    pub fn settled_record(&self, object: &Value) -> Option<MoveRecord> {
        if self.period == Period::CrdOverwritten {
            return None;
        }
        let moves = &self.migration.moves;
        let stored = MoveRecord::stored_on(object, moves);
        let record = stored.clone().observe(moves, object);
        let may_have_changed =
            |path: &FieldPath| self.is_outside_generation(path) || record.generation() != generation_of(object);
        let may_hide_a_write = self.period == Period::Gate
            && record.could_hide_a_write(moves, Unseen::AnyValue, may_have_changed).is_some();
        let is_settled = stored.has_values() && record.has_values() && record.agrees_with(&stored) && !may_hide_a_write;
        is_settled.then_some(record)
    }

    /// Before the first transform, a value that the backup has and the object lacks was removed by a client.
    fn record_of_backup(&self, object: &Value, backup: Option<&Value>) -> Option<MoveRecord> {
        let is_first_transform =
            self.goal == Goal::Expanded && self.migration.undo.is_none() && self.period != Period::CrdOverwritten;
        let is_relevant = MoveRecord::text_on(object).is_some() || !is_first_transform;
        self.migration.record_of_backup(backup.filter(|_| is_relevant)?)
    }

    fn completed(&self, mut record: MoveRecord, object: &Value, saved: Option<MoveRecord>) -> MoveRecord {
        if let Some(saved) = &saved {
            record.take_values_from(saved);
            if MoveRecord::text_on(object).is_none() {
                record.expect_values_of(saved);
            }
        }
        record
    }

    fn is_outside_generation(&self, path: &FieldPath) -> bool {
        path.begins_with("metadata") || (path.begins_with("status") && self.has_status_subresource)
    }
}

fn generation_of(object: &Value) -> Option<i64> {
    object["metadata"]["generation"].as_i64()
}

/// Each file of `testdata/replays` has the revisions of one object at the gate, and what the last transform should make
/// of them. The model-based test writes such a file for an object that fails its round.
#[test]
fn recorded_revisions_lead_to_the_expected_object() {
    use crate::rules::{Verb, moves::Moves};

    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/replays");
    for file in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let case = crate::manifest::read_one(&file).unwrap().value;
        let (rules, schema): (Vec<Verb>, _) =
            (case["rules"].decode().unwrap(), crate::crd::Schema::from_json(&case["schema"]));
        let decider = MoveDecider {
            migration: Migration { moves: Moves::new(&rules, &schema), undo: None, defaults: &Default::default() },
            goal: Goal::Finished,
            period: Period::Gate,
            missing_values: MissingValues::Stop,
            undoes_unfinished_run: false,
            has_earlier_pass: true,
            has_status_subresource: true,
        };
        let revisions: Vec<_> = case["revisions"].as_array().unwrap().iter().collect();
        let object = revisions[revisions.len() - 1];
        let observed = decider.observe(None, &revisions, None).unwrap();
        let record = decider.record_from(History { observed, is_complete: case["hasGap"] != true }, object, None);
        match record.and_then(|record| decider.desired(object, &record, None, Goal::Finished)) {
            Ok(desired) => assert_eq!(desired.object["spec"], case["expected"], "{file:?}"),
            Err(stop) => assert!(case["stop"].as_str().is_some_and(|words| stop.contains(words)), "{file:?}: {stop}"),
        }
    }
}
