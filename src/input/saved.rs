//! The objects in the backups of `recover --backup`, to be looked up by name.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::file_set::{FileSet, describe_paths};
use super::keyed_spool::{KeyedSpool, KeyedSpoolWriter};
use super::seen::{Seen, full_name, strong_hash};
use crate::crd::{Crd, digest, object};
use crate::json::{self, Value};
use crate::manifest::File;
use crate::plan::RestoreSource;
use crate::plan::recover::Backups;

pub struct SavedObjects {
    paths: Vec<PathBuf>,
    /// By CRD, the sum of its objects' digests, which is the same in any order and any form of the backup.
    sums: BTreeMap<String, u128>,
    /// The number of values that are encrypted at rest, by resource.
    undecodable: BTreeMap<String, u64>,
    lookup: Mutex<Lookup>,
    /// What each Velero backup that failed says of itself.
    pub failures: Vec<String>,
}

struct Lookup {
    objects: KeyedSpool,
    asked_for: Seen,
}

fn key_of(object: &Value) -> u64 {
    strong_hash(full_name(object))
}

impl SavedObjects {
    /// Keeps the objects of `crds`, and nothing else.
    pub fn read<'a>(paths: &[PathBuf], crds: impl IntoIterator<Item = &'a Crd>) -> Result<Self> {
        let names: HashMap<_, _> = crds.into_iter().map(|crd| ((&*crd.group, &*crd.kind), &crd.name)).collect();
        let mut objects = KeyedSpoolWriter::default();
        let mut sums = BTreeMap::<String, u128>::new();
        let mut undecodable = BTreeMap::new();
        let mut failures = Vec::new();
        for path in paths {
            ensure!(
                !File::named(path).is_pipe(),
                "{}: apply reads the backup again, so it cannot be a pipe; save it to a file",
                describe_paths(std::slice::from_ref(path))
            );
            check_own_backups(path)?;
            let files = FileSet::open(std::slice::from_ref(path))?;
            failures.extend(files.failed_backups());
            let description = files.read_everything(&mut |batch| {
                let crd_of = |object: &Value| {
                    names.get(&(object::group_version(object).0, object::kind(object))).map(|name| name.to_string())
                };
                let wanted: Vec<_> = batch
                    .par_iter()
                    .filter_map(|it| Some((crd_of(&it.value)?, short_digest(&it.value), &it.value)))
                    .collect();
                for (crd, digest, object) in wanted {
                    let sum = sums.entry(crd).or_default();
                    *sum = sum.wrapping_add(digest);
                    objects.add(key_of(object), object)?;
                }
                Ok(())
            })?;
            undecodable.extend(description.undecodable);
        }
        let lookup = Mutex::new(Lookup { objects: objects.finish()?, asked_for: Seen::default() });
        let paths = paths.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
        Ok(Self { paths, sums, undecodable, lookup, failures })
    }

    /// Whether the backups hold no object of these CRDs at all, not even an encrypted one.
    pub fn is_empty_of<'a>(&self, mut crds: impl Iterator<Item = &'a Crd>) -> bool {
        !crds.any(|crd| self.sums.contains_key(&crd.name) || self.undecodable.contains_key(&crd.name))
    }

    fn lookup(&self) -> MutexGuard<'_, Lookup> {
        self.lookup.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Backups for SavedObjects {
    fn copies_of(&self, live: &Value) -> Result<Vec<Value>> {
        let key = key_of(live);
        let mut lookup = self.lookup();
        lookup.asked_for.insert(key);
        lookup.objects.get(key)
    }

    fn for_each_without_live_object(&self, visit: &mut dyn FnMut(&Value)) -> Result<()> {
        let Lookup { objects, asked_for } = &mut *self.lookup();
        for key in objects.keys().into_iter().filter(|key| !asked_for.contains(*key)) {
            visit(&objects.get(key)?[0]);
        }
        Ok(())
    }

    fn source_of(&self, crd: &str) -> Option<RestoreSource> {
        Some(RestoreSource {
            removals: Default::default(),
            backups: self.paths.clone(),
            digest: format!("{:032x}", self.sums.get(crd)?),
        })
    }

    fn encrypted_objects(&self, crd: &str) -> u64 {
        self.undecodable.get(crd).copied().unwrap_or_default()
    }
}

fn short_digest(object: &Value) -> u128 {
    u128::from_str_radix(&digest(object)[..32], 16).expect("a digest is hexadecimal")
}

/// A backup that `apply` took has one object a line, so only the checksum beside it shows that it was cut short.
fn check_own_backups(path: &Path) -> Result<()> {
    for entry in WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_name() == "objects.json") {
        let Ok(contents) = fs::read(entry.path().with_file_name("CONTENTS")) else { continue };
        let name = entry.path().display();
        let mut hash = Sha256::new();
        let copied = fs::File::open(entry.path()).and_then(|mut file| std::io::copy(&mut file, &mut hash));
        copied.with_context(|| format!("{name}: cannot be read"))?;
        let sum = format!("{:x}", hash.finalize());
        ensure!(
            json::parse(&contents).is_ok_and(|contents| contents["backup"]["objectsSha256"] == *sum),
            "{name}: the backup is damaged or was edited: its checksum is not the one in CONTENTS"
        );
    }
    Ok(())
}
