//! Upgrades in which it is easy to say "safe", or "unsafe", wrongly.

mod decisions;
mod dependencies;
mod false_alarms;
pub mod harm;
pub mod webhook;

use serde_json::{Value, json};

use crate::{Scratch, findings, quoted, report};

pub fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

pub fn texts(names: &[&str]) -> Value {
    object(names.iter().map(|name| (name.to_string(), json!({"type": "string"}))).collect())
}

/// Each version with its `spec`. The storage version is starred, and one in brackets is not served.
pub fn crd(versions: &[(&str, Value)]) -> Value {
    let version = |(name, spec): &(&str, Value)| {
        json!({
            "name": name.trim_matches(['*', '(', ')']), "served": !name.starts_with('('), "storage": name.ends_with('*'),
            "schema": {"openAPIV3Schema": object(json!({"spec": spec}))},
        })
    };
    let names = json!({"kind": "Bus", "plural": "buses"});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "buses.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": names, "versions": versions.iter().map(version).collect::<Value>()},
    })
}

pub fn v1(spec: Value) -> Value {
    crd(&[("v1*", spec)])
}

pub fn trams(spec: Value) -> Value {
    serde_json::from_str(&v1(spec).to_string().replace("buses", "trams").replace("Bus", "Tram")).unwrap()
}

pub fn stored_as(mut crd: Value, versions: &[&str]) -> Value {
    crd["status"] = json!({"storedVersions": versions});
    crd
}

pub fn bus(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Bus", "metadata": {"name": name, "namespace": "default", "uid": name}, "spec": spec})
}

pub fn plan_with(old: &Value, new: &Value, objects: &[Value], rules: &[&str], flags: &str) -> Value {
    let scratch = Scratch::new();
    let [old, new] = [("old.json", old), ("new.json", new)].map(|(name, crd)| scratch.file(name, &crd.to_string()));
    let dump = scratch.file("dump.json", &objects.iter().map(|object| format!("{object}\n")).collect::<String>());
    let rules: Vec<_> = rules.iter().map(|rule| format!("{{crd: buses.example.com, {rule}}}")).collect();
    let rules = if rules.is_empty() { String::new() } else { format!("--rules {}", scratch.rules(&rules)) };
    report(&format!("plan --from {old} --to {new} --objects {dump} {rules} {flags}"))
}

/// Plans with any documents on each side, and with whole rules.
fn plan_all(installed: &[Value], released: &[Value], objects: &[Value], rules: &[&str]) -> Value {
    let scratch = Scratch::new();
    let [old, new, dump] = [("old.json", installed), ("new.json", released), ("dump.json", objects)]
        .map(|(name, documents)| scratch.file(name, &documents.iter().map(|it| format!("{it}\n")).collect::<String>()));
    let rules: Vec<_> = rules.iter().map(ToString::to_string).collect();
    report(&format!("plan --from {old} --to {new} --objects {dump} --rules {}", scratch.rules(&rules)))
}

fn written_by(mut object: Value, manager: &str, version: &str, fields: Value) -> Value {
    let api_version = format!("example.com/{version}");
    object["metadata"]["managedFields"] =
        json!([{"manager": manager, "operation": "Apply", "apiVersion": api_version, "fieldsV1": fields}]);
    object
}

#[track_caller]
fn only<'a>(report: &'a Value, check: &'a str) -> &'a Value {
    let [finding] = findings(report, check).collect::<Vec<_>>()[..] else {
        panic!("not one {check} in {:#}", report["findings"])
    };
    finding
}

/// All the sentences of a finding.
fn words(finding: &Value) -> String {
    ["consequence", "evidence", "remedy"].map(|part| finding[part].as_str().unwrap()).join(" ")
}

pub fn plan(old: &Value, new: &Value, spec: Value) -> Value {
    plan_with(old, new, &[bus("a", spec)], &[], "")
}

pub fn additions(report: &Value) -> Vec<String> {
    let all = report["crds"].as_array().unwrap().iter().flat_map(|crd| crd["additions"].as_array()).flatten();
    all.map(|addition| ["version", "kind", "path"].map(|key| addition[key].as_str().unwrap()).join(" ")).collect()
}

