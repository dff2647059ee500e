//! Puts back into one live object the values that a backup has, and that a schema has pruned since.
//!
//! Planning and the `restore` step both use this, so the step decides on each object as it is when it is written.

use std::collections::BTreeSet;

use super::elements::match_elements;
use crate::check::values_not_restored::Obstacle;
use crate::crd::object::managed_fields::{self, Ownership};
use crate::crd::{FieldPath, Schema, Segment, Version, object};
use crate::json::Value;
use crate::loss::{LossPolicy, has_no_scalar};
use crate::rules::{RuleError, Transform, Verb};
use crate::simulate::Server;

pub struct Restorer<'a> {
    /// The CRD as it was installed at planning, before any marker of this plan.
    pub installed: &'a Server,
    pub rules: &'a [Verb],
}

pub struct Restoration {
    /// The live object with the values back where they were. The rules have not been applied to it.
    pub object: Value,
    /// The concrete paths of those values.
    pub restored: Vec<FieldPath>,
    /// The path is the root where the obstacle concerns the whole object.
    pub left_out: BTreeSet<(Obstacle, FieldPath)>,
}

impl Restorer<'_> {
    fn version(&self) -> &Version {
        self.installed.crd.request_version()
    }

    /// `saved` is every object of this name in the backups.
    pub fn restore(&self, live: &Value, saved: &[Value]) -> Restoration {
        let mut result = Restoration { object: live.clone(), restored: Vec::new(), left_out: BTreeSet::new() };
        if object::is_being_deleted(live) {
            return result;
        }
        match self.comparable_copies(live, saved) {
            Err(obstacle) => {
                result.left_out.insert((obstacle, FieldPath::root()));
            }
            Ok(copies) => {
                for copy in copies {
                    self.restore_from(live, copy, &mut result);
                }
            }
        }
        self.take_back_what_rules_would_not_place(live, &mut result);
        result
    }

    /// The object as it is to be written.
    pub fn with_rules_applied(&self, mut object: Value) -> Result<Value, RuleError> {
        Transform { rules: self.rules, schema: &self.version().schema }.contract(&mut object)?;
        Ok(object)
    }

    /// The newest first, since the first value that is found for a path is the one that stays.
    fn comparable_copies<'v>(&self, live: &Value, saved: &'v [Value]) -> Result<Vec<&'v Value>, Obstacle> {
        let uid = object::meta(live, "uid");
        let mut copies: Vec<_> =
            saved.iter().filter(|copy| !uid.is_empty() && object::meta(copy, "uid") == uid).collect();
        if copies.is_empty() && !saved.is_empty() {
            return Err(Obstacle::OtherUid);
        }
        if self.installed.crd.conversion.is_webhook() && !copies.is_empty() {
            copies.retain(|copy| object::group_version(copy).1 == self.version().name);
            if copies.is_empty() {
                return Err(Obstacle::OtherVersion);
            }
        }
        let age = |copy: &&Value| (generation(copy), object::meta(copy, "resourceVersion").parse::<u64>().ok());
        copies.sort_by_key(|copy| std::cmp::Reverse(age(copy)));
        Ok(copies)
    }

    /// The versions whose schemas an object passes between etcd and a client.
    pub fn pruning_versions(&self) -> Vec<&Version> {
        let crd = &self.installed.crd;
        let mut versions = vec![self.version()];
        if !crd.conversion.is_webhook() {
            versions.extend(crd.possibly_stored().filter(|version| version.name != self.version().name));
        }
        versions
    }

    fn restore_from(&self, live: &Value, saved: &Value, result: &mut Restoration) {
        let mut saved = saved.clone();
        for rule in self.rules {
            if let Verb::Drop { path } = rule {
                for dropped in path.expand(&saved).iter().rev() {
                    dropped.remove(&mut saved);
                }
            }
        }
        let mut pruned = BTreeSet::new();
        for version in self.pruning_versions() {
            let fields = self.installed.pruned_fields(version, &saved).into_iter();
            pruned.extend(fields.filter(|field| LossPolicy::default().is_loss(field, &saved)).map(|field| field.path));
        }
        let walk = Walk { version: self.version(), live, saved: &saved, pruned };
        let mut object = result.object.take();
        walk.fill(&Place::default(), &saved, &mut object, result);
        result.object = object;
    }

    /// A `move` must not carry a value from the backup onto one that a client has set since.
    fn take_back_what_rules_would_not_place(&self, live: &Value, result: &mut Restoration) {
        let schema = &self.version().schema;
        for rule in self.rules {
            for (source, destination) in rule.moves_in(&result.object) {
                let Some(present) = destination.get(live).filter(|value| !value.is_null()) else { continue };
                let is_from_backup = source.get(live).is_none();
                let is_only_a_default =
                    schema.at(&destination).is_some_and(|node| node.default.as_ref() == Some(present))
                        && !is_listed(live, schema, &destination);
                let stays_in_place = source.touches(&destination);
                let changes_nothing = source.get(&result.object) == Some(present);
                if is_from_backup && !stays_in_place && (changes_nothing || !is_only_a_default) {
                    source.remove(&mut result.object);
                    result.restored.retain(|path| !source.contains(path));
                    for emptied in result.restored.extract_if(.., |path| path.contains(&source)).collect::<Vec<_>>() {
                        if emptied.get(&result.object).is_some_and(has_no_scalar) {
                            emptied.remove(&mut result.object);
                        } else {
                            result.restored.push(emptied);
                        }
                    }
                }
            }
        }
    }
}

