//! Upgrades through a real TLS conversion webhook that renames `wait` to `dwell`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::harness::{CRDS, ControlPlane, Release, Test, crd, wait_for};
use crate::support::Desk;
use crate::support::buses::{self, assert_intact, fields, stored_versions};
use crate::support::http::{Server, conversion_webhook, renamed, with_webhook};

pub fn tests() -> Vec<Test> {
    vec![
        Test::private("only_a_sound_webhook_lets_storage_move", Release::Current, |plane| new_webhook(plane)),
        Test::private("rules_run_on_either_side_of_the_conversion", Release::Current, |plane| rules_around(plane)),
        Test::private("a_value_that_a_webhook_quotes_reaches_no_file", Release::Current, |plane| {
            quoting_webhook(plane)
        }),
        Test::private("a_rollback_writes_only_what_the_run_changed", Release::Current, |plane| {
            untouched_objects(plane, "plain", None);
            untouched_objects(plane, "hooked", Some(&conversion_webhook(|object, _| Some(object))));
        }),
        Test::private("the_old_webhook_converts_before_it_goes", Release::Current, |plane| departing_webhook(plane)),
        Test::private("a_rollback_converts_back_to_a_version_that_has_gone", Release::Current, |plane| {
            back_to_a_gone_version(plane)
        }),
    ]
}

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Sound,
    Lossy,
    Down,
}

fn renaming_webhook() -> (Server, Arc<Mutex<Health>>) {
    let health = Arc::new(Mutex::new(Health::Sound));
    let seen = health.clone();
    let webhook = conversion_webhook(move |mut object, version| {
        let health = *seen.lock().unwrap();
        if health == Health::Lossy && version == "v1" && crd::name(&object) == "bus-017" {
            object["spec"].as_object_mut().unwrap().remove("seats");
        }
        (health != Health::Down)
            .then(|| renamed(object, &["wait", "dwell"], if version == "v1" { "dwell" } else { "wait" }))
    });
    (webhook, health)
}

fn new_webhook(plane: &ControlPlane) {
    let (group, desk, (webhook, health)) = ("new.webhook.test", Desk::new(plane, "new"), renaming_webhook());
    let (before, after) = (fields(&["seats", "wait"]), fields(&["seats", "dwell"]));
    let old = buses::fleet(plane, &buses::crd(group, &[("v1beta1*", &before)]), 30, &["seats", "wait"]);
    let target = with_webhook(buses::crd(group, &[("v1beta1", &before), ("v1*", &after)]), &webhook);
    let report = desk.plan(std::slice::from_ref(&target), json!([])).exits(0);
    assert_eq!((report.findings("field-pruned").len(), report.findings("conversion-webhook-unverified").len()), (0, 1));
    let assert_unmoved = || {
        assert_intact(plane, &old, 30, &["wait"]);
        assert_eq!((stored_versions(plane, &old), plane.objects_at(&old, "v1beta1").len()), (json!(["v1beta1"]), 30));
    };

    *health.lock().unwrap() = Health::Down;
    desk.apply("--request-timeout 12s").exits(1).says("Storage has not moved").says("conversion webhook");
    assert_unmoved();
    desk.rollback().exits(0);
    assert_eq!(plane.crd(crd::name(&old))["spec"], old["spec"]);
    *health.lock().unwrap() = Health::Lossy;
    desk.apply("").exits(1).says("1 object did not survive").says("default/bus-017: loses or changes spec.seats");
    assert_unmoved();
    *health.lock().unwrap() = Health::Sound;
    desk.apply("").exits(0).says("30 objects as predicted");
    assert_intact(plane, &old, 30, &["dwell"]);
    assert_eq!(stored_versions(plane, &old), json!(["v1"]));
    desk.assert_nothing_left_to_plan();

    let mut placeholder = target.clone();
    *placeholder.pointer_mut("/spec/conversion/webhook/clientConfig/caBundle").unwrap() = "Cg==".into();
    placeholder["spec"]["names"]["shortNames"] = json!(["bs"]);
    let later = Desk::new(plane, "later");
    assert_eq!(later.plan(&[placeholder], json!([])).exits(0).findings("ca-bundle-overwritten").len(), 1);
    later.apply("").exits(0);
    assert_eq!(plane.crd(crd::name(&old))["spec"]["conversion"], target["spec"]["conversion"]);

    desk.rollback().exits(0);
    assert_unmoved();
    assert_eq!(plane.crd(crd::name(&old))["spec"], old["spec"]);
}

