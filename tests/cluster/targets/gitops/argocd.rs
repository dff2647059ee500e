//! Argo CD does not run in these tests. The expected CRDs are written out.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::process::Stdio;

use super::*;

pub fn application(name: &str, sources: Value) -> Value {
    let field = if sources.is_array() { "sources" } else { "source" };
    let destination = json!({"server": "https://kubernetes.default.svc", "namespace": "buses"});
    let spec = json!({"project": "default", field: sources, "destination": destination});
    json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": name, "namespace": "argocd"}, "spec": spec})
}

pub fn sources(repository: &Repository<'_>) {
    let (url, own) = (repository.charts.url(), "git@git.test:org/fleet.git");
    let files = [
        ("templates/crd.yaml", &*repository.template_showing_values("chart")),
        ("large.yaml", "a: chart\nb: chart\nc: chart\nd: chart"),
        ("crds/skipped.yaml", &*yaml(&[repository.crd("skipped", &["seats"])])),
    ];
    repository.publish("operator", "1.0.0", &files);
    repository.publish("part", "1.0.0", &[("crds/crd.yaml", &yaml(&[repository.crd("part", &["seats"])]))]);
    repository.write_text("values/operator.yaml", "b: git\nc: git\nd: git");
    let helm = json!({
        "valueFiles": ["large.yaml", "$values/values/operator.yaml", "absent.yaml"], "ignoreMissingValueFiles": true,
        "values": "e: unused", "valuesObject": {"c": "object", "d": "object"}, "skipCrds": true,
        "parameters": [{"name": "d", "value": "x,y"}, {"name": "f[0]", "value": "1", "forceString": true}],
    });
    let chart = json!({"repoURL": url, "chart": "operator", "targetRevision": "1.*", "helm": helm});
    let operator = application("operator", json!([chart, {"repoURL": own, "ref": "values"}]));

    repository.write_chart(
        "library",
        "1.0.0",
        &[("templates/crd.yaml", &yaml(&[repository.crd("library", &["seats"])]))],
    );
    let dependencies = json!([
        {"name": "part", "version": "1.0.0", "repository": url},
        {"name": "library", "version": "1.0.0", "repository": "file://../library"},
    ]);
    repository.write(
        "umbrella/Chart.yaml",
        &[json!({"apiVersion": "v2", "name": "umbrella", "version": "1.0.0", "dependencies": dependencies})],
    );
    for (file, subgroup) in
        [("top.yaml", "top"), ("deep/a.yaml", "deep"), ("deep/draft.yaml", "draft"), ("a.txt", "text")]
    {
        repository.write(&format!("folder/{file}"), &[repository.crd(subgroup, &["seats"])]);
    }
    repository.write("flat/a.yaml", &[repository.crd("flat", &["seats"])]);
    repository.write("flat/deep/a.yaml", &[repository.crd("too-deep", &["seats"])]);
    repository.write("built/crd.yaml", &[repository.crd("built", &["seats"])]);
    repository.write("built/kustomization.yaml", &[json!({"resources": ["crd.yaml"]})]);
    let patch = json!({"patch": yaml(&[repository.crd("built", &["wait"])])});
    let children = [
        operator,
        application("umbrella", json!({"repoURL": own, "path": "umbrella"})),
        application(
            "folder",
            json!({"repoURL": own, "path": "folder", "directory": {"recurse": true, "exclude": "{*draft*,b}"}}),
        ),
        application("flat", json!({"repoURL": own, "path": "flat", "targetRevision": "main"})),
        application("built", json!({"repoURL": own, "path": "built", "kustomize": {"patches": [patch]}})),
    ];
    repository.write_chart("root", "1.0.0", &[("templates/all.yaml", &yaml(&children))]);
    repository.write("root.yaml", &[application("root", json!({"repoURL": own, "path": "root"}))]);

    let values = json!({"a": "chart", "b": "git", "c": "object", "d": "x,y", "f": ["1"]});
    let mut expected = ["part", "library", "top", "deep", "flat"].map(|name| repository.crd(name, &["seats"])).to_vec();
    expected.extend([
        repository.crd("built", &["wait"]),
        repository.crd_showing("chart", &json!(["operator", "buses", values]).to_string()),
    ]);
    repository.assert_renders("root.yaml", &yaml(&expected));

    // No Application changes, and each of these files is reached in another way.
    repository.commit();
    repository.write_text("values/operator.yaml", "b: other");
    repository.write("library/templates/crd.yaml", &[repository.crd("library", &["wait"])]);
    repository.write("flat/a.yaml", &[repository.crd("flat", &["wait"])]);
    let report = repository.run("diff --base HEAD --to root.yaml").exits(3).json();
    let changed = report["crds"].as_array().unwrap().iter().filter(|crd| crd["change"] == "changed");
    let subgroups: Vec<_> = changed.map(|crd| crd["name"].as_str().unwrap().split('.').nth(1).unwrap()).collect();
    assert_eq!(subgroups, ["chart", "flat", "library"]);
    let as_text = || {
        let mut diff = repository.program(env!("CARGO_BIN_EXE_crdplan"), "diff --base HEAD --to root.yaml");
        Ran::of(&mut diff).exits(3).out
    };
    let text = as_text();
    assert!(text.contains("Plan against the cluster") && text.contains("next: run `crdplan plan`"), "{text}");

    repository.commit();
    repository.write_text("built/kustomization.yaml", "resources: [absent.yaml]");
    let text = as_text();
    assert!(text.starts_with("Not everything was checked"), "{text}");
    repository.git("checkout -q -- built");

    let plugin = application("plugin", json!({"repoURL": own, "path": "flat", "plugin": {"name": "a"}}));
    let set = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": "set"}, "spec": {}});
    repository.write("others.yaml", &[plugin, set]);
    repository.commit();
    repository.write("flat/a.yaml", &[repository.crd("flat", &["seats"])]);
    let with_gaps = repository.run("diff --base HEAD --to root.yaml others.yaml").exits(3);
    assert_eq!(with_gaps.findings("field-pruned").len(), 1);
    let gaps = not_rendered(&with_gaps);
    assert!(
        matches!(&gaps[..], [(a, false), (b, false)] if a.contains("plugin") && b.contains("only a cluster")),
        "{gaps:?}"
    );
}

