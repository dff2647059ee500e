//! An installer writes a CRD in the middle of a run, and clients' writes then erase what that CRD does not declare.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::harness::{CRDS, ControlPlane, Test, crd, wait_for};
use crate::support::Desk;
use crate::support::buses::{self, fields};
use crate::support::http::{Server, forward};
use crate::support::operators::{NEW, OLD, Release, Upgrade, initial_values};

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("the_run_puts_its_crd_and_the_erased_values_back", at_each_stage),
        Test::shared("the_crd_is_put_back_while_the_operator_command_runs", during_the_gate),
        Test::shared("a_crd_that_the_plan_does_not_know_is_replaced_only_on_request", unknown_crd),
        Test::shared("a_rollback_uncovers_hidden_values_and_restores_erased_ones", rolled_back),
        Test::shared("an_installers_old_crd_is_not_taken_for_the_rollbacks_own", during_last_write),
        Test::shared("a_rollback_migrates_what_an_installers_crd_has_stored", moved_storage),
        Test::shared("an_installer_that_keeps_overwriting_stops_the_run", keeps_overwriting),
    ]
}

/// Installs a release's CRD, and writes one bus, which loses the fields that this CRD does not declare.
fn overwrite(upgrade: &Upgrade<'_>, definition: &Value, bus: &str) {
    upgrade.plane.install(definition);
    let touched = format!("generation-{}", upgrade.plane.crd(crd::name(definition))["metadata"]["generation"]);
    upgrade.patch(bus, json!({"metadata": {"labels": {"touched": touched}}}));
}

#[track_caller]
fn assert_whole(upgrade: &Upgrade<'_>, release: Release, name: &str, values: Value) {
    let bus = upgrade.stored(name);
    assert_eq!((release.values(&bus), &bus["spec"]["bell"]), (values, &json!("brass")), "{name}");
}

fn at_each_stage(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "stages", &["hidden", "written"]);
    let name = crd::name(&upgrade.old);
    let run_until = |step: &str| upgrade.desk.apply(&format!("--until {step}/{name}")).exits(0);

    run_until("bridge");
    overwrite(&upgrade, &NEW.crd(&upgrade.group), "written");
    assert_eq!(upgrade.stored("written")["spec"].get("depot"), None);
    run_until("transform-2").says("putting this run's CRD back");
    assert_whole(&upgrade, NEW, "written", initial_values());

    run_until("install");
    upgrade.patch("written", json!({"spec": {"garage": "north"}}));
    overwrite(&upgrade, &OLD.crd(&upgrade.group), "written");
    upgrade.create("created");
    upgrade.desk.apply("").exits(0).says("putting this run's CRD back");
    assert_whole(&upgrade, NEW, "written", json!(["north", [30, 60], "i-1"]));
    assert_whole(&upgrade, NEW, "hidden", initial_values());
    assert_whole(&upgrade, NEW, "created", initial_values());
    upgrade.desk.assert_nothing_left_to_plan();
}

fn moved_storage(plane: &ControlPlane) {
    let seats = fields(&["seats"]);
    let with = |versions: &[&str]| {
        buses::crd("strayed.overwritten.test", &versions.iter().map(|name| (*name, &seats)).collect::<Vec<_>>())
    };
    let (desk, old) =
        (Desk::new(plane, "overwritten-strayed"), buses::fleet(plane, &with(&["v1alpha1*"]), 2, &["seats"]));
    desk.plan(&[with(&["v1*"])], json!([])).exits(0);
    desk.apply(&format!("--until bridge/{}", crd::name(&old))).exits(0);
    let bridge = plane.crd(crd::name(&old))["spec"].clone();
    plane.install(&with(&["v1alpha1", "v1*"]));
    plane.patch(&buses::path(&old, "v1", "bus-000"), &json!({"metadata": {"labels": {"touched": "yes"}}})).ok();
    plane.patch(&format!("{CRDS}/{}", crd::name(&old)), &json!({"spec": bridge})).ok();

    desk.rollback().exits(0);
    assert_eq!(buses::stored_versions(plane, &old), json!(["v1alpha1"]));
    buses::assert_intact(plane, &old, 2, &["seats"]);
}

