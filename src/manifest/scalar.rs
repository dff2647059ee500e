//! What kubectl makes of a YAML scalar (go-yaml v2, close to YAML 1.1), and how it holds numbers.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{ScalarStyle, Tag};

use super::error::{ErrorKind, invalid};
use crate::json::{Text, Value};

/// What `!!` stands for in a tag.
const STANDARD_TAGS: &str = "tag:yaml.org,2002:";

#[derive(Clone)]
pub enum Scalar<'a> {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(Cow<'a, str>),
    /// An unquoted `<<`, which is text wherever it is not a key.
    MergeKey,
}

impl<'a> Scalar<'a> {
    #[inline]
    pub fn read(text: Cow<'a, str>, style: ScalarStyle, tag: Option<&Tag>) -> Result<Self, ErrorKind> {
        match tag {
            Some(tag) => Self::tagged(text, tag),
            None if style == ScalarStyle::Plain => Ok(resolve(&text).unwrap_or(Self::Text(text))),
            None => Ok(Self::Text(text)),
        }
    }

    /// A type's tag applies even to quoted text. A tag that kubectl does not know leaves text.
    fn tagged(text: Cow<'a, str>, tag: &Tag) -> Result<Self, ErrorKind> {
        let mismatch = || invalid("a value does not match its tag");
        let name = tag.suffix_in_namespace(STANDARD_TAGS).unwrap_or_default();
        match (&*name, resolve(&text)) {
            ("null", Some(scalar @ Self::Null))
            | ("bool", Some(scalar @ Self::Bool(_)))
            | ("int" | "float", Some(scalar @ Self::Integer(_)))
            | ("float", Some(scalar @ Self::Float(_)))
            | ("merge", Some(scalar @ Self::MergeKey)) => Ok(scalar),
            ("null" | "bool" | "int" | "float", _) => Err(mismatch()),
            ("binary", _) => {
                let bytes = BASE64_STANDARD.decode(text.replace('\n', "")).map_err(|_| mismatch())?;
                Ok(Self::Text(String::from_utf8_lossy(&bytes).into_owned().into()))
            }
            _ => Ok(Self::Text(text)),
        }
    }

    /// None for a list or a mapping.
    pub fn of_value(value: &'a Value) -> Option<Self> {
        match value {
            Value::Null => Some(Self::Null),
            Value::Bool(value) => Some(Self::Bool(*value)),
            Value::Number(number) => number.as_i128().map(Self::Integer).or(number.as_f64().map(Self::Float)),
            Value::String(text) => Some(Self::Text(text.as_str().into())),
            Value::Array(_) | Value::Object(_) => None,
        }
    }

    #[inline]
    pub fn into_value(self) -> Result<Value, ErrorKind> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(value) => value.into(),
            Self::Integer(number) => from_integer(number),
            Self::Float(number) => {
                from_float(number).ok_or_else(|| invalid("`.inf` and `.nan` are unsupported values"))?
            }
            Self::Text(text) => Value::String(text.into()),
            Self::MergeKey => "<<".into(),
        })
    }

    /// JSON keys are text, so kubectl prints what it has resolved: the key `on` becomes `"true"`.
    #[inline]
    pub fn into_key(self) -> Result<Text, ErrorKind> {
        Ok(match self {
            Self::Null => return Err(invalid("null cannot be a key")),
            Self::Bool(value) => value.to_string().into(),
            Self::Integer(number) => number.to_string().into(),
            Self::Float(number) => float_key(number).into(),
            Self::Text(text) => text.into(),
            Self::MergeKey => "<<".into(),
        })
    }
}

/// What an unquoted scalar stands for, or `None` if it is text.
pub fn resolve(text: &str) -> Option<Scalar<'static>> {
    use Scalar::{Bool, Float};
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Scalar::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Some(Bool(true)),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Some(Bool(false)),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Some(Float(f64::INFINITY)),
        "-.inf" | "-.Inf" | "-.INF" => Some(Float(f64::NEG_INFINITY)),
        ".nan" | ".NaN" | ".NAN" => Some(Float(f64::NAN)),
        "<<" => Some(Scalar::MergeKey),
        _ => match text.as_bytes()[0] {
            b'.' if has_underscores_only_between_digits(text) => decimal(&without_underscores(text)),
            b'0'..=b'9' | b'+' | b'-' => {
                let digits = without_underscores(text);
                integer(&digits).map(Scalar::Integer).or_else(|| decimal(&digits))
            }
            _ => None,
        },
    }
}

fn without_underscores(text: &str) -> Cow<'_, str> {
    if text.contains('_') { text.replace('_', "").into() } else { text.into() }
}

fn has_underscores_only_between_digits(text: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    text.match_indices('_').all(|(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit))
}

fn integer(text: &str) -> Option<i128> {
    // go-yaml takes a sign after this prefix too.
    if let Some(binary) = text.strip_prefix("0b").and_then(|digits| i64::from_str_radix(digits, 2).ok()) {
        return Some(binary.into());
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

/// A number too large for a float stays text, as do the words that Rust alone takes for numbers, such as `+inf`.
fn decimal(text: &str) -> Option<Scalar<'static>> {
    text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Scalar::Float)
}

/// An integer beyond int64 becomes a float.
pub fn from_integer(number: i128) -> Value {
    i64::try_from(number).map_or_else(|_| (number as f64).into(), Value::from)
}

/// A whole float becomes the integer that its shortest digits spell, as it does on its way through JSON.
pub fn from_float(number: f64) -> Option<Value> {
    if !number.is_finite() {
        return None;
    }
    if number.fract() == 0.0
        && let Ok(whole) = number.to_string().parse::<i64>()
    {
        return Some(whole.into());
    }
    Some(number.into())
}

/// A float as a key: 32 bits of precision, in Go's `%g`.
fn float_key(number: f64) -> String {
    let number = number as f32;
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        Some(_) => number.to_string(),
        None => number.to_string().to_lowercase().replace("inf", ".inf").replace("nan", ".nan"),
    }
}
