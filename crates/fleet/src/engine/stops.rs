//! Halting sessions, stopping jobs for any process, and closing the sessions that are over.

use fleet_core::{Failure, batch::Halt};

use super::{Engine, LeaseEnd, Session};
use crate::{
    Error, Result,
    ids::{CallerId, JobId},
    step::Signal,
    store::StopTarget,
};

impl Engine {
    pub(super) fn halt(&mut self, caller: CallerId, halt: Halt) {
        let Some(session) = self.sessions.get_mut(&caller) else { return };
        session.halt(halt);
        if halt == Halt::Stopped {
            for attempt in self.attempts.values_mut().filter(|attempt| attempt.caller == caller) {
                attempt.interrupt(Failure::stopped(), self.now);
            }
            for check in self.checks.values().filter(|check| check.caller == caller) {
                check.interrupt();
            }
        }
    }

    /// Halts all work, and says whether none is left. A lease cannot be stopped, and so is dropped.
    pub(super) fn wind_down(&mut self, halt: Halt) -> Result<bool> {
        self.is_winding_down = true;
        self.halt_all(halt);
        if halt == Halt::Stopped {
            for caller in Vec::from_iter(self.leases.keys().copied()) {
                self.end_lease(caller, &LeaseEnd::unknown())?;
            }
        }
        Ok(self.sessions.is_empty() && self.leases.is_empty())
    }

    pub(super) fn halt_all(&mut self, halt: Halt) {
        for caller in Vec::from_iter(self.sessions.keys().copied()) {
            self.halt(caller, halt);
        }
    }

    /// The engine, unless it takes no more work.
    pub(super) fn if_open(&mut self) -> Result<&mut Self> {
        if self.is_winding_down { Err(Error::Closed) } else { Ok(self) }
    }

    /// Leaves a request in the store for the fleet that has `target`, which may be this one.
    pub(super) fn request_stop(&mut self, target: StopTarget) -> Result<bool> {
        let holder = self.store.holder_of(target)?;
        let Some(holder) = holder.filter(|&holder| self.presence.others.is_alive(holder)) else {
            return Ok(false);
        };
        self.store.request_stop(holder, target)?;
        self.may_have_requests = true;
        Ok(true)
    }

    pub(super) fn obey_stored_stops(&mut self) -> Result<()> {
        for target in self.store.take_stops(self.presence.id())? {
            match target {
                StopTarget::Job(job) => self.stop_job(job)?,
                StopTarget::Batch(batch) => {
                    let found = self.sessions.iter().find(|(_, it)| it.batch == Some(batch));
                    if let Some((&caller, _)) = found {
                        self.halt(caller, Halt::Stopped);
                    }
                }
            }
        }
        Ok(())
    }

    fn stop_job(&mut self, job: JobId) -> Result<()> {
        if let Some(attempt) = self.attempts.get_mut(&job) {
            attempt.interrupt(Failure::stopped(), self.now);
            return Ok(());
        }
        if let Some(check) = self.checks.get(&job).filter(|check| !check.is_trial) {
            check.interrupt();
            return Ok(());
        }
        let queued = self.sessions.iter_mut().find_map(|(&caller, session)| {
            Some((caller, session.extract(|ticket| ticket.job == job).pop()?))
        });
        let Some((caller, ticket)) = queued else { return Ok(()) };
        self.with_session(caller, |engine, session| {
            engine.turn_away(session, ticket, Failure::stopped())
        })
    }

    pub(super) fn close_sessions(&mut self) -> Result<()> {
        let over = self.sessions.iter().filter(|(_, session)| session.is_over());
        for caller in Vec::from_iter(over.map(|(caller, _)| *caller)) {
            self.with_session(caller, Self::close_session)?;
            self.sessions.remove(&caller);
        }
        Ok(())
    }

    /// Lets go of the jobs that were not started. A batch keeps them for its next run.
    fn close_session(&mut self, session: &mut Session) -> Result<()> {
        for lane in session.queue.lane_ids() {
            self.show_unparked(session, lane)?;
        }
        let left = session.extract(|_| true);
        let Some(batch) = session.batch else {
            return left
                .into_iter()
                .try_for_each(|it| self.turn_away(session, it, Failure::stopped()));
        };
        for ticket in &left {
            self.unlock(ticket.job)?;
            self.store.release_job(ticket.job)?;
        }

        // A limit that was reached by the last job has cut nothing short.
        let halt = match session.halt {
            Some(Halt::Stopped | Halt::Drained) => session.halt,
            halt if session.is_paused && (halt.is_none() || left.is_empty()) => Some(Halt::Paused),
            _ if left.is_empty() => None,
            halt => halt,
        };
        self.store.set_paused(batch, halt == Some(Halt::Paused))?;
        let obstacle = session.awaited.take().or(halt.map(|halt| halt.to_string()));
        self.store.let_go_of_batch(batch, obstacle.as_deref())?;
        if halt.is_none() {
            self.store.begin_closing(batch, self.presence.id())?;
        }
        self.outbox.publish(&session.outlet, Signal::Over(halt));
        Ok(())
    }
}
