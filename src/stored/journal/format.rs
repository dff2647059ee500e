//! How a journal is stored in ConfigMaps, each of which holds at most 1 MiB.
//!
//! A short plan's journal is one ConfigMap. In that of a long plan, what concerns single CRDs is
//! in parts, and the main ConfigMap names each part with its digest. A part has two ConfigMaps, and a change goes to
//! the one that is not named. So the write of the main ConfigMap makes all changes at once, and a kill makes none.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::entries::{BackupNote, CrdProgress, Entries, Records};
use super::upgrade;

use crate::json;

pub const MAIN_KEY: &str = "journal.json";
pub const PART_KEY: &str = "part.json";
const API_VERSION: &str = "crdplan/v3";
const EARLIER_VERSIONS: [&str; 2] = ["crdplan/v1", "crdplan/v2"];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Main {
    api_version: String,
    kind: String,
    #[serde(flatten)]
    entries: Entries,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<PartReference>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PartReference {
    pub config_map: String,
    sha256: String,
}

/// The entries about some of the CRDs.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    pub steps: Records,
    pub rollback_steps: Records,
    pub backups: BTreeMap<String, BackupNote>,
    pub crds: BTreeMap<String, CrdProgress>,
}

pub fn text_of<'a>(config_map: &'a ConfigMap, key: &str) -> Option<&'a str> {
    config_map.data.as_ref()?.get(key).map(String::as_str)
}

/// The two ConfigMaps of a part.
pub fn part_names(main_name: &str, part: usize) -> [String; 2] {
    ['a', 'b'].map(|copy| format!("{main_name}-{}{copy}", part + 1))
}

impl PartReference {
    pub fn new(config_map: String, text: &str) -> Self {
        Self { config_map, sha256: sha256(text) }
    }
}

fn sha256(text: &str) -> String {
    format!("{:x}", Sha256::digest(text))
}

impl Main {
    pub fn new(entries: Entries, parts: Vec<PartReference>) -> Self {
        Self { api_version: API_VERSION.into(), kind: "Journal".into(), entries, parts }
    }

    pub fn read(config_map: &ConfigMap, place: &str) -> Result<Self> {
        let damaged = || format!("the journal is damaged: {place}");
        let mut json =
            json::parse(text_of(config_map, MAIN_KEY).unwrap_or_default().as_bytes()).with_context(damaged)?;
        let version = json["apiVersion"].clone();
        if version != API_VERSION {
            ensure!(
                EARLIER_VERSIONS.iter().any(|known| version == *known),
                "the journal is {version}, and needs a newer crdplan: {place}"
            );
            upgrade::upgrade_json(&mut json);
        }
        json.decode().with_context(damaged)
    }

    pub fn is_of_earlier_version(&self) -> bool {
        self.api_version != API_VERSION
    }

    /// The entries of the main ConfigMap and of its parts together. `config_maps` are by name.
    pub fn join(&self, config_maps: &BTreeMap<String, ConfigMap>, place: &str) -> Result<Entries> {
        let mut entries = self.entries.clone();
        for reference in &self.parts {
            let name = &reference.config_map;
            let text = config_maps.get(name).and_then(|config_map| text_of(config_map, PART_KEY));
            let text = text.filter(|text| sha256(text) == reference.sha256);
            let mut part = text.and_then(|text| json::parse(text.as_bytes()).ok());
            part.iter_mut().filter(|_| self.is_of_earlier_version()).for_each(upgrade::upgrade_json);
            let part: Part = part.and_then(|part| part.decode().ok()).with_context(|| {
                format!("the journal is damaged: {place}: its part {name} is missing or was edited")
            })?;
            entries.steps.extend(part.steps);
            entries.backups.extend(part.backups);
            entries.crds.extend(part.crds);
            if let Some(rollback) = &mut entries.rollback {
                rollback.steps.extend(part.rollback_steps);
            }
        }
        if self.is_of_earlier_version() {
            upgrade::infer_whether_applied(&mut entries);
        }
        Ok(entries)
    }
}
