//! `apply`, `status` and `rollback` when nothing goes wrong, and the guards before them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{APPLY_PATCH, ControlPlane, Release, Test, crd, wait_for};
use crate::support::buses::{self, assert_intact, fields, managers, stored_versions};
use crate::support::{Desk, Ran, testdata};

pub fn tests() -> Vec<Test> {
    let splunk = std::env::var_os("CRDPLAN_CORPUS").map(|corpus| PathBuf::from(corpus).join("splunk-1.0.1-1.0.2pre"));
    let has_corpus = splunk.is_some();
    let real = Test::new("a_real_operators_upgrade_rolls_back_exactly", &[Release::Current], move || {
        there_and_back(&splunk.unwrap())
    });
    vec![
        Test::private("a_whole_run_and_its_rollback", Release::Current, |plane| whole_run(plane)),
        Test::private("a_whole_run_and_its_rollback_on_1_21", Release::LEGACY, |plane| whole_run(plane)),
        Test::new(
            "the_legacy_flag_goes_and_its_values_stay",
            ControlPlane::releases_for_case(&testdata("legacy-flag")),
            legacy_flag,
        ),
        Test::shared("guards_refuse_before_any_write", guards),
        Test::shared("an_object_that_changed_since_planning_stops_the_run", changed_object),
        Test::shared("a_value_written_as_the_crd_goes_in_is_not_lost", late_write),
        Test::shared("the_backup_is_private_checked_and_usable_by_kubectl", backup),
        Test::shared("a_default_that_changes_is_pinned", pinned_default),
        Test::shared("a_field_is_declared_again_where_a_marker_would_freeze", declared_again),
        Test::shared("verify_tells_a_loss_from_an_edit", verify),
        Test::shared("the_dry_run_of_a_rollback_writes_nothing_and_finds_its_obstacle", dry_rollback),
        Test::shared("a_crd_above_the_annotation_limit_is_written", large_crd),
        if has_corpus { real } else { real.ignored("CRDPLAN_CORPUS is not set") },
    ]
}