fn departing_webhook(plane: &ControlPlane) {
    let (group, desk, (webhook, health)) = ("old.webhook.test", Desk::new(plane, "old"), renaming_webhook());
    let (before, after) = (fields(&["wait"]), fields(&["dwell"]));
    let old = buses::fleet(
        plane,
        &with_webhook(buses::crd(group, &[("v1beta1*", &before), ("v1", &after)]), &webhook),
        5,
        &["wait"],
    );
    let report = desk.plan(&[buses::crd(group, &[("v1*", &after)])], json!([])).exits(0);
    assert_eq!(
        report.steps("action")[..6],
        ["backup", "check-conversion", "switch-storage", "rewrite", "trim-stored-versions", "upgrade-operator"]
    );
    assert_eq!(report.findings("field-pruned"), [] as [Value; 0]);
    desk.run("apply plan.yaml --yes").exits(4);
    *health.lock().unwrap() = Health::Down;
    desk.run("apply plan.yaml --yes --operator-upgraded").exits(0).says("5 objects still there");
    assert_intact(plane, &old, 5, &["dwell"]);
    assert_eq!(
        plane.get(&format!("{CRDS}/{}", crd::name(&old))).ok()["spec"]["conversion"],
        json!({"strategy": "None"})
    );
    assert_eq!(buses::managers(&plane.patch(&buses::path(&old, "v1", "bus-000"), &json!({})).ok()).len(), 1);

    *health.lock().unwrap() = Health::Sound;
    desk.rollback().exits(0);
    assert_intact(plane, &old, 5, &["wait"]);
    assert_eq!(plane.crd(crd::name(&old))["spec"], old["spec"]);
}

/// `seats` is in both versions, and `dwell` only in the new one.
fn rules_around(plane: &ControlPlane) {
    let (group, desk, (webhook, _)) = ("rules.webhook.test", Desk::new(plane, "around"), renaming_webhook());
    let (before, after) = (fields(&["seats", "wait"]), fields(&["seats", "dwell"]));
    let old = buses::fleet(plane, &buses::crd(group, &[("v1beta1*", &before)]), 2, &["seats", "wait"]);
    let map = |path: &str| json!({"crd": crd::name(&old), "map": {"path": path, "values": {"1": 10}}});
    let target = with_webhook(buses::crd(group, &[("v1beta1", &before), ("v1*", &after)]), &webhook);
    desk.plan(&[target], json!([map("spec.seats"), map("spec.dwell")])).exits(0);
    desk.apply("").exits(0);
    let specs: Vec<_> = plane.stored(&old).into_iter().map(|mut object| object["spec"].take()).collect();
    assert_eq!(specs, [json!({"seats": 10, "dwell": 10}), json!({"seats": 2, "dwell": 2})]);
    desk.assert_nothing_left_to_plan();
}

fn back_to_a_gone_version(plane: &ControlPlane) {
    let (group, desk, (webhook, _)) = ("departed.webhook.test", Desk::new(plane, "gone"), renaming_webhook());
    let (before, after) = (fields(&["wait"]), fields(&["dwell"]));
    let old = buses::fleet(plane, &buses::crd(group, &[("v1beta1*", &before)]), 3, &["wait"]);
    let mut target = with_webhook(buses::crd(group, &[("v1beta1", &before), ("v1*", &after)]), &webhook);
    target["spec"]["versions"][0]["served"] = false.into();
    desk.plan(&[target], json!([])).exits(0);
    desk.apply("").exits(0);
    assert_intact(plane, &old, 3, &["dwell"]);
    desk.rollback().exits(0).says("3 objects as predicted");
    assert_intact(plane, &old, 3, &["wait"]);
    assert_eq!(plane.crd(crd::name(&old))["spec"], old["spec"]);
}

