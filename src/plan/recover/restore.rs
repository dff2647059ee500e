//! Puts back into one live object the values that a backup has, and that a schema has pruned since.
//!
//! Planning and the `restore` step both use this, so the step decides on each object as it is when it is written.

use std::collections::BTreeSet;

use crate::check::values_not_restored::Obstacle;
use crate::crd::object::managed_fields::{self, Ownership};
use crate::crd::{FieldPath, Schema, Segment, Version, object};
use crate::json::Value;
use crate::loss::{LossPolicy, has_no_scalar};
use crate::plan::removals::{Removals, WasRemoved};
use crate::rules::{Elements, FieldPair, Pairing, RestorePolicy, RuleError, Transform, Verb, remove_all};
use crate::simulate::{Defaults, Server};

pub struct Restorer<'a> {
    /// The CRD as it was installed at planning, before any marker of this plan.
    pub installed: &'a Server,
    pub rules: &'a [Verb],
    pub removals: &'a Removals,
}

pub struct Restoration {
    /// The live object with the values back where they were. The rules have not been applied to it.
    pub object: Value,
    /// The concrete paths of those values.
    pub restored: Vec<FieldPath>,
    /// The path is the root where the obstacle concerns the whole object.
    pub left_out: BTreeSet<(Obstacle, FieldPath)>,
    /// The values that may have been removed on purpose, unless a rule leaves them out. Only a rule puts them back.
    pub doubtful: BTreeSet<FieldPath>,
}

impl Restorer<'_> {
    fn version(&self) -> &Version {
        self.installed.crd.request_version()
    }

    /// `saved` is every object of this name in the backups.
    pub fn restore(&self, live: &Value, saved: &[Value]) -> Restoration {
        let mut result = Restoration {
            object: live.clone(),
            restored: Vec::new(),
            left_out: BTreeSet::new(),
            doubtful: BTreeSet::new(),
        };
        if object::is_being_deleted(live) {
            return result;
        }
        match self.comparable_copies(live, saved) {
            Err(obstacle) => {
                result.left_out.insert((obstacle, FieldPath::root()));
            }
            Ok(copies) => {
                for (position, copy) in copies.iter().enumerate() {
                    self.restore_from(live, (copy, &copies[..position]), &mut result);
                }
            }
        }
        self.take_back_what_rules_would_not_place(live, &mut result);
        // Where a client has set the field that a value would move to, there is nothing to decide.
        let is_moot = |path: &FieldPath| {
            self.rules.iter().any(|rule| match rule {
                Verb::Move { from, to, .. } => {
                    from == path && !from.touches(to) && is_listed(live, &self.version().schema, to)
                }
                _ => false,
            })
        };
        result.doubtful.retain(|path| !is_moot(path));
        let written = |object: &Value| self.with_rules_applied(object.clone()).ok();
        if !result.restored.is_empty() && written(&result.object).is_some_and(|new| Some(new) == written(live)) {
            (result.object, result.restored) = (live.clone(), Vec::new());
        }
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

    fn restore_from(&self, live: &Value, (saved, newer_copies): (&Value, &[&Value]), result: &mut Restoration) {
        let mut saved = saved.clone();
        // An expression may need a value that is dropped afterwards.
        for rule in self.rules.iter().filter(|_| !self.rules.iter().any(Verb::is_computed_set)) {
            if let Verb::Drop { path, when: None } = rule {
                remove_all(path, &mut saved);
            }
        }
        let mut pruned = BTreeSet::new();
        for version in self.pruning_versions() {
            let fields = self.installed.pruned_fields(version, &saved).into_iter();
            pruned.extend(fields.filter(|field| LossPolicy::default().is_loss(field, &saved)).map(|field| field.path));
        }
        let mut policy = PrunedValues {
            restorer: self,
            live,
            saved: &saved,
            pruned,
            newer_copies,
            left_out: &mut result.left_out,
            doubtful: &mut result.doubtful,
        };
        result.restored.extend(policy.restore(&saved, &mut result.object));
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

/// Compares one saved copy with the live object.
struct PrunedValues<'a> {
    restorer: &'a Restorer<'a>,
    live: &'a Value,
    saved: &'a Value,
    /// The fields of `saved` that a schema prunes.
    pruned: BTreeSet<FieldPath>,
    newer_copies: &'a [&'a Value],
    left_out: &'a mut BTreeSet<(Obstacle, FieldPath)>,
    doubtful: &'a mut BTreeSet<FieldPath>,
}

