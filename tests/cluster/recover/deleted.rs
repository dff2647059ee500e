//! A CRD was deleted with all its objects.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::backups::Backup;
use super::named_by;
use crate::harness::{APPLY_PATCH, CRDS, ControlPlane, GarbageCollector, crd, wait_for};
use crate::support::buses::{self, bus, fields};
use crate::support::http::Server;
use crate::support::{Desk, Ran};

const BUSES: usize = 12;
const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";

pub fn reference(owner: &Value) -> Value {
    let (name, uid) = (crd::name(owner), &owner["metadata"]["uid"]);
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid})
}

/// Returns its path.
pub fn config_map(plane: &ControlPlane, name: &str, owner: Value) -> String {
    let config_map = json!({"metadata": {"name": name, "ownerReferences": [owner]}, "data": {"password": "hunter2"}});
    plane.post(CONFIG_MAPS, &config_map).ok();
    format!("{CONFIG_MAPS}/{name}")
}

/// A Deployment with two replicas. Returns the flag that stops it, and what reads its replicas.
pub fn operator<'a>(plane: &'a ControlPlane, desk: &Desk) -> (String, impl Fn() -> Value + use<'a>) {
    let deployments = format!("/apis/apps/v1/namespaces/{}/deployments", desk.namespace);
    let labels = json!({"app": "operator"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template});
    plane.post(&deployments, &json!({"metadata": {"name": "operator"}, "spec": spec})).ok();
    let replicas = move || plane.get(&format!("{deployments}/operator")).ok()["spec"]["replicas"].take();
    (format!("--stop-operator {}/operator", desk.namespace), replicas)
}

fn delete_crd(plane: &ControlPlane, definition: &Value) {
    let path = format!("{CRDS}/{}", crd::name(definition));
    plane.delete(&path).ok();
    wait_for("the CRD to go", || plane.get(&path).status == 404);
}

/// Returns once the garbage collector has deleted a dependent whose owner, of this CRD, does not exist.
pub fn see_it_collect(plane: &ControlPlane, definition: &Value) {
    let mut owner = bus(definition, "nobody", json!({}));
    owner["metadata"]["uid"] = format!("{:x}", fastrand::u64(..)).into();
    let path = config_map(plane, "without-owner", reference(&owner));
    wait_for("the garbage collector", || plane.get(&path).status == 404);
}

/// The objects with each uid replaced by its object's name, and without what else a create sets.
fn comparable(plane: &ControlPlane, crds: &[Value], dependent: &str) -> Value {
    let mut objects: Vec<_> = crds.iter().flat_map(|definition| plane.objects(definition)).collect();
    objects.retain(|object| object["metadata"]["deletionTimestamp"].is_null());
    objects.push(plane.get(dependent).ok());
    let mut text = json!(objects).to_string();
    for object in &objects {
        text = text.replace(object["metadata"]["uid"].as_str().unwrap(), &format!("uid of {}", crd::name(object)));
    }
    let mut objects: Vec<Value> = serde_json::from_str(&text).unwrap();
    for metadata in objects.iter_mut().map(|object| object["metadata"].as_object_mut().unwrap()) {
        metadata.retain(|key, _| !["resourceVersion", "generation", "creationTimestamp"].contains(&key.as_str()));
        let entries = metadata["managedFields"].as_array_mut().unwrap();
        entries.iter_mut().for_each(|entry| entry["time"] = Value::Null);
        entries.sort_by_key(Value::to_string);
    }
    json!(objects)
}

