//! An upgrade that moves a field in spec, in a keyed list and in status, and the clients that write its objects.

use std::fs;

use serde_json::{Value, json};

use super::{Desk, Running, buses};
use crate::harness::{ControlPlane, crd, wait_for};

/// The names that one release has for the three fields.
#[derive(Clone, Copy)]
pub struct Release {
    pub spec: &'static str,
    pub stop: &'static str,
    pub status: &'static str,
}

pub const OLD: Release = Release { spec: "depot", stop: "wait", status: "cloudId" };
pub const NEW: Release = Release { spec: "garage", stop: "dwell", status: "providerId" };

impl Release {
    /// Only the old release has `spec.bell`. No rule concerns it, so the plan preserves it.
    pub fn crd(self, group: &str) -> Value {
        let stop = json!({"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}, self.stop: {"type": "integer"}}});
        let stops = json!({"type": "array", "items": stop, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]});
        let mut spec = json!({self.spec: {"type": "string"}, "stops": stops});
        if self.spec == OLD.spec {
            spec["bell"] = json!({"type": "string"});
        }
        let mut definition = buses::crd(group, &[("v1*", &spec)]);
        definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"] =
            json!({self.status: {"type": "string"}});
        definition
    }

    /// The three values of an object, under this release's names.
    pub fn values(self, object: &Value) -> Value {
        let stops: Value =
            object["spec"]["stops"].as_array().unwrap().iter().map(|stop| stop[self.stop].clone()).collect();
        json!([object["spec"][self.spec], stops, object["status"][self.status]])
    }

    /// What a typed Go controller does with `Update` and `Status().Update`: it drops each field that it does not know.
    pub fn reconcile(self, plane: &ControlPlane, path: &str) {
        let keep = |node: &mut Value, known: &[&str]| {
            if let Some(fields) = node.as_object_mut() {
                fields.retain(|key, _| known.contains(&key.as_str()));
            }
        };
        for target in [path.to_owned(), format!("{path}/status")] {
            wait_for("an update without a conflict", || {
                let mut object = plane.get(path).ok();
                let only_old: &[_] = if self.spec == OLD.spec { &["bell", "conductor"] } else { &[] };
                keep(&mut object["spec"], &[&[self.spec, "stops"], only_old].concat());
                keep(&mut object["status"], &[self.status]);
                for stop in object["spec"]["stops"].as_array_mut().unwrap() {
                    keep(stop, &["name", self.stop]);
                }
                plane.put(&target, &object).is_ok()
            });
        }
    }
}

/// The values that every bus starts with.
pub fn initial_values() -> Value {
    json!(["south", [30, 60], "i-1"])
}

pub struct Upgrade<'a> {
    pub plane: &'a ControlPlane,
    pub desk: Desk,
    pub group: String,
    pub old: Value,
}

impl<'a> Upgrade<'a> {
    /// Installs the old release with these buses, and plans the upgrade.
    pub fn planned(plane: &'a ControlPlane, name: &str, buses: &[&str]) -> Self {
        let group = format!("{name}.operators.test");
        let upgrade = Self { plane, desk: Desk::new(plane, name), old: plane.install(&OLD.crd(&group)), group };
        for bus in buses {
            upgrade.create(bus);
        }
        let moves = [
            ("spec.depot", "spec.garage"),
            ("spec.stops[].wait", "spec.stops[].dwell"),
            ("status.cloudId", "status.providerId"),
        ];
        let rules = moves.map(|(from, to)| json!({"crd": crd::name(&upgrade.old), "move": {"from": from, "to": to}}));
        upgrade.desk.plan(&[NEW.crd(&upgrade.group)], json!(rules)).exits(0);
        upgrade
    }

    /// Creates a bus as a client of the old release does.
    pub fn create(&self, name: &str) {
        let stops = json!([{"name": "harbour", "wait": 30}, {"name": "market", "wait": 60}]);
        let bus = buses::bus(&self.old, name, json!({"depot": "south", "bell": "brass", "stops": stops}));
        self.plane.post(&crd::create_path(&self.old, &bus), &bus).ok();
        self.patch(&format!("{name}/status"), json!({"status": {"cloudId": "i-1"}}));
    }

    pub fn path(&self, name: &str) -> String {
        buses::path(&self.old, "v1", name)
    }

    pub fn patch(&self, name: &str, patch: Value) {
        self.plane.patch(&self.path(name), &patch).ok();
    }

    pub fn reconcile_all(&self, release: Release) {
        for bus in self.plane.objects(&self.old) {
            release.reconcile(self.plane, &self.path(crd::name(&bus)));
        }
    }

    /// As etcd holds it.
    pub fn stored(&self, name: &str) -> Value {
        self.plane.stored(&self.old).into_iter().find(|bus| crd::name(bus) == name).unwrap()
    }

    /// Starts `apply` or `rollback`, and returns once its operator command is running. That lasts until [`Self::open_gate`].
    pub fn start_and_hold_at_the_gate(&self, command: &str) -> Running {
        let hold = "touch held; while [ -e held ]; do sleep 0.05; done";
        let run = self.desk.start(&format!("{command} plan.yaml --yes --settle 300ms --operator-command '{hold}'"));
        wait_for("the gate", || self.desk.path("held").exists());
        run
    }

    pub fn open_gate(&self) {
        fs::remove_file(self.desk.path("held")).unwrap();
    }
}
