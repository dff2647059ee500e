//! What is known of an object's moved values, from its annotation and from the revisions since.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::computed::ComputedFields;
use super::fields::{Moves, Place, Side, Sides};
use super::known::{Known, Removal, is_zero};
use crate::crd::FieldPath;
use crate::crd::object::managed_fields;
use crate::json::Value;
use crate::rules::elements::ElementId;

/// Which field has the value that a client wrote last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Latest {
    Both,
    Old,
    New,
    /// One write changed both fields.
    BothEdited,
    /// Both fields had a value when the object was first seen, and they differ.
    Unknown,
}

impl Latest {
    pub fn only(side: Side) -> Self {
        match side {
            Side::Old => Self::Old,
            Side::New => Self::New,
        }
    }

    fn is_undecided(self) -> bool {
        matches!(self, Self::BothEdited | Self::Unknown)
    }

    pub fn includes(self, side: Side) -> bool {
        self != Self::only(side.other())
    }
}

/// What is known of the value at one [`Place`].
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Tracked {
    pub known: Sides<Option<Known>>,
    /// Whether the field had that value in the last revision that was observed.
    pub is_present: Sides<bool>,
    pub latest: Latest,
    pub removal: Option<Removal>,
}

impl Tracked {
    pub fn new(known: Sides<Option<Known>>, latest: Latest) -> Self {
        Self { is_present: Sides::from_fn(|side| known[side].is_some()), known, latest, removal: None }
    }

    pub fn has_value(&self) -> bool {
        self.known.old.is_some() || self.known.new.is_some()
    }

    fn lacks_a_field(&self) -> bool {
        Side::BOTH.iter().any(|&side| self.known[side].is_some() && !self.is_present[side])
    }

    /// Whether the latest value is in neither field.
    pub fn is_gone(&self) -> bool {
        self.has_value() && !Side::BOTH.iter().any(|&side| self.is_present[side] && self.latest.includes(side))
    }
}

/// How one field of a revision compares with what was known of it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    Same,
    Edited,
    /// The field is absent, or holds a default that replaces nothing of value.
    Absent,
    ReplacedByDefault,
}

/// A move, as an index into [`Moves::paths`], and the element that it is in.
pub(super) type PlaceId = (usize, Vec<ElementId>);

#[derive(Clone, Debug, Default)]
pub struct MoveRecord {
    pub(super) values: BTreeMap<PlaceId, Tracked>,
    pub(super) computed: ComputedFields,
    /// A move that had a value in a list element which can no longer be recognised.
    pub(super) unmatched: Option<FieldPath>,
    /// The object's `metadata.generation` when the record was stored.
    pub(super) generation: Option<i64>,
    /// Whether only one field of each move was left when the record was stored.
    pub(super) is_contracted: bool,
}

impl Place {
    pub(super) fn id(&self) -> PlaceId {
        (self.which, self.element.clone())
    }
}

