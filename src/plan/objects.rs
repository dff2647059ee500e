//! How objects reach the planner: in batches, each object once, with only some kept for the proof.

use std::hash::{BuildHasher, Hash, Hasher};

use anyhow::Result;
use foldhash::HashSet;
use foldhash::quality::FixedState;
use rayon::prelude::*;

use crate::crd::object;
use crate::json::Value;

pub trait Objects {
    /// Passes every object to `each`, and keeps those that it returns. Called once.
    fn scan(&mut self, each: &mut dyn FnMut(Vec<Value>) -> Vec<Value>) -> Result<()>;
    /// Passes the objects that were kept.
    fn rescan(&mut self, each: &mut dyn FnMut(Vec<Value>)) -> Result<()>;
}

/// Recognises an object that appears twice, at about ten bytes an object.
///
/// Dumps of two clusters, or of two days, can hold different objects of one name. Each of those counts.
pub struct Distinct {
    /// Many small sets grow one at a time, where one large set would briefly exist twice.
    shards: Vec<HashSet<u64>>,
}

impl Default for Distinct {
    fn default() -> Self {
        Self { shards: vec![HashSet::default(); 64] }
    }
}

impl Distinct {
    pub fn is_new(&mut self, object: &Value) -> bool {
        self.insert(fingerprint(object))
    }

    pub fn drop_repeats(&mut self, batch: &mut Vec<Value>) {
        let fingerprints: Vec<_> = batch.par_iter().map(fingerprint).collect();
        let mut fingerprints = fingerprints.into_iter();
        batch.retain(|_| self.insert(fingerprints.next().flatten()));
    }

    fn insert(&mut self, fingerprint: Option<u64>) -> bool {
        fingerprint.is_none_or(|hash| self.shards[(hash >> 58) as usize].insert(hash))
    }
}

/// A hash of everything in an object but the version that it was read through. An object without a name has none,
/// since two manifests with the same `generateName` are two objects.
fn fingerprint(object: &Value) -> Option<u64> {
    if object::name(object).is_empty() {
        return None;
    }
    // Fixed keys keep the plan reproducible.
    let mut content = FixedState::default().build_hasher();
    for (key, value) in object.as_object()? {
        if key != "apiVersion" {
            (key, value).hash(&mut content);
        }
    }
    // Names are users' text, so they go through a strong hash.
    let mut whole = std::hash::DefaultHasher::new();
    (object::group_version(object).0, object::kind(object), object::namespace(object), object::name(object))
        .hash(&mut whole);
    content.finish().hash(&mut whole);
    Some(whole.finish())
}

/// A hash of an object's keys and types. Pruning and defaulting treat objects of one shape alike.
pub fn shape(object: &Value) -> u64 {
    fn of(value: &Value) -> u64 {
        match value {
            Value::Object(fields) => {
                fields.iter().fold(1, |hash, (key, child)| FixedState::default().hash_one((hash, key, of(child))))
            }
            Value::Array(items) => items.iter().fold(2, |hash, item| FixedState::default().hash_one((hash, of(item)))),
            other => FixedState::default().hash_one(std::mem::discriminant(other)),
        }
    }
    let content = object.as_object().into_iter().flatten().filter(|(key, _)| *key != "metadata");
    content.fold(0, |hash, (key, child)| {
        FixedState::default().hash_one((
            hash,
            key,
            of(child),
            child.as_str().filter(|_| object::is_resource_field(key)),
        ))
    })
}
