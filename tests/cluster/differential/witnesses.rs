//! `crdplan diff` on mutated schemas. A real API server confirms every witness, and shows what happens to random valid
//! objects: wherever one is harmed, `diff` must have an error or a warning.

use std::fs;

use fastrand::Rng;
use serde_json::{Value, json};

use super::schema::Dresser;
use super::shape::{self, Random, Shape};
use crate::harness::{ControlPlane, crd, crdplan_offline};
use crate::support::http::{conversion_webhook, renamed, with_webhook};
use crate::support::{buses, testdata};

const SCHEMAS_PER_SEED: usize = 24;
const OBJECTS_PER_SCHEMA: usize = 16;
/// An object can be created here in a dry run, as no stored one has its name.
const EMPTY_NAMESPACE: &str = "witness-none";

struct Change {
    old: Value,
    new: Value,
    /// Random objects, not all of them valid.
    contents: Vec<Value>,
}

#[derive(Debug, Default)]
struct Totals {
    schemas: usize,
    witnesses: usize,
    warnings: usize,
    valid_objects: usize,
    harmed_objects: usize,
    failures: Vec<String>,
}

pub fn mutations(plane: &ControlPlane, seeds: Vec<u64>) {
    let mut totals = Totals::default();
    for seed in seeds {
        let mut random = Rng::with_seed(seed);
        let generate = |number| change(&format!("n{number}.seed{seed}.diff.test"), &mut random.fork());
        totals.add(plane, (0..SCHEMAS_PER_SEED).map(generate).collect());
    }
    totals.assert_sound();
    assert!(totals.witnesses >= totals.schemas / 2 && totals.harmed_objects >= totals.schemas / 2, "{totals:?}");
}

/// `CRDPLAN_UPGRADE` names another folder with an `old.yaml` and a `new.yaml`, such as two releases of an operator.
pub fn of_release(plane: &ControlPlane) {
    let folder = std::env::var_os("CRDPLAN_UPGRADE").map_or_else(|| testdata("breaking-changes"), Into::into);
    let new = plane.read_manifests(&folder.join("new.yaml"));
    let pair = |old: Value| {
        let new = new.iter().find(|new| crd::name(new) == crd::name(&old))?.clone();
        Some(Change { old, new, contents: Vec::new() })
    };
    let mut totals = Totals::default();
    totals.add(plane, plane.read_manifests(&folder.join("old.yaml")).into_iter().filter_map(pair).collect());
    totals.assert_sound();
    assert!(totals.witnesses > 0);
}

pub fn through_a_webhook() {
    let findings_if = |forgets_seats: bool| {
        let webhook = conversion_webhook(move |mut object, version| {
            if forgets_seats && let Some(spec) = object["spec"].as_object_mut() {
                spec.remove("seats");
            }
            let has_spec = object["spec"].is_object();
            Some(if has_spec {
                renamed(object, &["wait", "dwell"], if version == "v2" { "dwell" } else { "wait" })
            } else {
                object
            })
        });
        let before = buses::fields(&["seats", "wait"]);
        let old = buses::crd("diff.test", &[("v1*", &before)]);
        let new = with_webhook(
            buses::crd("diff.test", &[("v1", &before), ("v2*", &buses::fields(&["seats", "dwell"]))]),
            &webhook,
        );
        let address = format!("{}/hook", webhook.url());
        let findings = diff(&[Change { old, new, contents: Vec::new() }], &["--conversion-webhook", &address]);
        let brief = |it: &Value| json!([it["severity"], it["check"], it["version"], it["path"], it["witness"]["spec"]]);
        findings.iter().map(brief).collect::<Value>()
    };
    assert_eq!(findings_if(false), json!([]));
    let expected = json!([
        ["error", "conversion-lossy", "v1", "spec.seats", {"seats": 1}],
        ["warning", "conversion-lossy", "v2", "spec.seats", null],
    ]);
    assert_eq!(findings_if(true), expected);
}

