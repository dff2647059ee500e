//! A document's value, and where each of its nodes is written.

use std::collections::HashMap;
use std::ops::Range;

use granit_parser::{Event, ScalarStyle, Span};

use super::source::Source;
use crate::json::{Text, Value};
use crate::manifest::error::{ParseError, invalid};
use crate::manifest::scalar::Scalar;
use crate::manifest::{limits, yaml};

/// From a node to one of its children.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Key(String),
    Index(usize),
}

pub struct Tree {
    pub text: String,
    pub value: Value,
    /// The document, as a child of nothing.
    pub root: Child,
    pub first_alias: Option<usize>,
}

/// An entry of a mapping, or an element of a list.
pub struct Child {
    /// Of its key, its dash, or else its value.
    pub start: usize,
    pub key: Option<Key>,
    pub node: Node,
    /// The position of the comma after it, in flow style.
    pub comma: Option<usize>,
}

pub struct Key {
    /// None for `<<` and for an alias.
    pub name: Option<Text>,
    pub span: Range<usize>,
    pub style: ScalarStyle,
}

pub struct Node {
    /// After the colon or dash that introduces it, and after its anchor and tag.
    pub head: usize,
    /// Empty for a null that is written as nothing.
    pub span: Range<usize>,
    pub form: Form,
    pub children: Vec<Child>,
    /// The position in `children` of each key. Of a key that is repeated, the last counts.
    positions: HashMap<Text, usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Scalar(ScalarStyle),
    Alias,
    BlockMapping,
    BlockList,
    FlowMapping,
    FlowList,
    /// A mapping without braces in a flow list, as in `[a: 1]`.
    Pair,
}

impl Child {
    /// After its value, and after its comma if it has one.
    pub fn end(&self) -> usize {
        self.comma.map_or(self.node.span.end, |comma| comma + 1)
    }
}

impl Node {
    pub fn position_of(&self, key: &str) -> Option<usize> {
        self.positions.get(key).copied()
    }

    pub fn child(&self, step: &Step) -> Option<&Child> {
        match step {
            Step::Key(key) => self.children.get(self.position_of(key)?),
            Step::Index(index) => self.children.get(*index).filter(|child| child.key.is_none()),
        }
    }

    pub fn is_block(&self) -> bool {
        matches!(self.form, Form::BlockMapping | Form::BlockList)
    }

    pub fn is_flow(&self) -> bool {
        matches!(self.form, Form::FlowMapping | Form::FlowList)
    }
}

impl Tree {
    pub fn parse(text: String) -> Result<Self, ParseError> {
        let mut tokens = Vec::new();
        let value =
            yaml::parse_and_observe(&text, limits::OWN_FILE, |event, span| tokens.extend(Token::of(event, span)))?;
        if value.depth() > limits::QUOTABLE_DEPTH {
            return Err(invalid("it is nested too deeply to be edited").at(1));
        }
        let first_alias = tokens.iter().find(|token| token.form == Some(Form::Alias)).map(|token| token.span.start);
        let source = Source(&text);
        let start = source.next_token(0);
        let start = if source.from(start).starts_with("---") { start + "---".len() } else { 0 };
        let node = Reader { source, tokens: tokens.into_iter().peekable() }.node(start).0;
        Ok(Self { root: Child { start, key: None, node, comma: None }, text, value, first_alias })
    }

    pub fn source(&self) -> Source<'_> {
        Source(&self.text)
    }

    pub fn is_json(&self) -> bool {
        self.root.node.is_flow() && serde_json::from_str::<serde::de::IgnoredAny>(&self.text).is_ok()
    }

    /// The deepest child on the way of a path that is written out, and how many steps lead to it.
    pub fn descend(&self, path: &[Step]) -> (&Child, usize) {
        let mut reached = &self.root;
        for (depth, step) in path.iter().enumerate() {
            match reached.node.child(step) {
                Some(child) => reached = child,
                None => return (reached, depth),
            }
        }
        (reached, path.len())
    }

    /// Null if there is none.
    pub fn value_at(&self, path: &[Step]) -> &Value {
        path.iter().fold(&self.value, |value, step| match step {
            Step::Key(key) => &value[key.as_str()],
            Step::Index(index) => &value[*index],
        })
    }

    pub fn line_of(&self, path: &[Step]) -> usize {
        let (child, depth) = self.descend(path);
        self.line_at(if depth == 0 { child.node.span.start } else { child.start })
    }

    pub fn line_at(&self, position: usize) -> usize {
        self.source().slice(0..position).matches('\n').count() + 1
    }
}

/// What the tree needs of a parser's event.
#[derive(Default)]
struct Token {
    /// None for the end of a collection.
    form: Option<Form>,
    span: Range<usize>,
    /// How many of an anchor and a tag stand before it.
    properties: usize,
    as_key: Option<Text>,
}

