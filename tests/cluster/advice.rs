//! What a stopped run tells its user to do is a claim. Each test does just that, from the state that it was printed in.

mod surroundings;
mod values;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{ControlPlane, Release, Test, crd, wait_for};
use crate::support::Desk;
use crate::support::buses::{self, assert_intact, fields, stored_versions};
use crate::support::http::Server;

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("plan_again_after_the_crd_has_changed", changed_crd),
        Test::shared("finish_a_rollback_and_then_apply", rollback_under_way),
        Test::shared("roll_back_the_later_upgrade_first", later_upgrade),
        Test::shared("mend_a_mutating_webhook_and_get_the_values_back", mutating_webhook),
        Test::shared("decide_about_a_value_that_changed_to_its_default", values::changed_to_its_default),
        Test::shared("correct_the_objects_or_plan_again_and_undo_both_runs", values::would_lose_values),
        Test::shared("restore_a_value_that_no_writer_removed", values::lost_with_no_writer),
        Test::shared("accept_that_no_version_is_served", values::no_served_version),
        Test::shared("allow_the_loss_of_hidden_values", values::hidden_values_cannot_be_shown),
        Test::shared("name_the_namespace_or_the_id_of_the_run", surroundings::journal_elsewhere),
        Test::shared("recover_a_crd_that_was_deleted_during_the_run", surroundings::deleted_crd),
        // The tests of the stored formats have a run of the same id, which would be found in any namespace.
        Test::private("fetch_the_backup_or_go_on_without_it", Release::Current, |plane| {
            values::backup_on_another_machine(plane)
        }),
        // These search every kind for dependents.
        Test::private("grant_the_permissions_or_migrate_the_dependent", Release::Current, |plane| {
            missing_permissions(plane);
            narrow_dependent(plane);
        }),
        Test::private("mend_what_cannot_be_listed_or_allow_it", Release::Current, |plane| {
            surroundings::unlisted_kind(plane);
            surroundings::aggregated_api_down(plane);
        }),
    ]
}

/// Two buses in `v1alpha1`, and a plan that replaces that version by `v1`.
fn planned(plane: &ControlPlane, name: &str) -> (Desk, Value, impl Fn(&str) -> Value + use<>) {
    let group = format!("{name}.advice.test");
    let with_version = move |version: &str| buses::crd(&group, &[(&format!("{version}*"), &fields(&["seats"]))]);
    let old = buses::fleet(plane, &with_version("v1alpha1"), 2, &["seats"]);
    let desk = Desk::new(plane, &format!("advice-{name}"));
    desk.plan(&[with_version("v1")], json!([])).exits(0);
    (desk, old, with_version)
}

#[track_caller]
fn assert_stored_as(plane: &ControlPlane, old: &Value, version: &str) {
    assert_intact(plane, old, 2, &["seats"]);
    assert_eq!(stored_versions(plane, old), json!([version]));
}

fn changed_crd(plane: &ControlPlane) {
    let (desk, old, with_version) = planned(plane, "changed");
    plane.install(&buses::crd("changed.advice.test", &[("v1alpha1*", &fields(&["seats", "ramps"]))]));
    desk.apply("").exits(1).says("changed since planning").says("lan again");
    desk.plan(&[with_version("v1")], json!([])).exits(0);
    desk.apply("").exits(0);
    assert_stored_as(plane, &old, "v1");
}

fn rollback_under_way(plane: &ControlPlane) {
    let (desk, old, _) = planned(plane, "halfway");
    desk.apply("").exits(0);
    desk.run("rollback plan.yaml --yes --settle 500ms").exits(4);
    desk.apply("").exits(1).says("finish it with `crdplan rollback`");
    desk.rollback().exits(0);
    desk.apply("").exits(0);
    assert_stored_as(plane, &old, "v1");
}

fn later_upgrade(plane: &ControlPlane) {
    let (first, old, with_version) = planned(plane, "later");
    first.apply("").exits(0);
    let second = Desk::new(plane, "advice-later");
    second.plan(&[with_version("v2")], json!([])).exits(0);
    second.apply("").exits(0);
    first.rollback().exits(1).says("roll back the later upgrade first");
    second.rollback().exits(0);
    first.rollback().exits(0);
    assert_stored_as(plane, &old, "v1alpha1");
}

