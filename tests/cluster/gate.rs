//! Typed controllers, users and admission webhooks write the objects while the operator is upgraded.

use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{CRDS, ControlPlane, Release, Test, crd, wait_for};
use crate::support::Desk;
use crate::support::buses::{self, fields};
use crate::support::http::{Server, forward};
use crate::support::operators::{NEW, OLD, Upgrade, initial_values};

const BY_HAND: &str = "plan.yaml --yes --settle 300ms";

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("a_run_resumed_on_another_machine_catches_up_with_typed_operators", unwatched_gate),
        Test::shared("both_fields_are_kept_in_step_while_the_operator_command_runs", watched_gate),
        Test::shared("a_value_that_goes_from_both_fields_stops_the_run", removed_value),
        Test::shared("on_a_terminal_the_run_watches_while_it_waits", on_a_terminal),
        Test::shared("the_rollback_of_a_finished_run_asks_about_a_removed_value", removed_after_the_run),
        Test::private("lost_history_stops_the_run", Release::Current, lost_history),
        Test::shared("an_edit_that_takes_the_place_of_the_last_transform_is_no_loss", edit_in_place_of_transform),
        Test::shared("revisions_that_were_read_through_an_installers_crd_are_not_believed", overwritten_history),
        Test::shared("a_webhook_that_fills_in_the_old_field_does_not_replace_the_value", defaulting_webhook),
        Test::shared("the_rollback_of_an_object_created_and_edited_at_the_gate_keeps_the_edit", created_at_the_gate),
        Test::shared("a_status_that_is_edited_between_two_writes_of_a_transform_keeps_the_edit", between_two_writes),
        Test::shared("the_old_operator_is_stopped_and_the_new_one_started", stopped_operator),
        Test::shared("without_a_gate_the_operator_command_runs_last_and_in_a_rollback_first", no_gate),
        Test::shared("a_preserved_field_is_put_back_before_its_version_goes", preserved_in_departing_version),
        Test::shared("a_value_written_in_its_old_type_under_the_bridge_is_converted", late_old_type),
    ]
}

fn unwatched_gate(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "unwatched", &["edited", "erased"]);
    upgrade.desk.run(&format!("apply {BY_HAND}")).exits(4).says("--stop-operator");
    upgrade.desk.run(&format!("apply {BY_HAND}")).exits(4).says("--operator-upgraded");
    upgrade.reconcile_all(OLD);
    upgrade.create("created");
    upgrade.patch("edited", json!({"spec": {"depot": "north", "stops": [{"name": "market", "wait": 30}]}}));
    upgrade.reconcile_all(NEW);
    assert_eq!(upgrade.stored("erased")["spec"], json!({"stops": [{"name": "harbour"}, {"name": "market"}]}));

    let colleague = Desk::new(plane, "unwatched");
    fs::copy(upgrade.desk.path("plan.yaml"), colleague.path("plan.yaml")).unwrap();
    fs::remove_dir_all(upgrade.desk.backup_folder().unwrap()).unwrap();

    colleague.run(&format!("apply {BY_HAND} --operator-upgraded")).exits(0).says("3 objects had lost moved values");
    let expected =
        [("edited", json!(["north", [30], "i-1"])), ("erased", initial_values()), ("created", initial_values())];
    for (name, values) in &expected {
        let bus = upgrade.stored(name);
        assert_eq!((&NEW.values(&bus), &bus["spec"]["bell"]), (values, &json!("brass")), "{name}");
        assert_eq!(bus["metadata"].get("annotations"), None);
    }

    colleague.run(&format!("rollback {BY_HAND}")).exits(4);
    upgrade.reconcile_all(NEW);
    upgrade.patch("erased", json!({"spec": {"garage": "east"}}));
    upgrade.reconcile_all(OLD);
    colleague.run(&format!("rollback {BY_HAND} --operator-upgraded")).exits(0);
    assert_eq!(OLD.values(&upgrade.stored("erased")), json!(["east", [30, 60], "i-1"]));
    assert_eq!(OLD.values(&upgrade.stored("created")), initial_values());
    assert_eq!(upgrade.stored("created")["spec"]["bell"], "brass");
}

