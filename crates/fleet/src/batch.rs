//! A list of jobs with the way to run them, and its checking as a whole.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use fleet_core::{Budget, Job, Options, text};

use crate::{
    Error, Result,
    builder::Setup,
    dispatch::Rules,
    error::refuse,
    offers::Needs,
    spec::{Resolver, Spec, check_prompt},
};

pub(crate) const MAX_JOBS: usize = 1_000_000;

/// What to make of the last run of the same batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rerun {
    /// Continue it if it is unfinished, and otherwise run anew.
    #[default]
    Continue,
    /// Run anew.
    Fresh,
    /// Reopen it, and run again each job that is not `ok`.
    RetryFailed,
}

pub(crate) type NoteHandler = Arc<dyn Fn(&str) + Send + Sync>;

/// Jobs to run together. Any collection of jobs or prompts converts into one.
///
/// A batch is known by its name, else by its file and folder, else by its content and folder.
#[derive(Default)]
pub struct Batch {
    pub(crate) entries: Vec<Entry>,
    /// Each distinct set of options, with the first entry that has it.
    pub(crate) variants: Vec<(Options, usize)>,
    variant_of: HashMap<String, usize>,
    /// Where a job file came from. Its jobs can only narrow the batch's options.
    pub(crate) source: Option<Source>,
    name: Option<String>,
    pub(crate) options: Options,
    at_once: Option<usize>,
    wait: Option<Duration>,
    retries: Option<u32>,
    halt_after: Option<usize>,
    budget: Option<Budget>,
    pub(crate) ordered: bool,
    pub(crate) rerun: Rerun,
    pub(crate) on_note: Option<NoteHandler>,
}

pub(crate) struct Source {
    /// How errors name it.
    pub(crate) label: String,
    pub(crate) file: Option<PathBuf>,
}

pub(crate) struct Entry {
    pub(crate) id: Option<Box<str>>,
    pub(crate) prompt: Box<str>,
    pub(crate) variant: usize,
    /// Its line in a file, or else its number in the list.
    pub(crate) line: usize,
}

impl<I: IntoIterator<Item: Into<Job>>> From<I> for Batch {
    fn from(jobs: I) -> Self {
        Self::new(jobs)
    }
}

impl Batch {
    /// How long a batch waits for each reset or outage, unless it is told otherwise.
    pub const DEFAULT_WAIT: Duration = Duration::from_hours(6);

    /// A batch of these jobs.
    pub fn new(jobs: impl IntoIterator<Item: Into<Job>>) -> Self {
        let mut batch = Self::default();
        (1..=MAX_JOBS + 1).zip(jobs).for_each(|(number, job)| batch.push(job.into(), number));
        batch
    }

    pub(crate) fn push(&mut self, Job { id, prompt, options }: Job, line: usize) {
        let same_as_last =
            self.entries.last().map(|last| last.variant).filter(|&v| self.variants[v].0 == options);
        let variant = same_as_last.unwrap_or_else(|| {
            *self.variant_of.entry(format!("{options:?}")).or_insert_with(|| {
                self.variants.push((options, self.entries.len()));
                self.variants.len() - 1
            })
        });
        self.entries.push(Entry { id: id.map(Into::into), prompt: prompt.into(), variant, line });
    }

    /// The jobs, each with its own options and without the batch's.
    pub fn jobs(&self) -> impl ExactSizeIterator<Item = Job> {
        self.entries.iter().map(|entry| Job {
            id: entry.id.as_deref().map(Into::into),
            prompt: entry.prompt.to_string(),
            options: self.variants[entry.variant].0.clone(),
        })
    }

    /// Names the batch, so that it is continued whatever its content or folder.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Sets the options of jobs that do not set them. A job file can only narrow these.
    pub fn options(mut self, options: Options) -> Self {
        self.options = options;
        self
    }

    /// Sets how many jobs run at once. The default is as many as the accounts have slots.
    pub fn at_once(mut self, jobs: usize) -> Self {
        self.at_once = Some(jobs.max(1));
        self
    }

