//! What pausing and syncing the owners takes.

use anyhow::Result;

use super::find::Place;
use super::{argocd, flux};
use crate::cluster::Permission;
use crate::installer::owner::{Kind, ResourceId, inventory};
use crate::stored::journal::Owner;

/// In the cluster of the owners.
pub async fn required(place: &Place, owners: &[Owner]) -> Result<Vec<Permission>> {
    const TO_EDIT: &[&str] = &["get", "update", "patch"];
    let mut needed = Vec::new();
    for owner in owners {
        let object = place.api.get(&owner.id.as_resource()).await?;
        let mut objects = vec![(owner.id.as_resource(), TO_EDIT)];
        match owner.id.kind {
            Kind::Application if owner.is_paused_by_run() => objects.push((argocd::project_of(&object), TO_EDIT)),
            Kind::Application => {}
            Kind::HelmRelease | Kind::Kustomization => objects.push((flux::source_of(&object), TO_EDIT)),
        }
        if owner.installs_release() && !place.is_other_cluster {
            objects.extend(inventory(&object).into_iter().filter(ResourceId::is_workload).map(|id| (id, &["get"][..])));
        }
        for (id, verbs) in objects {
            let Some(resource) = place.api.resource(&id.group, &id.kind).await? else { continue };
            let permission = |verb| Permission::new(verb, &id.group, &resource.plural).named(&id.name);
            needed.extend(verbs.iter().map(|verb| permission(verb).within(&id.namespace)));
        }
    }
    Ok(needed)
}
