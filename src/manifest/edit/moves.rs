//! Carries entries to another place as they are written, with their comments.
//!
//! A move that cannot be made in this way is left out, and `change` then writes its value anew.

use std::collections::{BTreeMap, HashSet};

use granit_parser::ScalarStyle;

use super::collections::Draft;
use super::source::{Splices, reindented};
use super::style::Style;
use super::tree::{Child, Form, Key, Node, Step, Tree};
use crate::manifest::emit::Context;

pub struct Move {
    pub from: Vec<Step>,
    pub to: Vec<Step>,
}

/// What one block mapping loses and gains.
struct MappingEdit<'t> {
    /// The entry or element whose value it is.
    owner: &'t Child,
    removed: Vec<Option<usize>>,
    added: Vec<String>,
}

struct Mover<'t> {
    tree: &'t Tree,
    draft: Draft<'t>,
    /// By where the mapping starts.
    edits: BTreeMap<usize, MappingEdit<'t>>,
    /// The keys that this round creates, each with where its mapping starts.
    created: HashSet<(usize, &'t str)>,
}

pub fn splices(tree: &Tree, style: &Style, moves: &[Move]) -> Splices {
    let draft = Draft { source: tree.source(), style, splices: Splices::default() };
    let mut mover = Mover { tree, draft, edits: BTreeMap::new(), created: HashSet::new() };
    for one in moves {
        mover.add(one);
    }
    let Mover { mut draft, edits, .. } = mover;
    // Inner mappings go first, since what they gain stands before what an outer one gains after the same line.
    for MappingEdit { owner, removed, added } in edits.into_values().rev() {
        let node = &owner.node;
        if node.form != Form::BlockMapping {
            let line = style.line(first_column(&draft, owner));
            draft.splices.delete(node.head..node.span.end);
            draft.splices.insert(draft.source.line_end(node.span.end), format!("{line}{}", added.join(&line)));
        } else {
            draft.edit_block(node, &removed, &added);
        }
    }
    draft.splices
}

/// The column of a mapping's keys, or the one that they get if it is `{}`.
fn first_column(draft: &Draft<'_>, owner: &Child) -> usize {
    match owner.node.children.first() {
        Some(first) => draft.source.column(first.start),
        None => draft.source.column(owner.start) + draft.style.indent,
    }
}

impl<'t> Mover<'t> {
    fn add(&mut self, Move { from, to }: &'t Move) -> Option<()> {
        let (Step::Key(name), parent_path) = from.split_last()? else { return None };
        let (parent, depth) = self.tree.descend(parent_path);
        let position = parent.node.position_of(name).filter(|_| depth == parent_path.len())?;
        let entry = &parent.node.children[position];
        // A value that goes into a new list takes its key along, and `change` makes the list.
        let to = to.strip_suffix(&[Step::Index(0)]).unwrap_or(to);
        // A value that is wrapped or unwrapped replaces the entry that has it now.
        let replaced = from.len().min(to.len()).checked_sub(1).filter(|_| to.starts_with(from) || from.starts_with(to));
        let (destination, depth) = self.tree.descend(&to[..replaced.unwrap_or(to.len())]);
        let as_key = |step: &'t Step| if let Step::Key(key) = step { Some(key.as_str()) } else { None };
        let keys: Vec<_> = to[depth..].iter().map(as_key).collect::<Option<_>>()?;
        let is_wrapped_already =
            to.starts_with(from) && matches!(entry.node.form, Form::BlockMapping | Form::FlowMapping);
        if to == from || is_wrapped_already || !self.created.insert((destination.node.span.start, keys.first()?)) {
            return None;
        }
        let key = entry.key.as_ref()?;
        if let ([new_name], true) = (&keys[..], std::ptr::eq(destination, parent)) {
            let context = if parent.node.is_block() { Context::Block } else { Context::Flow };
            self.draft.splices.replace(key.span.clone(), self.draft.style.text(new_name, key.style, context));
            return Some(());
        }
        if parent.node.form != Form::BlockMapping || !self.takes_block_entries(destination, &to[..depth]) {
            return None;
        }

        let start = self.draft.source.with_comments_above(entry.start);
        let mut text = self.entry_text(entry, key, start, &keys, first_column(&self.draft, destination))?;
        if from.len() > to.len() && replaced.is_some() {
            let position = destination.node.position_of(keys[0])?;
            let outer = &destination.node.children[position];
            text = self.comments_between(outer.node.head, start, first_column(&self.draft, destination)) + &text;
            self.edit_of(destination).removed[position] = Some(outer.start);
        } else {
            self.edit_of(parent).removed[position] = Some(start);
        }
        self.edit_of(destination).added.push(text);
        Some(())
    }

    /// True of a block mapping, and of a `{}` that is the value of one of its keys.
    fn takes_block_entries(&self, owner: &Child, path: &[Step]) -> bool {
        let Node { form, children, .. } = &owner.node;
        let is_in_block_mapping =
            || path.split_last().is_some_and(|(_, parent)| self.tree.descend(parent).0.node.form == Form::BlockMapping);
        *form == Form::BlockMapping || (*form == Form::FlowMapping && children.is_empty() && is_in_block_mapping())
    }

    /// The entry from `start`, under the last of `keys`, and inside new mappings for the others.
    fn entry_text(&self, entry: &Child, key: &Key, start: usize, keys: &[&str], mut column: usize) -> Option<String> {
        let Draft { source, style, .. } = self.draft;
        let (name, parents) = keys.split_last()?;
        let mut text = String::new();
        for parent in parents {
            column += style.indent;
            text += &format!("{}:{}", style.text(parent, ScalarStyle::Plain, Context::Block), style.line(column));
        }
        let renamed = [
            source.slice(start..key.span.start),
            &style.text(name, key.style, Context::Block),
            source.slice(key.span.end..self.draft.end_of(entry)),
        ];
        Some(text + &reindented(&renamed.concat(), source.column(entry.start), column))
    }

    /// The comments around the keys that unwrapping a value removes, as lines to stand above it.
    fn comments_between(&self, start: usize, end: usize, column: usize) -> String {
        let lines = self.draft.source.slice(start..end).lines();
        let comments = lines.filter_map(|line| Some(&line[line.find(" #")? + 1..]));
        comments.map(|comment| comment.to_owned() + &self.draft.style.line(column)).collect()
    }

    fn edit_of(&mut self, owner: &'t Child) -> &mut MappingEdit<'t> {
        let unchanged = || MappingEdit { owner, removed: vec![None; owner.node.children.len()], added: Vec::new() };
        self.edits.entry(owner.node.span.start).or_insert_with(unchanged)
    }
}
