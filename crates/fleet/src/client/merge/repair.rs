//! Sends a row's work back to its job, on the tip that it could not land on.
//!
//! The plan is stored before anything is done, and each later step can tell whether it has been
//! taken. So whichever merge finds a plan carries on with it, and pays for no turn twice.

use fleet_core::{
    Budget, Event, Failure, FailureKind, Job, Options, Step,
    lifecycle::Life,
    merge::{LeftOutCause, listed, repair_message},
};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{MergeRequest, Stop, survey::Row};
use crate::{
    Batch, Error, Request, Result,
    client::{Fleet, Run},
    engine::Command,
    ids::{BatchId, JobId},
    setup::Spent,
    store::{JobRow, MergeWrite, PendingRepair, RowRecord, Setback},
    submit::{Submission, Task},
    workspace::merging::Merger,
};

/// How many repairs are handed to the engine at once, which runs as many as there are slots.
const AT_ONCE: usize = 32;

pub(super) struct Repairer<'a> {
    pub(super) fleet: &'a Fleet,
    pub(super) request: &'a MergeRequest,
    pub(super) batch: BatchId,
    pub(super) check: Option<&'a str>,
    pub(super) git: &'a Merger<'a>,
    pub(super) tip: &'a str,
}

impl Repairer<'_> {
    /// Repairs each row for its setback, or else goes on with the repair that it has pending.
    /// It gives the rows for which this merge can do no more, each with the reason.
    pub(super) async fn repair_all(
        &self,
        rows: Vec<(&Row, Option<Setback>)>,
    ) -> Result<Vec<(JobId, Failure)>> {
        let batch = self.batch;
        let budget = self.fleet.read(move |store, _| Ok(store.batch(batch)?.budget)).await?;
        // Under a budget each must see what the last has spent.
        let at_once = if budget.is_some() { 1 } else { self.request.at_once.unwrap_or(AT_ONCE) };
        let mut repairs = Vec::new();
        for (row, setback) in rows {
            repairs.push(async move {
                match self.repair(row, setback).await {
                    Ok(()) => Ok(None),
                    Err(Stop::Failed(failure)) => Ok(Some((row.seq, failure))),
                    Err(Stop::Moved) => Ok(Some((row.seq, moved_meanwhile()))),
                    Err(Stop::Error(error)) => Err(error),
                }
            });
        }
        let ended: Vec<_> = stream::iter(repairs).buffer_unordered(at_once).try_collect().await?;
        Ok(ended.into_iter().flatten().collect())
    }

    async fn repair(&self, row: &Row, setback: Option<Setback>) -> Result<(), Stop> {
        let mut record = row.record.clone();
        let plan = match (record.pending.clone(), setback) {
            (Some(plan), _) => plan,
            (None, Some(setback)) => self.plan(row, &mut record, setback).await?,
            (None, None) => return Ok(()),
        };
        let ran = match self.follow_up(row, &plan).await? {
            Some(job) => self.carry_on(&job, row).await,
            None => self.begin(row, &record, &plan).await,
        };
        let refusal = match ran {
            Ok(()) => None,
            Err(Stop::Failed(failure)) => Some(failure),
            Err(Stop::Moved) => Some(moved_meanwhile()),
            Err(Stop::Error(Error::Unavailable(failure))) => Some(failure),
            Err(Stop::Error(error)) if error.is_refusal() => {
                Some(FailureKind::Invalid.because(error.to_string()))
            }
            Err(Stop::Error(error)) => return Err(error.into()),
        };
        self.conclude(row, record, &plan, refusal).await
    }

    async fn plan(
        &self,
        row: &Row,
        record: &mut RowRecord,
        setback: Setback,
    ) -> Result<PendingRepair, Stop> {
        let (Some(change), Some(worktree)) = (&row.change, &row.worktree) else {
            unreachable!("only a change on a branch is rejected")
        };
        self.budget_left(row, record).await?;
        self.git.check_unused(&worktree.branch).await?;
        let (moved, mut conflicts) = self.git.carry(change, self.tip).await?;
        conflicts.extend(row.unresolved.iter().cloned());
        conflicts.sort();
        conflicts.dedup();
        let message = match conflicts[..] {
            [] => repair_message(setback.cause, self.check, &setback.evidence),
            _ => repair_message(LeftOutCause::Conflict, None, &listed(&conflicts)),
        };
        let plan = PendingRepair {
            source: change.to.clone(),
            base: worktree.base.clone(),
            standing: row.standing.0,
            onto: self.tip.to_owned(),
            moved,
            message,
            after: self.thread(row).await?.last().map_or(row.seq, |last| last.seq).0,
        };
        let why =
            if setback.cause == LeftOutCause::Check { "fails the check" } else { "conflicts" };
        self.request
            .note(format!("job {} {why}, and goes back for a repair: {}", row.id, row.subject));
        record.sent_back = Some(setback);
        record.pending = Some(plan.clone());
        self.write(vec![self.row_write(row, record.clone())]).await?;
        Ok(plan)
    }

    /// Moves the job's branch onto the tip, and runs the follow-up.
    async fn begin(&self, row: &Row, record: &RowRecord, plan: &PendingRepair) -> Result<(), Stop> {
        let Some(worktree) = &row.worktree else { return Err(Stop::Moved) };
        let submission = self.submission(row, record, plan).await?;
        let is_moved = self.git.tip(&worktree.branch).await.as_ref() == Some(&plan.moved);
        if !is_moved
            && !self.git.move_branch(&worktree.branch, Some(&plan.source), &plan.moved).await?
        {
            return Err(Stop::Moved);
        }
        // Second, since the new base under the old branch would read as undoing the others' work.
        self.write(vec![MergeWrite::Base { root: row.seq, commit: plan.onto.clone() }]).await?;
        let run = self.fleet.start_submission(submission, Some(self.wait()), self.request.retries);
        Ok(self.follow(run.await?).await?)
    }

    /// Has a follow-up that an earlier merge began get to its end.
    async fn carry_on(&self, job: &JobRow, row: &Row) -> Result<(), Stop> {
        self.fleet.wait(&job.id).await?;
        let thread = self.thread(row).await?;
        let is_open = |last: &JobRow| last.seq == job.seq && !last.record.life.state.is_final();
        if !thread.last().is_some_and(is_open) {
            return Ok(());
        }
        if self.request.repairs == Some(0) {
            return Err(FailureKind::Stopped.because("this merge may send no repair").into());
        }
        self.request.note(format!("continuing the repair of job {}: {}", row.id, row.subject));
        let mut request = Request::resume(&job.id, "").wait(self.wait());
        if let Some(retries) = self.request.retries {
            request = request.retries(retries);
        }
        Ok(self.follow(self.fleet.start(request).await?).await?)
    }

    async fn follow(&self, mut run: Run) -> Result<()> {
        while let Some(event) = run.next().await {
            match event {
                Ok(Event::Waiting(cause)) => {
                    self.request.note(format!("job {} is waiting: {cause}", run.job()));
                }
                // The repair was kept unsent, which `conclude` finds in the store.
                Err(crate::Error::Unavailable(cause)) if cause.kind == FailureKind::Stopped => {}
                other => _ = other?,
            }
        }
        Ok(())
    }

    /// Records what came of a repair. One that changed nothing is undone, so that the row is as it was.
    async fn conclude(
        &self,
        row: &Row,
        mut record: RowRecord,
        plan: &PendingRepair,
        mut failure: Option<Failure>,
    ) -> Result<(), Stop> {
        let job = self.follow_up(row, plan).await?;
        let mut writes = Vec::new();
        let mut was_heard = false;
        if let Some(JobRow { seq, id, record: ran, .. }) = &job {
            let seq = *seq;
            let outcome = self.fleet.read(move |store, _| store.outcome(seq)).await?;
            failure = failure.or(outcome.and_then(|outcome| outcome.error));
            writes.push(MergeWrite::Charge { job: seq, batch: self.batch });
            was_heard = ran.life.has_context();
            if was_heard && !record.repairs.contains(id) {
                record.repairs.push(id.clone());
            }
            let is_last = self.thread(row).await?.last().is_some_and(|last| last.seq == seq);
            if was_heard && is_last && !ran.life.state.is_final() {
                writes.push(self.row_write(row, record));
                self.write(writes).await?;
                return Err(failure.unwrap_or_else(Failure::stopped).into());
            }
            if was_heard {
                let is_repair = |attempt: &&crate::Attempt| attempt.step == Step::Repair;
                record.repairs_used +=
                    1 + ran.life.attempts.iter().filter(is_repair).count() as u32;
            } else {
                self.fleet.give_up(id).await?;
            }
        }

        if self.undo(row, plan, job.as_ref(), &mut writes).await? && was_heard {
            // Asking again would be paid for, and would change nothing again.
            record.repairs_used = record.repairs_used.max(self.allowed(row));
            failure.get_or_insert_with(|| FailureKind::Check.because("its repair changed nothing"));
        }
        record.pending = None;
        writes.push(self.row_write(row, record));
        self.write(writes).await?;
        match failure {
            Some(failure) => Err(failure.into()),
            None if was_heard => Ok(()),
            None => Err(Failure::stopped().into()),
        }
    }

    /// Puts the job's branch back if nothing has been added to it, and says whether it did.
    async fn undo(
        &self,
        row: &Row,
        plan: &PendingRepair,
        follow_up: Option<&JobRow>,
        writes: &mut Vec<MergeWrite>,
    ) -> Result<bool, Stop> {
        let Some(branch) = row.worktree.as_ref().map(|it| &it.branch) else { return Ok(false) };
        let own = follow_up.map_or(JobId(plan.after), |job| job.seq);
        let has_others = self.thread(row).await?.iter().any(|job| job.seq > own);
        let is_back = match self.git.tip(branch).await {
            _ if has_others => false,
            Some(tip) if tip == plan.moved => {
                // The base goes back first, for the reason that it was moved second.
                let base = |commit: &str| MergeWrite::Base { root: row.seq, commit: commit.into() };
                self.write(vec![base(&plan.base)]).await?;
                writes.push(base(&plan.onto));
                self.git.move_branch(branch, Some(&tip), &plan.source).await.unwrap_or(false)
            }
            tip => tip.as_ref() == Some(&plan.source),
        };
        if is_back {
            writes.push(MergeWrite::Base { root: row.seq, commit: plan.base.clone() });
            writes.push(MergeWrite::Standing { root: row.seq, job: JobId(plan.standing) });
        }
        Ok(is_back)
    }

    /// The follow-up has what the batch gave the row, whatever a person's follow-up has had since.
    async fn submission(
        &self,
        row: &Row,
        record: &RowRecord,
        plan: &PendingRepair,
    ) -> Result<Submission, Stop> {
        let left = self.allowed(row).saturating_sub(record.repairs_used);
        if left == 0 {
            return Err(FailureKind::Stopped.because("it has no repair left").into());
        }
        let mut own = Options::default();
        own.budget = self.budget_left(row, record).await?;
        // The follow-up's own check may send it back too, and that comes out of the same number.
        own.repairs = Some(left - 1);

        let (first, latest, _) = self.fleet.latest_in_thread(row.id.clone()).await?;
        let stored = first.spec;
        let mut given = self.fleet.read(move |store, _| store.spec(stored)).await?;
        given.options = given.options.for_follow_up();
        let life = &latest.record.life;
        let is_allowed =
            life.account().is_some_and(|it| given.accounts.iter().any(|name| name == it));
        let ran = is_allowed.then_some(&latest.record);
        let spec = self.fleet.carry_over(own, given, ran, None)?;
        let lock = latest.record.follow_up_lock(row.seq);
        let mut message = Job::new(&plan.message);
        message.id = first.label;
        message.input = first.input;
        let task = Task::new(message, Some(row.seq), Life::follow_up(None));
        Ok(Submission { spec, task, conversation: Some(lock) })
    }

    /// What is left of the row's budget. It fails if that, or the batch's, is spent.
    async fn budget_left(&self, row: &Row, record: &RowRecord) -> Result<Option<Budget>, Stop> {
        let batch = self.batch;
        let seq = row.seq;
        let (of_batch, batch_spent, of_job) = self
            .fleet
            .read(move |store, _| {
                let of_job = store.spec(store.job(seq)?.spec)?.options.budget;
                Ok((store.batch(batch)?.budget, store.batch_spent(batch)?, of_job))
            })
            .await?;
        if let Some(budget) = of_batch.filter(|budget| batch_spent.exhausts(*budget)) {
            let cause = format!("the batch has spent its budget of {budget}");
            return Err(FailureKind::Budget.because(cause).into());
        }
        let Some(budget) = of_job else { return Ok(None) };
        let mut spent = Spent::default();
        for job in self.thread(row).await? {
            if job.seq == seq || record.repairs.contains(&job.id) {
                spent = spent + job.record.spent;
            }
        }
        spent.check(budget)?;
        Ok(Some(match budget {
            Budget::Tokens(tokens) => {
                Budget::Tokens((tokens as f64 - spent.weighted).ceil() as u64)
            }
            Budget::Usd(usd) => Budget::Usd(usd - spent.budgeted_usd()),
        }))
    }

    /// The follow-up of a plan, if it has been submitted.
    async fn follow_up(&self, row: &Row, plan: &PendingRepair) -> Result<Option<JobRow>> {
        let is_it = |job: &JobRow| job.seq.0 > plan.after && job.prompt == plan.message;
        Ok(self.thread(row).await?.into_iter().find(is_it))
    }

    async fn thread(&self, row: &Row) -> Result<Vec<JobRow>> {
        let root = row.seq;
        self.fleet.read(move |store, _| store.thread(root)).await
    }

    fn allowed(&self, row: &Row) -> u32 {
        self.request.repairs.unwrap_or(row.repairs)
    }

    fn wait(&self) -> std::time::Duration {
        self.request.wait.or(self.fleet.setup().wait).unwrap_or(Batch::DEFAULT_WAIT)
    }

    fn row_write(&self, row: &Row, record: RowRecord) -> MergeWrite {
        let branch = self.request.branch.clone();
        MergeWrite::Row { job: row.seq, branch, record: Box::new(record) }
    }

    async fn write(&self, writes: Vec<MergeWrite>) -> Result<()> {
        self.fleet.engine().ask(|reply| Command::RecordMerge { writes, reply }).await
    }
}

fn moved_meanwhile() -> Failure {
    FailureKind::Invalid.because("its branch was moved meanwhile")
}