fn mutating_webhook(plane: &ControlPlane) {
    let (desk, old, _) = planned(plane, "mutating");
    let is_faulty = Arc::new(AtomicBool::new(true));
    let removes = is_faulty.clone();
    let webhook = Server::tls(move |request| {
        let request = &request.body["request"];
        let mut response = json!({"uid": request["uid"], "allowed": true});
        if removes.load(Ordering::SeqCst) && request["object"]["spec"].get("seats").is_some() {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(r#"[{"op": "remove", "path": "/spec/seats"}]"#).into();
        }
        (200, json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    });
    let rule = json!({"apiGroups": [old["spec"]["group"]], "apiVersions": ["*"], "resources": ["buses"], "operations": ["UPDATE"]});
    let hook = json!({"name": "seats.advice.test", "rules": [rule], "clientConfig": webhook.client_config(), "admissionReviewVersions": ["v1"], "sideEffects": "None"});
    let configuration = json!({"metadata": {"name": "advice"}, "webhooks": [hook]});
    plane.post("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", &configuration).ok();
    let dry_run = format!("{}?dryRun=All", buses::path(&old, "v1alpha1", "bus-000"));
    wait_for("the webhook", || plane.patch(&dry_run, &json!({})).ok()["spec"].get("seats").is_none());

    desk.apply("").exits(1).says("the server dropped spec.seats").says("run the same command again");
    is_faulty.store(false, Ordering::SeqCst);
    desk.apply("").exits(0);
    assert_stored_as(plane, &old, "v1");
}

/// Grants each line of the message, which reads `VERB RESOURCE [(GROUP)] [named NAME] [in NAMESPACE]`, and no more.
fn missing_permissions(plane: &ControlPlane) {
    let (desk, old, _) = planned(plane, "roles");
    let mut granted = Vec::new();
    // What the dependents need is known only once they can be listed.
    for round in 0..3 {
        let ran = desk.apply("--as newcomer");
        if ran.code == Some(0) {
            return assert_stored_as(plane, &old, "v1");
        }
        let message = ran.exits(1).says("these permissions are missing").err;
        let lacking: Vec<_> = message.lines().filter_map(|line| line.strip_prefix("  ")).map(str::to_owned).collect();
        assert!(lacking.iter().all(|line| !granted.contains(line)), "asked for twice:\n{message}");
        grant(plane, &format!("round-{round}"), &lacking);
        granted.extend(lacking);
    }
    panic!("the run still lacks permissions after {granted:#?}");
}

fn grant(plane: &ControlPlane, name: &str, permissions: &[String]) {
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    let after = |line: &str, word: &str| Some(line.split_once(word)?.1.split([' ', ')']).next()?.to_owned());
    let mut rules = std::collections::BTreeMap::<_, Vec<Value>>::new();
    for line in permissions {
        let words: Vec<_> = line.split(' ').collect();
        let names: Vec<_> = after(line, " named ").into_iter().collect();
        let group = after(line, " (").unwrap_or_default();
        let rule = json!({"verbs": [words[0]], "resources": [words[1]], "apiGroups": [group], "resourceNames": names});
        rules.entry(after(line, " in ")).or_default().push(rule);
    }
    for (namespace, rules) in rules {
        let name = format!("{name}-{}", namespace.as_deref().unwrap_or("cluster"));
        plane.post(&format!("{rbac}/clusterroles"), &json!({"metadata": {"name": name}, "rules": rules})).ok();
        let subjects = json!([{"kind": "User", "name": "newcomer"}]);
        let binding =
            json!({"metadata": {"name": name}, "roleRef": {"kind": "ClusterRole", "name": name}, "subjects": subjects});
        let bindings =
            namespace.as_ref().map_or("clusterrolebindings".into(), |it| format!("namespaces/{it}/rolebindings"));
        plane.post(&format!("{rbac}/{bindings}"), &binding).ok();
        let rule = &rules[0];
        let (resource, subresource) =
            rule["resources"][0].as_str().map(|it| it.split_once('/').unwrap_or((it, ""))).unwrap();
        let attributes = json!({
            "verb": rule["verbs"][0], "group": rule["apiGroups"][0], "resource": resource, "subresource": subresource,
            "name": rule["resourceNames"][0], "namespace": namespace,
        });
        let review = json!({"spec": {"user": "newcomer", "resourceAttributes": attributes}});
        let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        wait_for("the role", || plane.post(reviews, &review).ok()["status"]["allowed"] == true);
    }
}

/// The dependent is stored in a version that has `doors`, and the storage version of its CRD has not.
fn narrow_dependent(plane: &ControlPlane) {
    let (desk, owners, _) = planned(plane, "owner");
    let owner = &plane.objects(&owners)[0];
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": "Bus", "name": crd::name(owner), "uid": owner["metadata"]["uid"]});
    let (group, doors) = ("dependent.advice.test", fields(&["doors"]));
    let wide = buses::fleet(plane, &buses::crd(group, &[("v1beta1*", &doors)]), 1, &["doors"]);
    plane.patch(&buses::path(&wide, "v1beta1", "bus-000"), &json!({"metadata": {"ownerReferences": [reference]}})).ok();
    let narrow = buses::crd(group, &[("v1beta1", &doors), ("v1*", &fields(&["seats"]))]);
    plane.install(&narrow);
    desk.apply("").exits(1).says("a write would prune spec.doors");

    let other = Desk::new(plane, "advice-owner");
    other.plan(&[narrow], json!([])).exits(0);
    other.apply("").exits(0);
    desk.apply("").exits(0);
    assert_stored_as(plane, &owners, "v1");
    assert_intact(plane, &wide, 1, &["doors"]);
}
