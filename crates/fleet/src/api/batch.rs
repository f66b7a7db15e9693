//! Running a batch, and continuing one that an earlier run left unfinished.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use fleet_core::{Access, Event, Outcome};
use futures_util::Stream;
use jiff::Timestamp;

use super::{Fleet, Pause};
use crate::{
    Batch, Rerun, Result,
    batch::{NoteHandler, Prepared},
    blocking,
    dispatch::{Board, Dispatcher, Halt, Outlet, Session, Signal, Signals, Ticket},
    error::refuse,
    store::{BatchRow, EarlierJob, NewJob},
};

/// Outcomes are read from the store a few at a time, so that a slow caller costs no memory.
const READ_AHEAD: usize = 16;

/// The facts about one run of a batch.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BatchInfo {
    /// fleet's id for the batch.
    pub id: String,
    /// How many jobs it has.
    pub jobs: usize,
    /// How many of them an earlier run finished.
    pub carried_over: usize,
    /// When the batch first began, if this run continues it.
    pub continues: Option<Timestamp>,
    /// The most access that any of its jobs has.
    pub access: Access,
    /// The accounts that may see any of its jobs.
    pub accounts: Vec<String>,
}

/// A running batch, which gives an outcome for each job. Dropping it stops the jobs.
///
/// The batch is finished once every outcome is final and [`next`](Self::next) has returned `None`.
pub struct BatchRun {
    fleet: Fleet,
    seq: i64,
    info: BatchInfo,
    /// Present until the dispatcher has nothing more to run.
    live: Option<(BatchControl, Signals)>,
    halt: Option<Halt>,
    on_note: Option<NoteHandler>,
    carried_over: HashSet<i64>,
    /// The jobs whose outcomes are to be given, in that order.
    due: VecDeque<i64>,
    /// In an ordered batch, where `due` starts with every job: those that have not ended.
    pending: Option<HashSet<i64>>,
    read: VecDeque<Outcome>,
    /// Whether reaching the end has yet to be recorded.
    to_finish: bool,
}

/// Ends a running batch early, from anywhere. The same batch, run again, continues.
#[derive(Clone)]
pub struct BatchControl {
    fleet: Fleet,
    session: u64,
}

impl BatchControl {
    /// Starts no more jobs, and lets the running ones finish.
    pub fn drain(&self) {
        self.fleet.halt(self.session, Halt::Drained);
    }

    /// Starts no more jobs, and stops the running ones.
    pub fn stop(&self) {
        self.fleet.halt(self.session, Halt::Stopped);
    }
}

impl BatchRun {
    /// The facts about this run.
    pub fn info(&self) -> &BatchInfo {
        &self.info
    }

    /// A handle that can end the batch early. It is `None` once nothing is left to run.
    pub fn control(&self) -> Option<BatchControl> {
        self.live.as_ref().map(|(control, _)| control.clone())
    }

    /// Why the batch ended early, once it has. Jobs that were never started give no outcome.
    pub fn halt(&self) -> Option<Halt> {
        self.halt
    }

    /// The next outcome. It is cancel-safe.
    pub async fn next(&mut self) -> Option<Result<Outcome>> {
        let next = self.advance().await;
        if next.is_err() {
            self.due.clear();
            self.control().inspect(BatchControl::stop);
            (self.live, self.to_finish) = (None, false);
        }
        next.transpose()
    }

    /// Stops the jobs and waits for that, for a caller that can take no more outcomes. The batch
    /// stays unfinished, so running it again gives them all.
    pub async fn abandon(&mut self) {
        self.control().inspect(BatchControl::stop);
        self.to_finish = false;
        while let Some((_, signals)) = &mut self.live {
            if let Signal::Over(_) | Signal::Failed(_) = signals.next().await {
                self.live = None;
            }
        }
        self.due.clear();
        self.read.clear();
    }

    /// The outcomes as a stream.
    pub fn into_stream(self) -> impl Stream<Item = Result<Outcome>> {
        futures_util::stream::unfold(self, async |mut batch| Some((batch.next().await?, batch)))
    }

