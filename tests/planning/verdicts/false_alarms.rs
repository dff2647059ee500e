//! Upgrades that look harmful and are not, each beside the nearest one that is.

use serde_json::{Value, json};

use super::{additions, bus, crd, object, only, plan, plan_with, stored_as, texts, v1, written_by};
use crate::{findings, inputs, report};

fn with_defaults(seats: i64, doors: i64) -> Value {
    v1(object(json!({"seats": {"type": "integer", "default": seats}, "doors": {"type": "integer", "default": doors}})))
}

fn at_generation(mut crd: Value, generation: i64) -> Value {
    crd["metadata"]["generation"] = generation.into();
    crd["metadata"]["managedFields"] = json!([{"manager": "helm", "operation": "Update", "time": "2026-03-01T00:00:00Z", "fieldsV1": {"f:spec": {"f:versions": {}}}}]);
    crd
}

#[test]
fn a_default_that_is_provably_stored_does_not_change() {
    let shown = bus("a", json!({"seats": 40, "doors": 2}));
    let written = |fields: Value, time: &str| {
        let mut object = written_by(shown.clone(), "flux", "v1", json!({"f:spec": fields}));
        object["metadata"]["managedFields"][0]["time"] = time.into();
        object
    };
    let (earlier, later) = ("2026-02-01T00:00:00Z", "2026-04-01T00:00:00Z");
    let plan = |generation: i64, object: Value| {
        plan_with(&at_generation(with_defaults(40, 2), generation), &with_defaults(50, 3), &[object], &[], "")
    };
    for proved in [
        plan(1, shown.clone()),
        plan(2, written(json!({"f:seats": {}, "f:doors": {}}), earlier)),
        plan(2, written(json!({}), later)),
    ] {
        assert_eq!((findings(&proved, "default-changed").count(), &proved["verdict"]), (0, &json!("safe-as-is")));
    }
    let one_unknown = plan(2, written(json!({"f:seats": {}}), earlier));
    assert_eq!(only(&one_unknown, "default-changed")["path"], "spec.doors");
    let both_unknown = plan(2, written(json!({}), earlier));
    assert_eq!(
        (&only(&both_unknown, "default-changed")["count"], &both_unknown["verdict"]),
        (&json!(1), &json!("safe-with-plan"))
    );
}

#[test]
fn a_create_through_a_version_without_the_default_does_not_store_it() {
    let with = |seats: i64| {
        let defaulted = object(json!({"seats": {"type": "integer", "default": seats}}));
        crd(&[("v1beta1", object(json!({"seats": {"type": "integer"}}))), ("v1*", defaulted)])
    };
    let old = stored_as(at_generation(with(40), 1), &["v1"]);
    let created = written_by(bus("a", json!({"seats": 40})), "flux", "v1beta1", json!({}));
    assert_eq!(findings(&plan_with(&old, &with(50), &[created], &[], ""), "default-changed").count(), 1);
}

#[test]
fn an_old_default_that_nobody_set_is_let_go() {
    let (old, new) =
        (at_generation(with_defaults(40, 2), 1), v1(object(json!({"seats": {"type": "integer", "default": 40}}))));
    let plan = |object: Value| plan_with(&old, &new, &[object], &[], "");
    let owned = |doors: i64, fields: Value| {
        written_by(bus("a", json!({"seats": 40, "doors": doors})), "flux", "v1", json!({"f:spec": fields}))
    };
    let unset = plan(owned(2, json!({"f:seats": {}})));
    assert_eq!((&unset["verdict"], additions(&unset)), (&json!("safe-as-is"), vec![]));
    assert_eq!(only(&unset, "field-pruned")["severity"], "note");

    let without_managers = bus("a", json!({"seats": 40, "doors": 2}));
    for may_be_wanted in [owned(2, json!({"f:doors": {}})), owned(4, json!({})), without_managers] {
        assert_eq!(additions(&plan(may_be_wanted)), ["v1 marker spec"]);
    }
}

