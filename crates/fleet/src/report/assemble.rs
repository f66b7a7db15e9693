//! Makes a report from what is stored.

use std::collections::{HashMap, HashSet};

use fleet_core::{
    Outcome, Step,
    merge::{Landing, MergedRow},
    time::after,
};
use jiff::Timestamp;

use super::{
    BatchActivity, BatchState, Cause, Deadline, Group, MergeSummary, Report, Row, WastedFirstTry,
    accounts::{Accounts, LAG, LEAD},
    models::Rates,
};
use crate::{
    Result,
    ids::{BatchId, JobId},
    store::{BatchRow, Holders, JobState, LedgerRow, ReportRow, Store},
};

pub(crate) fn assemble(
    store: &Store,
    holders: &Holders,
    batch: BatchRow,
    activity: BatchActivity,
    now: Timestamp,
) -> Result<Report> {
    let seq = batch.seq;
    let living = holders.living();
    let is_finished =
        batch.finished_at.is_some() || batch.closer.is_some_and(|it| living.contains(&it));
    let mut report = Report {
        batch: batch.id,
        name: store.batch_name(seq)?,
        folder: batch.folder,
        state: BatchState::of(store, seq, activity, store.is_paused(seq)?, is_finished)?,
        simulated: false,
        on_cluster: false,
        started_at: batch.created_at,
        ended_at: None,
        deadline: store.due(seq)?.and_then(|due| due.at).map(Deadline::new),
        jobs: 0,
        needs_you: Vec::new(),
        merge: None,
        landed: Vec::new(),
        done: Vec::new(),
        unchanged: Vec::new(),
        pending: Vec::new(),
        unsent: store.unsent_in_batch(seq, holders)?,
        models: Vec::new(),
        wasted_first_try: None,
        accounts: Vec::new(),
    };
    let mut merged: HashMap<String, MergedRow> = HashMap::new();
    if let Some(merge) = store.last_merge(seq)? {
        let repairs_used = merge.left_out().map(|row| row.repairs_used).max().unwrap_or(0);
        merged.extend(merge.rows.into_iter().map(|row| (row.job.clone(), row)));
        report.merge = Some(MergeSummary {
            branch: merge.branch,
            repairs_used,
            tip: merge.tip,
            is_deleted: false,
            check: merge.check,
            error: merge.error,
            finished_at: merge.finished_at,
        });
    }

    let mut ledger = store.batch_ledger(seq)?;
    // A merge's repair is a follow-up, which takes it for its own task.
    let repairs: HashSet<&String> = merged.values().flat_map(|row| &row.repairs).collect();
    for attempt in ledger.iter_mut().filter(|attempt| attempt.step == Step::Task) {
        if attempt.follow_up.as_ref().is_some_and(|job| repairs.contains(job)) {
            attempt.step = Step::Repair;
        }
    }
    let mut rates = Rates::default();
    let mut standing_jobs: HashMap<JobId, String> = HashMap::with_capacity(ledger.len());
    store.each_report_row(seq, |mut stored| {
        if let Some(outcome) = &stored.first {
            rates.count(outcome.status, outcome.error.as_ref(), attempts_of(&ledger, stored.seq));
        }
        if let Some(deadline) = &mut report.deadline {
            deadline.count(&stored, now);
        }
        let state = match stored.standing() {
            Some(outcome) => JobState::Ended(outcome.status),
            None if stored.holder.is_some_and(|holder| living.contains(&holder)) => stored.state,
            None if stored.has_begun => JobState::Interrupted,
            None => JobState::NotStarted,
        };
        let row = Row::new(&mut stored, state);
        standing_jobs.insert(stored.seq, row.job.clone());
        report.place(row, &stored, merged.remove(&stored.id));
    })?;
    report.needs_you.sort_by_key(|group| (group.cause, group.kind));
    report.wasted_first_try = rates.first_tries.waste();
    report.models = rates.into_list();

    let from = batch.created_at.checked_sub(LEAD).unwrap_or(Timestamp::MIN);
    let ends = ledger.iter().map(LedgerRow::ended_at);
    let readings = store.readings(from, after(ends.max().unwrap_or(from), LAG))?;
    let mut accounts = Accounts::default();
    for attempt in ledger {
        let row = standing_jobs.get(&attempt.root).cloned();
        accounts.charge(attempt, row);
    }
    report.accounts = accounts.into_list(&readings);
    Ok(report)
}

