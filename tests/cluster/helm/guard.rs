//! The guard of the additions: what it refuses, and how plans and rollbacks install and remove it.

use serde_json::{Value, json};

use crate::harness::{CRDS, ControlPlane, Release, Test, crd, wait_for};
use crate::support::{Desk, Ran, buses};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";
const MARKER: &str = "x-kubernetes-preserve-unknown-fields";

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("guard::refuses_only_what_takes_an_addition_away", refuses_only_what_takes_an_addition_away),
        Test::shared("guard::comes_and_goes_with_the_additions", comes_and_goes_with_the_additions),
        Test::shared("guard::is_left_alone_with_no_guard", is_left_alone_with_no_guard),
        Test::private("guard::a_server_without_policies_is_named", Release::LEGACY, |plane| {
            a_server_without_policies_is_named(plane)
        }),
    ]
}

fn with_fields(desk: &Desk, fields: &[&str]) -> Value {
    buses::crd(&format!("{}.example.com", desk.namespace), &[("v1*", &buses::fields(fields))])
}

/// Installs a bus with `seats` and `doors`. Returns the next release's CRD, which has no `doors`.
fn install(plane: &ControlPlane, desk: &Desk) -> Value {
    buses::fleet(plane, &with_fields(desk, &["seats", "doors"]), 1, &["seats", "doors"]);
    with_fields(desk, &["seats"])
}

fn is_guarded(plane: &ControlPlane, definition: &Value) -> bool {
    let exists =
        |plural: &str| plane.get(&format!("{ADMISSION}/{plural}/crdplan-keep-{}", crd::name(definition))).is_ok();
    assert_eq!(exists("validatingadmissionpolicies"), exists("validatingadmissionpolicybindings"));
    exists("validatingadmissionpolicies")
}

/// Runs the kubectl command that ends a message of the guard.
fn follow_advice(plane: &ControlPlane, message: &str) {
    let command = message.rsplit_once("first run: kubectl ").unwrap().1.lines().next().unwrap();
    Ran::of(plane.kubectl().args(command.split(' ').take(3))).exits(0);
}

fn refuses_only_what_takes_an_addition_away(plane: &ControlPlane) {
    let desk = Desk::new(plane, "guard-refuses");
    let record = |properties: Value| json!({"type": "object", "properties": properties});
    let list = |item: Value| json!({"type": "array", "items": item});
    let map = |values: Value| json!({"type": "object", "additionalProperties": values});
    let (integer, open) = (json!({"type": "integer"}), json!({"type": "object", MARKER: true}));
    let nullable = json!({"type": "integer", "nullable": true});
    let with_spec = |spec: &Value| buses::crd("guard-refuses.example.com", &[("v1*", spec)]);
    let old_spec =
        json!({"stops": list(record(json!({"wait": integer}))), "extras": map(open.clone()), "roof": nullable});
    let old = plane.install(&with_spec(&old_spec));
    plane.create(
        &old,
        &buses::bus(&old, "one", json!({"stops": [{"wait": 1}], "extras": {"a": {"b": 1}}, "roof": null})),
    );
    let new_spec =
        json!({"stops": list(record(json!({"name": integer}))), "extras": map(true.into()), "roof": integer});
    desk.plan(&[with_spec(&new_spec)], json!([])).exits(0);
    desk.apply("").exits(0).says("guard");

    let path = format!("{CRDS}/{}", crd::name(&old));
    let write = |query: &str, edit: &dyn Fn(&mut Value)| {
        let mut live = plane.crd(crd::name(&old));
        edit(&mut live);
        plane.put(&format!("{path}?{query}"), &live)
    };
    let cases = [
        ("stops", list(open.clone()), true),
        ("stops", old_spec["stops"].clone(), true),
        ("stops", list(map(integer.clone())), true),
        ("stops", json!({MARKER: true}), true),
        ("stops", new_spec["stops"].clone(), false),
        ("stops", list(json!({"type": "object", MARKER: true, "additionalProperties": true})), false),
        ("stops", integer.clone(), false),
        ("extras", open.clone(), true),
        ("extras", new_spec["extras"].clone(), false),
        ("roof", nullable, true),
        ("roof", integer, false),
    ];
    for (field, schema, is_allowed) in cases {
        let answer = write("dryRun=All", &|live| {
            live["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"][field] =
                schema.clone();
        });
        assert_eq!(answer.is_ok(), is_allowed, "{field}: {schema}: {}", answer.message());
        assert!(is_allowed || answer.message().contains("Stored values would be pruned"), "{}", answer.message());
    }
    write("", &|live| live["metadata"]["labels"] = json!({"other": "write"})).ok();

    // Neither crdplan's field manager, nor the annotation of its dry runs, nor dropping its record gets a write through.
    let refusal = write("fieldManager=crdplan", &|live| {
        live["spec"] = with_spec(&new_spec)["spec"].take();
        live["metadata"]["annotations"] = json!({"crdplan.io/trial-without-guard": "true"});
    });
    assert_eq!((&refusal.body["code"], &refusal.body["reason"]), (&json!(403), &json!("Forbidden")));

    let deletion = plane.delete(&path);
    assert_eq!(deletion.body["reason"], "Forbidden");
    follow_advice(plane, deletion.message());
    wait_for("the deletion to be allowed", || plane.delete(&path).is_ok());
}

