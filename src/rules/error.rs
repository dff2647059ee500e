//! Why the rules cannot handle an object. No message holds a stored value.

use crate::crd::FieldPath;

/// A value that a rule cannot handle.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{problem}", if path.is_root() { String::new() } else { format!("{path}: ") })]
pub struct RuleError {
    /// The rule's position among those applied.
    pub rule: usize,
    pub path: FieldPath,
    pub problem: Problem,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("the destination already holds a different value")]
    Occupied,
    #[error("the old and the new field were both edited, to different values")]
    BothEdited,
    #[error("the value has gone from both the old and the new field, perhaps on purpose")]
    Removed,
    #[error("one field has changed to its default, either on purpose or because a typed client dropped it")]
    ReplacedByDefault,
    #[error("the value has gone from both fields, and is too long for the annotation that would have restored it")]
    ValueUnknown,
    #[error("a list element that had this value was edited and now lacks it, or was replaced")]
    ElementNotRecognised,
    #[error("the way to the destination is blocked by a value of another type")]
    Blocked,
    #[error("the value cannot be converted without loss")]
    Inconvertible,
    #[error("a label or annotation must be text under a valid key, and a label a name of at most 63 characters")]
    UnfitForMetadata,
    #[error("`{expression}` fails: {cause}")]
    ExpressionFailed { expression: String, cause: String },
    #[error("the expression would change its own result, or fail on it; add a `when` that holds only for the old form")]
    ChangesOwnResult,
    #[error("the rule needs a field that the patch does not have")]
    NeedsWholeObject,
    #[error(
        "a rule computes this from a value that the patch overrides, and gives no result for the patch; set it here, or to null"
    )]
    OverrideLost,
    #[error("the `when` of the copy rule leaves this object in the old CRD; change that, or accept objects-stranded")]
    NotCopied,
}
