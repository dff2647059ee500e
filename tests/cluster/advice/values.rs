//! Stops at which a value is at stake.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{ControlPlane, crd, wait_for};
use crate::support::Desk;
use crate::support::buses::{self, assert_intact, fields};

pub fn changed_to_its_default(plane: &ControlPlane) {
    for (choice, expected) in [("restore", "south"), ("accept", "central")] {
        let with = |spec: Value| buses::crd(&format!("{choice}.advice.test"), &[("v1*", &spec)]);
        let (desk, old) = (
            Desk::new(plane, &format!("advice-{choice}")),
            with(json!({"depot": {"type": "string", "default": "central"}})),
        );
        plane.create(&plane.install(&old), &buses::bus(&old, "night", json!({"depot": "south"})));
        let rules = json!([{"crd": crd::name(&old), "move": {"from": "spec.depot", "to": "spec.garage"}}]);
        desk.plan(&[with(json!({"garage": {"type": "string"}}))], rules).exits(0);
        desk.run("apply plan.yaml --yes --settle 300ms").exits(4);
        plane.patch(&buses::path(&old, "v1", "night"), &json!({"spec": {"depot": "central"}})).ok();

        desk.apply("").exits(1).says("changed to its default").says("--missing-values restore or accept");
        desk.apply(&format!("--missing-values {choice}")).exits(0);
        assert_eq!(plane.stored(&old)[0]["spec"], json!({"garage": expected}));
    }
}

/// After planning, a client sets a field that the new CRD lacks.
pub fn would_lose_values(plane: &ControlPlane) {
    let group = "losing.advice.test";
    let old = buses::fleet(plane, &buses::crd(group, &[("v1alpha1*", &fields(&["seats", "doors"]))]), 2, &["seats"]);
    let (first, second) = (Desk::new(plane, "advice-losing"), Desk::new(plane, "advice-losing"));
    let plan = |desk: &Desk| desk.plan(&[buses::crd(group, &[("v1*", &fields(&["seats"]))])], json!([])).exits(0);
    let set_doors =
        |doors| plane.patch(&buses::path(&old, "v1alpha1", "bus-000"), &json!({"spec": {"doors": doors}})).ok();
    plan(&first);
    set_doors(Some(2));
    first.apply("").exits(1).says("would lose spec.doors").says("Correct them and run the same command again");
    set_doors(None);
    first.run("apply plan.yaml --yes --settle 300ms").exits(4);

    set_doors(Some(2));
    first.apply("").exits(1).says("would lose").says("plan again");
    plan(&second);
    second.apply("").exits(0);
    assert_eq!(plane.objects(&plane.crd(crd::name(&old)))[0]["spec"], json!({"seats": 1, "doors": 2}));

    let log = second.rollback().exits(1).says("stopped halfway").err;
    let undo = log.split("`crdplan ").last().unwrap().split('`').next().unwrap();
    second.run(&format!("{undo} --yes --operator-command true --settle 300ms")).exits(0);
    assert_eq!(plane.crd(crd::name(&old))["spec"], old["spec"]);
    assert_eq!(plane.stored(&old)[0]["spec"], json!({"seats": 1, "doors": 2}));
}

/// No client can remove a value without raising the generation, so this one goes from etcd itself.
pub fn lost_with_no_writer(plane: &ControlPlane) {
    let with = |names| buses::crd("vanished.advice.test", &[("v1*", &fields(names))]);
    let (desk, old) = (Desk::new(plane, "advice-vanished"), buses::fleet(plane, &with(&["seats"]), 2, &["seats"]));
    desk.plan(&[with(&["seats", "doors"])], json!([])).exits(0);
    desk.apply(&format!("--until install/{}", crd::name(&old))).exits(0);
    let mut bus = plane.stored(&old).remove(0);
    bus["spec"] = json!({});
    plane.store(&old, &bus);
    wait_for("the loss to show", || plane.objects(&old)[0]["spec"] == json!({}));

    desk.apply("").exits(1).says("lost values that no other writer changed").says("Restore them");
    let backup = fs::read_to_string(desk.backup_folder().unwrap().join(crd::name(&old)).join("objects.json")).unwrap();
    let saved: Value = serde_json::from_str(backup.lines().next().unwrap()).unwrap();
    plane.patch(&buses::path(&old, "v1", "bus-000"), &json!({"spec": saved["spec"]})).ok();
    desk.apply("").exits(0);
    assert_intact(plane, &old, 2, &["seats"]);
}

