//! What the user's rules decide about one CRD, as far as checks need to know it.

use super::metadata::Check;
use crate::crd::FieldPath;
use crate::json::Value;

#[derive(Default)]
pub struct Decisions {
    /// The id of each accepted check, with the path below which it is accepted.
    pub accepted: Vec<(String, FieldPath)>,
    /// The paths that rules leave empty.
    pub removed: Vec<FieldPath>,
    /// The path of each `map` rule, with the values that it replaces.
    pub mapped: Vec<(FieldPath, Vec<String>)>,
}

impl Decisions {
    pub fn accept(&self, check: &Check, path: &FieldPath) -> bool {
        self.accepted.iter().any(|(id, accepted)| id == check.id && accepted.contains(path))
    }

    pub fn remove(&self, path: &FieldPath) -> bool {
        self.removed.iter().any(|removed| removed.contains(path))
    }

    /// Whether a rule replaces or removes this string at this path.
    pub fn change(&self, path: &FieldPath, value: &Value) -> bool {
        let replaces = |(mapped, values): &(FieldPath, Vec<String>)| {
            mapped.contains(path) && values.iter().any(|replaced| value.as_str() == Some(replaced))
        };
        self.remove(path) || self.mapped.iter().any(replaces)
    }
}
