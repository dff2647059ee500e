//! A plan together with the document that it was read from.

use std::path::Path;

use anyhow::{Context, Result};

use crate::json::Value;
use crate::manifest;
use crate::plan::Plan;

/// The checksum is over the document as its release wrote it, so that is what a run or a Job keeps.
pub struct SavedPlan {
    pub plan: Plan,
    pub json: String,
}

impl SavedPlan {
    pub fn read(path: &Path) -> Result<Self> {
        Self::from_json(manifest::read_one(path)?.value).with_context(|| path.display().to_string())
    }

    pub fn from_json(json: Value) -> Result<Self> {
        Ok(Self { json: json.to_string(), plan: super::plan::from_json(json)? })
    }
}
