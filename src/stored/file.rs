//! Writes a file that only its owner can read, and that appears whole or not at all.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

pub fn write(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    // A device or a pipe must be written to, not replaced.
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return write(&mut std::fs::File::create(path).with_context(cannot_write(path))?);
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(folder).with_context(cannot_write(path))?;
    write(&mut file)?;
    file.persist(path).map(drop).with_context(cannot_write(path))
}

pub fn write_text(path: &Path, text: &str) -> Result<()> {
    write(path, |file| file.write_all(text.as_bytes()).with_context(cannot_write(path)))
}

pub fn cannot_write(path: &Path) -> impl FnOnce() -> String {
    || format!("{}: cannot write it", path.display())
}
