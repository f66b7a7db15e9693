//! What a caller asks of a merge.

use std::{fmt, sync::Arc, time::Duration};

use crate::submit::batch::NoteHandler;

/// The branch to merge into, and how. A branch's name converts into one.
#[derive(Clone)]
pub struct MergeRequest {
    pub(super) branch: String,
    pub(super) check: Option<String>,
    pub(super) repairs: Option<u32>,
    pub(super) at_once: Option<usize>,
    pub(super) wait: Option<Duration>,
    pub(super) retries: Option<u32>,
    on_note: Option<NoteHandler>,
}

impl fmt::Debug for MergeRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MergeRequest").field("branch", &self.branch).finish_non_exhaustive()
    }
}

impl<B: Into<String>> From<B> for MergeRequest {
    fn from(branch: B) -> Self {
        Self::new(branch)
    }
}

impl MergeRequest {
    /// A merge into `branch`, which is made at the batch's base if it is not there.
    pub fn new(branch: impl Into<String>) -> Self {
        Self {
            branch: branch.into(),
            check: None,
            repairs: None,
            at_once: None,
            wait: None,
            retries: None,
            on_note: None,
        }
    }

    /// Sets the shell command that the branch must pass. An empty one checks nothing. The default is
    /// the batch's own check, if that names no value of a row.
    pub fn check(mut self, command: impl Into<String>) -> Self {
        self.check = Some(command.into());
        self
    }

    /// Sets how many repairs a row may have, over all merges into this branch. The default is its
    /// job's `repairs`.
    pub fn repairs(mut self, repairs: u32) -> Self {
        self.repairs = Some(repairs);
        self
    }

    /// Sets how many repairs run at once.
    pub fn at_once(mut self, repairs: usize) -> Self {
        self.at_once = Some(repairs.max(1));
        self
    }

    /// Sets how long a repair waits for a reset or an outage. The default is a batch's.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.wait = Some(wait);
        self
    }

    /// Sets how often a repair's crash or stall is retried. The default is twice.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = Some(retries);
        self
    }

    /// Has `handler` told what the merge is doing, or waiting for.
    pub fn on_note(mut self, handler: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_note = Some(Arc::new(handler));
        self
    }

    pub(super) fn note(&self, text: impl AsRef<str>) {
        if let Some(tell) = &self.on_note {
            tell(text.as_ref());
        }
    }
}