pub fn revisions(repository: &Repository<'_>) {
    for (tag, names) in [("v1.0.0", &["seats", "wait"][..]), ("v1.1.0", &["seats"]), ("v2.0.0", &["wait"])] {
        repository.write("crds/crd.yaml", &[repository.crd("pinned", names)]);
        repository.commit();
        repository.git(&format!("tag {tag}"));
    }
    repository.write("crds/crd.yaml", &[repository.crd("pinned", &["uncommitted"])]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let foreign = format!("git://{}/repo", listener.local_addr().unwrap());
    let mut daemon = repository.program("git", "daemon --inetd --export-all --base-path=..");
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten().map(OwnedFd::from) {
            daemon.stdin(socket.try_clone().unwrap()).stdout(socket).stderr(Stdio::null()).status().unwrap();
            daemon.stdin(Stdio::null()).stdout(Stdio::null());
        }
    });
    for (url, revision, names) in [
        (ORIGIN, "main", &["uncommitted"][..]),
        (ORIGIN, "v1.0.0", &["seats", "wait"]),
        (&foreign, "main", &["wait"]),
        (&foreign, "v1.0.0", &["seats", "wait"]),
        (&foreign, "1.*", &["seats"]),
    ] {
        repository.write(
            "app.yaml",
            &[application("crds", json!({"repoURL": url, "path": "crds", "targetRevision": revision}))],
        );
        repository.assert_renders("app.yaml", &yaml(&[repository.crd("pinned", names)]));
    }
}

pub fn application_set(repository: &Repository<'_>) {
    let (plane, namespace) = (repository.plane, &repository.desk.namespace);
    for (version, names) in [("1.0.0", &["seats", "wait"][..]), ("2.0.0", &["seats"])] {
        repository.publish("operator", version, &[("templates/crd.yaml", &yaml(&[repository.crd("set", names)]))]);
    }
    buses::fleet(plane, &repository.crd("set", &["seats", "wait"]), 1, &["wait"]);
    let of_chart = |chart: &str, version: &str| {
        application(chart, json!({"repoURL": repository.charts.url(), "chart": chart, "targetRevision": version}))
    };
    let set = |version: &str| {
        let spec = json!({"generators": [{"list": {"elements": [{"chart": "operator"}]}}], "template": of_chart("{{chart}}", version)});
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": "set", "namespace": namespace}, "spec": spec})
    };
    let create = |object: &Value| {
        let (kind, plural) = (&object["kind"], object["kind"].as_str().unwrap().to_lowercase() + "s");
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = json!([{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}]);
        let spec = json!({"group": "argoproj.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.argoproj.io")}, "spec": spec});
        plane.create(&plane.install(&crd), object)
    };
    let uid = create(&set("1.0.0"))["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "name": "set", "uid": uid});
    let mut generated = of_chart("operator", "1.0.0");
    generated["metadata"] = json!({"name": "operator", "namespace": namespace, "ownerReferences": [owner]});
    create(&generated);
    repository.write("set.yaml", &[set("1.0.0")]);
    repository.commit();

    repository.write("set.yaml", &[set("2.0.0")]);
    let planned = repository.run("plan --base HEAD --to set.yaml").exits(0);
    assert_eq!(planned.findings("field-pruned")[0]["examples"][0]["name"], buses::name(0), "{}", planned.err);
    repository.write("set.yaml", &[set("{{version}}")]);
    let unknown = not_rendered(&repository.run("plan --base HEAD --to set.yaml").exits(3));
    assert!(matches!(&unknown[..], [(text, true)] if text.contains("has parameters")), "{unknown:?}");
}

