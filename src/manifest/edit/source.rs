//! Positions in a document's text, and replacements of parts of it.

use std::ops::Range;

const BLANKS: [char; 2] = [' ', '\t'];

/// Every position is a byte offset at the start of a character.
#[derive(Clone, Copy)]
pub struct Source<'a>(pub &'a str);

impl<'a> Source<'a> {
    /// Empty if the range is not one of the text.
    pub fn slice(self, range: Range<usize>) -> &'a str {
        self.0.get(range).unwrap_or_default()
    }

    pub fn from(self, at: usize) -> &'a str {
        self.0.get(at..).unwrap_or_default()
    }

    pub fn line_start(self, at: usize) -> usize {
        self.slice(0..at).rfind('\n').map_or(0, |line_break| line_break + 1)
    }

    /// Before the line break.
    pub fn line_end(self, at: usize) -> usize {
        let rest = self.from(at);
        at + rest.split_once('\n').map_or(rest, |(line, _)| line.strip_suffix('\r').unwrap_or(line)).len()
    }

    pub fn end_of_previous_line(self, at: usize) -> usize {
        let before = self.slice(0..self.line_start(at).saturating_sub(1));
        before.strip_suffix('\r').unwrap_or(before).len()
    }

    pub fn column(self, at: usize) -> usize {
        at - self.line_start(at)
    }

    /// The blanks that the line starts with.
    pub fn indentation(self, at: usize) -> &'a str {
        let line = self.from(self.line_start(at));
        &line[..line.len() - line.trim_start_matches(BLANKS).len()]
    }

    pub fn starts_its_line(self, at: usize) -> bool {
        let before = self.slice(0..at).trim_end_matches(BLANKS);
        before.is_empty() || before.ends_with('\n')
    }

    pub fn is_one_line(self, range: Range<usize>) -> bool {
        !self.slice(range).contains('\n')
    }

    /// Where the next token starts, after blanks, line breaks and comments.
    pub fn next_token(self, mut at: usize) -> usize {
        loop {
            let rest = self.from(at);
            at += rest.len() - rest.trim_start_matches([' ', '\t', '\r', '\n']).len();
            if !self.from(at).starts_with('#') {
                return at;
            }
            at = self.line_end(at);
        }
    }

    /// The start of the comment lines that stand directly above a position, in its column. Else the position itself.
    pub fn with_comments_above(self, mut at: usize) -> usize {
        while self.starts_its_line(at) && self.line_start(at) > 0 {
            let above = self.line_start(self.end_of_previous_line(at));
            let first = above + self.indentation(above).len();
            if first - above != self.column(at) || !self.from(first).starts_with('#') {
                break;
            }
            at = first;
        }
        at
    }

    /// The end of the comment that follows a position on its line. Else the position itself.
    pub fn with_comment_after(self, at: usize) -> usize {
        if self.from(at).trim_start_matches(BLANKS).starts_with('#') { self.line_end(at) } else { at }
    }

    /// The end of a position's line, or of the comment lines after it that are indented beyond `column`.
    pub fn with_comments_below(self, at: usize, column: usize) -> usize {
        let mut end = self.line_end(at);
        while let Some(line_break) = self.from(end).find('\n') {
            let next = end + line_break + 1;
            let indent = self.indentation(next).len();
            if indent <= column || !self.from(next + indent).starts_with('#') {
                break;
            }
            end = self.line_end(next);
        }
        end
    }
}

/// Flow text that started on a line with the indentation `from`, for one with `to`. Either may have tabs.
pub fn reindented_flow(text: &str, from: &str, to: &str) -> String {
    let mut lines = text.split_inclusive('\n');
    let first = lines.next().unwrap_or_default().to_owned();
    lines.fold(first, |result, line| match line.trim() {
        "" => result + line,
        _ => result + to + line.strip_prefix(from).unwrap_or(line),
    })
}

/// Text that started in column `from`, for starting in column `to`. Its first line has no indentation.
pub fn reindented(text: &str, from: usize, to: usize) -> String {
    let mut lines = text.split_inclusive('\n');
    let mut result = lines.next().unwrap_or_default().to_owned();
    for line in lines {
        let indent = line.len() - line.trim_start_matches(' ').len();
        if !line.trim_end_matches(['\r', '\n']).is_empty() {
            result += &" ".repeat((indent + to).saturating_sub(from));
        }
        result += &line[indent..];
    }
    result
}

#[derive(Default)]
pub struct Splices(Vec<(Range<usize>, String)>);

impl Splices {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn replace(&mut self, range: Range<usize>, text: impl Into<String>) {
        self.0.push((range, text.into()));
    }

    /// Texts that are inserted at one position stand in the order of the calls.
    pub fn insert(&mut self, at: usize, text: impl Into<String>) {
        self.replace(at..at, text);
    }

    pub fn delete(&mut self, range: Range<usize>) {
        self.replace(range, "");
    }

    /// None if two of them overlap.
    pub fn apply(mut self, text: &str) -> Option<String> {
        self.0.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut result, mut position) = (String::with_capacity(text.len()), 0);
        for (range, new) in self.0 {
            result.extend([text.get(position..range.start)?, &new]);
            position = range.end;
        }
        Some(result + text.get(position..)?)
    }
}
