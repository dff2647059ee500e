//! Values that differ only in their spelling.

use super::duration;
use super::quantity::Quantity;
use crate::crd::Schema;
use crate::json::Value;

/// Whether a Go client reads the two as the same. A quantity is known by the schema that controller-gen gives it,
/// since `1.10` and `1.1` may as well be versions.
pub fn means_the_same(node: &Schema, a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => {
            let is_same = |(key, a): (&crate::json::Text, &Value)| {
                b.get(key).is_some_and(|b| node.field(key).map_or(a == b, |field| means_the_same(field, a, b)))
            };
            a.len() == b.len() && a.iter().all(is_same)
        }
        _ if node.int_or_string && node.text("pattern").is_some() => a == b || is_same_quantity(a, b),
        _ => {
            let duration = |value: &Value| value.as_str().and_then(duration::parse_go);
            a == b || duration(a).is_some_and(|length| Some(length) == duration(b))
        }
    }
}

pub fn is_same_quantity(a: &Value, b: &Value) -> bool {
    let quantity = |value: &Value| match value {
        Value::String(text) => Quantity::parse(text),
        Value::Number(number) => Quantity::parse(&number.to_string()),
        _ => None,
    };
    quantity(a).is_some_and(|amount| Some(amount) == quantity(b))
}
