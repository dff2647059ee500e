//! Makes one object of the copies that were read through different API versions, as a Velero backup holds them.
//!
//! A read through one version hides the fields that only another declares. So the copy in the stored version is the
//! one that counts, and where several versions may be stored, the copies complete each other.

use std::collections::HashMap;

use anyhow::Result;

use super::keyed_spool::KeyedSpoolWriter;
use super::reading::EachBatch;
use super::seen::{Seen, full_name, strong_hash};
use crate::cluster::wider_versions;
use crate::crd::{Crd, object};
use crate::json::Value;

const BATCH_OBJECTS: usize = 500;

pub struct Views<'a> {
    /// The CRDs that serve several versions, by group and kind.
    crds: HashMap<(&'a str, &'a str), Versions<'a>>,
    /// The objects of which a copy that shows everything has been passed on.
    settled: Seen,
    /// The other copies, which wait in case a better one follows.
    waiting: KeyedSpoolWriter,
}

struct Versions<'a> {
    crd: &'a Crd,
    /// The version through which the planner would read from a cluster.
    best: &'a str,
    /// Whether no other version can show more of an object than `best` does.
    best_shows_everything: bool,
}

/// The same for all copies of one state of one object. A manifest has no uid, and is not a copy of anything.
fn identity(object: &Value) -> Option<u64> {
    let uid = object::meta(object, "uid");
    (!uid.is_empty()).then(|| strong_hash((full_name(object), uid, object::meta(object, "resourceVersion"))))
}

fn version_of(object: &Value) -> &str {
    object::group_version(object).1
}

impl<'a> Views<'a> {
    /// `reads` has each CRD with the version to read it through.
    pub fn new(reads: &'a [(Crd, String)]) -> Self {
        let mut crds = HashMap::new();
        for (crd, best) in reads.iter().filter(|(crd, _)| crd.served().count() > 1) {
            let best_shows_everything =
                crd.version(best).is_some_and(|best| wider_versions(crd, best).next().is_none());
            crds.insert((crd.group.as_str(), crd.kind.as_str()), Versions { crd, best, best_shows_everything });
        }
        Self { crds, settled: Seen::default(), waiting: KeyedSpoolWriter::default() }
    }

    /// Returns the objects that need not wait.
    pub fn hold_back_partial(&mut self, batch: Vec<Value>) -> Result<Vec<Value>> {
        if self.crds.is_empty() {
            return Ok(batch);
        }
        let mut ready = Vec::with_capacity(batch.len());
        for object in batch {
            let versions = self.crds.get(&(object::group_version(&object).0, object::kind(&object)));
            if let (Some(versions), Some(identity)) = (versions, identity(&object)) {
                if !versions.best_shows_everything || version_of(&object) != versions.best {
                    self.waiting.add(identity, &object)?;
                    continue;
                }
                self.settled.insert(identity);
            }
            ready.push(object);
        }
        Ok(ready)
    }

    /// Passes on the objects of which no copy showed everything.
    pub fn finish(self, each: EachBatch<'_>) -> Result<()> {
        let mut waiting = self.waiting.finish()?;
        let mut keys = waiting.keys();
        keys.retain(|key| !self.settled.contains(*key));
        for keys in keys.chunks(BATCH_OBJECTS) {
            let mut batch = Vec::new();
            for key in keys {
                let copies = waiting.get(*key)?;
                let (group, kind) =
                    (object::group_version(&copies[0]).0.to_owned(), object::kind(&copies[0]).to_owned());
                batch.extend(self.crds[&(group.as_str(), kind.as_str())].combine(copies));
            }
            each(batch)?;
        }
        Ok(())
    }
}

impl Versions<'_> {
    /// Copies through one version differ only if someone has edited a file, and each of those is then kept.
    fn combine(&self, mut copies: Vec<Value>) -> Vec<Value> {
        let is_stored = |version: &str| self.crd.possibly_stored().any(|stored| stored.name == version);
        copies.sort_by_cached_key(|copy| {
            let version = version_of(copy);
            (version != self.best, !is_stored(version), version.to_owned())
        });
        let in_chosen_version = copies.partition_point(|copy| version_of(copy) == version_of(&copies[0]));
        let others = copies.split_off(in_chosen_version);
        // A webhook can give a field another name in each version, so its copies do not complete each other.
        if !self.crd.conversion.is_webhook() {
            for copy in &mut copies {
                for other in &others {
                    copy.fill_in(other.clone());
                }
            }
        }
        copies
    }
}
