//! `plan` from files with many CRDs, or with one large schema, each beside a tenth of that size.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{crd, crdplan_offline};
use crate::measure::{self, Measured};

const FIELDS_PER_SECTION: usize = 20;

#[derive(Clone, Copy, Debug)]
enum Form {
    JsonList,
    JsonDocuments,
    YamlDocuments,
    FileForEach,
}

/// The installed CRDs, their objects, and the new CRDs.
type Upgrade = [Vec<Value>; 3];

pub fn run(crds: usize) {
    for form in [Form::JsonList, Form::JsonDocuments, Form::YamlDocuments, Form::FileForEach] {
        compare(&format!("CRDs as {form:?}"), crds, form, provider);
    }
    compare("nested fields", crds * FIELDS_PER_SECTION, Form::JsonList, nested);
}

fn compare(what: &str, size: usize, form: Form, upgrade: fn(usize) -> Upgrade) {
    let ((small, _), (large, bytes)) = (plan(upgrade(size / 10), form), plan(upgrade(size), form));
    println!(
        "plan of {size} {what}: {:.2} s of CPU, {:.1} times that of a tenth; {:.0} MB; a plan file of {:.1} MB",
        large.cpu_seconds,
        large.cpu_seconds / small.cpu_seconds,
        large.megabytes,
        bytes as f64 / 1e6
    );
}

/// Also returns the size of the plan file.
fn plan(upgrade: Upgrade, form: Form) -> (Measured, u64) {
    let folder = tempfile::tempdir().unwrap();
    for (name, items) in ["old", "objects", "new"].into_iter().zip(upgrade) {
        write(&folder.path().join(name), &items, if name == "objects" { Form::JsonList } else { form });
    }
    let arguments = "plan --from old --objects objects --to new --out plan.yaml".split(' ');
    let measured = measure::process(folder.path(), crdplan_offline().args(arguments));
    (measured, folder.path().join("plan.yaml").metadata().unwrap().len())
}

fn write(path: &Path, items: &[Value], form: Form) {
    let documents = |text: fn(&Value) -> String| items.iter().map(|item| format!("---\n{}\n", text(item))).collect();
    let text: String = match form {
        Form::JsonList => json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
        Form::JsonDocuments => documents(Value::to_string),
        Form::YamlDocuments => documents(|item| serde_yaml::to_string(item).unwrap()),
        Form::FileForEach => {
            fs::create_dir(path).unwrap();
            for item in items {
                fs::write(path.join(format!("{}.json", crd::name(item))), item.to_string()).unwrap();
            }
            return;
        }
    };
    fs::write(path, text).unwrap();
}

pub fn object_of(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

/// Ten CRDs share an API group. The last version is the storage version.
pub fn numbered_crd(number: usize, versions: &[&str], root: &Value) -> Value {
    let version = |name: &&str| json!({"name": name, "served": true, "storage": Some(name) == versions.last(), "schema": {"openAPIV3Schema": root}});
    let (group, plural) = (format!("service{}.cloud.test", number / 10), format!("resource{number}s"));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": format!("Resource{number}"), "plural": plural},
            "versions": versions.iter().map(version).collect::<Value>(),
        },
    })
}

pub fn numbered_object(definition: &Value, number: usize, spec: Value) -> Value {
    let api_version = format!("{}/{}", definition["spec"]["group"].as_str().unwrap(), crd::storage_version(definition));
    let metadata = json!({"name": format!("object-{number}"), "namespace": "default"});
    json!({"apiVersion": api_version, "kind": definition["spec"]["names"]["kind"], "metadata": metadata, "spec": spec})
}

/// As a Crossplane provider has them. Each CRD gains a version, and has a field in use renamed.
fn provider(count: usize) -> Upgrade {
    let release = |versions: &[&str], field: &str| -> Vec<_> {
        let setting = json!({"type": "string", "description": "What the cloud's API calls this. ".repeat(3)});
        let mut settings: Value = (0..40).map(|number| (format!("setting{number}"), setting.clone())).collect();
        settings[field] = json!({"type": "string"});
        let part = |name: &str| object_of(json!({name: object_of(settings.clone())}));
        let root = object_of(json!({"spec": part("forProvider"), "status": part("atProvider")}));
        (0..count).map(|number| numbered_crd(number, versions, &root)).collect()
    };
    let old = release(&["v1beta1"], "region");
    let spec = json!({"forProvider": {"region": "north", "setting1": "on"}});
    let objects = (0..3 * count).map(|number| numbered_object(&old[number / 3], number, spec.clone())).collect();
    [old, objects, release(&["v1beta1", "v1beta2"], "location")]
}

/// One CRD whose fields are in sections. A tenth of them are replaced by ones of another type, and each field is in use in one object.
fn nested(fields: usize) -> Upgrade {
    let sections = |content: &dyn Fn(usize) -> Value| -> Value {
        let firsts = (0..fields).step_by(FIELDS_PER_SECTION);
        firsts.map(|first| (format!("section{first}"), content(first))).collect()
    };
    let release = |suffix: &str| {
        let field = |number: usize| {
            let suffix = if number.is_multiple_of(10) { suffix } else { "" };
            (format!("field{number}{suffix}"), json!({"type": if suffix.is_empty() { "string" } else { "integer" }}))
        };
        let spec = sections(&|first| object_of((first..first + FIELDS_PER_SECTION).map(field).collect()));
        numbered_crd(0, &["v1"], &object_of(json!({"spec": object_of(spec)})))
    };
    let old = release("");
    let object =
        |number| numbered_object(&old, number, sections(&|first| json!({format!("field{}", first + number): "on"})));
    let objects = (0..FIELDS_PER_SECTION).map(object).collect();
    [vec![old], objects, vec![release("New")]]
}
