//! Asks both the server and `crdplan simulate` what an upgrade does to objects.

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, fs, thread};

use serde_json::{Value, json};

use crate::harness::{ControlPlane, Response, crd, crdplan_offline};

const PARALLEL_REQUESTS: usize = 4;

/// Objects that are stored as they are in `v1`, and the CRD that is then applied over them.
pub struct Upgrade {
    pub new: Value,
    /// Without `apiVersion`, `kind` and `metadata`.
    pub contents: Vec<Value>,
}

/// What became of one object.
pub struct Fate {
    /// As it reads back, without `apiVersion`, `kind` and `metadata`.
    pub content: Value,
    /// The path and message of each error on creating it anew.
    pub invalid: Vec<(String, String)>,
    pub writable: bool,
    /// Why a server-side apply of the unchanged object fails before it is merged.
    pub apply_error: Option<String>,
    /// The server's refusal of the write, or the rules that crdplan did not evaluate.
    pub remark: String,
}

impl fmt::Display for Fate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n    writable: {} {}", self.content, self.writable, self.remark)?;
        if let Some(error) = &self.apply_error {
            write!(f, "\n    server-side apply: {error}")?;
        }
        self.invalid.iter().try_for_each(|(path, message)| write!(f, "\n    invalid: {path}: {message}"))
    }
}

pub struct Observation {
    pub stored: Value,
    pub real: Fate,
    pub simulated: Fate,
    /// Older servers leave list indexes out of the paths of errors.
    has_full_paths: bool,
}

/// For each upgrade, an observation for each object in order, or the server's refusal of the CRD.
pub fn observe(plane: &ControlPlane, upgrades: &[Upgrade]) -> Vec<Result<Vec<Observation>, String>> {
    let keeps_all = |upgrade: &Upgrade| {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        crd::with_schema(upgrade.new["spec"]["group"].as_str().unwrap(), schema)
    };
    let old = plane.install_all(&upgrades.iter().map(keeps_all).collect::<Vec<_>>());
    let stored: Vec<_> = old.iter().zip(upgrades).map(|(old, upgrade)| store(plane, old, &upgrade.contents)).collect();
    let new: Vec<_> = upgrades.iter().map(|upgrade| upgrade.new.clone()).collect();
    let installed = plane.try_install_all(&new);
    let mut simulated = simulate(plane.version(), &old, &new, &stored.concat());
    let observe_one = |(installed, stored): (Response, Vec<Value>)| {
        if !installed.is_ok() {
            return Err(installed.message().to_owned());
        }
        let objects = plane.objects(&installed.body);
        assert_eq!(objects.len(), stored.len());
        let real = in_parallel(&objects, |object| real_fate(plane, &installed.body, object));
        let observations = stored.into_iter().zip(real).map(|(stored, real)| {
            let key = (crd::name(&installed.body).to_owned(), crd::name(&stored).to_owned());
            let simulated = simulated.remove(&key).unwrap_or_else(|| panic!("simulate says nothing of {key:?}"));
            Observation { stored: content(&stored), real, simulated, has_full_paths: plane.minor() >= 24 }
        });
        Ok(observations.collect())
    };
    installed.into_iter().zip(stored).map(observe_one).collect()
}

fn in_parallel<T: Sync, R: Send>(inputs: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let chunks = inputs.chunks(inputs.len().div_ceil(PARALLEL_REQUESTS).max(1));
        let threads: Vec<_> = chunks.map(|chunk| scope.spawn(|| chunk.iter().map(&work).collect::<Vec<_>>())).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

pub fn store(plane: &ControlPlane, crd: &Value, contents: &[Value]) -> Vec<Value> {
    in_parallel(&contents.iter().enumerate().collect::<Vec<_>>(), |(number, content)| {
        let mut object = (*content).clone();
        object["apiVersion"] = format!("{}/v1", crd["spec"]["group"].as_str().unwrap()).into();
        object["kind"] = "Thing".into();
        object["metadata"] = json!({"name": format!("n{number:05}")});
        plane.post(&crd::create_path(crd, &object), &object).ok()
    })
}

fn content(object: &Value) -> Value {
    let fields = object.as_object().unwrap().clone().into_iter();
    with_go_numbers(fields.filter(|(key, _)| !["apiVersion", "kind", "metadata"].contains(&key.as_str())).collect())
}

/// The server writes a float just above the range of int64 without an exponent, and serde reads that as a u64.
fn with_go_numbers(value: Value) -> Value {
    match value {
        Value::Number(number) if !number.is_i64() => number.as_f64().into(),
        Value::Array(items) => items.into_iter().map(with_go_numbers).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, value)| (key, with_go_numbers(value))).collect(),
        other => other,
    }
}

