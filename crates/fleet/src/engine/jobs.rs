//! Takes jobs in, and carries out what their lifecycle decides.

use std::sync::Arc;

use fleet_core::{
    Event, Failure, Outcome, Status,
    lifecycle::{Effect, Input, JobState, Life, Policy, Wait, advance},
};
use serde_json::Value;

use super::{Engine, Session, queue::Ticket, telemetry};
use crate::{
    Result,
    ids::{CallerId, JobId},
    spec::Spec,
    step::{Outlet, Signal},
    store::{JobRow, NewJob, Record, conversation_lock},
    submit::{Rules, Submission, Task, offers::Needs},
};

/// A job that the engine has in hand.
pub(super) struct Job {
    pub(super) ticket: Ticket,
    pub(super) row: JobRow,
}

/// What a job's last attempt said.
#[derive(Default)]
pub(super) struct Answer {
    pub(super) text: String,
    pub(super) data: Option<Value>,
}

impl Engine {
    pub(super) fn run(
        &mut self,
        caller: CallerId,
        Submission { spec, task, conversation }: Submission,
        rules: Rules,
        outlet: Outlet,
    ) -> Result<String> {
        let (stored_spec, holder) = (self.store.intern_spec(spec.clone())?, self.presence.id());
        let (spec, conversation) = (Arc::new(spec), conversation.map(Into::into));
        let mut session = Session::new(None, rules, outlet, self.now);
        let id = match task {
            Task::New { label, prompt, input, root, life } => {
                if let Some(root) = root {
                    // The conversation may have been pruned since the client looked.
                    self.store.job(root)?;
                }
                let job = self.store.next_job_id()?;
                let record = Record { life: *life, ..Record::default() };
                let input = crate::submit::input_as_json(&input);
                let new = NewJob {
                    root,
                    input: input.as_deref(),
                    spec: stored_spec,
                    label: label.as_deref(),
                    prompt: &prompt,
                    record: Some(&record).filter(|record| record.life != Life::default()),
                    ..NewJob::default()
                };
                self.enqueue(&mut session, Ticket { job, spec, conversation }, &record.life);
                self.store.insert_job(job, &new, holder, self.now)?
            }
            Task::Reopened(job) => {
                let row = self.store.job(job)?;
                row.check_idle(&self.presence.others)?;
                self.store.take_over_job(job, stored_spec, holder)?;
                self.reopen(&mut session, Ticket { job, spec, conversation })?;
                row.id
            }
        };
        self.sessions.insert(caller, session);
        Ok(id)
    }

    /// Queues a job that an earlier run began. A person has stepped in, so its timeout starts afresh.
    pub(super) fn reopen(&self, session: &mut Session, ticket: Ticket) -> Result<()> {
        let mut record = self.store.job(ticket.job)?.record;
        advance(&mut record.life, Input::Reopen, &session.policy(), self.now);
        record.ran_for = Default::default();
        self.store.save_job(ticket.job, &record)?;
        if record.has_changed_files() || record.baseline.is_some() {
            session.half_done.push(ticket.clone());
        }
        self.enqueue(session, ticket, &record.life);
        Ok(())
    }

    /// Queues a job according to what it has been through.
    fn enqueue(&self, session: &mut Session, mut ticket: Ticket, life: &Life) {
        let mut home = None;
        if let Some(thread) = life.unfinished_thread() {
            home = self.setup.index_of(&thread.account);
            ticket.conversation.get_or_insert_with(|| conversation_lock(thread).into());
        }
        let needs = self.needs(session, &ticket.spec, life);
        let lane = session.queue.lane_for(needs, home);
        match life.state {
            JobState::Queued(Wait::BackOff(until)) => session.queue.push_after(until, lane, ticket),
            _ => session.queue.push(lane, ticket),
        }
    }

    /// A job's needs, less the accounts that it is not to go back to.
    pub(super) fn needs(&self, session: &Session, spec: &Spec, life: &Life) -> Needs {
        let mut needs = Needs::of(&self.setup, spec, session.rules.budget);
        let is_shunned =
            |index: usize| life.setbacks.shunned.contains(&self.setup.accounts[index].name);
        needs.accounts.retain(|(index, _)| !is_shunned(*index));
        needs
    }

    /// Ends a job that has been taken out of the queue.
    pub(super) fn turn_away(
        &mut self,
        session: &mut Session,
        ticket: Ticket,
        cause: Failure,
    ) -> Result<()> {
        let job = Job { row: self.store.job(ticket.job)?, ticket };
        self.move_on(session, job, Input::Stop(cause), Answer::default())
    }

    /// Gives a job an input that ends an attempt or a wait, and carries out what follows.
    pub(super) fn move_on(
        &mut self,
        session: &mut Session,
        mut job: Job,
        input: Input,
        mut answer: Answer,
    ) -> Result<()> {
        for effect in advance(&mut job.row.record.life, input, &session.policy(), self.now) {
            match effect {
                Effect::CountRefusal { account, refusal } => {
                    if let Some(index) = self.setup.index_of(&account) {
                        self.accounts[index].refused(&refusal);
                    }
                }
                Effect::ConfirmRefusal { account, refusal } => {
                    if let Some(index) = self.setup.index_of(&account) {
                        self.accounts[index].done_elsewhere(&refusal, self.now);
                    }
                }
                Effect::Unlock => self.unlock(job.ticket.job)?,
                Effect::Requeue(cause) => self.requeue(session, &job, &cause)?,
                Effect::Conclude { status, failure } => {
                    let mut outcome = self.outcome(&job.row, &job.ticket.spec, status);
                    outcome.text = std::mem::take(&mut answer.text);
                    outcome.data = answer.data.take();
                    outcome.error = failure;
                    self.conclude(session, &job, outcome)?;
                }
                Effect::Interrupt(_) => {
                    unreachable!("a running job is stopped through its attempt")
                }
            }
        }
        Ok(())
    }

