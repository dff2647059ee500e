//! Velero backups and etcd snapshots as the installed side of a plan.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;

const VELERO: &str = "testdata/backups/velero";
const ETCD: &str = "testdata/backups/etcd.db";
const TO: &str = "--to testdata/backups/silos-new.yaml";

/// The unpacked backup with more files, as a tar archive.
fn tar_with(more: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, text) in more {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, path, text.as_bytes()).unwrap();
    }
    archive.append_dir_all("", root().join(VELERO)).unwrap();
    archive.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn save(scratch: &Scratch, name: &str, bytes: &[u8]) -> String {
    fs::write(scratch.0.path().join(name), bytes).unwrap();
    quoted(&scratch.0.path().join(name))
}

#[track_caller]
fn assert_one_silo_loses_its_auger(report: &Value, objects: u64) {
    assert_eq!(report["crds"][0]["objects"], objects);
    let pruned: Vec<_> = findings(report, "field-pruned").map(|it| (&it["path"], &it["count"])).collect();
    assert_eq!(pruned, [(&json!("spec.auger"), &json!(1))]);
}

#[test]
fn of_the_copies_in_a_velero_backup_the_one_in_the_stored_version_counts() {
    let scratch = Scratch::new();
    let packed = save(&scratch, "backup.tar.gz", &gzip(&tar_with(&[])));
    let uncompressed = save(&scratch, "backup.tar", &tar_with(&[]));
    let resources = format!("{VELERO}/resources");
    for backup in [VELERO, &packed, &uncompressed, &resources] {
        for source in [format!("--from {backup}"), format!("--from {VELERO} --objects {backup}")] {
            assert_one_silo_loses_its_auger(&report(&format!("plan {source} {TO}")), 1);
        }
    }
    let mut piped = Command::new(env!("CARGO_BIN_EXE_crdplan"));
    piped.current_dir(root()).args(format!("plan --from - {TO} -o json").split(' '));
    let output = piped.stdin(fs::File::open(scratch.0.path().join("backup.tar.gz")).unwrap()).output().unwrap();
    assert_one_silo_loses_its_auger(&serde_json::from_slice(&output.stdout).unwrap(), 1);
}

#[test]
fn copies_complete_each_other_where_several_versions_are_stored() {
    let scratch = Scratch::new();
    let path = "resources/customresourcedefinitions.apiextensions.k8s.io/cluster/silos.silos.example.com.json";
    let mut crd: Value = serde_json::from_slice(&fs::read(root().join(VELERO).join(path)).unwrap()).unwrap();
    crd["spec"]["versions"][0]["storage"] = json!(false);
    crd["spec"]["versions"][1]["storage"] = json!(true);
    crd["status"]["storedVersions"] = json!(["v1beta1", "v1"]);
    let crd = scratch.file("crd.json", &crd.to_string());
    assert_one_silo_loses_its_auger(&report(&format!("plan --from {crd} --objects {VELERO} {TO}")), 1);
}

#[test]
fn a_secret_in_a_velero_backup_counts_as_a_dependent() {
    let owner = json!({"apiVersion": "silos.example.com/v1beta1", "kind": "Silo", "name": "east", "uid": "1"});
    let metadata = json!({"name": "key", "namespace": "default", "ownerReferences": [owner]});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"key": "hunter2"}});
    let scratch = Scratch::new();
    let archive = tar_with(&[("resources/secrets/namespaces/default/key.json", &secret.to_string())]);
    let report =
        report(&format!("plan --from {} {TO} --show-values", save(&scratch, "backup.tar.gz", &gzip(&archive))));
    assert_eq!(findings(&report, "owner-reference-stale").next().unwrap()["count"], 1);
    assert!(!report.to_string().contains("hunter2"));
}

