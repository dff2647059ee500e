//! Tests that follow from the schemas alone, and are then put to each object.

use super::counts::{FindingKey, ObjectMatches};
use super::need::Need;
use crate::crd::{FieldPath, object};
use crate::json::Value;
use crate::simulate::Stored;

pub struct Probe {
    /// What an object that passes the test is counted under.
    pub key: FindingKey,
    /// What such an object requires of the plan.
    pub need: Option<Need>,
    pub path: FieldPath,
    pub test: Test,
    /// Tests only objects that may be stored in this version.
    pub stored_as: Option<String>,
    /// Tests only objects that were read through this version.
    pub read_through: Option<String>,
}

#[derive(Clone)]
pub enum Test {
    Present,
    Equals(Value),
    /// An object without this key.
    Lacks(String),
}

impl Probe {
    /// Tests every object, at the key's own path.
    pub fn new(key: FindingKey, test: Test) -> Self {
        Self { path: key.path.clone(), key, need: None, test, stored_as: None, read_through: None }
    }

    pub fn observe(&self, stored: &Stored, matches: &mut ObjectMatches) {
        if !self.applies_to(stored) {
            return;
        }
        let Some(value) = self.path.find(&stored.object, |value| self.test.passes(value)) else { return };
        let value_to_show = matches!(self.test, Test::Equals(_)).then_some(value);
        matches.add(self.key.clone(), value_to_show);
        if let Some(need) = &self.need {
            matches.need(need.clone());
        }
    }

    fn applies_to(&self, stored: &Stored) -> bool {
        self.stored_as.as_ref().is_none_or(|version| stored.versions.contains(version))
            && self.read_through.as_ref().is_none_or(|version| object::group_version(&stored.object).1 == version)
    }
}

impl Test {
    fn passes(&self, value: &Value) -> bool {
        match self {
            Self::Present => true,
            Self::Equals(expected) => value == expected,
            Self::Lacks(key) => value.as_object().is_some_and(|fields| !fields.contains_key(key)),
        }
    }
}
