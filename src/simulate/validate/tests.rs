use super::*;
use crate::json::{Map, Value, json};

fn validator(spec: Value, minor: u32) -> Validator {
    let schema = json!({"type": "object", "properties": {"spec": spec}});
    let schema = Arc::new(Schema::from_json(&schema));
    let version =
        Version { name: "v1".into(), served: true, storage: true, schema, has_schema: true, settings: Map::new() };
    Validator::new(&version, KubeVersion(minor))
}

fn paths(violations: &[Violation]) -> Vec<String> {
    violations.iter().map(|violation| violation.path.to_string()).collect()
}

fn validate_noop_update(spec: &Value, value: Value, minor: u32) -> ValidationResult {
    let object = json!({"spec": value});
    validator(spec.clone(), minor).assess(&object, &object)
}

#[test]
fn an_unchanged_fault_blocks_only_before_ratcheting() {
    let spec = json!({"type": "object", "required": ["a"]});
    assert_eq!(paths(&validate_noop_update(&spec, json!({}), 29).blocking), ["spec.a"]);
    let verdict = validate_noop_update(&spec, json!({}), 30);
    assert_eq!((paths(&verdict.invalid), verdict.blocking), (vec!["spec.a".into()], vec![]));
}

#[test]
fn a_preserved_key_freezes_its_object() {
    let spec = json!({"type": "object", "required": ["a"], "x-kubernetes-preserve-unknown-fields": true});
    assert_eq!(paths(&validate_noop_update(&spec, json!({"b": 1}), 34).blocking), ["spec.a"]);
}

#[test]
fn items_are_paired_by_key_in_short_and_long_lists() {
    let item =
        json!({"type": "object", "properties": {"k": {"type": "integer"}, "n": {"type": "integer", "maximum": 1}}});
    let spec =
        json!({"type": "array", "items": item, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["k"]});
    for length in [3, 300] {
        let old: Vec<_> = (0..length).map(|key| json!({"k": key, "n": 2})).collect();
        let mut new: Vec<_> = old.iter().rev().cloned().collect();
        new[0]["n"] = json!(3);
        new.push(new[1].clone());
        let verdict = validator(spec.clone(), 34).assess(&json!({"spec": old}), &json!({"spec": new}));
        assert_eq!(paths(&verdict.blocking), [format!("spec[{length}]"), "spec[0].n".into()]);
    }
}

#[test]
fn only_another_json_type_is_a_wrong_type() {
    let spec = json!({"type": "array", "items": {"type": "string", "format": "date"}});
    let kinds: Vec<_> =
        validate_noop_update(&spec, json!([null, "soon", 1]), 34).invalid.iter().map(|v| v.kind).collect();
    assert_eq!(kinds, [ViolationKind::Other, ViolationKind::Other, ViolationKind::WrongType]);
}

#[test]
fn a_rule_holds_nothing_that_is_stored() {
    let item = json!({"type": "string", "pattern": "^a", "enum": ["a"], "format": "uuid"});
    let spec = json!({"additionalProperties": {"type": "array", "x-kubernetes-list-type": "set", "items": item}});
    let invalid = validate_noop_update(&spec, json!({"secret": ["secret", "secret"]}), 34).invalid;
    assert_eq!(invalid.len(), 7);
    assert!(invalid.iter().all(|violation| !violation.rule.contains("secret") && violation.message.contains("secret")));
}

#[test]
fn a_pattern_that_cannot_be_run_is_not_a_pass() {
    let verdict = validate_noop_update(&json!({"type": "string", "pattern": "("}), json!("a"), 34);
    assert_eq!((paths(&verdict.not_evaluated), verdict.invalid), (vec!["spec".into()], vec![]));
}
