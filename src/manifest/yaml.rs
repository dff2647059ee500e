//! Builds a value from the events of a YAML parser, with kubectl's scalars, keys and merges, and within the limits.

use std::borrow::Cow;
use std::collections::HashMap;

use granit_parser::{ErrorKind as SyntaxError, Event, Parser, ScalarStyle, ScanError, Span, StrInput, Tag};

use super::error::{ErrorKind, ParseError, invalid};
use super::json::TypeKeys;
use super::limits::{self, Limits};
use super::scalar::Scalar;
use super::{diagnose, unicode_breaks};
use crate::json::{MAX_DEPTH, Map, Text, Value};

/// The parser's number for a node that has no anchor.
const NO_ANCHOR: usize = 0;

pub fn events(text: &str) -> Parser<'_, StrInput<'_>> {
    let options = granit_parser::options! {
        emit_comments: false,
        disallow_directives: true,
        flow_nesting_limit: MAX_DEPTH,
        block_nesting_limit: MAX_DEPTH,
    };
    Parser::new_from_str_with_options(text, options)
}

/// Parses one document. Lines in an error count from the start of `text`.
pub fn parse(text: &str, limits: Limits) -> Result<Value, ParseError> {
    parse_and_observe(text, limits, |_, _| {})
}

/// As [`parse`], and shows each event to `observe`.
pub fn parse_and_observe(
    text: &str,
    limits: Limits,
    mut observe: impl FnMut(&Event<'_>, &Span),
) -> Result<Value, ParseError> {
    let mut builder = Builder::new(text, limits);
    let mut last_good_line = 1;
    for event in events(text) {
        let error = match event.inspect(|(event, span)| observe(event, span)) {
            Err(error) => syntax_error(&error).at(error.marker().line()),
            Ok((event, span)) => match builder.add(event, &span) {
                Err(kind) => kind.at(span.start.line()),
                Ok(()) => {
                    last_good_line = span.end.line();
                    continue;
                }
            },
        };
        return Err(diagnose::yaml_error(error, text, last_good_line));
    }
    Ok(builder.root.unwrap_or_default())
}

fn syntax_error(error: &ScanError) -> ErrorKind {
    match error.kind() {
        SyntaxError::RecursionLimitExceeded => ErrorKind::TooDeep,
        SyntaxError::UnknownAnchor => {
            invalid("an alias has no anchor before it (in a list over 32 MiB: in the same item)")
        }
        SyntaxError::UnclosedQuotedScalar => invalid("a quote is never closed, or the file is cut short"),
        SyntaxError::UnexpectedCharacter { character } if character.is_control() => {
            invalid("control characters are not allowed; is this a binary file, or UTF-16 without a BOM?")
        }
        other => ErrorKind::Yaml(other.to_string()),
    }
}

/// A quick test that is true for all text with an anchor, and for little else.
pub fn may_have_anchors(text: &[u8]) -> bool {
    memchr::memchr_iter(b'&', text).any(|at| {
        let starts_a_token = at == 0 || b" \t\r\n[{,:".contains(&text[at - 1]);
        starts_a_token && text.get(at + 1).is_some_and(|next| next.is_ascii_alphanumeric() || b"_-".contains(next))
    })
}

/// Whether an item of this `List` has an alias to an anchor outside the item, and so cannot be parsed alone.
pub fn items_share_anchors(list: &[u8]) -> bool {
    /// The document is the first level, and `items` the second.
    const ITEMS_DEPTH: usize = 2;
    if !may_have_anchors(list) {
        return false;
    }
    let text = String::from_utf8_lossy(list);
    let mut depth = 0;
    // The parser numbers anchors in the order of the text.
    let mut latest_anchor = NO_ANCHOR;
    let mut latest_before_item = NO_ANCHOR;
    for (event, _) in events(&text).map_while(Result::ok) {
        if depth <= ITEMS_DEPTH {
            latest_before_item = latest_anchor;
        }
        latest_anchor = event.anchor_id().unwrap_or(latest_anchor);
        match event {
            Event::Alias(anchor) if anchor <= latest_before_item => return true,
            Event::MappingStart(..) | Event::SequenceStart(..) => depth += 1,
            Event::MappingEnd | Event::SequenceEnd => depth -= 1,
            _ => {}
        }
    }
    false
}

/// How much a value holds.
#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
}

