//! The annotation in which a [`MoveRecord`] is stored on its object.
//!
//! A typed client keeps annotations, so the record survives its updates, and any machine can resume the run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::fields::{Moves, Side, Sides};
use super::record::{Known, Latest, MoveRecord, Tracked};
use crate::crd::{FieldPath, object};
use crate::json::{Value, json};
use crate::rules::elements::ElementId;

const RECORD_ANNOTATION: &str = "crdplan.io/expanded-v2";
/// The first format: for each path of a move, the hashes of its values in document order.
const HASHES_ANNOTATION: &str = "crdplan.io/expanded-v1";
/// All annotations of an object share 256 KiB. Above this size, long values are stored as hashes.
const MAX_BYTES_WITH_VALUES: usize = 16 * 1024;
const SHORT_VALUE_BYTES: usize = 16;

#[derive(Serialize, Deserialize)]
struct Stored {
    generation: Option<i64>,
    contracted: bool,
    /// By the old path of each move.
    moves: BTreeMap<FieldPath, Vec<StoredValue>>,
}

/// The element, the field with the latest value, the old field and the new field. Lists can be long, so it is a tuple.
#[derive(Serialize, Deserialize)]
struct StoredValue(Vec<ElementId>, Latest, Option<Known>, Option<Known>);

impl MoveRecord {
    /// The text of the object's record, in whichever format it has one.
    pub fn text_on(object: &Value) -> Option<&str> {
        object::annotation(object, RECORD_ANNOTATION).or(object::annotation(object, HASHES_ANNOTATION))
    }

    pub fn remove_from(object: &mut Value) {
        object::remove_annotation(object, RECORD_ANNOTATION);
        object::remove_annotation(object, HASHES_ANNOTATION);
    }

    /// The record as it was stored. It is empty if the object has none, or one that cannot be parsed. `backup` is the
    /// record of the object's backup, which gives the first format the values and elements that it lacks.
    pub fn stored_on(object: &Value, moves: &Moves<'_>, backup: Option<&Self>) -> Self {
        if let Some(text) = object::annotation(object, RECORD_ANNOTATION) {
            return serde_json::from_str(text).map(|stored| Self::from_stored(stored, moves)).unwrap_or_default();
        }
        let hashes = object::annotation(object, HASHES_ANNOTATION).and_then(|text| serde_json::from_str(text).ok());
        hashes.map(|hashes| Self::from_hashes(&hashes, moves, backup)).unwrap_or_default()
    }

    fn from_stored(mut stored: Stored, moves: &Moves<'_>) -> Self {
        let mut record = Self { generation: stored.generation, is_contracted: stored.contracted, ..Self::default() };
        for (which, paths) in moves.paths.iter().enumerate() {
            for StoredValue(element, latest, old, new) in stored.moves.remove(&paths.old).unwrap_or_default() {
                record.values.insert((which, element), Tracked::new(Sides { old, new }, latest));
            }
        }
        record
    }

    fn from_hashes(hashes: &BTreeMap<FieldPath, Vec<String>>, moves: &Moves<'_>, backup: Option<&Self>) -> Self {
        let mut record = Self::default();
        for (which, paths) in moves.paths.iter().enumerate() {
            let (Some(old), Some(new)) = (hashes.get(&paths.old), hashes.get(&paths.new)) else { continue };
            let saved: Vec<_> =
                backup.iter().flat_map(|backup| &backup.values).filter(|((own, _), _)| *own == which).collect();
            let mut saved_hashes: Vec<_> =
                saved.iter().filter_map(|(_, saved)| saved.known.old.as_ref()).map(Known::hash).collect();
            let mut stored_hashes = old.clone();
            saved_hashes.sort();
            stored_hashes.sort();
            if saved_hashes == stored_hashes {
                record.values.extend(saved.into_iter().map(|(id, saved)| (id.clone(), saved.clone())));
                continue;
            }
            for (position, (old, new)) in old.iter().zip(new).enumerate() {
                let known = Sides { old: Some(Known::Hash(old.clone())), new: Some(Known::Hash(new.clone())) };
                // No element has this id, so the value is recognised as that of an edited element is: by its hashes.
                let unknown_element = ElementId::Content(format!("{position:08}"));
                let element = paths.old.0.iter().any(|segment| segment.is_wildcard()).then_some(unknown_element);
                record.values.insert((which, Vec::from_iter(element)), Tracked::new(known, Latest::Both));
            }
        }
        record
    }

    pub(super) fn store_on(&self, object: &mut Value, moves: &Moves<'_>) {
        let mut text = self.to_text(moves, Known::clone);
        if text.len() > MAX_BYTES_WITH_VALUES {
            text = self.to_text(moves, |known| match known.value() {
                Some(value) if value.to_string().len() > SHORT_VALUE_BYTES => Known::Hash(known.hash()),
                _ => known.clone(),
            });
        }
        object["metadata"]["annotations"][RECORD_ANNOTATION] = text.into();
    }

    fn to_text(&self, moves: &Moves<'_>, stored_form: impl Fn(&Known) -> Known) -> String {
        let mut stored = Stored { generation: self.generation, contracted: self.is_contracted, moves: BTreeMap::new() };
        for ((which, element), tracked) in &self.values {
            // An element without a value is worth noting only to tell it from an edited one that has lost its value.
            if tracked.has_value() || element.iter().any(|id| matches!(id, ElementId::Content(_))) {
                let [old, new] = Side::BOTH.map(|side| tracked.known[side].as_ref().map(&stored_form));
                let values = stored.moves.entry(moves.paths[*which].old.clone()).or_default();
                values.push(StoredValue(element.clone(), tracked.latest, old, new));
            }
        }
        json!(stored).to_string()
    }
}
