//! Rules with expressions, and the annotation that keeps their fields in step, on a real server.

use serde_json::{Value, json};

use crate::harness::{ControlPlane, Test, crd};
use crate::support::Desk;
use crate::support::buses::{self, bus, fields};

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("a_computed_field_follows_edits_at_the_gate_and_is_rolled_back", computed_field),
        Test::shared("a_copy_of_the_annotation_shows_and_restores_nothing", copied_annotation),
    ]
}

fn specs(plane: &ControlPlane, definition: &Value) -> Value {
    plane.stored(definition).iter().map(|object| (crd::name(object), object["spec"].clone())).collect()
}

fn computed_field(plane: &ControlPlane) {
    let (desk, group) = (Desk::new(plane, "computed"), "computed.example.com");
    let old = plane.install(&buses::crd(group, &[("v1*", &fields(&["minutes"]))]));
    for name in ["untouched", "old-edited", "new-edited"] {
        plane.create(&old, &bus(&old, name, json!({"minutes": 1})));
    }
    let rules = json!([
        {"crd": crd::name(&old), "when": "has(parent.minutes)", "set": {"path": "spec.seconds", "expression": "parent.minutes * 60"}},
        {"crd": crd::name(&old), "drop": {"path": "spec.minutes"}},
    ]);
    desk.plan(&[buses::crd(group, &[("v1*", &fields(&["seconds"]))])], rules).exits(0);
    desk.run("apply plan.yaml --yes").exits(4);
    assert_eq!(specs(plane, &old)["untouched"], json!({"minutes": 1, "seconds": 60}));

    // After each edit, the operator that does not know the edited field drops it.
    for (name, field) in [("old-edited", "minutes"), ("new-edited", "seconds")] {
        for value in [json!(7), Value::Null] {
            plane.patch(&buses::path(&old, "v1", name), &json!({"spec": {field: value}})).ok();
        }
    }
    desk.apply("").exits(0);
    let expected = json!({"untouched": {"seconds": 60}, "old-edited": {"seconds": 420}, "new-edited": {"seconds": 7}});
    assert_eq!(specs(plane, &old), expected);
    desk.assert_nothing_left_to_plan();

    desk.rollback().exits(0);
    let back = specs(plane, &old);
    assert_eq!(back["untouched"], json!({"minutes": 1}));
    assert_eq!(back["new-edited"]["seconds"], 7, "an edit that has no way back is kept: {back}");
    assert!(back["old-edited"] == json!({"minutes": 7}) || back["old-edited"]["seconds"] == 420, "{back}");
}

fn copied_annotation(plane: &ControlPlane) {
    let (desk, group) = (Desk::new(plane, "sealed"), "sealed.example.com");
    let old = plane.install(&buses::crd(group, &[("v1*", &fields(&["pin", "seats"]))]));
    plane.create(&old, &bus(&old, "parent", json!({"pin": 80_417_259})));
    let rules = json!([{"crd": crd::name(&old), "move": {"from": "spec.pin", "to": "spec.code"}}]);
    desk.plan(&[buses::crd(group, &[("v1*", &fields(&["code", "seats"]))])], rules).exits(0);
    desk.run("apply plan.yaml --yes").exits(4);

    let mut child = bus(&old, "child", json!({"seats": 1}));
    child["metadata"]["annotations"] =
        plane.get(&buses::path(&old, "v1", "parent")).ok()["metadata"]["annotations"].take();
    assert!(
        child["metadata"]["annotations"]["crdplan.io/expanded-v3"].is_string()
            && !child.to_string().contains("80417259")
    );
    plane.create(&old, &child);
    desk.apply("--missing-values restore").exits(0);
    assert_eq!(specs(plane, &old), json!({"parent": {"code": 80_417_259}, "child": {"seats": 1}}));
    assert!(
        plane
            .stored(&old)
            .iter()
            .all(|object| object["metadata"]["annotations"].get("crdplan.io/expanded-v3").is_none())
    );
}
