//! Rules on a real server.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{APPLY_PATCH, ControlPlane, Release, Test, crd};
use crate::support::buses::{self, fields};
use crate::support::{Desk, testdata};

pub fn tests() -> Vec<Test> {
    vec![
        Test::private("the_manuals_examples_run_and_roll_back", Release::Current, |plane| manual(plane)),
        Test::private("each_case_ends_as_expected", Release::Current, |plane| cases(plane)),
        Test::private("copies_take_over_status_and_dependents", Release::Current, |plane| copy(plane)),
        Test::shared("edits_between_expand_and_contract_are_carried_over", expand_then_contract),
        Test::shared("a_drop_is_rolled_back_without_the_backup_folder", drop_without_backup),
        Test::shared("a_rollback_that_cannot_finish_stops_before_its_first_write", unprovable_rollback),
        Test::shared("a_value_moves_from_status_to_spec", across_status),
    ]
}

/// The example in docs/rules.md is a rules file, and a diff of the manifests.
fn manual(plane: &ControlPlane) {
    let page = fs::read_to_string(testdata("../docs/rules.md")).unwrap();
    let block = |kind: &str| page.split(&format!("```{kind}\n")).nth(1).unwrap().split("```").next().unwrap();
    let (case, desk) = (testdata("fix"), Desk::new(plane, "manual"));
    let [before, after] = ['+', '-'].map(|other| {
        let lines: Vec<_> =
            block("diff").lines().filter(|line| !line.starts_with(other)).map(|line| &line[1..]).collect();
        fs::write(desk.path("objects.yaml"), lines.join("\n")).unwrap();
        plane.read_manifests(&desk.path("objects.yaml"))
    });
    let assert_has = |manifests: &[Value]| {
        for manifest in manifests {
            let plural = if manifest["kind"] == "Bus" { "buses" } else { "trams" };
            let api_version = manifest["apiVersion"].as_str().unwrap();
            let live =
                plane.get(&format!("/apis/{api_version}/namespaces/default/{plural}/{}", crd::name(manifest))).ok();
            assert_eq!(live["spec"], manifest["spec"]);
        }
    };
    let old = plane.load(&plane.read_manifests(&case.join("old.yaml")), &before);
    let rules = serde_yaml::from_str::<Value>(block("yaml")).unwrap()["rules"].take();
    let report = desk.plan(&plane.read_manifests(&case.join("new.yaml")), rules).exits(0);
    assert!(
        report.findings("rule-unused").is_empty() && report.findings("objects-stranded")[0]["accepted"].is_string()
    );

    desk.apply("").exits(0);
    assert_has(&after);
    assert_eq!(plane.objects(&plane.crd("trams.example.org")).len(), 1);
    desk.assert_nothing_left_to_plan();
    desk.rollback().exits(0);
    assert_has(&before);
    old.iter().for_each(|crd| assert_eq!(plane.crd(crd::name(crd))["spec"], crd["spec"]));
}

fn cases(plane: &ControlPlane) {
    for name in ["cel-rule-added", "new-version-without-conversion", "short-name-conflict"] {
        let (case, desk) = (testdata(name), Desk::new(plane, name));
        plane.load_case(&case);
        let (target, mut rules) = (
            plane.read_manifests(&case.join("new.yaml")),
            serde_yaml::from_slice::<Value>(&fs::read(case.join("rules.yaml")).unwrap()).unwrap(),
        );
        desk.plan(&target, rules["rules"].take()).exits(0);
        desk.apply("").exits(0);
        for expected in plane.read_manifests(&case.join("expected.yaml")) {
            let holder = target.iter().find(|crd| crd["spec"]["names"]["kind"] == expected["kind"]).unwrap();
            assert_eq!(plane.get(&crd::object_path(holder, &expected)).ok()["spec"], expected["spec"], "{name}");
        }
        desk.assert_nothing_left_to_plan();
    }
}

