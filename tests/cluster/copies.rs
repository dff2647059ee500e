//! Copies follow their originals, however often the run is begun again.

use serde_json::{Value, json};

use crate::harness::{ControlPlane, Test, crd};
use crate::support::Desk;
use crate::support::buses::{self, fields};

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("a_copy_follows_its_original_after_a_repeated_pass_and_a_rollback", follows_original),
        Test::shared("only_originals_that_the_first_pass_missed_get_a_new_copy", deleted_copy),
        Test::shared("a_null_in_a_field_that_the_copy_lacks_is_no_loss", null_value),
        Test::shared("an_object_that_a_condition_leaves_out_is_a_decision_also_during_the_run", condition),
        Test::shared("a_copy_stops_at_two_edits_and_at_a_dependent_that_it_cannot_own", late_conflicts),
    ]
}

/// Plans the copy of one bus. The new CRD has a default, so a copy is never stored exactly as it was sent.
fn planned(plane: &ControlPlane, name: &str, old_fields: Value, spec: Value) -> (Desk, Value, Value) {
    let desk = Desk::new(plane, name);
    let old = plane.install(&buses::crd(&format!("old.{name}.test"), &[("v1*", &old_fields)]));
    let new_fields = json!({"seats": {"type": "integer"}, "decks": {"type": "integer", "default": 1}});
    let new = buses::crd(&format!("new.{name}.test"), &[("v1*", &new_fields)]);
    plane.create(&old, &buses::bus(&old, "night", spec));
    desk.plan(std::slice::from_ref(&new), json!([{"crd": crd::name(&old), "copy": {"to": crd::name(&new)}}])).exits(0);
    (desk, old, new)
}

/// What a kill in the first pass leaves: copies, and a journal in which the step is not done.
fn forget_first_pass(plane: &ControlPlane, desk: &Desk, source: &Value) {
    let journal = plane.get(&format!("/api/v1/namespaces/{}/configmaps", desk.namespace)).ok()["items"][0].take();
    let mut entries: Value = serde_json::from_str(journal["data"]["journal.json"].as_str().unwrap()).unwrap();
    entries["steps"][format!("copy/{}", crd::name(source))]["state"] = "started".into();
    let path = format!("/api/v1/namespaces/{}/configmaps/{}", desk.namespace, crd::name(&journal));
    plane.patch(&path, &json!({"data": {"journal.json": entries.to_string()}})).ok();
}

fn follows_original(plane: &ControlPlane) {
    let (desk, old, new) = planned(plane, "follows", fields(&["seats"]), json!({"seats": 1}));
    let edit = |seats: i32| plane.patch(&buses::path(&old, "v1", "night"), &json!({"spec": {"seats": seats}})).ok();
    let copied_seats = || plane.get(&buses::path(&new, "v1", "night")).ok()["spec"]["seats"].take();
    desk.apply(&format!("--until copy/{}", crd::name(&old))).exits(0);
    forget_first_pass(plane, &desk, &old);
    edit(2);
    desk.run("apply plan.yaml --yes").exits(4);
    assert_eq!(copied_seats(), 2);
    edit(3);
    desk.apply("").exits(0);
    assert_eq!(copied_seats(), 3);

    desk.rollback().exits(0);
    edit(4);
    let planned_again = desk.run("plan --to new.json --rules rules.json --format json").exits(0);
    assert!(planned_again.steps("action").contains(&"copy".into()), "a new plan would leave the copy stale");
    desk.apply("").exits(0);
    assert_eq!(copied_seats(), 4);

    plane.patch(&buses::path(&new, "v1", "night"), &json!({"spec": {"seats": 5}})).ok();
    desk.rollback().exits(1).says("default/night: edited since it was copied");
    desk.run("rollback plan.yaml --yes --operator-command true --settle 500ms --missing-values accept").exits(0);
}

fn deleted_copy(plane: &ControlPlane) {
    let (desk, old, new) = planned(plane, "deleted", fields(&["seats"]), json!({"seats": 1}));
    desk.apply("--step").exits(0);
    plane.create(&old, &buses::bus(&old, "after-the-backup", json!({"seats": 1})));
    desk.run("apply plan.yaml --yes").exits(4);
    for name in ["night", "after-the-backup"] {
        plane.delete(&buses::path(&new, "v1", name)).ok();
        plane.patch(&buses::path(&old, "v1", name), &json!({"spec": {"seats": 2}})).ok();
    }
    plane.create(&old, &buses::bus(&old, "late", json!({"seats": 1})));
    desk.apply("").exits(0);
    assert_eq!(plane.objects(&new).iter().map(crd::name).collect::<Vec<_>>(), ["late"]);
}

