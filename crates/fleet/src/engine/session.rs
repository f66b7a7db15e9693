//! One caller's jobs: a batch, or a single run as a batch of one.

use std::collections::{HashMap, HashSet};

use fleet_core::{
    Event,
    batch::{Halt, HaltCounter},
    lifecycle::{Policy, Standards},
    schedule::Deadline,
};
use jiff::Timestamp;

use super::{
    Outbox,
    check_line::{CORES, Checks},
    family::Family,
    queue::{Queue, Ticket},
};
use crate::{
    ids::{BatchId, JobId},
    setup::Spent,
    step::{Outlet, Signal},
    store::JobRow,
    submit::Rules,
    workspace::pool::Claim,
};

/// The most notes that are remembered, so as not to repeat them.
const MAX_NOTED: usize = 1000;

/// A follow-up that waits for the jobs before it in its conversation.
pub(super) struct Behind {
    pub(super) ticket: Ticket,
    pub(super) root: JobId,
    /// The job that it was last seen to wait for.
    pub(super) awaited: Option<JobId>,
    /// Every job that it has been seen to stand behind.
    pub(super) ahead: HashSet<JobId>,
}

pub(super) struct Session {
    pub(super) batch: Option<BatchId>,
    pub(super) outlet: Outlet,
    pub(super) rules: Rules,
    pub(super) since: Timestamp,
    /// Its count of queued jobs is brought up to date for each decision.
    pub(super) deadline: Option<Deadline>,
    /// Whether it had a deadline, which has passed.
    pub(super) is_late: bool,
    pub(super) queue: Queue,
    pub(super) behind: Option<Behind>,
    /// Present if any of its jobs comes after another.
    pub(super) family: Option<Family>,
    /// Reopened jobs that have changed files, and have yet to take their trees again.
    pub(super) half_done: Vec<Ticket>,
    /// How many of its jobs an agent is working on.
    pub(super) running: usize,
    pub(super) checks: Checks,
    /// The checkouts that are kept for the jobs that may be sent back to them.
    pub(super) claims: HashMap<JobId, Claim>,
    /// Since when jobs have waited for a reset or an outage, with none getting any work done.
    pub(super) stuck_since: Option<Timestamp>,
    pub(super) halt: Option<Halt>,
    /// Unlike a halt, a pause can be taken back.
    pub(super) is_paused: bool,
    /// What the latest of its jobs to end as `waiting` waits for.
    pub(super) awaited: Option<String>,
    /// A job of its batch with this number or a higher one has been added, and is not queued yet.
    pub(super) first_unknown: JobId,
    pub(super) counter: HaltCounter,
    spent: Spent,
    noted: HashSet<String>,
}

impl Session {
    pub(super) fn new(
        batch: Option<BatchId>,
        rules: Rules,
        outlet: Outlet,
        now: Timestamp,
    ) -> Box<Self> {
        Box::new(Self {
            batch,
            outlet,
            rules,
            since: now,
            deadline: None,
            is_late: false,
            queue: Queue::default(),
            behind: None,
            family: None,
            half_done: Vec::new(),
            running: 0,
            checks: Checks::default(),
            claims: HashMap::new(),
            stuck_since: None,
            halt: None,
            is_paused: false,
            awaited: None,
            first_unknown: JobId::default(),
            counter: HaltCounter::new(rules.halt_after),
            spent: Spent::default(),
            noted: HashSet::new(),
        })
    }

    pub(super) fn policy(&self) -> Policy {
        let in_batch = self.batch.is_some();
        Policy {
            retries: self.rules.retries,
            wait: self.rules.wait,
            in_batch,
            batch_is_stopping: in_batch && self.halt == Some(Halt::Stopped),
            standards: Standards::default(),
            has_messages: false,
        }
    }

    /// Keeps a job's checkout for it, unless so many jobs wait that this would fill the disk.
    pub(super) fn keep_claim(&mut self, job: JobId, claim: Claim) {
        if self.claims.len() < self.running + 3 * *CORES {
            self.claims.insert(job, claim);
        }
    }

    /// Takes out the jobs that are `wanted`, whether they wait for an account or for a check.
    pub(super) fn extract(&mut self, wanted: impl Fn(&Ticket) -> bool) -> Vec<Ticket> {
        let (mut taken, rest): (Vec<_>, Vec<_>) = self.checks.waiting.drain(..).partition(&wanted);
        self.checks.waiting = rest.into();
        taken.extend(self.behind.take_if(|it| wanted(&it.ticket)).map(|it| it.ticket));
        taken.extend(self.queue.extract(wanted));
        taken
    }

    pub(super) fn has_jobs_in_line(&self) -> bool {
        !self.queue.is_empty() || !self.checks.waiting.is_empty() || self.behind.is_some()
    }

    /// Where a job's events go, if the caller takes them.
    pub(super) fn outlet_for(&self, job: &JobRow) -> Option<Outlet> {
        if !self.rules.takes_events {
            return None;
        }
        match self.batch {
            Some(_) => Some(self.outlet.for_job(job)),
            None => Some(self.outlet.clone()),
        }
    }

    pub(super) fn spend(&mut self, spent: Spent) {
        self.spent = self.spent + spent;
        if let Some(budget) = self.rules.budget.filter(|budget| self.spent.exhausts(*budget)) {
            self.halt(Halt::Budget(budget));
        }
    }

    /// The first reason stands, unless a stop follows it.
    pub(super) fn halt(&mut self, halt: Halt) {
        if self.halt.is_none() || halt == Halt::Stopped {
            self.halt = Some(halt);
        }
    }

    pub(super) fn may_start(&self) -> bool {
        let has_room = self.rules.at_once.is_none_or(|limit| self.running < limit);
        self.halt.is_none() && !self.is_paused && has_room && !self.checks.is_on_trial()
    }

    /// A check costs nothing, so work that has been paid for is checked even after a halt.
    pub(super) fn may_check(&self) -> bool {
        self.halt != Some(Halt::Stopped) && !self.checks.is_on_trial()
    }

    pub(super) fn is_over(&self) -> bool {
        let is_busy = self.running + self.checks.running > 0
            || self.may_check() && !self.checks.waiting.is_empty();
        !is_busy && (self.halt.is_some() || self.is_paused || !self.has_jobs_in_line())
    }

    /// Whether the caller has yet to be told `text`, which it then counts as having been.
    pub(super) fn is_news(&mut self, text: &str) -> bool {
        if self.noted.len() > MAX_NOTED {
            self.noted.clear();
        }
        !self.noted.contains(text) && self.noted.insert(text.to_owned())
    }

    /// Tells the caller something, unless it has been told the same before.
    pub(super) fn note(&mut self, outbox: &mut Outbox, text: String) {
        if self.is_news(&text) {
            outbox.publish(&self.outlet, Signal::Event(Event::Note { text }));
        }
    }

    /// As [`note`](Self::note), outside any tick.
    pub(super) fn note_at_once(&mut self, text: &str) {
        if self.is_news(text) {
            self.outlet.send(Signal::Event(Event::Note { text: text.to_owned() }));
        }
    }
}
