//! One caller's jobs: a batch, or a single run as a batch of one.

use std::{collections::HashSet, fmt, time::Duration};

use fleet_core::{Access, Budget, Event, Failure, FailureKind, Outcome, Status, text};
use jiff::Timestamp;
use serde_json::Value;

use super::{Board, Outlet, Signal, Ticket, queue::Queue};
use crate::{Result, offers::Needs, price::Spent, record::Record, spec::Spec, store::JobRow};

/// How the note starts that says why a job waits.
pub(crate) const WAITING: &str = "waiting: ";

/// How a caller wants its jobs run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rules {
    pub(crate) at_once: Option<usize>,
    pub(crate) wait: Duration,
    pub(crate) retries: u32,
    pub(crate) halt_after: Option<usize>,
    pub(crate) budget: Option<Budget>,
}

/// Why a batch ended before all its jobs had run. The same batch, run again, continues.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Halt {
    /// The caller let the running jobs finish and had no more started.
    Drained,
    /// The caller, or `fleet stop`, stopped it.
    Stopped,
    /// This many jobs failed.
    Failures(usize),
    /// Several jobs in a row were blocked, and needed this access.
    Blocked(Access),
    /// Several jobs in a row were blocked by their own list of tools.
    BlockedByTools,
    /// This budget is spent.
    Budget(Budget),
}

impl Halt {
    /// Jobs in a row that may be blocked before the rest are taken to need more access too.
    pub const BLOCKED_IN_A_ROW: usize = 3;
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let in_a_row = Self::BLOCKED_IN_A_ROW;
        match self {
            Self::Drained => f.write_str("it was interrupted"),
            Self::Stopped => f.write_str("it was stopped"),
            Self::Failures(count) => write!(f, "{} failed", text::count(*count, "job")),
            Self::BlockedByTools => {
                write!(f, "{in_a_row} jobs in a row were blocked by their `--tools` list")
            }
            Self::Blocked(access) => {
                write!(f, "{in_a_row} jobs in a row were blocked; they needed `--access {access}`")
            }
            Self::Budget(budget) => write!(f, "its budget of {budget} is spent"),
        }
    }
}

/// What a blocked job lacked.
#[derive(Clone, Copy)]
pub(super) enum Need {
    Access(Access),
    Tools,
}

/// How a job's last attempt ended, for its outcome.
#[derive(Default)]
pub(super) struct Ending {
    pub(super) failure: Option<Failure>,
    pub(super) text: String,
    pub(super) data: Option<Value>,
    /// What a blocked job needed.
    pub(super) needed: Option<Need>,
}

pub(crate) struct Session {
    pub(super) batch: Option<i64>,
    pub(super) outlet: Outlet,
    pub(super) rules: Rules,
    pub(super) since: Timestamp,
    pub(super) queue: Queue,
    /// Reopened jobs that have changed files, and have yet to take their trees again.
    pub(super) half_done: Vec<Ticket>,
    pub(super) running: usize,
    /// Since when jobs have waited for a reset or an outage, with none getting any work done.
    pub(super) stuck_since: Option<Timestamp>,
    halt: Option<Halt>,
    spent: Spent,
    failures: usize,
    blocked_in_a_row: usize,
    noted: HashSet<String>,
}

impl Session {
    pub(crate) fn new(board: &Board, batch: Option<i64>, rules: Rules, outlet: Outlet) -> Self {
        Self {
            batch,
            outlet,
            rules,
            since: board.now,
            queue: Queue::default(),
            half_done: Vec::new(),
            running: 0,
            stuck_since: None,
            halt: None,
            spent: Spent::default(),
            failures: 0,
            blocked_in_a_row: 0,
            noted: HashSet::new(),
        }
    }

    /// Queues a job that has not been started.
    pub(crate) fn enqueue(&mut self, needs: &Needs, ticket: Ticket) {
        self.queue.push(needs, None, ticket, None);
    }

