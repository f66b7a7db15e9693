//! Tells an account that refuses every job from a job that every account would refuse.
//!
//! A vendor's wording cannot tell them apart, so evidence does: the account is held once it has
//! refused different tasks in a row, and another account has done one of them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Account, Claim};
use crate::{FailureKind, Scope};

/// The different tasks that an account must refuse in a row.
const TASKS_IN_A_ROW: usize = 2;

/// An account's refusal of a job, before any work and for no reason that fleet knows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    /// A fingerprint of the task, so that one task counts once however often it is sent.
    pub task: u64,
    /// The model that it would have used, or `""`.
    pub model: String,
    /// The models that the refusal is evidence against.
    pub scope: Scope,
    /// The vendor's words.
    pub message: String,
    /// When the attempt began.
    pub began_at: Timestamp,
    /// When it was refused.
    pub at: Timestamp,
}

/// The refusals since the account last served a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Refusals {
    /// When the first was.
    since: Option<Timestamp>,
    tasks: Vec<u64>,
    /// Whether another account has done one of the tasks.
    done_elsewhere: bool,
}

impl Refusals {
    /// A job that was already running says nothing about how new ones are received.
    pub(super) fn served(&mut self, claim: &Claim) {
        if self.since.is_some_and(|since| since <= claim.since) {
            *self = Self::default();
        }
    }
}

impl Account {
    /// The account has refused a job.
    pub fn refused(&mut self, refusal: &Refusal) {
        let refusals = &mut self.state.refusals;
        refusals.since.get_or_insert(refusal.at);
        if refusals.tasks.len() < TASKS_IN_A_ROW && !refusals.tasks.contains(&refusal.task) {
            refusals.tasks.push(refusal.task);
        }
        self.hold_if_at_fault(refusal, refusal.at);
    }

    /// Another account has done the job that this one refused.
    pub fn done_elsewhere(&mut self, refusal: &Refusal, now: Timestamp) {
        let refusals = &mut self.state.refusals;
        let is_current = refusals.since.is_some_and(|since| since <= refusal.at);
        if is_current && !refusals.done_elsewhere {
            refusals.done_elsewhere = true;
            self.hold_if_at_fault(refusal, now);
        }
    }

    fn hold_if_at_fault(&mut self, refusal: &Refusal, now: Timestamp) {
        let refusals = &self.state.refusals;
        if refusals.done_elsewhere && refusals.tasks.len() >= TASKS_IN_A_ROW {
            let message = format!("it refuses jobs that another account does: {}", refusal.message);
            let failure = FailureKind::Policy.because(message).only(refusal.scope.clone());
            let claim = Claim {
                serial: 0,
                owner: 0,
                model: refusal.model.clone(),
                since: refusal.began_at,
            };
            self.hold(&failure, &claim, now);
        }
    }
}
