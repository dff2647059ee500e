//! What a transform makes of an object: the one answer for the planner's proof and for a run, in both directions.

use std::collections::{BTreeMap, BTreeSet};

use super::fields::{Moves, Place, Side, Sides};
use super::known::{Known, Removal};
use super::record::{Latest, MoveRecord, PlaceId, Tracked};
use crate::crd::object::managed_fields;
use crate::crd::{FieldPath, Type};
use crate::json::Value;
use crate::rules::apply::{Transform, convert};
use crate::rules::places::slot;
use crate::rules::undo::{Undo, inverse_moves};
use crate::rules::{Problem, RuleError, ScalarType, Verb};
use crate::simulate::Defaults;

/// What to do about a value that has gone, where a client may have removed it on purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingValues {
    Stop,
    Restore,
    Accept,
}

/// The form that an object should get.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// Both fields of each move, and the record of them.
    Expanded,
    /// Only the field that the incoming operator knows, and the record of it.
    Contracted,
    /// As `Contracted`, without the record.
    Finished,
}

pub struct Migration<'a> {
    pub moves: Moves<'a>,
    /// Set in a rollback, where the new fields are the ones that go.
    pub undo: Option<&'a Undo>,
    /// Those of the schema that objects are written through.
    pub defaults: &'a Defaults,
}

pub struct Desired {
    pub object: Value,
    /// The positions of the rules that changed something.
    pub matched: BTreeSet<usize>,
    /// Where a value was in neither field, and has been put back.
    pub restored: Vec<FieldPath>,
    /// The lists in which a rollback could not recognise an element of the backup.
    pub unmatched_lists: Vec<FieldPath>,
}

/// A place at which only the latest value is left.
struct Resolved {
    place: Place,
    /// What to leave in the outgoing operator's field while it runs.
    outgoing: Outgoing,
    was_restored: bool,
}

enum Outgoing {
    /// The object never had that field.
    Nothing,
    Latest(Value),
    /// The other field was edited since. `is_present` is false if a typed client has dropped this one.
    Outdated {
        value: Known,
        is_present: bool,
    },
}

