//! Upgrades what a plan of `crdplan/v1` or `crdplan/v2` reports: its identity, findings and samples.

use crate::json::{Value, json};

pub fn upgrade(plan: &mut Value) {
    if plan["identity"].is_null() {
        plan["identity"] = json!({});
    }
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