fn during_the_gate(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "during", &["night"]);
    let mut run = upgrade.start_and_hold_at_the_gate("apply");
    let bridge = plane.crd(crd::name(&upgrade.old));
    plane.apply_crd(&NEW.crd(&upgrade.group)).ok();
    upgrade.reconcile_all(NEW);
    wait_for("the bridge to be back", || plane.crd(crd::name(&upgrade.old))["spec"] == bridge["spec"]);
    upgrade.open_gate();
    run.finish().exits(0);
    assert_whole(&upgrade, NEW, "night", initial_values());
}

fn unknown_crd(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "unknown", &["night"]);
    upgrade.desk.run("apply plan.yaml --yes").exits(4);
    let third_release = Release { spec: "yard", ..NEW }.crd(&upgrade.group);
    overwrite(&upgrade, &third_release, "night");
    upgrade.desk.apply("").exits(1).says("v1 lost spec.garage").says("--restore-crds").says("Do not plan again");
    upgrade.desk.apply("--restore-crds").exits(0);
    assert_whole(&upgrade, NEW, "night", initial_values());
}

fn rolled_back(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "uncovered", &["hidden", "written"]);
    upgrade.desk.apply("").exits(0);
    upgrade.patch("hidden", json!({"spec": {"garage": "north"}}));
    NEW.reconcile(plane, &upgrade.path("written"));
    overwrite(&upgrade, &OLD.crd(&upgrade.group), "written");
    assert_eq!(upgrade.stored("written")["spec"], json!({"stops": [{"name": "harbour"}, {"name": "market"}]}));
    upgrade.desk.rollback().exits(0);
    assert_whole(&upgrade, OLD, "hidden", json!(["north", [30, 60], "i-1"]));
    assert_whole(&upgrade, OLD, "written", initial_values());
    assert_eq!(plane.crd(crd::name(&upgrade.old))["spec"], upgrade.old["spec"]);
}

/// The rollback's own CRD has a marker for the value that only the new release declares.
fn during_last_write(plane: &ControlPlane) {
    let (group, desk) = ("last.overwritten.test", Desk::new(plane, "last-write"));
    let old = buses::fleet(plane, &buses::crd(group, &[("v1*", &fields(&["seats"]))]), 1, &["seats"]);
    desk.plan(&[buses::crd(group, &[("v1*", &fields(&["seats", "ramps"]))])], json!([])).exits(0);
    desk.apply("").exits(0);
    let bus = buses::path(&old, "v1", "bus-000");
    plane.patch(&bus, &json!({"spec": {"ramps": 2}})).ok();
    let (upstream, is_due) = (plane.upstream(plane.port()), AtomicBool::new(true));
    let (crd_path, old_spec) = (format!("{CRDS}/{}", crd::name(&old)), json!({"spec": old["spec"]}));
    let proxy = Server::replying(move |request| {
        let spec = &request.body["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        let is_last_write = spec["x-kubernetes-preserve-unknown-fields"] == true && !request.path.contains("dryRun");
        if is_last_write && is_due.swap(false, Ordering::SeqCst) {
            upstream.send("PATCH", &crd_path, "application/merge-patch+json", "application/json", &old_spec);
        }
        forward(&upstream, &request)
    });
    desk.run(&format!("rollback plan.yaml --yes --operator-command true --server {}", proxy.url()))
        .exits(0)
        .says("was overwritten");
    assert_eq!(plane.get(&bus).ok()["spec"]["ramps"], 2);
}

fn keeps_overwriting(plane: &ControlPlane) {
    let upgrade = Upgrade::planned(plane, "healing", &["night"]);
    let mut run = upgrade.start_and_hold_at_the_gate("apply");
    let name = crd::name(&upgrade.old);
    let bridge = plane.crd(name);
    for _ in 0..5 {
        plane.apply_crd(&OLD.crd(&upgrade.group)).ok();
        run.until("putting this run's CRD back");
        wait_for("the bridge to be back", || plane.crd(name)["spec"] == bridge["spec"]);
    }
    plane.apply_crd(&OLD.crd(&upgrade.group)).ok();
    upgrade.open_gate();
    run.finish().exits(1).says("something keeps overwriting");
    upgrade.desk.apply("").exits(0);
    assert_whole(&upgrade, NEW, "night", initial_values());
}
