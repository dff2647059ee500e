//! Upgrades a journal of `crdplan/v1` or `crdplan/v2`, which left out what later releases record.

use super::entries::{Entries, State, is_done};
use crate::json::{Map, Value};
use crate::plan::{Action, Plan, Stage, Step};

/// No object is older than this revision, so a second `copy` asks the backup alone what the first one saw.
const FIRST_REVISION: u64 = 1;

/// For the JSON of the main ConfigMap, or of a part.
pub fn upgrade_json(stored: &mut Value) {
    let mut generations = Vec::new();
    for (id, record) in stored["steps"].as_object_mut().into_iter().flat_map(Map::iter_mut) {
        let generation = record["generation"].take();
        generations.extend(Step::crd_in_id(id).map(str::to_owned).zip(generation.as_i64()));
        if record["isMigrationProved"] == true {
            record["migrationProvedAt"] = generation;
        }
        if id.starts_with("copy/") && record["state"] == "done" && record["revision"].is_null() {
            record["revision"] = FIRST_REVISION.into();
        }
    }
    for (crd, generation) in generations {
        let known = &mut stored["crds"][&crd]["generation"];
        *known = known.as_i64().unwrap_or_default().max(generation).into();
    }
    for (_, progress) in stored.get_mut("crds").and_then(Value::as_object_mut).into_iter().flat_map(Map::iter_mut) {
        let moves = progress["moves"].take();
        progress["movesSeenTo"] = moves["revision"].clone();
        progress["isExpanded"] = (moves["isExpanded"] == true).into();
    }
}

/// A plan backs up each CRD that it changes before anything else, and verifies each at its end.
pub fn infer_whether_applied(entries: &mut Entries) {
    let is_verified = |crd: &String| entries.steps.contains_key(&format!("{}/{crd}", Action::Verify));
    entries.has_begun_last_step = match entries.step_count {
        Some(count) => entries.steps.len() >= count,
        None => !entries.backups.is_empty() && entries.backups.keys().all(is_verified),
    };
}

/// Fills in what only the plan can tell.
pub fn upgrade_with_plan(entries: &mut Entries, plan: &Plan) {
    entries.step_count = Some(plan.steps.len());
    entries.has_begun_last_step = plan.steps.iter().all(|step| entries.steps.contains_key(&step.id));
    if entries.rollback.iter().flat_map(|rollback| rollback.steps.values()).any(|it| it.state == State::Done) {
        return;
    }
    for step in plan.steps.iter().filter(|step| is_done(&entries.steps, step)) {
        if let (Action::Transform { stage, .. }, Some(crd)) = (&step.action, &step.crd) {
            let progress = entries.crds.entry(crd.clone()).or_default();
            if progress.moves_seen_to.is_none() {
                progress.is_expanded = *stage == Stage::Expand;
            }
        }
    }
}
