//! Releases that do not exist yet or any more, that Flux made, or whose record would not fit.

use serde_json::{Value, json};

use super::release::{NAME, Release};
use crate::harness::crd;
use crate::support::Ran;

fn record_path(namespace: &str, revision: u32) -> String {
    format!("/api/v1/namespaces/{namespace}/secrets/sh.helm.release.v1.{NAME}.v{revision}")
}

/// The CRD came from crds/ of the operator's chart, and moves to a chart of its own.
pub fn first_install_adopts_the_crds(release: &Release<'_>) {
    let old = release.crd("Canal", &[("v1", &["depth", "locks"])]);
    let installed = release.plane.install(&old);
    let spec = json!({"depth": "2", "locks": "3"});
    let object = json!({"apiVersion": format!("{}/v1", release.group()), "kind": "Canal", "metadata": {"name": "one"}, "spec": spec});
    release.plane.create(&installed, &object);
    release.chart(2, &[&release.crd("Canal", &[("v1", &["depth", "width"])])]);

    release.plan(2, "").exits(1).says("add --install");
    release.plan(2, "--install").exits(0);
    release.apply("").exits(0);
    release.assert_record_is_true(1, &[&old]);
    assert_eq!(release.operator()["version"], "2.0.0");

    release.crdplan("rollback plan.yaml --yes --settle 200ms").exits(0);
    release.helm(&format!("status {NAME}")).exits(1);
    assert_eq!(release.live(&old)["spec"]["versions"], old["spec"]["versions"]);
    assert_eq!(release.stored_spec(&old), spec);
}

pub fn release_of_flux_is_refused(release: &Release<'_>) {
    let old = release.crd("Well", &[("v1", &["depth"])]);
    release.chart(1, &[&old]);
    release.chart(2, &[&release.crd("Well", &[("v1", &["depth", "bucket"])])]);
    release.install(&old, json!({"depth": "9"}));

    // As for a HelmRelease with `targetNamespace`.
    let (plane, namespace) = (release.plane, &release.desk.namespace);
    let storage = format!("{namespace}-flux");
    plane.post("/api/v1/namespaces", &json!({"metadata": {"name": storage}})).ok();
    let mut record = plane.get(&record_path(namespace, 1)).ok();
    record["metadata"] = json!({"name": record["metadata"]["name"], "labels": record["metadata"]["labels"]});
    plane.post(&format!("/api/v1/namespaces/{storage}/secrets"), &record).ok();
    plane.delete(&record_path(namespace, 1)).ok();
    release.plan(2, "--install").exits(1).says("Flux made the release");
    let refusal = release
        .crdplan(&format!("plan --helm-release {storage}/{NAME} --chart ./chart-2"))
        .exits(1)
        .says("its record lies in");

    release.write("values.yaml", "");
    let advice = refusal.err.lines().find(|line| line.contains("helm template")).unwrap();
    let advice = advice.replace("helm", "$HELM_BIN").replace("CHART", "./chart-2").replace("VALUES", "values.yaml");
    Ran::of(&mut release.shell(&advice)).exits(0);
    release.apply("").exits(0);
    assert!(release.live(&old).to_string().contains("bucket"));

    plane.post(&format!("/api/v1/namespaces/{namespace}/secrets?fieldManager=helm-controller"), &record).ok();
    release.plan(2, "").exits(1).says("helm-controller wrote its record");
}