pub fn decisions(report: &Value) -> Vec<String> {
    let open = report["findings"].as_array().unwrap().iter().filter(|finding| finding["decision"] == true);
    open.map(|finding| ["check", "path"].map(|key| finding[key].as_str().unwrap_or_default()).join(" ")).collect()
}

#[test]
fn a_field_that_goes_from_inside_what_the_dump_hides_is_kept() {
    let with = |legacy| crd(&[("v1alpha1*", object(json!({"legacy": texts(legacy)}))), ("v1", texts(&["route"]))]);
    let report = plan(&stored_as(with(&["x", "token"]), &["v1alpha1"]), &with(&["x"]), json!({}));
    assert_eq!(additions(&report), ["v1alpha1 marker spec.legacy"]);
}

#[test]
fn a_stored_value_that_the_given_crd_cannot_hold_is_not_passed_over() {
    let (old, spec) = (v1(texts(&["route"])), json!({"conductor": "kept by a marker that Git lacks"}));
    assert_eq!(decisions(&plan(&old, &v1(texts(&["depot"])), spec.clone())), ["values-unseen spec.conductor"]);
    assert_eq!(decisions(&plan(&old, &v1(texts(&["conductor"])), spec.clone())), [""; 0]);
    let mut manifest = bus("a", spec);
    manifest["metadata"]["uid"].take();
    assert_eq!(decisions(&plan_with(&old, &v1(texts(&["depot"])), &[manifest], &[], "")), [""; 0]);
}

#[test]
fn files_of_one_release_named_after_their_crds_are_one_release() {
    let (scratch, wide, narrow) = (Scratch::new(), texts(&["route", "depot"]), texts(&["route"]));
    for (version, spec) in [("v1.2.0", &wide), ("v1.3.0", &narrow)] {
        scratch.file(&format!("{version}-buses.json"), &v1(spec.clone()).to_string());
        scratch.file(&format!("{version}-trams.json"), &trams(spec.clone()).to_string());
    }
    let cluster = Scratch::new();
    let dump = cluster.file("dump.json", &format!("{}\n{}", v1(wide), bus("a", json!({"depot": "north"}))));
    let report = report(&format!("plan --from {dump} --to {}", quoted(scratch.0.path())));
    assert_eq!(additions(&report), ["v1 marker spec"]);
}

#[test]
fn an_object_that_the_installed_crd_freezes_is_found_in_any_order() {
    let seats = |maximum| object(json!({"seats": {"type": "integer", "maximum": maximum}}));
    let old = stored_as(crd(&[("(v1alpha1)", seats(5)), ("v1*", seats(5))]), &["v1alpha1", "v1"]);
    for order in [[1, 9], [9, 1]] {
        let objects = order.map(|seats| bus(&format!("with-{seats}"), json!({"seats": seats})));
        let report = plan_with(&old, &v1(seats(99)), &objects, &[], "--kubernetes-version 1.29");
        assert_eq!(decisions(&report), ["step-unproved spec.seats"], "{order:?}");
    }
}

#[test]
fn what_a_value_of_the_wrong_type_holds_is_kept_unless_that_is_to_be_decided() {
    let (record, text) = (object(json!({"depot": texts(&["name"])})), texts(&["depot"]));
    let spec = json!({"depot": {"name": "north"}});
    let undecided = plan(&v1(record.clone()), &v1(text.clone()), spec.clone());
    assert_eq!((decisions(&undecided), additions(&undecided)), (vec!["field-type-changed spec.depot".into()], vec![]));

    let accept = "accept: {check: field-type-changed, reason: the operator reads both}";
    let accepted = plan_with(&v1(record.clone()), &v1(text.clone()), &[bus("a", spec.clone())], &[accept], "");
    let mut legacy = v1(text.clone());
    legacy["spec"]["preserveUnknownFields"] = true.into();
    let was_wrong_already = plan(&legacy, &v1(text.clone()), spec.clone());
    for report in [accepted, was_wrong_already] {
        assert!(findings(&report, "field-pruned").any(|finding| finding["path"] == "spec.depot"), "{report:#}");
        assert!(additions(&report).iter().any(|addition| addition.contains("spec.depot")), "{report:#}");
    }

    let with = |other: &Value| crd(&[("v1beta1", other.clone()), ("v1*", record.clone())]);
    let narrower = plan(&stored_as(with(&record), &["v1"]), &with(&text), spec);
    assert_eq!(additions(&narrower), ["v1beta1 marker spec.depot"]);
}

