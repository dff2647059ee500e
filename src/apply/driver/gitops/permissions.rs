//! What pausing and syncing the owners takes.

use anyhow::Result;

use super::api::{Api, is_forbidden};
use super::find::Place;
use super::flux;
use crate::cluster::{Permission, crd_resource};
use crate::installer::owner::{Kind, ResourceId, inventory};
use crate::stored::journal::Owner;

#[derive(Default)]
pub struct Required {
    /// In the run's cluster.
    pub here: Vec<Permission>,
    /// In the cluster of the owners, which may be the same.
    pub beside_owners: Vec<Permission>,
}

pub async fn required(here: &Api, place: &Place, owners: &[Owner]) -> Result<Required> {
    let (mut required, crds) = (Required::default(), crd_resource());
    required.here.push(Permission::new("get", &crds.group, &crds.plural));
    for owner in owners {
        let object = place.api.get(&owner.id.as_resource()).await?;
        let mut edited = vec![owner.id.as_resource()];
        edited.extend(owner.projects.iter().cloned());
        if owner.id.kind != Kind::Application {
            edited.extend([flux::source_of(&object)].into_iter().chain(flux::chart_of(&object)));
        }
        for id in &edited {
            required.beside_owners.extend(on(&place.api, id, &["get", "update", "patch"]).await?);
        }
        let resources = inventory(&object);
        for workload in resources.iter().filter(|it| it.is_workload() && owner.installs_release()) {
            required.here.extend(on(here, workload, &["get"]).await?);
        }
        if owner.is_paused_by_run() || owner.installs_release() {
            // The run saves them before a sync. Without the right to get CRDs, that one is named first.
            let kinds = match here.custom_kinds(&resources).await {
                Err(error) if is_forbidden(&error) => continue,
                kinds => kinds?,
            };
            required.here.extend(kinds.values().map(|it| Permission::new("get", &it.group, &it.plural)));
        }
    }
    Ok(required)
}

async fn on(api: &Api, id: &ResourceId, verbs: &[&'static str]) -> Result<Vec<Permission>> {
    let Some(resource) = api.resource(&id.group, &id.kind).await? else { return Ok(Vec::new()) };
    let permission = |verb| Permission::new(verb, &id.group, &resource.plural).named(&id.name).within(&id.namespace);
    Ok(verbs.iter().copied().map(permission).collect())
}
