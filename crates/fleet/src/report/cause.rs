//! Why a row needs a person.

use fleet_core::{FailureKind, Outcome, Status, merge::LeftOutCause};
use serde::Serialize;

/// Why a row needs a person. What holds up the most comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// An account needs a login, money, a permission or its program.
    Account,
    /// Its checkout could not be set up.
    Setup,
    /// Its check could not tell.
    Unchecked,
    /// The agent asked a question.
    Question,
    /// It needed more access than it had.
    Blocked,
    /// It never passed its check or its review.
    Check,
    /// It conflicts with what has landed.
    Conflict,
    /// It passes alone, and fails beside what has landed.
    BreaksTip,
    /// It was left out of the merge for another reason.
    LeftOut,
    /// It left work that is not on its branch.
    Uncommitted,
    /// It failed in another way.
    Failed,
    /// It ran out of time or budget, or was stopped.
    CutShort,
    /// Its process ended before it did.
    Interrupted,
    /// It waits for a reset, or for the end of an outage.
    Waiting,
    /// A job that it comes after is not `ok`.
    Skipped,
    /// The batch ended before it began.
    NotStarted,
}

impl Cause {
    /// Why a job that ended so needs a person, if it does.
    pub(super) fn of_outcome(outcome: &Outcome) -> Option<Self> {
        if outcome.is_ok() {
            return outcome.uncommitted.then_some(Self::Uncommitted);
        }
        if outcome.status == Status::Skipped {
            return Some(Self::Skipped);
        }
        let Some(failure) = &outcome.error else { return Some(Self::Failed) };
        Some(match (failure.kind, outcome.status) {
            _ if failure.kind.needs_person() => Self::Account,
            _ if failure.is_of_setup() => Self::Setup,
            _ if failure.is_of_check_itself() => Self::Unchecked,
            (_, Status::Waiting) => Self::Waiting,
            (FailureKind::Question, _) => Self::Question,
            (FailureKind::Blocked, _) => Self::Blocked,
            (FailureKind::Check, Status::Failed) => Self::Check,
            (FailureKind::Check, _) => Self::Unchecked,
            (FailureKind::Budget, _) | (_, Status::Incomplete | Status::Stopped) => Self::CutShort,
            _ => Self::Failed,
        })
    }

    /// The same for a row that a merge left out. It is `None` if the merge has nothing against it.
    pub(super) fn of_merge(cause: LeftOutCause) -> Option<Self> {
        match cause {
            LeftOutCause::NotOk | LeftOutCause::Undecided => None,
            LeftOutCause::Conflict => Some(Self::Conflict),
            LeftOutCause::Check => Some(Self::BreaksTip),
            _ => Some(Self::LeftOut),
        }
    }
}
