//! Why a turn did not give an answer.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Hint, Scope,
    text::{self, keywords},
};

keywords! {
    /// The kinds of failure, told apart by what fleet does next.
    #[non_exhaustive]
    pub enum FailureKind as "failure kind" {
        /// A window is spent. The job moves or waits for the reset, at no cost in retries.
        Quota = "quota",
        /// The vendor asked for fewer requests.
        Throttle = "throttle",
        /// The vendor is down or out of reach.
        Unavailable = "unavailable",
        /// The login is missing, wrong or expired.
        Auth = "auth",
        /// The account needs money, or would be billed when it should not be.
        Billing = "billing",
        /// An administrator or a trust setting forbids the run.
        Policy = "policy",
        /// The vendor's program was not found.
        NotInstalled = "not_installed",
        /// This account cannot serve the model.
        Model = "model",
        /// The program ended without a result.
        Crash = "crash",
        /// The program said something that makes no sense.
        Protocol = "protocol",
        /// The turn ended with no text and no tool call.
        Empty = "empty",
        /// The first-output or idle deadline passed.
        Stalled = "stalled",
        /// The job ran out of time.
        Timeout = "timeout",
        /// The job needed more access than it had.
        Blocked = "blocked",
        /// The job did something that it was not allowed to.
        Guard = "guard",
        /// The job cannot work as it was asked.
        Invalid = "invalid",
        /// The answer does not match the schema.
        Schema = "schema",
        /// The work did not pass its check or its review, or that could not be told.
        Check = "check",
        /// The agent asked a question, which a follow-up can answer.
        Question = "question",
        /// The budget is spent.
        Budget = "budget",
        /// The caller stopped the job.
        Stopped = "stopped",
        /// A job that it comes after is not `ok`.
        Skipped = "skipped",
    }
}

impl FailureKind {
    /// Whether the account stays unusable until a person mends it.
    pub fn needs_person(self) -> bool {
        matches!(self, Self::Auth | Self::Billing | Self::Policy | Self::NotInstalled)
    }

    /// Whether it passes with time, so that the same work can be asked for again later.
    pub fn is_temporary(self) -> bool {
        matches!(self, Self::Quota | Self::Throttle | Self::Unavailable)
    }

    /// A failure of this kind.
    pub fn because(self, message: impl Into<String>) -> Failure {
        let message = message.into();
        let scope = Scope::default();
        Failure {
            kind: self,
            message,
            hint: None,
            retry_at: None,
            awaits_reading: false,
            scope,
            averts_bill: false,
        }
    }
}

/// A failure, made with [`FailureKind::because`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Failure {
    /// What kind it is.
    pub kind: FailureKind,
    /// The cause, in the vendor's words where it gave any, and the next step.
    pub message: String,
    /// The next step, where that is the caller's to take.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<Hint>,
    /// When trying again should work, if that is known.
    pub retry_at: Option<Timestamp>,
    /// Whether that is only the next try at reading the quota, and no reset.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_reading: bool,
    /// The models that it concerns. The default is the whole account.
    #[serde(skip)]
    pub scope: Scope,
    /// Whether the vendor would have gone on, and fleet stopped it so as not to be billed.
    #[serde(skip)]
    pub averts_bill: bool,
}

impl Failure {
    /// The failure of a job that its caller stopped.
    pub fn stopped() -> Self {
        FailureKind::Stopped.because("the job was stopped")
    }

    /// Whether the job's checkout could not be set up, so that no other job's could be either.
    pub fn is_of_setup(&self) -> bool {
        self.hint == Some(Hint::MendSetup)
    }

    /// Whether the job's check cannot run where it starts from, so that no other job's could either.
    pub fn is_of_check_itself(&self) -> bool {
        self.hint == Some(Hint::MendCheck)
    }

    /// Orders obstacles by when they lift. Those that need a person come last.
    pub fn lifting_order(&self) -> impl Ord + use<> {
        (self.kind.needs_person(), self.retry_at.unwrap_or(Timestamp::MAX))
    }

    /// Sets when trying again should work.
    pub fn until(mut self, retry_at: impl Into<Option<Timestamp>>) -> Self {
        self.retry_at = retry_at.into();
        self
    }

    /// Narrows the failure to some models.
    pub fn only(mut self, scope: Scope) -> Self {
        self.scope = scope;
        self
    }

    /// Marks a failure that only averts a bill, so that its hold ends once overage is allowed.
    pub fn unless_overage(mut self) -> Self {
        self.averts_bill = true;
        self
    }

    /// Sets the step that the caller can take.
    pub fn hinting(mut self, hint: Hint) -> Self {
        self.hint = Some(hint);
        self
    }

    /// Adds a step that reads the same to every caller, such as logging in, to the message.
    pub fn advise(mut self, advice: impl AsRef<str>) -> Self {
        self.message = text::sentences(&self.message, advice.as_ref());
        self
    }
}