fn generation(object: &Value) -> Option<i64> {
    object["metadata"]["generation"].as_i64()
}

fn lists(entry: &Value, object: &Value, schema: &Schema, path: &FieldPath) -> bool {
    managed_fields::ownership(entry, object, schema, path) == Ownership::Listed
}

/// Whether some field manager lists the field in `managedFields`.
fn is_listed(object: &Value, schema: &Schema, path: &FieldPath) -> bool {
    managed_fields::entries(object).iter().any(|entry| lists(entry, object, schema, path))
}

/// One field in both objects. The paths differ where a list has been reordered.
#[derive(Default)]
struct Place {
    in_backup: FieldPath,
    in_live: FieldPath,
    /// Whether a schema prunes a field above this one.
    is_below_pruned: bool,
}

/// Compares one saved copy with the live object.
struct Walk<'a> {
    version: &'a Version,
    live: &'a Value,
    saved: &'a Value,
    /// The fields of `saved` that a schema prunes.
    pruned: BTreeSet<FieldPath>,
}

impl Walk<'_> {
    /// The pruned fields at and below a path of the saved object.
    fn pruned_within<'s>(&'s self, path: &'s FieldPath) -> impl Iterator<Item = &'s FieldPath> {
        self.pruned.range(path..).take_while(|pruned| pruned.0.starts_with(&path.0))
    }

    /// A saved value as the schemas leave it.
    fn after_pruning(&self, path: &FieldPath, value: &Value) -> Value {
        let mut left = value.clone();
        for pruned in self.pruned_within(path) {
            FieldPath(pruned.0[path.0.len()..].to_vec()).remove(&mut left);
        }
        left
    }

    fn fill(&self, place: &Place, saved: &Value, live: &mut Value, result: &mut Restoration) {
        let is_below_pruned = place.is_below_pruned || self.pruned.contains(&place.in_backup);
        match (saved, live) {
            (Value::Object(saved), Value::Object(live)) => {
                for (key, value) in saved {
                    if value.is_null() || (place.in_live.is_root() && object::is_resource_field(key)) {
                        continue;
                    }
                    let field = Place {
                        in_backup: place.in_backup.field(key),
                        in_live: place.in_live.field(key),
                        is_below_pruned,
                    };
                    if let Some(present) = live.get_mut(key) {
                        self.fill(&field, value, present, result);
                    } else if self.was_pruned(&field, value) {
                        live.insert(key, value.clone());
                        result.restored.push(field.in_live);
                    } else if self.was_set_by_a_client(&field) && !has_no_scalar(value) {
                        result.left_out.insert((Obstacle::RemovedByClient, field.in_live));
                    }
                }
            }
            // A list that was pruned whole, and that the object has again, is a client's new value.
            (Value::Array(saved), Value::Array(live)) if !is_below_pruned => self.fill_list(place, saved, live, result),
            _ => {}
        }
    }

    fn fill_list(&self, place: &Place, saved: &[Value], live: &mut [Value], result: &mut Restoration) {
        if !saved.iter().any(|element| element.is_object() || element.is_array()) {
            return;
        }
        let path_of = |index| place.in_backup.join(Segment::Index(index));
        let pruned: Vec<_> =
            saved.iter().enumerate().map(|(index, it)| self.after_pruning(&path_of(index), it)).collect();
        let positions = if self.is_unchanged_since_backup(place) && saved.len() == live.len() {
            (0..saved.len()).map(Some).collect()
        } else {
            match_elements(&pruned, live, self.version.schema.at(&place.in_live))
        };
        for (index, position) in positions.into_iter().enumerate() {
            let in_backup = path_of(index);
            if let Some(position) = position {
                let element =
                    Place { in_backup, in_live: place.in_live.join(Segment::Index(position)), is_below_pruned: false };
                self.fill(&element, &saved[index], &mut live[position], result);
            } else {
                result
                    .left_out
                    .extend(self.pruned_within(&in_backup).map(|path| (Obstacle::ElementNotFound, path.clone())));
            }
        }
    }

    /// Whether a field that the live object lacks was taken by a schema, and not removed by a client.
    fn was_pruned(&self, field: &Place, value: &Value) -> bool {
        let schema = &self.version.schema;
        if self.pruned.contains(&field.in_backup) {
            return true;
        }
        if field.is_below_pruned {
            return !self.was_given_up_by_its_manager(field);
        }
        // A Go client omits a struct in which pruning has left nothing.
        let held_only_pruned_fields = self.pruned_within(&field.in_backup).next().is_some()
            && has_no_scalar(&self.after_pruning(&field.in_backup, value));
        // The schema may have been mended since. A client that removes a field takes it out of `managedFields` and
        // raises the generation, and pruning does neither.
        let vanished_unedited = self.is_unchanged_since_backup(field) && self.was_set_by_a_client(field);
        held_only_pruned_fields || vanished_unedited || is_listed(self.live, schema, &field.in_live)
    }

    /// False for a default that the backup only showed, as far as its `managedFields` tell.
    fn was_set_by_a_client(&self, field: &Place) -> bool {
        let entries = managed_fields::entries(self.saved);
        let owns = |entry| {
            managed_fields::ownership(entry, self.saved, &self.version.schema, &field.in_backup) != Ownership::None
        };
        entries.is_empty() || entries.iter().any(owns)
    }

    fn is_unchanged_since_backup(&self, place: &Place) -> bool {
        let edits_raise_generation = !(place.in_live.begins_with("status") && self.version.has_status_subresource());
        edits_raise_generation && generation(self.live).is_some() && generation(self.live) == generation(self.saved)
    }

    /// Whether a field manager that listed the field in the backup now lists its parent without it. The field was
    /// then removed before the schema changed.
    fn was_given_up_by_its_manager(&self, field: &Place) -> bool {
        let schema = &self.version.schema;
        let parent = field.in_live.parent().unwrap_or_default();
        let is_same_entry = |a: &Value, b: &Value| {
            ["manager", "operation", "apiVersion", "subresource"].iter().all(|key| a[*key] == b[*key])
        };
        let mut owners = managed_fields::entries(self.saved)
            .iter()
            .filter(|entry| lists(entry, self.saved, schema, &field.in_backup));
        let still_writes_parent = |before: &Value| {
            managed_fields::entries(self.live)
                .iter()
                .any(|now| is_same_entry(before, now) && lists(now, self.live, schema, &parent))
        };
        owners.any(still_writes_parent) && !is_listed(self.live, schema, &field.in_live)
    }
}

#[cfg(test)]
mod tests;
