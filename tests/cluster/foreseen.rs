//! What can be known before the first write stops `apply` there, and its dry run too.

use serde_json::{Value, json};

use crate::harness::{ControlPlane, Release, Test, crd, wait_for};
use crate::support::buses::{self, assert_intact, fields};
use crate::support::{Desk, add_aggregated_api_that_is_down};

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("an_object_that_differs_from_planning", changed_object),
        Test::shared("an_object_that_would_outgrow_etcd", large_object),
        Test::shared("a_journal_namespace_that_cannot_be_used", journal_namespace),
        Test::shared("the_permissions_that_openshift_asks_for", owner_reference_enforcement),
        Test::private("an_older_server_with_an_aggregated_api_down", Release::LEGACY, |plane| older_server(plane)),
    ]
}

/// Both commands fail with these words, and neither has written the CRD or a journal.
#[track_caller]
fn assert_foreseen(plane: &ControlPlane, desk: &Desk, old: &Value, flags: &str, words: &str) {
    desk.run(&format!("apply plan.yaml --dry-run {flags}")).exits(1).says(words);
    desk.apply(flags).exits(1).says(words);
    assert_eq!(plane.crd(crd::name(old))["metadata"]["generation"], old["metadata"]["generation"]);
    assert_eq!(plane.get(&format!("/api/v1/namespaces/{}/configmaps", desk.namespace)).ok()["items"], json!([]));
}

fn move_rule(old: &Value, from: &str, to: &str) -> Value {
    json!([{"crd": crd::name(old), "move": {"from": from, "to": to}}])
}

fn changed_object(plane: &ControlPlane) {
    let with = |names| buses::crd("differing.foreseen.test", &[("v1*", &fields(names))]);
    let old = buses::fleet(plane, &with(&["wait", "doors"]), 2, &["wait"]);
    let desk = Desk::new(plane, "foreseen-changed");
    desk.plan(&[with(&["dwell"])], move_rule(&old, "spec.wait", "spec.dwell")).exits(0);
    plane.patch(&buses::path(&old, "v1", "bus-001"), &json!({"spec": {"doors": 2}})).ok();
    assert_foreseen(plane, &desk, &old, "", "default/bus-001: would lose spec.doors, at step install/");
}

fn large_object(plane: &ControlPlane) {
    let with = |name: &str| buses::crd("outgrowing.foreseen.test", &[("v1*", &json!({name: {"type": "string"}}))]);
    let old = buses::fleet(plane, &with("route"), 1, &[]);
    let desk = Desk::new(plane, "foreseen-large");
    let set_size = |field: &str, bytes: usize| {
        plane.patch(&buses::path(&old, "v1", "bus-000"), &json!({"spec": {field: "x".repeat(bytes)}}))
    };
    let plan = || desk.plan(&[with("line")], move_rule(&old, "spec.route", "spec.line"));

    set_size("route", 790_000).ok();
    assert!(plan().exits(3).findings("step-unproved")[0].to_string().contains("etcd's limit"));
    set_size("route", 780_000).ok();
    plan().exits(0);
    set_size("route", 790_000).ok();
    assert_foreseen(plane, &desk, &old, "", "would exceed etcd's limit");

    // The real limit lies between the two sizes.
    set_size("route", 780_000).ok();
    desk.run("apply plan.yaml --yes").exits(4);
    assert!(set_size("line", 800_000).message().contains("too large"));
}

fn journal_namespace(plane: &ControlPlane) {
    let with = |names| buses::crd("journal.foreseen.test", &[("v1*", &fields(names))]);
    let old = plane.install(&with(&["seats"]));
    let desk = Desk::new(plane, "foreseen-journal");
    desk.plan(&[with(&["seats", "doors"])], json!([])).exits(0);

    assert_foreseen(plane, &desk, &old, "--as stranger", "give another with --journal-namespace");
}

/// Three buses in `v1alpha1`, of which the first owns a Secret, and a plan that removes that version.
fn version_with_a_dependent(plane: &ControlPlane, desk: &Desk, group: &str) -> Value {
    let old = buses::fleet(plane, &buses::crd(group, &[("v1alpha1*", &fields(&["seats"]))]), 3, &["seats"]);
    let owner = plane.objects(&old).remove(0);
    let reference =
        json!({"apiVersion": owner["apiVersion"], "kind": "Bus", "name": "bus-000", "uid": owner["metadata"]["uid"]});
    let secret = json!({"metadata": {"name": group, "ownerReferences": [reference]}});
    plane.post("/api/v1/namespaces/default/secrets", &secret).ok();
    desk.plan(&[buses::crd(group, &[("v1*", &fields(&["seats"]))])], json!([])).exits(0);
    old
}

/// The harness enables OwnerReferencesPermissionEnforcement, as OpenShift does.
fn owner_reference_enforcement(plane: &ControlPlane) {
    let desk = Desk::new(plane, "foreseen-enforced");
    let old = version_with_a_dependent(plane, &desk, "enforced.foreseen.test");
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    let metadata = json!({"name": "never-deletes"});
    let rule =
        json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch", "create", "update", "patch"]});
    plane.post(&format!("{rbac}/clusterroles"), &json!({"metadata": metadata, "rules": [rule]})).ok();
    let binding = json!({
        "metadata": metadata,
        "roleRef": {"kind": "ClusterRole", "name": "never-deletes"},
        "subjects": [{"kind": "User", "name": "careful"}],
    });
    plane.post(&format!("{rbac}/clusterrolebindings"), &binding).ok();
    let may_patch = || plane.kubectl().args(["auth", "can-i", "patch", "secrets", "--as", "careful"]).output().unwrap();
    wait_for("the role", || may_patch().status.success());
    assert_foreseen(plane, &desk, &old, "--as careful", "nothing was changed:\n  delete secrets\n");
}

fn older_server(plane: &ControlPlane) {
    let group = "older.foreseen.test";
    let desk = Desk::new(plane, "foreseen-older");
    let old = buses::fleet(plane, &buses::crd(group, &[("v1*", &fields(&["seats"]))]), 1, &["seats"]);
    let mut target = buses::crd(group, &[("v1*", &fields(&["seats", "doors"]))]);
    let version = &mut target["spec"]["versions"][0];
    version["selectableFields"] = json!([{"jsonPath": ".spec.seats"}]);
    version["schema"]["openAPIV3Schema"]["x-kubernetes-validations"] = json!([{"rule": "has(self.spec)"}]);

    desk.write("old.json", std::slice::from_ref(&old));
    desk.write("new.json", std::slice::from_ref(&target));
    desk.run("plan --from old.json --complete-dump --to new.json --out plan.yaml").exits(0);
    assert_foreseen(plane, &desk, &old, "", "Kubernetes 1.21 drops fields that it does not support");
    let notes = desk.plan(&[target], json!([])).exits(0).findings("schema-change-unrecognised");
    assert!(notes[0].to_string().contains("selectableFields and x-kubernetes-validations"), "{notes:?}");
    desk.apply("").exits(0);
    desk.assert_nothing_left_to_plan();

    add_aggregated_api_that_is_down(plane);
    let old = version_with_a_dependent(plane, &desk, "unrelated.foreseen.test");
    desk.apply("").exits(0).says("does not answer: the API down.test/v1").says("1 dependent changed");
    assert_intact(plane, &old, 3, &["seats"]);
}
