//! Upgrades under a stand-in for OLM, which does what OLM v0.46 was seen to do.

use serde_json::{Value, json};

use crate::harness::{ControlPlane, Release, Test, crd};
use crate::support::buses::{self, fields};
use crate::support::http::{conversion_webhook, with_webhook};
use crate::support::{Desk, Ran};

const API: &str = "/apis/operators.coreos.com/v1alpha1";
const BY_HAND: &str = "plan.yaml --yes --settle 300ms";

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("the_old_version_is_served_until_the_install_plan_is_approved", version_dropped),
        Test::shared("the_old_operator_is_stopped_before_a_field_moves", field_moved),
        Test::shared("a_value_written_after_the_last_check_is_saved", written_late),
        Test::shared("a_failed_install_plan_is_tried_again", failed_and_retried),
        Test::shared("a_failed_install_plan_is_rolled_back", failed_and_rolled_back),
        Test::shared("a_stranded_cluster_service_version_is_named", stranded),
        Test::private("the_old_webhook_is_back_before_a_rollback_goes_on", Release::Current, |plane| {
            with_conversion(plane)
        }),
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
        Self::planned_from(plane, name, new_field, |group| buses::crd(group, &[("v1alpha1*", &fields(&["seats"]))]))
    }

    fn planned_from(plane: &'a ControlPlane, name: &str, new_field: &str, old: impl Fn(&str) -> Value) -> Self {
        plane.install_all(&["ClusterServiceVersion", "InstallPlan", "Subscription"].map(definition));
        let group = format!("{name}.olm.test");
        let old = buses::fleet(plane, &old(&group), 3, &["seats"]);
        let new = buses::crd(&group, &[("v1*", &fields(&[new_field]))]);
        let subscription = Self { plane, desk: Desk::new(plane, name), old, new, csv: format!("{name}.v2") };
        subscription.create_csv(1, "Succeeded");
        let status = json!({"status": {"currentCSV": subscription.csv, "installedCSV": format!("{name}.v1")}});
        plane.post(&subscription.path("subscriptions"), &object("Subscription", "operator", status)).ok();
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

    fn csv_path(&self, major: u32) -> String {
        self.path(&format!("clusterserviceversions/{}.v{major}", self.desk.namespace))
    }

    fn create_csv(&self, major: u32, phase: &str) {
        let name = |major: u32| format!("{}.v{major}", self.desk.namespace);
        let spec = json!({"replaces": name(major - 1), "customresourcedefinitions": {"owned": [{"name": crd::name(&self.old)}]}});
        let csv = object("ClusterServiceVersion", &name(major), json!({"spec": spec, "status": {"phase": phase}}));
        self.plane.post(&self.path("clusterserviceversions"), &csv).ok();
    }

    fn set_install_plan(&self, status: Value) {
        self.plane.patch(&self.path("installplans/install-1/status"), &json!({"status": status})).ok();
    }

    fn run(&self, command: &str) -> Ran {
        self.desk.run(&format!("{command} {BY_HAND}"))
    }

    /// Runs each kubectl command that crdplan has printed.
    #[track_caller]
    fn follow(&self, ran: Ran) {
        assert!(ran.err.contains("kubectl "), "{}", ran.err);
        for (_, command) in ran.err.lines().filter_map(|line| line.split_once("kubectl ")) {
            Ran::of(self.plane.kubectl().args(shlex::split(command).unwrap())).exits(0);
        }
    }

    /// OLM creates the new ClusterServiceVersion before it tries the CRD.
    fn begin(&self) {
        self.create_csv(2, "Pending");
        self.plane.patch(&self.csv_path(1), &json!({"status": {"phase": "Replacing"}})).ok();
        self.set_install_plan(json!({"phase": "Installing"}));
    }

    /// OLM replaces the CRD whole. It refuses to drop a stored version, and never replaces an operator whose version is unserved.
    fn install(&self) {
        if !self.plane.get(&self.csv_path(2)).is_ok() {
            self.begin();
        }
        let mut live = self.live();
        let is_old = |version: &Value| version["name"] == "v1alpha1" && version["served"] == true;
        assert!(live["spec"]["versions"].as_array().unwrap().iter().any(is_old), "both CSVs would stay Pending");
        assert_eq!(live["status"]["storedVersions"], json!(["v1"]), "OLM would see a risk of data loss");
        (live["spec"], live["metadata"]["annotations"]) = (self.new["spec"].clone(), Value::Null);
        let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}", crd::name(&live));
        self.plane.put(&format!("{path}?fieldManager=catalog"), &live).ok();
        self.set_install_plan(json!({"phase": "Complete"}));
    }

    fn succeed(&self) {
        self.plane.patch(&self.csv_path(2), &json!({"status": {"phase": "Succeeded"}})).ok();
        self.plane.delete(&self.csv_path(1));
    }

    /// A new Subscription resolves only if none of these is left.
    #[track_caller]
    fn assert_uninstalled(&self) {
        for kind in ["subscriptions", "clusterserviceversions"] {
            assert_eq!(self.plane.get(&self.path(kind)).ok()["items"], json!([]));
        }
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
    let subresources = if kind == "InstallPlan" { json!({"status": {}}) } else { json!({}) };
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.operators.coreos.com")},
        "spec": {"group": "operators.coreos.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                 "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema, "subresources": subresources}]},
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
    olm.follow(apply().exits(4));
    assert_eq!(plane.get(&olm.path("installplans/install-1")).ok()["spec"]["approved"], true);

    olm.install();
    let generation = olm.live()["metadata"]["generation"].clone();
    apply().exits(4).says("OLM has yet to finish");
    olm.succeed();
    apply().exits(0).says("olm-dropped.v2 has succeeded");
    assert_eq!(olm.live()["metadata"]["generation"], generation, "OLM's CRD was replaced");
    buses::assert_intact(plane, &olm.new, 3, &["seats"]);
    olm.desk.assert_nothing_left_to_plan();

    olm.follow(olm.run("rollback").exits(4).says("OLM does not downgrade").says("olm-dropped.v1 as its startingCSV"));
    olm.assert_uninstalled();
    olm.run("rollback").exits(0);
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
    olm.run("apply --stop-operator olm-late/operator")
        .exits(1)
        .says("may have lost values")
        .says("--missing-values accept");
    olm.run("apply --stop-operator olm-late/operator --missing-values accept").exits(0);
}

