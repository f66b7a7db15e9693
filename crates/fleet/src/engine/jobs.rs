//! Takes jobs in, and carries out what their lifecycle decides.

use std::sync::Arc;

use fleet_core::{
    Event, Failure, Outcome, Status,
    lifecycle::{Effect, Input, JobState, Life, MessageKind, Phase, Policy, Wait, advance},
    schedule::Action,
};

use super::{Engine, Session, queue::Ticket, telemetry};
use crate::{
    Error, Result,
    ids::{CallerId, JobId, SpecId},
    spec::Spec,
    step::{Outlet, Signal},
    store::{Answer, JobRow, NewJob, Record, conversation_lock},
    submit::{Rules, Submission, Task, offers::Needs},
};

const UNHEARD: &str =
    "a message to the job has not reached its agent; it is kept for the conversation's next turn";

/// A job that the engine has in hand.
pub(super) struct Job {
    pub(super) ticket: Ticket,
    pub(super) row: JobRow,
}

impl Engine {
    pub(super) fn run(
        &mut self,
        caller: CallerId,
        Submission { spec, task, conversation }: Submission,
        rules: Rules,
        outlet: Outlet,
    ) -> Result<String> {
        let stored_spec = self.store.intern_spec(spec.clone())?;
        let holder = self.presence.id();
        let spec = Arc::new(spec);
        let conversation = conversation.map(Into::into);
        let mut session = Session::new(None, rules, outlet, self.now);
        let id = match task {
            Task::New { label, prompt, input, root, life } => {
                let job = self.store.next_job_id()?;
                if let Some(root) = root {
                    // The conversation may have been pruned since the client looked.
                    self.check_can_wait(root, job)?;
                }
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
                let ticket = Ticket { job, spec, stored: stored_spec, conversation };
                if root.is_none() {
                    session.checks.try_first(&ticket);
                }
                self.enqueue(&mut session, ticket, &record.life);
                if let Some(root) = root {
                    Self::line_up(&mut session, root);
                }
                self.store.insert_job(job, &new, holder, self.now)?
            }
            Task::Reopened(job) => {
                let row = self.store.job(job)?;
                row.check_idle(&self.presence.others)?;
                session.family = self.family_of(&row)?;
                let ticket = Ticket { job, spec, stored: stored_spec, conversation };
                if row.record.life.attempts.is_empty() {
                    session.checks.try_first(&ticket);
                }
                self.reopen(&mut session, ticket, stored_spec, Input::Reopen)?;
                if let (Some(root), None) = (row.root, row.record.started_at) {
                    self.check_can_wait(root, job)?;
                    Self::line_up(&mut session, root);
                }
                self.store.recount_batch_of(job)?;
                row.id
            }
        };
        self.sessions.insert(caller, session);
        Ok(id)
    }

    /// Queues a job that an earlier run began. A person has stepped in, so its timeout starts afresh.
    pub(super) fn reopen(
        &mut self,
        session: &mut Session,
        ticket: Ticket,
        spec: SpecId,
        input: Input,
    ) -> Result<()> {
        let mut record = self.store.job(ticket.job)?.record;
        // A new check is for the row's latest work, which may be a follow-up's.
        let mut author = ticket.job;
        if input == Input::Recheck {
            author = self.store.standing_job(ticket.job)?;
            record.take_work_of(self.store.job(author)?.record);
        }
        advance(&mut record.life, input, &session.policy(), self.now);
        if record.life.rework.phase != Phase::Task
            && let Some(Outcome { text, data, .. }) = self.store.outcome(author)?
        {
            record.answer = Some(Answer { text, data });
        }
        record.ran_for = Default::default();
        self.store.take_over_job(ticket.job, spec, self.presence.id())?;
        self.store.save_job(ticket.job, &record)?;
        if record.has_changed_files() || record.baseline.is_some() {
            session.half_done.push(ticket.clone());
        }
        self.enqueue(session, ticket, &record.life);
        Ok(())
    }

