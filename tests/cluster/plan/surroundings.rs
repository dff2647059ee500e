//! What `plan` says about the surroundings of a CRD, beside what a real server then does.

use serde_json::{Value, json};

use crate::harness::{CRDS, ControlPlane, Release, Response, Test, crd, wait_for};
use crate::support::buses::{self, fields};
use crate::support::http::{conversion_webhook, renamed, with_webhook};
use crate::support::{Desk, Ran, testdata};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("a_set_of_objects_breaks_server_side_apply", set_of_objects),
        Test::shared("a_narrow_version_survives_the_next_sync", next_sync),
        Test::shared("stored_and_unset_defaults_raise_no_alarm", defaults),
        Test::shared("a_terminating_crd_is_a_decision", terminating),
        Test::shared("a_lossy_webhook_is_caught_while_planning", lossy_webhook),
        Test::shared("a_missing_webhook_service_is_a_decision", missing_service),
        Test::private("policies_and_references", Release::Current, |plane| {
            policy_on_a_version_that_goes(plane);
            references_in_other_kinds(plane);
            policy_on_crd_writes(plane);
        }),
    ]
}

fn apply_as(plane: &ControlPlane, manager: &str, definition: &Value, object: &Value) -> Response {
    let version = object["apiVersion"].as_str().unwrap().rsplit('/').next().unwrap();
    let path = format!("{}?fieldManager={manager}", buses::path(definition, version, crd::name(object)));
    plane.request("PATCH", &path, "application/apply-patch+yaml", Some(object))
}

fn label(plane: &ControlPlane, definition: &Value, version: &str, name: &str) -> Response {
    plane.patch(&buses::path(definition, version, name), &json!({"metadata": {"labels": {"touched": "yes"}}}))
}

#[track_caller]
fn only(report: &Ran, check: &str) -> Value {
    let [finding] = &report.findings(check)[..] else { panic!("not one {check} in {}", report.out) };
    finding.clone()
}

fn set_of_objects(plane: &ControlPlane) {
    let desk = Desk::new(plane, "set-of-objects");
    let read = |file: &str| plane.read_manifests(&testdata("list-set-of-objects").join(file));
    let (old, new, objects) = (plane.install(&read("old.yaml")[0]), read("new.yaml"), read("objects.yaml"));
    for object in &objects {
        apply_as(plane, "flux", &old, object).ok();
    }
    let finding = only(&desk.plan(&new, json!([])).exits(3), "server-side-apply-fails");
    assert_eq!(finding["examples"], json!([{"namespace": "default", "name": "cape"}]));

    plane.install(&new[0]);
    for object in &objects {
        let is_affected = crd::name(object) == "cape";
        assert_eq!(apply_as(plane, "flux", &old, object).is_ok(), !is_affected);
        let labelled = label(plane, &old, crd::storage_version(&old), crd::name(object)).ok();
        assert_eq!(buses::managers(&labelled).is_empty(), is_affected);
    }
}

fn next_sync(plane: &ControlPlane) {
    let (group, desk, seats) = ("sync.verdicts.test", Desk::new(plane, "next-sync"), fields(&["seats"]));
    let old = plane.install(&buses::crd(group, &[("v1*", &seats), ("v1beta1", &seats)]));
    let manifest = |seats: u32| {
        let mut bus = buses::bus(&old, "one", json!({"seats": seats}));
        bus["apiVersion"] = format!("{group}/v1beta1").into();
        bus
    };
    apply_as(plane, "flux", &old, &manifest(1)).ok();
    let lit = json!({"seats": {"type": "integer"}, "lit": {"type": "boolean", "default": true}});
    let report = desk.plan(&[buses::crd(group, &[("v1*", &lit), ("v1beta1", &seats)])], json!([])).exits(0);
    assert!(only(&report, "version-in-use")["consequence"].as_str().unwrap().contains("flux"));
    desk.apply("").exits(0);
    desk.assert_nothing_left_to_plan();

    apply_as(plane, "flux", &old, &manifest(1)).ok();
    assert!(buses::managers(&label(plane, &old, "v1", "one").ok()).contains(&"flux".to_owned()));
    apply_as(plane, "flux", &old, &manifest(2)).ok();
    desk.assert_nothing_left_to_plan();
}

fn defaults(plane: &ControlPlane) {
    let (group, desk) = ("defaults.verdicts.test", Desk::new(plane, "defaults"));
    let defaulted =
        |default: Value| json!({"type": if default.is_boolean() { "boolean" } else { "integer" }, "default": default});
    let before =
        json!({"retries": defaulted(json!(3)), "loud": defaulted(json!(false)), "legacy": defaulted(json!(false))});
    let old = plane.install(&buses::crd(group, &[("v1*", &before)]));
    apply_as(plane, "flux", &old, &buses::bus(&old, "one", json!({"retries": 3}))).ok();
    let after = json!({"retries": defaulted(json!(5)), "loud": {"type": "boolean"}});
    let report = desk.plan(&[buses::crd(group, &[("v1*", &after)])], json!([])).exits(0);
    assert_eq!((&report.json()["verdict"], report.findings("default-changed")), (&json!("safe-as-is"), vec![]));
    assert_eq!(only(&report, "field-pruned")["severity"], "note");
    assert_eq!(report.steps("action"), ["backup", "install", "verify"]);
    desk.apply("").exits(0);
    assert_eq!(plane.objects(&old)[0]["spec"], json!({"retries": 3, "loud": false}));
}