impl Token {
    fn of(event: &Event<'_>, span: &Span) -> Option<Self> {
        use granit_parser::StructureStyle::Flow;
        let span = span.byte_range()?;
        let (mut as_key, mut properties) = (None, 0);
        let form = match event {
            Event::Scalar(text, style, _, tag) => {
                let scalar = Scalar::read(text.as_ref().into(), *style, tag.as_deref()).ok();
                as_key = scalar.filter(|key| !matches!(key, Scalar::MergeKey)).and_then(|key| key.into_key().ok());
                Some(Form::Scalar(*style))
            }
            Event::Alias(_) => Some(Form::Alias),
            Event::MappingStart(Flow, ..) if span.is_empty() => Some(Form::Pair),
            Event::MappingStart(Flow, ..) => Some(Form::FlowMapping),
            Event::MappingStart(..) => Some(Form::BlockMapping),
            Event::SequenceStart(Flow, ..) => Some(Form::FlowList),
            Event::SequenceStart(..) => Some(Form::BlockList),
            Event::MappingEnd | Event::SequenceEnd => None,
            _ => return None,
        };
        if let Event::Scalar(_, _, anchor, tag)
        | Event::MappingStart(_, anchor, tag)
        | Event::SequenceStart(_, anchor, tag) = event
        {
            properties = usize::from(*anchor != 0) + usize::from(tag.is_some());
        }
        Some(Self { form, span, properties, as_key })
    }
}

/// The parser gives no position for colons, dashes, commas and empty values, so they are looked for between its tokens.
struct Reader<'a> {
    source: Source<'a>,
    tokens: std::iter::Peekable<std::vec::IntoIter<Token>>,
}

impl Reader<'_> {
    /// After the next token if that is `indicator`.
    fn after(&self, at: usize, indicator: char) -> Option<usize> {
        let next = self.source.next_token(at);
        self.source.from(next).starts_with(indicator).then_some(next + 1)
    }

    fn end_of_word(&self, at: usize) -> usize {
        let rest = self.source.from(at);
        at + rest.find([' ', '\t', '\r', '\n', ',', ']', '}']).unwrap_or(rest.len())
    }

    /// The node that starts at or after a position, and its name if it is a key.
    fn node(&mut self, at: usize) -> (Node, Option<Text>) {
        let token = self.tokens.next().unwrap_or_default();
        let form = token.form.unwrap_or(Form::Scalar(ScalarStyle::Plain));
        let head = (0..token.properties).fold(at, |at, _| self.end_of_word(self.source.next_token(at)));
        let mut node = Node { head, span: token.span.clone(), form, children: Vec::new(), positions: HashMap::new() };
        match form {
            Form::Scalar(ScalarStyle::Literal | ScalarStyle::Folded) => node.span = self.block_scalar(head, token.span),
            Form::Scalar(_) | Form::Alias if token.span.is_empty() => node.span = head..head,
            Form::Scalar(_) | Form::Alias => {}
            _ => self.read_children(&mut node),
        }
        (node, token.as_key)
    }

    /// From its `|` or `>` to the end of its last line. The parser's span is the content and the blanks after it.
    fn block_scalar(&self, head: usize, content: Range<usize>) -> Range<usize> {
        let start = self.source.next_token(head);
        let header = start..self.end_of_word(start);
        let keeps_blank_lines = self.source.slice(header.clone()).contains('+');
        let text = self.source.slice(0..content.end);
        let end = if keeps_blank_lines && self.source.starts_its_line(content.end) {
            self.source.end_of_previous_line(content.end)
        } else {
            text.trim_end_matches([' ', '\r', '\n']).len()
        };
        start..self.source.line_end(end.max(header.end))
    }

    fn read_children(&mut self, node: &mut Node) {
        let mut at = if node.is_flow() { node.span.start + 1 } else { node.head };
        while self.tokens.peek().is_some_and(|token| token.form.is_some()) {
            let start = self.source.next_token(at);
            let mut key = None;
            at = start;
            if node.form == Form::BlockList {
                at += 1;
            } else if node.form != Form::FlowList {
                let is_explicit =
                    self.source.from(start).strip_prefix('?').is_some_and(|rest| rest.starts_with(char::is_whitespace));
                let (written, name) = self.node(start + usize::from(is_explicit));
                at = self.after(written.span.end, ':').unwrap_or(written.span.end);
                node.positions.extend(name.clone().map(|name| (name, node.children.len())));
                let style = if let Form::Scalar(style) = written.form { style } else { ScalarStyle::Plain };
                key = Some(Key { name, span: written.span, style });
            }
            let value = self.node(at).0;
            let after_comma = self.after(value.span.end, ',').filter(|_| node.is_flow());
            at = after_comma.unwrap_or(value.span.end);
            node.children.push(Child { start, key, node: value, comma: after_comma.map(|after| after - 1) });
        }
        self.tokens.next();
        node.span = match node.children.first() {
            Some(first) if !node.is_flow() => first.start..at,
            _ => node.span.start..self.source.next_token(at) + 1,
        };
    }
}
