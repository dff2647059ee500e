//! What a recovery asks of the backups.

use std::path::PathBuf;

use anyhow::Result;

use crate::crd::Crd;
use crate::json::Value;
use crate::plan::RestoreSource;
use crate::plan::releases::CrdSet;

/// The objects of the backups, read by the caller.
pub trait Backups: Sync {
    fn paths(&self) -> &[PathBuf];

    /// The latest of each name.
    fn crds(&self) -> &CrdSet;

    /// Every saved object of the same kind and name.
    fn copies_of(&self, live: &Value) -> Result<Vec<Value>>;

    /// Visits the copies of each saved object that `copies_of` was never asked for.
    fn for_each_without_live_object(&self, visit: &mut dyn FnMut(Vec<Value>) -> Result<()>) -> Result<()>;

    /// None if the backups hold no object of this CRD.
    fn source_of(&self, crd: &Crd) -> Option<RestoreSource>;

    fn encrypted_objects(&self, crd: &str) -> u64;
}
