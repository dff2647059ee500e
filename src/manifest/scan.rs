//! Finds the end of a document, and the entries of its top-level `items`, without parsing it.

use std::ops::Range;

use memchr::{memchr, memchr2};

use super::read_buffer::ReadBuffer;

pub enum Boundary {
    Item(Range<usize>),
    End(usize),
    NeedsMoreInput,
}

pub trait Scanner {
    fn scan(&mut self, buffer: &ReadBuffer) -> Boundary;
}

/// Follows brackets and strings.
pub struct JsonScanner {
    position: usize,
    depth: usize,
    after_items_key: bool,
    in_items: bool,
    item_start: usize,
}

const JSON_STRUCTURE: [bool; 256] = {
    let mut table = [false; 256];
    table[b'"' as usize] = true;
    table[b'{' as usize] = true;
    table[b'}' as usize] = true;
    table[b'[' as usize] = true;
    table[b']' as usize] = true;
    table
};

impl JsonScanner {
    /// `position` is that of the opening brace.
    pub fn new(position: usize) -> Self {
        Self { position, depth: 0, after_items_key: false, in_items: false, item_start: position }
    }
}

impl Scanner for JsonScanner {
    fn scan(&mut self, buffer: &ReadBuffer) -> Boundary {
        loop {
            let rest = buffer.since(self.position);
            let Some(skipped) = find_structure(rest) else {
                self.position = buffer.end();
                break;
            };
            self.position += skipped;
            let rest = &rest[skipped..];
            match rest[0] {
                b'"' => {
                    let Some(length) = double_quoted_length(rest) else { break };
                    self.after_items_key = self.depth == 1 && &rest[..length] == b"\"items\"";
                    self.position += length;
                }
                opening @ (b'{' | b'[') => {
                    self.depth += 1;
                    match self.depth {
                        2 => self.in_items = self.after_items_key && opening == b'[',
                        3 => self.item_start = self.position,
                        _ => {}
                    }
                    self.position += 1;
                }
                _ => {
                    self.depth -= 1;
                    self.position += 1;
                    match self.depth {
                        0 => return Boundary::End(self.position),
                        2 if self.in_items => return Boundary::Item(self.item_start..self.position),
                        _ => {}
                    }
                }
            }
        }
        if buffer.is_exhausted() { Boundary::End(buffer.end()) } else { Boundary::NeedsMoreInput }
    }
}

/// The offset of the next quote or bracket.
fn find_structure(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        match *bytes.get(at)? {
            byte if JSON_STRUCTURE[byte as usize] => return Some(at),
            // Most of a dump is indentation, so that is skipped eight bytes at a time.
            b' ' if let Some(word) = bytes[at..].first_chunk() => {
                let differences = u64::from_le_bytes(*word) ^ u64::from_le_bytes([b' '; 8]);
                at += differences.trailing_zeros() as usize / 8;
            }
            _ => at += 1,
        }
    }
}

/// The length, quotes included, of the string that opens `bytes`, if it closes.
#[inline]
fn double_quoted_length(bytes: &[u8]) -> Option<usize> {
    // Most strings end before a vectorised search would have started.
    let mut at = 1 + bytes.iter().skip(1).take(16).take_while(|byte| !matches!(byte, b'"' | b'\\')).count();
    if bytes.get(at) == Some(&b'"') {
        return Some(at + 1);
    }
    loop {
        at += memchr2(b'"', b'\\', bytes.get(at..)?)?;
        if bytes[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// Follows indentation, a line at a time.
pub struct YamlScanner {
    position: usize,
    place: Place,
}

#[derive(Clone, Copy)]
enum Place {
    OutsideItems,
    BeforeFirstItem,
    InItem { start: usize, indent: usize },
}

impl YamlScanner {
    /// `position` is the start of a line.
    pub fn new(position: usize) -> Self {
        Self { position, place: Place::OutsideItems }
    }
}

impl Scanner for YamlScanner {
    fn scan(&mut self, buffer: &ReadBuffer) -> Boundary {
        while let Some(line) = line_at(buffer, self.position) {
            let ends_document = line.is_empty() || line.starts_with(b"---") || is_end_marker(line);
            let content = line.trim_ascii_start();
            let indent = line.len() - content.len();
            match self.place {
                _ if !ends_document && is_blank(content) => {}
                Place::InItem { start, indent: item_indent } if ends_document || indent <= item_indent => {
                    // The same line is looked at again, as the start of whatever comes next.
                    self.place = if indent == item_indent { Place::BeforeFirstItem } else { Place::OutsideItems };
                    return Boundary::Item(start..self.position);
                }
                Place::InItem { .. } => {}
                _ if ends_document => return Boundary::End(self.position),
                Place::BeforeFirstItem if starts_with_word(content, b"-") => {
                    self.place = Place::InItem { start: self.position, indent };
                }
                _ if line.strip_prefix(b"items:").is_some_and(is_blank) => self.place = Place::BeforeFirstItem,
                _ => self.place = Place::OutsideItems,
            }
            self.position += line.len();
        }
        Boundary::NeedsMoreInput
    }
}

/// The line with its line break, empty at the end of the file, or `None` until all of it has been read.
pub fn line_at<'a>(buffer: &'a ReadBuffer, position: usize) -> Option<&'a [u8]> {
    let rest = buffer.since(position);
    memchr(b'\n', rest).map(|end| &rest[..=end]).or(buffer.is_exhausted().then_some(rest))
}

/// Whether there is nothing here but white space or a comment.
pub fn is_blank(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start().first(), None | Some(b'#'))
}

pub fn is_end_marker(line: &[u8]) -> bool {
    starts_with_word(line, b"...")
}

fn starts_with_word(text: &[u8], word: &[u8]) -> bool {
    text.strip_prefix(word).is_some_and(|rest| rest.first().is_none_or(u8::is_ascii_whitespace))
}
