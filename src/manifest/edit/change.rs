//! The least changes to a document's text that give it another value.

use granit_parser::ScalarStyle;

use super::collections::Draft;
use super::source::{Splices, reindented, reindented_flow};
use super::style::Style;
use super::tree::{Child, Form, Node, Tree};
use crate::json::{Map, Value};
use crate::manifest::emit::{Context, needs_escape};

/// An alias, and a key that `<<` brings in, are left alone: they follow their anchor, or else the result is refused.
pub fn splices(tree: &Tree, style: &Style, wanted: &Value, adds_beside_merge_key: bool) -> Splices {
    let draft = Draft { source: tree.source(), style, splices: Splices::default() };
    let mut change = Change { draft, adds_beside_merge_key };
    change.child(None, &tree.root, &tree.value, wanted);
    change.draft.splices
}

struct Change<'a> {
    draft: Draft<'a>,
    adds_beside_merge_key: bool,
}

impl Change<'_> {
    fn child(&mut self, parent: Option<&Node>, child: &Child, old: &Value, new: &Value) {
        let node = &child.node;
        let has_editable_children = !node.children.is_empty() && node.form != Form::Pair;
        match (old, new) {
            _ if old == new || node.form == Form::Alias => {}
            (Value::Object(old), Value::Object(new)) if has_editable_children && !new.is_empty() => {
                self.mapping(node, old, new)
            }
            (Value::Array(old), Value::Array(new)) if has_editable_children && !new.is_empty() => {
                self.list(node, old, new)
            }
            (Value::Object(_), Value::Object(_)) | (Value::Array(_), Value::Array(_))
                if node.is_block() && parent.is_some() =>
            {
                let starts: Vec<_> = node.children.iter().map(|child| Some(child.start)).collect();
                self.draft.edit_block(node, &starts, &[]);
            }
            _ => match parent {
                Some(parent) if parent.is_block() => self.replace_in_block(child, old, new),
                _ => self.replace_in_flow(parent, child, old, new),
            },
        }
    }

    fn mapping(&mut self, node: &Node, old: &Map, new: &Map) {
        let mut removed = Vec::new();
        let mut has_merge_key = false;
        for (position, child) in node.children.iter().enumerate() {
            let name = child.key.as_ref().and_then(|key| key.name.as_deref());
            has_merge_key |= name.is_none();
            removed.push(name.is_some_and(|name| !new.contains_key(name)));
            if let Some(name) = name.filter(|name| node.position_of(name) == Some(position))
                && let (Some(old), Some(new)) = (old.get(name), new.get(name))
            {
                self.child(Some(node), child, old, new);
            }
        }
        let may_add = self.adds_beside_merge_key || !has_merge_key;
        let added = new.iter().filter(|(key, _)| may_add && !old.contains_key(key));
        self.edit_children(node, removed, added.map(|(key, value)| (Some(key.as_str()), value)).collect());
    }

    fn list(&mut self, node: &Node, old: &[Value], new: &[Value]) {
        let mut removed = vec![true; old.len()];
        let mut next = 0;
        for (index, wanted) in new.iter().enumerate().take(old.len()) {
            // Of the elements that can be this one, those before the most similar have been removed.
            let candidates = next..=index + old.len().saturating_sub(new.len());
            let equal = candidates.clone().find(|position| old[*position] == *wanted);
            let similar = || candidates.rev().max_by_key(|position| equal_fields(&old[*position], wanted));
            let position = equal.or_else(similar).unwrap_or(next);
            self.child(Some(node), &node.children[position], &old[position], wanted);
            removed[position] = false;
            next = position + 1;
        }
        self.edit_children(node, removed, new.iter().skip(old.len()).map(|item| (None, item)).collect());
    }

    /// Each of the `added` has a key if the node is a mapping.
    fn edit_children(&mut self, node: &Node, removed: Vec<bool>, added: Vec<(Option<&str>, &Value)>) {
        let style = self.draft.style;
        if added.is_empty() && !removed.contains(&true) {
            return;
        }
        let starts: Vec<_> =
            node.children.iter().zip(removed).map(|(child, goes)| goes.then_some(child.start)).collect();
        if node.is_block() {
            let column = self.draft.source.column(node.span.start);
            let write = |(key, value)| match key {
                Some(key) => style.block_entry(key, value, column),
                None => style.block_element(value, column),
            };
            self.draft.edit_block(node, &starts, &added.into_iter().map(write).collect::<Vec<_>>());
        } else {
            let indentation = self.draft.flow_indentation(node);
            let write = |(key, value)| match key {
                Some(key) => style.flow_entry(key, value, indentation.as_deref()),
                None => style.flow(value, indentation.as_deref()),
            };
            self.draft.edit_flow(node, &starts, &added.into_iter().map(write).collect::<Vec<_>>());
        }
    }

    fn replace_in_flow(&mut self, parent: Option<&Node>, child: &Child, old: &Value, new: &Value) {
        let (style, node) = (self.draft.style, &child.node);
        let indentation = parent.and_then(|parent| self.draft.flow_indentation(parent));
        let mut text = match new {
            Value::String(text) => style.text(text, scalar_style(node), Context::Flow),
            _ if is_list_of(new, old) && !node.span.is_empty() => self.in_flow_list(node, indentation.as_deref()),
            other => style.flow(other, indentation.as_deref()),
        };
        if node.span.is_empty() {
            let lacks_colon = child.key.as_ref().is_some_and(|key| key.span.end == node.head);
            text.insert_str(0, if lacks_colon { ": " } else { " " });
        }
        self.remove_tag(child);
        self.draft.splices.replace(node.span.clone(), text);
    }

    /// A list with a node as its only element, as that is written.
    fn in_flow_list(&self, node: &Node, indentation: Option<&str>) -> String {
        let Draft { source, style, .. } = self.draft;
        let (text, own) = (source.slice(node.span.clone()), source.indentation(node.span.start));
        let element = style.inside(indentation).map_or(text.to_owned(), |inner| reindented_flow(text, own, &inner));
        style.flow_collection(['[', ']'], &[element], indentation)
    }

    /// A tag such as `!!str` would decide the type of the new value too.
    fn remove_tag(&mut self, child: &Child) {
        let start = child.key.as_ref().map_or(child.start, |key| key.span.end);
        let properties = self.draft.source.slice(start..child.node.head);
        if let Some(tag) = properties.find(" !!").filter(|_| !properties.contains('#')) {
            let length = properties[tag + 1..].find(char::is_whitespace).map_or(properties.len() - tag, |end| end + 1);
            self.draft.splices.delete(start + tag..start + tag + length);
        }
    }

    /// A comment on the line of the key or dash stays on that line.
    fn replace_in_block(&mut self, child: &Child, old: &Value, new: &Value) {
        let Draft { source, style, .. } = self.draft;
        let node = &child.node;
        if let Some(text) = new.as_str()
            && self.replace_literal(node, old, text)
        {
            return;
        }
        self.remove_tag(child);
        let (column, first_line_end) = (source.column(child.start), source.line_end(node.head));
        let starts_on_first_line = node.span.start <= first_line_end;
        let keeps_flow_style = node.is_flow() && !node.children.is_empty() && !new.is_string();
        let inline = match keeps_flow_style {
            true if is_list_of(new, old) => Some(self.in_flow_list(node, None)),
            true => Some(style.flow(new, None)),
            false => style.inline(new, scalar_style(node)),
        };
        let is_block_scalar = matches!(node.form, Form::Scalar(ScalarStyle::Literal | ScalarStyle::Folded));
        let takes_lines_below = is_block_scalar || !starts_on_first_line;
        // The part of the first line that the old value has, and the lines below that it has.
        let on_first_line = match source.from(node.span.start).find(char::is_whitespace) {
            Some(header) if is_block_scalar && starts_on_first_line => node.head..node.span.start + header,
            _ if takes_lines_below => node.head..node.head,
            _ => node.head..node.span.end,
        };
        let below = if takes_lines_below { first_line_end } else { source.line_end(node.span.end) }
            ..source.line_end(node.span.end);

        let (first, rest) = match inline {
            Some(inline) if starts_on_first_line && !node.span.is_empty() && !is_block_scalar => {
                return self.draft.splices.replace(node.span.clone(), inline);
            }
            Some(inline) => (format!(" {inline}"), String::new()),
            // An anchor before a key on the line of a dash would be that key's.
            None if child.key.is_none() && node.head == child.start + 1 => {
                let block = style.block(new, column + 2);
                let (first, rest) = block.split_at(block.find(['\r', '\n']).unwrap_or(block.len()));
                (format!(" {first}"), rest.to_owned())
            }
            None => {
                let below = if child.key.is_some() { style.column_below(column, new) } else { column + 2 };
                let block = if node.is_block() && is_list_of(new, old) {
                    let start = source.with_comments_above(node.span.start);
                    let text = source.slice(start..source.line_end(node.span.end));
                    let dash =
                        if start == node.span.start { "- ".to_owned() } else { format!("-{}", style.line(below + 2)) };
                    dash + &reindented(text, source.column(start), below + 2)
                } else {
                    style.block(new, below)
                };
                (String::new(), style.line(below) + &block)
            }
        };
        self.draft.splices.replace(on_first_line, first);
        self.draft.splices.replace(below, rest);
    }

    /// Keeps a `|` block, with its header and the lines that are the same. Returns false if the new text does not fit it.
    fn replace_literal(&mut self, node: &Node, old: &Value, new: &str) -> bool {
        let Draft { source, style, .. } = self.draft;
        let Some(old) = old.as_str().filter(|_| node.form == Form::Scalar(ScalarStyle::Literal)) else { return false };
        let content = source.line_end(node.span.start)..node.span.end;
        let indent = |line: &str| line.len() - line.trim_start_matches(' ').len();
        let first_indent = |text: &str| text.lines().find(|line| !line.trim().is_empty()).map(indent);
        let final_line_breaks = |text: &str| text.len() - text.trim_end_matches('\n').len();
        let fits = first_indent(new) == first_indent(old)
            && final_line_breaks(new) == final_line_breaks(old)
            && !new.contains(|c| c != '\n' && c != '\t' && needs_escape(c));
        let (Some(written), Some(own), true) = (first_indent(source.slice(content.clone())), first_indent(old), fits)
        else {
            return false;
        };
        let column = written.saturating_sub(own);
        // An empty line may be written with or without indentation.
        let written_lines = source.slice(content.clone()).split('\n').skip(1).map(|line| line.trim_end_matches('\r'));
        let mut empty_lines = written_lines.filter(|line| line.len() <= column && line.trim().is_empty());
        let write = |line: &str| match line {
            "" => format!("{}{}", style.newline, empty_lines.next().unwrap_or_default()),
            _ => style.line(column) + line,
        };
        self.draft.splices.replace(content, new.lines().map(write).collect::<String>());
        true
    }
}

fn scalar_style(node: &Node) -> ScalarStyle {
    if let Form::Scalar(style) = node.form { style } else { ScalarStyle::Plain }
}

fn is_list_of(list: &Value, only_element: &Value) -> bool {
    list.as_array().is_some_and(|items| items[..] == *std::slice::from_ref(only_element))
}

fn equal_fields(a: &Value, b: &Value) -> usize {
    a.as_object().into_iter().flatten().filter(|(key, value)| b.get(key) == Some(value)).count()
}
