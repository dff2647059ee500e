//! Several API servers on one etcd, and the proofs that `status.storedVersions` and a pruning CRD rest on.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::harness::{CRDS, ControlPlane, Release, Test, crd, wait_for};
use crate::support::Desk;
use crate::support::buses::{self, assert_intact, fields, stored_versions};
use crate::support::http::{Reply, Server, forward};

const FLEET: usize = 12;

pub fn tests() -> Vec<Test> {
    vec![
        Test::private("nothing_is_trimmed_while_a_second_server_lags", Release::Current, |plane| lagging(plane)),
        Test::shared("servers_that_cannot_be_seen_get_a_confirming_pass", unseen_servers),
        Test::shared("the_mark_of_a_killed_run_is_removed_by_the_next", |plane| leftover_mark(plane, "apply")),
        Test::shared("the_mark_of_a_killed_run_is_removed_by_a_rollback", |plane| leftover_mark(plane, "rollback")),
        Test::shared("a_crd_that_a_kill_left_preserving_everything_is_changed_back", left_preserving),
        Test::shared("a_rewrite_that_an_earlier_release_recorded_is_no_proof", earlier_release),
        Test::shared("the_watch_survives_a_429_and_a_clean_close_proves_nothing", closed_watch),
        Test::shared("a_write_whose_answer_is_lost_leaves_no_trace", lost_answers),
    ]
}

/// A planned move from `v1beta1` to `v1`, with both served.
fn migration(plane: &ControlPlane, name: &str) -> (Desk, Value) {
    let (group, spec) = (format!("{name}.servers.test"), fields(&["seats"]));
    let desk = Desk::new(plane, &format!("servers-{name}"));
    let old = buses::fleet(plane, &buses::crd(&group, &[("v1beta1*", &spec)]), FLEET, &["seats"]);
    desk.plan(&[buses::crd(&group, &[("v1beta1", &spec), ("v1*", &spec)])], json!([])).exits(0);
    (desk, old)
}

fn is_marked(plane: &ControlPlane, old: &Value) -> bool {
    plane.crd(crd::name(old))["spec"].to_string().contains("additionalPrinterColumns")
}

#[track_caller]
fn assert_stored_versions(plane: &ControlPlane, old: &Value, expected: &[&str]) {
    assert_intact(plane, old, FLEET, &["seats"]);
    assert_eq!(stored_versions(plane, old), json!(expected));
    assert!(!is_marked(plane, old));
}

fn lagging(plane: &ControlPlane) {
    let second = plane.add_server();
    let (mut desk, old) = migration(plane, "lagging");
    desk.kubeconfig = second.balanced_kubeconfig.clone();
    desk.apply("--until bridge/buses.lagging.servers.test").exits(0);

    second.hold_crd_changes();
    desk.apply("--request-timeout 5s").exits(1).says("an API server still has the previous CRD");
    assert_stored_versions(plane, &old, &["v1beta1", "v1"]);

    // This load balancer hides the second server from every question, and sends it only writes of objects.
    let (first_server, second_server) = (plane.upstream(plane.port()), plane.upstream(second.port));
    let balancer = Server::replying(move |request| {
        let is_object_write = request.method == "PATCH" && request.path.contains("/buses/");
        forward(if is_object_write { &second_server } else { &first_server }, &request)
    });
    desk.apply(&format!("--server {}", balancer.url())).exits(1).says("an API server lagged behind the CRD");
    assert_stored_versions(plane, &old, &["v1beta1", "v1"]);

    second.release_crd_changes();
    desk.apply("").exits(0).says("each write proved, on 2 API servers");
    assert_stored_versions(plane, &old, &["v1"]);
}

fn unseen_servers(plane: &ControlPlane) {
    let (desk, old) = migration(plane, "unseen");
    let (upstream, writes) = (plane.upstream(plane.port()), AtomicUsize::new(0));
    let proxy = Server::replying(move |request| {
        if request.path.starts_with("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases?") {
            return Reply::Json(200, json!({"items": [{}, {}, {}]}));
        }
        let is_write = request.method == "PATCH" && request.path.contains("/buses/bus-003");
        if is_write && writes.fetch_add(1, Ordering::SeqCst) == 1 {
            return Reply::Json(400, json!({"message": "not twice"}));
        }
        forward(&upstream, &request)
    });
    let apply = || desk.apply(&format!("--server {}", proxy.url()));
    apply()
        .exits(1)
        .says("only 1 of 3 API servers")
        .says("could not be written once more")
        .says("bus-003: the API server answered with status 400");
    assert_stored_versions(plane, &old, &["v1beta1", "v1"]);
    apply().exits(0).says("so a further pass confirmed it");
    assert_stored_versions(plane, &old, &["v1"]);
}