/// A new storage version, a version that goes, a field that it lacks, two managers, and a built-in dependent.
fn whole_run(plane: &ControlPlane) {
    let (group, desk) = ("whole.apply.test", Desk::new(plane, "whole"));
    let old =
        buses::fleet(plane, &buses::crd(group, &[("v1alpha1*", &fields(&["seats", "doors"]))]), 5, &["seats", "doors"]);
    let first = |version| buses::path(&old, version, "bus-000");
    let labelled = json!({"apiVersion": "whole.apply.test/v1alpha1", "kind": "Bus", "metadata": {"name": "bus-000", "labels": {"line": "7"}}});
    let owner = plane
        .request("PATCH", &format!("{}?fieldManager=gitops", first("v1alpha1")), APPLY_PATCH, Some(&labelled))
        .ok();
    let reference =
        json!({"apiVersion": owner["apiVersion"], "kind": "Bus", "name": "bus-000", "uid": owner["metadata"]["uid"]});
    plane
        .post(
            "/api/v1/namespaces/default/configmaps",
            &json!({"metadata": {"name": "timetable", "ownerReferences": [reference]}}),
        )
        .ok();
    let timetable = || plane.get("/api/v1/namespaces/default/configmaps/timetable").ok();
    let mut new_fields = fields(&["seats", "ramps"]);
    new_fields["decks"] = json!({"type": "integer", "default": 1});

    let report = desk.plan(&[buses::crd(group, &[("v1*", &new_fields)])], json!([])).exits(0);
    let actions = [
        "backup",
        "bridge",
        "upgrade-operator",
        "switch-storage",
        "rewrite",
        "rewrite",
        "trim-stored-versions",
        "install",
        "verify",
    ];
    assert_eq!(report.steps("action")[..actions.len()], actions);
    assert_eq!(report.findings("owner-reference-stale")[0]["examples"][0]["name"], "timetable");
    desk.run("apply plan.yaml --dry-run").exits(0).says("Nothing was changed");
    assert_eq!(
        (plane.crd(crd::name(&old))["spec"].clone(), desk.run("status plan.yaml -o json").json()["state"].clone()),
        (old["spec"].clone(), json!("not-started"))
    );

    desk.run("apply plan.yaml --yes --step").exits(0);
    desk.run("apply plan.yaml --yes").exits(4);
    let status = desk.run("status plan.yaml -o json").exits(0);
    assert_eq!(
        (&status.steps("state")[..4], &status.json()["next"]),
        (&["done", "done", "waiting", "pending"].map(String::from)[..], &json!("upgrade-operator"))
    );
    desk.run("apply plan.yaml --yes").exits(4);
    desk.run("apply plan.yaml --yes --operator-upgraded --until switch-storage/buses.whole.apply.test").exits(0);
    plane.patch(&buses::path(&old, "v1", "bus-004"), &json!({})).ok();
    assert_eq!(
        plane.stored(&old)[4]["apiVersion"],
        "whole.apply.test/v1",
        "the switch returned before the server stored the new version"
    );
    desk.run("apply plan.yaml --yes").exits(0);
    desk.run("apply plan.yaml --yes").exits(0).says("finished");
    assert_intact(plane, &old, 5, &["doors"]);
    assert_eq!(stored_versions(plane, &old), json!(["v1"]));
    assert_eq!(managers(&plane.patch(&first("v1"), &json!({})).ok()), managers(&owner));
    assert_eq!(
        (
            &timetable()["metadata"]["ownerReferences"][0]["apiVersion"],
            managers(&timetable()).contains(&"crdplan".into())
        ),
        (&json!("whole.apply.test/v1"), false)
    );
    desk.assert_nothing_left_to_plan();

    plane.patch(&first("v1"), &json!({"spec": {"seats": 99}})).ok();
    desk.run("rollback plan.yaml").exits(1).says("switch-storage").says("--yes");
    desk.rollback().exits(0);
    assert_eq!(
        (&plane.crd(crd::name(&old))["spec"], stored_versions(plane, &old)),
        (&old["spec"], json!(["v1alpha1"]))
    );
    let specs: Vec<_> = plane.stored(&old).into_iter().map(|mut object| object["spec"].take()).collect();
    assert_eq!(specs[..2], [json!({"seats": 99, "doors": 1}), json!({"seats": 2, "doors": 2})]);
    assert_eq!(timetable()["metadata"]["ownerReferences"][0]["apiVersion"], "whole.apply.test/v1alpha1");
    assert_eq!(desk.run("status plan.yaml -o json").json()["state"], "rolled-back");

    // The same plan runs again, and a value that only the new schema has survives the next rollback.
    desk.apply("").exits(0);
    plane.patch(&first("v1"), &json!({"spec": {"ramps": 2}})).ok();
    desk.rollback().exits(0).says("markers");
    assert_eq!(plane.patch(&first("v1alpha1"), &json!({})).ok()["spec"]["ramps"], 2);
}

fn dry_rollback(plane: &ControlPlane) {
    let (group, desk) = ("dry-rollback.apply.test", Desk::new(plane, "dry-rollback"));
    let (old_fields, mut new_fields) = (fields(&["seats", "doors"]), fields(&["gates"]));
    new_fields["seats"] = json!({"x-kubernetes-int-or-string": true});
    let old = buses::fleet(plane, &buses::crd(group, &[("v1*", &old_fields)]), 3, &["seats", "doors"]);
    let rules = json!([{"crd": crd::name(&old), "move": {"from": "spec.doors", "to": "spec.gates"}}]);
    desk.plan(&[buses::crd(group, &[("v1*", &new_fields)])], rules).exits(0);
    let of_the_run = ["api/v1/namespaces/dry-rollback/configmaps", "api/v1/namespaces/dry-rollback/secrets"];
    let state = || {
        let kept = of_the_run.map(|path| plane.get(&format!("/{path}")).ok()["items"].take());
        json!([plane.crd(crd::name(&old)), plane.stored(&old), kept])
    };
    let try_rollback = || {
        let before = state();
        let ran = desk.run("rollback plan.yaml --dry-run");
        assert_eq!(state(), before);
        ran
    };
    desk.run("apply plan.yaml --yes").exits(4);
    try_rollback().exits(0).says("transform/").says("Nothing was changed");
    desk.apply("").exits(0);
    try_rollback().exits(0).says("the server accepts the CRD");

    let set_seats = |seats: Value| plane.patch(&buses::path(&old, "v1", "bus-001"), &json!({"spec": {"seats": seats}}));
    set_seats("many".into()).ok();
    try_rollback().exits(1).says("default/bus-001");
    set_seats(9.into()).ok();
    desk.rollback().exits(0);
}

