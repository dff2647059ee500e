//! The second copy of a run's objects, on the machine that began it: a folder for each CRD, with `crd.json`, `objects.json` (an object a line) and a `CONTENTS` note.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::apply::session::Session;
use crate::cluster::{LiveCrd, storage_key, url_encode};

use crate::json::{self, Value, json};
use crate::plan::{API_VERSION, Plan};
use crate::stored::journal::BackupNote;

const CRD_FILE: &str = "crd.json";
const OBJECTS_FILE: &str = "objects.json";
/// This file has no extension, so that `kubectl create -f FOLDER` passes over it.
const CONTENTS_FILE: &str = "CONTENTS";
const EARLIER: &str = "before-";

fn folder_of(root: &Path, crd: &str) -> PathBuf {
    root.join(url_encode(crd))
}

/// A folder, and the earlier backups that were renamed when a later run, perhaps on another cluster, took its name.
fn with_earlier_ones(folder: PathBuf) -> Vec<PathBuf> {
    let siblings = folder.parent().and_then(|root| fs::read_dir(root).ok()).into_iter().flatten().flatten();
    let earlier: Vec<_> = siblings
        .map(|entry| entry.path())
        .filter(|path| {
            path.with_extension("") == folder
                && path.extension().is_some_and(|end| end.to_string_lossy().starts_with(EARLIER))
        })
        .collect();
    [vec![folder], earlier].concat()
}

/// The folder appears under its name only once everything in it is on disk.
async fn write_folder(session: &Session, plan: &Plan, live: &LiveCrd, version: &str) -> Result<BackupNote> {
    let _turn = session.turn_for_pass().await;
    let root = &session.options.backup_folder;
    let cannot = || format!("{}: cannot write the backup", root.display());
    let folder = folder_of(root, &live.crd.name);
    let partial = partial_folder(root, &live.crd.name).with_context(cannot)?;

    let mut crd = SummedFile::create(&partial, CRD_FILE).with_context(cannot)?;
    crd.write(live.json.clone()).with_context(cannot)?;
    let (mut file, mut count) = (SummedFile::create(&partial, OBJECTS_FILE).with_context(cannot)?, 0);
    let (mut objects, meter) = (session.cluster.objects(&live.crd, version)?, session.observer.meter("backup"));
    while let Some(page) = objects.next().await? {
        session.stop.check()?;
        count += page.items.len() as u64;
        meter.expect(count + page.remaining.unwrap_or(0));
        meter.advance(page.items.len() as u64);
        page.items.into_iter().try_for_each(|object| file.write(object)).with_context(cannot)?;
    }

    let finish = || -> io::Result<BackupNote> {
        let (crd_sha256, objects_sha256) = (crd.finish()?, file.finish()?);
        let note = BackupNote {
            folder: std::path::absolute(&folder)?,
            taken_by: session.who.clone(),
            version: version.to_owned(),
            objects: count,
            crd_sha256,
            objects_sha256,
        };
        let mut contents = SummedFile::create(&partial, CONTENTS_FILE)?;
        contents.write(json!({"apiVersion": API_VERSION, "kind": "Backup", "plan": plan.checksum, "backup": note}))?;
        contents.finish()?;
        // An earlier backup may be the only way back for an earlier run, so it is kept.
        if folder.exists() {
            fs::rename(
                &folder,
                folder.with_added_extension(format!("{EARLIER}{}", jiff::Timestamp::now().as_millisecond())),
            )?;
        }
        fs::rename(partial.path(), &folder).map(|()| note)
    };
    finish().with_context(cannot)
}

/// It removes itself unless it is renamed first.
fn partial_folder(root: &Path, crd: &str) -> io::Result<TempDir> {
    let name = format!("{}.partial", url_encode(crd));
    let (mut parents, mut folder) = (fs::DirBuilder::new(), tempfile::Builder::new());
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut parents, 0o700);
    #[cfg(unix)]
    folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    parents.recursive(true).create(root)?;
    fs::remove_dir_all(root.join(&name)).ok();
    folder.prefix(&name).rand_bytes(0).tempdir_in(root)
}

struct SummedFile(BufWriter<File>, Sha256);

impl SummedFile {
    /// A temporary file is created for its owner alone.
    fn create(folder: &TempDir, name: &str) -> io::Result<Self> {
        let (file, _) = tempfile::Builder::new().prefix(name).rand_bytes(0).tempfile_in(folder)?.keep()?;
        Ok(Self(BufWriter::new(file), Sha256::new()))
    }

