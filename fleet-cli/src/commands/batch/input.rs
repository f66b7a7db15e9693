//! The arguments that say where a batch's jobs come from.

use std::{
    fs::File,
    io::IsTerminal,
    path::{Path, PathBuf},
};

use anyhow::Result;
use fleet::{Batch, Format, JobFile, vendors::Host};

use crate::output;

/// Where a batch's jobs come from.
#[derive(clap::Args, Default)]
pub struct BatchInput {
    /// JSON Lines, JSON, YAML, CSV, TSV, a Markdown checklist or a prompt per line; `-` is stdin
    pub file: PathBuf,
    /// Make each prompt from columns, fields or {{ line }}; @FILE reads the template from a file
    #[arg(short, long, allow_hyphen_values = true)]
    template: Option<String>,
    /// The file's layout, if its name does not tell: jsonl, json, yaml, csv, tsv, markdown or lines
    #[arg(long)]
    format: Option<Format>,
    /// The check, whose values the jobs are to keep.
    #[arg(skip)]
    pub(super) values_for: Option<String>,
    /// The files that a batch which is being resumed was read from.
    #[arg(skip)]
    pub(super) read_before: Vec<PathBuf>,
}

impl BatchInput {
    /// A file that has been read before, along with these.
    pub(super) fn named(file: PathBuf, read_before: &[String]) -> Self {
        let read_before = read_before.iter().map(PathBuf::from).collect();
        Self { file, read_before, ..Self::default() }
    }

    /// Reads the whole file.
    pub fn read(&self) -> Result<Batch> {
        self.read_with(JobFile::default())
    }

    /// The same, with a `reader` whose settings these arguments override.
    pub(super) fn read_with(&self, reader: JobFile) -> Result<Batch> {
        let reader = self.reader(reader)?;
        if !self.is_stdin() {
            return Ok(reader.open(&self.file)?);
        }
        if std::io::stdin().is_terminal() {
            output::note("reading jobs from the terminal, one to a line; Ctrl-D ends them");
        }
        Ok(reader.read(std::io::stdin())?)
    }

    /// What an error calls it.
    pub fn label(&self) -> String {
        if self.is_stdin() { "stdin".to_owned() } else { self.file.display().to_string() }
    }

    pub(super) fn is_stdin(&self) -> bool {
        self.file == Path::new("-")
    }

    /// The file that `--template @FILE` names. Text with a tag in it is a template, however it starts.
    pub(super) fn template_file(&self) -> Option<PathBuf> {
        let name = self.template.as_deref()?.strip_prefix('@')?;
        let has_tag = name.contains("{{") || name.contains("{%");
        (!has_tag).then(|| Host::default().expand(name))
    }

    /// The real paths of the files that the jobs and the template are read from.
    pub(super) fn files(&self) -> Vec<String> {
        // Where the system tells, that leads to the file behind `- < FILE`.
        let jobs = if self.is_stdin() { "/dev/stdin".into() } else { self.file.clone() };
        let real = [jobs].into_iter().chain(self.template_file()).flat_map(dunce::canonicalize);
        real.filter(|path| path.is_file() && !path.starts_with("/dev/fd"))
            .map(|path| path.display().to_string())
            .collect()
    }

    /// Whether `batch` came through a pipe from the file at `path`, as far as its jobs can tell.
    pub(super) fn was_piped_from(&self, path: &Path, batch: &Batch) -> bool {
        if !self.is_stdin() && self.file.is_file() {
            return false;
        }
        let (Ok(reader), Ok(file)) = (self.reader(JobFile::default()), File::open(path)) else {
            return false;
        };
        reader.read(file).is_ok_and(|other| other.jobs().eq(batch.jobs()))
    }

    fn reader(&self, mut reader: JobFile) -> Result<JobFile> {
        if let Some(format) = self.format {
            reader = reader.format(format);
        }
        if let Some(check) = &self.values_for {
            reader = reader.values_for(check);
        }
        if let Some(path) = self.template_file() {
            reader = reader.template_file(path)?;
        } else if let Some(template) = &self.template {
            reader = reader.template(template);
        }
        Ok(reader)
    }
}