/// OLM's message quotes the value.
const TOO_RESTRICTIVE: &str = "updated validation is too restrictive: [].spec.seats: Invalid value: 918273";

fn failed_and_retried(plane: &ControlPlane) {
    let olm = Subscription::planned(plane, "olm-retried", "seats");
    olm.follow(olm.run("apply").exits(4));
    olm.begin();
    olm.set_install_plan(json!({"message": format!("retrying execution due to error: {TOO_RESTRICTIVE}")}));
    olm.run("apply").exits(4).says(TOO_RESTRICTIVE).says("for a minute");
    olm.set_install_plan(json!({"phase": "Failed", "message": TOO_RESTRICTIVE, "startTime": "2020-01-01T00:00:00Z"}));
    olm.follow(olm.desk.apply("").exits(1).says(TOO_RESTRICTIVE));
    assert!(!plane.get("/api/v1/namespaces/olm-retried/configmaps").ok().to_string().contains("Invalid value"));
    assert_eq!(plane.get(&olm.path("installplans/install-1")).ok()["status"], json!({"phase": "Installing"}));
    olm.install();
    olm.succeed();
    olm.run("apply").exits(0);
}

fn failed_and_rolled_back(plane: &ControlPlane) {
    let olm = Subscription::planned(plane, "olm-failed", "seats");
    olm.follow(olm.run("apply").exits(4));
    olm.run("rollback").exits(4).says("OLM is about to create olm-failed.v2");
    olm.begin();
    olm.set_install_plan(json!({"phase": "Failed", "message": TOO_RESTRICTIVE}));
    olm.follow(olm.run("rollback").exits(4));
    olm.assert_uninstalled();
    olm.run("rollback").exits(0);
    assert_eq!(olm.live()["spec"], olm.old["spec"]);
}

fn stranded(plane: &ControlPlane) {
    let olm = Subscription::planned(plane, "olm-stranded", "seats");
    olm.follow(olm.run("apply").exits(4));
    olm.install();
    plane.patch(&olm.csv_path(1), &json!({"status": {"phase": "Pending", "reason": "RequirementsNotMet"}})).ok();
    olm.follow(olm.run("apply").exits(4).says("does not replace olm-stranded.v1"));
    assert!(!plane.get(&olm.csv_path(1)).is_ok());
    olm.succeed();
    olm.run("apply").exits(0);
}

/// OLM installs no bundle while the CRD names a webhook that is down, and only the old operator has the webhook.
fn with_conversion(plane: &ControlPlane) {
    let (webhook, seats) = (conversion_webhook(|object, _| Some(object)), fields(&["seats"]));
    let old = |group: &str| with_webhook(buses::crd(group, &[("v1alpha1*", &seats), ("v1", &seats)]), &webhook);
    let olm = Subscription::planned_from(plane, "olm-converted", "seats", old);
    olm.follow(olm.run("apply").exits(4));
    olm.install();
    olm.succeed();
    olm.run("apply").exits(0);

    for _ in 0..2 {
        olm.follow(olm.run("rollback").exits(4).says("the rollback needs its conversion webhook"));
        olm.assert_uninstalled();
        assert_eq!(olm.live()["spec"]["conversion"], json!({"strategy": "None"}));
    }
    plane.install(&old("olm-converted.olm.test"));
    olm.create_csv(1, "Succeeded");
    olm.run("rollback").exits(0);
    assert_eq!(buses::stored_versions(plane, &olm.old), json!(["v1alpha1"]));
    buses::assert_intact(plane, &olm.old, 3, &["seats"]);
}