#[test]
fn an_absent_parent_that_is_one_of_several_alternatives_is_no_warning() {
    let nested = report(&format!("plan {}", inputs("nested-defaults-skipped")));
    assert!(
        findings(&nested, "default-unreachable").any(|it| it["path"] == "spec.resolver" && it["severity"] == "warning")
    );

    let spec = |mode: Value| {
        object(
            json!({"match": texts(&["kind"]), "mutate": texts(&["patch"]), "validate": object(json!({"mode": mode}))}),
        )
    };
    let (old, new) = (spec(json!({"type": "string"})), spec(json!({"type": "string", "default": "audit"})));
    let severity = |new: &Value, specs: &[Value]| {
        let objects: Vec<_> =
            specs.iter().enumerate().map(|(n, spec)| bus(&format!("bus-{n}"), spec.clone())).collect();
        only(&plan_with(&v1(old.clone()), &v1(new.clone()), &objects, &[], ""), "default-unreachable")["severity"]
            .clone()
    };
    let (mutates, validates) = (json!({"match": {}, "mutate": {}}), json!({"match": {}, "validate": {}}));
    assert_eq!(severity(&new, &[mutates.clone(), validates]), "note");
    assert_eq!(severity(&new, &[mutates, json!({"match": {}, "mutate": {}, "validate": {}})]), "warning");

    let mut union = new.clone();
    union["oneOf"] = json!([{"required": ["validate"]}, {"not": {"required": ["validate"]}}]);
    assert_eq!([severity(&new, &[json!({})]), severity(&union, &[json!({})])], ["warning", "note"]);
}

#[test]
fn steps_that_mend_nothing_leave_a_plain_apply_safe() {
    let managed = |mut crd: Value| {
        crd["metadata"]["labels"] = json!({"kustomize.toolkit.fluxcd.io/name": "crds"});
        crd
    };
    let old = managed(stored_as(v1(texts(&["route"])), &["v1"]));
    let added_field = plan(&old, &v1(texts(&["route", "depot"])), json!({}));
    assert_eq!(
        (&added_field["verdict"], &only(&added_field, "crd-managed")["severity"]),
        (&json!("safe-as-is"), &json!("note"))
    );

    let new_storage = plan(&old, &crd(&[("v1", texts(&["route"])), ("v2*", texts(&["route"]))]), json!({}));
    assert_eq!(new_storage["verdict"], "safe-as-is");
    let with_marker = plan(&old, &v1(texts(&["depot"])), json!({"route": "x"}));
    assert_eq!(only(&with_marker, "crd-managed")["severity"], "warning");
}

#[test]
fn a_rename_in_letter_case_or_inside_a_map_gets_a_move() {
    let in_map = |values: Value| object(json!({"depots": {"type": "object", "additionalProperties": values}}));
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let map = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let cases = [
        (texts(&["baseURL"]), texts(&["baseUrl"]), json!({"baseURL": "x"}), "spec.baseUrl"),
        (texts(&["baseURL", "baseUrl"]), texts(&["baseUrl"]), json!({"baseURL": "x"}), "spec.baseUrl"),
        (open, texts(&["baseUrl"]), json!({"baseURL": "x"}), "spec.baseUrl"),
        (map, texts(&["baseUrl"]), json!({"baseURL": "x"}), "spec.baseUrl"),
        (
            in_map(texts(&["baseURL"])),
            in_map(texts(&["baseUrl"])),
            json!({"depots": {"n": {"baseURL": "x"}}}),
            "spec.depots.*.baseUrl",
        ),
        (
            in_map(texts(&["colour"])),
            in_map(texts(&["color"])),
            json!({"depots": {"n": {"colour": "x"}}}),
            "spec.depots.*.color",
        ),
    ];
    for (old, new, spec, to) in cases {
        let (old, new, objects) = (v1(old), v1(new), [bus("a", spec)]);
        let before = plan_with(&old, &new, &objects, &[], "");
        let rule = only(&before, "field-pruned")["suggestions"][0].as_str().unwrap();
        let verb = rule.strip_prefix("{crd: buses.example.com, ").and_then(|rest| rest.strip_suffix('}')).unwrap();
        assert!(verb.starts_with("move") && verb.contains(to), "{rule}");
        let after = plan_with(&old, &new, &objects, &[verb], "");
        assert_eq!((&after["verdict"], additions(&after)), (&json!("safe-with-plan"), vec![]), "{rule}");
    }
}
