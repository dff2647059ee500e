//! Cuts a file into pieces that can be parsed apart: documents, and the items of long lists.
//!
//! kubectl writes `items` before `kind`, and a custom resource may have `items` of its own. So items are held back
//! until their document ends, or grows larger than any one object may be.

use std::collections::VecDeque;
use std::io::Read;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use memchr::memmem;
use regex::bytes::Regex;

use super::error::{Cause, Fault};
use super::limits::Limits;
use super::parse::{self, Syntax};
use super::scan::{self, Found, JsonScanner, Scanner, YamlScanner};
use super::unpack::{self, ItemType};
use super::window::{Text, Window, count_lines};
use crate::json::Value;

/// A list up to this size is parsed whole, which copes with any layout.
const SHORT_LIST_BYTES: usize = 512 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Debug)]
pub struct Piece {
    pub text: Text,
    pub syntax: Syntax,
    /// Set for an item that was cut from a list. In YAML, its text starts with the dash.
    pub item_of: Option<Arc<ItemType>>,
    pub helm_source: Option<Arc<str>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Lists {
    Cut,
    KeepWhole,
}

pub struct Cutter<'a> {
    window: Window<'a>,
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

impl<'a> Cutter<'a> {
    pub fn new(reader: Box<dyn Read + 'a>, limits: Limits, lists: Lists) -> Self {
        Self { window: Window::new(reader), limits, lists, document: None, helm_source: None }
    }

    pub fn next_piece(&mut self) -> Result<Option<Piece>, Fault> {
        loop {
            let Some(mut document) =
                self.document.take().map_or_else(|| self.open_document(), |open| Ok(Some(open)))?
            else {
                return Ok(None);
            };
            if let Some(list) = &document.list {
                // The last item waits for the end of the list, so that a dump that is cut short is called that.
                if document.items.len() > usize::from(document.end.is_none()) {
                    let range = document.items.pop_front().expect("there is an item");
                    let item = self.take_item(range, list, document.syntax)?;
                    if let Some(end) = document.end.filter(|_| document.items.is_empty()) {
                        self.close_list(list, end, document.syntax)?;
                    } else {
                        self.document = Some(document);
                    }
                    return Ok(Some(item));
                }
            } else if let Some(end) = document.end {
                let Some(item_type) = self.type_of_long_list(&document, end)? else {
                    self.check_size(end)?;
                    return Ok(Some(Piece {
                        text: self.window.take_to(end),
                        syntax: document.syntax,
                        item_of: None,
                        helm_source: self.helm_source.clone(),
                    }));
                };
                document.list = Some(self.open_list(document.items[0].start, item_type));
            }
            if document.end.is_none() {
                self.advance(&mut document)?;
            }
            self.document = Some(document);
        }
    }

