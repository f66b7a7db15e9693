//! Puts a batch in the store and the queue, continuing what an earlier run of it left unfinished.

use std::collections::BTreeSet;

use super::{
    BatchInfo, BatchRun, Earlier,
    run::{Feed, Roster},
};
use crate::{
    Batch, Fleet, Rerun, Result,
    batch::Prepared,
    dispatch::{Board, Dispatcher, Outlet, Session, Ticket},
    error::refuse,
    store::{BatchRow, NewJob},
};

/// A batch that has been checked.
pub(crate) struct Checked {
    pub(crate) batch: Batch,
    pub(crate) prepared: Prepared,
}

impl Checked {
    /// The run to continue, if any. `awaited` is one that was still going when this one arrived.
    pub(crate) fn earlier(&self, board: &Board, awaited: Option<i64>) -> Result<Option<Earlier>> {
        let latest = board.store.latest_batch(self.prepared.keys())?;
        let row = match self.batch.rerun {
            Rerun::Fresh => None,
            Rerun::Continue => latest.filter(|row| !row.finished || Some(row.seq) == awaited),
            Rerun::RetryFailed if latest.is_none() => {
                refuse!("this batch has not been run, so there is nothing to retry")
            }
            Rerun::RetryFailed => latest,
        };
        row.map(|row| Earlier::load(&board.store, row, &self.prepared)).transpose()
    }

    /// Whether the job at `index` keeps the outcome that it has.
    pub(crate) fn is_done(&self, index: usize, earlier: &Earlier) -> bool {
        let access = self.prepared.variants[self.batch.entries[index].variant].spec.access();
        earlier.jobs.get(&self.prepared.digests[index]).is_some_and(|job| {
            let unblocked = job.blocked_at.is_some_and(|had| access > had);
            job.settled && (job.ok || self.batch.rerun != Rerun::RetryFailed && !unblocked)
        })
    }

    /// The run of this batch that another fleet is busy with, and that fleet's process id.
    pub(super) fn rival(&self, board: &Board) -> Result<Option<(BatchRow, Option<u32>)>> {
        let Some(row) = board.store.latest_batch(self.prepared.keys())? else { return Ok(None) };
        let holders = row.holder.into_iter().chain(board.store.job_holders(row.seq)?);
        let alive = holders.into_iter().find(|&holder| board.holders.is_alive(holder));
        Ok(alive.map(|holder| (row, board.holders.pid(holder))))
    }

    pub(super) fn submit(
        &self,
        fleet: Fleet,
        dispatcher: &mut Dispatcher,
        awaited: Option<i64>,
    ) -> Result<BatchRun> {
        let (board, Self { batch, prepared }) = (&dispatcher.board, self);
        let earlier = self.earlier(board, awaited)?;
        let continues = earlier.as_ref().map(|earlier| earlier.row.created_at);
        let mut earlier = match earlier {
            Some(earlier) => earlier,
            None => {
                for key in prepared.keys() {
                    board.store.supersede(key, board.now)?;
                }
                Earlier::empty(board.store.insert_batch(
                    &prepared.key,
                    &prepared.name,
                    board.now,
                )?)
            }
        };
        earlier.adopt(&board.store, batch, prepared)?;
        let seq = earlier.row.seq;
        board.store.hold_batch(seq, Some(board.holder()))?;
        let (outlet, signals) = Outlet::open();
        let mut session = Session::new(board, Some(seq), prepared.rules, outlet);
        if continues.is_some() && prepared.rules.budget.is_some() {
            session.spend(board.store.batch_spent(seq)?);
        }
        let roster = self.enqueue(board, &mut session, &mut earlier)?;
        for dropped in earlier.dropped() {
            match dropped.begun {
                true => board.store.detach_job(dropped.seq)?,
                false => board.store.delete_job(dropped.seq)?,
            }
        }

        let accesses = prepared.variants.iter().map(|variant| variant.spec.access());
        let info = BatchInfo {
            id: earlier.row.id,
            jobs: batch.entries.len(),
            carried_over: roster.carried_over.len(),
            continues,
            access: accesses.max().unwrap_or_default(),
            accounts: self.accounts(board),
        };
        let (on_note, ordered) = (batch.on_note.clone(), batch.ordered);
        let session = dispatcher.open_session(session);
        let feed = Feed { session, signals, on_note, roster, ordered };
        Ok(BatchRun::live(fleet, seq, info, feed))
    }

    /// Queues each job that is not done, and leaves in `earlier` those that the batch no longer has.
    fn enqueue(
        &self,
        board: &Board,
        session: &mut Session,
        earlier: &mut Earlier,
    ) -> Result<Roster> {
        let (store, holder, Self { batch, prepared }) = (&board.store, board.holder(), self);
        let specs =
            prepared.variants.iter().map(|variant| store.intern_spec(&variant.whole_spec()));
        let specs = specs.collect::<Result<Vec<_>>>()?;
        let mut roster = Roster::default();
        let mut next_seq = store.next_job_seq()?;
        for (index, (entry, digest)) in batch.entries.iter().zip(&prepared.digests).enumerate() {
            let (variant, spec) = (&prepared.variants[entry.variant], specs[entry.variant]);
            let done = self.is_done(index, earlier);
            let stored = earlier.jobs.remove(digest);
            let seq = stored.as_ref().map_or(next_seq, |job| job.seq);
            let ticket = Ticket { job: seq, spec: variant.spec.clone(), conversation: None };
            match stored {
                _ if done => drop(roster.carried_over.insert(seq)),
                Some(job) => {
                    store.requeue_job(seq, spec, holder)?;
                    match job.begun {
                        true => session.reopen(board, ticket)?,
                        false => session.enqueue(&prepared.needs[variant.needs], ticket),
                    }
                }
                None => {
                    let job = NewJob {
                        batch: Some(earlier.row.seq),
                        digest: Some(digest),
                        spec,
                        label: entry.id.as_deref(),
                        prompt: &entry.prompt,
                        ..NewJob::default()
                    };
                    store.insert_job(seq, &job, holder, board.now)?;
                    session.enqueue(&prepared.needs[variant.needs], ticket);
                    next_seq += 1;
                }
            }
            roster.due.extend((done || batch.ordered).then_some(seq));
            roster.lines.extend(batch.source.is_some().then_some((seq, entry.line)));
        }
        Ok(roster)
    }

    /// The names of the accounts that may see any of the jobs, in the config's order.
    fn accounts(&self, board: &Board) -> Vec<String> {
        let all = self.prepared.needs.iter().flat_map(|needs| &needs.accounts);
        let indices: BTreeSet<usize> = all.map(|(index, _)| *index).collect();
        indices.into_iter().map(|index| board.setup.accounts[index].name.clone()).collect()
    }
}
