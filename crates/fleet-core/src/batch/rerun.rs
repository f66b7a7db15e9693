//! What a later run of a batch keeps of an earlier one.

use crate::{Access, Outcome};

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

/// How a job ended for good in an earlier run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Past {
    /// Whether it gave an answer.
    pub is_ok: bool,
    /// The access that it had.
    pub access: Access,
    /// Whether it left changes in a tree or on a branch.
    pub has_changed_files: bool,
}

/// What becomes of such a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Its outcome is carried over.
    Kept,
    /// It goes on from where it ended.
    Continued,
    /// It is run from the start, as a new job.
    Repeated,
}

impl From<&Outcome> for Past {
    fn from(outcome: &Outcome) -> Self {
        let lists_changes = outcome.changed.as_ref().is_some_and(|files| !files.is_empty());
        let has_changed_files = lists_changes || outcome.branch.is_some();
        Self { is_ok: outcome.is_ok(), access: outcome.access, has_changed_files }
    }
}

impl Rerun {
    /// The fate of a job that ended as in `past`, in a run that gives it `access`.
    pub fn fate(self, past: Past, access: Access) -> Fate {
        let has_more_access = access > past.access;
        match self {
            Self::Fresh => Fate::Repeated,
            // Its answer may only say what it would have done. Changes show that it did the work.
            _ if past.is_ok && has_more_access && !past.has_changed_files => Fate::Repeated,
            _ if past.is_ok => Fate::Kept,
            Self::RetryFailed => Fate::Continued,
            Self::Continue if has_more_access => Fate::Continued,
            Self::Continue => Fate::Kept,
        }
    }
}
