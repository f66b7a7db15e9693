//! Starts checks as cores come free, and takes in what they find.

use std::time::Duration;

use fleet_core::{
    Event, Failure, FailureKind, Hint,
    batch::Halt,
    lifecycle::{Input, Verdict},
};
use tokio::sync::watch;

use super::{
    Command, Engine, Session,
    check_line::{CORES, Trial},
    jobs::Job,
    queue::Ticket,
};
use crate::{
    Result,
    ids::{CallerId, JobId},
    step::check::{self, Examination, Finding, Work},
    store::{Answer, JobRow},
    submit::check_command::has_values,
};

/// A check that is under way.
pub(super) struct RunningCheck {
    pub(super) caller: CallerId,
    ticket: Ticket,
    /// The owner of the lock on its core, which is given up apart from the job's own locks.
    core: JobId,
    pub(super) is_trial: bool,
    since: jiff::Timestamp,
    stop: watch::Sender<Option<Failure>>,
}

impl RunningCheck {
    pub(super) fn interrupt(&self) {
        self.stop.send_replace(Some(Failure::stopped()));
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.stop.borrow().is_some()
    }
}

impl Engine {
    pub(super) fn start_checks(&mut self, caller: CallerId, session: &mut Session) -> Result<()> {
        if session.checks.is_on_trial() {
            return self.hold_trial(caller, session);
        }
        while session.may_check()
            && let Some(ticket) = session.checks.waiting.front().cloned()
        {
            // Only a job that was reopened can lack its locks.
            let is_locked_out = ticket.locks().any(|name| self.is_locked(&name, ticket.job));
            self.alarm.awaits_others |= is_locked_out;
            if is_locked_out {
                break;
            }
            let Some(core) = self.take_core()? else { break };
            session.checks.waiting.pop_front();
            for name in ticket.locks() {
                self.try_lock(&name, ticket.job)?;
            }
            let row = self.store.job(ticket.job)?;
            let work = self.work_of(&row)?;
            self.spawn_check(caller, session, ticket, row, work, core)?;
        }
        Ok(())
    }

    fn hold_trial(&mut self, caller: CallerId, session: &mut Session) -> Result<()> {
        if session.halt.is_some() || !session.has_jobs_in_line() {
            let of_session = self.checks.values().filter(|check| check.caller == caller);
            of_session.for_each(RunningCheck::interrupt);
            return Ok(());
        }
        let Trial::Due(ticket) = &session.checks.trial else { return Ok(()) };
        let ticket = ticket.clone();
        let Some(core) = self.take_core()? else { return Ok(()) };
        session.checks.trial = Trial::Running;
        if !ticket.spec.check().is_some_and(has_values) {
            session.note(&mut self.outbox, "trying the check before any job is run".to_owned());
        }
        let row = self.store.job(ticket.job)?;
        self.spawn_check(caller, session, ticket, row, Work::Base, core)
    }

    /// Locks a core, of those that all fleets share, and gives the lock's owner.
    fn take_core(&mut self) -> Result<Option<JobId>> {
        if self.checks.len() >= *CORES {
            return Ok(None);
        }
        let owner = JobId::of_no_job();
        if self.lock_core(owner)? {
            return Ok(Some(owner));
        }
        self.alarm.awaits_others = true;
        Ok(None)
    }

    fn work_of(&self, row: &JobRow) -> Result<Work> {
        let record = &row.record;
        if record.is_partial {
            return Ok(Work::Partial);
        }
        if let Some(worktree) = record.worktree.clone() {
            return Ok(Work::OnBranch { worktree, has_branch: record.branch.is_some() });
        }
        // What an earlier message changed is still in the tree.
        let thread = self.store.thread(row.root.unwrap_or(row.seq))?;
        let first_commit = thread.iter().find_map(|job| job.record.first_commit.clone());
        let changed = thread.into_iter().flat_map(|job| job.record.changed).flatten().collect();
        Ok(Work::InTree { first_commit, changed })
    }

