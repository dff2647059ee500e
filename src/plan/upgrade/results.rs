//! What the two passes over one CRD's objects have shown.

use std::collections::{BTreeMap, BTreeSet};

use crate::check::{Affected, FindingCounts, Need, ObjectMatches};
use crate::crd::{FieldPath, ObjectName};
use crate::json::Value;
use crate::plan::schema::preserve::FieldsToPreserve;
use crate::rules::copy::ExistingCopy;

const MAX_SAMPLES: usize = 3;

/// Why an object is worth showing, the better reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SampleInterest {
    ValuesChange,
    GainsDefaults,
}

/// The result of the scan. Its size does not depend on the number of objects, unless their CRD is replaced.
#[derive(Default)]
pub struct ObjectScan {
    pub objects: Affected,
    /// For the report alone.
    pub counts: FindingCounts,
    /// The first few objects by name that a plain apply or a rule changes, for the report alone.
    pub samples: BTreeMap<(SampleInterest, ObjectName), Value>,
    /// What the steps are derived from, with the fields below.
    pub needs: BTreeSet<Need>,
    pub preserve: FieldsToPreserve,
    /// The positions of the rules that change some object.
    pub matched_rules: BTreeSet<usize>,
    /// The versions that `managedFields` name.
    pub manager_versions: BTreeSet<String>,
    /// What the CRD that receives the copies has to preserve.
    pub preserve_in_copies: FieldsToPreserve,
    /// The names of all objects, only for a CRD that is replaced and for the one that replaces it.
    pub names: BTreeSet<ObjectName>,
    /// The objects to copy, each with the hash of the content that its copy should have.
    pub originals: BTreeMap<ObjectName, String>,
    /// The objects that the `when` of the `copy` rule leaves out.
    pub not_copied: BTreeSet<ObjectName>,
    /// The objects of a CRD that receives copies, each with its origin if it is a copy.
    pub existing_in_target: BTreeMap<ObjectName, Option<ExistingCopy>>,
}

impl ObjectScan {
    /// An empty scan that will be merged into this one.
    pub fn new_part(&self, max_names: usize) -> Self {
        Self { objects: self.objects.new_part(max_names), counts: FindingCounts::naming(max_names), ..Self::default() }
    }

    /// `total` is what this scan will be merged into.
    pub fn record(&mut self, object: &Value, matches: ObjectMatches, total: &Self) {
        for need in matches.needs() {
            if !self.needs.contains(need) {
                self.needs.insert(need.clone());
            }
        }
        self.counts.record(object, matches, &total.counts);
    }

    pub fn add_sample(&mut self, interest: SampleInterest, object: &Value) {
        let key = (interest, ObjectName::of(object));
        if self.samples.len() < MAX_SAMPLES || self.samples.last_key_value().is_some_and(|(last, _)| key < *last) {
            self.samples.insert(key, object.clone());
        }
        if self.samples.len() > MAX_SAMPLES {
            self.samples.pop_last();
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.objects.merge(other.objects);
        self.counts.merge(other.counts);
        for ((interest, _), object) in &other.samples {
            self.add_sample(*interest, object);
        }
        self.needs.extend(other.needs);
        self.preserve.merge(other.preserve);
        self.matched_rules.extend(other.matched_rules);
        self.manager_versions.extend(other.manager_versions);
        self.preserve_in_copies.merge(other.preserve_in_copies);
        self.names.extend(other.names);
        self.originals.extend(other.originals);
        self.not_copied.extend(other.not_copied);
        self.existing_in_target.extend(other.existing_in_target);
    }
}

/// The result of the proof.
#[derive(Default)]
pub struct ProofResult {
    /// What goes wrong in spite of the steps, or because of them.
    pub counts: FindingCounts,
    /// The schema nodes at which a preserve-unknown-fields marker would freeze an object.
    pub freezing_markers: BTreeSet<FieldPath>,
    /// How many objects were simulated.
    pub objects: u64,
    /// About how much a run saves of the objects, before compression.
    pub saved_bytes: u64,
}

impl ProofResult {
    pub fn naming(max_names: usize) -> Self {
        Self { counts: FindingCounts::naming(max_names), ..Self::default() }
    }

    pub fn merge(&mut self, other: Self) {
        self.counts.merge(other.counts);
        self.freezing_markers.extend(other.freezing_markers);
        self.objects += other.objects;
        self.saved_bytes += other.saved_bytes;
    }
}