fn terminating(plane: &ControlPlane) {
    let (group, desk) = ("terminating.verdicts.test", Desk::new(plane, "terminating"));
    let old = plane.install(&buses::crd(group, &[("v1*", &fields(&["seats"]))]));
    let mut held = buses::bus(&old, "one", json!({}));
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    plane.create(&old, &held);
    plane.delete(&format!("{CRDS}/{}", crd::name(&old))).ok();
    let report = desk.plan(&[buses::crd(group, &[("v1*", &fields(&["seats", "doors"]))])], json!([])).exits(3);
    assert_eq!(only(&report, "crd-terminating")["count"], 1);
    plane.patch(&buses::path(&old, "v1", "one"), &json!({"metadata": {"finalizers": null}})).ok();
}

fn lossy_webhook(plane: &ControlPlane) {
    let (group, desk) = ("lossy.verdicts.test", Desk::new(plane, "lossy"));
    let webhook = conversion_webhook(|mut object, version| {
        if version == "v1" && crd::name(&object) == "bus-053" {
            object["spec"].as_object_mut().unwrap().remove("seats");
        }
        Some(renamed(object, &["wait", "dwell"], if version == "v1" { "dwell" } else { "wait" }))
    });
    let before = fields(&["seats", "wait"]);
    let old = buses::fleet(plane, &buses::crd(group, &[("v1beta1*", &before)]), 60, &["seats", "wait"]);
    let after = json!({"seats": {"type": "integer"}, "dwell": {"type": "integer", "maximum": 59}});
    desk.write("new.json", &[with_webhook(buses::crd(group, &[("v1beta1", &before), ("v1*", &after)]), &webhook)]);
    let state = || (plane.crd(crd::name(&old)), plane.stored(&old));
    let untouched = state();
    let plan = |rules: Value| {
        desk.write("rules.json", &[json!({"apiVersion": "crdplan/v1", "kind": "Rules", "rules": rules})]);
        desk.run(&format!(
            "plan --to new.json --rules rules.json --out plan.yaml -o json --conversion-webhook {}",
            webhook.url()
        ))
    };

    let report = plan(json!([])).exits(3);
    let lost = only(&report, "conversion-lossy");
    assert_eq!(
        (&lost["path"], &lost["examples"]),
        (&json!("spec.seats"), &json!([{"namespace": "default", "name": "bus-053"}]))
    );
    assert_eq!(only(&report, "object-invalid")["path"], "spec.dwell");
    assert_eq!(
        (only(&report, "conversion-verified")["count"].take(), report.findings("conversion-webhook-unverified")),
        (json!(60), vec![])
    );
    assert_eq!(state(), untouched);

    let accept = json!({"crd": crd::name(&old), "accept": {"check": "conversion-lossy", "path": "spec.seats", "reason": "unused"}});
    let map_to = |dwell: Value| json!({"crd": crd::name(&old), "map": {"path": "spec.dwell", "values": {"60": dwell}}});
    assert_eq!(only(&plan(json!([accept, map_to(json!(99))])).exits(3), "rule-failed")["path"], "spec.dwell");
    assert!(plan(json!([accept, map_to(json!(59))])).exits(0).findings("object-invalid").is_empty());
    desk.apply("").exits(0);
}

fn missing_service(plane: &ControlPlane) {
    let desk = Desk::new(plane, "depot");
    let service = json!({"metadata": {"name": "hook"}, "spec": {"type": "ExternalName", "externalName": "localhost"}});
    plane.post("/api/v1/namespaces/depot/services", &service).ok();
    // With one version, the server never calls the webhook.
    let in_namespace = |namespace: &str| {
        let mut crd = buses::crd("service.verdicts.test", &[("v1*", &fields(&["seats"]))]);
        let client = json!({"service": {"namespace": namespace, "name": "hook"}});
        crd["spec"]["conversion"] =
            json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
        crd
    };
    buses::fleet(plane, &in_namespace("depot"), 1, &[]);
    assert!(desk.plan(&[in_namespace("depot")], json!([])).exits(0).findings("conversion-webhook-address").is_empty());
    let finding = only(&desk.plan(&[in_namespace("system")], json!([])).exits(3), "conversion-webhook-address");
    assert!(
        finding["evidence"]
            .as_str()
            .unwrap()
            .contains("Neither the cluster nor the release has the Service system/hook")
    );
}

