//! What accepting `field-pruned` at a path gives up: the fields at or below it that the new schema prunes, and no others.

use super::{Rule, Rules, Verb};
use crate::crd::{FieldPath, Schema, Segment, diff};
use crate::json::Value;

const FIELD_PRUNED: &str = "field-pruned";

impl Rules {
    /// Adds a `drop` for each such field. They come last, so that the user's own rules still find the values.
    pub fn with_accepted_drops(mut self, crd: &str, old: &Schema, new: &[&Schema]) -> Self {
        let mut given_up = Vec::new();
        for verb in self.of(crd) {
            if let Verb::Accept { check, path: Some(path), .. } = verb
                && check == FIELD_PRUNED
            {
                given_up.extend(new.iter().flat_map(|new| pruned_within(path, old, new)));
            }
        }
        for drop in given_up {
            let is_there =
                |rule: &Verb| *rule == drop || rule.removes().zip(drop.subject()).is_some_and(|(a, b)| a.contains(b));
            if !self.of(crd).any(is_there) {
                self.0.push(Rule { crd: crd.to_owned(), verb: drop });
            }
        }
        self
    }
}

/// The rules that drop what `new` prunes at or below a path.
fn pruned_within(accepted: &FieldPath, old: &Schema, new: &Schema) -> Vec<Verb> {
    let drop =
        |path, when: Option<String>| Verb::Drop { path, when: when.map(|text| text.try_into().expect("it compiles")) };
    if is_pruned_whole(new, accepted) {
        return vec![drop(accepted.clone(), None)];
    }
    let narrowed = |mut path: FieldPath| {
        let is_accepted = accepted.contains(&path);
        for (segment, named) in path.0.iter_mut().zip(&accepted.0).filter(|(segment, _)| segment.is_wildcard()) {
            *segment = named.clone();
        }
        is_accepted.then_some(path)
    };
    let mut drops = Vec::new();
    for gap in diff::gaps(old, new).into_iter().filter_map(narrowed) {
        let parent = gap.parent().filter(|parent| !parent.is_root()).and_then(|parent| new.at(&parent));
        if is_pruned_whole(new, &gap) {
            drops.push(drop(gap, None));
        } else if let (Some(parent), Some(Segment::EachValue)) = (parent, gap.0.last()) {
            let of_resources = ["apiVersion", "kind", "metadata"].into_iter().filter(|_| parent.embedded_resource);
            let declared: Value =
                parent.properties.keys().map(|key| key.as_str()).chain(of_resources).map(Value::from).collect();
            drops.push(drop(gap, Some(format!("!(key in {declared})"))));
        }
    }
    old.walk(&mut |path, node| {
        if node.nullable && path.name().is_some() && new.at(path).is_some_and(|node| !node.nullable) {
            drops.extend(narrowed(path.clone()).map(|path| drop(path, Some("self == null".into()))));
        }
    });
    drops
}

/// Whether the schema prunes every value that the path reaches, so that a `drop` loses no more than a plain apply.
pub fn is_pruned_whole(schema: &Schema, path: &FieldPath) -> bool {
    let Some(undeclared) = diff::first_undeclared(schema, path) else { return false };
    let parent = undeclared.parent().unwrap_or_default();
    match undeclared.0.last() {
        Some(Segment::Field(_)) => true,
        Some(Segment::EachValue) => {
            !parent.is_root()
                && schema.at(&parent).is_some_and(|map| map.properties.is_empty() && !map.embedded_resource)
        }
        // Pruning empties the elements of a list, and removes none.
        _ => false,
    }
}

#[test]
fn accepting_a_parent_gives_up_only_the_pruned_fields_below_it() {
    use crate::json::json;
    let schema = |spec: Value| Schema::from_json(&json!({"properties": {"spec": {"properties": spec}}}));
    let open = json!({"x-kubernetes-preserve-unknown-fields": true});
    let list = |element: Value| json!({"items": {"properties": element}});
    let old = schema(json!({"kept": {}, "gone": {}, "stops": list(json!({"name": {}, "wait": {}})), "emptied": open}));
    let new = schema(json!({"kept": {}, "stops": list(json!({"name": {}})), "emptied": {"type": "object"}}));
    let dropped = |path: &str| {
        let accept = json!([{"crd": "c", "accept": {"check": FIELD_PRUNED, "path": path, "reason": "unused"}}]);
        let edits = Rules(accept.decode().unwrap()).with_accepted_drops("c", &old, &[&new]).edits("c");
        edits.iter().map(|rule| rule.subject().unwrap().to_string()).collect::<Vec<_>>()
    };
    assert_eq!(dropped("spec"), ["spec.emptied.*", "spec.gone", "spec.stops[].wait"]);
    assert_eq!(dropped("spec.*"), dropped("spec"));
    assert_eq!(dropped("spec.stops[1]"), ["spec.stops[1].wait"]);
    assert_eq!(dropped("spec.gone.inner"), ["spec.gone.inner"]);
    assert!(dropped("spec.kept").is_empty() && dropped("metadata.finalizers").is_empty());
}

#[test]
fn accepting_gives_up_unknown_keys_and_nulls_and_leaves_the_values_beside_them() {
    use crate::json::json;
    let schema = |spec: Value| Schema::from_json(&json!({"properties": {"spec": spec}}));
    let old = schema(json!({"x-kubernetes-preserve-unknown-fields": true, "properties": {"a": {"nullable": true}}}));
    let new = schema(json!({"properties": {"a": {}, "b": {}}}));
    let accept = json!([{"crd": "c", "accept": {"check": FIELD_PRUNED, "path": "spec", "reason": "unused"}}]);
    let rules = Rules(accept.decode().unwrap()).with_accepted_drops("c", &old, &[&new]).edits("c");
    for (before, after) in [(json!({"a": 1, "b": 2, "c": 3}), json!({"a": 1, "b": 2})), (json!({"a": null}), json!({}))]
    {
        let mut object = json!({"spec": before});
        super::Transform { rules: &rules, schema: &old }.contract(&mut object).unwrap();
        assert_eq!(object["spec"], after);
    }
}
