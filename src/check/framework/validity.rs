//! Sorts the validation errors of one object into classes, so that one cause gives one finding.

use crate::crd::Subtrees;
use crate::simulate::{ValidationResult, Violation, ViolationKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Validity {
    /// The value is newly of the wrong type, so typed clients cannot decode it.
    WrongType,
    /// The error newly blocks every update, as validation ratcheting does not cover it.
    Frozen,
    /// The error is ratcheted, or blocked updates under the installed CRD already.
    Invalid,
    /// The simulator could not evaluate the rule.
    NotEvaluated,
}

/// `before` gives the verdict under the installed CRD: an error that exists already needs no decision now.
pub fn classify(verdict: &ValidationResult, before: impl FnOnce() -> ValidationResult) -> Vec<(Validity, &Violation)> {
    if verdict.is_clean() {
        return Vec::new();
    }
    let before = before();
    let was_invalid = membership(&before.invalid);
    let was_blocking = membership(&before.blocking);
    let is_blocking = membership(&verdict.blocking);

    let is_newly_wrong_type =
        |violation: &&Violation| violation.kind == ViolationKind::WrongType && !was_invalid(violation);
    let mut classified: Vec<_> =
        verdict.invalid.iter().filter(is_newly_wrong_type).map(|violation| (Validity::WrongType, violation)).collect();
    let wrong_types: Subtrees = classified.iter().map(|&(_, violation)| &violation.path).collect();
    for violation in verdict.blocking.iter().chain(&verdict.invalid) {
        if wrong_types.contain(&violation.path) {
            continue;
        }
        let newly_blocks_updates = is_blocking(violation) && !was_blocking(violation);
        classified.push((if newly_blocks_updates { Validity::Frozen } else { Validity::Invalid }, violation));
    }
    classified.extend(verdict.not_evaluated.iter().map(|violation| (Validity::NotEvaluated, violation)));
    classified
}

/// A test for whether the same constraint is violated at the same place in `violations`.
fn membership(violations: &[Violation]) -> impl Fn(&Violation) -> bool {
    let known: foldhash::HashSet<_> = violations.iter().map(|known| (&known.path, &known.rule)).collect();
    move |violation| known.contains(&(&violation.path, &violation.rule))
}
