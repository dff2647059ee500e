//! Upgrades under a stand-in for OLM, which does what OLM v0.46 was seen to do.

use serde_json::{Value, json};

use crate::harness::{ControlPlane, Test, crd};
use crate::support::Desk;
use crate::support::buses::{self, fields};

const API: &str = "/apis/operators.coreos.com/v1alpha1";
const BY_HAND: &str = "plan.yaml --yes --settle 300ms";

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("the_old_version_is_served_until_the_install_plan_is_approved", version_dropped),
        Test::shared("the_old_operator_is_stopped_before_a_field_moves", field_moved),
        Test::shared("a_value_written_after_the_last_check_is_saved", written_late),
        Test::shared("a_failed_install_plan_is_named_and_the_run_can_be_rolled_back", failed),
    ]
}

/// A subscription with manual approval, whose InstallPlan for the new bundle is waiting.
struct Subscription<'a> {
    plane: &'a ControlPlane,
    desk: Desk,
    old: Value,
    new: Value,
    csv: String,
}

impl<'a> Subscription<'a> {
    /// The old release has `v1alpha1` with `seats`, and the new one only `v1` with `new_field`.
    fn planned(plane: &'a ControlPlane, name: &str, new_field: &str) -> Self {
        plane.install_all(&["ClusterServiceVersion", "InstallPlan"].map(definition));
        let group = format!("{name}.olm.test");
        let old = buses::fleet(plane, &buses::crd(&group, &[("v1alpha1*", &fields(&["seats"]))]), 3, &["seats"]);
        let new = buses::crd(&group, &[("v1*", &fields(&[new_field]))]);
        let subscription = Self { plane, desk: Desk::new(plane, name), old, new, csv: format!("{name}.v2") };
        let spec = json!({"approved": false, "clusterServiceVersionNames": [subscription.csv]});
        plane.post(&subscription.path("installplans"), &object("InstallPlan", "install-1", json!({"spec": spec}))).ok();

        let moved = json!({"crd": crd::name(&subscription.old), "move": {"from": "spec.seats", "to": format!("spec.{new_field}")}});
        let rules = Value::from_iter((new_field != "seats").then_some(moved));
        let bundle = [subscription.new.clone(), object("ClusterServiceVersion", &subscription.csv, json!({}))];
        subscription.desk.plan(&bundle, rules).exits(0);
        subscription
    }

    fn path(&self, rest: &str) -> String {
        format!("{API}/namespaces/{}/{rest}", self.desk.namespace)
    }

    fn live(&self) -> Value {
        self.plane.crd(crd::name(&self.old))
    }

    /// OLM replaces the CRD whole. It refuses to drop a stored version, and never replaces an operator whose version is unserved.
    fn install(&self) {
        let mut live = self.live();
        let is_old = |version: &Value| version["name"] == "v1alpha1" && version["served"] == true;
        assert!(live["spec"]["versions"].as_array().unwrap().iter().any(is_old), "both CSVs would stay Pending");
        assert_eq!(live["status"]["storedVersions"], json!(["v1"]), "OLM would see a risk of data loss");
        (live["spec"], live["metadata"]["annotations"]) = (self.new["spec"].clone(), Value::Null);
        let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}", crd::name(&live));
        self.plane.put(&format!("{path}?fieldManager=catalog"), &live).ok();
        let csv = object("ClusterServiceVersion", &self.csv, json!({"status": {"phase": "Installing"}}));
        self.plane.post(&self.path("clusterserviceversions"), &csv).ok();
    }

    fn succeed(&self) {
        let path = self.path(&format!("clusterserviceversions/{}", self.csv));
        self.plane.patch(&path, &json!({"status": {"phase": "Succeeded"}})).ok();
    }

    fn start_old_operator(&self) -> String {
        let labels = json!({"app": "operator"});
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "manager", "image": "operator:1"}]}});
        let spec = json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": template});
        let deployments = format!("/apis/apps/v1/namespaces/{}/deployments", self.desk.namespace);
        self.plane.post(&deployments, &json!({"metadata": {"name": "operator"}, "spec": spec})).ok();
        format!("{deployments}/operator")
    }
}

fn definition(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.operators.coreos.com")},
        "spec": {"group": "operators.coreos.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                 "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}]},
    })
}

