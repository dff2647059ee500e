//! What `accept` can settle, when two findings are one, and whether a remedy tells the truth.

use serde_json::{Value, json};

use crate::verdicts::{bus, crd, decisions, object, plan, plan_with, stored_as, texts, v1};
use crate::{Scratch, cases, crdplan, findings, inputs, quoted, report};

fn with_rule(rule: &str) -> Value {
    let mut spec = texts(&["route"]);
    spec["x-kubernetes-validations"] = json!([{"rule": rule}]);
    spec
}

fn only<'a>(report: &'a Value, check: &'a str) -> &'a Value {
    let found: Vec<_> = findings(report, check).collect();
    assert_eq!(found.len(), 1, "{check} in {report:#}");
    found[0]
}

#[test]
fn a_refusal_by_the_server_cannot_be_accepted() {
    let old = v1(texts(&["route"]));
    let mut new = old.clone();
    new["spec"]["scope"] = "Cluster".into();
    let report = plan_with(&old, &new, &[bus("a", json!({}))], &["accept: {check: crd-refused, reason: hurry}"], "");
    assert_eq!(report["verdict"], "needs-decision");
    assert!(only(&report, "crd-refused")["accepted"].is_null());
    assert!(only(&report, "rule-unused")["consequence"].as_str().unwrap().contains("cannot be accepted"));
}

#[test]
fn accepting_a_note_on_unseen_metadata_does_not_waive_a_loss() {
    let with = |field| crd(&[("v1beta1", texts(&[field])), ("v1*", texts(&[field]))]);
    let objects = [bus("a", json!({"conductor": "kept by a marker that Git lacks"}))];
    let accept = "accept: {check: values-unseen, reason: the dump has no managedFields}";
    let report = plan_with(&stored_as(with("route"), &["v1"]), &with("depot"), &objects, &[accept], "");
    assert_eq!(decisions(&report), ["values-unseen spec.conductor"]);
    let accepted: Vec<_> = findings(&report, "values-unseen").filter(|it| it["accepted"].is_string()).collect();
    assert!(accepted.len() == 1 && accepted[0]["severity"] == "note", "{report:#}");
}

#[test]
fn each_release_has_its_own_refusal_and_a_shared_finding_is_given_once() {
    let plain = || texts(&["route"]);
    let releases = Scratch::new();
    let mut middle = crd(&[("v1", plain()), ("v2*", plain())]);
    let mut last = crd(&[("v2", plain()), ("v3*", plain())]);
    middle["spec"]["names"]["categories"] = json!(["Not A Label"]);
    last["spec"]["names"]["shortNames"] = json!(["Nor This"]);
    for (name, crd) in [("v2.0.0.json", &mut middle), ("v3.0.0.json", &mut last)] {
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["descripton"] = "misspelt in both".into();
        releases.file(name, &crd.to_string());
    }
    let cluster = Scratch::new();
    let dump = cluster.file("dump.json", &format!("{}\n{}", v1(plain()), bus("a", json!({}))));
    let report = report(&format!("plan --from {dump} --to {}", quoted(releases.0.path())));
    let refusals: Vec<_> = findings(&report, "crd-refused").map(|it| it["evidence"].as_str().unwrap()).collect();
    assert!(
        refusals.len() == 2 && refusals[0].contains("categories") && refusals[1].contains("shortNames"),
        "{refusals:?}"
    );
    only(&report, "schema-change-unrecognised");
}

#[test]
fn a_remedy_describes_a_step_only_if_the_plan_has_it() {
    let with = |default: i64| v1(object(json!({"seats": {"type": "integer", "default": default}})));
    let objects = [bus("a", json!({"seats": 3}))];
    let planned = plan_with(&with(3), &with(5), &objects, &[], "");
    let finding = only(&planned, "default-changed");
    assert_eq!(finding["step"], "transform/buses.example.com");
    assert!(finding["remedy"].as_str().unwrap().starts_with("The plan first persists"));

    let accepted = plan_with(&with(3), &with(5), &objects, &["accept: {check: default-changed, reason: wanted}"], "");
    let finding = only(&accepted, "default-changed");
    assert!(accepted["steps"].as_array().unwrap().iter().all(|step| step["action"] != "transform"));
    assert!(finding["step"].is_null() && finding["remedy"].as_str().unwrap().starts_with("No step persists"));
}

#[test]
fn every_step_that_a_finding_names_is_in_the_plan() {
    for case in cases() {
        let report = report(&format!("plan {}", inputs(&case)));
        let steps: Vec<_> = report["steps"].as_array().unwrap().iter().map(|step| &step["id"]).collect();
        for finding in report["findings"].as_array().unwrap().iter().filter(|finding| finding["step"].is_string()) {
            assert!(steps.contains(&&finding["step"]), "{case}: {finding:#}");
        }
    }
}

#[test]
fn only_an_immutable_field_gets_the_advice_to_copy() {
    let old = v1(texts(&["route"]));
    let mut rescoped = old.clone();
    rescoped["spec"]["scope"] = "Cluster".into();
    let advises_copy = |new: &Value| {
        only(&plan(&old, new, json!({})), "crd-refused")["remedy"].as_str().unwrap().contains("copy rule")
    };
    assert!(advises_copy(&rescoped));
    assert!(!advises_copy(&v1(with_rule("self.immutable"))));
}

#[test]
fn a_plan_that_saw_no_objects_is_not_safe_as_it_is() {
    let scratch = Scratch::new();
    let empty = scratch.file("empty.yaml", "");
    let command =
        format!("plan --from testdata/field-renamed/old.yaml --to testdata/field-renamed/new.yaml --objects {empty}");
    assert_ne!(report(&command)["verdict"], "safe-as-is");
    assert_eq!(crdplan(&format!("{command} --fail-on warning")).status.code(), Some(3));
}
