//! The loop after an answer: check, review, repair and escalation.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Failure, FailureKind, Options, Step};

/// What a job's work has to pass, and how often it may be sent back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standards {
    /// Whether it has a check, or protected paths.
    pub is_checked: bool,
    /// Whether another agent judges it.
    pub is_reviewed: bool,
    /// How often each model is asked to mend it.
    pub repairs: u32,
    /// Whether another model or effort takes over after that.
    pub can_escalate: bool,
}

impl From<&Options> for Standards {
    fn from(options: &Options) -> Self {
        let is_given =
            |text: &Option<String>| text.as_ref().is_some_and(|it| !it.trim().is_empty());
        let protects = options.protect.as_ref().is_some_and(|patterns| !patterns.is_empty());
        Self {
            is_checked: is_given(&options.check) || protects,
            is_reviewed: is_given(&options.review),
            repairs: options.repairs.unwrap_or(Options::DEFAULT_REPAIRS),
            can_escalate: options.escalate.is_some() || options.escalate_effort.is_some(),
        }
    }
}

impl Standards {
    /// Whether an answer has anything to pass.
    pub fn apply(self) -> bool {
        self.is_checked || self.is_reviewed
    }
}

/// What a job does next, or is doing. One that has ended goes on from here if it is reopened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// An agent does the task.
    #[default]
    Task,
    /// Its work is checked.
    Check,
    /// Work that had its outcome is given another check, and is not sent back if it fails.
    Recheck,
    /// Another agent judges the work.
    Review,
    /// The work is mended in its conversation.
    Repair,
    /// The work is taken over in a new conversation.
    Escalation,
}

impl Phase {
    /// What an attempt in this phase is for.
    pub(super) fn step(self) -> Step {
        match self {
            Self::Task | Self::Check | Self::Recheck => Step::Task,
            Self::Review => Step::Review,
            Self::Repair => Step::Repair,
            Self::Escalation => Step::Escalation,
        }
    }
}

/// What a check came to.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// The work passed.
    Passed,
    /// It failed, as this says.
    Failed(String),
    /// The check could not tell.
    Unknown(Failure),
}

/// Why work is sent back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Objection {
    /// It failed its check, as this says.
    Check(String),
    /// Its reviewer raised these points.
    Review(Vec<String>),
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Check(how) => f.write_str(how),
            Self::Review(points) => write!(f, "the reviewer objects: {}", points.join("; ")),
        }
    }
}

/// How far a job has got through the loop.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rework {
    /// What it does next.
    pub phase: Phase,
    /// Why the work was last sent back.
    pub objection: Option<Objection>,
    /// Whether its attempts have the `escalate` options.
    pub has_escalated: bool,
    /// The repairs that the present model has been asked for.
    repairs: u32,
    /// Whether the latest repair has changed nothing so far.
    is_stuck: bool,
    /// The reviewer's objections to the work as it now is, if it has been reviewed.
    review: Option<Vec<String>>,
}

/// Where the loop sends a job.
pub(super) enum Next {
    Phase(Phase),
    /// The work has passed.
    Accept,
    /// It has failed for good.
    Reject(Failure),
}

impl Rework {
    /// Whether the job has never entered the loop.
    pub fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn note_change(&mut self) {
        self.is_stuck = false;
        self.review = None;
    }

    /// A person has had a job that ended go on, which earns it new repairs.
    pub(super) fn renew(&mut self) {
        self.repairs = 0;
        self.is_stuck = false;
    }

    pub(super) fn answered(&mut self, standards: Standards) -> Next {
        if standards.is_checked { Next::Phase(Phase::Check) } else { self.passed(standards) }
    }

    pub(super) fn reviewed(&mut self, objections: Vec<String>, standards: Standards) -> Next {
        self.review = Some(objections);
        self.passed(standards)
    }

    /// The work has passed any check. No work is reviewed twice, since a review is paid for.
    pub(super) fn passed(&mut self, standards: Standards) -> Next {
        match self.review.clone() {
            _ if !standards.is_reviewed => Next::Accept,
            None => Next::Phase(Phase::Review),
            Some(points) if points.is_empty() => Next::Accept,
            Some(points) => self.send_back(Objection::Review(points), standards),
        }
    }

    pub(super) fn send_back(&mut self, objection: Objection, standards: Standards) -> Next {
        let failure = FailureKind::Check.because(objection.to_string());
        self.objection = Some(objection);
        if self.phase == Phase::Recheck {
            return Next::Reject(failure);
        }
        if self.repairs < standards.repairs && !self.is_stuck {
            self.repairs += 1;
            self.is_stuck = true;
            return Next::Phase(Phase::Repair);
        }
        if standards.can_escalate && !self.has_escalated {
            self.has_escalated = true;
            self.renew();
            return Next::Phase(Phase::Escalation);
        }
        Next::Reject(failure)
    }
}
