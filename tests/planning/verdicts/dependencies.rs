//! What depends on a CRD: clients, references, admission rules, subresources and webhook Services.

use serde_json::{Value, json};

use super::{
    additions, bus, crd, decisions, object, only, plan_all, plan_with, stored_as, texts, trams, v1, words, written_by,
};
use crate::{Scratch, findings, inputs, report};

/// An upgrade in which `v1beta1` goes.
fn removal() -> (Value, Value) {
    let spec = texts(&["route"]);
    (stored_as(crd(&[("v1beta1", spec.clone()), ("v1*", spec.clone())]), &["v1"]), v1(spec))
}

fn plan_removal(objects: &[Value], released: &[Value]) -> Value {
    let (old, new) = removal();
    plan_all(&[old], &[&[new], released].concat(), &[&[bus("a", json!({}))], objects].concat(), &[])
}

fn rule_for(versions: &[&str]) -> Value {
    json!({"apiGroups": ["example.com"], "apiVersions": versions, "operations": ["*"], "resources": ["buses"]})
}

fn policy(versions: &[&str]) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "seat-limit"},
        "spec": {"matchConstraints": {"resourceRules": [rule_for(versions)]}},
    })
}

fn service(namespace: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": namespace, "name": name}})
}

fn with_service(mut crd: Value, namespace: &str) -> Value {
    let client = json!({"service": {"namespace": namespace, "name": "hook"}});
    crd["spec"]["conversion"] =
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
    crd
}

#[test]
fn the_field_managers_of_a_version_that_goes_or_is_deprecated_are_named() {
    let objects = [
        written_by(bus("a", json!({})), "nightly-script", "v1beta1", json!({})),
        written_by(bus("b", json!({})), "flux", "v1", json!({})),
    ];
    let (old, removed) = removal();
    let mut deprecated = old.clone();
    deprecated["spec"]["versions"][0]["deprecated"] = true.into();
    for new in [removed, deprecated] {
        let report = plan_with(&old, &new, &objects, &[], "");
        let finding = only(&report, "version-in-use");
        assert!(words(finding).contains("nightly-script") && !words(finding).contains("flux"), "{finding:#}");
        assert_eq!((&finding["version"], &finding["examples"][0]["name"]), (&json!("v1beta1"), &json!("a")));
        assert_eq!((&finding["count"], &finding["severity"]), (&json!(1), &json!("warning")));
    }
    assert_eq!(findings(&plan_with(&old, &old, &objects, &[], ""), "version-in-use").count(), 0);
}

#[test]
fn a_version_that_a_field_manager_goes_on_using_is_made_to_fit() {
    let lit = object(json!({"route": {"type": "string"}, "lit": {"type": "boolean", "default": true}}));
    let old = stored_as(crd(&[("v1*", texts(&["route"])), ("v1beta1", texts(&["route"]))]), &["v1"]);
    let new = crd(&[("v1*", lit), ("v1beta1", texts(&["route"]))]);
    let synced = written_by(bus("a", json!({"route": "x"})), "flux", "v1beta1", json!({"f:spec": {"f:route": {}}}));
    let report = plan_with(&old, &new, &[synced], &[], "");
    assert!(words(only(&report, "version-in-use")).contains("flux"));
    assert_eq!(additions(&report), ["v1beta1 marker spec"]);
}

#[test]
fn a_policy_that_would_match_no_version_is_a_decision() {
    let report = plan_removal(&[policy(&["v1beta1"])], &[]);
    let finding = only(&report, "version-in-use");
    assert!(words(finding).contains("ValidatingAdmissionPolicy seat-limit") && finding["decision"] == true);

    for versions in [&["*"][..], &["v1beta1", "v1"]] {
        assert_eq!(findings(&plan_removal(&[policy(versions)], &[]), "version-in-use").count(), 0);
    }
    let replaced = plan_removal(&[policy(&["v1beta1"])], &[policy(&["v1"])]);
    assert_eq!(findings(&replaced, "version-in-use").count(), 0);
    assert_eq!(decisions(&plan_removal(&[], &[policy(&["v1beta1"])])), ["version-in-use "]);
}

