//! The facts about an attempt that has ended, and what they mean.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Opening, Running, Work};
use crate::{
    Access, Failure, FailureKind, Hint, Scope, ToolKind, ToolName,
    adapter::Capabilities,
    schedule::{Claim, Hold, Refusal},
};

/// How far an attempt got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// fleet itself failed, in getting ready for the turn.
    #[default]
    Nowhere,
    /// The vendor was asked.
    Asked,
    /// It accepted the login.
    SignedIn,
    /// The agent said or did something.
    Worked,
}

/// Whether accounts other than the one that just failed could take the job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Elsewhere {
    /// None is able and allowed to.
    #[default]
    Nowhere,
    /// Some are, but not until a person acts.
    AwaitsPerson,
    /// One can, now or after a wait.
    Possible,
}

/// An attempt that has ended.
#[derive(Clone, Debug, PartialEq)]
pub struct AttemptEnd {
    /// Why it gave no answer.
    pub failure: Option<Failure>,
    /// How far it got.
    pub reach: Reach,
    /// Whether the vendor counted any tokens for it.
    pub used_tokens: bool,
    /// Whether it started any tool.
    pub used_tools: bool,
    /// Whether the task was answered, though the answer may have been found wanting afterwards.
    pub answered: bool,
    /// Whether any of the job's attempts has changed a file.
    pub has_changed_files: bool,
    /// Whether this one changed the work: a file, or the answer of a job that only reads.
    pub changed_work: bool,
    /// What it found wrong with the work, if it was a review.
    pub objections: Vec<String>,
    /// Set if the job has spent its budget.
    pub over_budget: Option<Failure>,
    /// The slot that it held.
    pub claim: Claim,
    /// A fingerprint of the job's prompt.
    pub task: u64,
    /// Whether the job named its model.
    pub chose_model: bool,
    /// What its account can do.
    pub capabilities: Capabilities,
    /// The hold that its failure placed or renewed.
    pub hold: Option<Hold>,
    /// Whether another account could take the job.
    pub elsewhere: Elsewhere,
}

impl Reach {
    /// The failure to charge the account with, for an attempt that got this far.
    ///
    /// A CLI that dies before it signs in would do the same for every job. That is the account's
    /// trouble, and must not use up a whole batch.
    pub fn charge(self, failure: &Failure, account: &Capabilities) -> Failure {
        use FailureKind::{Crash, Protocol, Stalled, Unavailable};
        let died = matches!(failure.kind, Crash | Protocol | Stalled);
        if died && account.signs_in && self == Self::Asked {
            return Unavailable.because(&failure.message);
        }
        failure.clone()
    }
}

impl AttemptEnd {
    /// How far this attempt took the task.
    pub(super) fn work_done(&self, running: &Running, has_thread: bool) -> Work {
        use FailureKind::{Budget, Stopped, Timeout};
        let error = self.failure.as_ref().map(|failure| failure.kind);
        let was_paid_for = match error {
            Some(Stopped | Timeout) => self.reach == Reach::Worked,
            Some(Budget) => true,
            _ => false,
        };
        // A remote run may be going on without us, and a second one would be billed as well.
        let was_cut_off = has_thread && (was_paid_for || self.capabilities.remote);
        let was_answered_amiss = self.answered && error.is_some();
        if self.used_tools || self.has_changed_files || was_cut_off || was_answered_amiss {
            return Work::Begun;
        }
        let has_run = self.reach > Reach::Nowhere && error.is_some_and(|kind| !kind.needs_person());
        if running.writes_unseen && has_run { Work::Unknown } else { Work::NotBegun }
    }

    /// Whether the vendor turned the job down before any work, for a reason that may be the job's
    /// or the account's.
    pub(super) fn is_unexplained_refusal(&self, running: &Running, work: Work) -> bool {
        use FailureKind::{Crash, Invalid, Protocol, Stalled};
        let Some(failure) = &self.failure else { return false };
        // What a plain program prints before it fails is as likely an error as work.
        let showed_work = self.reach == Reach::Worked && self.capabilities.streams;
        matches!(failure.kind, Crash | Invalid | Protocol | Stalled)
            && self.reach > Reach::Nowhere
            && !(showed_work || self.used_tokens || work == Work::Begun)
            && running.opening == Opening::Fresh
    }

    pub(super) fn refusal(&self, failure: &Failure, now: Timestamp) -> Refusal {
        let model = &self.claim.model;
        Refusal {
            task: self.task,
            model: model.clone(),
            // A model that the job chose may be all that the account lacks.
            scope: if self.chose_model { Scope::only([model]) } else { Scope::default() },
            message: failure.message.clone(),
            began_at: self.claim.since,
            at: now,
        }
    }
}

/// What became of the tool calls of a turn that gave an answer.
#[derive(Clone, Copy, Debug)]
pub struct ToolUse<'a> {
    /// The kinds of tool that it was refused.
    pub refused: &'a BTreeSet<ToolKind>,
    /// Whether any call, note-taking aside, was let through.
    pub any_ran: bool,
    /// Whether the job has changed a file.
    pub has_changed_files: bool,
}

impl ToolUse<'_> {
    /// Fails an answer that was given without the tools that it needed, by a job that had `access`
    /// and perhaps a list of `tools`.
    pub fn check(self, access: Access, tools: Option<&[ToolName]>) -> Result<(), Failure> {
        let cause = if !self.refused.is_empty() && !self.any_ran {
            "every tool call was refused"
        } else if self.refused.contains(&ToolKind::Edit) && !self.has_changed_files {
            "a write was refused and nothing changed"
        } else {
            return Ok(());
        };
        let blocked = FailureKind::Blocked.because(cause);
        let mut refused = self.refused.iter();
        if tools.is_some_and(|tools| refused.clone().any(|kind| leaves_out(tools, *kind))) {
            return Err(blocked.hinting(Hint::Tools));
        }
        Err(match access {
            Access::Full => {
                blocked.advise("A hook, a deny rule or a policy of the vendor's refused it")
            }
            Access::Read if refused.clone().all(|kind| matches!(kind, ToolKind::Edit | ToolKind::Shell)) => {
                blocked.advise("The job had read access").hinting(Hint::Access(Access::Edit))
            }
            _ if refused.all(|kind| *kind == ToolKind::Read) => blocked.advise(format!(
"A deny rule of the vendor's covers what it tried to read, or that is out of reach of {access} access")),
_ => blocked.advise(format!("The job had {access} access"))
                .hinting(Hint::Access(Access::Full)),
        })
    }
}

/// Whether a list of `tools` lacks one of this `kind`.
fn leaves_out(tools: &[ToolName], kind: ToolKind) -> bool {
    let of_kind: &[ToolName] = match kind {
        ToolKind::Read => &[ToolName::Read, ToolName::Grep, ToolName::Glob, ToolName::Web],
        ToolKind::Edit => &[ToolName::Edit],
        ToolKind::Shell => &[ToolName::Shell],
        _ => &[],
    };
    of_kind.iter().any(|tool| !tools.contains(tool))
}
