//! Reads a file from `etcdctl snapshot save` where it lies.
//!
//! CRDs and custom resources are stored as JSON, in the version in which they were last written and without pruning.
//! Of any other object, only the name and `ownerReferences` are decoded.

mod bbolt;
mod protobuf;
#[cfg(test)]
mod tests;
mod zipped;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{Read, Seek};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
pub use bbolt::begins;
use bbolt::{Database, Error};
use protobuf::{BuiltInObject, Message};
use rayon::prelude::*;
pub use zipped::{is_zip, unzip};

use super::reading::EachDocuments;
use super::related::{names_kinds_in_spec, reduce_built_in};
use super::seen::{Seen, strong_hash};
use crate::crd::{Coverage, KubeVersion, Provenance, object, to_v1};
use crate::json::{self, Value};
use crate::manifest::{Document, Location};

const CRD_KEYS: &str = "/apiextensions.k8s.io/customresourcedefinitions/";
const ENCRYPTED: &[u8] = b"k8s:enc:";
/// The key of a record is its revision: two numbers with `_` between them. One more byte marks a deletion.
const REVISION_BYTES: usize = 17;
const BATCH_BYTES: usize = 1 << 20;

pub struct EtcdSnapshot<F> {
    name: Arc<str>,
    database: Database<F>,
    /// The API server's `--etcd-prefix`, normally `/registry`.
    prefix: String,
    crd_names: HashSet<String>,
    pub provenance: Provenance,
}

/// What a snapshot holds and does not show.
#[derive(Default)]
pub struct Unread {
    /// The number of values that are encrypted at rest, or in an encoding that is not known, by resource.
    pub undecodable: BTreeMap<String, u64>,
    /// Built-in resources whose objects can name an API version in their spec, which is not decoded.
    pub metadata_only: BTreeSet<String>,
    /// The number of objects under each key prefix that is not the API server's, such as `/openshift.io`.
    pub under_other_prefixes: BTreeMap<String, u64>,
}

impl Unread {
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let sentence = |counts: &BTreeMap<String, u64>, what: &str| {
            let total: u64 = counts.values().sum();
            let each: Vec<_> = counts.iter().map(|(name, count)| format!("{name} ({count})")).collect();
            let values = if total == 1 { "1 value is".into() } else { format!("{total} values are") };
            (total > 0).then(|| format!("{values} {what}: {}.", each.join(", ")))
        };
        let undecodable = sentence(&self.undecodable, "encrypted at rest or not JSON, and could not be read");
        let elsewhere = sentence(&self.under_other_prefixes, "under another key prefix than the CRDs, and not read");
        undecodable.into_iter().chain(elsewhere)
    }
}

/// The latest revision of a key.
struct Record<'a> {
    key: &'a str,
    value: &'a [u8],
    revision: u64,
}

impl<F: Read + Seek> EtcdSnapshot<F> {
    /// Checks the file, and also returns its CRDs, in `apiextensions.k8s.io/v1` form.
    pub fn open(name: Arc<str>, file: F) -> Result<(Self, Vec<Document>)> {
        Self::read_crds(name.clone(), file).with_context(|| name.to_string())
    }

    fn read_crds(name: Arc<str>, file: F) -> Result<(Self, Vec<Document>)> {
        let mut database = Database::open(file)?;
        let mut crds = Vec::new();
        let mut prefixes = HashSet::new();
        let mut cluster = None;
        let mut newest_kubelet = None;
        for_each_record(&mut database, |record| {
            if let Some((prefix, crd)) = record.key.split_once(CRD_KEYS) {
                prefixes.insert(prefix.to_owned());
                ensure!(
                    !record.value.starts_with(ENCRYPTED),
                    "the CRD {crd} is encrypted at rest; read from the cluster, or use a Velero backup or a dump"
                );
                crds.push(to_v1(parse_object(record.key, record.value, record.revision)?));
            } else if record.key.ends_with("/namespaces/kube-system") {
                cluster = BuiltInObject::parse(record.value).map(|namespace| namespace.uid()).or(cluster.take());
            } else if record.key.contains("/minions/") {
                let kubelet = BuiltInObject::parse(record.value).and_then(|node| node.kubelet_version());
                newest_kubelet = newest_kubelet.max(kubelet);
            }
            Ok(())
        })?;
        ensure!(prefixes.len() <= 1, "this etcd snapshot holds several clusters, under different key prefixes");
        let Some(prefix) = prefixes.into_iter().next() else { bail!("there is no CustomResourceDefinition in it") };
        crds.sort_by(|a, b| object::name(a).cmp(object::name(b)));
        let snapshot = Self {
            database,
            prefix,
            crd_names: crds.iter().map(|crd| object::name(crd).to_owned()).collect(),
            // etcd does not record the API server's release. No kubelet may be newer than it.
            provenance: Provenance {
                context: None,
                cluster,
                kube_version: newest_kubelet.unwrap_or(KubeVersion::NEWEST),
                coverage: Coverage::Etcd,
            },
            name,
        };
        let crds = crds.into_iter().map(|crd| document(&snapshot.name, crd)).collect();
        Ok((snapshot, crds))
    }

