//! Bytes to documents and back, as kubectl reads them.
//!
//! `source` finds the files, `cut` cuts them into pieces without parsing, `parse` turns a piece into a value, and
//! `unpack` decides which objects that value holds.

mod cut;
mod emit;
mod error;
mod limits;
mod lines;
mod outline;
mod parse;
mod prepare;
mod read;
mod scalar;
mod scan;
mod source;
#[cfg(test)]
mod tests;
mod unpack;
mod visitor;
mod window;

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use emit::{to_flow_yaml, to_yaml};

#[cfg(test)]
use error::Error;

use crate::json::Value;
pub use limits::QUOTABLE_DEPTH;
pub use lines::lines_of;
#[cfg(any(fuzzing, test))]
pub use read::read_bytes;
pub use read::{first_document, read_all, read_one, stream};
pub use source::{File, display_name, find as find_files};

/// One object, and where it was read.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    pub value: Value,
    pub location: Location,
    /// The path in the latest `# Source:` comment above the document, with which Helm names a chart's file.
    pub helm_source: Option<Arc<str>>,
}

/// Where a document starts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Location {
    /// The path as the user gave it, or `-` for standard input.
    pub file: Arc<str>,
    /// Counted from 1.
    pub line: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", source::display_name(&self.file), self.line)
    }
}
