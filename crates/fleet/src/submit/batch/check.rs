//! Checks a batch as a whole, before any of it has run.

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
    sync::Arc,
};

use fleet_core::{Budget, Options, Workspace, batch::Graph, text};

use jiff::Timestamp;

use super::{Batch, Entry, MAX_JOBS, content_digest, digests, fixed_part, former::FormerIdentity};
use crate::{
    Error, Result,
    error::refuse,
    ids::{BatchId, JobKey, SpecId},
    setup::Setup,
    spec::Spec,
    store::NewJob,
    submit::{Resolver, Rules, Trust, check_command, check_prompt, offers::Needs, standards},
    workspace::Pins,
};

impl Batch {
    pub(crate) fn place(&self, entry: &Entry) -> String {
        match &self.source {
            Some(source) => format!("{}:{}", source.label, entry.line),
            None => format!("job {}", entry.line),
        }
    }

    /// Checks every job, with `remembered` in the place of the options that the batch leaves out.
    pub(super) fn check(&self, setup: &Setup, remembered: Options) -> Result<CheckedBatch> {
        let remembered = remembered.unset_in(&self.options);
        let mut batch = self.clone();
        batch.options = batch.options.or(&remembered);
        if let Some(fork) = &self.fork {
            batch.options = fork.fill(setup, batch.options);
        }
        Ok(CheckedBatch {
            prepared: batch.prepare(setup)?,
            batch,
            remembered,
            remembered_budget: None,
        })
    }

    fn prepare(&self, setup: &Setup) -> Result<Prepared> {
        self.check_entries()?;
        let mut resolver = Resolver::new(setup, self.to_resolve(&self.options, None))?
            .for_batch()
            .forking(self.fork.clone());
        // With no job's own options in it, so that a bad flag is not blamed on the first line.
        let base = resolver.resolve(Options::default(), Trust::Caller);
        let run = self.stored.run.as_deref();
        let mut variants = Variants::default();
        for (variant, (options, first)) in self.variants.iter().enumerate() {
            let own = self.to_resolve(options, Some(variant));
            let trust = self.trust_of(variant);
            let at_its_line = |error: Error| match &base {
                Err(base) if base.to_string() == error.to_string() => error,
                _ => error.at(self.place(&self.entries[*first])),
            };
            let (mut spec, gone) = match resolver.resolve(own.clone(), trust) {
                Ok(spec) => (spec, None),
                Err(error) => match resolver.resolve_in_gone_folder(own, trust) {
                    Some(spec) => (spec, Some(Box::new(at_its_line(error)))),
                    None => return Err(at_its_line(error)),
                },
            };
            if let Some(run) = run {
                run.restore_texts(variant, options, &mut spec.options);
            }
            standards::check_accounts(setup, &spec, self.budget).map_err(at_its_line)?;
            let needs = Needs::of(setup, &spec, self.budget);
            variants.add(setup, options, spec, needs, gone).map_err(at_its_line)?;
        }
        let Variants { variants, needs, .. } = variants;
        self.check_inputs(&variants)?;

        let of_variant = |variant: usize| variants[variant].digest;
        let mut digests = digests(self.entries.iter(), of_variant);
        if let Some(run) = run {
            digests[..run.digests.len()].copy_from_slice(&run.digests);
        }
        let slips = base
            .iter()
            .flat_map(|base| crate::submit::patterns::notes_on_slips(base, &setup.defaults));
        let notes =
            self.note(|variant| variants[variant].spec.options.priority).into_iter().chain(slips);
        let of_fork = self
            .fork
            .iter()
            .zip(&base)
            .flat_map(|(fork, base)| fork.notes(base, self.parent.is_some()));
        let kept = match (&self.parent, &self.fork) {
            (None, Some(fork)) => Some(format!("its jobs are still forks of job {}", fork.job)),
            _ => None,
        };
        let notes = notes.chain(kept).chain(of_fork);
        let note = notes.reduce(|first, second| format!("{first}. {second}"));
        let inherited = base.map(|base| base.options).unwrap_or_default();
        let of_no_options = content_digest(&Options::default(), &inherited);
        let folder = resolver.base();
        let (identity, name) = self.identity(folder, &digests);
        let (key, name) = match run {
            Some(run) => (run.row.key.clone(), run.title.clone()),
            None => (self.key(folder).unwrap_or_else(|| format!("2 {identity}")), name),
        };
        let read_before = run.into_iter().flat_map(|run| run.inputs.iter().cloned());
        Ok(Prepared {
            key,
            fixed: fixed_part(&inherited),
            former: self.former_identity(folder, &digests, of_variant, of_no_options),
            folder: folder.display().to_string(),
            workspace: inherited.workspace,
            checked_at: setup.host.now(),
            name,
            rules: Rules {
                at_once: self.at_once,
                wait: self.wait.or(setup.wait).unwrap_or(Self::DEFAULT_WAIT),
                retries: self.retries.unwrap_or(setup.retries),
                halt_after: self.halt_after,
                budget: self.budget,
                takes_events: self.on_event.is_some(),
            },
            note,
            graph: Arc::new(self.graph(|job| &variants[self.entries[job].variant].spec)?),
            inputs: resolver.into_files_read().into_iter().chain(read_before).collect(),
            variants,
            needs,
            digests,
        })
    }