    fn spawn_check(
        &mut self,
        caller: CallerId,
        session: &mut Session,
        ticket: Ticket,
        row: JobRow,
        work: Work,
        core: JobId,
    ) -> Result<()> {
        let job = ticket.job;
        let is_trial = matches!(work, Work::Base);
        let examination = Examination {
            setup: self.setup.clone(),
            spec: self.store.spec(row.spec)?,
            answer: row.record.answer.as_ref().map(Answer::content).unwrap_or_default(),
            input: row.input,
            work,
            time_left: ticket.spec.timeout().saturating_sub(if is_trial {
                Duration::ZERO
            } else {
                row.record.ran_for
            }),
        };
        let (stop, stopping) = watch::channel(None);
        let mailbox = self.mailbox.clone();
        self.outbox.spawn(async move {
            let finding = Box::new(check::run(examination, stopping).await);
            mailbox.send(Command::Checked { job, finding });
        });
        session.checks.running += 1;
        self.checks
            .insert(job, RunningCheck { caller, ticket, core, is_trial, since: self.now, stop });
        Ok(())
    }

    pub(super) fn end_check(&mut self, job: JobId, mut finding: Finding) -> Result<()> {
        // A check that was abandoned may still have had its finding on the way.
        let Some(check) = self.checks.remove(&job) else { return Ok(()) };
        self.unlock(check.core)?;
        if check.is_stopping() {
            finding = Finding::cut_short(Failure::stopped());
        }
        self.with_session(check.caller, |engine, session| {
            session.checks.running -= 1;
            if let Some(deadline) = &mut session.deadline {
                deadline.check_ended(fleet_core::time::between(check.since, engine.now), *CORES);
            }
            if check.is_trial {
                engine.end_trial(session, job, finding)
            } else {
                engine.take_finding(session, check.ticket, finding)
            }
        })
    }

    fn end_trial(&mut self, session: &mut Session, job: JobId, finding: Finding) -> Result<()> {
        let Verdict::Unknown(mut cause) = finding.verdict else {
            session.checks.trial = Trial::Passed;
            if let Some(check) = finding.check {
                if check.passed == Some(false) {
                    let mut note =
                        "the check fails on the base, so each job has to make it pass".to_owned();
                    if let Some(last) = check.output.lines().next_back() {
                        note += &format!("; it ends with: {last}");
                    }
                    session.note(&mut self.outbox, note);
                }
                session.counter.tried_on_base(check);
            }
            return Ok(());
        };
        if cause.kind == FailureKind::Stopped {
            return Ok(());
        }
        if cause.is_of_setup() {
            session.halt(Halt::Setup);
        } else {
            session.halt(Halt::CheckCannotRun);
            cause = FailureKind::Check.because(cause.message).hinting(Hint::MendCheck);
        }
        // One job carries the cause to the caller, and the rest are left as they are.
        match session.extract(|ticket| ticket.job == job).pop() {
            Some(ticket) => self.turn_away(session, ticket, cause),
            None => Ok(()),
        }
    }

    fn take_finding(
        &mut self,
        session: &mut Session,
        ticket: Ticket,
        finding: Finding,
    ) -> Result<()> {
        let mut job = Job { row: self.store.job(ticket.job)?, ticket };
        let record = &mut job.row.record;
        record.ran_for += finding.took;
        let runs = record.check.as_ref().map_or(0, |earlier| earlier.runs);
        if let Some(mut check) = finding.check {
            check.runs += runs;
            record.check = Some(check);
        } else if finding.verdict == Verdict::Passed {
            // Its check has been taken away.
            record.check = None;
        }
        let over_budget =
            job.ticket.spec.options.budget.and_then(|budget| record.spent.check(budget).err());
        if finding.verdict == Verdict::Passed && record.check.is_some() {
            self.tell_of(session, &job.row, Event::Note { text: "the check passed".to_owned() })?;
        }
        self.move_on(session, job, Input::Checked { verdict: finding.verdict, over_budget }, None)
    }
}
