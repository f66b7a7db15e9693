//! A running batch, as its caller sees it.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    fmt,
};

use fleet_core::{Access, Budget, Event, Options, Outcome, batch::Halt};
use futures_util::Stream;
use jiff::Timestamp;

use super::{Caller, Fleet};
use crate::{
    Merge, Result,
    client::merge::{Intent, MergeRequest, Ready},
    engine::{Accepted, Command},
    ids::{BatchId, CallerId, JobId},
    step::{Signal, Signals},
    store::{BatchRow, Store},
    submit::batch::{CheckedBatch, EventHandler, NoteHandler},
};

/// Outcomes are read from the store a few at a time, so that a slow caller costs no memory.
const READ_AHEAD: usize = 256;
/// No more of them are read once their answers come to this.
const READ_AHEAD_BYTES: usize = 1 << 20;

/// The facts about one run of a batch.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BatchInfo {
    /// fleet's id for the batch.
    pub id: String,
    /// Its name, if it has one.
    pub name: Option<String>,
    /// How many jobs it has. That grows when jobs are [added](Fleet::add_jobs).
    pub jobs: usize,
    /// How many of them an earlier run finished.
    pub carried_over: usize,
    /// When the batch first began, if this run continues it.
    pub continues: Option<Timestamp>,
    /// The options that this run left out, and takes from the one that it continues.
    pub remembered: Options,
    /// The same for the batch's budget.
    pub remembered_budget: Option<Budget>,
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
    seq: BatchId,
    info: BatchInfo,
    /// Present until the engine has nothing more to run.
    live: Option<(Caller, Signals)>,
    pub(super) halt: Option<Halt>,
    on_note: Option<NoteHandler>,
    on_event: Option<EventHandler>,
    carried_over: HashSet<JobId>,
    lines: HashMap<JobId, usize>,
    /// The jobs whose outcomes are to be given, in that order.
    due: VecDeque<JobId>,
    /// In an ordered batch, where `due` starts with every job: those that have not ended.
    pending: Option<HashSet<JobId>>,
    read: VecDeque<Outcome>,
    ended: usize,
    /// Whether reaching the end has yet to be recorded.
    to_finish: bool,
    /// Present if the batch is finished only once it has been merged.
    merge_to_come: Option<Intent>,
    /// Present while this may yet finish the batch.
    closer: Option<Closer>,
}

/// A batch whose jobs are done is shown as finished while its outcomes are being taken. Dropping
/// this takes that back, unless it has come true.
struct Closer {
    fleet: Fleet,
    batch: BatchId,
}

impl Drop for Closer {
    fn drop(&mut self) {
        self.fleet.engine().send(Command::LeaveBatch { batch: self.batch });
    }
}

impl fmt::Debug for BatchRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchRun")
            .field("info", &self.info)
            .field("ended", &self.ended)
            .field("halt", &self.halt)
            .finish_non_exhaustive()
    }
}

/// Ends a running batch early, from anywhere. The same batch, run again, continues.
#[derive(Clone, Debug)]
pub struct BatchControl {
    fleet: Fleet,
    caller: CallerId,
}

impl BatchControl {
    /// Starts no more jobs, and lets the running ones finish.
    pub fn drain(&self) {
        self.fleet.engine().send(Command::Halt { caller: self.caller, halt: Halt::Drained });
    }

    /// Why accounts are not being given the batch's next job, by their names. One that only lacks a
    /// free slot is left out.
    pub async fn idle_accounts(&self) -> Result<HashMap<String, String>> {
        let idle = |reply| Command::Idle { caller: self.caller, reply };
        Ok(self.fleet.engine().ask(idle).await?.into_iter().collect())
    }

    /// Starts no more jobs, and stops the running ones.
    pub fn stop(&self) {
        self.fleet.engine().send(Command::Halt { caller: self.caller, halt: Halt::Stopped });
    }
}