fn there_and_back(case: &std::path::Path) {
    let plane = ControlPlane::start(Release::Current);
    let (old, desk) = (plane.load_case(case), Desk::new(&plane, "back"));
    let state = || {
        let objects = |crd| {
            plane
                .objects(crd)
                .into_iter()
                .map(|object| json!([object["apiVersion"], object["spec"], object["status"], managers(&object)]))
                .collect::<Value>()
        };
        old.iter()
            .map(|crd| json!([plane.crd(crd::name(crd))["spec"], stored_versions(&plane, crd), objects(crd)]))
            .collect::<Value>()
    };
    let before = state();
    desk.plan(&plane.read_manifests(&case.join("new.yaml")), json!([])).exits(0);
    desk.apply("").exits(0);
    assert!(state() != before);
    desk.rollback().exits(0);
    assert!(state() == before);
}

fn legacy_flag() {
    let case = testdata("legacy-flag");
    let plane = ControlPlane::start_with_case(&case);
    let (desk, live) = (Desk::new(&plane, "legacy"), || plane.crd("ferries.example.com"));
    let spec = || plane.patch(&buses::path(&live(), "v1", "night"), &json!({})).ok()["spec"].take();
    let mut before = spec();
    let report = desk.plan(&plane.read_manifests(&case.join("new.yaml")), json!([])).exits(0);
    assert_eq!(report.findings("legacy-preserve-unknown-fields")[0]["severity"], "error");
    desk.apply("").exits(0);
    before["decks"] = 1.into();
    assert_eq!((spec(), live()["spec"].get("preserveUnknownFields")), (before.clone(), None));
    desk.assert_nothing_left_to_plan();
    desk.rollback().exits(0).says("cannot be switched on again");
    before.as_object_mut().unwrap().remove("decks");
    assert_eq!(spec(), before);
}

/// Three buses whose `doors` the target drops.
fn planned(plane: &ControlPlane, name: &str) -> (Desk, Value) {
    let (group, desk) = (format!("{name}.apply.test"), Desk::new(plane, name));
    let old = buses::fleet(plane, &buses::crd(&group, &[("v1*", &fields(&["seats", "doors"]))]), 3, &["seats"]);
    desk.plan(&[buses::crd(&group, &[("v1*", &fields(&["seats"]))])], json!([])).exits(0);
    (desk, old)
}

fn guards(plane: &ControlPlane) {
    let (mut desk, old) = planned(plane, "guards");
    desk.run("apply plan.yaml").exits(1).says("no terminal");
    let plan = fs::read_to_string(desk.path("plan.yaml")).unwrap();
    fs::write(desk.path("edited.yaml"), plan.replace("seats", "sets")).unwrap();
    desk.run("apply edited.yaml --yes").exits(1).says("edited.yaml").says("checksum");

    desk.run("snapshot --to new.json --out here.json").exits(0);
    let uid = plane.get("/api/v1/namespaces/kube-system").ok()["metadata"]["uid"].take();
    fs::write(
        desk.path("there.json"),
        fs::read_to_string(desk.path("here.json")).unwrap().replace(uid.as_str().unwrap(), "elsewhere"),
    )
    .unwrap();
    desk.run("plan --to new.json --from there.json --out there.yaml").exits(0);
    desk.run("apply there.yaml --yes").exits(1).says("another cluster");

    desk.write("retyped.json", &[buses::crd("guards.apply.test", &[("v1*", &json!({"seats": {"type": "string"}}))])]);
    desk.run("plan --to retyped.json --out open.yaml").exits(3);
    desk.run("apply open.yaml --yes").exits(1).says("needs a decision");

    desk.kubeconfig = plane.kubeconfig_for(&plane.service_account_token("nobody"));
    desk.apply("").exits(1).says("update customresourcedefinitions").says("list buses").says("create leases");
    desk.kubeconfig = plane.kubeconfig();
    assert_eq!(plane.crd(crd::name(&old))["spec"], old["spec"]);

    plane.install(&buses::crd("guards.apply.test", &[("v1*", &fields(&["seats", "doors", "ramps"]))]));
    desk.apply("").exits(1).says("changed since planning").says("v1 gained spec.ramps");
    assert_eq!(
        (desk.run("status plan.yaml -o json").json()["state"].as_str(), desk.backup_folder()),
        (Some("not-started"), None)
    );
}

