//! Changes the value of a YAML or JSON document, and leaves the rest of its text alone.
//!
//! `tree` finds where each node is written. `moves` carries entries to another place with their comments, `change` then
//! makes whatever still differs equal to the wanted value, and `style` writes new values as the document would. The
//! result is parsed again, and given out only if it is exactly the wanted value.
//!
//! The lossless YAML crates have parsers of their own, for YAML 1.2. This one stands on the parser that reads manifests
//! as kubectl does, so that the editor and the proof agree on what `on`, `0644` and `<<` mean.

mod change;
mod collections;
mod moved_entry;
mod moves;
mod source;
mod style;
#[cfg(test)]
mod tests;
mod tree;

use source::Splices;
use style::Style;
use tree::Tree;

use super::error::ParseError;
use crate::json::Value;
pub use moves::Move;
pub use tree::Step;

/// Why a document cannot be read or edited. The message quotes no value.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct EditError {
    /// Counted from 1, in the document's text.
    pub line: usize,
    pub reason: String,
}

impl From<ParseError> for EditError {
    fn from(error: ParseError) -> Self {
        Self { line: error.line.unwrap_or(1), reason: error.kind.to_string() }
    }
}

/// The documents of a file, each with the `---` line that starts it. Together they are the whole text.
pub fn split_documents(text: &str) -> Vec<&str> {
    let (mut documents, mut start, mut position) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        let is_separator =
            line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        if is_separator && position > start {
            documents.push(&text[start..position]);
            start = position;
        }
        position += line.len();
    }
    documents.push(&text[start..]);
    documents
}

pub struct Editor {
    tree: Tree,
}

impl Editor {
    pub fn open(document: &str) -> Result<Self, EditError> {
        Ok(Self { tree: Tree::parse(document.to_owned())? })
    }

    pub fn value(&self) -> &Value {
        &self.tree.value
    }

    /// The line of a node, or of the deepest of its ancestors that is written out.
    pub fn line_of(&self, path: &[Step]) -> usize {
        self.tree.line_of(path)
    }

    /// The text of the document with `wanted` as its value. `moves` say which of its values came from another place, in
    /// rounds that follow one another. They decide only where comments and formatting go, never what the value is.
    pub fn rewrite(&self, wanted: &Value, moves: &[Vec<Move>]) -> Result<String, EditError> {
        let style = Style::of(&self.tree);
        let text = &self.tree.text;
        let mut result = rewrite(&self.tree, &style, wanted, moves);
        // Nothing can follow a block scalar that ends the file without a line break, since that would add one to it.
        if result.is_err() && !text.ends_with('\n') {
            result = rewrite(&Tree::parse(format!("{text}{}", style.newline))?, &style, wanted, moves);
        }
        // A moved entry can take an anchor to below its alias.
        if result.is_err() && !moves.is_empty() {
            result = rewrite(&self.tree, &style, wanted, &[]);
        }
        result.map_err(|path| {
            let reason = match self.tree.first_alias {
                Some(_) => "the edit concerns a YAML anchor or alias, whose value is shared with something that must not change",
                None => "the value cannot be changed in the way that it is written",
            };
            let line = path.map(|path| self.line_of(&path)).or(self.tree.first_alias.map(|at| self.tree.line_at(at)));
            EditError { line: line.unwrap_or(1), reason: reason.into() }
        })
    }
}

/// Fails with the path of a value that came out wrong, or with None if the text came out unreadable.
fn rewrite(original: &Tree, style: &Style, wanted: &Value, moves: &[Vec<Move>]) -> Result<String, Option<Vec<Step>>> {
    let edited = |tree: &Tree, splices: Splices| Tree::parse(splices.apply(&tree.text)?).ok();
    let mut latest: Option<Tree> = None;
    for round in moves {
        // Of the moves that need the same new parent, one creates it and the others follow.
        for _ in 0..2 {
            let tree = latest.as_ref().unwrap_or(original);
            let splices = moves::splices(tree, style, round);
            if splices.is_empty() {
                break;
            }
            latest = edited(tree, splices).or(latest);
        }
    }
    // A key that is new beside a `<<` may come from the anchor, once that has been edited.
    for adds_beside_merge_key in [false, true] {
        let tree = latest.as_ref().unwrap_or(original);
        if tree.value != *wanted {
            latest = Some(edited(tree, change::splices(tree, style, wanted, adds_beside_merge_key)).ok_or(None)?);
        }
    }
    let tree = latest.as_ref().unwrap_or(original);
    if tree.value != *wanted {
        return Err(Some(first_difference(&tree.value, wanted)));
    }
    if style.is_json && !tree.is_json() { Err(None) } else { Ok(tree.text.clone()) }
}

fn first_difference(found: &Value, wanted: &Value) -> Vec<Step> {
    let below = |step, found, wanted| [vec![step], first_difference(found, wanted)].concat();
    match (found, wanted) {
        (Value::Object(a), Value::Object(b)) => {
            let key = a.keys().chain(b.keys()).find(|key| a.get(key) != b.get(key));
            key.map_or(Vec::new(), |key| below(Step::Key(key.to_string()), &found[key.as_str()], &wanted[key.as_str()]))
        }
        (Value::Array(a), Value::Array(b)) => {
            let index = a.iter().zip(b).position(|(a, b)| a != b);
            index.map_or(Vec::new(), |index| below(Step::Index(index), &a[index], &b[index]))
        }
        _ => Vec::new(),
    }
}
