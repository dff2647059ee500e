//! Recognises what has been read before, at about ten bytes for each.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashSet;
use foldhash::quality::FixedState;
use rayon::prelude::*;

use crate::crd::object;
use crate::json::Value;

const SHARD_BITS: u32 = 6;

/// A set of hashes.
pub struct Seen {
    /// Many small sets grow one at a time, where one large set would briefly exist twice.
    shards: Vec<HashSet<u64>>,
}

impl Default for Seen {
    fn default() -> Self {
        Self { shards: vec![HashSet::default(); 1 << SHARD_BITS] }
    }
}

impl Seen {
    fn shard_of(hash: u64) -> usize {
        (hash >> (u64::BITS - SHARD_BITS)) as usize
    }

    /// Returns whether the hash is new.
    pub fn insert(&mut self, hash: u64) -> bool {
        self.shards[Self::shard_of(hash)].insert(hash)
    }

    pub fn contains(&self, hash: u64) -> bool {
        self.shards[Self::shard_of(hash)].contains(&hash)
    }

    /// Drops the objects that were seen before with the same content. Dumps of two clusters, or of two days, can
    /// hold different objects of one name, and each of those stays.
    pub fn drop_repeats(&mut self, batch: &mut Vec<Value>) {
        let fingerprints: Vec<_> = batch.par_iter().map(fingerprint).collect();
        let mut fingerprints = fingerprints.into_iter();
        batch.retain(|_| fingerprints.next().flatten().is_none_or(|hash| self.insert(hash)));
    }
}

/// For users' text, such as names. Its keys are fixed, which keeps a plan reproducible.
pub fn strong_hash(value: impl Hash) -> u64 {
    let mut hasher = std::hash::DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The group, kind, namespace and name of an object.
pub fn full_name(object: &Value) -> impl Hash {
    (object::group_version(object).0, object::kind(object), object::namespace(object), object::name(object))
}

/// A hash of everything in an object but the version that it was read through. An object without a name has none,
/// since two manifests with the same `generateName` are two objects.
fn fingerprint(object: &Value) -> Option<u64> {
    if object::name(object).is_empty() {
        return None;
    }
    let mut content = FixedState::default().build_hasher();
    for (key, value) in object.as_object()? {
        if key != "apiVersion" {
            (key, value).hash(&mut content);
        }
    }
    Some(strong_hash((full_name(object), content.finish())))
}
