//! `crdplan plan`, offline, refuses just the CRDs that the server's dry run refuses.

mod cases;

use std::fs;

use cases::Case;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::differential::shape::Random;
use crate::differential::{self, texts};
use crate::harness::{CRDS, ControlPlane, Release, Test, crd, crdplan_offline};

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("fields", |plane| check(plane, cases::fields())),
        Test::shared("roots", |plane| check(plane, cases::roots())),
        Test::shared("bodies", |plane| check(plane, cases::bodies())),
        Test::shared("updates", |plane| check(plane, install(plane, cases::updates()))),
        Test::shared("generated", |plane| {
            check(plane, differential::seeds(1..=1).into_iter().flat_map(generated).collect())
        }),
        Test::shared("settings_across_versions", |plane| {
            check(plane, differential::seeds(1..=1).into_iter().flat_map(with_settings).collect())
        }),
        Test::new("updates_of_legacy_crds", &[Release::LEGACY, Release::Current], || {
            let mut plane = ControlPlane::start(Release::LEGACY);
            let mut cases = install(&plane, cases::legacy_updates());
            plane.restart(Release::Current);
            cases.iter_mut().for_each(|case| case.installed = Some(plane.crd(crd::name(&case.target))));
            check(&plane, cases);
        }),
    ]
}

fn install(plane: &ControlPlane, mut cases: Vec<Case>) -> Vec<Case> {
    for installed in cases.iter_mut().filter_map(|case| case.installed.as_mut()) {
        *installed = plane.install(installed);
    }
    cases
}

/// The verdicts in the tables are those of the current release, so here the server alone decides.
pub fn disagreements_on_listed_cases(plane: &ControlPlane) -> Vec<String> {
    let listed = [cases::fields(), cases::roots(), cases::bodies()].into_iter().flatten();
    disagreements(plane, &listed.map(|case| Case { is_refused: None, ..case }).collect::<Vec<_>>())
}

fn check(plane: &ControlPlane, cases: Vec<Case>) {
    let wrong = disagreements(plane, &cases);
    assert!(wrong.is_empty(), "of {} cases:\n{}", cases.len(), wrong.join("\n"));
}

fn disagreements(plane: &ControlPlane, cases: &[Case]) -> Vec<String> {
    let findings = findings(plane, cases);
    let mut wrong = Vec::new();
    for case in cases {
        let mut body = case.target.clone();
        let response = match &case.installed {
            None => plane.post(&format!("{CRDS}?dryRun=All"), &body),
            Some(installed) => {
                body["metadata"]["resourceVersion"] = installed["metadata"]["resourceVersion"].clone();
                plane.put(&format!("{CRDS}/{}?dryRun=All", crd::name(installed)), &body)
            }
        };
        let refusal =
            findings.iter().find(|finding| finding["check"] == "crd-refused" && finding["crd"] == crd::name(&body));
        // What a rule costs is estimated by tests of its own.
        let is_about_cost = case.is_refused.is_none() && response.message().contains("cost");
        if !is_about_cost && (refusal.is_some() == response.is_ok() || case.is_refused == Some(response.is_ok())) {
            let (ours, theirs) = (refusal.map(|finding| &finding["evidence"]), response.message());
            wrong.push(format!(
                "{}\n  server: {} {theirs:.300}\n  crdplan: {}",
                case.label,
                response.status,
                json!(ours)
            ));
        }
    }
    wrong
}

fn findings(plane: &ControlPlane, cases: &[Case]) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    let bystander = crd::with_schema("bystander.test", json!({"type": "object"}));
    let installed: Vec<_> = cases.iter().filter_map(|case| case.installed.as_ref()).collect();
    let mut command = crdplan_offline();
    command.args(["plan", "--format", "json", "--kubernetes-version", plane.version()]);
    for (flag, crds) in [("from", installed), ("to", cases.iter().map(|case| &case.target).collect())] {
        let file = folder.path().join(format!("{flag}.json"));
        fs::write(&file, crds.into_iter().chain([&bystander]).map(|crd| format!("{crd}\n")).collect::<String>())
            .unwrap();
        command.arg(format!("--{flag}")).arg(file);
    }
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(3), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_value(serde_json::from_slice::<Value>(&output.stdout).unwrap()["findings"].take()).unwrap()
}

