//! Values that etcd holds and the installed schema prunes: a plan uncovers them, and raises no false alarm.

use serde_json::{Value, json};

use crate::harness::{ControlPlane, Test, crd};
use crate::support::Desk;
use crate::support::buses::{self, assert_intact, fields};

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("a_migration_after_a_plain_apply_erases_nothing", after_a_plain_apply),
        Test::shared("planning_again_after_an_installer_wrote_at_the_gate_erases_nothing", after_an_interrupted_run),
        Test::shared("an_installer_that_adds_a_version_before_the_backup_erases_nothing", overwritten_early),
        Test::shared("a_marker_that_a_sync_removed_is_put_back", after_a_sync),
        Test::shared("a_rule_moves_a_hidden_value_out_of_an_atomic_list", from_last_applied),
        Test::shared("names_without_values_raise_no_alarm", no_false_alarms),
        Test::shared("a_null_in_a_field_that_the_new_crd_lacks_does_not_stop_a_copy", null_in_a_copy),
    ]
}

fn hidden_paths(desk: &Desk, target: &Value, rules: Value) -> Vec<Value> {
    let report = desk.plan(std::slice::from_ref(target), rules).exits(0);
    report.findings("values-hidden").iter().map(|finding| finding["path"].clone()).collect()
}

/// `doors` is removed, and so is the version that objects are stored in.
fn old_and_new(group: &str) -> (Value, Value) {
    let old = buses::crd(group, &[("v1alpha1*", &fields(&["seats", "doors"]))]);
    let mut new = buses::crd(group, &[("v1alpha1", &fields(&["seats"])), ("v1*", &fields(&["seats"]))]);
    new["spec"]["versions"][0]["served"] = false.into();
    (old, new)
}

fn after_a_plain_apply(plane: &ControlPlane) {
    let desk = Desk::new(plane, "hidden-plain");
    let (old, new) = old_and_new("plain.hidden.test");
    buses::fleet(plane, &old, 3, &["seats", "doors"]);
    plane.install(&new);

    let report = desk.plan(std::slice::from_ref(&new), json!([])).exits(0);
    let finding = &report.findings("values-hidden")[0];
    assert_eq!((&finding["path"], &finding["count"]), (&json!("spec.doors"), &json!(3)));
    assert_eq!(report.steps("action")[..2], ["bridge", "backup"]);
    desk.apply("").exits(0);
    assert_intact(plane, &new, 3, &["doors"]);
    assert_eq!(plane.get(&buses::path(&new, "v1", &buses::name(0))).ok()["spec"]["doors"], 1);
    desk.assert_nothing_left_to_plan();

    desk.rollback().exits(0);
    assert_intact(plane, &new, 3, &["doors"]);
}

fn after_an_interrupted_run(plane: &ControlPlane) {
    let desk = Desk::new(plane, "hidden-gate");
    let (old, new) = old_and_new("replanned.hidden.test");
    buses::fleet(plane, &old, 2, &["seats", "doors"]);
    desk.plan(std::slice::from_ref(&new), json!([])).exits(0);
    desk.run("apply plan.yaml --yes --settle 500ms").exits(4);
    plane.install(&new);

    let paths = hidden_paths(&desk, &new, json!([]));
    assert!(paths.contains(&json!("spec.doors")) && paths.contains(&Value::Null), "{paths:?}");
    desk.apply("").exits(0);
    assert_intact(plane, &new, 2, &["doors"]);
    desk.assert_nothing_left_to_plan();
}

fn overwritten_early(plane: &ControlPlane) {
    let (group, desk) = ("early.hidden.test", Desk::new(plane, "hidden-early"));
    let wide = buses::crd(group, &[("v1alpha1*", &fields(&["wait", "bell", "doors"]))]);
    buses::fleet(plane, &wide, 2, &["wait", "bell", "doors"]);
    plane.install(&buses::crd(group, &[("v1alpha1*", &fields(&["wait", "bell"]))]));
    let new = buses::crd(group, &[("v1alpha1", &fields(&["dwell"])), ("v1*", &fields(&["dwell"]))]);
    let rules = json!([{"crd": crd::name(&new), "move": {"from": "spec.wait", "to": "spec.dwell"}}]);
    assert_eq!(hidden_paths(&desk, &new, rules), ["spec.doors"]);
    desk.apply("--step").exits(0);
    plane.install(&new);
    plane.patch(&buses::path(&new, "v1", "bus-000"), &json!({"metadata": {"labels": {"a": "b"}}})).ok();

    desk.apply("").exits(0).says("putting this run's CRD back");
    for field in ["dwell", "bell", "doors"] {
        assert_intact(plane, &new, 2, &[field]);
    }
}

