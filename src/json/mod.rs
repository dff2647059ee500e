//! JSON values, laid out for what the simulator does with millions of them: build, look keys up, and free.
//!
//! They behave as `serde_json`'s do, which reads and writes them. An object is one sorted vector instead of a tree,
//! and text of up to 24 bytes, which is nearly all of it, needs no allocation.

mod codec;
mod map;
mod shared_map;
#[cfg(test)]
mod tests;
mod value;

pub use codec::{MAX_DEPTH, STACK_SIZE, parse};
pub use compact_str::CompactString as Text;
pub use map::Map;
pub use serde_json::Number;
pub use shared_map::SharedMap;
pub use value::Value;

macro_rules! json {
    ($($json:tt)+) => {
        $crate::json::Value::from(serde_json::json!($($json)+))
    };
}
pub(crate) use json;

/// A key as one token of a JSON Pointer (RFC 6901).
pub fn json_pointer_escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}
