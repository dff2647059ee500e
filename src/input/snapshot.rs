//! Writes and reads snapshots: JSON lines of a header, the CRDs, the objects, and a closing line that proves it complete.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};

use super::snapshot_scope::SnapshotScopes;
use super::spool::json_lines;
use crate::crd::{Coverage, Provenance};
use crate::json::Value;
use crate::manifest::{self, Document, Location};
use crate::stored::snapshot::{Frame, SnapshotScope};

pub struct SnapshotWriter<'a> {
    file: &'a mut dyn Write,
    documents: u64,
}

impl<'a> SnapshotWriter<'a> {
    pub fn start(file: &'a mut dyn Write, provenance: &Provenance) -> std::io::Result<Self> {
        let header = Frame::Snapshot {
            kubernetes_version: provenance.kube_version,
            cluster: provenance.cluster.clone(),
            context: provenance.context.clone(),
        };
        file.write_all(&json_lines(vec![header.to_json()]))?;
        Ok(Self { file, documents: 0 })
    }

    pub fn write(&mut self, documents: Vec<Value>) -> std::io::Result<()> {
        self.documents += documents.len() as u64;
        self.file.write_all(&json_lines(documents))
    }

    pub fn finish(self, unlisted: &[String], scope: SnapshotScope) -> std::io::Result<()> {
        let end = Frame::SnapshotEnd { documents: self.documents, unlisted: unlisted.to_vec(), scope: Some(scope) };
        self.file.write_all(&json_lines(vec![end.to_json()]))
    }
}

/// Whether a file that starts with these bytes is a snapshot.
pub(super) fn begins(head: &[u8]) -> bool {
    manifest::first_document(head).is_some_and(|document| Frame::is_one(&document))
}

/// The cluster that a snapshot, of crdplan or of etcd, was taken of.
#[derive(Clone)]
pub(super) struct Header {
    pub provenance: Provenance,
    pub start: Location,
}

impl Header {
    /// One plan simulates one API server and is bound to one cluster, so snapshots have to agree on both.
    pub fn check_same_cluster(&self, other: &Self) -> Result<()> {
        ensure!(
            self.provenance.cluster == other.provenance.cluster,
            "{}: this snapshot is of another cluster than {}; give one cluster's snapshots at a time",
            other.start,
            self.start
        );
        // The release in an etcd snapshot is only inferred.
        let is_inferred = [self, other].iter().any(|header| header.provenance.coverage == Coverage::Etcd);
        ensure!(
            is_inferred || self.provenance.kube_version == other.provenance.kube_version,
            "{}: this snapshot is of Kubernetes {}, and {} is of {}; give only the newer one",
            other.start,
            other.provenance.kube_version,
            self.start,
            self.provenance.kube_version
        );
        Ok(())
    }
}

/// What a set of files says about the cluster that it came from.
#[derive(Default)]
pub(super) struct Description {
    /// The header of the snapshots among the files.
    pub header: Option<Header>,
    /// Whether some document is not part of a snapshot.
    pub has_dumps: bool,
    pub unlisted: Vec<String>,
    pub scopes: SnapshotScopes,
    /// The number of values in an etcd snapshot that cannot be decoded, by resource.
    pub undecodable: BTreeMap<String, u64>,
}

/// Takes the first and last lines of snapshots out of a stream of documents, and checks them.
#[derive(Default)]
pub(super) struct SnapshotReader {
    description: Description,
    open: Option<OpenSnapshot>,
}

struct OpenSnapshot {
    start: Location,
    documents: u64,
}

impl SnapshotReader {
    pub fn without_frames(&mut self, batch: Vec<Document>) -> Result<Vec<Document>> {
        let mut others = Vec::with_capacity(batch.len());
        for document in batch {
            if Frame::is_one(&document.value) {
                self.read_frame(document)?;
                continue;
            }
            match &mut self.open {
                Some(snapshot) => snapshot.documents += 1,
                None => self.description.has_dumps = true,
            }
            others.push(document);
        }
        Ok(others)
    }

    fn read_frame(&mut self, Document { value, location, .. }: Document) -> Result<()> {
        match Frame::from_json(&value).with_context(|| location.to_string())? {
            Frame::Snapshot { kubernetes_version, cluster, context } => {
                self.check_closed()?;
                let provenance =
                    Provenance { cluster, context, kube_version: kubernetes_version, coverage: Coverage::Cluster };
                let header = Header { provenance, start: location.clone() };
                match &self.description.header {
                    Some(earlier) => earlier.check_same_cluster(&header)?,
                    None => self.description.header = Some(header),
                }
                self.open = Some(OpenSnapshot { start: location, documents: 0 });
            }
            Frame::SnapshotEnd { documents, unlisted, scope } => {
                let found = self.open.take().map_or(0, |snapshot| snapshot.documents);
                ensure!(
                    found == documents,
                    "{location}: the snapshot is damaged: it should hold {documents} documents, and holds {found}"
                );
                self.description.scopes.0.push(scope);
                for resource in unlisted {
                    if !self.description.unlisted.contains(&resource) {
                        self.description.unlisted.push(resource);
                    }
                }
            }
        }
        Ok(())
    }

    fn check_closed(&self) -> Result<()> {
        if let Some(snapshot) = &self.open {
            bail!("{}: the snapshot is cut short: its closing line is missing", snapshot.start);
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Description> {
        self.check_closed()?;
        Ok(self.description)
    }
}
