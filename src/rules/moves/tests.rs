use super::*;
use crate::crd::Schema;
use crate::json::{Value, json};
use crate::rules::{Problem, Stage, Transform, Verb};
use crate::simulate::Defaults;

struct Case {
    rules: Vec<Verb>,
    schema: Schema,
}

impl Case {
    fn new(rules: Value) -> Self {
        let keyed = json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"], "items": {}});
        let spec = json!({"properties": {"keyed": keyed, "defaulted": {"default": "north"}}});
        Self { rules: rules.decode().unwrap(), schema: Schema::from_json(&json!({"properties": {"spec": spec}})) }
    }

    fn moving(from: &str, to: &str) -> Self {
        Self::new(json!([{"move": {"from": from, "to": to}}]))
    }

    /// Expands an object with the first spec, lets clients write the others, and returns the spec that it then gets.
    fn after(&self, specs: &[Value], goal: Goal, missing: MissingValues) -> Result<Value, Problem> {
        let migration =
            Migration { moves: Moves::new(&self.rules, &self.schema), undo: None, defaults: &Defaults::default() };
        let transform = Transform { rules: &self.rules, schema: &self.schema };
        let mut object = transform.at_stage(&json!({"metadata": {}, "spec": specs[0]}), Stage::Expand).unwrap();
        let mut record = MoveRecord::stored_on(&object, &migration.moves).observe(&migration.moves, &object);
        for spec in &specs[1..] {
            object["spec"] = spec.clone();
            record = record.observe(&migration.moves, &object);
        }
        let desired =
            migration.desired(&object, &record, None, goal, |_| missing).map_err(|error| error.problem)?.object;
        let record = MoveRecord::stored_on(&desired, &migration.moves).observe(&migration.moves, &desired);
        let again = migration.desired(&desired, &record, None, goal, |_| MissingValues::Stop).unwrap().object;
        assert_eq!(again, desired, "a second pass would write the object again");
        Ok(desired["spec"].clone())
    }

    fn contracted(&self, specs: &[Value]) -> Result<Value, Problem> {
        self.after(specs, Goal::Contracted, MissingValues::Stop)
    }

    fn expanded(&self, specs: &[Value]) -> Result<Value, Problem> {
        self.after(specs, Goal::Expanded, MissingValues::Stop)
    }
}

#[test]
fn a_value_that_typed_clients_drop_from_one_field_and_then_the_other_comes_back() {
    let case = Case::moving("spec.a", "spec.b");
    assert_eq!(case.contracted(&[json!({"a": 1}), json!({"a": 1}), json!({})]), Ok(json!({"b": 1})));
    assert_eq!(case.contracted(&[json!({}), json!({"a": 1}), json!({})]), Ok(json!({"b": 1})), "written at the gate");
    let edited_then_dropped = [json!({"a": 1}), json!({"a": 2, "b": 1}), json!({"b": 1})];
    assert_eq!(case.contracted(&edited_then_dropped), Ok(json!({"b": 2})));
    assert_eq!(case.expanded(&edited_then_dropped), Ok(json!({"a": 2, "b": 2})));
}

#[test]
fn a_value_removed_from_both_fields_at_once_needs_a_decision() {
    let case = Case::moving("spec.a", "spec.b");
    let specs = [json!({"a": 1}), json!({})];
    assert_eq!(case.contracted(&specs), Err(Problem::Removed));
    assert_eq!(case.after(&specs, Goal::Contracted, MissingValues::Restore), Ok(json!({"b": 1})));
    assert_eq!(case.after(&specs, Goal::Contracted, MissingValues::Accept), Ok(json!({})));
    assert_eq!(case.contracted(&[json!({"a": false}), json!({})]), Ok(json!({"b": false})), "omitempty");
}

#[test]
fn a_default_that_takes_the_place_of_a_dropped_field_is_not_taken_for_an_edit() {
    let case = Case::moving("spec.defaulted", "spec.b");
    let specs = [json!({"defaulted": "south"}), json!({"defaulted": "north", "b": "south"})];
    assert_eq!(case.contracted(&specs), Err(Problem::ReplacedByDefault));
    assert_eq!(case.after(&specs, Goal::Contracted, MissingValues::Restore), Ok(json!({"b": "south"})));
    assert_eq!(case.after(&specs, Goal::Contracted, MissingValues::Accept), Ok(json!({"b": "north"})));
}

