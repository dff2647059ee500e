//! The lines of nodes inside a document.

use std::borrow::Cow;
use std::collections::HashMap;

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use super::cut::{Cutter, Lists};
use super::outline::{Mark, Outline};
use super::parse::{self, Syntax};
use super::source::File;
use super::window::{Text, count_lines};
use super::{Location, limits, scan};

/// The line of each node in the document that starts at `start`. A path is keys and decimal list indexes.
///
/// An absent node gets the line of its deepest ancestor, and all get `start.line` if the file cannot be read again.
pub fn lines_of(start: &Location, paths: &[Vec<String>]) -> Vec<usize> {
    read_again(start).map_or_else(|| vec![start.line; paths.len()], |text| in_text(&text, paths))
}

fn read_again(start: &Location) -> Option<Text> {
    let source = Some(File::named(Path::new(&*start.file))).filter(|source| !source.is_pipe())?;
    let mut reader = BufReader::new(source.open().ok()?);
    for _ in 1..start.line {
        reader.skip_until(b'\n').ok()?;
    }
    let mut first_line = Vec::new();
    reader.read_until(b'\n', &mut first_line).ok()?;
    let bytes = if scan::starts_with_word(first_line.trim_ascii_start(), b"-") {
        block_item(first_line, reader)?
    } else {
        // An item of a flow list may open at the end of a line, as in `items: [{` and `}, {`.
        let before_brace = first_line.trim_ascii_end().strip_suffix(b"{").map(<[u8]>::trim_ascii_end);
        let opens_item = before_brace.is_some_and(|before| before.ends_with(b"[") || before.ends_with(b"},"));
        let text = if opens_item { b"{\n".as_slice() } else { &first_line }.chain(reader);
        Cutter::new(Box::new(text), limits::OWN_FILE, Lists::KeepWhole).next_piece().ok()??.text.bytes
    };
    Some(Text { bytes, line: start.line })
}

/// An item of a block list, with its dash blanked so that it is a document of its own.
fn block_item(mut item: Vec<u8>, rest: impl BufRead) -> Option<Vec<u8>> {
    let indent_of = |line: &[u8]| line.len() - line.trim_ascii_start().len();
    let dash = indent_of(&item);
    item[dash] = b' ';
    for line in rest.split(b'\n') {
        let line = line.ok()?;
        if !scan::is_blank(&line) && indent_of(&line) <= dash {
            break;
        }
        item.extend(line);
        item.push(b'\n');
    }
    Some(item)
}

/// The wanted paths as a tree, so that one pass over the text finds them all.
#[derive(Default)]
struct Wanted<'a> {
    children: HashMap<&'a str, usize>,
    line: Option<usize>,
    items_seen: usize,
}

pub fn in_text(text: &Text, paths: &[Vec<String>]) -> Vec<usize> {
    let mut tree = vec![Wanted::default()];
    let mut routes = Vec::new();
    for path in paths {
        let mut route = vec![0];
        for step in path {
            let new = tree.len();
            let child = *tree[route[route.len() - 1]].children.entry(step).or_insert(new);
            tree.resize_with(new.max(child + 1), Wanted::default);
            route.push(child);
        }
        routes.push(route);
    }

    let mut open = vec![0];
    let (mut line, mut counted) = (text.line, 0);
    for landmark in Outline::new(&text.bytes).take_while(|landmark| landmark.mark != Mark::End) {
        if !matches!(landmark.mark, Mark::Key(_) | Mark::Item) || landmark.depth > open.len() {
            continue;
        }
        open.truncate(landmark.depth);
        let parent = &mut tree[open[landmark.depth - 1]];
        if parent.children.is_empty() {
            continue;
        }
        let step = if let Mark::Key(written) = landmark.mark {
            key_name(written)
        } else {
            parent.items_seen += 1;
            (parent.items_seen - 1).to_string().into()
        };
        if let Some(&child) = parent.children.get(&*step) {
            line += count_lines(&text.bytes[counted..landmark.offset]);
            counted = landmark.offset;
            tree[child].line = Some(line);
            tree[child].items_seen = 0;
            open.push(child);
        }
    }
    routes.iter().map(|route| route.iter().rev().find_map(|&node| tree[node].line).unwrap_or(text.line)).collect()
}

/// The name that the reader gives to a key written like this.
fn key_name(written: &[u8]) -> Cow<'_, str> {
    if written.len() > "false".len() && written.iter().all(u8::is_ascii_alphabetic) {
        return String::from_utf8_lossy(written);
    }
    let entry = Text { bytes: [b"{", written, b": 0}"].concat(), line: 1 };
    let entry = parse::document(&entry, Syntax::Json, limits::OBJECT).unwrap_or_default();
    let name = entry.as_object().filter(|entry| entry.len() == 1).and_then(|entry| entry.keys().next().cloned());
    name.map_or_else(|| String::from_utf8_lossy(written), |name| Cow::Owned(name.into()))
}
