//! The files of `--rules`.

use std::path::PathBuf;

use anyhow::{Result, anyhow};

use crate::manifest::{self, Location};
use crate::plan::releases::{CrdSet, Release};
use crate::rules::{Rules, RulesError};

/// The rules of all the files, in their order. Empty without `--rules`.
#[derive(Default)]
pub struct RulesFromFile {
    pub rules: Rules,
    /// Where each file starts, and the position of its first rule.
    files: Vec<(Location, usize)>,
}

impl RulesFromFile {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut all = Self::default();
        for path in paths {
            let file = manifest::read_one(path)?;
            let rules = Rules::from_json(&file.value).map_err(|error| at_its_line(&file.location, error))?;
            all.files.push((file.location, all.rules.0.len()));
            all.rules.0.extend(rules.0);
        }
        Ok(all)
    }

    /// Refuses a rule that names a CRD or a path that does not exist.
    pub fn check_against(&self, installed: &CrdSet, releases: &[Release]) -> Result<()> {
        let Err(mut error) = crate::plan::check_rules(&self.rules, installed, releases) else { return Ok(()) };
        let position: usize = error.place[1].parse()?;
        let (start, first) = self.files.iter().rfind(|(_, first)| *first <= position).expect("each rule is in a file");
        error.place[1] = (position - first).to_string();
        Err(at_its_line(start, error))
    }
}

fn at_its_line(start: &Location, error: RulesError) -> anyhow::Error {
    let line = manifest::lines_of(start, std::slice::from_ref(&error.place))[0];
    anyhow!("{}: {error}", Location { line, ..start.clone() })
}
