//! Applies rules to one object. Applying them to their own result changes nothing.

use std::collections::BTreeSet;

use super::places::{bind, slot};
use super::{ScalarType, Verb};
use crate::crd::{FieldPath, Schema, Segment, number};
use crate::json::{Map, Value};
use crate::simulate::names;

/// A value that a rule cannot handle.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {problem}")]
pub struct RuleError {
    /// The rule's position among those applied.
    pub rule: usize,
    pub path: FieldPath,
    pub problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("the destination already holds a different value")]
    Occupied,
    #[error("the old and the new field were both edited, to different values")]
    BothEdited,
    #[error("the value has gone from both the old and the new field, perhaps on purpose")]
    Removed,
    #[error("one field has changed to its default, either on purpose or because a typed client dropped it")]
    ReplacedByDefault,
    #[error("the value has gone from both fields, and is too long for the annotation that would have restored it")]
    ValueUnknown,
    #[error("a list element that had this value was edited and now lacks it, or was replaced")]
    ElementNotRecognised,
    #[error("the way to the destination is blocked by a value of another type")]
    Blocked,
    #[error("the value cannot be converted without loss")]
    Inconvertible,
    #[error("a label or annotation must be text under a valid key, and a label a name of at most 63 characters")]
    UnfitForMetadata,
}

/// Rules, with the schema that the object was read through.
#[derive(Clone, Copy)]
pub struct Transform<'a> {
    pub rules: &'a [Verb],
    pub schema: &'a Schema,
}

impl Transform<'_> {
    /// Applies each rule in order, to an object that has one field of each move. Returns the positions of the rules
    /// that changed something.
    pub(super) fn apply_rules(&self, object: &mut Value) -> Result<BTreeSet<usize>, RuleError> {
        let mut matched = BTreeSet::new();
        for (position, rule) in self.rules.iter().enumerate() {
            let failed = |(path, problem)| RuleError { rule: position, path, problem };
            if self.apply(rule, object).map_err(failed)? {
                matched.insert(position);
            }
        }
        for &rule in &matched {
            let written = self.rules[rule].writes().filter(|path| path.begins_with("metadata"));
            if let Some(path) =
                written.into_iter().flat_map(|path| path.expand(object)).find(|path| !fits_metadata(path, object))
            {
                return Err(RuleError { rule, path, problem: Problem::UnfitForMetadata });
            }
        }
        Ok(matched)
    }

    fn apply(&self, rule: &Verb, object: &mut Value) -> Result<bool, (FieldPath, Problem)> {
        let places = match rule {
            Verb::Set { path, .. } => absent_places(path, object),
            other => other.subject().map(|path| path.expand(object)).unwrap_or_default(),
        };
        let mut changed = false;
        // Last first, so that removing a list element does not shift those still to come.
        for place in places.into_iter().rev() {
            let done = match rule {
                Verb::Move { from, to } => self.move_value(object, &place, (from, to)),
                Verb::Map { values, .. } => {
                    replace(object, &place, |value| Ok(map_key(value).and_then(|key| values.get(&key)).cloned()))
                }
                Verb::Convert { to, .. } => replace(object, &place, |value| convert(value, *to).map(Some)),
                Verb::Set { value, .. } => {
                    slot(&place, object).map(|slot| *slot = value.clone()).map(|()| true).ok_or(Problem::Blocked)
                }
                Verb::Drop { .. } => Ok(place.remove(object).is_some()),
                Verb::Copy { .. } | Verb::Accept { .. } => Ok(false),
            };
            changed |= done.map_err(|problem| (place, problem))?;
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