    /// Queues a job according to what it has been through.
    pub(super) fn enqueue(&mut self, session: &mut Session, mut ticket: Ticket, life: &Life) {
        let mut home = None;
        if life.message == MessageKind::First && !life.is_in_review() {
            home = self.fork_home(&ticket.spec);
        }
        if let Some(thread) = life.unfinished_thread() {
            home = self.setup.index_of(&thread.account);
            ticket.conversation.get_or_insert_with(|| conversation_lock(thread).into());
        }
        if life.state == JobState::Checking {
            return session.checks.waiting.push_back(ticket);
        }
        let needs = self.needs(session, &ticket.spec, life);
        let lane = session.queue.lane_for(needs, home);
        match life.state {
            JobState::Queued(Wait::BackOff(until)) => session.queue.push_after(until, lane, ticket),
            _ => session.queue.push(lane, ticket),
        }
    }

    /// The account that can give a fork a copy of its parent's conversation.
    pub(super) fn fork_home(&self, spec: &Spec) -> Option<usize> {
        self.setup.index_of(&spec.forked_thread()?.account)
    }

    /// The needs of a job's next attempt, less the accounts that it is not to go back to.
    pub(super) fn needs(&mut self, session: &Session, spec: &Spec, life: &Life) -> Needs {
        let setup = self.setup.clone();
        let mut needs = Needs::of(&setup, &spec.at(&life.rework), session.rules.budget);
        let is_shunned = |index: usize| life.setbacks.shunned.contains(&setup.accounts[index].name);
        needs.accounts.retain(|(index, _)| !is_shunned(*index));
        if life.is_in_review()
            && let Some(author) = life.account().and_then(|name| setup.index_of(name))
        {
            let mut others = needs.clone();
            others.accounts.retain(|(index, _)| {
                setup.accounts[*index].vendor() != setup.accounts[author].vendor()
            });
            if matches!(self.outlook(session, &others), Some(Action::Start(_) | Action::Queue)) {
                return others;
            }
        }
        needs
    }

    /// What the scheduler would do now with a job that has these needs, if any account fits it.
    pub(super) fn outlook(&mut self, session: &Session, needs: &Needs) -> Option<Action> {
        let fits = needs.offers(&self.setup, &self.catalogs.known).fits;
        if fits.is_empty() {
            return None;
        }
        Some(self.decide(&mut needs.demand(&fits, session.since)).action)
    }

    /// Ends a job that has been taken out of the queue.
    pub(super) fn turn_away(
        &mut self,
        session: &mut Session,
        ticket: Ticket,
        cause: Failure,
    ) -> Result<()> {
        let job = Job { row: self.store.job(ticket.job)?, ticket };
        self.move_on(session, job, Input::Stop(cause), None)
    }

    /// Lets go of a follow-up that is not to be sent. It stays as a job that has not started, and so
    /// its sender gets an error and no outcome.
    pub(super) fn keep_unsent(
        &mut self,
        session: &Session,
        ticket: &Ticket,
        cause: Failure,
    ) -> Result<()> {
        self.store.append_events(ticket.job, &[Event::Note { text: cause.message.clone() }])?;
        self.store.release_job(ticket.job)?;
        self.outbox.publish(&session.outlet, Signal::Failed(Error::Unavailable(cause)));
        Ok(())
    }

