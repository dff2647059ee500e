//! The files behind the paths that the user gave.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use encoding_rs_io::DecodeReaderBytesBuilder;
use regex::bytes::RegexSet;
use walkdir::{DirEntry, WalkDir};

use super::error::{Error, ErrorKind, ParseError};
use super::{STANDARD_INPUT, limits};

/// Enough for the signature of any format. An etcd snapshot may show it only on its second page.
pub const HEAD_BYTES: u64 = 65 << 10;
const EXTENSIONS: [&str; 5] = ["yaml", "yml", "json", "jsonl", "ndjson"];

pub struct File {
    pub name: Arc<str>,
    /// Found in a folder, so it need not be a manifest.
    pub in_folder: bool,
    path: PathBuf,
    holds_manifests: OnceLock<bool>,
    /// A pipe whose first bytes were looked at, with those bytes put back.
    peeked_pipe: Mutex<Option<Box<dyn Read + Send>>>,
}

impl File {
    pub fn named(path: &Path) -> Self {
        let name = path.to_string_lossy().into();
        Self {
            name,
            in_folder: false,
            path: path.to_owned(),
            holds_manifests: OnceLock::new(),
            peeked_pipe: Mutex::new(None),
        }
    }

    pub fn found_in_folder(path: &Path) -> Self {
        Self { in_folder: true, ..Self::named(path) }
    }

    /// What is open already, and can be read once.
    pub fn from_reader(name: &str, bytes: impl Read + Send + 'static) -> Self {
        Self { peeked_pipe: Mutex::new(Some(Box::new(bytes))), ..Self::named(Path::new(name)) }
    }

    /// The text of the file.
    pub(super) fn open(&self) -> Result<Box<dyn Read>, ParseError> {
        Ok(Box::new(decoded(self.open_bytes()?)))
    }

    /// The first bytes of the file. Reading it afterwards still starts at the beginning, even if it is a pipe.
    pub fn head(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = self.bytes()?;
        let mut head = Vec::new();
        bytes
            .by_ref()
            .take(HEAD_BYTES)
            .read_to_end(&mut head)
            .map_err(|error| ParseError::from(error).in_file(&self.name))?;
        if self.is_pipe() {
            let whole = io::Cursor::new(head.clone()).chain(bytes);
            *self.peeked_pipe.lock().unwrap_or_else(PoisonError::into_inner) = Some(Box::new(whole));
        }
        Ok(head)
    }

    /// The bytes of a file that is not text.
    pub fn bytes(&self) -> Result<Box<dyn Read + Send>, Error> {
        self.open_bytes().map_err(|error| error.in_file(&self.name))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn open_bytes(&self) -> Result<Box<dyn Read + Send>, ParseError> {
        if let Some(pipe) = self.peeked_pipe.lock().unwrap_or_else(PoisonError::into_inner).take() {
            return Ok(pipe);
        }
        // A second reader would find a pipe empty, and no objects look like a safe upgrade.
        static DRAINED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
        if self.is_pipe() && !DRAINED.lock().unwrap_or_else(PoisonError::into_inner).insert(self.path.clone()) {
            return Err(ParseError { line: None, kind: ErrorKind::PipeReadTwice });
        }
        Ok(if &*self.name == STANDARD_INPUT { Box::new(io::stdin()) } else { Box::new(fs::File::open(&self.path)?) })
    }

    pub fn is_pipe(&self) -> bool {
        let is_stream = |metadata: fs::Metadata| !metadata.is_file() && !metadata.is_dir();
        let can_be_read_twice = self.path == Path::new("/dev/null") || !fs::metadata(&self.path).is_ok_and(is_stream);
        &*self.name == STANDARD_INPUT || !can_be_read_twice
    }

    /// Fails with the error, unless this is some other kind of file that happens to lie in a folder.
    pub(super) fn fail_if_manifest(&self, error: ParseError) -> Result<(), Error> {
        let is_unrelated_file = self.in_folder
            && !matches!(error.kind, ErrorKind::Io(_) | ErrorKind::Table)
            && !self.holds_manifests.get_or_init(|| self.mentions_manifest_keys().unwrap_or(true));
        if is_unrelated_file { Ok(()) } else { Err(error.in_file(&self.name)) }
    }

    /// Whether the text has two of the keys that make a manifest. `Chart.yaml` has only `apiVersion`.
    fn mentions_manifest_keys(&self) -> Result<bool, ParseError> {
        let mut text = Vec::new();
        self.open()?.take(limits::OBJECT.bytes as u64).read_to_end(&mut text)?;
        let keys = ["apiVersion", "kind", "(items|metadata)"].map(|key| format!(r#"(?-u)\b{key}["']?\s*:"#));
        let found = RegexSet::new(keys).expect("the patterns are valid").matches(&text);
        Ok(found.iter().count() >= 2)
    }
}

/// Text in UTF-8, whichever encoding a byte order mark names.
pub fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes)
}

/// Every file to read, in order. A file that is reached twice is read once.
pub fn find(paths: &[PathBuf]) -> Result<Vec<File>, Error> {
    let mut sources: Vec<File> = Vec::new();
    let mut positions = HashMap::new();
    for path in paths {
        let is_folder = path != Path::new(STANDARD_INPUT) && path.is_dir();
        for source in if is_folder { find_in_folder(path)? } else { vec![File::named(path)] } {
            let identity = fs::canonicalize(&source.path).unwrap_or_else(|_| source.path.clone());
            let position = *positions.entry(identity).or_insert(sources.len());
            match sources.get_mut(position) {
                Some(earlier) => earlier.in_folder &= source.in_folder,
                None => sources.push(source),
            }
        }
    }
    Ok(sources)
}

fn find_in_folder(folder: &Path) -> Result<Vec<File>, Error> {
    let is_hidden_folder =
        |entry: &DirEntry| entry.depth() > 0 && entry.file_type().is_dir() && is_hidden(entry.path());
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let mut sources = Vec::new();
    for entry in walk.filter_entry(|entry| !is_hidden_folder(entry)) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && may_be_manifest(entry.path()) => {
                sources.push(File::found_in_folder(entry.path()));
            }
            Ok(_) => {}
            Err(error) => {
                let path = error.path().unwrap_or(folder).to_owned();
                let would_be_read = path == folder || (!is_hidden(&path) && (path.is_dir() || may_be_manifest(&path)));
                // A link that loops has no I/O error, and leads to files that are read anyway.
                if would_be_read && let Some(error) = error.into_io_error() {
                    return Err(ParseError::from(error).in_file(&path.to_string_lossy().into()));
                }
            }
        }
    }
    Ok(sources)
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Whether a file of this name is read when it is found in a folder.
fn may_be_manifest(path: &Path) -> bool {
    let is = |part: Option<&OsStr>, name: &str| part.is_some_and(|part| part.eq_ignore_ascii_case(name));
    EXTENSIONS.iter().any(|extension| is(path.extension(), extension)) && !is(path.file_stem(), "kustomization")
}
