//! How a job ended.

use std::ops::Add;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Access, Failure, FailureKind, text::keywords};

keywords! {
    /// How a job ended.
    #[non_exhaustive]
    pub enum Status as "status" {
        /// It gave an answer, which passed any check and review.
        Ok = "ok",
        /// It gave none, or none that passed.
        Failed = "failed",
        /// It timed out, was blocked, asked a question or could not be checked; the text is what it had said.
        Incomplete = "incomplete",
        /// The caller stopped it.
        Stopped = "stopped",
        /// No account can take it yet. It is kept, and can be continued.
        Waiting = "waiting",
        /// It was not run, since a job that it comes after is not `ok`.
        Skipped = "skipped",
    }
}

keywords! {
    /// Where a cost comes from.
    pub enum CostSource as "cost source" {
        /// The vendor stated it.
        Reported = "reported",
        /// It was worked out from the config's prices.
        Estimated = "estimated",
    }
}

/// Tokens used. `input` leaves out both cache counts, and `output` includes thinking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Tokens sent that touched no cache.
    pub input: u64,
    /// Tokens received.
    pub output: u64,
    /// Tokens read from the cache.
    pub cache_read: u64,
    /// Tokens written to the cache.
    pub cache_write: u64,
}

impl Usage {
    /// What was used since `earlier`, for vendors that count over a whole conversation.
    pub fn since(self, earlier: Self) -> Self {
        self.zip(earlier, u64::saturating_sub)
    }

    /// The tokens as a budget counts them: cache reads at their price ratio, or else at a tenth.
    pub fn weighted(self, cache_read_ratio: Option<f64>) -> f64 {
        let at_full_price = self.input as f64 + self.output as f64 + self.cache_write as f64;
        at_full_price + self.cache_read as f64 * cache_read_ratio.unwrap_or(0.1)
    }

    /// The share of the tokens sent that were read from the cache, from 0 to 1, if any were sent.
    pub fn cached_share(self) -> Option<f64> {
        let sent = self.input as f64 + self.cache_read as f64 + self.cache_write as f64;
        (sent > 0.0).then(|| self.cache_read as f64 / sent)
    }

    fn zip(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            input: combine(self.input, other.input),
            output: combine(self.output, other.output),
            cache_read: combine(self.cache_read, other.cache_read),
            cache_write: combine(self.cache_write, other.cache_write),
        }
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }
}

/// What a job's tokens are worth.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// The amount in US dollars.
    pub usd: f64,
    /// Where the amount comes from.
    pub source: CostSource,
    /// Whether it is money billed, and not the list price of work that a plan covered.
    pub billed: bool,
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            usd: self.usd + other.usd,
            source: self.source.max(other.source),
            billed: self.billed && self.usd > 0.0 || other.billed,
        }
    }
}

keywords! {
    /// What an attempt is for.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum Step as "step" {
        /// Doing the task.
        #[default]
        Task = "task",
        /// Mending work that failed its check or its review.
        Repair = "repair",
        /// Taking such work over, with the `escalate` options. The repairs after it have those too.
        Escalation = "escalation",
        /// Judging the work.
        Review = "review",
    }
}

impl Step {
    fn is_task(&self) -> bool {
        *self == Self::Task
    }
}

/// What a job's check last said.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Check {
    /// It is `None` if the check could not tell: it was not found, not executable or out of time.
    pub passed: Option<bool>,
    /// The command's exit code, if it ran and exited.
    pub exit: Option<i32>,
    /// The end of what it printed, with secrets masked.
    pub output: String,
    /// How often the job has been checked.
    pub runs: u32,
}

impl Check {
    /// The result of one run.
    pub fn new(passed: Option<bool>, exit: Option<i32>, output: impl Into<String>) -> Self {
        Self { passed, exit, output: output.into(), runs: 1 }
    }

    /// Whether both failed in the same way. Numbers do not count, since times and paths have them.
    pub fn fails_like(&self, other: &Self) -> bool {
        let words = |check: &Self| check.output.replace(|c: char| c.is_ascii_digit(), "");
        let both_failed = self.passed == Some(false) && other.passed == Some(false);
        both_failed && self.exit == other.exit && words(self) == words(other)
    }
}