    async fn advance(&mut self) -> Result<Option<Outcome>> {
        loop {
            if let Some(outcome) = self.read.pop_front() {
                return Ok(Some(outcome));
            }
            while let Some(signal) = self.live.as_mut().and_then(|(_, signals)| signals.try_next())
            {
                self.take(signal)?;
            }
            let has_ended =
                |seq: &i64| self.pending.as_ref().is_none_or(|pending| !pending.contains(seq));
            let ready: Vec<i64> =
                self.due.iter().copied().take(READ_AHEAD).take_while(has_ended).collect();
            if !ready.is_empty() {
                self.read_outcomes(ready).await?;
            } else if let Some((_, signals)) = &mut self.live {
                let signal = signals.next().await;
                self.take(signal)?;
            } else {
                if self.to_finish {
                    let seq = self.seq;
                    self.fleet
                        .mailbox()
                        .call(move |d| d.board.store.finish_batch(seq, d.board.now))
                        .await?;
                    self.to_finish = false;
                }
                return Ok(None);
            }
        }
    }

    fn take(&mut self, signal: Signal) -> Result<()> {
        match (signal, &mut self.pending) {
            (Signal::Ended(seq), Some(pending)) => drop(pending.remove(&seq)),
            (Signal::Ended(seq), None) => self.due.push_back(seq),
            (Signal::Event(Event::Note { text }), _) => {
                self.on_note.iter().for_each(|tell| tell(&text))
            }
            (Signal::Event(_), _) => {}
            (Signal::Over(halt), pending) => {
                pending.take().inspect(|unstarted| self.due.retain(|seq| !unstarted.contains(seq)));
                (self.halt, self.live) = (halt, None);
            }
            (Signal::Failed(error), _) => return Err(error),
        }
        Ok(())
    }

    async fn read_outcomes(&mut self, jobs: Vec<i64>) -> Result<()> {
        let count = jobs.len();
        let read = move |store: &crate::store::Store| {
            jobs.into_iter().map(|seq| store.outcome(seq)).collect::<Result<Vec<_>>>()
        };
        let outcomes = self.fleet.read(|store, _| read(store)).await?;
        for (seq, outcome) in self.due.drain(..count).zip(outcomes) {
            self.read.extend(outcome.map(|mut outcome| {
                outcome.carried_over = self.carried_over.contains(&seq);
                outcome
            }));
        }
        Ok(())
    }

    fn new(fleet: Fleet, row: &BatchRow, jobs: usize) -> Self {
        let info = BatchInfo {
            id: row.id.clone(),
            jobs,
            carried_over: 0,
            continues: None,
            access: Access::Read,
            accounts: Vec::new(),
        };
        let (live, halt, on_note, carried_over, due, pending, read) = Default::default();
        Self {
            fleet,
            seq: row.seq,
            info,
            live,
            halt,
            on_note,
            carried_over,
            due,
            pending,
            read,
            to_finish: false,
        }
    }
}

impl Drop for BatchRun {
    fn drop(&mut self) {
        self.control().inspect(BatchControl::stop);
    }
}

/// A batch that has been checked.
pub(super) struct Checked {
    pub(super) batch: Batch,
    pub(super) prepared: Prepared,
}

/// The earlier run that a batch continues, with its jobs by their digests.
pub(super) struct Earlier {
    row: BatchRow,
    jobs: HashMap<[u8; 16], EarlierJob>,
}

impl Checked {
    /// The run to continue, if any. `awaited` is one that was still going when this one arrived.
    pub(super) fn earlier(&self, board: &Board, awaited: Option<i64>) -> Result<Option<Earlier>> {
        let latest = board.store.latest_batch(&self.prepared.key)?;
        let row = match self.batch.rerun {
            Rerun::Fresh => None,
            Rerun::Continue => latest.filter(|row| !row.finished || Some(row.seq) == awaited),
            Rerun::RetryFailed if latest.is_none() => {
                refuse!("this batch has not been run, so there is nothing to retry")
            }
            Rerun::RetryFailed => latest,
        };
        row.map(|row| Ok(Earlier { jobs: board.store.earlier_jobs(row.seq)?, row })).transpose()
    }

