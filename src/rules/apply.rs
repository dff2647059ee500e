//! Applies rules to one object. Applying them to their own result changes nothing.

use std::collections::BTreeSet;

use super::evaluate::{Evaluator, Extent};
use super::places::{bind, slot};
use super::{Problem, RuleError, ScalarType, Verb};
use crate::crd::{FieldPath, Schema, Segment, number};
use crate::json::{Map, Value};
use crate::simulate::names;

/// Rules, with the schema that the object was read through.
#[derive(Clone, Copy)]
pub struct Transform<'a> {
    pub rules: &'a [Verb],
    pub schema: &'a Schema,
}

/// What the rules did to an object.
#[derive(Default)]
pub struct Applied {
    /// The positions of the rules that changed something.
    pub matched: BTreeSet<usize>,
    /// For each `move` among those, the concrete path of each value before and after it.
    pub moves: Vec<Vec<(FieldPath, FieldPath)>>,
}

impl Transform<'_> {
    /// Applies each rule in order, to an object that has one field of each move. Returns the positions of the rules
    /// that changed something.
    pub(super) fn apply_rules(&self, object: &mut Value) -> Result<BTreeSet<usize>, RuleError> {
        Ok(self.apply_to(object, Extent::Whole)?.matched)
    }

    /// For an object that no run has written, such as a manifest.
    pub fn apply_to(&self, object: &mut Value, extent: Extent) -> Result<Applied, RuleError> {
        let mut applied = Applied::default();
        let mut evaluator = Evaluator::new(self.rules, extent);
        let mut left_unset = Vec::new();
        for (position, rule) in self.rules.iter().enumerate() {
            let failed = |(path, problem)| RuleError { rule: position, path, problem };
            let changed = self.apply(rule, object, &mut evaluator).map_err(failed)?;
            left_unset.extend(evaluator.left_unset.drain(..).map(|place| (position, place)));
            if changed.is_empty() {
                continue;
            }
            applied.matched.insert(position);
            if let Verb::Move { from, to, .. } = rule {
                applied
                    .moves
                    .push(changed.into_iter().map(|source| (source.clone(), bind(to, from, &source))).collect());
            }
        }
        // What the rule has computed for the base would show through the patch.
        if let Some((rule, path)) = left_unset.into_iter().find(|(_, place)| place.get(object).is_none()) {
            return Err(RuleError { rule, path, problem: Problem::OverrideLost });
        }
        for &rule in &applied.matched {
            let written = self.rules[rule].writes().filter(|path| path.begins_with("metadata"));
            if let Some(path) =
                written.into_iter().flat_map(|path| path.expand(object)).find(|path| !fits_metadata(path, object))
            {
                return Err(RuleError { rule, path, problem: Problem::UnfitForMetadata });
            }
        }
        Ok(applied)
    }

    /// Returns the places at which the rule changed something.
    fn apply(
        &self,
        rule: &Verb,
        object: &mut Value,
        evaluator: &mut Evaluator<'_>,
    ) -> Result<Vec<FieldPath>, (FieldPath, Problem)> {
        let places = match rule {
            Verb::Set { path, .. } => absent_places(path, object),
            other => other.subject().map(|path| path.expand(object)).unwrap_or_default(),
        };
        // Every expression sees the object as the earlier rules left it, so all are evaluated before any change.
        let mut due = Vec::new();
        for place in places {
            match evaluator.decide(rule, &place, object) {
                Ok(computed) => due.extend(computed.map(|computed| (place, computed))),
                Err(problem) => return Err((place, problem)),
            }
        }
        let mut changed = Vec::new();
        // Last first, so that removing a list element does not shift those still to come.
        for (place, computed) in due.into_iter().rev() {
            let done = match rule {
                Verb::Move { from, to, .. } => self.move_value(object, &place, (from, to)),
                Verb::Map { values, .. } => {
                    replace(object, &place, |value| Ok(map_key(value).and_then(|key| values.get(&key)).cloned()))
                }
                Verb::Convert { to: Some(to), .. } => replace(object, &place, |value| convert(value, *to).map(Some)),
                Verb::Convert { .. } => replace(object, &place, |_| Ok(Some(computed.clone()))),
                Verb::Set { value, .. } => {
                    let value = if value.is_null() { computed } else { value.clone() };
                    slot(&place, object).map(|slot| *slot = value).map(|()| true).ok_or(Problem::Blocked)
                }
                Verb::Drop { .. } => Ok(place.remove(object).is_some()),
                Verb::Copy { .. } | Verb::Accept { .. } => Ok(false),
            };
            match done {
                Ok(is_changed) => changed.extend(is_changed.then_some(place)),
                Err(problem) => return Err((place, problem)),
            }
        }
        // A run applies the rules more than once, and `fix` may be run again.
        if let Verb::Convert { expression: Some(_), .. } = rule {
            for place in &changed {
                let again = evaluator.decide(rule, place, object);
                if !again.is_ok_and(|again| again.is_none_or(|again| Some(&again) == place.get(object))) {
                    return Err((place.clone(), Problem::ChangesOwnResult));
                }
            }
        }
        Ok(changed)
    }

    fn move_value(
        &self,
        object: &mut Value,
        source: &FieldPath,
        (from, to): (&FieldPath, &FieldPath),
    ) -> Result<bool, Problem> {
        let destination = bind(to, from, source);
        if source.contains(&destination) {
            return wrap(object, source, &destination);
        }
        if destination.contains(source) {
            return unwrap(object, source, &destination);
        }
        let is_default = |path: &FieldPath, value: &Value| {
            self.schema.at(path).is_some_and(|node| node.default.as_ref() == Some(value))
        };
        let overwrite = match (source.get(object), destination.get(object).filter(|value| !value.is_null())) {
            (Some(old), Some(new)) if old != new && is_default(from, old) => false,
            (Some(old), Some(new)) if old != new && !is_default(to, new) => return Err(Problem::Occupied),
            _ => true,
        };
        let value = source.remove(object).unwrap_or_default();
        if overwrite {
            *slot(&destination, object).ok_or(Problem::Blocked)? = value;
        }
        Ok(true)
    }
}

