//! Tells what a conversion webhook has lost from what it has only put differently.
//!
//! A webhook decodes an object into Go types and encodes it again. That gives quantities, durations and times their
//! canonical form, omits zero values, and may fold a deprecated field into its successor.

use super::duration;
use super::equivalent::is_same_quantity;
use crate::crd::object::shortfall::shortfalls;
use crate::crd::{FieldPath, Schema, Segment};
use crate::json::Value;

/// A shorter text may well stand in two unrelated fields, as `Always` does.
const DISTINCTIVE_LENGTH: usize = 12;
/// Words such as `id` are part of many names.
const SHORTEST_STEM: usize = 3;

/// What became of a value that did not come back as it was sent.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deviation {
    Lost,
    Changed,
    /// It came back at this other path.
    Moved(FieldPath),
    /// It came back as an equal quantity, duration or time.
    Respelled,
    /// It was `false`, `0` or empty text, and came back absent.
    ZeroOmitted,
}

impl Deviation {
    pub fn is_loss(&self) -> bool {
        matches!(self, Self::Lost | Self::Changed)
    }
}

/// By concrete path in `sent`, whose schema this is. Where in doubt, a deviation is a loss.
pub fn deviations(schema: &Schema, sent: &Value, returned: &Value) -> Vec<(FieldPath, Deviation)> {
    let missing = shortfalls(sent, returned);
    let mut new_places = if missing.is_empty() { Vec::new() } else { new_places(schema, sent, returned) };
    let mut found = Vec::new();
    for shortfall in missing {
        let path = shortfall.path;
        let value = path.get(sent).unwrap_or(&Value::Null);
        let is_at =
            |place: &FieldPath| place.get(returned).is_some_and(|there| is_equal(schema.at(&path), value, there));
        let deviation = if path.begins_with("metadata") {
            if shortfall.is_missing { Deviation::Lost } else { Deviation::Changed }
        } else if !shortfall.is_missing {
            if is_at(&path) { Deviation::Respelled } else { Deviation::Changed }
        } else if let Some(index) = new_places.iter().position(|place| is_at(place) && may_succeed(place, &path, value))
        {
            // Each new value accounts for one that went, and no more.
            let place = new_places.remove(index);
            new_places.retain(|other| !other.contains(&place) && !place.contains(other));
            Deviation::Moved(place)
        } else if is_omitted_when_zero(schema, &path, value) {
            Deviation::ZeroOmitted
        } else {
            Deviation::Lost
        };
        found.push((path, deviation));
    }
    found
}

/// Every path outside `metadata` that only `returned` has, but for what a default has filled.
fn new_places(schema: &Schema, sent: &Value, returned: &Value) -> Vec<FieldPath> {
    let added = shortfalls(returned, sent).into_iter().filter(|it| it.is_missing && !it.path.begins_with("metadata"));
    let (mut pending, mut places): (Vec<_>, _) = (added.map(|it| it.path).collect(), Vec::new());
    while let Some(path) = pending.pop() {
        let Some(value) = path.get(returned) else { continue };
        if schema.at(&path).is_some_and(|node| node.default.as_ref() == Some(value)) {
            continue;
        }
        pending.extend(value.as_object().into_iter().flatten().map(|(key, _)| path.field(key)));
        pending.extend((0..value.as_array().map_or(0, Vec::len)).map(|index| path.join(Segment::Index(index))));
        places.push(path);
    }
    places
}

/// Whether more than chance explains an equal value at `new`: a name like the old one, or a value that is rare.
fn may_succeed(new: &FieldPath, old: &FieldPath, value: &Value) -> bool {
    let shared = new.0.iter().zip(&old.0).take_while(|(a, b)| a == b).count();
    // A value in another element of a list is that element's.
    if matches!(old.0.get(shared), Some(Segment::Index(_))) {
        return false;
    }
    let old_name = old.name().unwrap_or_default().to_lowercase();
    let is_alike = |segment: &Segment| {
        let Segment::Field(name) = segment else { return false };
        let name = name.to_lowercase();
        name.len().min(old_name.len()) >= SHORTEST_STEM && (name.contains(&old_name) || old_name.contains(&name))
    };
    new.0[shared..].iter().any(is_alike) || value.to_string().len() >= DISTINCTIVE_LENGTH + 2
}

