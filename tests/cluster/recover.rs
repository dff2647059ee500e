//! `recover`, and planning from etcd snapshots that `etcdctl snapshot save` took of a running cluster.

mod backups;
mod deleted;
mod unreadable;

use serde_json::{Value, json};

use self::backups::Backup;
use crate::harness::{ControlPlane, GarbageCollector, Release, Test, crd, wait_for};
use crate::support::buses::{self, bus, fields};
use crate::support::{Desk, Ran};

pub fn tests() -> Vec<Test> {
    // `recover` looks at every CRD of a cluster, so its scenarios share a control plane that no other test uses.
    vec![
        Test::private("recovers_hidden_and_erased_values", Release::Current, |plane| {
            brings_back_every_spec_that_a_stub_schema_took(plane);
            restores_only_what_a_schema_pruned(plane);
            uncovers_without_a_backup(plane);
            resumes_a_killed_restore_from_a_velero_backup(plane);
        }),
        Test::private("recreates_a_deleted_crd_and_its_objects", Release::Current, |plane| {
            Backup::ALL.into_iter().for_each(|kind| deleted::recreates_what_was_deleted(plane, kind));
            deleted::recreates_under_another_schema(plane);
            deleted::writes_each_object_as_its_own_managers(plane);
            deleted::exports_and_needs_its_namespaces(plane);
        })
        .needing(GarbageCollector::find_program),
        Test::private("cures_a_kind_whose_stored_version_was_removed", Release::Current, |plane| {
            unreadable::cures_a_missing_version(plane);
        })
        .needing(GarbageCollector::find_program),
        Test::private("cures_a_kind_with_no_backup_or_by_a_release", Release::Current, |plane| {
            unreadable::an_audit_finds_the_further_versions_as_it_runs(plane);
            unreadable::a_release_cures_it(plane);
            unreadable::the_run_stops_for_objects_that_need_a_rule(plane);
            unreadable::needs_a_webhook_that_knows_the_version(plane);
            unreadable::does_without_a_webhook_that_is_gone(plane);
        }),
        Test::shared("an_etcd_snapshot_gives_the_plan_that_the_cluster_gives", plans_from_etcd_as_from_the_cluster),
    ]
}

fn label(plane: &ControlPlane, definition: &Value, version: &str, name: &str) {
    plane.patch(&buses::path(definition, version, name), &json!({"metadata": {"labels": {"seen": "yes"}}})).ok();
}

/// The `spec` of each object as etcd holds it, by name.
fn stored_specs(plane: &ControlPlane, definition: &Value) -> Value {
    plane.stored(definition).iter().map(|object| (crd::name(object), object["spec"].clone())).collect()
}

/// The path and the objects of each finding of a check.
fn named_by(report: &Ran, check: &str) -> Value {
    let names = |finding: &Value| -> Value {
        finding["examples"].as_array().unwrap().iter().map(|it| it["name"].clone()).collect()
    };
    report.findings(check).iter().map(|finding| json!([finding["path"], names(finding)])).collect()
}

#[track_caller]
fn assert_nothing_left_to_recover(desk: &Desk, arguments: &str) {
    let again = desk.run(&format!("recover {arguments} --format json")).exits(0);
    assert_eq!(again.steps("id"), [""; 0]);
}

