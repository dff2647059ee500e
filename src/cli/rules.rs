//! `--rules` and `--suggest-rules`, for the commands that take a rules file.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};

use super::plan_file::write_text;
use crate::check::Finding;
use crate::manifest::{self, Location};
use crate::plan::releases::{CrdSet, Release};
use crate::report;
use crate::rules::{Rules, RulesError};

#[derive(clap::Args)]
pub struct RulesArg {
    /// Your decisions: moves, conversions, drops and accepted findings
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
}

/// Empty without `--rules`.
#[derive(Clone, Default)]
pub struct RulesFromFile {
    pub rules: Rules,
    start: Option<Location>,
}

impl RulesArg {
    pub fn read(&self) -> Result<RulesFromFile> {
        let Some(path) = &self.rules else { return Ok(RulesFromFile::default()) };
        let file = manifest::read_one(path)?;
        let rules = Rules::from_json(&file.value).map_err(|error| at_its_line(&file.location, error))?;
        Ok(RulesFromFile { rules, start: Some(file.location) })
    }
}

impl RulesFromFile {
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

#[derive(clap::Args)]
pub struct SuggestRulesArg {
    /// Write the suggested rules to a new file, to fill in
    #[arg(long, value_name = "FILE")]
    suggest_rules: Option<PathBuf>,
}

impl SuggestRulesArg {
    /// To be called before any long work.
    pub fn refuse_existing_file(&self) -> Result<()> {
        if let Some(file) = self.suggest_rules.as_ref().filter(|file| file.is_file()) {
            bail!("{}: it exists already, and may hold your decisions; name a new file", file.display());
        }
        Ok(())
    }

    pub fn write(&self, findings: &[Finding]) -> Result<()> {
        let Some(path) = &self.suggest_rules else { return Ok(()) };
        write_text(path, &report::suggested_rules(findings))
    }
}
