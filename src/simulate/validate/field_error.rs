//! A validation error (`field.Error`), with whether ratcheting lets an update keep it.

use crate::crd::FieldPath;
use crate::json::Value;
use crate::simulate::{Violation, ViolationKind};

/// When an update may keep an error.
#[derive(Clone, Copy, PartialEq)]
pub enum Ratcheting {
    Never,
    /// Ratcheting: if the value at this many segments of the path is unchanged.
    IfUnchanged(usize),
    /// If the old object breaks a list type anywhere.
    IfOldObjectBreaksListTypes,
}

pub struct FieldError {
    pub violation: Violation,
    pub ratcheting: Ratcheting,
    /// Whether the server skips all CEL rules on meeting it.
    pub stops_rules: bool,
}

impl FieldError {
    /// An error that no update may keep. The message quotes the value if it is a scalar.
    pub fn new(path: FieldPath, kind: ViolationKind, rule: String, value: Option<&Value>) -> Self {
        let message = match value {
            Some(scalar) if !scalar.is_object() && !scalar.is_array() => format!("{rule}, but is {scalar}"),
            _ => rule.clone(),
        };
        let stops_rules = !matches!(kind, ViolationKind::Duplicate | ViolationKind::Other);
        Self {
            violation: Violation { validated_depth: path.0.len(), path, kind, rule, message, missing_key: None },
            ratcheting: Ratcheting::Never,
            stops_rules,
        }
    }
}
