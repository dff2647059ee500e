//! Undoes what a plan did to an object, and keeps what other clients did to it since.

use super::apply::{Transform, convert};
use super::{Elements, FieldPair, Pairing, RestorePolicy, RuleError, ScalarType, Verb};
use crate::crd::{FieldPath, Schema, Segment};
use crate::json::Value;
use crate::simulate::Defaults;
use crate::simulate::cel::Expression;

pub struct Undo {
    rules: Vec<Verb>,
    pub inverse: Vec<Verb>,
    /// The schema that the backup was read through.
    old_schema: Schema,
    /// The schemas that the run has written, each with the defaults that it may have persisted.
    later_schemas: Vec<(Schema, Defaults)>,
}

/// The moves among the rules, backwards and in reverse order.
pub fn inverse_moves(rules: &[Verb]) -> Vec<Verb> {
    let backwards = |rule: &Verb| match rule {
        Verb::Move { from, to, when } => Some(Verb::Move {
            from: to.clone(),
            to: from.clone(),
            when: when.as_ref().and_then(|_| is_vacant(from, to)),
        }),
        _ => None,
    };
    rules.iter().rev().filter_map(backwards).collect()
}

/// The condition for taking a conditional move back. Where the old field is still there, the move was not made.
/// None if the two fields pass through different lists or maps, or one lies in the other.
fn is_vacant(old: &FieldPath, new: &FieldPath) -> Option<Expression> {
    let is_sibling = old.parent() == new.parent();
    let (start, segments) = if is_sibling { ("parent", &old.0[old.0.len() - 1..]) } else { ("object", &old.0[..]) };
    let step = |segment: &Segment| match segment {
        Segment::Field(key) => Some(format!("[?{}]", Value::from(key.as_str()))),
        Segment::Index(index) => Some(format!("[?{index}]")),
        Segment::EachItem | Segment::EachValue => None,
    };
    let steps: String = segments.iter().map(step).collect::<Option<_>>().filter(|_| !old.touches(new))?;
    Expression::try_from(format!("!{start}{steps}.hasValue()")).ok()
}

impl Undo {
    pub fn new<'a>(rules: Vec<Verb>, old_schema: &Schema, later_schemas: impl Iterator<Item = &'a Schema>) -> Self {
        let later_schemas = later_schemas.map(|schema| (schema.clone(), Defaults::of(schema))).collect();
        Self { inverse: inverse_moves(&rules), rules, old_schema: old_schema.clone(), later_schemas }
    }

    /// The rules that were applied on the way forward.
    pub fn rules(&self) -> &[Verb] {
        &self.rules
    }

    /// Without a backup of the object, only moves and types can be undone. Returns the lists in which an element of
    /// the backup had something to restore, and could not be recognised.
    pub fn apply(
        &self,
        current: &mut Value,
        backup: Option<&Value>,
        schema: &Schema,
    ) -> Result<Vec<FieldPath>, RuleError> {
        let move_back = Transform { rules: &self.inverse, schema };
        move_back.apply_rules(current)?;
        let mut unmatched_lists = Vec::new();
        if let Some(backup) = backup {
            let mut predicted = backup.clone();
            // An object that the rules could not handle was not changed by them.
            if (Transform { rules: &self.rules, schema: &self.old_schema }).apply_rules(&mut predicted).is_err() {
                predicted = backup.clone();
            }
            for (_, defaults) in &self.later_schemas {
                defaults.apply(&mut predicted);
            }
            // A default that the run stored at a move's destination has just been moved back in `current` too.
            move_back.apply_rules(&mut predicted).ok();
            ThreeWayMerge { undo: self, predicted: &predicted, unmatched_lists: &mut unmatched_lists }
                .restore(backup, current);
        }
        self.restore_types(current);
        Ok(unmatched_lists)
    }

    /// A value that a client wrote in the new type is converted to the old one, where that loses nothing.
    fn restore_types(&self, current: &mut Value) {
        // What an expression made may mean something else in the old type, as seconds do where there were minutes.
        let is_computed =
            |path: &FieldPath| self.rules.iter().any(|rule| rule.expression().is_some() && rule.changes(path));
        let mut paths: Vec<_> =
            self.rules.iter().filter_map(Verb::subject).flat_map(|path| path.expand(current)).collect();
        paths.retain(|path| !is_computed(path));
        paths.dedup();
        for path in paths {
            if let (Some(node), Some(value)) = (self.old_schema.at(&path), path.get_mut(current))
                && !node.has_type_of(value)
                && let Ok(converted) = convert(value, node.kind.and_then(ScalarType::of).unwrap_or(ScalarType::String))
            {
                *value = converted;
            }
        }
    }

    /// Whether the upgrade can change a field without any client meaning to.
    fn is_unstable(&self, path: &FieldPath) -> bool {
        let default_in = |schema: &Schema| schema.at(path).map(|node| node.default.clone());
        let old_default = default_in(&self.old_schema);
        let is_declared_differently = self.later_schemas.iter().any(|(schema, _)| default_in(schema) != old_default);
        self.rules.iter().any(|rule| rule.changes(path)) || is_declared_differently
    }
}