fn copy(plane: &ControlPlane) {
    let (desk, old) =
        (Desk::new(plane, "copy"), plane.install(&buses::crd("old.copy.test", &[("v1*", &fields(&["wait"]))])));
    let mut new = buses::crd("new.copy.test", &[("v1*", &fields(&["dwell"]))]);
    new["spec"]["scope"] = "Cluster".into();
    let mut original = buses::bus(&old, "night", json!({"wait": 1}));
    (original["metadata"]["labels"], original["metadata"]["annotations"], original["status"]) =
        (json!({"line": "7"}), json!({"note": "old"}), json!({"depot": "north"}));
    let uid = plane.create(&old, &original)["metadata"]["uid"].take();
    let reference = json!({"apiVersion": "old.copy.test/v1", "kind": "Bus", "name": "night", "uid": uid});
    plane
        .post(
            "/api/v1/namespaces/default/secrets",
            &json!({"metadata": {"name": "keys", "ownerReferences": [reference]}}),
        )
        .ok();
    let owner = || plane.get("/api/v1/namespaces/default/secrets/keys").ok()["metadata"]["ownerReferences"][0].take();
    let rules = json!([{"crd": crd::name(&old), "copy": {"to": crd::name(&new)}}, {"crd": crd::name(&old), "move": {"from": "spec.wait", "to": "spec.dwell"}}]);

    original["metadata"]["namespace"] = "copy".into();
    plane.create(&old, &original);
    let collision = desk.plan(std::slice::from_ref(&new), rules.clone()).exits(3).findings("rule-failed");
    assert_eq!(collision[0]["count"], 2);
    plane.delete(&crd::object_path(&old, &original)).ok();

    plane.create(&old, &buses::bus(&old, "scrapped", json!({"wait": 4})));
    desk.plan(&[new], rules).exits(0);
    desk.run("apply plan.yaml --yes").exits(4);
    plane.delete(&buses::path(&old, "v1", "scrapped")).ok();
    plane.patch(&buses::path(&old, "v1", "night/status"), &json!({"status": {"depot": "south"}})).ok();
    plane.patch("/apis/new.copy.test/v1/buses/night", &json!({"metadata": {"annotations": {"note": "new"}}})).ok();
    plane.patch(&buses::path(&old, "v1", "night"), &json!({"spec": {"wait": 2}})).ok();
    plane.create(&old, &buses::bus(&old, "late", json!({"wait": 3})));
    desk.run("apply plan.yaml --yes --operator-upgraded").exits(0).says("scrapped: its original has been deleted");
    let copy = plane.get("/apis/new.copy.test/v1/buses/night").ok();
    let kept = [&copy["spec"], &copy["status"], &copy["metadata"]["labels"], &copy["metadata"]["annotations"]["note"]];
    assert_eq!(kept, [&json!({"dwell": 2}), &json!({"depot": "south"}), &json!({"line": "7"}), &json!("new")]);
    assert_eq!(plane.get("/apis/new.copy.test/v1/buses/late").ok()["spec"]["dwell"], 3);
    assert_eq!((&owner()["uid"], &owner()["apiVersion"]), (&copy["metadata"]["uid"], &copy["apiVersion"]));
    assert_eq!(plane.get(&buses::path(&old, "v1", "night")).ok()["spec"], json!({"wait": 2}));
    desk.assert_nothing_left_to_plan();
    desk.rollback().exits(0);
    assert_eq!(owner(), reference);
}

