//! The values that a run has saved. They are in Secrets, and this process keeps a copy to look them up in.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{Read, Seek, SeekFrom, Write};

use anyhow::{Context, Result, ensure};
use tempfile::SpooledTempFile;
use tokio::sync::Mutex;

use super::secret_log::{Content, SecretLog};
use crate::apply::run_id::RunId;
use crate::cluster::Cluster;
use crate::crd::object;
use crate::json::{self, Value};
use crate::stored::saved_values::{Reason, SavedRecord};

/// Beyond this, the copy is in a file that has no name, and so goes with the process.
const IN_MEMORY_BYTES: usize = 8 << 20;
/// A pass that saves many objects stores them in portions of this size.
const PORTION_BYTES: usize = 2 << 20;

pub struct SavedValues {
    attempt: u32,
    copy: RefCell<LocalCopy>,
    /// The records that are not stored yet.
    pending: RefCell<Vec<u8>>,
    /// Held during a write. Those who wait for it share the next one.
    log: Mutex<SecretLog>,
    parts: Cell<usize>,
}

struct LocalCopy {
    file: SpooledTempFile,
    /// By a hash of the reason and the uid, the start and the length of each record.
    places: HashMap<u64, Vec<(u64, usize)>>,
    hasher: RandomState,
    /// The records that are looked for without their object.
    unkeyed: Vec<(Reason, (u64, usize))>,
}

impl LocalCopy {
    fn add(&mut self, record: &SavedRecord, line: &[u8]) -> Result<()> {
        let place = (self.file.seek(SeekFrom::End(0))?, line.len());
        self.file.write_all(line).context("cannot write a temporary file")?;
        let key = self.hasher.hash_one((record.reason, object::meta(&record.object, "uid")));
        self.places.entry(key).or_insert_with(|| Vec::with_capacity(1)).push(place);
        if matches!(record.reason, Reason::Installer | Reason::Crd | Reason::Dropped) {
            self.unkeyed.push((record.reason, place));
        }
        Ok(())
    }

    fn read(&mut self, (start, length): (u64, usize)) -> Result<SavedRecord> {
        let mut line = vec![0; length];
        self.file.seek(SeekFrom::Start(start))?;
        self.file.read_exact(&mut line)?;
        Ok(json::parse(&line)?.decode()?)
    }
}

/// Passes on each record of a run, in the order in which they were saved.
pub async fn read_records(
    cluster: &Cluster,
    run: &RunId,
    mut each: impl FnMut(SavedRecord, &[u8]) -> Result<()>,
) -> Result<SecretLog> {
    let read_lines = |bytes: Vec<u8>| {
        bytes.split_inclusive(|byte| *byte == b'\n').try_for_each(|line| each(json::parse(line)?.decode()?, line))
    };
    SecretLog::read(cluster, run, Content::Values, read_lines).await
}

impl SavedValues {
    /// `known_parts` is how many Secrets the journal has seen. Records of other attempts are not looked at.
    pub async fn load(cluster: &Cluster, run: &RunId, attempt: u32, known_parts: usize) -> Result<Self> {
        let file = SpooledTempFile::new(IN_MEMORY_BYTES);
        let mut copy = LocalCopy { file, places: HashMap::new(), hasher: RandomState::new(), unkeyed: Vec::new() };
        let keep =
            |record: SavedRecord, line: &[u8]| if record.attempt == attempt { copy.add(&record, line) } else { Ok(()) };
        let log = read_records(cluster, run, keep).await?;
        ensure!(
            log.parts >= known_parts,
            "the Secret {}/{}-values-{} is missing, and it held saved values of this run; restore it from a backup of the cluster",
            run.namespace,
            run.name(),
            log.parts + 1
        );
        let (copy, parts) = (RefCell::new(copy), Cell::new(log.parts));
        Ok(Self { attempt, copy, pending: RefCell::default(), log: Mutex::new(log), parts })
    }

    pub fn parts(&self) -> usize {
        self.parts.get()
    }

    /// The record is stored by the next `flush`.
    pub fn add(&self, reason: Reason, crd: &str, object: Value) -> Result<()> {
        let record = SavedRecord { reason, crd: crd.to_owned(), attempt: self.attempt, object };
        let mut line = serde_json::to_vec(&record)?;
        line.push(b'\n');
        self.copy.borrow_mut().add(&record, &line)?;
        self.pending.borrow_mut().extend(line);
        Ok(())
    }

    /// Returns once every record so far is stored.
    pub async fn flush(&self) -> Result<()> {
        // The records stay pending until they are stored, so nobody goes on while another's write is under way.
        if self.pending.borrow().is_empty() {
            return Ok(());
        }
        let mut log = self.log.lock().await;
        let portion = self.pending.borrow().clone();
        if !portion.is_empty() {
            log.append(&portion).await.context("cannot save values, so they were not changed")?;
            self.pending.borrow_mut().drain(..portion.len());
            self.parts.set(log.parts);
        }
        Ok(())
    }

    /// For a pass that ends with a `flush`, so that its memory does not grow.
    pub async fn flush_if_many(&self) -> Result<()> {
        if self.pending.borrow().len() < PORTION_BYTES { Ok(()) } else { self.flush().await }
    }

    /// What was saved of an object for one reason, the oldest first.
    pub fn of(&self, reason: Reason, object: &Value) -> Result<Vec<Value>> {
        let (mut copy, uid) = (self.copy.borrow_mut(), object::meta(object, "uid"));
        let places = copy.places.get(&copy.hasher.hash_one((reason, uid))).cloned().unwrap_or_default();
        let records = places.into_iter().map(|place| copy.read(place)).collect::<Result<Vec<_>>>()?;
        let is_its_own = |record: &SavedRecord| record.reason == reason && object::meta(&record.object, "uid") == uid;
        Ok(records.into_iter().filter(is_its_own).map(|record| record.object).collect())
    }

    /// Every record for one of the reasons that are rare: `Installer`, `Crd` and `Dropped`. The oldest comes first.
    pub fn all_of(&self, reason: Reason) -> Result<Vec<SavedRecord>> {
        let mut copy = self.copy.borrow_mut();
        let places: Vec<_> = copy.unkeyed.iter().filter(|(own, _)| *own == reason).map(|(_, place)| *place).collect();
        places.into_iter().map(|place| copy.read(place)).collect()
    }
}
