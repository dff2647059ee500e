//! What real charts do: subcharts, conditions, crds/, `lookup`, generated values, Lists and hooks.

use serde_json::{Value, json};

use super::release::{NAME, Release};
use crate::harness::{Helm, crd};

const GENERATED: &str = r#"{{- $ca := genCA "demo" 1 }}
{{- if not (lookup "v1" "ConfigMap" .Release.Namespace "operator") }}{{ fail "lookup found nothing" }}{{ end }}
{{- if not (.Capabilities.APIVersions.Has "GROUP/v1") }}{{ fail "the capabilities are made up" }}{{ end }}
apiVersion: v1
kind: Secret
metadata: {name: generated}
data: {password: {{ randAlphaNum 12 | b64enc | quote }}, ca: {{ $ca.Cert | b64enc | quote }} }
---
HOOKED_CRD
"#;

fn subchart(release: &Release<'_>, name: &str) -> String {
    release.write(
        &format!("chart-2/charts/{name}/Chart.yaml"),
        &format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n"),
    );
    format!("chart-2/charts/{name}")
}

fn with_conversion_webhook(mut definition: Value, ca_bundle: Option<&str>) -> Value {
    let mut config = json!({"url": "https://127.0.0.1:1/convert"});
    if let Some(bundle) = ca_bundle {
        config["caBundle"] = bundle.into();
    }
    let webhook = json!({"clientConfig": config, "conversionReviewVersions": ["v1"]});
    definition["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    definition
}

/// A post-renderer that changes the operator's tier, as this Helm names it.
fn own_post_renderer(release: &Release<'_>) -> String {
    release.write_script(".helm/plugins/mine/run.sh", r#"exec sed "s/gold-secret/$1/""#);
    if release.helm == Helm::Three {
        return ".helm/plugins/mine/run.sh".into();
    }
    let command = json!([{"command": "${HELM_PLUGIN_DIR}/run.sh"}]);
    let plugin = json!({
        "apiVersion": "v1", "type": "postrenderer/v1", "name": "mine", "version": "1.0.0",
        "runtime": "subprocess", "runtimeConfig": {"platformCommand": command},
    });
    release.write(".helm/plugins/mine/plugin.yaml", &plugin.to_string());
    "mine".into()
}

pub fn subcharts_lookups_and_generated_values(release: &Release<'_>) {
    let crd = |kind: &str, fields: &[&str]| release.crd(kind, &[("v1", fields)]);
    let leaving_templates = crd("Barrel", &["wood", "hoops"]);
    let entering_templates = crd("Mill", &["grit", "sails"]);
    let in_a_list = crd("Vat", &["litres"]);
    let switched_off = crd("Cask", &["age"]);
    let hooked = with_conversion_webhook(crd("Hoist", &["load", "brake"]), Some("CA_BUNDLE"));
    release.chart(1, &[&crd("Barrel", &["wood"]), &with_conversion_webhook(crd("Hoist", &["load"]), None)]);
    release.add("chart-1/crds", &crd("Mill", &["grit"]));
    release.install(&crd("Barrel", &["wood"]), json!({"wood": "oak"}));

    release.chart(2, &[]);
    let dependencies = "dependencies:\n- {name: crds, version: 1.0.0}\n- {name: store, version: 1.0.0}\n\
                        - {name: extra, version: 1.0.0, condition: extra.enabled}\n";
    release.write(
        "chart-2/Chart.yaml",
        &format!("apiVersion: v2\nname: {NAME}\nversion: 2.0.0\nkubeVersion: '>=1.33.0-0'\n{dependencies}"),
    );
    release.add(&format!("{}/templates", subchart(release, "crds")), &entering_templates);
    release.add(&format!("{}/crds", subchart(release, "store")), &leaving_templates);
    release.add(&format!("{}/crds", subchart(release, "extra")), &switched_off);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [in_a_list]});
    release.write("chart-2/templates/list.yaml", &serde_yaml::to_string(&list).unwrap());
    let hooked_text = serde_yaml::to_string(&hooked).unwrap().replace("CA_BUNDLE", "{{ $ca.Cert | b64enc }}");
    release.write(
        "chart-2/templates/generated.yaml",
        &GENERATED.replace("GROUP", &release.group()).replace("HOOKED_CRD", &hooked_text),
    );
    release.write("values.yaml", "extra: {enabled: false}\nsize: from-file\n");

    let plan = release.plan(2, "-f values.yaml").exits(0);
    assert_eq!(plan.json()["verdict"], "safe-with-plan");
    assert_eq!(plan.findings("crd-deleted")[0]["crd"], crd::name(&leaving_templates));
    assert_eq!(plan.findings("helm-ownership-missing")[0]["crd"], crd::name(&entering_templates));
    let renderer = own_post_renderer(release);
    release
        .apply(&format!("--helm-arg=--post-renderer --helm-arg={renderer} --helm-arg=--post-renderer-args=own"))
        .exits(0);

    assert_eq!(release.operator(), json!({"version": "2.0.0", "tier": "own", "size": "from-file"}));
    assert_eq!(release.stored_spec(&leaving_templates), json!({"wood": "oak"}));
    assert_eq!(release.live(&leaving_templates)["spec"]["versions"], leaving_templates["spec"]["versions"]);
    assert!(!release.exists(&switched_off));
    release.assert_record_is_true(2, &[&entering_templates, &in_a_list, &hooked]);
    let secret = release.plane.get(&format!("/api/v1/namespaces/{}/secrets/generated", release.desk.namespace)).ok();
    assert_eq!(
        release.live(&hooked)["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"],
        secret["data"]["ca"]
    );
    release.helm(&format!("upgrade {NAME} ./chart-2")).exits(0);
}

