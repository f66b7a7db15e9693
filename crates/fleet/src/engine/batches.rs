//! Puts a batch in the store and the queue, continuing what an earlier run of it left unfinished.

use std::{collections::HashSet, sync::Arc};

use fleet_core::{
    batch::{Fate, Rerun},
    lifecycle::Input,
};

use super::{Accepted, Engine, Rival, Session, queue::Ticket};
use crate::{
    Result,
    ids::{BatchId, CallerId},
    spec::Spec,
    step::Outlet,
    store::EarlierJob,
    submit::batch::{CheckedBatch, Earlier},
    workspace::Pins,
};

impl Engine {
    /// It gives `None` if the stored batch has changed since this one was checked.
    pub(super) fn run_batch(
        &mut self,
        caller: CallerId,
        checked: &CheckedBatch,
        pins: Pins,
        awaited: Option<BatchId>,
        outlet: Outlet,
    ) -> Result<Option<Result<Accepted, Rival>>> {
        let last = checked.last_run(&self.store)?;
        if let Some(last) = &last
            && let Some(rival) = self.rival(checked, last)?
        {
            // Continuing a batch takes back its pause, even if it has to wait first.
            if awaited.is_none() && checked.batch.rerun == Rerun::Continue {
                self.store.set_paused(last.row.seq, false)?;
                self.may_have_requests = true;
            }
            return Ok(Some(Err(rival)));
        }
        let prepared = &checked.prepared;
        let continues = checked.continues(last.as_ref(), awaited)?;
        if let Some(last) = &last
            && continues
            && checked.is_behind(&self.store, last.row.seq)?
        {
            return Ok(None);
        }
        let mut earlier = match last {
            Some(last) if continues => last,
            last => {
                if let Some(last) = last
                    && last.has_work_left
                {
                    self.store.supersede(last.row.seq, self.now)?;
                }
                Earlier::empty(self.store.insert_batch(&prepared.key, &prepared.name, self.now)?)
            }
        };
        earlier.adopt(&self.store, checked)?;
        let batch = earlier.row.seq;
        earlier.row.pins = pins.after(&earlier.row.pins);
        self.store.pin_batch(batch, &earlier.row.pins)?;
        self.store.hold_batch(batch, self.presence.id())?;
        let mut session = Session::new(Some(batch), prepared.rules, outlet, self.now);
        // A run that was already waiting for this one when it was paused must not undo that.
        session.is_paused = awaited == Some(batch) && self.store.is_paused(batch)?;
        self.store.set_paused(batch, session.is_paused)?;
        if continues && prepared.rules.budget.is_some() {
            session.spend(self.store.batch_spent(batch)?);
        }

        let mut accepted = Accepted {
            row: earlier.row.clone(),
            continues,
            jobs: Vec::new(),
            carried_over: HashSet::new(),
        };
        self.enqueue_batch(&mut session, checked, &mut earlier, &mut accepted)?;
        self.set_deadline(&mut session, checked, &accepted)?;
        self.cut_the_rest(earlier)?;
        self.link_batch(&mut session, &prepared.graph, &accepted)?;
        checked.define(&self.setup, &self.store, batch, &accepted.jobs, 0)?;
        session.first_unknown = self.store.next_job_id()?;
        self.sessions.insert(caller, session);
        Ok(Some(Ok(accepted)))
    }

    /// The fleet that runs the batch, or else one that has a row which this run may touch.
    fn rival(&self, checked: &CheckedBatch, last: &Earlier) -> Result<Option<Rival>> {
        let others = &self.presence.others;
        let row = &last.row;
        let rival = |holder, job| Rival { row: row.clone(), pid: others.pid(holder), job };
        if let Some(holder) = row.holder.filter(|&holder| others.is_alive(holder)) {
            return Ok(Some(rival(holder, None)));
        }
        let mut held = self.store.active_in_batch(row.seq, others)?;
        // A file may have changed any row, but a batch from the store leaves its finished rows alone.
        if !held.is_empty() && last.has_work_left && checked.batch.stored.run.is_some() {
            let mut kept = HashSet::new();
            for (index, fate) in checked.fates(&last.jobs)?.into_iter().enumerate() {
                let Some(job) = last.jobs.get(&checked.job_key(index)) else { continue };
                if fate == Fate::Kept && !checked.has_new_check(index, job) {
                    kept.extend(job.seq);
                }
            }
            held.retain(|it| !kept.contains(&it.root));
        }
        Ok(held.pop().map(|it| rival(it.holder, Some(it.id))))
    }