/// Wherever an object is still what the plan made of its backup, it becomes the backup again.
struct ThreeWayMerge<'a> {
    undo: &'a Undo,
    /// What the plan made of the backup, with its moves undone.
    predicted: &'a Value,
    unmatched_lists: &'a mut Vec<FieldPath>,
}

impl RestorePolicy for ThreeWayMerge<'_> {
    fn value_for(&mut self, field: &FieldPair, backup: &Value) -> Option<Value> {
        field.earlier.get(self.predicted).is_none().then(|| backup.clone())
    }

    fn enters(&mut self, field: &FieldPair, backup: &Value, current: &mut Value) -> bool {
        let Some(predicted) = field.earlier.get(self.predicted).filter(|predicted| *predicted != backup) else {
            return false;
        };
        if current == predicted {
            *current = backup.clone();
            return false;
        }
        match (backup, predicted, current) {
            (Value::Object(backup), Value::Object(predicted), Value::Object(current)) => {
                let is_added_by_plan = |key: &str, now: &Value| {
                    !backup.contains_key(key) && predicted.get(key).is_some_and(|made| is_part_of(now, made))
                };
                current.retain(|key, now| !is_added_by_plan(key, now));
                true
            }
            (Value::Array(backup), Value::Array(predicted), _) => backup.len() == predicted.len(),
            _ => false,
        }
    }

    fn pair(&mut self, list: &FieldPair, backup: &[Value], current: &[Value]) -> Pairing {
        let predicted = list.earlier.get(self.predicted).and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let elements = Elements { schema: &self.undo.old_schema, is_unstable: &|path| self.undo.is_unstable(path) };
        let mut pairing = elements.pair(&list.current, predicted, current);
        // Until the gate, an element also has its dropped fields. They may be all that tells it from another.
        if pairing.earlier_of.contains(&None) {
            let mut expanded = predicted.to_vec();
            expanded.iter_mut().zip(backup).for_each(|(made, saved)| made.fill_in(saved.clone()));
            let at_the_gate = elements.pair(&list.current, &expanded, current);
            if at_the_gate.earlier_of.iter().flatten().count() > pairing.earlier_of.iter().flatten().count() {
                pairing = at_the_gate;
            }
        }
        // An earlier pass of the rollback may have restored the element already.
        let needs_restoring =
            |&position: &usize| backup[position] != predicted[position] && !current.contains(&backup[position]);
        if pairing.uncertain.iter().any(needs_restoring) {
            self.unmatched_lists.push(list.current.clone());
        }
        pairing
    }
}

