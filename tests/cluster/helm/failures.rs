//! Input that has changed since planning, and a Helm that is missing, fails or is killed.

use std::fs;

use serde_json::json;

use super::release::{NAME, Release};
use crate::harness::wait_for;
use crate::support::Ran;

pub fn changed_input_is_refused(release: &Release<'_>) {
    let old = release.crd("Mill", &[("v1", &["grit"])]);
    release.chart(1, &[&old]);
    release.chart(2, &[&release.crd("Mill", &[("v1", &["grit", "sails"])])]);
    release.install(&old, json!({"grit": "40"}));
    release.write("values.yaml", "size: large\n");
    release
        .crdplan("plan --helm-release default/absent --chart ./chart-2")
        .exits(1)
        .says("there is no Helm release default/absent");
    release.plan(2, "-f values.yaml --set tier=silver").exits(0);

    Ran::of(release.command("apply plan.yaml --yes").env("HELM_BIN", "./no-helm")).exits(1).says("install Helm 3 or 4");
    release.apply("--helm-arg=--atomic").exits(1).says("crdplan rollback");
    release.crdplan("job plan.yaml --image any").exits(1).says("Helm");

    release.write("values.yaml", "size: small\n");
    release.apply("").exits(1).says("the values have changed since planning");
    release.write("values.yaml", "# Only the content counts.\nsize: large\n");

    release.write("chart-2/templates/more.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: more}\n");
    release.apply("").exits(1).says("has changed since planning");
    fs::remove_file(release.desk.path("chart-2/templates/more.yaml")).unwrap();

    // On another machine the plan comes alone, so `--set` is given again.
    fs::remove_file(release.desk.path("plan.yaml.helm-args")).unwrap();
    release.apply("").exits(1).says("PLAN.helm-args");
    release.apply("--set tier=silver --dry-run").exits(0);

    release.helm(&format!("upgrade {NAME} ./chart-1 --set tier=bronze")).exits(0);
    release.apply("--set tier=silver").exits(1).says("has another chart or other values");
    assert_eq!(release.live(&old)["metadata"]["generation"], 1, "no refused run has written the CRD");
    release.plan(2, "").exits(0);

    release.helm(&format!("uninstall {NAME} --keep-history")).exits(0);
    release.apply("").exits(1).says("lan again");
    release.plan(2, "").exits(1).says("add --install");
    release.plan(2, "--install").exits(0);
    release.apply("").exits(0);
    assert_eq!(release.operator()["version"], "2.0.0");
}

/// Before 1.25 Helm validates the chart's objects against the OpenAPI document, which shows a CRD's change some time after
/// the server does. That is a race, so the real Helm's refusal is recorded, and repeated until it has been met twice.
pub fn helm_waits_for_the_openapi_document(release: &Release<'_>) {
    for (major, spec) in [(1, json!({"grit": "40"})), (2, json!({"grit": "40", "sieve": "fine"}))] {
        let fields: Vec<_> = spec.as_object().unwrap().keys().map(String::as_str).collect();
        let api_version = format!("{}/v1", release.group());
        release.chart(
            major,
            &[&json!({"apiVersion": api_version, "kind": "Mill", "metadata": {"name": "own"}, "spec": spec})],
        );
        release.add(&format!("chart-{major}/crds"), &release.crd("Mill", &[("v1", &fields)]));
    }
    release.helm(&format!("install {NAME} ./chart-1")).exits(0);
    wait_for("Helm to refuse the new field", || {
        let refusal = release.helm(&format!("upgrade {NAME} ./chart-2 --dry-run=server")).err;
        release.write("refusal", &refusal);
        refusal.contains(r#"unknown field "sieve""#)
    });
    release.plan(2, "").exits(0);

    // Only with these instructions does the post-renderer give Helm the chart's objects.
    let script = format!(
        r#"for word; do [ -f "$word/instructions.json" ] && grep -q SubstituteLiveSpecs "$word/instructions.json" && validates=yes; done
if [ "$validates" ] && [ "$(wc -l <refused)" -lt 2 ]; then echo >>refused; cat refusal >&2; exit 1; fi
exec {} "$@""#,
        release.helm.program().unwrap().display()
    );
    release.write("refused", "");
    let lagging_helm = release.write_script("lagging-helm", &script);
    Ran::of(release.command("apply plan.yaml --yes --settle 200ms").env("HELM_BIN", lagging_helm)).exits(0);
    assert_eq!(fs::read_to_string(release.desk.path("refused")).unwrap(), "\n\n");
    assert_eq!(release.history(), ["superseded", "deployed"]);
    assert_eq!(release.plane.objects(&release.crd("Mill", &[("v1", &[])]))[0]["spec"]["sieve"], "fine");
}

pub fn failed_and_killed_helm_is_resumed(release: &Release<'_>) {
    let old = release.crd("Oven", &[("v1alpha1", &["heat"])]);
    let new = release.crd("Oven", &[("v1", &["heat"])]);
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "wait", "image": "none"}]});
    let endless_hook = json!({
        "apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": pod}},
        "metadata": {"name": "endless", "annotations": {"helm.sh/hook": "pre-upgrade", "helm.sh/hook-delete-policy": "hook-succeeded"}},
    });
    release.chart(1, &[&old]);
    release.chart(2, &[&new, &endless_hook]);
    release.install(&old, json!({"heat": "high"}));
    release.plan(2, "").exits(0);

    // The real upgrade is the one call with --wait. It is killed once it has recorded its revision as pending.
    let helm = release.helm.program().unwrap();
    let script = format!(
        r#"case " $* " in *" --wait "*) ;; *) exec {helm} "$@" ;; esac
exec 3<&0
{helm} "$@" <&3 &
until {helm} history {NAME} --namespace {namespace} | grep -q pending-upgrade; do sleep 0.2; done
kill -9 $!
exit 137"#,
        helm = helm.display(),
        namespace = release.desk.namespace,
    );
    let killing_helm = release.write_script("killing-helm", &script);
    let mut apply = release.command("apply plan.yaml --yes --settle 200ms");
    Ran::of(apply.env("HELM_BIN", killing_helm)).exits(1).says("helm upgrade failed");
    assert_eq!(release.history(), ["deployed", "pending-upgrade"]);

    release.apply("--helm-arg=--timeout=1s").exits(1).says("marking revision 2 as failed").says("helm upgrade failed");
    assert_eq!(release.history(), ["deployed", "failed", "failed"]);

    release.apply("--helm-arg=--no-hooks").exits(0);
    assert_eq!(release.operator()["version"], "2.0.0");
    assert_eq!(release.stored_spec(&old), json!({"heat": "high"}));
    release.assert_record_is_true(4, &[&new]);
    release.assert_record_is_true(3, &[&new]);
}
