//! Where the installed CRDs and their objects are: in a cluster, or in files.

use std::path::PathBuf;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::Scope;
use super::files::{self, FilePaths};
use super::inventory::{Inventory, ObjectSource, Origin};
use super::related::RelatedObjects;
use crate::cluster::{Cluster, Connection, LiveCrd};
use crate::crd::{Coverage, KubeVersion, Provenance};

const CRD_REQUESTS_AT_ONCE: usize = 4;

/// With no paths, it is the cluster.
pub struct Source {
    pub from: Vec<PathBuf>,
    pub objects: Vec<PathBuf>,
    /// The server to simulate, in place of the source's own.
    pub kube_version: Option<KubeVersion>,
}

impl Source {
    pub fn is_cluster(&self) -> bool {
        self.from.is_empty() && self.objects.is_empty()
    }

    pub(super) fn paths(&self) -> FilePaths<'_> {
        FilePaths { from: &self.from, objects: &self.objects }
    }

    pub async fn open(&self, connection: &Connection, scope: &Scope<'_>) -> Result<Inventory> {
        let mut inventory = if self.is_cluster() {
            Inventory::from_cluster(connection, scope).await?.0
        } else {
            files::open(self.paths(), scope)?
        };
        inventory.provenance.kube_version = self.kube_version.unwrap_or(inventory.provenance.kube_version);
        Ok(inventory)
    }

    /// Whether the input is a dump of objects alone, which does not say which CRDs are installed.
    pub fn lacks_crds(&self, inventory: &Inventory) -> bool {
        inventory.crds.is_empty() && self.from.is_empty() && !inventory.provenance.coverage.is_complete()
    }
}

impl Inventory {
    /// Also returns the CRDs as the server sent them.
    pub async fn from_cluster(connection: &Connection, scope: &Scope<'_>) -> Result<(Self, Vec<LiveCrd>)> {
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
            objects: ObjectSource::new(Origin::Cluster(cluster, related)),
        };
        Ok((inventory, live))
    }
}
