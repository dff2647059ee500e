//! Rules to paste.

use serde::Serialize;

use crate::crd::FieldPath;
use crate::json::{Value, json};
use crate::manifest::to_flow_yaml;
pub use crate::rules::PLACEHOLDER;

/// One rule, with its keys in the order in which people read them.
pub fn rule(crd: &str, verb: &str, arguments: &[(&str, Value)]) -> String {
    struct InOrder<'a>(&'a [(&'a str, Value)]);
    impl Serialize for InOrder<'_> {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
        }
    }
    format!("{{crd: {}, {verb}: {}}}", to_flow_yaml(&crd), to_flow_yaml(&InOrder(arguments)))
}

pub fn move_rule(crd: &str, from: &FieldPath, to: &FieldPath) -> String {
    rule(crd, "move", &[("from", json!(from)), ("to", json!(to))])
}

pub fn drop_rule(crd: &str, path: &FieldPath) -> String {
    rule(crd, "drop", &[("path", json!(path))])
}

pub fn set_rule(crd: &str, path: &FieldPath) -> String {
    rule(crd, "set", &[("path", json!(path)), ("value", json!(PLACEHOLDER))])
}

pub fn map_rule(crd: &str, path: &FieldPath) -> String {
    rule(crd, "map", &[("path", json!(path)), ("values", json!({PLACEHOLDER: PLACEHOLDER}))])
}

pub fn copy_rule(crd: &str, to: &str) -> String {
    rule(crd, "copy", &[("to", json!(to))])
}

pub fn accept_rule(crd: &str, check: &str, path: &FieldPath) -> String {
    let mut arguments = vec![("check", json!(check))];
    if !path.is_root() {
        arguments.push(("path", json!(path)));
    }
    arguments.push(("reason", json!(PLACEHOLDER)));
    rule(crd, "accept", &arguments)
}