fn fits_metadata(path: &FieldPath, object: &Value) -> bool {
    let (key, Some(text)) = (path.name().unwrap_or_default(), path.get(object).and_then(Value::as_str)) else {
        return false;
    };
    if FieldPath::of(&["metadata", "labels"]).contains(path) {
        names::is_qualified(key) && names::is_label_value(text)
    } else {
        names::is_qualified(&key.to_lowercase())
    }
}

/// Moves a value below itself, as `x` to `x.name` or `x[0]`. One that has that shape already is left alone.
fn wrap(object: &mut Value, source: &FieldPath, destination: &FieldPath) -> Result<bool, Problem> {
    let Some(value) = source.get_mut(object) else { return Ok(false) };
    if matches!(
        (&*value, destination.0.get(source.0.len())),
        (Value::Object(_), Some(Segment::Field(_))) | (Value::Array(_), Some(Segment::Index(_)))
    ) {
        return Ok(false);
    }
    let value = value.take();
    *slot(destination, object).ok_or(Problem::Blocked)? = value;
    Ok(true)
}

/// Moves a value onto its own ancestor, which must hold nothing else.
fn unwrap(object: &mut Value, source: &FieldPath, destination: &FieldPath) -> Result<bool, Problem> {
    let children = |value: &Value| value.as_object().map(Map::len).or(value.as_array().map(Vec::len));
    if (destination.0.len()..source.0.len())
        .any(|depth| FieldPath(source.0[..depth].to_vec()).get(object).and_then(children) != Some(1))
    {
        return Err(Problem::Occupied);
    }
    let value = source.remove(object).unwrap_or_default();
    *slot(destination, object).ok_or(Problem::Blocked)? = value;
    Ok(true)
}

/// Where `set` has something to do: below each existing list element or map value, wherever the rest is absent.
fn absent_places(path: &FieldPath, object: &Value) -> Vec<FieldPath> {
    let (existing, rest) = path
        .0
        .split_at(path.0.iter().rposition(|segment| !matches!(segment, Segment::Field(_))).map_or(0, |last| last + 1));
    let places =
        FieldPath(existing.to_vec()).expand(object).into_iter().map(|parent| FieldPath([&parent.0, rest].concat()));
    places.filter(|place| place.get(object).is_none()).collect()
}

fn replace(
    object: &mut Value,
    place: &FieldPath,
    with: impl Fn(&Value) -> Result<Option<Value>, Problem>,
) -> Result<bool, Problem> {
    let Some(value) = place.get_mut(object) else { return Ok(false) };
    Ok(with(value)?.filter(|new| new != value).map(|new| *value = new).is_some())
}

