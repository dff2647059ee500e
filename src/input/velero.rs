//! Reads a Velero backup: the `.tar.gz` as it lies in object storage, or the folder that unpacking it gives.
//!
//! Each object is a JSON file below `resources/PLURAL.GROUP/`, once for each API version in which it was saved.

use std::cell::Cell;
use std::fs;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::bufread::MultiGzDecoder;
use rayon::prelude::*;
use walkdir::WalkDir;

use super::reading::EachDocuments;
use crate::manifest::{self, File, MAX_OBJECT_BYTES};
use crate::words::counted;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const TAR_MAGIC: &[u8] = b"ustar";
const TAR_MAGIC_OFFSET: usize = 257;
const TAR_BLOCK_BYTES: u64 = 512;
/// For the headers of one entry, long names included, and for the padding at the end of the archive.
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// As for an etcd snapshot.
const MAX_UNPACKED_BYTES: u64 = 16 << 30;
/// Objects shrink to about a twentieth, and nothing but a repeated byte to a five-hundredth. This refuses such an archive
/// long before it reaches the limit above.
const MAX_COMPRESSION: u64 = 500;
const SMALL_ARCHIVE_BYTES: u64 = 256 << 20;
/// In object storage, it lies beside the archive.
const RECORD_FILE: &str = "velero-backup.json";
const CRD_FOLDER: &str = "customresourcedefinitions.apiextensions.k8s.io";
const BATCH_BYTES: usize = 1 << 20;

pub enum VeleroBackup {
    Archive(File),
    Folder(PathBuf),
}

/// Which files of a backup to parse.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Crds,
    Objects,
    Everything,
}

/// Whether a file that starts with these bytes is an archive.
pub fn begins(head: &[u8]) -> bool {
    head.starts_with(GZIP_MAGIC) || head.get(TAR_MAGIC_OFFSET..).is_some_and(|rest| rest.starts_with(TAR_MAGIC))
}

impl VeleroBackup {
    /// Recognises an unpacked backup, and a backup's folder in object storage, which holds the archive beside logs.
    pub fn in_folder(folder: &Path) -> Option<Self> {
        if folder.join("metadata/version").is_file() && folder.join("resources").is_dir() {
            return Some(Self::Folder(folder.to_owned()));
        }
        let archive = folder.join(folder.file_name()?).with_added_extension("tar.gz");
        let is_in_object_storage = archive.is_file() && folder.join(RECORD_FILE).is_file();
        is_in_object_storage.then(|| Self::Archive(File::named(&archive)))
    }

    /// What the backup's own record says, if that lies beside the archive and is not of a success.
    pub fn failure(&self) -> Option<String> {
        let record = match self {
            Self::Archive(file) => file.path().with_file_name(RECORD_FILE),
            Self::Folder(folder) => folder.join(RECORD_FILE),
        };
        let status = manifest::read_one(&record).ok()?.value["status"].take();
        let phase = status["phase"].as_str().unwrap_or_default();
        let errors = status["errors"].as_u64().unwrap_or_default();
        let has_failed = phase.contains("Failed") || phase == "InProgress" || errors > 0;
        has_failed.then(|| format!("{} has the phase {phase} and {}", record.display(), counted(errors, "error")))
    }

    pub fn can_be_read_twice(&self) -> bool {
        !matches!(self, Self::Archive(file) if file.is_pipe())
    }

    /// An archive is known to be whole only at its end, so an error may follow some batches.
    pub fn read(&self, part: Part, each: EachDocuments<'_>) -> Result<()> {
        match self {
            Self::Archive(file) => read_archive(manifest::display_name(&file.name), file.bytes()?, part, each),
            Self::Folder(folder) => read_folder(folder, part, each),
        }
    }
}

/// The `PLURAL.GROUP` of the object that a file holds. None for any other file.
fn resource_of(path: &Path) -> Option<&str> {
    // macOS adds a hidden file for each one that it packs.
    let is_hidden = path.file_name()?.as_encoded_bytes().starts_with(b".");
    if is_hidden || path.extension()? != "json" {
        return None;
    }
    path.iter().skip_while(|part| *part != "resources").nth(1)?.to_str()
}

impl Part {
    fn includes(self, resource: &str) -> bool {
        self == Self::Everything || (resource == CRD_FOLDER) == (self == Self::Crds)
    }
}

/// Collects files, and parses a batch of them on all cores.
struct Batches<'a> {
    files: Vec<(String, Vec<u8>)>,
    bytes: usize,
    each: EachDocuments<'a>,
}

impl<'a> Batches<'a> {
    fn new(each: EachDocuments<'a>) -> Self {
        Self { files: Vec::new(), bytes: 0, each }
    }

