//! A list of jobs, with the way to run them.

mod additions;
mod check;
pub(crate) mod command_line;
pub(crate) mod deadline;
mod earlier;
mod edges;
mod fates;
mod forks;
#[cfg_attr(not(feature = "job-files"), allow(dead_code, reason = "only a job file has lines"))]
mod former;
mod identity;
mod recall;
mod stored;

use std::{collections::HashMap, fmt, path::PathBuf, sync::Arc, time::Duration};

pub(crate) use additions::Addition;
pub(crate) use check::CheckedBatch;
pub(crate) use earlier::Earlier;
pub(crate) use fates::fingerprints;
pub use fleet_core::batch::{By, Rerun};
use fleet_core::{Budget, Event, Job, Options};
pub(crate) use former::FormerReading;
pub(crate) use identity::{content_digest, digests};

use stored::Stored;

use crate::{spec::Fork, store::CommandLine};

pub(crate) const MAX_JOBS: usize = 1_000_000;

pub(crate) type NoteHandler = Arc<dyn Fn(&str) + Send + Sync>;

pub(crate) type EventHandler = Arc<dyn Fn(&BatchEvent) + Send + Sync>;

/// Something that happened in one of a batch's jobs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BatchEvent {
    /// fleet's id for the job.
    pub job: String,
    /// The caller's id for it.
    pub id: Option<String>,
    /// What happened. It is never [`Event::Done`]: outcomes come from the batch's run.
    pub event: Event,
}

/// Jobs to run together. Any collection of jobs or prompts converts into one.
///
/// A batch is known by its folder and its name, else its file, else its content.
#[derive(Clone, Default)]
pub struct Batch {
    pub(crate) entries: Arc<Vec<Entry>>,
    /// Each distinct set of options, with the first entry that has it.
    pub(crate) variants: Arc<Vec<(Options, usize)>>,
    variant_of: Arc<HashMap<String, usize>>,
    /// The `after` of each entry that has one, by its index.
    pub(crate) after: Arc<HashMap<usize, Vec<String>>>,
    /// Where a job file came from. Its jobs can only narrow the batch's options.
    pub(crate) source: Option<Source>,
    /// Whether its jobs come from someone who is not trusted, and `options` are what they are granted.
    pub(crate) is_confined: bool,
    pub(crate) former: Arc<FormerReading>,
    /// How many of the file's tasks have `passes: true`, and so are no jobs.
    pub(crate) done_already: usize,
    /// What to say about how its fields were taken.
    pub(crate) field_notes: Vec<String>,
    name: Option<String>,
    pub(crate) options: Options,
    pub(crate) at_once: Option<usize>,
    pub(crate) by: Option<By>,
    pub(crate) wait: Option<Duration>,
    pub(crate) retries: Option<u32>,
    halt_after: Option<usize>,
    budget: Option<Budget>,
    pub(crate) merged_into: Option<String>,
    /// The job that its jobs are forks of, as the caller named it.
    pub(crate) parent: Option<String>,
    /// That job's conversation, once it has been looked up.
    pub(crate) fork: Option<Arc<Fork>>,
    pub(crate) ordered: bool,
    pub(crate) command_line: Option<CommandLine>,
    pub(crate) stored: Stored,
    pub(crate) rerun: Rerun,
    pub(crate) on_note: Option<NoteHandler>,
    pub(crate) on_event: Option<EventHandler>,
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("name", &self.name)
            .field("jobs", &self.entries.len())
            .finish_non_exhaustive()
    }
}

#[derive(Clone)]
pub(crate) struct Source {
    /// How errors name it.
    pub(crate) label: String,
    pub(crate) file: Option<PathBuf>,
    pub(crate) template: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) id: Option<Box<str>>,
    pub(crate) prompt: Box<str>,
    /// As JSON, which takes a fraction of the memory.
    pub(crate) input: Option<Box<str>>,
    pub(crate) variant: usize,
    /// Its line in a file, or else its number in the list.
    pub(crate) line: usize,
}

