//! Everything that is printed. Text from an agent or a file reaches a terminal only through here.

mod array;
pub(crate) mod first_try;
mod gauge;
mod json;
mod live;
mod outcomes;
pub(crate) mod report;
mod tally;

use std::{
    borrow::Cow,
    fmt::{self, Display},
    io::{self, BufWriter, IsTerminal, Write},
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Result;
use console::style;
use fleet::{Access, Failure, Outcome, Status, internal::data_as_typed};
pub(crate) use gauge::Gauge;
use indicatif::ProgressBar;
use jiff::{Timestamp, ZonedDateTime};
pub(crate) use json::to_json;
pub(crate) use live::{Live, Story, aside};
pub use outcomes::OutcomeWriter;
use serde::Serialize;
use serde_json::value::RawValue;
pub use tally::Tally;

static QUIET: AtomicBool = AtomicBool::new(false);
/// The bar that is on the screen, if any. Lines go through it, or they would be drawn over.
static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Whoever was reading stdout has gone, which is no fault of fleet's.
#[derive(Debug)]
pub struct ClosedPipe;

impl Display for ClosedPipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("stdout was closed")
    }
}

impl std::error::Error for ClosedPipe {}

pub(crate) fn set_quiet(quiet: bool) {
    QUIET.store(quiet, Ordering::Relaxed);
}

pub(crate) fn is_quiet() -> bool {
    QUIET.load(Ordering::Relaxed)
}

pub(crate) fn set_bar(bar: Option<ProgressBar>) {
    *BAR.lock().unwrap_or_else(PoisonError::into_inner) = bar;
}

fn beside_bar<T>(print: impl FnOnce() -> T) -> T {
    let bar = BAR.lock().unwrap_or_else(PoisonError::into_inner).clone();
    match bar {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// `text` with nothing in it that a terminal would obey.
pub fn safe(text: &str) -> Cow<'_, str> {
    let is_command = |c: char| c.is_control() && c != '\n' && c != '\t';
    if !text.contains(is_command) {
        return text.into();
    }
    text.replace('\r', "").replace(is_command, "\u{fffd}").into()
}

/// `text` as one safe line.
pub fn one_line(text: &str) -> String {
    safe(&text.split_whitespace().collect::<Vec<_>>().join(" ")).into_owned()
}

/// Prints a line that is already safe, and may be styled, on stderr.
fn stderr_line(line: impl Display) {
    // In one write, so that lines of several processes do not mix. A closed stderr is no error.
    let _ = beside_bar(|| io::stderr().write_all(format!("{line}\n").as_bytes()));
}

/// Reports progress on stderr.
pub fn progress(message: impl AsRef<str>) {
    if !is_quiet() {
        stderr_line(style(safe(message.as_ref())).for_stderr().dim());
    }
}

/// Tells the user something on stderr.
pub fn note(message: impl AsRef<str>) {
    if !is_quiet() {
        warn(message);
    }
}

/// As [`note`], even with `--quiet`.
pub fn warn(message: impl AsRef<str>) {
    stderr_line(format_args!(
        "{} {}",
        style("fleet:").for_stderr().yellow(),
        safe(message.as_ref())
    ));
}

/// Reports an error on stderr.
pub fn error(message: impl AsRef<str>) {
    stderr_line(format_args!(
        "{} {}",
        style("error:").for_stderr().red().bold(),
        safe(message.as_ref())
    ));
}

/// Where `-v` writes its lines.
pub(crate) fn log_writer() -> impl Write {
    struct Log;
    impl Write for Log {
        fn write(&mut self, line: &[u8]) -> io::Result<usize> {
            stderr_line(safe(String::from_utf8_lossy(line).trim_end()));
            Ok(line.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    Log
}

/// stdout. A pipe gets an agent's text exactly, and a terminal gets it made safe.
pub struct Stdout {
    writer: BufWriter<io::Stdout>,
    is_terminal: bool,
}

impl Default for Stdout {
    fn default() -> Self {
        Self {
            writer: BufWriter::with_capacity(64 << 10, io::stdout()),
            is_terminal: io::stdout().is_terminal(),
        }
    }
}

impl Stdout {
    /// Prints text of any origin, and a line end.
    pub fn line(&mut self, text: &str) -> Result<()> {
        self.text(text)?;
        self.styled("")
    }

    /// Prints a job's answer, if it has one.
    pub fn answer(&mut self, outcome: &Outcome) -> Result<()> {
        // What a failed job had said is no answer, and a script must not take it for one.
        let failed = matches!(outcome.status, Status::Failed | Status::Waiting);
        match &outcome.data {
            Some(data) => self.json(&RawValue::from_string(data_as_typed(data, &outcome.text))?),
            None if failed || outcome.text.trim().is_empty() => Ok(()),
            None => self.line(outcome.text.strip_suffix('\n').unwrap_or(&outcome.text)),
        }
    }

    /// Prints one value as a line of JSON.
    pub fn json(&mut self, value: &impl Serialize) -> Result<()> {
        self.buffer_json(value)?;
        self.flush()
    }

    /// As [`json`](Self::json), but it may wait for [`flush`](Self::flush).
    pub(crate) fn buffer_json(&mut self, value: &impl Serialize) -> Result<()> {
        if self.is_terminal {
            // JSON leaves DEL and the C1 controls as they are.
            let escape = |c: char| {
                if c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.into() }
            };
            return self.styled(to_json(value)?.chars().map(escape).collect::<String>());
        }
        writeln!(self.writer, "{}", to_json(value)?).map_err(explain)
    }

    /// Prints a line that fleet composed, of parts that are already safe.
    pub(crate) fn styled(&mut self, line: impl Display) -> Result<()> {
        let is_terminal = self.is_terminal;
        let mut print = || writeln!(self.writer, "{line}").and_then(|()| self.writer.flush());
        if is_terminal { beside_bar(print) } else { print() }.map_err(explain)
    }

    /// Prints text of any origin. It may wait for [`flush`](Self::flush).
    pub(crate) fn text(&mut self, text: &str) -> Result<()> {
        let text = if self.is_terminal { safe(text) } else { text.into() };
        self.writer.write_all(text.as_bytes()).map_err(explain)
    }

    pub(crate) fn is_buffering(&self) -> bool {
        !self.writer.buffer().is_empty()
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.writer.flush().map_err(explain)
    }
}

fn explain(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => ClosedPipe.into(),
        _ => anyhow::Error::new(error).context("cannot write to stdout"),
    }
}

/// The terminal's width, if stdout is one.
pub(crate) fn width() -> Option<usize> {
    console::Term::stdout().size_checked().map(|(_, columns)| columns.into())
}

/// Prints aligned columns. On a terminal the last is cut to fit.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Result<()> {
    Stdout::default().styled(columns(header, rows, width()))
}

/// Aligned columns of safe cells, under a header unless that is empty.
pub(crate) fn columns(
    header: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
    width: Option<usize>,
) -> String {
    let header: Vec<String> = header.iter().map(|name| style(name).bold().to_string()).collect();
    let rows: Vec<Vec<String>> =
        [header].into_iter().filter(|header| !header.is_empty()).chain(rows).collect();
    let widest = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| console::measure_text_width(cell))
            .max()
    };
    let widths: Vec<usize> = (0..).map_while(widest).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).filter(|(_, width)| **width > 0);
        let padded = cells
            .map(|(cell, &width)| console::pad_str(cell, width, console::Alignment::Left, None));
        console::truncate_str(
            Vec::from_iter(padded).join("  ").trim_end(),
            width.unwrap_or(usize::MAX),
            "…",
        )
        .into_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// The access that a blocked job's failure asks for.
