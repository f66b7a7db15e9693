//! Markdown checklists. A job is an unticked item, with all that is nested under it.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{LineCounter, Rows};
use crate::{Hint, Problem, Result};

/// Whether some line is an item of a checklist, or is meant as one.
pub(super) fn has_checkbox(text: &str) -> bool {
    text.lines().any(|line| checkbox(line).is_some_and(|found| found.has_bullet))
}

/// Whether text is a document, whose rules, fences and headings must not become jobs.
pub(super) fn is_likely(text: &str) -> bool {
    let is_markup = |line: &str| line.starts_with("```") || line.trim_end() == "---";
    let is_heading = |line: &str| line.starts_with("# ") || line.starts_with("## ");
    let is_item = |line: &str| ["- ", "* ", "1. "].iter().any(|bullet| line.starts_with(bullet));
    text.lines().any(is_markup) || (text.lines().any(is_heading) && text.lines().any(is_item))
}

pub(super) fn read(text: &str, rows: &mut Rows) -> Result<()> {
    let checklist = Checklist::parse(text);
    if let Some(line) = checklist.stray_checkbox(text) {
        let why = "this looks like a task, and Markdown does not take it for one; write `- [ ] Task`, with a blank line after any HTML";
        return Err(rows.error(line, why));
    }
    if checklist.checkboxes.is_empty() {
        let why = Problem::new("this Markdown has no checklist; write each task as `- [ ] Task`");
        return Err(rows.error(1, why.hinting(Hint::Lines)));
    }
    let mut lines = LineCounter::default();
    for task in checklist.tasks {
        let line = lines.at(text, task.start);
        let prompt = task_text(text, task);
        // An empty item is a place for the next task.
        if !prompt.is_empty() {
            rows.push_line(line, &prompt)?;
        }
    }
    Ok(())
}

/// Where the parts of a checklist are in its text, each in order.
#[derive(Default)]
struct Checklist {
    /// From each job's `[` to the end of what is nested under it.
    tasks: Vec<Range<usize>>,
    /// The `[` of every item, ticked or not.
    checkboxes: Vec<usize>,
    /// Code and comments, in which a checklist is only an example.
    examples: Vec<Range<usize>>,
}

impl Checklist {
    fn parse(text: &str) -> Self {
        let mut checklist = Self::default();
        let mut item_ends = Vec::new();
        for (event, range) in Parser::new_ext(text, Options::ENABLE_TASKLISTS).into_offset_iter() {
            match event {
                Event::Start(Tag::Item) => item_ends.push(range.end),
                Event::End(TagEnd::Item) => drop(item_ends.pop()),
                Event::Start(Tag::CodeBlock(_)) => checklist.examples.push(range),
                Event::Start(Tag::HtmlBlock)
                    if text[range.clone()].trim_start().starts_with("<!--") =>
                {
                    checklist.examples.push(range)
                }
                Event::TaskListMarker(ticked) => {
                    let start = range.start + text[range].find('[').unwrap_or(0);
                    checklist.checkboxes.push(start);
                    if !ticked && !covers(&checklist.tasks, start) {
                        checklist.tasks.extend(item_ends.last().map(|&end| start..end));
                    }
                }
                _ => {}
            }
        }
        checklist
    }

    /// The first line with an empty checkbox that would be lost, or be joined to the task above it.
    fn stray_checkbox(&self, text: &str) -> Option<usize> {
        for (number, line) in (1..).zip(text.lines()) {
            let Some(found) = checkbox(line).filter(|found| found.is_open_task) else { continue };
            let at = line.as_ptr().addr() - text.as_ptr().addr() + found.column;
            let is_detail = line.starts_with([' ', '\t']) && covers(&self.tasks, at);
            let is_item = self.checkboxes.binary_search(&at).is_ok();
            if !is_item && !is_detail && !covers(&self.examples, at) {
                return Some(number);
            }
        }
        None
    }
}

/// Whether `at` is in one of `ranges`, which are in order and apart.
fn covers(ranges: &[Range<usize>], at: usize) -> bool {
    let next = ranges.partition_point(|range| range.end <= at);
    ranges.get(next).is_some_and(|range| range.contains(&at))
}

/// What a person would see as a checkbox at the start of a line, however it is spaced.
struct Checkbox {
    column: usize,
    has_bullet: bool,
    /// Whether it is unticked, and has words after it.
    is_open_task: bool,
}

fn checkbox(line: &str) -> Option<Checkbox> {
    let is_bullet = |c: char| "-*+•–.)".contains(c);
    let rest = visible_start(line).trim_start_matches(|c: char| {
        is_bullet(c) || c.is_whitespace() || c.is_ascii_digit() || c == '>'
    });
    let (mark, words) = rest.strip_prefix('[')?.split_once(']')?;
    if !matches!(mark.trim(), "" | "x" | "X") || words.starts_with('(') {
        return None;
    }
    let column = line.len() - rest.len();
    Some(Checkbox {
        column,
        has_bullet: line[..column].contains(is_bullet),
        is_open_task: mark.trim().is_empty() && !words.trim().is_empty(),
    })
}

/// `line` without the colour codes and invisible marks that copying or joining files leaves before it.
fn visible_start(mut line: &str) -> &str {
    loop {
        line = line.trim_start_matches(['\u{feff}', '\u{200b}', '\u{200e}', '\u{200f}']);
        let colour = line.strip_prefix("\u{1b}[").and_then(|code| code.split_once('m'));
        let Some((_, rest)) = colour else { return line };
        line = rest;
    }
}

/// A task as it was typed, without its checkbox and the margin that its item has.
fn task_text(text: &str, task: Range<usize>) -> String {
    let before = text[..task.start].rsplit('\n').next().unwrap_or_default();
    let margin = before.chars().fold(0, next_column);
    let is_quoted = before.contains('>');
    let mut lines = text[task.start + "[ ]".len()..task.end].lines();
    let mut prompt = lines.next().unwrap_or_default().to_owned();
    for mut line in lines {
        let mut column = 0;
        while let Some(c) = line.chars().next()
            && column < margin
            && (c == ' ' || c == '\t' || (c == '>' && is_quoted))
        {
            column = next_column(column, c);
            line = &line[1..];
        }
        prompt.push('\n');
        prompt.push_str(line);
    }
    prompt.trim().to_owned()
}

/// Markdown has a tab stop at every fourth column.
fn next_column(column: usize, c: char) -> usize {
    if c == '\t' { (column + 1).next_multiple_of(4) } else { column + 1 }
}