fn null_value(plane: &ControlPlane) {
    let old_fields = json!({"seats": {"type": "integer"}, "doors": {"type": "integer", "nullable": true}});
    let (desk, _, new) = planned(plane, "null", old_fields, json!({"seats": 1, "doors": null}));
    desk.apply("").exits(0);
    assert_eq!(plane.objects(&new)[0]["spec"], json!({"seats": 1, "decks": 1}));
}

fn condition(plane: &ControlPlane) {
    let (desk, old, new) = planned(plane, "condition", fields(&["seats"]), json!({"seats": 1}));
    let copy = |when: &str| json!({"crd": crd::name(&old), "when": when, "copy": {"to": crd::name(&new)}});
    let plan = |rules: Value| desk.plan(std::slice::from_ref(&new), rules);
    let copies = || plane.objects(&new).iter().map(|copy| crd::name(copy).to_owned()).collect::<Vec<_>>();
    assert_eq!(plan(json!([copy("object.spec.absent > 0")])).exits(3).findings("rule-failed").len(), 1);
    plan(json!([copy("object.spec.seats > 0")])).exits(0);
    plane.create(&old, &buses::bus(&old, "wreck", json!({"seats": 0})));
    desk.apply("").exits(1).says("default/wreck: the rule's `when` is false");
    desk.rollback().exits(0);

    let undecided = plan(json!([copy("self.spec.seats > 0")])).exits(3);
    assert_eq!(
        undecided.findings("objects-stranded")[0]["examples"],
        json!([{"namespace": "default", "name": "wreck"}])
    );
    assert!(!undecided.out.contains("kubectl delete crd"), "{}", undecided.out);
    plane.create(&old, &buses::bus(&old, "day", json!({"seats": 2})));
    let accept = json!({"crd": crd::name(&old), "accept": {"check": "objects-stranded", "reason": "scrapped"}});
    plan(json!([copy("self.spec.seats > 0"), accept])).exits(0);
    desk.apply("").exits(0);
    assert_eq!((copies(), plane.objects(&old).len()), (vec!["day".into(), "night".into()], 3));
}

fn late_conflicts(plane: &ControlPlane) {
    let desk = Desk::new(plane, "conflicts");
    let [mut old, new] =
        ["before", "after"].map(|it| buses::crd(&format!("{it}.conflicts.test"), &[("v1*", &fields(&["seats"]))]));
    old["spec"]["scope"] = "Cluster".into();
    let old = plane.install(&old);
    let bus = json!({"apiVersion": "before.conflicts.test/v1", "kind": "Bus", "metadata": {"name": "night"}, "spec": {"seats": 1}});
    let uid = plane.post("/apis/before.conflicts.test/v1/buses", &bus).ok()["metadata"]["uid"].take();
    let rules = json!([{"crd": crd::name(&old), "copy": {"to": crd::name(&new), "namespace": "default"}}]);
    desk.plan(std::slice::from_ref(&new), rules).exits(0);
    desk.run("apply plan.yaml --yes").exits(4);

    let edit_copy =
        |seats: i32| plane.patch(&buses::path(&new, "v1", "night"), &json!({"spec": {"seats": seats}})).ok();
    plane.patch("/apis/before.conflicts.test/v1/buses/night", &json!({"spec": {"seats": 2}})).ok();
    edit_copy(3);
    desk.apply("").exits(1).says("night: both the original and the copy were edited");
    edit_copy(2);
    let owner = json!({"apiVersion": bus["apiVersion"], "kind": "Bus", "name": "night", "uid": uid});
    let dependent = json!({"metadata": {"name": "timetable", "ownerReferences": [owner]}});
    plane.post("/api/v1/namespaces/conflicts/configmaps", &dependent).ok();
    desk.apply("").exits(1).says("conflicts/timetable: ConfigMap");
    desk.apply("--missing-values accept").exits(0);
}
