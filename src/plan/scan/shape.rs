//! Recognises objects that pruning and defaulting treat alike.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::crd::object;
use crate::json::Value;

/// A hash of an object's `apiVersion` and kind, and of the keys and types outside its metadata.
pub fn of_object(object: &Value) -> u64 {
    let content = object.as_object().into_iter().flatten().filter(|(key, _)| *key != "metadata");
    content.fold(0, |hash, (key, child)| {
        let type_meta = if object::is_resource_field(key) { child.as_str() } else { None };
        FixedState::default().hash_one((hash, key, of_value(child), type_meta))
    })
}

fn of_value(value: &Value) -> u64 {
    let hasher = FixedState::default();
    match value {
        Value::Object(fields) => {
            fields.iter().fold(1, |hash, (key, child)| hasher.hash_one((hash, key, of_value(child))))
        }
        Value::Array(items) => items.iter().fold(2, |hash, item| hasher.hash_one((hash, of_value(item)))),
        other => hasher.hash_one(std::mem::discriminant(other)),
    }
}
