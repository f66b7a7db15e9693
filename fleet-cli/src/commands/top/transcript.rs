//! The end of a job's output, as rows that fit a pane.

use std::collections::VecDeque;

use console::measure_text_width;
use fleet::{Event, internal::text};
use ratatui::{style::Style, text::Line};

use crate::output::{aside, safe};

const MOST_LINES: usize = 2000;
const LONGEST_LINE: usize = 8 << 10;

#[derive(Default)]
pub(super) struct Transcript {
    lines: VecDeque<(String, Style)>,
    /// Whether the last line is the agent's, and may go on.
    open: bool,
    /// How many rows back from the end the pane stops.
    pub(super) scroll: usize,
}

impl Transcript {
    pub(super) fn push(&mut self, event: &Event) {
        if let Event::Text { text } = event {
            safe(text)
                .replace('\t', "    ")
                .split_inclusive('\n')
                .for_each(|piece| self.say(piece));
        } else if let Some(line) = aside(event) {
            self.lines.push_back((line, Style::new().dim()));
            self.open = false;
        }
        self.lines.drain(..self.lines.len().saturating_sub(MOST_LINES));
    }

    fn say(&mut self, piece: &str) {
        let start = self.lines.pop_back_if(|_| self.open).unwrap_or_default().0;
        let line = start + piece.trim_end_matches('\n');
        self.lines.push_back((text::tail(&line, LONGEST_LINE).to_owned(), Style::new()));
        self.open = !piece.ends_with('\n');
    }

    /// The rows to show, top first. It also keeps `scroll` from going past the start.
    pub(super) fn rows(&mut self, width: usize, height: usize) -> Vec<Line<'_>> {
        let from_end = self.lines.iter().rev().flat_map(|(line, style)| {
            wrap(line, width).into_iter().rev().map(|row| Line::styled(row, *style))
        });
        let mut rows: Vec<_> = from_end.take(self.scroll.saturating_add(height)).collect();
        self.scroll = rows.len().saturating_sub(height);
        rows.drain(self.scroll..).rev().collect()
    }
}

/// Breaks `line` after spaces, or anywhere in a word that is wider than a row.
fn wrap(line: &str, width: usize) -> Vec<&str> {
    let mut rows = Vec::new();
    let mut start = 0;
    let mut filled = 0;
    for (at, c) in line.char_indices() {
        let wide = if c.is_ascii() { 1 } else { measure_text_width(c.encode_utf8(&mut [0; 4])) };
        if filled + wide > width && at > start && c != ' ' {
            let end = line[start..at].rfind(' ').map_or(at, |space| start + space + 1);
            rows.push(&line[start..end]);
            start = end;
            filled = measure_text_width(&line[end..at]);
        }
        filled += wide;
    }
    rows.push(&line[start..]);
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_break_at_spaces_and_count_columns() {
        assert_eq!(wrap("one two three", 7), ["one two ", "three"]);
        assert_eq!(wrap("abcdefg", 3), ["abc", "def", "g"]);
        assert_eq!(wrap("日本語です", 5), ["日本", "語で", "す"]);
        assert_eq!(wrap("ab", 0), ["a", "b"]);
    }
}
