//! The CRDs and objects in the backups of `recover --backup`, to be looked up by name.

use std::collections::{BTreeMap, BTreeSet};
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
use crate::cluster::Cluster;
use crate::crd::{Crd, Unsimulated, digest, object};
use crate::drift::is_built_in;
use crate::json::{self, Value, json};
use crate::manifest::File;
use crate::plan::RestoreSource;
use crate::plan::recover::Backups;
use crate::plan::releases::CrdSet;

type GroupAndKind = (String, String);

pub struct SavedObjects {
    paths: Vec<PathBuf>,
    crds: CrdSet,
    /// For each kind, the sum of its objects' digests, which is the same in any order and any form of the backup.
    sums: BTreeMap<GroupAndKind, u128>,
    /// The number of values that are encrypted at rest, by resource.
    undecodable: BTreeMap<String, u64>,
    lookup: Mutex<Lookup>,
    /// What each Velero backup that failed says of itself.
    pub failures: Vec<String>,
}

/// What to keep of the backups.
pub enum Keep<'a> {
    /// The CRDs and objects of these API groups.
    Groups(BTreeSet<String>),
    /// Every CRD and custom resource, and the objects of built-in kinds that have an owner in the API group of one of
    /// `owner_crds`. Those can be Secrets, so no more than their metadata is kept unless they are wanted whole.
    CustomResources { owner_crds: &'a [String], are_dependents_whole: bool },
}

struct Lookup {
    objects: KeyedSpool,
    asked_for: Seen,
}

fn key_of(object: &Value) -> u64 {
    strong_hash(full_name(object))
}

fn group_and_kind(object: &Value) -> GroupAndKind {
    (object::group_version(object).0.to_owned(), object::kind(object).to_owned())
}

impl Keep<'_> {
    fn has_group(&self, group: &str) -> bool {
        match self {
            Self::Groups(groups) => groups.contains(group),
            Self::CustomResources { .. } => !is_built_in(group),
        }
    }

    fn of_object(&self, object: Value) -> Option<Value> {
        if self.has_group(object::group_version(&object).0) {
            return Some(object);
        }
        let Self::CustomResources { owner_crds, are_dependents_whole } = self else { return None };
        let owner_groups = || owner_crds.iter().filter_map(|crd| Some(crd.split_once('.')?.1));
        let is_asked = |owner: &Value| owner_groups().any(|group| group == object::group_version(owner).0);
        if !object::meta_list(&object, "ownerReferences").iter().any(is_asked) {
            return None;
        } else if *are_dependents_whole {
            return Some(object);
        }
        let mut reduced = json!({"apiVersion": object["apiVersion"], "kind": object["kind"]});
        for field in ["name", "namespace", "uid", "ownerReferences", "deletionTimestamp"] {
            reduced["metadata"][field] = object["metadata"][field].clone();
        }
        Some(reduced)
    }
}

