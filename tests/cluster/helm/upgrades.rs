//! Whole upgrades and rollbacks that have a gate.

use serde_json::{Value, json};

use super::release::{NAME, Release, SECRET_VALUE};
use crate::harness::{Helm, crd};
use crate::support::Ran;

fn sample(release: &Release<'_>, version: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("{}/{version}", release.group()), "kind": "Kiln", "metadata": {"name": "sample"}, "spec": spec})
}

pub fn gated_upgrade_leaves_helm_working(release: &Release<'_>) {
    let old = release.crd("Kiln", &[("v1alpha1", &["heat"])]);
    let new = release.crd("Kiln", &[("v1", &["heat"])]);
    let added = release.crd("Tray", &[("v1", &["size"])]);
    release.chart(1, &[&old]);
    release.install(&old, json!({"heat": "high"}));
    // The release's own manifest names the version that goes, and the new chart one that is not served yet.
    release.add("chart-1/templates", &sample(release, "v1alpha1", json!({"heat": "low"})));
    release.helm(&format!("upgrade {NAME} ./chart-1")).exits(0);
    release.chart(2, &[&new, &added, &sample(release, "v1", json!({"heat": "low"}))]);

    let plan = release.plan(2, "").exits(0);
    assert!(plan.steps("action").contains(&"upgrade-operator".to_owned()));
    assert!(plan.steps("what").iter().any(|what| what.contains("into the revision that Helm recorded")));
    let names_a_release = |finding: &Value| finding["evidence"].as_str().unwrap().contains("Helm release");
    assert!(!plan.findings("version-in-use").iter().any(names_a_release), "this release moves at the gate");
    release.apply("--dry-run").exits(0);
    assert_eq!(release.history().len(), 2);
    release.apply("").exits(0);

    // The release's values are reused, and the new chart's defaults count.
    assert_eq!(release.operator(), json!({"version": "2.0.0", "tier": SECRET_VALUE, "size": "default-2"}));
    assert_eq!(release.history(), ["superseded", "superseded", "deployed"]);
    assert_eq!(release.live(&old)["status"]["storedVersions"], json!(["v1"]));
    release.assert_record_is_true(3, &[&new, &added]);

    let later = release.crd("Kiln", &[("v1", &["heat", "fan"])]);
    release.chart(3, &[&later, &release.crd("Tray", &[("v1", &["size", "rim"])])]);
    release.helm(&format!("upgrade {NAME} ./chart-3")).exits(0);
    assert_eq!(release.live(&old)["spec"]["versions"], later["spec"]["versions"]);
    release.crdplan("rollback plan.yaml --yes").exits(1).says("has changed since planning");
    release.helm(&format!("rollback {NAME}")).exits(0);
    assert_eq!(release.live(&old)["spec"]["versions"], new["spec"]["versions"]);
    assert_eq!(release.stored_spec(&old), json!({"heat": "high"}));
}

pub fn rollback_takes_the_release_back(release: &Release<'_>) {
    let old = release.crd("Kiln", &[("v1beta1", &["glaze"])]);
    let new = release.crd("Kiln", &[("v1", &["finish"])]);
    let dropped = release.crd("Vat", &[("v1", &["litres"])]);
    let added = release.crd("Tray", &[("v1", &["size"])]);
    release.chart(1, &[&old, &dropped]);
    release.chart(2, &[&new, &added]);
    release.install(&old, json!({"glaze": "ash"}));
    let first_manifest = release.manifest(1);
    let rules = json!([{"crd": crd::name(&old), "move": {"from": "spec.glaze", "to": "spec.finish"}}]);
    release.desk.write("rules.json", &[json!({"apiVersion": "crdplan/v1", "kind": "Rules", "rules": rules})]);

    let chart = format!("--helm-release {}/{NAME} --chart ./chart-2", release.desk.namespace);
    assert!(release.crdplan(&format!("simulate {chart}")).exits(0).out.contains("spec.glaze"));
    release.desk.write("git.json", &[sample(release, "v1beta1", json!({"glaze": "ash"}))]);
    assert!(release.crdplan(&format!("drift --manifests git.json {chart}")).out.contains("manifest-version-unserved"));

    assert_eq!(release.plan(2, "--rules rules.json").exits(0).findings("crd-deleted")[0]["crd"], crd::name(&dropped));
    release.apply("").exits(0);
    assert_eq!(release.stored_spec(&old), json!({"finish": "ash"}));
    assert!(release.exists(&dropped));

    // One Helm is enough for the kill, after which the next run has to wait for the Lease.
    if release.helm == Helm::Three {
        let helm = release.helm.program().unwrap();
        let script = format!(r#"[ "$1" = rollback ] || exec {} "$@"; kill -9 $PPID"#, helm.display());
        let mut rollback = release.command("rollback plan.yaml --yes --settle 200ms");
        assert_eq!(Ran::of(rollback.env("HELM_BIN", release.write_script("killing-helm", &script))).code, None);
        assert_ne!(release.manifest(1), first_manifest, "the kill came while the old revision held the live CRDs");
    }
    release.crdplan("rollback plan.yaml --yes --settle 200ms").exits(0);
    assert_eq!(release.operator()["version"], "1.0.0");
    assert_eq!(release.stored_spec(&old), json!({"glaze": "ash"}));
    assert!(release.exists(&added));
    assert_eq!(release.history(), ["superseded", "superseded", "deployed"]);
    assert_eq!([release.manifest(1), release.manifest(3)], [first_manifest.clone(), first_manifest]);
    release.assert_record_is_true(3, &[&old, &dropped]);
    let secrets = format!("/api/v1/namespaces/{}/secrets?labelSelector=!crdplan.io/run", release.desk.namespace);
    let left = release.plane.get(&secrets).ok()["items"].take();
    assert_eq!(left.as_array().unwrap().len(), 3, "only Helm's own records are left beside the run's");
}
