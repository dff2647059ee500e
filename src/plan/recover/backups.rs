//! What a recovery asks of the backups.

use anyhow::Result;

use crate::json::Value;
use crate::plan::RestoreSource;

/// The objects of the backups, read by the caller.
pub trait Backups: Sync {
    /// Every saved object of the same kind and name.
    fn copies_of(&self, live: &Value) -> Result<Vec<Value>>;

    /// Visits one copy of each saved object that `copies_of` was never asked for.
    fn for_each_without_live_object(&self, visit: &mut dyn FnMut(&Value)) -> Result<()>;

    /// None if the backups hold no object of this CRD.
    fn source_of(&self, crd: &str) -> Option<RestoreSource>;

    fn encrypted_objects(&self, crd: &str) -> u64;
}
