//! The lines of nodes inside documents. Values do not keep their positions, so the file is read a second time.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use granit_parser::Event;
use rayon::prelude::*;

use super::file::File;
use super::parse::{self, Syntax};
use super::read_buffer::{Text, count_lines};
use super::scalar::Scalar;
use super::split::{Lists, Piece, Splitter};
use super::{Location, limits, yaml};

/// The keys and decimal list indexes that lead to a node.
pub type KeyPath = Vec<String>;

/// The text that is held at once, to be searched on all cores.
const BATCH_BYTES: usize = 8 << 20;

/// The line of each node in each of many documents. Each file is read once, however many of them it holds.
///
/// An absent node gets the line of its deepest ancestor, and all get their document's if the file cannot be read again.
pub fn lines_of_many(documents: &[(Location, Vec<KeyPath>)]) -> Vec<Vec<usize>> {
    let mut by_file = BTreeMap::<&str, Vec<Lookup<'_>>>::new();
    for (index, (start, paths)) in documents.iter().enumerate() {
        if paths.iter().any(|path| !path.is_empty()) {
            by_file.entry(&start.file).or_default().push(Lookup { index, line: start.line, paths });
        }
    }
    let mut lines: Vec<_> = documents.iter().map(|(start, paths)| vec![start.line; paths.len()]).collect();
    let answers: Vec<_> = by_file.into_par_iter().flat_map(|(name, requests)| search_file(name, requests)).collect();
    for (index, found) in answers {
        lines[index] = found;
    }
    lines
}

struct Lookup<'a> {
    /// Its position among the caller's documents.
    index: usize,
    line: usize,
    paths: &'a [KeyPath],
}

/// The index of a request, and the line of each of its paths.
type Answer = (usize, Vec<usize>);

fn search_file(name: &str, mut requests: Vec<Lookup<'_>>) -> Vec<Answer> {
    let file = File::named(Path::new(name));
    if file.is_pipe() {
        return Vec::new();
    }
    let Ok(text) = file.open() else { return Vec::new() };
    let mut splitter = Splitter::new(text, limits::OBJECT, Lists::Split);
    requests.sort_by_key(|request| request.line);
    let mut remaining = &requests[..];
    let mut answers = Vec::new();
    let mut batch = Vec::new();
    let mut batch_bytes = 0;
    while !remaining.is_empty()
        && let Ok(Some(piece)) = splitter.next_piece()
    {
        // A document that starts on the last line of a piece is the next piece, or lies on that one line.
        let last_line = piece.text.line + count_lines(&piece.text.bytes);
        remaining = &remaining[remaining.partition_point(|request| request.line < piece.text.line)..];
        let (inside, later) = remaining.split_at(remaining.partition_point(|request| request.line < last_line));
        remaining = later;
        if !inside.is_empty() {
            batch_bytes += piece.text.bytes.len();
            batch.push((piece, inside));
        }
        if batch_bytes >= BATCH_BYTES {
            answers.par_extend(batch.par_drain(..).flat_map(|(piece, inside)| search_piece(&piece, inside)));
            batch_bytes = 0;
        }
    }
    answers.par_extend(batch.into_par_iter().flat_map(|(piece, inside)| search_piece(&piece, inside)));
    answers
}