    /// Queues a job according to what it has been through.
    pub(super) fn requeue(
        &mut self,
        board: &Board,
        mut ticket: Ticket,
        record: &Record,
        not_before: Option<Timestamp>,
    ) {
        let needs = self.needs(board, &ticket.spec, record);
        let unfinished = record.unfinished_thread();
        let home = unfinished.and_then(|thread| board.setup.index_of(&thread.account));
        ticket.conversation = ticket.conversation.or(unfinished.map(|thread| thread.lock().into()));
        self.queue.push(&needs, home, ticket, not_before);
    }

    /// Queues a job that an earlier run began. A person has stepped in, so its retries and its
    /// timeout start afresh.
    pub(crate) fn reopen(&mut self, board: &Board, ticket: Ticket) -> Result<()> {
        let mut record = board.store.job(ticket.job)?.record;
        (record.setbacks, record.ran_for, record.given_up) = Default::default();
        board.store.save_job(ticket.job, None, &record)?;
        if record.has_changed_files() || record.baseline.is_some() {
            self.half_done.push(ticket.clone());
        }
        self.requeue(board, ticket, &record, None);
        Ok(())
    }

    /// A job's needs, less the accounts that it is not to go back to.
    pub(super) fn needs(&self, board: &Board, spec: &Spec, record: &Record) -> Needs {
        let mut needs = Needs::of(&board.setup, spec, self.rules.budget);
        needs.accounts.retain(|(index, _)| {
            !record.setbacks.shunned.contains(&board.setup.accounts[*index].name)
        });
        needs
    }

    pub(crate) fn spend(&mut self, spent: Spent) {
        self.spent = self.spent + spent;
        if let Some(budget) = self.rules.budget.filter(|budget| self.spent.exhausts(*budget)) {
            self.halt(Halt::Budget(budget));
        }
    }

    pub(super) fn halt(&mut self, halt: Halt) {
        self.halt = Some(self.halt.filter(|_| halt != Halt::Stopped).unwrap_or(halt));
    }

    pub(super) fn may_start(&self) -> bool {
        self.halt.is_none() && self.rules.at_once.is_none_or(|limit| self.running < limit)
    }

    pub(super) fn is_over(&self) -> bool {
        self.running == 0 && (self.halt.is_some() || self.queue.len() == 0)
    }

    /// Tells the caller something, unless it has been told the same before.
    pub(super) fn note(&mut self, board: &mut Board, text: String) {
        if self.noted.len() > 1000 {
            self.noted.clear();
        }
        if self.noted.insert(text.clone()) {
            board.publish(&self.outlet, Signal::Event(Event::Note { text }));
        }
    }

    /// Says why `job` waits, in its log too, since a detached job has no caller to tell.
    pub(super) fn note_wait(&mut self, board: &mut Board, job: i64, cause: &Failure) -> Result<()> {
        let text = format!("{WAITING}{cause}");
        if !self.noted.contains(&text) {
            board.store.append_events(job, &[Event::Note { text: text.clone() }])?;
        }
        self.note(board, text);
        Ok(())
    }

    /// Ends a job that is not running.
    pub(super) fn give_up(
        &mut self,
        board: &mut Board,
        job: i64,
        spec: &Spec,
        failure: Failure,
    ) -> Result<()> {
        let row = board.store.job(job)?;
        self.conclude(board, row, spec, Ending { failure: Some(failure), ..Ending::default() })
    }

