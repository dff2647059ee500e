//! The files of one option, such as `--objects`, as one stream of documents.

use std::path::PathBuf;

use anyhow::{Result, bail};
use rayon::prelude::*;

use super::snapshot::{self, Description, SnapshotReader};
use crate::manifest::{self, Document, File};
use crate::words::listed;

pub struct FileSet {
    files: Vec<File>,
    /// How many of the files are snapshots.
    snapshots: usize,
}

/// Names paths in a message.
pub fn describe_paths(paths: &[PathBuf]) -> String {
    listed(paths.iter().map(|path| manifest::display_name(&path.to_string_lossy()).to_owned()))
}

impl FileSet {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let files = manifest::find_files(paths)?;
        let heads: Vec<_> = files.par_iter().map(|file| file.head().map(|head| snapshot::begins(&head))).collect();
        let mut snapshots = 0;
        for is_snapshot in heads {
            snapshots += usize::from(is_snapshot?);
        }
        Ok(Self { files, snapshots })
    }

    /// Whether reading will give a [`Description`], which is needed before any object can be simulated.
    pub fn describes_its_cluster(&self) -> bool {
        self.snapshots > 0
    }

    /// Passes on every CRD and object, in file order.
    pub fn read(self, mut each: impl FnMut(Vec<Document>) -> Result<()>) -> Result<Description> {
        let mut reader = SnapshotReader::default();
        manifest::stream(self.files, |batch| each(reader.without_frames(batch)?))?;
        reader.finish()
    }

    /// As [`Self::read`], where the objects are simulated as they come, for files that describe no cluster.
    pub fn read_dumps(self, each: impl FnMut(Vec<Document>) -> Result<()>) -> Result<()> {
        if let Some(header) = self.read(each)?.header {
            bail!("{}: a snapshot starts in the middle of this file; give it as a file of its own", header.start);
        }
        Ok(())
    }
}
