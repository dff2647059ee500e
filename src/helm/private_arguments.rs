//! The `--set` and `--helm-arg` arguments of a plan. They can hold secrets, so they are kept out of the plan, which is
//! shared and reviewed, in a file beside it that only its owner can read.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

const API_VERSION: &str = "crdplan/v1";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PrivateArguments {
    api_version: String,
    kind: String,
    /// The checksum of the plan that they belong to.
    plan: String,
    pub set: Vec<String>,
    pub helm_arguments: Vec<String>,
}

impl PrivateArguments {
    pub fn new(plan_checksum: &str, set: Vec<String>, helm_arguments: Vec<String>) -> Self {
        Self {
            api_version: API_VERSION.into(),
            kind: "HelmArguments".into(),
            plan: plan_checksum.into(),
            set,
            helm_arguments,
        }
    }

    pub fn path_beside(plan_file: &Path) -> PathBuf {
        plan_file.with_added_extension("helm-args")
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let write = || -> Result<()> {
            // A temporary file is created for its owner alone.
            let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))?;
            writeln!(file, "{}", serde_json::to_string_pretty(self)?)?;
            file.persist(path)?;
            Ok(())
        };
        write().with_context(|| format!("{}: cannot write it", path.display()))
    }

    /// None if there is no such file.
    pub fn load(path: &Path, plan_checksum: &str) -> Result<Option<Self>> {
        if !path.exists() {
            return Ok(None);
        }
        let read = || -> Result<Self> {
            let saved: Self = serde_json::from_slice(&fs::read(path)?)?;
            ensure!(saved.api_version == API_VERSION, "it is {}, and needs a newer crdplan", saved.api_version);
            ensure!(saved.plan == plan_checksum, "it belongs to another plan");
            Ok(saved)
        };
        read().map(Some).with_context(|| format!("{}: cannot use these Helm arguments", path.display()))
    }
}
