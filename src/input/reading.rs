//! What every reader of objects passes them to, and what it returns.

use anyhow::Result;

use crate::crd::Unsimulated;
use crate::json::Value;
use crate::manifest::Document;

/// Receives objects a batch at a time, so that memory does not grow with their number.
pub type EachBatch<'a> = &'a mut dyn FnMut(Vec<Value>) -> Result<()>;
pub type EachDocuments<'a> = &'a mut dyn FnMut(Vec<Document>) -> Result<()>;

/// What a reading could not pass on.
#[derive(Default)]
pub struct Gaps {
    /// Resources whose objects may have an owner in scope, and that could not be listed.
    pub unlisted: Vec<String>,
    pub unsimulated: Vec<Unsimulated>,
}

/// How many lists are begun before their turn. Each holds up to two pages, so this also bounds memory.
pub(super) const LISTS_AHEAD: usize = 3;
