//! Objects set aside for a second pass: in memory while they are few, then in a nameless private file.

use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};

use anyhow::{Context, Result};
use rayon::prelude::*;
use tempfile::SpooledTempFile;

use crate::json::{self, Value};

pub const IN_MEMORY_BYTES: usize = 4 << 20;
const BATCH_BYTES: usize = 512 << 10;

pub struct Spool(SpooledTempFile);

impl Default for Spool {
    fn default() -> Self {
        Self(SpooledTempFile::new(IN_MEMORY_BYTES))
    }
}

/// One line of JSON for each object.
pub fn json_lines(objects: Vec<Value>) -> Vec<u8> {
    let line = |object: Value| {
        let mut line = serde_json::to_vec(&object).unwrap_or_default();
        line.push(b'\n');
        line
    };
    objects.into_par_iter().map(line).collect::<Vec<_>>().concat()
}

pub fn cannot_write() -> String {
    format!("cannot write a temporary file in {}", std::env::temp_dir().display())
}

impl Spool {
    pub fn push(&mut self, objects: Vec<Value>) -> Result<()> {
        self.0.write_all(&json_lines(objects)).with_context(cannot_write)
    }

    pub fn replay(&mut self, each: &mut dyn FnMut(Vec<Value>) -> Result<()>) -> Result<()> {
        self.0.seek(SeekFrom::Start(0))?;
        let mut reader = BufReader::new(&mut self.0);
        loop {
            let mut text = String::new();
            while text.len() < BATCH_BYTES && reader.read_line(&mut text)? > 0 {}
            if text.is_empty() {
                return Ok(());
            }
            each(text.par_lines().map(|line| json::parse(line.as_bytes())).collect::<Result<_, _>>()?)?;
        }
    }
}
