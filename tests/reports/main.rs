//! Reports of real plans, made by the binary from files.

mod browser;
mod diff;
mod formats;
mod page;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

/// crdplan in `folder`, with no cluster in reach and a fixed date.
fn command(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_crdplan"));
    command.current_dir(folder).env("KUBECONFIG", "/dev/null").env("SOURCE_DATE_EPOCH", "1900000000");
    command
}

/// Returns what crdplan printed. An open decision is no failure.
fn crdplan(folder: &Path, arguments: &[&str]) -> String {
    let output = command(folder).args(arguments).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(0 | 3)), "{arguments:?} in {}: {errors}", folder.display());
    String::from_utf8(output.stdout).unwrap()
}

fn plan(folder: &Path, arguments: &[&str]) -> String {
    let inputs = ["plan", "--from", "old.yaml", "--to", "new.yaml", "--objects", "objects.yaml"];
    crdplan(folder, &[&inputs, arguments].concat())
}

fn testdata(case: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata").join(case)
}

/// Every folder of `testdata` that holds an upgrade.
fn cases() -> Vec<PathBuf> {
    let folders = fs::read_dir(testdata("")).unwrap().map(|entry| entry.unwrap().path());
    let is_upgrade =
        |folder: &PathBuf| ["old.yaml", "new.yaml", "objects.yaml"].iter().all(|it| folder.join(it).exists());
    let cases: Vec<_> = folders.filter(is_upgrade).collect();
    assert!(!cases.is_empty());
    cases
}

/// An upgrade of two CRDs that prunes the field `pruned`, changes a type, narrows an enum and adds a default. Every
/// stored value holds `value`.
fn upgrade(pruned: &str, value: &str) -> TempDir {
    let crds = |spec: Value| {
        [("Bus", "buses"), ("Tram", "trams")].map(|(kind, plural)| {
            let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": spec}}});
            json!({
                "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
                "metadata": {"name": format!("{plural}.example.com")},
                "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                         "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]},
                "status": {"storedVersions": ["v1"]},
            })
        })
    };
    let text = json!({"type": "string"});
    let old = crds(json!({pruned: text, "seats": text, "livery": text, "depot": text, "line": text, "unused": text}));
    let new = crds(json!({
        "seats": {"type": "integer"},
        "livery": {"type": "string", "enum": ["red"]},
        "depot": {"type": "string", "pattern": "^[0-9]$"},
        "line": {"type": "string", "x-kubernetes-validations": [{"rule": "self == 'a'", "messageExpression": "'not ' + self"}]},
        "doors": {"type": "integer", "default": 2},
    }));
    let objects = |value: &str| {
        ["Bus", "Tram"].map(|kind| {
            json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": {"namespace": "city", "name": "first"},
                   "spec": {pruned: value, "seats": value, "livery": value, "depot": value, "line": value}})
        })
    };
    let folder = TempDir::new().unwrap();
    for (file, documents) in [("old", old), ("new", new), ("objects", objects(value)), ("git", objects("other"))] {
        fs::write(folder.path().join(format!("{file}.yaml")), format!("{}\n---\n{}\n", documents[0], documents[1]))
            .unwrap();
    }
    folder
}

/// As `upgrade`, with 25 buses, `city/bus` and `city/bus-1` to `city/bus-24`. Each has a `conductor`, which is pruned.
/// Only `city/bus-14` has a `livery`, which becomes invalid, and only `coast/tram` has `seats`, which changes its type.
fn upgrade_of_a_fleet() -> TempDir {
    let object = |kind: &str, namespace: &str, name: &str, spec: Value| json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": {"namespace": namespace, "name": name}, "spec": spec});
    let mut objects = vec![object("Tram", "coast", "tram", json!({"seats": "many"}))];
    objects.push(object("Bus", "city", "bus", json!({"conductor": "a"})));
    objects.extend((1..25).map(|number| object("Bus", "city", &format!("bus-{number}"), json!({"conductor": "a"}))));
    objects[15]["spec"]["livery"] = "green".into();
    let folder = upgrade("conductor", "many");
    fs::write(
        folder.path().join("objects.yaml"),
        json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
    )
    .unwrap();
    folder
}
