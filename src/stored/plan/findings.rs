//! Upgrades what a plan of `crdplan/v1` or `crdplan/v2` reports: its identity, findings and samples.

use crate::check::{self, Harm};
use crate::json::{Value, json};

pub fn upgrade(plan: &mut Value) {
    if plan["identity"].is_null() {
        plan["identity"] = json!({});
    }
    // Such a plan could run, and its `objects-absent` finding still says what it rests on.
    if plan["verdict"] == "no-objects-checked" {
        plan["verdict"] = "safe-with-plan".into();
    }
    items(plan, "findings").for_each(state_harm);
    for sample in items(plan, "crds").flat_map(|crd| items(crd, "samples")) {
        if sample["fields"].is_null() {
            sample["fields"] = items(sample, "changes").map(field_of).collect::<Vec<_>>().into();
        }
    }
}

fn items<'a>(holder: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    holder.at_mut(&[key]).and_then(Value::as_array_mut).into_iter().flatten()
}

/// The first plans recorded only the effect of a plain apply.
fn field_of(change: &mut Value) -> Value {
    let held = json!({"state": "holds", "type": change["type"], "value": change["value"]});
    let absent = json!({"state": "absent"});
    let (before, after) = if change["effect"] == "pruned" { (held, absent) } else { (absent, held) };
    json!({"path": change["path"], "before": before, "afterPlainApply": after, "afterPlan": {"state": "unknown"}})
}

/// The plan keeps its decisions, so a finding gets a harm only where that leads to the same one.
fn state_harm(finding: &mut Value) {
    let Some(check) = finding["check"].as_str().and_then(check::find) else { return };
    let is_note = finding["severity"] == "note";
    let is_task = match check.id {
        "crd-managed" | "crd-missing" => !is_note,
        id => id == "status-subresource-changed",
    };
    let is_handled = finding["step"].is_string() || finding["severity"] == "error";
    if finding["decision"] != true && (is_task || is_handled) {
        finding["handledBy"] = if is_task { "user" } else { "plan" }.into();
    }
    if !is_note && (is_task || is_handled || check.harm == Some(Harm::Unknown)) {
        finding["harm"] = json!(check.harm);
    }
}