fn watched_gate(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "watched", &["night"]);
    let mut run = upgrade.start_and_hold_at_the_gate("apply");
    let wait_until_both_hold = |name: &str, values: Value| {
        wait_for("both operators to see the values", || {
            let bus = upgrade.stored(name);
            OLD.values(&bus) == values && NEW.values(&bus) == values
        });
    };
    upgrade.reconcile_all(OLD);
    wait_until_both_hold("night", initial_values());
    upgrade.create("created");
    wait_until_both_hold("created", initial_values());
    upgrade.patch("night", json!({"spec": {"garage": "north"}}));
    upgrade.patch("night/status", json!({"status": {"cloudId": "i-2"}}));
    upgrade.reconcile_all(NEW);
    wait_until_both_hold("night", json!(["north", [30, 60], "i-2"]));
    upgrade.open_gate();
    run.finish().exits(0);
    assert_eq!(NEW.values(&upgrade.stored("night")), json!(["north", [30, 60], "i-2"]));
    assert_eq!(upgrade.stored("created")["spec"]["bell"], "brass");
}

fn removed_value(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "removed", &["cleared", "late"]);
    let desk = &upgrade.desk;
    desk.run(&format!("apply {BY_HAND}")).exits(4);
    upgrade.patch("cleared", json!({"spec": {"depot": null, "garage": null}}));
    desk.apply("").exits(1).says("default/cleared: spec.depot: the value has gone from both");
    desk.apply(&format!("--missing-values accept --until install/{}", crd::name(&upgrade.old))).exits(0);

    // A pod of the old operator has outlived the gate.
    upgrade.patch("late", json!({"spec": {"garage": "north"}}));
    OLD.reconcile(plane, &upgrade.path("late"));
    desk.apply("").exits(1).says("1 object could not be changed").says("default/late");
    desk.apply("--missing-values accept --dry-run").exits(0);
    upgrade.patch("cleared", json!({"spec": {"garage": "west"}}));
    desk.apply("--missing-values restore").exits(0);
    assert_eq!(NEW.values(&upgrade.stored("late")), json!(["north", [30, 60], "i-1"]));
    assert_eq!(upgrade.stored("cleared")["spec"]["garage"], "west");
}

fn on_a_terminal(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "terminal", &["night"]);
    upgrade.desk.apply(&format!("--until transform/{}", crd::name(&upgrade.old))).exits(0);
    let command = format!("{} apply plan.yaml", shlex::try_quote(env!("CARGO_BIN_EXE_crdplan")).unwrap());
    // util-linux's script gives the command a terminal, and copies what it shows to a file.
    let mut script = upgrade.desk.program("script");
    script.args(["--quiet", "--return", "--flush", "--command", &command, "screen"]);
    let mut child = script.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut keyboard = child.stdin.take().unwrap();
    let screen = || std::fs::read_to_string(upgrade.desk.path("screen")).unwrap_or_default();
    writeln!(keyboard, "y").unwrap();
    wait_for("the question at the gate", || screen().contains("Is the other version running"));

    upgrade.create("created");
    wait_for("the new field to be added", || NEW.values(&upgrade.stored("created")) == initial_values());
    upgrade.reconcile_all(NEW);
    write!(keyboard, "{}", "y\n".repeat(5)).unwrap();
    assert!(child.wait().unwrap().success(), "{}", screen());
    assert_eq!(NEW.values(&upgrade.stored("created")), initial_values());
}