/// Go's `omitempty` is for the fields of a struct. A map keeps an entry that is zero, and a list an element.
fn is_omitted_when_zero(schema: &Schema, path: &FieldPath, value: &Value) -> bool {
    let Some((Segment::Field(_), parent)) = path.0.split_last() else { return false };
    let is_in_map = schema.at(&FieldPath(parent.to_vec())).is_some_and(|node| node.values().is_some());
    !is_in_map && (*value == false || value.as_f64() == Some(0.0) || value == "")
}

fn is_equal(node: Option<&Schema>, a: &Value, b: &Value) -> bool {
    fn both<T: PartialEq>(a: &Value, b: &Value, parse: impl Fn(&str) -> Option<T>) -> bool {
        a.as_str().and_then(&parse).is_some_and(|first| Some(first) == b.as_str().and_then(&parse))
    }
    // Without a unit, `1.10` and `1.1` may as well be versions.
    let has_unit = |value: &Value| value.as_str().is_some_and(|text| text.ends_with(char::is_alphabetic));
    let is_quantity = node.is_some_and(|node| node.int_or_string) || has_unit(a) || has_unit(b);
    a == b
        || (is_quantity && is_same_quantity(a, b))
        || both(a, b, duration::parse_go)
        || both(a, b, |text| text.parse::<jiff::Timestamp>().ok())
}

#[test]
fn only_good_evidence_makes_a_deviation_harmless() {
    use crate::json::json;
    use Deviation::{Changed, Lost, Moved, Respelled, ZeroOmitted};
    let fields =
        json!({"limits": {"additionalProperties": {"x-kubernetes-int-or-string": true}}, "maxRetries": {"default": 3}});
    let schema = Schema::from_json(&json!({"properties": {"spec": {"properties": fields}}}));
    let moved = |path: &str| Moved(path.parse().unwrap());
    for (sent, returned, expected) in [
        (json!({"timeout": "1h"}), json!({"timeouts": {"all": "1h0m0s"}}), vec![moved("spec.timeouts.all")]),
        (json!({"image": "example.com/kiln:1"}), json!({"uses": "example.com/kiln:1"}), vec![moved("spec.uses")]),
        (json!({"a": {"port": 1}, "port": 1}), json!({"a": {}, "ports": [1]}), vec![moved("spec.ports[0]"), Lost]),
        (json!({"replicas": 2}), json!({"shards": 2}), vec![Lost]),
        (json!({"retries": 3}), json!({"maxRetries": 3}), vec![Lost]),
        (json!({"users": [{"admin": true}, {}]}), json!({"users": [{}, {"admin": true}]}), vec![Lost]),
        (json!({"cpu": "0.5", "wait": "90m"}), json!({"cpu": "500m", "wait": "1h30m0s"}), vec![Respelled, Respelled]),
        (json!({"at": "2026-01-01T01:00:00+01:00"}), json!({"at": "2026-01-01T00:00:00Z"}), vec![Respelled]),
        (
            json!({"limits": {"a": 1, "b": 2, "c": 0}}),
            json!({"limits": {"a": "1", "b": "3"}}),
            vec![Respelled, Changed, Lost],
        ),
        (json!({"version": "1.10"}), json!({"version": "1.1"}), vec![Changed]),
        (json!({"off": false, "on": true, "part": {"off": false}}), json!({}), vec![ZeroOmitted, Lost, Lost]),
    ] {
        let found = deviations(&schema, &json!({"spec": sent}), &json!({"spec": returned}));
        assert_eq!(found.into_iter().map(|(_, deviation)| deviation).collect::<Vec<_>>(), expected, "{sent}");
    }
}