#[test]
fn a_cut_damaged_or_oversized_archive_is_refused() {
    let whole = tar_with(&[]);
    let packed = gzip(&whole);
    let mut wrong_checksum = packed.clone();
    wrong_checksum[packed.len() - 6] ^= 1;
    let huge_entry = |kind: tar::EntryType| {
        let mut header = tar::Header::new_gnu();
        header.set_path("resources/secrets/cluster/a.json").unwrap();
        header.set_entry_type(kind);
        header.set_size(1 << 40);
        header.set_cksum();
        gzip(&[header.as_bytes().as_slice(), &vec![b'a'; 2 << 20]].concat())
    };
    let mut chart = tar::Builder::new(Vec::new());
    chart.append_path_with_name(root().join("Cargo.toml"), "chart/Chart.yaml").unwrap();
    let scratch = Scratch::new();
    for (bytes, cause) in [
        (packed[..packed.len() / 2].to_vec(), "cut short"),
        (packed[..packed.len() - 3].to_vec(), "cut short"),
        (whole[..whole.len() - 1024].to_vec(), "cut short"),
        (wrong_checksum, "damaged"),
        (gzip(&[b'x'; 2000]), "not a tar file"),
        (huge_entry(tar::EntryType::Regular), "too large"),
        (huge_entry(tar::EntryType::GNULongName), "damaged"),
        (gzip(&chart.into_inner().unwrap()), "not a Velero backup"),
        (
            gzip(&tar_with(&[("resources/silos.silos.example.com/cluster/a.json", "{\"kind\":")])),
            "a.json:1: the file is cut",
        ),
    ] {
        let error = error_of(&format!("plan --from {} {TO}", save(&scratch, "backup.tar.gz", &bytes)));
        assert!(error.contains("backup.tar.gz") && error.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn an_etcd_snapshot_tells_the_stored_version_and_the_dependents() {
    let report = report(&format!("plan --from {ETCD} {TO}"));
    assert_one_silo_loses_its_auger(&report, 23);
    assert_eq!(findings(&report, "owner-reference-stale").next().unwrap()["examples"][0]["name"], "owned");
    let encrypted = findings(&report, "values-unseen").find(|it| it["crd"] == "vaults.silos.example.com").unwrap();
    assert_eq!((&encrypted["count"], &report["verdict"]), (&json!(1), &json!("needs-decision")));
    let warnings = String::from_utf8(crdplan(&format!("simulate --from {ETCD} {TO}")).stderr).unwrap();
    assert!(warnings.contains("2 values are encrypted") && warnings.contains("secrets (1)"), "{warnings}");
}

#[test]
fn an_etcd_snapshot_stands_alone_and_has_a_size_limit() {
    assert!(error_of(&format!("plan --from {ETCD} {VELERO} {TO}")).contains("give it without other files"));
    let scratch = Scratch::new();
    let huge = save(&scratch, "huge.db", &fs::read(root().join(ETCD)).unwrap());
    fs::File::options().write(true).open(scratch.0.path().join("huge.db")).unwrap().set_len(17 << 30).unwrap();
    assert!(error_of(&format!("plan --from {huge} {TO}")).contains("huge.db: the etcd snapshot is too large"));
}

pub const RECOVER: &str = "recover --from testdata/backups/silos-after.yaml --backup testdata/backups/etcd.db";

#[test]
fn a_recovery_names_what_comes_back_and_holds_no_value() {
    let scratch = Scratch::new();
    let report = report(&format!("{RECOVER} --out {}", scratch.file("plan.yaml", "")));
    let actions: Vec<_> = report["steps"].as_array().unwrap().iter().map(|step| &step["action"]).collect();
    assert_eq!(actions, ["bridge", "backup", "restore", "verify", "guard"]);
    let lost = findings(&report, "values-lost").next().unwrap();
    assert_eq!((&lost["path"], &lost["examples"][0]["name"]), (&json!("spec.auger"), &json!("east")));
    assert_eq!(findings(&report, "values-not-restored").next().unwrap()["count"], 22);
    assert!(!fs::read_to_string(scratch.0.path().join("plan.yaml")).unwrap().contains(": long"));
}

#[test]
fn a_value_that_the_schema_would_refuse_is_a_decision_until_a_rule_makes_it_fit() {
    let scratch = Scratch::new();
    let moved = "{crd: silos.silos.example.com, move: {from: spec.auger, to: spec.augerMetres}}".to_owned();
    let mapped = "{crd: silos.silos.example.com, map: {path: spec.augerMetres, values: {long: 12}}}".to_owned();
    let refused = crdplan(&format!("{RECOVER} --rules {}", scratch.rules(std::slice::from_ref(&moved))));
    assert_eq!(refused.status.code(), Some(3));
    let report = report(&format!("{RECOVER} --rules {}", scratch.rules(&[moved, mapped])));
    assert_eq!((&report["verdict"], &report["crds"][0]["additions"]), (&json!("safe-with-plan"), &json!(null)));
}

/// The command, for a backup with three buses, and a Secret and a Lane that one of them owns. Only another Lane is left.
fn backup_of_deleted_crd(scratch: &Scratch, installed: &[Value]) -> String {
    let owner = json!([{"apiVersion": "example.com/v1", "kind": "Bus", "name": "a", "uid": "uid-a"}]);
    let object = |kind: &str, name: &str, api_version: &str, owners: &Value| {
        let metadata =
            json!({"name": name, "namespace": "default", "uid": format!("uid-{name}"), "ownerReferences": owners});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
    };
    let mut leaving = object("Bus", "leaving", "example.com/v1", &json!([]));
    leaving["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    let saved = [
        crd_of("Bus", "buses", "v1"),
        crd_of("Lane", "lanes", "v1"),
        object("Bus", "a", "example.com/v1", &json!([])),
        object("Bus", "b", "example.com/v1", &json!([])),
        leaving,
        object("Lane", "fast", "example.com/v1", &owner),
        object("Secret", "key", "v1", &owner),
    ];
    let file = |name, documents: &[Value]| {
        scratch.file(name, &documents.iter().map(|it| format!("{it}\n")).collect::<String>())
    };
    let slow = object("Lane", "slow", "example.com/v1", &json!([]));
    let now = [installed, &[crd_of("Lane", "lanes", "v1"), slow.clone()]].concat();
    format!(
        "recover --complete-dump --from {} --backup {}",
        file("now.json", &now),
        file("saved.json", &[&saved[..], &[slow]].concat())
    )
}

fn crd_of(kind: &str, plural: &str, version: &str) -> Value {
    let versions =
        json!([{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]);
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.example.com")},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions},
    })
}

pub fn recreation(scratch: &Scratch) -> String {
    format!("{} --recreate buses.example.com", backup_of_deleted_crd(scratch, &[]))
}

#[test]
fn a_deleted_crd_is_a_decision_until_it_is_recreated_or_accepted() {
    let scratch = Scratch::new();
    let recover = backup_of_deleted_crd(&scratch, &[]);
    let undecided = report(&recover);
    let deleted: Vec<_> =
        findings(&undecided, "objects-deleted").map(|it| (&it["crd"], &it["count"], &it["decision"])).collect();
    assert_eq!(deleted, [(&json!("buses.example.com"), &json!(2), &json!(true))]);
    let accepted =
        scratch.rules(&["{crd: buses.example.com, accept: {check: objects-deleted, reason: retired}}".into()]);
    assert_eq!(crdplan(&format!("{recover} --rules {accepted}")).status.code(), Some(0));
    assert!(findings(&report(&recover.replace("--complete-dump", "")), "objects-deleted").next().is_none());
    assert!(
        error_of(&format!("{recover} --recreate trams.example.com")).contains("neither the cluster nor the backup")
    );

    let remedies = |command: &str| -> Vec<String> {
        findings(&report(command), "dependents-collected").map(|it| it["remedy"].as_str().unwrap().to_owned()).collect()
    };
    let of_buses = recreation(&scratch);
    assert!(
        matches!(&remedies(&of_buses)[..], [lane, secret] if lane.contains("--recreate lanes.example.com") && secret.contains("--export"))
    );
    let of_both = format!("{of_buses} --recreate lanes.example.com");
    assert_eq!((remedies(&of_both).len(), remedies(&format!("{of_both} --name b")).len()), (1, 0));
    let planned = report(&of_both);
    let actions: Vec<_> = planned["steps"].as_array().unwrap().iter().map(|step| &step["action"]).collect();
    assert_eq!(actions, ["protect-dependents", "install", "recreate"]);
    assert_eq!(findings(&planned, "objects-deleted").map(|it| &it["count"]).collect::<Vec<_>>(), [2, 1]);
}

#[test]
fn nothing_is_recreated_in_a_crd_that_cannot_take_it() {
    let scratch = Scratch::new();
    let decisions = |installed: &Value| -> Vec<Value> {
        let recover = backup_of_deleted_crd(&scratch, std::slice::from_ref(installed));
        let report = report(&format!("{recover} --recreate buses.example.com"));
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["decision"] == true)
            .map(|it| it["check"].clone())
            .collect()
    };
    let mut installed = crd_of("Bus", "buses", "v2");
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1/"}});
    installed["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    assert_eq!(decisions(&installed), ["version-stranded"]);
    let mut old_version = crd_of("Bus", "buses", "v1")["spec"]["versions"][0].take();
    old_version["storage"] = json!(false);
    installed["spec"]["versions"].as_array_mut().unwrap().push(old_version);
    assert_eq!(decisions(&installed), [""; 0]);
    installed["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    assert_eq!(decisions(&installed), ["crd-terminating"]);
}

#[test]
fn a_backup_that_cannot_serve_a_recovery_is_refused() {
    let recover =
        |backup: &str| error_of(&format!("recover --from testdata/backups/silos-after.yaml --backup {backup}"));
    assert!(recover("testdata/field-renamed/objects.yaml").contains("no object of any installed CRD"));
    assert!(recover("-").contains("cannot be a pipe"));
    let scratch = Scratch::new();
    scratch.file("CONTENTS", &json!({"backup": {"objectsSha256": "00"}}).to_string());
    scratch.file("objects.json", "");
    assert!(recover(&quoted(scratch.0.path())).contains("objects.json: the backup is damaged"));
}
