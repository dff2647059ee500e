//! The objects that a finding is about: how many, and the first of them by name.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::crd::{ObjectName, object};
use crate::json::Value;
use crate::manifest::Location;

/// How many objects a finding names, unless `--max-names` says otherwise.
pub const DEFAULT_MAX_NAMES: usize = 1_000;

/// One affected object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Example {
    #[serde(flatten)]
    pub object: ObjectName,
    /// The stored value in question. Only with `--show-values`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
    /// The manifest in question, for `drift`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
}

impl Example {
    pub fn named(object: ObjectName) -> Self {
        Self { object, value: None, location: None }
    }

    pub fn of(object: &Value) -> Self {
        Self::named(ObjectName::of(object))
    }
}

/// The result does not depend on the order in which objects are added.
#[derive(Clone, Debug)]
pub struct Affected {
    pub count: u64,
    pub examples: Vec<Example>,
    max_names: usize,
    /// In a part of a total that has all its names, the last of those. A later name would be dropped in the merge.
    last_name_of_total: Option<ObjectName>,
}

impl Default for Affected {
    fn default() -> Self {
        Self::naming(DEFAULT_MAX_NAMES)
    }
}

impl Affected {
    /// Keeps the names of this many objects, and at least one for a sentence to quote.
    pub fn naming(max_names: usize) -> Self {
        Self { count: 0, examples: Vec::new(), max_names: max_names.max(1), last_name_of_total: None }
    }

    /// No objects, in a part that will be merged into this total.
    pub fn new_part(&self, max_names: usize) -> Self {
        let part = Self::naming(max_names);
        Self { last_name_of_total: self.examples.get(part.max_names - 1).map(|last| last.object.clone()), ..part }
    }

    /// As [`Self::new_part`] of `total`, with the limit that `self` has.
    pub(super) fn new_part_of(&self, total: Option<&Self>) -> Self {
        total.unwrap_or(self).new_part(self.max_names)
    }

    pub fn add(&mut self, example: Example) {
        self.count += 1;
        self.offer(example);
    }

    /// As [`Self::add`], with no copy of a name that is not kept.
    pub fn add_object(&mut self, object: &Value, value: Option<Value>) {
        self.count += 1;
        let name = (object::namespace(object), object::name(object));
        let last = self.examples.get(self.max_names - 1).map(|last| &last.object).or(self.last_name_of_total.as_ref());
        if last.is_none_or(|last| name <= (last.namespace.as_deref(), last.name.as_str())) {
            self.offer(Example { value, ..Example::of(object) });
        }
    }

    fn offer(&mut self, example: Example) {
        let position = self.examples.partition_point(|kept| kept.object < example.object);
        if position < self.max_names {
            self.examples.insert(position, example);
            self.examples.truncate(self.max_names);
        }
    }

    /// A total that began empty takes on the limit of its parts.
    pub fn merge(&mut self, other: Self) {
        if self.count == 0 {
            *self = other;
            return;
        }
        self.count += other.count;
        for example in other.examples {
            // Both lists are sorted, so once one name comes too late, all the rest do.
            if self.examples.get(self.max_names - 1).is_some_and(|last| last.object < example.object) {
                break;
            }
            self.offer(example);
        }
    }
}

#[test]
fn examples_are_the_first_by_name_whatever_the_order() {
    let example = |n: u32| Example::named(ObjectName { namespace: None, name: format!("{n:02}") });
    let mut halves = [Affected::naming(10), Affected::naming(10)];
    for n in (0..40).rev() {
        halves[n as usize % 2].add(example(n));
    }
    let [mut all, odd] = halves;
    all.merge(odd);
    assert_eq!((all.count, all.examples), (40, (0..10).map(example).collect()));
}

#[test]
fn a_part_keeps_only_the_names_that_its_total_would() {
    let object = |name: &str| crate::json::json!({"metadata": {"name": name}});
    let mut total = Affected::naming(2);
    ["b", "d"].iter().for_each(|name| total.add_object(&object(name), None));
    let mut part = total.new_part(2);
    ["e", "c"].iter().for_each(|name| part.add_object(&object(name), None));
    assert_eq!(part.examples, [Example::of(&object("c"))]);
    total.merge(part);
    assert_eq!((total.count, total.examples), (4, vec![Example::of(&object("b")), Example::of(&object("c"))]));
}
