//! What commands and their answers carry.

use std::collections::HashSet;

use fleet_core::{
    Failure, FailureKind, Usage,
    schedule::{Account, Decision, Demand},
};
use jiff::Timestamp;

use crate::{
    ids::JobId,
    store::BatchRow,
    submit::offers::{Fit, Needs, Offers},
};

/// When to ask for an account's quota.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Probe {
    WhenDue,
    /// A job cannot start without the answer.
    ForJob,
    /// A person has asked for it.
    ForPerson,
}

/// Every account as it was at one moment, for the client to report on.
pub(crate) struct View {
    pub(crate) accounts: Vec<Account>,
    pub(crate) now: Timestamp,
}

/// When to fetch a catalog that the store has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refetch {
    WhenOld,
    /// Also if it is a guess, since whoever asks again may well have logged in since.
    WhenOldOrGuessed,
    Now,
}

/// A batch that the engine has begun to run.
pub(crate) struct Accepted {
    pub(crate) row: BatchRow,
    /// Whether an earlier run began it.
    pub(crate) continues: bool,
    /// Its jobs, in the order of its entries.
    pub(crate) jobs: Vec<JobId>,
    /// Those of them that an earlier run finished.
    pub(crate) carried_over: HashSet<JobId>,
}

/// A run of the same batch that another fleet is busy with.
pub(crate) struct Rival {
    pub(crate) row: BatchRow,
    pub(crate) pid: Option<u32>,
    /// The job that it has, if it is not running the batch itself.
    pub(crate) job: Option<String>,
}

/// A job's offers, and the latest decision among them.
pub(crate) struct Routed {
    pub(crate) offers: Offers,
    pub(crate) demand: Demand,
    pub(crate) decision: Decision,
}

/// Where some jobs would go, and the accounts as they were then.
pub(crate) struct Routing {
    pub(crate) routes: Vec<Routed>,
    pub(crate) view: View,
}

pub(crate) struct LeaseRequest {
    pub(crate) needs: Needs,
    pub(crate) priority: i32,
    pub(crate) since: Timestamp,
    /// Until when it waits for a reset; `None` if it waits for nothing, not even a slot.
    pub(crate) deadline: Option<Timestamp>,
}

pub(crate) enum LeaseAnswer {
    Granted(Fit),
    /// It is to ask again, once a slot, a reading or a catalog may have come.
    Queued,
    /// It is to ask again, and waits for a reset or the end of an outage.
    Parked(Failure),
}

/// How a lease's work went.
pub(crate) struct LeaseEnd {
    pub(crate) failure: Option<Failure>,
    pub(crate) usage: Option<Usage>,
    pub(crate) worked: bool,
}

impl LeaseEnd {
    /// One job's worth of work, whose result nobody gave.
    pub(crate) fn unknown() -> Self {
        let failure = Some(FailureKind::Stopped.because("the lease was dropped"));
        Self { failure, usage: None, worked: true }
    }
}
