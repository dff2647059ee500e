//! Releases that `--to` has to fetch or render, and the additions in the form that each installer takes.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::release::{documents, string_fields_crd};
use crate::harness::{CRDS, ControlPlane, Test, crd, wait_for};
use crate::support::http::Server;
use crate::support::{Desk, Ran, testdata};

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("an_address_is_fetched_through_redirects", an_address_is_fetched_through_redirects),
        Test::shared("a_kustomize_folder_is_rendered", a_kustomize_folder_is_rendered),
        Test::shared("patches_and_policy_keep_additions_at_any_path", patches_and_policy_keep_additions_at_any_path),
    ]
}

fn an_address_is_fetched_through_redirects(plane: &ControlPlane) {
    let desk = Desk::new(plane, "address");
    let definition = string_fields_crd("address.example.com", "Mill", &[("v1", &["grit"])]);
    let server = Server::tls(move |request| match request.path.as_str() {
        "/releases/latest" => (302, json!({"location": "v2/crds.json?download=1"})),
        "/releases/v2/crds.json?download=1" => (200, definition.clone()),
        "/downgrade" => (302, json!({"location": "http://127.0.0.1:1/crds.json"})),
        _ => (404, json!({})),
    });
    let authority = BASE64_STANDARD.decode(server.client_config()["caBundle"].as_str().unwrap()).unwrap();
    fs::write(desk.path("ca.pem"), authority).unwrap();
    let command = |path: &str| desk.command(&format!("plan --to {}{path} --format json", server.url()));
    let plan = |path: &str| Ran::of(command(path).env("SSL_CERT_FILE", desk.path("ca.pem")));

    assert_eq!(plan("/releases/latest").exits(0).steps("id"), ["install/mills.address.example.com"]);
    plan("/absent").exits(1).says("404");
    plan("/downgrade").exits(1).says("only https://");
    Ran::of(&mut command("/releases/latest")).exits(1).says("certificate");
}

fn a_kustomize_folder_is_rendered(plane: &ControlPlane) {
    let desk = Desk::new(plane, "kustomize-folder");
    let mut plan = desk.command("plan --from old.yaml --objects objects.yaml --to kustomize --format json");
    plan.current_dir(testdata("installers/olm-bundle-without-conversion"));
    Ran::of(plan.env("PATH", desk.path("no-programs"))).exits(1).says("neither kustomize nor kubectl");

    let kubectl = plane.kubectl();
    let rendered = Ran::of(plan.env("PATH", Path::new(kubectl.get_program()).parent().unwrap())).exits(0);
    assert_eq!(rendered.findings("conversion-webhook-removed"), [] as [Value; 0], "a patch adds the webhook");
}

fn patches_and_policy_keep_additions_at_any_path(plane: &ControlPlane) {
    const ODD_KEY: &str = r#"a/b "c" \ ~"#;
    let desk = Desk::new(plane, "any-path");
    let holding = |properties: Value| json!({"type": "object", "properties": properties});
    let with_leaf = |leaf: Value, is_nullable: bool| {
        let spec = holding(json!({
            "list": {"type": "array", "items": leaf}, "map": {"type": "object", "additionalProperties": leaf},
            ODD_KEY: leaf, "empty": {"type": "string", "nullable": is_nullable},
        }));
        crd::with_schema("any-path.example.com", holding(json!({"spec": spec})))
    };
    let old = with_leaf(holding(json!({"name": {"type": "string"}, "label": {"type": "string"}})), true);
    let new = with_leaf(holding(json!({"name": {"type": "string"}})), false);
    let leaf = json!({"name": "a", "label": "kept"});
    let spec = json!({"list": [leaf], "map": {"key": leaf}, ODD_KEY: leaf, "empty": null});
    let object =
        json!({"apiVersion": "any-path.example.com/v1", "kind": "Thing", "metadata": {"name": "one"}, "spec": spec});
    plane.create(&plane.install(&old), &object);
    desk.plan(std::slice::from_ref(&new), json!([])).exits(0);
    desk.apply("").exits(0);
    let live = plane.crd(crd::name(&new));

    let report = |format: &str| desk.run(&format!("report plan.yaml --format {format}")).exits(0).out;
    let in_flux = documents(&report("flux"))[0]["spec"]["postRenderers"][0]["kustomize"]["patches"].take();
    let in_argo_cd = documents(&report("argocd"))[0]["spec"]["source"]["kustomize"]["patches"].take();
    assert_eq!(in_flux, in_argo_cd);
    desk.write("kustomization.yaml", &[json!({"resources": ["new.json"], "patches": in_flux})]);
    let patched = Ran::of(plane.kubectl().arg("kustomize").arg(desk.path(""))).exits(0).out;
    assert_eq!(documents(&patched)[0]["spec"]["versions"], live["spec"]["versions"]);

    fs::write(desk.path("policy.yaml"), report("policy")).unwrap();
    Ran::of(plane.kubectl().args(["apply", "-f"]).arg(desk.path("policy.yaml"))).exits(0);
    let path = format!("{CRDS}/{}?dryRun=All", crd::name(&new));
    wait_for("the policy to refuse a deletion", || !plane.delete(&path).is_ok());
    let write = |versions: &Value| plane.patch(&path, &json!({"spec": {"versions": versions}}));
    write(&live["spec"]["versions"]).ok();
    write(&old["spec"]["versions"]).ok();
    for field in ["list", "map", ODD_KEY, "empty"] {
        let pointer = "/0/schema/openAPIV3Schema/properties/spec/properties";
        let mut versions = live["spec"]["versions"].clone();
        versions.pointer_mut(pointer).unwrap()[field] =
            new["spec"]["versions"].pointer(pointer).unwrap()[field].clone();
        assert!(write(&versions).message().contains("Stored values would be pruned"), "{field}");
    }
}