fn change(group: &str, random: &mut Rng) -> Change {
    let depth = if random.percent(35) { 2 } else { 1 };
    let (spec, status) = (Shape::fields(random, depth), Shape::fields(random, depth - 1));
    let other_spec = Shape::fields(random, depth);
    let mut dresser = Dresser { random, is_modern: true };
    let before = dresser.root(&spec, &status);
    let donors = [dresser.root(&spec, &status), dresser.root(&spec, &status), dresser.root(&other_spec, &status)];
    let mut after = before.clone();
    for _ in 0..random.usize(1..=4) {
        mutate(&mut after, &donors[random.usize(..donors.len())], random);
    }

    let mut old = crd::with_schema(group, before);
    if random.bool() {
        old["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    }
    let mut new = old.clone();
    let versions = new["spec"]["versions"].as_array_mut().unwrap();
    if random.percent(25) {
        versions.push(versions[0].clone());
        versions[0]["storage"] = false.into();
        versions[1]["name"] = "v2".into();
    }
    versions.last_mut().unwrap()["schema"]["openAPIV3Schema"] = after;
    let root = vec![("spec", Shape::Object(spec)), ("status", Shape::Object(status))];
    Change { old, new, contents: (0..OBJECTS_PER_SCHEMA).map(|_| shape::object(&root, random).into()).collect() }
}

/// Removes a field somewhere in the schema, or gives a node one keyword or all of the donor's node at that place.
fn mutate(node: &mut Value, donor: &Value, random: &mut Rng) {
    let mut children: Vec<_> = ["/items", "/additionalProperties"].map(str::to_owned).into();
    children.extend(keys(&node["properties"]).iter().map(|name| format!("/properties/{name}")));
    children.retain(|child| [&*node, donor].iter().all(|side| side.pointer(child).is_some_and(Value::is_object)));
    let is_root = node.pointer("/properties/spec").is_some();
    if let Some(child) = random.choice(&children)
        && random.percent(if is_root { 95 } else { 70 })
    {
        return mutate(node.pointer_mut(child).unwrap(), donor.pointer(child).unwrap(), random);
    }
    let mut differing = [keys(node), keys(donor)].concat();
    differing.retain(|keyword| node[keyword] != donor[keyword] && keyword != "properties");
    let (field, keyword) = (random.choice(keys(&node["properties"])), random.choice(differing));
    match (random.u8(..5), field, keyword) {
        (0, Some(field), _) => drop(node["properties"].as_object_mut().unwrap().remove(&field)),
        (1..3, _, Some(keyword)) if node["type"] == donor["type"] => node[&keyword] = donor[&keyword].clone(),
        _ => *node = donor.clone(),
    }
}

fn keys(object: &Value) -> Vec<String> {
    object.as_object().into_iter().flat_map(|fields| fields.keys().cloned()).collect()
}

fn diff(changes: &[Change], arguments: &[&str]) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    let mut command = crdplan_offline();
    command.args(["diff", "--format", "json"]).args(arguments);
    for (flag, is_old) in [("from", true), ("to", false)] {
        let file = folder.path().join(format!("{flag}.json"));
        let lines = changes.iter().map(|change| format!("{}\n", if is_old { &change.old } else { &change.new }));
        fs::write(&file, lines.collect::<String>()).unwrap();
        command.arg(format!("--{flag}")).arg(file);
    }
    let output = command.output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 3)), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["findings"].as_array().unwrap().clone()
}

/// An object that the old CRD accepted, and how the server treated it then.
struct Stored {
    manifest: Value,
    before: Behaviour,
}

/// What clients of one version see of a stored object, and can do with it.
#[derive(Debug)]
struct Behaviour {
    content: Value,
    /// The result of creating the same manifest again.
    created: Value,
    /// The path of each error on creating the object again as it reads.
    invalid_at: Vec<String>,
    is_writable: bool,
    can_be_applied: bool,
}

impl Totals {
    fn assert_sound(&self) {
        let Self { schemas, witnesses, warnings, valid_objects, harmed_objects, failures } = self;
        eprintln!(
            "{schemas} schemas, {witnesses} witnesses, {warnings} warnings; {harmed_objects} of {valid_objects} valid objects harmed"
        );
        assert!(failures.is_empty(), "{} failures:\n\n{}", failures.len(), failures.join("\n\n"));
    }

