//! Splits a file into pieces that can be parsed apart: documents, and the items of long lists.
//!
//! kubectl writes `items` before `kind`, and a custom resource may have `items` of its own. So items are held back
//! until their document ends, grows larger than any one object may be, or is known by its beginning.

use std::collections::VecDeque;
use std::io::Read;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use memchr::memmem;
use regex::bytes::Regex;

use super::error::{ErrorKind, ParseError};
use super::limits::Limits;
use super::list::{self, ItemType};
use super::parse::{self, Syntax};
use super::read_buffer::{ReadBuffer, Text, count_lines};
use super::scan::{self, Boundary, JsonScanner, Scanner, YamlScanner};
use super::yaml;
use crate::json::Value;

/// A list up to this size is parsed whole, which copes with any layout.
const SHORT_LIST_BYTES: usize = 512 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Debug)]
pub struct Piece {
    pub text: Text,
    pub syntax: Syntax,
    /// Set for an item that was split from a list. In YAML, its text starts with the dash.
    pub item_of: Option<Arc<ItemType>>,
    /// For a whole document, the lines of its `items`, unless it is YAML in flow style.
    pub item_lines: Vec<usize>,
    pub helm_source: Option<Arc<str>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Lists {
    Split,
    KeepWhole,
}

pub struct Splitter<'a> {
    buffer: ReadBuffer<'a>,
    limits: Limits,
    lists: Lists,
    document: Option<OpenDocument>,
    /// From the latest `# Source:` comment. Helm writes one for each file of `crds/`, however many documents it has.
    helm_source: Option<Arc<str>>,
}

struct OpenDocument {
    syntax: Syntax,
    scanner: Box<dyn Scanner>,
    items: VecDeque<Range<usize>>,
    end: Option<usize>,
    /// Set once the document is taken for a list.
    list: Option<OpenList>,
}

struct OpenList {
    /// All that comes before the first item.
    head: Text,
    item_type: Arc<ItemType>,
    first_item: usize,
}

impl<'a> Splitter<'a> {
    pub fn new(reader: Box<dyn Read + 'a>, limits: Limits, lists: Lists) -> Self {
        Self { buffer: ReadBuffer::new(reader), limits, lists, document: None, helm_source: None }
    }

    pub fn next_piece(&mut self) -> Result<Option<Piece>, ParseError> {
        if self.document.is_none() {
            self.document = self.open_document()?;
        }
        let Some(mut document) = self.document.take() else { return Ok(None) };
        loop {
            if let Some(list) = &document.list {
                // The last item waits for the end of the list, so that a dump that is cut short is called that.
                let is_next_item_ready = document.items.len() > 1 || document.end.is_some();
                if is_next_item_ready && let Some(range) = document.items.pop_front() {
                    let item = self.take_item(range, list, document.syntax)?;
                    match document.end {
                        Some(end) if document.items.is_empty() => self.close_list(list, end, document.syntax)?,
                        _ => self.document = Some(document),
                    }
                    return Ok(Some(item));
                }
            } else if let Some(end) = document.end {
                let Some(item_type) = self.type_of_long_list(&document, end)? else {
                    return self.take_document(&document, end).map(Some);
                };
                document.list = Some(self.open_list(document.items[0].start, item_type));
            }
            if document.end.is_none() {
                self.advance(&mut document)?;
            }
        }
    }

    fn take_document(&mut self, document: &OpenDocument, end: usize) -> Result<Piece, ParseError> {
        self.check_size(end)?;
        let start = self.buffer.start();
        let text = self.buffer.take_to(end);
        let mut item_lines = Vec::with_capacity(document.items.len());
        let mut line = text.line;
        let mut counted = 0;
        for item in &document.items {
            line += count_lines(&text.bytes[counted..item.start - start]);
            counted = item.start - start;
            item_lines.push(line);
        }
        Ok(Piece { text, syntax: document.syntax, item_of: None, item_lines, helm_source: self.helm_source.clone() })
    }

