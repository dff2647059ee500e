//! Brings the annotations that earlier releases left on objects into today's form. Only the object in memory changes.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::crd::{FieldPath, Segment, object};
use crate::json::{Value, json};
use crate::rules::copy::{CONTENT, LAST_WRITE};
use crate::rules::moves::{MoveRecord, Moves};

/// The JSON of today's record, in the clear.
const RECORD_V2: &str = "crdplan.io/expanded-v2";
/// For each path of a move, the hashes of its values in document order.
const RECORD_V1: &str = "crdplan.io/expanded-v1";

/// The object with its own move record in today's format, or else with none. A record that does not open was copied from
/// another object, or belongs to a run that has been forgotten.
///
/// `saved` gives the record of the object as it was before the run, which has the values and elements that the first
/// format lacks.
pub fn with_own_move_record<'v>(
    object: &'v Value,
    moves: &Moves<'_>,
    saved: impl FnOnce() -> Option<MoveRecord>,
) -> Cow<'v, Value> {
    if moves.is_empty() || !MoveRecord::is_on(object) || MoveRecord::open(object, moves).is_some() {
        return Cow::Borrowed(object);
    }
    let parsed = |key| serde_json::from_str::<Value>(object::annotation(object, key)?).ok();
    let from_hashes = || Some(from_hashes(&parsed(RECORD_V1)?.decode().ok()?, moves, saved()));
    let record = parsed(RECORD_V2).or_else(from_hashes).and_then(|json| MoveRecord::from_json(&json, moves));
    let mut upgraded = object.clone();
    MoveRecord::remove_from(&mut upgraded);
    if let Some(record) = record {
        record.store_on(&mut upgraded, moves);
    }
    Cow::Owned(upgraded)
}

fn from_hashes(hashes: &BTreeMap<FieldPath, Vec<String>>, moves: &Moves<'_>, saved: Option<MoveRecord>) -> Value {
    let mut entries = json!({});
    let saved_json = saved.as_ref().map(|saved| saved.to_json(moves)).unwrap_or_default();
    for (old_path, new_path) in moves.paths() {
        let (Some(old), Some(new)) = (hashes.get(old_path), hashes.get(new_path)) else { continue };
        let key = old_path.to_string();
        let mut sorted = old.clone();
        sorted.sort();
        if saved.as_ref().is_some_and(|saved| saved.sorted_hashes_at(old_path, moves) == sorted) {
            entries[&key] = saved_json["moves"].get(&key).cloned().unwrap_or(json!([]));
            continue;
        }
        let entry = |(position, (old, new))| {
            // No element has this id, so the value is recognised as that of an edited element is: by its hashes.
            let element = old_path.0.iter().any(Segment::is_wildcard).then(|| json!({"c": format!("{position:08}")}));
            json!([Vec::from_iter(element), "both", {"h": old}, {"h": new}])
        };
        entries[&key] = old.iter().zip(new).enumerate().map(entry).collect();
    }
    json!({"generation": null, "contracted": false, "moves": entries})
}

/// The first release did not note its writes to a copy. Such a copy is taken to be as it was created.
pub fn upgrade_copy(object: &mut Value) {
    if let (Some(content), None) = (object::annotation(object, CONTENT), object::annotation(object, LAST_WRITE)) {
        object["metadata"]["annotations"][LAST_WRITE] = json!({"generation": 1, "content": content}).to_string().into();
    }
}

#[test]
fn a_record_in_the_clear_is_sealed_and_one_from_another_object_is_dropped() {
    use crate::rules::RunKey;

    let rules: Vec<_> = json!([{"move": {"from": "spec.a", "to": "spec.b"}}]).decode().unwrap();
    let (schema, keys) = (Default::default(), [RunKey::random()]);
    let moves = Moves::new(&rules, &schema).with_keys(&keys);
    let clear =
        r#"{"contracted":false,"generation":2,"moves":{"spec.a":[[[],"both",{"v":"hunter2"},{"v":"hunter2"}]]}}"#;
    let object = json!({"metadata": {"uid": "u", "annotations": {RECORD_V2: clear}}});
    let mut upgraded = with_own_move_record(&object, &moves, || None).into_owned();
    assert!(!upgraded.to_string().contains("hunter2"));
    assert_eq!(MoveRecord::open(&upgraded, &moves).unwrap().to_json(&moves).to_string(), clear);
    upgraded["metadata"]["uid"] = "child".into();
    assert!(!MoveRecord::is_on(&with_own_move_record(&upgraded, &moves, || None)));
}
