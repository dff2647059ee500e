//! Runs that are disturbed. Each test reads etcd to show that nothing is lost and nothing is trimmed early.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, sleep};
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{CRDS, ControlPlane, Release, Test, crd, wait_for};
use crate::support::buses::{self, assert_intact, fields, stored_versions};
use crate::support::http::{Reply, Server, forward};
use crate::support::{Desk, Ran};

const FLEET: usize = 60;
/// Slow enough for a fault to land in the middle of the rewrite.
const SLOWLY: &str = "--qps 25 --concurrency 2";

pub fn tests() -> Vec<Test> {
    vec![
        Test::private("killed_during_each_kind_of_step", Release::Current, |plane| killed_in_each_step(plane)),
        Test::shared("a_dead_holders_lease_is_waited_for", dead_holder),
        Test::shared("ctrl_c_stops_cleanly", interrupted),
        Test::shared("others_edit_create_and_delete_throughout", other_writers),
        Test::shared("storage_is_reverted_for_two_seconds_in_mid_rewrite", reverted_in_mid_rewrite),
        Test::shared("storage_is_reverted_between_rewrite_and_trim", reverted_before_trim),
        Test::private("the_api_server_restarts", Release::Current, restart),
        Test::shared("admission_refuses_some_objects", admission),
        Test::shared("the_backups_disk_is_full", disk_full),
        Test::shared("two_runs_start_at_once", two_runs),
        Test::shared("a_throttled_run_sends_no_more_than_it_has_seats", throttled),
        Test::shared("under_a_rate_limit_busy_objects_are_migrated", busy_objects),
    ]
}

/// A planned move from `v1beta1` to `v1`, with both served.
fn migration(plane: &ControlPlane, name: &str, rules: Value) -> (Desk, Value) {
    let (group, desk, spec) =
        (format!("{name}.faults.test"), Desk::new(plane, name), fields(&["seats", "wait", "dwell", "count"]));
    let old = buses::fleet(plane, &buses::crd(&group, &[("v1beta1*", &spec)]), FLEET, &["seats", "wait"]);
    desk.plan(&[buses::crd(&group, &[("v1beta1", &spec), ("v1*", &spec)])], rules).exits(0);
    (desk, old)
}

#[track_caller]
fn assert_migrated(plane: &ControlPlane, old: &Value) {
    assert_intact(plane, old, FLEET, &["seats"]);
    assert_eq!(stored_versions(plane, old), json!(["v1"]));
}

fn wait_for_some_to_be_rewritten(plane: &ControlPlane, old: &Value) {
    let rewritten =
        || plane.stored(old).iter().filter(|object| object["apiVersion"].as_str().unwrap().ends_with("/v1")).count();
    wait_for("the rewrite to be under way", || rewritten() >= 5);
}

fn set_storage(plane: &ControlPlane, old: &Value, version: &str) {
    let mut versions = plane.crd(crd::name(old))["spec"]["versions"].take();
    versions.as_array_mut().unwrap().iter_mut().for_each(|entry| entry["storage"] = (entry["name"] == version).into());
    plane.patch(&format!("{CRDS}/{}", crd::name(old)), &json!({"spec": {"versions": versions}})).ok();
}

fn killed_in_each_step(plane: &ControlPlane) {
    let (group, desk) = ("killed.faults.test", Desk::new(plane, "killed"));
    let old =
        buses::fleet(plane, &buses::crd(group, &[("v1alpha1*", &fields(&["seats", "wait"]))]), 20, &["seats", "wait"]);
    let rules = json!([{"crd": crd::name(&old), "move": {"from": "spec.wait", "to": "spec.dwell"}}]);
    let steps = desk.plan(&[buses::crd(group, &[("v1*", &fields(&["dwell"]))])], rules).exits(0).steps("id");
    let mut random = fastrand::Rng::with_seed(4);
    for id in &steps {
        let mut run = desk.start_apply(&format!("--qps 60 --until {id}"));
        run.until(&format!("] {id}:"));
        sleep(Duration::from_millis(
            random.u64(30..if id.contains("transform") || id.starts_with("rewrite") { 600 } else { 120 }),
        ));
        drop(run);
        assert_intact(plane, &old, 20, &["seats"]);
        assert_intact(plane, &old, 20, &["wait", "dwell"]);
        // Another test waits for a Lease to run out.
        plane.delete("/apis/coordination.k8s.io/v1/namespaces/killed/leases/crdplan");
    }
    desk.apply("").exits(0);
    assert_intact(plane, &old, 20, &["dwell"]);
    assert_eq!(stored_versions(plane, &old), json!(["v1"]));
    desk.assert_nothing_left_to_plan();
}

