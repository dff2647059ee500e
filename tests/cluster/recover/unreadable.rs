//! Every list of a kind fails: a stored version was forced out of its CRD, or its conversion webhook is gone.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::backups::Backup;
use super::deleted::{config_map, operator, reference, see_it_collect};
use super::stored_specs;
use crate::harness::{APPLY_PATCH, CRDS, ControlPlane, GarbageCollector, crd, wait_for};
use crate::support::buses::{self, bus, fields, stored_versions};
use crate::support::http::{Server, conversion_webhook, renamed, with_webhook};
use crate::support::{Desk, Ran};

fn list_fails(plane: &ControlPlane, definition: &Value, words: &str) {
    let list = format!("{}?limit=500", crd::list_path(definition, "v1"));
    wait_for("the list to fail", || plane.get(&list).body["message"].as_str().is_some_and(|it| it.contains(words)));
}

/// Installs `new`, whose only version is v1, over a CRD whose objects are not stored in that.
fn force_in(plane: &ControlPlane, new: &Value) {
    let mut both = plane.crd(crd::name(new));
    let versions = both["spec"]["versions"].as_array_mut().unwrap();
    versions.retain(|version| version["name"] != "v1");
    versions.iter_mut().for_each(|version| version["storage"] = json!(false));
    versions.push(new["spec"]["versions"][0].clone());
    plane.apply_crd(&both).ok();
    plane.patch(&format!("{CRDS}/{}/status", crd::name(new)), &json!({"status": {"storedVersions": ["v1"]}})).ok();
    plane.apply_crd(new).ok();
    list_fails(plane, new, "request to convert CR from an invalid group/version");
}

/// The one finding of `kind-unreadable`, which is an error.
#[track_caller]
fn unreadable(report: &Ran) -> Value {
    let [finding] = report.findings("kind-unreadable").try_into().expect(&report.out);
    assert_eq!(finding["severity"], "error");
    finding
}

#[track_caller]
fn assert_cured(plane: &ControlPlane, definition: &Value, specs: &Value) {
    assert_eq!((&stored_specs(plane, definition), stored_versions(plane, definition)), (specs, json!(["v1"])));
    let shown: Value =
        plane.objects_at(definition, "v1").iter().map(|it| (crd::name(it), it["spec"].clone())).collect();
    assert_eq!(shown, *specs);
    assert!(plane.stored(definition).iter().all(|it| it["apiVersion"].as_str().unwrap().ends_with("/v1")));
}

fn version_names(plane: &ControlPlane, definition: &Value) -> Value {
    let versions = plane.crd(crd::name(definition))["spec"]["versions"].take();
    versions.as_array().unwrap().iter().map(|version| version["name"].clone()).collect()
}

fn saved_values(desk: &Desk) -> String {
    let plan: Value = serde_yaml::from_str(&std::fs::read_to_string(desk.path("plan.yaml")).unwrap()).unwrap();
    desk.run(&format!("saved {}", &plan["checksum"].as_str().unwrap()[..12])).exits(0).out
}

