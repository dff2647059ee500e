//! The limits on the size of a stored object, which a write can outgrow although its content is valid.

use std::fmt;

use crate::json::Value;

/// The default of etcd's `--max-request-bytes`.
pub const ETCD_BYTES: usize = 3 << 19;
/// The key, twice, and the rest of the transaction that carries the object.
const ETCD_OVERHEAD: usize = 1024;
/// `TotalAnnotationSizeLimitB` in apimachinery, over keys and values.
pub const ANNOTATION_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SizeLimit {
    Etcd,
    Annotations,
}

impl fmt::Display for SizeLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Etcd => "etcd's limit of 1.5 MiB for an object",
            Self::Annotations => "the limit of 256 KiB for an object's annotations",
        })
    }
}

/// The limit that `new` exceeds, if it is written over `old`.
pub fn exceeded_limit(old: &Value, new: &Value) -> Option<SizeLimit> {
    let annotations = new["metadata"]["annotations"].as_object().into_iter().flatten();
    let annotation_bytes: usize = annotations.map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum();
    if annotation_bytes > ANNOTATION_BYTES {
        return Some(SizeLimit::Annotations);
    }
    // An object that is over the default already shows that this etcd has a higher limit.
    let outgrows_etcd = stored_bytes(new) + ETCD_OVERHEAD > ETCD_BYTES && stored_bytes(old) <= ETCD_BYTES;
    (outgrows_etcd && stored_bytes(new) > stored_bytes(old)).then_some(SizeLimit::Etcd)
}

/// Without `managedFields`: the server drops them from an object that does not fit, and tries again.
fn stored_bytes(object: &Value) -> usize {
    json_bytes(object) - object.at(&["metadata", "managedFields"]).map_or(0, json_bytes)
}

/// The length of Go's compact encoding, without building it.
fn json_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => string_bytes(text),
        Value::Array(items) => 1 + items.iter().map(|item| json_bytes(item) + 1).sum::<usize>().max(1),
        Value::Object(fields) => {
            1 + fields.iter().map(|(key, value)| string_bytes(key) + json_bytes(value) + 2).sum::<usize>().max(1)
        }
        scalar => scalar.to_string().len(),
    }
}

fn string_bytes(text: &str) -> usize {
    let escaped_bytes = |byte: u8| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        // Go writes these as `\u003c` and the like.
        b'<' | b'>' | b'&' | ..b' ' => 6,
        _ => 1,
    };
    2 + text.bytes().map(escaped_bytes).sum::<usize>()
}

#[test]
fn sizes_are_those_of_go() {
    let value = crate::json::json!({"a": [1, true, null, {}, []], "b": "\"é\n"});
    assert_eq!(json_bytes(&value), value.to_string().len());
    assert_eq!(string_bytes("a<b"), r#""a\u003cb""#.len());
}
