//! Keeps a computed field in step with the fields that it replaces, for as long as an object has both.
//!
//! A `set` acts only where its field is absent. On its own it would keep the value that it computed first, and the `drop`
//! of the old field would then erase a client's edit. So the record notes the dropped fields and the computed ones, and
//! an edit of a dropped field has the rules compute again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::fields::Moves;
use super::known::{Known, Removal, is_zero};
use crate::crd::FieldPath;
use crate::json::Value;
use crate::rules::elements::{ElementId, short_hash};
use crate::rules::places::slot;
use crate::rules::{Problem, RuleError, Transform};
use crate::simulate::Defaults;

/// A rule's path, and the element that the field is in.
type FieldId = (FieldPath, Vec<ElementId>);

/// The last value that a field was seen to hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Noted {
    value: Known,
    #[serde(rename = "present")]
    is_present: bool,
    /// For a computed field, the hash of what the rules gave for it. A client's own value differs from that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    computed: Option<String>,
    #[serde(skip)]
    removal: Option<Removal>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct ComputedFields {
    dropped: BTreeMap<FieldId, Noted>,
    computed: BTreeMap<FieldId, Noted>,
    is_dropped_field_edited: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct StoredFields(Vec<(FieldId, Noted)>, Vec<(FieldId, Noted)>);

/// What the rules give for each computed field that they give anything for.
pub(super) type Results = BTreeMap<FieldId, Value>;

/// Each place of these paths in an object, with its concrete path.
fn places(paths: &[FieldPath], moves: &Moves<'_>, object: &Value) -> Vec<(FieldId, FieldPath)> {
    let of_path = |path: &FieldPath| {
        let found = moves.places_of(path, object).into_iter();
        found.map(|(concrete, element)| ((path.clone(), element), concrete)).collect::<Vec<_>>()
    };
    paths.iter().flat_map(of_path).collect()
}

fn read<'v>(path: &FieldPath, object: &'v Value) -> Option<&'v Value> {
    path.get(object).filter(|value| !value.is_null())
}

impl ComputedFields {
    pub fn from_stored(StoredFields(dropped, computed): StoredFields) -> Self {
        Self {
            dropped: dropped.into_iter().collect(),
            computed: computed.into_iter().collect(),
            is_dropped_field_edited: false,
        }
    }

    pub fn to_stored(&self, stored_form: &impl Fn(&Known) -> Known) -> StoredFields {
        let [dropped, computed] = [&self.dropped, &self.computed].map(|fields| {
            let stored = |(id, noted): (&FieldId, &Noted)| {
                (id.clone(), Noted { value: stored_form(&noted.value), ..noted.clone() })
            };
            fields.iter().map(stored).collect()
        });
        StoredFields(dropped, computed)
    }

    pub fn has_values(&self) -> bool {
        !self.computed.is_empty() || !self.dropped.is_empty()
    }

    pub fn lacks_a_field(&self) -> bool {
        self.computed.values().any(|noted| !noted.is_present)
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        self.computed == other.computed && self.dropped == other.dropped
    }

    pub fn observe(&mut self, moves: &Moves<'_>, object: &Value, is_contracted: bool) {
        let mut earlier = std::mem::take(&mut self.dropped);
        let mut has_dropped_field_gone = false;
        for (id, path) in places(&moves.dropped, moves, object) {
            let (before, now) = (earlier.remove(&id), read(&path, object));
            self.is_dropped_field_edited |= now.is_some_and(|now| !before.as_ref().is_some_and(|it| it.value.is(now)));
            has_dropped_field_gone |= now.is_none() && before.as_ref().is_some_and(|it| it.is_present);
            self.dropped.extend(Noted::after(before, now).map(|noted| (id, noted)));
        }

        let mut earlier = std::mem::take(&mut self.computed);
        let places = places(&moves.computed, moves, object);
        let known: Vec<_> = places.iter().map(|(id, _)| earlier.remove(id)).collect();
        for ((id, path), before) in places.into_iter().zip(known) {
            let now = read(&path, object);
            // In a list without keys, an element that was edited has another id. Its computed value still tells it.
            let is_same =
                |(own, _): &FieldId, noted: &mut Noted| *own == id.0 && now.is_some_and(|now| noted.value.is(now));
            let before = before.or_else(|| earlier.extract_if(.., is_same).next().map(|(_, noted)| noted));
            let has_gone = now.is_none() && before.as_ref().is_some_and(|it| it.is_present && !is_zero(&it.value));
            let Some(mut noted) = Noted::after(before, now) else { continue };
            // A typed client drops either the old or the new fields, and never both.
            if has_gone && (is_contracted || has_dropped_field_gone) {
                noted.removal = Some(if is_contracted { Removal::OfOnlyField } else { Removal::OfBothFields });
            }
            self.computed.insert(id, noted);
        }
    }

