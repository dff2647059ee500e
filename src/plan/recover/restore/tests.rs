use super::*;
use crate::crd::{Crd, KubeVersion};
use crate::json::json;

fn server() -> Server {
    let text = json!({"type": "string"});
    let list = |properties: Value| json!({"type": "array", "items": {"type": "object", "properties": properties}});
    let spec = json!({"type": "object", "properties": {
        "size": text, "finish": text, "mode": {"type": "string", "default": "auto"},
        "tuning": {"type": "object", "properties": {"level": text}},
        "shelves": list(json!({"name": text, "height": text})),
        "burners": list(json!({"fuel": text})),
    }});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "kilns.a.io"},
        "spec": {
            "group": "a.io", "scope": "Cluster", "names": {"plural": "kilns", "kind": "Kiln"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    Server::new(Crd::from_json(&crd).unwrap(), KubeVersion::NEWEST)
}

fn kiln(generation: i64, spec: Value) -> Value {
    let metadata = json!({"name": "a", "uid": "1", "generation": generation});
    json!({"apiVersion": "a.io/v1", "kind": "Kiln", "metadata": metadata, "spec": spec})
}

/// The spec as it would be written, and what is left out.
fn restore_with(rules: Value, live: &Value, saved: &[Value]) -> (Value, Vec<(Obstacle, String)>) {
    let rules: Vec<Verb> = rules.decode().unwrap();
    let puts_all_back = json!({"putBack": [""]}).decode().unwrap();
    let restorer = Restorer { installed: &server(), rules: &rules, removals: &puts_all_back };
    let Restoration { object, restored, left_out, .. } = restorer.restore(live, saved);
    assert_eq!(restored.is_empty(), object == *live);
    let mut written = restorer.with_rules_applied(object).unwrap();
    assert!(restorer.restore(&written, saved).restored.is_empty(), "a second run would write again");
    (written["spec"].take(), left_out.into_iter().map(|(obstacle, path)| (obstacle, path.to_string())).collect())
}

/// For an object that a client has edited since the backup.
fn restore(live: Value, saved: Value) -> (Value, Vec<(Obstacle, String)>) {
    restore_with(json!([]), &kiln(2, live), &[kiln(1, saved)])
}

#[test]
fn a_pruned_value_comes_back_and_edits_stay() {
    let (spec, left_out) =
        restore(json!({"size": "large"}), json!({"size": "small", "finish": "matt", "glaze": "ash"}));
    assert_eq!(spec, json!({"size": "large", "glaze": "ash"}));
    assert_eq!(left_out, [(Obstacle::RemovedByClient, "spec.finish".into())]);
    assert_eq!(restore(json!({"glaze": "salt"}), json!({"glaze": "ash"})).0, json!({"glaze": "salt"}));
}

#[test]
fn a_parent_comes_back_only_if_pruning_had_emptied_it() {
    assert_eq!(restore(json!({}), json!({"tuning": {"old": "1"}})).0, json!({"tuning": {"old": "1"}}));
    assert_eq!(restore(json!({}), json!({"tuning": {"old": "1", "level": "2"}})).0, json!({}));
}

#[test]
fn a_field_that_is_declared_again_needs_a_sign_that_no_client_removed_it() {
    let saved = [kiln(1, json!({"finish": "matt"}))];
    assert_eq!(restore_with(json!([]), &kiln(1, json!({})), &saved).0, json!({"finish": "matt"}));
    let mut edited = kiln(2, json!({}));
    assert_eq!(restore_with(json!([]), &edited, &saved).0, json!({}));
    edited["metadata"]["managedFields"] = json!([{"fieldsV1": {"f:spec": {"f:finish": {}}}}]);
    assert_eq!(restore_with(json!([]), &edited, &saved).0, json!({"finish": "matt"}));
}

#[test]
fn values_follow_their_list_elements_or_are_left_out() {
    let saved = json!({"shelves": [{"name": "a", "load": 1}, {"name": "b", "load": 2}, {"name": "c", "load": 3}]});
    let (spec, left_out) = restore(json!({"shelves": [{"name": "b", "height": "9"}, {"name": "a"}]}), saved);
    assert_eq!(spec, json!({"shelves": [{"name": "b", "height": "9", "load": 2}, {"name": "a", "load": 1}]}));
    assert_eq!(left_out, [(Obstacle::ElementNotFound, "spec.shelves[2].load".into())]);

    let twins = json!({"burners": [{"fuel": "gas", "jet": 1}, {"fuel": "gas", "jet": 2}]});
    assert_eq!(restore(json!({"burners": [{"fuel": "gas"}, {"fuel": "gas"}]}), twins.clone()).0, twins);
    let (spec, left_out) = restore(json!({"burners": [{"fuel": "gas"}]}), twins);
    assert_eq!((spec, left_out.len()), (json!({"burners": [{"fuel": "gas"}]}), 2));
}

#[test]
fn a_move_replaces_a_default_and_never_a_clients_value() {
    let moved = |to: &str, live: Value| {
        let rules = json!([{"move": {"from": "spec.old.glaze", "to": to}}, {"drop": {"path": "spec.soot"}}]);
        restore_with(rules, &kiln(2, live), &[kiln(1, json!({"old": {"glaze": "ash"}, "soot": 1}))]).0
    };
    assert_eq!(moved("spec.finish", json!({}))["finish"], "ash");
    assert_eq!(moved("spec.mode", json!({"mode": "auto"}))["mode"], "ash");
    assert_eq!(moved("spec.finish", json!({"finish": "matt"})), json!({"finish": "matt"}));
}

#[test]
fn the_newest_copy_that_has_a_value_gives_it_and_another_uid_gives_none() {
    let copies = [kiln(1, json!({"glaze": "ash", "cone": 6})), kiln(3, json!({})), kiln(2, json!({"glaze": "salt"}))];
    assert_eq!(restore_with(json!([]), &kiln(4, json!({})), &copies).0, json!({"glaze": "salt", "cone": 6}));
    let mut recreated = kiln(1, json!({}));
    recreated["metadata"]["uid"] = "2".into();
    assert_eq!(restore_with(json!([]), &recreated, &copies), (json!({}), vec![(Obstacle::OtherUid, String::new())]));
}

#[test]
fn an_element_that_a_client_has_filled_in_again_is_not_taken_for_another() {
    let saved = json!({"burners": [{"brand": "a", "jet": 1}], "shelves": [{"name": "a", "load": 1}]});
    let live = json!({"burners": [{"fuel": "b"}], "shelves": [{"name": "a", "kind": "rack"}]});
    for rules in [json!([]), json!([{"move": {"from": "spec.burners[].brand", "to": "spec.burners[].fuel"}}])] {
        let (spec, left_out) = restore_with(rules, &kiln(2, live.clone()), &[kiln(1, saved.clone())]);
        assert_eq!((spec, left_out.len()), (live.clone(), 3));
    }
}

#[test]
fn a_value_that_was_removed_on_purpose_stays_removed_and_a_doubtful_one_waits_for_a_rule() {
    let revision = |generation: i64, operation: &str, fields: Value, spec: Value| {
        let mut object = kiln(generation, spec);
        object["metadata"]["resourceVersion"] = (generation * 10).to_string().into();
        object["metadata"]["managedFields"] =
            json!([{"manager": "m", "operation": operation, "fieldsV1": {"f:spec": fields}}]);
        object
    };
    let (both, without) = (json!({"f:size": {}, "f:glaze": {}}), json!({"f:size": {}}));
    let outcome = |operation: &str, newer_copies: &[i64], (generation, fields): (i64, &Value)| {
        let mut saved = vec![revision(1, operation, both.clone(), json!({"glaze": "ash"}))];
        saved.extend(newer_copies.iter().map(|newer| revision(*newer, operation, without.clone(), json!({}))));
        let removals = json!({"lastChange": {"revision": 25}}).decode().unwrap();
        let restorer = Restorer { installed: &server(), rules: &[], removals: &removals };
        let result = restorer.restore(&revision(generation, operation, fields.clone(), json!({})), &saved);
        (result.restored.len(), result.doubtful.len(), result.left_out.len())
    };
    let (restored, doubtful, removed) = ((1, 0, 0), (0, 1, 0), (0, 0, 1));
    assert_eq!(outcome("Apply", &[], (3, &both)), restored, "edited, and still listed");
    assert_eq!(outcome("Apply", &[], (1, &without)), restored, "applied again with no edit");
    assert_eq!(outcome("Apply", &[], (2, &without)), removed, "applied before the CRD changed");
    assert_eq!(outcome("Apply", &[], (3, &without)), doubtful, "applied after it");
    assert_eq!(outcome("Apply", &[2], (3, &without)), removed, "a newer backup shows it");
    assert_eq!(outcome("Update", &[], (3, &without)), removed, "no update takes a pruned field off the list");
}