fn removed_after_the_run(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "afterwards", &["night"]);
    upgrade.desk.apply("").exits(0);
    upgrade.patch("night", json!({"spec": {"garage": null}}));
    upgrade.desk.rollback().exits(1).says("default/night").says("--missing-values");
    upgrade.desk.run("rollback plan.yaml --yes --operator-command true --missing-values restore").exits(0);
    assert_eq!(OLD.values(&upgrade.stored("night")), initial_values());
}

fn lost_history(plane: &mut ControlPlane) {
    let Upgrade { desk, group, old, .. } = {
        let upgrade = Upgrade::planned(plane, "lost", &["erased", "untouched", "late"]);
        let set_bell = |bell: Value| upgrade.patch("late", json!({"spec": {"bell": bell}}));
        set_bell(Value::Null);
        upgrade.desk.run(&format!("apply {BY_HAND}")).exits(4);
        set_bell("tin".into());
        NEW.reconcile(plane, &upgrade.path("late"));
        OLD.reconcile(plane, &upgrade.path("erased"));
        NEW.reconcile(plane, &upgrade.path("erased"));
        upgrade
    };
    plane.compact_etcd();
    plane.restart(Release::Current);
    let upgrade = Upgrade { plane, desk, group, old };
    wait_for("the CRD to be served", || plane.get(&upgrade.path("erased")).is_ok());
    let stopped = upgrade.desk.apply("").exits(1).says("default/erased").says("was not watching");
    stopped.says("default/late: spec.bell").says("set and dropped unseen").says("2 objects");
    upgrade.desk.apply("--missing-values restore").exits(0);
    let bus = upgrade.stored("erased");
    assert_eq!((NEW.values(&bus), &bus["spec"]["bell"]), (initial_values(), &json!("brass")));
}

/// Has the API server call a `mutating` or `validating` webhook for each update of a bus, but not of its status.
fn register_webhook(upgrade: &Upgrade<'_>, kind: &str, webhook: &Server) {
    let rule =
        json!({"apiGroups": [upgrade.group], "apiVersions": ["*"], "resources": ["buses"], "operations": ["UPDATE"]});
    let hook = json!({
        "name": upgrade.group, "rules": [rule], "clientConfig": webhook.client_config(), "timeoutSeconds": 30,
        "admissionReviewVersions": ["v1"], "sideEffects": "None",
    });
    let configuration = json!({"metadata": {"name": upgrade.group}, "webhooks": [hook]});
    upgrade
        .plane
        .post(&format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations"), &configuration)
        .ok();
}

fn defaulting_webhook(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "defaulting", &["night"]);
    // With no preserved field in spec, the new CRD prunes what the webhook fills in.
    upgrade.patch("night", json!({"spec": {"bell": null}}));
    upgrade.desk.run("plan --to new.json --rules rules.json --out plan.yaml").exits(0);
    let webhook = Server::tls(|request| {
        let request = &request.body["request"];
        let mut response = json!({"uid": request["uid"], "allowed": true});
        if request["object"]["spec"].get("depot").is_none() {
            let patch = json!([{"op": "add", "path": "/spec/depot", "value": "standard"}]);
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(patch.to_string()).into();
        }
        (200, json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    });
    register_webhook(&upgrade, "mutating", &webhook);
    let without_depot = json!({"spec": {"depot": null}});
    wait_for("the webhook", || {
        plane.patch(&upgrade.path("night?dryRun=All"), &without_depot).ok()["spec"]["depot"] == "standard"
    });

    upgrade.desk.apply("").exits(0);
    assert_eq!(NEW.values(&upgrade.stored("night")), initial_values());
    upgrade.desk.rollback().exits(0);
    assert_eq!(OLD.values(&upgrade.stored("night")), initial_values());
}

fn created_at_the_gate(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "created", &["night"]);
    upgrade.desk.apply("--until upgrade-operator").exits(0);
    upgrade.create("edited");
    upgrade.patch("edited", json!({"spec": {"garage": "north"}}));
    let undecided = buses::bus(&upgrade.old, "undecided", json!({"depot": "east", "garage": "west", "stops": []}));
    plane.create(&upgrade.old, &undecided);

    let stopped = upgrade.desk.rollback().exits(1).says("undecided: spec.depot: the destination already holds");
    assert!(!stopped.err.contains("default/edited"), "{}", stopped.err);
    assert_eq!(upgrade.stored("undecided")["spec"], undecided["spec"]);
    upgrade.patch("undecided", json!({"spec": {"depot": null}}));
    upgrade.desk.rollback().exits(0);
    assert_eq!(OLD.values(&upgrade.stored("edited")), json!(["north", [30, 60], "i-1"]));
    assert_eq!(upgrade.stored("undecided")["spec"]["depot"], "west");
}