fn install_policy(plane: &ControlPlane, policy: &Value) {
    let name = crd::name(policy);
    plane.post(&format!("{ADMISSION}/validatingadmissionpolicies"), policy).ok();
    let binding = json!({"metadata": {"name": name}, "spec": {"policyName": name, "validationActions": ["Deny"]}});
    plane.post(&format!("{ADMISSION}/validatingadmissionpolicybindings"), &binding).ok();
}

fn policy_on_a_version_that_goes(plane: &ControlPlane) {
    let (group, desk, seats) = ("policy.verdicts.test", Desk::new(plane, "policy"), fields(&["seats"]));
    let both = buses::crd(group, &[("v1beta1", &seats), ("v1*", &seats)]);
    let old = buses::fleet(plane, &both, 1, &[]);
    let rule =
        json!({"apiGroups": [group], "apiVersions": ["v1beta1"], "operations": ["UPDATE"], "resources": ["buses"]});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]});
    install_policy(plane, &json!({"metadata": {"name": "frozen-buses"}, "spec": spec}));
    let is_enforced = || {
        let path = format!("{}?dryRun=All", buses::path(&old, "v1", "bus-000"));
        plane.patch(&path, &json!({"spec": {"seats": 1}})).message().contains("frozen-buses")
    };
    wait_for("the policy", is_enforced);

    let mut unserved = both.clone();
    unserved["spec"]["versions"][0]["served"] = false.into();
    assert_eq!(
        only(&desk.plan(std::slice::from_ref(&unserved), json!([])).exits(0), "version-in-use")["severity"],
        "warning"
    );
    let removed = buses::crd(group, &[("v1*", &seats)]);
    let finding = only(&desk.plan(std::slice::from_ref(&removed), json!([])).exits(3), "version-in-use");
    assert!(finding["consequence"].as_str().unwrap().contains("frozen-buses"));

    plane.install(&unserved);
    assert!(is_enforced());
    plane.install(&removed);
    assert!(!is_enforced());
}

fn references_in_other_kinds(plane: &ControlPlane) {
    let (group, desk, seats) = ("references.verdicts.test", Desk::new(plane, "references"), fields(&["seats"]));
    buses::fleet(plane, &buses::crd(group, &[("v1beta1", &seats), ("v1*", &seats)]), 1, &[]);
    let target = json!({"apiVersion": format!("{group}/v1beta1"), "kind": "Bus", "name": "bus-000"});
    let autoscaler = json!({"metadata": {"name": "rush-hour"}, "spec": {"scaleTargetRef": target, "maxReplicas": 2}});
    plane.post("/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers", &autoscaler).ok();
    let things = plane.install(&crd::with_schema(
        "other.test",
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
    ));
    let spec = json!({"follows": [target], "token": "hunter2"});
    plane.create(
        &things,
        &json!({"apiVersion": "other.test/v1", "kind": "Thing", "metadata": {"name": "one"}, "spec": spec}),
    );

    let new = [buses::crd(group, &[("v1*", &seats)])];
    let findings = desk.plan(&new, json!([])).exits(3).findings("version-in-use");
    let names: Vec<_> = findings.iter().map(|finding| finding["examples"][0]["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["one", "rush-hour"]);
    desk.run("snapshot --to new.json --out snapshot.json").exits(0);
    assert!(!std::fs::read_to_string(desk.path("snapshot.json")).unwrap().contains("hunter2"));
    assert_eq!(
        desk.run("plan --from snapshot.json --to new.json -o json").exits(3).findings("version-in-use"),
        findings
    );

    let rules =
        format!("apiVersion: crdplan/v1\nkind: Rules\nrules:\n- {}\n", findings[0]["suggestions"][0].as_str().unwrap());
    std::fs::write(desk.path("rules.yaml"), rules).unwrap();
    let report = desk.run("plan --to new.json --rules rules.yaml --out plan.yaml -o json").exits(0);
    assert!(report.findings("crd-missing").is_empty());
    desk.apply("").exits(0);
    assert_eq!(plane.objects(&things)[0]["spec"]["follows"][0]["apiVersion"], format!("{group}/v1"));
}

/// A plain apply has failed for the CRD, and has installed the release's policy.
fn policy_on_crd_writes(plane: &ControlPlane) {
    let (desk, case) = (Desk::new(plane, "guarded"), testdata("policy-guards-crd"));
    let old = &plane.load_case(&case)[0];
    let release = plane.read_manifests(&case.join("new.yaml"));
    let finding = only(&desk.plan(&release, json!([])).exits(0), "crd-write-policy");
    assert!(finding["consequence"].as_str().unwrap().contains("ferry-bundle-floor"));

    install_policy(plane, &release[1]);
    let path = format!("{CRDS}/{}?dryRun=All", crd::name(old));
    wait_for("the policy", || !plane.patch(&path, &json!({"metadata": {"labels": {"a": "b"}}})).is_ok());
    desk.plan(&release[..1], json!([])).exits(0);
    desk.apply("").exits(0);
    assert_eq!(buses::stored_versions(plane, old), json!(["v1"]));
}
