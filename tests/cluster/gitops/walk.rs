//! Runs the commands of `docs/upgrade-by-pull-request.md` under a real Argo CD.

use std::fs;

use serde_json::json;

use super::argocd::project;
use crate::harness::{ARGO_CD, ControlPlane, Helm, Test, wait_for};
use crate::manual::Walk;
use crate::support::Ran;

const NAME: &str = "upgrade-by-pull-request";

pub fn tests() -> Vec<Test> {
    vec![Test::with_argo_cd("walk::by_pull_request", by_pull_request)]
}

fn by_pull_request(plane: &ControlPlane) {
    let walk = Walk::new(plane, NAME);
    walk.provide("helm", &Helm::Three.program().unwrap());
    let shell = |script: &str| Ran::of(&mut walk.shell(script)).exits(0);
    let origin = format!("file://{}", walk.folder().with_file_name("origin.git").display());
    let write = |name: &str, path: &str| {
        let destination = json!({"server": "https://kubernetes.default.svc", "namespace": "default"});
        let source = json!({"repoURL": origin, "path": path, "targetRevision": "main"});
        let policy = json!({"automated": {"prune": true, "selfHeal": true}});
        let spec = json!({"project": NAME, "source": source, "destination": destination, "syncPolicy": policy});
        let metadata = json!({"name": format!("{NAME}-{name}"), "namespace": "argocd"});
        let application =
            json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec});
        let file = walk.folder().join(format!("clusters/prod/{name}.yaml"));
        fs::write(file, serde_yaml::to_string(&application).unwrap()).unwrap();
        application
    };
    shell(
        "mkdir -p clusters/prod && git config --global user.name test && git config --global user.email test@example.com",
    );
    let applications = [write("operator", "v1"), write("parcels", "apps"), write("root", "clusters/prod")];
    shell(&format!(
        "git init -q --bare -b main ../origin.git && git init -q -b main && git remote add origin {origin} && \
         git add -A && git commit -qm start && git push -q origin main"
    ));
    plane.post(&format!("{ARGO_CD}/appprojects"), &project(NAME)).ok();
    let path = |name: &str| format!("{ARGO_CD}/applications/{NAME}-{name}");
    for (name, application) in ["operator", "parcels", "root"].into_iter().zip(&applications) {
        plane.post(&format!("{ARGO_CD}/applications"), application).ok();
        wait_for("a sync", || plane.get(&path(name)).body["status"]["sync"]["status"] == "Synced");
    }
    write("operator", "v2");

    walk.run(&walk.upgrade);
    walk.assert_is_at(2);
    walk.run(&walk.undo);
    walk.assert_is_at(1);
    for name in ["root", "parcels", "operator"] {
        plane.delete(&path(name));
    }
}