/// The key under which `map` looks a value up. YAML keys are text, so `1` and `"1"` share one.
pub fn map_key(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.to_string()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Refuses a value that converting back would not give again: `"0644"` is not `644`, nor `"1.10"` `1.1`.
pub fn convert(value: &Value, to: ScalarType) -> Result<Value, Problem> {
    let converted = match (value, to) {
        (Value::Null, _) | (Value::Bool(_), ScalarType::Boolean) | (Value::Number(_), ScalarType::Number) => {
            Some(value.clone())
        }
        (_, ScalarType::String) => map_key(value).map(Value::from),
        (Value::Number(n), ScalarType::Integer) => n.as_i64().map(Value::from),
        (Value::String(text), ScalarType::Integer | ScalarType::Number) if let Ok(whole) = text.parse::<i64>() => {
            Some(whole.into())
        }
        (Value::String(text), ScalarType::Number) => text.parse::<f64>().ok().filter(|n| n.is_finite()).map(number),
        (Value::String(text), ScalarType::Boolean) => text.parse::<bool>().ok().map(Value::from),
        _ => None,
    };
    converted.filter(|converted| map_key(converted) == map_key(value)).ok_or(Problem::Inconvertible)
}

#[cfg(test)]
mod tests {
    use crate::json::json;

    use super::*;

    fn rules(json: Value) -> Vec<Verb> {
        json.decode().unwrap()
    }

    fn contracted(rules: &[Verb], mut object: Value) -> Result<Value, Problem> {
        let transform = Transform { rules, schema: &Schema::default() };
        transform.apply_rules(&mut object).map_err(|error| error.problem)?;
        assert_eq!(transform.apply_rules(&mut object.clone()), Ok(BTreeSet::new()), "a second run changed {object}");
        Ok(object)
    }

    #[test]
    fn moves_pass_through_lists_maps_and_dotted_keys() {
        let moves = rules(json!([{"move": {"from": r#"spec.l[].m.*["a.b"]"#, "to": "spec.l[].n.*.c"}}]));
        let object = json!({"spec": {"l": [{"m": {"k": {"a.b": 1, "z": 2}}}, {}]}});
        assert_eq!(
            contracted(&moves, object),
            Ok(json!({"spec": {"l": [{"m": {"k": {"z": 2}}, "n": {"k": {"c": 1}}}, {}]}}))
        );
    }

    #[test]
    fn a_value_can_be_wrapped_and_unwrapped() {
        let (flat, nested) = (json!({"spec": {"f": ["a"]}}), json!({"spec": {"f": [{"name": "a"}]}}));
        assert_eq!(
            contracted(&rules(json!([{"move": {"from": "spec.f[]", "to": "spec.f[].name"}}])), flat.clone()),
            Ok(nested.clone())
        );
        let unwrap = rules(json!([{"move": {"from": "spec.f[].name", "to": "spec.f[]"}}]));
        assert_eq!(contracted(&unwrap, nested), Ok(flat));
        assert_eq!(contracted(&unwrap, json!({"spec": {"f": [{"name": "a", "more": 1}]}})), Err(Problem::Occupied));
    }

    #[test]
    fn a_move_onto_a_different_value_is_refused() {
        let moves = rules(json!([{"move": {"from": "spec.a", "to": "spec.b"}}]));
        assert_eq!(contracted(&moves, json!({"spec": {"a": 1, "b": 2}})), Err(Problem::Occupied));
        assert_eq!(contracted(&moves, json!({"spec": {"a": 1, "b": 1}})), Ok(json!({"spec": {"b": 1}})));
    }

    #[test]
    fn conversions_that_lose_something_are_refused() {
        for (value, to) in [
            (json!("high"), ScalarType::Integer),
            (json!(1.5), ScalarType::Integer),
            (json!("0.12345678901234567890"), ScalarType::Number),
            (json!("0644"), ScalarType::Integer),
            (json!("+5"), ScalarType::Number),
            (json!("1.10"), ScalarType::Number),
            (json!("True"), ScalarType::Boolean),
            (json!({}), ScalarType::String),
            (json!(2), ScalarType::Boolean),
        ] {
            assert_eq!(convert(&value, to), Err(Problem::Inconvertible), "{value}");
        }
        assert_eq!(convert(&json!("2.5"), ScalarType::Number), Ok(json!(2.5)));
    }

    #[test]
    fn set_creates_parents_but_no_list_elements() {
        let sets =
            rules(json!([{"set": {"path": "spec.a.b", "value": 1}}, {"set": {"path": "spec.l[].x", "value": 2}}]));
        assert_eq!(contracted(&sets, json!({})), Ok(json!({"spec": {"a": {"b": 1}}})));
        let present = json!({"spec": {"a": {"b": 0}, "l": [{"x": 0}, {}]}});
        assert_eq!(contracted(&sets, present), Ok(json!({"spec": {"a": {"b": 0}, "l": [{"x": 0}, {"x": 2}]}})));
    }
}
