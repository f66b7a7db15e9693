//! Writes a batch's outcomes, as JSON Lines, as a JSON array or as a table.

use std::{
    borrow::Cow,
    fs::{File, TryLockError},
    io::Write,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use fleet::{
    Batch, Format,
    internal::{input_names, is_foreign, is_workbook},
};
use serde::Serialize;
use serde_json::Value;

use super::{Stdout, array::JsonArray, to_json};
use crate::exit::usage;

/// Each column, and where it is in an outcome's JSON.
const COLUMNS: [(&str, &str); 23] = [
    ("id", "id"),
    ("status", "status"),
    ("text", "text"),
    ("data", "data"),
    ("error", "error/kind"),
    ("message", "error/message"),
    ("retry_at", "error/retry_at"),
    ("line", "line"),
    ("job", "job"),
    ("account", "account"),
    ("model", "model"),
    ("input", "usage/input"),
    ("output", "usage/output"),
    ("cache_read", "usage/cache_read"),
    ("cache_write", "usage/cache_write"),
    ("usd", "cost/usd"),
    ("billed", "cost/billed"),
    ("changed", "changed"),
    ("branch", "branch"),
    ("notes", "notes"),
    ("finished_at", "finished_at"),
    ("duration_ms", "duration_ms"),
    ("carried_over", "carried_over"),
];

/// Rows need not have the same fields, and a column for each could make a table of any width.
const MOST_INPUTS: usize = 200;

/// Where outcomes go. Each is written out before the next is asked for.
pub struct OutcomeWriter(Target);

enum Target {
    Stdout(Stdout),
    File { path: PathBuf, file: File, layout: Layout },
}

enum Layout {
    JsonLines,
    /// The array is there once the batch has begun.
    JsonArray(Option<JsonArray>),
    Table {
        delimiter: u8,
        extra: Vec<&'static str>,
        /// The names of the rows' values. Their columns come last, so that no other moves.
        inputs: Vec<String>,
    },
}

impl OutcomeWriter {
    /// Makes sure that `path` can be written, and leaves what is in it. No path means stdout.
    /// A table gets a column for each `extra` field of the outcomes.
    pub fn open(path: Option<&Path>, extra: &[&'static str]) -> Result<Self> {
        let Some(path) = path else { return Ok(Self(Target::Stdout(Stdout::default()))) };
        let layout = Layout::of(path, extra)?;
        // An array is written over its own end.
        let appends = !matches!(layout, Layout::JsonArray(_));
        let file =
            File::options().write(true).append(appends).create(true).truncate(false).open(path);
        let file =
            file.map_err(|error| usage(format!("cannot write {}: {error}", path.display())))?;
        Ok(Self(Target::File { path: path.to_owned(), file, layout }))
    }

    /// Gives a table a column for each of the values that `batch`'s prompts were made from.
    pub fn add_inputs(&mut self, batch: &Batch) {
        if let Target::File { layout: Layout::Table { inputs, .. }, .. } = &mut self.0 {
            *inputs = input_names(batch, MOST_INPUTS);
        }
    }

    /// Empties the file, now that the batch has started and will give all its outcomes again.
    pub fn begin(&mut self) -> Result<()> {
        let Target::File { path, file, layout } = &mut self.0 else { return Ok(()) };
        let mut begin = || {
            if file.metadata()?.is_file() {
                *file = take_over(path, file)?;
            }
            layout.begin(file)
        };
        begin().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Writes an outcome, or anything that has an outcome's fields.
    pub fn write(&mut self, outcome: &impl Serialize) -> Result<()> {
        match &mut self.0 {
            Target::Stdout(stdout) => stdout.json(outcome),
            Target::File { path, file, layout } => layout.write(file, outcome).with_context(|| {
                format!("cannot write {}; the same command continues", path.display())
            }),
        }
    }
}

impl Layout {
    /// The layout that a file's ending asks for.
    fn of(path: &Path, extra: &[&'static str]) -> Result<Self> {
        let shown = path.display();
        if is_workbook(path) {
            return Err(usage(format!(
                "fleet cannot write the workbook {shown}; name a .csv file, which a spreadsheet opens"
            )));
        }
        let is_only_read = matches!(Format::of(path), Some(Format::Markdown | Format::Yaml));
        if is_only_read || is_foreign(path) {
            return Err(usage(format!(
                "fleet cannot write the format of {shown}; name a .jsonl, .json, .csv or .tsv file"
            )));
        }
        let table =
            |delimiter| Self::Table { delimiter, extra: extra.to_vec(), inputs: Vec::new() };
        Ok(match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("csv") => table(b','),
            Some("tsv") => table(b'\t'),
            Some("json") => Self::JsonArray(None),
            _ => Self::JsonLines,
        })
    }

    fn begin(&mut self, file: &mut File) -> Result<()> {
        match self {
            Self::JsonLines => {}
            Self::JsonArray(array) => *array = Some(JsonArray::begin(file.try_clone()?)?),
            Self::Table { delimiter, extra, inputs } => {
                let names = COLUMNS.iter().map(|(name, _)| name).chain(&*extra);
                let inputs = inputs.iter().map(|name| Cow::from(format!("input.{name}")));
                write_row(file, *delimiter, names.map(|name| Cow::from(*name)).chain(inputs))?;
            }
        }
        Ok(())
    }

    fn write(&mut self, file: &mut File, outcome: &impl Serialize) -> Result<()> {
        match self {
            Self::JsonLines => file.write_all((to_json(outcome)? + "\n").as_bytes())?,
            Self::JsonArray(array) => {
                array.as_mut().context("the batch has not begun")?.push(&to_json(outcome)?)?;
            }
            Self::Table { delimiter, extra, inputs } => {
                let outcome = serde_json::to_value(outcome)?;
                let usual = COLUMNS.iter().map(|&(name, path)| match name {
                    "data" => data_cell(&outcome),
                    _ => cell(path.split('/').try_fold(&outcome, |value, key| value.get(key))),
                });
                let extra = extra.iter().map(|name| cell(outcome.get(name)));
                let inputs = inputs.iter().map(|name| cell(outcome["input"].get(name)));
                write_row(file, *delimiter, usual.chain(extra).chain(inputs))?;
            }
        }
        Ok(())
    }
}

/// Empties a file once no other fleet is writing it, and keeps others from doing the same.
fn take_over(path: &Path, file: &File) -> Result<File> {
    /// Time enough for a process that has just run the same batch to write its last outcomes.
    const PATIENCE: Duration = Duration::from_secs(10);
    // A lock on Windows would keep readers out too.
    if cfg!(windows) {
        return Ok(File::create(path)?);
    }
    let started = Instant::now();
    while let Err(TryLockError::WouldBlock) = file.try_lock() {
        ensure!(started.elapsed() < PATIENCE, "another process is writing it; name another file");
        std::thread::sleep(Duration::from_millis(10));
    }
    file.set_len(0)?;
    Ok(file.try_clone()?)
}

fn write_row<'a>(
    file: &mut File,
    delimiter: u8,
    cells: impl Iterator<Item = Cow<'a, str>>,
) -> Result<()> {
    // Text is always quoted, so that a spreadsheet that splits on semicolons finds no new cell in it.
    let mut builder = csv::WriterBuilder::new();
    let mut writer =
        builder.delimiter(delimiter).quote_style(csv::QuoteStyle::NonNumeric).from_writer(file);
    for cell in cells {
        writer.write_field(&*cell)?;
    }
    writer.write_record(None::<&str>)?;
    Ok(writer.flush()?)
}

fn data_cell(outcome: &Value) -> Cow<'_, str> {
    match &outcome["data"] {
        data @ (Value::Null | Value::String(_)) => cell(Some(data)),
        data => fleet::internal::data_as_typed(data, outcome["text"].as_str().unwrap_or_default())
            .into(),
    }
}

/// A value as a cell that no spreadsheet takes for a formula.
fn cell(value: Option<&Value>) -> Cow<'_, str> {
    let text = match value {
        None | Some(Value::Null) => return "".into(),
        Some(Value::Array(items)) if items.is_empty() => return "".into(),
        Some(Value::String(text)) => text,
        Some(other) => return other.to_string().into(),
    };
    // Spreadsheets in East Asian locales take the full-width signs too.
    let signs = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    if text.starts_with(['\t', '\r']) || text.trim_start().starts_with(signs) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}
