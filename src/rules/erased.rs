//! Puts back values that no rule concerns, and that a typed client or a narrower CRD erased from an object.

use super::{Elements, FieldPair, Pairing, RestorePolicy, Verb, remove_all};
use crate::crd::{FieldPath, Schema, diff};
use crate::json::Value;
use crate::loss::has_no_scalar;

/// The fields whose absence is more likely an accident than an edit.
pub struct ErasableFields<'a> {
    /// The schema that objects are read and written through now.
    pub schema: &'a Schema,
    /// A field can be erased if one of these schemas does not declare it.
    pub narrower: Vec<&'a Schema>,
    /// The fields that these rules move or drop are left to the transform.
    pub rules: &'a [Verb],
}

impl ErasableFields<'_> {
    pub fn is_empty(&self) -> bool {
        let mut gaps = self.narrower.iter().flat_map(|narrower| diff::gaps(self.schema, narrower));
        gaps.all(|gap| self.paths_of_rules().any(|path| *path == gap))
    }

    fn paths_of_rules(&self) -> impl Iterator<Item = &FieldPath> {
        self.rules.iter().flat_map(|rule| match rule {
            Verb::Move { from, to, .. } => vec![from, to],
            Verb::Drop { path, .. } if !rule.picks_children() => vec![path],
            _ => Vec::new(),
        })
    }

    fn is_erasable(&self, path: &FieldPath) -> bool {
        let prunes = |schema: &Schema| diff::first_undeclared(schema, path).is_some();
        !prunes(self.schema) && self.narrower.iter().any(|narrower| prunes(narrower))
    }

    /// Adds to `current` the erasable values that it lacks and an `earlier` revision has. Returns their paths.
    pub fn restore(&self, earlier: &Value, current: &mut Value) -> Vec<FieldPath> {
        RestorePolicy::restore(&mut &*self, earlier, current)
    }
}

impl RestorePolicy for &ErasableFields<'_> {
    fn value_for(&mut self, field: &FieldPair, earlier: &Value) -> Option<Value> {
        let path = &field.current;
        let mut value = self.is_erasable(path).then(|| earlier.clone())?;
        for concerned in self.paths_of_rules().filter(|concerned| path.contains(concerned)) {
            let inner = FieldPath(concerned.0[path.0.len()..].to_vec());
            if inner.is_root() {
                return None;
            }
            remove_all(&inner, &mut value);
        }
        Some(value).filter(|value| !has_no_scalar(value))
    }

    fn enters(&mut self, field: &FieldPair, _: &Value, _: &mut Value) -> bool {
        !field.current.begins_with("metadata")
    }

    fn pair(&mut self, list: &FieldPair, earlier: &[Value], current: &[Value]) -> Pairing {
        let is_unstable = |path: &FieldPath| self.rules.iter().any(|rule| rule.changes(path)) || self.is_erasable(path);
        Elements { schema: self.schema, is_unstable: &is_unstable }.pair(&list.current, earlier, current)
    }
}

#[test]
fn only_erasable_fields_of_recognised_elements_come_back() {
    use crate::json::json;
    let schema = |spec: Value, stop: Value| {
        let mut spec = json!({"properties": spec});
        spec["properties"]["stops"] = json!({"items": {"properties": stop}});
        Schema::from_json(&json!({"properties": {"spec": spec}}))
    };
    let wide = schema(json!({"seats": {}, "bell": {}, "depot": {}}), json!({"name": {}, "bench": {}}));
    let narrow = schema(json!({"seats": {}}), json!({"name": {}}));
    let rules = [Verb::Drop { path: "spec.depot".parse().unwrap(), when: None }];
    let stops = json!([{"name": "a", "bench": 1}, {"name": "b", "bench": 2}]);
    let earlier = json!({"spec": {"seats": 1, "bell": true, "depot": "south", "stops": stops}});
    let mut current = json!({"spec": {"stops": [{"name": "c"}, {"name": "a"}]}});
    ErasableFields { schema: &wide, narrower: vec![&narrow], rules: &rules }.restore(&earlier, &mut current);
    assert_eq!(current, json!({"spec": {"bell": true, "stops": [{"name": "c"}, {"name": "a", "bench": 1}]}}));
}
