//! What becomes of objects, on each side of the release that changed it.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::differential::compare::{Fate, Observation, Upgrade, observe};
use crate::differential::texts;
use crate::harness::{ControlPlane, crd};
use crate::support::Desk;

fn with_spec(name: &str, spec: Value) -> Value {
    crd::with_schema(&format!("{name}.kubernetes.test"), json!({"type": "object", "properties": {"spec": spec}}))
}

/// The server must give the table's outcome, which shows that a case tells the two sides apart, and crdplan the server's.
pub fn outcomes(plane: &ControlPlane) -> Vec<String> {
    let lines: Vec<_> =
        include_str!("objects.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let (mut upgrades, mut expected) = (Vec::new(), Vec::new());
    for (number, pair) in lines.chunks(2).enumerate() {
        // Server-side apply refuses a CRD with a field that the server's types lack.
        if plane.minor() < 23 && pair[0].contains("x-validations") {
            continue;
        }
        let words: Vec<_> = pair[1].trim().splitn(4, ' ').collect();
        let schema = serde_json::from_str(&pair[0].replace("\"x-", "\"x-kubernetes-")).unwrap();
        let contents = vec![json!({"spec": serde_json::from_str::<Value>(words[3]).unwrap()})];
        upgrades.push(Upgrade { new: with_spec(&format!("n{number}"), schema), contents });
        expected.push((pair[0], words[if plane.minor() < words[0].parse().unwrap() { 1 } else { 2 }]));
    }
    let mut wrong = Vec::new();
    for ((upgrade, seen), (schema, expected)) in upgrades.iter().zip(observe(plane, &upgrades)).zip(expected) {
        let seen = seen.unwrap().remove(0);
        let surprise = (!has_outcome(&seen, expected)).then_some("the server does otherwise");
        if let Some(what) = surprise.or(seen.disagreement(&upgrade.new)) {
            wrong.push(format!("{what}: {schema}\n  server: {}\n  crdplan: {}", seen.real, seen.simulated));
        }
    }
    wrong
}

/// Go's parsers change from release to release, and with them what a format takes.
pub fn formats(plane: &ControlPlane) -> Vec<String> {
    let mut random = Rng::with_seed(1);
    let names = || texts::FORMATS.iter().map(|(name, _)| *name);
    let fields: Value = names().map(|name| (name, json!({"type": "string", "format": name}))).collect();
    let new = crd::with_schema("formats.kubernetes.test", json!({"type": "object", "properties": fields}));
    let contents =
        (0..60).map(|_| names().enumerate().map(|(at, name)| (name, texts::sample(at, &mut random))).collect());
    let mut wrong = Vec::new();
    for seen in observe(plane, &[Upgrade { new, contents: contents.collect() }]).remove(0).unwrap() {
        for name in names() {
            let refuses = |fate: &Fate| fate.invalid.iter().any(|(path, _)| path == name);
            if refuses(&seen.real) != refuses(&seen.simulated) {
                wrong.push(format!(
                    "format {name}, {}: the server refuses it: {}",
                    seen.stored[name],
                    refuses(&seen.real)
                ));
            }
        }
    }
    wrong
}

fn has_outcome(seen: &Observation, expected: &str) -> bool {
    let real = &seen.real;
    let outcome = match (real.writable, real.invalid.is_empty()) {
        _ if real.content != seen.stored => "pruned",
        _ if expected.starts_with("refused") && !real.invalid.is_empty() => "refused",
        (false, _) => "frozen",
        (true, false) => "invalid",
        (true, true) => "valid",
    };
    format!("{outcome}{}", if real.apply_error.is_some() { "!" } else { "" }) == expected
}

/// Where a write to `/status` cannot keep an error, a rule that sets a field there needs more than that write.
pub fn status_ratcheting(plane: &ControlPlane) -> Vec<String> {
    let fields = json!({"count": {"type": "integer", "maximum": 1}, "note": {"type": "string"}});
    let root = json!({"type": "object", "properties": {"status": {"type": "object", "properties": fields}}});
    let mut new = crd::with_schema("status.kubernetes.test", root);
    new["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    observe(plane, &[Upgrade { new: new.clone(), contents: vec![json!({"status": {"count": 2}})] }]);
    let path = format!("{}/status?dryRun=All", crd::object_path(&new, &plane.objects(&new)[0]));
    let is_accepted = plane.patch(&path, &json!({"status": {"note": "set"}})).is_ok();

    let rules = json!([{"crd": crd::name(&new), "set": {"path": "status.note", "value": "set"}}]);
    let report = Desk::new(plane, "status").plan(&[new], rules);
    let is_foreseen = report.code == Some(0) && !report.steps("action").contains(&"bridge".to_owned());
    let agree = is_accepted == (plane.minor() >= 33) && is_foreseen == is_accepted;
    if agree { Vec::new() } else { vec![format!("status ratcheting: server {is_accepted}, crdplan {is_foreseen}")] }
}

/// Whether a write to an object with duplicate list keys erases its `managedFields`.
pub fn live_duplicates(plane: &ControlPlane) -> Vec<String> {
    // Before 1.18, an object has field managers only once it has been applied.
    if plane.minor() < 18 {
        return Vec::new();
    }
    let list = json!({"type": "array", "items": {"type": "string"}});
    let (old, mut new) = (plane.install(&with_spec("duplicates", list.clone())), list);
    new["x-kubernetes-list-type"] = "set".into();
    let new = with_spec("duplicates", new);
    let object = crate::differential::compare::store(plane, &old, &[json!({"spec": ["a", "a"]})]).remove(0);
    let report = Desk::new(plane, "duplicates").plan(std::slice::from_ref(&new), json!([]));
    let is_foreseen = json!(report.findings("server-side-apply-fails")).to_string().contains("erases");

    plane.install(&new);
    let written = plane.patch(&crd::object_path(&new, &object), &json!({"metadata": {"labels": {"a": "b"}}})).ok();
    let is_erased = !written["metadata"]["managedFields"].to_string().contains("f:spec");
    let agree = is_erased == (plane.minor() < 29) && is_foreseen == is_erased;
    if agree { Vec::new() } else { vec![format!("erasing managedFields: server {is_erased}, crdplan {is_foreseen}")] }
}
