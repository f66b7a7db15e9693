//! What a batch was given, apart from its options and from what its jobs' rows hold.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use fleet_core::Options;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Json, Store, jobs::pruned, specs::StoredOptions};
use crate::{
    Result,
    ids::{BatchId, JobId, SpecId},
};

/// All that it takes to make a batch again from the store.
pub(crate) struct Definition {
    pub(crate) settings: Settings,
    pub(crate) rows: Rows,
    pub(crate) revision: Revision,
}

/// A batch's rows, or those that one addition put at their end.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Rows {
    /// Each set of options that jobs have of their own.
    pub(crate) variants: Vec<(KeptOptions, Author)>,
    /// Each job's number, variant and line, in the batch's order.
    pub(crate) jobs: Vec<(i64, usize, usize)>,
    /// The `after` of each row that has one, by its place.
    pub(crate) after: HashMap<usize, Vec<String>>,
}

/// How a batch is run.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    /// How errors name its job file, if it came from one.
    pub(crate) source: Option<String>,
    pub(crate) file: Option<String>,
    /// The files that its options were read from.
    pub(crate) inputs: BTreeSet<String>,
    /// The files that jobs were added from.
    pub(crate) added_from: BTreeSet<String>,
    /// Its access, and the text of its `system` and `schema`, as they were when it was given.
    pub(crate) fixed: KeptOptions,
    pub(crate) at_once: Option<usize>,
    pub(crate) wait: Option<Duration>,
    pub(crate) retries: Option<u32>,
    pub(crate) halt_after: Option<usize>,
    pub(crate) merged_into: Option<String>,
    pub(crate) ordered: bool,
    pub(crate) command_line: Option<CommandLine>,
}

/// The command that began a batch, and those of its flags that only a front end acts on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CommandLine {
    /// Its words, which are only ever shown.
    pub words: Vec<String>,
    /// The folder that it was typed in.
    pub folder: String,
    /// The files that its jobs and its template were read from.
    pub inputs: Vec<String>,
    /// The file that takes the outcomes.
    pub output: Option<String>,
    /// The command that is told of the end.
    pub notify: Option<String>,
}

/// Who wrote a job's own options, which decides how far they are trusted.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Author {
    Caller,
    JobFile,
    Stranger,
}

/// Options, which are written in the store's own form.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "StoredOptions", into = "StoredOptions")]
pub(crate) struct KeptOptions(pub(crate) Options);

impl From<StoredOptions> for KeptOptions {
    fn from(stored: StoredOptions) -> Self {
        Self(stored.into())
    }
}

impl From<KeptOptions> for StoredOptions {
    fn from(kept: KeptOptions) -> Self {
        kept.0.into()
    }
}

/// Which version of a definition the store has.
#[derive(Clone, Copy)]
pub(crate) struct Revision {
    pub(crate) number: i64,
    /// How many rows at the end were added to the batch after it began.
    pub(crate) added: usize,
}

/// What a job was submitted as.
pub(crate) struct JobContent {
    pub(crate) digest: [u8; 16],
    pub(crate) spec: SpecId,
    pub(crate) label: Option<Box<str>>,
    pub(crate) prompt: Box<str>,
    pub(crate) input: Option<Box<str>>,
}

impl Store {
    /// Forgets a batch's rows, so that [`define_batch`](Self::define_batch) begins them anew.
    pub(crate) fn clear_defined_rows(&self, batch: BatchId) -> Result<()> {
        self.execute("DELETE FROM definition_parts WHERE batch = ?", [batch]).map(drop)
    }

    /// Replaces a batch's settings, and puts `rows` after those that it has.
    pub(crate) fn define_batch(
        &self,
        batch: BatchId,
        settings: &Settings,
        rows: &Rows,
        added: usize,
    ) -> Result<()> {
        let sql = "INSERT INTO definitions VALUES (?1, 1, ?2, ?3) ON CONFLICT DO UPDATE
                   SET revision = revision + 1, added = ?2, settings = ?3";
        self.execute(sql, params![batch, added as i64, Json(settings)])?;
        let sql = "INSERT INTO definition_parts
                   SELECT batch, revision, ? FROM definitions WHERE batch = ?";
        self.execute(sql, params![Json(rows), batch])?;
        let words = settings.command_line.as_ref().map(|line| Json(&line.words));
        self.execute("UPDATE batches SET command = ? WHERE seq = ?", params![words, batch])
            .map(drop)
    }