    fn add(&mut self, plane: &ControlPlane, changes: Vec<Change>) {
        let installed = plane.try_install_all(&changes.iter().map(|change| change.old.clone()).collect::<Vec<_>>());
        let changes: Vec<_> =
            changes.into_iter().zip(installed).filter(|(_, it)| it.is_ok()).map(|(it, _)| it).collect();
        let findings = diff(&changes, &["--kubernetes-version", plane.version()]);
        let findings_of = |change: &Change| -> Vec<&Value> {
            findings.iter().filter(|it| it["crd"] == crd::name(&change.old) && it["severity"] != "note").collect()
        };
        let mut stored = Vec::new();
        for change in &changes {
            stored
                .push((self.store_witnesses(plane, change, &findings_of(change)), store_random_objects(plane, change)));
        }
        let upgraded = plane.try_install_all(&changes.iter().map(|change| change.new.clone()).collect::<Vec<_>>());

        for ((change, (witnesses, objects)), response) in changes.iter().zip(stored).zip(upgraded) {
            let findings = findings_of(change);
            let refusals = ["crd-refused", "crd-refusal-unchecked", "stored-version-dropped"];
            if !response.is_ok() {
                if !findings.iter().any(|finding| refusals.iter().any(|check| finding["check"] == *check)) {
                    self.fail(change, format!("no finding foresaw this refusal: {}", response.message()));
                }
                continue;
            }
            self.schemas += 1;
            self.warnings += findings.iter().filter(|finding| finding["severity"] == "warning").count();
            for (finding, witness) in witnesses {
                self.confirm(plane, change, &finding, &witness);
            }
            for object in objects {
                self.look_for_harm(plane, change, &findings, &object);
            }
        }
    }

    fn fail(&mut self, change: &Change, what: String) {
        let versions = |crd: &Value| format!("{:.3000}", crd["spec"]["versions"].to_string());
        let (old, new) = (versions(&change.old), versions(&change.new));
        self.failures.push(format!("{}: {what}\n  old: {old}\n  new: {new}", crd::name(&change.old)));
    }

    fn store_witnesses(&mut self, plane: &ControlPlane, change: &Change, findings: &[&Value]) -> Vec<(Value, Stored)> {
        let mut stored = Vec::new();
        let errors = findings.iter().filter(|it| it["severity"] == "error" && it["check"] != "crd-refused");
        for (number, finding) in errors.enumerate() {
            let mut manifest = finding["witness"].clone();
            assert!(manifest.is_object(), "an error without a witness: {finding}");
            if change.old["spec"]["scope"] == "Cluster" {
                manifest["metadata"]["name"] = format!("witness-{number}").into();
            } else {
                manifest["metadata"]["namespace"] = namespace(plane, &format!("witness-{number}")).into();
            }
            match store(plane, &change.old, manifest, "?fieldValidation=Strict") {
                Ok(witness) => stored.push(((*finding).clone(), witness)),
                Err(refusal) => self.fail(change, format!("the old CRD refuses the witness of {finding}: {refusal}")),
            }
        }
        stored
    }

    fn confirm(&mut self, plane: &ControlPlane, change: &Change, finding: &Value, witness: &Stored) {
        let version = finding["version"].as_str().unwrap();
        let path = segments(finding["path"].as_str().unwrap_or_default());
        let before = &witness.before;
        let after = behaviour(plane, &change.new, &witness.manifest, version);
        let is_confirmed = match (finding["check"].as_str().unwrap(), &after) {
            ("version-unserved", after) => after.is_none(),
            (_, None) => false,
            ("field-pruned" | "served-version-narrower", Some(after)) => {
                lost_paths(&before.content, &after.content).iter().any(|lost| touches(lost, &path))
            }
            ("object-invalid" | "field-type-changed", Some(after)) => !after.invalid_at.is_empty(),
            ("object-frozen", Some(after)) => before.is_writable && !after.is_writable,
            ("server-side-apply-fails", Some(after)) => before.can_be_applied && !after.can_be_applied,
            ("default-changed", Some(after)) => before.created != after.created,
            (other, _) => panic!("no way to confirm {other}"),
        };
        self.witnesses += 1;
        if !is_confirmed {
            self.fail(change, format!("not confirmed: {finding}\n  before: {before:?}\n  after: {after:?}"));
        }
    }

