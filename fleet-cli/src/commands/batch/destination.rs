//! The arguments that say where a batch's outcomes go, and the files that they must not replace.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fleet::{Batch, Fleet};
use same_file::Handle;

use super::BatchInput;
use crate::{exit::usage, output::OutcomeWriter};

/// Where a batch's outcomes go.
#[derive(clap::Args, Default)]
pub struct BatchOutput {
    /// Write outcomes here: a table if it ends in .csv or .tsv, an array if in .json, else JSON Lines
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Give outcomes in the file's order, and not as they end
    #[arg(long)]
    pub ordered: bool,
}

impl BatchOutput {
    pub(super) fn new(output: Option<PathBuf>, ordered: bool) -> Self {
        Self { output, ordered }
    }

    /// Opens the output, unless it is the job file or the template. A table also gets the `extra`
    /// fields.
    pub fn open(&self, input: &BatchInput, extra: &[&'static str]) -> Result<OutcomeWriter> {
        if let Some(output) = self.existing_file() {
            let jobs = if input.is_stdin() { Handle::stdin().ok() } else { handle(&input.file) };
            if jobs == Some(output) {
                return Err(would_lose("the job file"));
            }
        }
        self.protect(input.template_file().as_slice())?;
        self.protect(&input.read_before)?;
        if let Some(path) = self.path() {
            fleet::declare_output(path);
        }
        OutcomeWriter::open(self.path(), extra)
    }

    /// Refuses an output that is one of `inputs`, under any name.
    pub fn protect(&self, inputs: &[PathBuf]) -> Result<()> {
        let Some(output) = self.existing_file() else { return Ok(()) };
        match inputs.iter().find(|input| handle(input).as_ref() == Some(&output)) {
            Some(input) => Err(would_lose(&format!("the run's input {}", input.display()))),
            None => Ok(()),
        }
    }

    /// Refuses an output that the batch's options were read from, or that its jobs were piped from.
    pub(super) async fn protect_sources(
        &self,
        fleet: &Fleet,
        input: &BatchInput,
        batch: &Batch,
    ) -> Result<()> {
        let Some(path) = self.path().filter(|path| path.is_file()) else { return Ok(()) };
        if input.was_piped_from(path, batch) {
            return Err(would_lose("the job file"));
        }
        self.protect(&fleet::internal::batch_inputs(fleet, batch).await?)
    }

    /// Keeps made-up outcomes from replacing real ones.
    pub(super) fn check_empty(&self) -> Result<()> {
        let Some(path) = self.path() else { return Ok(()) };
        if path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) {
            return Err(usage(format!(
                "a simulation would replace {} with made-up outcomes; name another file, or delete it",
                path.display()
            )));
        }
        Ok(())
    }

    /// It is `None` for stdout.
    pub(super) fn path(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != Path::new("-"))
    }

    fn existing_file(&self) -> Option<Handle> {
        handle(self.path()?)
    }
}

/// Only for an ordinary file: opening a named pipe would wait for its other end.
fn handle(path: &Path) -> Option<Handle> {
    if path.is_file() { Handle::from_path(path).ok() } else { None }
}

fn would_lose(what: &str) -> anyhow::Error {
    usage(format!("--output names {what}, which would be lost; name another"))
}
