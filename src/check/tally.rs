//! Counts and a few examples, in place of the objects themselves.

use std::collections::{BTreeMap, BTreeSet};

use super::{Check, Example};
use crate::crd::{FieldPath, ObjectName, object};
use crate::json::Value;
use crate::manifest::QUOTABLE_DEPTH;
use crate::simulate::ViolationKind;

const MAX_EXAMPLES: usize = 10;
/// Paths can hold users' map keys, of which there is no end. Past this many under one parent, that is reported.
const MAX_SIBLINGS: usize = 200;

/// The objects that share one cause. The result does not depend on the order in which they arrive.
#[derive(Clone, Debug, Default)]
pub struct Affected {
    pub count: u64,
    pub examples: Vec<Example>,
}

impl Affected {
    pub fn add(&mut self, example: Example) {
        self.count += 1;
        self.offer(example);
    }

    /// As [`Self::add`], with no copy of a name that is not kept.
    pub fn add_object(&mut self, object: &Value, value: Option<Value>) {
        self.count += 1;
        let name = (object::namespace(object), object::name(object));
        let comes_later = |last: &Example| name > (last.object.namespace.as_deref(), last.object.name.as_str());
        if !self.examples.get(MAX_EXAMPLES - 1).is_some_and(comes_later) {
            self.offer(Example { object: ObjectName::of(object), value, location: None });
        }
    }

    fn offer(&mut self, example: Example) {
        let position = self.examples.partition_point(|kept| kept.object < example.object);
        if position < MAX_EXAMPLES {
            self.examples.insert(position, example);
            self.examples.truncate(MAX_EXAMPLES);
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        other.examples.into_iter().for_each(|example| self.offer(example));
    }
}

/// One cause: what would become one finding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FindingKey {
    pub check: &'static str,
    pub version: String,
    pub path: FieldPath,
    /// Whatever else tells this cause from the check's others. Never a stored value.
    pub detail: String,
    pub violation: Option<ViolationKind>,
}

impl FindingKey {
    pub fn new(check: &Check, version: &str, path: FieldPath, detail: impl Into<String>) -> Self {
        Self { check: check.id, version: version.to_owned(), path, detail: detail.into(), violation: None }
    }
}

/// A value as a plan can show it.
pub fn quotable(value: &Value) -> Option<Value> {
    (!value.is_null() && value.depth() <= QUOTABLE_DEPTH).then(|| value.clone())
}

/// The causes that apply to one object, each once, with the value in question.
#[derive(Debug, Default)]
pub struct ObjectMatches {
    show_values: bool,
    causes: BTreeMap<FindingKey, Option<Value>>,
}

impl ObjectMatches {
    pub fn new(show_values: bool) -> Self {
        Self { show_values, causes: BTreeMap::new() }
    }

    pub fn add(&mut self, cause: FindingKey, value: Option<&Value>) {
        self.add_found(cause, || value);
    }

    pub fn add_found<'v>(&mut self, cause: FindingKey, find: impl FnOnce() -> Option<&'v Value>) {
        let show = self.show_values;
        self.causes.entry(cause).or_insert_with(|| show.then(find).flatten().and_then(quotable));
    }

    pub fn extend(&mut self, other: Self) {
        self.causes.extend(other.causes);
    }

    pub fn causes(&self) -> impl Iterator<Item = &FindingKey> {
        self.causes.keys()
    }
}

#[derive(Clone, Debug, Default)]
pub struct FindingCounts {
    causes: BTreeMap<FindingKey, Affected>,
    /// By the cause at their parent, the causes that differ only in the key at the end of their path.
    families: BTreeMap<FindingKey, SiblingGroup>,
}

#[derive(Clone, Debug, Default)]
struct SiblingGroup {
    objects: Affected,
    members: usize,
}

impl SiblingGroup {
    /// It then stands for its members, which are no longer counted apart.
    fn is_too_large(&self) -> bool {
        self.members > MAX_SIBLINGS
    }
}

impl FindingKey {
    fn family(&self) -> Option<Self> {
        self.path.name()?;
        Some(Self { path: self.path.parent()?, ..self.clone() })
    }
}

impl FindingCounts {
    pub fn record(&mut self, object: &Value, hits: ObjectMatches) {
        let families: BTreeSet<_> = hits.causes().filter_map(FindingKey::family).collect();
        families
            .into_iter()
            .for_each(|family| self.families.entry(family).or_default().objects.add_object(object, None));
        for (cause, value) in hits.causes {
            if let Some(affected) = self.entry(cause) {
                affected.add_object(object, value);
            }
        }
    }

    fn entry(&mut self, cause: FindingKey) -> Option<&mut Affected> {
        if !self.causes.contains_key(&cause)
            && let Some(family) = cause.family()
        {
            let family = self.families.entry(family).or_default();
            family.members += 1;
            if family.is_too_large() {
                return None;
            }
        }
        Some(self.causes.entry(cause).or_default())
    }

    pub fn merge(&mut self, other: Self) {
        for (cause, family) in other.families {
            let own = self.families.entry(cause).or_default();
            own.members += if family.is_too_large() { family.members } else { 0 };
            own.objects.merge(family.objects);
        }
        for (cause, affected) in other.causes {
            if let Some(own) = self.entry(cause) {
                own.merge(affected);
            }
        }
    }

    pub fn of<'a>(&'a self, check: &'a Check) -> impl Iterator<Item = (&'a FindingKey, &'a Affected)> {
        let stands_alone = |cause: &FindingKey| {
            !cause.family().and_then(|family| self.families.get(&family)).is_some_and(SiblingGroup::is_too_large)
        };
        let large = self.families.iter().filter(|(_, family)| family.is_too_large());
        let causes = self.causes.iter().filter(move |(cause, _)| cause.check == check.id && stands_alone(cause));
        causes.chain(large.filter(|(cause, _)| cause.check == check.id).map(|(cause, family)| (cause, &family.objects)))
    }

    pub fn get(&self, cause: &FindingKey) -> Option<&Affected> {
        self.causes
            .get(cause)
            .or_else(|| self.families.get(cause).filter(|family| family.is_too_large()).map(|family| &family.objects))
    }
}

#[test]
fn examples_are_the_first_by_name_whatever_the_order() {
    let example = |n: u32| Example {
        object: ObjectName { namespace: None, name: format!("{n:02}") },
        value: None,
        location: None,
    };
    let (mut odd, mut even) = (Affected::default(), Affected::default());
    (0..40).rev().for_each(|n| if n % 2 == 1 { odd.add(example(n)) } else { even.add(example(n)) });
    odd.merge(even);
    assert_eq!((odd.count, odd.examples), (40, (0..10).map(example).collect()));
}