    /// Leaves out `resourceVersion`, with which kubectl could neither replace nor apply the object.
    fn write(&mut self, mut document: Value) -> io::Result<()> {
        document.get_mut("metadata").and_then(Value::as_object_mut).map(|metadata| metadata.remove("resourceVersion"));
        let mut line = serde_json::to_vec(&document)?;
        line.push(b'\n');
        self.1.update(&line);
        self.0.write_all(&line)
    }

    fn finish(self) -> io::Result<String> {
        self.0.into_inner()?.sync_all()?;
        Ok(format!("{:x}", self.1.finalize()))
    }
}

/// The backups of a run that are on this machine, by CRD.
pub struct Backups(RefCell<BTreeMap<String, Backup>>);

impl Backups {
    pub fn find(root: &Path, notes: &BTreeMap<String, BackupNote>) -> Result<Self> {
        let mut found = BTreeMap::new();
        for (crd, note) in notes {
            found.extend(Backup::find(root, crd, note)?.map(|backup| (crd.clone(), backup)));
        }
        Ok(Self(RefCell::new(found)))
    }

    pub fn insert(&self, crd: &str, backup: Backup) {
        self.0.borrow_mut().insert(crd.to_owned(), backup);
    }

    pub fn of(&self, crd: &str) -> Option<Backup> {
        self.0.borrow().get(crd).cloned()
    }
}

/// A backup on this machine whose checksums are those in the journal.
#[derive(Clone)]
pub struct Backup {
    file: PathBuf,
    pub note: BackupNote,
}

impl Backup {
    /// Saves the CRD, and its objects as read through `version`.
    pub async fn take(session: &Session, plan: &Plan, live: &LiveCrd, version: &str) -> Result<Self> {
        let note = write_folder(session, plan, live, version).await?;
        Ok(Self { file: note.folder.join(OBJECTS_FILE), note })
    }

    /// Looks in `root`, then where the backup was taken. None if it is in neither place; an error if it is damaged.
    fn find(root: &Path, crd: &str, note: &BackupNote) -> Result<Option<Self>> {
        let is_another = |folder: &Path| {
            let contents = fs::read(folder.join(CONTENTS_FILE)).ok().and_then(|text| json::parse(&text).ok());
            contents.is_some_and(|contents| {
                contents["backup"]["crdSha256"].as_str().is_some_and(|sum| sum != note.crd_sha256)
            })
        };
        let mut folders = [folder_of(root, crd), note.folder.clone()].into_iter().flat_map(with_earlier_ones);
        let Some(folder) = folders.find(|folder| folder.exists() && !is_another(folder)) else {
            return Ok(None);
        };
        for (name, expected) in [(CRD_FILE, &note.crd_sha256), (OBJECTS_FILE, &note.objects_sha256)] {
            let (path, mut hash) = (folder.join(name), Sha256::new());
            File::open(&path)
                .and_then(|mut file| io::copy(&mut file, &mut hash))
                .with_context(|| format!("{}: cannot read the backup", path.display()))?;
            ensure!(
                format!("{:x}", hash.finalize()) == *expected,
                "{}: the backup is damaged or was edited: its checksum is not the one in the journal; restore it, or move {} away to go on without it",
                path.display(),
                folder.display()
            );
        }
        Ok(Some(Self { file: folder.join(OBJECTS_FILE), note: note.clone() }))
    }

    /// The objects, in the order in which they were listed.
    pub fn objects(&self) -> Result<BackupReader> {
        let file =
            File::open(&self.file).with_context(|| format!("{}: cannot read the backup", self.file.display()))?;
        Ok(BackupReader { lines: BufReader::new(file).lines(), ahead: None })
    }
}

pub struct BackupReader {
    lines: io::Lines<BufReader<File>>,
    ahead: Option<Value>,
}

impl BackupReader {
    pub fn next(&mut self) -> Result<Option<Value>> {
        match self.ahead.take() {
            Some(object) => Ok(Some(object)),
            None => self.lines.next().map(|line| Ok(json::parse(line?.as_bytes())?)).transpose(),
        }
    }

    /// The earlier state of an object. Objects have to be asked for in list order.
    pub fn seek(&mut self, object: &Value) -> Result<Option<Value>> {
        let wanted = storage_key(object);
        while let Some(saved) = self.next()? {
            match storage_key(&saved).cmp(&wanted) {
                std::cmp::Ordering::Less => {}
                std::cmp::Ordering::Equal => {
                    return Ok(Some(saved).filter(|saved| saved["metadata"]["uid"] == object["metadata"]["uid"]));
                }
                std::cmp::Ordering::Greater => {
                    self.ahead = Some(saved);
                    break;
                }
            }
        }
        Ok(None)
    }
}