    /// Checks that each job has the values that its check names.
    fn check_inputs(&self, variants: &[Variant]) -> Result<()> {
        let mut commands = HashMap::new();
        for entry in self.entries.iter() {
            let spec = &variants[entry.variant].spec;
            let Some(template) = spec.check().filter(|it| check_command::has_values(it)) else {
                continue;
            };
            if !commands.contains_key(template) {
                commands.extend(standards::parse(spec)?.map(|command| (template, command)));
            }
            standards::check_input(&commands[template], &entry.input())
                .map_err(|error| error.at(self.place(entry)))?;
        }
        Ok(())
    }

    /// What the user should be told of how the file was read, given each variant's priority.
    pub(crate) fn note(&self, priority: impl Fn(usize) -> Option<i32>) -> Option<String> {
        let done = match self.done_already {
            0 => None,
            1 => Some("1 task has `passes: true`, so it is not run".to_owned()),
            count => Some(format!("{count} tasks have `passes: true`, so they are not run")),
        };
        let notes =
            done.into_iter().chain(self.priority_note(priority)).chain(self.field_notes.clone());
        notes.reduce(|first, second| format!("{first}. {second}"))
    }

    /// Says so if a file's own priorities change its order. In many task lists 1 is the most urgent.
    fn priority_note(&self, of_variant: impl Fn(usize) -> Option<i32>) -> Option<String> {
        let has_priorities = self.variants.iter().any(|(own, _)| own.priority.is_some());
        if self.source.is_none() || !has_priorities {
            return None;
        }
        let priority = |entry: &Entry| of_variant(entry.variant).unwrap_or_default();
        let [earlier, later] = self
            .entries
            .array_windows()
            .find(|[earlier, later]| priority(later) > priority(earlier))?;
        Some(format!(
            "`priority` changes the order, since higher goes first: {} (priority {}) starts before {} (priority {}). Rename the field to keep the file's order",
            self.place(later),
            priority(later),
            self.place(earlier),
            priority(earlier)
        ))
    }

    pub(crate) fn check_entries(&self) -> Result<()> {
        if self.entries.len() > MAX_JOBS {
            refuse!("a batch holds at most a million jobs; split it");
        }
        if self.name.as_ref().is_some_and(|name| name.trim().is_empty()) {
            refuse!("the batch's name is empty; give it one, or leave it out");
        }
        let mut lines = HashMap::new();
        for entry in self.entries.iter() {
            check_prompt(&entry.prompt).map_err(|error| error.at(self.place(entry)))?;
            if let Some(id) = &entry.id
                && let Some(first) = lines.insert(id, entry)
            {
                refuse!(
                    "{}: the id {:?} is already used at {}",
                    self.place(entry),
                    text::clip(id, 80),
                    self.place(first)
                );
            }
        }
        Ok(())
    }
}

/// A batch that has been checked.
pub(crate) struct CheckedBatch {
    /// Its options include those that are `remembered`.
    pub(crate) batch: Batch,
    pub(crate) prepared: Prepared,
    /// The options that it takes from the run that it continues.
    pub(crate) remembered: Options,
    pub(crate) remembered_budget: Option<Budget>,
}

