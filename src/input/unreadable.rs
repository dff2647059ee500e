//! Finds in an etcd snapshot the objects that the API server could not read, because their CRD lacks their version.

use std::collections::{BTreeMap, HashMap};

use crate::crd::{Crd, Unreadable, Unsimulated, object};
use crate::json::Value;

pub struct UnreadableObjects<'a> {
    /// By group and kind.
    crds: HashMap<(&'a str, &'a str), &'a Crd>,
    /// By CRD and version.
    counts: BTreeMap<&'a str, BTreeMap<String, u64>>,
}

impl<'a> UnreadableObjects<'a> {
    pub fn of(reads: &'a [(Crd, String)]) -> Self {
        let crds = reads.iter().map(|(crd, _)| ((crd.group.as_str(), crd.kind.as_str()), crd)).collect();
        Self { crds, counts: BTreeMap::new() }
    }

    /// No schema of the CRD describes them, so they are not simulated.
    pub fn take_from(&mut self, batch: &mut Vec<Value>) {
        batch.retain(|stored| {
            let (group, version) = object::group_version(stored);
            let crd = self.crds.get(&(group, object::kind(stored))).copied();
            let Some(crd) = crd.filter(|crd| crd.version(version).is_none()) else { return true };
            *self.counts.entry(&crd.name).or_default().entry(version.to_owned()).or_default() += 1;
            false
        });
    }

    pub fn gaps(self) -> impl Iterator<Item = Unsimulated> {
        self.counts.into_iter().map(|(crd, by_version)| Unsimulated::Unreadable {
            crd: crd.to_owned(),
            objects: by_version.values().sum(),
            cause: Unreadable::Versions(by_version.into_keys().collect()),
        })
    }
}
