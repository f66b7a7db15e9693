//! Begins an attempt on the account that the scheduler chose.

use std::{borrow::Cow, sync::Arc};

use fleet_core::{
    Event, Failure,
    adapter::Message,
    lifecycle::{Effect, Input, Opening, Policy, Running, Work, advance},
    time::between,
};
use jiff::Timestamp;
use tokio::sync::watch;

use super::{Command, Engine, Session, Slot, jobs::Job, queue::Ticket, retell, telemetry};
use crate::{
    Result,
    ids::{CallerId, JobId},
    setup::{Account, Spent},
    spec::Spec,
    step::{self, Assignment, Descent, History, Mail, Meter, Watcher},
    store::{JobRow, conversation_lock},
    submit::offers::Fit,
    workspace::Writer,
};

/// Where a job is to run.
pub(super) struct Choice {
    pub(super) fit: Fit,
    pub(super) reason: String,
    pub(super) more_coming: bool,
}

/// An attempt that is under way.
pub(super) struct Attempt {
    pub(super) caller: CallerId,
    /// Its row lacks the prompt.
    pub(super) job: Job,
    /// The job's spec, as this attempt has it: escalated, or for a review.
    pub(super) spec: Arc<Spec>,
    pub(super) model: Option<String>,
    pub(super) slot: Slot,
    pub(super) reason: String,
    /// What the job's earlier attempts used.
    pub(super) earlier: Spent,
    /// A fingerprint of its prompt.
    pub(super) task: u64,
    /// All the messages to its job.
    pub(super) mail: watch::Sender<Vec<Message>>,
    stop: watch::Sender<Option<Failure>>,
}

impl Attempt {
    pub(super) fn is_stopping(&self) -> bool {
        self.stop.borrow().is_some()
    }

    /// Has the attempt end for this reason, unless it is already ending for another.
    pub(super) fn interrupt(&mut self, cause: Failure, now: Timestamp) {
        let life = &mut self.job.row.record.life;
        for effect in advance(life, Input::Stop(cause), &Policy::default(), now) {
            if let Effect::Interrupt(cause) = effect {
                self.stop.send_replace(Some(cause));
            }
        }
    }
}

impl Engine {
    pub(super) fn launch(
        &mut self,
        caller: CallerId,
        session: &mut Session,
        ticket: Ticket,
        Choice { fit, reason, more_coming }: Choice,
    ) -> Result<()> {
        let setup = self.setup.clone();
        let job = ticket.job;
        let account = &setup.accounts[fit.offer.account];
        let slot = self.accounts.take_slot(&fit.offer, self.presence.id(), self.now);
        for name in ticket.locks() {
            self.try_lock(&name, job)?;
        }
        let mut row = self.store.job(job)?;
        let mut whole_spec = self.store.spec(row.spec)?;
        let mut spec = ticket.spec.clone();
        if let Cow::Owned(changed) = whole_spec.at(&row.record.life.rework) {
            spec = Arc::new(changed.clone());
            whole_spec = changed;
        }
        let written_tree = spec.written_tree();
        if let Some(tree) = written_tree {
            let writer = Writer::new(&setup.host, tree);
            self.store.begin_write(&writer, job, self.presence.id())?;
        }

        let (opening, history) = self.opening(&mut row, account)?;
        let is_watched = ticket.spec.tree.is_some() || account.capabilities.reports_tools;
        let running = Running {
            account: account.name.clone(),
            opening: opening.clone(),
            writes_unseen: written_tree.is_some() && !is_watched,
            stopping: None,
        };
        let record = &mut row.record;
        advance(&mut record.life, Input::Start(running), &session.policy(), self.now);
        record.started_at = Some(self.now);
        let model = fit.shown_model();
        if !record.life.is_in_review() {
            record.model.clone_from(&model);
            record.chose_model = fit.model.is_some();
        }
        fit.notes.iter().for_each(|note| record.note(note));
        self.store.save_job(job, record)?;
        session.running += 1;
        tracing::info!(job = row.id, "starting on {reason}");
        let is_first = record.life.attempts.is_empty();
        telemetry::started(account, is_first.then(|| between(session.since, self.now)));

        let (stop, stopping) = watch::channel(None);

        let task = crate::short_hash(&blake3::hash(row.prompt.as_bytes()));
        let parents = self.parents_of(session, job)?;
        if row.record.life.is_in_review()
            && let Some(root) = row.root
        {
            // The work is that of the whole conversation, and so is the task.
            let mut asked = self.store.thread(root)?;
            asked.retain(|job| job.record.life.has_context());
            row.prompt = Vec::from_iter(asked.into_iter().map(|job| job.prompt)).join("\n\n");
        }
        let (its_mail, mail) = self.open_mail(&mut row)?;
        let watcher = self.watcher(session, &ticket, &row, &fit, stopping, its_mail);
        let assignment = Assignment {
            setup: setup.clone(),
            account: slot.account,
            job: row.id.clone(),
            prompt: parents.brief(std::mem::take(&mut row.prompt)),
            parents,
            input: row.input.clone(),
            descent: self.descent(&whole_spec, account, job),
            spec: whole_spec,
            opening,
            history,
            model: fit.model,
            record: row.record.clone(),
            billing: self.accounts[slot.account].billing_for_turn(),
            more_coming,
        };
        self.outbox.spawn(step::run(assignment, watcher));
        let attempt = Attempt {
            caller,
            earlier: row.record.spent,
            job: Job { ticket, row },
            spec,
            model,
            slot,
            reason,
            task,
            mail,
            stop,
        };
        self.attempts.insert(job, attempt);
        Ok(())
    }

