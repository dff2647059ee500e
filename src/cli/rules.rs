//! `--rules` and `--suggest-rules`, for the commands that take a rules file.

use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::check::Finding;
use crate::input::RulesFromFile;
use crate::report;
use crate::stored::file::write_text;

#[derive(clap::Args)]
pub struct RulesArg {
    /// Your decisions: moves, conversions, drops and accepted findings. A file or an https:// address; repeat it to combine several, in order
    #[arg(long, value_name = "FILE")]
    rules: Vec<PathBuf>,
}

impl RulesArg {
    pub fn read(&self) -> Result<RulesFromFile> {
        crate::runtime::block_on(RulesFromFile::read(&self.rules))
    }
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
