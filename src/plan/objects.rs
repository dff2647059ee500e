//! Finds the objects that an input holds twice.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashSet;
use foldhash::quality::FixedState;
use rayon::prelude::*;

use crate::crd::object;
use crate::json::Value;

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