/// Whether `now` holds nothing but what the plan made. The run need not have stored every default.
fn is_part_of(now: &Value, made: &Value) -> bool {
    match (now, made) {
        (Value::Object(now), Value::Object(made)) => {
            now.iter().all(|(key, value)| made.get(key).is_some_and(|made| is_part_of(value, made)))
        }
        _ => now == made,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::json;

    #[test]
    fn undoing_restores_values_and_keeps_later_edits() {
        let rules = json!([
            {"move": {"from": "spec.a", "to": "spec.b"}}, {"drop": {"path": "spec.gone"}}, {"set": {"path": "spec.s", "value": 1}},
            {"map": {"path": "spec.l[].n", "values": {"many": 80}}}, {"convert": {"path": "spec.l[].n", "to": "integer"}},
        ]);
        let old = Schema::from_json(
            &json!({"properties": {"spec": {"properties": {"l": {"items": {"properties": {"n": {"type": "string"}}}}}}}}),
        );
        let new = Schema::from_json(&json!({"properties": {"spec": {"properties": {"d": {"default": 5}}}}}));
        let undo = Undo::new(rules.decode().unwrap(), &old, [&new].into_iter());
        let backup = json!({"spec": {"a": 1, "gone": 2, "l": [{"n": "many"}, {"n": "3"}]}});
        let mut current = json!({"spec": {"b": 9, "s": 1, "d": 5, "other": 0, "l": [{"n": 7}, {"n": 80}, {"n": 3}]}});
        undo.apply(&mut current, Some(&backup), &old).unwrap();
        assert_eq!(
            current,
            json!({"spec": {"a": 9, "gone": 2, "other": 0, "l": [{"n": "7"}, {"n": "many"}, {"n": "3"}]}})
        );
    }

    /// The list has lost `a`, gained `c`, and `b` was edited, so it is as long as before and no element is unchanged.
    fn undo_drop_in(list_keywords: Value) -> (Value, Vec<FieldPath>) {
        let mut list = list_keywords;
        list["items"] = json!({"properties": {"stop": {}, "wait": {}, "note": {}}});
        let old = Schema::from_json(&json!({"properties": {"l": list}}));
        let undo = Undo::new(json!([{"drop": {"path": "l[].note"}}]).decode().unwrap(), &old, std::iter::empty());
        let backup = json!({"l": [{"stop": "a", "wait": 1, "note": "of a"}, {"stop": "b", "wait": 2, "note": "of b"}]});
        let mut current = json!({"l": [{"stop": "b", "wait": 3}, {"stop": "c"}]});
        let unmatched = undo.apply(&mut current, Some(&backup), &old).unwrap();
        (current["l"].take(), unmatched)
    }

    #[test]
    fn a_dropped_value_returns_to_the_element_with_its_key() {
        let keyed = json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["stop"]});
        assert_eq!(undo_drop_in(keyed), (json!([{"stop": "b", "wait": 3, "note": "of b"}, {"stop": "c"}]), Vec::new()));
    }

    #[test]
    fn computed_values_leave_elements_that_differ_only_in_what_the_rules_change() {
        let rules = json!([{"set": {"path": "l[].all", "expression": "[parent.one]"}}, {"drop": {"path": "l[].one"}}]);
        let undo = Undo::new(rules.decode().unwrap(), &Schema::default(), std::iter::empty());
        let backup = json!({"l": [{"one": 1}, {"one": 2}]});
        for mut current in
            [json!({"l": [{"one": 1, "all": [1]}, {"one": 2, "all": [2]}]}), json!({"l": [{"all": [1]}, {"all": [2]}]})]
        {
            undo.apply(&mut current, Some(&backup), &Schema::default()).unwrap();
            assert_eq!(current, backup);
        }
    }

    #[test]
    fn nothing_is_guessed_in_a_list_without_keys() {
        let unchanged = json!([{"stop": "b", "wait": 3}, {"stop": "c"}]);
        assert_eq!(undo_drop_in(json!({})), (unchanged, vec![FieldPath::of(&["l"])]));
    }
}
