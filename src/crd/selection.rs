//! Some of the fields of an object, to be taken out of it and put into another state of it.

use std::collections::BTreeMap;

use super::{FieldPath, Segment};
use crate::json::{Map, Value};

/// A path is followed as far as its first list or map, which is then taken whole: an element can be recognised later
/// only by its other fields.
#[derive(Default)]
pub struct Selection {
    fields: BTreeMap<String, Self>,
    /// This value is taken whole if it has anything at one of these paths, which begin here.
    wanted_inside: Vec<FieldPath>,
}

impl FromIterator<FieldPath> for Selection {
    fn from_iter<T: IntoIterator<Item = FieldPath>>(paths: T) -> Self {
        let mut root = Self::default();
        for FieldPath(segments) in paths {
            let mut node = &mut root;
            let mut rest = segments.as_slice();
            while let [Segment::Field(name), inside @ ..] = rest {
                node = node.fields.entry(name.to_string()).or_default();
                rest = inside;
            }
            node.wanted_inside.push(FieldPath(rest.to_vec()));
        }
        root
    }
}

impl Selection {
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.wanted_inside.is_empty()
    }

    fn takes_whole(&self, value: &Value) -> bool {
        self.wanted_inside.iter().any(|path| path.find(value, |_| true).is_some())
    }

    /// The selected values, inside those of their parents that exist.
    pub fn take_from(&self, value: &Value) -> Option<Value> {
        if self.takes_whole(value) {
            return Some(value.clone());
        }
        let fields = value.as_object().filter(|_| !self.fields.is_empty())?;
        let taken =
            self.fields.iter().filter_map(|(key, node)| Some((key.as_str(), node.take_from(fields.get(key)?)?)));
        Some(taken.collect())
    }

    /// `current`, with the selected values as they were when `taken` was taken.
    pub fn put_into(&self, current: Option<&Value>, taken: Option<&Value>) -> Option<Value> {
        // A value that is selected itself would have been taken if it had been there, whatever is selected inside it.
        let is_selected = self.wanted_inside.iter().any(FieldPath::is_root);
        if is_selected
            || taken.is_some_and(|taken| self.takes_whole(taken))
            || (self.fields.is_empty() && !self.is_empty())
        {
            return taken.cloned();
        }
        let mut result = current.and_then(Value::as_object).cloned().unwrap_or_else(Map::new);
        for (key, node) in &self.fields {
            match node.put_into(current.and_then(|it| it.get(key)), taken.and_then(|it| it.get(key))) {
                Some(value) => result.insert(key, value),
                None => drop(result.remove(key)),
            }
        }
        (taken.is_some() || !result.is_empty()).then(|| result.into())
    }
}

#[test]
fn only_the_selected_values_are_taken_and_put_back() {
    use crate::json::json;
    let paths = ["spec.depot", "spec.engine.fuel", "spec.stops[].wait", "spec.doors[].width"];
    let selection: Selection = paths.into_iter().map(|path| path.parse().unwrap()).collect();
    let stops = json!([{"name": "a", "wait": 1}, {"name": "b"}]);
    let before = json!({"spec": {"depot": "south", "seats": 4, "stops": stops, "doors": [{"side": "left"}]}});
    let taken = selection.take_from(&before);
    assert_eq!(taken, Some(json!({"spec": {"depot": "south", "stops": stops}})));

    let now = json!({"spec": {"seats": 5, "engine": {"fuel": "set by a rule"}, "stops": []}});
    let expected = json!({"spec": {"depot": "south", "seats": 5, "stops": stops}});
    assert_eq!(selection.put_into(Some(&now), taken.as_ref()), Some(expected));
}

#[test]
fn a_selected_value_that_was_absent_goes_whole_although_a_field_of_it_is_selected_too() {
    use crate::json::json;
    let selection: Selection = ["spec.to", "spec.to.id"].into_iter().map(|path| path.parse().unwrap()).collect();
    let (before, now) = (json!({"spec": {}}), json!({"spec": {"to": {"id": 1, "name": "a"}}}));
    assert_eq!(selection.put_into(Some(&now), selection.take_from(&before).as_ref()), Some(before));
}