    /// Whether the job at `index` keeps the outcome that it has.
    pub(super) fn is_done(&self, index: usize, earlier: &Earlier) -> bool {
        let access = self.prepared.variants[self.batch.entries[index].variant].spec.access();
        earlier.jobs.get(&self.prepared.digests[index]).is_some_and(|job| {
            let unblocked = job.blocked_at.is_some_and(|had| access > had);
            job.settled && (job.ok || self.batch.rerun != Rerun::RetryFailed && !unblocked)
        })
    }

    /// The run of this batch that another fleet is busy with, and that fleet's process id.
    fn rival(&self, board: &Board) -> Result<Option<(BatchRow, Option<u32>)>> {
        let Some(row) = board.store.latest_batch(&self.prepared.key)? else { return Ok(None) };
        let holders = row.holder.into_iter().chain(board.store.job_holders(row.seq)?);
        let alive = holders.into_iter().find(|&holder| board.holders.is_alive(holder));
        Ok(alive.map(|holder| (row, board.holders.pid(holder))))
    }

    fn submit(
        &self,
        fleet: Fleet,
        dispatcher: &mut Dispatcher,
        awaited: Option<i64>,
    ) -> Result<BatchRun> {
        let (board, Self { batch, prepared }) = (&dispatcher.board, self);
        let (store, holder) = (&board.store, board.holder());
        let mut earlier = self.earlier(board, awaited)?;
        let row = match &earlier {
            Some(earlier) => earlier.row.clone(),
            None => store.insert_batch(&prepared.key, &prepared.name, board.now)?,
        };
        store.hold_batch(row.seq, Some(holder))?;
        let (outlet, signals) = Outlet::open();
        let mut session = Session::new(board, Some(row.seq), prepared.rules, outlet);
        if earlier.is_some() && prepared.rules.budget.is_some() {
            session.spend(store.batch_spent(row.seq)?);
        }

        let mut run = BatchRun::new(fleet, &row, batch.entries.len());
        let specs = prepared
            .variants
            .iter()
            .map(|variant| store.intern_spec(&variant.spec))
            .collect::<Result<Vec<_>>>()?;
        let mut next_seq = store.next_job_seq()?;
        for (index, (entry, digest)) in batch.entries.iter().zip(&prepared.digests).enumerate() {
            let (variant, spec) = (&prepared.variants[entry.variant], specs[entry.variant]);
            let done = earlier.as_ref().is_some_and(|earlier| self.is_done(index, earlier));
            let stored = earlier.as_mut().and_then(|earlier| earlier.jobs.remove(digest));
            let seq = stored.as_ref().map_or(next_seq, |job| job.seq);
            let ticket = Ticket { job: seq, spec: variant.spec.clone(), conversation: None };
            match stored {
                _ if done => drop(run.carried_over.insert(seq)),
                Some(job) => {
                    store.requeue_job(seq, spec, holder)?;
                    match job.begun {
                        true => session.reopen(board, ticket)?,
                        false => session.enqueue(&prepared.needs[variant.needs], ticket),
                    }
                }
                None => {
                    let (batch, digest, label) =
                        (Some(row.seq), Some(&digest[..]), entry.id.as_deref());
                    let job = NewJob {
                        batch,
                        digest,
                        spec,
                        label,
                        prompt: &entry.prompt,
                        ..NewJob::default()
                    };
                    store.insert_job(seq, &job, holder, board.now)?;
                    session.enqueue(&prepared.needs[variant.needs], ticket);
                    next_seq += 1;
                }
            }
            run.due.extend((done || batch.ordered).then_some(seq));
        }
        for job in earlier.iter().flat_map(|earlier| earlier.jobs.values()) {
            if job.begun { store.detach_job(job.seq)? } else { store.delete_job(job.seq)? }
        }

        let unfinished = run.due.iter().filter(|seq| !run.carried_over.contains(seq));
        run.pending = batch.ordered.then(|| unfinished.copied().collect());
        run.info.carried_over = run.carried_over.len();
        run.info.continues = earlier.map(|earlier| earlier.row.created_at);
        run.info.access =
            prepared.variants.iter().map(|variant| variant.spec.access()).max().unwrap_or_default();
        let accounts =
            prepared.needs.iter().flat_map(|needs| &needs.accounts).map(|(index, _)| *index);
        run.info.accounts = BTreeSet::from_iter(accounts)
            .into_iter()
            .map(|index| board.setup.accounts[index].name.clone())
            .collect();
        (run.on_note, run.to_finish) = (batch.on_note.clone(), true);
        let control =
            BatchControl { fleet: run.fleet.clone(), session: dispatcher.open_session(session) };
        run.live = Some((control, signals));
        Ok(run)
    }
}