    fn requeue(&mut self, session: &mut Session, job: &Job, cause: &Failure) -> Result<()> {
        let record = &job.row.record;
        let account = record.life.attempts.last().map_or("", |last| &last.account);
        telemetry::failed_over(account, cause.kind);
        let text = format!("{account} failed ({}): {cause}", cause.kind);
        let note = Event::Note { text: text.clone() };
        self.store.append_events(job.ticket.job, std::slice::from_ref(&note))?;
        // A batch's jobs mostly fail alike, and once is enough to hear of that.
        if session.batch.is_none() || session.is_news(&text) {
            self.outbox.publish(&session.outlet, Signal::Event(note));
        }
        self.enqueue(session, job.ticket.clone(), &record.life);
        self.store.save_job(job.ticket.job, record)
    }

    /// A job's outcome, as far as its record tells it.
    fn outcome(&self, row: &JobRow, spec: &Spec, status: Status) -> Outcome {
        let (record, life) = (&row.record, &row.record.life);
        let mut outcome = Outcome::new(&row.id, status, self.now);
        outcome.id.clone_from(&row.label);
        outcome.input.clone_from(&row.input);
        outcome.account = life.attempts.last().map(|attempt| attempt.account.clone());
        let index = outcome.account.as_ref().and_then(|name| self.setup.index_of(name));
        outcome.vendor = index.map(|index| self.setup.accounts[index].vendor().to_owned());
        outcome.conversation = life.thread.as_ref().map(|thread| thread.conversation.id.clone());
        outcome.model.clone_from(&record.model);
        outcome.access = spec.access();
        outcome.usage = record.spent.usage;
        outcome.cost = record.spent.cost;
        outcome.attempts.clone_from(&life.attempts);
        outcome.notes = [&spec.notes[..], &record.notes].concat();
        outcome.changed = record.changed.as_ref().map(|files| files.iter().cloned().collect());
        outcome.branch.clone_from(&record.branch);
        outcome.uncommitted = record.uncommitted;
        outcome.base = record.worktree.as_ref().map(|worktree| worktree.base.clone());
        outcome.duration_ms = record.ran_for.as_millis() as u64;
        outcome
    }

    /// Stores a job's outcome, and has the caller told.
    fn conclude(&mut self, session: &mut Session, job: &Job, outcome: Outcome) -> Result<()> {
        self.store.finish_job(job.ticket.job, &job.row.record, &outcome)?;
        if let Some(root) = job.row.root
            && job.row.record.life.has_context()
        {
            self.store.succeed(root, job.ticket.job)?;
        }
        telemetry::concluded(&outcome);
        if let Some(halt) = session.counter.count(&outcome) {
            session.halt(halt);
        }
        let awaited = if outcome.status == Status::Waiting { outcome.error.clone() } else { None };
        let signal = match session.batch {
            Some(_) => Signal::Ended(job.ticket.job),
            None => Signal::Event(Event::Done { outcome: Box::new(outcome) }),
        };
        self.outbox.publish(&session.outlet, signal);
        match awaited {
            Some(cause) if job.row.record.has_changed_files() => {
                self.wait_behind(session, job, &cause)
            }
            _ => Ok(()),
        }
    }

    /// Has the jobs that need the tree of a job that is left half done wait with it, so that none
    /// builds on half its work.
    fn wait_behind(&mut self, session: &mut Session, job: &Job, cause: &Failure) -> Result<()> {
        let Some(tree) = job.ticket.spec.exclusive_tree() else { return Ok(()) };
        let message =
            format!("job {} has work half done in {}: {cause}", job.row.id, tree.display());
        let failure = cause.kind.because(message).until(cause.retry_at);
        for ticket in session.queue.extract(|ticket| ticket.spec.exclusive_tree() == Some(tree)) {
            self.turn_away(session, ticket, failure.clone())?;
        }
        Ok(())
    }

    pub(super) fn give_up(&mut self, job: JobId) -> Result<bool> {
        let mut row = self.store.job(job)?;
        let before = row.record.life.state.clone();
        advance(&mut row.record.life, Input::GiveUp, &Policy::default(), self.now);
        let is_running = row.check_idle(&self.presence.others).is_err();
        let state = &row.record.life.state;
        if is_running || *state == before {
            return Ok(false);
        }
        let status = state.status().expect("it has just been given up");
        let mut outcome = match self.store.outcome(job)? {
            Some(outcome) => outcome,
            None => self.outcome(&row, &self.store.spec(row.spec)?, status),
        };
        if before.status() != Some(status) {
            outcome.status = status;
            outcome.error = Some(Failure::stopped());
        }
        self.store.finish_job(job, &row.record, &outcome)?;
        Ok(true)
    }
}
