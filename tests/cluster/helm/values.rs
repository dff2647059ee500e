//! Values and flags reach Helm as they were given, and the secrets among them reach nothing else.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use super::release::{NAME, Release, SECRET_VALUE};
use crate::harness::wait_for;
use crate::support::Ran;
use crate::support::http::{Reply, Server};

/// Go's syntax shows each value's type too.
const ALL_VALUES: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: values}
data: {all: {{ printf "%#v" .Values | quote }}, numbers: "{{ .Values.account }} {{ .Values.quota }}"}
"#;

fn two_charts(release: &Release<'_>) {
    for (major, fields) in [(1, ["grit"].as_slice()), (2, &["grit", "sails"])] {
        release.chart(major, &[&release.crd("Mill", &[("v1", fields)])]);
        release.write(&format!("chart-{major}/templates/values.yaml"), ALL_VALUES);
    }
}

fn rendered(release: &Release<'_>) -> Value {
    release.plane.get(&format!("/api/v1/namespaces/{}/configmaps/values", release.desk.namespace)).ok()["data"].take()
}

/// Runs crdplan with a Helm that notes its arguments in the file `arguments`.
fn watched(release: &Release<'_>, arguments: &str) -> Ran {
    let script = format!(r#"echo "$@" >>arguments; exec {} "$@""#, release.helm.program().unwrap().display());
    Ran::of(release.command(arguments).env("HELM_BIN", release.write_script("watched-helm", &script)))
}

pub fn assignments_mean_what_they_mean_to_helm(release: &Release<'_>) {
    two_charts(release);
    release.helm(&format!("install {NAME} ./chart-1 --set tier={SECRET_VALUE},gone=soon")).exits(0);
    release
        .write("values.yaml", "rows: [{key: hush-0, kept: yes}, {kept: 0o17}]\nodd: \"hush\\x85\\x7f\"\nsize: null\n");
    let flags = [
        "--values=values.yaml",
        r"--set=a.b=hush-1,n=7,t=TRUE,z=007,none=null,empty=,x\.y=hush\,2,over=hush-3,over=4",
        "--set=list={hush-4,2,false},rows[1].key=hush-5,rows[0].on=true,grid[0][1]=hush-6,json.n=1",
        "--set-string=s=12,slist={1,hush-7}",
        r#"--set-json=json={"k": ["hush-8", 1.5, {"d.e": "hush-9"}], "n": "hush-10"}, blank="#,
        r"--set-literal=lit.eral=hush\11,not=more",
    ];
    let quoted = |prefix: &str| flags.map(|flag| format!("'{prefix}{flag}'")).join(" ");
    let for_upgrade_only = "--helm-arg=--history-max --helm-arg=5 --helm-arg=--cleanup-on-fail";
    let plan = format!(
        "plan --helm-release {}/{NAME} --chart ./chart-2 --out plan.yaml --reset-values",
        release.desk.namespace
    );
    watched(release, &format!("{plan} {for_upgrade_only} {}", quoted("--helm-arg="))).exits(0);
    watched(release, "apply plan.yaml --yes --settle 200ms").exits(0);
    let through_crdplan = rendered(release);
    watched(release, "rollback plan.yaml --yes --settle 200ms").exits(0);
    let arguments = fs::read_to_string(release.desk.path("arguments")).unwrap();
    assert!(!arguments.contains("hush") && !arguments.contains(SECRET_VALUE), "{arguments}");
    let set: BTreeSet<_> = arguments.split_whitespace().filter_map(|word| word.strip_prefix("--set")).collect();
    assert_eq!(Vec::from_iter(set), ["=json.n=1", "=list[1]=2", "=n=7", "=over=4"], "only an integer needs a flag");

    release.helm(&format!("upgrade {NAME} ./chart-2 --reset-values {}", quoted(""))).exits(0);
    assert_eq!(through_crdplan, rendered(release));
}

pub fn large_integers_keep_their_digits(release: &Release<'_>) {
    two_charts(release);
    release.helm(&format!("install {NAME} ./chart-1 --set account=9007199254740993,quota=5000000")).exits(0);
    release.write("values.yaml", "quota: 7\n");
    release.plan(2, "-f values.yaml --helm-arg=--reuse-values").exits(0);
    release.apply("").exits(0);
    assert_eq!(rendered(release)["numbers"], "9007199254740993 7");
    assert_eq!(release.operator()["size"], "default-1", "--reuse-values keeps the old chart's defaults");
}

pub fn credentials_stay_off_the_command_line_and_the_terminal(release: &Release<'_>) {
    two_charts(release);
    let login = "{{ .Values.db.rootPassword }} {{ .Values.pin }} {{ .Values.secrets.door }} {{ .Values.tier }}";
    let config_map = |name: &str| {
        format!(r#"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: "{name}"}}, data: {{login: "{login}"}}}}"#)
    };
    release.write("chart-2/templates/login.yaml", &config_map("login"));
    release.write("chart-2/templates/NOTES.txt", &format!("Log in with {login}"));
    // Only the API server refuses this name, so the dry run passes. Helm quotes it.
    let hook = |event: &str| {
        let name = "{{ if not (lookup `v1` `ConfigMap` .Release.Namespace `mended`) }}_{{ end }}{{ .Values.tier }}";
        config_map(name).replace("metadata: {", &format!("metadata: {{annotations: {{helm.sh/hook: {event}}}, "))
    };
    release.write("chart-2/templates/hook.yaml", &hook("pre-upgrade"));
    release.write("chart-1/templates/hook.yaml", &hook("pre-rollback"));
    let old_values = format!("tier={SECRET_VALUE},db.rootPassword=918273645546,secrets.door=1");
    release.helm(&format!("install {NAME} ./chart-1 --set {old_values}")).exits(0);

    let plan = format!("plan --helm-release {}/{NAME} --chart ./chart-2 --out plan.yaml", release.desk.namespace);
    watched(release, &format!("{plan} --set pin=7391,secrets.door=55443322")).exits(0);
    let failed = watched(release, "apply plan.yaml --yes --settle 200ms").exits(1).says("_<value>");
    let config_maps = format!("/api/v1/namespaces/{}/configmaps", release.desk.namespace);
    release.plane.post(&config_maps, &json!({"metadata": {"name": "mended"}})).ok();
    let applied = watched(release, "apply plan.yaml --yes --settle 200ms").exits(0);
    let applied = applied.says("Log in with <value> <value> <value> <value>");
    let login = release.plane.get(&format!("{config_maps}/login")).ok()["data"]["login"].take();
    assert_eq!(login, format!("918273645546 7391 55443322 {SECRET_VALUE}"));
    let not_undone = watched(release, "rollback plan.yaml --yes --settle 200ms").exits(1).says("_<value>");

    let arguments = fs::read_to_string(release.desk.path("arguments")).unwrap();
    assert!(!arguments.contains("--set"), "{arguments}");
    for printed in [failed.err, applied.err, not_undone.err] {
        assert!(["918273645546", "55443322", SECRET_VALUE].iter().all(|it| !printed.contains(it)), "{printed}");
    }
}

pub fn secrets_stay_out_of_files_and_errors(release: &Release<'_>) {
    two_charts(release);
    release.helm(&format!("install {NAME} ./chart-1 --set tier={SECRET_VALUE}")).exits(0);
    let plan = format!("plan --helm-release {}/{NAME} --out plan.yaml --chart", release.desk.namespace);

    release.write(
        "chart-2/templates/fail.yaml",
        r#"{{ fail (printf "bad tier %s, %s" .Values.tier (b64enc .Values.tier)) }}"#,
    );
    release.plan(2, "").exits(1).says("bad tier <value>, <value>");
    fs::remove_file(release.desk.path("chart-2/templates/fail.yaml")).unwrap();
    release.plan(2, "--helm-arg=--password=hush-hush").exits(1).says("--password-stdin");

    // The kill comes once Helm has rendered the chart, when every temporary file exists.
    fs::create_dir(release.desk.path("tmp")).unwrap();
    let helm = release.helm.program().unwrap();
    let script = format!(
        r#"[ "$1" = upgrade ] || exec {0} "$@"; {0} "$@" >/dev/null; grep -rlE 'hush|{SECRET_VALUE}|{1}' tmp >found; kill -9 $CRDPLAN"#,
        helm.display(),
        release.plane.token()
    );
    let mut killed = release.shell(&format!("CRDPLAN=$$ exec crdplan {plan} ./chart-2 --set size=hush-hush"));
    killed.env("TMPDIR", release.desk.path("tmp")).env("HELM_BIN", release.write_script("killing-helm", &script));
    assert_eq!(Ran::of(&mut killed).code, None);
    if cfg!(target_os = "linux") {
        assert_eq!(fs::read_to_string(release.desk.path("found")).unwrap(), "");
    }
    let search = format!("grep -RlE 'hush|{SECRET_VALUE}|{}' tmp", release.plane.token());
    wait_for("the secrets to go", || Ran::of(&mut release.shell(&search)).out.is_empty());

    release.helm("package ./chart-2").exits(0);
    let archive = fs::read(release.desk.path(&format!("{NAME}-2.0.0.tgz"))).unwrap();
    let web = Server::replying(move |request| match request.path.as_str() {
        "/chart.tgz" => Reply::Stream(Box::new(std::io::Cursor::new(archive.clone()))),
        "/values.json?token=hush-hush" => Reply::Json(200, json!({"size": "downloaded"})),
        _ => Reply::Json(403, Value::Null),
    });
    let chart = format!("{}/chart.tgz", web.url().replace("://", "://ci:hush-hush@"));
    watched(release, &format!("{plan} {chart} -f {}/values.json?token=hush-hush", web.url())).exits(0);
    watched(release, "apply plan.yaml --yes --settle 200ms").exits(0);
    assert_eq!(release.operator()["size"], "downloaded");
    for file in ["plan.yaml", "arguments"] {
        assert!(!fs::read_to_string(release.desk.path(file)).unwrap().contains("hush"), "{file}");
    }
}
