//! What has to be added to a CRD so that it does not prune the values in use: markers, or old fields declared again.

use std::collections::{BTreeMap, BTreeSet};

use crate::additions::{Addition, AdditionKind, AdditionsRecord, is_untyped_map};
use crate::crd::{Crd, FieldPath, Schema};
use crate::simulate::prune::{PruneCause, PrunedField};

/// More keys than this under one node are a user's map, which only a marker can preserve.
const MAX_DECLARED_KEYS: usize = 200;

#[derive(Clone, Default)]
pub struct FieldsToPreserve {
    /// By version and schema node, the undeclared keys in use there.
    keys: BTreeMap<(String, FieldPath), BTreeSet<String>>,
    nulls: BTreeSet<(String, FieldPath)>,
    /// The fields that are preserved although the input cannot show whether they are in use.
    unseen: BTreeSet<(String, FieldPath)>,
    /// The nodes at which a marker would freeze an object.
    declared: BTreeSet<FieldPath>,
}

impl FieldsToPreserve {
    pub fn add(&mut self, version: &str, schema: &Schema, field: &PrunedField) {
        match field.cause {
            PruneCause::Undeclared => {
                let node = schema.generalise(&field.path.parent().unwrap_or_default());
                self.add_keys(version, node, field.path.name().map(str::to_owned));
            }
            PruneCause::Null => self.add_null(version, &schema.generalise(&field.path)),
            // No schema can preserve what ObjectMeta does not have.
            PruneCause::ObjectMeta => {}
        }
    }

    fn add_keys(&mut self, version: &str, node: FieldPath, new: impl IntoIterator<Item = String>) {
        let keys = self.keys.entry((version.to_owned(), node)).or_default();
        keys.extend(new);
        while keys.len() > MAX_DECLARED_KEYS {
            keys.pop_last();
        }
    }

    /// Preserves a field that may be in use.
    pub fn add_unseen(&mut self, version: &str, path: &FieldPath) {
        self.unseen.insert((version.to_owned(), path.clone()));
        self.add_field(version, path);
    }

    /// `path` is a path in the version's schema, with wildcards for list elements and map values.
    pub fn add_field(&mut self, version: &str, path: &FieldPath) {
        self.add_keys(version, path.parent().unwrap_or_default(), path.name().map(str::to_owned));
    }

    pub fn add_null(&mut self, version: &str, path: &FieldPath) {
        self.nulls.insert((version.to_owned(), path.clone()));
    }

    /// Adds the fields that an earlier plan for the same target recorded in the CRD's annotation, because its input
    /// could not show whether they were in use.
    pub fn add_recorded_unseen(&mut self, installed: &Crd, target: &Crd) {
        let Some(record) = AdditionsRecord::of(installed).filter(|record| record.is_for(target)) else { return };
        for (version, path) in &record.unseen {
            self.add_unseen(version, path);
        }
    }

    /// Adds all that an earlier plan for the same target preserved, except the fields that `is_removed` by a rule.
    pub fn add_recorded(&mut self, installed: &Crd, target: &Crd, is_removed: impl Fn(&FieldPath) -> bool) {
        let Some(record) = AdditionsRecord::of(installed).filter(|record| record.is_for(target)) else { return };
        for kept in record.kept.into_iter().filter(|kept| !is_removed(&kept.path)) {
            match kept.kind {
                AdditionKind::Marker => {
                    for field in kept.fields.into_iter().filter(|field| !is_removed(&kept.path.field(field))) {
                        self.add_keys(&kept.version, kept.path.clone(), [field]);
                    }
                }
                AdditionKind::Declaration => {
                    self.add_field(&kept.version, &kept.path);
                    self.declared.insert(kept.path.parent().unwrap_or_default());
                }
                AdditionKind::Nullable => self.add_null(&kept.version, &kept.path),
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        for ((version, node), keys) in other.keys {
            self.add_keys(&version, node, keys);
        }
        self.nulls.extend(other.nulls);
    }

    /// Declares the fields at these nodes instead of marking the nodes.
    pub fn declare_at(&mut self, nodes: BTreeSet<FieldPath>) {
        self.declared.extend(nodes);
    }

    /// The target with its additions. Declarations take their shape from the first of `sources` that has the field.
    pub fn apply(&self, target: &Crd, sources: &[&Schema]) -> (Crd, Vec<Addition>) {
        let mut result = target.clone();
        let wanted = target.versions.iter().flat_map(|version| self.wanted_in(&version.name, &version.schema));
        let additions: Vec<_> = wanted.filter_map(|addition| addition.apply(&mut result, sources)).collect();
        if !additions.is_empty() {
            let mut record = AdditionsRecord::starting_from(target);
            record.unseen.extend(self.unseen.iter().cloned());
            record.write(&additions, &mut result);
        }
        (result, additions)
    }

    fn wanted_in(&self, version: &str, root: &Schema) -> Vec<Addition> {
        let addition = |path, kind| Addition::new(version, path, kind);
        let mut wanted = Vec::new();
        for ((_, node), keys) in self.keys.iter().filter(|((name, _), _)| name == version) {
            if root.at(node).is_none() {
                // The values of an untyped map have no schema node, so the marker is for the map.
                let mut above = std::iter::successors(node.parent(), FieldPath::parent);
                let map = above.find(|path| root.at(path).is_some_and(is_untyped_map));
                wanted.extend(map.map(|map| addition(map, AdditionKind::Marker)));
            } else if !keys.is_empty() && self.declared.contains(node) {
                wanted.extend(keys.iter().map(|key| addition(node.field(key), AdditionKind::Declaration)));
            } else {
                let fields = if keys.len() < MAX_DECLARED_KEYS { keys.clone() } else { BTreeSet::new() };
                wanted.push(Addition { fields, ..addition(node.clone(), AdditionKind::Marker) });
            }
        }
        let nulls = self.nulls.iter().filter(|(name, _)| name == version);
        wanted.extend(nulls.map(|(_, path)| addition(path.clone(), AdditionKind::Nullable)));
        wanted
    }
}