    /// Skips separators, comments and blank lines, and tells the syntax of what follows.
    fn open_document(&mut self) -> Result<Option<OpenDocument>, ParseError> {
        let mut after_end_marker = false;
        loop {
            let start = self.buffer.start();
            let rest = self.buffer.since(start);
            if rest.starts_with(BYTE_ORDER_MARK) {
                self.buffer.skip_to(start + BYTE_ORDER_MARK.len());
                continue;
            }
            // Compact JSON may be one endless line, so it is recognised before any line is asked for.
            let opening = rest.trim_ascii_start();
            let after_brace = opening.strip_prefix(b"{").map(|inside| inside.trim_ascii_start().first());
            let undecided = after_brace == Some(None) && !self.buffer.is_exhausted();
            if matches!(after_brace, Some(Some(b'"') | None)) && !undecided && !after_end_marker {
                let brace = self.buffer.end() - opening.len();
                self.buffer.skip_to(brace);
                return Ok(Some(OpenDocument::new(Syntax::Json, JsonScanner::new(brace))));
            }
            let Some(line) = (if undecided { None } else { scan::line_at(&self.buffer, start) }) else {
                self.check_size(self.buffer.end())?;
                self.buffer.read_more()?;
                continue;
            };
            if line.is_empty() {
                return Ok(None);
            } else if let Some(after_dashes) = line.strip_prefix(b"---") {
                if !scan::is_blank(after_dashes) {
                    return Err(ErrorKind::Separator.at(self.buffer.line()));
                }
                after_end_marker = false;
            } else if scan::is_end_marker(line) {
                after_end_marker = true;
            } else if let Some(path) = line.strip_prefix(b"# Source: ")
                && !path.trim_ascii().contains(&b'\r')
            {
                self.helm_source = Some(String::from_utf8_lossy(path.trim_ascii()).into());
            } else if is_helm_registry_message(line) {
                // Helm 4.2 prints these lines on standard output, before the manifests of an OCI chart.
            } else if !after_end_marker && !line.split(|&byte| byte == b'\r').all(scan::is_blank) {
                return Ok(Some(OpenDocument::new(Syntax::Yaml, YamlScanner::new(start))));
            }
            let blank = if line.trim_ascii().is_empty() { &rest[..rest.len() - opening.len()] } else { line };
            self.buffer.skip_to(start + memchr::memrchr(b'\n', blank).map_or(line.len(), |last| last + 1));
        }
    }

    /// Scans on to the next item or the end, or reads more.
    fn advance(&mut self, document: &mut OpenDocument) -> Result<(), ParseError> {
        match document.scanner.scan(&self.buffer) {
            Boundary::Item(_) if self.lists == Lists::KeepWhole => {}
            Boundary::Item(range) => document.items.push_back(range),
            Boundary::End(end) => document.end = Some(end),
            Boundary::NeedsMoreInput => {
                let held_from = document.list.as_ref().and(document.items.back()).map(|item| item.end);
                let held_from = held_from.unwrap_or(self.buffer.start());
                if let Some(first) = self.first_item_of_kubectl_json(document) {
                    document.list = Some(self.open_list(first, ItemType::Unknown));
                } else if self.buffer.end() - held_from <= self.limits.bytes
                    && document.items.len() <= self.limits.nodes
                {
                    self.buffer.read_more()?;
                } else if let (None, Some(first)) = (&document.list, document.items.front()) {
                    let closing: &[u8] = if document.syntax == Syntax::Json { b"]}" } else { b"" };
                    let head = [self.buffer.until(first.start), closing].concat();
                    let head =
                        parse::document(&Text { bytes: head, line: self.buffer.line() }, document.syntax, self.limits)?;
                    if !list::may_begin_list(&head) {
                        return Err(ErrorKind::TooLarge(self.limits.bytes).at(self.buffer.line()));
                    }
                    document.list = Some(self.open_list(first.start, ItemType::of(&head)));
                } else {
                    let gap = self.buffer.since(held_from).iter().take_while(|byte| b", \t\r\n".contains(byte)).count();
                    return Err(ErrorKind::TooLarge(self.limits.bytes).at(self.buffer.line_at(held_from + gap)));
                }
            }
        }
        Ok(())
    }

    /// Where the items start, if the document has grown long and begins as `kubectl get -o json` does. No custom
    /// resource is in the core group, and these items name their own type, so there is no need to hold them back.
    fn first_item_of_kubectl_json(&self, document: &OpenDocument) -> Option<usize> {
        static BEGINNING: LazyLock<Regex> = LazyLock::new(|| {
            let pattern =
                r#"(?-u)\A\{\s*"apiVersion":\s*"v1",\s*("kind":\s*"List",\s*)?"items":\s*\[\s*\{\s*"apiVersion":"#;
            Regex::new(pattern).expect("the pattern is valid")
        });
        let held = self.buffer.since(self.buffer.start());
        let is_long = document.list.is_none() && held.len() > SHORT_LIST_BYTES;
        Some(document.items.front().filter(|_| is_long && BEGINNING.is_match(held))?.start)
    }

