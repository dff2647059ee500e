//! Evaluates a rule's `when` and `expression` at one place of an object.

use super::{Problem, Verb};
use crate::crd::{FieldPath, Segment};
use crate::json::{Map, Value};
use crate::simulate::cel::{Expression, ExpressionError, RequestBudget, Variable};

/// How much of its object a value is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// A merge patch: its maps may have more keys in the object, and its lists replace the object's.
    Patch,
}

/// For one pass of the rules over one object.
pub struct Evaluator<'a> {
    rules: &'a [Verb],
    extent: Extent,
    budget: RequestBudget,
    /// The places in a patch at which a `set` had a value to carry on, and gave no result.
    pub left_unset: Vec<FieldPath>,
}

impl<'a> Evaluator<'a> {
    pub fn new(rules: &'a [Verb], extent: Extent) -> Self {
        Self { rules, extent, budget: RequestBudget::new(), left_unset: Vec::new() }
    }

    /// None if the rule has nothing to do at this concrete path. Else the value of its expression, or null if it has none.
    pub fn decide(&mut self, rule: &Verb, place: &FieldPath, object: &Value) -> Result<Option<Value>, Problem> {
        let is_set = matches!(rule, Verb::Set { .. });
        let converts_null = matches!(rule, Verb::Convert { .. }) && place.get(object).is_some_and(Value::is_null);
        if converts_null || (is_set && self.is_partial(place) && !self.reads_dropped_value(rule, place, object)) {
            return Ok(None);
        }
        let decided = self.compute(rule, place, object)?;
        if is_set && decided.is_none() && self.is_partial(place) {
            self.left_unset.push(place.clone());
        }
        Ok(decided)
    }

    fn compute(&mut self, rule: &Verb, place: &FieldPath, object: &Value) -> Result<Option<Value>, Problem> {
        if let Some(when) = rule.when()
            && !self.holds(when, place, object)?
        {
            return Ok(None);
        }
        let Some(expression) = rule.expression() else { return Ok(Some(Value::Null)) };
        match self.evaluate(expression, place, object)? {
            Value::Null if matches!(rule, Verb::Set { .. }) => Ok(None),
            Value::Null => Err(failed(expression, "the result is null; only a drop rule gives a value up")),
            computed => Ok(Some(computed)),
        }
    }

    pub fn holds(&mut self, when: &Expression, place: &FieldPath, object: &Value) -> Result<bool, Problem> {
        self.evaluate(when, place, object)?.as_bool().ok_or_else(|| failed(when, "the result is not true or false"))
    }

    fn is_partial(&self, place: &FieldPath) -> bool {
        self.extent == Extent::Patch && !place.0.iter().any(|segment| matches!(segment, Segment::Index(_)))
    }

    /// In a patch, a `set` would override the object's own value. That is right only where it carries a value of the patch
    /// on, which a `drop` is about to take away.
    fn reads_dropped_value(&self, set: &Verb, place: &FieldPath, object: &Value) -> bool {
        self.rules.iter().any(|rule| {
            let (Verb::Drop { path, .. }, Some(own)) = (rule, set.subject()) else { return false };
            let shared = path.0.iter().zip(&own.0).take_while(|(a, b)| a == b).count();
            path.name().is_some_and(|key| set.mentions(key))
                && path.expand(object).iter().any(|it| it.0[..shared] == place.0[..shared])
        })
    }

    fn evaluate(&mut self, expression: &Expression, place: &FieldPath, object: &Value) -> Result<Value, Problem> {
        let (empty, null) = (Value::from(Map::new()), Value::Null);
        let key = match place.0.last() {
            Some(Segment::Index(index)) => Value::from(*index as i64),
            _ => place.name().unwrap_or_default().into(),
        };
        let parent = place.parent().and_then(|parent| parent.get(object)).filter(|parent| !parent.is_null());
        let is_partial = self.is_partial(place);
        let variables = [
            Variable { value: object, is_partial: self.extent == Extent::Patch },
            Variable { value: parent.unwrap_or(&empty), is_partial },
            Variable { value: place.get(object).unwrap_or(&null), is_partial },
            Variable { value: &key, is_partial },
        ];
        expression.evaluate(variables, &mut self.budget).map_err(|error| match error {
            ExpressionError::Incomplete => Problem::NeedsWholeObject,
            ExpressionError::Failed(cause) => failed(expression, &cause),
        })
    }
}