/// A report's [`wasted_first_try`](Report::wasted_first_try), without the rest of it.
pub(crate) fn wasted_first_try(store: &Store, batch: BatchId) -> Result<Option<WastedFirstTry>> {
    let ledger = store.batch_ledger(batch)?;
    let mut rates = Rates::default();
    for (job, status, error) in store.first_endings(batch)? {
        rates.count(status, error.as_ref(), attempts_of(&ledger, job));
    }
    Ok(rates.first_tries.waste())
}

/// The part of a ledger, which is in order of job, that is about `job`.
fn attempts_of(ledger: &[LedgerRow], job: JobId) -> &[LedgerRow] {
    let rest = &ledger[ledger.partition_point(|attempt| attempt.job < job)..];
    &rest[..rest.iter().take_while(|attempt| attempt.job == job).count()]
}

impl Report {
    /// Puts a row in the one list that it belongs in.
    fn place(&mut self, mut row: Row, stored: &ReportRow, merged: Option<MergedRow>) {
        self.jobs += 1;
        let Some(outcome) = stored.standing() else {
            return match row.state {
                state if state.is_active() => self.pending.push(row),
                _ if stored.has_begun => self.add_to_group(Cause::Interrupted, None, row),
                _ => self.add_to_group(Cause::NotStarted, None, row),
            };
        };
        self.ended_at = self.ended_at.max(Some(outcome.finished_at));
        row.repairs += merged.as_ref().map_or(0, |merged| merged.repairs.len());
        // What a merge said of a row does not hold for a follow-up that came after it.
        let merged_at = self.merge.as_ref().and_then(|merge| merge.finished_at);
        let is_current = merged_at.is_none_or(|at| outcome.finished_at <= at);
        let landing = if is_current { merged.map(|merged| merged.landing) } else { None };

        // Work that has landed, or has passed its check, is whole: only ignored files were set aside.
        let has_passed = outcome.check.as_ref().is_some_and(|check| check.passed == Some(true));
        let has_changes = outcome.changed.as_ref().is_some_and(|files| !files.is_empty());
        let is_whole = has_passed && has_changes || matches!(landing, Some(Landing::Landed { .. }));
        let own_cause =
            Cause::of_outcome(outcome).filter(|cause| *cause != Cause::Uncommitted || !is_whole);
        // A cause of its own comes first, since no merge takes up a row whose repair is not `ok`.
        if let Some(Landing::LeftOut { cause, evidence }) = &landing
            && let Some(cause) = Cause::of_merge(*cause)
            && own_cause.is_none()
        {
            row.blame(evidence);
            return self.add_to_group(cause, None, row);
        }
        if let Some(Landing::Landed { commit }) = &landing {
            row.commit = Some(commit.clone());
        }
        let changed_nothing =
            stored.first.iter().chain(&stored.later).all(has_no_work) && outcome.changed_nothing();
        match (own_cause, landing) {
            (Some(cause), _) => self.add_to_group(cause, Some(outcome), row),
            (None, Some(Landing::Landed { .. })) => self.landed.push(row),
            (None, _) if changed_nothing => self.unchanged.push(row),
            // Its branch has work, and the merge found all of that in place already.
            (None, Some(Landing::Unchanged)) if row.files.is_some() => self.unchanged.push(row),
            (None, _) => self.done.push(row),
        }
    }

    fn add_to_group(&mut self, cause: Cause, outcome: Option<&Outcome>, row: Row) {
        let failure = outcome.and_then(|outcome| outcome.error.as_ref());
        let kind = failure.map(|failure| failure.kind);
        let hint = failure.and_then(|failure| failure.hint.clone());
        let is_its =
            |group: &&mut Group| group.cause == cause && group.kind == kind && group.hint == hint;
        match self.needs_you.iter_mut().find(is_its) {
            Some(group) => group.rows.push(row),
            None => self.needs_you.push(Group { cause, kind, hint, rows: vec![row] }),
        }
    }
}

/// In a shared tree, a follow-up's outcome does not list what the job before it changed.
fn has_no_work(outcome: &Outcome) -> bool {
    outcome.base.is_some() || outcome.changed.as_ref().is_none_or(Vec::is_empty)
}
