//! Questions that follow from the schemas alone, and are then put to each object.

use super::tally::FindingKey;
use crate::crd::{FieldPath, object};
use crate::json::Value;
use crate::simulate::Stored;

pub struct Probe {
    pub cause: FindingKey,
    pub path: FieldPath,
    pub test: Test,
    /// Asks only objects that may be stored in this version.
    pub stored_as: Option<String>,
    /// Asks only objects that were read through this version.
    pub shown_through: Option<String>,
}

#[derive(Clone)]
pub enum Test {
    Present,
    Equals(Value),
    /// An object without this key.
    Lacks(String),
}

impl Probe {
    /// Asks every object, at the cause's own path.
    pub fn new(cause: FindingKey, test: Test) -> Self {
        Self { path: cause.path.clone(), cause, test, stored_as: None, shown_through: None }
    }

    pub fn ask<'a>(&self, stored: &'a Stored) -> Option<&'a Value> {
        let applies = self.stored_as.as_ref().is_none_or(|version| stored.versions.contains(version))
            && self.shown_through.as_ref().is_none_or(|version| object::group_version(&stored.object).1 == version);
        let passes = |value: &Value| match &self.test {
            Test::Present => true,
            Test::Equals(expected) => value == expected,
            Test::Lacks(key) => value.as_object().is_some_and(|fields| !fields.contains_key(key)),
        };
        applies.then(|| self.path.find(&stored.object, passes)).flatten()
    }
}
