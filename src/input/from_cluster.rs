//! The installed CRDs, from an API server.

use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::Scope;
use super::inventory::{Inventory, ObjectSource, Origin};
use super::related::RelatedObjects;
use crate::cluster::{Cluster, Connection, LiveCrd};
use crate::crd::{Coverage, Provenance};
use crate::progress::Progress;
use crate::runtime::block_on;

const CRD_REQUESTS_AT_ONCE: usize = 4;

impl Inventory {
    /// Also returns the CRDs as the server sent them.
    pub fn from_cluster(
        connection: &Connection,
        scope: &Scope<'_>,
        progress: Arc<dyn Progress>,
    ) -> Result<(Self, Vec<LiveCrd>)> {
        block_on(async {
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
                objects: ObjectSource::new(Origin::Cluster(cluster, related), progress),
            };
            Ok((inventory, live))
        })
    }
}
