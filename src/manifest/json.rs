//! Builds a value from JSON, with numbers as Kubernetes holds them, and within the limits.

use std::cell::{Cell, RefCell};
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::error::{ErrorKind, ParseError};
use super::limits::Limits;
use super::scalar;
use crate::json::{MAX_DEPTH, Map, Text, Value};

/// Parses one document. Lines in an error count from the start of `text`.
pub fn parse(text: &str, limits: Limits) -> Result<Value, ParseError> {
    let state = State {
        max_nodes: limits.nodes,
        nodes: Cell::new(0),
        refusal: Cell::new(None),
        entries: RefCell::new(Vec::with_capacity(32)),
    };
    let mut parser = serde_json::Deserializer::from_str(text);
    parser.disable_recursion_limit();
    let parsed = Node { state: &state, depth: 0 }.deserialize(&mut parser);
    parsed.and_then(|value| parser.end().map(|()| value)).map_err(|error| {
        let kind = match state.refusal.take() {
            Some(refusal) => refusal,
            None if error.is_eof() => ErrorKind::CutShort,
            None => {
                // The parser's position counts from the start of the document, not of the file.
                let position = format!(" at line {} column {}", error.line(), error.column());
                ErrorKind::Json(error.to_string().trim_end_matches(&position).into())
            }
        };
        kind.at(error.line())
    })
}

/// Counts the top-level keys `apiVersion` and `kind`. The last of two equal keys wins, which for
/// `cat a.yaml b.yaml` would drop a whole file unnoticed.
#[derive(Default)]
pub struct TypeKeys {
    api_versions: usize,
    kinds: usize,
}

impl TypeKeys {
    pub fn count(&mut self, key: &str) -> Result<(), ErrorKind> {
        self.api_versions += usize::from(key == "apiVersion");
        self.kinds += usize::from(key == "kind");
        if self.api_versions > 1 && self.kinds > 1 { Err(ErrorKind::RunTogether) } else { Ok(()) }
    }
}

struct State {
    max_nodes: usize,
    nodes: Cell<usize>,
    /// Why the parse was stopped, if it was not the parser that stopped it. serde's errors carry only text.
    refusal: Cell<Option<ErrorKind>>,
    /// The entries of every object that is open, so that each object is allocated once, in its final size.
    entries: RefCell<Vec<(Text, Value)>>,
}

impl State {
    fn refuse<E: de::Error>(&self, kind: ErrorKind) -> E {
        self.refusal.set(Some(kind));
        E::custom("refused")
    }

    fn count_node<E: de::Error>(&self) -> Result<(), E> {
        self.nodes.set(self.nodes.get() + 1);
        if self.nodes.get() > self.max_nodes {
            Err(self.refuse(ErrorKind::TooManyNodes(self.max_nodes)))
        } else {
            Ok(())
        }
    }
}

#[derive(Clone, Copy)]
struct Node<'a> {
    state: &'a State,
    depth: usize,
}

impl Node<'_> {
    fn child<E: de::Error>(self) -> Result<Self, E> {
        if self.depth >= MAX_DEPTH {
            return Err(self.state.refuse(ErrorKind::TooDeep));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.state.count_node()?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(scalar::from_integer(value.into()))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        scalar::from_float(value).ok_or_else(|| E::custom("number out of range"))
    }

    #[inline]
    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let child = self.child()?;
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(child)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let child = self.child()?;
        let first_entry = self.state.entries.borrow().len();
        let mut type_keys = TypeKeys::default();
        while let Some(key) = access.next_key::<Text>()? {
            self.state.count_node()?;
            if self.depth == 0 {
                type_keys.count(&key).map_err(|kind| self.state.refuse(kind))?;
            }
            let value = access.next_value_seed(child)?;
            self.state.entries.borrow_mut().push((key, value));
        }
        Ok(Map::from(self.state.entries.borrow_mut().split_off(first_entry)).into())
    }
}