#[test]
fn an_edit_stays_with_its_element_when_others_come_and_go() {
    for list in ["keyed", "atomic"] {
        let case = Case::moving(&format!("spec.{list}[].a"), &format!("spec.{list}[].b"));
        let before = json!({list: [{"name": "ann", "a": false}, {"name": "bob", "a": true}]});
        let edited = json!({list: [{"name": "bob", "a": false, "b": true}]});
        assert_eq!(case.contracted(&[before, edited]), Ok(json!({list: [{"name": "bob", "b": false}]})));
    }
    let case = Case::moving("spec.m.*.a", "spec.m.*.b");
    let specs =
        [json!({"m": {"ann": {"a": false}, "bob": {"a": true}}}), json!({"m": {"bob": {"a": false, "b": true}}})];
    assert_eq!(case.contracted(&specs), Ok(json!({"m": {"bob": {"b": false}}})));
}

#[test]
fn a_value_is_not_given_to_an_element_that_cannot_be_recognised() {
    let case = Case::moving("spec.l[].a", "spec.l[].b");
    let specs = [json!({"l": [{"name": "ann", "a": 1}]}), json!({"l": [{"name": "anne"}]})];
    assert_eq!(case.contracted(&specs), Err(Problem::ElementNotRecognised));
}

#[test]
fn both_fields_follow_an_edit_of_either_through_a_chain_of_rules() {
    let case = Case::new(json!([
        {"map": {"path": "spec.l[].a", "values": {"many": "80"}}},
        {"move": {"from": "spec.l[].a", "to": "spec.l[].b"}},
        {"convert": {"path": "spec.l[].b", "to": "integer"}},
    ]));
    let before = json!({"l": [{"a": "1"}, {"a": "2"}]});
    let edited = json!({"l": [{"a": "many", "b": 1}, {"a": "2", "b": 7}]});
    assert_eq!(
        case.expanded(&[before.clone(), edited.clone()]),
        Ok(json!({"l": [{"a": "many", "b": 80}, {"a": "7", "b": 7}]}))
    );
    assert_eq!(case.contracted(&[before.clone(), edited]), Ok(json!({"l": [{"b": 80}, {"b": 7}]})));
    assert_eq!(case.contracted(&[before.clone(), json!({"l": [{"a": "9", "b": 2}]})]), Ok(json!({"l": [{"b": 9}]})));
    assert_eq!(
        case.contracted(&[before, json!({"l": [{"a": "8", "b": 9}, {"a": "2", "b": 2}]})]),
        Err(Problem::BothEdited)
    );
}

#[test]
fn a_list_that_is_renamed_with_a_field_in_it_stays_whole_for_the_old_operator() {
    let case = Case::new(json!([
        {"move": {"from": "spec.stops[].wait", "to": "spec.stops[].dwell"}},
        {"move": {"from": "spec.stops", "to": "spec.halts"}},
    ]));
    let before = json!({"stops": [{"name": "a", "wait": 1}]});
    let both = |wait: i32| json!({"stops": [{"name": "a", "wait": wait}], "halts": [{"name": "a", "dwell": wait}]});
    assert_eq!(case.expanded(std::slice::from_ref(&before)), Ok(both(1)));
    assert_eq!(case.expanded(&[before, json!({"halts": [{"name": "a", "dwell": 2}]})]), Ok(both(2)));
}

#[test]
fn a_move_between_two_lists_follows_the_removal_of_an_element() {
    let case = Case::moving("spec.l[].a", "spec.m[].b");
    let specs = [json!({"l": [{"a": 1}, {"a": 2}]}), json!({"l": [{"a": 2}], "m": [{"b": 1}, {"b": 2}]})];
    assert_eq!(case.expanded(&specs), Ok(json!({"l": [{"a": 2}], "m": [{"b": 2}]})));
}

#[test]
fn long_values_are_not_copied_into_the_annotation() {
    let case = Case::moving("spec.a", "spec.b");
    let long = json!({"a": "x".repeat(20_000)});
    let expanded =
        Transform { rules: &case.rules, schema: &case.schema }.at_stage(&json!({"spec": long}), Stage::Expand).unwrap();
    assert!(MoveRecord::text_on(&expanded).unwrap().len() < 400);
    assert_eq!(case.contracted(&[long.clone(), json!({"a": "y", "b": long["a"]})]), Ok(json!({"b": "y"})));
}