impl SavedObjects {
    pub fn read(paths: &[PathBuf], keep: &Keep<'_>) -> Result<Self> {
        let mut objects = KeyedSpoolWriter::default();
        let mut crds = CrdSet::new();
        let mut sums = BTreeMap::<GroupAndKind, u128>::new();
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
            let description = files.read_everything(&mut |mut batch| {
                for document in batch.extract_if(.., |document| Crd::is_crd(&document.value)) {
                    if keep.has_group(document.value["spec"]["group"].as_str().unwrap_or_default()) {
                        let crd = Crd::from_json(&document.value).with_context(|| document.location.to_string())?;
                        keep_latest(&mut crds, crd);
                    }
                }
                let wanted = batch.into_par_iter().filter_map(|document| keep.of_object(document.value));
                for (digest, object) in wanted.map(|object| (short_digest(&object), object)).collect::<Vec<_>>() {
                    let sum = sums.entry(group_and_kind(&object)).or_default();
                    *sum = sum.wrapping_add(digest);
                    objects.add(key_of(&object), &object)?;
                }
                Ok(())
            })?;
            undecodable.extend(description.undecodable);
        }
        let lookup = Mutex::new(Lookup { objects: objects.finish()?, asked_for: Seen::default() });
        let paths = paths.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
        Ok(Self { paths, crds, sums, undecodable, lookup, failures })
    }

    /// Whether the backups hold no CRD, and no object of these at all, not even an encrypted one.
    pub fn is_empty_of<'a>(&self, mut installed: impl Iterator<Item = &'a Crd>) -> bool {
        self.crds.is_empty()
            && !installed.any(|crd| self.source_of(crd).is_some() || self.undecodable.contains_key(&crd.name))
    }

    /// None if the backups hold no object of this kind.
    pub fn digest_of(&self, group: &str, kind: &str) -> Option<String> {
        Some(format!("{:032x}", self.sums.get(&(group.to_owned(), kind.to_owned()))?))
    }

    /// One for each saved name.
    pub fn keys(&self) -> Vec<u64> {
        self.lookup().objects.keys()
    }

    pub fn copies_at(&self, key: u64) -> Result<Vec<Value>> {
        self.lookup().objects.get(key)
    }

    /// Notes which of the saved dependents of built-in kinds the cluster still has. Returns the kinds that cannot be
    /// listed, whose objects are then not taken for deleted.
    pub async fn note_live_dependents(&self, cluster: &Cluster) -> Result<Vec<Unsimulated>> {
        let mut unlisted = Vec::new();
        for (group, kind) in self.sums.keys().filter(|(group, _)| is_built_in(group)) {
            let resources = cluster.resources_of_group(group).await?;
            let Some(resource) = resources.iter().find(|resource| resource.kind == *kind) else { continue };
            let mut pages = cluster.metadata_pages(resource);
            let listed = async {
                while let Some(page) = pages.next().await? {
                    self.note_live(page.items.iter().map(key_of));
                }
                anyhow::Ok(())
            };
            if let Err(error) = listed.await {
                let cause = error.root_cause().to_string();
                unlisted.push(Unsimulated::Unlistable { crd: resource.to_string(), cause });
                for key in self.keys() {
                    let is_of_kind = self.copies_at(key)?.iter().any(|copy| object::kind(copy) == kind);
                    self.note_live(is_of_kind.then_some(key));
                }
            }
        }
        Ok(unlisted)
    }

    /// The kinds of which the backups have objects and no CRD, and that the cluster does not serve.
    pub async fn kinds_without_crd(&self, installed: &CrdSet, cluster: &Cluster) -> Vec<Unsimulated> {
        let defined: BTreeSet<_> =
            installed.values().chain(self.crds.values()).map(|it| (&it.group, &it.kind)).collect();
        let mut kinds = Vec::new();
        for (group, kind) in
            self.sums.keys().filter(|(group, kind)| !is_built_in(group) && !defined.contains(&(group, kind)))
        {
            // An aggregated API has no CRD. One that does not answer may well have the objects.
            let served = cluster.resources_of_group(group).await;
            if served.is_ok_and(|served| served.iter().all(|resource| resource.kind != *kind)) {
                kinds.push(Unsimulated::SavedWithoutCrd { group: group.clone(), kind: kind.clone() });
            }
        }
        kinds
    }

    fn note_live(&self, keys: impl IntoIterator<Item = u64>) {
        let mut lookup = self.lookup();
        for key in keys {
            lookup.asked_for.insert(key);
        }
    }

    fn lookup(&self) -> MutexGuard<'_, Lookup> {
        self.lookup.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Backups for SavedObjects {
    fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    fn crds(&self) -> &CrdSet {
        &self.crds
    }

    fn copies_of(&self, live: &Value) -> Result<Vec<Value>> {
        let key = key_of(live);
        self.note_live([key]);
        self.copies_at(key)
    }

    fn for_each_without_live_object(&self, visit: &mut dyn FnMut(Vec<Value>) -> Result<()>) -> Result<()> {
        let Lookup { objects, asked_for } = &mut *self.lookup();
        objects.keys().into_iter().filter(|key| !asked_for.contains(*key)).try_for_each(|key| visit(objects.get(key)?))
    }

    fn source_of(&self, crd: &Crd) -> Option<RestoreSource> {
        let digest = self.digest_of(&crd.group, &crd.kind)?;
        Some(RestoreSource { removals: Default::default(), backups: self.paths.clone(), digest })
    }

    fn encrypted_objects(&self, crd: &str) -> u64 {
        self.undecodable.get(crd).copied().unwrap_or_default()
    }
}

fn keep_latest(crds: &mut CrdSet, crd: Crd) {
    let age = |crd: &Crd| {
        (crd.metadata.get("creationTimestamp").and_then(Value::as_str).map(str::to_owned), crd.generation())
    };
    if crds.get(&crd.name).is_none_or(|known| age(known) <= age(&crd)) {
        crds.insert(crd.name.clone(), crd);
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
