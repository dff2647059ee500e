//! Each format, on plans that are written out here. `tests/reports` has the tests on real plans.

mod content;
mod escaping;
mod opening;
mod reference;
mod size;

use super::{Format, Options, Report, View, render};
use crate::check::Verdict;
use crate::check::{Example, Finding, Severity};
use crate::crd::ObjectName;
use crate::json::{Value, json};
use crate::plan::Plan;

fn options() -> Options {
    Options {
        width: 100,
        verbose: false,
        plan_file: Some("plan.yaml".into()),
        context: None,
        view: View::Finding,
        today: jiff::civil::date(2030, 1, 2),
        working_folder: "/repository".into(),
    }
}

fn rendered(plan: &Plan, format: Format) -> String {
    render(&Report::Plan(plan), format, &options())
}

fn unstyled(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

fn text(plan: &Plan) -> String {
    unstyled(&rendered(plan, Format::Text))
}

fn crd(name: &str, version: &str, properties: Value) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Bus", "plural": "buses"},
            "versions": [{"name": version, "served": true, "storage": true,
                          "schema": {"openAPIV3Schema": {"type": "object", "properties": properties}}}],
        },
    })
}

/// A plan with one of everything, in which `word` stands in every place that users' text can reach.
fn plan_saying(word: &str) -> Plan {
    let path = format!("spec[{}]", Value::from(word));
    let sentence = format!("About {word} here.");
    let step = |id: &str, action: &str| {
        json!({"id": id, "action": action, "crd": word, "release": word, "what": sentence, "why": sentence,
               "precondition": sentence, "undo": sentence, "kubectl": format!("kubectl get {word}")})
    };
    let finding = |check: &str, severity: &str, decision: bool| {
        json!({"check": check, "severity": severity, "crd": word, "version": word, "path": path, "count": 3,
               "witness": {"spec": {word: word}},
               "examples": [{"namespace": word, "name": word, "value": word, "location": {"file": word, "line": 9}}],
               "consequence": sentence, "evidence": sentence, "remedy": sentence, "decision": decision,
               "step": "install/buses", "accepted": (!decision).then_some(word), "location": {"file": word, "line": 2},
               "suggestions": [json!({"crd": word, "drop": {"path": path}}).to_string()]})
    };
    let node = |release: &str, version: &str| json!({"release": release, "version": version, "served": true, "storage": true, "stored": false});
    let plan = json!({
        "apiVersion": "crdplan/v1", "kind": "Plan", "checksum": "0123456789abcdef", "verdict": "needs-decision",
        "kubernetesVersion": "1.33", "cluster": null, "showsValues": true,
        "identity": {"name": word, "from": word, "to": "2.0", "context": word},
        "steps": [step(word, "backup"), step("install/buses", "install")],
        "findings": [finding("field-pruned", "error", true), finding("values-unseen", "warning", false),
                     finding("default-added", "note", false)],
        "releases": [{"name": word, "skipped": true, "reason": sentence}],
        "crds": [{
            "name": word, "change": "changed", "storedVersions": [word], "objects": 3,
            "graph": {"nodes": [node("installed", word), node(word, "v1")],
                      "edges": [{"from": 0, "to": 1, "by": "bridge", "onRoute": true}]},
            "additions": [{"version": word, "versionIndex": 0, "path": path, "kind": "declaration",
                           "patch": [{"op": "add", "path": format!("/{word}"), "value": {"description": word}}]}],
            "samples": [{"namespace": word, "name": word,
                         "fields": [{"path": path, "before": {"state": "holds", "type": "string", "value": word},
                                     "afterPlainApply": {"state": "absent"}, "afterPlan": {"state": "unknown"}}]}],
        }],
        "bodies": {
            Plan::installed_key(word): crd("buses.example.com", "v1beta1", json!({word: {"type": "string"}, "size": {"enum": ["s", "m"]}})),
            "install/buses": crd("buses.example.com", "v1", json!({"doors": {"type": "integer"}, "size": {"enum": ["s", word]}})),
        },
    });
    plan.decode().unwrap()
}

fn empty_plan() -> Plan {
    let plan = plan_saying("buses");
    Plan { verdict: Verdict::SafeAsIs, steps: vec![], findings: vec![], releases: vec![], crds: vec![], ..plan }
}

fn finding(check: &str, severity: Severity, crd: &str) -> Finding {
    let example = |n| Example {
        object: ObjectName { namespace: Some("depot".into()), name: format!("bus-{n}") },
        value: None,
        location: None,
    };
    let template = plan_saying("buses").findings.remove(0);
    let examples = (1..=5).map(example).collect();
    Finding {
        check: check.into(),
        severity,
        crd: crd.into(),
        decision: false,
        count: 8,
        examples,
        witness: None,
        ..template
    }
}
