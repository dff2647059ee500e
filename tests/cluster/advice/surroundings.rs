//! Stops that are about the cluster around the CRD, or about where the run is kept.

use serde_json::json;

use super::{assert_stored_as, planned};
use crate::harness::{CRDS, ControlPlane, crd, wait_for};
use crate::support::buses::{self, assert_intact, fields};
use crate::support::http::{conversion_webhook, with_webhook};
use crate::support::{Desk, Ran, add_aggregated_api_that_is_down};

pub fn journal_elsewhere(plane: &ControlPlane) {
    let (desk, old, with_version) = planned(plane, "elsewhere");
    let quota = json!({"metadata": {"name": "none"}, "spec": {"hard": {"configmaps": "0"}}});
    let quotas = format!("/api/v1/namespaces/{}/resourcequotas", desk.namespace);
    plane.post(&quotas, &quota).ok();
    let full = json!({"status": {"hard": {"configmaps": "0"}, "used": {"configmaps": "0"}}});
    plane.patch(&format!("{quotas}/none/status"), &full).ok();
    let probe = format!("/api/v1/namespaces/{}/configmaps?dryRun=All", desk.namespace);
    wait_for("the quota", || !plane.post(&probe, &json!({"metadata": {"name": "probe"}})).is_ok());
    desk.apply("").exits(1).says("give another with --journal-namespace");
    desk.apply("--journal-namespace advice-open").exits(0);

    let id = desk.run("status plan.yaml -o json").json()["plan"].as_str().unwrap().to_owned();
    let mut copy = plane.get(&format!("/api/v1/namespaces/advice-open/configmaps/crdplan-{id}")).ok();
    copy["metadata"] = json!({"name": crd::name(&copy), "labels": copy["metadata"]["labels"]});
    let copies = format!("/api/v1/namespaces/{}/configmaps", Desk::new(plane, "advice-restored").namespace);
    plane.post(&copies, &copy).ok();
    desk.run("status plan.yaml").exits(1).says("choose with --journal-namespace");
    desk.run("status plan.yaml --journal-namespace advice-open").exits(0);
    plane.delete(&format!("{copies}/crdplan-{id}")).ok();

    // Another plan replaces the file.
    desk.plan(&[with_version("v2")], json!([])).exits(0);
    desk.rollback().exits(1).says("`crdplan rollback ID`").says(&id);
    desk.run(&format!("rollback {id} --yes --operator-command true --settle 300ms")).exits(0);
    assert_stored_as(plane, &old, "v1alpha1");
}

pub fn deleted_crd(plane: &ControlPlane) {
    let (desk, old, with_version) = planned(plane, "deleted");
    desk.run("apply plan.yaml --yes --settle 300ms").exits(4);
    let path = format!("{CRDS}/{}", crd::name(&old));
    plane.delete(&path).ok();
    wait_for("the CRD to go", || !plane.get(&path).is_ok());

    let advice =
        |ran: Ran| ran.exits(1).err.split("`crdplan ").nth(1).map(|rest| rest.split('`').next().unwrap().to_owned());
    let recover = advice(desk.apply("")).expect("a command");
    assert_eq!(advice(desk.rollback()), Some(recover.clone()));
    desk.run(&recover).exits(0);
    desk.run("apply recovery.yaml --yes --settle 300ms").exits(0);
    desk.apply("").exits(1).says("another uid").says("plan again");
    desk.plan(&[with_version("v1")], json!([])).exits(0);
    desk.apply("").exits(0);
    assert_stored_as(plane, &old, "v1");
}

/// A kind whose conversion webhook fails cannot be searched for dependents.
pub fn unlisted_kind(plane: &ControlPlane) {
    let (group, seats) = ("unreadable.advice.test", fields(&["seats"]));
    let other = buses::fleet(plane, &buses::crd(group, &[("v1beta1*", &seats)]), 1, &["seats"]);
    let converted_by = |webhook| {
        plane.apply_crd(&with_webhook(buses::crd(group, &[("v1beta1", &seats), ("v1*", &seats)]), webhook)).ok()
    };
    let (failing, sound) = (conversion_webhook(|_, _| None), conversion_webhook(|object, _| Some(object)));
    let is_readable = || plane.get(&buses::path(&other, "v1", "bus-000")).status == 200;
    let ((hasty, first, _), (patient, second, _)) = (planned(plane, "hasty"), planned(plane, "patient"));
    converted_by(&failing);
    wait_for("the webhook to fail", || plane.get(&buses::path(&other, "v1", "bus-000")).status >= 429);

    for desk in [&hasty, &patient] {
        desk.apply("--request-timeout 3s").exits(1).says("cannot list these resources").says("--allow-unlisted");
    }
    hasty.apply("--request-timeout 3s --allow-unlisted").exits(0).says("not checked");
    assert_stored_as(plane, &first, "v1");
    let audit = || patient.run("audit --format json --request-timeout 3s").findings("conversion-webhook-failing");
    assert!(audit()[0]["remedy"].as_str().unwrap().contains("Bring the webhook back"));

    converted_by(&sound);
    wait_for("the webhook to work", is_readable);
    assert!(audit().is_empty());
    patient.apply("").exits(0);
    assert_stored_as(plane, &second, "v1");
    plane.delete(&format!("{CRDS}/{}", crd::name(&other))).ok();
    wait_for("the CRD to go", || !plane.get(&format!("{CRDS}/{}", crd::name(&other))).is_ok());
}

pub fn aggregated_api_down(plane: &ControlPlane) {
    let in_group = |group: &str| buses::crd(group, &[("v1*", &fields(&["seats"]))]);
    let (desk, new) = (Desk::new(plane, "advice-copied"), in_group("copies.advice.test"));
    let old = buses::fleet(plane, &in_group("originals.advice.test"), 2, &["seats"]);
    desk.plan(std::slice::from_ref(&new), json!([{"crd": crd::name(&old), "copy": {"to": crd::name(&new)}}])).exits(0);
    add_aggregated_api_that_is_down(plane);

    desk.apply("--request-timeout 3s").exits(1).says("cannot search").says("--allow-unlisted");
    desk.apply("--request-timeout 3s --allow-unlisted").exits(0);
    assert_intact(plane, &new, 2, &["seats"]);
}