impl Fleet {
    /// Checks a whole batch, and starts it. If another process is running the same batch, this waits
    /// for that one and then gives its outcomes, so that no job runs twice.
    pub async fn batch(&self, batch: impl Into<Batch>) -> Result<BatchRun> {
        let checked = self.check(batch.into()).await?;
        let (mut awaited, mut pause) = (None, Pause::default());
        loop {
            let (fleet, shared) = (self.clone(), checked.clone());
            let started =
                self.mailbox().call(move |dispatcher| match shared.rival(&dispatcher.board)? {
                    Some(rival) => Ok(Err(rival)),
                    None => shared.submit(fleet, dispatcher, awaited).map(Ok),
                });
            let (row, pid) = match started.await? {
                Ok(run) => return Ok(run),
                Err(rival) => rival,
            };
            if let Some(tell) = checked.batch.on_note.as_ref().filter(|_| awaited.is_none()) {
                let process =
                    pid.map_or("another process".to_owned(), |pid| format!("process {pid}"));
                tell(&format!("{process} is running this batch ({}); waiting for it", row.id));
            }
            let seq = *awaited.insert(row.seq);
            self.batch_at_rest(seq).await?;
            pause.wait().await;
        }
    }

    /// How many jobs were not `ok` in the last run of this batch, if that run finished. Running the
    /// batch now would repeat all its jobs, where [`Rerun::RetryFailed`] would repeat only those.
    pub async fn failures_last_time(&self, batch: &Batch) -> Result<usize> {
        let key = batch.prepare(self.setup())?.key;
        self.read(move |store, _| {
            let Some(row) = store.latest_batch(&key)?.filter(|row| row.finished) else {
                return Ok(0);
            };
            Ok(store.earlier_jobs::<Vec<_>>(row.seq)?.iter().filter(|(_, job)| !job.ok).count())
        })
        .await
    }

    /// Waits until no process is running a batch, known by its name or id, and gives the outcomes
    /// that it has.
    pub async fn wait_batch(&self, batch: &str) -> Result<BatchRun> {
        let batch = batch.to_owned();
        let seq = self.read(move |store, _| store.find_batch(&batch)).await?;
        self.batch_at_rest(seq).await?;
        let (row, jobs) =
            self.read(move |store, _| Ok((store.batch(seq)?, store.batch_jobs(seq)?))).await?;
        let mut run = BatchRun::new(self.clone(), &row, jobs.len());
        run.due = jobs.into();
        Ok(run)
    }

    pub(super) async fn batch_at_rest(&self, seq: i64) -> Result<()> {
        let mut pause = Pause::default();
        while self
            .read(move |store, holders| {
                Ok(store.batch(seq)?.holder.is_some_and(|h| holders.is_alive(h)))
            })
            .await?
        {
            pause.wait().await;
        }
        Ok(())
    }

    pub(super) async fn check(&self, batch: Batch) -> Result<Arc<Checked>> {
        let setup = self.setup().clone();
        blocking(move || Ok(Arc::new(Checked { prepared: batch.prepare(&setup)?, batch }))).await
    }
}
