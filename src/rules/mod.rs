//! The user's decisions, and what they do to an object.

mod accepted;
mod apply;
mod conversion;
pub mod copy;
mod elements;
mod erased;
mod error;
mod evaluate;
mod key;
mod model;
pub mod moves;
mod places;
pub mod read;
mod restore;
mod stages;
mod undo;

pub use accepted::is_pruned_whole;
pub use apply::Transform;
pub use conversion::{CopyCondition, ManifestConversion};
pub use elements::{Elements, Pairing};
pub use erased::ErasableFields;
pub use error::{Problem, RuleError};
pub use evaluate::Extent;
pub use key::RunKey;
pub use model::{Rule, RulesFile, ScalarType, Stage, Verb};
pub use places::{remove_all, slot};
pub use read::RulesError;
pub use restore::{FieldPair, RestorePolicy};
pub use undo::Undo;

use crate::crd::FieldPath;
use crate::simulate::cel::Expression;

/// What a suggested rule holds where only a person knows the answer.
pub const PLACEHOLDER: &str = "FILL-IN";

#[derive(Clone, Debug, Default)]
pub struct Rules(pub Vec<Rule>);

impl Rules {
    /// The rules that name a CRD, in order.
    pub fn of<'a>(&'a self, crd: &str) -> impl Iterator<Item = &'a Verb> {
        self.0.iter().filter(move |rule| rule.crd == crd).map(|rule| &rule.verb)
    }

    /// The rules that change a CRD's objects.
    pub fn edits(&self, crd: &str) -> Vec<Verb> {
        self.of(crd).filter(|verb| verb.subject().is_some()).cloned().collect()
    }

    /// The CRD that a `copy` rule names, and the namespace if it gives one.
    pub fn copy_of(&self, crd: &str) -> Option<(&str, Option<&str>)> {
        self.of(crd).find_map(|verb| match verb {
            Verb::Copy { to, namespace, .. } => Some((to.as_str(), namespace.as_deref())),
            _ => None,
        })
    }

    /// The `when` of its `copy` rule.
    pub fn copy_condition(&self, crd: &str) -> Option<&Expression> {
        self.of(crd).find(|verb| matches!(verb, Verb::Copy { .. }))?.when()
    }

    pub fn accepts(&self, crd: &str, check: &str, at: Option<&FieldPath>) -> bool {
        self.of(crd).any(|verb| verb.accepts(check, at))
    }

    pub fn accepts_anywhere(&self, crd: &str, wanted: &str) -> bool {
        self.of(crd).any(|verb| matches!(verb, Verb::Accept { check, .. } if check == wanted))
    }

    pub fn has_move(&self, crd: &str) -> bool {
        carry_values(&self.edits(crd))
    }
}

impl Verb {
    /// Whether this is an `accept` rule for a finding of that check at that path.
    pub fn accepts(&self, id: &str, at: Option<&FieldPath>) -> bool {
        let Self::Accept { check, path, .. } = self else { return false };
        check == id && path.as_ref().is_none_or(|path| at.is_some_and(|at| path.contains(at)))
    }
}

/// The paths that rules drop or move elsewhere, for [`crate::loss::LossPolicy::with_removed_by_rules`].
pub fn removed_paths(rules: &[Verb]) -> impl Iterator<Item = FieldPath> {
    rules.iter().filter_map(Verb::removes).cloned()
}

/// The paths that rules move values from, for [`crate::loss::LossPolicy::with_awaiting_move`].
pub fn move_sources(rules: &[Verb]) -> impl Iterator<Item = FieldPath> {
    rules.iter().filter_map(|rule| if let Verb::Move { from, .. } = rule { Some(from.clone()) } else { None })
}

/// Whether the rules carry values from old fields to new ones, by a `move`, or by a `set` that computes its value beside a
/// `drop`. Objects then have both until the operator is upgraded.
pub fn carry_values(rules: &[Verb]) -> bool {
    let has = |wanted: fn(&Verb) -> bool| rules.iter().any(wanted);
    has(|rule| matches!(rule, Verb::Move { .. }))
        || (has(Verb::is_computed_set) && has(|rule| matches!(rule, Verb::Drop { .. })))
}
