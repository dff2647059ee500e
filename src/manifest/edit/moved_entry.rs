//! Writes an entry of a mapping for another place, with as much of its text as that place can hold.

use std::ops::Range;

use granit_parser::ScalarStyle;

use super::collections::Draft;
use super::source::{Source, reindented, reindented_flow};
use super::style::Style;
use super::tree::{Child, Form, Key, Node};
use crate::json::Value;
use crate::manifest::emit::{Context, fits_plain};

pub struct MovedEntry<'t> {
    source: Source<'t>,
    style: &'t Style,
    entry: &'t Child,
    key: &'t Key,
    value: &'t Value,
    is_from_block: bool,
    /// Of the comments above it, or else of its key.
    pub start: usize,
    /// After the comments that follow it.
    end: usize,
}

impl<'t> MovedEntry<'t> {
    pub fn new(draft: &Draft<'t>, parent: &Node, entry: &'t Child, key: &'t Key, value: &'t Value) -> Self {
        let Draft { source, style, .. } = *draft;
        let is_from_block = parent.is_block();
        // A comment after several entries on one line is about none of them in particular.
        let end = match is_from_block {
            true => draft.end_of(entry),
            false if source.starts_its_line(entry.start) => source.with_comment_after(entry.end()),
            false => entry.end(),
        };
        Self { source, style, entry, key, value, is_from_block, start: source.with_comments_above(entry.start), end }
    }

    /// Under the last of `keys`, inside new mappings for the others, and below more comments.
    pub fn in_block(&self, keys: &[&str], mut column: usize, comments: &[&str]) -> String {
        let Self { source, style, entry, key, .. } = *self;
        let mut text: String = comments.iter().map(|comment| format!("{comment}{}", style.line(column))).collect();
        let Some((name, parents)) = keys.split_last() else { return text };
        for parent in parents {
            column += style.indent;
            text += &format!("{}:{}", style.text(parent, ScalarStyle::Plain, Context::Block), style.line(column));
        }
        let name = source.slice(self.start..key.span.start).to_owned() + &style.text(name, key.style, Context::Block);
        if self.is_from_block {
            let renamed = name + source.slice(key.span.end..self.end);
            return text + &reindented(&renamed, source.column(entry.start), column);
        }
        let value = source.slice(key.span.end..entry.node.span.end).trim_start_matches([' ', ':']);
        let renamed = format!("{name}: {value}{}", source.slice(entry.end()..self.end));
        text + &reindented_flow(&renamed, source.indentation(entry.start), &" ".repeat(column))
    }

    /// As [`Self::in_block`], on a line with this `indentation`. Also returns the comments that the text lacks.
    pub fn in_flow(&self, keys: &[&str], indentation: Option<&str>) -> (String, Vec<&'t str>) {
        let Self { source, style, entry, .. } = *self;
        let (name, key_style, value, comments) = match keys {
            [] => return Default::default(),
            [name] if self.fits_flow(indentation) => {
                let (written, own) = (source.slice(entry.node.span.clone()), source.indentation(entry.start));
                let outside = [self.start..entry.node.span.start, entry.node.span.end..self.end];
                let comments = outside.into_iter().flat_map(|range| comments_in(source, entry, range)).collect();
                (name, self.key.style, reindented_flow(written, own, indentation.unwrap_or(own)), comments)
            }
            [name] => {
                let comments = comments_in(source, entry, self.start..self.end);
                (name, self.key.style, style.flow(self.value, indentation), comments)
            }
            [name, below @ ..] => {
                let (inner, comments) = self.in_flow(below, style.inside(indentation).as_deref());
                (name, ScalarStyle::Plain, style.flow_collection(['{', '}'], &[inner], indentation), comments)
            }
        };
        (format!("{}:{}{value}", style.text(name, key_style, Context::Flow), style.space), comments)
    }

    /// Whether the value can be copied into a flow mapping as it is written.
    fn fits_flow(&self, indentation: Option<&str>) -> bool {
        let Node { span, form, .. } = &self.entry.node;
        let has_room = indentation.is_some() || self.source.is_one_line(span.clone());
        let is_flow_text = match form {
            Form::Scalar(ScalarStyle::Plain) if self.is_from_block => {
                self.value.as_str().is_none_or(|text| fits_plain(text, Context::Flow))
            }
            Form::Scalar(ScalarStyle::Literal | ScalarStyle::Folded) | Form::BlockMapping | Form::BlockList => false,
            _ => true,
        };
        has_room && is_flow_text && !span.is_empty()
    }
}

/// The comments in a part of the text of a child, and of the lines around it.
pub fn comments_in<'t>(source: Source<'t>, child: &Child, range: Range<usize>) -> Vec<&'t str> {
    let mut scalars = Vec::new();
    add_scalars(source, child, &mut scalars);
    scalars.retain(|scalar| scalar.start < range.end && scalar.end > range.start);
    let starts = std::iter::once(range.start).chain(scalars.iter().map(|scalar| scalar.end));
    let ends = scalars.iter().map(|scalar| scalar.start).chain([range.end]);
    let lines_between = starts.zip(ends).flat_map(|(start, end)| source.slice(start..end).lines());
    lines_between.filter_map(|line| Some(line[line.find('#')?..].trim_end())).collect()
}

/// In a key or a scalar, `#` starts no comment.
fn add_scalars(source: Source<'_>, Child { key, node, .. }: &Child, scalars: &mut Vec<Range<usize>>) {
    scalars.extend(key.as_ref().map(|key| key.span.clone()));
    match node.form {
        Form::Scalar(ScalarStyle::Literal | ScalarStyle::Folded) => {
            scalars.push(source.line_end(node.span.start)..node.span.end);
        }
        Form::Scalar(_) => scalars.push(node.span.clone()),
        _ => node.children.iter().for_each(|child| add_scalars(source, child, scalars)),
    }
}