fn changed_object(plane: &ControlPlane) {
    let (desk, old) = planned(plane, "changed");
    let path = buses::path(&old, "v1", "bus-001");
    plane.patch(&path, &json!({"spec": {"doors": 4}})).ok();
    desk.run("apply plan.yaml --dry-run").exits(1).says("default/bus-001: would lose spec.doors");
    desk.apply("").exits(1).says("default/bus-001: would lose spec.doors");
    assert_eq!(plane.get(&path).ok()["spec"]["doors"], 4);
    assert_eq!(desk.backup_folder(), None, "the run stops before its first step");
    plane.patch(&path, &json!({"spec": {"doors": null}})).ok();
    desk.apply("").exits(0).says("3 objects as predicted");
}

fn backup(plane: &ControlPlane) {
    let (desk, old) = planned(plane, "backup");
    desk.apply("--step").exits(0);
    let folder = desk.backup_folder().unwrap().join(crd::name(&old));
    let objects = folder.join("objects.json");
    assert_eq!([&folder, &objects].map(|path| path.metadata().unwrap().permissions().mode() & 0o777), [0o700, 0o600]);
    plane.patch(&buses::path(&old, "v1", "bus-000"), &json!({"spec": {"seats": 50}})).ok();
    Ran::of(plane.kubectl().args(["replace", "-f"]).arg(&folder)).exits(0);
    plane.delete(&buses::path(&old, "v1", "bus-002")).ok();
    Ran::of(plane.kubectl().args(["create", "-f"]).arg(&objects));
    assert_intact(plane, &old, 3, &["seats"]);

    fs::write(&objects, fs::read_to_string(&objects).unwrap().replace("\"seats\":1", "\"seats\":7")).unwrap();
    desk.apply("").exits(1).says("objects.json: the backup is damaged");
    assert_eq!(plane.crd(crd::name(&old))["spec"], old["spec"]);
    fs::remove_dir_all(folder).unwrap();
    desk.apply("").exits(0).says("checked against the saved values");
}

fn pinned_default(plane: &ControlPlane) {
    let with_default = |default: Value| {
        buses::crd(
            "pin.apply.test",
            &[("v1*", &json!({"seats": {"type": "integer"}, "decks": {"type": "integer", "default": default}}))],
        )
    };
    let (old, desk) = (buses::fleet(plane, &with_default(Value::Null), 1, &["seats"]), Desk::new(plane, "pin"));
    plane.install(&with_default(1.into()));
    assert_eq!(plane.stored(&old)[0]["spec"].get("decks"), None);
    assert_eq!(
        desk.plan(&[with_default(2.into())], json!([])).exits(0).steps("action"),
        ["backup", "transform", "install", "verify"]
    );
    desk.apply("").exits(0);
    assert_eq!(plane.objects(&old)[0]["spec"]["decks"], 1);
}

