//! Reading and saving a plan.

use std::path::Path;

use anyhow::{Context, Result};

use super::terminal::write_file;
use crate::manifest;
use crate::plan::Plan;

pub fn read_plan(path: &Path) -> Result<Plan> {
    crate::stored::plan::from_json(manifest::read_one(path)?.value).with_context(|| path.display().to_string())
}

pub fn save_plan(path: &Path, plan: &Plan) -> Result<()> {
    write_text(path, &manifest::to_yaml(plan))
}

pub fn write_text(path: &Path, text: &str) -> Result<()> {
    write_file(path, |file| {
        file.write_all(text.as_bytes()).with_context(|| format!("{}: cannot write it", path.display()))
    })
}
