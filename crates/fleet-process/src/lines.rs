//! Splits a stream of bytes into lines, in bounded memory.

use std::ops::Range;

/// How much is asked of a pipe in one read. It starts small, as most children say little.
const FIRST_READ: usize = 1 << 10;
const LARGEST_READ: usize = 64 << 10;

/// A buffer that is filled in arbitrary pieces and emptied a line at a time.
#[derive(Debug)]
pub struct Lines {
    buffer: Vec<u8>,
    /// Where the first line not yet taken begins.
    start: usize,
    /// How far the buffer is known to hold no line end.
    scanned: usize,
    limit: usize,
    keeps_blanks: bool,
    skipping: bool,
    ended: bool,
}

/// What [`Lines::advance`] found.
#[derive(Debug, PartialEq, Eq)]
pub enum Split {
    /// A line, without its ending, to be read with [`Lines::get`].
    Line(Range<usize>),
    /// A line over the limit, which is being dropped.
    Oversized,
}

impl Lines {
    /// A splitter that drops lines longer than `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self {
            buffer: Vec::new(),
            start: 0,
            scanned: 0,
            limit,
            keeps_blanks: false,
            skipping: false,
            ended: false,
        }
    }

    /// Gives empty lines too, for a format in which they mean something.
    pub fn keep_blanks(&mut self) {
        self.keeps_blanks = true;
    }

    /// The buffer to append to, with room made.
    pub fn space(&mut self) -> &mut Vec<u8> {
        let was_full = self.buffer.len() == self.buffer.capacity();
        let wanted = self.buffer.capacity() * if was_full { 2 } else { 1 };
        self.buffer.drain(..self.start);
        self.scanned -= self.start;
        self.start = 0;
        if self.buffer.len() < LARGEST_READ {
            self.buffer.shrink_to(4 * LARGEST_READ);
        }
        if was_full || self.buffer.capacity() == self.buffer.len() {
            self.buffer.reserve(wanted.clamp(FIRST_READ, LARGEST_READ));
        }
        &mut self.buffer
    }

    /// Marks the end of the stream, which also ends its last line.
    pub fn end(&mut self) {
        self.ended = true;
    }

    /// Takes the next line that is complete and, unless those are kept, not empty.
    pub fn advance(&mut self) -> Option<Split> {
        loop {
            let line_end = memchr::memchr(b'\n', &self.buffer[self.scanned..]);
            let end = line_end.map_or(self.buffer.len(), |offset| self.scanned + offset);
            let line = self.start..end;
            self.scanned = end + usize::from(line_end.is_some());
            let oversized = !self.skipping && line.len() > self.limit;
            if line_end.is_none() && !self.ended && !self.skipping && !oversized {
                return None;
            }
            self.start = self.scanned;
            let dropped = self.skipping || oversized;
            self.skipping = dropped && line_end.is_none();
            let length = self.buffer[line.clone()].trim_ascii_end().len();
            if oversized {
                return Some(Split::Oversized);
            } else if !dropped && (length > 0 || self.keeps_blanks && line_end.is_some()) {
                return Some(Split::Line(line.start..line.start + length));
            } else if line_end.is_none() {
                return None;
            }
        }
    }

    /// The bytes of a line. They are good until the next call of [`space`](Self::space).
    pub fn get(&self, line: Range<usize>) -> &[u8] {
        &self.buffer[line]
    }

    /// Takes all that is buffered as text, but for a character that is still arriving.
    pub(crate) fn take_text(&mut self) -> String {
        let bytes = &self.buffer[self.start..];
        let last = &bytes[bytes.len().saturating_sub(3)..];
        let unfinished = match last.utf8_chunks().last() {
            Some(chunk) if !self.ended => match std::str::from_utf8(chunk.invalid()) {
                Err(error) if error.error_len().is_none() => chunk.invalid().len(),
                _ => 0,
            },
            _ => 0,
        };
        let text = String::from_utf8_lossy(&bytes[..bytes.len() - unfinished]).into_owned();
        self.start = self.buffer.len() - unfinished;
        self.scanned = self.start;
        text
    }
}
