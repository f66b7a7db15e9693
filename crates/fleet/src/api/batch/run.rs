//! A running batch, as its caller sees it.

use std::collections::{HashMap, HashSet, VecDeque};

use fleet_core::{Access, Event, Outcome};
use futures_util::Stream;
use jiff::Timestamp;

use crate::{
    Fleet, Result,
    batch::NoteHandler,
    dispatch::{Halt, Signal, Signals},
    store::{BatchRow, Store},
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
/// The batch is finished once every outcome is final and [`next`](Self::next) has returned `None`,
/// unless it was [halted](Self::halt).
pub struct BatchRun {
    fleet: Fleet,
    seq: i64,
    info: BatchInfo,
    /// Present until the dispatcher has nothing more to run.
    live: Option<(BatchControl, Signals)>,
    halt: Option<Halt>,
    on_note: Option<NoteHandler>,
    carried_over: HashSet<i64>,
    lines: HashMap<i64, usize>,
    /// The jobs whose outcomes are to be given, in that order.
    due: VecDeque<i64>,
    /// In an ordered batch, where `due` starts with every job: those that have not ended.
    pending: Option<HashSet<i64>>,
    read: VecDeque<Outcome>,
    ended: usize,
    /// Whether reaching the end has yet to be recorded.
    to_finish: bool,
}

/// Where a running batch gets its outcomes.
pub(super) struct Feed {
    pub(super) session: u64,
    pub(super) signals: Signals,
    pub(super) on_note: Option<NoteHandler>,
    pub(super) roster: Roster,
    pub(super) ordered: bool,
}

/// A batch's jobs, as this run found them.
#[derive(Default)]
pub(super) struct Roster {
    pub(super) carried_over: HashSet<i64>,
    /// Each job's line, if they come from a job file.
    pub(super) lines: HashMap<i64, usize>,
    /// The jobs that are carried over and, if the batch is `ordered`, all the others among them.
    pub(super) due: VecDeque<i64>,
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

    /// How many jobs are known to have an outcome, including those that are waiting for their turn
    /// in an ordered batch.
    pub fn ended(&self) -> usize {
        self.ended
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

    /// The next outcome, if it is at hand. Unlike [`next`](Self::next), it never finishes the batch.
    pub fn try_next(&mut self) -> Option<Outcome> {
        self.read.pop_front()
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
            if let Some(outcome) = self.try_next() {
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
        self.ended += usize::from(matches!(signal, Signal::Ended(_)));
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
                // Whoever interrupts the last job expects to continue, and not to pay for all again.
                self.to_finish &= halt.is_none();
            }
            (Signal::Failed(error), _) => return Err(error),
        }
        Ok(())
    }

    async fn read_outcomes(&mut self, jobs: Vec<i64>) -> Result<()> {
        let count = jobs.len();
        let read = move |store: &Store| {
            jobs.into_iter().map(|seq| store.outcome(seq)).collect::<Result<Vec<_>>>()
        };
        let outcomes = self.fleet.read(|store, _| read(store)).await?;
        for (seq, outcome) in self.due.drain(..count).zip(outcomes) {
            self.read.extend(outcome.map(|mut outcome| {
                outcome.carried_over = self.carried_over.contains(&seq);
                outcome.line = self.lines.get(&seq).copied();
                outcome
            }));
        }
        Ok(())
    }

    /// A batch whose jobs nothing is running.
    pub(super) fn at_rest(fleet: Fleet, row: &BatchRow, jobs: Vec<i64>) -> Self {
        let info = BatchInfo {
            id: row.id.clone(),
            jobs: jobs.len(),
            carried_over: 0,
            continues: None,
            access: Access::Read,
            accounts: Vec::new(),
        };
        let mut run = Self::new(fleet, row.seq, info);
        run.due = jobs.into();
        run
    }

    /// A batch that the dispatcher is running.
    pub(super) fn live(fleet: Fleet, seq: i64, info: BatchInfo, feed: Feed) -> Self {
        let Feed { session, signals, on_note, roster, ordered } = feed;
        let Roster { carried_over, lines, due } = roster;
        let mut run = Self::new(fleet.clone(), seq, info);
        let unfinished = due.iter().filter(|seq| !carried_over.contains(seq));
        run.pending = ordered.then(|| unfinished.copied().collect());
        run.live = Some((BatchControl { fleet, session }, signals));
        run.ended = carried_over.len();
        (run.carried_over, run.lines, run.due) = (carried_over, lines, due);
        (run.on_note, run.to_finish) = (on_note, true);
        run
    }

    fn new(fleet: Fleet, seq: i64, info: BatchInfo) -> Self {
        let (live, halt, on_note, carried_over, lines, due, pending, read, ended, to_finish) =
            Default::default();
        Self {
            fleet,
            seq,
            info,
            live,
            halt,
            on_note,
            carried_over,
            lines,
            due,
            pending,
            read,
            ended,
            to_finish,
        }
    }
}

impl Drop for BatchRun {
    fn drop(&mut self) {
        self.control().inspect(BatchControl::stop);
    }
}
