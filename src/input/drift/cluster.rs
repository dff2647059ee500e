//! The objects of the manifests, from a cluster. Each is read by name, so a role needs only `get`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};

use crate::check::manifest_not_compared::Obstacle;
use crate::cluster::{Cluster, Connection, Error, Resource};
use crate::crd::{Crd, KubeVersion, object};
use crate::drift::{self, Comparer, GroupKind, Kind, ManifestStatus};
use crate::json::Value;
use crate::manifest::Document;
use crate::progress::Progress;

const REQUESTS_AT_ONCE: usize = 16;

pub struct LiveObjects {
    cluster: Cluster,
    pub kube_version: KubeVersion,
    /// The served versions of each kind. The first is for manifests whose own is not among them.
    resources: BTreeMap<GroupKind, Result<Vec<Resource>, Obstacle>>,
}

impl LiveObjects {
    pub async fn discover(
        connection: &Connection,
        manifests: &[Document],
        progress: &dyn Progress,
    ) -> Result<(Self, BTreeMap<GroupKind, Kind>)> {
        let (cluster, kube_version) = Cluster::connect(connection).await?;
        let names: BTreeSet<_> = manifests.iter().map(|manifest| GroupKind::of(&manifest.value)).collect();
        let mut groups = BTreeMap::new();
        for group in names.iter().map(|name| name.group.clone()).collect::<BTreeSet<_>>() {
            let found = cluster.resources_of_group(&group).await.map(Ok).or_else(|error| refusal(error).map(Err));
            let found = found.with_context(|| format!("cannot read the API group {group:?}"))?;
            groups.insert(group, found);
        }
        let mut kinds = BTreeMap::new();
        let mut resources = BTreeMap::new();
        for name in names {
            let mut found = groups[&name.group].clone();
            let mut kind = Kind::default();
            if let Ok(served) = &mut found {
                served.retain(|resource| resource.kind == name.kind);
                if let Some(resource) = served.first() {
                    kind.resource = Some(resource.to_string());
                    kind.is_namespaced = Some(resource.is_namespaced);
                    kind.crd = crd_of(&cluster, resource, progress).await?;
                }
                let storage = kind.crd.as_ref().map(|crd| &crd.storage().name);
                served.sort_by_key(|resource| Some(&resource.version) != storage);
                kind.served = Some(served.iter().map(Resource::api_version).collect());
            }
            kinds.insert(name.clone(), kind);
            resources.insert(name, found);
        }
        Ok((Self { cluster, kube_version, resources }, kinds))
    }

    pub async fn compare(
        &self,
        comparer: &Comparer,
        manifests: &[Document],
        progress: &dyn Progress,
    ) -> Result<Vec<ManifestStatus>> {
        let meter = progress.meter("manifests");
        meter.expect(manifests.len() as u64);
        let each = stream::iter(manifests).map(|manifest| self.manifest_status(comparer, &manifest.value));
        each.buffered(REQUESTS_AT_ONCE).inspect(|_| meter.advance(1)).try_collect().await
    }

    async fn manifest_status(&self, comparer: &Comparer, manifest: &Value) -> Result<ManifestStatus> {
        let served = match (drift::obstacle_in(manifest), &self.resources[&GroupKind::of(manifest)]) {
            (Some(obstacle), _) => return Ok(ManifestStatus::NotCompared(obstacle)),
            (_, Err(obstacle)) => return Ok(ManifestStatus::NotCompared(obstacle.clone())),
            (_, Ok(served)) => served,
        };
        let name = comparer.name_of(manifest);
        let own = served.iter().find(|resource| resource.version == object::group_version(manifest).1);
        // No object has such a name, and in a URL it would lead to another.
        let is_impossible = |text: &String| text == "." || text == ".." || text.contains(['/', '%']);
        if name.namespace.iter().chain([&name.name]).any(is_impossible) {
            return Ok(ManifestStatus::NotStored);
        }
        let Some(resource) = own.or(served.first()) else { return Ok(ManifestStatus::NotStored) };
        match self.cluster.get_object(resource, &name).await {
            Ok(None) => Ok(ManifestStatus::NotStored),
            Ok(Some(object)) if object.is_object() => Ok(comparer.compare(manifest, &object)),
            Ok(_) => anyhow::bail!("cannot read {resource} {name}: the answer is not an object"),
            Err(error) if error.code() == Some(404) => Ok(ManifestStatus::NotStored),
            Err(error) => refusal(error)
                .map(ManifestStatus::NotCompared)
                .with_context(|| format!("cannot read {resource} {name}")),
        }
    }
}

/// A refusal of one read leaves the others to be done. Only its code is kept, as its message can quote the object.
fn refusal(error: Error) -> Result<Obstacle, Error> {
    let status = error.code().filter(|code| *code != 401).and_then(|code| http::StatusCode::from_u16(code).ok());
    status.map(|status| Obstacle::Unreadable(status.to_string())).ok_or(error)
}

async fn crd_of(cluster: &Cluster, resource: &Resource, progress: &dyn Progress) -> Result<Option<Crd>> {
    if drift::is_built_in(&resource.group) {
        return Ok(None);
    }
    match cluster.crd(&resource.to_string()).await {
        Err(error) if error.downcast_ref::<Error>().is_some_and(Error::is_unauthorised) => {
            progress.warn(&format!(
                "This role may not read the CRD {resource}, so its objects are compared without a schema."
            ));
            Ok(None)
        }
        found => Ok(found?.map(|live| live.crd)),
    }
}