#[test]
fn the_annotation_shows_no_value_and_planning_copes_without_its_key() {
    let case = Case::moving("spec.a", "spec.b");
    let keys = [crate::rules::RunKey::random()];
    let moves = Moves::new(&case.rules, &case.schema).with_keys(&keys);
    let migration = Migration { moves, undo: None, defaults: &Defaults::default() };
    let before = json!({"metadata": {"uid": "u"}, "spec": {"a": "hunter2"}});
    let mut object = migration.predict(&before, None, Goal::Expanded).unwrap().object;
    assert!(!object["metadata"].to_string().contains("hunter2"));
    assert!(MoveRecord::open(&object, &Moves::new(&case.rules, &case.schema)).is_none());

    object["spec"]["a"] = "edited".into();
    assert_eq!(migration.predict(&object, None, Goal::Finished).unwrap().object["spec"], json!({"b": "edited"}));
    let transform = Transform { rules: &case.rules, schema: &case.schema };
    assert!(transform.simulate(&mut object.clone()).is_ok());
    assert_eq!(transform.contract(&mut object).unwrap_err().problem, Problem::Occupied);
}

fn minutes_to_seconds() -> Case {
    Case::new(json!([
        {"set": {"path": "spec.l[].s", "expression": "parent.m * 60", "when": "has(parent.m) && parent.m > 0"}},
        {"drop": {"path": "spec.l[].m"}},
    ]))
}

#[test]
fn a_computed_field_follows_an_edit_of_the_field_that_it_replaces() {
    let case = minutes_to_seconds();
    let list = |specs: &[Value]| specs.iter().map(|it| json!({"l": [it]})).collect::<Vec<_>>();
    let after = |specs: &[Value]| case.contracted(&list(specs)).map(|spec| spec["l"][0].clone());
    let start = json!({"m": 1});
    assert_eq!(
        case.expanded(&list(&[start.clone(), json!({"m": 2, "s": 60})])),
        Ok(json!({"l": [{"m": 2, "s": 120}]}))
    );
    assert_eq!(
        after(&[start.clone(), json!({"m": 2, "s": 60}), json!({"s": 60})]),
        Ok(json!({"s": 120})),
        "then dropped"
    );
    assert_eq!(after(&[start.clone(), json!({"m": 2, "s": 60, "x": 1})]), Ok(json!({"s": 120, "x": 1})), "another id");
    assert_eq!(after(&[start.clone(), json!({"m": 0, "s": 60})]), Ok(json!({})), "the condition no longer holds");
    assert_eq!(after(&[start.clone(), json!({"m": 1, "s": 7}), json!({"m": 1})]), Ok(json!({"s": 7})), "the new field");
    assert_eq!(after(&[start.clone(), json!({"m": 1}), json!({})]), Ok(json!({"s": 60})), "two typed clients");
    assert_eq!(after(&[start.clone(), json!({"m": 2, "s": 7})]), Err(Problem::BothEdited));
    assert_eq!(after(&[start.clone(), json!({})]), Err(Problem::Removed));
    assert_eq!(case.after(&list(&[start, json!({})]), Goal::Contracted, MissingValues::Accept), Ok(json!({"l": [{}]})));
    assert_eq!(after(&[json!({"m": 1, "s": 7})]), Ok(json!({"s": 7})), "a value that was there wins");
}

#[test]
fn a_move_whose_condition_does_not_hold_leaves_both_fields_alone() {
    let case = Case::new(json!([{"move": {"from": "spec.a", "to": "spec.b", "when": "self > 5"}}]));
    assert_eq!(case.contracted(&[json!({"a": 1, "b": 2})]), Ok(json!({"a": 1, "b": 2})));
    assert_eq!(case.contracted(&[json!({"a": 1, "b": 1}), json!({"a": 1, "b": 3})]), Ok(json!({"a": 1, "b": 3})));
    assert_eq!(case.contracted(&[json!({"a": 6}), json!({"a": 7, "b": 6})]), Ok(json!({"b": 7})));

    let new_wins = Case::new(json!([
        {"move": {"from": "spec.a", "to": "spec.b", "when": "!has(parent.b)"}}, {"drop": {"path": "spec.a"}},
    ]));
    assert_eq!(new_wins.contracted(&[json!({"a": 1, "b": 2})]), Ok(json!({"b": 2})));
    assert_eq!(new_wins.contracted(&[json!({"a": 1})]), Ok(json!({"b": 1})));

    let undo = crate::rules::Undo::new(case.rules.clone(), &case.schema, std::iter::empty());
    for (now, back) in [(json!({"a": 1, "b": 2}), json!({"a": 1, "b": 2})), (json!({"b": 6}), json!({"a": 6}))] {
        let mut object = json!({"spec": now});
        undo.apply(&mut object, None, &case.schema).unwrap();
        assert_eq!(object["spec"], back);
    }
}
