//! The installed CRDs and their objects, whatever they were read from.

use anyhow::Result;

use super::cluster;
use super::file_objects::FileObjects;
use super::reading::EachBatch;
use super::related::RelatedObjects;
use crate::cluster::Cluster;
use crate::crd::{Crd, Provenance, Unsimulated};
use crate::plan::OwnerKind;
use crate::plan::releases::CrdSet;
use crate::progress::Progress;

pub struct Inventory {
    /// The installed CRDs that are in scope.
    pub crds: CrdSet,
    pub provenance: Provenance,
    pub objects: ObjectSource,
}

pub struct ObjectSource {
    origin: Origin,
    /// Resources whose objects may have an owner in scope, and that could not be listed. The list is complete
    /// once the objects have been read.
    pub unlisted: Vec<String>,
    /// Objects that were found and could not be passed on. This list too is complete only after the reading.
    pub unsimulated: Vec<Unsimulated>,
}

pub(super) enum Origin {
    Cluster(Cluster, RelatedObjects),
    Files(FileObjects),
}

impl ObjectSource {
    pub(super) fn new(origin: Origin) -> Self {
        Self { origin, unlisted: Vec::new(), unsimulated: Vec::new() }
    }

    pub fn cluster(&self) -> Option<&Cluster> {
        match &self.origin {
            Origin::Cluster(cluster, _) => Some(cluster),
            Origin::Files(_) => None,
        }
    }

    /// Passes each object on once.
    ///
    /// A cluster gives the objects of `reads`, each CRD through the version beside it, and then the
    /// [`RelatedObjects`], among them those with a stale reference to one of `owners`. Files give all that they hold.
    pub async fn read(
        &mut self,
        reads: &[(Crd, String)],
        owners: &[OwnerKind],
        progress: &dyn Progress,
        each: EachBatch<'_>,
    ) -> Result<()> {
        let gaps = match &mut self.origin {
            Origin::Files(files) => files.read(reads, owners, progress, each)?,
            Origin::Cluster(cluster, related) => {
                cluster::read_objects(cluster, related, reads, owners, progress, each).await?
            }
        };
        self.unlisted.extend(gaps.unlisted);
        self.unsimulated = gaps.unsimulated;
        Ok(())
    }
}
