//! Generates upgrades whose versions differ in what stands beside their schemas. The server must take every bridge.

use fastrand::Rng;
use serde_json::{Value, json};

use super::compare::store;
use super::shape::Random;
use crate::harness::{CRDS, ControlPlane, crd};
use crate::support::Desk;

const UPGRADES_PER_SEED: usize = 40;

/// Each part has few forms, so that versions often agree in one and differ in another. The last version is stored.
pub fn crd(group: &str, names: &[&str], random: &mut Rng) -> Value {
    let version = |name: &&str| {
        let mut spec = json!({"name": {"type": "string"}, "replicas": {"type": "integer"}});
        spec["size"] = random.pick(
            json!([{"type": "string"}, {"type": "string"}, {"type": "string", "default": "s"}, {"type": "integer"}]),
        );
        let status = json!({"type": "object", "properties": {"replicas": {"type": "integer"}}});
        let mut root =
            json!({"type": "object", "properties": {"spec": {"type": "object", "properties": spec}, "status": status}});
        if random.percent(10) {
            root["anyOf"] = json!([{"required": ["spec"]}]);
        }
        let scale = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
        let [by_name, by_size] = [".spec.name", ".spec.size"].map(|path| json!({"jsonPath": path}));
        let column = json!({"name": "Size", "type": "string", "jsonPath": ".spec.size"});
        json!({
            "name": name, "served": true, "storage": Some(name) == names.last(), "schema": {"openAPIV3Schema": root},
            "subresources": random.pick(json!([{}, {"status": {}}, {"status": {}, "scale": scale}])),
            "additionalPrinterColumns": random.pick(json!([[], [column]])),
            "selectableFields": random.pick(json!([[], [by_name], [by_name], [by_size], [by_name, by_size]])),
        })
    };
    let mut definition = crd::with_schema(group, Value::Null);
    definition["spec"]["versions"] = names.iter().map(version).collect();
    definition
}

/// A plan from the cluster sends the CRD of each step as a dry run, so a refusal of one is among its findings.
pub fn run(plane: &ControlPlane, seeds: Vec<u64>) {
    for seed in seeds {
        let (mut random, desk) = (Rng::with_seed(seed), Desk::new(plane, "bridges"));
        let mut accepted = |group: &str, names: &[&str]| loop {
            let candidate = crd(group, names, &mut random);
            if plane.post(&format!("{CRDS}?dryRun=All"), &candidate).is_ok() {
                return candidate;
            }
        };
        let routes: [(&[&str], &[&str]); 4] =
            [(&["v1"], &["v2"]), (&["v1"], &["v1", "v2"]), (&["v2", "v1"], &["v2"]), (&["v2", "v1"], &["v2", "v3"])];
        let upgrade = |(number, (old, new)): (usize, (&[&str], &[&str]))| {
            let group = format!("n{number}.seed{seed}.bridges.test");
            (accepted(&group, old), accepted(&group, new))
        };
        let (old, new): (Vec<_>, Vec<_>) =
            routes.into_iter().cycle().take(UPGRADES_PER_SEED).enumerate().map(upgrade).unzip();
        for installed in plane.install_all(&old) {
            store(plane, &installed, &[json!({"spec": {"name": "a"}})]);
        }

        let report = desk.plan(&new, json!([]));
        assert_eq!(json!(report.findings("crd-refused")), json!([]), "seed {seed}");
        assert_eq!(json!(report.findings("crd-refusal-unchecked")), json!([]), "seed {seed}");
        let bridges = report.steps("action").iter().filter(|action| *action == "bridge").count();
        assert!(bridges >= UPGRADES_PER_SEED / 2, "seed {seed}: only {bridges} bridges");
    }
}
