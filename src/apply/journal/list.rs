//! The journals of a namespace, found without their plans.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;

use super::store::{MANAGED_BY, NAME_PREFIX, place};
use crate::cluster::{Cluster, Resource};
use crate::crd::ObjectName;
use crate::stored::journal::Entries;
use crate::stored::journal::format::{MAIN_KEY, Main, part_names, text_of};

pub struct Listed {
    pub plan_id: String,
    pub place: String,
    pub entries: Result<Entries>,
    /// The main ConfigMap first.
    config_maps: Vec<String>,
}

pub async fn list(cluster: &Cluster, namespace: &str) -> Result<Vec<Listed>> {
    let found = cluster.list_built_in::<ConfigMap>(namespace, &format!("{MANAGED_BY}=crdplan")).await;
    let found = found.with_context(|| format!("cannot list the journals in {namespace}"))?;
    let by_name: BTreeMap<_, _> = found
        .into_iter()
        .map(|config_map| (config_map.metadata.name.clone().unwrap_or_default(), config_map))
        .collect();
    let mut journals = Vec::new();
    for (name, config_map) in by_name.iter().filter(|(_, config_map)| text_of(config_map, MAIN_KEY).is_some()) {
        let Some(plan_id) = name.strip_prefix(NAME_PREFIX) else { continue };
        let place = place(namespace, name);
        let mut config_maps = vec![name.clone()];
        let entries = Main::read(config_map, &place).and_then(|main| {
            config_maps.extend((0..main.parts.len()).flat_map(|part| part_names(name, part)));
            main.join(&by_name, &place)
        });
        journals.push(Listed { plan_id: plan_id.to_owned(), place, entries, config_maps });
    }
    Ok(journals)
}

pub async fn delete(cluster: &Cluster, namespace: &str, journal: &Listed) -> Result<()> {
    for name in &journal.config_maps {
        let object_name = ObjectName { namespace: Some(namespace.to_owned()), name: name.clone() };
        let deleted = cluster.delete_object(&Resource::built_in::<ConfigMap>(), &object_name).await;
        deleted.with_context(|| format!("cannot remove the journal, {}", place(namespace, name)))?;
    }
    Ok(())
}
