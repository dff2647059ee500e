//! Writes what clients did to one object at the gate in the form of `testdata/replays`, which a unit test replays.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::clients::Clients;
use super::scenario::{Scenario, Side};

/// The file lacks `expected`, the spec that the object should end with.
pub fn write(scenario: &Scenario, clients: &Clients<'_>, object: &str) -> Option<PathBuf> {
    let rules = scenario.rules();
    let moves: Value = rules.as_array()?.iter().filter_map(|rule| Some(json!({"move": rule.get("move")?}))).collect();
    let revisions = clients.revisions_at_the_gate.get(object)?;
    let replay = json!({"rules": moves, "schema": scenario.schema(Side::New), "revisions": revisions});
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{}-{object}.yaml", scenario.group));
    fs::write(&file, serde_yaml::to_string(&replay).unwrap()).unwrap();
    Some(file)
}
