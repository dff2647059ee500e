//! With `--base`, a folder that has not changed is built only if the pull request can reach it.

use super::flux::{flux_kustomization, flux_object, helm_release, holder, source};
use super::*;

/// The paths that the pull request prunes, each with the file that the finding names.
fn pruned(ran: &Ran) -> Vec<Value> {
    ran.findings("field-pruned").iter().map(|it| json!([it["path"], it["location"]["file"]])).collect()
}

fn template(repository: &Repository<'_>) -> String {
    let [wide, narrow] = [&["seats", "wait"][..], &["seats"]].map(|names| yaml(&[repository.crd("reach", names)]));
    format!("{{{{ if .Values.narrow }}}}\n{narrow}{{{{ else }}}}\n{wide}{{{{ end }}}}")
}

pub fn unchanged_folders(repository: &Repository<'_>) {
    repository.publish("operator", "1.0.0", &[("templates/crd.yaml", &template(repository))]);
    let folder = |name: &str, object: Value| {
        repository.write(&format!("apps/{name}/object.yaml"), &[object]);
        repository.write(&format!("apps/{name}/kustomization.yaml"), &[json!({"resources": ["object.yaml"]})]);
        let spec = json!({"path": format!("apps/{name}"), "postBuild": {"substitute": {"TEAM": "depot"}}});
        repository.write(&format!("cluster/{name}.yaml"), &[flux_kustomization(name, spec)]);
    };
    let values = |text: &str| holder("ConfigMap", "depot-values", "flux-system", json!({"values.yaml": text}));
    let from_values = json!({"valuesFrom": [{"kind": "ConfigMap", "name": "${TEAM}-values"}]});
    folder("sources", source("HelmRepository", "charts", &repository.charts.url()));
    folder("values", values("narrow: false"));
    folder("operator", helm_release("operator", "1.0.0", from_values.clone()));
    for name in ["a", "b", "c"] {
        folder(name, helm_release(name, "1.0.0", json!({})));
    }
    // Its chart is not published, and it only mentions the name of the values.
    folder("d", helm_release("d", "1.0.0", json!({"values": {"note": "depot-values"}})));
    repository.commit();
    let diff = |code| {
        let mut command =
            repository.program(env!("CARGO_BIN_EXE_crdplan"), "diff --base HEAD --to cluster --format json");
        let ran = Ran::of(command.env("CRDPLAN_LOG", "debug")).exits(code);
        repository.git("checkout -q .");
        assert_eq!(not_rendered(&ran), []);
        (pruned(&ran), ran.err.matches("starting kubectl kustomize").count())
    };
    assert_eq!(diff(0), (vec![], 0));

    // The folders of the source and of the values are built once, and the one that changes twice.
    let found = (vec![json!(["spec.wait", "apps/operator/object.yaml"])], 4);
    let mut narrowed = from_values;
    narrowed["values"] = json!({"narrow": true});
    folder("operator", helm_release("operator", "1.0.0", narrowed));
    assert_eq!(diff(3), found);
    folder("values", values("narrow: true"));
    assert_eq!(diff(3), (found.0, 5));

    // What a fork's checkout changes is not in the repository that the source names.
    let mut apps = flux_kustomization("a", json!({"path": "apps/a"}));
    apps["spec"]["sourceRef"]["name"] = "upstream".into();
    repository.write("cluster/a.yaml", &[apps, source("GitRepository", "upstream", "https://git.test/other/fleet")]);
    repository.commit();
    let gaps = not_rendered(&repository.run("diff --base HEAD --to cluster"));
    assert!(matches!(&gaps[..], [(text, false)] if text.contains("git remote add")), "{gaps:?}");
}

/// A chart in the checkout, reached through a GitRepository and through artifacts that are generated from it.
pub fn charts_in_git(repository: &Repository<'_>) {
    repository.write_chart("charts/operator", "1.0.0", &[("templates/crd.yaml", &template(repository))]);
    repository.write_text("charts/operator/values.yaml", "narrow: false");
    let release = |spec| flux_object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "operator", spec);
    let own = json!({"kind": "GitRepository", "name": "flux-system"});
    let chart = json!({"chart": "./charts/operator", "sourceRef": own, "valuesFiles": ["./settings/prod.yaml"]});
    repository.write("direct/release.yaml", &[release(json!({"chart": {"spec": chart}}))]);

    let copy = |from: &str, to: &str| json!({"from": format!("@repo/{from}"), "to": format!("@artifact/{to}"), "strategy": "Merge"});
    let artifacts = json!([
        {"name": "apps", "copy": [copy("apps/**", "deploy/")]},
        {"name": "chart", "copy": [copy("charts/operator/**", ""), copy("settings/prod.yaml", "values.yaml")]},
    ]);
    let sources = json!([{"alias": "repo", "kind": "GitRepository", "name": "flux-system"}]);
    let spec = json!({"sources": sources, "artifacts": artifacts});
    let generator = flux_object("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "all", spec);
    let mut apps = flux_kustomization("apps", json!({"path": "./deploy"}));
    apps["spec"]["sourceRef"] = json!({"kind": "ExternalArtifact", "name": "apps"});
    repository.write("generated/all.yaml", &[generator, apps]);
    repository
        .write("apps/release.yaml", &[release(json!({"chartRef": {"kind": "ExternalArtifact", "name": "chart"}}))]);
    repository.write_text("settings/prod.yaml", "other: 1");
    repository.commit();

    let narrow = yaml(&[repository.crd("reach", &["seats"])]);
    for (file, text) in [("settings/prod.yaml", "narrow: true"), ("charts/operator/templates/crd.yaml", &narrow)] {
        repository.write_text(file, text);
        for (cluster, release) in [("direct", "direct/release.yaml"), ("generated", "apps/release.yaml")] {
            let ran = repository.run(&format!("diff --base HEAD --to {cluster}")).exits(3);
            assert_eq!(pruned(&ran), [json!(["spec.wait", release])], "{}", ran.err);
            assert_eq!(not_rendered(&ran).iter().any(|(text, _)| text.contains("Chart.yaml")), cluster == "direct");
        }
        repository.write(
            "charts/operator/Chart.yaml",
            &[json!({"apiVersion": "v2", "name": "operator", "version": "2.0.0"})],
        );
        assert_eq!(not_rendered(&repository.run("diff --base HEAD --to direct")), []);
        repository.git("checkout -q .");
    }
}