impl Size {
    fn grow(&mut self, by: Self) {
        self.nodes += by.nodes;
        self.bytes += by.bytes;
    }

    fn since(self, earlier: Self) -> Self {
        Self { nodes: self.nodes - earlier.nodes, bytes: self.bytes - earlier.bytes }
    }

    fn exceeds(self, limits: Limits) -> bool {
        self.nodes > limits.nodes || self.bytes > limits.bytes
    }
}

struct Anchored {
    value: Value,
    size: Size,
    depth: usize,
}

/// A mapping or a sequence whose end has not been read yet.
struct OpenCollection {
    expecting: Expecting,
    /// Where its children start in [`Builder::entries`] or [`Builder::items`].
    first_child: usize,
    anchor: usize,
    size_before: Size,
}

enum Expecting {
    Item,
    Key,
    ValueOf(Text),
    /// The value of the merge key, `<<`.
    MappingsToMerge,
}

struct Builder<'a> {
    text: &'a str,
    has_unicode_breaks: bool,
    limits: Limits,
    open: Vec<OpenCollection>,
    /// The children of all open collections. Sharing two vectors lets each collection be allocated once, at its size.
    entries: Vec<(Text, Value)>,
    items: Vec<Value>,
    anchors: HashMap<usize, Anchored>,
    size: Size,
    size_of_anchors: Size,
    type_keys: TypeKeys,
    root: Option<Value>,
}

impl<'a> Builder<'a> {
    fn new(text: &'a str, limits: Limits) -> Self {
        Self {
            text,
            has_unicode_breaks: unicode_breaks::occur_in(text),
            limits: Limits { nodes: limits.nodes.min(limits::expanded_nodes(text.len())), ..limits },
            open: Vec::with_capacity(16),
            entries: Vec::with_capacity(32),
            items: Vec::new(),
            anchors: HashMap::new(),
            size: Size::default(),
            size_of_anchors: Size::default(),
            type_keys: TypeKeys::default(),
            root: None,
        }
    }

    fn add(&mut self, event: Event<'_>, span: &Span) -> Result<(), ErrorKind> {
        match event {
            Event::Scalar(text, style, anchor, tag) => self.add_scalar(text, style, anchor, tag.as_deref(), span),
            Event::MappingStart(_, anchor, _) => self.open_collection(Expecting::Key, self.entries.len(), anchor),
            Event::SequenceStart(_, anchor, _) => self.open_collection(Expecting::Item, self.items.len(), anchor),
            Event::MappingEnd | Event::SequenceEnd => self.close_collection(),
            Event::Alias(anchor) => self.add_alias(anchor),
            // Documents were split at `---` lines, so this separator follows some other kind of line break.
            Event::DocumentStart(..) if self.root.is_some() => Err(invalid("lines must end in LF or CRLF")),
            _ => Ok(()),
        }
    }

    fn expects_key(&self) -> bool {
        self.open.last().is_some_and(|parent| matches!(parent.expecting, Expecting::Key))
    }

    fn count(&mut self, size: Size) -> Result<(), ErrorKind> {
        self.size.grow(size);
        if !self.size.exceeds(self.limits) {
            Ok(())
        } else if !self.anchors.is_empty() {
            Err(ErrorKind::AliasExpansion)
        } else if self.size.nodes > self.limits.nodes {
            Err(ErrorKind::TooManyNodes(self.limits.nodes))
        } else {
            Err(ErrorKind::TooLarge(self.limits.bytes))
        }
    }

    fn add_scalar(
        &mut self,
        mut text: Cow<'_, str>,
        style: ScalarStyle,
        anchor: usize,
        tag: Option<&Tag>,
        span: &Span,
    ) -> Result<(), ErrorKind> {
        if self.has_unicode_breaks && span.slice(self.text).is_some_and(unicode_breaks::occur_in) {
            text = unicode_breaks::as_kubectl_reads(&text, style, span.start.col())?.into();
        }
        let size = Size { nodes: 1, bytes: text.len() };
        self.count(size)?;
        let scalar = Scalar::read(text, style, tag)?;
        if anchor != NO_ANCHOR {
            self.remember(anchor, &scalar.clone().into_value()?, size)?;
        }
        if self.expects_key() { self.add_key(scalar) } else { self.add_value(scalar.into_value()?) }
    }

