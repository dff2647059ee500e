//! What the text of a pull request may not do.

use std::os::unix::fs::symlink;
use std::sync::Mutex;

use super::argocd::application;
use super::flux::{flux_kustomization, helm_release, holder, source};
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

/// Also returns the paths that were asked for.
fn listener() -> (Server, Arc<Mutex<Vec<String>>>) {
    let paths = Arc::new(Mutex::new(Vec::new()));
    let seen = paths.clone();
    let server = Server::plain(move |request| {
        seen.lock().unwrap().push(request.path);
        (200, json!({}))
    });
    (server, paths)
}

pub fn values_schema(repository: &Repository<'_>) {
    let (server, paths) = listener();
    let crd = yaml(&[repository.crd("schema", &["seats"])]);
    let schema = json!({"$ref": format!("{}/schema.json", server.url())}).to_string();
    repository.write_chart("../part", "1.0.0", &[("values.schema.json", &schema), ("templates/crd.yaml", &crd)]);
    repository.write_chart("chart", "1.0.0", &[]);
    repository.output(&repository.helm, "package ../part -d chart/charts");
    repository.write("app.yaml", &[application("chart", json!({"repoURL": ORIGIN, "path": "chart"}))]);
    paths.lock().unwrap().clear();
    repository.assert_renders("app.yaml", &crd);
    assert_eq!(paths.lock().unwrap().len(), 0);
    repository.output(&repository.helm, "template chart");
    assert_ne!(paths.lock().unwrap().len(), 0, "Helm by itself no longer follows a $ref");
}

pub fn secrets(repository: &Repository<'_>) {
    let (server, paths) = listener();
    let crd = yaml(&[repository.crd("secret", &["seats"])]);
    let switched = format!("{{{{ if and .Values.crds (required \"a\" .Values.password) }}}}\n{crd}{{{{ end }}}}");
    repository.publish("operator", "1.0.0", &[("templates/crd.yaml", &switched)]);
    repository.publish("failing", "1.0.0", &[("templates/a.yaml", "{{ fail .Values.password }}")]);
    let namespace = &repository.desk.namespace;
    let secret = holder("Secret", "settings", namespace, json!({"CRDS": "true", "PASSWORD": "hunter2"}));
    repository.plane.post(&format!("/api/v1/namespaces/{namespace}/secrets"), &secret).ok();
    let variables = json!({"substituteFrom": [{"kind": "Secret", "name": "settings"}]});
    let mut apps = flux_kustomization("apps", json!({"path": "apps", "postBuild": variables}));
    apps["metadata"]["namespace"] = namespace.as_str().into();
    repository.write("cluster.yaml", &[apps]);

    let values = json!({"values": {"crds": "${CRDS}", "password": "${PASSWORD}"}});
    let charts = source("HelmRepository", "charts", &repository.charts.url());
    repository.write("apps/operator.yaml", &[charts, helm_release("operator", "1.0.0", values.clone())]);
    let planned = repository.run("plan --to cluster.yaml").exits(0);
    assert_eq!((not_rendered(&planned), &planned.json()["crds"][0]["change"]), (vec![], &json!("added")));

    let mut sending = helm_release("sending", "1.0.0", json!({}));
    sending["spec"]["chart"]["spec"]["sourceRef"]["name"] = "listener".into();
    let listener = source("HelmRepository", "listener", &format!("{}/${{PASSWORD}}", server.url()));
    repository.write("apps/others.yaml", &[listener, sending, helm_release("failing", "1.0.0", values)]);
    let planned = repository.run("plan --to cluster.yaml").exits(0);
    assert_eq!(not_rendered(&planned).len(), 2);
    assert!(![planned.out, planned.err].concat().contains("hunter2"));
    assert_eq!(*paths.lock().unwrap(), ["/masked00/index.yaml"]);
}
