//! What the text of a pull request may not do.

use std::os::unix::fs::symlink;

use super::argocd::application;
use super::flux::flux_kustomization;
use super::*;

pub fn stays_inside(repository: &Repository<'_>) {
    repository.write("crd.yaml", &[repository.crd("own", &["seats"])]);
    repository.write("../private/crd.yaml", &[repository.crd("private", &["seats"])]);
    repository.write("../private/kustomization.yaml", &[json!({"resources": ["crd.yaml"]})]);
    for step in ["init -q", "add .", "commit -q -m first"] {
        repository.git(&format!("-C ../private {step}"));
    }
    let (private, marker) = (repository.desk.path("private"), repository.desk.path("marker"));
    let (private_url, marker_path) = (format!("file://{}", private.display()), marker.display());
    repository.write_chart("chart", "1.0.0", &[]);
    repository.write_chart("linking", "1.0.0", &[]);
    symlink(private.join("crd.yaml"), repository.desk.path("repo/linking/templates/crd.yaml")).unwrap();
    repository.write("base/kustomization.yaml", &[json!({"resources": ["../../private"]})]);
    repository.write("remote/kustomization.yaml", &[json!({"resources": [private_url]})]);
    let dependencies = json!([{"name": "private", "version": "1.0.0", "repository": private_url}]);
    repository.write(
        "depending/Chart.yaml",
        &[json!({"apiVersion": "v2", "name": "a", "version": "1.0.0", "dependencies": dependencies})],
    );

    let own = |path: &str, helm: Value| json!({"repoURL": ORIGIN, "path": path, "helm": helm});
    let sources = [
        own("../private", Value::Null),
        own("linking", Value::Null),
        own("linking/templates", Value::Null),
        own("base", Value::Null),
        own("remote", Value::Null),
        own("depending", Value::Null),
        own("chart", json!({"valueFiles": ["../../private/crd.yaml"]})),
        own("chart", json!({"releaseName": format!("--output-dir={marker_path}")})),
        json!({"repoURL": private_url, "path": "."}),
        json!({"repoURL": private, "path": "."}),
        json!({"repoURL": format!("--upload-pack=touch {marker_path}"), "path": "."}),
        json!({"repoURL": repository.charts.url(), "chart": format!("--destination={marker_path}")}),
        json!({"repoURL": "plugin://charts", "chart": "a"}),
    ];
    let mut objects: Vec<_> =
        sources.into_iter().enumerate().map(|(n, source)| application(&format!("a{n}"), source)).collect();
    objects.push(flux_kustomization("path", json!({"path": "../private"})));
    objects
        .push(flux_kustomization("component", json!({"path": "chart/templates", "components": ["../../../private"]})));
    repository.write("objects.yaml", &objects);

    let ran = repository.run("diff --from crd.yaml --to crd.yaml objects.yaml").exits(0);
    assert_eq!(not_rendered(&ran).len(), objects.len(), "{}", ran.err);
    assert_eq!(ran.json()["crds"].as_array().unwrap().len(), 1);
    assert!(!marker.exists() && ran.json()["verdict"] != "safe-as-is");
}