    /// Passes on the custom resources as they are stored, and the metadata of other objects that bear on them.
    pub fn read_objects(&mut self, each: EachDocuments<'_>) -> Result<Unread> {
        let Self { name, database, prefix, crd_names, .. } = self;
        let mut unread = Unread::default();
        let mut batch = Batch::default();
        let walked = for_each_record(database, |record| {
            let Some(resource) = record.key.strip_prefix(prefix.as_str()).and_then(resource_of) else {
                if let Some(other) = record.key.strip_prefix('/').filter(|_| looks_like_an_object(record.value)) {
                    let other = format!("/{}", other.split('/').next().unwrap_or_default());
                    *unread.under_other_prefixes.entry(other).or_default() += 1;
                }
                return Ok(());
            };
            let is_custom = crd_names.contains(&resource);
            if record.key.contains(CRD_KEYS) {
                return Ok(());
            } else if is_custom && record.value.starts_with(b"{") {
                batch.bytes += record.value.len();
                batch.stored.push((record.key.to_owned(), record.value.to_vec(), record.revision));
            } else if is_custom || record.value.starts_with(ENCRYPTED) {
                *unread.undecodable.entry(resource).or_default() += 1;
            } else if let Some(object) = BuiltInObject::parse(record.value).map(|object| object.name_and_owners()) {
                if names_kinds_in_spec(object::group_version(&object).0) {
                    unread.metadata_only.insert(resource);
                }
                batch.add_built_in(&object);
            } else if let Ok(object) = json::parse(record.value) {
                batch.add_built_in(&object);
            }
            if batch.bytes >= BATCH_BYTES {
                each(std::mem::take(&mut batch).parse(name)?)?;
            }
            Ok(())
        });
        // An error of the caller's is not about this file, and does not get its name.
        walked.map_err(|error| if error.is::<Error>() { error.context(name.to_string()) } else { error })?;
        each(batch.parse(name)?)?;
        Ok(unread)
    }
}

/// etcd keeps old revisions and deletions until it compacts them. Going from the newest to the oldest, the first
/// record of each key is the one that counts.
fn for_each_record<F: Read + Seek>(
    database: &mut Database<F>,
    mut visit: impl FnMut(Record<'_>) -> Result<()>,
) -> Result<()> {
    let mut seen = Seen::default();
    database.visit_backwards(b"key", &mut |revision, record| {
        let record = Message::parse(record).ok_or(Error::Damaged("a record cannot be decoded"))?;
        let is_latest = seen.insert(strong_hash(record.bytes(1)));
        let is_deletion = revision.len() > REVISION_BYTES;
        if is_latest
            && !is_deletion
            && let Ok(key) = str::from_utf8(record.bytes(1))
        {
            visit(Record { key, value: record.bytes(5), revision: record.number(3) })?;
        }
        Ok(())
    })
}

/// k3s, Calico and others keep records of their own in the same etcd.
fn looks_like_an_object(value: &[u8]) -> bool {
    value.starts_with(b"k8s") || json::parse(value).is_ok_and(|object| object["metadata"].is_object())
}

/// The resource of a key such as `/example.com/buses/default/a` or `/secrets/default/a`, as kubectl names it.
fn resource_of(key: &str) -> Option<String> {
    let mut parts = key.strip_prefix('/')?.split('/');
    let first = parts.next()?;
    Some(if first.contains('.') { format!("{}.{first}", parts.next()?) } else { first.to_owned() })
}

/// etcd does not store `resourceVersion`: the API server takes it from the revision of the record.
fn parse_object(key: &str, value: &[u8], revision: u64) -> Result<Value> {
    let parsed = json::parse(value).ok().filter(|object| object["metadata"].is_object());
    let mut object = parsed.with_context(|| format!("the value at {key} is not an object in JSON"))?;
    object["metadata"]["resourceVersion"] = revision.to_string().into();
    Ok(object)
}

fn document(file: &Arc<str>, value: Value) -> Document {
    Document { value, location: Location { file: file.clone(), line: 1 }, helm_source: None }
}

#[derive(Default)]
struct Batch {
    /// The key, value and revision of custom resources, which are parsed on all cores.
    stored: Vec<(String, Vec<u8>, u64)>,
    built_in: Vec<Value>,
    bytes: usize,
}

impl Batch {
    fn add_built_in(&mut self, object: &Value) {
        /// About what a name and a reference take in memory.
        const BYTES_OF_METADATA: usize = 1 << 10;
        if let Some(reduced) = reduce_built_in(object) {
            self.built_in.push(reduced);
            self.bytes += BYTES_OF_METADATA;
        }
    }

    fn parse(self, file: &Arc<str>) -> Result<Vec<Document>> {
        let parsed = self.stored.par_iter().map(|(key, value, revision)| parse_object(key, value, *revision));
        let objects = parsed.collect::<Result<Vec<_>>>().with_context(|| file.to_string())?;
        Ok(objects.into_iter().chain(self.built_in).map(|object| document(file, object)).collect())
    }
}