/// A webhook holds up crdplan's write of the object, which follows that of its status, while the operator writes.
fn between_two_writes(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "between", &["night"]);
    let ((arrival_sender, arrival), (go_on, go_on_receiver)) = (mpsc::channel(), mpsc::channel());
    let first_write = Mutex::new(Some((arrival_sender, go_on_receiver)));
    let webhook = Server::tls(move |request| {
        let request = &request.body["request"];
        let is_expanding = request["dryRun"] == false && request["object"]["spec"].get("garage").is_some();
        let held = first_write.lock().unwrap().take_if(|_| is_expanding);
        if let Some((arrival, go_on)) = held {
            arrival.send(()).unwrap();
            go_on.recv().unwrap()
        }
        let is_probe = request["object"]["spec"]["depot"] == "probe";
        let response = json!({"uid": request["uid"], "allowed": !is_probe});
        (200, json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    });
    register_webhook(&upgrade, "validating", &webhook);
    let probe = json!({"spec": {"depot": "probe"}});
    wait_for("the webhook", || !plane.patch(&upgrade.path("night?dryRun=All"), &probe).is_ok());

    let mut run = upgrade.desk.start_apply("");
    wait_for("the write", || arrival.try_recv().is_ok());
    assert_eq!(upgrade.stored("night")["status"], json!({"cloudId": "i-1", "providerId": "i-1"}));
    upgrade.patch("night/status", json!({"status": {"cloudId": "i-2"}}));
    go_on.send(()).unwrap();
    run.finish().exits(0);
    assert_eq!(NEW.values(&upgrade.stored("night")), json!(["south", [30, 60], "i-2"]));
}

/// The object ends with the generation that the two transforms alone would have given it.
fn edit_in_place_of_transform(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "replaced", &["night"]);
    upgrade.desk.run(&format!("apply {BY_HAND}")).exits(4);
    upgrade.patch("night", json!({"spec": {"depot": null, "stops": [{"name": "harbour", "dwell": 30}]}}));
    upgrade.desk.apply("").exits(0).says("1 edited by others");
    assert_eq!(NEW.values(&upgrade.stored("night")), json!(["south", [30], "i-1"]));
}

/// The installer writes its CRD while the transform writes the first bus. That CRD hides the second one's edit.
fn overwritten_history(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "hiding", &["first", "second"]);
    upgrade.desk.run(&format!("apply {BY_HAND}")).exits(4);
    upgrade.patch("second/status", json!({"status": {"cloudId": "i-2", "providerId": null}}));
    upgrade.patch("second/status", json!({"status": {"cloudId": null}}));
    let (upstream, is_due) = (plane.upstream(plane.port()), AtomicBool::new(true));
    let crd_path = format!("{CRDS}/{}", crd::name(&upgrade.old));
    let new_versions = json!({"spec": {"versions": NEW.crd(&upgrade.group)["spec"]["versions"]}});
    let proxy = Server::replying(move |request| {
        let reply = forward(&upstream, &request);
        if request.method == "PUT" && request.path.contains("/first?") && is_due.swap(false, Ordering::SeqCst) {
            upstream.send("PATCH", &crd_path, "application/merge-patch+json", "application/json", &new_versions);
        }
        // The run's own polls of the CRD would otherwise end the transform first, on a busy machine.
        if request.path.starts_with(&crd_path) && request.accept.contains("PartialObjectMetadata") {
            std::thread::sleep(std::time::Duration::from_millis(300));
        }
        reply
    });
    let resume = format!("apply {BY_HAND} --operator-upgraded --concurrency 1 --server {}", proxy.url());
    upgrade.desk.run(&resume).exits(0).says("was overwritten");
    assert_eq!(NEW.values(&upgrade.stored("second")), json!(["south", [30, 60], "i-2"]));
}