    /// Announces an attempt, and makes what will carry its progress.
    fn watcher(
        &mut self,
        session: &Session,
        ticket: &Ticket,
        row: &JobRow,
        fit: &Fit,
        stopping: watch::Receiver<Option<Failure>>,
        mail: Mail,
    ) -> Watcher {
        let index = fit.offer.account;
        let account = &self.setup.accounts[index];
        let started = Event::Started {
            job: row.id.clone(),
            account: account.name.clone(),
            vendor: account.vendor().to_owned(),
            model: fit.shown_model(),
        };
        // What a reviewer says is no part of the job's answer.
        let outlet = if row.record.life.is_in_review() { None } else { session.outlet_for(row) };
        if let Some(outlet) = &outlet {
            self.outbox.publish(outlet, outlet.signal(started.clone()));
        }
        let meter = Meter {
            setup: self.setup.clone(),
            account: index,
            billed: self.accounts[index].is_billed(&fit.offer.model, self.now),
            models: [fit.offer.model.clone()].into_iter().chain(fit.model.clone()).collect(),
            budget: ticket.spec.options.budget,
            earlier: row.record.spent,
        };
        let mailbox = self.mailbox.clone();
        let job = ticket.job;
        let tell_engine = Box::new(move |update| mailbox.send(Command::Update { job, update }));
        Watcher::new(tell_engine, outlet, stopping, mail, meter, &started)
    }

    /// Whether a fork gets a copy of its parent's conversation. It does not while the parent has a turn
    /// running, since the copy would go on with that turn's task.
    fn descent(&self, spec: &Spec, account: &Account, job: JobId) -> Descent {
        match spec.forked_thread() {
            Some(thread)
                if thread.account == account.name
                    && account.capabilities.fork
                    && !self.is_locked(&conversation_lock(thread), job) =>
            {
                Descent::Copy
            }
            _ => Descent::Record,
        }
    }

    /// How a job begins on an account and, if that is afresh, what it is told of earlier work.
    fn opening(&self, row: &mut JobRow, account: &Account) -> Result<(Opening, History)> {
        if row.record.life.is_in_review() {
            return Ok((Opening::Fresh, History::default()));
        }
        let mut earlier = match row.root {
            Some(root) => self.store.thread(root)?,
            None => Vec::new(),
        };
        let has_context = |job: &JobRow| job.record.life.has_context();
        earlier.retain(|job| job.seq != row.seq && (Some(job.seq) == row.root || has_context(job)));
        if row.record.worktree.is_none() {
            row.record.worktree = earlier.iter().rev().find_map(|job| job.record.worktree.clone());
        }

        let life = &row.record.life;
        let mut history = History::default();
        if account.capabilities.resume {
            let latest = earlier.iter().rfind(|job| has_context(job));
            let before = latest.and_then(|job| job.record.life.thread.as_ref());
            let opening = life.opening_on(&account.name, before);
            if opening != Opening::Fresh {
                return Ok((opening, history));
            }
        }
        for job in &earlier {
            history.asked(&job.prompt);
            retell(&self.store, job, &mut history)?;
        }
        if life.work > Work::NotBegun {
            history.happened(&self.store.events(row.seq, 0)?.0);
        }
        if life.work == Work::Unknown {
            history.may_have_changed_files();
        }
        Ok((Opening::Fresh, history))
    }
}
