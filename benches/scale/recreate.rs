//! `recover --recreate` and its `apply` from an etcd snapshot, beside `kubectl create -f` of the same objects.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::Workload;
use crate::harness::{ControlPlane, Release, crd};
use crate::measure::{self, Measured};

/// The largest snapshot has as many objects of another CRD again, each of this size.
const PADDING_BYTES: usize = 30_000;

/// Each contender gets an empty control plane.
pub fn run(workload: &Workload, size: usize) {
    let (folder, definition) = (workload.folder.path(), &workload.old);
    let object = |number| {
        let mut object = Workload::numbered(&workload.samples, number);
        let group = definition["spec"]["group"].as_str().unwrap();
        object["apiVersion"] = format!("{group}/{}", crd::storage_version(definition)).into();
        object
    };
    fs::write(folder.join("objects.json"), (0..size).map(|it| format!("{}\n", object(it))).collect::<String>())
        .unwrap();

    let plane = ControlPlane::start(Release::Current);
    let mut manifest = definition.clone();
    manifest["metadata"] = json!({"name": crd::name(definition), "annotations": definition["metadata"]["annotations"]});
    plane.install(&manifest);
    let kubectl = measure::process(folder, plane.kubectl().args(["create", "-f", "objects.json"]));
    let with_status = (0..size).map(object).filter(|object| !object["status"].is_null()).collect::<Vec<_>>();
    measure::rate(0..with_status.len(), |number| {
        let path = format!("{}/status", crd::object_path(definition, &with_status[number]));
        plane.patch(&path, &json!({"status": with_status[number]["status"]})).ok();
    });
    plane.save_etcd_snapshot(&folder.join("small.db"));
    measure::rate(0..size, |number| {
        let path = format!("{}?fieldManager=operator", crd::object_path(definition, &object(number)));
        plane.patch(&path, &json!({"metadata": {"labels": {"seen": "yes"}}})).ok();
    });
    plane.save_etcd_snapshot(&folder.join("shared.db"));
    pad(&plane, size);
    plane.save_etcd_snapshot(&folder.join("large.db"));
    drop(plane);

    println!(
        "kubectl create -f, {size} objects: {:.1} s, {:.1} s of its own CPU; it restores none of the {} statuses",
        kubectl.seconds,
        kubectl.cpu_seconds,
        with_status.len()
    );
    // An object with several field managers takes one more write.
    for (snapshot, managers) in
        [("small.db", "one manager"), ("shared.db", "two managers"), ("large.db", "two managers")]
    {
        let [plan, apply] = recreate(folder, definition, snapshot, size);
        let seconds = plan.seconds + apply.seconds;
        println!(
            "recover and apply, {managers} to an object, from a snapshot of {} MB: {seconds:.1} s, {:.1} s of their own CPU; {:.2} times as fast; {:.0} MB and {:.0} MB",
            fs::metadata(folder.join(snapshot)).unwrap().len() / 1_000_000,
            plan.cpu_seconds + apply.cpu_seconds,
            kubectl.seconds / seconds,
            plan.megabytes,
            apply.megabytes
        );
    }
}

fn other_crd() -> Value {
    crd::with_schema("padding.example.com", json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}))
}

fn pad(plane: &ControlPlane, objects: usize) {
    let definition = plane.install(&other_crd());
    measure::rate(0..objects, |number| {
        let metadata = json!({"name": format!("thing-{number}"), "namespace": "default"});
        let text = "x".repeat(PADDING_BYTES);
        let thing =
            json!({"apiVersion": "padding.example.com/v1", "kind": "Thing", "metadata": metadata, "text": text});
        plane.store(&definition, &thing);
    });
}

fn recreate(folder: &Path, definition: &Value, snapshot: &str, size: usize) -> [Measured; 2] {
    let plane = ControlPlane::start(Release::Current);
    let stays_deleted = json!({"crd": crd::name(&plane.install(&other_crd())), "accept": {"check": "objects-deleted", "reason": "unused"}});
    let rules = json!({"apiVersion": "crdplan/v1", "kind": "Rules", "rules": [stays_deleted]});
    fs::write(folder.join("rules.json"), rules.to_string()).unwrap();
    let plan =
        format!("recover --backup {snapshot} --recreate {} --rules rules.json --out plan.yaml", crd::name(definition));
    let measured = [plan.as_str(), "apply plan.yaml --yes"]
        .map(|it| measure::process(folder, plane.crdplan().args(it.split(' '))));
    assert_eq!(plane.objects(definition).len(), size);
    measured
}
