//! Inputs from several clusters, days or pipes, and what the plan knows about where they came from.

use super::*;

const OLD: &str = "testdata/field-renamed/old.yaml";
const NEW: &str = "testdata/field-renamed/new.yaml";

fn parcel(uid: &str, spec: Value) -> Value {
    let metadata = json!({"name": "a", "namespace": "default", "uid": uid, "resourceVersion": "7"});
    json!({"apiVersion": "couriers.example.com/v1", "kind": "Parcel", "metadata": metadata, "spec": spec})
}

fn harmless(uid: &str) -> Value {
    parcel(uid, json!({"grams": 1}))
}

fn losing_a_value(uid: &str) -> Value {
    parcel(uid, json!({"grams": 1, "reDelivery": {"depot": "east"}}))
}

fn snapshot(cluster: &str, version: &str, object: &Value) -> String {
    let crd: Value = serde_yaml::from_str(&fs::read_to_string(root().join(OLD)).unwrap()).unwrap();
    let header =
        json!({"apiVersion": "crdplan/v1", "kind": "Snapshot", "cluster": cluster, "kubernetesVersion": version});
    let end = json!({"apiVersion": "crdplan/v1", "kind": "SnapshotEnd", "documents": 2, "unlisted": ["secrets"]});
    format!("{header}\n{crd}\n{object}\n{end}\n")
}

fn in_bash(script: &str) -> Output {
    let mut bash = Command::new("bash");
    bash.current_dir(root()).env("KUBECONFIG", "no-cluster").env("CRDPLAN", env!("CARGO_BIN_EXE_crdplan"));
    bash.args(["-c", script]).output().unwrap()
}

#[test]
fn different_objects_of_one_name_are_all_checked_in_any_order() {
    for other_uid in ["1", "2"] {
        let scratch = Scratch::new();
        let staging = scratch.file("staging.json", &harmless("1").to_string());
        let production = scratch.file("production.json", &losing_a_value(other_uid).to_string());
        for dumps in [format!("{staging} {production}"), format!("{production} {staging}")] {
            let report = report(&format!("plan --from {OLD} --to {NEW} --objects {dumps}"));
            assert_eq!(report["crds"][0]["objects"], 2);
            assert_eq!(findings(&report, "field-pruned").next().unwrap()["count"], 1);
            let drift = crdplan(&format!("drift --manifests {production} --from {OLD} --objects {dumps}"));
            assert_eq!(drift.status.code(), Some(3));
        }
    }
}

#[test]
fn snapshots_of_two_clusters_are_refused() {
    let scratch = Scratch::new();
    let a = scratch.file("a.json", &snapshot("a", "1.30", &harmless("1")));
    let b = scratch.file("b.json", &snapshot("b", "1.30", &losing_a_value("2")));
    for command in ["plan".into(), "simulate".into(), format!("drift --manifests {OLD}")] {
        for source in [format!("--from {a} {b}"), format!("--from {a} --objects {b}")] {
            let error = error_of(&format!("{command} {source} --to {NEW}"));
            assert!(error.contains("b.json:1: this snapshot is of another cluster than"), "{error}");
        }
    }
}

#[test]
fn a_snapshot_given_as_objects_says_what_it_says_as_from() {
    let scratch = Scratch::new();
    let file = scratch.file("snapshot.json", &snapshot("a", "1.28", &losing_a_value("1")));
    let expected = report(&format!("plan --from {file} --to {NEW}"));
    let saved_plan = |source: &str| {
        let plan = scratch.file("plan.yaml", "");
        crdplan(&format!("plan {source} --to {NEW} --out {plan}"));
        serde_yaml::from_str::<Value>(&fs::read_to_string(scratch.0.path().join("plan.yaml")).unwrap()).unwrap()
    };
    let plan = saved_plan(&format!("--from {OLD} --objects {file}"));
    assert_eq!((&plan["kubernetesVersion"], &plan["cluster"]), (&json!("1.28"), &json!("a")));
    assert!(findings(&expected, "values-unseen").any(|finding| finding.to_string().contains("secrets")));
    assert_eq!(report(&format!("plan --from {OLD} --objects {file} --to {NEW}")), expected);

    let piped = in_bash(&format!("cat {file} | \"$CRDPLAN\" plan --from {OLD} --objects - --to {NEW} -o json"));
    assert_eq!(serde_json::from_slice::<Value>(&piped.stdout).unwrap(), expected);

    let dump = scratch.file("dump.json", &harmless("2").to_string());
    for source in [format!("--from {OLD} --objects {dump} {file}"), format!("--from {file} --objects {dump}")] {
        assert_eq!(saved_plan(&source)["kubernetesVersion"], "1.28", "{source}");
    }
}

#[test]
fn a_snapshot_that_follows_a_dump_in_one_file_is_refused() {
    let scratch = Scratch::new();
    let file = scratch.file("both.json", &format!("{}\n{}", harmless("2"), snapshot("a", "1.28", &harmless("1"))));
    let error = error_of(&format!("plan --from {OLD} --objects {file} --to {NEW}"));
    assert!(error.contains("both.json:2: a snapshot starts in the middle"), "{error}");
}

#[test]
fn the_numbers_of_two_pipes_are_not_releases() {
    let objects = "testdata/field-renamed/objects.yaml";
    let output = in_bash(&format!("\"$CRDPLAN\" plan --from {OLD} --objects {objects} --to <(cat {OLD}) <(cat {NEW})"));
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("differs from the one at"));
}

#[test]
fn an_unknown_kind_in_a_known_group_is_not_passed_over() {
    let scratch = Scratch::new();
    let with_kind = |kind: &str| {
        let other = losing_a_value("2").to_string().replace("Parcel", kind);
        let dump = scratch.file("dump.json", &format!("{}\n{other}", harmless("1")));
        format!("--from {OLD} --to {NEW} --objects {dump}")
    };
    for command in ["plan", "simulate"] {
        let error = error_of(&format!("{command} {}", with_kind("PARCEL")));
        assert!(error.contains("dump.json: the object default/a has `kind: PARCEL`"), "{error}");
    }
    let report = report(&format!("plan {}", with_kind("Pallet")));
    let finding = findings(&report, "values-unseen").next().unwrap();
    assert_eq!(finding["consequence"], "Objects of the kind Pallet were not simulated.");
    let warning = String::from_utf8(crdplan(&format!("simulate {}", with_kind("Pallet"))).stderr).unwrap();
    assert!(warning.contains("not simulated: 1 object of the kind Pallet.couriers.example.com"), "{warning}");
}