#[test]
fn a_webhook_configuration_is_judged_as_a_policy_is() {
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": "fares"},
        "webhooks": [{"name": "a.example.com", "rules": [rule_for(&["v1beta1"])]}],
    });
    let report = plan_removal(&[configuration], &[]);
    assert!(words(only(&report, "version-in-use")).contains("MutatingWebhookConfiguration fares"));
}

#[test]
fn an_autoscalers_target_is_a_reference() {
    let autoscaler = |version: &str| {
        json!({
            "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "rush-hour", "namespace": "default"},
            "spec": {"scaleTargetRef": {"apiVersion": format!("example.com/{version}"), "kind": "Bus", "name": "a"}},
        })
    };
    let report = plan_removal(&[autoscaler("v1beta1")], &[]);
    let finding = only(&report, "version-in-use");
    assert!(words(finding).contains("spec.scaleTargetRef") && finding["examples"][0]["name"] == "rush-hour");
    assert_eq!(findings(&plan_removal(&[autoscaler("v1")], &[]), "version-in-use").count(), 0);
}

#[test]
fn the_suggested_map_rule_mends_a_reference() {
    let tows = trams(object(json!({"tows": {"type": "array", "items": texts(&["apiVersion", "kind"])}})));
    let mut tram = bus("t", json!({"tows": [{"apiVersion": "example.com/v1beta1", "kind": "Bus"}]}));
    tram["kind"] = "Tram".into();
    let objects = [tram, bus("b", json!({}))];
    let (old, new) = removal();
    let plan = |rules: &[&str]| plan_all(&[old.clone(), tows.clone()], &[new.clone(), tows.clone()], &objects, rules);
    let before = plan(&[]);
    let finding = only(&before, "version-in-use");
    assert_eq!(finding["decision"], true);
    let after = plan(&[finding["suggestions"][0].as_str().unwrap()]);
    assert_eq!(after["verdict"], "safe-with-plan", "{after:#}");
    assert!(only(&after, "version-in-use")["step"].as_str().unwrap().ends_with("trams.example.com"));
}

#[test]
fn a_set_of_objects_breaks_server_side_apply() {
    let plan = report(&format!("plan {}", inputs("list-set-of-objects")));
    let finding = only(&plan, "server-side-apply-fails");
    assert_eq!((&finding["severity"], &finding["path"]), (&json!("error"), &json!("spec.sectors")));
    assert_eq!((&finding["count"], &finding["examples"][0]["name"]), (&json!(1), &json!("cape")));
    assert!(words(finding).contains("field ownership"));

    let manifests = "--manifests testdata/list-set-of-objects/objects.yaml";
    let drift = report(&format!("drift {} {manifests}", inputs("list-set-of-objects")));
    assert_eq!(only(&drift, "manifest-refused")["examples"][0]["name"], "cape");
}

