//! Objects set aside to be looked up by a hash. Only that hash and a position stay in memory.

use std::io::{Read, Seek, SeekFrom, Write};

use anyhow::{Context, Result};
use tempfile::SpooledTempFile;

use super::spool::{IN_MEMORY_BYTES, cannot_write};
use crate::json::{self, Value};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    key: u64,
    offset: u64,
    length: usize,
}

pub struct KeyedSpoolWriter {
    file: std::io::BufWriter<SpooledTempFile>,
    entries: Vec<Entry>,
    length: u64,
}

impl Default for KeyedSpoolWriter {
    fn default() -> Self {
        Self { file: std::io::BufWriter::new(SpooledTempFile::new(IN_MEMORY_BYTES)), entries: Vec::new(), length: 0 }
    }
}

impl KeyedSpoolWriter {
    pub fn add(&mut self, key: u64, object: &Value) -> Result<()> {
        let text = serde_json::to_vec(object)?;
        self.file.write_all(&text).with_context(cannot_write)?;
        self.entries.push(Entry { key, offset: self.length, length: text.len() });
        self.length += text.len() as u64;
        Ok(())
    }

    pub fn finish(mut self) -> Result<KeyedSpool> {
        self.entries.sort_unstable();
        let file = self.file.into_inner().map_err(|error| error.into_error()).with_context(cannot_write)?;
        Ok(KeyedSpool { file, entries: self.entries })
    }
}

pub struct KeyedSpool {
    file: SpooledTempFile,
    /// Sorted by key, and then in the order in which they were added.
    entries: Vec<Entry>,
}

impl KeyedSpool {
    /// Each key once, in the order in which they were first added.
    pub fn keys(&self) -> Vec<u64> {
        let mut firsts: Vec<_> =
            self.entries.chunk_by(|a, b| a.key == b.key).map(|same| (same[0].offset, same[0].key)).collect();
        firsts.sort_unstable();
        firsts.into_iter().map(|(_, key)| key).collect()
    }

    /// The objects that were added under a key, in that order.
    pub fn get(&mut self, key: u64) -> Result<Vec<Value>> {
        let first = self.entries.partition_point(|entry| entry.key < key);
        let mut objects = Vec::new();
        for entry in self.entries[first..].iter().take_while(|entry| entry.key == key) {
            let mut text = vec![0; entry.length];
            self.file.seek(SeekFrom::Start(entry.offset))?;
            self.file.read_exact(&mut text)?;
            objects.push(json::parse(&text)?);
        }
        Ok(objects)
    }
}