/// A release moves storage to v2 and cuts v1 down to a stub, so that objects stored as v1 read back without a spec.
fn brings_back_every_spec_that_a_stub_schema_took(plane: &ControlPlane) {
    let desk = Desk::new(plane, "recover-stub");
    let all = fields(&["seats", "doors"]);
    let old = buses::fleet(plane, &buses::crd("stub.example.com", &[("v1*", &all)]), 4, &["seats", "doors"]);
    let mut expected = stored_specs(plane, &old);
    plane.save_etcd_snapshot(&desk.path("etcd.db"));

    let mut new = buses::crd("stub.example.com", &[("v1", &all), ("v2*", &all)]);
    new["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = json!({"type": "object"});
    plane.install(&new);
    label(plane, &new, "v2", "bus-000");
    plane.patch(&buses::path(&new, "v2", "bus-001"), &json!({"spec": {"seats": 99}})).ok();
    expected["bus-001"]["seats"] = json!(99);
    assert_eq!(stored_specs(plane, &new)["bus-000"], json!(null));

    let report = desk.run("recover --backup etcd.db --out plan.yaml --format json").exits(0);
    assert_eq!(named_by(&report, "values-lost"), json!([["spec", ["bus-000"]], ["spec.doors", ["bus-001"]]]));
    assert_eq!(named_by(&report, "values-hidden"), json!([["spec", ["bus-002", "bus-003"]]]));

    // Between planning and the run, one more object is erased, and a client sets a value that the plan would restore.
    label(plane, &new, "v2", "bus-002");
    plane.patch(&buses::path(&new, "v2", "bus-000"), &json!({"spec": {"doors": 7}})).ok();
    expected["bus-000"]["doors"] = json!(7);
    std::fs::rename(desk.path("etcd.db"), desk.path("moved.db")).unwrap();
    desk.apply("").exits(1).says("--restore-from");
    assert_eq!(plane.crd(crd::name(&new))["metadata"]["generation"], 2);
    desk.apply("--restore-from moved.db").exits(0);

    assert_eq!(stored_specs(plane, &new), expected);
    let shown: Value = plane.objects(&new).iter().map(|object| (crd::name(object), object["spec"].clone())).collect();
    assert_eq!(shown, expected);
    assert_nothing_left_to_recover(&desk, "--backup moved.db");
}

fn restores_only_what_a_schema_pruned(plane: &ControlPlane) {
    let desk = Desk::new(plane, "recover-rules");
    let before = ["seats", "doors", "conductors", "ashtrays", "bells"];
    let old = buses::fleet(plane, &buses::crd("rules.example.com", &[("v1*", &fields(&before))]), 5, &before);
    desk.write("dump.json", &plane.objects(&old));
    let new = plane.install(&buses::crd("rules.example.com", &[("v1*", &fields(&["seats", "doors", "crew"]))]));
    let path = |name| buses::path(&new, "v1", name);
    plane.patch(&path("bus-001"), &json!({"spec": {"doors": null}})).ok();
    plane.patch(&path("bus-002"), &json!({"spec": {"crew": 40}})).ok();
    for name in ["bus-003", "bus-004"] {
        plane.delete(&path(name)).ok();
    }
    plane.create(&new, &bus(&new, "bus-004", json!({"seats": 1})));
    let rules = json!([
        {"crd": crd::name(&new), "move": {"from": "spec.conductors", "to": "spec.crew"}},
        {"crd": crd::name(&new), "drop": {"path": "spec.ashtrays"}},
    ]);
    desk.write("rules.json", &[json!({"apiVersion": "crdplan/v1", "kind": "Rules", "rules": rules})]);

    let arguments = "--backup dump.json --rules rules.json";
    let report = desk.run(&format!("recover {arguments} --out plan.yaml --format json")).exits(0);
    assert_eq!(
        named_by(&report, "values-lost"),
        json!([["spec.bells", ["bus-001", "bus-002"]], ["spec.conductors", ["bus-001"]]])
    );
    let left_out = json!([[null, ["bus-004"]], [null, ["bus-003"]], ["spec.doors", ["bus-001"]]]);
    assert_eq!(named_by(&report, "values-not-restored"), left_out);

    desk.write("other.json", &plane.objects(&new));
    desk.apply("--restore-from other.json").exits(1).says("not those that the plan was made from");
    desk.apply("").exits(0);
    let expected = json!({
        "bus-000": {"seats": 1, "doors": 1, "crew": 1, "bells": 1},
        "bus-001": {"seats": 2, "crew": 2, "bells": 2},
        "bus-002": {"seats": 3, "doors": 3, "crew": 40, "bells": 3},
        "bus-004": {"seats": 1},
    });
    assert_eq!(stored_specs(plane, &new), expected);
    assert_nothing_left_to_recover(&desk, arguments);
}

fn uncovers_without_a_backup(plane: &ControlPlane) {
    let desk = Desk::new(plane, "recover-hidden");
    let before = ["seats", "bells"];
    let old = buses::fleet(plane, &buses::crd("hidden.example.com", &[("v1*", &fields(&before))]), 2, &before);
    let expected = stored_specs(plane, &old);
    let new = plane.install(&buses::crd("hidden.example.com", &[("v1*", &fields(&["seats"]))]));

    let report = desk.run("recover --no-guard --out plan.yaml --format json").exits(0);
    assert_eq!(named_by(&report, "values-hidden"), json!([["spec.bells", ["bus-000", "bus-001"]]]));
    desk.apply("").exits(0);
    label(plane, &new, "v1", "bus-000");
    assert_eq!(stored_specs(plane, &new), expected);

    // The backup that this run took serves as one for the next accident.
    let mut without_marker = plane.crd(crd::name(&new));
    without_marker["spec"] = new["spec"].clone();
    plane.install(&without_marker);
    label(plane, &new, "v1", "bus-001");
    assert_eq!(stored_specs(plane, &new)["bus-001"], json!({"seats": 2}));
    let backup = desk.backup_folder().unwrap();
    desk.run(&format!("recover --backup {} --out plan.yaml", backup.file_name().unwrap().display())).exits(0);
    desk.apply("").exits(0);
    assert_eq!(stored_specs(plane, &new), expected);
    desk.rollback().exits(0);
    assert_eq!(stored_specs(plane, &new), expected);
}

fn resumes_a_killed_restore_from_a_velero_backup(plane: &ControlPlane) {
    const BUSES: usize = 30;
    let desk = Desk::new(plane, "recover-velero");
    let before = ["seats", "bells"];
    let old = buses::fleet(plane, &buses::crd("velero.example.com", &[("v1*", &fields(&before))]), BUSES, &before);
    let expected = stored_specs(plane, &old);
    let resource = crd::name(&old);
    Backup::Velero.take(plane, &desk, std::slice::from_ref(&old));

    let new = plane.install(&buses::crd("velero.example.com", &[("v1*", &fields(&["seats"]))]));
    for number in 0..BUSES {
        label(plane, &new, "v1", &buses::name(number));
    }
    let with_bells = || plane.stored(&new).iter().filter(|bus| bus["spec"].get("bells").is_some()).count();
    assert_eq!(with_bells(), 0);

    desk.run("recover --backup nightly.tar.gz --out plan.yaml").exits(0);
    desk.apply(&format!("--until bridge/{resource}")).exits(0);
    let run = desk.start_apply("--qps 10 --concurrency 1");
    wait_for("a value to be restored", || with_bells() > 0);
    drop(run);
    assert!(with_bells() < BUSES);
    plane.delete("/apis/coordination.k8s.io/v1/namespaces/recover-velero/leases/crdplan").ok();
    desk.apply("").exits(0);
    assert_eq!(stored_specs(plane, &new), expected);
    assert_nothing_left_to_recover(&desk, "--backup nightly.tar.gz");
}

fn plans_from_etcd_as_from_the_cluster(plane: &ControlPlane) {
    let desk = Desk::new(plane, "from-etcd");
    let group = "from-etcd.example.com";
    let (wide, narrow) = (fields(&["seats", "bells"]), fields(&["seats"]));
    let old = buses::fleet(plane, &buses::crd(group, &[("v1*", &wide)]), 3, &["seats", "bells"]);
    let owner = plane.objects(&old).remove(0);
    let reference =
        json!({"apiVersion": owner["apiVersion"], "kind": "Bus", "name": "bus-000", "uid": owner["metadata"]["uid"]});
    let metadata = json!({"name": "keys", "ownerReferences": [reference]});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": "hunter2"}});
    plane.post("/api/v1/namespaces/from-etcd/secrets", &secret).ok();
    plane.delete(&buses::path(&old, "v1", "bus-002")).ok();
    let installed = plane.install(&buses::crd(group, &[("v1", &wide), ("v2*", &narrow)]));
    plane.create(&installed, &bus(&installed, "later", json!({"seats": 1})));
    plane.save_etcd_snapshot(&desk.path("etcd.db"));

    let live = desk.plan(&[buses::crd(group, &[("v2*", &narrow)])], json!([])).exits(0);
    let saved = desk.run("plan --from etcd.db --to new.json --show-values --out plan.yaml --format json").exits(0);
    assert_eq!(saved.steps("id"), live.steps("id"));
    assert_eq!(saved.json()["crds"][0]["uid"], installed["metadata"]["uid"]);
    assert_eq!(named_by(&saved, "field-pruned"), json!([["spec.bells", ["bus-000", "bus-001"]]]));
    assert_eq!(named_by(&saved, "owner-reference-stale"), json!([[null, ["keys"]]]));
    let plan = std::fs::read_to_string(desk.path("plan.yaml")).unwrap();
    let cluster = plane.get("/api/v1/namespaces/kube-system").ok()["metadata"]["uid"].take();
    assert!(plan.contains(cluster.as_str().unwrap()) && !plan.contains("hunter2"));
    desk.apply("").exits(0);
    desk.assert_nothing_left_to_plan();
}
