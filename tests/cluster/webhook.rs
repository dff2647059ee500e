//! Upgrades through a real TLS conversion webhook that renames `wait` to `dwell`.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::harness::{CRDS, ControlPlane, Release, Test, crd};
use crate::support::Desk;
use crate::support::buses::{self, assert_intact, fields, stored_versions};
use crate::support::http::{Server, conversion_webhook, renamed, with_webhook};

pub fn tests() -> Vec<Test> {
    vec![
        Test::private("only_a_sound_webhook_lets_storage_move", Release::Current, |plane| new_webhook(plane)),
        Test::private("rules_run_on_either_side_of_the_conversion", Release::Current, |plane| rules_around(plane)),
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
    let (group, desk, (webhook, _)) = ("gone.webhook.test", Desk::new(plane, "gone"), renaming_webhook());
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
