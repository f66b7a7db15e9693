//! A second opinion for a job that was refused before any work, which shows whose fault that was.

use fleet_core::{
    Failure, FailureKind, Scope, Usage,
    schedule::{Action, Refusal},
};

use super::{Board, Running, Session};
use crate::{attempt::Report, record::Record};

/// Whether the vendor turned the attempt down, for a reason that may be the job's or the account's.
pub(super) fn is_unexplained(board: &Board, running: &Running, report: &Report) -> bool {
    use FailureKind::{Crash, Invalid, Protocol, Stalled};
    let Some(failure) = &report.transcript.failure else { return false };
    // What a plain program prints before it fails is as likely an error as work.
    let streams = board.setup.accounts[running.account].capabilities.streams;
    let has_worked = report.worked && streams
        || report.spent.usage.is_some_and(|usage| usage != Usage::default())
        || running.row.record.under_way;
    matches!(failure.kind, Crash | Invalid | Protocol | Stalled)
        && report.reached_vendor
        && !has_worked
        && !running.resumed
}

/// Counts the refusal against the account, and says whether the job is to try another.
pub(super) fn seek_second_opinion(
    board: &mut Board,
    session: &Session,
    running: &mut Running,
    failure: &Failure,
) -> bool {
    let (spec, record) = (&running.ticket.spec, &mut running.row.record);
    let model = &running.claim.model;
    let refusal = Refusal {
        task: running.task,
        model: model.clone(),
        // A model that the job chose may be all that the account lacks.
        scope: if spec.options.model.is_some() { Scope::only([model]) } else { Scope::default() },
        message: failure.message.clone(),
        began_at: running.claim.since,
        at: board.now,
    };
    board.accounts[running.account].refused(&refusal);
    if record.setbacks.refused_by.is_some() {
        return false;
    }

    let name = board.setup.accounts[running.account].name.clone();
    record.setbacks.shunned.push(name.clone());
    let needs = session.needs(board, spec, record);
    let elsewhere = needs.offers(&board.setup, &board.catalogs.known);
    let decision = board.decide(&mut needs.demand(&elsewhere.fits, session.since));
    if decision.action == Action::Refuse {
        return false;
    }
    record.setbacks.refused_by = Some((name, refusal));
    true
}

/// The job has been done, so it was not at fault when an account refused it.
pub(super) fn clear_job(board: &mut Board, record: &Record) {
    if let Some((name, refusal)) = &record.setbacks.refused_by
        && let Some(index) = board.setup.index_of(name)
    {
        board.accounts[index].done_elsewhere(refusal, board.now);
    }
}
