//! The part of a file that has been read and not yet handed on. Positions count from the start of the file.

use std::io::{self, Read};
use std::ops::Range;

const CHUNK_BYTES: usize = 256 << 10;

/// A part of the input, and the line on which it starts.
#[derive(Debug)]
pub struct Text {
    pub bytes: Vec<u8>,
    pub line: usize,
}

pub struct ReadBuffer<'a> {
    reader: Box<dyn Read + 'a>,
    bytes: Vec<u8>,
    bytes_start: usize,
    start: usize,
    line: usize,
    exhausted: bool,
}

impl<'a> ReadBuffer<'a> {
    pub fn new(reader: Box<dyn Read + 'a>) -> Self {
        Self { reader, bytes: Vec::new(), bytes_start: 0, start: 0, line: 1, exhausted: false }
    }

    pub fn start(&self) -> usize {
        self.start
    }

    pub fn end(&self) -> usize {
        self.bytes_start + self.bytes.len()
    }

    /// The line of [`Self::start`].
    pub fn line(&self) -> usize {
        self.line
    }

    pub fn line_at(&self, position: usize) -> usize {
        self.line + count_lines(self.until(position))
    }

    /// Whether [`Self::end`] is the end of the file.
    pub fn is_exhausted(&self) -> bool {
        self.exhausted
    }

    pub fn since(&self, position: usize) -> &[u8] {
        &self.bytes[position - self.bytes_start..]
    }

    pub fn until(&self, position: usize) -> &[u8] {
        &self.since(self.start)[..position - self.start]
    }

    pub fn copy(&self, range: Range<usize>) -> Text {
        Text { bytes: self.since(range.start)[..range.len()].to_vec(), line: self.line_at(range.start) }
    }

    pub fn read_more(&mut self) -> io::Result<()> {
        self.bytes.drain(..self.start - self.bytes_start);
        self.bytes_start = self.start;
        // Gives back the room that a large document needed.
        self.bytes.shrink_to(4 * self.bytes.len().max(CHUNK_BYTES));
        // An unfinished line or string is scanned again after each read, so reads grow with it.
        let wanted = CHUNK_BYTES.max(self.bytes.len() / 8);
        self.exhausted = self.reader.by_ref().take(wanted as u64).read_to_end(&mut self.bytes)? < wanted;
        Ok(())
    }

    pub fn skip_to(&mut self, position: usize) {
        self.line = self.line_at(position);
        self.start = position;
    }

    pub fn take_to(&mut self, position: usize) -> Text {
        let text = self.copy(self.start..position);
        self.skip_to(position);
        text
    }
}

pub fn count_lines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}
