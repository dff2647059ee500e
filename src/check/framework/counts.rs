//! Counts and a few examples, in place of the objects themselves.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use super::affected::Affected;
use super::metadata::Check;
use super::need::Need;
use super::reason::Reason;
use crate::crd::{Crd, FieldPath};
use crate::json::Value;
use crate::manifest::QUOTABLE_DEPTH;

/// Paths can hold users' map keys, which are unbounded. More keys than this under one parent are reported as the parent.
const MAX_SIBLINGS: usize = 200;

/// What the objects of one finding have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FindingKey {
    pub check: &'static str,
    /// Empty if the finding is not about one version.
    pub version: String,
    pub path: FieldPath,
    pub reason: Reason,
}

impl FindingKey {
    pub fn new(check: &Check, version: &str, path: FieldPath) -> Self {
        Self { check: check.id, version: version.to_owned(), path, reason: Reason::default() }
    }

    /// A key that is about no particular version or path.
    pub fn for_crd(check: &Check) -> Self {
        Self::new(check, "", FieldPath::root())
    }

    /// Adds what else tells this key from the check's others: see [`Reason`].
    pub fn because(self, reason: impl Any + Ord + Debug + Send + Sync) -> Self {
        Self { reason: Reason::of(reason), ..self }
    }

    /// The key that stands for this one and for those that differ from it only in the last field of the path.
    fn sibling_group(&self) -> Option<Self> {
        self.path.name()?;
        Some(Self { path: self.path.parent()?, ..self.clone() })
    }
}

/// A value as a plan can show it.
pub fn quotable(value: &Value) -> Option<Value> {
    (!value.is_null() && value.depth() <= QUOTABLE_DEPTH).then(|| value.clone())
}

/// What the observers find in one object: the keys that it counts under, each once with the value in question, and what
/// it requires of the plan.
#[derive(Debug, Default)]
pub struct ObjectMatches {
    show_values: bool,
    keys: BTreeMap<FindingKey, Option<Value>>,
    needs: Vec<Need>,
}

impl ObjectMatches {
    pub fn new(show_values: bool) -> Self {
        Self { show_values, ..Self::default() }
    }

    pub fn add(&mut self, key: FindingKey, value: Option<&Value>) {
        self.add_found(key, || value);
    }

    /// As [`Self::add`], for a value that is looked for only if it will be shown.
    pub fn add_found<'v>(&mut self, key: FindingKey, find: impl FnOnce() -> Option<&'v Value>) {
        let show_values = self.show_values;
        self.keys.entry(key).or_insert_with(|| if show_values { find().and_then(quotable) } else { None });
    }

    pub fn need(&mut self, need: Need) {
        self.needs.push(need);
    }

    pub fn needs(&self) -> &[Need] {
        &self.needs
    }

    pub fn extend(&mut self, other: Self) {
        self.keys.extend(other.keys);
        self.needs.extend(other.needs);
    }
}

/// What the observers find in one object of any kind, by the name of the CRD that it concerns.
#[derive(Default)]
pub struct MatchesByCrd(BTreeMap<String, ObjectMatches>);

impl MatchesByCrd {
    /// No values are shown for these matches, as the object may be of any kind, such as a Secret.
    pub fn of(&mut self, crd: &Crd) -> &mut ObjectMatches {
        self.0.entry(crd.name.clone()).or_default()
    }

    pub fn into_entries(self) -> impl Iterator<Item = (String, ObjectMatches)> {
        self.0.into_iter()
    }
}

/// The objects of one CRD under each key. The result does not depend on the order in which objects arrive.
#[derive(Clone, Debug, Default)]
pub struct FindingCounts {
    /// What the objects under a new key start as, which sets how many are named.
    no_objects: Affected,
    by_key: BTreeMap<FindingKey, Affected>,
    sibling_groups: BTreeMap<FindingKey, SiblingGroup>,
}