/// A cluster-scoped depot owns the last bus, which owns the first. Two more own each other, and one is being deleted.
fn populate(plane: &ControlPlane, group: &str) -> [Value; 2] {
    let mut depots = buses::crd(group, &[("v1*", &fields(&["bays"]))]);
    depots["metadata"] = json!({"name": format!("depots.{group}"), "labels": {"team": "transit"}});
    depots["spec"]["names"] = json!({"kind": "Depot", "plural": "depots"});
    depots["spec"]["scope"] = json!("Cluster");
    let crds = [buses::crd(group, &[("v1*", &fields(&["seats"]))]), depots];
    plane.install_all(&crds);
    let depot = json!({"apiVersion": format!("{group}/v1"), "kind": "Depot", "metadata": {"name": "north"}, "spec": {"bays": 2}});
    let depot = plane.create(&crds[1], &depot);

    let path = |number| buses::path(&crds[0], "v1", &buses::name(number));
    let apply = |number: usize| {
        let mut manifest = bus(&crds[0], &buses::name(number), json!({"seats": number}));
        manifest["metadata"]["labels"] = json!({"line": "night"});
        manifest["metadata"]["annotations"] = json!({"note": "kept"});
        plane.request("PATCH", &format!("{}?fieldManager=gitops", path(number)), APPLY_PATCH, Some(&manifest)).ok();
        let status = json!({"status": {"depot": format!("bay {number}")}});
        plane.patch(&format!("{}/status?fieldManager=operator", path(number)), &status).ok()
    };
    let fleet: Vec<_> = (0..BUSES).map(apply).collect();
    for (number, owner) in [(BUSES - 1, &depot), (0, &fleet[BUSES - 1]), (1, &fleet[2]), (2, &fleet[1])] {
        let owned = json!({"metadata": {"ownerReferences": [reference(owner)]}});
        plane.patch(&format!("{}?fieldManager=operator", path(number)), &owned).ok();
    }
    plane.patch(&path(3), &json!({"metadata": {"finalizers": ["example.com/scrap"]}})).ok();
    plane.delete(&path(3)).ok();
    crds
}

