//! CSV and TSV, with any usual delimiter and perhaps a title above the header.

use csv::{Reader, ReaderBuilder, StringRecord};
use fleet_core::text;
use serde_json::Value;

use super::{
    LineCounter,
    rows::{Rows, normalise},
};
use crate::Result;

const DELIMITERS: [u8; 4] = [b',', b'\t', b';', b'|'];
/// How far down the header is looked for.
const TITLE_ROWS: usize = 20;

fn reader(text: &str, delimiter: u8) -> Reader<&[u8]> {
    ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}

struct Header {
    delimiter: u8,
    /// How many rows are above it.
    row: usize,
    cells: StringRecord,
}

/// The row, under any delimiter, that has most of the columns that the jobs need.
fn find_header(text: &str, rows: &Rows) -> Option<Header> {
    let candidates = DELIMITERS.into_iter().flat_map(|delimiter| {
        let records = reader(text, delimiter).into_records().take(TITLE_ROWS).map_while(Result::ok);
        records.enumerate().map(move |(row, cells)| Header { delimiter, row, cells })
    });
    let wanted = |header: &Header| header.cells.iter().filter(|cell| rows.wants(cell)).count();
    candidates.filter(|header| wanted(header) > 0).min_by_key(|header| {
        (std::cmp::Reverse(wanted(header)), header.row, std::cmp::Reverse(header.cells.len()))
    })
}

/// Whether text of no known format is a table. A lone word is a header only on the first line.
pub(super) fn has_header(text: &str, rows: &Rows) -> bool {
    !rows.wants("line")
        && find_header(text, rows).is_some_and(|header| {
            header.row == 0
                || header.cells.len() > 1
                    && header.cells.iter().all(|cell| rows.could_be_column(cell))
        })
}

pub(super) fn read(text: &str, rows: &mut Rows) -> Result<()> {
    let Some(header) = find_header(text, rows) else {
        let first = text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
        return Err(rows.error(
            1,
            format!("{}; the file starts `{}`", rows.missing_column(), text::clip(first, 80)),
        ));
    };
    let names: Vec<String> = header.cells.iter().map(normalise).collect();
    let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let (mut reader, mut record, mut lines) =
        (reader(text, header.delimiter), StringRecord::new(), LineCounter::default());

    for row in 0.. {
        let start = reader.position().byte() as usize;
        if !reader.read_record(&mut record).map_err(|error| rows.error(1, error))? {
            break;
        }
        let raw = text[start..reader.position().byte() as usize].trim_start_matches('\n');
        let line = lines.at(text, raw.as_ptr().addr() - text.as_ptr().addr());
        if row == header.row {
            let twice = names
                .iter()
                .enumerate()
                .find(|(i, name)| !name.is_empty() && names[..*i].contains(name));
            twice.map_or(Ok(()), |(_, name)| {
                Err(rows.error(line, format!("there are two `{name}` columns")))
            })?;
            names
                .iter()
                .filter(|name| !name.is_empty())
                .try_for_each(|name| rows.check_field(line, name))?;
        }
        if row <= header.row
            || record == header.cells
            || record.iter().all(|cell| cell.trim().is_empty())
        {
            continue;
        }
        if !quotes_are_sound(raw, header.delimiter) {
            return Err(rows.error(
                line,
                "a cell that starts with \" must end with one, and have those inside it doubled",
            ));
        }
        let unnamed = |(index, cell): (usize, &str)| {
            !cell.trim().is_empty() && names.get(index).is_none_or(String::is_empty)
        };
        // A template picks its own columns, so one with no name may be a spreadsheet's row numbers.
        let skipped = if rows.has_template() { width } else { 0 };
        if record.len() < width || record.iter().enumerate().skip(skipped).any(unnamed) {
            let (cells, delimiter) =
                (text::count(record.len(), "cell"), char::from(header.delimiter));
            let why = format!(
                "the row has {cells} and the header names {width}; a cell with {delimiter:?} in it needs quotes"
            );
            return Err(rows.error(line, why));
        }
        let cells = names.iter().zip(&record).filter(|(name, _)| !name.is_empty());
        rows.push(line, cells.map(|(name, cell)| (name.clone(), Value::from(cell.trim()))))?;
    }
    Ok(())
}

/// The csv crate forgives a stray quote, by dropping it or by swallowing the rows after it.
fn quotes_are_sound(row: &str, delimiter: u8) -> bool {
    #[derive(PartialEq)]
    enum At {
        Start,
        Plain,
        Quoted,
        Closed,
    }
    let end = row.bytes().try_fold(At::Start, |at, byte| match (at, byte) {
        (At::Start | At::Closed, b'"') => Some(At::Quoted),
        (At::Quoted, b'"') => Some(At::Closed),
        (At::Quoted, _) => Some(At::Quoted),
        (_, byte) if byte == delimiter || byte == b'\n' => Some(At::Start),
        (At::Closed, b' ') => Some(At::Plain),
        (At::Closed, _) => None,
        _ => Some(At::Plain),
    });
    end.is_some_and(|at| at != At::Quoted)
}
