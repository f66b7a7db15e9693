//! Writes a batch down, and makes it again from the store with no file.
//!
//! Its jobs keep their digests and the text of their `system` and `schema`, so that no change to a
//! file can turn them into new jobs, to be paid for again.

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
    sync::Arc,
};

use fleet_core::Options;

use super::{Batch, CheckedBatch, Entry, Source, command_line, fixed_part};
use crate::{
    Result,
    error::refuse,
    ids::{BatchId, JobId},
    setup::Setup,
    store::{Author, BatchRow, Definition, KeptOptions, Rows, Settings, Store},
    submit::Trust,
};

/// What a batch has from the store.
#[derive(Clone, Default)]
pub(crate) struct Stored {
    /// Set if all of it comes from there, and it can only continue this run.
    pub(crate) run: Option<Arc<StoredRun>>,
    /// The revision of the definition that was read.
    pub(crate) revision: Option<i64>,
    /// How many entries at the end were added to the batch after it began.
    pub(crate) added: usize,
    /// The files that those came from.
    pub(crate) added_from: BTreeSet<String>,
    /// How far each variant is trusted, where it has another source than the batch.
    pub(super) trust: HashMap<usize, Trust>,
}

pub(crate) struct StoredRun {
    pub(crate) row: BatchRow,
    /// What the list is called, which is its name or its file.
    pub(super) title: String,
    fixed: Options,
    /// Those of the first entries.
    pub(super) digests: Vec<[u8; 16]>,
    /// The texts of the first variants.
    texts: Vec<Arc<Options>>,
    /// The files that its options were read from when it was given.
    pub(super) inputs: BTreeSet<PathBuf>,
}

impl StoredRun {
    /// Gives the `resolved` options of a variant the texts that it had, or else the batch's.
    pub(super) fn restore_texts(&self, variant: usize, own: &Options, resolved: &mut Options) {
        let stored = self.texts.get(variant);
        let texts = stored.map_or(&self.fixed, |texts| texts);
        if stored.is_some() || own.system.is_none() {
            resolved.system.clone_from(&texts.system);
        }
        if stored.is_some() || own.schema.is_none() {
            resolved.schema.clone_from(&texts.schema);
        }
    }
}

impl Batch {
    /// The batch as it was last given, with the jobs that have been added to it.
    pub(crate) fn from_store(store: &Store, seq: BatchId) -> Result<Self> {
        let row = store.batch(seq)?;
        let Some(Definition { settings, rows, revision }) = store.definition(seq)? else {
            refuse!(
                "{} was begun by an older fleet, or replaced by a fresh run; only its own command can run it",
                row.id
            );
        };
        let Rows { variants: own, jobs, after } = rows;
        let mut entries = Vec::new();
        let mut digests = Vec::new();
        let mut variants = Vec::new();
        let mut trust = HashMap::new();
        let mut texts: Vec<Arc<Options>> = Vec::new();
        for (job, variant, line) in jobs {
            let content = store.job_content(JobId(job))?;
            // Variants are numbered in the order of their first entries.
            if variant == variants.len() {
                let (KeptOptions(options), author) = &own[variant];
                variants.push((options.clone(), entries.len()));
                trust.insert(variant, Trust::from(*author));
                let its = fixed_part(&store.spec(content.spec)?.options);
                let same = texts.last().filter(|last| ***last == its).cloned();
                texts.push(same.unwrap_or_else(|| Arc::new(its)));
            }
            digests.push(content.digest);
            let id = content.label;
            let prompt = content.prompt;
            let input = content.input;
            entries.push(Entry { id, prompt, input, variant, line });
        }

        let file = settings.file.map(PathBuf::from);
        let inputs = settings.inputs.into_iter().map(PathBuf::from).collect();
        let template = row.template.clone();
        let title = store.batch_name(seq)?.unwrap_or_default();
        Ok(Self {
            entries: Arc::new(entries),
            variants: Arc::new(variants),
            after: Arc::new(after),
            source: settings.source.map(|label| Source { label, file, template }),
            name: row.name.clone(),
            at_once: settings.at_once,
            wait: settings.wait,
            retries: settings.retries,
            halt_after: settings.halt_after,
            budget: row.budget,
            merged_into: settings.merged_into,
            ordered: settings.ordered,
            fork: store.fork_of_batch(seq)?,
            command_line: settings.command_line,
            stored: Stored {
                run: Some(Arc::new(StoredRun {
                    row,
                    title,
                    fixed: settings.fixed.0,
                    digests,
                    texts,
                    inputs,
                })),
                revision: Some(revision.number),
                added: revision.added,
                added_from: settings.added_from,
                trust,
            },
            ..Self::default()
        })
    }

    /// Checks a batch that came from the store, with the jobs that it has there now.
    pub(super) fn check_stored(
        &self,
        run: &StoredRun,
        setup: &Setup,
        store: &Store,
    ) -> Result<CheckedBatch> {
        let Options { cwd, system, system_text, schema, .. } = &self.options;
        if cwd.is_some() || system.is_some() || system_text.is_some() || schema.is_some() {
            refuse!(
                "a batch cannot be resumed with another folder, `system` or `schema`, which would make new jobs of it"
            );
        }
        let mut batch = self.clone();
        if store.revision(run.row.seq)?.map(|it| it.number) != self.stored.revision {
            let Self { entries, variants, after, stored, .. } =
                Self::from_store(store, run.row.seq)?;
            batch = Self { entries, variants, after, stored, ..batch };
        }
        batch.check_as_given(setup)
    }