impl CheckedBatch {
    pub(crate) fn tell_note(&self) {
        if let (Some(tell), Some(note)) = (&self.batch.on_note, &self.prepared.note) {
            tell(note);
        }
    }

    /// The options of the job at `index`.
    pub(crate) fn variant(&self, index: usize) -> &Variant {
        &self.prepared.variants[self.batch.entries[index].variant]
    }

    /// The whole spec of a variant, with the commit that its worktrees start from.
    pub(crate) fn pinned_spec(&self, variant: usize, pins: &Pins) -> Result<Spec> {
        let mut spec = self.prepared.variants[variant].whole_spec();
        pins.apply(&mut spec)?;
        Ok(spec)
    }

    /// The job at `index`, as it is to be stored in `run`.
    pub(crate) fn new_job(&self, index: usize, run: BatchId, spec: SpecId) -> NewJob<'_> {
        let entry = &self.batch.entries[index];
        NewJob {
            batch: Some(run),
            digest: Some(&self.prepared.digests[index]),
            spec,
            label: entry.id.as_deref(),
            prompt: &entry.prompt,
            input: entry.input.as_deref(),
            ..NewJob::default()
        }
    }

    pub(crate) fn job_key(&self, index: usize) -> JobKey {
        self.variant(index).folder.with(self.prepared.digests[index])
    }
}

/// What checking a batch worked out.
pub(crate) struct Prepared {
    pub(crate) key: String,
    /// The options that stay as they are now when the batch is resumed.
    pub(super) fixed: Options,
    pub(crate) former: FormerIdentity,
    pub(crate) folder: String,
    /// The workspace of jobs that name none, wherever it was set.
    pub(crate) workspace: Option<Workspace>,
    pub(crate) checked_at: Timestamp,
    pub(crate) name: String,
    pub(crate) rules: Rules,
    pub(crate) variants: Vec<Variant>,
    pub(crate) needs: Vec<Needs>,
    /// One for each entry.
    pub(crate) digests: Vec<[u8; 16]>,
    pub(crate) graph: Arc<Graph>,
    /// What the caller should be told before it runs.
    pub(crate) note: Option<String>,
    /// The files that its options were read from.
    pub(crate) inputs: BTreeSet<PathBuf>,
}

/// A set of options that some of a batch's jobs have.
pub(crate) struct Variant {
    /// It lacks `texts`.
    pub(crate) spec: Arc<Spec>,
    /// Its `system`, `system_text` and `schema`, which can be long, and are mostly those of the variant before.
    texts: Arc<Options>,
    /// An index into [`Prepared::needs`].
    pub(crate) needs: usize,
    digest: blake3::Hash,
    pub(super) check_digest: u64,
    pub(super) folder: JobKey,
    /// Set if its folder is gone, which does no harm to the jobs that are done.
    pub(super) gone: Option<Box<Error>>,
}

impl Variant {
    pub(crate) fn whole_spec(&self) -> Spec {
        let spec = Spec::clone(&self.spec);
        Spec { options: spec.options.or(&self.texts), ..spec }
    }
}

/// Variants, with each distinct set of needs among them.
#[derive(Default)]
struct Variants {
    variants: Vec<Variant>,
    needs: Vec<Needs>,
    index_of_needs: HashMap<Needs, usize>,
}

impl Variants {
    fn add(
        &mut self,
        setup: &Setup,
        own: &Options,
        mut spec: Spec,
        needs: Needs,
        gone: Option<Box<Error>>,
    ) -> Result<()> {
        let next = self.needs.len();
        let index = *self.index_of_needs.entry(needs.clone()).or_insert(next);
        if index == next {
            needs.check(setup)?;
            self.needs.push(needs);
        }

        let digest = content_digest(own, &spec.options);
        let mut texts = Options::default();
        texts.system = spec.options.system.take();
        texts.system_text = spec.options.system_text.take();
        texts.schema = spec.options.schema.take();
        let texts = match self.variants.last() {
            Some(last) if *last.texts == texts => last.texts.clone(),
            _ => Arc::new(texts),
        };
        let folder = JobKey::of_folder(spec.cwd());
        self.variants.push(Variant {
            check_digest: spec.check_digest(),
            spec: Arc::new(spec),
            texts,
            needs: index,
            digest,
            folder,
            gone,
        });
        Ok(())
    }
}
