//! `audit` on a cluster with many faults at once.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{CRDS, ControlPlane, Release, Test, crd, wait_for};
use crate::support::buses::{self, assert_intact, fields, stored_versions};
use crate::support::{Desk, Ran};

pub fn tests() -> Vec<Test> {
    vec![Test::private("its_plan_mends_what_it_can_and_the_rest_is_named", Release::Current, |plane| {
        many_faults(plane)
    })]
}

/// Each warning and error as its check and the first label of its CRD's group.
fn problems(report: &Ran) -> Vec<String> {
    let findings = report.json()["findings"].take();
    let problems = findings.as_array().unwrap().iter().filter(|finding| finding["severity"] != "note");
    let describe = |finding: &Value| {
        let group = finding["crd"].as_str().unwrap().split('.').nth(1).unwrap_or_default();
        format!("{} {group}", finding["check"].as_str().unwrap())
    };
    let mut problems: Vec<_> = problems.map(describe).collect();
    problems.sort();
    problems.dedup();
    problems
}

fn many_faults(plane: &ControlPlane) {
    let desk = Desk::new(plane, "audit");
    let seats = fields(&["seats"]);
    buses::fleet(plane, &buses::crd("healthy.audit.test", &[("v1*", &seats)]), 2, &["seats"]);
    let healthy = desk.run("audit").exits(0).out;
    assert!(healthy.starts_with("No problem found.") && healthy.lines().count() <= 3, "{healthy}");

    let stale = stale_storage(plane);
    let hidden = hidden_values(plane);
    let dependent = gone_version(plane);
    unneeded_marker(plane, &desk);
    frozen_object(plane);
    dead_webhook(plane);
    let needs_a_person = [
        "addition-unneeded unneeded",
        "ca-bundle-expiring webhook",
        "conversion-webhook-failing webhook",
        "object-frozen frozen",
        "storage-migration-pending frozen",
        "version-in-use frozen",
    ];
    let mendable = [
        "managed-fields-stale gone",
        "owner-reference-stale gone",
        "storage-migration-pending stale",
        "values-hidden hidden",
        "version-in-use stale",
    ];
    let mut all = [&needs_a_person[..], &mendable].concat();
    all.sort();
    assert_eq!(problems(&desk.run("audit --format json --out plan.yaml").exits(3)), all);
    let table = desk.run("audit").exits(3).out;
    assert!(table.find("object-frozen").unwrap() < table.find("owner-reference-stale").unwrap(), "{table}");

    desk.apply("").exits(0);
    assert_eq!(problems(&desk.run("audit --format json").exits(3)), needs_a_person);
    assert_eq!(stored_versions(plane, &stale), json!(["v1"]));
    assert_eq!(plane.objects(&hidden)[0]["spec"]["doors"], 1);
    assert_intact(plane, &hidden, 1, &["doors"]);
    assert_eq!(plane.get(&dependent).ok()["metadata"]["ownerReferences"][0]["apiVersion"], "gone.audit.test/v1");

    // A field manager that still writes through the old version shows again.
    plane.patch(&buses::path(&stale, "v1beta1", &buses::name(0)), &json!({"spec": {"seats": 9}})).ok();
    as_a_reader_of_one_group(plane, desk);
}

fn stale_storage(plane: &ControlPlane) -> Value {
    let (group, seats) = ("stale.audit.test", fields(&["seats"]));
    buses::fleet(plane, &buses::crd(group, &[("v1beta1*", &seats)]), 2, &["seats"]);
    plane.install(&buses::crd(group, &[("v1beta1", &seats), ("v1*", &seats)]))
}

fn hidden_values(plane: &ControlPlane) -> Value {
    let with = |names: &[&str]| buses::crd("hidden.audit.test", &[("v1*", &fields(names))]);
    buses::fleet(plane, &with(&["seats", "doors"]), 1, &["doors"]);
    plane.install(&with(&["seats"]))
}