fn dead_holder(plane: &ControlPlane) {
    let (desk, old) = migration(plane, "dead", json!([]));
    let run = desk.start_apply(SLOWLY);
    wait_for_some_to_be_rewritten(plane, &old);
    drop(run);
    let colleague = Desk::new(plane, "dead");
    std::fs::copy(desk.path("plan.yaml"), colleague.path("plan.yaml")).unwrap();
    drop(desk);
    colleague.apply("").exits(0).says("The Lease is held by").says("is not on this machine");
    assert_migrated(plane, &old);
}

fn interrupted(plane: &ControlPlane) {
    let (desk, old) = migration(plane, "interrupted", json!([]));
    let mut run = desk.start_apply(SLOWLY);
    wait_for_some_to_be_rewritten(plane, &old);
    Ran::of(Command::new("sh").args(["-c", &format!("kill -INT {}", run.child.id())])).exits(0);
    run.finish().exits(1).says("interrupted").says("To go on: crdplan apply plan.yaml");
    assert_eq!(stored_versions(plane, &old), json!(["v1beta1", "v1"]));
    assert!(!desk.apply("").exits(0).err.contains("Lease"));
    assert_migrated(plane, &old);
}

fn other_writers(plane: &ControlPlane) {
    let rules = json!([{"crd": "buses.others.faults.test", "move": {"from": "spec.wait", "to": "spec.dwell"}}]);
    let ((desk, old), is_over) = (migration(plane, "others", rules), AtomicBool::new(false));
    let (mut counts, mut passing) = (BTreeMap::new(), 0);
    let ran = thread::scope(|scope| {
        scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(7);
            while !is_over.load(Ordering::SeqCst) {
                let name = buses::name(random.usize(..FLEET));
                passing += 1;
                plane.patch(&buses::path(&old, "v1beta1", &name), &json!({"spec": {"count": passing}})).ok();
                counts.insert(name, passing);
                plane.create(&old, &buses::bus(&old, &format!("passing-{passing}"), json!({"seats": 1})));
                plane.delete(&buses::path(&old, "v1beta1", &format!("passing-{}", passing - 3)));
                sleep(Duration::from_millis(20));
            }
        });
        let ran = desk.apply("");
        is_over.store(true, Ordering::SeqCst);
        ran
    });
    ran.exits(0);
    assert_migrated(plane, &old);
    assert_intact(plane, &old, FLEET, &["dwell"]);
    let stored = plane.stored(&old);
    assert_eq!(stored.len(), FLEET + 3, "a deleted object came back");
    for object in stored.iter().filter(|object| counts.contains_key(crd::name(object))) {
        assert_eq!(object["spec"]["count"], counts[crd::name(object)], "another writer's edit was overwritten");
    }
}

fn reverted_in_mid_rewrite(plane: &ControlPlane) {
    let (desk, old) = migration(plane, "reverted", json!([]));
    let mut run = desk.start_apply(SLOWLY);
    wait_for_some_to_be_rewritten(plane, &old);
    set_storage(plane, &old, "v1beta1");
    sleep(Duration::from_secs(2));
    plane.patch(&buses::path(&old, "v1", "bus-000"), &json!({})).ok();
    set_storage(plane, &old, "v1");
    run.finish().exits(0).says("voids it");
    assert_migrated(plane, &old);
}

fn reverted_before_trim(plane: &ControlPlane) {
    let (desk, old) = migration(plane, "late", json!([]));
    desk.apply("--until rewrite/buses.late.faults.test").exits(0);
    set_storage(plane, &old, "v1beta1");
    wait_for("an object to be stored in the old version", || {
        plane.patch(&buses::path(&old, "v1", "bus-000"), &json!({})).ok();
        plane.stored(&old)[0]["apiVersion"] == "late.faults.test/v1beta1"
    });
    desk.apply("").exits(0).says("the storage version is v1beta1, not v1").says("rewriting again");
    assert_migrated(plane, &old);
}

fn restart(plane: &mut ControlPlane) {
    let (desk, old) = migration(plane, "restart", json!([]));
    let mut run = desk.start_apply(&format!("{SLOWLY} --request-timeout 3m"));
    wait_for_some_to_be_rewritten(plane, &old);
    plane.restart(Release::Current);
    run.finish().exits(0);
    assert_migrated(plane, &old);
}

