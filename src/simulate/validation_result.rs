//! What validation says about an object.

use crate::crd::FieldPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ViolationKind {
    /// The value is of another JSON type than the schema declares, so typed clients cannot decode it.
    WrongType,
    /// A required field is absent. The path names that field.
    Required,
    Enum,
    /// An `x-kubernetes-validations` rule is false or fails to evaluate.
    Cel,
    /// An item of a list of type `set` or `map` repeats the value or the keys of an earlier one.
    Duplicate,
    /// A bound lies outside the field's format, so that the server rejects every value.
    NoValidValue,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Violation {
    /// Concrete, with list indexes and map keys.
    pub path: FieldPath,
    pub kind: ViolationKind,
    /// What the schema demands. It holds no stored value and no index, so objects can be grouped by it.
    pub rule: String,
    /// Close to the server's words, and so may quote stored values.
    pub message: String,
    /// For a CEL rule that fails with `no such key`, that key. The rule has spelt it out, so it is no stored value.
    pub missing_key: Option<String>,
    /// How many segments of `path` lead to the value that was validated: for a required field, the object that lacks it.
    pub validated_depth: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ValidationResult {
    /// The errors that a create of the same object would get, and the errors in its status.
    pub invalid: Vec<Violation>,
    /// Why the update would be refused, after ratcheting. Empty if it would be accepted.
    pub blocking: Vec<Violation>,
    /// Rules with no known outcome. They count as neither passed nor failed.
    pub not_evaluated: Vec<Violation>,
}

impl ValidationResult {
    pub fn is_clean(&self) -> bool {
        self.invalid.is_empty() && self.blocking.is_empty() && self.not_evaluated.is_empty()
    }
}