impl Entry {
    pub(crate) fn input(&self) -> crate::Input {
        let parse = |json| serde_json::from_str(json).unwrap_or_default();
        self.input.as_deref().map(parse).unwrap_or_default()
    }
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
        for (number, job) in (1..=MAX_JOBS + 1).zip(jobs) {
            batch.push(job.into(), number);
        }
        batch
    }

    pub(crate) fn push(&mut self, Job { id, prompt, input, after, options, .. }: Job, line: usize) {
        if !after.is_empty() {
            Arc::make_mut(&mut self.after).insert(self.entries.len(), after);
        }
        let same_as_last =
            self.entries.last().map(|last| last.variant).filter(|&v| self.variants[v].0 == options);
        let variant = same_as_last.unwrap_or_else(|| {
            *Arc::make_mut(&mut self.variant_of).entry(format!("{options:?}")).or_insert_with(
                || {
                    Arc::make_mut(&mut self.variants).push((options, self.entries.len()));
                    self.variants.len() - 1
                },
            )
        });
        Arc::make_mut(&mut self.entries).push(Entry {
            id: id.map(Into::into),
            prompt: prompt.into(),
            input: super::input_as_json(&input).map(Into::into),
            variant,
            line,
        });
    }

    /// The jobs, each with its own options and without the batch's.
    pub fn jobs(&self) -> impl ExactSizeIterator<Item = Job> {
        self.entries.iter().enumerate().map(|(index, entry)| {
            let mut job = Job::new(&*entry.prompt).options(self.variants[entry.variant].0.clone());
            job.id = entry.id.as_deref().map(Into::into);
            job.input = entry.input();
            job.after = self.after.get(&index).cloned().unwrap_or_default();
            job
        })
    }

    /// Names the batch, so that it is continued whatever its content.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Sets the options of jobs that do not set them. A job file can only narrow these.
    pub fn options(mut self, options: Options) -> Self {
        self.options = options;
        self
    }

    /// Treats the jobs as coming from someone who is not trusted, as
    /// [`Request::within`](crate::Request::within) does for one. The [options](Self::options) that
    /// have been set so far count as theirs, so call this afterwards.
    pub fn within(mut self, granted: Options) -> Self {
        let shared = std::mem::replace(&mut self.options, granted);
        for (own, _) in Arc::make_mut(&mut self.variants) {
            if let (Some(folder), Some(cwd)) = (&shared.cwd, &mut own.cwd) {
                *cwd = folder.join(&cwd);
            }
            *own = std::mem::take(own).or(&shared);
        }
        self.is_confined = true;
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

    /// Says that the batch is to be [merged](crate::Fleet::merge) into `branch`. A run that was
    /// merged there in the last 12 hours is then continued, since its work would only be done twice.
    pub fn to_be_merged_into(mut self, branch: impl Into<String>) -> Self {
        self.merged_into = Some(branch.into());
        self
    }

    /// Starts every job from a copy of the conversation of an earlier `job`, so that what that one
    /// read is read once. They take its model, effort and instructions where the batch sets none, and
    /// none of its permissions. A job that cannot have a copy is given a record of the conversation.
    pub fn forked_from(mut self, job: impl Into<String>) -> Self {
        self.parent = Some(job.into());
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

    /// Has `handler` told of each job's events, from within [`BatchRun::next`](crate::BatchRun::next).
    /// Jobs wait for a caller that is some megabytes behind with them.
    pub fn on_event(mut self, handler: impl Fn(&BatchEvent) + Send + Sync + 'static) -> Self {
        self.on_event = Some(Arc::new(handler));
        self
    }
}

/// The part of `resolved` options that a resumed batch must not work out anew.
fn fixed_part(resolved: &Options) -> Options {
    let mut fixed = Options::default();
    fixed.access = Some(resolved.access.unwrap_or_default());
    fixed.system.clone_from(&resolved.system);
    fixed.schema.clone_from(&resolved.schema);
    fixed
}