fn needed_access(failure: &Failure) -> Option<Access> {
    match failure.hint {
        Some(fleet::Hint::Access(access)) => Some(access),
        _ => None,
    }
}

/// `17:00 (in 2h 5m)`.
pub(crate) fn when(at: Timestamp) -> String {
    let now = ZonedDateTime::now();
    if at < now.timestamp() {
        return format!("{} ({})", fleet::internal::time::moment(at, &now), ago(at));
    }
    let left =
        fleet::internal::time::approximate(fleet::internal::time::between(now.timestamp(), at));
    format!("{} (in {left})", fleet::internal::time::moment(at, &now))
}

/// `5m 3s ago`.
pub fn ago(at: Timestamp) -> String {
    format!(
        "{} ago",
        fleet::internal::time::approximate(fleet::internal::time::between(at, Timestamp::now()))
    )
}

/// `1.2M`, `34.5k`, `678`.
pub(crate) fn tokens(count: u64) -> String {
    match count {
        0..10_000 => count.to_string(),
        10_000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// Dollars, with enough places that a small amount is not shown as none.
pub(crate) fn dollars(usd: f64) -> String {
    if usd > 0.0 && usd < 0.1 { format!("${usd:.4}") } else { format!("${usd:.2}") }
}

/// A duration to a tenth of a second, or more roughly if it is long.
pub(crate) fn took(milliseconds: u64) -> String {
    match milliseconds {
        0..60_000 => format!("{:.1}s", milliseconds as f64 / 1e3),
        _ => fleet::internal::time::approximate(std::time::Duration::from_millis(milliseconds)),
    }
}
