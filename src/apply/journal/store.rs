//! Reads and writes the ConfigMaps of one journal.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::cluster::{Cluster, WriteMode};
use crate::plan::Plan;
use crate::stored::journal::format::{MAIN_KEY, Main, PART_KEY, Part, PartReference, part_names};
use crate::stored::journal::{Entries, upgrade_with_plan};

pub const NAME_PREFIX: &str = "crdplan-";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// How often a journal is read again because a run wrote it between the reads of its ConfigMaps.
const MAX_READS: usize = 20;

pub fn place(namespace: &str, name: &str) -> String {
    format!("ConfigMap {namespace}/{name}")
}

pub struct Store {
    cluster: Cluster,
    namespace: String,
    main_name: String,
    /// Of the ConfigMaps that exist, by name.
    resource_versions: BTreeMap<String, String>,
    /// The parts that the stored main ConfigMap names.
    parts: Vec<PartReference>,
    /// A write of the main ConfigMap that may or may not have arrived. Until that is known, no part may be written.
    unconfirmed: Option<Main>,
}

impl Store {
    pub fn new(cluster: &Cluster, namespace: &str, main_name: String) -> Self {
        Self {
            cluster: cluster.clone(),
            namespace: namespace.to_owned(),
            main_name,
            resource_versions: BTreeMap::new(),
            parts: Vec::new(),
            unconfirmed: None,
        }
    }

    /// Also says whether the journal is stored as today's, so that only its changed parts need to be written.
    pub async fn load(&mut self, plan: &Plan, part_count: usize) -> Result<(Entries, bool)> {
        let place = place(&self.namespace, &self.main_name);
        let mut config_maps = BTreeMap::new();
        for _ in 0..MAX_READS {
            let stored = self.read(&self.main_name).await?;
            let main = stored.as_ref().map(|stored| Main::read(stored, &place)).transpose()?;
            let stored_part_count = main.as_ref().map_or(0, |main| main.parts.len());
            // The ConfigMaps that are not named are read too, for the resourceVersions that the next writes need.
            for name in (0..part_count.max(stored_part_count)).flat_map(|part| part_names(&self.main_name, part)) {
                if let Some(config_map) = self.read(&name).await? {
                    config_maps.insert(name, config_map);
                }
            }
            let entries = main.as_ref().map(|main| main.join(&config_maps, &place)).transpose();
            if entries.is_err() && self.read(&self.main_name).await? != stored {
                continue;
            }
            for config_map in config_maps.into_values().chain(stored) {
                self.note_resource_version(config_map);
            }
            let mut entries = entries?.unwrap_or_else(|| Entries::before_the_run(plan));
            let is_current = main.as_ref().is_some_and(|main| !main.is_of_earlier_version());
            if !is_current {
                upgrade_with_plan(&mut entries, plan);
            }
            self.parts = main.map(|main| main.parts).unwrap_or_default();
            return Ok((entries, is_current));
        }
        bail!("cannot read the journal, {place}: a run keeps writing it")
    }

    /// `parts` has each part that has changed, and None for each that is as stored.
    pub async fn save(&mut self, rest: Entries, parts: Vec<Option<Part>>) -> Result<()> {
        self.write_main().await?;
        let mut references = Vec::new();
        for (index, part) in parts.into_iter().enumerate() {
            let Some(part) = part else {
                references.push(self.parts[index].clone());
                continue;
            };
            let [first, second] = part_names(&self.main_name, index);
            let is_first_named = self.parts.get(index).is_some_and(|named| named.config_map == first);
            let name = if is_first_named { second } else { first };
            let text = serde_json::to_string(&part)?;
            references.push(PartReference::new(name.clone(), &text));
            self.write(&name, PART_KEY, text).await?;
        }
        self.unconfirmed = Some(Main::new(rest, references));
        self.write_main().await
    }

    async fn write_main(&mut self) -> Result<()> {
        let Some(main) = &self.unconfirmed else { return Ok(()) };
        let (text, parts) = (serde_json::to_string_pretty(main)?, main.parts.clone());
        self.write(&self.main_name.clone(), MAIN_KEY, text).await?;
        self.parts = parts;
        self.unconfirmed = None;
        Ok(())
    }

    /// Fails if another run has written the ConfigMap, so that a run which has lost the Lease cannot record anything.
    async fn write(&mut self, name: &str, key: &str, text: String) -> Result<()> {
        let config_map = ConfigMap {
            metadata: ObjectMeta {
                name: Some(name.to_owned()),
                namespace: Some(self.namespace.clone()),
                resource_version: self.resource_versions.get(name).cloned(),
                labels: Some([(MANAGED_BY.into(), "crdplan".into())].into()),
                ..ObjectMeta::default()
            },
            data: Some([(key.to_owned(), text)].into()),
            ..ConfigMap::default()
        };
        let place = place(&self.namespace, name);
        let saved = match self.cluster.save_built_in(&config_map, WriteMode::Persist).await {
            // The write may have been sent twice, with the first answer lost.
            Err(error) if error.is_conflict() => match self.read(name).await? {
                Some(current) if current.data == config_map.data => current,
                _ => bail!("another run has written the journal, {place}"),
            },
            answer => answer.with_context(|| format!("cannot write the journal, {place}"))?,
        };
        self.note_resource_version(saved);
        Ok(())
    }

    fn note_resource_version(&mut self, config_map: ConfigMap) {
        self.resource_versions.extend(config_map.metadata.name.zip(config_map.metadata.resource_version));
    }

    async fn read(&self, name: &str) -> Result<Option<ConfigMap>> {
        let found = self.cluster.get_built_in(&self.namespace, name).await;
        found.with_context(|| format!("cannot read the journal, {}", place(&self.namespace, name)))
    }
}
