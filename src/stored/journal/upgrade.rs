//! Upgrades a journal of `crdplan/v1` or `crdplan/v2`, which left out what later releases record.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use sha2::{Digest, Sha256};

use super::entries::{Entries, is_done};
use crate::json::{self, Map, Value};
use crate::plan::{Action, Plan, Stage, Step};

/// No object is older than this revision, so a second `copy` asks the backup alone what the first one saw.
const FIRST_REVISION: u64 = 1;

pub fn upgrade(mut json: Value, parts: &BTreeMap<String, ConfigMap>, plan: Option<&Plan>) -> Result<Entries> {
    // `crdplan/v2` kept the entries about single CRDs in further ConfigMaps, each named with its digest.
    for reference in json["parts"].take().as_array().into_iter().flatten() {
        let name = reference["configMap"].as_str().unwrap_or_default();
        let text = parts.get(name).and_then(|part| part.data.as_ref()?.get("part.json"));
        let text = text.filter(|text| reference["sha256"] == format!("{:x}", Sha256::digest(text)));
        let mut part =
            json::parse(text.with_context(|| format!("its part {name} is missing or was edited"))?.as_bytes())?;
        if !json["rollback"].is_null() {
            part["rollback"]["steps"] = part["rollbackSteps"].take();
        }
        json.fill_in(part);
    }
    upgrade_records(&mut json);
    let mut entries: Entries = json.decode()?;
    entries.step_count = plan.map(|plan| plan.steps.len()).or(entries.step_count);
    // A plan backs up each CRD that it changes before anything else, and verifies each at its end.
    let is_verified = |crd: &String| entries.steps.contains_key(&format!("{}/{crd}", Action::Verify));
    entries.has_begun_last_step = match entries.step_count {
        Some(count) => entries.steps.len() >= count,
        None => !entries.backups.is_empty() && entries.backups.keys().all(is_verified),
    };
    for step in plan.iter().flat_map(|plan| &plan.steps).filter(|step| is_done(&entries.steps, step)) {
        if let (Action::Transform { stage, .. }, Some(crd)) = (&step.action, &step.crd) {
            let progress = entries.crds.entry(crd.clone()).or_default();
            if progress.moves_seen_to.is_none() {
                progress.is_expanded = *stage == Stage::Expand;
            }
        }
    }
    Ok(entries)
}

fn upgrade_records(json: &mut Value) {
    let mut generations = Vec::new();
    for (id, record) in json["steps"].as_object_mut().into_iter().flat_map(Map::iter_mut) {
        let generation = record["generation"].take();
        generations.extend(Step::crd_in_id(id).map(str::to_owned).zip(generation.as_i64()));
        if record["isMigrationProved"] == true {
            record["migrationProvedAt"] = generation;
        }
        if id.starts_with("copy/") && record["revision"].is_null() {
            record["revision"] = FIRST_REVISION.into();
        }
    }
    for (crd, generation) in generations {
        let known = &mut json["crds"][&crd]["generation"];
        *known = known.as_i64().unwrap_or_default().max(generation).into();
    }
    for (_, progress) in json.get_mut("crds").and_then(Value::as_object_mut).into_iter().flat_map(Map::iter_mut) {
        let moves = progress["moves"].take();
        progress["movesSeenTo"] = moves["revision"].clone();
        progress["isExpanded"] = (moves["isExpanded"] == true).into();
    }
}
