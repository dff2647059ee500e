//! The additions that keep a value, after the run: `post-render`, the plugins, the alarm and the guard.

use std::fs;

use serde_json::{Value, json};

use super::release::{NAME, Release, SECRET_VALUE};
use crate::harness::{Helm, crd, wait_for};
use crate::support::Ran;
use crate::support::http::Server;

fn spec() -> Value {
    json!({"width": "2", "weave": "twill"})
}

/// Upgrades to a chart that no longer declares `weave`. Returns the old CRD.
fn upgrade_with_marker(release: &Release<'_>, flags: &str) -> Value {
    let old = release.crd("Loom", &[("v1", &["width", "weave"])]);
    release.chart(1, &[&old]);
    release.chart(2, &[&release.crd("Loom", &[("v1", &["width"])])]);
    release.chart(3, &[&release.crd("Loom", &[("v1", &["width", "depth"])])]);
    release.install(&old, spec());
    release.plan(2, &format!("--set size=hush-hush {flags}")).exits(0);
    release.apply("").exits(0);
    old
}

pub fn outlive_later_upgrades(release: &Release<'_>) {
    let old = upgrade_with_marker(release, "--no-guard");
    assert_eq!(release.operator(), json!({"version": "2.0.0", "tier": SECRET_VALUE, "size": "hush-hush"}));
    let plan = fs::read_to_string(release.desk.path("plan.yaml")).unwrap();
    assert!(!plan.contains(SECRET_VALUE) && !plan.contains("hush-hush"));
    release.assert_record_is_true(2, &[&old]);

    let plugin = format!("{}/helm-plugins/{}", env!("CARGO_MANIFEST_DIR"), release.helm.name());
    release.helm(&format!("plugin install {plugin}")).exits(0);
    let upgrade = match release.helm {
        Helm::Three => format!("keep-fields upgrade {NAME} ./chart-3"),
        Helm::Four => format!("upgrade {NAME} ./chart-3 --post-renderer crdplan"),
    };
    // Helm is told of the cluster by flags alone. Neither default leads to one that has the CRD.
    let other_cluster = Server::plain(|request| match request.path.as_str() {
        "/version" => (200, json!({"gitVersion": "v1.34.0"})),
        _ => (404, json!({"details": {"name": "anything"}})),
    });
    let mut both: Value = serde_yaml::from_slice(&fs::read(&release.desk.kubeconfig).unwrap()).unwrap();
    let context = std::mem::replace(&mut both["current-context"], "other".into());
    let other = json!({
        "current-context": "other",
        "clusters": [{"name": "other", "cluster": {"server": other_cluster.url()}}],
        "contexts": [{"name": "other", "context": {"cluster": "other"}}],
    });
    for list in ["clusters", "contexts"] {
        both[list].as_array_mut().unwrap().push(other[list][0].clone());
    }
    release.desk.write("other.json", &[other]);
    release.desk.write("both.json", &[both]);
    let flags = format!("--kubeconfig=both.json --kube-context {context} -n {}", release.desk.namespace);
    Ran::of(&mut release.shell(&format!("KUBECONFIG=other.json $HELM_BIN {upgrade} {flags}"))).exits(0);
    assert!(release.live(&old).to_string().contains("depth"));
    assert_eq!(release.stored_spec(&old), spec());
    release.crdplan("status plan.yaml").exits(0);

    release.helm(&format!("upgrade {NAME} ./chart-2")).exits(0);
    let status = release.crdplan("status plan.yaml --format json").exits(3).json();
    assert_eq!(status["missingAdditions"][0]["crd"], crd::name(&old));
    release.apply("").exits(1).says("marker on spec in v1");
    let replanned = release
        .crdplan(&format!("plan --helm-release {}/{NAME} --chart ./chart-2 --format json", release.desk.namespace));
    assert_eq!(replanned.findings("values-hidden")[0]["severity"], "error");

    // The record of the additions has outlasted them, so they can be put back.
    release.helm(&upgrade).exits(0);
    wait_for("the value to show again", || release.plane.objects(&release.live(&old))[0]["spec"] == spec());
}

pub fn guard_refuses_a_plain_upgrade(release: &Release<'_>) {
    let old = upgrade_with_marker(release, "");
    let again = release.plan(2, "").exits(0);
    assert_eq!(
        (again.steps("id"), &again.json()["verdict"]),
        (vec!["helm-upgrade".to_owned()], &json!("safe-with-plan"))
    );

    release.helm(&format!("upgrade {NAME} ./chart-3")).exits(1).says("Stored values would be pruned");
    // The old schema declares the field, so it needs no marker.
    release.helm(&format!("rollback {NAME} 1")).exits(0);
    assert_eq!(release.stored_spec(&old), spec());

    // A plan that drops the field on purpose gets through.
    let rules = json!([{"crd": crd::name(&old), "drop": {"path": "spec.weave"}}]);
    release.desk.write("rules.json", &[json!({"apiVersion": "crdplan/v1", "kind": "Rules", "rules": rules})]);
    release.plan(3, "--rules rules.json").exits(0);
    release.apply("").exits(0);
    assert_eq!(release.stored_spec(&old), json!({"width": "2"}));
}