    /// Sets how long to wait for each reset or outage. The default is six hours.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.wait = Some(wait);
        self
    }

    /// Sets how often a crash or a stall is retried. The default is twice.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = Some(retries);
        self
    }

    /// Starts no more jobs once this many have failed.
    pub fn halt_after(mut self, failures: usize) -> Self {
        self.halt_after = Some(failures.max(1));
        self
    }

    /// Starts no more jobs once all runs of the batch together have spent this much.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.budget = Some(budget);
        self
    }

    /// Gives outcomes in the order of the jobs, and not as they end.
    pub fn ordered(mut self, ordered: bool) -> Self {
        self.ordered = ordered;
        self
    }

    /// Sets what to make of the last run of the same batch.
    pub fn rerun(mut self, rerun: Rerun) -> Self {
        self.rerun = rerun;
        self
    }

    /// Has `handler` told of failovers and of what the batch is waiting for.
    pub fn on_note(mut self, handler: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_note = Some(Arc::new(handler));
        self
    }

    pub(crate) fn place(&self, entry: &Entry) -> String {
        match &self.source {
            Some(source) => format!("{}:{}", source.label, entry.line),
            None => format!("job {}", entry.line),
        }
    }

    /// Checks every job, before any has run.
    pub(crate) fn prepare(&self, setup: &Setup) -> Result<Prepared> {
        self.check_entries()?;
        let mut resolver = Resolver::new(setup, self.options.clone())?;
        // With no job's own options in it, so that a bad flag is not blamed on the first line.
        let base = resolver.resolve(Options::default(), false);
        let mut variants = Vec::with_capacity(self.variants.len());
        let mut all_needs: Vec<Needs> = Vec::new();
        for (options, first) in &self.variants {
            let mut prepare = || {
                let spec = resolver.resolve(options.clone(), self.source.is_some())?;
                let needs = Needs::of(setup, &spec, self.budget);
                let known = all_needs.iter().rposition(|known| *known == needs);
                if known.is_none() {
                    needs.check(setup)?;
                    all_needs.push(needs);
                }
                let digest = content_digest(options, &spec.options);
                Ok(Variant {
                    spec: Arc::new(spec),
                    needs: known.unwrap_or(all_needs.len() - 1),
                    digest,
                })
            };
            variants.push(prepare().map_err(|error: Error| match &base {
                Err(base) if base.to_string() == error.to_string() => error,
                _ => error.at(self.place(&self.entries[*first])),
            })?);
        }

        let digests = self.digests(|variant| variants[variant].digest);
        let (key, name) = self.identity(resolver.base(), &digests);
        let rules = Rules {
            at_once: self.at_once,
            wait: self.wait.or(setup.wait).unwrap_or(Self::DEFAULT_WAIT),
            retries: self.retries.unwrap_or(setup.retries),
            halt_after: self.halt_after,
            budget: self.budget,
        };
        Ok(Prepared { key, name, rules, variants, needs: all_needs, digests })
    }

    /// What the batch is known by when it is run in `folder`, and what it is called.
    pub(crate) fn identity(&self, folder: &Path, digests: &[[u8; 16]]) -> (String, String) {
        let folder = folder.display();
        match (&self.name, self.source.as_ref().and_then(|source| source.file.as_ref())) {
            (Some(name), _) => (format!("name {name}"), name.clone()),
            (None, Some(file)) => {
                (format!("file {}\n{folder}", file.display()), file.display().to_string())
            }
            (None, None) => (
                format!("content {}\n{folder}", blake3::hash(digests.as_flattened())),
                String::new(),
            ),
        }
    }

    pub(crate) fn check_entries(&self) -> Result<()> {
        if self.entries.len() > MAX_JOBS {
            refuse!("a batch holds at most a million jobs; split it");
        }
        if self.name.as_ref().is_some_and(|name| name.trim().is_empty()) {
            refuse!("the batch's name is empty; give it one, or leave it out");
        }
        let mut lines = HashMap::new();
        for entry in &self.entries {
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

    /// What each job is known by. Jobs that are just alike are told apart by their order.
    pub(crate) fn digests(&self, of_variant: impl Fn(usize) -> blake3::Hash) -> Vec<[u8; 16]> {
        let mut repeats: HashMap<[u8; 16], u128> = HashMap::new();
        let digest = |entry: &Entry| {
            let id = entry.id.as_deref().unwrap_or_default();
            let mut hasher = blake3::Hasher::new();
            hasher
                .update(of_variant(entry.variant).as_bytes())
                .update(&(id.len() as u64).to_le_bytes());
            let hash = hasher.update(id.as_bytes()).update(entry.prompt.as_bytes()).finalize();
            let content = *hash.as_bytes().first_chunk().expect("a hash is 32 bytes");
            let repeat = repeats.entry(content).and_modify(|count| *count += 1).or_default();
            u128::from_le_bytes(content).wrapping_add(*repeat).to_le_bytes()
        };
        self.entries.iter().map(digest).collect()
    }
}

/// What changes the answer counts as a job's content. Where and how it is run does not.
pub(crate) fn content_digest(own: &Options, resolved: &Options) -> blake3::Hash {
    let content = serde_json::json!([own, resolved.system, resolved.schema]);
    blake3::hash(content.to_string().as_bytes())
}

/// What checking a batch worked out.
pub(crate) struct Prepared {
    pub(crate) key: String,
    pub(crate) name: String,
    pub(crate) rules: Rules,
    pub(crate) variants: Vec<Variant>,
    pub(crate) needs: Vec<Needs>,
    /// One for each entry.
    pub(crate) digests: Vec<[u8; 16]>,
}

pub(crate) struct Variant {
    pub(crate) spec: Arc<Spec>,
    /// An index into [`Prepared::needs`].
    pub(crate) needs: usize,
    digest: blake3::Hash,
}