impl RestorePolicy for PrunedValues<'_> {
    fn value_for(&mut self, field: &FieldPair, saved: &Value) -> Option<Value> {
        if !saved.is_null() && self.was_pruned(field, saved) {
            return self.is_wanted(field).then(|| saved.clone());
        }
        if !saved.is_null() && self.was_set_by_a_client(field) && !has_no_scalar(saved) {
            self.left_out.insert((Obstacle::RemovedByClient, field.current.clone()));
        }
        None
    }

    fn enters(&mut self, field: &FieldPair, saved: &Value, _: &mut Value) -> bool {
        // A list that was pruned whole, and that the object has again, is a client's new value.
        let is_new_list = saved.is_array() && self.is_within_pruned(&field.earlier);
        !field.current.begins_with("metadata") && !is_new_list
    }

    /// An element is compared as the server shows it, and as an earlier recovery would have written it. No field is
    /// left out of the comparison: what a client has typed in again may be all that tells two elements apart.
    fn pair(&mut self, list: &FieldPair, saved: &[Value], current: &[Value]) -> Pairing {
        if self.is_unchanged_since_backup(list) && saved.len() == current.len() {
            return Pairing { earlier_of: (0..saved.len()).map(Some).collect(), uncertain: Vec::new() };
        }
        let version = self.restorer.version();
        let elements = Elements { schema: &version.schema, is_unstable: &|_| false };
        // `current` may have values of a newer backup already.
        let live = list.current.get(self.live).and_then(Value::as_array).map_or(current, Vec::as_slice);
        let pair_with = |items: Option<&Value>| {
            let mut items = items.cloned().unwrap_or_default();
            if let Some(node) = version.schema.at(&list.current) {
                Defaults::of(node).apply(&mut items);
            }
            let comparable = items.as_array().filter(|items| items.len() == saved.len());
            elements.pair(&list.current, comparable.map_or(&[], Vec::as_slice), live)
        };
        let pairing = pair_with(Some(&self.after_pruning(&list.earlier, &saved.iter().cloned().collect())));
        let mut found: BTreeSet<_> = pairing.earlier_of.iter().flatten().copied().collect();
        if found.len() < saved.len() {
            let recovered = self.restorer.with_rules_applied(self.saved.clone()).unwrap_or_default();
            found.extend(pair_with(list.earlier.get(&recovered)).earlier_of.into_iter().flatten());
        }
        for index in (0..saved.len()).filter(|index| !found.contains(index)) {
            let values: Vec<_> = self.pruned_within(&list.earlier.join(Segment::Index(index))).cloned().collect();
            self.left_out.extend(values.into_iter().map(|path| (Obstacle::ElementNotFound, path)));
        }
        pairing
    }
}

