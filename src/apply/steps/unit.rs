//! What every kind of step implements.

use anyhow::Result;

use crate::apply::context::{Outcome, StepContext};

/// A step must be safe to run again after it was killed at any point.
pub(super) trait StepUnit {
    async fn run(&self, cx: &StepContext<'_>) -> Result<Outcome>;

    /// Tries the step without changing anything, and says what was tried. None if it cannot be tried yet.
    async fn dry_run(&self, _cx: &StepContext<'_>, _earlier: EarlierChanges) -> Result<Option<String>> {
        Ok(None)
    }
}

/// Whether the CRD and its objects are in the state that the step will meet in a real run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EarlierChanges {
    Made,
    /// An earlier step of the dry run would have changed the CRD or its objects.
    Pending,
}