fn release_lease(plane: &ControlPlane, desk: &Desk) {
    plane.delete(&format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/crdplan", desk.namespace)).ok();
}

/// Each kind of backup serves a run that is killed in another step. The version that went has a field that v1 lacks.
pub fn cures_a_missing_version(plane: &ControlPlane) {
    const BUSES: usize = 12;
    let mut survivors = Vec::new();
    let cases = Backup::ALL.map(|kind| {
        let group = format!("{}.unreadable.test", kind.name());
        let all = ["seats", "doors"];
        let old = buses::fleet(plane, &buses::crd(&group, &[("v1beta1*", &fields(&all))]), BUSES, &all);
        survivors.push(config_map(plane, &kind.name(), reference(&plane.objects(&old)[0])));
        (kind, old, buses::crd(&group, &[("v1*", &fields(&["seats"]))]))
    });
    let collector = GarbageCollector::start(plane);
    for (kind, old, new) in &cases {
        let (desk, name) = (Desk::new(plane, &format!("unreadable-{}", kind.name())), crd::name(old));
        let backup = kind.take(plane, &desk, std::slice::from_ref(old));
        let specs = stored_specs(plane, old);
        force_in(plane, new);

        let recover = format!("recover --backup {backup} --format json");
        let report = desk.run(&format!("{recover} --out plan.yaml")).exits(3);
        assert_eq!(unreadable(&report)["step"], format!("make-readable/{name}"));
        assert_eq!(
            report.steps("action"),
            ["make-readable", "backup", "rewrite", "trim-stored-versions", "install", "verify", "guard"]
        );
        assert!(report.findings("objects-deleted").is_empty());

        let (stop, replicas) = operator(plane, &desk);
        let run = desk.start_apply(&format!("--qps 20 --concurrency 1 {stop}"));
        wait_for("the moment to kill the run", || {
            let versions = plane.crd(name)["spec"]["versions"].take();
            match kind {
                Backup::Etcd => versions[1].is_object(),
                Backup::Velero => plane.stored(old)[1]["apiVersion"] != plane.stored(old)[BUSES - 1]["apiVersion"],
                Backup::Own => plane.crd(name)["metadata"]["annotations"]["crdplan.io/additions-v1"].is_string(),
            }
        });
        drop(run);
        release_lease(plane, &desk);
        desk.rollback().exits(1).says("finish it with `crdplan apply`");
        assert_eq!(replicas(), 0);
        desk.run(&format!("apply plan.yaml --yes --settle 500ms {stop}")).exits(0);

        assert_eq!(replicas(), 2);
        assert_cured(plane, new, &specs);
        assert_eq!(version_names(plane, new), json!(["v1"]));
        // Server-side apply fails while managedFields name a version that is gone.
        let path = format!("{}?fieldManager=gitops", buses::path(new, "v1", "bus-000"));
        plane.request("PATCH", &path, APPLY_PATCH, Some(&bus(new, "bus-000", json!({"seats": 1})))).ok();
        assert_eq!(plane.apply_crd(new).status, 403, "the guard keeps the marker");
        assert_eq!(desk.run(&recover).exits(0).steps("id"), [""; 0]);
    }
    let (_, _, cured) = &cases[2];
    let desk = Desk::new(plane, "unreadable-afterwards");
    let planned = desk.plan(std::slice::from_ref(cured), json!([])).exits(0);
    assert_eq!(planned.json()["crds"][0]["additions"][0]["fields"], json!(["doors"]));

    // The references still name the version that went, until an audit's plan repairs them.
    desk.run("audit --out plan.yaml");
    desk.apply("").exits(0);
    // It backs off from a kind that it could not list.
    drop(collector);
    let _collector = GarbageCollector::start(plane);
    see_it_collect(plane, cured);
    for survivor in survivors {
        let owner = plane.get(&survivor).ok()["metadata"]["ownerReferences"][0].take();
        assert!(owner["apiVersion"].as_str().unwrap().ends_with("/v1"), "{owner}");
    }
}

/// Two versions went, and a list names only one. One of them has a map and a null where v1 has a number.
pub fn an_audit_finds_the_further_versions_as_it_runs(plane: &ControlPlane) {
    let (desk, group) = (Desk::new(plane, "further"), "further.unreadable.test");
    let mut first = fields(&["seats"]);
    first["roof"] = json!({"type": "integer", "nullable": true});
    let old = buses::fleet(plane, &buses::crd(group, &[("v1alpha1*", &first)]), 1, &["seats"]);
    plane.create(&old, &bus(&old, "open", json!({"roof": null})));
    let second = plane.install(&buses::crd(group, &[("v1alpha1", &first), ("v1beta1*", &first)]));
    plane.create(&second, &bus(&second, "night", json!({"seats": 40})));
    let (specs, new) = (stored_specs(plane, &old), buses::crd(group, &[("v1*", &fields(&["seats", "roof"]))]));
    force_in(plane, &new);

    plane.save_etcd_snapshot(&desk.path("etcd.db"));
    let offline = unreadable(&desk.run("audit --from etcd.db --format json").exits(3));
    assert!(offline["count"] == 3 && offline["evidence"].as_str().unwrap().contains("v1alpha1 and v1beta1"));
    desk.write("new.json", std::slice::from_ref(&new));
    desk.run("snapshot --to new.json --out snapshot.json").exits(1).says("run `crdplan recover`");
    let report = desk.run("audit --format json --out plan.yaml").exits(3);
    assert_eq!((&unreadable(&report)["version"], report.findings("values-unseen").len()), (&json!("v1alpha1"), 0));
    desk.apply("--dry-run").exits(0);
    desk.apply(&format!("--until make-readable/{}", crd::name(&new))).exits(0);
    assert_eq!(stored_versions(plane, &new), json!(["v1", "v1alpha1", "v1beta1"]));
    desk.apply("").exits(0);
    assert_cured(plane, &new, &specs);
    assert_eq!(version_names(plane, &new), json!(["v1"]));
    desk.run("audit").exits(0);
}

pub fn a_release_cures_it(plane: &ControlPlane) {
    let (desk, group) = (Desk::new(plane, "by-release"), "release.unreadable.test");
    let (wide, narrow) = (fields(&["seats", "doors"]), fields(&["seats"]));
    let old = buses::fleet(plane, &buses::crd(group, &[("v1beta1*", &wide)]), 2, &["seats", "doors"]);
    let (specs, new) = (stored_specs(plane, &old), buses::crd(group, &[("v1*", &narrow)]));
    force_in(plane, &new);

    let remedy = unreadable(&desk.plan(std::slice::from_ref(&new), json!([])).exits(3))["remedy"].take();
    assert!(remedy.as_str().unwrap().contains("`crdplan recover`"));
    desk.apply("").exits(1).says("needs a decision");

    let curing = buses::crd(group, &[("v1beta1", &wide), ("v1*", &narrow)]);
    let finding = unreadable(&desk.plan(std::slice::from_ref(&curing), json!([])).exits(0));
    assert!(finding["remedy"].as_str().unwrap().contains("Any values at spec.doors stay"), "{finding}");
    desk.apply("--dry-run").exits(0);
    desk.apply("").exits(0);
    assert_cured(plane, &new, &specs);
    assert_eq!(plane.objects_at(&curing, "v1beta1").len(), 2);
    desk.assert_nothing_left_to_plan();
    desk.rollback().exits(0);
    assert_cured(plane, &new, &specs);
}

/// v1 has renamed a field, and requires it. The old one also holds a map where v1 has a number.
pub fn the_run_stops_for_objects_that_need_a_rule(plane: &ControlPlane) {
    let (desk, group) = (Desk::new(plane, "needs-a-rule"), "rule.unreadable.test");
    let mut before = fields(&["places"]);
    before["roof"] = json!({"type": "object", "properties": fields(&["height"])});
    let old = plane.install(&buses::crd(group, &[("v1beta1*", &before)]));
    plane.create(&old, &bus(&old, "night", json!({"places": 40, "roof": {"height": 3}})));
    let mut new = buses::crd(group, &[("v1*", &fields(&["seats", "roof"]))]);
    new["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["required"] = json!(["seats"]);
    force_in(plane, &new);

    desk.run("recover --out plan.yaml").exits(3);
    let (stop, _) = operator(plane, &desk);
    desk.apply(&stop).exits(1).says("They can be read now").says("run `crdplan plan --to`").says("still scaled to 0");
    assert_eq!(plane.objects_at(&new, "v1")[0]["spec"], json!({"places": 40, "roof": {"height": 3}}));
    let name = crd::name(&new);
    let rules = json!([
        {"crd": name, "move": {"from": "spec.places", "to": "spec.seats"}},
        {"crd": name, "convert": {"path": "spec.roof", "expression": "self.height"}, "when": "type(self) == map"},
    ]);
    desk.plan(std::slice::from_ref(&new), rules).exits(0);
    desk.apply("").exits(0);
    assert_cured(plane, &new, &json!({"night": {"seats": 40, "roof": 3}}));
}

/// Renames `places` to `seats` on the way to v1, for as long as the flag is set.
fn renaming_webhook(is_up: bool) -> (Server, Arc<AtomicBool>) {
    let is_up = Arc::new(AtomicBool::new(is_up));
    let answers = is_up.clone();
    let webhook = conversion_webhook(move |object, to| {
        let field = if to == "v1" { "seats" } else { "places" };
        answers.load(Ordering::SeqCst).then(|| renamed(object, &["seats", "places"], field))
    });
    (webhook, is_up)
}

/// Each CRD is named for its cure, and has an object in either version. `migrated` has none in the old one.
pub fn does_without_a_webhook_that_is_gone(plane: &ControlPlane) {
    let desk = Desk::new(plane, "webhook-gone");
    let (webhook, is_up) = renaming_webhook(true);
    let (places, seats) = (fields(&["places"]), fields(&["seats"]));
    let groups = ["recovered", "ruled", "upgraded", "relocated", "migrated"].map(|name| format!("{name}.webhook.test"));
    for old in
        plane.install_all(&groups.each_ref().map(|group| buses::crd(group, &[("v1beta1*", &places)])))[..4].iter()
    {
        plane.create(old, &bus(old, "day", json!({"places": 1})));
    }
    let both = |group: &str| buses::crd(group, &[("v1beta1", &places), ("v1*", &seats)]);
    let all = groups.each_ref().map(|group| with_webhook(both(group), &webhook));
    for definition in plane.install_all(&all) {
        plane.create(&definition, &bus(&definition, "night", json!({"seats": 40})));
    }
    let [recovered, ruled, upgraded, relocated, migrated] = &all;
    let (name, as_stored) = (crd::name(recovered), stored_specs(plane, recovered));
    let converted = json!({"day": {"seats": 1}, "night": {"seats": 40}});
    let moved = |it: &Value| json!([{"crd": crd::name(it), "move": {"from": "spec.places", "to": "spec.seats"}}]);
    desk.write("moved.json", &[json!({"apiVersion": "crdplan/v1", "kind": "Rules", "rules": moved(ruled)})]);
    let names = [recovered, ruled, migrated].map(crd::name).join(",");
    let remove = format!("recover --remove-webhook {names} --rules moved.json --format json --out plan.yaml");
    desk.run(&remove).exits(1).says("nothing shows that its webhook fails");

    // A write of the CRD empties the server's cache, as a restart would.
    let take_down = || {
        is_up.store(false, Ordering::SeqCst);
        let names = json!({"spec": {"names": {"categories": [format!("c{}", fastrand::u32(..))]}}});
        all.iter().for_each(|it| drop(plane.patch(&format!("{CRDS}/{}", crd::name(it)), &names).ok()));
        all[..4].iter().for_each(|definition| list_fails(plane, definition, "conversion webhook for"));
    };
    take_down();
    let report = desk.run("recover --format json").exits(3);
    let (findings, failing) = (report.findings("kind-unreadable"), report.findings("conversion-webhook-failing"));
    for (finding, name) in [(&findings[0], name), (&failing[0], crd::name(migrated))] {
        assert!(finding["remedy"].as_str().unwrap().contains(&format!("`crdplan recover --remove-webhook {name}`")));
    }
    assert!(findings.len() == 4 && findings.iter().all(|finding| finding["step"].is_null()));

    desk.run(&remove).exits(3);
    is_up.store(true, Ordering::SeqCst);
    desk.apply("").exits(1).says("works again");
    take_down();

    let (elsewhere, _) = renaming_webhook(true);
    let release = [buses::crd(&groups[2], &[("v1*", &seats)]), with_webhook(both(&groups[3]), &elsewhere)];
    desk.plan(&release, moved(upgraded)).exits(0);
    // The other kinds may have dependents of these, and cannot be searched.
    desk.apply("--allow-unlisted").exits(0);
    assert_cured(plane, upgraded, &converted);
    assert_cured(plane, relocated, &converted);

    desk.run(&remove).exits(3);
    desk.apply("").exits(0);
    assert_cured(plane, recovered, &as_stored);
    assert_cured(plane, ruled, &converted);
    assert_cured(plane, migrated, &json!({"night": {"seats": 40}}));
    let spec = plane.crd(name)["spec"].take();
    assert_eq!((&spec["conversion"]["strategy"], &spec["versions"][0]["served"]), (&json!("None"), &json!(false)));
    assert!(saved_values(&desk).contains("places"));
    desk.run("recover").exits(0);
}

/// The version goes while a webhook converts. The operator that runs cannot convert it, and the one before could.
pub fn needs_a_webhook_that_knows_the_version(plane: &ControlPlane) {
    let (desk, group) = (Desk::new(plane, "old-webhook"), "converted.webhook.test");
    let (webhook, knows_it) = renaming_webhook(false);
    buses::fleet(plane, &buses::crd(group, &[("v1beta1*", &fields(&["places"]))]), 1, &["places"]);
    let new = with_webhook(buses::crd(group, &[("v1*", &fields(&["seats"]))]), &webhook);
    force_in(plane, &new);

    desk.run("recover --out plan.yaml").exits(3);
    desk.apply("--request-timeout 8s").exits(1).says("the CRD is as it was").says("whose webhook converts");
    assert_eq!((version_names(plane, &new), stored_versions(plane, &new)), (json!(["v1"]), json!(["v1"])));
    knows_it.store(true, Ordering::SeqCst);
    desk.apply("").exits(0);
    assert_cured(plane, &new, &json!({"bus-000": {"seats": 1}}));
    let left = desk.run("recover --format json").exits(0).steps("id");
    assert!(!left.iter().any(|id| id.ends_with(group)), "{left:?}");
    assert!(saved_values(&desk).contains("places"));
}
