//! What `safe-as-is` promises, and what rules it out, held against a real server.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{APPLY_PATCH, CRDS, ControlPlane, Release, Test, crd, wait_for};
use crate::support::{Desk, Ran, testdata};

pub fn tests() -> Vec<Test> {
    vec![
        Test::private("a_plain_upgrade_of_each_safe_case_loses_and_refuses_nothing", Release::Current, |plane| {
            safe_cases(plane)
        }),
        Test::shared("a_missing_required_field_refuses_other_edits_and_scaling", required_field),
    ]
}

fn verdict(desk: &Desk, case: &Path) -> Value {
    let mut command = desk.command("plan --from old.yaml --objects objects.yaml --to new.yaml --format json");
    Ran::of(command.current_dir(case)).json()["verdict"].take()
}

fn safe_cases(plane: &ControlPlane) {
    let desk = Desk::new(plane, "safe");
    let folders = std::fs::read_dir(testdata("")).unwrap().map(|entry| entry.unwrap().path());
    let is_case = |folder: &Path| ["old.yaml", "new.yaml", "objects.yaml"].iter().all(|it| folder.join(it).exists());
    let safe: Vec<_> = folders.filter(|it| is_case(it) && verdict(&desk, it) == "safe-as-is").collect();
    assert!(safe.len() >= 3, "{safe:?}");
    let mut edits = 0;
    for case in safe {
        let installed = plane.load_case(&case);
        let before: Vec<_> = installed.iter().map(|crd| plane.objects(crd)).collect();
        plane.install_all(&plane.read_manifests(&case.join("new.yaml")));
        for (old, objects) in installed.iter().zip(before) {
            let new = plane.crd(crd::name(old));
            for object in objects {
                edits += read_edit_and_apply(plane, &crd::object_path(&new, &object), &object);
            }
            let path = format!("{CRDS}/{}", crd::name(old));
            plane.delete(&path).ok();
            wait_for("the CRD to go", || !plane.get(&path).is_ok());
        }
    }
    assert!(edits > 0);
}

/// Returns how many edits of `spec` the server took.
fn read_edit_and_apply(plane: &ControlPlane, path: &str, before: &Value) -> usize {
    let labelled = plane.patch(path, &json!({"metadata": {"labels": {"edited": "yes"}}})).ok();
    for part in ["spec", "status"] {
        assert!(holds(&labelled[part], &before[part]), "{path} had {}, and has {}", before[part], labelled[part]);
    }
    let mut manifest = json!({"metadata": {"name": before["metadata"]["name"]}});
    for key in ["apiVersion", "kind", "spec"].into_iter().filter(|key| !labelled[key].is_null()) {
        manifest[key] = labelled[key].clone();
    }
    plane.request("PATCH", &format!("{path}?fieldManager=gitops&force=true"), APPLY_PATCH, Some(&manifest)).ok();

    let mut accepted = 0;
    for (name, value) in before["spec"].as_object().into_iter().flatten() {
        let edited = match value {
            Value::Bool(flag) => json!(!flag),
            Value::Number(number) => json!(number.as_i64().unwrap_or_default() + 1),
            Value::String(text) => json!(format!("{text}x")),
            _ => continue,
        };
        let answer = plane.patch(&format!("{path}?dryRun=All"), &json!({"spec": {name: edited}}));
        // The made-up value may be invalid itself. No other field may stand in its way.
        let mut causes = answer.body["details"]["causes"].as_array().into_iter().flatten();
        let is_own = |cause: &Value| cause["field"] == format!("spec.{name}") || cause["field"] == "<nil>";
        assert!(answer.is_ok() || causes.all(is_own), "{path}: {}", answer.message());
        accepted += usize::from(answer.is_ok());
    }
    accepted
}

/// Whether every value of `part` is in `whole`, which may have gained defaults.
fn holds(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Null => true,
        Value::Object(fields) => fields.iter().all(|(key, value)| holds(&whole[key], value)),
        Value::Array(items) => items.iter().enumerate().all(|(index, item)| holds(&whole[index], item)),
        scalar => whole == scalar,
    }
}

fn required_field(plane: &ControlPlane) {
    let case = testdata("required-blocks-scale");
    let installed = plane.load_case(&case).remove(0);
    let target = plane.read_manifests(&case.join("new.yaml"));
    let invalid = Desk::new(plane, "required").plan(&target, json!([])).exits(3).findings("object-invalid").remove(0);
    assert!(invalid["consequence"].as_str().unwrap().contains("any change under spec, scaling included"), "{invalid}");

    plane.install_all(&target);
    let path = crd::object_path(&installed, &plane.objects(&installed)[0]);
    assert_eq!(plane.patch(&format!("{path}/scale"), &json!({"spec": {"replicas": 0}})).status, 422);
    assert_eq!(plane.patch(&path, &json!({"spec": {"fuel": "peat"}})).status, 422);
    plane.patch(&path, &json!({"metadata": {"labels": {"edited": "yes"}}})).ok();
}