impl MoveRecord {
    /// Whether both records say the same of each value.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let ours = self.values.iter().filter(|(_, tracked)| tracked.has_value());
        let theirs = other.values.iter().filter(|(_, tracked)| tracked.has_value());
        ours.eq(theirs) && self.unmatched == other.unmatched && self.computed.agrees_with(&other.computed)
    }

    pub fn has_values(&self) -> bool {
        self.values.values().any(Tracked::has_value) || self.computed.has_values()
    }

    /// Whether a field that had a value no longer has it.
    pub fn lacks_a_field(&self) -> bool {
        self.values.values().any(Tracked::lacks_a_field) || self.unmatched.is_some() || self.computed.lacks_a_field()
    }

    /// Whether the two fields of a move differ, and it is not known which a client wrote last.
    pub fn has_undecided_values(&self) -> bool {
        self.values.values().any(|tracked| tracked.latest.is_undecided())
    }

    pub fn generation(&self) -> Option<i64> {
        self.generation
    }

    /// The record after the next revision of the object.
    pub fn observe(mut self, moves: &Moves<'_>, object: &Value) -> Self {
        self.computed.observe(moves, object, self.is_contracted);
        let places = moves.places(object);
        let earlier: Vec<_> = places.iter().map(|place| self.values.remove(&place.id())).collect();
        // What is left belonged to elements that were removed, or, in a list without keys, edited.
        let mut orphans = Vec::new();
        for ((which, element), tracked) in std::mem::take(&mut self.values) {
            if tracked.has_value() && element.iter().any(|id| matches!(id, ElementId::Content(_))) {
                orphans.push((which, tracked));
            }
        }
        let mut empty_newcomers = Vec::new();
        for (place, earlier) in places.iter().zip(earlier) {
            let field = Field { moves, place, object, seen: Sides::from_fn(|side| place.read(side, object)) };
            if earlier.is_none() && field.seen == Sides::default() {
                empty_newcomers.push(place);
            }
            let earlier = earlier.or_else(|| take_orphan(&mut orphans, place.which, &field.seen));
            let tracked = match earlier.filter(Tracked::has_value) {
                Some(earlier) => field.after(earlier, self.is_contracted),
                None => field.first_seen(),
            };
            self.values.insert(place.id(), tracked);
        }
        if let Some(place) = empty_newcomers.iter().find(|place| orphans.iter().any(|(which, _)| *which == place.which))
        {
            self.unmatched = Some(moves.paths[place.which].old.clone());
        }
        self
    }

    /// Removes each field that this stored record shows to be outdated, with the latest value in the other field.
    /// A mutating admission webhook can fill such a field in again at every write.
    pub fn remove_outdated_fields(self, moves: &Moves<'_>, object: &mut Value) {
        let record = self.observe(moves, object);
        for place in moves.places(object).iter().rev() {
            let Some(tracked) = record.values.get(&place.id()).filter(|tracked| tracked.removal.is_none()) else {
                continue;
            };
            for side in Side::BOTH {
                if tracked.latest == Latest::only(side) && tracked.is_present[side] {
                    place.remove(side.other(), object);
                }
            }
        }
    }

    /// The hashes of the values that a move's old field had.
    pub fn sorted_hashes_at(&self, old: &FieldPath, moves: &Moves<'_>) -> Vec<String> {
        let of_move = self.values.iter().filter(|((which, _), _)| moves.paths[*which].old == *old);
        let mut hashes: Vec<_> =
            of_move.filter_map(|(_, tracked)| tracked.known.old.as_ref()).map(Known::hash).collect();
        hashes.sort();
        hashes
    }

    /// Takes the values that this record knows only by their hash from the record of the object's backup.
    pub fn take_values_from(&mut self, backup: &Self) {
        for (id, tracked) in &mut self.values {
            let Some(saved) = backup.values.get(id) else { continue };
            for side in Side::BOTH {
                if tracked.known[side] == saved.known[side] {
                    tracked.known[side] = saved.known[side].clone();
                }
            }
        }
    }

    /// Takes over what `other` knows of each place at which this record knows no value.
    pub fn add_unknown_values_of(&mut self, other: Self) {
        for (id, tracked) in other.values.into_iter().filter(|(_, tracked)| tracked.has_value()) {
            if !self.values.get(&id).is_some_and(Tracked::has_value) {
                self.values.insert(id, tracked);
            }
        }
    }

    /// For an object without an annotation: a value that its backup has and it lacks counts as removed.
    pub fn expect_values_of(&mut self, backup: &Self) {
        for (id, tracked) in &mut self.values {
            let Some(saved) = backup.values.get(id).filter(|saved| saved.has_value()) else { continue };
            if !tracked.has_value() {
                *tracked = Tracked { is_present: Sides::default(), ..saved.clone() };
            }
            if tracked.is_gone() {
                tracked.removal.get_or_insert(Removal::OfOnlyField);
            }
        }
    }

    /// The first move for which a client could have written a value, and a typed client dropped it, in revisions
    /// that were not observed. `may_have_changed` says whether such revisions can have touched a path.
    pub fn could_hide_a_write(
        &self,
        moves: &Moves<'_>,
        scope: Unseen,
        may_have_changed: impl Fn(&FieldPath) -> bool,
    ) -> Option<FieldPath> {
        let is_suspect = |tracked: &Tracked| match scope {
            Unseen::AnyValue => tracked.lacks_a_field() || !(tracked.is_present.old && tracked.is_present.new),
            Unseen::RecordedValues => tracked.lacks_a_field(),
        };
        let suspects = self.values.iter().filter(|(_, tracked)| is_suspect(tracked));
        let mut paths = suspects.map(|((which, _), _)| &moves.paths[*which]);
        paths.find(|paths| may_have_changed(&paths.old) || may_have_changed(&paths.new)).map(|paths| paths.old.clone())
    }
}

/// Which unobserved writes to allow for.
#[derive(Clone, Copy)]
pub enum Unseen {
    /// Also a value that came and went entirely.
    AnyValue,
    RecordedValues,
}

