//! The model: CRDs, their schemas, and paths into objects.

pub mod admission;
mod conversion;
mod definition;
pub mod diff;
mod json_path;
mod kube_version;
pub mod names;
pub mod object;
mod path;
mod provenance;
pub mod schema;
pub mod selection;
pub mod successor;
mod v1beta1;
pub mod wording;

pub use conversion::Conversion;
pub use definition::{CRD_API_VERSION, CRD_KIND, Crd, Version, to_v1};
pub use json_path::PathUse;
pub use kube_version::KubeVersion;
pub use object::ObjectName;
pub use path::{FieldPath, Segment, Subtrees, Trail};
pub use provenance::{Coverage, Provenance, Unreadable, Unsimulated};
pub use schema::{Additional, Schema, Type};
use sha2::{Digest, Sha256};

use crate::json::Value;

/// Leaves out what Go's `omitempty` does: nulls, `false`, 0, and empty text and lists.
fn without_empty_settings(value: &Value) -> Value {
    let is_empty = |value: &Value| {
        value.is_null() || *value == false || *value == 0 || value == "" || value.as_array().is_some_and(Vec::is_empty)
    };
    match value {
        Value::Object(fields) => {
            fields.iter().filter(|(_, v)| !is_empty(v)).map(|(k, v)| (k.clone(), without_empty_settings(v))).collect()
        }
        Value::Array(items) => items.iter().map(without_empty_settings).collect(),
        other => other.clone(),
    }
}

/// A number as Kubernetes holds it: a whole one that fits is an integer.
pub fn number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < i64::MAX as f64 { (value as i64).into() } else { value.into() }
}

/// The SHA-256 of a value, in hexadecimal. It is the same for `1` and `1.0`, and in any key order.
pub fn digest(value: &Value) -> String {
    fn feed(hash: &mut Sha256, value: &Value) {
        match value {
            Value::Object(fields) => {
                hash.update(format!("{{{}", fields.len()));
                for (key, child) in fields {
                    feed_text(hash, key);
                    feed(hash, child);
                }
            }
            Value::Array(items) => {
                hash.update(format!("[{}", items.len()));
                items.iter().for_each(|item| feed(hash, item));
            }
            Value::String(text) => feed_text(hash, text),
            Value::Number(n) if !n.is_i64() => hash.update(format!("={}", n.as_f64().map(number).unwrap_or_default())),
            scalar => hash.update(format!("={scalar}")),
        }
    }
    fn feed_text(hash: &mut Sha256, text: &str) {
        hash.update(b"\"");
        hash.update((text.len() as u64).to_le_bytes());
        hash.update(text);
    }
    let mut hash = Sha256::new();
    feed(&mut hash, value);
    format!("{:x}", hash.finalize())
}