pub fn recreates_what_was_deleted(plane: &ControlPlane, kind: Backup) {
    let (namespace, group) = (format!("deleted-{}", kind.name()), format!("{}.deleted.test", kind.name()));
    let desk = Desk::new(plane, &namespace);
    let crds = populate(plane, &group);
    let of_depots = crd::name(&crds[1]);
    let fleet = plane.objects(&crds[0]);
    let survivor = config_map(plane, &format!("{namespace}-survivor"), reference(&fleet[0]));
    let collected = config_map(plane, &format!("{namespace}-collected"), reference(&fleet[4]));
    let (stop, replicas) = operator(plane, &desk);
    let (expected, mut crd_managers) = (comparable(plane, &crds, &survivor), buses::managers(&plane.crd(of_depots)));
    // It owns only part of the CRD's status, which is the server's to write.
    crd_managers.retain(|manager| manager != "harness");
    let backup = kind.take(plane, &desk, &crds);

    // A dependent survives where the CRD goes before the garbage collector gets to it.
    plane.patch(&buses::path(&crds[0], "v1", "bus-003"), &json!({"metadata": {"finalizers": null}})).ok();
    crds.iter().for_each(|definition| delete_crd(plane, definition));
    plane.delete(&collected).ok();

    let report = desk.run(&format!("recover --backup {backup}")).exits(3).out;
    assert!(report.contains(&format!("The backup has 2 CRDs and {BUSES} objects that the cluster lacks")), "{report}");
    let advised = report.split_once("next: recover again with --recreate").unwrap().1.split_whitespace().next();
    let recover =
        format!("recover --backup {backup} --recreate {} --format json", advised.unwrap().trim_end_matches('.'));
    let report = desk.run(&format!("{recover} --out plan.yaml")).exits(0);
    assert_eq!(named_by(&report, "values-not-restored"), json!([[null, ["bus-003"]]]));
    let named = if kind == Backup::Own { json!([]) } else { json!([[null, [format!("{namespace}-collected")]]]) };
    assert_eq!(named_by(&report, "dependents-collected"), named);
    assert!(!std::fs::read_to_string(desk.path("plan.yaml")).unwrap().contains("bay 1"));

    // With the CRDs back and no object yet, the garbage collector can tell that the survivor's owner is gone.
    desk.apply("--dry-run").exits(0);
    desk.apply(&format!("--until install/{of_depots} {stop}")).exits(0);
    assert_eq!(replicas(), 0);
    let _collector = GarbageCollector::start(plane);
    see_it_collect(plane, &crds[0]);

    let run = desk.start_apply(&format!("--qps 15 --concurrency 2 {stop}"));
    let is_unfinished = |bus: &Value| bus["status"].is_null();
    wait_for("some buses", || {
        Some(plane.stored(&crds[0])).is_some_and(|it| it.len() > 2 && it.iter().any(is_unfinished))
    });
    drop(run);
    assert!(plane.stored(&crds[0]).len() < BUSES - 1);
    plane.delete(&format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/crdplan")).ok();
    desk.rollback().exits(1).says("finish it with `crdplan apply`");
    desk.run(&format!("apply plan.yaml --yes {stop}")).exits(0);

    see_it_collect(plane, &crds[0]);
    assert_eq!(comparable(plane, &crds, &survivor), expected);
    assert_eq!(replicas(), 2);
    let depots = plane.crd(of_depots);
    assert_eq!(
        (&depots["metadata"]["labels"], buses::managers(&depots)),
        (&crds[1]["metadata"]["labels"], crd_managers)
    );
    assert_eq!(desk.run(&recover).exits(0).steps("id"), [""; 0]);

    // The references work: the depot takes the last bus with it, that one the first, and that one the ConfigMap.
    plane.delete(&format!("/apis/{group}/v1/depots/north")).ok();
    wait_for("the dependents to be collected", || plane.get(&survivor).status == 404);
}

/// The installer has put a newer CRD in the place of the one that it deleted, and has applied one object again.
pub fn recreates_under_another_schema(plane: &ControlPlane) {
    let (desk, group) = (Desk::new(plane, "reinstalled"), "reinstalled.deleted.test");
    let before = ["seats", "bells", "doorCount"];
    let old = buses::fleet(plane, &buses::crd(group, &[("v1beta1*", &fields(&before))]), 4, &before);
    let name = crd::name(&old);
    let keys = config_map(plane, "keys", reference(&plane.objects(&old)[1]));
    let backup = Backup::Velero.take(plane, &desk, std::slice::from_ref(&old));
    let collector = GarbageCollector::start(plane);
    plane.delete(&buses::path(&old, "v1beta1", "bus-001")).ok();
    wait_for("the dependent to be collected", || plane.get(&keys).status == 404);
    delete_crd(plane, &old);
    let mut spec = fields(&["seats", "doorcount"]);
    spec["seats"]["maximum"] = json!(3);
    let new = plane.install(&buses::crd(group, &[("v1*", &spec)]));
    let applied = plane.create(&new, &bus(&new, "bus-000", json!({"seats": 0})));

    let report = desk.run(&format!("recover --backup {backup} --format json")).exits(3);
    assert_eq!(named_by(&report, "objects-deleted"), json!([[null, ["bus-001", "bus-002", "bus-003"]]]));
    let recover = format!("recover --backup {backup} --recreate {name} --format json --out plan.yaml");
    let report = desk.run(&recover).exits(3);
    assert_eq!(named_by(&report, "object-invalid"), json!([["spec.seats", ["bus-003"]]]));
    let suggested =
        ["object-invalid", "field-renamed"].map(|check| report.findings(check)[0]["suggestions"][0].clone());
    let rules = suggested.map(|rule| format!("- {}\n", rule.as_str().unwrap().replace("FILL-IN", "scrapped"))).concat();
    std::fs::write(desk.path("rules.yaml"), format!("apiVersion: crdplan/v1\nkind: Rules\nrules:\n{rules}")).unwrap();

    let recover = format!("{recover} --rules rules.yaml");
    let report = desk.run(&format!("{recover} --namespace default --name bus-001 --export manifests")).exits(0);
    assert_eq!(named_by(&report, "dependents-collected"), json!([[null, ["keys"]]]));
    Ran::of(plane.kubectl().args(["create", "-f"]).arg(desk.path("manifests/dependents.yaml"))).exits(0);
    desk.apply("").exits(0);
    assert_eq!(plane.objects(&new).len(), 2);
    assert!(desk.run(&recover).exits(0).findings("dependents-collected").is_empty());
    desk.apply("").exits(0);
    let specs: Vec<_> = plane.objects(&new).iter().map(|bus| bus["spec"].clone()).collect();
    let whole = |number: u64| json!({"seats": number, "bells": number, "doorcount": number});
    assert_eq!(specs, [json!({"seats": 0}), whole(2), whole(3)]);
    assert_eq!(plane.objects(&new)[0], applied);
    assert_eq!(plane.get(&keys).ok()["data"]["password"], "hunter2");
    drop(collector);
}

/// An object with one manager takes one write, and one more for its status. A webhook drops a value from the first try.
pub fn writes_each_object_as_its_own_managers(plane: &ControlPlane) {
    let desk = Desk::new(plane, "own-managers");
    let definition = buses::crd("managers.deleted.test", &[("v1*", &fields(&["seats"]))]);
    let crds = [buses::fleet(plane, &definition, 4, &["seats"])];
    for name in ["bus-001", "bus-003"] {
        let status = format!("{}/status?fieldManager=operator", buses::path(&crds[0], "v1", name));
        plane.patch(&status, &json!({"status": {"depot": "north"}})).ok();
    }
    let survivor = config_map(plane, "own-managers", reference(&plane.objects(&crds[0])[0]));
    let expected = comparable(plane, &crds, &survivor);
    let backup = Backup::Etcd.take(plane, &desk, &crds);
    delete_crd(plane, &crds[0]);
    desk.run(&format!("recover --backup {backup} --recreate {} --out plan.yaml", crd::name(&crds[0]))).exits(0);
    desk.apply(&format!("--until install/{}", crd::name(&crds[0]))).exits(0);

    let (is_faulty, writes) = (Arc::new(AtomicBool::new(true)), Arc::new(Mutex::new(Vec::new())));
    let (removes, seen) = (is_faulty.clone(), writes.clone());
    let webhook = Server::tls(move |request| {
        let request = &request.body["request"];
        let mut response = json!({"uid": request["uid"], "allowed": true});
        seen.lock().unwrap().push(request["name"].clone());
        if removes.load(Ordering::SeqCst) && request["object"]["spec"]["seats"].as_u64() > Some(2) {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(r#"[{"op": "remove", "path": "/spec/seats"}]"#).into();
        }
        (200, json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    });
    let rule = json!({"apiGroups": ["managers.deleted.test"], "apiVersions": ["*"], "resources": ["*/*"], "operations": ["CREATE", "UPDATE"]});
    let hook = json!({"name": "managers.deleted.test", "rules": [rule], "clientConfig": webhook.client_config(), "admissionReviewVersions": ["v1"], "sideEffects": "None"});
    let configuration = json!({"metadata": {"name": "own-managers"}, "webhooks": [hook]});
    plane.post("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", &configuration).ok();
    let probe = bus(&crds[0], "probe", json!({"seats": 9}));
    let dry_run = format!("{}?dryRun=All", crd::create_path(&crds[0], &probe));
    wait_for("the webhook", || plane.post(&dry_run, &probe).ok()["spec"].get("seats").is_none());

    for _ in 0..2 {
        desk.apply("").exits(1).says("2 objects could not be created").says("the server dropped spec.seats");
    }
    is_faulty.store(false, Ordering::SeqCst);
    desk.apply("").exits(0);
    assert_eq!(comparable(plane, &crds, &survivor), expected);
    let writes_of = |name: &str| writes.lock().unwrap().iter().filter(|it| *it == name).count();
    assert_eq!((writes_of("bus-000"), writes_of("bus-001")), (1, 2));
}

/// The backup lacks the CRD, and has an object in a namespace that is gone.
pub fn exports_and_needs_its_namespaces(plane: &ControlPlane) {
    let desk = Desk::new(plane, "exported");
    let definition =
        buses::fleet(plane, &buses::crd("exported.deleted.test", &[("v1*", &fields(&["seats"]))]), 2, &["seats"]);
    let mut elsewhere = plane.objects(&definition).remove(0);
    elsewhere["metadata"]["namespace"] = json!("closed");
    let another_crd = plane.crd("buses.managers.deleted.test");
    desk.write("dump.json", &[vec![another_crd, elsewhere], plane.objects(&definition)].concat());
    desk.write("crd.json", &[plane.crd(crd::name(&definition))]);
    delete_crd(plane, &definition);
    wait_for("discovery", || plane.get("/apis/exported.deleted.test").status == 404);

    let report = desk.run("recover --backup dump.json --format json").exits(3);
    assert!(
        report.findings("objects-deleted")[0]["remedy"]
            .as_str()
            .unwrap()
            .contains("add the CRD's manifest to --backup")
    );
    let recover = format!("recover --backup dump.json crd.json --recreate {}", crd::name(&definition));
    desk.run(&format!("{recover} --out plan.yaml")).exits(0);
    desk.apply("").exits(1).says("nothing was changed: closed");
    desk.run(&format!("{recover} --namespace default --export manifests")).exits(0);
    let create = |file: &str| Ran::of(plane.kubectl().args(["create", "-f"]).arg(desk.path("manifests").join(file)));
    create("crds.yaml").exits(0);
    wait_for("the CRD", || plane.get(&crd::list_path(&definition, "v1")).is_ok());
    create("objects.yaml").exits(0);
    buses::assert_intact(plane, &definition, 2, &["seats"]);

    plane.post("/api/v1/namespaces", &json!({"metadata": {"name": "closed"}})).ok();
    desk.apply("").exits(0);
    assert_eq!(plane.objects(&definition).len(), 3);
}
