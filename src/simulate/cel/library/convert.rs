//! Conversions between types.

use super::function::{CallCost, CostTracker, EvalError, Evaluated, Extension, Function, Val, function, no_overload};
use super::time;
use crate::simulate::cel::extension::timestamp::Timestamp;
use crate::simulate::duration;

const TO_INT: &[&str] =
    &["(int) int", "(uint) int", "(double) int", "(string) int", "(timestamp) int", "(duration) int"];
const TO_UINT: &[&str] = &["(int) uint", "(uint) uint", "(double) uint", "(string) uint"];
const TO_DOUBLE: &[&str] = &["(int) double", "(uint) double", "(double) double", "(string) double"];
const TO_TIMESTAMP: &[&str] = &["(timestamp) timestamp", "(string) timestamp", "(int) timestamp"];
const TO_STRING: &[&str] = &[
    "(string) string",
    "(bool) string",
    "(int) string",
    "(uint) string",
    "(double) string",
    "(bytes) string",
    "(timestamp) string",
    "(duration) string",
    "(ip) string",
    "(cidr) string",
];

pub const FUNCTIONS: &[Function] = &[
    function("dyn", &["(A) dyn"], |args, _| Ok(args[0].clone())),
    function("type", &["(A) type"], |args, _| Ok(Val::Type(args[0].type_name()))),
    function("bool", &["(bool) bool", "(string) bool"], to_bool).costing(CallCost::Convert),
    function("int", TO_INT, to_int).costing(CallCost::Convert),
    function("uint", TO_UINT, to_uint).costing(CallCost::Convert),
    function("double", TO_DOUBLE, to_double).costing(CallCost::Convert),
    function("string", TO_STRING, |args, _| to_string(&args[0])).costing(CallCost::Convert),
    function("bytes", &["(bytes) bytes", "(string) bytes"], to_bytes).costing(CallCost::Convert),
    function("duration", &["(duration) duration", "(string) duration"], to_duration).costing(CallCost::Convert),
    function("timestamp", TO_TIMESTAMP, to_timestamp).costing(CallCost::Convert),
];

fn parsed<'a>(value: Option<Val<'a>>, target: &str) -> Evaluated<'a> {
    value.ok_or_else(|| EvalError::error(format!("type conversion error from 'string' to '{target}'")))
}

fn overflow() -> EvalError {
    EvalError::error("integer overflow")
}

fn to_bool<'a>(args: &[Val<'a>], _: &mut CostTracker) -> Evaluated<'a> {
    match &args[0] {
        Val::Bool(value) => Ok(Val::Bool(*value)),
        Val::String(text) => match &**text {
            "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(Val::Bool(true)),
            "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(Val::Bool(false)),
            _ => parsed(None, "bool"),
        },
        _ => no_overload(),
    }
}

fn to_int<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    match &args[0] {
        Val::Int(number) | Val::Duration(number) => Ok(Val::Int(*number)),
        Val::Uint(number) => i64::try_from(*number).map(Val::Int).map_err(|_| overflow()),
        Val::Double(number) if number.abs() < i64::MAX as f64 => Ok(Val::Int(*number as i64)),
        Val::Double(_) => Err(overflow()),
        Val::String(text) => tracker.work(text.len()).and_then(|()| parsed(text.parse().ok().map(Val::Int), "int")),
        Val::Timestamp(time) => Ok(Val::Int(time.seconds())),
        _ => no_overload(),
    }
}

fn to_uint<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    match &args[0] {
        Val::Uint(number) => Ok(Val::Uint(*number)),
        Val::Int(number) => u64::try_from(*number).map(Val::Uint).map_err(|_| overflow()),
        Val::Double(number) if (0.0..u64::MAX as f64).contains(number) => Ok(Val::Uint(*number as u64)),
        Val::Double(_) => Err(overflow()),
        Val::String(text) => {
            tracker.work(text.len())?;
            let number = if text.starts_with('+') { None } else { text.parse().ok() };
            parsed(number.map(Val::Uint), "uint")
        }
        _ => no_overload(),
    }
}

fn to_double<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    match &args[0] {
        Val::Double(number) => Ok(Val::Double(*number)),
        Val::Int(number) => Ok(Val::Double(*number as f64)),
        Val::Uint(number) => Ok(Val::Double(*number as f64)),
        Val::String(text) => {
            tracker.work(text.len())?;
            if matches!(text.trim_start_matches(['+', '-']).get(..2), Some("0x" | "0X")) {
                return Err(EvalError::unknown("it reads a hexadecimal floating-point number"));
            }
            // Go refuses digits that overflow, and a sign before NaN.
            let is_exact = |number: &f64| {
                if number.is_nan() {
                    text.len() == 3
                } else {
                    number.is_finite() || !text.contains(|c: char| c.is_ascii_digit())
                }
            };
            parsed(text.parse().ok().filter(is_exact).map(Val::Double), "double")
        }
        _ => no_overload(),
    }
}

pub fn to_string<'a>(value: &Val<'a>) -> Evaluated<'a> {
    Ok(Val::string(match value {
        Val::String(_) => return Ok(value.clone()),
        Val::Bool(value) => value.to_string(),
        Val::Int(number) => number.to_string(),
        Val::Uint(number) => number.to_string(),
        Val::Double(number) => shortest_decimal(*number),
        Val::Bytes(bytes) => {
            String::from_utf8(bytes.to_vec()).map_err(|_| EvalError::error("invalid UTF-8 in bytes"))?
        }
        Val::Timestamp(time) => time.to_text()?,
        Val::Duration(nanos) => format!("{}s", time::seconds_in(*nanos)),
        Val::Extension(value) if let Extension::Ip(address) = &**value => address.to_string(),
        Val::Extension(value) if let Extension::Cidr(range) = &**value => range.to_string(),
        _ => return no_overload(),
    }))
}

/// Go's `%g`, which turns to an exponent below 1e-4 and from 1e6.
fn shortest_decimal(number: f64) -> String {
    match format!("{number:e}").split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        None if number.is_infinite() => if number > 0.0 { "+Inf" } else { "-Inf" }.into(),
        _ => number.to_string(),
    }
}

fn to_bytes<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    match &args[0] {
        Val::Bytes(_) => Ok(args[0].clone()),
        Val::String(text) => {
            tracker.charge(text.len().div_ceil(10) as u64).map(|()| Val::Bytes(text.as_bytes().into()))
        }
        _ => no_overload(),
    }
}

fn to_duration<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    match &args[0] {
        Val::Duration(_) => Ok(args[0].clone()),
        Val::String(text) => {
            tracker.work(text.len())?;
            parsed(duration::parse_go(text).map(Val::Duration), "google.protobuf.Duration")
        }
        _ => no_overload(),
    }
}

fn to_timestamp<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    match &args[0] {
        Val::Timestamp(_) => Ok(args[0].clone()),
        Val::Int(seconds) => Timestamp::from_seconds(*seconds).map(Val::Timestamp),
        Val::String(text) => {
            tracker.work(text.len())?;
            let time = Timestamp::parse(text).and_then(|time| time.shifted(0).ok());
            parsed(time.map(Val::Timestamp), "google.protobuf.Timestamp")
        }
        _ => no_overload(),
    }
}
