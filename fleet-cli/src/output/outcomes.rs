//! Writes a batch's outcomes, as JSON Lines or as CSV.

use std::{
    borrow::Cow,
    fs::{File, TryLockError},
    io::Write,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::Value;

use super::Stdout;
use crate::exit::usage;

/// Each column, and where it is in an outcome's JSON.
const COLUMNS: [(&str, &str); 23] = [
    ("id", "/id"),
    ("status", "/status"),
    ("text", "/text"),
    ("data", "/data"),
    ("error", "/error/kind"),
    ("message", "/error/message"),
    ("retry_at", "/error/retry_at"),
    ("line", "/line"),
    ("job", "/job"),
    ("account", "/account"),
    ("model", "/model"),
    ("input", "/usage/input"),
    ("output", "/usage/output"),
    ("cache_read", "/usage/cache_read"),
    ("cache_write", "/usage/cache_write"),
    ("usd", "/cost/usd"),
    ("billed", "/cost/billed"),
    ("changed", "/changed"),
    ("branch", "/branch"),
    ("notes", "/notes"),
    ("finished_at", "/finished_at"),
    ("duration_ms", "/duration_ms"),
    ("carried_over", "/carried_over"),
];

/// Where outcomes go. Each is written out before the next is asked for.
pub struct OutcomeWriter(Target);

enum Target {
    Stdout(Stdout),
    File { path: PathBuf, file: File, delimiter: Option<u8>, extra: Vec<&'static str> },
}

impl OutcomeWriter {
    /// Makes sure that `path` can be written, and leaves what is in it. No path means stdout.
    /// A table gets a column for each `extra` field of the outcomes.
    pub fn open(path: Option<&Path>, extra: &[&'static str]) -> Result<Self> {
        let Some(path) = path.filter(|path| *path != Path::new("-")) else {
            return Ok(Self(Target::Stdout(Stdout::default())));
        };
        if fleet::Format::is_workbook(path) {
            return Err(usage(format!(
                "fleet cannot write the workbook {}; name a .csv file, which a spreadsheet opens",
                path.display()
            )));
        }
        let file = File::options().append(true).create(true).open(path);
        let file =
            file.map_err(|error| usage(format!("cannot write {}: {error}", path.display())))?;
        let delimiter = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "csv" => Some(b','),
            Some(extension) if extension == "tsv" => Some(b'\t'),
            _ => None,
        };
        Ok(Self(Target::File { path: path.to_owned(), file, delimiter, extra: extra.to_vec() }))
    }

    /// Empties the file, now that the batch has started and will give all its outcomes again.
    pub fn begin(&mut self) -> Result<()> {
        let Target::File { path, file, delimiter, extra } = &mut self.0 else { return Ok(()) };
        let mut begin = || {
            if file.metadata()?.is_file() {
                *file = take_over(path, file)?;
            }
            let names =
                COLUMNS.iter().map(|(name, _)| name).chain(&*extra).map(|name| Cow::from(*name));
            delimiter.map_or(Ok(()), |delimiter| write_row(file, delimiter, names))
        };
        begin().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Writes an outcome, or anything that has an outcome's fields.
    pub fn write(&mut self, outcome: &impl Serialize) -> Result<()> {
        let (path, written) = match &mut self.0 {
            Target::Stdout(stdout) => return stdout.json(outcome),
            Target::File { path, file, delimiter: None, .. } => (
                path,
                file.write_all((serde_json::to_string(outcome)? + "\n").as_bytes())
                    .map_err(Into::into),
            ),
            Target::File { path, file, delimiter: Some(delimiter), extra } => {
                let outcome = serde_json::to_value(outcome)?;
                let usual = COLUMNS.iter().map(|(_, pointer)| outcome.pointer(pointer));
                (
                    path,
                    write_row(
                        file,
                        *delimiter,
                        usual.chain(extra.iter().map(|name| outcome.get(name))).map(cell),
                    ),
                )
            }
        };
        written
            .with_context(|| format!("cannot write {}; the same command continues", path.display()))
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
    writer.write_record(cells.map(Cow::into_owned))?;
    Ok(writer.flush()?)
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
    match text.starts_with(['\t', '\r']) || text.trim_start().starts_with(signs) {
        true => format!("'{text}").into(),
        false => text.into(),
    }
}