/// The operator's configuration is an object of a CRD in crds/, and the new chart sets another field in it.
pub fn own_object_of_a_crd_in_crds(release: &Release<'_>) {
    for (major, field) in [(1, "old"), (2, "new")] {
        let api_version = format!("{}/v1", release.group());
        let object =
            json!({"apiVersion": api_version, "kind": "Config", "metadata": {"name": "one"}, "spec": {field: "set"}});
        release.chart(major, &[&object]);
        release.add(&format!("chart-{major}/crds"), &release.crd("Config", &[("v1", &[field])]));
    }
    let definition = release.crd("Config", &[("v1", &[])]);
    release.helm(&format!("install {NAME} ./chart-1")).exits(0);
    release.helm("package ./chart-2").exits(0);
    let plan = format!("plan --helm-release {}/{NAME} --chart {NAME}-2.0.0.tgz --format json", release.desk.namespace);

    assert_eq!(release.crdplan(&format!("{plan} --out plan.yaml")).exits(0).findings("helm-skips-crd").len(), 1);
    release.apply("").exits(0);
    assert_eq!(release.stored_spec(&definition), json!({"new": "set"}));
    assert_eq!(release.crdplan(&plan).exits(0).steps("id"), ["helm-upgrade"]);

    release
        .crdplan("rollback plan.yaml --yes --settle 200ms --operator-command 'echo $CRDPLAN_DIRECTION >> ran'")
        .exits(0);
    assert_eq!(release.stored_spec(&definition), json!({"old": "set"}));
    assert_eq!(release.operator()["version"], "1.0.0");

    // The plan can be run again, and an operator command runs beside Helm without making it run twice.
    release.apply("--operator-command 'echo $CRDPLAN_DIRECTION >> ran'").exits(0);
    assert_eq!(release.operator()["version"], "2.0.0");
    assert_eq!(std::fs::read_to_string(release.desk.path("ran")).unwrap(), "rollback\napply\n");
    assert_eq!(release.history().len(), 4);
}

pub fn ownership_and_hooks_need_decisions(release: &Release<'_>) {
    let old = release.crd("Loom", &[("v1", &["width", "weave"])]);
    let new = release.crd("Loom", &[("v1", &["width"])]);
    let foreign = release.crd("Reel", &[("v1", &["thread", "gauge"])]);
    let older_foreign = release.crd("Reel", &[("v1", &["thread"])]);
    release.chart(1, &[&old]);
    release.install(&old, json!({"weave": "twill"}));
    release.write("other/Chart.yaml", "apiVersion: v2\nname: other\nversion: 1.0.0\n");
    release.add("other/templates", &foreign);
    release.helm("install other ./other").exits(0);

    release.chart(2, &[&old, &older_foreign]);
    let refusal = release.plan(2, "").exits(3).findings("helm-ownership-missing").remove(0);
    assert!(refusal["evidence"].as_str().unwrap().contains("/other"), "{refusal}");
    release.helm(&format!("upgrade {NAME} ./chart-2")).exits(1).says("invalid ownership metadata");

    let container = json!({"name": "apply", "image": "kubectl", "args": ["apply", "-f", "/crds"]});
    let hook = json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "upgrade", "annotations": {"helm.sh/hook": "pre-upgrade"}},
        "spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}},
    });
    release.chart(3, &[&new, &hook]);
    release.add("chart-3/crds", &older_foreign);
    assert_eq!(release.plan(3, "").exits(3).findings("helm-hook-writes-crds")[0]["decision"], true);
    let plan = release.plan(3, "--helm-arg=--no-hooks").exits(0);
    assert!(plan.steps("id").iter().all(|id| !id.contains("reels")), "another release's CRD is left alone");
    // No Job can finish here, so this ends only if the hook is skipped.
    release.apply("--helm-arg=--timeout=30s").exits(0);
    assert_eq!(release.stored_spec(&old), json!({"weave": "twill"}));
}
