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
}

impl Default for Affected {
    fn default() -> Self {
        Self::naming(DEFAULT_MAX_NAMES)
    }
}

impl Affected {
    /// Keeps the names of this many objects, and at least one for a sentence to quote.
    pub fn naming(max_names: usize) -> Self {
        Self { count: 0, examples: Vec::new(), max_names: max_names.max(1) }
    }

    pub fn add(&mut self, example: Example) {
        self.count += 1;
        self.offer(example);
    }

    /// As [`Self::add`], with no copy of a name that is not kept.
    pub fn add_object(&mut self, object: &Value, value: Option<Value>) {
        self.count += 1;
        let name = (object::namespace(object), object::name(object));
        let comes_later = |last: &Example| name > (last.object.namespace.as_deref(), last.object.name.as_str());
        if !self.examples.get(self.max_names - 1).is_some_and(comes_later) {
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
