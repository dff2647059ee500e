//! Plans that do not run Helm, and what the CRDs' installers meet afterwards.

use serde_json::{Value, json};

use super::release::{NAME, Release, field_managers, string_fields_crd};
use crate::harness::{APPLY_PATCH, CRDS, ControlPlane, Test, crd};
use crate::support::{Desk, Ran};

pub fn tests_without_helm() -> Vec<Test> {
    vec![
        Test::shared("server_side_apply_needs_no_force_afterwards", server_side_apply_needs_no_force_afterwards),
        Test::shared("client_side_apply_removes_what_the_plan_added", client_side_apply_removes_what_the_plan_added),
    ]
}

pub fn piped_render(release: &Release<'_>) {
    let vats = |fields: &[&str]| release.crd("Vat", &[("v1", fields)]);
    let trays = |fields: &[&str]| release.crd("Tray", &[("v1", fields)]);
    let barrels = release.crd("Barrel", &[("v1", &["wood"])]);
    release.chart(1, &[&vats(&["litres"]), &barrels]);
    release.chart(2, &[&vats(&["litres", "lid"]), &trays(&["size"])]);
    release.chart(3, &[&vats(&["litres", "lid", "tap"]), &trays(&["size", "rim"])]);
    release.install(&barrels, json!({"wood": "oak"}));
    release.write("other/Chart.yaml", "apiVersion: v2\nname: other\nversion: 1.0.0\n");
    release.add("other/templates", &release.crd("Reel", &[("v1", &["thread"])]));
    release.helm("install other ./other").exits(0);

    let render = release.helm(&format!("template {NAME} ./chart-2")).exits(0).out;
    let plan = || release.crdplan_with_input("plan --to - --out plan.yaml --format json", &render);
    let refused = plan().exits(3);
    assert_eq!(refused.findings("crd-deleted")[0]["crd"], crd::name(&barrels));
    assert!(!refused.out.contains("reels"), "a CRD of another release is not missing");

    let keep = json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}});
    release.plane.patch(&format!("{CRDS}/{}", crd::name(&barrels)), &keep).ok();
    plan().exits(0);
    release.apply("").exits(0);
    // The new CRD has Helm's ownership, and Helm 4 meets no field of crdplan's.
    release.helm(&format!("upgrade {NAME} ./chart-3")).exits(0);
    release.helm(&format!("upgrade {NAME} ./chart-2")).exits(0);
    assert_eq!(release.stored_spec(&barrels), json!({"wood": "oak"}));
}

pub fn version_stays_served_for_other_releases(release: &Release<'_>) {
    let old = release.crd("Lamp", &[("v1beta1", &["fuel"])]);
    release.plane.install(&old);
    for (major, version) in [(1, "v1beta1"), (2, "v1")] {
        let api_version = format!("{}/{version}", release.group());
        let lamp =
            json!({"apiVersion": api_version, "kind": "Lamp", "metadata": {"name": "one"}, "spec": {"fuel": "oil"}});
        release.chart(major, &[&lamp]);
    }
    release.helm(&format!("install {NAME} ./chart-1")).exits(0);
    let named = format!("{}/{NAME}", release.desk.namespace);
    let new = [release.crd("Lamp", &[("v1", &["fuel"])])];

    // The release cannot move yet, so the run goes as far as it can.
    let finding = release.desk.plan(&new, json!([])).exits(0).findings("version-in-use").remove(0);
    assert!(finding["evidence"].as_str().unwrap().contains(&named), "{finding}");
    release.desk.apply("").exits(1).says("could no longer upgrade").says(&named).says("an accept rule");

    // Now that it can, a new plan leaves the choice to the user.
    let replanned = release.desk.run("plan --to new.json --format json").exits(3);
    assert!(replanned.findings("version-in-use").iter().any(|finding| finding["decision"] == true));

    let hasty = Desk::new(release.plane, &release.desk.namespace);
    let accept = json!({"crd": crd::name(&old), "accept": {"check": "version-in-use", "reason": "retired"}});
    hasty.plan(&new, json!([accept])).exits(0);
    hasty.apply("").exits(0);
    assert_eq!(release.live(&old)["spec"]["versions"], new[0]["spec"]["versions"]);
    hasty.rollback().exits(1).says("stopped halfway");

    release.helm(&format!("upgrade {NAME} ./chart-2")).exits(0);
    release.desk.apply("").exits(0);
    assert_eq!(release.live(&old)["spec"]["versions"], new[0]["spec"]["versions"]);
    release.helm(&format!("uninstall {NAME}")).exits(0);
}

fn with_short_name(mut definition: Value, name: &str) -> Value {
    definition["spec"]["names"]["shortNames"] = json!([name]);
    definition
}

fn server_side_apply_needs_no_force_afterwards(plane: &ControlPlane) {
    let desk = Desk::new(plane, "hand-back");
    let crd = |kind: &str, fields: &[&str]| string_fields_crd("hand-back.example.com", kind, &[("v1", fields)]);
    let apply = |definition: &Value| {
        let path = format!("{CRDS}/{}?fieldManager=installer", crd::name(definition));
        plane.request("PATCH", &path, APPLY_PATCH, Some(definition)).ok()
    };
    plane.install(&crd("Mill", &["grit"]));
    let target =
        [with_short_name(crd("Mill", &["grit", "sails"]), "mi"), with_short_name(crd("Tray", &["size"]), "tr")];
    desk.plan(&target, json!([])).exits(0);
    desk.apply("").exits(0);

    for next in [crd("Mill", &["grit", "sails", "stone"]), crd("Tray", &["size", "rim"])] {
        let applied = apply(&next);
        assert_eq!(applied["spec"]["versions"], next["spec"]["versions"]);
        assert_eq!(applied["spec"]["names"]["shortNames"], Value::Null, "a field that the plan wrote can be removed");
        assert!(!field_managers(&applied).contains(&"crdplan"));
    }
}

fn client_side_apply_removes_what_the_plan_added(plane: &ControlPlane) {
    let desk = Desk::new(plane, "last-applied");
    let crd = |fields: &[&str]| string_fields_crd("last-applied.example.com", "Mill", &[("v1", fields)]);
    let kubectl_apply = |definition: Value, flags: &[&str]| {
        desk.write("applied.json", &[definition]);
        Ran::of(plane.kubectl().args(["apply", "-f"]).arg(desk.path("applied.json")).args(flags)).exits(0);
    };
    kubectl_apply(crd(&["grit"]), &[]);
    let path = format!("{CRDS}/{}", crd::name(&crd(&[])));
    crate::harness::wait_for("the CRD to be served", || plane.get(&crd::list_path(&crd(&[]), "v1")).is_ok());
    desk.plan(&[with_short_name(crd(&["grit", "sails"]), "ml")], json!([])).exits(0);
    desk.apply("").exits(0);

    kubectl_apply(crd(&["grit", "sails", "stone"]), &["--server-side", "--dry-run=server"]);
    kubectl_apply(crd(&["grit", "sails"]), &[]);
    assert_eq!(plane.get(&path).ok()["spec"]["names"]["shortNames"], Value::Null);
}
