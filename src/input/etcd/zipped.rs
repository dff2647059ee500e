//! An etcd snapshot as k3s and RKE2 save it under `--etcd-snapshot-compress`: the only file of a zip archive.

use std::fs;
use std::io::{self, BufReader, Read, Write};

use anyhow::{Context, Result, ensure};
use zip::ZipArchive;

use super::bbolt::{self, Error, MAX_FILE_BYTES};
use crate::input::spool::cannot_write;
use crate::manifest::HEAD_BYTES;

pub fn is_zip(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04")
}

/// The snapshot in a nameless temporary file, since its pages are not read in order.
pub fn unzip(archive: fs::File) -> Result<fs::File> {
    const DAMAGED: &str = "the zip archive is damaged or cut short; copy it again";
    const OTHER_CONTENT: &str = "this zip archive holds something other than one etcd snapshot; unpack it first";
    let mut archive = ZipArchive::new(BufReader::new(archive)).context(DAMAGED)?;
    ensure!(archive.len() == 1, OTHER_CONTENT);
    let entry = archive.by_index(0).context("the zip archive cannot be read; unpack it first")?;
    let size = entry.size();
    ensure!(size <= MAX_FILE_BYTES, Error::TooLarge);
    // One byte more than it states shows an archive that understates its size.
    let mut content = entry.take(size + 1);
    let mut head = Vec::new();
    content.by_ref().take(HEAD_BYTES).read_to_end(&mut head).context(DAMAGED)?;
    ensure!(bbolt::begins(&head), OTHER_CONTENT);
    let mut file = tempfile::tempfile().with_context(cannot_write)?;
    file.write_all(&head).with_context(cannot_write)?;
    let rest = io::copy(&mut content, &mut file).map_err(|error| match error.raw_os_error() {
        Some(_) => anyhow::Error::new(error).context(cannot_write()),
        None => anyhow::anyhow!(DAMAGED),
    })?;
    ensure!(head.len() as u64 + rest == size, DAMAGED);
    Ok(file)
}
