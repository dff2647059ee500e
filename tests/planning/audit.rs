//! `audit` and hidden values, from files. `tests/cluster` shows both on a real server.

use serde_json::{Value, json};

use crate::verdicts::{additions, bus, crd, plan_with, stored_as, texts, v1};
use crate::{crdplan, findings, report};

pub const RUN: &str = "audit --from testdata/audit/cluster.yaml";
/// No file can show these: they need a live API server, or the day's date. `tests/cluster/audit.rs` has them.
pub const SHOWN_ON_A_CLUSTER: &[&str] = &[
    "addition-unneeded",
    "ca-bundle-expiring",
    "conversion-webhook-failing",
    "helm-record-too-large",
    "kind-unreadable",
];

#[test]
fn the_table_has_the_worst_first_and_names_the_field_manager() {
    let text = String::from_utf8(crdplan(RUN).stdout).unwrap();
    let is_row = |line: &&str| line.starts_with("error") || line.starts_with("warning");
    let rows: Vec<Vec<_>> = text.lines().filter(is_row).map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(
        rows,
        [
            vec!["error", "values-hidden", "kilns.example.com", "1", "the", "plan"],
            vec!["warning", "storage-migration-pending", "kilns.example.com", "1", "the", "plan"],
            vec!["warning", "version-in-use", "kilns.example.com", "1", "you"],
        ],
        "{text}"
    );
    assert!(text.contains("nightly-script"), "{text}");
}

#[test]
fn an_error_that_the_plan_would_mend_still_exits_3_and_the_report_says_how_to_run_it() {
    let output = crdplan(RUN);
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert!(text.ends_with("--out plan.yaml, and then:\n      crdplan apply plan.yaml\n"), "{text}");
}

#[test]
fn hidden_values_are_uncovered_before_the_backup_and_the_migration() {
    let report = report(RUN);
    let actions: Vec<_> = report["steps"].as_array().unwrap().iter().map(|step| &step["action"]).collect();
    assert_eq!(actions, ["bridge", "backup", "rewrite", "trim-stored-versions", "verify", "guard"]);
    assert_eq!(additions(&report), ["v1alpha1 marker spec", "v1 marker spec"]);
}

/// A bus whose `managedFields` list `spec.doors`.
fn once_with_doors(version: &str) -> Value {
    let mut bus = bus("a", json!({"route": "night"}));
    let fields = json!({"f:spec": {"f:route": {}, "f:doors": {}}});
    bus["metadata"]["managedFields"] =
        json!([{"manager": "gitops", "apiVersion": format!("example.com/{version}"), "fieldsV1": fields}]);
    bus
}

#[test]
fn a_name_counts_only_if_a_value_can_be_behind_it() {
    let hidden_with = |metadata: Value, revision: &str| {
        let mut installed = v1(texts(&["route"]));
        installed["metadata"].as_object_mut().unwrap().extend(metadata.as_object().unwrap().clone());
        let mut bus = once_with_doors("v1");
        bus["metadata"]["resourceVersion"] = revision.into();
        findings(&plan_with(&installed, &v1(texts(&["route"])), &[bus], &[], ""), "values-hidden").count()
    };
    assert_eq!(hidden_with(json!({"generation": 2, "resourceVersion": "20"}), "9"), 1);
    assert_eq!(hidden_with(json!({"generation": 2, "resourceVersion": "20"}), "100"), 0, "written since");
    assert_eq!(hidden_with(json!({"generation": 1, "resourceVersion": "20"}), "9"), 0, "the CRD never changed");
}

#[test]
fn a_field_that_only_the_dump_hides_is_unseen_and_not_hidden() {
    let installed =
        stored_as(crd(&[("v1alpha1", texts(&["route", "doors"])), ("v1*", texts(&["route"]))]), &["v1alpha1", "v1"]);
    let report = plan_with(&installed, &v1(texts(&["route"])), &[once_with_doors("v1alpha1")], &[], "");
    assert_eq!(findings(&report, "values-hidden").count(), 0);
    assert_eq!(additions(&report), ["v1 marker spec"]);
}

#[test]
fn hidden_values_are_not_sent_through_a_webhook_unasked() {
    let mut target = crd(&[("v1", texts(&["route"])), ("v2*", texts(&["line"]))]);
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://webhook.example.com"}});
    target["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    let report = plan_with(&v1(texts(&["route"])), &target, &[once_with_doors("v1")], &[], "");
    assert_eq!(findings(&report, "values-hidden").next().unwrap()["decision"], true);
}