impl Migration<'_> {
    /// The side that only the outgoing operator knows.
    fn outgoing(&self) -> Side {
        if self.undo.is_some() { Side::New } else { Side::Old }
    }

    fn transform(&self) -> Transform<'_> {
        Transform { rules: self.moves.rules, schema: self.moves.schema }
    }

    /// `record` must have observed `object` last. `backup` is needed only in a rollback.
    pub fn desired(
        &self,
        object: &Value,
        record: &MoveRecord,
        backup: Option<&Value>,
        goal: Goal,
        on_removal: impl Fn(Removal) -> MissingValues,
    ) -> Result<Desired, RuleError> {
        let mut single = object.clone();
        if !self.moves.is_empty() {
            MoveRecord::remove_from(&mut single);
        }
        let resolved = self.keep_latest_values(&mut single, record, goal, &on_removal)?;
        let (mut results, mut restored) = Default::default();
        if self.undo.is_none() {
            let is_accepted = |removal| match on_removal(removal) {
                MissingValues::Stop => Err(Problem::Removed),
                decided => Ok(decided == MissingValues::Accept),
            };
            (results, restored) =
                record.computed.bring_up_to_date(&mut single, (&self.moves, self.defaults), is_accepted)?;
        }
        let mut desired = Desired {
            object: single.clone(),
            matched: BTreeSet::new(),
            restored: resolved
                .iter()
                .filter(|one| one.was_restored)
                .map(|one| one.place.paths[self.outgoing().other()].clone())
                .chain(restored)
                .collect(),
            unmatched_lists: Vec::new(),
        };
        match self.undo {
            Some(undo) => desired.unmatched_lists = undo.apply(&mut desired.object, backup, self.moves.schema)?,
            None => desired.matched = self.transform().apply_rules(&mut desired.object)?,
        }
        let mut outdated = BTreeSet::new();
        if goal == Goal::Expanded {
            outdated = self.put_outgoing_fields_back(&resolved, &single, &mut desired.object);
        }
        let without_defaults = desired.object.clone();
        self.defaults.apply(&mut desired.object);
        if goal != Goal::Finished && !self.moves.is_empty() {
            let mut next = self.record_of(&desired.object, &without_defaults, &outdated);
            next.computed = record.computed.noted_for(&desired.object, &self.moves, &results);
            next.is_contracted = goal == Goal::Contracted;
            self.store(next, object, &mut desired.object);
        }
        Ok(desired)
    }

    /// As `desired`, from the object and its annotation alone. A value that has gone is put back.
    pub fn predict(&self, object: &Value, backup: Option<&Value>, goal: Goal) -> Result<Desired, RuleError> {
        let mut record = MoveRecord::stored_on(object, &self.moves).observe(&self.moves, object);
        record.unmatched = None;
        // Planning has no key. Where a run's two fields differ, that run's record says which is right, and either will do here.
        if self.moves.keys.is_empty() && MoveRecord::is_on(object) {
            for tracked in record.values.values_mut().filter(|tracked| tracked.latest == Latest::Unknown) {
                tracked.latest = Latest::New;
            }
        }
        self.desired(object, &record, backup, goal, |_| MissingValues::Restore)
    }

    /// The record of an object's backup: as it would be if the object had just been expanded.
    pub fn record_of_backup(&self, backup: &Value) -> Option<MoveRecord> {
        let forward = Migration { moves: self.moves.clone(), undo: None, defaults: self.defaults };
        let expanded = forward.predict(backup, None, Goal::Expanded).ok()?;
        let mut record = MoveRecord::default().observe(&self.moves, &expanded.object);
        for tracked in record.values.values_mut().filter(|tracked| tracked.latest == Latest::Unknown) {
            tracked.latest = Latest::Both;
        }
        Some(record)
    }

    /// A mutating admission webhook can fill in a field that a write has just removed. This returns the object with
    /// a record that marks such values as outdated, so that they are never taken for a client's edit.
    pub fn noting_admission(&self, sent: &Value, written: &Value) -> Option<Value> {
        MoveRecord::text_on(written)?;
        let side = self.outgoing();
        let mut record = MoveRecord::stored_on(written, &self.moves);
        let mut is_changed = false;
        for place in self.moves.places(written) {
            if let (None, Some(value)) = (place.read(side, sent), place.read(side, written))
                && let Some(tracked) = record.values.get_mut(&place.id()).filter(|tracked| tracked.has_value())
            {
                tracked.known[side] = Some(Known::Value(value));
                is_changed = true;
            }
        }
        let mut noted = written.clone();
        record.store_on(&mut noted, &self.moves);
        is_changed.then_some(noted)
    }

    /// Leaves each moved value in one field only, so that the rules, or their inverse, have nothing to choose.
    fn keep_latest_values(
        &self,
        object: &mut Value,
        record: &MoveRecord,
        goal: Goal,
        on_removal: impl Fn(Removal) -> MissingValues,
    ) -> Result<Vec<Resolved>, RuleError> {
        if let Some(path) = &record.unmatched
            && on_removal(Removal::OfBothFields) != MissingValues::Accept
        {
            return Err(self.error(path, Problem::ElementNotRecognised));
        }
        let original = object.clone();
        let mut resolved = Vec::new();
        let mut writes = Vec::new();
        let mut cleared: Vec<FieldPath> = Vec::new();
        for place in self.moves.places(&original) {
            let Some(mut tracked) = record.values.get(&place.id()).filter(|tracked| tracked.has_value()).cloned()
            else {
                continue;
            };
            if self.stays_where_it_is(&place, &tracked, &original) {
                continue;
            }
            match tracked.removal.map(|removal| (removal, on_removal(removal))) {
                None | Some((_, MissingValues::Restore)) => {}
                Some((Removal::ReplacedByDefault, MissingValues::Stop)) => {
                    return Err(self.error(&place.paths.old, Problem::ReplacedByDefault));
                }
                Some((_, MissingValues::Stop)) => return Err(self.error(&place.paths.old, Problem::Removed)),
                Some((Removal::ReplacedByDefault, MissingValues::Accept)) => {
                    take_default_as_edit(&mut tracked, &place, &original)
                }
                Some((_, MissingValues::Accept)) => continue,
            }
            let latest = self.latest_of(&tracked, &place, &original, goal)?;
            // The old field is preferred, as the rules make the new one from it and not always the other way round.
            let is_old_usable = latest.includes(Side::Old)
                && tracked.known.old.as_ref().is_some_and(|known| known.value().is_some())
                && !(latest == Latest::Both && cleared.iter().any(|outer| outer.contains(&place.paths.old)));
            let side = if is_old_usable || !latest.includes(Side::New) { Side::Old } else { Side::New };
            let Some(value) = tracked.known[side].as_ref().and_then(Known::value).cloned() else {
                if on_removal(Removal::OfBothFields) == MissingValues::Accept {
                    continue;
                }
                return Err(self.error(&place.paths.old, Problem::ValueUnknown));
            };
            if side.other() == self.outgoing() {
                place.remove(side.other(), object);
            } else {
                place.vacate(side.other(), object);
            }
            cleared.push(place.paths[side.other()].clone());
            let outgoing = match &tracked.known[self.outgoing()] {
                None => Outgoing::Nothing,
                Some(Known::Value(value)) if latest.includes(self.outgoing()) => Outgoing::Latest(value.clone()),
                Some(known) => {
                    Outgoing::Outdated { value: known.clone(), is_present: tracked.is_present[self.outgoing()] }
                }
            };
            writes.push((side, value));
            resolved.push(Resolved { place, outgoing, was_restored: tracked.is_gone() });
        }
        for (Resolved { place, .. }, (side, value)) in resolved.iter().zip(writes) {
            // A field that is there already may have had a field inside it cleared above, which must stay so.
            let is_in_place =
                place.read(side, &original).as_ref() == Some(&value) && place.read(side, object).is_some();
            if !is_in_place {
                place.write(side, &value, object).ok_or_else(|| self.error(&place.paths[side], Problem::Blocked))?;
            }
        }
        Ok(resolved)
    }

    /// Whether the condition of the move does not hold for the old field. The two fields then have nothing to do with
    /// each other.
    fn stays_where_it_is(&self, place: &Place, tracked: &Tracked, object: &Value) -> bool {
        let old = tracked.known.old.as_ref().and_then(Known::value);
        self.moves.is_conditional(place) && old.is_some_and(|old| self.new_from(place, old, object).is_none())
    }

    /// Settles a conflict between the two fields where there is evidence, and fails otherwise.
    fn latest_of(&self, tracked: &Tracked, place: &Place, object: &Value, goal: Goal) -> Result<Latest, RuleError> {
        let problem = match tracked.latest {
            Latest::BothEdited => Problem::BothEdited,
            Latest::Unknown => Problem::Occupied,
            decided => return Ok(decided),
        };
        if let Some(old) = place.read(Side::Old, object)
            && self.new_from(place, &old, object) == place.read(Side::New, object)
        {
            return Ok(Latest::Both);
        }
        // The rules may let the new field win: a move only where it is absent, and then a drop.
        let mut trial = object.clone();
        if tracked.latest == Latest::Unknown
            && self.moves.is_conditional(place)
            && self.transform().apply_rules(&mut trial).is_ok()
            && place.read(Side::Old, &trial).is_none()
        {
            return Ok(Latest::New);
        }
        // Before the first transform both fields can hold a user's data, whatever `managedFields` says.
        let was_expanded = goal != Goal::Expanded || self.undo.is_some();
        let is_filled_in =
            Sides::from_fn(|side| managed_fields::is_unmanaged(object, self.moves.schema, &place.paths[side]));
        match (is_filled_in.old, is_filled_in.new) {
            (true, false) if was_expanded => Ok(Latest::New),
            (false, true) if was_expanded => Ok(Latest::Old),
            _ => Err(self.error(&place.paths.old, problem)),
        }
    }

    /// What the rules make of a value in the old field.
    fn new_from(&self, place: &Place, old: &Value, object: &Value) -> Option<Value> {
        let mut trial = object.clone();
        for other in self.moves.places(object) {
            if other.read(Side::Old, object).is_some() || other == *place {
                other.vacate(Side::New, &mut trial);
            }
        }
        place.write(Side::Old, old, &mut trial)?;
        self.transform().apply_rules(&mut trial).ok()?;
        if self.moves.is_conditional(place) {
            place.read(Side::New, &trial)?;
        }
        self.defaults.apply(&mut trial);
        place.read(Side::New, &trial)
    }

    /// A value for the old field of which the rules make what the new field holds. `outdated` gives its type.
    fn old_from(&self, place: &Place, outdated: &Known, object: &Value) -> Option<Value> {
        let new = place.read(Side::New, object)?;
        let mut moved_back = object.clone();
        Transform { rules: &inverse_moves(self.moves.rules), schema: self.moves.schema }
            .apply_rules(&mut moved_back)
            .ok()?;
        let plain = place.read(Side::Old, &moved_back)?;
        let mut candidates = Vec::new();
        for rule in self.moves.rules {
            if let Verb::Map { path, values, .. } = rule
                && (path.contains(&place.paths.old) || path.contains(&place.paths.new))
            {
                candidates
                    .extend(values.iter().filter(|(_, mapped)| **mapped == plain).map(|(key, _)| key.as_str().into()));
            }
        }
        candidates.push(plain);
        let old_type = outdated.value().and_then(Type::of).and_then(ScalarType::of);
        let in_old_type = |value: Value| match old_type {
            Some(to) => convert(&value, to).ok(),
            None => Some(value),
        };
        candidates
            .into_iter()
            .filter_map(in_old_type)
            .find(|old| self.new_from(place, old, object).as_ref() == Some(&new))
    }

    /// Returns the places at which the outgoing field could not be given the latest value.
    fn put_outgoing_fields_back(&self, resolved: &[Resolved], single: &Value, object: &mut Value) -> BTreeSet<PlaceId> {
        let side = self.outgoing();
        let contracted = object.clone();
        let mut outdated = BTreeSet::new();
        for Resolved { place, outgoing, .. } in resolved.iter().filter(|one| one.place.can_stay(side)) {
            let value = match outgoing {
                Outgoing::Nothing => None,
                Outgoing::Latest(value) => Some(value.clone()),
                Outgoing::Outdated { value, is_present } => {
                    let latest = match side {
                        Side::Old => self.old_from(place, value, &contracted),
                        Side::New => {
                            place.read(Side::Old, &contracted).and_then(|old| self.new_from(place, &old, &contracted))
                        }
                    };
                    if latest.is_none() && *is_present {
                        outdated.insert(place.id());
                        value.value().cloned()
                    } else {
                        latest
                    }
                }
            };
            if let Some(value) = value {
                place.write(side, &value, object);
            }
        }
        if self.undo.is_none() {
            self.put_dropped_fields_back(single, object);
        }
        outdated
    }

    /// The old operator still reads the fields that a `drop` rule gives up.
    fn put_dropped_fields_back(&self, original: &Value, object: &mut Value) {
        for rule in self.moves.rules {
            let Verb::Drop { path, .. } = rule else { continue };
            for place in path.expand(original).into_iter().filter(|place| place.name().is_some()) {
                if let (None, Some(value)) = (place.get(object), place.get(original))
                    && let Some(slot) = slot(&place, object)
                {
                    *slot = value.clone();
                }
            }
        }
    }

    fn record_of(&self, object: &Value, without_defaults: &Value, outdated: &BTreeSet<PlaceId>) -> MoveRecord {
        let outgoing = self.outgoing();
        let mut values = BTreeMap::new();
        for place in self.moves.places(object) {
            let mut known = Sides::from_fn(|side| place.read(side, object).map(Known::Value));
            if place.read(outgoing, without_defaults).is_none() {
                known[outgoing] = None;
            }
            let latest = match (&known.old, &known.new) {
                _ if outdated.contains(&place.id()) => Latest::only(outgoing.other()),
                (Some(_), None) => Latest::Old,
                (None, Some(_)) => Latest::New,
                _ => Latest::Both,
            };
            values.insert(place.id(), Tracked::new(known, latest));
        }
        MoveRecord { values, ..MoveRecord::default() }
    }

    /// An object that has had a record keeps one, even an empty one, which shows that its values went on purpose.
    fn store(&self, mut record: MoveRecord, before: &Value, after: &mut Value) {
        if !record.has_values() && MoveRecord::text_on(before).is_none() {
            return;
        }
        // A new generation alone is no reason to write the object.
        record.generation = MoveRecord::stored_on(before, &self.moves).generation;
        record.store_on(after, &self.moves);
        if after != before {
            let keys = [&*after, before].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
            let raises_generation =
                keys.filter(|key| *key != "metadata" && *key != "status").any(|key| after[key] != before[key]);
            record.generation = before["metadata"]["generation"].as_i64().map(|now| now + i64::from(raises_generation));
            record.store_on(after, &self.moves);
        }
    }

    fn error(&self, path: &FieldPath, problem: Problem) -> RuleError {
        let is_its_move =
            |rule: &Verb| matches!(rule, Verb::Move { from, to, .. } if from.touches(path) || to.touches(path));
        RuleError {
            rule: self.moves.rules.iter().position(is_its_move).unwrap_or_default(),
            path: path.clone(),
            problem,
        }
    }
}

fn take_default_as_edit(tracked: &mut Tracked, place: &Place, object: &Value) {
    for side in Side::BOTH {
        if !tracked.is_present[side]
            && tracked.known[side].is_some()
            && let Some(default) = place.read(side, object)
        {
            tracked.known[side] = Some(Known::Value(default));
            tracked.is_present[side] = true;
            tracked.latest = Latest::only(side);
        }
    }
}
