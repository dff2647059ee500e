//! Runs that were stopped halfway, in each stored format. Never regenerate their files: they stand for what users have.

use std::fs::{self, File};
use std::path::Path;

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::harness::{ControlPlane, Release, Test, wait_for};
use crate::support::operators::{NEW, OLD};
use crate::support::{Desk, Ran, buses, testdata};

pub fn tests() -> Vec<Test> {
    vec![
        Test::private("a_journal_and_backup_of_format_v1_still_open", Release::Current, |plane| format_v1(plane)),
        Test::shared("a_run_that_0_1_left_at_the_gate_is_finished_and_rolled_back", left_by_first_release),
        Test::private("a_run_with_a_journal_of_format_v2_is_finished", Release::Current, |plane| format_v2(plane)),
        Test::private("a_run_that_was_begun_in_kube_system_is_finished_and_rolled_back", Release::Current, |plane| {
            begun_in_kube_system(plane, &["apply", "rollback"])
        }),
        Test::private("a_run_that_was_begun_in_kube_system_is_rolled_back_from_the_gate", Release::Current, |plane| {
            begun_in_kube_system(plane, &["rollback"])
        }),
    ]
}

fn json_lines(file: &Path) -> Vec<Value> {
    fs::read_to_string(file).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The files stand for a run that was stopped after its bridge.
fn format_v1(plane: &ControlPlane) {
    let (saved, desk) = (testdata("formats/v1"), Desk::new(plane, "formats"));
    plane.load_case(&testdata("every-rule"));
    fs::copy(saved.join("plan.yaml"), desk.path("plan.yaml")).unwrap();
    fs::write(desk.path("bridge.yaml"), desk.run("report plan.yaml --body bridge/buses.example.com").exits(0).out)
        .unwrap();
    plane.install(&plane.read_manifests(&desk.path("bridge.yaml"))[0]);
    let data = json!({"journal.json": fs::read_to_string(saved.join("journal.json")).unwrap()});
    plane
        .post(
            "/api/v1/namespaces/formats/configmaps",
            &json!({"metadata": {"name": "crdplan-7682d1392484"}, "data": data}),
        )
        .ok();
    assert_eq!(desk.run("status plan.yaml -o json").exits(0).json()["next"], "transform/buses.example.com");
    let backup = shlex::try_quote(saved.join("backup").to_str().unwrap()).unwrap().into_owned();
    // The backup is of another cluster's objects.
    desk.apply(&format!("--backup-dir {backup}")).exits(0).says("2 deleted by others");
}

/// The files are what crdplan 0.1 left when it exited at the gate, and what etcd then held.
fn left_by_first_release(plane: &ControlPlane) {
    let saved = testdata("formats/v1-at-the-gate");
    let desk = Desk::new(plane, "first-release");
    fs::copy(saved.join("plan.yaml"), desk.path("plan.yaml")).unwrap();
    let bridge = desk.run("report plan.yaml --body bridge/buses.gate.example.com").exits(0).out;
    fs::write(desk.path("bridge.yaml"), bridge).unwrap();
    let bridge = plane.install(&plane.read_manifests(&desk.path("bridge.yaml"))[0]);
    for object in json_lines(&saved.join("stored.json")) {
        plane.store(&bridge, &object);
    }
    let data = json!({"journal.json": fs::read_to_string(saved.join("journal.json")).unwrap()});
    let journal = json!({"metadata": {"name": "crdplan-16d3c9a86a4f"}, "data": data});
    plane.post("/api/v1/namespaces/first-release/configmaps", &journal).ok();

    let path = |name: &str| buses::path(&bridge, "v1alpha1", name);
    let edit = json!({"spec": {"depot": "north", "stops": [{"name": "market", "wait": 30, "dwell": 60}]}});
    wait_for("the objects to be served", || plane.patch(&path("edited"), &edit).is_ok());
    NEW.reconcile(plane, &path("edited"));
    OLD.reconcile(plane, &path("erased"));
    NEW.reconcile(plane, &path("erased"));
    let expected =
        json!([["north", [30], "i-edited"], ["south", [30, 60], "i-erased"], ["south", [30, 60], "i-untouched"]]);

    let backup = format!("--backup-dir {}", shlex::try_quote(saved.join("backup").to_str().unwrap()).unwrap());
    desk.run(&format!("apply plan.yaml --yes --settle 300ms {backup}")).exits(4);
    desk.run(&format!("apply plan.yaml --yes --settle 300ms {backup} --operator-upgraded")).exits(0);
    let stored = plane.stored(&bridge);
    assert_eq!(stored.iter().map(|bus| NEW.values(bus)).collect::<Value>(), expected);
    assert!(
        stored
            .iter()
            .all(|bus| bus["apiVersion"] == "gate.example.com/v1" && bus["metadata"].get("annotations").is_none())
    );

    desk.run(&format!("rollback plan.yaml --yes --settle 300ms {backup} --operator-command true")).exits(0);
    let stored = plane.stored(&bridge);
    assert_eq!(stored.iter().map(|bus| OLD.values(bus)).collect::<Value>(), expected);
    assert!(
        stored
            .iter()
            .all(|bus| bus["apiVersion"] == "gate.example.com/v1alpha1" && bus["spec"]["conductor"] == "rota-2")
    );
}

/// A run of 44 CRDs at the gate. The first and the last have a renamed field, and are in different parts of the journal.
fn format_v2(plane: &ControlPlane) {
    let desk = Desk::new(plane, "formats");
    let archive = File::open(testdata("formats/v2-in-parts.tar.gz")).unwrap();
    tar::Archive::new(GzDecoder::new(archive)).unpack(desk.path("")).unwrap();
    let bridges = plane.install_all(&json_lines(&desk.path("crds.json")));
    for (bridge, object) in bridges.iter().zip(json_lines(&desk.path("stored.json"))) {
        plane.store(bridge, &object);
    }
    for config_map in json_lines(&desk.path("configmaps.json")) {
        plane.post("/api/v1/namespaces/formats/configmaps", &config_map).ok();
    }
    assert_eq!(desk.run("status plan.yaml -o json").exits(0).json()["next"], "upgrade-operator");

    desk.apply("--backup-dir backup").exits(0);
    assert_eq!(bridges.len(), 44);
    for (position, bridge) in bridges.iter().enumerate() {
        let (group, bus) = (bridge["spec"]["group"].as_str().unwrap(), plane.stored(bridge).remove(0));
        let field = if [0, 43].contains(&position) { "garage" } else { "depot" };
        assert_eq!(bus["apiVersion"], format!("{group}/v1"));
        assert_eq!(bus["spec"], json!({field: group}));
    }
}

/// The files are a run at the gate, with a plan and a journal of format v2 and the annotation `expanded-v2`.
fn begun_in_kube_system(plane: &ControlPlane, commands: &[&str]) {
    let (saved, desk) = (testdata("formats/v2-at-the-gate"), Desk::new(plane, "unused"));
    let bridge = plane.install(&json_lines(&saved.join("crds.json"))[0]);
    for object in json_lines(&saved.join("stored.json")) {
        plane.store(&bridge, &object);
    }
    for config_map in json_lines(&saved.join("configmaps.json")) {
        plane.post("/api/v1/namespaces/kube-system/configmaps", &config_map).ok();
    }
    let edit = json!({"spec": {"depot": "north"}});
    wait_for("the objects to be served", || plane.patch(&buses::path(&bridge, "v1beta1", "edited"), &edit).is_ok());

    // A rollback that is declined has stored the old values, and the next one takes them from the cluster.
    if commands == ["rollback"] {
        let mut declined = desk.command("rollback");
        declined.arg(saved.join("plan.yaml")).arg("--backup-dir").arg(saved.join("backup"));
        Ran::of(declined.env_remove("CRDPLAN_JOURNAL_NAMESPACE")).exits(1).says("--yes");
    }
    for command in commands {
        let mut run = desk.command(&format!("{command} --yes --settle 300ms --operator-command true"));
        run.arg(saved.join("plan.yaml")).arg("--backup-dir").arg(saved.join("backup"));
        Ran::of(run.env_remove("CRDPLAN_JOURNAL_NAMESPACE")).exits(0);
        let spec = |place: &str| match *command {
            "apply" => json!({"garage": place, "size": "large", "bell": "brass"}),
            _ => json!({"depot": place, "size": "big", "bell": "brass", "conductor": "rota-2"}),
        };
        let stored = plane.stored(&bridge);
        assert_eq!(stored.iter().map(|bus| bus["spec"].clone()).collect::<Vec<_>>(), [spec("north"), spec("south")]);
        assert!(stored.iter().all(|bus| bus["metadata"].get("annotations").is_none()));
    }
}
