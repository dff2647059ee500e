//! What a release's installer will do, as far as files show it.

use std::fs;

use serde_json::Value;

use super::{Scratch, error_of, findings, inputs, report, root};

const HOISTS: &str = "testdata/installers/olm-bundle-without-conversion";

/// The plans that show each check about installers.
pub fn runs() -> Vec<String> {
    let cases = [
        "crd-moved-within-chart",
        "crd-becomes-template",
        "hook-applies-crds",
        "same-crd-twice",
        "helm-record-removed-version",
    ];
    let by_plugin = plan_of_hoists("new.yaml testdata/installers/rendered-by-plugin.yaml");
    cases.map(plan_of).into_iter().chain([plan_of_hoists("bundle"), by_plugin]).collect()
}

fn plan_of(case: &str) -> String {
    format!("plan {}", inputs(&format!("installers/{case}")))
}

fn plan_of_hoists(target: &str) -> String {
    format!("plan --from {HOISTS}/old.yaml --objects {HOISTS}/objects.yaml --to {HOISTS}/{target}")
}

/// The plan of a case, with one of its files edited.
fn report_with(case: &str, file: &str, edit: impl Fn(String) -> String) -> Value {
    let scratch = Scratch::new();
    let path = format!("testdata/{case}/{file}");
    let edited = scratch.file(file, &edit(fs::read_to_string(root().join(&path)).unwrap()));
    report(&format!("plan {}", inputs(case)).replace(&path, &edited))
}

#[track_caller]
fn only<'a>(report: &'a Value, check: &'a str) -> &'a Value {
    let found: Vec<_> = findings(report, check).collect();
    assert_eq!(found.len(), 1, "{check} in {:#}", report["findings"]);
    found[0]
}

fn says(finding: &Value, field: &str, words: &str) -> bool {
    finding[field].as_str().unwrap().contains(words)
}

#[test]
fn a_crd_that_moves_to_crds_is_deleted_unless_it_is_kept() {
    let moved = report(&plan_of("crd-moved-within-chart"));
    let deleted = only(&moved, "crd-deleted");
    assert!(deleted["decision"] == true && deleted["count"] == 2, "{deleted}");

    let keep = |old: String| old.replace("  annotations:\n", "  annotations:\n    helm.sh/resource-policy: keep\n");
    let kept = report_with("installers/crd-moved-within-chart", "old.yaml", keep);
    assert_eq!(findings(&kept, "crd-deleted").count(), 0);
    assert_eq!(only(&kept, "helm-skips-crd")["step"], "install/kilns.kilns.example.com");
    assert_eq!(kept["verdict"], "safe-with-plan");
}

#[test]
fn a_crd_that_becomes_a_template_needs_adopting_only_where_helm_installs_it() {
    let refused = report(&plan_of("crd-becomes-template"));
    assert!(says(only(&refused, "helm-ownership-missing"), "remedy", "meta.helm.sh/release-name="));

    let only_rendered = |old: String| old.replace("manager: helm", "manager: kubectl");
    assert_eq!(report_with("installers/crd-becomes-template", "old.yaml", only_rendered)["verdict"], "safe-as-is");
}

#[test]
fn a_hook_that_applies_crds_is_a_decision_only_if_it_would_undo_the_plan() {
    assert_eq!(only(&report(&plan_of("hook-applies-crds")), "helm-hook-writes-crds")["decision"], true);

    let nothing_pruned = report_with("installers/hook-applies-crds", "new.yaml", |new| {
        new.replace("glaze:\n                type: string", "heat:\n                type: integer")
    });
    assert_eq!(only(&nothing_pruned, "helm-hook-writes-crds")["severity"], "note");
}

#[test]
fn the_last_of_two_copies_is_planned_for() {
    let twice = report(&plan_of("same-crd-twice"));
    let duplicated = only(&twice, "crd-duplicated");
    assert!(
        says(duplicated, "consequence", "spec.shuttle") && says(duplicated, "evidence", "spinners"),
        "{duplicated}"
    );
    assert_eq!(only(&twice, "field-pruned")["path"], "spec.shuttle");
}

#[test]
fn a_release_is_named_from_its_objects_where_there_are_no_records() {
    let case = "installers/helm-record-removed-version";
    let written_through = |version: &'static str| {
        let entry =
            format!("  managedFields: [{{manager: helm, apiVersion: lanterns.example.com/{version}}}]\n  labels:");
        report_with(case, "objects.yaml", |objects| objects.replace("  labels:", &entry))
    };
    let unknown = report(&format!("plan {}", inputs(case)));
    assert!(says(only(&unknown, "version-in-use"), "evidence", "default/porch"));
    assert_eq!(only(&written_through("v1beta1"), "version-in-use")["decision"], true);
    assert_eq!(findings(&written_through("v1"), "version-in-use").count(), 0);
}

#[test]
fn a_bundle_keeps_the_webhook_that_its_cluster_service_version_declares() {
    let bundle = report(&plan_of_hoists("bundle"));
    assert_eq!(only(&bundle, "olm-writes-crd")["severity"], "note");
    assert_eq!(findings(&bundle, "conversion-webhook-removed").count(), 0);
    assert_eq!(findings(&report(&plan_of_hoists("new.yaml")), "conversion-webhook-removed").count(), 1);
}

#[test]
fn olm_needs_a_decision_for_additions_and_is_approved_once_the_objects_are_migrated() {
    let under_olm = |old: String| old.replacen("metadata:\n", "metadata:\n  labels: {olm.managed: 'true'}\n", 1);
    let with_additions = report_with("field-renamed", "old.yaml", under_olm);
    let finding = only(&with_additions, "olm-writes-crd");
    assert!(finding["decision"] == true && says(finding, "consequence", "additions"), "{finding}");

    let with_gate = report_with("stored-version-dropped", "old.yaml", under_olm);
    assert_eq!(only(&with_gate, "olm-writes-crd")["step"], "approve-install-plan");
    let actions: Vec<_> = with_gate["steps"].as_array().unwrap().iter().map(|step| &step["action"]).collect();
    let position = |action: &str| actions.iter().position(|it| *it == action).unwrap();
    assert!(position("trim-stored-versions") < position("approve-install-plan"), "{actions:?}");
    assert!(position("approve-install-plan") < position("install"), "{actions:?}");
}

#[test]
fn a_chart_and_an_address_without_tls_are_refused() {
    assert!(error_of("plan --to operator-1.0.0.tgz").contains("--chart"));
    assert!(error_of("plan --to http://127.0.0.1:1/crds.yaml").contains("only https://"));
}