fn admission(plane: &ControlPlane) {
    let ((desk, old), is_strict) = (migration(plane, "admission", json!([])), Arc::new(AtomicBool::new(true)));
    let strictness = is_strict.clone();
    let webhook = Server::tls(move |request| {
        let is_refused = strictness.load(Ordering::SeqCst)
            && ["bus-003", "bus-040"].iter().any(|name| request.body["request"]["name"] == *name);
        let response = json!({"uid": request.body["request"]["uid"], "allowed": !is_refused, "status": {"message": "out of service"}});
        (200, json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    });
    let rule = json!({"apiGroups": ["admission.faults.test"], "apiVersions": ["*"], "resources": ["buses"], "operations": ["UPDATE"]});
    let hook = json!({"name": "depot.faults.test", "rules": [rule], "clientConfig": webhook.client_config(), "admissionReviewVersions": ["v1"], "sideEffects": "None"});
    plane
        .post(
            "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
            &json!({"metadata": {"name": "depot"}, "webhooks": [hook]}),
        )
        .ok();
    wait_for("the webhook", || !plane.patch(&buses::path(&old, "v1beta1", "bus-003"), &json!({})).is_ok());

    desk.run("apply plan.yaml --dry-run").exits(1).says("default/bus-003");
    desk.apply("").exits(1).says("2 objects could not be migrated").says("default/bus-040").says("out of service");
    assert_intact(plane, &old, FLEET, &["seats"]);
    assert_eq!(
        plane.stored(&old).iter().filter(|object| object["apiVersion"] == "admission.faults.test/v1beta1").count(),
        2
    );
    is_strict.store(false, Ordering::SeqCst);
    desk.apply("").exits(0);
    assert_migrated(plane, &old);
}

/// A limit on file size fails a write in the middle as a full disk does, and needs no mount.
fn disk_full(plane: &ControlPlane) {
    let (desk, old) = migration(plane, "full", json!([]));
    let script = "trap '' XFSZ; ulimit -f 16; exec \"$0\" apply plan.yaml --yes";
    Ran::of(desk.program("sh").args(["-c", script, env!("CARGO_BIN_EXE_crdplan")]))
        .exits(1)
        .says("cannot write the backup");
    assert_eq!(std::fs::read_dir(desk.backup_folder().unwrap()).unwrap().count(), 0, "a partial backup was left");
    assert_eq!(plane.crd(crd::name(&old))["spec"], old["spec"]);
    desk.apply("").exits(0);
    assert_migrated(plane, &old);
}

fn two_runs(plane: &ControlPlane) {
    let (desk, old) = migration(plane, "twice", json!([]));
    let mut runs = [desk.start_apply(SLOWLY), desk.start_apply(SLOWLY)];
    let mut ended = runs.each_mut().map(|run| run.finish());
    ended.sort_by_key(|ran| ran.code);
    let [winner, loser] = ended;
    winner.exits(0);
    assert!(!loser.exits(1).says("another run is under way").err.contains("[1/"));
    assert_migrated(plane, &old);
}

/// At ten requests a second, the sixteen writes in flight queue for longer than any object stays unchanged.
fn busy_objects(plane: &ControlPlane) {
    const BUSY: usize = 20;
    let (group, desk, spec) = ("busy.faults.test", Desk::new(plane, "busy"), fields(&["seats"]));
    let old = buses::fleet(plane, &buses::crd(group, &[("v1beta1*", &spec)]), BUSY, &["seats"]);
    desk.plan(&[buses::crd(group, &[("v1beta1", &spec), ("v1*", &spec)])], json!([])).exits(0);
    desk.apply(&format!("--until switch-storage/buses.{group}")).exits(0);
    let mut run = desk.start_apply(&format!("--qps 10 --until rewrite/buses.{group}"));
    for beat in 0.. {
        if run.child.try_wait().unwrap().is_some() {
            break;
        }
        let path = buses::path(&old, "v1beta1", &buses::name(beat % BUSY));
        plane.patch(&format!("{path}/status"), &json!({"status": {"depot": beat.to_string()}})).ok();
        sleep(Duration::from_millis(40));
    }
    run.finish().exits(0).says("20 objects stored as v1");
}

/// The proxy stands for a priority level of two seats that rejects, so that the refusals can be counted.
fn throttled(plane: &ControlPlane) {
    let (desk, old) = migration(plane, "throttled", json!([]));
    let (upstream, in_flight, refused) =
        (plane.upstream(plane.port()), AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let counted = refused.clone();
    let proxy = Server::replying(move |request| {
        if request.method == "GET" || !request.path.contains("/buses/") {
            return forward(&upstream, &request);
        }
        if in_flight.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |count| (count < 2).then_some(count + 1)).is_err()
        {
            counted.fetch_add(1, Ordering::SeqCst);
            return Reply::Json(429, json!({"details": {"retryAfterSeconds": 1}}));
        }
        sleep(Duration::from_millis(20));
        let reply = forward(&upstream, &request);
        in_flight.fetch_sub(1, Ordering::SeqCst);
        reply
    });
    desk.apply(&format!("--server {}", proxy.url())).exits(0);
    assert_migrated(plane, &old);
    // Sixteen writers that come back together would be refused some 400 times.
    let refused = refused.load(Ordering::SeqCst);
    assert!((1..FLEET).contains(&refused), "{refused} refusals");
}
