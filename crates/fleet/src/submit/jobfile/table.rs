//! CSV and TSV, with any usual delimiter and perhaps a title above the header.

use std::{cmp::Reverse, collections::HashSet};

use csv::{Reader, ReaderBuilder, StringRecord};
use fleet_core::text;

use super::{LineCounter, Rows, TITLE_LINES, value::Value};
use crate::submit::names::normalise;
use crate::{Problem, Result};

const DELIMITERS: [u8; 4] = *b",\t;|";
/// For a table of one column, in which a spreadsheet may leave commas unquoted. No text has it.
const NO_DELIMITER: u8 = 0;

fn reader(text: &str, delimiter: u8) -> Reader<&[u8]> {
    ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}

/// A row that is, or may be, the header.
struct Header {
    delimiter: u8,
    /// The byte at which it starts, perhaps after empty lines.
    offset: usize,
    cells: StringRecord,
    /// The name of each column, as far as the last that has one.
    names: Vec<String>,
}

impl Header {
    /// The rows at the top of `text`, under each delimiter.
    fn candidates(text: &str) -> impl Iterator<Item = Self> {
        /// A longer row holds prompts.
        const LONGEST: usize = 100_000;
        DELIMITERS.into_iter().flat_map(|delimiter| {
            let top = reader(text, delimiter).into_records().take(TITLE_LINES);
            let top = top.map_while(Result::ok);
            let short = top.filter(|cells| cells.as_slice().len() + cells.len() < LONGEST);
            short.map(move |cells| Self::new(cells, delimiter))
        })
    }

    fn new(cells: StringRecord, delimiter: u8) -> Self {
        let mut names: Vec<String> = cells.iter().map(normalise).collect();
        while names.pop_if(|name| name.is_empty()).is_some() {}
        Self {
            delimiter: if cells.len() == 1 { NO_DELIMITER } else { delimiter },
            offset: cells.position().map_or(0, |position| position.byte() as usize),
            cells,
            names,
        }
    }

    /// The row that has most of the columns that the jobs need, and then of those that they can use.
    fn find(text: &str, rows: &Rows) -> Option<Self> {
        let wanted = |header: &Self| header.count(|name| rows.wants(name));
        Self::candidates(text).filter(|header| wanted(header) > 0).min_by_key(|header| {
            let useful = (wanted(header), header.count(|name| rows.reads(name)));
            (Reverse(useful), header.offset, Reverse(header.cells.len()))
        })
    }

    fn count(&self, counts: impl Fn(&str) -> bool) -> usize {
        self.named().filter(|name| counts(name)).collect::<HashSet<_>>().len()
    }

    fn named(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str).filter(|name| !name.is_empty())
    }

    fn check(&self, rows: &Rows) -> Result<(), Problem> {
        let mut seen = HashSet::new();
        self.named().try_for_each(|name| {
            if rows.reads(name) && !seen.insert(name) {
                Err(format!("there are two `{name}` columns").into())
            } else {
                rows.check_field(name)
            }
        })
    }

    /// Refuses a row whose cells may not be under the names that were meant for them.
    fn check_row(&self, row: &StringRecord, raw: &str, rows: &Rows) -> Result<(), String> {
        if !quotes_are_sound(raw, self.delimiter) {
            let why =
                "a cell that starts with \" must end with one, and have those inside it doubled";
            return Err(why.into());
        }
        let width = self.names.len();
        let unnamed = |(index, cell): (usize, &str)| {
            !cell.trim().is_empty() && self.names.get(index).is_none_or(String::is_empty)
        };
        // A first column with no name holds row numbers, and a template picks its own columns.
        let skipped = if rows.has_template() { width } else { 1 };
        let advice = if row.len() < width {
            "give it every cell, and put quotes round one with a line break in it".to_owned()
        } else if row.iter().enumerate().skip(skipped).any(unnamed) {
            format!("a cell with {:?} in it needs quotes", char::from(self.delimiter))
        } else {
            return Ok(());
        };
        let cells = text::count(row.len(), "cell");
        let named = self.named().count();
        Err(format!("the row has {cells} and the header names {named}; {advice}"))
    }
}

/// Whether text of no known format is meant as a table, even if its header is wrong.
pub(super) fn is_likely(text: &str, rows: &Rows) -> bool {
    let is_word = |name: &str| name.len() < 30 && name.split('_').count() <= 2;
    let is_header = |row: Header| {
        // A lone word is a header only on the first line.
        let fits = row.offset == 0 || row.names.len() > 1 && row.check(rows).is_ok();
        let has_id = row.offset == 0 && row.names.len() > 1 && row.count(|name| name == "id") > 0;
        fits && row.count(|name| rows.wants(name)) > 0 || has_id && row.named().all(is_word)
    };
    !rows.wants("line") && Header::candidates(text).any(is_header)
}

pub(super) fn read(text: &str, rows: &mut Rows) -> Result<()> {
    let Some(header) = Header::find(text, rows) else {
        let Some(first) = text.lines().map(str::trim).find(|line| !line.is_empty()) else {
            return Ok(());
        };
        return Err(rows.error(1, rows.missing_column(&text::clip(first, 80))));
    };
    let table = &text[header.offset..];
    let mut reader = reader(table, header.delimiter);
    let mut row = StringRecord::new();
    let mut lines = LineCounter::default();
    loop {
        let start = reader.position().byte() as usize;
        if !reader.read_record(&mut row).map_err(|error| rows.error(1, error.to_string()))? {
            return Ok(());
        }
        let raw = table[start..reader.position().byte() as usize].trim_start_matches('\n');
        let line = lines.at(text, raw.as_ptr().addr() - text.as_ptr().addr());
        // The header comes again where files were joined.
        if start == 0 || row == header.cells {
            header.check(rows).map_err(|why| rows.error(line, why))?;
        } else if row.iter().any(|cell| !cell.trim().is_empty()) {
            header.check_row(&row, raw, rows).map_err(|why| rows.error(line, why))?;
            let cells = header.names.iter().zip(&row).filter(|(name, _)| !name.is_empty());
            rows.push(line, cells.map(|(name, cell)| (name, Value::Text(cell.trim().into()))))?;
        }
    }
}

/// The csv crate forgives a stray quote, by dropping it or by swallowing the rows after it.
fn quotes_are_sound(row: &str, delimiter: u8) -> bool {
    #[derive(PartialEq)]
    enum At {
        Start,
        Plain,
        Quoted,
        Closed,
        Padding,
    }
    let end = row.bytes().try_fold(At::Start, |at, byte| match (at, byte) {
        (At::Start | At::Closed, b'"') => Some(At::Quoted),
        (At::Quoted, b'"') => Some(At::Closed),
        (At::Quoted, _) => Some(At::Quoted),
        (_, byte) if byte == delimiter || byte == b'\n' => Some(At::Start),
        (At::Closed | At::Padding, b' ') => Some(At::Padding),
        (At::Closed | At::Padding, _) => None,
        _ => Some(At::Plain),
    });
    end.is_some_and(|at| at != At::Quoted)
}