/// Returns the path of a ConfigMap whose owner reference names the version.
fn gone_version(plane: &ControlPlane) -> String {
    let (group, seats) = ("gone.audit.test", fields(&["seats"]));
    let old = plane.install(&buses::crd(group, &[("v1alpha1", &seats), ("v1*", &seats)]));
    let mut bus = buses::bus(&old, "night", json!({"seats": 1}));
    bus["apiVersion"] = format!("{group}/v1alpha1").into();
    let owner = plane.create(&old, &bus);
    let reference =
        json!({"apiVersion": bus["apiVersion"], "kind": "Bus", "name": "night", "uid": owner["metadata"]["uid"]});
    let config_maps = "/api/v1/namespaces/default/configmaps";
    plane.post(config_maps, &json!({"metadata": {"name": "timetable", "ownerReferences": [reference]}})).ok();
    plane.install(&buses::crd(group, &[("v1*", &seats)]));
    format!("{config_maps}/timetable")
}

fn unneeded_marker(plane: &ControlPlane, desk: &Desk) {
    let with = |names: &[&str]| buses::crd("unneeded.audit.test", &[("v1*", &fields(names))]);
    let installed = buses::fleet(plane, &with(&["seats", "doors"]), 1, &["doors"]);
    desk.plan(&[with(&["seats"])], json!([])).exits(0);
    desk.apply("").exits(0);
    assert!(desk.run("audit --format json").findings("addition-unneeded").is_empty());
    plane.patch(&buses::path(&installed, "v1", &buses::name(0)), &json!({"spec": {"doors": null}})).ok();
}

/// Its storage version migration could not run, and must not stop the others.
fn frozen_object(plane: &ControlPlane) {
    let (group, seats) = ("frozen.audit.test", fields(&["seats"]));
    buses::fleet(plane, &buses::crd(group, &[("v1beta1*", &seats)]), 1, &["seats"]);
    let mut strict = buses::crd(group, &[("v1beta1", &seats), ("v1*", &seats)]);
    strict["spec"]["versions"][1]["schema"]["openAPIV3Schema"]["x-kubernetes-validations"] =
        json!([{"rule": "self.spec.seats > 9"}]);
    plane.install(&strict);
}

fn dead_webhook(plane: &ControlPlane) {
    let seats = fields(&["seats"]);
    let mut definition = buses::crd("webhook.audit.test", &[("v1*", &seats), ("v2", &seats)]);
    let mut parameters = rcgen::CertificateParams::new(["localhost".to_owned()]).unwrap();
    parameters.not_after = rcgen::date_time_ymd(2020, 1, 1);
    let expired = parameters.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap();
    let client = json!({"service": {"namespace": "default", "name": "absent"}, "caBundle": BASE64_STANDARD.encode(expired.pem())});
    definition["spec"]["conversion"] =
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
    plane.install(&definition);
    assert!(plane.get(&format!("{CRDS}/{}", crd::name(&definition))).is_ok());
}

fn as_a_reader_of_one_group(plane: &ControlPlane, mut desk: Desk) {
    desk.kubeconfig = plane.kubeconfig_for(&plane.service_account_token("auditor"));
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    let rule = json!({"apiGroups": ["apiextensions.k8s.io", "stale.audit.test"], "resources": ["*"], "verbs": ["get", "list"]});
    plane.post(&format!("{rbac}/clusterroles"), &json!({"metadata": {"name": "auditor"}, "rules": [rule]})).ok();
    let subjects = json!([{"kind": "ServiceAccount", "name": "auditor", "namespace": "default"}]);
    let role = json!({"kind": "ClusterRole", "name": "auditor"});
    let binding = json!({"metadata": {"name": "auditor"}, "roleRef": role, "subjects": subjects});
    plane.post(&format!("{rbac}/clusterrolebindings"), &binding).ok();
    wait_for("the role", || desk.run("audit").code != Some(1));

    let report = desk.run("audit --format json");
    let problems = problems(&report);
    for expected in ["values-unseen frozen", "version-in-use stale"] {
        assert!(problems.iter().any(|problem| problem == expected), "no {expected} in {problems:?}");
    }
    assert_eq!(report.steps("id"), [""; 0]);
}
