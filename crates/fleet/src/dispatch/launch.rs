//! Begins an attempt on the account that the scheduler chose.

use fleet_core::{Billing, Event, Failure, schedule::Claim, time::between};
use tokio::sync::watch;

use super::{Board, Session, Signal, Ticket};
use crate::{
    Account, Result,
    attempt::{self, Assignment, Meter, Opening, Watcher, handover::History},
    offers::Fit,
    record::Thread,
    spec::Spec,
    store::JobRow,
    workspace::Writer,
};

/// Where a job is to run.
pub(super) struct Choice {
    pub(super) fit: Fit,
    pub(super) reason: String,
    pub(super) more_coming: bool,
}

/// An attempt that is under way.
pub(super) struct Running {
    pub(super) session: u64,
    pub(super) ticket: Ticket,
    /// The job's row, but for its prompt.
    pub(super) row: JobRow,
    pub(super) account: usize,
    pub(super) claim: Claim,
    pub(super) reason: String,
    /// A fingerprint of its prompt.
    pub(super) task: u64,
    /// Whether it began in a conversation that already knew the task's background.
    pub(super) resumed: bool,
    /// Whether it took up a turn that was cut off.
    pub(super) continued: bool,
    /// What the record said of unseen writes before this attempt.
    pub(super) wrote_unseen_before: bool,
    stop: watch::Sender<Option<Failure>>,
}

impl Running {
    /// Ends the attempt for this reason, unless it is already ending for another.
    pub(super) fn interrupt(&self, failure: Failure) {
        self.stop.send_modify(|reason| *reason = reason.take().or(Some(failure)));
    }
}

impl Choice {
    pub(super) fn launch(
        self,
        board: &mut Board,
        id: u64,
        session: &mut Session,
        ticket: Ticket,
    ) -> Result<Running> {
        let Self { fit, reason, more_coming } = self;
        let (setup, index) = (board.setup.clone(), fit.offer.account);
        let account = &setup.accounts[index];
        let mut row = board.store.job(ticket.job)?;
        let opening = opening(board, &mut row, index)?;
        let resumed = !matches!(opening, Opening::Fresh(_));
        let continued = matches!(opening, Opening::Continue(_));

        let claim = board.claim(&fit.offer);
        ticket.locks().try_for_each(|name| board.lock(&name, ticket.job))?;
        if let Some(tree) = ticket.spec.written_tree() {
            let writer = Writer::new(&setup.host, tree, &ticket.spec);
            board.store.begin_write(&writer, ticket.job, board.holder())?;
        }
        let record = &mut row.record;
        (record.model, record.chose_model) = (fit.shown_model(), fit.model.is_some());
        fit.notes.into_iter().for_each(|note| record.note(note));
        record.thread = record.thread.take().filter(|_| resumed);
        (record.in_flight, record.started_at) = (true, Some(board.now));
        // Stored first, since this process may not live to see the attempt end.
        let wrote_unseen_before = record.may_have_written_unseen;
        record.may_have_written_unseen |= writes_unseen(&ticket.spec, account);
        board.store.save_job(ticket.job, Some(&account.name), record)?;
        session.running += 1;
        tracing::info!(job = row.id, "starting on {reason}");
        crate::telemetry::started(
            account,
            record.attempts.is_empty().then(|| between(session.since, board.now)),
        );

        let (vendor, model) = (account.vendor().to_owned(), record.model.clone());
        let started =
            Event::Started { job: row.id.clone(), account: account.name.clone(), vendor, model };
        let outlet = session.batch.is_none().then(|| session.outlet.clone());
        outlet.iter().for_each(|outlet| board.publish(outlet, Signal::Event(started.clone())));
        let meter = Meter {
            setup: setup.clone(),
            account: index,
            billed: board.accounts[index].is_billed(&fit.offer.model, board.now),
            models: [fit.offer.model].into_iter().chain(fit.model.clone()).collect(),
            budget: ticket.spec.options.budget,
            earlier: record.spent,
        };
        let (stop, stopping) = watch::channel(None);
        let watcher =
            Watcher::new(ticket.job, board.mailbox.clone(), outlet, stopping, meter, &started);
        let task = crate::short_hash(&blake3::hash(row.prompt.as_bytes()));
        let assignment = Assignment {
            setup: setup.clone(),
            account: index,
            job: row.id.clone(),
            prompt: std::mem::take(&mut row.prompt),
            spec: board.store.spec(row.spec)?,
            opening,
            model: fit.model,
            record: record.clone(),
            is_metered: board.accounts[index].billing() == Some(Billing::Metered),
            more_coming,
        };
        board.spawn(attempt::run(assignment, watcher));
        Ok(Running {
            session: id,
            ticket,
            row,
            account: index,
            claim,
            reason,
            task,
            resumed,
            continued,
            wrote_unseen_before,
            stop,
        })
    }
}

/// Whether the job could change files on `account` with neither a tool event nor git to show it.
fn writes_unseen(spec: &Spec, account: &Account) -> bool {
    spec.written_tree().is_some() && spec.tree.is_none() && !account.capabilities.reports_tools
}

/// Works out how a job begins on an account, from what it and its conversation have been through.
fn opening(board: &Board, row: &mut JobRow, index: usize) -> Result<Opening> {
    let account = &board.setup.accounts[index];
    let mut earlier = row.root.map_or(Ok(Vec::new()), |root| board.store.thread(root))?;
    earlier.retain(|job| {
        job.seq != row.seq && (Some(job.seq) == row.root || job.record.has_context())
    });
    let record = &mut row.record;
    record.worktree =
        record.worktree.take().or(earlier.iter().rev().find_map(|job| job.record.worktree.clone()));

    let usable = |thread: &&Thread| thread.account == account.name && account.capabilities.resume;
    if let Some(own) = record.unfinished_thread().filter(usable) {
        return Ok(Opening::Continue(own.conversation.clone()));
    }
    let before = earlier
        .iter()
        .rfind(|job| job.record.has_context())
        .and_then(|job| job.record.thread.as_ref());
    let latest = record.thread.as_ref().filter(|thread| thread.primed).or(before).filter(usable);
    if let Some(latest) = latest.filter(|_| record.follow_up && !record.under_way) {
        return Ok(Opening::Reply(latest.conversation.clone()));
    }

    let mut history = History::default();
    for job in &earlier {
        history.asked(&job.prompt);
        history.happened(&board.store.events(job.seq, 0)?.0);
    }
    let was_cut_off = record.in_flight && record.thread.is_some();
    if record.under_way || was_cut_off || record.may_have_written_unseen {
        history.happened(&board.store.events(row.seq, 0)?.0);
    }
    if record.may_have_written_unseen {
        history.may_have_changed_files();
    }
    Ok(Opening::Fresh(history))
}