/// The test's control plane has no controllers, so the test itself ends the pod.
fn stopped_operator(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "stopped", &["night"]);
    let labels = json!({"app": "operator"});
    let pod_spec = |image: &str| json!({"containers": [{"name": "manager", "image": image}]});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod_spec("operator:1")}});
    let deployment = "/apis/apps/v1/namespaces/stopped/deployments/operator";
    plane
        .post("/apis/apps/v1/namespaces/stopped/deployments", &json!({"metadata": {"name": "operator"}, "spec": spec}))
        .ok();
    plane.post("/api/v1/namespaces/stopped/serviceaccounts", &json!({"metadata": {"name": "default"}}));
    let pod = json!({"metadata": {"name": "operator-1", "labels": labels}, "spec": pod_spec("operator:1")});
    plane.post("/api/v1/namespaces/stopped/pods", &pod).ok();

    upgrade.desk.apply("--stop-operator stopped/misspelt").exits(1).says("there is no Deployment stopped/misspelt");
    assert!(upgrade.desk.backup_folder().is_none(), "a step ran");
    let command = format!("apply {BY_HAND} --stop-operator stopped/operator");
    let mut run = upgrade.desk.start(&command);
    run.until("the pods of stopped/operator");
    assert_eq!(plane.get(deployment).ok()["spec"]["replicas"], 0);
    upgrade.reconcile_all(OLD);
    plane.delete("/api/v1/namespaces/stopped/pods/operator-1").ok();
    run.finish().exits(4);
    assert_eq!(
        NEW.values(&upgrade.stored("night")),
        initial_values(),
        "the new operator would start without its fields"
    );

    upgrade.desk.run(&command).exits(4);
    plane.patch(deployment, &json!({"spec": {"template": {"spec": pod_spec("operator:2")}}})).ok();
    upgrade.desk.run(&command).exits(0);
    let started = plane.get(deployment).ok();
    assert_eq!(started["spec"]["replicas"], 2);
    assert!(!buses::managers(&started).contains(&"crdplan".into()));
}

