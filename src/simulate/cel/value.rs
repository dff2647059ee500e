//! The values of a running rule. Stored data is borrowed, and converted as it is read.

use std::ops::Deref;
use std::rc::Rc;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};

use super::error::EvalError;
use super::extension::{Extension, timestamp};
use super::literal::{Literal, RegexLiteral};
use super::shape::{Form, ListKind, ListShape, Shape};
use crate::json::{Map, Value};
use crate::simulate::duration;

/// How deeply a rule may nest the lists, maps and optionals that it builds.
const MAX_NESTING: u8 = 32;

pub type Evaluated<'a> = Result<Val<'a>, EvalError>;

#[derive(Clone, Debug)]
pub enum Val<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Text<'a>),
    Bytes(Rc<[u8]>),
    Timestamp(timestamp::Timestamp),
    /// In nanoseconds.
    Duration(i64),
    List(List<'a>),
    /// A stored object or map.
    Fields(&'a Map, &'a Shape),
    Map(Rc<Built<'a, (Val<'a>, Val<'a>)>>),
    Optional(Option<Rc<Val<'a>>>),
    Type(&'static str),
    Extension(Rc<Extension>),
    /// A literal that is used as a regular expression.
    Pattern(&'a RegexLiteral),
    Untyped(&'a Value),
    /// Inside an optional `oldSelf`, a value that failed to convert. It is an error only once it is taken out.
    Unreadable(EvalError),
}

#[derive(Clone, Debug)]
pub enum Text<'a> {
    Borrowed(&'a str),
    Shared(Rc<str>),
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Shared(text) => text,
        }
    }
}

impl<'a> Text<'a> {
    /// A part of this text, borrowed if this is.
    pub fn part(&self, range: std::ops::Range<usize>) -> Val<'a> {
        match self {
            Self::Borrowed(text) => Val::borrowed(&text[range]),
            Self::Shared(text) => Val::string(&text[range]),
        }
    }
}

#[derive(Clone, Debug)]
pub enum List<'a> {
    Stored(&'a Vec<Value>, &'a ListShape),
    Constant(&'a [Literal]),
    Built(Rc<Built<'a, Val<'a>>>),
}

/// The contents of a list or map that a rule made.
#[derive(Debug)]
pub struct Built<'a, T> {
    pub items: Vec<T>,
    /// The sum of a stored list and another keeps the list type of the first.
    shape: Option<&'a ListShape>,
    nesting: u8,
}

impl<'a> List<'a> {
    pub fn len(&self) -> usize {
        match self {
            Self::Stored(items, _) => items.len(),
            Self::Constant(items) => items.len(),
            Self::Built(built) => built.items.len(),
        }
    }

    /// The element at an index below `len`.
    pub fn at(&self, index: usize) -> Evaluated<'a> {
        match self {
            Self::Stored(items, shape) => Val::read(&items[index], &shape.items),
            Self::Constant(items) => Ok(Val::from(&items[index])),
            Self::Built(built) => Ok(built.items[index].clone()),
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Evaluated<'a>> {
        (0..self.len()).map(|index| self.at(index))
    }

    pub fn to_vec(&self) -> Result<Vec<Val<'a>>, EvalError> {
        self.iter().collect()
    }

    pub fn shape(&self) -> Option<&'a ListShape> {
        match self {
            Self::Stored(_, shape) => Some(shape),
            Self::Constant(_) => None,
            Self::Built(built) => built.shape,
        }
    }
}

impl<'a> From<&'a Literal> for Val<'a> {
    fn from(literal: &'a Literal) -> Self {
        match literal {
            Literal::Null => Self::Null,
            Literal::Bool(value) => Self::Bool(*value),
            Literal::Int(value) => Self::Int(*value),
            Literal::Uint(value) => Self::Uint(*value),
            Literal::Double(value) => Self::Double(*value),
            Literal::String(text) => Self::borrowed(text),
            Literal::Bytes(bytes) => Self::Bytes(bytes.as_slice().into()),
            Literal::Pattern(pattern) => Self::Pattern(pattern),
        }
    }
}