impl PrunedValues<'_> {
    fn schema(&self) -> &Schema {
        &self.restorer.version().schema
    }

    fn is_within_pruned(&self, path: &FieldPath) -> bool {
        std::iter::successors(Some(path.clone()), FieldPath::parent).any(|ancestor| self.pruned.contains(&ancestor))
    }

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

    /// Whether to restore a value that a schema prunes. Notes the reason if not, and any doubt.
    fn is_wanted(&mut self, field: &FieldPair) -> bool {
        let path = field.current.clone();
        let obstacle = match (self.was_removed_first(field), self.restorer.removals.decision_at(&path)) {
            (WasRemoved::No, _) => return true,
            (WasRemoved::Yes, _) => Obstacle::RemovedOnPurpose,
            (WasRemoved::Unknown, Some(false)) => Obstacle::PerhapsRemoved,
            (WasRemoved::Unknown, put_back) => {
                self.doubtful.insert(path);
                return put_back.is_some();
            }
        };
        self.left_out.insert((obstacle, path));
        false
    }

    /// A status is its controller's, and nobody removes a part of it in order to keep that away.
    fn was_removed_first(&self, field: &FieldPair) -> WasRemoved {
        let is_pruned_today =
            self.is_within_pruned(&field.earlier) || self.pruned_within(&field.earlier).next().is_some();
        // A file that does not give the generation shows no edit. The run then looks at the object itself.
        let is_edited = generation(self.live).is_some() && !self.is_unchanged_since_backup(field);
        if !is_pruned_today || field.current.begins_with("status") || !is_edited {
            return WasRemoved::No;
        }
        // The object has a pruned parent of the field again, and it took an edit after the upgrade to bring that back.
        let is_parent_back = field.earlier.parent().is_some_and(|parent| self.is_within_pruned(&parent));
        if is_parent_back && generation(self.live) == generation(self.saved).map(|saved| saved + 1) {
            return WasRemoved::No;
        }
        let evidence = |later: &Value| self.restorer.removals.evidence(field, self.saved, later, self.schema());
        // The positions of list elements are known only for the live object.
        let is_in_list = field.current.0.iter().any(|segment| matches!(segment, Segment::Index(_)));
        let shows_removal = |copy: &&Value| {
            generation(copy) > generation(self.saved)
                && field.current.get(copy).is_none()
                && evidence(copy) == WasRemoved::Yes
        };
        match evidence(self.live) {
            WasRemoved::Unknown if !is_in_list && self.newer_copies.iter().any(shows_removal) => WasRemoved::Yes,
            of_live => of_live,
        }
    }

    /// Whether a field that the live object lacks was taken by a schema, and not removed by a client.
    fn was_pruned(&self, field: &FieldPair, value: &Value) -> bool {
        let schema = self.schema();
        if self.pruned.contains(&field.earlier) {
            return true;
        }
        if self.is_within_pruned(&field.earlier) {
            return !self.was_given_up_by_its_manager(field);
        }
        // A Go client omits a struct in which pruning has left nothing.
        let held_only_pruned_fields = self.pruned_within(&field.earlier).next().is_some()
            && has_no_scalar(&self.after_pruning(&field.earlier, value));
        // The schema may have been mended since. A client that removes a field takes it out of `managedFields` and
        // raises the generation, and pruning does neither.
        let vanished_unedited = self.is_unchanged_since_backup(field) && self.was_set_by_a_client(field);
        held_only_pruned_fields || vanished_unedited || is_listed(self.live, schema, &field.current)
    }

    /// False for a default that the backup only showed, as far as its `managedFields` tell.
    fn was_set_by_a_client(&self, field: &FieldPair) -> bool {
        let entries = managed_fields::entries(self.saved);
        let owns =
            |entry| managed_fields::ownership(entry, self.saved, self.schema(), &field.earlier) != Ownership::None;
        entries.is_empty() || entries.iter().any(owns)
    }

    fn is_unchanged_since_backup(&self, place: &FieldPair) -> bool {
        let edits_raise_generation =
            !(place.current.begins_with("status") && self.restorer.version().has_status_subresource());
        edits_raise_generation && generation(self.live).is_some() && generation(self.live) == generation(self.saved)
    }

    /// Whether a field manager that listed the field in the backup now lists its parent without it. The field was
    /// then removed before the schema changed.
    fn was_given_up_by_its_manager(&self, field: &FieldPair) -> bool {
        let schema = self.schema();
        let parent = field.current.parent().unwrap_or_default();
        let mut owners =
            managed_fields::entries(self.saved).iter().filter(|entry| lists(entry, self.saved, schema, &field.earlier));
        let still_writes_parent = |before: &Value| {
            managed_fields::entries(self.live)
                .iter()
                .any(|now| managed_fields::is_same_manager(before, now) && lists(now, self.live, schema, &parent))
        };
        owners.any(still_writes_parent) && !is_listed(self.live, schema, &field.current)
    }
}

#[cfg(test)]
mod tests;