fn search_piece(piece: &Piece, requests: &[Lookup<'_>]) -> Vec<Answer> {
    let is_whole_list = piece.item_of.is_none() && requests.iter().any(|request| request.line != piece.text.line);
    let item_lines = if is_whole_list { lines_of_items(piece) } else { Vec::new() };
    let mut tree = PathTree::new();
    let mut leaves = Vec::new();
    for request in requests {
        let document = if piece.item_of.is_some() && piece.syntax == Syntax::Yaml {
            // The text of an item starts with its dash, so it is a sequence of one.
            tree.add(PathTree::ROOT, &["0".into()])
        } else if request.line == piece.text.line {
            PathTree::ROOT
        } else if let Ok(index) = item_lines.binary_search(&request.line) {
            tree.add(PathTree::ROOT, &["items".into(), index.to_string()])
        } else {
            continue;
        };
        leaves.push((request, request.paths.iter().map(|path| tree.add(document, path)).collect::<Vec<_>>(), document));
    }
    tree.search(&piece.text);
    let answer = |(request, leaves, document): (&Lookup<'_>, Vec<usize>, usize)| {
        (
            request.index,
            leaves.into_iter().map(|leaf| tree.line_below(document, leaf).unwrap_or(request.line)).collect(),
        )
    };
    leaves.into_iter().map(answer).collect()
}

/// The line of each entry of `items`, in a list that was not split.
pub fn lines_of_items(list: &Piece) -> Vec<usize> {
    if !list.item_lines.is_empty() {
        return list.item_lines.clone();
    }
    let mut lines = Vec::new();
    let mut is_in_items = false;
    visit_nodes(&list.text, |depth, step, line| {
        match (depth, step) {
            (1, step) => is_in_items = matches!(step, Step::Key("items")),
            (2, Step::Index(_)) if is_in_items => lines.push(line),
            _ => {}
        }
        true
    });
    lines
}

/// The wanted paths as a tree, so that one pass over the text finds them all.
struct PathTree(Vec<PathNode>);

#[derive(Default)]
struct PathNode {
    parent: usize,
    children: HashMap<String, usize>,
    line: Option<usize>,
    /// How many nodes there are below it.
    descendants: usize,
}

impl PathTree {
    const ROOT: usize = 0;

    fn new() -> Self {
        Self(vec![PathNode::default()])
    }

    /// Returns the node at the end of the path.
    fn add(&mut self, mut node: usize, path: &[String]) -> usize {
        for step in path {
            let parent = node;
            let next_free = self.0.len();
            node = *self.0[parent].children.entry(step.clone()).or_insert(next_free);
            if node == next_free {
                self.0.push(PathNode { parent, ..PathNode::default() });
            }
        }
        node
    }

    /// Finds the line of each node. The search ends as soon as the text has passed every place where one could be.
    fn search(&mut self, text: &Text) {
        let nodes = &mut self.0;
        for node in (1..nodes.len()).rev() {
            let parent = nodes[node].parent;
            nodes[parent].descendants += nodes[node].descendants + 1;
        }
        // From here on, `descendants` counts only those that may still come.
        let mut pending = nodes[Self::ROOT].descendants;
        let mut open = vec![Self::ROOT];
        visit_nodes(text, |depth, step, line| {
            while open.len() > depth {
                let closed = open.pop().expect("the root is never closed");
                pending -= std::mem::take(&mut nodes[closed].descendants);
            }
            let parent = open[open.len() - 1];
            if open.len() == depth && !nodes[parent].children.is_empty() {
                let child = match step {
                    Step::Key(key) => nodes[parent].children.get(key),
                    Step::Index(index) => nodes[parent].children.get(&index.to_string()),
                };
                if let Some(&child) = child
                    && nodes[child].line.is_none()
                {
                    nodes[child].line = Some(line);
                    nodes[parent].descendants -= nodes[child].descendants + 1;
                    pending -= 1;
                    open.push(child);
                }
            }
            pending > 0
        });
    }

    /// The line of a node, or of its nearest ancestor that was found, as long as that lies below `top`.
    fn line_below(&self, top: usize, mut node: usize) -> Option<usize> {
        while node != top && self.0[node].line.is_none() {
            node = self.0[node].parent;
        }
        if node == top { None } else { self.0[node].line }
    }
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

enum Position {
    Key,
    Value,
    Item(usize),
}

/// Calls `visit` with the depth, the last step and the line of each key and list item, until it returns false or
/// the text has an error. A top-level key has depth 1. JSON is read as the YAML that it also is.
fn visit_nodes(text: &Text, mut visit: impl FnMut(usize, Step<'_>, usize) -> bool) {
    // A JSON string may hold these characters, and YAML may not.
    let is_unprintable = |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}');
    let mut decoded = parse::as_str(&text.bytes);
    if !decoded.is_ascii() || memchr::memchr(0x7f, &text.bytes).is_some() {
        decoded = decoded.replace(is_unprintable, "?").into();
    }
    let mut open = Vec::new();
    for (event, span) in yaml::events(&decoded).map_while(Result::ok) {
        if matches!(event, Event::MappingEnd | Event::SequenceEnd) {
            open.pop();
        }
        if !event.is_node() {
            continue;
        }
        let depth = open.len();
        let line = text.line + span.start.line() - 1;
        let opened = match event {
            Event::MappingStart(..) => Some(Position::Key),
            Event::SequenceStart(..) => Some(Position::Item(0)),
            _ => None,
        };
        let goes_on = match open.last_mut() {
            Some(Position::Item(index)) => {
                *index += 1;
                visit(depth, Step::Index(*index - 1), line)
            }
            Some(position @ Position::Key) => {
                *position = Position::Value;
                visit(depth, Step::Key(&key_of(event).unwrap_or_default()), line)
            }
            Some(position @ Position::Value) => {
                *position = Position::Key;
                true
            }
            None => true,
        };
        if !goes_on {
            return;
        }
        open.extend(opened);
    }
}

fn key_of(event: Event<'_>) -> Option<crate::json::Text> {
    let Event::Scalar(text, style, _, tag) = event else { return None };
    Scalar::read(text, style, tag.as_deref()).and_then(Scalar::into_key).ok()
}