    /// Gives each computed field its latest value. `is_removal_accepted` fails if a removal needs a decision.
    /// Returns what the rules give for the fields, and the paths at which a value was put back.
    pub fn bring_up_to_date(
        &self,
        object: &mut Value,
        (moves, defaults): (&Moves<'_>, &Defaults),
        is_removal_accepted: impl Fn(Removal) -> Result<bool, Problem>,
    ) -> Result<(Results, Vec<FieldPath>), RuleError> {
        let mut restored = Vec::new();
        let results = self.compute(object, moves, defaults);
        let is_any_noted = self.computed.values().any(|noted| noted.computed.is_some());
        let computes_again = self.is_dropped_field_edited && is_any_noted;
        let results = if computes_again { results? } else { results.unwrap_or_default() };
        for (id, path) in places(&moves.computed, moves, object) {
            let Some(noted) = self.computed.get(&id) else { continue };
            let failed = |problem| RuleError { rule: moves.position_of_rule_for(&id.0), path: path.clone(), problem };
            if noted.removal.map_or(Ok(false), &is_removal_accepted).map_err(failed)? {
                continue;
            }
            let result = results.get(&id).unwrap_or(&Value::Null);
            let has_new_result =
                computes_again && noted.computed.as_ref().is_some_and(|hash| *hash != short_hash(result));
            let value = match noted.value.value() {
                _ if has_new_result && noted.computed == Some(noted.value.hash()) => result,
                _ if has_new_result && !result.is_null() && !noted.value.is(result) => {
                    return Err(failed(Problem::BothEdited));
                }
                _ if noted.is_present => continue,
                Some(value) => value,
                None if noted.value.is(result) => result,
                None if is_removal_accepted(Removal::OfBothFields) == Ok(true) => continue,
                None => return Err(failed(Problem::ValueUnknown)),
            };
            if value.is_null() {
                path.remove(object);
            } else {
                *slot(&path, object).ok_or_else(|| failed(Problem::Blocked))? = value.clone();
                restored.extend((!noted.is_present).then_some(path));
            }
        }
        Ok((results, restored))
    }

    /// What the rules would give if the object had no computed field, and all the dropped fields that it was seen with.
    fn compute(&self, object: &Value, moves: &Moves<'_>, defaults: &Defaults) -> Result<Results, RuleError> {
        if moves.computed.is_empty() {
            return Ok(Results::new());
        }
        let mut trial = object.clone();
        for (id, path) in places(&moves.dropped, moves, object) {
            let Some(noted) = self.dropped.get(&id).filter(|noted| !noted.is_present) else { continue };
            let failed = |problem| RuleError { rule: moves.position_of_rule_for(&id.0), path: path.clone(), problem };
            let value = noted.value.value().ok_or_else(|| failed(Problem::ValueUnknown))?;
            *slot(&path, &mut trial).ok_or_else(|| failed(Problem::Blocked))? = value.clone();
        }
        for (_, path) in places(&moves.computed, moves, object) {
            path.remove(&mut trial);
        }
        Transform { rules: moves.rules, schema: moves.schema }.apply_rules(&mut trial)?;
        defaults.apply(&mut trial);
        let found = places(&moves.computed, moves, &trial).into_iter();
        Ok(found.filter_map(|(id, path)| Some((id, read(&path, &trial)?.clone()))).collect())
    }

    /// The note for an object that is about to be written. It keeps the dropped values that the object no longer has.
    pub fn noted_for(&self, object: &Value, moves: &Moves<'_>, results: &Results) -> Self {
        let mut next = Self { dropped: self.dropped.clone(), ..Self::default() };
        next.observe(moves, object, false);
        for (id, noted) in &mut next.computed {
            noted.computed = Some(short_hash(results.get(id).unwrap_or(&Value::Null)));
        }
        next
    }
}

impl Noted {
    fn after(before: Option<Self>, now: Option<&Value>) -> Option<Self> {
        let Some(now) = now else { return before.map(|before| Self { is_present: false, ..before }) };
        let computed = before.and_then(|before| before.computed);
        Some(Self { value: Known::Value(now.clone()), is_present: true, computed, removal: None })
    }
}
