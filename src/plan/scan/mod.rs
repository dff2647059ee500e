//! The first pass over the objects: what a plain apply would do to each, and what each requires of the plan.

mod object;
mod shape;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::check::{Affected, Example, MatchesByCrd, ObjectMatches, REGISTRY, conversion_webhook_unverified};
use crate::crd::object::{group_version, kind};
use crate::json::Value;
use crate::plan::upgrade::{ObjectScan, ObjectState, ReleaseUpgrade};

/// Past this many shapes, an object of a new shape is still proved but the shape is not remembered.
const MAX_SHAPES: usize = 200_000;
/// Fewer objects than this are not worth another thread's counts.
const MIN_CHUNK: usize = 32;

/// Which objects the scan hands back, to be read again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    /// Each object that anything happens to, and one of each shape among the rest.
    ForProof,
    All,
    None,
}

/// The objects that belong to no installed CRD.
#[derive(Default)]
pub struct Unmatched {
    pub other_objects: u64,
    /// By CRD, those that belong to a CRD of the release, which must then be installed after all.
    pub without_crd: BTreeMap<String, Affected>,
}

pub struct Scanner<'u, 'a> {
    upgrade: &'u mut ReleaseUpgrade<'a>,
    keep: Keep,
    /// The names of the release's CRDs, by group and kind.
    release_kinds: HashMap<(&'a str, &'a str), &'a str>,
    kept_shapes: HashSet<u64>,
    unmatched: Unmatched,
}

/// What one thread has found in its part of a batch.
#[derive(Default)]
struct Part {
    /// By position in the upgrade's CRDs.
    scans: BTreeMap<usize, ObjectScan>,
    unmatched: Unmatched,
    /// Objects to keep. One that has a shape is needed only if it is the first of that shape.
    kept: Vec<(Value, Option<u64>)>,
}

impl<'u, 'a> Scanner<'u, 'a> {
    pub fn new(upgrade: &'u mut ReleaseUpgrade<'a>, keep: Keep) -> Self {
        let release_crds = upgrade.release.crds.values();
        let release_kinds = release_crds.map(|crd| ((&*crd.group, &*crd.kind), &*crd.name)).collect();
        Self { upgrade, keep, release_kinds, kept_shapes: HashSet::default(), unmatched: Unmatched::default() }
    }

    /// Adds a batch to the scans of the upgrade's CRDs, and returns the objects to keep.
    pub fn scan(&mut self, batch: Vec<ObjectState>) -> Vec<Value> {
        let scan_into = |mut part, state| {
            self.scan_object(state, &mut part);
            part
        };
        let parts: Vec<Part> = batch.into_par_iter().with_min_len(MIN_CHUNK).fold(Part::default, scan_into).collect();
        let mut kept = Vec::new();
        for part in parts {
            for (position, scan) in part.scans {
                self.upgrade.crds[position].scan.merge(scan);
            }
            self.unmatched.other_objects += part.unmatched.other_objects;
            for (crd, objects) in part.unmatched.without_crd {
                self.unmatched.without_crd.entry(crd).or_default().merge(objects);
            }
            for (object, shape) in part.kept {
                if shape.is_none_or(|shape| self.kept_shapes.len() >= MAX_SHAPES || self.kept_shapes.insert(shape)) {
                    kept.push(object);
                }
            }
        }
        kept
    }

    pub fn finish(self) -> Unmatched {
        self.unmatched
    }

    fn scan_object(&self, ObjectState { object, is_converted }: ObjectState, part: &mut Part) {
        let upgrade = &*self.upgrade;
        let new_scan = |position: &usize| upgrade.crds[*position].scan.new_part(upgrade.facts.max_names);
        let mut by_crd = MatchesByCrd::default();
        REGISTRY.observe_any_object(&object, &upgrade.contexts, &mut by_crd);
        for (name, matches) in by_crd.into_entries() {
            if let Some(position) = upgrade.position(&name) {
                part.scans.entry(position).or_insert_with_key(new_scan).record(
                    &object,
                    matches,
                    &upgrade.crds[position].scan,
                );
            }
        }
        let Some(position) = upgrade.position_of_object(&object) else {
            part.unmatched.other_objects += 1;
            if let Some(&crd) = self.release_kinds.get(&(group_version(&object).0, kind(&object))) {
                part.unmatched.without_crd.entry(crd.to_owned()).or_default().add(Example::of(&object));
            }
            if self.keep == Keep::All {
                part.kept.push((without_owners(object), None));
            }
            return;
        };
        let crd = &upgrade.crds[position];
        let scan = part.scans.entry(position).or_insert_with_key(new_scan);
        scan.objects.add_object(&object, None);
        if is_converted {
            let mut matches = ObjectMatches::default();
            conversion_webhook_unverified::count_unknown_content(&crd.context, &mut matches);
            scan.record(&object, matches, &crd.scan);
            return;
        }
        let stored = upgrade.stored(position, object);
        let needs_proof = object::scan(crd, &stored, upgrade.show_values, scan) || upgrade.converter_for(crd).is_some();
        match self.keep {
            Keep::None => {}
            Keep::ForProof if !needs_proof => {
                let shape = shape::of_object(&stored.object);
                if !self.kept_shapes.contains(&shape) {
                    part.kept.push((stored.object, Some(shape)));
                }
            }
            Keep::ForProof | Keep::All => part.kept.push((stored.object, None)),
        }
    }
}

/// An object of another kind, as a later release finds it. It may still name a version that only that release removes,
/// while its owner references have been repaired.
fn without_owners(mut object: Value) -> Value {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("ownerReferences");
    }
    object
}