/// It words its failure as the API server words one of its own, as a webhook does that passes on its client's error.
fn quoting_webhook(plane: &ControlPlane) {
    const SECRET: &str = "hunter2zq";
    let refuses_server = Arc::new(AtomicBool::new(false));
    let refuses_all = refuses_server.clone();
    let webhook = Server::tls(move |request| {
        let request = &request.body["request"];
        let message = format!(r#"Post "https://vault.test/{SECRET}": rpc error: connection refused"#);
        let mut response = json!({"uid": request["uid"], "result": {"status": "Failure", "message": message}});
        let is_direct_call = request["uid"].as_str().unwrap().starts_with("00000000-");
        if !is_direct_call && !refuses_all.load(Ordering::SeqCst) {
            let mut objects = request["objects"].clone();
            objects[0]["apiVersion"] = request["desiredAPIVersion"].clone();
            (response["result"], response["convertedObjects"]) = (json!({"status": "Success"}), objects);
        }
        (200, json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "response": response}))
    });
    let (group, desk) = ("quoting.webhook.test", Desk::new(plane, "quoting"));
    let spec = json!({"password": {"type": "string"}});
    let old = plane.install(&buses::crd(group, &[("v1beta1*", &spec)]));
    plane.create(&old, &buses::bus(&old, "night", json!({"password": SECRET})));
    let target = with_webhook(buses::crd(group, &[("v1beta1", &spec), ("v1*", &spec)]), &webhook);
    desk.plan(std::slice::from_ref(&target), json!([])).exits(0);
    let report = desk.run(&format!("plan --to new.json --conversion-webhook {} --format json", webhook.url())).exits(3);
    assert!(!report.out.contains(SECRET), "{}", report.out);

    let assert_journal_is_clean = || {
        let journal = plane.get("/api/v1/namespaces/quoting/configmaps").ok().to_string();
        assert!(journal.contains("check-conversion") && !journal.contains(SECRET), "{journal}");
    };
    refuses_server.store(true, Ordering::SeqCst);
    desk.apply("--request-timeout 3s").exits(1).says("the API server says").says(SECRET);
    assert_journal_is_clean();
    refuses_server.store(false, Ordering::SeqCst);
    desk.apply("--until check-conversion/buses.quoting.webhook.test").says("the conversion webhook says");
    assert_journal_is_clean();

    refuses_server.store(true, Ordering::SeqCst);
    let mut live = plane.crd(crd::name(&old));
    live["spec"] = target["spec"].clone();
    plane.put(&format!("{CRDS}/{}", crd::name(&old)), &live).ok();
    wait_for("the new storage version", || !plane.get(&buses::path(&old, "v1", "night")).is_ok());
    let audit = desk.run("audit --format json --request-timeout 3s");
    assert!(
        audit.out.contains("The list needs a conversion") && audit.out.contains("A list through"),
        "{}{}",
        audit.out,
        audit.err
    );
    assert!(audit.out.contains("connection refused") && !audit.out.contains(SECRET), "{}", audit.out);
}

/// A migration from `v1alpha1` is pending, so any write would store an object anew. The run stops at its gate, and a client
/// writes one object through the version that the bridge has added.
fn untouched_objects(plane: &ControlPlane, name: &str, webhook: Option<&Server>) {
    let (group, desk, seats) = (format!("{name}.untouched.test"), Desk::new(plane, name), fields(&["seats"]));
    buses::fleet(plane, &buses::crd(&group, &[("v1alpha1*", &seats)]), 3, &["seats"]);
    let old = plane.install(&buses::crd(&group, &[("v1alpha1", &seats), ("v1beta1*", &seats)]));
    let target = match webhook {
        Some(webhook) => {
            with_webhook(buses::crd(&group, &[("v1alpha1", &seats), ("v1beta1*", &seats), ("v1", &seats)]), webhook)
        }
        None => buses::crd(&group, &[("v1*", &seats)]),
    };
    desk.plan(&[target], json!([])).exits(0);
    desk.run("apply plan.yaml --yes --settle 300ms").exits(4);
    plane.patch(&buses::path(&old, "v1", "bus-000"), &json!({"metadata": {"labels": {"through": "v1"}}})).ok();
    let (before, versions_before) = (plane.objects(&old), stored_versions(plane, &old));

    desk.rollback().exits(0);
    let after = plane.objects(&old);
    assert_eq!(after[1..], before[1..]);
    let names_v1 = |object: &Value| object["metadata"]["managedFields"].to_string().contains("/v1\"");
    assert!(
        !names_v1(&after[0]) && after[0]["metadata"]["managedFields"].to_string().contains("f:through"),
        "{}",
        after[0]
    );
    assert_eq!(plane.crd(crd::name(&old))["spec"], old["spec"]);
    assert_eq!(stored_versions(plane, &old), versions_before);
}