    fn look_for_harm(&mut self, plane: &ControlPlane, change: &Change, findings: &[&Value], object: &Stored) {
        let before = &object.before;
        let after = behaviour(plane, &change.new, &object.manifest, crd::storage_version(&change.new)).unwrap();
        let mut places = lost_paths(&before.content, &after.content);
        if before.invalid_at.is_empty() {
            places.extend(after.invalid_at.iter().map(|path| segments(path)));
        }
        if before.is_writable && !after.is_writable || before.can_be_applied && !after.can_be_applied {
            places.push(Vec::new());
        }
        self.valid_objects += 1;
        self.harmed_objects += usize::from(!places.is_empty());
        let is_reported = |place: &Vec<String>| {
            findings.iter().any(|finding| touches(place, &segments(finding["path"].as_str().unwrap_or_default())))
        };
        if let Some(place) = places.iter().find(|place| !is_reported(place)) {
            let findings = json!(findings);
            self.fail(
                change,
                format!(
                    "nothing is reported at {place:?}\n  before: {before:?}\n  after: {after:?}\n  findings: {findings}"
                ),
            );
        }
    }
}

fn namespace(plane: &ControlPlane, name: &str) -> String {
    let created = plane.post("/api/v1/namespaces", &json!({"metadata": {"name": name}}));
    assert!(created.is_ok() || created.status == 409, "{created:?}");
    name.to_owned()
}

fn store_random_objects(plane: &ControlPlane, change: &Change) -> Vec<Stored> {
    let mut stored = Vec::new();
    for (number, content) in change.contents.iter().enumerate() {
        // Most random objects are invalid somewhere, so what the server objects to is taken out.
        let mut manifest = content.clone();
        manifest["apiVersion"] = format!("{}/v1", change.old["spec"]["group"].as_str().unwrap()).into();
        manifest["kind"] = "Thing".into();
        manifest["metadata"] = json!({"name": format!("n{number}"), "namespace": "default"});
        for path in errors_on_create(plane, &change.old, &manifest) {
            if let [top, field, ..] = &segments(&path)[..]
                && let Some(fields) = manifest[top].as_object_mut()
                && top != "metadata"
            {
                fields.remove(field);
            }
        }
        stored.extend(store(plane, &change.old, manifest, ""));
    }
    stored
}

fn has_status_subresource(crd: &Value, object: &Value) -> bool {
    let name = object["apiVersion"].as_str().unwrap().rsplit('/').next().unwrap();
    let mut versions = crd["spec"]["versions"].as_array().unwrap().iter();
    versions.any(|version| version["name"] == name && !version["subresources"]["status"].is_null())
}

/// Creates the object with its status. The error is the server's refusal.
fn store(plane: &ControlPlane, crd: &Value, manifest: Value, query: &str) -> Result<Stored, String> {
    let mut response = plane.post(&(crd::create_path(crd, &manifest) + query), &manifest);
    if response.is_ok() && has_status_subresource(crd, &manifest) && manifest.get("status").is_some() {
        let mut object = response.body;
        object["status"] = manifest["status"].clone();
        response = plane.put(&format!("{}/status{query}", crd::object_path(crd, &object)), &object);
    }
    if !response.is_ok() {
        return Err(response.message().to_owned());
    }
    let version = manifest["apiVersion"].as_str().unwrap().rsplit('/').next().unwrap();
    let before = behaviour(plane, crd, &manifest, version).unwrap();
    Ok(Stored { manifest, before })
}

/// None if the version is not served.
fn behaviour(plane: &ControlPlane, crd: &Value, manifest: &Value, version: &str) -> Option<Behaviour> {
    let mut manifest = manifest.clone();
    manifest["apiVersion"] = format!("{}/{version}", crd["spec"]["group"].as_str().unwrap()).into();
    let path = crd::object_path(crd, &manifest);
    let read = plane.get(&path);
    if read.status == 404 {
        return None;
    }
    let object = read.ok();
    let mut anew = object.clone();
    anew["metadata"] = manifest["metadata"].clone();
    let mut invalid_at = errors_on_create(plane, crd, &anew);
    if has_status_subresource(crd, &object) && object.get("status").is_some() && invalid_at.is_empty() {
        invalid_at = errors_in_status(plane, crd, &anew);
    }
    let label = json!({"metadata": {"labels": {"touched": "yes"}}});
    let apply = format!("{path}?dryRun=All&force=true&fieldManager=test");
    Some(Behaviour {
        content: content(&object),
        created: content(&create_in_dry_run(plane, crd, &manifest).body),
        invalid_at,
        is_writable: plane.patch(&format!("{path}?dryRun=All"), &label).is_ok(),
        can_be_applied: plane.request("PATCH", &apply, "application/apply-patch+yaml", Some(&anew)).is_ok(),
    })
}