fn failed(expression: &Expression, cause: &str) -> Problem {
    let expression = expression.text().split_whitespace().collect::<Vec<_>>().join(" ");
    Problem::ExpressionFailed { expression, cause: cause.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::crd::Schema;
    use crate::json::json;
    use crate::rules::{Rules, Transform};

    fn applied(mut rules: Value, spec: Value, extent: Extent) -> Result<Value, String> {
        for rule in rules.as_array_mut().unwrap() {
            rule["crd"] = "c".into();
        }
        let rules = Rules::from_json(&json!({"apiVersion": "crdplan/v1", "kind": "Rules", "rules": rules}));
        let rules = rules.map_err(|error| format!("{}: {error}", error.place.join(".")))?.edits("c");
        let mut object = json!({"metadata": {"name": "bus"}, "spec": spec});
        let transform = Transform { rules: &rules, schema: &Schema::default() };
        transform.apply_to(&mut object, extent).map_err(|error| error.to_string())?;
        assert!(transform.apply_to(&mut object.clone(), extent).unwrap().matched.is_empty());
        Ok(object["spec"].take())
    }

    fn computed(expression: &str) -> Result<Value, String> {
        let rule = json!([{"set": {"path": "spec.x", "expression": expression}}]);
        applied(rule, json!({"n": 2, "secret": "hunter2", "l": [1.5, null]}), Extent::Whole)
            .map(|mut it| it["x"].take())
    }

    fn seconds() -> Value {
        json!([
            {"when": "has(parent.minutes)", "set": {"path": "spec.stops.*.seconds", "expression": "parent.minutes * 60"}},
            {"drop": {"path": "spec.stops.*.minutes"}},
            {"set": {"path": "spec.doors", "value": 2}},
        ])
    }

    #[test]
    fn expressions_are_evaluated_at_each_place_where_the_rule_has_something_to_do() {
        let before = json!({"stops": {"a": {"minutes": 2}, "b": {}, "c": {"minutes": "x", "seconds": 1}}});
        let after = json!({"doors": 2, "stops": {"a": {"seconds": 120}, "b": {}, "c": {"seconds": 1}}});
        assert_eq!(applied(seconds(), before, Extent::Whole), Ok(after));
        let rules = json!([
            {"when": "self == 'steam' || key == 2", "drop": {"path": "spec.l[]"}},
            {"when": "type(self) == string", "convert": {"path": "spec.depots", "expression": "self.split(',')"}},
        ]);
        let before = json!({"l": ["steam", "diesel", "coal"], "depots": "a,b"});
        assert_eq!(applied(rules, before, Extent::Whole), Ok(json!({"l": ["diesel"], "depots": ["a", "b"]})));
    }

    #[test]
    fn types_may_be_mixed_and_an_empty_result_sets_nothing() {
        let mixed = "{'a': [1, 'b', parent.l], 'c': parent.n > 1 ? object.metadata.name : 0, ?'d': parent.?none}";
        assert_eq!(computed(mixed), Ok(json!({"a": [1, "b", [1.5, null]], "c": "bus"})));
        assert_eq!(computed("quantity('1Ki').asInteger() + parent.n"), Ok(json!(1026)));
        assert_eq!(computed("parent.?none"), Ok(Value::Null));
    }

    #[test]
    fn an_expression_that_does_not_compile_is_named_with_the_place_in_it() {
        let error = |expression| computed(expression).unwrap_err();
        assert!(
            error("1 +\n  * 2")
                .starts_with("rules.0.set.expression: `expression` does not compile: syntax error at 2:3")
        );
        assert!(error("parent.n + prent.n").contains("error at 1:12: undeclared reference to 'prent.n'"));
        assert!(error("self.split()").contains("error at 1:6: found no matching overload for 'split'"));
    }

    #[test]
    fn a_failure_names_the_expression_and_no_stored_value() {
        assert_eq!(computed("parent.none").unwrap_err(), "spec.x: `parent.none` fails: no such key: none");
        for expression in ["int(parent.secret)", "parent[parent.secret]", "duration('1s')", "{1: 2}", "1.0 / 0.0"] {
            assert!(!computed(expression).unwrap_err().contains("hunter2"), "{expression}");
        }
        let costly = "lists.range(200).map(a, lists.range(200).map(b, lists.range(200).map(c, a + b + c)))";
        assert!(computed(costly).unwrap_err().contains("the cost limit is exceeded"));
    }

    #[test]
    fn a_convert_that_would_change_its_own_result_is_refused() {
        for expression in ["self * 60", "string(self) + 's'", "[self + 1]"] {
            let rule = json!([{"convert": {"path": "spec.n", "expression": expression}}]);
            assert_eq!(
                applied(rule, json!({"n": 1}), Extent::Whole),
                Err(format!("spec.n: {}", Problem::ChangesOwnResult))
            );
        }
    }

    #[test]
    fn a_patch_gets_only_what_its_own_values_decide() {
        let patch = json!({"stops": {"a": {"minutes": 2}, "b": {"name": "x"}}});
        let converted = json!({"stops": {"a": {"seconds": 120}, "b": {"name": "x"}}});
        assert_eq!(applied(seconds(), patch, Extent::Patch), Ok(converted));
        let paused = json!([{"when": "parent.pause", "set": {"path": "spec.state", "value": "paused"}}, {"drop": {"path": "spec.pause"}}]);
        let overridden = applied(paused, json!({"pause": false}), Extent::Patch);
        assert_eq!(overridden, Err(format!("spec.state: {}", Problem::OverrideLost)));
        let rule = json!([{"when": "!has(parent.kind)", "drop": {"path": "spec.size"}}]);
        assert_eq!(
            applied(rule, json!({"size": 1}), Extent::Patch),
            Err(format!("spec.size: {}", Problem::NeedsWholeObject))
        );
    }
}