#[test]
fn duplicate_keys_are_one_finding_that_a_rule_can_mend() {
    let stop = json!({"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}});
    let atomic = json!({"type": "array", "items": stop});
    let mut keyed = atomic.clone();
    keyed["x-kubernetes-list-type"] = "map".into();
    keyed["x-kubernetes-list-map-keys"] = json!(["name"]);
    let [old, new] = [atomic, keyed].map(|stops| v1(object(json!({"stops": stops}))));
    let objects = [bus("a", json!({"stops": [{"name": "x"}, {"name": "x"}]}))];
    let report = plan_with(&old, &new, &objects, &[], "");
    assert_eq!(decisions(&report), ["server-side-apply-fails spec.stops"]);
    assert_eq!(findings(&report, "object-invalid").count(), 0);
    assert_eq!(decisions(&plan_with(&old, &new, &objects, &["drop: {path: spec.stops}"], "")), [""; 0]);
}

#[test]
fn a_stricter_version_that_is_not_stored_is_reported() {
    let plan = report(&format!("plan {}", inputs("served-version-stricter")));
    let finding = only(&plan, "served-version-stricter");
    assert_eq!((&finding["version"], &finding["path"]), (&json!("v1alpha1"), &json!("spec.label")));
    assert!(findings(&plan, "schema-changed").any(|finding| finding["version"] == "v1alpha1"));

    let spec = texts(&["route"]);
    let old = stored_as(crd(&[("v1alpha1", spec.clone()), ("v1*", spec)]), &["v1"]);
    let mut new = old.clone();
    new["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-validations"] =
        json!([{"rule": "has(self.spec.route)"}]);
    for (version, is_decision) in [("v1", false), ("v1alpha1", true)] {
        let report = plan_with(&old, &new, &[written_by(bus("a", json!({})), "flux", version, json!({}))], &[], "");
        assert_eq!(only(&report, "served-version-stricter")["decision"], is_decision);
    }
}

#[test]
fn json_paths_have_to_follow_their_fields() {
    let scaled = |fields: &[&str], replicas: &str| {
        let mut crd = v1(object(fields.iter().map(|name| (name.to_string(), json!({"type": "integer"}))).collect()));
        let version = &mut crd["spec"]["versions"][0];
        version["schema"]["openAPIV3Schema"]["properties"]["status"] = object(json!({"size": {"type": "integer"}}));
        version["subresources"] =
            json!({"scale": {"specReplicasPath": replicas, "statusReplicasPath": ".status.size"}});
        crd
    };
    let old = scaled(&["size"], ".spec.size");
    let plan = |new: &Value, rules: &[&str]| plan_with(&old, new, &[bus("a", json!({"size": 3}))], rules, "");
    let rule = ["move: {from: spec.size, to: spec.count}"];

    let left_behind = plan(&scaled(&["count"], ".spec.size"), &rule);
    assert_eq!(decisions(&left_behind), ["json-path-broken spec.size"]);
    let moved = scaled(&["size", "count"], ".spec.count");
    assert_eq!(decisions(&plan(&moved, &[])), ["json-path-broken spec.count"]);
    assert_eq!(decisions(&plan(&moved, &rule)), [""; 0]);

    let with_setting = |fields: &[&str], key: &str, entry: Value| {
        let mut crd = v1(texts(fields));
        crd["spec"]["versions"][0][key] = json!([entry]);
        crd
    };
    let column = json!({"name": "Route", "type": "string", "jsonPath": ".spec.route"});
    let [old, new] =
        [["route"], ["line"]].map(|fields| with_setting(&fields, "additionalPrinterColumns", column.clone()));
    let report = plan_with(&old, &new, &[bus("a", json!({}))], &[], "");
    assert!(words(only(&report, "json-path-broken")).contains("printer column Route"));
    let selectable = with_setting(&["route"], "selectableFields", json!({"jsonPath": ".spec.route"}));
    let report = plan_with(&selectable, &v1(texts(&["route"])), &[bus("a", json!({}))], &[], "");
    assert_eq!(only(&report, "json-path-broken")["severity"], "warning");
}

#[test]
fn a_crd_that_is_being_deleted_is_a_decision_that_no_rule_accepts() {
    let scratch = Scratch::new();
    let rules =
        scratch.rules(&["{crd: beehives.beehives.example.com, accept: {check: crd-terminating, reason: x}}".into()]);
    let report = report(&format!("plan {} --rules {rules}", inputs("crd-terminating")));
    assert_eq!(decisions(&report), ["crd-terminating "]);
}

#[test]
fn objects_are_stranded_until_each_has_a_namesake_in_the_new_group() {
    let old = v1(texts(&["route"]));
    let in_new_group = |value: &Value| -> Value {
        serde_json::from_str(&value.to_string().replace("example.com", "example.org")).unwrap()
    };
    let (new, [a, b]) = (in_new_group(&old), ["a", "b"].map(|name| bus(name, json!({}))));
    let plan = |objects: &[Value]| plan_all(&[old.clone(), new.clone()], std::slice::from_ref(&new), objects, &[]);
    let partly_copied = plan(&[a.clone(), b.clone(), in_new_group(&a)]);
    let finding = only(&partly_copied, "objects-stranded");
    assert_eq!(
        (&finding["decision"], &finding["count"], &finding["examples"][0]["name"]),
        (&json!(true), &json!(1), &json!("b"))
    );
    assert_eq!(decisions(&plan(&[a.clone(), in_new_group(&a), in_new_group(&b)])), [""; 0]);
    assert_eq!(decisions(&plan(&[in_new_group(&b)])), [""; 0]);
}

#[test]
fn no_copy_is_suggested_or_called_safe_where_only_the_plural_changes() {
    let plain = report(&format!("plan {}", inputs("plural-renamed")));
    assert!(!plain["findings"].to_string().contains("copy:"), "{plain:#}");
    assert!(words(only(&plain, "name-conflict")).contains("plural"));
    let with_copy = report(&format!("plan {} --rules testdata/plural-renamed/rules.yaml", inputs("plural-renamed")));
    assert_eq!(only(&with_copy, "name-conflict")["decision"], true);
}

#[test]
fn a_webhook_whose_service_is_nowhere_is_reported() {
    let moved = report(&format!("plan {}", inputs("webhook-service-moved")));
    assert!(words(only(&moved, "conversion-webhook-address")).contains("system/crane-hook"));
    assert_ne!(moved["verdict"], "safe-as-is");

    let (both, _) = removal();
    let [old, new] = ["depot", "system"].map(|namespace| with_service(both.clone(), namespace));
    let cluster = [bus("a", json!({})), service("default", "kubernetes"), service("depot", "hook")];
    let decides = |released: &[Value]| {
        let report = plan_all(std::slice::from_ref(&old), released, &cluster, &[]);
        only(&report, "conversion-webhook-address")["decision"] == true
    };
    assert!(decides(std::slice::from_ref(&new)));
    assert!(!decides(&[new, service("system", "hook")]));
    let unchanged = plan_all(std::slice::from_ref(&old), std::slice::from_ref(&old), &cluster, &[]);
    assert_eq!(findings(&unchanged, "conversion-webhook-address").count(), 0);
}

#[test]
fn a_bound_outside_its_format_rejects_every_value_from_1_36() {
    let asn = |node: Value| v1(object(json!({"asn": node})));
    let old = asn(json!({"type": "integer"}));
    let new = asn(json!({"type": "integer", "format": "int32", "maximum": 4_294_967_295_i64}));
    let plan = |version: &str| {
        plan_with(&old, &new, &[bus("a", json!({"asn": 64512}))], &[], &format!("--kubernetes-version {version}"))
    };
    assert_eq!(plan("1.35")["verdict"], "safe-as-is");
    assert_eq!(decisions(&plan("1.36")), ["field-unwritable spec.asn"]);
}

#[test]
fn the_cost_of_a_rule_on_the_name_is_bounded_from_1_37() {
    let old = v1(texts(&["route"]));
    let mut new = old.clone();
    new["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-validations"] =
        json!([{"rule": "self.metadata.name.split('.').all(part, part.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'))"}]);
    let refusals = |version: &str| {
        let report = plan_with(&old, &new, &[bus("a", json!({}))], &[], &format!("--kubernetes-version {version}"));
        findings(&report, "crd-refused").count()
    };
    assert_eq!([refusals("1.36"), refusals("1.37")], [1, 0]);
}

#[test]
fn a_server_newer_than_the_tested_one_is_named() {
    let severity = |version: &str| {
        let report = report(&format!("plan {} --kubernetes-version {version}", inputs("field-renamed")));
        findings(&report, "kubernetes-version-untested").map(|finding| finding["severity"].clone()).next()
    };
    assert_eq!(["1.34", "1.37", "1.38"].map(severity), [None, Some(json!("note")), Some(json!("warning"))]);
}

#[test]
fn servers_before_1_20_keep_a_null_that_the_schema_does_not_allow() {
    let route = |node: Value| v1(object(json!({"route": node})));
    let (old, new) = (route(json!({"type": "string", "nullable": true})), route(json!({"type": "string"})));
    let prunes = |version: &str| {
        let objects = [bus("a", json!({"route": null}))];
        let report = plan_with(&old, &new, &objects, &[], &format!("--kubernetes-version {version}"));
        (findings(&report, "field-pruned").count(), findings(&report, "object-frozen").count())
    };
    assert_eq!([prunes("1.19"), prunes("1.20")], [(0, 1), (1, 0)]);
}

#[test]
fn a_running_storage_version_migration_is_a_warning() {
    let mut old = v1(texts(&["route"]));
    old["status"] = json!({"conditions": [{"type": "StorageMigrating", "status": "True"}]});
    let report = plan_with(&old, &v1(texts(&["route", "depot"])), &[bus("a", json!({}))], &[], "");
    assert_eq!(only(&report, "storage-migration-pending")["severity"], "warning");
}
