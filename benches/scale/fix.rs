//! `fix` beside `flux migrate -f`, which makes the same edit to the same files.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::harness::{crdplan_offline, flux_program};
use crate::measure::{self, Measured};

/// All the files lie in one folder, which is the worst case for memory.
pub fn run(files: usize) {
    let fix = |files: usize| measured(files, crdplan_offline().args(["fix", "manifests", "--to", "new.json"]));
    let (small, large) = (fix(files), fix(files * 10));
    let flux = measured(files, Command::new(flux_program().unwrap()).args(["migrate", "--yes", "-f", "manifests"]));
    println!(
        "fix, {files} manifests: {:.2} s, {:.0} MB; flux migrate -f: {:.2} s; fix takes {:.2} times as long, and {:.2} times the CPU time",
        small.seconds,
        small.megabytes,
        flux.seconds,
        small.seconds / flux.seconds,
        small.cpu_seconds / flux.cpu_seconds
    );
    println!(
        "  ten times the files: {:.1} times the time, {:.1} times the CPU time, {:.2} times the memory",
        large.seconds / small.seconds,
        large.cpu_seconds / small.cpu_seconds,
        large.megabytes / small.megabytes
    );
}

fn measured(files: usize, command: &mut Command) -> Measured {
    let folder = tempfile::tempdir().unwrap();
    let path = |number: usize| folder.path().join(format!("manifests/{number}.yaml"));
    write_crd(&folder.path().join("new.json"));
    fs::create_dir(folder.path().join("manifests")).unwrap();
    for number in 0..files {
        fs::write(path(number), manifest("v1beta2", number)).unwrap();
    }
    // A file that is still only in the page cache is cheaper to replace, and more of a small set would be.
    assert!(Command::new("sync").status().unwrap().success());
    let measured = measure::process(folder.path(), command);
    assert!(
        (0..files).all(|number| fs::read_to_string(path(number)).unwrap() == manifest("v1", number)),
        "{command:?}"
    );
    measured
}

fn manifest(version: &str, number: usize) -> String {
    format!(
        "---
# The sources of team {number}.
apiVersion: source.toolkit.fluxcd.io/{version}
kind: GitRepository
metadata:
  name: team-{number}
  namespace: flux-system
  labels:
    app.kubernetes.io/part-of: platform
spec:
  interval: 10m  # the webhook is faster
  url: ssh://git@example.com/team-{number}/manifests
  ref:
    branch: main
  secretRef:
    name: deploy-key
"
    )
}

fn write_crd(path: &Path) {
    let (text, group) = (json!({"type": "string"}), "source.toolkit.fluxcd.io");
    let object = |properties| json!({"type": "object", "properties": properties});
    let spec = json!({"interval": text, "url": text, "ref": object(json!({"branch": text})), "secretRef": object(json!({"name": text}))});
    let schema = json!({"openAPIV3Schema": object(json!({"spec": object(spec)}))});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("gitrepositories.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"plural": "gitrepositories", "kind": "GitRepository"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    fs::write(path, crd.to_string()).unwrap();
}