/// The plan writes no CRD, so only the migration and the rollback themselves can remove the mark.
fn leftover_mark(plane: &ControlPlane, command: &str) {
    let (desk, old) = migration(plane, command);
    let spec = fields(&["seats"]);
    let switched = buses::crd(&format!("{command}.servers.test"), &[("v1beta1", &spec), ("v1*", &spec)]);
    let installed = plane.install(&switched);
    let steps = desk.plan(&[switched], json!([])).exits(0).steps("action");

    let mut run = desk.start_apply("--qps 20");
    run.until("] rewrite/");
    wait_for("the mark", || is_marked(plane, &old));
    drop(run);
    assert!(is_marked(plane, &old));
    plane.delete(&format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/crdplan", desk.namespace));

    assert_eq!(desk.run("plan --to new.json --format json").exits(0).steps("action"), steps);
    desk.run(&format!("{command} plan.yaml --yes --settle 0s")).exits(0);
    assert_intact(plane, &old, FLEET, &["seats"]);
    assert_eq!(plane.crd(crd::name(&old))["spec"], installed["spec"]);
}

/// The CRD has the mark too while its hidden values are read.
fn left_preserving(plane: &ControlPlane) {
    let (desk, old) = migration(plane, "preserving");
    let spec = fields(&["seats"]);
    let switched = buses::crd("preserving.servers.test", &[("v1beta1", &spec), ("v1*", &spec)]);
    let installed = plane.install(&switched);
    desk.plan(&[switched], json!([])).exits(0);
    for command in ["rollback", "apply"] {
        let run = desk.start_apply("--qps 20");
        wait_for("the mark", || is_marked(plane, &old));
        drop(run);
        assert!(plane.crd(crd::name(&old))["spec"].to_string().contains("preserve-unknown-fields"));
        plane.delete("/apis/coordination.k8s.io/v1/namespaces/preserving/leases/crdplan");
        desk.run(&format!("{command} plan.yaml --yes --settle 0s")).exits(0);
        assert_eq!(plane.crd(crd::name(&old))["spec"], installed["spec"], "{command}");
    }
}

fn earlier_release(plane: &ControlPlane) {
    let (desk, old) = migration(plane, "earlier");
    desk.apply("--until rewrite/buses.earlier.servers.test").exits(0);
    let journals = format!("/api/v1/namespaces/{}/configmaps", desk.namespace);
    let mut journal = plane.get(&journals).ok()["items"][0].take();
    let text = journal["data"]["journal.json"].as_str().unwrap();
    journal["data"]["journal.json"] = text.replace("migrationProvedAt", "unknownToThatRelease").into();
    plane.put(&format!("{journals}/{}", crd::name(&journal)), &journal).ok();
    desk.apply("").exits(0).says("the journal has no proof of the rewrite").says("status.storedVersions is [v1]");
    assert_stored_versions(plane, &old, &["v1"]);
}

/// The proxy closes the watch just before the CRD goes in, and a client then sets the field that this CRD prunes.
fn closed_watch(plane: &ControlPlane) {
    let with = |names| buses::crd("closed.servers.test", &[("v1*", &fields(names))]);
    let old = buses::fleet(plane, &with(&["seats", "doors"]), 1, &["seats"]);
    let desk = Desk::new(plane, "servers-closed");
    desk.plan(&[with(&["seats"])], json!([])).exits(0);

    let (upstream, bus) = (plane.upstream(plane.port()), buses::path(&old, "v1", "bus-000"));
    let (watches, open_watch) = (AtomicUsize::new(0), Mutex::new(None));
    let proxy = Server::replying(move |request| {
        if request.path.contains("watch=true") {
            match watches.fetch_add(1, Ordering::SeqCst) {
                ..4 => return Reply::Json(429, json!({"message": "storage is (re)initializing"})),
                4 => {
                    let (events, writer) = io::pipe().unwrap();
                    *open_watch.lock().unwrap() = Some(writer);
                    return Reply::Stream(Box::new(events));
                }
                _ => {}
            }
        }
        let is_crd_write =
            request.method == "PUT" && request.path.starts_with(CRDS) && !request.path.contains("dryRun");
        if is_crd_write && open_watch.lock().unwrap().take().is_some() {
            let doors = json!({"spec": {"doors": 1}});
            assert_eq!(upstream.send("PATCH", &bus, "application/merge-patch+json", "*/*", &doors).status(), 200);
        }
        forward(&upstream, &request)
    });
    desk.apply(&format!("--server {}", proxy.url())).exits(1).says("default/bus-000: would lose spec.doors");
    assert_eq!(plane.objects(&old)[0]["spec"]["doors"], 1);
}

/// Each first create of a CRD and update of an object arrives, and its answer is replaced by a 504.
fn lost_answers(plane: &ControlPlane) {
    let with = |names| buses::crd("lost.servers.test", &[("v1*", &fields(names))]);
    let old = buses::fleet(plane, &with(&["wait"]), 1, &["wait"]);
    let desk = Desk::new(plane, "servers-lost");
    let rules = json!([{"crd": crd::name(&old), "move": {"from": "spec.wait", "to": "spec.dwell"}}]);
    // Of another kind, or it would be taken for the successor of other tests' buses.
    let added = crd::with_schema("lost.servers.test", json!({"type": "object"}));
    desk.plan(&[with(&["dwell"]), added], rules).exits(0);

    let upstream = plane.upstream(plane.port());
    let lost = Arc::new([AtomicBool::new(false), AtomicBool::new(false)]);
    let was_lost = lost.clone();
    let proxy = Server::replying(move |request| {
        let reply = forward(&upstream, &request);
        let was_lost = match request.method.as_str() {
            _ if request.path.contains("dryRun") => return reply,
            "POST" if request.path.starts_with(CRDS) => &was_lost[0],
            "PUT" if request.path.contains("/buses/") => &was_lost[1],
            _ => return reply,
        };
        if was_lost.swap(true, Ordering::SeqCst) { reply } else { Reply::Json(504, Value::Null) }
    });
    desk.apply(&format!("--server {}", proxy.url())).exits(0);
    assert!(lost.iter().all(|was_lost| was_lost.load(Ordering::SeqCst)));
    assert_intact(plane, &old, 1, &["dwell"]);
    let bus = plane.objects(&old).remove(0);
    assert_eq!(buses::managers(&bus), ["harness"]);
    assert!(bus["metadata"]["managedFields"].to_string().contains("f:dwell"), "{bus}");
}