fn expand_then_contract(plane: &ControlPlane) {
    let (group, desk) = ("expand.rules.test", Desk::new(plane, "expand"));
    let old = buses::fleet(plane, &buses::crd(group, &[("v1*", &fields(&["wait"]))]), 3, &["wait"]);
    let path = |name: &str| buses::path(&old, "v1", name);
    let gitops = |spec: Value| {
        plane
            .request("PATCH", &path("synced?fieldManager=gitops"), APPLY_PATCH, Some(&buses::bus(&old, "synced", spec)))
            .ok()
    };
    gitops(json!({"wait": 5}));
    let rules = json!([{"crd": crd::name(&old), "move": {"from": "spec.wait", "to": "spec.dwell"}}]);
    desk.plan(&[buses::crd(group, &[("v1*", &fields(&["dwell"]))])], rules).exits(0);

    desk.run("apply plan.yaml --yes").exits(4);
    assert_eq!(plane.get(&path("bus-000")).ok()["spec"], json!({"wait": 1, "dwell": 1}));
    plane.patch(&path("bus-000"), &json!({"spec": {"wait": 10}})).ok();
    plane.patch(&path("bus-001"), &json!({"spec": {"dwell": 20}})).ok();
    plane.patch(&path("bus-002"), &json!({"spec": {"wait": 30, "dwell": 31}})).ok();
    desk.run("apply plan.yaml --yes --operator-upgraded")
        .exits(1)
        .says("default/bus-002: spec.wait: the old and the new field were both edited");
    plane.patch(&path("bus-002"), &json!({"spec": {"wait": null}})).ok();
    desk.apply("--until transform-2/buses.expand.rules.test").exits(0);
    plane.create(&old, &buses::bus(&old, "straggler", json!({"wait": 40})));
    desk.apply("").exits(0);

    let stored = plane.stored(&old);
    assert_eq!(
        stored.iter().map(|object| object["spec"].clone()).collect::<Vec<_>>(),
        [10, 20, 31, 40, 5].map(|dwell| json!({"dwell": dwell}))
    );
    assert!(stored.iter().all(|object| object["metadata"].get("annotations").is_none()));
    // Its manager owns the moved field, and alone: it can change it without a conflict.
    assert_eq!(buses::managers(&plane.get(&path("synced")).ok()), ["gitops"]);
    assert_eq!(gitops(json!({"dwell": 6}))["spec"], json!({"dwell": 6}));
}

fn across_status(plane: &ControlPlane) {
    let (group, desk) = ("status.rules.test", Desk::new(plane, "status"));
    let old = plane.install(&buses::crd(group, &[("v1*", &fields(&["seats"]))]));
    let mut bus = buses::bus(&old, "night", json!({"seats": 1}));
    bus["status"] = json!({"depot": "north"});
    plane.create(&old, &bus);
    let rules = json!([{"crd": crd::name(&old), "move": {"from": "status.depot", "to": "spec.depot"}}]);
    desk.plan(
        &[buses::crd(group, &[("v1*", &json!({"seats": {"type": "integer"}, "depot": {"type": "string"}}))])],
        rules,
    )
    .exits(0);
    let content =
        || plane.stored(&old).into_iter().map(|object| json!([object["spec"], object["status"]])).next().unwrap();
    desk.apply("").exits(0);
    assert_eq!(content(), json!([{"seats": 1, "depot": "north"}, {}]));
    desk.rollback().exits(0);
    assert_eq!(content(), json!([{"seats": 1}, {"depot": "north"}]));
}

fn drop_without_backup(plane: &ControlPlane) {
    let (group, desk) = ("drop.rules.test", Desk::new(plane, "drop"));
    let old = buses::fleet(plane, &buses::crd(group, &[("v1*", &fields(&["doors"]))]), 1, &["doors"]);
    let rules = json!([{"crd": crd::name(&old), "drop": {"path": "spec.doors"}}]);
    desk.plan(&[buses::crd(group, &[("v1*", &fields(&["seats"]))])], rules).exits(0);
    desk.apply("").exits(0);
    fs::remove_dir_all(desk.backup_folder().unwrap()).unwrap();
    desk.rollback().exits(0);
    assert_eq!(plane.stored(&old)[0]["spec"], json!({"doors": 1}));
    assert_eq!(plane.crd(crd::name(&old))["spec"], old["spec"]);
}

fn unprovable_rollback(plane: &ControlPlane) {
    let (group, desk) = ("unprovable.rules.test", Desk::new(plane, "unprovable"));
    let old = buses::fleet(plane, &buses::crd(group, &[("v1*", &fields(&["seats"]))]), 1, &["seats"]);
    let rules = json!([{"crd": crd::name(&old), "convert": {"path": "spec.seats", "to": "string"}}]);
    desk.plan(&[buses::crd(group, &[("v1*", &json!({"seats": {"type": "string"}}))])], rules).exits(0);
    desk.apply("").exits(0);
    plane.patch(&buses::path(&old, "v1", "bus-000"), &json!({"spec": {"seats": "many"}})).ok();
    let generation = || plane.crd(crd::name(&old))["metadata"]["generation"].take();
    let before = generation();
    desk.rollback().exits(1).says("default/bus-000: field-type-changed at spec.seats");
    assert_eq!(generation(), before);
}