pub fn helm_charts(repository: &Repository<'_>) {
    let files = [
        ("templates/crd.yaml", &*repository.template_showing_values("{{ .Values.group }}")),
        ("crds/crd.yaml", &*yaml(&[repository.crd("folder", &["seats"])])),
        ("values.yaml", "a: chart\nb: chart"),
        ("templates/operator.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: '{{ .Release.Name }}'}"),
    ];
    repository.publish("operator", "1.0.0", &files);
    repository.publish("operator", "2.0.0", &[files[0], files[2], files[3]]);
    repository.write_chart("base/charts/local", "1.0.0", &files);
    let chart = |release: &str, mut entry: Value| {
        entry["valuesInline"] = json!({"a": "inline", "c": "inline", "group": release});
        entry["releaseName"] = release.into();
        if entry["name"].is_null() {
            (entry["name"], entry["version"], entry["repo"]) =
                ("operator".into(), "1.0.0".into(), repository.charts.url().into());
        }
        entry
    };
    let charts = json!([
        chart("plain", json!({"includeCrds": true, "namespace": "depot"})),
        chart("filed", json!({"valuesFile": "file.yaml", "additionalValuesFiles": ["more.yaml"]})),
        chart("merged", json!({"valuesMerge": "merge"})),
        chart("replaced", json!({"valuesFile": "file.yaml", "valuesMerge": "replace"})),
        chart("local", json!({"name": "local"})),
    ]);
    let mut base = json!({"helmCharts": charts, "resources": ["crd.yaml"]});
    repository.write("base/kustomization.yaml", std::slice::from_ref(&base));
    repository.write("base/crd.yaml", &[repository.crd("own", &["seats"])]);
    repository.write_text("base/file.yaml", "a: file\nb: file");
    repository.write_text("base/more.yaml", "c: more");
    let patch = json!({"patch": yaml(&[repository.crd("folder", &["wait"])])});
    repository.write("prod/kustomization.yaml", &[json!({"resources": ["../base"], "patches": [patch]})]);
    repository.write("root.yaml", &[application("operator", json!({"repoURL": ORIGIN, "path": "prod"}))]);
    repository.commit();

    repository.git("clone -q . ../built");
    let build = format!("kustomize ../built/prod --enable-helm --helm-command {}", repository.helm.display());
    repository.assert_renders("root.yaml", &repository.output("kubectl", &build));
    assert_eq!(repository.output("git", "status --porcelain"), "");

    base["helmCharts"][0]["version"] = "2.0.0".into();
    repository.write("base/kustomization.yaml", &[base]);
    repository.write("prod/kustomization.yaml", &[json!({"resources": ["../base"]})]);
    let report = repository.run("diff --base HEAD --to root.yaml").json();
    let missing: Vec<_> =
        report["crds"].as_array().unwrap().iter().filter(|crd| crd["change"] != "unchanged").collect();
    assert!(matches!(missing[..], [crd] if crd["name"].as_str().unwrap().contains("folder")), "{report:#}");
}

/// Its plugin keeps both sides from being built, so only its files can show that it has changed.
pub fn unbuildable(repository: &Repository<'_>) {
    let plugin = json!({"apiVersion": "example.com/v1", "kind": "Decrypter", "metadata": {"name": "secrets"}});
    repository.write("operator/plugin.yaml", &[plugin]);
    repository.write("operator/crd.yaml", &[repository.crd("unbuilt", &["seats", "wait"])]);
    repository
        .write("operator/kustomization.yaml", &[json!({"resources": ["crd.yaml"], "generators": ["plugin.yaml"]})]);
    repository.write("root.yaml", &[application("operator", json!({"repoURL": ORIGIN, "path": "operator"}))]);
    repository.commit();
    let diff = || repository.run("diff --base HEAD --to root.yaml");
    assert!(matches!(not_rendered(&diff().exits(0))[..], [(_, false)]));
    repository.write("operator/crd.yaml", &[repository.crd("unbuilt", &["seats"])]);
    assert!(matches!(not_rendered(&diff().exits(3))[..], [(_, true)]));
}