fn errors(list: &Value, path_key: &str) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    list.as_array().into_iter().flatten().map(|error| (text(&error[path_key]), text(&error["message"]))).collect()
}

fn real_fate(plane: &ControlPlane, crd: &Value, object: &Value) -> Fate {
    let mut anew = object.clone();
    anew["metadata"] = json!({"name": crd::name(object)});
    // Validation comes before the server notices that the name is taken.
    let created = plane.post(&format!("{}?dryRun=All", crd::create_path(crd, object)), &anew);
    let invalid = match created.status {
        409 => Vec::new(),
        422 => errors(&created.body["details"]["causes"], "field"),
        _ => vec![(String::new(), created.message().to_owned())],
    };
    let label = json!({"metadata": {"labels": {"touched": "yes"}}});
    let touched = plane.patch(&format!("{}?dryRun=All", crd::object_path(crd, object)), &label);
    let path = format!("{}?dryRun=All&force=true&fieldManager=gitops", crd::object_path(crd, object));
    let applied = plane.request("PATCH", &path, "application/apply-patch+yaml", Some(&anew));
    // A 422 comes from validation, after the merge.
    let apply_error = (!applied.is_ok() && applied.status != 422).then(|| applied.message().to_owned());
    Fate {
        content: content(object),
        invalid,
        apply_error,
        writable: touched.is_ok(),
        remark: touched.message().to_owned(),
    }
}

fn simulate(version: &str, old: &[Value], new: &[Value], objects: &[Value]) -> BTreeMap<(String, String), Fate> {
    let folder = tempfile::tempdir().unwrap();
    let mut command = crdplan_offline();
    command.args(["simulate", "--format", "json", "--kubernetes-version", version]);
    for (flag, documents) in [("from", old), ("to", new), ("objects", objects)] {
        let file = folder.path().join(format!("{flag}.json"));
        fs::write(&file, documents.iter().map(|document| format!("{document}\n")).collect::<String>()).unwrap();
        command.arg(format!("--{flag}")).arg(file);
    }
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let fate = |line: Value| {
        let key = (line["crd"].as_str().unwrap().to_owned(), line["name"].as_str().unwrap().to_owned());
        let remark = errors(&line["notEvaluated"], "path").into_iter().map(|(_, message)| message).collect();
        let (invalid, writable) = (errors(&line["invalid"], "path"), line["writable"] == true);
        let apply_error =
            errors(&line["applyErrors"], "path").first().map(|(path, message)| format!("{path} {message}"));
        (key, Fate { content: content(&line["object"]), invalid, writable, apply_error, remark })
    };
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).map(fate).collect()
}

impl Observation {
    /// What crdplan got wrong under the CRD `new`, if anything.
    pub fn disagreement(&self, new: &Value) -> Option<&'static str> {
        let version = new["spec"]["versions"].as_array().unwrap().iter().find(|v| v["storage"] == true).unwrap();
        // A create discards a status that is a subresource, so the server says nothing of errors in it.
        let is_comparable = |(path, message): &&(String, String)| {
            version["subresources"]["status"].is_null()
                || !path.starts_with("status")
                || (path == "status" && message.starts_with("is required"))
        };
        let real: Vec<_> = self.real.invalid.iter().collect();
        let simulated: Vec<_> = self.simulated.invalid.iter().filter(is_comparable).collect();
        // The server gives no path for a junctor, and adds the errors of one of its branches.
        let is_junctor = |message: &str| message.contains("validate") && message.contains("schema");
        let names_paths = self.has_full_paths && !real.iter().any(|(_, message)| is_junctor(message));
        if !self.simulated.remark.is_empty() {
            Some("a rule was not evaluated")
        } else if self.real.content != self.simulated.content {
            Some("it reads back differently")
        } else if real.is_empty() != simulated.is_empty() {
            Some("its validity differs")
        } else if self.real.writable != self.simulated.writable {
            Some("its writability differs")
        } else if self.real.apply_error.is_some() != self.simulated.apply_error.is_some() {
            Some("server-side apply differs")
        } else if names_paths && places(&real) != places(&simulated) {
            Some("it is invalid in other places")
        } else {
            None
        }
    }
}

/// The paths of errors, without the differences in how the two sides write them.
fn places(errors: &[&(String, String)]) -> BTreeSet<Vec<String>> {
    let place = |(path, message): &&(String, String)| {
        let mut keys: Vec<_> =
            path.split(['.', '[', ']']).filter(|key| !["", "<nil>"].contains(key)).map(str::to_owned).collect();
        if message.contains("forbidden key") {
            keys.pop();
        }
        if let Some(position) = keys.iter().position(|key| key == "ownerReferences" || key == "managedFields") {
            keys.truncate(position + 1);
        }
        keys
    };
    errors.iter().filter(|(_, message)| !message.contains("rules were not checked")).map(place).collect()
}
