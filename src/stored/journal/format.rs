//! How a journal is stored in its ConfigMap. A long one is compressed, since a ConfigMap holds at most 1 MiB.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;

use super::entries::Entries;
use super::upgrade;
use crate::json::{self, Value, json};
use crate::plan::Plan;

/// So that the records of the steps and of their rollback fit. That is about 3,000 CRDs.
pub const MAX_STEPS: usize = 20_000;
const KEY: &str = "journal.json";
const COMPRESSED_KEY: &str = "journal.json.gz";
const MAX_PLAIN_BYTES: usize = 100_000;
const MAX_UNPACKED_BYTES: u64 = 64 << 20;
const API_VERSION: &str = "crdplan/v3";

pub fn is_journal(config_map: &ConfigMap) -> bool {
    config_map.data.as_ref().is_some_and(|data| data.contains_key(KEY))
}

pub fn write(entries: &Entries, config_map: &mut ConfigMap) -> Result<()> {
    let to_text = |entries: &Entries| {
        let mut json = json!(entries);
        (json["apiVersion"], json["kind"]) = (API_VERSION.into(), "Journal".into());
        json.to_string()
    };
    let mut text = to_text(entries);
    config_map.binary_data = None;
    if text.len() > MAX_PLAIN_BYTES {
        let mut packed = Vec::new();
        GzEncoder::new(text.as_bytes(), Compression::new(2)).read_to_end(&mut packed)?;
        config_map.binary_data = Some([(COMPRESSED_KEY.into(), ByteString(packed))].into());
        text = to_text(&Entries { plan: entries.plan.clone(), ..Entries::default() });
    }
    config_map.data = Some([(KEY.into(), text)].into());
    Ok(())
}

/// The ConfigMaps that an earlier release kept the parts of this journal in, whether they are current or not.
pub fn part_names(journal: &ConfigMap) -> Vec<String> {
    let parts = json_of(journal).unwrap_or_default()["parts"].as_array().map_or(0, Vec::len);
    let name = journal.metadata.name.as_deref().unwrap_or_default();
    (1..=parts).flat_map(|part| ['a', 'b'].map(|copy| format!("{name}-{part}{copy}"))).collect()
}

/// `parts` are by name. Without the `plan`, an earlier release's journal is good only for showing how far the run is.
pub fn read(journal: &ConfigMap, parts: &BTreeMap<String, ConfigMap>, plan: Option<&Plan>) -> Result<Entries> {
    const DAMAGED: &str = "the journal is damaged";
    let json = json_of(journal).context(DAMAGED)?;
    let version = &json["apiVersion"];
    if *version == API_VERSION {
        return json.decode().context(DAMAGED);
    }
    ensure!(
        *version == "crdplan/v1" || *version == "crdplan/v2",
        "the journal is {version}, and needs a newer crdplan"
    );
    upgrade::upgrade(json, parts, plan).context(DAMAGED)
}

fn json_of(journal: &ConfigMap) -> Result<Value> {
    let mut bytes = journal.data.as_ref().and_then(|data| data.get(KEY)).cloned().unwrap_or_default().into_bytes();
    if let Some(ByteString(packed)) = journal.binary_data.as_ref().and_then(|data| data.get(COMPRESSED_KEY)) {
        bytes.clear();
        GzDecoder::new(packed.as_slice()).take(MAX_UNPACKED_BYTES).read_to_end(&mut bytes)?;
    }
    Ok(json::parse(&bytes)?)
}
