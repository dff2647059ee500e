//! `diff --base` on the bump of one chart, in a Flux repository of many releases and in one of a single release.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Helm, Release, crdplan_offline};
use crate::http::{Reply, Server};
use crate::measure::{self, Measured};

pub fn run(releases: usize) {
    let charts = tempfile::tempdir().unwrap();
    let published = charts.path().to_owned();
    let server = Server::replying(move |request| {
        let file = fs::File::open(published.join(request.path.trim_start_matches('/')));
        file.map_or(Reply::Json(404, Value::Null), |file| Reply::Stream(Box::new(file)))
    });
    let helm = Helm::Three.program().unwrap();
    for (version, crd) in [("1.0.0", "testdata/fix/old.yaml"), ("2.0.0", "testdata/fix/new.yaml")] {
        write(
            charts.path(),
            "operator/Chart.yaml",
            &json!({"apiVersion": "v2", "name": "operator", "version": version}),
        );
        fs::create_dir_all(charts.path().join("operator/templates")).unwrap();
        fs::copy(crd, charts.path().join("operator/templates/crds.yaml")).unwrap();
        succeed(&helm, charts.path(), "package operator");
    }
    succeed(&helm, charts.path(), &format!("repo index . --url {}", server.url()));

    let (one, many) = (measured(1, &server.url(), &helm), measured(releases, &server.url(), &helm));
    println!(
        "diff --base, one bump among {releases} releases: {:.2} s; alone: {:.2} s; {:.2} times as long, and {:.2} times the CPU time",
        many.seconds,
        one.seconds,
        many.seconds / one.seconds,
        many.cpu_seconds / one.cpu_seconds
    );
}

/// Each release has a Flux Kustomization and a Kustomize folder of its own. No chart is in the cache.
fn measured(releases: usize, charts: &str, helm: &Path) -> Measured {
    let (folder, home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let top = folder.path();
    let object = |api: &str, kind: &str, name: &str, spec: Value| json!({"apiVersion": api, "kind": kind, "metadata": {"name": name, "namespace": "flux-system"}, "spec": spec});
    let kustomization = |name: &str| {
        let spec =
            json!({"path": format!("apps/{name}"), "sourceRef": {"kind": "GitRepository", "name": "flux-system"}});
        let kustomization = object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, spec);
        write(top, &format!("cluster/{name}.yaml"), &kustomization);
        write(top, &format!("apps/{name}/kustomization.yaml"), &json!({"resources": ["object.yaml"]}));
    };
    let release = |name: &str, version: &str| {
        let chart =
            json!({"chart": "operator", "version": version, "sourceRef": {"kind": "HelmRepository", "name": "charts"}});
        let spec = json!({"chart": {"spec": chart}, "values": {"team": name}});
        write(
            top,
            &format!("apps/{name}/object.yaml"),
            &object("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, spec),
        );
    };
    kustomization("sources");
    let source = object("source.toolkit.fluxcd.io/v1", "HelmRepository", "charts", json!({"url": charts}));
    write(top, "apps/sources/object.yaml", &source);
    for name in (0..releases).map(|number| format!("app-{number}")) {
        kustomization(&name);
        release(&name, "1.0.0");
    }
    for step in ["init -q", "add .", "-c user.name=test -c user.email=test@example.com commit -q -m first"] {
        succeed(Path::new("git"), top, step);
    }
    release("app-0", "2.0.0");

    let kubectl = Release::Current.binaries().unwrap().kubectl;
    let system = std::env::var_os("PATH").unwrap();
    let path =
        std::env::join_paths(kubectl.parent().map(Path::to_owned).into_iter().chain(std::env::split_paths(&system)));
    let mut diff = Command::new("sh");
    // The new release has a breaking change, and only a rendering of both charts finds it.
    diff.args(["-c", r#""$0" diff --base HEAD --to cluster --format json | grep -q field-pruned"#]);
    diff.arg(crdplan_offline().get_program()).env("PATH", path.unwrap()).env("HELM_BIN", helm);
    diff.envs(["XDG_CACHE_HOME", "HELM_CACHE_HOME", "HELM_CONFIG_HOME"].map(|name| (name, home.path())));
    measure::process(top, &mut diff)
}

fn write(folder: &Path, name: &str, document: &Value) {
    fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
    fs::write(folder.join(name), serde_yaml::to_string(document).unwrap()).unwrap();
}

fn succeed(program: &Path, folder: &Path, arguments: &str) {
    let output = Command::new(program).current_dir(folder).args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
}
