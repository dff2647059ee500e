//! Conversion webhooks as part of an operator: they change with its release, and write to their own CRDs.

use serde_json::json;

use crate::harness::{CRDS, Certificates, ControlPlane, Release, Test, crd};
use crate::support::buses::{self, fields};
use crate::support::http::{conversion_webhook, conversion_webhook_at, with_webhook};
use crate::support::{Desk, Ran};

pub fn test() -> Test {
    Test::private("an_operator_injects_its_path_and_respells_values_or_loses_them", Release::Current, |plane| {
        knative_operator(plane);
        lossy_operator(plane);
    })
}

/// The installed webhook has to convert two CRDs before the gate, and drops `doors` of both. A third CRD has a storage
/// version migration pending from before, and a run that is undone early must leave its objects alone.
fn lossy_operator(plane: &ControlPlane) {
    let (desk, spec) = (Desk::new(plane, "lossy"), fields(&["seats", "doors"]));
    let webhook = conversion_webhook(|mut object, _| {
        object["spec"].as_object_mut().unwrap().remove("doors");
        Some(object)
    });
    let groups = ["a.lossy.test", "b.lossy.test"];
    for group in groups {
        let old = with_webhook(buses::crd(group, &[("v1beta1*", &spec), ("v1", &spec)]), &webhook);
        buses::fleet(plane, &old, 1, &["seats", "doors"]);
    }
    let report = desk.plan(&groups.map(|group| buses::crd(group, &[("v1*", &spec)])), json!([])).exits(0);
    assert_eq!(report.findings("conversion-webhook-unverified").len(), 2);
    let dry_run = desk.apply("--dry-run").exits(1);
    groups.iter().fold(dry_run, |ran, group| ran.says(&format!("step check-conversion/buses.{group} would fail")));

    let (group, desk) = ("pending.lossy.test", Desk::new(plane, "pending"));
    let first = buses::fleet(plane, &buses::crd(group, &[("v1beta1*", &spec)]), 1, &["seats"]);
    plane.install(&buses::crd(group, &[("v1beta1", &spec), ("v1*", &spec)]));
    let before = plane.stored(&first);
    let (moved, rule) = (fields(&["places", "doors"]), json!({"from": "spec.seats", "to": "spec.places"}));
    let target = buses::crd(group, &[("v1beta1", &moved), ("v1*", &moved)]);
    desk.plan(&[target], json!([{"crd": crd::name(&first), "move": rule}])).exits(0);
    desk.apply(&format!("--until bridge/buses.{group}")).exits(0);
    desk.rollback().exits(0);
    assert_eq!(plane.stored(&first), before);
}

/// As Tekton's webhook was seen to behave. Its manifests name a Service with no path or `caBundle`, and it writes both
/// into the CRD. It folds `timeout` into `timeouts.all`, gives quantities their canonical form and omits zero values.
/// As `v1` has no `glaze`, the old release drops it, and the new one keeps it in an annotation.
fn knative_operator(plane: &ControlPlane) {
    const STASH: &str = "example.com/glaze";
    let (group, desk) = ("knative.webhook.test", Desk::new(plane, "knative"));
    let direction = desk.path("direction");
    let webhook =
        conversion_webhook_at("/convert", Certificates::self_signed("hook.default.svc"), move |mut object, version| {
            let mut spec = object["spec"].as_object().unwrap().clone();
            spec.retain(|_, value| *value != false);
            if let Some(timeout) = spec.remove("timeout") {
                spec.insert("timeouts".into(), json!({"all": timeout}));
            }
            spec.entry("cpu").and_modify(|cpu| *cpu = "500m".into());
            let glaze = spec.remove("glaze");
            let mut annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
            if std::fs::read_to_string(&direction).is_ok_and(|text| text == "apply\n") {
                match version {
                    "v1" => annotations.extend(glaze.map(|glaze| (STASH.into(), glaze))),
                    _ => spec.extend(annotations.remove(STASH).map(|glaze| ("glaze".into(), glaze))),
                }
            }
            (object["spec"], object["metadata"]["annotations"]) = (spec.into(), annotations.into());
            Some(object)
        });
    let mut service = plane.expose_by_external_name("default", "hook", webhook.port());
    service.as_object_mut().unwrap().remove("path");
    let text = json!({"type": "string"});
    let timeouts = json!({"type": "object", "properties": {"all": text}});
    let spec =
        json!({"timeout": text, "timeouts": timeouts, "cpu": text, "glaze": text, "vented": {"type": "boolean"}});
    let [old, new] = [["v1beta1*", "v1"], ["v1beta1", "v1*"]].map(|names| {
        let mut crd = with_webhook(buses::crd(group, &names.map(|name| (name, &spec))), &webhook);
        crd["spec"]["conversion"]["webhook"]["clientConfig"] = json!({"service": service});
        crd
    });
    desk.write("old.json", std::slice::from_ref(&old));
    let kubectl_apply = || Ran::of(plane.kubectl().args(["apply", "-f"]).arg(desk.path("old.json"))).exits(0);
    let client = || plane.crd(crd::name(&old))["spec"]["conversion"]["webhook"]["clientConfig"].take();
    kubectl_apply();
    let injected = json!({"caBundle": webhook.client_config()["caBundle"], "service": {"path": "/convert"}});
    let patch = json!({"spec": {"conversion": {"webhook": {"clientConfig": injected}}}});
    plane.patch(&format!("{CRDS}/{}?fieldManager=operator", crd::name(&old)), &patch).ok();
    let as_injected = client();
    let bus =
        buses::bus(&old, "night", json!({"timeout": "1h0m0s", "cpu": "0.5", "glaze": "celadon", "vented": false}));
    crate::harness::wait_for("the CRD", || plane.get(&crd::list_path(&old, "v1beta1")).is_ok());
    plane.create(&old, &bus);

    assert!(desk.plan(std::slice::from_ref(&old), json!([])).exits(0).steps("id").is_empty());
    std::fs::write(desk.path("direction"), "apply\n").unwrap();
    desk.write("new.json", &[new]);
    let plan = format!("plan --to new.json --out plan.yaml --format json --conversion-webhook {}", webhook.url());
    let report = desk.run(&plan).exits(0);
    assert_eq!(
        (report.findings("conversion-respelled").len(), report.findings("conversion-webhook-address").len()),
        (3, 0)
    );
    std::fs::remove_file(desk.path("direction")).unwrap();

    desk.apply("--dry-run").exits(0).says(&format!("check-conversion/buses.{group}: not tried"));
    let flags = "plan.yaml --yes --settle 500ms --operator-command 'echo $CRDPLAN_DIRECTION > direction'";
    desk.run(&format!("apply {flags}")).exits(0);
    assert_eq!(plane.stored(&old)[0]["metadata"]["annotations"][STASH], "celadon");
    assert_eq!(client(), as_injected);
    desk.run(&format!("rollback {flags}")).exits(0);
    let stored = plane.stored(&old).remove(0);
    assert_eq!(stored["spec"], bus["spec"]);
    kubectl_apply();
    assert_eq!(client(), as_injected);
}
