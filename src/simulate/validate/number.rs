//! Numbers as the server holds and compares them: int64 or float64, with Go's conversions.

use std::fmt;

use crate::crd::{KubeVersion, Schema, Type};
use crate::json::{Number, Value};

const FORMAT_RANGES_SINCE: KubeVersion = KubeVersion(36);
const INT64_END: f64 = 9_223_372_036_854_775_808.0;
const LARGEST_EXACT_INTEGER: f64 = 9_007_199_254_740_991.0;
const TOLERANCE: f64 = 1e-9;

#[derive(Clone, Copy, PartialEq)]
pub enum Num {
    Int(i64),
    Float(f64),
}

impl Num {
    /// A whole float is stored without its fraction, and so is an integer on every later read.
    pub fn of(number: &Number) -> Self {
        match (number.as_i64(), number.as_f64().unwrap_or_default()) {
            (Some(int), _) => Self::Int(int),
            (None, float) if float.fract() == 0.0 && float.abs() < INT64_END => Self::Int(float as i64),
            (None, float) => Self::Float(float),
        }
    }

    pub fn counts_as_integer(self) -> bool {
        match self {
            Self::Int(_) => true,
            Self::Float(float) => is_nearly_whole(float),
        }
    }

    /// `enum` converts the value to the type of each entry before it compares.
    pub fn matches_entry(self, entry: &Value) -> bool {
        match (self, entry.as_number().map(Self::of)) {
            (Self::Int(int), None) => entry.as_str().is_some_and(|text| {
                let rune = u32::try_from(int).ok().and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER);
                text.chars().eq([rune])
            }),
            (Self::Int(int), Some(Self::Float(entry))) => int as f64 == entry,
            (Self::Float(float), Some(Self::Int(entry))) => truncate(float) == entry,
            (value, entry) => Some(value) == entry,
        }
    }

    fn compare(self, bound: f64) -> std::cmp::Ordering {
        match self {
            Self::Int(int) => int.cmp(&truncate(bound)),
            Self::Float(float) => float.total_cmp(&bound),
        }
    }

    fn is_multiple_of(self, factor: f64) -> bool {
        match self {
            Self::Int(int) => truncate(factor) > 0 && int % truncate(factor) == 0,
            Self::Float(float) if factor < 1.0 => factor > 0.0 && is_nearly_whole(1.0 / factor * float),
            Self::Float(float) => is_nearly_whole(float / factor),
        }
    }
}

/// Go's `int64(float)` on x86-64, where whatever is out of range becomes the lowest integer.
fn truncate(float: f64) -> i64 {
    if float.abs() < INT64_END { float as i64 } else { i64::MIN }
}

/// `IsFloat64AJSONInteger`, whose tolerance holds only just above a positive integer.
fn is_nearly_whole(float: f64) -> bool {
    float.abs() <= LARGEST_EXACT_INTEGER
        && (float.fract() == 0.0 || (float > 1.0 && float.fract() / (float + float.trunc()) < TOLERANCE))
}

struct Bound {
    value: f64,
    exclusive: bool,
}

/// A numeric format whose range the server checks.
#[derive(Clone, Copy)]
enum NumericFormat {
    Int32,
    Int64,
    Float,
}

impl NumericFormat {
    fn of(schema: &Schema, server: KubeVersion) -> Option<Self> {
        match (schema.kind?, schema.text("format")?) {
            _ if server < FORMAT_RANGES_SINCE => None,
            (Type::Integer, "int32") => Some(Self::Int32),
            (Type::Integer, "int64") => Some(Self::Int64),
            (Type::Number, "float") => Some(Self::Float),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Int32 => "int32",
            Self::Int64 => "int64",
            Self::Float => "float",
        }
    }

    fn holds(self, value: Num) -> bool {
        match (self, value) {
            (Self::Int32, Num::Int(int)) => i32::try_from(int).is_ok(),
            (Self::Int64 | Self::Float, Num::Int(_)) => true,
            (Self::Int32 | Self::Int64, Num::Float(_)) => false,
            (Self::Float, Num::Float(float)) => (float as f32).is_finite(),
        }
    }
}

/// The keyword of a node that lies outside the range of the node's own format, as `maximum: 4294967295` does with
/// `format: int32`. The server then rejects every value.
pub fn bound_outside_format(schema: &Schema, server: KubeVersion) -> Option<&'static str> {
    let format = NumericFormat::of(schema, server)?;
    ["minimum", "maximum", "multipleOf"].into_iter().find(|keyword| {
        let bound = schema.keywords.get(keyword).and_then(Value::as_number);
        bound.is_some_and(|bound| !format.holds(Num::of(bound)))
    })
}

/// `minimum`, `maximum`, `multipleOf`, and the range of a numeric format.
pub struct Limits {
    minimum: Option<Bound>,
    maximum: Option<Bound>,
    multiple_of: Option<f64>,
    format: Option<NumericFormat>,
    bound_outside_format: Option<&'static str>,
}

impl Limits {
    pub fn of(schema: &Schema, server: KubeVersion) -> Option<Self> {
        let number = |keyword: &str| schema.keywords.get(keyword).and_then(Value::as_f64);
        let bound = |keyword, flag: &str| {
            number(keyword)
                .map(|value| Bound { value, exclusive: schema.keywords.get(flag).is_some_and(|on| *on == true) })
        };
        let limits = Self {
            minimum: bound("minimum", "exclusiveMinimum"),
            maximum: bound("maximum", "exclusiveMaximum"),
            multiple_of: number("multipleOf"),
            format: NumericFormat::of(schema, server),
            bound_outside_format: bound_outside_format(schema, server),
        };
        let has_bound = limits.minimum.is_some() || limits.maximum.is_some() || limits.multiple_of.is_some();
        (has_bound || limits.format.is_some()).then_some(limits)
    }

    pub fn reject_every_value(&self) -> bool {
        self.bound_outside_format.is_some()
    }

    /// Calls `broken` with the wording of each limit that the value breaks.
    pub fn check(&self, value: Num, mut broken: impl FnMut(fmt::Arguments<'_>)) {
        if let Some(format) = self.format {
            let name = format.name();
            if let Some(keyword) = self.bound_outside_format {
                return broken(format_args!("accepts no value, because its {keyword} is outside its format {name}"));
            }
            if !format.holds(value) {
                broken(format_args!("must be within the range of the format {name}"));
            }
        }
        if let Some(factor) = self.multiple_of.filter(|factor| !value.is_multiple_of(*factor)) {
            broken(format_args!("must be a multiple of {factor}"));
        }
        match self.minimum {
            Some(Bound { value: bound, exclusive: true }) if value.compare(bound).is_le() => {
                broken(format_args!("must be greater than {bound}"))
            }
            Some(Bound { value: bound, .. }) if value.compare(bound).is_lt() => {
                broken(format_args!("must be at least {bound}"))
            }
            _ => {}
        }
        match self.maximum {
            Some(Bound { value: bound, exclusive: true }) if value.compare(bound).is_ge() => {
                broken(format_args!("must be less than {bound}"))
            }
            Some(Bound { value: bound, .. }) if value.compare(bound).is_gt() => {
                broken(format_args!("must be at most {bound}"))
            }
            _ => {}
        }
    }
}