    /// Tells a job's lifecycle that an attempt, a check or a wait has ended, and carries out its effects.
    /// `answer` is what an attempt at its task has just said.
    pub(super) fn move_on(
        &mut self,
        session: &mut Session,
        mut job: Job,
        input: Input,
        mut answer: Option<Answer>,
    ) -> Result<()> {
        let has_messages = self.store.has_unheard_messages(job.ticket.job)?;
        let policy =
            Policy { standards: job.ticket.spec.standards(), has_messages, ..session.policy() };
        for effect in advance(&mut job.row.record.life, input, &policy, self.now) {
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
                Effect::Proceed => {
                    let record = &mut job.row.record;
                    record.answer = answer.take().or(record.answer.take());
                    self.proceed(session, &job)?;
                }
                Effect::Conclude { status, failure } => {
                    let judged = job.row.record.answer.take();
                    // A repair that was cut off before it spoke leaves the answer before it.
                    let said =
                        answer.take().filter(|it| judged.is_none() || *it != Answer::default());
                    let Answer { text, data } = said.or(judged).unwrap_or_default();
                    let mut outcome = self.outcome(&job.row, &job.ticket.spec, status);
                    outcome.text = text;
                    outcome.data = data;
                    outcome.error = failure;
                    if has_messages {
                        outcome.notes.push(UNHEARD.to_owned());
                    }
                    self.conclude(session, &job, outcome)?;
                }
                Effect::Interrupt(_) => {
                    unreachable!("a running job is stopped through its attempt")
                }
            }
        }
        Ok(())
    }

    /// Puts a job in line for its next phase, and says why.
    fn proceed(&mut self, session: &mut Session, job: &Job) -> Result<()> {
        let life = &job.row.record.life;
        let objection = life.rework.objection.as_ref().map(ToString::to_string).unwrap_or_default();
        let text = match life.rework.phase {
            Phase::Repair => format!("{objection}; asking for a repair"),
            Phase::Escalation => format!("{objection}; escalating"),
            Phase::Review => "asking for a review".to_owned(),
            Phase::Task => "passing on a message".to_owned(),
            Phase::Check | Phase::Recheck => "checking the work".to_owned(),
        };
        if life.rework.phase == Phase::Escalation {
            session.claims.remove(&job.ticket.job);
        }
        self.tell_of(session, &job.row, Event::Note { text })?;
        self.enqueue(session, job.ticket.clone(), life);
        self.store.save_job(job.ticket.job, &job.row.record)
    }

    /// Stores an event of a job that no agent is working on, and gives it to a caller that takes those.
    pub(super) fn tell_of(&mut self, session: &Session, job: &JobRow, event: Event) -> Result<()> {
        self.store.append_events(job.seq, std::slice::from_ref(&event))?;
        if let Some(outlet) = session.outlet_for(job) {
            self.outbox.publish(&outlet, outlet.signal(event));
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
        let record = &row.record;
        let life = &row.record.life;
        let mut outcome = Outcome::new(&row.id, status, self.now);
        outcome.id.clone_from(&row.label);
        outcome.input.clone_from(&row.input);
        outcome.check.clone_from(&record.check);
        outcome.account = life.last_author().map(|attempt| attempt.account.clone());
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
        if session.batch.is_none() && (job.row.batch.is_some() || job.row.root.is_some()) {
            self.store.recount_batch_of(job.row.root.unwrap_or(job.row.seq))?;
        }
        session.claims.remove(&job.ticket.job);
        if outcome.account.is_some()
            && let Some(deadline) = &mut session.deadline
        {
            deadline.job_ended();
        }
        telemetry::concluded(&outcome);
        if let Some(halt) = session.counter.count(&outcome) {
            session.halt(halt);
        }
        self.mention_skipped(session, &job.row, &outcome)?;
        let status = outcome.status;
        let awaited = if outcome.status == Status::Waiting { outcome.error.clone() } else { None };
        if let Some(cause) = &awaited {
            session.awaited = Some(cause.message.clone());
        }
        let signal = match session.batch {
            Some(_) => Signal::Ended(job.ticket.job),
            None => Signal::Event(Event::Done { outcome: Box::new(outcome) }),
        };
        self.outbox.publish(&session.outlet, signal);
        self.pass_on(session, &job.row, status)?;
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
        if let Some(Answer { text, data }) = row.record.answer.take() {
            outcome.text = text;
            outcome.data = data;
        }
        if before.status() != Some(status) {
            outcome.status = status;
            outcome.error = Some(Failure::stopped());
        }
        self.store.finish_job(job, &row.record, &outcome)?;
        self.store.recount_batch_of(row.root.unwrap_or(job))?;
        Ok(true)
    }
}