/// Sound schemas with one random edit each, and random patterns.
fn generated(seed: u64) -> Vec<Case> {
    let mut random = Rng::with_seed(seed);
    let generate = |number| {
        let group = format!("n{number}.seed{seed}.refusal.test");
        let target = if number % 2 == 0 {
            // Rules are typed by the schema, and type errors have tests of their own.
            let mut target = differential::upgrade(&group, false, 0, &mut random).new;
            edit(&mut target["spec"]["versions"][0]["schema"]["openAPIV3Schema"], &mut random);
            target
        } else {
            let field = json!({"type": "string", "pattern": texts::pattern(&mut random)});
            crd::with_schema(&group, json!({"type": "object", "properties": {"a": field}}))
        };
        Case { label: target["spec"]["versions"].to_string(), installed: None, target, is_refused: None }
    };
    (0..400).map(generate).collect()
}

fn with_settings(seed: u64) -> Vec<Case> {
    let mut random = Rng::with_seed(seed);
    let generate = |number| {
        let names = &["v1", "v2", "v3"][..random.usize(1..=3)];
        let target = differential::bridges::crd(&format!("n{number}.seed{seed}.settings.test"), names, &mut random);
        Case { label: target["spec"]["versions"].to_string(), installed: None, target, is_refused: None }
    };
    (0..150).map(generate).collect()
}

fn edit(node: &mut Value, random: &mut Rng) {
    let properties =
        node["properties"].as_object().into_iter().flatten().map(|(name, _)| format!("/properties/{name}"));
    let others = ["/items", "/additionalProperties", "/not", "/allOf/0", "/anyOf/1"].map(str::to_owned);
    let children: Vec<_> =
        properties.chain(others).filter(|at| node.pointer(at).is_some_and(Value::is_object)).collect();
    if let Some(child) = random.choice(children).filter(|_| random.percent(80)) {
        return edit(node.pointer_mut(&child).unwrap(), random);
    }
    let keywords = node.as_object_mut().unwrap();
    if let Some(keyword) = random.choice(keywords.keys().cloned().collect::<Vec<_>>()).filter(|_| random.percent(20)) {
        keywords.remove(&keyword);
        return;
    }
    let added = random.pick(json!([
        {"default": {}}, {"default": []}, {"default": "a"}, {"default": 1}, {"default": {"a": 1}}, {"default": [null]},
        {"default": {"k": null}}, {"default": [{"key": "a"}, {"key": "a"}]}, {"default": {"apiVersion": "v1", "kind": "A"}},
        {"nullable": true}, {"type": "object"}, {"type": "string"}, {"type": "array"}, {"description": "a"},
        {"items": {"type": "string"}}, {"properties": {"metadata": {"type": "string"}}}, {"required": ["a"]},
        {"additionalProperties": true}, {"additionalProperties": false}, {"additionalProperties": {"type": "string"}},
        {"x-kubernetes-int-or-string": true}, {"x-kubernetes-preserve-unknown-fields": true},
        {"x-kubernetes-embedded-resource": true}, {"x-kubernetes-map-type": "granular"}, {"x-kubernetes-list-type": "set"},
        {"x-kubernetes-list-type": "map"}, {"x-kubernetes-list-type": "atomic"}, {"x-kubernetes-list-map-keys": ["a"]},
        {"anyOf": [{"properties": {"spec": {"properties": {"a": {}}}}}]}, {"not": {"items": {}}}, {"minProperties": 1},
        {"anyOf": [{"type": "integer"}, {"type": "string"}]}, {"enum": [1]}, {"format": "date"},
    ]));
    keywords.extend(added.as_object().unwrap().clone());
}
