//! Custom resources that the chart itself makes.

use serde_json::{Value, json};

use super::release::{NAME, Release};
use crate::harness::{Helm, crd};
use crate::support::Desk;

fn object(definition: &Value, name: &str, spec: Value) -> Value {
    let api_version = format!("{}/v1", definition["spec"]["group"].as_str().unwrap());
    json!({"apiVersion": api_version, "kind": definition["spec"]["names"]["kind"], "metadata": {"name": name}, "spec": spec})
}

fn path(release: &Release<'_>, definition: &Value, name: &str) -> String {
    let (plural, group) = crd::name(definition).split_once('.').unwrap();
    format!("/apis/{group}/v1/namespaces/{}/{plural}/{name}", release.desk.namespace)
}

fn write_rules(release: &Release<'_>, rules: Value) {
    release.desk.write("rules.json", &[json!({"apiVersion": "crdplan/v1", "kind": "Rules", "rules": rules})]);
}

/// The new chart renames one object, and a rule changes the type of a field that the other sets.
pub fn one_rollback_elsewhere_brings_back_what_helm_deleted(release: &Release<'_>) {
    let mut old = release.crd("Bus", &[("v1", &["depot", "driver", "seats"])]);
    old["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    let root = "/spec/versions/0/schema/openAPIV3Schema/properties";
    old.pointer_mut(root).unwrap()["status"] = json!({"type": "object", "properties": {"id": {"type": "string"}}});
    let mut new = old.clone();
    new.pointer_mut(root).unwrap()["spec"]["properties"]["seats"] = json!({"type": "integer"});
    let hook = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "hook", "annotations": {"helm.sh/hook": "pre-rollback"}}});
    release.chart(
        1,
        &[&object(&old, "main", json!({"depot": "south"})), &object(&old, "spare", json!({"seats": "40"})), &hook],
    );
    release
        .chart(2, &[&object(&new, "renamed", json!({"depot": "south"})), &object(&new, "spare", json!({"seats": 40}))]);
    release.add("chart-1/crds", &old);
    release.add("chart-2/crds", &new);
    release.helm(&format!("install {NAME} ./chart-1")).exits(0);
    let main = path(release, &old, "main");
    let edit = json!({"spec": {"driver": "ann", "depot": "north", "seats": "12"}});
    release.plane.patch(&format!("{main}?fieldManager=editor"), &edit).ok();
    release.plane.patch(&format!("{main}/status?fieldManager=operator"), &json!({"status": {"id": "i-123"}})).ok();

    write_rules(release, json!([{"crd": crd::name(&old), "convert": {"path": "spec.seats", "to": "integer"}}]));
    release.write("values.yaml", "size: large\n");
    release.plan(2, "--rules rules.json -f values.yaml --set tier=silver --helm-arg=--no-hooks").exits(0);
    release.apply("--step").exits(0);

    // Another machine has the run's id, and is told what else it needs.
    let plan: Value = serde_yaml::from_str(&std::fs::read_to_string(release.desk.path("plan.yaml")).unwrap()).unwrap();
    let id = &plan["checksum"].as_str().unwrap()[..12];
    let other = Release { desk: Desk::new(release.plane, &release.desk.namespace), ..*release };
    for name in ["chart-2", "values.yaml"] {
        std::fs::rename(release.desk.path(name), other.desk.path(&format!("copy-of-{name}"))).unwrap();
    }
    let apply = format!("apply {id} --yes --settle 200ms");
    other.crdplan(&apply).exits(1).says("--chart, with demo 2.0.0").says("--values, for each of values.yaml");
    other.crdplan(&format!("{apply} --chart ./copy-of-chart-2 --values copy-of-values.yaml")).exits(0);
    assert_eq!(release.operator(), json!({"version": "2.0.0", "tier": "silver", "size": "large"}));
    assert!(!release.plane.get(&main).is_ok());

    other.crdplan(&format!("rollback {id} --yes --settle 200ms")).exits(0);
    let back = release.plane.get(&main).ok();
    assert_eq!((&back["spec"], &back["status"]["id"]), (&edit["spec"], &json!("i-123")));
    assert_eq!(release.plane.get(&path(release, &old, "spare")).ok()["spec"], json!({"seats": "40"}));
    assert_eq!(release.live(&old)["spec"]["versions"], old["spec"]["versions"]);
    assert!(!release.plane.get(&format!("/api/v1/namespaces/{}/configmaps/hook", release.desk.namespace)).is_ok());
}

/// The CRD moves to another group. One object is the chart's, and Git applies the other.
pub fn copies_are_left_to_whoever_made_the_originals(release: &Release<'_>) {
    // The tests share a cluster, in which any CRD of this kind would count as the one that moves.
    let kind = if release.helm == Helm::Three { "Lamp" } else { "Lantern" };
    let old = release.crd(kind, &[("v1", &["colour", "shade"])]);
    let new =
        super::release::string_fields_crd(&format!("new.{}", release.group()), kind, &[("v1", &["colour", "shade"])]);
    for (major, definition, colour) in [(1, &old, "red"), (2, &new, "green")] {
        release.chart(major, &[&object(definition, "porch", json!({"colour": colour}))]);
        release.add(&format!("chart-{major}/crds"), definition);
    }
    release.helm(&format!("install {NAME} ./chart-1")).exits(0);
    assert!(release.plan(2, "").findings("objects-stranded").is_empty());
    let sync = |definition: &Value, spec: Value| {
        let path = format!("{}?fieldManager=git", path(release, definition, "hall"));
        release
            .plane
            .request("PATCH", &path, "application/apply-patch+yaml", Some(&object(definition, "hall", spec)))
            .ok()
    };
    sync(&old, json!({"colour": "white", "shade": "paper"}));

    write_rules(release, json!([{"crd": crd::name(&old), "copy": {"to": crd::name(&new)}}]));
    release.plan(2, "--rules rules.json").exits(0);
    release.apply("").exits(0);
    assert_eq!(release.plane.get(&path(release, &new, "porch")).ok()["spec"]["colour"], "green");
    assert_eq!(release.plane.get(&path(release, &new, "hall")).ok()["spec"]["shade"], "paper");
    assert_eq!(sync(&new, json!({"colour": "blue"}))["spec"], json!({"colour": "blue"}));
}