impl<'a> Val<'a> {
    /// Converts a stored value to the type that its schema gives it.
    pub fn read(json: &'a Value, shape: &'a Shape) -> Evaluated<'a> {
        Ok(match (json, &shape.form) {
            (Value::String(text), Form::String | Form::IntOrString) => Self::borrowed(text),
            (Value::Object(fields), Form::Object(_) | Form::Map(_)) => Self::Fields(fields, shape),
            (Value::Array(items), Form::List(list)) => Self::List(List::Stored(items, list)),
            (Value::Number(n), Form::Int | Form::IntOrString) if let Some(n) = n.as_i64() => Self::Int(n),
            (Value::Number(n), Form::Double) if let Some(n) = n.as_f64() => Self::Double(n),
            (Value::Bool(value), Form::Bool) => Self::Bool(*value),
            (Value::String(text), Form::Duration) => {
                Self::Duration(duration::parse_format(text).ok_or_else(|| EvalError::about("Invalid duration", text))?)
            }
            (Value::String(text), Form::Date) => Self::Timestamp(timestamp::stored_date(text)?),
            (Value::String(text), Form::DateTime) => Self::Timestamp(timestamp::stored_date_time(text)?),
            (Value::String(text), Form::Bytes) => Self::Bytes(stored_bytes(text)?),
            (_, Form::Dynamic { is_partial }) => return read_dynamic(json, *is_partial),
            (Value::Null, _) if shape.nullable => Self::Null,
            (Value::Null, _) => return Err(EvalError::error("invalid data, got null for schema with nullable=false")),
            (_, Form::Untyped) => Self::Untyped(json),
            _ => return Err(EvalError::error("invalid data, a value is not of the type that its schema declares")),
        })
    }

    pub fn borrowed(text: &'a str) -> Self {
        Self::String(Text::Borrowed(text))
    }

    pub fn string(text: impl Into<Rc<str>>) -> Self {
        Self::String(Text::Shared(text.into()))
    }

    pub fn list(items: Vec<Self>) -> Evaluated<'a> {
        Self::list_like(items, None)
    }

    pub fn list_like(items: Vec<Self>, shape: Option<&'a ListShape>) -> Evaluated<'a> {
        if items.is_empty() && shape.is_none() {
            return Ok(Self::List(List::Constant(&[])));
        }
        let nesting = nesting_around(&items)?;
        Ok(Self::List(List::Built(Rc::new(Built { items, shape, nesting }))))
    }

    /// A map of entries whose keys differ.
    pub fn map(items: Vec<(Self, Self)>) -> Evaluated<'a> {
        let nesting = nesting_around(items.iter().flat_map(|(key, value)| [key, value]))?;
        Ok(Self::Map(Rc::new(Built { items, shape: None, nesting })))
    }

    pub fn optional(value: Option<Self>) -> Evaluated<'a> {
        nesting_around(&value)?;
        Ok(Self::Optional(value.map(Rc::new)))
    }

    /// Takes this value out of the optional that holds it.
    pub fn opened(&self) -> Evaluated<'a> {
        match self {
            Self::Unreadable(error) => Err(error.clone()),
            readable => Ok(readable.clone()),
        }
    }

    pub fn as_bool(&self) -> Result<bool, EvalError> {
        match self {
            Self::Bool(value) => Ok(*value),
            _ => Err(EvalError::no_overload()),
        }
    }

    /// The number of characters, bytes, elements or entries.
    pub fn size(&self) -> Option<usize> {
        Some(match self {
            Self::String(text) => characters(text),
            Self::Pattern(pattern) => characters(&pattern.text),
            Self::Bytes(bytes) => bytes.len(),
            Self::List(list) => list.len(),
            Self::Fields(fields, _) => fields.len(),
            Self::Map(map) => map.items.len(),
            _ => return None,
        })
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::String(_) | Self::Pattern(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::List(_) => "list",
            Self::Fields(..) | Self::Map(_) => "map",
            Self::Optional(_) => "optional_type",
            Self::Type(_) => "type",
            Self::Extension(extension) => extension.type_name(),
            Self::Untyped(_) | Self::Unreadable(_) => "unknown",
        }
    }

    fn nesting(&self) -> u8 {
        match self {
            Self::List(List::Built(built)) => built.nesting,
            Self::Map(built) => built.nesting,
            Self::Optional(Some(inner)) => inner.nesting() + 1,
            _ => 0,
        }
    }
}

/// A value whose type is that of its JSON.
pub fn read_dynamic(json: &Value, is_partial: bool) -> Evaluated<'_> {
    fn any(is_partial: bool) -> Shape {
        Shape::new(Form::Dynamic { is_partial }, 0, 0)
    }
    static MAPS: LazyLock<[Shape; 2]> =
        LazyLock::new(|| [false, true].map(|is_partial| Shape::new(Form::Map(Box::new(any(is_partial))), 0, 0)));
    static LIST: LazyLock<ListShape> = LazyLock::new(|| ListShape { items: any(false), kind: ListKind::Atomic });
    Ok(match json {
        Value::Null => Val::Null,
        Value::Bool(value) => Val::Bool(*value),
        Value::Number(n) => n.as_i64().map_or_else(|| Val::Double(n.as_f64().unwrap_or_default()), Val::Int),
        Value::String(text) => Val::borrowed(text),
        Value::Array(items) => Val::List(List::Stored(items, &LIST)),
        Value::Object(fields) => Val::Fields(fields, &MAPS[usize::from(is_partial)]),
    })
}

#[inline]
pub fn characters(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().count() }
}

fn nesting_around<'v, 'a: 'v>(contents: impl IntoIterator<Item = &'v Val<'a>>) -> Result<u8, EvalError> {
    match contents.into_iter().map(Val::nesting).max().unwrap_or(0) {
        MAX_NESTING.. => Err(EvalError::unknown("it builds too deeply nested a value")),
        deepest => Ok(deepest + 1),
    }
}

/// `format: byte` validates as standard base64, yet rules decode it with the URL-safe alphabet.
fn stored_bytes(text: &str) -> Result<Rc<[u8]>, EvalError> {
    const GO_URL_ENCODING: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::URL_SAFE,
        GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
    );
    let decoded = GO_URL_ENCODING.decode(text.replace(['\r', '\n'], ""));
    decoded.map(Rc::from).map_err(|_| EvalError::about("Invalid byte formatted string", text))
}
