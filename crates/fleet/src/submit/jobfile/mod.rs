//! Reads job files as people save them.

mod fields;
mod format;
mod json;
mod markdown;
mod newer;
mod rows;
mod table;
mod template;
mod value;
mod wrapper;
mod yaml;

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

pub use format::{Format, is_foreign, is_workbook};
use rows::Rows;
use template::Template;

use crate::{
    Error, Hint, Problem, Result, config,
    error::refuse,
    submit::batch::{Batch, Source},
};

const MAX_BYTES: u64 = 1 << 30;
const FORMATS: &str = "save it as JSON, YAML, CSV or a Markdown checklist";
/// How much may stand above the first job, or above a table's header.
const TITLE_LINES: usize = 20;

/// How to read a job file into a [`Batch`].
///
/// The jobs of a file are not trusted: they can narrow the batch's accounts and access, and never
/// widen them.
///
/// ```
/// let csv = "Path;ID\r\nsrc/a.rs;a\r\n";
/// let batch = fleet::JobFile::default().template("Review {{ path }}").read(csv.as_bytes())?;
/// let job = fleet::Job::new("Review src/a.rs").id("a").input("path", "src/a.rs");
/// assert_eq!(batch.jobs().next(), Some(job));
/// # Ok::<(), fleet::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct JobFile {
    format: Option<Format>,
    template: Option<String>,
    check: Option<String>,
}

impl JobFile {
    /// Sets the layout. By default the file's extension decides, or else how it starts.
    pub fn format(mut self, format: Format) -> Self {
        self.format = Some(format);
        self
    }

    /// Makes each prompt from a template over the job's columns or fields, or over `{{ line }}`.
    pub fn template(mut self, template: impl Into<String>) -> Self {
        self.template = Some(template.into());
        self
    }

    /// As [`template`](Self::template), with the template that is in the file at `path`.
    pub fn template_file(self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        match config::read_text(path)? {
            Some(template) => Ok(self.template(template.replace("\r\n", "\n"))),
            None => refuse!("the template {} does not exist", path.display()),
        }
    }

    /// Keeps in each job's input the fields that this `check` names, whether or not the template
    /// does. It does not set the option.
    pub fn values_for(mut self, check: impl Into<String>) -> Self {
        self.check = Some(check.into());
        self
    }

    /// Reads the file at `path`.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Batch> {
        let path = path.as_ref();
        let cannot_read = |error| unreadable(path.display(), error);
        let file = File::open(path).map_err(cannot_read)?;
        if self.format.is_none() && is_workbook(path) {
            refuse!(
                "{} is a workbook; save its sheet as \"CSV UTF-8\", and give that file",
                path.display()
            );
        }
        if self.format.is_none() && is_foreign(path) {
            refuse!(
                Input(Hint::Format),
                "fleet does not read the format of {}; {FORMATS}",
                path.display()
            );
        }
        let metadata = file.metadata().map_err(cannot_read)?;
        if metadata.len() > MAX_BYTES {
            refuse!("{}: a job file is at most 1 GB; split it", path.display());
        }
        // A pipe's name, as in `<(ls)`, says nothing about which batch it carries.
        let real = if metadata.is_file() { dunce::canonicalize(path).ok() } else { None };
        self.parse(file, self.source(path.display().to_string(), real), Format::of(path))
    }

    /// Reads jobs that have no file, such as those on stdin.
    pub fn read(&self, input: impl Read) -> Result<Batch> {
        self.read_named("stdin", input)
    }

    /// As [`read`](Self::read), for jobs that errors are to call `name`.
    pub fn read_named(&self, name: &str, input: impl Read) -> Result<Batch> {
        self.parse(input, self.source(name.to_owned(), None), None)
    }

    fn parse(
        &self,
        input: impl Read,
        source: Source,
        by_extension: Option<Format>,
    ) -> Result<Batch> {
        let label = source.label.clone();
        let template = self.compile_template()?;
        let text = read_text(input, &label)?;
        let mut rows = Rows::new(source.clone(), template, text.len());
        if let Some(check) = &self.check {
            let command = super::check_command::CheckCommand::parse(check)
                .map_err(|cause| Error::Input(cause.into()))?;
            rows.keep_as_input(command.names());
        }
        let Some(format) = self.format.or(by_extension).or_else(|| Format::sniff(&text, &rows))
        else {
            refuse!(
                Input(Hint::Format),
                "{label} looks like XML or TOML, which fleet does not read; {FORMATS}"
            );
        };
        match format {
            Format::Json => json::read(&text, &mut rows)?,
            Format::Table => table::read(&text, &mut rows)?,
            Format::Lines => rows.push_lines(&text)?,
            Format::Markdown => markdown::read(&text, &mut rows)?,
            Format::Yaml => yaml::read(&text, &mut rows)?,
        }

        let mut as_lines = None;
        if matches!(format, Format::Markdown | Format::Yaml) {
            // fleet 0.1 read these line by line, and may have left that batch unfinished.
            let mut lines = Rows::new(source, self.compile_template()?, text.len());
            as_lines = lines.push_lines(&text).is_ok().then_some(lines);
        }
        let batch = rows.finish(as_lines);
        if batch.entries.is_empty() {
            let why = match format {
                Format::Markdown => ": no task is unticked",
                _ if batch.done_already > 0 => ": every task has `passes: true`",
                _ => "",
            };
            refuse!("{label} holds no jobs{why}");
        }
        Ok(batch)
    }

    fn source(&self, label: String, file: Option<PathBuf>) -> Source {
        Source { label, file, template: self.template.clone() }
    }

    fn compile_template(&self) -> Result<Option<Template>> {
        self.template.as_deref().map(Template::new).transpose()
    }
}

fn unreadable(file: impl std::fmt::Display, error: std::io::Error) -> Error {
    Error::Input(Problem::new(format!("cannot read {file}: {error}")).caused_by(error))
}

fn read_text(input: impl Read, label: &str) -> Result<String> {
    let mut bytes = Vec::new();
    // Only as far as a NUL, so that a binary file or a device is refused at once.
    let read = BufReader::new(config::decode(input).take(MAX_BYTES + 1)).read_until(0, &mut bytes);
    read.map_err(|error| unreadable(label, error))?;
    if bytes.len() as u64 > MAX_BYTES {
        refuse!("{label}: a job file is at most 1 GB; split it");
    }
    let not_text = |before: &[u8], fault: &str| {
        let line = before.iter().filter(|&&byte| byte == b'\n').count() + 1;
        Error::Input(
            format!("{label}:{line}: {fault}; save it as UTF-8, or as \"CSV UTF-8\"").into(),
        )
    };
    if bytes.ends_with(&[0]) {
        return Err(not_text(&bytes, "this has a NUL byte, so it is not text"));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        not_text(&error.as_bytes()[..error.utf8_error().valid_up_to()], "this is not UTF-8 text")
    })?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

/// The line numbers of places in a text, which are asked for in order.
#[derive(Default)]
struct LineCounter {
    offset: usize,
    newlines: usize,
}

impl LineCounter {
    fn at(&mut self, text: &str, offset: usize) -> usize {
        self.newlines +=
            text.as_bytes()[self.offset..offset].iter().filter(|&&byte| byte == b'\n').count();
        self.offset = offset;
        self.newlines + 1
    }
}
