//! The errors of CRD validation.

use crate::crd::FieldPath;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CrdValidationError {
    pub version: Option<String>,
    /// The schema node that has the error, as a path into objects.
    pub path: Option<FieldPath>,
    pub reason: String,
    /// Whether the update changes a field that cannot change: the scope or the kind.
    pub changes_immutable_field: bool,
}

/// The server waives each of these but `Strict` for a CRD that already breaks it anywhere.
#[derive(Clone, Copy, PartialEq)]
pub enum Requirement {
    Strict,
    Schema,
    TypeName,
    Structural,
    PrunedDefault,
    AtomicSetItems,
    PresentListKeys,
    KnownReviewVersion,
}

/// Collects the errors of one CRD.
#[derive(Default)]
pub struct CrdErrors {
    /// The version that is being validated.
    pub version: Option<String>,
    pub raised: Vec<(Requirement, CrdValidationError)>,
    pub unchecked: Vec<CrdValidationError>,
}

impl CrdErrors {
    pub fn raise(&mut self, requirement: Requirement, path: Option<&FieldPath>, reason: impl Into<String>) {
        self.raised.push((requirement, self.error(path, reason)));
    }

    pub fn refuse(&mut self, reason: impl Into<String>) {
        self.raise(Requirement::Strict, None, reason);
    }

    pub fn refuse_immutable_change(&mut self, reason: String) {
        self.raised.push((
            Requirement::Strict,
            CrdValidationError { changes_immutable_field: true, ..self.error(None, reason) },
        ));
    }

    pub fn add_unchecked(&mut self, path: Option<&FieldPath>, reason: impl Into<String>) {
        self.unchecked.push(self.error(path, reason));
    }

    pub fn has_unmet(&self, requirement: Requirement) -> bool {
        self.raised.iter().any(|(raised, _)| *raised == requirement)
    }

    fn error(&self, path: Option<&FieldPath>, reason: impl Into<String>) -> CrdValidationError {
        CrdValidationError {
            version: self.version.clone(),
            path: path.cloned(),
            reason: reason.into(),
            changes_immutable_field: false,
        }
    }
}