fn object(kind: &str, name: &str, mut object: Value) -> Value {
    (object["apiVersion"], object["kind"]) = (json!("operators.coreos.com/v1alpha1"), json!(kind));
    object["metadata"] = json!({"name": name});
    object
}

fn version_dropped(plane: &ControlPlane) {
    let olm = Subscription::planned(plane, "olm-dropped", "seats");
    let apply = || olm.desk.run(&format!("apply {BY_HAND}"));
    let log = apply().exits(4).err;
    let approve = log.lines().find_map(|line| line.split_once("Approve it with: kubectl ")).expect(&log).1;
    assert!(plane.kubectl().args(shlex::split(approve).unwrap()).output().unwrap().status.success());
    assert_eq!(plane.get(&olm.path("installplans/install-1")).ok()["spec"]["approved"], true);

    olm.install();
    let generation = olm.live()["metadata"]["generation"].clone();
    apply().exits(4).says("OLM has yet to finish");
    olm.succeed();
    apply().exits(0).says("olm-dropped.v2 has succeeded");
    assert_eq!(olm.live()["metadata"]["generation"], generation, "OLM's CRD was replaced");
    buses::assert_intact(plane, &olm.new, 3, &["seats"]);
    olm.desk.assert_nothing_left_to_plan();

    olm.desk.run(&format!("rollback {BY_HAND}")).exits(4).says("OLM does not downgrade");
    plane.delete(&olm.path("clusterserviceversions/olm-dropped.v2")).ok();
    olm.desk.run(&format!("rollback {BY_HAND}")).exits(0);
    assert_eq!(olm.live()["spec"], olm.old["spec"]);
    buses::assert_intact(plane, &olm.old, 3, &["seats"]);
}

fn field_moved(plane: &ControlPlane) {
    let olm = Subscription::planned(plane, "olm-moved", "places");
    let deployment = olm.start_old_operator();
    olm.desk.apply("").exits(1).says("Add --stop-operator");

    let mut run = olm.desk.start_apply("--stop-operator olm-moved/operator");
    run.until("the new ClusterServiceVersion to succeed");
    assert_eq!(plane.get(&deployment).ok()["spec"]["replicas"], 0);
    olm.install();
    let template = json!({"spec": {"containers": [{"name": "manager", "image": "operator:2"}]}});
    plane.patch(&deployment, &json!({"spec": {"replicas": 1, "template": template}})).ok();
    plane.patch(&buses::path(&olm.new, "v1", "bus-000/status"), &json!({"status": {"depot": "north"}})).ok();
    olm.succeed();
    assert!(!run.finish().exits(0).err.contains("overwritten"));
    assert_eq!(plane.get(&deployment).ok()["spec"]["replicas"], 1);
    buses::assert_intact(plane, &olm.new, 3, &["places"]);
    assert!(plane.stored(&olm.new).iter().all(|bus| bus["metadata"]["annotations"].is_null()));
}

fn written_late(plane: &ControlPlane) {
    let olm = Subscription::planned(plane, "olm-late", "places");
    olm.start_old_operator();
    let apply = || olm.desk.run(&format!("apply {BY_HAND} --stop-operator olm-late/operator"));
    apply().exits(4);
    plane.patch(&buses::path(&olm.old, "v1", &buses::name(0)), &json!({"spec": {"seats": 77}})).ok();
    olm.install();
    olm.succeed();
    apply().exits(1).says("was written with spec.seats");
    let status = olm.desk.run("status plan.yaml -o json").json();
    assert!(olm.desk.run(&format!("saved {}", status["plan"].as_str().unwrap())).exits(0).out.contains("77"));
}

fn failed(plane: &ControlPlane) {
    let olm = Subscription::planned(plane, "olm-failed", "seats");
    let status = json!({"phase": "Failed", "conditions": [{"message": "updated validation is too restrictive"}]});
    plane.patch(&olm.path("installplans/install-1"), &json!({"status": status})).ok();
    olm.desk.apply("").exits(1).says("too restrictive").says("create the Subscription again");
    olm.desk.run(&format!("rollback {BY_HAND}")).exits(0);
    assert_eq!(olm.live()["spec"], olm.old["spec"]);
}
