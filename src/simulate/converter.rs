//! Conversion by a webhook, which is a program and cannot be simulated.

use anyhow::Result;

use crate::crd::Crd;
use crate::json::Value;

/// Calls the conversion webhook of a release.
pub trait Converter: Sync {
    /// The objects in `version`, in the same order and not yet pruned. An object that the webhook refuses has the
    /// webhook's message in its place. The whole call fails if the webhook cannot be reached.
    fn convert(&self, crd: &Crd, objects: &[Value], version: &str) -> Result<Vec<Result<Value, String>>>;
}
