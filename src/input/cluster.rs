//! The installed CRDs and their objects, from an API server.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::inventory::{EachBatch, ObjectSource, Origin};
use super::{Inventory, Progress, Scope};
use crate::cluster::{Cluster, Connection, Error, LiveCrd};
use crate::crd::{Coverage, Crd, Provenance};
use crate::json::Value;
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
            let inventory = Self {
                crds: live.iter().map(|live| (live.crd.name.clone(), live.crd.clone())).collect(),
                provenance: Provenance {
                    cluster: cluster.identity().await?,
                    kube_version,
                    coverage: Coverage::Cluster,
                },
                objects: ObjectSource { origin: Origin::Cluster(cluster), progress, unlisted: Vec::new() },
            };
            Ok((inventory, live))
        })
    }
}

/// Returns the resources that may hold dependents and could not be listed.
pub(super) fn read_objects(
    cluster: &Cluster,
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
        if owners.is_empty() { Ok(Vec::new()) } else { read_dependents(cluster, reads, owners, each).await }
    })
}

async fn read_dependents(
    cluster: &Cluster,
    already_read: &[(Crd, String)],
    owners: &[OwnerKind],
    each: EachBatch<'_>,
) -> Result<Vec<String>> {
    let already_read: HashSet<_> = already_read.iter().map(|(crd, _)| &crd.name).collect();
    let (mut resources, mut unlisted) = cluster.ownable_resources().await?;
    resources.retain(|resource| !already_read.contains(&resource.to_string()));
    let is_stale = |reference: &Value| owners.iter().any(|owner| owner.is_stale(reference));
    let mut dependents = std::pin::pin!(cluster.dependents(&resources, &is_stale));
    while let Some((resource, page)) = dependents.next().await {
        match page {
            Ok(items) => each(items.iter().map(name_and_owners).collect())?,
            Err(error) if error.downcast_ref::<Error>().is_some_and(|error| error.code().is_some()) => {
                unlisted.push(resource.to_string())
            }
            Err(error) => return Err(error),
        }
    }
    Ok(unlisted)
}

/// An object's type, name and `ownerReferences` alone. Labels and annotations can hold secrets, as a Secret's
/// last applied configuration does.
fn name_and_owners(object: &Value) -> Value {
    let pick = |holder: &Value, keys: &[&str]| -> Value {
        keys.iter().filter_map(|key| Some((*key, holder.get(*key)?.clone()))).collect()
    };
    let mut reduced = pick(object, &["apiVersion", "kind"]);
    reduced["metadata"] = pick(&object["metadata"], &["name", "namespace", "ownerReferences"]);
    reduced
}
