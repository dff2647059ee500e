//! Which values of one state of an object are not in another.

use crate::crd::{FieldPath, Trail, object};
use crate::json::Value;

pub struct Shortfall {
    pub path: FieldPath,
    /// Whether there is nothing at the path, rather than another value.
    pub is_missing: bool,
}

/// Over the content, labels, annotations and finalizers. Nulls and empty containers say nothing, and do not count.
pub fn shortfalls(expected: &Value, actual: &Value) -> Vec<Shortfall> {
    let mut found = Vec::new();
    for (key, value) in expected.as_object().into_iter().flatten().filter(|(key, _)| !object::is_resource_field(key)) {
        compare(value, &actual[key], Trail::Field(&Trail::Root, key), &mut found);
    }
    let metadata = Trail::Field(&Trail::Root, "metadata");
    for key in ["labels", "annotations", "finalizers"] {
        compare(&expected["metadata"][key], &actual["metadata"][key], Trail::Field(&metadata, key), &mut found);
    }
    found
}

fn compare(expected: &Value, actual: &Value, trail: Trail<'_>, found: &mut Vec<Shortfall>) {
    match (expected, actual) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().for_each(|(key, value)| compare(value, &actual[key], Trail::Field(&trail, key), found))
        }
        (Value::Array(items), Value::Array(_)) => {
            items.iter().enumerate().for_each(|(i, item)| compare(item, &actual[i], Trail::Index(&trail, i), found))
        }
        (Value::Number(a), Value::Number(b)) if (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64() => {}
        _ if expected == actual || !holds_a_value(expected) => {}
        _ => found.push(Shortfall { path: trail.to_path(), is_missing: actual.is_null() }),
    }
}

fn holds_a_value(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Object(fields) => fields.values().any(holds_a_value),
        Value::Array(items) => items.iter().any(holds_a_value),
        _ => true,
    }
}

#[test]
fn only_what_is_gone_or_changed_counts() {
    use crate::json::json;
    let expected =
        json!({"metadata": {"generation": 1}, "spec": {"gone": {"a": 0}, "empty": {}, "list": [1, 2], "same": 1}});
    let actual = json!({"metadata": {"generation": 2}, "spec": {"list": [1, 3], "same": 1.0, "more": true}});
    let found: Vec<_> =
        shortfalls(&expected, &actual).into_iter().map(|found| (found.path.to_string(), found.is_missing)).collect();
    assert_eq!(found, [("spec.gone".into(), true), ("spec.list[1]".into(), false)]);
}