fn declared_again(plane: &ControlPlane) {
    let (group, desk) = ("declare.apply.test", Desk::new(plane, "declare"));
    let old = buses::fleet(plane, &buses::crd(group, &[("v1*", &fields(&["doors"]))]), 1, &["doors"]);
    let mut target = buses::crd(group, &[("v1*", &fields(&["seats"]))]);
    let spec = "/spec/versions/0/schema/openAPIV3Schema/properties/spec";
    target.pointer_mut(spec).unwrap()["required"] = json!(["seats"]);
    let label =
        || plane.patch(&buses::path(&old, "v1", "bus-000?dryRun=All"), &json!({"metadata": {"labels": {"a": "b"}}}));
    assert_eq!(
        desk.plan(std::slice::from_ref(&target), json!([])).exits(0).json()["crds"][0]["additions"][0]["kind"],
        "declaration"
    );
    desk.apply("").exits(0);
    assert_eq!(label().ok()["spec"]["doors"], 1);
    desk.assert_nothing_left_to_plan();

    target.pointer_mut(spec).unwrap()["x-kubernetes-preserve-unknown-fields"] = true.into();
    plane.install(&target);
    wait_for("a marker to freeze the object, as the planner foresaw", || label().status == 422);
}

fn verify(plane: &ControlPlane) {
    let (group, desk) = ("verify.apply.test", Desk::new(plane, "verify"));
    let versions = |storage: &Value| buses::crd(group, &[("v1*", storage), ("v1alpha1", &fields(&["doors"]))]);
    let old = buses::fleet(plane, &versions(&fields(&["seats", "doors"])), 3, &["seats"]);
    desk.plan(&[versions(&fields(&["seats", "doors", "ramps"]))], json!([])).exits(0);
    desk.apply("--until install/buses.verify.apply.test").exits(0);
    plane.patch(&buses::path(&old, "v1", "bus-000"), &json!({"spec": {"seats": null}})).ok();
    plane.delete(&buses::path(&old, "v1", "bus-001")).ok();
    // A label through the narrow version erases `seats`, which nobody meant.
    plane.patch(&buses::path(&old, "v1alpha1", "bus-002"), &json!({"metadata": {"labels": {"a": "b"}}})).ok();
    desk.apply("").exits(1).says("1 object lost values").says("default/bus-002: spec.seats");
    let (backup, out_of_reach) = (desk.backup_folder().unwrap(), desk.path("out-of-reach"));
    fs::rename(&backup, &out_of_reach).unwrap();
    desk.apply("").exits(1).says("an earlier run found that objects lack values");
    fs::rename(&out_of_reach, &backup).unwrap();
    plane.patch(&buses::path(&old, "v1", "bus-002"), &json!({"spec": {"seats": 3}})).ok();
    desk.apply("").exits(0).says("1 object as predicted, 1 edited by others, 1 deleted by others");
}

fn large_crd(plane: &ControlPlane) {
    let (desk, old) = planned(plane, "large");
    let target = buses::crd(
        "large.apply.test",
        &[("v1*", &json!({"seats": {"type": "integer", "description": "x".repeat(300_000)}}))],
    );
    assert_eq!(desk.plan(&[target], json!([])).exits(0).findings("crd-too-large").len(), 1);
    Ran::of(plane.kubectl().args(["apply", "-f"]).arg(desk.path("new.json"))).exits(1).says("Too long");
    desk.apply("").exits(0);
    assert!(plane.crd(crd::name(&old)).to_string().len() > 300_000);
}

/// At two requests a second, the write falls after the step has listed the objects, unless the machine is slow.
fn late_write(plane: &ControlPlane) {
    let (desk, old) = planned(plane, "race");
    desk.apply("--step").exits(0);
    let (path, mut run) = (buses::path(&old, "v1", "bus-001"), desk.start_apply("--qps 2"));
    run.until("] install/");
    std::thread::sleep(std::time::Duration::from_millis(1750));
    let was_stored = plane.patch(&path, &json!({"spec": {"doors": 4}})).ok()["spec"]["doors"] == 4;
    let ran = run.finish();
    if was_stored {
        ran.exits(1).says("default/bus-001");
        wait_for("the value to be readable", || plane.get(&path).ok()["spec"]["doors"] == 4);
    } else {
        ran.exits(0);
    }
}
