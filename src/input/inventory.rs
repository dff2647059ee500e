//! The installed CRDs and their objects, whatever they were read from.

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};

use super::cluster::ClusterObjects;
use super::file_objects::FileObjects;
use super::reading::{EachBatch, Gaps};
use super::related::RelatedObjects;
use super::scope::{self, Scope};
use crate::cluster::{Cluster, Connection, LiveCrd};
use crate::crd::{Coverage, Provenance, Unsimulated, object};
use crate::json::Value;
use crate::plan::ObjectRequest;
use crate::plan::releases::CrdSet;
use crate::progress::Progress;
use crate::words::listed;

const CRD_REQUESTS_AT_ONCE: usize = 4;

pub struct Inventory {
    /// The installed CRDs that are in scope.
    pub crds: CrdSet,
    pub provenance: Provenance,
    pub objects: ObjectSource,
}

pub struct ObjectSource {
    pub(super) origin: Origin,
    /// Complete once the objects have been read.
    pub gaps: Gaps,
}

pub(super) enum Origin {
    Cluster(ClusterObjects),
    Files(FileObjects),
}

/// For a snapshot.
pub struct ClusterCrds {
    /// As the server sent them.
    pub in_scope: Vec<LiveCrd>,
    pub others: Vec<Value>,
}

impl Inventory {
    pub async fn from_cluster(connection: &Connection, scope: &Scope<'_>) -> Result<(Self, ClusterCrds)> {
        let (cluster, kube_version) = Cluster::connect(connection).await?;
        let index = cluster.crd_index().await?;
        let names = scope.select(&index.iter().collect::<Vec<_>>());
        let requests = stream::iter(names).map(|name| cluster.crd(name));
        let found: Vec<_> = requests.buffered(CRD_REQUESTS_AT_ONCE).try_collect().await?;
        let live: Vec<_> = found.into_iter().flatten().collect();
        let related = RelatedObjects::new(live.iter().map(|live| &live.crd), scope, &index);
        let inventory = Self {
            crds: live.iter().map(|live| (live.crd.name.clone(), live.crd.clone())).collect(),
            provenance: Provenance {
                cluster: cluster.identity().await?,
                context: connection.context_in_use(),
                kube_version,
                coverage: Coverage::Cluster,
            },
            objects: ObjectSource {
                origin: Origin::Cluster(ClusterObjects { cluster, related }),
                gaps: Gaps::default(),
            },
        };
        let others = index.iter().filter(|crd| !inventory.crds.contains_key(object::name(crd)));
        let others = others.map(scope::what_selects).collect();
        Ok((inventory, ClusterCrds { in_scope: live, others }))
    }
}

impl ObjectSource {
    pub fn cluster(&self) -> Option<&Cluster> {
        match &self.origin {
            Origin::Cluster(objects) => Some(&objects.cluster),
            Origin::Files(_) => None,
        }
    }

    /// For a command that cannot plan a cure, once the objects have been read.
    pub fn require_readable(&self) -> Result<()> {
        let unreadable = self.gaps.unsimulated.iter().filter(|gap| matches!(gap, Unsimulated::Unreadable { .. }));
        let crds: Vec<_> = unreadable.filter_map(Unsimulated::crd).collect();
        ensure!(crds.is_empty(), "the API server cannot read the objects of {}; run `crdplan recover`", listed(crds));
        Ok(())
    }

    /// Passes each object on once.
    ///
    /// A cluster gives the objects of `reads`, each CRD through the version beside it, and then the
    /// related objects, among them those with a stale reference to one of `owners`. Files give all that they hold.
    pub async fn read(&mut self, wanted: &ObjectRequest, progress: &dyn Progress, each: EachBatch<'_>) -> Result<()> {
        let gaps = &mut self.gaps;
        match &mut self.origin {
            Origin::Files(files) => files.read(wanted, gaps, progress, each),
            Origin::Cluster(objects) => objects.read(wanted, gaps, progress, each).await,
        }
    }
}
