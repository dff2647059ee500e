//! Puts back values that no rule concerns, and that a typed client or a narrower CRD erased from an object.

use super::Verb;
use super::elements::Elements;
use super::places::is_hollow;
use crate::crd::{FieldPath, Schema, Segment, diff, object};
use crate::json::Value;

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
            Verb::Move { from, to } => vec![from, to],
            Verb::Drop { path } => vec![path],
            _ => Vec::new(),
        })
    }

    fn is_erasable(&self, path: &FieldPath) -> bool {
        let prunes = |schema: &Schema| diff::first_undeclared(schema, path).is_some();
        !prunes(self.schema) && self.narrower.iter().any(|narrower| prunes(narrower))
    }

    /// Adds to `current` the erasable values that it lacks and an `earlier` revision has. Returns their paths.
    pub fn restore(&self, earlier: &Value, current: &mut Value) -> Vec<FieldPath> {
        let mut restored = Vec::new();
        for (key, value) in earlier.as_object().into_iter().flatten().filter(|(key, _)| !object::is_resource_field(key))
        {
            self.restore_field(&FieldPath::root(), key, value, current, &mut restored);
        }
        restored
    }

    fn restore_field(
        &self,
        at: &FieldPath,
        key: &str,
        earlier: &Value,
        parent: &mut Value,
        restored: &mut Vec<FieldPath>,
    ) {
        let path = at.field(key);
        if let Some(current) = parent.get_mut(key) {
            return self.restore_below(&path, earlier, current, restored);
        }
        if !self.is_erasable(&path) {
            return;
        }
        if let Some(value) = self.without_fields_of_rules(&path, earlier).filter(|value| !is_hollow(value)) {
            parent[key] = value;
            restored.push(path);
        }
    }

    fn restore_below(&self, path: &FieldPath, earlier: &Value, current: &mut Value, restored: &mut Vec<FieldPath>) {
        match (earlier, current) {
            (Value::Object(fields), current @ Value::Object(_)) => {
                for (key, value) in fields {
                    self.restore_field(path, key, value, current, restored);
                }
            }
            (Value::Array(earlier), Value::Array(current)) if earlier != current => {
                let is_unstable =
                    |path: &FieldPath| self.rules.iter().any(|rule| rule.changes(path)) || self.is_erasable(path);
                let pairing = Elements { schema: self.schema, is_unstable: &is_unstable }.pair(path, earlier, current);
                for (index, (item, partner)) in current.iter_mut().zip(pairing.earlier_of).enumerate() {
                    if let Some(partner) = partner {
                        self.restore_below(&path.join(Segment::Index(index)), &earlier[partner], item, restored);
                    }
                }
            }
            _ => {}
        }
    }

    /// None if a rule moves or drops the whole value.
    fn without_fields_of_rules(&self, path: &FieldPath, value: &Value) -> Option<Value> {
        let mut value = value.clone();
        for concerned in self.paths_of_rules().filter(|concerned| path.contains(concerned)) {
            let inner = FieldPath(concerned.0[path.0.len()..].to_vec());
            if inner.is_root() {
                return None;
            }
            for place in inner.expand(&value).iter().rev() {
                place.remove(&mut value);
            }
        }
        Some(value)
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
    let rules = [Verb::Drop { path: "spec.depot".parse().unwrap() }];
    let stops = json!([{"name": "a", "bench": 1}, {"name": "b", "bench": 2}]);
    let earlier = json!({"spec": {"seats": 1, "bell": true, "depot": "south", "stops": stops}});
    let mut current = json!({"spec": {"stops": [{"name": "c"}, {"name": "a"}]}});
    ErasableFields { schema: &wide, narrower: vec![&narrow], rules: &rules }.restore(&earlier, &mut current);
    assert_eq!(current, json!({"spec": {"bell": true, "stops": [{"name": "c"}, {"name": "a", "bench": 1}]}}));
}