/// The same object where no stored one has its name.
fn elsewhere(plane: &ControlPlane, crd: &Value, object: &Value) -> Value {
    let mut object = object.clone();
    if crd["spec"]["scope"] == "Cluster" {
        object["metadata"]["name"] = EMPTY_NAMESPACE.into();
    } else {
        static CREATED: std::sync::Mutex<Vec<String>> = std::sync::Mutex::new(Vec::new());
        let mut servers = CREATED.lock().unwrap();
        if !servers.contains(&plane.url()) {
            namespace(plane, EMPTY_NAMESPACE);
            servers.push(plane.url());
        }
        object["metadata"]["namespace"] = EMPTY_NAMESPACE.into();
    }
    object
}

fn create_in_dry_run(plane: &ControlPlane, crd: &Value, object: &Value) -> crate::harness::Response {
    let object = elsewhere(plane, crd, object);
    plane.post(&format!("{}?dryRun=All", crd::create_path(crd, &object)), &object)
}

fn errors_on_create(plane: &ControlPlane, crd: &Value, object: &Value) -> Vec<String> {
    error_paths(&create_in_dry_run(plane, crd, object))
}

/// A create discards the status, and an update ratchets it. So it is written to a new object that has none.
fn errors_in_status(plane: &ControlPlane, crd: &Value, object: &Value) -> Vec<String> {
    let object = elsewhere(plane, crd, object);
    let mut created = plane.post(&crd::create_path(crd, &object), &object).ok();
    created["status"] = object["status"].clone();
    let path = crd::object_path(crd, &created);
    let written = plane.put(&format!("{path}/status"), &created);
    plane.delete(&path).ok();
    // The server reports an error in the status without that prefix, or with it.
    let in_status = |path: String| if path.is_empty() || path.starts_with("status") { path } else { String::new() };
    error_paths(&written).into_iter().map(in_status).collect()
}

fn error_paths(response: &crate::harness::Response) -> Vec<String> {
    if response.is_ok() {
        return Vec::new();
    }
    let causes = response.body["details"]["causes"].as_array().into_iter().flatten();
    let causes =
        causes.filter(|cause| !cause["message"].as_str().unwrap_or_default().contains("rules were not checked"));
    let mut paths: Vec<_> =
        causes.map(|cause| cause["field"].as_str().unwrap_or_default().replace("<nil>", "")).collect();
    if paths.is_empty() {
        paths.push(String::new());
    }
    paths
}

fn content(object: &Value) -> Value {
    let fields = object.as_object().into_iter().flatten();
    fields
        .filter(|(key, _)| !["apiVersion", "kind", "metadata"].contains(&key.as_str()))
        .map(|(k, v)| (k.clone(), v.clone()))
        .collect()
}

/// The paths at which `after` lacks or changes a value of `before`.
fn lost_paths(before: &Value, after: &Value) -> Vec<Vec<String>> {
    let children: Vec<(String, &Value, Option<&Value>)> = match (before, after) {
        (Value::Object(fields), Value::Object(_)) => fields.iter().map(|(k, v)| (k.clone(), v, after.get(k))).collect(),
        (Value::Array(items), Value::Array(_)) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item, after.get(index))).collect()
        }
        _ if before == after => return Vec::new(),
        _ => return vec![Vec::new()],
    };
    let mut paths = Vec::new();
    for (key, before, after) in children {
        let below = match after {
            Some(after) => lost_paths(before, after),
            None => vec![Vec::new()],
        };
        paths.extend(below.into_iter().map(|rest| [vec![key.clone()], rest].concat()));
    }
    paths
}

/// The keys of a path as crdplan or the server writes it, with `*` for any item or key.
fn segments(path: &str) -> Vec<String> {
    path.replace("[]", ".*").split(['.', '[', ']', '"']).filter(|key| !key.is_empty()).map(str::to_owned).collect()
}

/// Whether one path lies at or below the other.
fn touches(a: &[String], b: &[String]) -> bool {
    a.iter().zip(b).all(|(a, b)| a == b || a == "*" || b == "*")
}