    /// It is `None` for a run that fleet 0.1 began, and for one that a fresh run has replaced.
    pub(crate) fn definition(&self, batch: BatchId) -> Result<Option<Definition>> {
        // The revision is read first, so a write that comes meanwhile shows as a later one.
        let (Some(revision), Some(settings)) = (self.revision(batch)?, self.settings(batch)?)
        else {
            return Ok(None);
        };
        let sql = "SELECT part FROM definition_parts WHERE batch = ? ORDER BY revision";
        let parts: Vec<Json<Rows>> = self.rows(sql, [batch], |row| row.get(0))?;
        let mut rows = Rows::default();
        for Json(part) in parts {
            rows.variants.extend(part.variants);
            rows.jobs.extend(part.jobs);
            rows.after.extend(part.after);
        }
        Ok(Some(Definition { settings, rows, revision }))
    }

    /// The settings of a batch's [definition](Self::definition), without its rows.
    pub(crate) fn settings(&self, batch: BatchId) -> Result<Option<Settings>> {
        let sql = "SELECT settings FROM definitions WHERE batch = ?";
        self.row(sql, [batch], |row| Ok(row.get::<_, Json<Settings>>(0)?.0))
    }

    pub(crate) fn revision(&self, batch: BatchId) -> Result<Option<Revision>> {
        self.row("SELECT revision, added FROM definitions WHERE batch = ?", [batch], |row| {
            Ok(Revision { number: row.get(0)?, added: row.get::<_, u32>(1)? as usize })
        })
    }

    /// Whether jobs have been added to any run that has this key.
    pub(crate) fn has_additions(&self, key: &str) -> Result<bool> {
        let sql =
            "SELECT 1 FROM batches JOIN definitions ON batch = seq WHERE key = ? AND added > 0";
        Ok(self.row(sql, [key], |_| Ok(()))?.is_some())
    }

    pub(crate) fn job_content(&self, job: JobId) -> Result<JobContent> {
        let sql = "SELECT digest, spec, label, prompt, input FROM jobs WHERE seq = ?";
        let found = self.row(sql, [job], |row| {
            Ok(JobContent {
                digest: row.get(0)?,
                spec: row.get(1)?,
                label: row.get(2)?,
                prompt: row.get(3)?,
                input: row.get(4)?,
            })
        });
        found?.ok_or_else(pruned)
    }

    /// A batch's jobs from the number `first` on.
    pub(crate) fn jobs_from(&self, batch: BatchId, first: JobId) -> Result<Vec<(JobId, SpecId)>> {
        let sql = "SELECT seq, spec FROM jobs WHERE batch = ? AND seq >= ? ORDER BY seq";
        self.rows(sql, params![batch, first], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// The batch has new jobs, so it is not finished.
    pub(crate) fn reopen_batch(&self, batch: BatchId) -> Result<()> {
        self.execute(
            "UPDATE batches SET finished_at = NULL, closer = NULL WHERE seq = ?",
            [batch],
        )?;
        self.recount(batch)
    }

    pub(crate) fn set_paused(&self, batch: BatchId, is_paused: bool) -> Result<()> {
        let sql = "UPDATE batches SET paused = ?1 WHERE seq = ?2 AND paused != ?1";
        self.execute(sql, params![is_paused, batch]).map(drop)
    }

    pub(crate) fn is_paused(&self, batch: BatchId) -> Result<bool> {
        let paused =
            self.row("SELECT paused FROM batches WHERE seq = ?", [batch], |row| row.get(0));
        Ok(paused?.unwrap_or_default())
    }
}
