//! Keeps the values of a cluster's Secrets out of all that is rendered, fetched and printed.
//!
//! A pull request chooses the chart and the addresses, so it could encode a value into a CRD, an error or a request.
//! Everything is therefore rendered with masked values. A second rendering has the real ones, fetches nothing, and only
//! says whether the CRDs come out the same.

use super::objects::data;
use crate::json::Value;
use crate::manifest;

/// It passes for a name and for base64.
const MASK: &str = "masked00";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SecretValues {
    Masked,
    Real,
}

/// Keys and booleans stay, since they switch parts of a chart on and off.
pub fn masked(secret: &Value) -> Value {
    let mask_entry = |text: &str| match manifest::read_value("", text).map(|value| mask(&value)) {
        _ if text.is_empty() => String::new(),
        Ok(Value::String(_) | Value::Null) | Err(_) => MASK.to_owned(),
        Ok(value) => value.to_string(),
    };
    let entries: Value = data(secret).into_iter().map(|(key, text)| (key, Value::from(mask_entry(&text)))).collect();
    Value::from_iter([("kind", "Secret".into()), ("stringData", entries)])
}

fn mask(value: &Value) -> Value {
    match value {
        Value::Null | Value::Bool(_) => value.clone(),
        Value::String(text) if text.is_empty() => value.clone(),
        Value::String(_) => MASK.into(),
        Value::Array(items) => items.iter().map(mask).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), mask(value))).collect(),
        _ => 1.into(),
    }
}

#[test]
fn only_keys_and_booleans_are_left() {
    let entries = crate::json::json!({"values.yaml": "crds: true\ndb: {pin: 4711, users: [hunter2]}", "flag": "false", "token": "hunter2", "broken": "[hunter2"});
    let masked = data(&masked(&Value::from_iter([("stringData", entries)])));
    let values = r#"{"crds":true,"db":{"pin":1,"users":["masked00"]}}"#;
    assert_eq!(masked.values().collect::<Vec<_>>(), [MASK, "false", MASK, values]);
}
