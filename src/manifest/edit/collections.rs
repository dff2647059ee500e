//! Takes children out of a mapping or list, and puts new ones in.

use std::ops::Range;

use super::source::{Source, Splices};
use super::style::Style;
use super::tree::{Child, Form, Node};

/// The text of a document, and the changes to it so far.
pub struct Draft<'a> {
    pub source: Source<'a>,
    pub style: &'a Style,
    pub splices: Splices,
}

impl Draft<'_> {
    /// The end of the last line of a child in block style.
    pub fn end_of(&self, child: &Child) -> usize {
        self.source.with_comments_below(child.node.span.end, self.source.column(child.start))
    }

    /// `removed` has, for each child of a block collection that goes, where its text starts. The `added` children take
    /// the place of the first of those in a mapping, and else come last.
    pub fn edit_block(&mut self, node: &Node, removed: &[Option<usize>], added: &[String]) {
        if let Some(last) = node.children.last().filter(|_| added.is_empty() && !removed.contains(&None)) {
            let empty = if node.form == Form::BlockMapping { "{}" } else { "[]" };
            if !self.source.starts_its_line(node.span.start) {
                return self.splices.replace(node.span.start..self.end_of(last), empty);
            }
            self.splices.insert(node.head, format!(" {empty}"));
        }
        let line = self.style.line(self.source.column(node.span.start));
        let takes_a_place = node.form == Form::BlockMapping || !removed.contains(&None);
        let mut added = (!added.is_empty()).then(|| added.join(&line));
        // The first child can share its line with a dash. The first one that stays then moves up to that dash.
        let mut vacant_line: Option<Range<usize>> = None;
        for (child, removed) in node.children.iter().zip(removed) {
            let Some(start) = *removed else {
                if let Some(vacant) = vacant_line.take() {
                    self.close_gap(vacant, child.start);
                }
                continue;
            };
            let text = start..self.end_of(child);
            // The comments above a child that goes stay, and are not about a new one.
            let comments = self.source.with_comments_above(start);
            if let Some(added) = added.take_if(|_| takes_a_place && comments < start) {
                self.splices.insert(comments, added + &line);
            }
            if let Some(added) = added.take_if(|_| takes_a_place) {
                self.splices.replace(text, added);
            } else if let Some(vacant) = &mut vacant_line
                && self.source.slice(vacant.end..start).trim().is_empty()
            {
                vacant.end = text.end;
            } else if self.source.starts_its_line(start) && self.source.line_start(start) > 0 {
                self.splices.delete(self.source.end_of_previous_line(start)..text.end);
            } else {
                vacant_line = Some(text);
            }
        }
        if let (Some(added), Some(last)) = (added, node.children.last()) {
            self.splices.insert(self.end_of(last), line + &added);
        }
    }

    /// Deletes text that started on the line of a dash. Comments between it and the `next` child keep their lines.
    fn close_gap(&mut self, vacant: Range<usize>, next: usize) {
        if self.source.slice(vacant.end..next).trim().is_empty() {
            self.splices.delete(vacant.start..next);
        } else {
            self.splices.delete(self.source.slice(0..vacant.start).trim_end_matches(' ').len()..vacant.end);
        }
    }

    /// The indentation of a flow collection's children, if they have lines of their own.
    pub fn flow_indentation(&self, node: &Node) -> Option<String> {
        let last = node.children.last().filter(|last| self.source.starts_its_line(last.start))?;
        Some(self.source.indentation(last.start).to_owned())
    }

    /// As [`Self::edit_block`], in flow style.
    pub fn edit_flow(&mut self, node: &Node, starts: &[Option<usize>], added: &[String]) {
        let children = &node.children;
        let start_of = |position: usize| starts[position].unwrap_or(children[position].start);
        let mut removed: Vec<_> = starts.iter().map(Option::is_some).collect();
        let line = self.flow_indentation(node).map(|indentation| format!("{}{indentation}", self.style.newline));
        let gap = line.clone().unwrap_or_else(|| self.style.space.to_owned());
        if let Some(last) = children.last().filter(|_| !added.is_empty()) {
            let added = added.join(&format!(",{gap}"));
            let takes_a_place = node.form == Form::FlowMapping || !removed.contains(&false);
            let end = last.end();
            if let Some(first) = removed.iter().position(|removed| *removed).filter(|_| takes_a_place) {
                removed[first] = false;
                self.splices.replace(start_of(first)..children[first].node.span.end, added);
                if self.source.starts_its_line(children[first].start) {
                    self.splices.delete(children[first].end()..self.source.with_comment_after(children[first].end()));
                }
            } else if self.source.with_comment_after(end) > end && line.is_some() {
                let (comma, trailing_comma) = if last.comma.is_some() { ("", ",") } else { (",", "") };
                self.splices.insert(end, comma);
                self.splices.insert(self.source.line_end(end), format!("{gap}{added}{trailing_comma}"));
            } else {
                self.splices.insert(last.node.span.end, format!(",{gap}{added}"));
            }
        }
        let Some(last_kept) = removed.iter().rposition(|removed| !removed) else { return };
        let positions: Vec<_> = (0..children.len()).collect();
        let are_removed_from_one_line =
            |&a: &usize, &b: &usize| removed[a] && removed[b] && !self.source.starts_its_line(children[b].start);
        for run in positions.chunk_by(are_removed_from_one_line).filter(|run| removed[run[0]]) {
            let (start, end) = (start_of(run[0]), children[run[run.len() - 1]].end());
            let ends_its_line = !self.source.is_one_line(end..self.source.next_token(end));
            self.splices.delete(match (self.source.starts_its_line(start), ends_its_line) {
                (true, true) => self.source.end_of_previous_line(start)..self.source.line_end(end),
                (false, _) if ends_its_line || run[0] > last_kept => {
                    self.source.slice(0..start).trim_end_matches([' ', '\t']).len()..end
                }
                _ => start..self.source.next_token(end),
            });
        }
        // JSON allows no comma after the last child.
        if let (Some(comma), Some(None)) = (children[last_kept].comma, children.last().map(|last| last.comma)) {
            self.splices.delete(comma..comma + 1);
        }
    }
}
