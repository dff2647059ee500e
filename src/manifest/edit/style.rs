//! Writes new values in the style of their document.

use granit_parser::ScalarStyle;

use super::tree::{Form, Node, Tree};
use crate::json::Value;
use crate::manifest::emit::{Context, fits_literal, fits_plain, needs_escape, quoted};

pub struct Style {
    pub is_json: bool,
    pub newline: &'static str,
    /// How far a nested mapping is indented.
    pub indent: usize,
    /// How far a dash is indented below its key.
    pub list_indent: usize,
    /// The quotes for text that needs some.
    quotes: ScalarStyle,
    /// In flow style, what follows a colon or a comma.
    pub space: &'static str,
    /// In flow style over several lines, one level of indentation.
    pub flow_indent: String,
}

impl Style {
    /// Each choice follows the first example in the document, and else what kubectl prints.
    pub fn of(tree: &Tree) -> Self {
        let source = tree.source();
        let (mut indent, mut list_indent, mut quotes, mut flow_indent) = (None, None, None, None);
        let mut pending: Vec<&Node> = vec![&tree.root.node];
        while let Some(node) = pending.pop() {
            for child in &node.children {
                let deeper = || source.column(child.node.span.start).saturating_sub(source.column(child.start));
                match (node.form, child.node.form) {
                    (Form::BlockMapping, Form::BlockMapping) => indent = indent.or_else(|| Some(deeper().max(1))),
                    (Form::BlockMapping, Form::BlockList) => list_indent = list_indent.or_else(|| Some(deeper())),
                    (_, Form::Scalar(style @ (ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted))) => {
                        quotes = quotes.or(Some(style));
                    }
                    _ => {}
                }
                if flow_indent.is_none() && node.is_flow() && source.starts_its_line(child.start) {
                    flow_indent = source.indentation(child.start).strip_prefix(source.indentation(node.span.start));
                }
            }
            pending.extend(node.children.iter().rev().map(|child| &child.node));
        }
        let is_json = tree.is_json();
        let is_compact =
            is_json && tree.root.node.children.first().is_some_and(|it| it.node.head == it.node.span.start);
        Self {
            is_json,
            newline: if tree.text.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r')) {
                "\r\n"
            } else {
                "\n"
            },
            indent: indent.unwrap_or(2),
            list_indent: list_indent.unwrap_or(0),
            quotes: quotes.unwrap_or(ScalarStyle::DoubleQuoted),
            space: if is_compact { "" } else { " " },
            flow_indent: flow_indent.unwrap_or("  ").to_owned(),
        }
    }

    /// A line break, and the indentation up to a column.
    pub fn line(&self, column: usize) -> String {
        format!("{}{}", self.newline, " ".repeat(column))
    }

    /// On one line. It keeps the quotes of the scalar that it replaces, if it can.
    pub fn text(&self, text: &str, replaced: ScalarStyle, context: Context) -> String {
        let was_quoted = matches!(replaced, ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted);
        match if was_quoted { replaced } else { self.quotes } {
            _ if self.is_json => quoted(text),
            _ if !was_quoted && fits_plain(text, context) => text.to_owned(),
            ScalarStyle::SingleQuoted if !text.contains(needs_escape) => format!("'{}'", text.replace('\'', "''")),
            _ => quoted(text),
        }
    }

    /// In flow style. With the `indentation` of the line that it starts on, each child gets a line of its own.
    pub fn flow(&self, value: &Value, indentation: Option<&str>) -> String {
        let inner = self.inside(indentation);
        let (brackets, children): (_, Vec<_>) = match value {
            Value::String(text) => return self.text(text, ScalarStyle::Plain, Context::Flow),
            Value::Array(items) => (['[', ']'], items.iter().map(|item| self.flow(item, inner.as_deref())).collect()),
            Value::Object(fields) => {
                (['{', '}'], fields.iter().map(|(key, value)| self.flow_entry(key, value, inner.as_deref())).collect())
            }
            other => return other.to_string(),
        };
        self.flow_collection(brackets, &children, indentation)
    }

    /// The indentation of the children of a flow collection that starts on a line with this one.
    pub fn inside(&self, indentation: Option<&str>) -> Option<String> {
        indentation.map(|outer| format!("{outer}{}", self.flow_indent))
    }

    /// As [`Self::flow`], with children that are written already.
    pub fn flow_collection(&self, [open, close]: [char; 2], children: &[String], indentation: Option<&str>) -> String {
        match indentation.zip(self.inside(indentation)).filter(|_| !children.is_empty()) {
            Some((outer, inner)) => {
                let (newline, line) = (self.newline, format!("{}{inner}", self.newline));
                format!("{open}{line}{}{newline}{outer}{close}", children.join(&format!(",{line}")))
            }
            None => format!("{open}{}{close}", children.join(&format!(",{}", self.space))),
        }
    }

    pub fn flow_entry(&self, key: &str, value: &Value, indentation: Option<&str>) -> String {
        format!("{}:{}{}", self.text(key, ScalarStyle::Plain, Context::Flow), self.space, self.flow(value, indentation))
    }

    /// A value that fits on the line of its key or dash. None for a mapping or list with something in it.
    pub fn inline(&self, value: &Value, replaced: ScalarStyle) -> Option<String> {
        match value {
            Value::String(text) => Some(self.text(text, replaced, Context::Block)),
            Value::Array(items) if !items.is_empty() => None,
            Value::Object(fields) if !fields.is_empty() => None,
            other => Some(other.to_string()),
        }
    }

    /// The column in which the children of a key's value start.
    pub fn column_below(&self, key_column: usize, value: &Value) -> usize {
        key_column + if value.is_array() { self.list_indent } else { self.indent }
    }

    /// In block style, starting in `column`, with no indentation before it and no line break after it.
    pub fn block(&self, value: &Value, column: usize) -> String {
        let children: Vec<_> = match value {
            _ if let Some(inline) = self.inline(value, ScalarStyle::Plain) => return inline,
            Value::Object(fields) => fields.iter().map(|(key, value)| self.block_entry(key, value, column)).collect(),
            list => list.as_array().into_iter().flatten().map(|item| self.block_element(item, column)).collect(),
        };
        children.join(&self.line(column))
    }

    pub fn block_element(&self, value: &Value, column: usize) -> String {
        format!("- {}", self.block(value, column + 2))
    }

    pub fn block_entry(&self, key: &str, value: &Value, column: usize) -> String {
        let key = self.text(key, ScalarStyle::Plain, Context::Block);
        let below = self.column_below(column, value);
        match (value, self.inline(value, ScalarStyle::Plain)) {
            // Only with `|-` is the value the same whether or not the file ends in a line break.
            (Value::String(text), _) if fits_literal(text) && !text.ends_with('\n') => {
                format!("{key}: |-{}", self.literal_lines(text, below))
            }
            (_, Some(inline)) => format!("{key}: {inline}"),
            (_, None) => format!("{key}:{}{}", self.line(below), self.block(value, below)),
        }
    }

    /// What follows the header of a literal block scalar.
    pub fn literal_lines(&self, text: &str, column: usize) -> String {
        text.lines().map(|line| self.line(if line.is_empty() { 0 } else { column }) + line).collect()
    }
}
