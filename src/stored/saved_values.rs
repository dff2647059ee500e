//! The saved values of a run, as they are stored: a record a line.

use serde::{Deserialize, Serialize};

use crate::json::Value;

/// The version of the Secrets that hold a run's plan, key and saved values.
pub const API_VERSION: &str = "crdplan/v1";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedRecord {
    pub reason: Reason,
    pub crd: String,
    /// Counts the runs of one plan, each of which but the last was rolled back.
    pub attempt: u32,
    /// The saved values, in an object of the version that they were read through.
    pub object: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// What a rollback would put back: the values at risk in the form from before the upgrade, with later edits. The
    /// latest record counts. It has the index of the CRD's first step towards the release.
    Original(usize),
    /// A write was about to erase or change them, and no other record had them.
    Erased,
    /// etcd held them, and the schema pruned them on every read.
    Hidden,
    /// The content of an object that a conversion webhook was about to convert.
    Unconverted,
    /// crdplan sent them, and the server did not store them.
    Dropped,
    /// A whole object that an installer was about to delete or overwrite.
    Installer,
    /// Not values, but a CRD that was about to be changed for a moment, to read its hidden values.
    Crd,
    /// Not values, but the generation that an object had when the run stopped watching at the gate.
    Generation,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Original(_) => "original",
            Self::Erased => "erased",
            Self::Hidden => "hidden",
            Self::Unconverted => "unconverted",
            Self::Dropped => "dropped",
            Self::Installer => "installer",
            Self::Crd => "crd",
            Self::Generation => "generation",
        }
    }
}