    fn add(&mut self, name: String, text: Vec<u8>) -> Result<()> {
        ensure!(!text.is_empty(), "{name}: the backup is damaged: this file is empty");
        self.bytes += name.len() + text.len();
        self.files.push((name, text));
        if self.bytes >= BATCH_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.bytes = 0;
        let parsed: Vec<_> = self.files.par_drain(..).map(|(name, text)| manifest::read_text(&name, &text)).collect();
        let mut documents = Vec::new();
        for objects in parsed {
            documents.extend(objects?);
        }
        (self.each)(documents)
    }
}

fn check_size(name: &str, bytes: u64) -> Result<()> {
    let limit = MAX_OBJECT_BYTES as u64;
    ensure!(bytes <= limit, "{name}: the file is too large: its size is over the limit of {} MiB", limit >> 20);
    Ok(())
}

fn read_folder(folder: &Path, part: Part, each: EachDocuments<'_>) -> Result<()> {
    let mut batches = Batches::new(each);
    for entry in WalkDir::new(folder.join("resources")).follow_links(true).sort_by_file_name() {
        let entry = entry.with_context(|| format!("{}: cannot be read", folder.display()))?;
        let resource = resource_of(entry.path().strip_prefix(folder)?);
        if entry.file_type().is_file() && resource.is_some_and(|resource| part.includes(resource)) {
            let name = entry.path().display().to_string();
            let cannot_read = || format!("{name}: cannot be read");
            check_size(&name, entry.metadata().with_context(cannot_read)?.len())?;
            let text = fs::read(entry.path()).with_context(cannot_read)?;
            batches.add(name, text)?;
        }
    }
    batches.flush()
}

/// Fails once it has given more bytes than it was allowed, since the tar library reads a long name whole, however long.
struct Rationed<'a, R> {
    bytes: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(into)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a header is over the limit of 1 MiB"))?);
        Ok(count)
    }
}

pub fn read_archive(name: &str, bytes: impl Read, part: Part, each: EachDocuments<'_>) -> Result<()> {
    let cut_short = || format!("{name}: the archive is cut short; download it again");
    // The tar library's messages can quote the content, so only the kind of an error is shown.
    let unreadable = |error: io::Error| match error.kind() {
        io::ErrorKind::UnexpectedEof => anyhow::anyhow!(cut_short()),
        _ if error.raw_os_error().is_some() => anyhow::anyhow!("{name}: cannot be read: {error}"),
        _ => anyhow::anyhow!("{name}: the archive is damaged, or is not a tar file; unpack any other file with gunzip"),
    };
    let packed_allowance = Cell::new(u64::MAX);
    let mut bytes = BufReader::new(Rationed { bytes, allowance: &packed_allowance });
    let is_compressed = bytes.fill_buf().map_err(unreadable)?.starts_with(GZIP_MAGIC);
    let bytes: Box<dyn Read> = if is_compressed { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(Rationed { bytes: BufReader::new(bytes), allowance: &allowance });

    let mut batches = Batches::new(each);
    let mut has_resources = false;
    let mut unpacked = 0;
    for entry in archive.entries().map_err(unreadable)? {
        let mut entry = entry.map_err(unreadable)?;
        let path = entry.path().map_err(unreadable)?.into_owned();
        let entry_name = format!("{name}:{}", path.display());
        check_size(&entry_name, entry.size())?;
        let packed = u64::MAX - packed_allowance.get();
        ensure!(
            unpacked <= MAX_UNPACKED_BYTES.min(SMALL_ARCHIVE_BYTES.max(packed * MAX_COMPRESSION)),
            "{name}: the archive is too large: it unpacks past the limit of {} GiB, or of {MAX_COMPRESSION} times its size",
            MAX_UNPACKED_BYTES >> 30
        );
        unpacked = entry.raw_file_position() + entry.size();
        allowance.set(entry.size() + MAX_HEADER_BYTES);
        let mut text = Vec::new();
        entry.read_to_end(&mut text).map_err(unreadable)?;
        ensure!(text.len() as u64 == entry.size(), cut_short());
        if entry.header().entry_type().is_file()
            && let Some(resource) = resource_of(&path)
        {
            has_resources = true;
            if part.includes(resource) {
                batches.add(entry_name, text)?;
            }
        }
    }
    // An archive ends in two empty blocks, of which the library has read one. gzip's checksum comes after them.
    let trailing_bytes = io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(unreadable)?;
    ensure!(trailing_bytes >= TAR_BLOCK_BYTES, cut_short());
    ensure!(has_resources, "{name}: this archive is not a Velero backup: it has no objects below resources/");
    batches.flush()
}
