//! Tests of the module as its callers see it. Agreement with kubectl is in `tests/cluster/manifest.rs`.

mod bad_input;
mod files;
mod formats;
mod lines;
mod properties;
mod writing;

use std::io::Write;

use tempfile::NamedTempFile;

use super::*;
use crate::json::{Value, json};

const HEAD: &str = "apiVersion: example.com/v1\nkind: Bus\n";

fn file(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<Document>, Error> {
    read_all(&[file(bytes).path().into()])
}

#[track_caller]
fn values(bytes: impl AsRef<[u8]>) -> Vec<Value> {
    read(bytes).unwrap().into_iter().map(|document| document.value).collect()
}

/// The message, from just after the file's name.
#[track_caller]
fn refusal(bytes: impl AsRef<[u8]>) -> String {
    let file = file(bytes);
    let message = read_all(&[file.path().into()]).map(|documents| documents.len()).unwrap_err().to_string();
    message.strip_prefix(file.path().to_str().unwrap()).expect("the message names the file").into()
}

fn bus(name: &str) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Bus", "metadata": {"name": name}})
}

/// Objects of a little over `bytes` each, whose strings would mislead a careless scan.
fn buses(count: usize, bytes: usize) -> Vec<Value> {
    let padded = |index| {
        let mut bus = bus(&format!("bus-{index}"));
        bus["spec"] = json!({"items": [{"note": "]}\\\"{\n- a\n---\nitems:\n"}], "padding": "x".repeat(bytes)});
        bus
    };
    (0..count).map(padded).collect()
}

/// With its keys in kubectl's order: `items` before `kind`.
fn list(items: &[Value]) -> Value {
    json!({"apiVersion": "v1", "items": items, "kind": "List", "metadata": {"resourceVersion": ""}})
}

fn pretty(value: &Value) -> String {
    serde_json::to_string_pretty(value).unwrap()
}

fn lines_of(start: &Location, paths: &[KeyPath]) -> Vec<usize> {
    lines_of_many(&[(start.clone(), paths.to_vec())]).remove(0)
}
