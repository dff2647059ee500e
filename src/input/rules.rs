//! The file of `--rules`.

use std::path::Path;

use anyhow::{Result, anyhow};

use crate::manifest::{self, Location};
use crate::plan::releases::{CrdSet, Release};
use crate::rules::{Rules, RulesError};

/// Empty without `--rules`.
#[derive(Default)]
pub struct RulesFromFile {
    pub rules: Rules,
    start: Option<Location>,
}

impl RulesFromFile {
    pub fn read(path: &Path) -> Result<Self> {
        let file = manifest::read_one(path)?;
        let rules = Rules::from_json(&file.value).map_err(|error| at_its_line(&file.location, error))?;
        Ok(Self { rules, start: Some(file.location) })
    }

    /// Refuses a rule that names a CRD or a path that does not exist.
    pub fn check_against(&self, installed: &CrdSet, releases: &[Release]) -> Result<()> {
        match (crate::plan::check_rules(&self.rules, installed, releases), &self.start) {
            (Err(error), Some(start)) => Err(at_its_line(start, error)),
            _ => Ok(()),
        }
    }
}

fn at_its_line(start: &Location, error: RulesError) -> anyhow::Error {
    let line = manifest::lines_of(start, std::slice::from_ref(&error.place))[0];
    anyhow!("{}: {error}", Location { line, ..start.clone() })
}
