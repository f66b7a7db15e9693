//! Puts a batch in the store and the queue, continuing what an earlier run of it left unfinished.

use std::collections::HashSet;

use super::{Engine, Session, queue::Ticket};
use crate::{
    Result,
    ids::{BatchId, CallerId, JobId},
    step::Outlet,
    store::{BatchRow, NewJob},
    submit::batch::{CheckedBatch, Earlier},
};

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
}

impl Engine {
    pub(super) fn run_batch(
        &mut self,
        caller: CallerId,
        checked: &CheckedBatch,
        awaited: Option<BatchId>,
        outlet: Outlet,
    ) -> Result<Result<Accepted, Rival>> {
        if let Some(rival) = self.rival(checked)? {
            return Ok(Err(rival));
        }
        let prepared = &checked.prepared;
        let earlier = checked.earlier(&self.store, awaited)?;
        let continues = earlier.is_some();
        let mut earlier = match earlier {
            Some(earlier) => earlier,
            None => {
                for key in prepared.keys() {
                    self.store.supersede(key, self.now)?;
                }
                Earlier::empty(self.store.insert_batch(&prepared.key, &prepared.name, self.now)?)
            }
        };
        earlier.adopt(&self.store, &checked.batch, prepared)?;
        let batch = earlier.row.seq;
        self.store.hold_batch(batch, Some(self.presence.id()))?;
        let mut session = Session::new(Some(batch), prepared.rules, outlet, self.now);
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
        for dropped in earlier.dropped() {
            match dropped.begun {
                true => self.store.detach_job(dropped.seq)?,
                false => self.store.delete_job(dropped.seq)?,
            }
        }
        self.sessions.insert(caller, session);
        Ok(Ok(accepted))
    }

    fn rival(&self, checked: &CheckedBatch) -> Result<Option<Rival>> {
        let Some(row) = self.store.latest_batch(checked.prepared.keys())? else { return Ok(None) };
        let others = &self.presence.others;
        let mut holders = row.holder.into_iter().chain(self.store.job_holders(row.seq)?);
        let alive = holders.find(|&holder| others.is_alive(holder));
        Ok(alive.map(|holder| Rival { row, pid: others.pid(holder) }))
    }

    /// Queues each job that is not done, and leaves in `earlier` those that the batch no longer has.
    fn enqueue_batch(
        &self,
        session: &mut Session,
        checked: &CheckedBatch,
        earlier: &mut Earlier,
        accepted: &mut Accepted,
    ) -> Result<()> {
        let (CheckedBatch { batch, prepared }, holder) = (checked, self.presence.id());
        let mut specs = Vec::new();
        for variant in &prepared.variants {
            specs.push(self.store.intern_spec(variant.whole_spec())?);
        }
        let lanes = prepared.needs.iter().map(|needs| session.queue.lane_for(needs.clone(), None));
        let lanes = Vec::from_iter(lanes);

        let mut next_job = self.store.next_job_id()?;
        for (index, (entry, digest)) in batch.entries.iter().zip(&prepared.digests).enumerate() {
            let (variant, spec) = (&prepared.variants[entry.variant], specs[entry.variant]);
            let is_done = checked.is_done(index, earlier);
            let stored = earlier.jobs.remove(digest);
            let job = stored.as_ref().map_or(next_job, |stored| stored.seq);
            let ticket = Ticket { job, spec: variant.spec.clone(), conversation: None };
            accepted.jobs.push(job);
            match stored {
                Some(_) if is_done => _ = accepted.carried_over.insert(job),
                Some(stored) => {
                    self.store.take_over_job(job, spec, holder)?;
                    match stored.begun {
                        true => self.reopen(session, ticket)?,
                        false => session.queue.push(lanes[variant.needs], ticket),
                    }
                }
                None => {
                    let new = NewJob {
                        batch: Some(earlier.row.seq),
                        digest: Some(digest),
                        spec,
                        label: entry.id.as_deref(),
                        prompt: &entry.prompt,
                        ..NewJob::default()
                    };
                    self.store.insert_job(job, &new, holder, self.now)?;
                    session.queue.push(lanes[variant.needs], ticket);
                    next_job = next_job.next();
                }
            }
        }
        Ok(())
    }
}
