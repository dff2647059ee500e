//! Values that are spelt in more than one way.

use crate::json::Value;
use crate::simulate::duration;
pub use crate::simulate::equivalent::is_same_quantity;

pub fn is_same(a: &Value, b: &Value) -> bool {
    a == b || (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64()
}

/// Whether it holds nothing but what a Go struct starts with.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_blank),
        Value::Array(items) => items.is_empty(),
        other => other.is_null() || crate::check::zero_value_defaulted::is_zero(other),
    }
}

/// Whether `stored` is what a Go client makes of the duration `written`, as `1h0m0s` is of `1h`.
pub fn is_rewritten_duration(written: &Value, stored: &Value) -> bool {
    let stored = stored.as_str().filter(|text| text.ends_with('s')).and_then(duration::parse_go);
    stored.is_some() && stored == written.as_str().and_then(duration::parse_go)
}

#[test]
fn quantities_are_compared_by_amount() {
    use crate::json::json;
    for (a, b) in [(json!(0.5), "500m"), (json!("1.5Gi"), "1536Mi"), (json!("1e3"), "1k"), (json!("0.07"), "70m")] {
        assert!(is_same_quantity(&a, &b.into()), "{a} {b}");
    }
    for (a, b) in [("1G", "1Gi"), ("1m", "1M"), ("1Ti", "1099511627777"), ("x", "y"), ("0", "1n")] {
        assert!(!is_same_quantity(&a.into(), &b.into()), "{a} {b}");
    }
}