#[test]
fn a_null_that_is_a_value_is_not_replaced_by_a_default() {
    let seats = |node| v1(object(json!({"seats": node})));
    let (old, new) = (json!({"type": "integer", "nullable": true}), json!({"type": "integer", "default": 5}));
    let report = plan(&seats(old), &seats(new), json!({"seats": null}));
    assert_eq!(
        (additions(&report), findings(&report, "default-added").count()),
        (vec!["v1 nullable spec.seats".into()], 0)
    );
}

#[test]
fn a_rule_may_write_only_what_a_label_can_hold() {
    let old = v1(object(json!({"line": {"x-kubernetes-int-or-string": true}})));
    let decisions_for = |line: Value| {
        let rule = "move: {from: spec.line, to: metadata.labels.line}";
        decisions(&plan_with(&old, &v1(texts(&["route"])), &[bus("a", json!({"line": line}))], &[rule], ""))
    };
    assert_eq!(decisions_for(json!("night")), [""; 0]);
    for unfit in [json!(4), json!("has spaces")] {
        assert_eq!(decisions_for(unfit), ["rule-failed spec.line"]);
    }
}

#[test]
fn set_creates_no_list_element() {
    let crd = v1(object(json!({"stops": {"type": "array", "items": texts(&["name"])}})));
    let rule = "set: {path: 'spec.stops[2].name', value: depot}";
    let report = plan_with(&crd, &crd, &[bus("a", json!({"stops": []}))], &[rule], "");
    assert_eq!((&report["steps"], findings(&report, "rule-unused").count()), (&json!([]), 1));
}

#[test]
fn an_object_that_is_being_deleted_does_not_block_a_copy() {
    let mut leaving = bus("b", json!({"depot": "north"}));
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    let (old, new) = (v1(texts(&["route", "depot"])), trams(texts(&["route"])));
    let report = plan_with(&old, &new, &[bus("a", json!({})), leaving], &["copy: {to: trams.example.com}"], "");
    assert_eq!(decisions(&report), [""; 0]);
}

#[test]
fn the_countless_keys_of_a_map_are_one_finding_in_any_order() {
    let fares = |node| v1(object(json!({"fares": node})));
    let old = fares(json!({"type": "object", "additionalProperties": {"type": "string"}}));
    let keys = |number| (0..30).map(|key| (format!("zone-{number}-{key}"), json!("1"))).collect::<Value>();
    let mut objects: Vec<_> = (0..200).map(|n| bus(&format!("bus-{n}"), json!({"fares": keys(n)}))).collect();
    let forwards = plan_with(&old, &fares(texts(&["flat"])), &objects, &[], "");
    objects.reverse();
    let backwards = plan_with(&old, &fares(texts(&["flat"])), &objects, &[], "");
    let pruned = |report| {
        findings(report, "field-pruned").map(|it| json!([it["path"], it["count"], it["examples"]])).collect::<Value>()
    };
    assert_eq!(pruned(&forwards), pruned(&backwards));
    assert_eq!(pruned(&forwards), json!([["spec.fares", 200, pruned(&forwards)[0][2]]]));
}

#[test]
fn a_malformed_target_is_planned_or_refused() {
    let (old, spec) = (v1(texts(&["route", "depot"])), json!({"depot": "north"}));
    let mut unannotated = v1(texts(&["route"]));
    unannotated["metadata"]["annotations"] = json!([]);
    assert_eq!(additions(&plan(&old, &unannotated, spec.clone())), ["v1 marker spec"]);
    let set = json!({"type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "set", "x-kubernetes-list-map-keys": ["name"]});
    let keyed_set = crd(&[("v1", texts(&["depot"])), ("v2*", object(json!({"stops": set})))]);
    assert!(decisions(&plan(&old, &keyed_set, spec)).iter().any(|decision| decision.starts_with("crd-refused")));
}