#[derive(Clone, Debug, Default)]
struct SiblingGroup {
    objects: Affected,
    members: usize,
}

impl SiblingGroup {
    /// A group that is too large is reported in place of its members, which are no longer counted apart.
    fn is_too_large(&self) -> bool {
        self.members > MAX_SIBLINGS
    }
}

impl FindingCounts {
    pub fn naming(max_names: usize) -> Self {
        Self { no_objects: Affected::naming(max_names), ..Self::default() }
    }

    /// `total` is what these counts will be merged into.
    pub fn record(&mut self, object: &Value, matches: ObjectMatches, total: &Self) {
        let groups: BTreeSet<_> = matches.keys.keys().filter_map(FindingKey::sibling_group).collect();
        for group in groups {
            let new_group = |key: &FindingKey| SiblingGroup {
                objects: self.no_objects.new_part_of(total.sibling_groups.get(key).map(|group| &group.objects)),
                members: 0,
            };
            self.sibling_groups.entry(group).or_insert_with_key(new_group).objects.add_object(object, None);
        }
        for (key, value) in matches.keys {
            if let Some(affected) = self.by_key.get_mut(&key) {
                affected.add_object(object, value);
                continue;
            }
            let mut affected = self.no_objects.new_part_of(total.by_key.get(&key));
            affected.add_object(object, value);
            self.add_key(key, affected);
        }
    }

    /// A key in a group that is too large is not counted apart.
    fn add_key(&mut self, key: FindingKey, affected: Affected) {
        if let Some(group) = key.sibling_group() {
            let group = self.sibling_groups.entry(group).or_default();
            group.members += 1;
            if group.is_too_large() {
                return;
            }
        }
        self.by_key.insert(key, affected);
    }

    pub fn merge(&mut self, other: Self) {
        for (key, group) in other.sibling_groups {
            let own = self.sibling_groups.entry(key).or_default();
            // The members of a smaller group are counted below, one by one.
            if group.is_too_large() {
                own.members += group.members;
            }
            own.objects.merge(group.objects);
        }
        for (key, affected) in other.by_key {
            match self.by_key.get_mut(&key) {
                Some(own) => own.merge(affected),
                None => self.add_key(key, affected),
            }
        }
    }

    fn entries(&self, wanted: impl Fn(&FindingKey) -> bool + Copy) -> impl Iterator<Item = (&FindingKey, &Affected)> {
        let is_in_large_group =
            |key: &FindingKey| key.sibling_group().is_some_and(|group| self.large_group(&group).is_some());
        let single = self.by_key.iter().filter(move |(key, _)| wanted(key) && !is_in_large_group(key));
        let groups = self.sibling_groups.iter().filter(move |(key, group)| wanted(key) && group.is_too_large());
        single.chain(groups.map(|(key, group)| (key, &group.objects)))
    }

    fn large_group(&self, key: &FindingKey) -> Option<&SiblingGroup> {
        self.sibling_groups.get(key).filter(|group| group.is_too_large())
    }

    pub fn keys(&self) -> impl Iterator<Item = &FindingKey> {
        self.entries(|_| true).map(|(key, _)| key)
    }

    pub fn of<'a>(&'a self, check: &Check) -> impl Iterator<Item = (&'a FindingKey, &'a Affected)> + use<'a> {
        let id = check.id;
        self.entries(move |key| key.check == id)
    }

    /// As [`Self::of`], for the keys whose reason is of the type `R`.
    pub fn with_reason<'a, R: Any>(
        &'a self,
        check: &Check,
    ) -> impl Iterator<Item = (&'a FindingKey, &'a R, &'a Affected)> + use<'a, R> {
        self.of(check).filter_map(|(key, affected)| Some((key, key.reason.get()?, affected)))
    }

    pub fn get(&self, key: &FindingKey) -> Option<&Affected> {
        self.by_key.get(key).or_else(|| self.large_group(key).map(|group| &group.objects))
    }
}
