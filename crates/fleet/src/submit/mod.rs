//! Turns a request or a job file into jobs that are complete, checked and consented to.

pub(crate) mod batch;
pub(crate) mod check_command;
pub(crate) mod consent;
pub(crate) mod files;
#[cfg(feature = "job-files")]
pub(crate) mod jobfile;
#[cfg(feature = "job-files")]
mod names;
pub(crate) mod offers;
mod patterns;
mod resolver;
mod simulated;
pub(crate) mod standards;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

pub(crate) use consent::Trust;
use fleet_core::{Budget, FailureKind, Hint, Job, lifecycle::Life};
use fleet_vendors::VENDORS;
pub(crate) use resolver::Resolver;

use crate::{Error, Result, error::refuse, ids::JobId, setup::Setup, spec::Spec};

/// The longest prompt. Some vendors take no more on their stdin.
pub const MAX_PROMPT_BYTES: usize = 10_000_000;

/// How a caller wants its jobs run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rules {
    pub(crate) at_once: Option<usize>,
    pub(crate) wait: Duration,
    pub(crate) retries: u32,
    pub(crate) halt_after: Option<usize>,
    pub(crate) budget: Option<Budget>,
    /// Whether the caller is given its jobs' events.
    pub(crate) takes_events: bool,
}

/// A single job that has been checked, and is ready for the queue.
pub(crate) struct Submission {
    pub(crate) spec: Spec,
    pub(crate) task: Task,
    /// The lock on the conversation that it continues.
    pub(crate) conversation: Option<String>,
}

pub(crate) enum Task {
    New {
        label: Option<String>,
        prompt: String,
        input: crate::Input,
        /// The first job of its conversation, if fleet began that.
        root: Option<JobId>,
        life: Box<Life>,
    },
    /// A stored job that did not get to its end.
    Reopened(JobId),
}

impl Task {
    pub(crate) fn new(job: Job, root: Option<JobId>, life: Life) -> Self {
        Self::New {
            label: job.id,
            prompt: job.prompt,
            input: job.input,
            root,
            life: Box::new(life),
        }
    }
}

/// The accounts that `names` mean, or all that the user set up if it is empty.
pub(crate) fn accounts_named(setup: &Setup, names: &[String]) -> Result<Vec<usize>> {
    Ok(consent::candidates(setup, Some(names).filter(|names| !names.is_empty()))?.0)
}

/// A job's input as it is stored.
pub(crate) fn input_as_json(input: &crate::Input) -> Option<String> {
    (!input.is_empty()).then(|| serde_json::json!(input).to_string())
}

pub(crate) fn check_prompt(prompt: &str) -> Result<()> {
    if prompt.trim().is_empty() {
        refuse!("the prompt is empty");
    }
    if prompt.len() > MAX_PROMPT_BYTES {
        refuse!("the prompt is over the limit of 10 MB; name a file in it instead");
    }
    Ok(())
}

pub(crate) fn folder(path: &Path) -> Result<PathBuf> {
    match dunce::canonicalize(path) {
        Ok(folder) if folder.is_dir() => Ok(folder),
        Ok(_) => refuse!("{} is not a folder", path.display()),
        Err(error) => refuse!("cannot work in {}: {error}", path.display()),
    }
}

/// The error for a fleet with no account, which says what could be one.
fn nothing_set_up(setup: &Setup) -> Error {
    let installed = VENDORS.iter().filter(|vendor| vendor.installed(&setup.host).is_some());
    let installed: Vec<&str> = installed.map(|vendor| vendor.name).collect();
    let config = crate::setup::config_path(&setup.host);
    let nothing = FailureKind::NotInstalled.because("no account is set up");
    let found = format!("Found {}", installed.join(", "));
    Error::Unavailable(match installed.first() {
        Some(first) if config.exists() => nothing
            .advise(format!(
                "{found}: add a line such as `[accounts.{first}]` to {}",
                config.display()
            ))
            .hinting(Hint::Prefer((*first).to_owned())),
        Some(first) => nothing.advise(found).hinting(Hint::SetUp(Some((*first).to_owned()))),
        None => {
            let programs: Vec<_> = VENDORS.iter().filter_map(|vendor| vendor.program).collect();
            nothing
                .advise(format!("None of {} is on the PATH: install one", programs.join(", ")))
                .hinting(Hint::SetUp(None))
        }
    })
}