    /// Skips separators, comments and blank lines, and tells the syntax of what follows.
    fn open_document(&mut self) -> Result<Option<OpenDocument>, Fault> {
        let mut after_end_marker = false;
        loop {
            let start = self.window.start();
            let rest = self.window.since(start);
            if rest.starts_with(BYTE_ORDER_MARK) {
                self.window.skip_to(start + BYTE_ORDER_MARK.len());
                continue;
            }
            // Compact JSON may be one endless line, so it is recognised before any line is asked for.
            let opening = rest.trim_ascii_start();
            let after_brace = opening.strip_prefix(b"{").map(|inside| inside.trim_ascii_start().first());
            let undecided = after_brace == Some(None) && !self.window.is_exhausted();
            if matches!(after_brace, Some(Some(b'"') | None)) && !undecided && !after_end_marker {
                let brace = self.window.end() - opening.len();
                self.window.skip_to(brace);
                return Ok(Some(OpenDocument::new(Syntax::Json, JsonScanner::new(brace))));
            }
            let Some(line) = scan::line_at(&self.window, start).filter(|_| !undecided) else {
                self.check_size(self.window.end())?;
                self.window.read_more()?;
                continue;
            };
            if line.is_empty() {
                return Ok(None);
            } else if let Some(after_dashes) = line.strip_prefix(b"---") {
                if !scan::is_blank(after_dashes) {
                    return Err(Cause::Separator.at(self.window.line()));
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
            self.window.skip_to(start + memchr::memrchr(b'\n', blank).map_or(line.len(), |last| last + 1));
        }
    }

    /// Scans on to the next item or the end, or reads more.
    fn advance(&mut self, document: &mut OpenDocument) -> Result<(), Fault> {
        match document.scanner.scan(&self.window) {
            Found::Item(_) if self.lists == Lists::KeepWhole => {}
            Found::Item(range) => document.items.push_back(range),
            Found::End(end) => document.end = Some(end),
            Found::Nothing => {
                let held_from = document.list.as_ref().and(document.items.back()).map(|item| item.end);
                let held_from = held_from.unwrap_or(self.window.start());
                if self.window.end() - held_from <= self.limits.bytes && document.items.len() <= self.limits.nodes {
                    self.window.read_more()?;
                } else if let (None, Some(first)) = (&document.list, document.items.front()) {
                    let closing: &[u8] = if document.syntax == Syntax::Json { b"]}" } else { b"" };
                    let head = [self.window.until(first.start), closing].concat();
                    let head =
                        parse::document(&Text { bytes: head, line: self.window.line() }, document.syntax, self.limits)?;
                    if !unpack::may_begin_list(&head) {
                        return Err(Cause::TooLarge(self.limits.bytes).at(self.window.line()));
                    }
                    document.list = Some(self.open_list(first.start, ItemType::of(&head)));
                } else {
                    let gap = self.window.since(held_from).iter().take_while(|byte| b", \t\r\n".contains(byte)).count();
                    return Err(Cause::TooLarge(self.limits.bytes).at(self.window.line_at(held_from + gap)));
                }
            }
        }
        Ok(())
    }

    /// The type of the items, if this complete document is a list that is better cut than parsed whole.
    fn type_of_long_list(&self, document: &OpenDocument, end: usize) -> Result<Option<ItemType>, Fault> {
        let Some((first, last)) = document.items.front().zip(document.items.back()) else { return Ok(None) };
        let whole = self.window.until(end);
        if whole.len() <= SHORT_LIST_BYTES || document.syntax == Syntax::Yaml && parse::shares_anchors(whole) {
            return Ok(None);
        }
        let head = self.window.copy(self.window.start()..first.start);
        let shell = self.shell(&head, &self.window.copy(last.end..end), document.syntax)?;
        Ok(unpack::is_list(&shell).then(|| ItemType::of(&shell)))
    }

    /// The document without the items between `head` and `tail`.
    fn shell(&self, head: &Text, tail: &Text, syntax: Syntax) -> Result<Value, Fault> {
        let bytes = [&head.bytes, tail.bytes.strip_prefix(b",").unwrap_or(&tail.bytes)].concat();
        let seam = head.line + count_lines(&head.bytes);
        let shell = parse::document(&Text { bytes, line: head.line }, syntax, self.limits).map_err(|fault| Fault {
            line: fault.line.map(|line| if line < seam { line } else { line - seam + tail.line }),
            ..fault
        })?;
        if unpack::is_list_cut_short(&shell) { Err(Cause::ListCutShort.at(head.line)) } else { Ok(shell) }
    }

    fn open_list(&mut self, first_item: usize, item_type: ItemType) -> OpenList {
        OpenList { head: self.window.take_to(first_item), item_type: Arc::new(item_type), first_item }
    }

    fn take_item(&mut self, range: Range<usize>, list: &OpenList, syntax: Syntax) -> Result<Piece, Fault> {
        let gap = self.window.until(range.start).trim_ascii();
        let expected: &[u8] = if syntax == Syntax::Json && range.start != list.first_item { b"," } else { b"" };
        if gap != expected {
            let cause = match syntax {
                _ if memmem::find(gap, b"items").is_some() => Cause::RunTogether,
                Syntax::Json => Cause::Json("expected a comma and then an object in `items`".into()),
                Syntax::Yaml => Cause::Yaml("expected a list item".into()),
            };
            return Err(cause.at(self.window.line()));
        }
        self.window.skip_to(range.start);
        self.check_size(range.end)?;
        Ok(Piece {
            text: self.window.take_to(range.end),
            syntax,
            item_of: Some(list.item_type.clone()),
            helm_source: self.helm_source.clone(),
        })
    }

    /// Checks that what surrounds the items is a complete list.
    fn close_list(&mut self, list: &OpenList, end: usize, syntax: Syntax) -> Result<(), Fault> {
        let tail = self.window.take_to(end);
        let shell = self.shell(&list.head, &tail, syntax)?;
        if !unpack::is_list(&shell) {
            Err(Cause::TooLarge(self.limits.bytes).at(list.head.line))
        } else if shell["items"].as_array().is_some_and(|left| !left.is_empty()) {
            Err(Cause::NotAnObject("something else among the `items`").at(list.head.line))
        } else {
            Ok(())
        }
    }

    fn check_size(&self, end: usize) -> Result<(), Fault> {
        if end - self.window.start() > self.limits.bytes {
            return Err(Cause::TooLarge(self.limits.bytes).at(self.window.line()));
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
