//! The installed CRDs and their objects, from an API server.

use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::inventory::{EachBatch, ObjectSource, Origin};
use super::related::RelatedObjects;
use super::{Inventory, Progress, Scope};
use crate::cluster::{Cluster, Connection, LiveCrd};
use crate::crd::{Coverage, Crd, Provenance};
use crate::plan::OwnerKind;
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

/// Returns the resources that may hold related objects and could not be listed.
pub(super) fn read_objects(
    cluster: &Cluster,
    related: &RelatedObjects,
    reads: &[(Crd, String)],
    owners: &[OwnerKind],
    progress: &dyn Progress,
    each: EachBatch<'_>,
) -> Result<Vec<String>> {
    block_on(async {
        for (crd, version) in reads {
            let mut objects = cluster.objects(crd, version)?;
            let counter = progress.counter(&crd.name);
            while let Some(page) = objects.next().await? {
                counter.expect(page.items.len() as u64 + page.remaining.unwrap_or(0));
                counter.advance(page.items.len() as u64);
                each(page.items)?;
            }
        }
        related.read(cluster, reads, owners, each).await
    })
}