fn no_gate(plane: &ControlPlane) {
    let (group, desk) = ("nogate.gate.test", Desk::new(plane, "nogate"));
    let old = buses::fleet(plane, &buses::crd(group, &[("v1*", &fields(&["seats"]))]), 1, &["seats"]);
    let planned = desk.plan(&[buses::crd(group, &[("v1*", &fields(&["seats", "ramps"]))])], json!([])).exits(0);
    assert_eq!(planned.steps("action"), ["backup", "install", "verify"]);
    let kubectl = plane.kubectl().get_program().to_str().unwrap().to_owned();
    let script = format!(
        "'{kubectl}' get crd {} -o json | grep -q ramps && echo $CRDPLAN_DIRECTION >> under-the-new-crd",
        crd::name(&old)
    );
    fs::write(desk.path("operator.sh"), script).unwrap();
    let run =
        |command: &str, operator: &str| desk.run(&format!("{command} plan.yaml --yes --operator-command '{operator}'"));

    run("apply", "false").exits(1).says("the operator command failed");
    assert_eq!(desk.run("status plan.yaml -o json").json()["next"], "upgrade-operator");
    desk.run("apply plan.yaml --yes").exits(4);
    run("apply", "sh operator.sh").exits(0);
    run("apply", "sh operator.sh").exits(0);
    // The old operator drops the field that only the new release has.
    plane.patch(&buses::path(&old, "v1", "bus-000"), &json!({"spec": {"ramps": 77}})).ok();
    let update = r#"--type merge -p '{"spec": {"ramps": null}}' --field-manager operator"#;
    fs::write(desk.path("drop.sh"), format!("'{kubectl}' patch {} bus-000 {update}", crd::name(&old))).unwrap();
    run("rollback", "sh operator.sh && sh drop.sh").exits(0);
    let id = desk.run("status plan.yaml -o json").json()["plan"].take();
    assert!(desk.run(&format!("saved {}", id.as_str().unwrap())).exits(0).out.contains(r#""ramps":77"#));
    assert_eq!(fs::read_to_string(desk.path("under-the-new-crd")).unwrap(), "apply\nrollback\n");
    assert_eq!(plane.crd(crd::name(&old))["spec"], old["spec"]);
}

fn preserved_in_departing_version(plane: &ControlPlane) {
    let (group, desk) = ("departing.gate.test", Desk::new(plane, "departing"));
    let old =
        buses::fleet(plane, &buses::crd(group, &[("v1alpha1*", &fields(&["seats", "bell"]))]), 2, &["seats", "bell"]);
    let new = buses::crd(group, &[("v1*", &fields(&["seats"]))]);
    desk.plan(std::slice::from_ref(&new), json!([])).exits(0);
    // With a label, since a typed client has another reason for the write in which it drops a field.
    let set_bell = |number, bell: Value| {
        let patch = json!({"metadata": {"labels": {"bell": bell.to_string()}}, "spec": {"bell": bell}});
        plane.patch(&buses::path(&old, "v1", &buses::name(number)), &patch).ok();
    };
    desk.apply("--until upgrade-operator").exits(0);
    plane.create(&old, &buses::bus(&old, &buses::name(2), json!({"bell": 9})));
    set_bell(0, json!(7));
    set_bell(0, Value::Null);
    set_bell(2, Value::Null);
    desk.apply(&format!("--until install/buses.{group}")).exits(0);
    let bells = || plane.stored(&old).iter().map(|bus| bus["spec"]["bell"].clone()).collect::<Value>();
    assert_eq!(bells(), json!([7, 2, 9]));

    // The server cannot read a revision that is stored in the version that has gone.
    let before_the_migration = old["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap();
    let revisions =
        before_the_migration..plane.objects(&new)[0]["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap();
    let list_at = |revision| {
        plane.get(&format!("/apis/{group}/v1/buses?limit=2&resourceVersionMatch=Exact&resourceVersion={revision}"))
    };
    let refusal = revisions.map(list_at).find(|answer| !answer.is_ok()).unwrap();
    assert!(refusal.message().contains("request to convert CR from an invalid group/version"), "{}", refusal.body);

    set_bell(1, Value::Null);
    desk.apply("").exits(0);
    assert_eq!(bells(), json!([7, 2, 9]));
}

fn late_old_type(plane: &ControlPlane) {
    let (group, desk) = ("belated.gate.test", Desk::new(plane, "late"));
    let old = plane.install(&buses::crd(group, &[("v1*", &json!({"axles": {"type": "string"}}))]));
    plane.create(&old, &buses::bus(&old, "night", json!({"axles": "2"})));
    let rules = json!([{"crd": crd::name(&old), "convert": {"path": "spec.axles", "to": "integer"}}]);
    desk.plan(&[buses::crd(group, &[("v1*", &fields(&["axles"]))])], rules).exits(0);
    desk.apply(&format!("--until install/buses.{group}")).exits(0);
    // As a write does that the server accepts just before it reloads the CRD.
    let mut bus = plane.stored(&old).remove(0);
    bus["spec"]["axles"] = "3".into();
    plane.store(&old, &bus);
    desk.apply("").exits(0);
    assert_eq!(plane.stored(&old)[0]["spec"]["axles"], 3);
}