/// The list is atomic and there is no last-applied annotation, so only the CRD's record of additions shows the field.
fn after_a_sync(plane: &ControlPlane) {
    let desk = Desk::new(plane, "hidden-sync");
    let [old, new] = [&["wait", "platform"][..], &["platform"]].map(|names| with_stops("resynced.hidden.test", names));
    plane.create(&plane.install(&old), &buses::bus(&old, "night", json!({"stops": [{"wait": 7}]})));
    assert_eq!(hidden_paths(&desk, &new, json!([])), [Value::Null; 0]);
    desk.run("plan --to new.json --no-guard --out plan.yaml").exits(0);
    desk.apply("").exits(0);
    plane.install(&new);

    assert_eq!(hidden_paths(&desk, &new, json!([])), ["spec.stops[].wait"]);
    desk.apply("").exits(0);
    assert_eq!(plane.objects(&new)[0]["spec"], json!({"stops": [{"wait": 7}]}));
}

fn with_stops(group: &str, names: &[&str]) -> Value {
    let stops = json!({"stops": {"type": "array", "items": {"type": "object", "properties": fields(names)}}});
    buses::crd(group, &[("v1*", &stops)])
}

/// As client-side `kubectl apply` creates it.
fn applied(crd: &Value, name: &str, spec: Value) -> Value {
    let mut bus = buses::bus(crd, name, spec);
    bus["metadata"]["annotations"] = json!({"kubectl.kubernetes.io/last-applied-configuration": bus.to_string()});
    bus
}

fn from_last_applied(plane: &ControlPlane) {
    let desk = Desk::new(plane, "hidden-applied");
    let [old, new] = [["wait"], ["dwell"]].map(|names| with_stops("applied.hidden.test", &names));
    plane.create(&plane.install(&old), &applied(&old, "night", json!({"stops": [{"wait": 7}]})));
    plane.install(&new);

    let rules = json!([{"crd": crd::name(&new), "move": {"from": "spec.stops[].wait", "to": "spec.stops[].dwell"}}]);
    assert_eq!(hidden_paths(&desk, &new, rules), ["spec.stops[].wait"]);
    desk.apply("").exits(0);
    assert_eq!(plane.stored(&new)[0]["spec"], json!({"stops": [{"dwell": 7}]}));
    // The annotation still has the old field.
    desk.assert_nothing_left_to_plan();
}

fn no_false_alarms(plane: &ControlPlane) {
    let desk = Desk::new(plane, "hidden-none");
    let with = |names: &[&str]| buses::crd("none.hidden.test", &[("v1*", &fields(names))]);
    let (old, new) = (with(&["seats", "doors", "lamps"]), with(&["seats"]));
    let installed = plane.install(&old);
    plane.create(&installed, &applied(&old, "never-stored", json!({"seats": 1, "misspelt": 2})));
    plane.create(&installed, &applied(&old, "erased", json!({"doors": 3})));
    plane.create(&installed, &applied(&old, "accepted", json!({"lamps": 4})));
    plane.install(&new);
    let erased = plane.patch(&buses::path(&new, "v1", "erased"), &json!({"metadata": {"labels": {"a": "b"}}})).ok();
    assert!(erased["metadata"]["managedFields"].to_string().contains("f:doors"), "the name should linger");

    let accept = json!([{"crd": crd::name(&new), "accept": {"check": "values-hidden", "path": "spec.lamps", "reason": "unused"}}]);
    assert_eq!(hidden_paths(&desk, &new, accept), ["spec.lamps"]);
    desk.assert_nothing_left_to_plan();
}

fn null_in_a_copy(plane: &ControlPlane) {
    let desk = Desk::new(plane, "null-copy");
    let mut properties = fields(&["seats", "doors"]);
    properties["doors"]["nullable"] = true.into();
    let old = buses::crd("copy.null.test", &[("v1*", &properties)]);
    let new = buses::crd("copy.null.example", &[("v1*", &fields(&["seats"]))]);
    plane.create(&plane.install(&old), &buses::bus(&old, "night", json!({"seats": 1, "doors": null})));

    desk.plan(std::slice::from_ref(&new), json!([{"crd": crd::name(&old), "copy": {"to": crd::name(&new)}}])).exits(0);
    desk.apply("").exits(0);
    assert_eq!(plane.objects(&new)[0]["spec"], json!({"seats": 1}));
}