pub fn no_served_version(plane: &ControlPlane) {
    let mut target = buses::crd("retired.advice.test", &[("v1*", &fields(&["seats"]))]);
    let (desk, old) = (Desk::new(plane, "advice-retired"), buses::fleet(plane, &target, 2, &["seats"]));
    target["spec"]["versions"][0]["served"] = false.into();
    desk.plan(&[target], json!([])).exits(0);
    desk.apply("").exits(1).says("nothing can be compared").says("--missing-values accept");
    desk.apply("--missing-values accept").exits(0);
    assert_intact(plane, &old, 2, &["seats"]);
}

pub fn hidden_values_cannot_be_shown(plane: &ControlPlane) {
    let with = |version, names| buses::crd("unmarked.advice.test", &[(version, &fields(names))]);
    buses::fleet(plane, &with("v1alpha1*", &["seats", "doors"]), 2, &["seats"]);
    // The CRD has changed since its objects were written, so they may hide values. No field manager shows any.
    let (desk, old) = (Desk::new(plane, "advice-closed"), plane.install(&with("v1alpha1*", &["seats"])));
    desk.plan(&[with("v1*", &["seats"])], json!([])).exits(0);
    let rule = json!({
        "apiGroups": ["apiextensions.k8s.io"], "apiVersions": ["*"], "operations": ["UPDATE"],
        "resources": ["customresourcedefinitions"], "resourceNames": [crd::name(&old)],
    });
    let prunes =
        "object.spec.versions.all(v, !('x-kubernetes-preserve-unknown-fields' in dyn(v.schema.openAPIV3Schema)))";
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": prunes}]});
    let binding = json!({"policyName": "closed", "validationActions": ["Deny"]});
    for (plural, spec) in [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)] {
        let object = json!({"metadata": {"name": "closed"}, "spec": spec});
        plane.post(&format!("/apis/admissionregistration.k8s.io/v1/{plural}"), &object).ok();
    }
    let mut open = plane.crd(crd::name(&old));
    open["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-preserve-unknown-fields"] = true.into();
    let dry_run = format!("{}/{}?dryRun=All", crate::harness::CRDS, crd::name(&old));
    wait_for("the policy", || plane.put(&dry_run, &open).message().contains("'closed'"));

    desk.apply("").exits(1).says("--allow-hidden-loss");
    desk.apply("--allow-hidden-loss").exits(0);
    assert_intact(plane, &old, 2, &["seats"]);
}

/// The files are runs that crdplan 0.1 left at the gate, when only the backup folder had the old values.
pub fn backup_on_another_machine(plane: &ControlPlane) {
    let saved = crate::support::testdata("formats/v2-at-the-gate");
    let documents = |name: &str| -> Vec<Value> {
        fs::read_to_string(saved.join(name)).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let backup = format!("--backup-dir {}", shlex::try_quote(saved.join("backup").to_str().unwrap()).unwrap());
    let ways = [(backup.as_str(), backup.as_str()), ("--missing-values accept", "--without-backup")];
    for (number, (to_finish, to_undo)) in ways.into_iter().enumerate() {
        let (desk, bridge) =
            (Desk::new(plane, &format!("advice-old-{number}")), plane.install(&documents("crds.json")[0]));
        documents("stored.json").iter().for_each(|object| plane.store(&bridge, object));
        let config_maps = format!("/api/v1/namespaces/{}/configmaps", desk.namespace);
        for mut config_map in documents("configmaps.json") {
            config_map["metadata"]["namespace"].take();
            plane.post(&config_maps, &config_map).ok();
        }
        fs::copy(saved.join("plan.yaml"), desk.path("plan.yaml")).unwrap();
        wait_for("the objects to be served", || plane.objects(&bridge).len() == 2);
        let flag = |way: &str| way.split(' ').next().unwrap().to_owned();

        desk.apply("").exits(1).says("nothing can be compared").says(&flag(to_finish));
        desk.rollback().exits(1).says("only the backup can undo").says(&flag(to_undo));
        desk.apply(to_finish).exits(0);
        desk.run(&format!("rollback plan.yaml --yes --settle 300ms --operator-command true {to_undo}")).exits(0);
        assert!(plane.stored(&bridge).iter().all(|bus| bus["spec"]["depot"] == "south"));
        plane.delete(&format!("{}/{}", crate::harness::CRDS, crd::name(&bridge))).ok();
        wait_for("the CRD to go", || !plane.get(&format!("{}/{}", crate::harness::CRDS, crd::name(&bridge))).is_ok());
    }
}