fn comes_and_goes_with_the_additions(plane: &ControlPlane) {
    let desk = Desk::new(plane, "guard-plans");
    let new = install(plane, &desk);
    assert_eq!(desk.plan(std::slice::from_ref(&new), json!([])).exits(0).steps("id").last().unwrap(), "guard");
    desk.apply("--dry-run").exits(0);
    assert!(!is_guarded(plane, &new));
    desk.apply("").exits(0);
    assert!(!plane.apply_crd(&new).is_ok(), "the guard is in force as soon as the run ends");
    desk.assert_nothing_left_to_plan();
    desk.rollback().exits(0);
    assert!(!is_guarded(plane, &new));
    desk.apply("").exits(0);

    // A later plan gives the values up, and its rollback brings back the values, the marker and the guard.
    let drop = json!([{"crd": crd::name(&new), "drop": {"path": "spec.doors"}}]);
    let later = desk.plan(std::slice::from_ref(&new), drop).exits(0);
    assert!(later.steps("id").contains(&"remove-guard".to_owned()));
    desk.apply("").exits(0);
    assert!(!is_guarded(plane, &new));
    assert_eq!(plane.stored(&new)[0]["spec"], json!({"seats": 1}));
    desk.rollback().exits(0);
    buses::assert_intact(plane, &new, 1, &["doors"]);
    assert!(!plane.apply_crd(&new).is_ok());
}

fn is_left_alone_with_no_guard(plane: &ControlPlane) {
    let desk = Desk::new(plane, "guard-none");
    let new = install(plane, &desk);
    desk.write("new.json", std::slice::from_ref(&new));
    desk.run("plan --to new.json --no-guard --out plan.yaml").exits(0);
    let applied = desk.apply("").exits(0);
    assert!(applied.err.lines().last().unwrap().contains("Nothing guards"), "{}", applied.err);
    assert!(!is_guarded(plane, &new));

    std::fs::write(desk.path("policy.yaml"), desk.run("report plan.yaml --format policy").exits(0).out).unwrap();
    Ran::of(plane.kubectl().args(["apply", "-f"]).arg(desk.path("policy.yaml"))).exits(0);
    let is_deletable = || plane.delete(&format!("{CRDS}/{}?dryRun=All", crd::name(&new))).is_ok();
    wait_for("the guard to be in force", || !is_deletable());

    // Such a plan does not remove a guard either, and says so before its first write.
    let drop = json!([{"crd": crd::name(&new), "drop": {"path": "spec.doors"}}]);
    desk.write("rules.json", &[json!({"apiVersion": "crdplan/v1", "kind": "Rules", "rules": drop})]);
    desk.run("plan --to new.json --rules rules.json --no-guard --out plan.yaml").exits(0);
    follow_advice(plane, &desk.apply("").exits(1).says("nothing was changed").err);
    wait_for("the guard to be gone", is_deletable);
    desk.apply("").exits(0);
}

fn a_server_without_policies_is_named(plane: &ControlPlane) {
    let desk = Desk::new(plane, "guard-old");
    let new = install(plane, &desk);
    assert!(!desk.plan(std::slice::from_ref(&new), json!([])).exits(0).steps("id").contains(&"guard".to_owned()));
    assert!(desk.run("report plan.yaml").exits(0).out.contains("Nothing guards"));

    // A plan from files has the step, as it cannot know better.
    desk.write("old.json", &[plane.crd(crd::name(&new))]);
    desk.write("objects.json", &plane.objects(&new));
    desk.run("plan --from old.json --objects objects.json --to new.json --out plan.yaml").exits(0);
    let applied = desk.apply("").exits(0);
    assert!(applied.err.lines().last().unwrap().contains("Nothing guards"), "{}", applied.err);
    desk.rollback().exits(0);
}
