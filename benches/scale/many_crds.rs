//! `apply` and `audit` on a control plane with many small CRDs.

use std::fs;
use std::time::Instant;

use serde_json::{Value, json};

use crate::harness::{ControlPlane, Release, crd};
use crate::measure::{self, Measured};
use crate::schemas::{numbered_crd, numbered_object, object_of};

const AUDITED_OBJECTS_PER_CRD: usize = 100;

/// Each has a control plane of its own, since an API server slows down with the number of its CRDs.
struct Cluster {
    plane: ControlPlane,
    folder: tempfile::TempDir,
    crds: Vec<Value>,
}

fn release(count: usize, versions: &[&str]) -> Vec<Value> {
    let root = object_of(json!({"spec": object_of(json!({"region": {"type": "string"}}))}));
    (0..count).map(|number| numbered_crd(number, versions, &root)).collect()
}

impl Cluster {
    fn with(crds: usize, objects_per_crd: usize) -> Self {
        let plane = ControlPlane::start(Release::Current);
        let crds = plane.install_all(&release(crds, &["v1beta1"]));
        measure::rate(0..crds.len() * objects_per_crd, |number| {
            let definition = &crds[number % crds.len()];
            plane.create(definition, &numbered_object(definition, number, json!({"region": "north"})));
        });
        Self { plane, folder: tempfile::tempdir().unwrap(), crds }
    }

    fn crdplan(&self, arguments: &str) -> Measured {
        measure::process(self.folder.path(), self.plane.crdplan().args(arguments.split(' ')))
    }

    /// Replaces every CRD's only version by another.
    fn apply_version_change(&self) -> Measured {
        let new: String = release(self.crds.len(), &["v1beta2"]).iter().map(Value::to_string).collect();
        fs::write(self.folder.path().join("new.json"), new).unwrap();
        self.crdplan("plan --to new.json --out plan.yaml");
        self.crdplan("apply plan.yaml --yes --operator-command true")
    }

    /// The five updates of each CRD that such a run makes, each awaited until the server has loaded it, and no more.
    fn seconds_of_bare_crd_updates(&self) -> f64 {
        let start = Instant::now();
        for round in 0..5 {
            let versions = if round % 2 == 0 { ["v1beta1", "v1beta2"] } else { ["v1beta2", "v1beta1"] };
            self.plane.install_all(&release(self.crds.len(), &versions));
            for definition in &self.crds {
                self.plane.objects_at(definition, "v1beta2");
            }
        }
        start.elapsed().as_secs_f64()
    }
}

pub fn run(crds: usize) {
    let small = Cluster::with(crds / 10, 1).apply_version_change();
    let cluster = Cluster::with(crds, 1);
    let (large, updates) = (cluster.apply_version_change(), cluster.seconds_of_bare_crd_updates());
    drop(cluster);
    println!(
        "apply to {crds} CRDs: {:.1} s, {:.1} s of CPU and {:.0} MB; {:.1} times the {:.1} s of a tenth; {:.1} times the {updates:.1} s of the CRD updates alone",
        large.seconds,
        large.cpu_seconds,
        large.megabytes,
        large.seconds / small.seconds,
        small.seconds,
        large.seconds / updates
    );

    let cluster = Cluster::with(crds, AUDITED_OBJECTS_PER_CRD);
    let resources =
        cluster.crds.iter().map(crd::name).chain(["customresourcedefinitions"]).collect::<Vec<_>>().join(",");
    let get = || {
        measure::process(cluster.folder.path(), cluster.plane.kubectl().args(["get", &resources, "-A", "-o", "json"]))
    };
    let [get, audit] = measure::lists(&cluster.plane, [&get, &|| cluster.crdplan("audit")]);
    println!(
        "audit of {crds} CRDs and {} objects: {:.1} s and {:.0} MB; kubectl get: {:.1} s; {:.2} times as fast",
        crds * AUDITED_OBJECTS_PER_CRD,
        audit.seconds,
        audit.megabytes,
        get.seconds,
        get.seconds / audit.seconds
    );
}