/// The orphan that the values of an unrecognised element belong to, if only one kind of orphan fits them.
fn take_orphan(orphans: &mut Vec<(usize, Tracked)>, which: usize, seen: &Sides<Option<Value>>) -> Option<Tracked> {
    let same_fields = |tracked: &Tracked| {
        Sides::from_fn(
            |side| matches!((&tracked.known[side], &seen[side]), (Some(known), Some(seen)) if known.is(seen)),
        )
    };
    let candidates: Vec<_> = (orphans.iter().enumerate())
        .filter(|(_, (own, _))| *own == which)
        .map(|(position, (_, tracked))| (position, same_fields(tracked)))
        .filter(|(_, same)| same.old || same.new)
        .collect();
    let exact = candidates.iter().find(|(_, same)| same.old && same.new);
    let unanimous = candidates.first().filter(|(_, first)| candidates.iter().all(|(_, same)| same == first));
    let (position, _) = exact.or(unanimous)?;
    Some(orphans.remove(*position).1)
}

/// The two fields of one place, in one revision.
struct Field<'a> {
    moves: &'a Moves<'a>,
    place: &'a Place,
    object: &'a Value,
    seen: Sides<Option<Value>>,
}

impl Field<'_> {
    fn is_schema_default(&self, side: Side) -> bool {
        self.seen[side].as_ref().is_some_and(|value| self.moves.is_default(self.place, side, value))
    }

    /// The server records field managers before mutating admission, so what a webhook fills in has none.
    fn has_no_manager(&self, side: Side) -> bool {
        managed_fields::is_unmanaged(self.object, self.moves.schema, &self.place.paths[side])
    }

    fn first_seen(&self) -> Tracked {
        let mut known = Sides::from_fn(|side| self.seen[side].clone().map(Known::Value));
        let latest = match (&self.seen.old, &self.seen.new) {
            (Some(_), None) => Latest::Old,
            (None, Some(_)) => Latest::New,
            (old, new) if old == new => Latest::Both,
            _ if self.is_schema_default(Side::Old) => Latest::New,
            _ if self.is_schema_default(Side::New) => Latest::Old,
            _ => Latest::Unknown,
        };
        for side in Side::BOTH {
            if !latest.includes(side) {
                known[side] = None;
            }
        }
        Tracked::new(known, latest)
    }

    fn change(&self, earlier: &Tracked, side: Side) -> Change {
        let Some(seen) = &self.seen[side] else { return Change::Absent };
        let held_latest_value = earlier.known[side].is_some() && earlier.latest.includes(side);
        let is_same = earlier.known[side].as_ref().is_some_and(|known| known.is(seen));
        if is_same && (held_latest_value || earlier.is_present[side]) {
            return Change::Same;
        }
        match (self.is_schema_default(side) || self.has_no_manager(side), held_latest_value) {
            (false, _) => Change::Edited,
            (true, true) => Change::ReplacedByDefault,
            (true, false) => Change::Absent,
        }
    }

    fn after(&self, earlier: Tracked, is_contracted: bool) -> Tracked {
        let change = Sides::from_fn(|side| self.change(&earlier, side));
        let mut next = earlier.clone();
        for side in Side::BOTH {
            next.is_present[side] = matches!(change[side], Change::Same | Change::Edited);
            if next.is_present[side] {
                next.known[side] = self.seen[side].clone().map(Known::Value);
            }
        }
        let was_undecided = earlier.latest.is_undecided();
        next.latest = match (change.old, change.new) {
            (Change::Edited | Change::Same, Change::Edited | Change::Same) if self.seen.old == self.seen.new => {
                Latest::Both
            }
            (Change::Edited, Change::Edited) => Latest::BothEdited,
            (Change::Edited, _) => Latest::Old,
            (_, Change::Edited) => Latest::New,
            // Removing one of two conflicting values is how the user decides.
            (Change::Same, Change::Absent) if was_undecided => Latest::Old,
            (Change::Absent, Change::Same) if was_undecided => Latest::New,
            _ => earlier.latest,
        };
        let is_replaced = |side: Side| change[side] == Change::ReplacedByDefault && next.latest.includes(side);
        next.removal = if is_replaced(Side::Old) || is_replaced(Side::New) {
            Some(Removal::ReplacedByDefault)
        } else if next.is_present.old || next.is_present.new {
            None
        } else {
            removal_of(&earlier, is_contracted)
        };
        next
    }
}

/// How a value went that is now in neither field. None if that was an accident.
fn removal_of(earlier: &Tracked, is_contracted: bool) -> Option<Removal> {
    let is_zero = |side: Side| earlier.known[side].as_ref().is_some_and(is_zero);
    match (earlier.is_present.old, earlier.is_present.new) {
        (false, false) => earlier.removal,
        _ if is_contracted => Some(Removal::OfOnlyField),
        (true, true) if !is_zero(Side::Old) && !is_zero(Side::New) => Some(Removal::OfBothFields),
        // One typed client dropped the field that it does not know, and then another dropped the other.
        _ => None,
    }
}
