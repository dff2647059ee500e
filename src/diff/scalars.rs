//! Scalar values that are likely to be valid at a node. The generator validates each before it uses it.

use fastrand::Rng;

use super::hints::Hints;
use crate::crd::{Type, number};
use crate::diff::node::Node;
use crate::json::Value;

/// The longest string that is made only because a rule mentions a number.
const MAX_HINTED_LENGTH: f64 = 5_000.0;

/// The most ordinary values first.
pub fn likely_values(node: Node<'_>) -> Vec<Value> {
    if let Some(values) = node.finite_values() {
        return values;
    }
    let mut values = Vec::new();
    if node.admits(Type::String) {
        let of_format = node.schema.text("format").map(format_examples).unwrap_or_default();
        values.extend(of_format.iter().chain(&["example", "other"]).map(|text| Value::from(*text)));
        for length in [1, 2, 3, 0] {
            values.extend(node.strings().at_least(length).find().map(Value::from));
        }
    }
    if node.admits(Type::Integer) {
        let step = node.number("multipleOf").unwrap_or(1.0);
        let mut numbers = vec![step, 2.0 * step, 0.0, -step];
        for bound in ["minimum", "maximum"].into_iter().filter_map(|keyword| node.number(keyword)) {
            let multiple = (bound / step).round() * step;
            numbers.extend([multiple, multiple + step, multiple - step]);
        }
        values.extend(numbers.into_iter().map(number));
    }
    if node.admits(Type::Number) {
        values.extend([1.5, 0.5].map(number));
        let (low, high) = (node.number("minimum"), node.number("maximum"));
        values.extend(low.zip(high).map(|(low, high)| number(low.midpoint(high))));
        values.extend([low.map(|low| low + 0.25), high.map(|high| high - 0.25)].into_iter().flatten().map(number));
    }
    if node.admits(Type::Boolean) {
        values.push(true.into());
    }
    values
}

/// A value made of the hints and of values that are known to be valid.
pub fn hinted_value(node: Node<'_>, valid: &[Value], hints: &Hints, random: &mut Rng) -> Option<Value> {
    let near_a_number = |random: &mut Rng| Some(random.choice(&hints.numbers)? + f64::from(random.i8(-1..=1)));
    if !node.admits(Type::String) || node.admits(Type::Integer) && random.bool() {
        let fraction = if node.admits(Type::Number) && random.bool() { 0.5 } else { 0.0 };
        return Some(number(near_a_number(random)? + fraction));
    }
    let own: Vec<_> = valid.iter().filter_map(Value::as_str).collect();
    let piece = |random: &mut Rng| {
        let hinted = if random.u8(..4) > 0 { random.choice(&hints.texts) } else { None };
        hinted.map(String::as_str).or_else(|| random.choice(&own).copied()).unwrap_or("a")
    };
    let text = match random.u8(..8) {
        0..4 => piece(random).to_owned(),
        4..6 => [piece(random), piece(random)].concat(),
        6 => [piece(random), piece(random), piece(random)].concat(),
        _ => {
            let length = near_a_number(random)?.clamp(0.0, MAX_HINTED_LENGTH) as usize;
            node.strings().at_least(length).find()?
        }
    };
    Some(text.into())
}

/// A value like `first` that differs for each `position`, for the items of a list that must be unique.
pub fn numbered_value(first: &Value, position: usize) -> Value {
    match first {
        Value::String(text) => format!("{text}{position}").into(),
        Value::Number(start) => number(start.as_f64().unwrap_or_default() + position as f64),
        other => other.clone(),
    }
}

fn format_examples(format: &str) -> &'static [&'static str] {
    match format.replace('-', "").as_str() {
        "bsonobjectid" => &["507f1f77bcf86cd799439011"],
        "byte" => &["ZXhhbXBsZQ==", "YQ=="],
        "cidr" => &["192.0.2.0/24", "2001:db8::/32"],
        "creditcard" => &["4111111111111111"],
        "date" => &["2020-01-01", "2030-01-01"],
        "datetime" => &["2020-01-01T00:00:00Z", "2030-01-01T00:00:00Z"],
        "duration" => &["1m", "24h", "0s"],
        "email" => &["user@example.com"],
        "hexcolor" => &["#336699"],
        "hostname" => &["example.com"],
        "ipv4" => &["192.0.2.1", "192.0.2.2"],
        "ipv6" => &["2001:db8::1", "2001:db8::2"],
        "isbn" | "isbn10" | "isbn13" => &["080442957X", "9783161484100"],
        "mac" => &["00:00:5e:00:53:01"],
        "rgbcolor" => &["rgb(0,0,0)"],
        "ssn" => &["000-00-0000"],
        "uri" => &["https://example.com/", "/example"],
        "uuid" | "uuid3" | "uuid4" | "uuid5" => &[
            "123e4567-e89b-42d3-a456-426614174000",
            "123e4567-e89b-32d3-a456-426614174000",
            "123e4567-e89b-52d3-a456-426614174000",
        ],
        _ => &[],
    }
}