pub fn record_that_would_not_fit_is_a_decision(release: &Release<'_>) {
    let old = release.crd("Loom", &[("v1", &["width"])]);
    release.chart(1, &[&old]);
    release.install(&old, json!({"width": "2"}));
    let mut random = fastrand::Rng::with_seed(1);
    let padding: String = std::iter::repeat_with(|| random.alphanumeric()).take(530_000).collect();
    let with_padding = |length: usize| {
        let mut new = old.clone();
        new["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = padding[..length].into();
        new
    };

    release.chart(2, &[&with_padding(padding.len())]);
    let finding = release.plan(2, "").exits(3).findings("helm-record-too-large").remove(0);
    assert_eq!(finding["decision"], true);
    release.helm(&format!("upgrade {NAME} ./chart-2")).exits(1).says("Too long");

    // The remedy: the CRD is no longer a template.
    release.chart(3, &[]);
    release.add("chart-3/crds", &with_padding(padding.len()));
    release.plan(3, "").exits(0);
    release.apply("").exits(0);
    assert_eq!(release.stored_spec(&old), json!({"width": "2"}));
}

pub fn uninstalled_release_and_chart_without_crds(release: &Release<'_>) {
    let old = release.crd("Kiln", &[("v1beta1", &["heat"]), ("v1", &["heat"])]);
    release.plane.install(&old);
    let object =
        json!({"apiVersion": format!("{}/v1beta1", release.group()), "kind": "Kiln", "metadata": {"name": "one"}});
    release.chart(1, &[&object]);
    release.helm(&format!("install {NAME} ./chart-1")).exits(0);

    release.chart(2, &[]);
    release.write("chart-2/Chart.yaml", "apiVersion: v2\nname: without-crds\nversion: 2.0.0\n");
    let render = release.helm(&format!("template {NAME} ./chart-2 --include-crds")).exits(0).out;
    let plan = format!("plan --helm-release {}/{NAME} --chart ./chart-1 --fail-on warning", release.desk.namespace);
    for report in [release.crdplan(&plan), release.crdplan_with_input("plan --to - --fail-on warning", &render)] {
        let report = report.exits(0).out;
        assert!(report.contains("Neither the release nor the chart has CRDs"), "{report}");
    }

    // It is another matter if the release of this chart has CRDs, which Helm would delete.
    for major in [1, 2] {
        let name = &release.desk.namespace;
        release.write(
            &format!("own-{major}/Chart.yaml"),
            &format!("apiVersion: v2\nname: {name}\nversion: {major}.0.0\n"),
        );
        release.add(
            &format!("own-{major}/templates"),
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "own"}}),
        );
    }
    release.add("own-1/templates", &release.crd("Tray", &[("v1", &["size"])]));
    release.helm("install own ./own-1").exits(0);
    let render = release.helm("template own ./own-2").exits(0).out;
    assert_eq!(release.crdplan_with_input("plan --to - --format json", &render).findings("crd-deleted").len(), 1);

    // Helm keeps a failed revision as it is, and marks only the latest as uninstalled.
    for _ in 0..2 {
        release.helm(&format!("upgrade {NAME} ./chart-1")).exits(0);
    }
    release.helm(&format!("uninstall {NAME} --keep-history")).exits(0);
    release
        .plane
        .patch(&record_path(&release.desk.namespace, 2), &json!({"metadata": {"labels": {"status": "failed"}}}))
        .ok();
    let report = release.desk.plan(&[release.crd("Kiln", &[("v1", &["heat"])])], json!([])).exits(0);
    assert_eq!(report.findings("version-in-use"), Vec::<Value>::new());
}

pub fn rollback_ignores_a_record_of_an_earlier_installation(release: &Release<'_>) {
    let old = release.crd("Mill", &[("v1", &["grit"])]);
    let hook = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "hook", "annotations": {"helm.sh/hook": "pre-upgrade,pre-rollback"}}});
    release.chart(1, &[&old, &hook]);
    release.chart(2, &[&release.crd("Mill", &[("v1", &["grit", "sails"])]), &hook]);
    let (plane, namespace) = (release.plane, &release.desk.namespace);

    // What a rollback leaves if it is killed while Helm runs.
    release.helm(&format!("install {NAME} ./chart-1 --set tier=first")).exits(0);
    let mut copy = plane.get(&record_path(namespace, 1)).ok();
    copy["metadata"] = json!({"name": format!("crdplan.original.{NAME}.v1")});
    plane.post(&format!("/api/v1/namespaces/{namespace}/secrets"), &copy).ok();
    release.helm(&format!("uninstall {NAME} --wait")).exits(0);

    release.helm(&format!("install {NAME} ./chart-1 --set tier=second")).exits(0);
    release.plan(2, "--helm-arg=--no-hooks --helm-arg=--description=planned").exits(0);
    release.apply("").exits(0);
    release.crdplan("rollback plan.yaml --yes --settle 200ms").exits(0);
    assert_eq!(release.operator()["tier"], "second");
    assert!(
        !plane.get(&format!("/api/v1/namespaces/{namespace}/configmaps/{}", crd::name(&hook))).is_ok(),
        "no hook has run"
    );
}