    /// Stores a job's outcome, and has the caller told.
    pub(super) fn conclude(
        &mut self,
        board: &mut Board,
        row: JobRow,
        spec: &Spec,
        ending: Ending,
    ) -> Result<()> {
        let (status, settled) = self.status(ending.failure.as_ref());
        let record = &row.record;
        let mut outcome = Outcome::new(&row.id, status, board.now);
        outcome.id.clone_from(&row.label);
        outcome.text = ending.text;
        outcome.data = ending.data;
        outcome.error = ending.failure;
        outcome.account = record.attempts.last().map(|attempt| attempt.account.clone());
        let index = outcome.account.as_ref().and_then(|name| board.setup.index_of(name));
        outcome.vendor = index.map(|index| board.setup.accounts[index].vendor().to_owned());
        outcome.conversation = record.thread.as_ref().map(|thread| thread.conversation.id.clone());
        outcome.model = record.model.clone();
        outcome.access = spec.access();
        (outcome.usage, outcome.cost) = (record.spent.usage, record.spent.cost);
        outcome.attempts = record.attempts.clone();
        outcome.notes = [&spec.notes[..], &record.notes].concat();
        outcome.changed = record.changed.as_ref().map(|files| files.iter().cloned().collect());
        outcome.branch = record.branch.clone();
        outcome.base = record.worktree.as_ref().map(|worktree| worktree.base.clone());
        outcome.duration_ms = record.ran_for.as_millis() as u64;

        board.store.finish_job(row.seq, record, &outcome, settled)?;
        board.unlock(row.seq)?;
        crate::telemetry::concluded(&outcome);
        if settled {
            self.count(status, ending.needed);
        }
        let awaited = outcome.error.clone().filter(|_| status == Status::Waiting);
        let signal = match self.batch {
            Some(_) => Signal::Ended(row.seq),
            None => Signal::Event(Event::Done { outcome: Box::new(outcome) }),
        };
        board.publish(&self.outlet, signal);
        awaited.map_or(Ok(()), |cause| self.wait_behind(board, &row, spec, &cause))
    }

    /// A job's status, and whether it is final. A batch keeps open whatever a later run could do.
    fn status(&self, failure: Option<&Failure>) -> (Status, bool) {
        use FailureKind::{Blocked, Quota, Stopped, Throttle, Timeout, Unavailable};
        let Some(failure) = failure else { return (Status::Ok, true) };
        let in_batch = self.batch.is_some();
        match failure.kind {
            Timeout | Blocked => (Status::Incomplete, true),
            Stopped => (Status::Stopped, !in_batch || self.halt != Some(Halt::Stopped)),
            Quota => (Status::Waiting, false),
            Throttle | Unavailable if in_batch && failure.retry_at.is_some() => {
                (Status::Waiting, false)
            }
            kind if in_batch && kind.needs_person() => (Status::Waiting, false),
            _ => (Status::Failed, true),
        }
    }

    fn count(&mut self, status: Status, needed: Option<Need>) {
        self.failures += usize::from(matches!(status, Status::Failed | Status::Incomplete));
        self.blocked_in_a_row = if needed.is_some() { self.blocked_in_a_row + 1 } else { 0 };
        if let Some(need) = needed.filter(|_| self.blocked_in_a_row >= Halt::BLOCKED_IN_A_ROW) {
            self.halt(match need {
                Need::Access(access) => Halt::Blocked(access),
                Need::Tools => Halt::BlockedByTools,
            });
        } else if self.rules.halt_after.is_some_and(|limit| self.failures >= limit) {
            self.halt(Halt::Failures(self.failures));
        }
    }

    /// Lets go of the jobs that were not started.
    pub(super) fn close(&mut self, board: &mut Board) -> Result<()> {
        let left: Vec<Ticket> = self.queue.lanes.iter_mut().flat_map(|lane| lane.drain()).collect();
        let halt = self
            .halt
            .filter(|halt| !left.is_empty() || matches!(halt, Halt::Stopped | Halt::Drained));
        for ticket in left {
            if self.batch.is_some() {
                board.unlock(ticket.job)?;
                board.store.release_job(ticket.job)?;
            } else {
                self.give_up(board, ticket.job, &ticket.spec, Failure::stopped())?;
            }
        }
        if let Some(batch) = self.batch {
            board.store.hold_batch(batch, None)?;
            board.publish(&self.outlet, Signal::Over(halt));
        }
        Ok(())
    }
}