    /// Checks a batch that came from the store, under the options that it was given.
    pub(super) fn check_as_given(mut self, setup: &Setup) -> Result<CheckedBatch> {
        if let Some(run) = &self.stored.run {
            self.options = self.options.or(&run.row.options);
            self.options.cwd = run.row.folder.as_ref().map(PathBuf::from);
            // A default that has changed since must not widen it.
            self.options.access = self.options.access.or(run.fixed.access);
        }
        self.check(setup, Options::default())
    }

    /// `options` of the batch or of a `variant`, without the names of files that were read before.
    pub(super) fn to_resolve(&self, options: &Options, variant: Option<usize>) -> Options {
        let mut options = options.clone();
        if let Some(run) = &self.stored.run
            && variant.is_none_or(|variant| variant < run.texts.len())
        {
            options.system = None;
            options.schema = None;
        }
        options
    }

    /// How far the options of a variant are trusted.
    pub(super) fn trust_of(&self, variant: usize) -> Trust {
        let usual = match self.source {
            _ if self.is_confined => Trust::Stranger,
            Some(_) => Trust::JobFile,
            None => Trust::Caller,
        };
        self.stored.trust.get(&variant).copied().unwrap_or(usual)
    }
}

impl CheckedBatch {
    /// Stores what the batch was given. `jobs` are those of its entries. The store has the entries
    /// before `first` already, and keeps them as they are.
    pub(crate) fn define(
        &self,
        setup: &Setup,
        store: &Store,
        run: BatchId,
        jobs: &[JobId],
        first: usize,
    ) -> Result<()> {
        if first == 0 {
            store.clear_defined_rows(run)?;
        }
        let rows = self.rows_from(first, jobs);
        store.define_batch(run, &self.settings(setup), &rows, self.batch.stored.added)
    }

    fn rows_from(&self, first: usize, jobs: &[JobId]) -> Rows {
        let batch = &self.batch;
        let mut rows = Rows::default();
        for (variant, (options, first_entry)) in batch.variants.iter().enumerate() {
            if *first_entry >= first {
                rows.variants.push((KeptOptions(options.clone()), batch.trust_of(variant).into()));
            }
        }
        for (place, (job, entry)) in jobs.iter().zip(batch.entries.iter()).enumerate().skip(first) {
            rows.jobs.push((job.0, entry.variant, entry.line));
            if let Some(after) = batch.after.get(&place) {
                rows.after.insert(place, after.clone());
            }
        }
        rows
    }

    fn settings(&self, setup: &Setup) -> Settings {
        // Every field is named, so that a new one does not compile until someone decides on it.
        let Batch {
            source,
            at_once,
            wait,
            retries,
            halt_after,
            merged_into,
            ordered,
            command_line,
            stored,
            // The rows have these.
            entries: _,
            variants: _,
            after: _,
            // Each variant's author says this.
            is_confined: _,
            // The batch's row has these.
            name: _,
            options: _,
            budget: _,
            by: _,
            // Its jobs' specs have this.
            parent: _,
            fork: _,
            // These belong to one reading of the file, or to one run.
            variant_of: _,
            former: _,
            done_already: _,
            field_notes: _,
            rerun: _,
            on_note: _,
            on_event: _,
        } = &self.batch;
        let file = source.as_ref().and_then(|source| source.file.as_ref());
        let mut fixed = self.prepared.fixed.clone();
        if let Some(run) = &stored.run {
            fixed.system.clone_from(&run.fixed.system);
            fixed.schema.clone_from(&run.fixed.schema);
        }
        Settings {
            source: source.as_ref().map(|source| source.label.clone()),
            file: file.map(|file| file.display().to_string()),
            inputs: self.prepared.inputs.iter().map(|it| it.display().to_string()).collect(),
            added_from: stored.added_from.clone(),
            fixed: KeptOptions(fixed),
            at_once: *at_once,
            wait: *wait,
            retries: *retries,
            halt_after: *halt_after,
            merged_into: merged_into.clone(),
            ordered: *ordered,
            command_line: command_line
                .clone()
                .map(|line| command_line::without_secrets(line, setup)),
        }
    }

    /// Whether jobs may have been added to `run` since this was checked, which it would then cut.
    pub(crate) fn is_behind(&self, store: &Store, run: BatchId) -> Result<bool> {
        let stored = &self.batch.stored;
        let revision = store.revision(run)?;
        let matters = stored.run.is_some() || revision.is_some_and(|it| it.added > 0);
        Ok(matters && revision.map(|it| it.number) != stored.revision)
    }
}

impl From<Author> for Trust {
    fn from(author: Author) -> Self {
        match author {
            Author::Caller => Self::Caller,
            Author::JobFile => Self::JobFile,
            Author::Stranger => Self::Stranger,
        }
    }
}

impl From<Trust> for Author {
    fn from(trust: Trust) -> Self {
        match trust {
            Trust::Caller => Self::Caller,
            Trust::JobFile => Self::JobFile,
            Trust::Stranger => Self::Stranger,
        }
    }
}