impl BatchRun {
    /// The facts about this run.
    pub fn info(&self) -> &BatchInfo {
        &self.info
    }

    /// A handle that can end the batch early. It is `None` once nothing is left to run.
    pub fn control(&self) -> Option<BatchControl> {
        let (caller, _) = self.live.as_ref()?;
        Some(BatchControl { fleet: self.fleet.clone(), caller: caller.id })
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

    /// Keeps the batch unfinished until [`merge`](Self::merge) has run to its end. If the program
    /// dies before that, the same batch continues and repeats no job. Call it before [`next`](Self::next).
    pub fn expect_merge(&mut self) -> Result<()> {
        if self.merge_to_come.is_none() {
            self.merge_to_come = Some(Intent::declare(&self.fleet.setup().host, &self.info.id)?);
        }
        Ok(())
    }

    /// Passes over the outcomes that are left, waits for any follow-ups to its rows, and then
    /// [merges](Fleet::merge) the batch.
    pub async fn merge(&mut self, request: impl Into<MergeRequest>) -> Result<Merge> {
        self.expect_merge()?;
        while self.next().await.transpose()?.is_some() {}
        let merged =
            self.fleet.merge_when(Ready::FollowUpsHaveEnded, &self.info.id, request.into()).await;
        self.to_finish &= merged.as_ref().is_ok_and(|merge| merge.error.is_none());
        let _intent = self.merge_to_come.take();
        self.advance().await?;
        merged
    }

    /// The next outcome. It is cancel-safe.
    pub async fn next(&mut self) -> Option<Result<Outcome>> {
        let next = self.advance().await;
        if next.is_err() {
            self.due.clear();
            // Dropping the caller stops the jobs.
            self.live = None;
            self.to_finish = false;
            self.closer = None;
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
        if let Some((caller, _)) = &self.live {
            caller.stop();
        }
        self.to_finish = false;
        self.merge_to_come = None;
        while let Some((_, signals)) = &mut self.live {
            if let Signal::Over(_) | Signal::Failed(_) = signals.next().await {
                self.end_live();
            }
        }
        self.closer = None;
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
                |seq: &JobId| self.pending.as_ref().is_none_or(|pending| !pending.contains(seq));
            let ready: Vec<JobId> =
                self.due.iter().copied().take(READ_AHEAD).take_while(has_ended).collect();
            if !ready.is_empty() {
                self.read_outcomes(ready).await?;
            } else if let Some((_, signals)) = &mut self.live {
                let signal = signals.next().await;
                self.take(signal)?;
            } else {
                if self.to_finish && self.merge_to_come.is_none() {
                    let batch = self.seq;
                    self.fleet.engine().ask(|reply| Command::FinishBatch { batch, reply }).await?;
                    self.to_finish = false;
                }
                self.closer = None;
                return Ok(None);
            }
        }
    }

    fn take(&mut self, signal: Signal) -> Result<()> {
        self.ended += usize::from(matches!(signal, Signal::Ended(_)));
        match (signal, &mut self.pending) {
            (Signal::Ended(seq), Some(pending)) => drop(pending.remove(&seq)),
            (Signal::Ended(seq), None) => self.due.push_back(seq),
            (Signal::Added(jobs), pending) => {
                self.info.jobs += jobs.len();
                if let Some(pending) = pending {
                    pending.extend(&jobs);
                    self.due.extend(jobs);
                }
            }
            (Signal::Event(Event::Note { text }), _) => {
                self.on_note.iter().for_each(|tell| tell(&text))
            }
            (Signal::JobEvent(event), _) => self.on_event.iter().for_each(|tell| tell(&event)),
            (Signal::Event(_), _) => {}
            (Signal::Over(halt), pending) => {
                if let Some(unstarted) = pending.take() {
                    self.due.retain(|seq| !unstarted.contains(seq));
                }
                self.halt = halt;
                self.end_live();
                // Whoever interrupts the last job expects to continue, and not to pay for all again.
                self.to_finish &= halt.is_none();
            }
            (Signal::Failed(error), _) => return Err(error),
        }
        Ok(())
    }

    async fn read_outcomes(&mut self, jobs: Vec<JobId>) -> Result<()> {
        let read = move |store: &Store| {
            let mut outcomes = Vec::new();
            let mut bytes = 0;
            for seq in jobs {
                let outcome = store.row_outcome(seq)?;
                bytes += outcome.as_ref().map_or(0, |outcome| outcome.text.len());
                outcomes.push(outcome);
                if bytes >= READ_AHEAD_BYTES {
                    break;
                }
            }
            Ok(outcomes)
        };
        let outcomes = self.fleet.read(|store, _| store.at_one_moment(|| read(store))).await?;
        for (seq, outcome) in self.due.drain(..outcomes.len()).zip(outcomes) {
            self.read.extend(outcome.map(|mut outcome| {
                outcome.carried_over = self.carried_over.contains(&seq);
                outcome.line = self.lines.get(&seq).copied();
                self.fleet.setup().advise(outcome.error.as_mut());
                outcome
            }));
        }
        Ok(())
    }

    /// A batch whose jobs nothing is running.
    pub(super) fn at_rest(fleet: &Fleet, row: &BatchRow, jobs: Vec<JobId>) -> Self {
        Self {
            fleet: fleet.clone(),
            seq: row.seq,
            info: BatchInfo {
                id: row.id.clone(),
                name: row.name.clone(),
                jobs: jobs.len(),
                carried_over: 0,
                continues: None,
                remembered: Options::default(),
                remembered_budget: None,
                access: Access::Read,
                accounts: Vec::new(),
            },
            live: None,
            halt: None,
            on_note: None,
            on_event: None,
            carried_over: HashSet::new(),
            lines: HashMap::new(),
            due: jobs.into(),
            pending: None,
            read: VecDeque::new(),
            ended: 0,
            to_finish: false,
            merge_to_come: None,
            closer: None,
        }
    }

    /// A batch that the engine is running.
    pub(super) fn live(
        caller: Caller,
        signals: Signals,
        checked: &CheckedBatch,
        accepted: Accepted,
    ) -> Self {
        let CheckedBatch { batch, prepared, remembered, remembered_budget } = checked;
        let Accepted { row, continues, jobs, carried_over } = accepted;
        let mut run = Self::at_rest(&caller.fleet, &row, jobs);

        let accounts = prepared.needs.iter().flat_map(|needs| &needs.accounts);
        let accounts: BTreeSet<usize> = accounts.map(|(index, _)| *index).collect();
        let name = |index: usize| caller.fleet.setup().accounts[index].name.clone();
        run.info.accounts = accounts.into_iter().map(name).collect();
        run.info.access =
            prepared.variants.iter().map(|it| it.spec.access()).max().unwrap_or_default();
        run.info.remembered.clone_from(remembered);
        run.info.remembered_budget = *remembered_budget;
        run.closer = Some(Closer { fleet: caller.fleet.clone(), batch: row.seq });
        run.info.carried_over = carried_over.len();
        run.info.continues = continues.then_some(row.created_at);

        if batch.source.is_some() {
            run.lines =
                run.due.iter().zip(batch.entries.iter()).map(|(job, it)| (*job, it.line)).collect();
        }
        if batch.ordered {
            run.pending =
                Some(run.due.iter().filter(|job| !carried_over.contains(job)).copied().collect());
        } else {
            run.due.retain(|job| carried_over.contains(job));
        }
        run.ended = carried_over.len();
        run.carried_over = carried_over;
        run.on_note.clone_from(&batch.on_note);
        run.on_event.clone_from(&batch.on_event);
        run.live = Some((caller, signals));
        run.to_finish = true;
        run
    }

    /// The engine has nothing more to run for this batch.
    fn end_live(&mut self) {
        if let Some((mut caller, _)) = self.live.take() {
            caller.is_over = true;
        }
    }
}