/// One try at a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attempt {
    /// The account that was tried.
    pub account: String,
    /// How the try failed, if it did.
    pub error: Option<FailureKind>,
    /// What it was for.
    #[serde(default, skip_serializing_if = "Step::is_task")]
    pub step: Step,
}

/// The result of a job. A job that failed has one too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// fleet's id for the job.
    pub job: String,
    /// The caller's id for it.
    pub id: Option<String>,
    /// The values that its prompt was made from.
    #[serde(default, skip_serializing_if = "crate::Input::is_empty")]
    pub input: crate::Input,
    /// How it ended.
    pub status: Status,
    /// The agent's closing message.
    pub text: String,
    /// The answer, parsed, when the job has a schema.
    pub data: Option<Value>,
    /// The account of the last attempt, reviews aside.
    pub account: Option<String>,
    /// That account's vendor.
    pub vendor: Option<String>,
    /// The model, where it is known.
    pub model: Option<String>,
    /// The access that the job had.
    pub access: Access,
    /// The vendor's id for the conversation.
    pub conversation: Option<String>,
    /// Tokens over all attempts. `None` is unknown, not zero.
    pub usage: Option<Usage>,
    /// Cost over all attempts. `None` is unknown, not zero.
    pub cost: Option<Cost>,
    /// Why the status is not `ok`.
    pub error: Option<Failure>,
    /// What its check last said, if it has been checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
    /// Every try, oldest first.
    pub attempts: Vec<Attempt>,
    /// Things that the caller should know.
    pub notes: Vec<String>,
    /// The files that a writing job changed, from the top of its repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed: Option<Vec<String>>,
    /// The branch that holds the changes of a job that ran in a worktree or in the cloud.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// Whether a `worktree` job left work that is not on its branch. A note says where, and why.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uncommitted: bool,
    /// The commit that a `worktree` job started from. On a cluster, every job in a repository has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    /// When it ended.
    pub finished_at: Timestamp,
    /// The time spent running.
    pub duration_ms: u64,
    /// The job's line in its job file, as that was when this run of the batch read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// Whether an earlier run of the batch produced this outcome.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub carried_over: bool,
}

/// Why [`Outcome::parse`] gave no value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    /// The job gave no answer.
    #[error("the job gave no answer: it ended as `{status}`")]
    NoAnswer {
        /// How it ended.
        status: Status,
        /// Why.
        #[source]
        failure: Option<Box<Failure>>,
    },
    /// The answer is not JSON, or not of the type's shape.
    #[error("the answer does not fit the type that was asked for")]
    Mismatch(#[from] serde_json::Error),
}

impl Outcome {
    /// The outcome of a job about which nothing else is known yet.
    pub fn new(job: impl Into<String>, status: Status, finished_at: Timestamp) -> Self {
        Self {
            job: job.into(),
            id: None,
            input: crate::Input::new(),
            check: None,
            status,
            text: String::new(),
            data: None,
            account: None,
            vendor: None,
            model: None,
            access: Access::default(),
            conversation: None,
            usage: None,
            cost: None,
            error: None,
            attempts: Vec::new(),
            notes: Vec::new(),
            changed: None,
            branch: None,
            uncommitted: false,
            base: None,
            finished_at,
            duration_ms: 0,
            line: None,
            carried_over: false,
        }
    }

    /// Whether the job gave an answer.
    pub fn is_ok(&self) -> bool {
        self.status == Status::Ok
    }

    /// Whether the job is `ok` and could write, and is known to have left no change.
    pub fn changed_nothing(&self) -> bool {
        let lists_none = self.changed.as_ref().is_some_and(Vec::is_empty);
        self.is_ok() && lists_none && self.branch.is_none() && !self.uncommitted
    }

    /// The answer as a `T`: its [`data`](Self::data) if the job had a schema, or else its text,
    /// read as JSON. Only with a schema is the agent told the shape, and asked to repair a miss.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ParseError> {
        if !self.is_ok() {
            let failure = self.error.clone().map(Box::new);
            return Err(ParseError::NoAnswer { status: self.status, failure });
        }
        match &self.data {
            Some(data) => Ok(T::deserialize(data)?),
            None => Ok(serde_json::from_str(&self.text)?),
        }
    }

    /// The failure, if it only means "not now". Its `retry_at` says when, where that is known.
    pub fn not_now(&self) -> Option<&Failure> {
        self.error.as_ref().filter(|failure| failure.kind.is_temporary())
    }
}