    fn add_key(&mut self, key: Scalar<'_>) -> Result<(), ErrorKind> {
        let expecting = if matches!(key, Scalar::MergeKey) {
            Expecting::MappingsToMerge
        } else {
            let key = key.into_key()?;
            if self.open.len() == 1 {
                self.type_keys.count(&key)?;
            }
            Expecting::ValueOf(key)
        };
        self.open.last_mut().expect("a key is in a mapping").expecting = expecting;
        Ok(())
    }

    fn add_value(&mut self, value: Value) -> Result<(), ErrorKind> {
        let Some(parent) = self.open.last_mut() else {
            self.root = Some(value);
            return Ok(());
        };
        if matches!(parent.expecting, Expecting::Item) {
            self.items.push(value);
            return Ok(());
        }
        match std::mem::replace(&mut parent.expecting, Expecting::Key) {
            Expecting::ValueOf(key) => self.entries.push((key, value)),
            Expecting::MappingsToMerge => self.merge(value)?,
            Expecting::Key | Expecting::Item => return Err(collection_as_key()),
        }
        Ok(())
    }

    /// Merged keys overwrite those before them. Among several merged mappings, the first wins.
    fn merge(&mut self, merged: Value) -> Result<(), ErrorKind> {
        let mappings = match merged {
            Value::Array(mappings) => mappings,
            mapping => vec![mapping],
        };
        for mapping in mappings.into_iter().rev() {
            let Value::Object(mapping) = mapping else { return Err(invalid("`<<` can only merge mappings")) };
            self.entries.extend(mapping);
        }
        Ok(())
    }

    fn open_collection(&mut self, expecting: Expecting, first_child: usize, anchor: usize) -> Result<(), ErrorKind> {
        if self.expects_key() {
            return Err(collection_as_key());
        }
        if self.open.len() >= MAX_DEPTH {
            return Err(ErrorKind::TooDeep);
        }
        self.open.push(OpenCollection { expecting, first_child, anchor, size_before: self.size });
        self.count(Size { nodes: 1, bytes: 0 })
    }

    fn close_collection(&mut self) -> Result<(), ErrorKind> {
        let closed = self.open.pop().expect("the parser closes only what it has opened");
        let value = if matches!(closed.expecting, Expecting::Item) {
            Value::Array(self.items.drain(closed.first_child..).collect())
        } else {
            Value::Object(Map::from(self.entries.drain(closed.first_child..).collect::<Vec<_>>()))
        };
        if closed.anchor != NO_ANCHOR {
            self.remember(closed.anchor, &value, self.size.since(closed.size_before))?;
        }
        self.add_value(value)
    }

    /// Anchors inside one another each keep a copy, so the copies have a limit too.
    fn remember(&mut self, anchor: usize, value: &Value, size: Size) -> Result<(), ErrorKind> {
        self.size_of_anchors.grow(size);
        if self.size_of_anchors.exceeds(self.limits) {
            return Err(ErrorKind::AliasExpansion);
        }
        self.anchors.insert(anchor, Anchored { value: value.clone(), size, depth: value.depth() });
        Ok(())
    }

    fn add_alias(&mut self, anchor: usize) -> Result<(), ErrorKind> {
        let Some(&Anchored { size, depth, .. }) = self.anchors.get(&anchor) else {
            return Err(invalid("an alias is inside the value that it refers to"));
        };
        if self.open.len() + depth > MAX_DEPTH {
            return Err(ErrorKind::TooDeep);
        }
        self.count(size)?;
        let value = self.anchors[&anchor].value.clone();
        if self.expects_key() {
            self.add_key(Scalar::of_value(&value).ok_or_else(collection_as_key)?)
        } else {
            self.add_value(value)
        }
    }
}

fn collection_as_key() -> ErrorKind {
    invalid("a list or a mapping cannot be a key")
}
