//! Reads a file as text, and replaces it with other text in the same encoding and with the same mode.

use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// Far more than anyone keeps in one file in Git. A file is held in memory several times over while it is edited.
const MAX_BYTES: u64 = 64 << 20;

pub struct TextFile {
    /// Without its byte order mark.
    pub text: String,
    /// Why the text must not be written back, if it is not the whole of the file.
    pub flaw: Option<&'static str>,
    /// The encoding that a byte order mark names.
    marked_as: Option<&'static Encoding>,
    metadata: fs::Metadata,
}

impl TextFile {
    pub fn read(path: &Path) -> io::Result<Self> {
        let file = fs::File::open(path)?;
        let metadata = file.metadata()?;
        let mut bytes = Vec::with_capacity(metadata.len().min(MAX_BYTES) as usize + 1);
        file.take(MAX_BYTES).read_to_end(&mut bytes)?;
        let (text, _, is_malformed) = UTF_8.decode(&bytes);
        let flaw = if metadata.len() > MAX_BYTES {
            Some("the file is over the limit of 64 MiB")
        } else {
            is_malformed.then_some("the file is not valid UTF-8")
        };
        Ok(Self {
            text: text.into_owned(),
            flaw,
            marked_as: Encoding::for_bom(&bytes).map(|(named, _)| named),
            metadata,
        })
    }

    /// The text as a diff has to show it, to apply to the file.
    pub fn with_mark(&self, text: &str) -> String {
        if self.marked_as.is_some() { format!("\u{feff}{text}") } else { text.to_owned() }
    }

    /// A reader sees the old file or the new one, and never a part.
    pub fn replace(&self, path: &Path, text: &str) -> io::Result<()> {
        let text = self.with_mark(text);
        let bytes = match self.marked_as {
            Some(encoding) if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Some(encoding) if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text.into_bytes(),
        };
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&bytes)?;
        // Only root may give a file away, and root is also who would otherwise take it from its owner.
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            fchown(file.as_file(), Some(self.metadata.uid()), Some(self.metadata.gid())).ok();
        }
        file.as_file().set_permissions(self.metadata.permissions())?;
        Ok(file.persist(path).map(drop)?)
    }
}
