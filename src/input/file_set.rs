//! The files of one option, such as `--objects`, told apart by their first bytes.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use super::etcd::{self, EtcdSnapshot};
use super::reading::EachDocuments;
use super::related::reduce_built_in;
use super::snapshot::{self, Description, Header, SnapshotReader};
use super::velero::{self, Part, VeleroBackup};
use crate::address;
use crate::crd::{Crd, object};
use crate::drift::is_built_in;
use crate::manifest::{self, Document, File, Location};
use crate::words::listed;

#[derive(Default)]
pub struct FileSet {
    /// Dumps, manifests and crdplan's snapshots.
    texts: Vec<File>,
    has_snapshot: bool,
    velero: Vec<VeleroBackup>,
    /// If there is one, it is the only file.
    etcd: Option<File>,
}

enum Format {
    Manifests,
    Snapshot,
    /// As it was saved, or zipped.
    Etcd,
    Sqlite,
    Archive,
}

impl Format {
    fn of(head: &[u8]) -> Self {
        if head.starts_with(b"SQLite format 3\0") {
            Self::Sqlite
        } else if velero::begins(head) {
            Self::Archive
        } else if etcd::begins(head) || etcd::is_zip(head) {
            Self::Etcd
        } else if snapshot::begins(head) {
            Self::Snapshot
        } else {
            Self::Manifests
        }
    }
}

/// The part of a [`FileSet`] that has been read for its CRDs, and can be read again for its objects.
#[derive(Default)]
pub struct UnreadBackups {
    pub velero: Vec<VeleroBackup>,
    pub etcd: Option<EtcdSnapshot<fs::File>>,
}

/// Names paths in a message.
pub fn describe_paths(paths: &[PathBuf]) -> String {
    listed(paths.iter().map(|path| address::shown(manifest::display_name(&path.to_string_lossy())).into_owned()))
}

impl FileSet {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let mut set = Self::default();
        let mut other_paths = Vec::new();
        for path in paths {
            match VeleroBackup::in_folder(path) {
                Some(backup) => set.velero.push(backup),
                None => other_paths.push(path.clone()),
            }
        }
        let files = manifest::find_files(&other_paths)?;
        let is_alone = files.len() + set.velero.len() == 1;
        let formats: Vec<_> = files.par_iter().map(|file| file.head().map(|head| Format::of(&head))).collect();
        for (file, format) in files.into_iter().zip(formats) {
            let name = manifest::display_name(&file.name);
            match format? {
                Format::Etcd => {
                    ensure!(is_alone, "{name}: an etcd snapshot holds a whole cluster; give it without other files");
                    ensure!(!file.is_pipe(), "{name}: an etcd snapshot cannot be read from a pipe; give its path");
                    set.etcd = Some(file);
                }
                Format::Sqlite => bail!(
                    "{name}: this is an SQLite database, as k3s keeps in place of etcd, and crdplan does not read those; \
                     start k3s on a copy of it, away from the cluster, and dump the CRDs and their objects with kubectl"
                ),
                Format::Archive => set.velero.push(VeleroBackup::Archive(file)),
                Format::Snapshot => {
                    set.has_snapshot = true;
                    set.texts.push(file);
                }
                Format::Manifests => set.texts.push(file),
            }
        }
        Ok(set)
    }

    /// What each Velero backup that failed says of itself.
    pub fn failed_backups(&self) -> Vec<String> {
        self.velero.iter().filter_map(VeleroBackup::failure).collect()
    }

    /// Whether reading will give a [`Header`], which is needed before any object can be simulated.
    pub fn describes_its_cluster(&self) -> bool {
        self.has_snapshot || self.etcd.is_some()
    }

    /// Whether one object may be there several times, read through different versions.
    pub fn may_hold_several_views(&self) -> bool {
        self.texts.len() > 1 || !self.velero.is_empty()
    }

    /// Passes on every CRD and object. Objects of built-in kinds are whole, unless they come from etcd.
    pub fn read_everything(mut self, each: EachDocuments<'_>) -> Result<Description> {
        let velero = std::mem::take(&mut self.velero);
        let (mut description, backups) = self.read_crds(each)?;
        for backup in velero {
            description.has_dumps = true;
            backup.read(Part::Everything, each)?;
        }
        if let Some(mut etcd) = backups.etcd {
            description.undecodable = etcd.read_objects(each)?.undecodable;
        }
        Ok(description)
    }

    /// Passes on every CRD, and the objects that lie among them in text or come through a pipe. The objects in
    /// backups are left for a second reading, so that they need not be copied to a temporary file.
    pub fn read_crds(self, each: EachDocuments<'_>) -> Result<(Description, UnreadBackups)> {
        let mut reader = SnapshotReader::default();
        manifest::stream(self.texts, |batch| each(reader.without_frames(batch)?))?;
        let mut description = reader.finish()?;
        let mut backups = UnreadBackups::default();
        for backup in self.velero {
            description.has_dumps = true;
            if backup.can_be_read_twice() {
                backup.read(Part::Crds, each)?;
                backups.velero.push(backup);
            } else {
                read_velero(&backup, Part::Everything, each)?;
            }
        }
        if let Some(file) = self.etcd {
            let mut opened = fs::File::open(file.path()).with_context(|| format!("{}: cannot be read", file.name))?;
            if etcd::is_zip(&file.head()?) {
                opened = etcd::unzip(opened).with_context(|| file.name.clone())?;
            }
            let (snapshot, crds) = EtcdSnapshot::open(file.name.clone(), opened)?;
            each(crds)?;
            let start = Location { file: file.name, line: 1 };
            description.header = Some(Header { provenance: snapshot.provenance.clone(), start });
            backups.etcd = Some(snapshot);
        }
        Ok((description, backups))
    }

    /// Passes on the objects of files that describe no cluster, in one reading.
    pub fn read_dumps(mut self, each: EachDocuments<'_>) -> Result<()> {
        for backup in std::mem::take(&mut self.velero) {
            read_velero(&backup, Part::Objects, each)?;
        }
        if let Some(header) = self.read_crds(each)?.0.header {
            bail!("{}: a snapshot starts in the middle of this file; give it as a file of its own", header.start);
        }
        Ok(())
    }
}

/// Reads a Velero backup without its Secrets, and without what else planning has no use for.
pub fn read_velero(backup: &VeleroBackup, part: Part, each: EachDocuments<'_>) -> Result<()> {
    let reduce = |document: Document| {
        let is_wanted_whole = Crd::is_crd(&document.value) || !is_built_in(object::group_version(&document.value).0);
        if is_wanted_whole {
            Some(document)
        } else {
            Some(Document { value: reduce_built_in(&document.value)?, ..document })
        }
    };
    backup.read(part, &mut |batch| each(batch.into_iter().filter_map(reduce).collect()))
}