    /// The type of the items, if this complete document is a list that is better split than parsed whole.
    fn type_of_long_list(&self, document: &OpenDocument, end: usize) -> Result<Option<ItemType>, ParseError> {
        let Some((first, last)) = document.items.front().zip(document.items.back()) else { return Ok(None) };
        let whole = self.buffer.until(end);
        if whole.len() <= SHORT_LIST_BYTES || (document.syntax == Syntax::Yaml && yaml::items_share_anchors(whole)) {
            return Ok(None);
        }
        let head = self.buffer.copy(self.buffer.start()..first.start);
        let list = self.without_items(&head, &self.buffer.copy(last.end..end), document.syntax)?;
        Ok(list::is_list(&list).then(|| ItemType::of(&list)))
    }

    /// The document without the items between `head` and `tail`.
    fn without_items(&self, head: &Text, tail: &Text, syntax: Syntax) -> Result<Value, ParseError> {
        let bytes = [&head.bytes, tail.bytes.strip_prefix(b",").unwrap_or(&tail.bytes)].concat();
        let last_head_line = head.line + count_lines(&head.bytes);
        let list =
            parse::document(&Text { bytes, line: head.line }, syntax, self.limits).map_err(|error| ParseError {
                line: error
                    .line
                    .map(|line| if line < last_head_line { line } else { line - last_head_line + tail.line }),
                ..error
            })?;
        if list::is_list_cut_short(&list) { Err(ErrorKind::ListCutShort.at(head.line)) } else { Ok(list) }
    }

    fn open_list(&mut self, first_item: usize, item_type: ItemType) -> OpenList {
        OpenList { head: self.buffer.take_to(first_item), item_type: Arc::new(item_type), first_item }
    }

    fn take_item(&mut self, range: Range<usize>, list: &OpenList, syntax: Syntax) -> Result<Piece, ParseError> {
        let gap = self.buffer.until(range.start).trim_ascii();
        let expected: &[u8] = if syntax == Syntax::Json && range.start != list.first_item { b"," } else { b"" };
        if gap != expected {
            let kind = match syntax {
                _ if memmem::find(gap, b"items").is_some() => ErrorKind::RunTogether,
                Syntax::Json => ErrorKind::Json("expected a comma and then an object in `items`".into()),
                Syntax::Yaml => ErrorKind::Yaml("expected a list item".into()),
            };
            return Err(kind.at(self.buffer.line()));
        }
        self.buffer.skip_to(range.start);
        self.check_size(range.end)?;
        Ok(Piece {
            text: self.buffer.take_to(range.end),
            syntax,
            item_of: Some(list.item_type.clone()),
            item_lines: Vec::new(),
            helm_source: self.helm_source.clone(),
        })
    }

    /// Checks that what surrounds the items is a complete list.
    fn close_list(&mut self, list: &OpenList, end: usize, syntax: Syntax) -> Result<(), ParseError> {
        let tail = self.buffer.take_to(end);
        let outer = self.without_items(&list.head, &tail, syntax)?;
        if !list::is_list(&outer) {
            Err(ErrorKind::TooLarge(self.limits.bytes).at(list.head.line))
        } else if list::continues(&outer) {
            Err(ErrorKind::ListContinues.at(list.head.line))
        } else if outer["items"].as_array().is_some_and(|left| !left.is_empty()) {
            Err(ErrorKind::NotAnObject("something else among the `items`").at(list.head.line))
        } else {
            Ok(())
        }
    }

    fn check_size(&self, end: usize) -> Result<(), ParseError> {
        if end - self.buffer.start() > self.limits.bytes {
            return Err(ErrorKind::TooLarge(self.limits.bytes).at(self.buffer.line()));
        }
        Ok(())
    }
}

fn is_helm_registry_message(line: &[u8]) -> bool {
    static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)\A(Pulled: \S+/\S+|Digest: sha256:[0-9a-f]+)\s*\z").expect("the pattern is valid")
    });
    MESSAGE.is_match(line)
}

impl OpenDocument {
    fn new(syntax: Syntax, scanner: impl Scanner + 'static) -> Self {
        Self { syntax, scanner: Box::new(scanner), items: VecDeque::new(), end: None, list: None }
    }
}
