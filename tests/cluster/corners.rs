//! Whole runs in the corners where a value could slip away.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::harness::{ControlPlane, Release, Test, crd, wait_for};
use crate::support::buses::{self, assert_intact, fields};
use crate::support::http::Server;
use crate::support::{Desk, Ran};

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("one_plan_keeps_the_backups_of_two_clusters_apart", &[Release::Current], two_clusters),
        Test::new("a_crd_that_prunes_is_not_written_unwatched", &[Release::Current], unwatched),
        Test::private("a_dependent_is_not_pruned_to_repair_its_owner", Release::Current, |plane| {
            narrow_dependent(plane)
        }),
        Test::shared("a_null_that_a_new_default_would_replace_stays", kept_null),
        Test::shared("a_value_of_an_accepted_wrong_type_keeps_its_content", accepted_type),
        Test::shared("the_deepest_object_that_the_server_takes_is_migrated", deepest_object),
    ]
}

fn two_clusters() {
    let planes = [(); 2].map(|()| ControlPlane::start(Release::Current));
    let with = |field| buses::crd("twins.test", &[("v1*", &fields(&[field]))]);
    let (old, [mut desk, _]) = (with("doors"), planes.each_ref().map(|plane| Desk::new(plane, "twins")));
    desk.write("old.json", std::slice::from_ref(&old));
    desk.plan(&[with("seats")], json!([{"crd": crd::name(&old), "drop": {"path": "spec.doors"}}]));
    desk.run("plan --from old.json --complete-dump --to new.json --rules rules.json --out plan.yaml").exits(0);
    for plane in &planes {
        buses::fleet(plane, &old, 2, &["doors"]);
        desk.kubeconfig = plane.kubeconfig();
        desk.apply("").exits(0);
    }
    desk.kubeconfig = planes[0].kubeconfig();
    desk.rollback().exits(0);
    assert_intact(&planes[0], &old, 2, &["doors"]);
}

/// Some proxies in front of an API server pass everything but watches.
fn unwatched() {
    let plane = Arc::new(ControlPlane::start(Release::Current));
    let with = |names| buses::crd("unwatched.test", &[("v1*", &fields(names))]);
    let (old, desk) = (buses::fleet(&plane, &with(&["seats", "doors"]), 1, &["seats"]), Desk::new(&plane, "unwatched"));
    desk.plan(&[with(&["seats"])], json!([])).exits(0);
    let behind = plane.clone();
    let proxy = Server::plain(move |request| {
        if request.path.contains("watch=true") {
            return (501, Value::Null);
        }
        let body = Some(&request.body).filter(|body| !body.is_null());
        let response = behind.request(&request.method, &request.path, &request.content_type, body);
        (response.status, response.body)
    });
    desk.apply(&format!("--server {}", proxy.url())).exits(1).says("cannot watch buses.unwatched.test");
    assert_eq!(plane.crd(crd::name(&old))["spec"], old["spec"]);
    desk.apply("").exits(0);
}

fn narrow_dependent(plane: &ControlPlane) {
    let (desk, seats) = (Desk::new(plane, "narrow"), fields(&["seats"]));
    let owners = buses::fleet(plane, &buses::crd("owner.test", &[("v1alpha1*", &seats)]), 1, &["seats"]);
    let owner = &plane.objects(&owners)[0];
    let reference =
        json!({"apiVersion": owner["apiVersion"], "kind": "Bus", "name": "bus-000", "uid": owner["metadata"]["uid"]});
    let wide = buses::fleet(plane, &buses::crd("dependent.test", &[("v1beta1*", &fields(&["doors"]))]), 1, &["doors"]);
    plane.patch(&buses::path(&wide, "v1beta1", "bus-000"), &json!({"metadata": {"ownerReferences": [reference]}})).ok();
    plane.install(&buses::crd("dependent.test", &[("v1beta1", &fields(&["doors"])), ("v1*", &seats)]));

    desk.plan(&[buses::crd("owner.test", &[("v1*", &seats)])], json!([])).exits(0);
    desk.apply("").exits(1).says("default/bus-000: a write would prune spec.doors");
    assert_intact(plane, &wide, 1, &["doors"]);
}

/// The plan has to keep the value, which a plain apply afterwards turns into `plainly`.
fn planned_and_plain(
    plane: &ControlPlane,
    name: &str,
    [old, new]: [Value; 2],
    value: Value,
    rules: &[Value],
    plainly: Value,
) {
    let (group, desk) = (format!("{name}.corners.test"), Desk::new(plane, name));
    let [old, new] = [old, new].map(|node| buses::crd(&group, &[("v1*", &json!({"depot": node}))]));
    plane.create(&plane.install(&old), &buses::bus(&old, "night", json!({"depot": value})));
    let path = buses::path(&old, "v1", "night");
    desk.plan(std::slice::from_ref(&new), rules.into()).exits(0);
    desk.run("plan --to new.json --rules rules.json --no-guard --out plan.yaml").exits(0);
    desk.apply("").exits(0);
    assert_eq!(plane.patch(&path, &json!({"metadata": {"labels": {"a": "b"}}})).ok()["spec"], json!({"depot": value}));
    plane.install(&new);
    wait_for("a plain apply to change the value", || plane.get(&path).ok()["spec"]["depot"] == plainly);
}

fn kept_null(plane: &ControlPlane) {
    let nodes = [json!({"type": "integer", "nullable": true}), json!({"type": "integer", "default": 5})];
    planned_and_plain(plane, "null", nodes, Value::Null, &[], json!(5));
}

fn accepted_type(plane: &ControlPlane) {
    let nodes = [json!({"type": "object", "properties": fields(&["bay"])}), json!({"type": "string"})];
    let accept =
        json!({"crd": "buses.type.corners.test", "accept": {"check": "field-type-changed", "reason": "both are read"}});
    planned_and_plain(plane, "type", nodes, json!({"bay": 7}), &[accept], json!({}));
}

/// The harness reads JSON only 128 levels deep, so kubectl handles the object.
fn deepest_object(plane: &ControlPlane) {
    let (group, desk) = ("deep.corners.test", Desk::new(plane, "deep"));
    let open = json!({"route": {"x-kubernetes-preserve-unknown-fields": true}});
    let old = plane.install(&buses::crd(group, &[("v1beta1*", &open)]));
    let nested = |levels: usize| "[".repeat(levels) + &"]".repeat(levels);
    let create = |levels: usize| {
        let bus =
            buses::bus(&old, "deep", json!({"route": "ROUTE"})).to_string().replace("\"ROUTE\"", &nested(levels - 2));
        std::fs::write(desk.path("bus.json"), bus).unwrap();
        let collection = buses::path(&old, "v1beta1", "");
        Ran::of(
            plane
                .kubectl()
                .args(["create", "--raw", collection.trim_end_matches('/'), "-f"])
                .arg(desk.path("bus.json")),
        )
    };
    create(10_001).exits(1).says("exceeded max depth");
    create(10_000).exits(0);
    desk.plan(&[buses::crd(group, &[("v1beta1", &open), ("v1*", &open)])], json!([])).exits(0);
    desk.apply("").exits(0).says("1 object as predicted");
    let read = Ran::of(plane.kubectl().args(["get", "--raw", &buses::path(&old, "v1", "deep")])).exits(0);
    assert!(read.out.contains(&nested(9_998)));
    plane.delete(&format!("{}/{}", crate::harness::CRDS, crd::name(&old))).ok();
}
