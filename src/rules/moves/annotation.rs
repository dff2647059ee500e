//! The annotation in which a [`MoveRecord`] is stored on its object.
//!
//! A typed client keeps annotations, so the record survives its updates, and any machine can resume the run.
//! It is sealed under the key of the run, and for the object's uid.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::computed::{ComputedFields, StoredFields};
use super::fields::{Moves, Side, Sides};
use super::known::Known;
use super::record::{Latest, MoveRecord, Tracked};
use crate::crd::{FieldPath, object};
use crate::json::{Value, json};
use crate::rules::RunKey;
use crate::rules::elements::ElementId;

const RECORD_ANNOTATION: &str = "crdplan.io/expanded-v3";
/// What the annotation's key starts with in every format.
const ANY_FORMAT: &str = "crdplan.io/expanded-v";
/// All annotations of an object share 256 KiB. Above this size, long values are stored as hashes.
const MAX_BYTES_WITH_VALUES: usize = 16 * 1024;
const SHORT_VALUE_BYTES: usize = 16;

#[derive(Serialize, Deserialize)]
struct Stored {
    generation: Option<i64>,
    contracted: bool,
    /// By the old path of each move.
    moves: BTreeMap<FieldPath, Vec<StoredValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    computed: Option<StoredFields>,
}

/// The element, the field with the latest value, the old field and the new field. Lists can be long, so it is a tuple.
#[derive(Serialize, Deserialize)]
struct StoredValue(Vec<ElementId>, Latest, Option<Known>, Option<Known>);

fn record_keys(object: &Value) -> impl Iterator<Item = &str> {
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    annotations.map(|(key, _)| key.as_str()).filter(|key| key.starts_with(ANY_FORMAT))
}

impl MoveRecord {
    /// Whether the object has a record in any format, whether or not it opens.
    pub fn is_on(object: &Value) -> bool {
        record_keys(object).next().is_some()
    }

    pub fn text_on(object: &Value) -> Option<&str> {
        object::annotation(object, RECORD_ANNOTATION)
    }

    pub fn remove_from(object: &mut Value) {
        for key in record_keys(object).map(str::to_owned).collect::<Vec<_>>() {
            object::remove_annotation(object, &key);
        }
    }

    /// The record as it was stored. It is empty if the object has none that opens.
    pub fn stored_on(object: &Value, moves: &Moves<'_>) -> Self {
        Self::open(object, moves).unwrap_or_default()
    }

    pub fn open(object: &Value, moves: &Moves<'_>) -> Option<Self> {
        let (text, uid) = (Self::text_on(object)?, object::meta(object, "uid"));
        let json = keys_of(moves).iter().find_map(|key| key.open(text, uid))?;
        Self::from_json(&crate::json::parse(&json).ok()?, moves)
    }

    pub fn from_json(json: &Value, moves: &Moves<'_>) -> Option<Self> {
        let mut stored: Stored = json.decode().ok()?;
        let computed = ComputedFields::from_stored(stored.computed.unwrap_or_default());
        let mut record =
            Self { generation: stored.generation, is_contracted: stored.contracted, computed, ..Self::default() };
        for (which, paths) in moves.paths.iter().enumerate() {
            for StoredValue(element, latest, old, new) in stored.moves.remove(&paths.old).unwrap_or_default() {
                record.values.insert((which, element), Tracked::new(Sides { old, new }, latest));
            }
        }
        Some(record)
    }

    pub fn store_on(&self, object: &mut Value, moves: &Moves<'_>) {
        let mut text = self.to_json(moves).to_string();
        if text.len() > MAX_BYTES_WITH_VALUES {
            let shortened = |known: &Known| match known.value() {
                Some(value) if value.to_string().len() > SHORT_VALUE_BYTES => Known::Hash(known.hash()),
                _ => known.clone(),
            };
            text = self.to_json_with(moves, shortened).to_string();
        }
        let sealed = keys_of(moves)[0].seal(&text, object::meta(object, "uid"));
        object["metadata"]["annotations"][RECORD_ANNOTATION] = sealed.into();
    }

    pub fn to_json(&self, moves: &Moves<'_>) -> Value {
        self.to_json_with(moves, Known::clone)
    }

    fn to_json_with(&self, moves: &Moves<'_>, stored_form: impl Fn(&Known) -> Known) -> Value {
        let computed = self.computed.has_values().then(|| self.computed.to_stored(&stored_form));
        let mut stored =
            Stored { generation: self.generation, contracted: self.is_contracted, moves: BTreeMap::new(), computed };
        for ((which, element), tracked) in &self.values {
            // An element without a value is worth noting only to tell it from an edited one that has lost its value.
            if tracked.has_value() || element.iter().any(|id| matches!(id, ElementId::Content(_))) {
                let [old, new] = Side::BOTH.map(|side| tracked.known[side].as_ref().map(&stored_form));
                let values = stored.moves.entry(moves.paths[*which].old.clone()).or_default();
                values.push(StoredValue(element.clone(), tracked.latest, old, new));
            }
        }
        json!(stored)
    }
}

fn keys_of<'a>(moves: &Moves<'a>) -> &'a [RunKey] {
    if moves.keys.is_empty() { &[RunKey::FOR_SIMULATION] } else { moves.keys }
}
