//! Bytes to documents and back, as kubectl reads them.
//!
//! `file` finds the files. `split` divides each into pieces without parsing it: documents, and the items of long
//! lists. `parse` turns a piece into a value, through `json` or `yaml`, and `unpack` decides which objects that value
//! holds. `read` runs these stages side by side. `emit` writes YAML, and `lines` finds a node's line for a finding.

mod diagnose;
pub mod edit;
mod emit;
mod error;
mod file;
mod json;
mod limits;
mod lines;
mod list;
mod parse;
mod read;
mod read_buffer;
mod scalar;
mod scan;
mod split;
#[cfg(test)]
mod tests;
mod unicode_breaks;
mod unpack;
mod yaml;

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use emit::{to_flow_yaml, to_yaml};

#[cfg(test)]
use error::Error;

use crate::json::Value;
pub use file::{File, HEAD_BYTES, decoded, find as find_files};
pub use limits::{MAX_OBJECT_BYTES, QUOTABLE_DEPTH};
pub use lines::{KeyPath, lines_of_many};
pub use read::{first_document, read_all, read_one, read_text, read_value, stream, stream_large};

const STANDARD_INPUT: &str = "-";

pub fn display_name(file: &str) -> &str {
    if file == STANDARD_INPUT { "standard input" } else { file }
}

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
        write!(f, "{}:{}", display_name(&self.file), self.line)
    }
}