    /// Queues each job that is not done, and leaves in `earlier` those that the batch no longer has.
    fn enqueue_batch(
        &mut self,
        session: &mut Session,
        checked: &CheckedBatch,
        earlier: &mut Earlier,
        accepted: &mut Accepted,
    ) -> Result<()> {
        let CheckedBatch { batch, prepared, .. } = checked;
        let run = earlier.row.seq;
        let holder = self.presence.id();
        let mut specs = Vec::new();
        let mut queued = Vec::new();
        for (index, variant) in prepared.variants.iter().enumerate() {
            let spec = checked.pinned_spec(index, &earlier.row.pins)?;
            let notes = spec.notes.clone();
            queued.push(match spec.pinned {
                Some(_) => Arc::new(Spec { notes, ..Spec::clone(&variant.spec) }),
                None => variant.spec.clone(),
            });
            specs.push(self.store.intern_spec(spec)?);
        }
        let home = prepared.variants.first().and_then(|variant| self.fork_home(&variant.spec));
        let lanes = prepared.needs.iter().map(|needs| session.queue.lane_for(needs.clone(), home));
        let lanes = Vec::from_iter(lanes);

        let fates = checked.fates(&earlier.jobs)?;
        let mut next_job = self.store.next_job_id()?;
        for (index, entry) in batch.entries.iter().enumerate() {
            let variant = &prepared.variants[entry.variant];
            let spec = specs[entry.variant];
            let key = checked.job_key(index);
            let stored = earlier.jobs.remove(&key);
            let fate = fates[index];
            let mut job = stored.as_ref().and_then(|stored| stored.seq);
            if stored.as_ref().is_some_and(|stored| stored.is_cut) {
                self.store.restore_job(run, key, job)?;
            }
            if fate == Fate::Repeated
                && let Some(replaced) = job.take()
            {
                self.store.detach_job(replaced)?;
            }

            let job = job.unwrap_or(next_job);
            let ticket = Ticket {
                job,
                spec: queued[entry.variant].clone(),
                stored: spec,
                conversation: None,
            };
            accepted.jobs.push(job);
            let is_checked = variant.spec.standards().is_checked;
            let mut has_new_check =
                stored.as_ref().is_some_and(|it| checked.has_new_check(index, it));
            if fate != Fate::Repeated
                && is_checked
                && self.store.renew_input(job, entry.input.as_deref())?
            {
                has_new_check |= stored.as_ref().is_some_and(|it| it.checked_by.is_some());
            }
            if fate != Fate::Kept || has_new_check {
                session.checks.try_first(&ticket);
            }
            match fate {
                Fate::Kept if has_new_check => {
                    self.reopen(session, ticket, spec, Input::Recheck)?
                }
                Fate::Kept => _ = accepted.carried_over.insert(job),
                Fate::Continued if stored.is_some_and(|stored| stored.has_begun) => {
                    self.reopen(session, ticket, spec, Input::Reopen)?;
                }
                Fate::Continued => {
                    self.store.take_over_job(job, spec, holder)?;
                    session.queue.push(lanes[variant.needs], ticket);
                }
                Fate::Repeated => {
                    let new = checked.new_job(index, run, spec);
                    self.store.insert_job(job, &new, holder, self.now)?;
                    session.queue.push(lanes[variant.needs], ticket);
                    next_job = next_job.next();
                }
            }
        }
        Ok(())
    }

    /// Takes the jobs that today's list lacks out of the run, in such a way that they can come back.
    fn cut_the_rest(&self, earlier: Earlier) -> Result<()> {
        let mut unbegun = Vec::new();
        let mut take_out = |job: &EarlierJob| match job.seq {
            Some(seq) if job.has_begun => self.store.detach_job(seq).map(|()| Some(seq)),
            seq => {
                unbegun.extend(seq);
                Ok(None)
            }
        };
        for (key, job) in earlier.jobs.iter().filter(|(_, job)| !job.is_cut) {
            self.store.cut_job(earlier.row.seq, *key, take_out(job)?)?;
        }
        for job in &earlier.displaced {
            take_out(job)?;
        }
        if unbegun.is_empty() { Ok(()) } else { self.store.delete_jobs(&unbegun) }
    }
}
