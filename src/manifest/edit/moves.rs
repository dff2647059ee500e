//! Carries entries to another place as they are written, with their comments.
//!
//! A move that cannot be made in this way is left out, and `change` then writes its value anew.

use std::collections::{BTreeMap, HashSet};

use super::collections::Draft;
use super::moved_entry::{MovedEntry, comments_in};
use super::source::Splices;
use super::style::Style;
use super::tree::{Child, Form, Node, Step, Tree};
use crate::manifest::emit::Context;

pub struct Move {
    pub from: Vec<Step>,
    pub to: Vec<Step>,
}

/// How the entries of a mapping are written.
enum Layout {
    Block {
        column: usize,
    },
    /// With an indentation, each entry has a line of its own.
    Flow {
        indentation: Option<String>,
    },
}

/// What one mapping loses and gains.
struct MappingEdit<'t> {
    /// The entry or element whose value it is.
    owner: &'t Child,
    layout: Layout,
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
    for MappingEdit { owner, layout, removed, added } in edits.into_values().rev() {
        let node = &owner.node;
        match (layout, node.children.is_empty()) {
            (Layout::Block { .. }, false) => draft.edit_block(node, &removed, &added),
            (Layout::Block { column }, true) => {
                let line = style.line(column);
                draft.splices.delete(node.head..node.span.end);
                draft.splices.insert(draft.source.line_end(node.span.end), format!("{line}{}", added.join(&line)));
            }
            (Layout::Flow { .. }, false) if !added.is_empty() || removed.contains(&None) => {
                draft.edit_flow(node, &removed, &added);
            }
            (Layout::Flow { indentation }, _) => {
                let outer = indentation.map(|_| draft.source.indentation(node.span.start));
                draft.splices.replace(node.span.clone(), style.flow_collection(['{', '}'], &added, outer));
            }
        }
    }
    draft.splices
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
        let (source_layout, layout) = (self.layout_of(parent_path)?, self.layout_of(&to[..depth])?);

        let (source, style) = (self.draft.source, self.draft.style);
        let moved = MovedEntry::new(&self.draft, &parent.node, entry, key, self.tree.value_at(from));
        let outer = destination.node.position_of(keys[0]).filter(|_| from.len() > to.len() && replaced.is_some());
        // Unwrapping a value removes the keys around it, and their comments then stand above it.
        let around = outer.map(|outer| &destination.node.children[outer]);
        let around = around.map_or(Vec::new(), |outer| comments_in(source, outer, outer.node.head..moved.start));
        let lines_above = |comments: Vec<&str>, line: String| comments.iter().flat_map(|it| [it, &*line]).collect();
        let text = match &layout {
            Layout::Block { column } => moved.in_block(&keys, *column, &around),
            Layout::Flow { indentation: Some(indentation) } => {
                let (text, comments) = moved.in_flow(&keys, Some(indentation));
                let above: String = lines_above([around, comments].concat(), [style.newline, indentation].concat());
                above + &text
            }
            Layout::Flow { indentation: None } => {
                let (text, comments) = moved.in_flow(&keys, None);
                // A comment cannot stand inside a line, so it goes above it.
                let indentation = source.indentation(destination.node.span.start);
                let above: String = lines_above([around, comments].concat(), [style.newline, indentation].concat());
                self.draft.splices.insert(source.line_start(destination.node.span.start) + indentation.len(), above);
                text
            }
        };
        let start = moved.start;
        let edit = self.edit_of(destination, layout);
        edit.added.push(text);
        match outer {
            Some(outer) => edit.removed[outer] = Some(destination.node.children[outer].start),
            None => self.edit_of(parent, source_layout).removed[position] = Some(start),
        }
        Some(())
    }

    /// None for what is no mapping with entries of its own. A `{}` takes the layout of the mapping around it.
    fn layout_of(&self, path: &[Step]) -> Option<Layout> {
        let Draft { source, style, .. } = self.draft;
        let Child { start, node, .. } = self.tree.descend(path).0;
        let around: Option<&Node> = path.split_last().map(|(_, parent)| &self.tree.descend(parent).0.node);
        Some(match (node.form, around) {
            (Form::BlockMapping, _) => Layout::Block { column: source.column(node.span.start) },
            (Form::FlowMapping, Some(around)) if node.children.is_empty() => match around.form {
                Form::BlockMapping => Layout::Block { column: source.column(*start) + style.indent },
                Form::BlockList => Layout::Flow { indentation: None },
                _ => Layout::Flow { indentation: style.inside(self.draft.flow_indentation(around).as_deref()) },
            },
            (Form::FlowMapping, _) => Layout::Flow { indentation: self.draft.flow_indentation(node) },
            _ => return None,
        })
    }

    fn edit_of(&mut self, owner: &'t Child, layout: Layout) -> &mut MappingEdit<'t> {
        let removed = vec![None; owner.node.children.len()];
        self.edits.entry(owner.node.span.start).or_insert(MappingEdit { owner, layout, removed, added: Vec::new() })
    }
}
