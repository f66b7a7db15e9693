//! Takes in what running attempts report, and settles each when it ends.

use std::path::Path;

use fleet_core::{
    Access, Attempt, Event, Failure, FailureKind, ToolKind, ToolName, Workspace, schedule,
    time::after,
};

use super::{
    Board, Dispatcher, Running, Session, Signal, refusal,
    remedy::{self, Remedy},
    session::{Ending, Need},
};
use crate::{
    Account, Result,
    attempt::{Report, Update, from_top},
    record::Thread,
    spec::Spec,
    store::{AttemptDetail, NewAttempt},
    workspace::{Changes, Guard, Verdict, Writer},
};

impl Dispatcher {
    pub(super) fn take_update(&mut self, job: i64, update: Update) -> Result<()> {
        // An attempt that was abandoned may still have had news on its way.
        let Some(running) = self.running.get_mut(&job) else { return Ok(()) };
        let (board, index) = (&mut self.board, running.account);
        let (name, record) = (&board.setup.accounts[index].name, &mut running.row.record);
        match update {
            Update::SignedIn => board.accounts[index].signed_in(board.now),
            Update::Served => board.accounts[index].served(&running.claim, board.now),
            Update::Events(events) => board.store.append_events(job, &events)?,
            Update::Quota(quota) => {
                crate::telemetry::read(name, &quota);
                board.accounts[index].read(*quota, board.now);
                self.stop_overruns(index);
            }
            Update::Conversation(conversation) => {
                record.thread =
                    Some(Thread { account: name.clone(), conversation, primed: running.resumed });
                board.store.save_job(job, Some(name), record)?;
            }
            // Logged at once, so that a job which ends before this one is not blamed.
            Update::Edited(path) => {
                let spec = &running.ticket.spec;
                if let Some(tree) = shared_tree(spec) {
                    let mut writer = Writer::new(&board.setup.host, tree, spec);
                    writer.certain = true;
                    let changes = Changes::of_files([from_top(tree, spec.cwd(), &path)]);
                    board.store.log_write(&writer, job, &changes, board.now)?;
                }
            }
            Update::Baseline(snapshot) => {
                record.baseline = Some(*snapshot);
                board.store.save_job(job, Some(name), record)?;
            }
            Update::Worktree(worktree) => {
                record.branch = Some(worktree.branch.clone());
                record.worktree = Some(worktree);
                board.store.save_job(job, Some(name), record)?;
            }
            Update::Finished(report) => {
                let running = self.running.remove(&job).expect("it was just found");
                let session =
                    self.sessions.get_mut(&running.session).expect("a session outlives its jobs");
                settle(&mut self.board, session, running, *report)?;
            }
        }
        Ok(())
    }
}

fn settle(
    board: &mut Board,
    session: &mut Session,
    mut running: Running,
    mut report: Report,
) -> Result<()> {
    let index = running.account;
    let name = board.setup.accounts[index].name.clone();
    session.running -= 1;
    free_slot(board, &running, &report);
    mark_billed(board, &running, &mut report);
    let verdict = inspect(board, &running, &mut report)?;
    let needed = blocked(&running, &mut report, verdict.as_ref());
    remember(&mut running, &mut report, verdict, &board.setup.accounts[index]);
    log_attempt(board, &running, &report)?;
    session.spend(report.spent);
    if report.worked || report.transcript.failure.is_none() {
        session.stuck_since = None;
    }

    let is_unexplained = refusal::is_unexplained(board, &running, &report);
    let mut transcript = report.transcript;
    let mut remedy = None;
    match &mut transcript.failure {
        None => refusal::clear_job(board, &running.row.record),
        Some(failure) => {
            let mut chosen = remedy::choose(board, session, &mut running, failure, report.worked);
            if matches!(chosen, Remedy::End)
                && is_unexplained
                && refusal::seek_second_opinion(board, session, &mut running, failure)
            {
                chosen = Remedy::Again { pause: None };
            }
            remedy = Some(chosen);
        }
    }
    let remedy = within_budget(&mut running, &mut transcript.failure, remedy);
    let Running { ticket, row, .. } = running;
    let (Some(Remedy::Again { pause }), Some(failure)) = (remedy, &transcript.failure) else {
        let ending = Ending {
            failure: transcript.failure,
            text: transcript.text,
            data: transcript.data,
            needed,
        };
        return session.conclude(board, row, &ticket.spec, ending);
    };

    crate::telemetry::failed_over(&name, failure.kind);
    let text = format!("{name} failed ({}): {failure}", failure.kind);
    board.store.append_events(row.seq, &[Event::Note { text: text.clone() }])?;
    match session.batch {
        Some(_) => session.note(board, text),
        None => board.publish(&session.outlet, Signal::Event(Event::Note { text })),
    }
    // A job that has changed files keeps the tree, or the next would build on half its work.
    if !row.record.has_changed_files() {
        board.unlock(row.seq)?;
    }
    board.store.save_job(row.seq, None, &row.record)?;
    session.requeue(board, ticket, &row.record, pause.map(|pause| after(board.now, pause)));
    Ok(())
}

/// Ends a job that has spent its budget, whatever else would have become of it.
fn within_budget(
    running: &mut Running,
    failure: &mut Option<Failure>,
    remedy: Option<Remedy>,
) -> Option<Remedy> {
    let (budget, record) = (running.ticket.spec.options.budget, &mut running.row.record);
    let Some(Err(spent)) = budget.map(|budget| record.spent.check(budget)) else { return remedy };
    match remedy {
        Some(Remedy::Again { .. }) => *failure = Some(spent),
        Some(Remedy::End) => {}
        None => record.note("the job went over its budget before it could be stopped"),
    }
    None
}

fn free_slot(board: &mut Board, running: &Running, report: &Report) {
    use FailureKind::{Crash, Protocol, Stalled, Unavailable};
    let account = &mut board.accounts[running.account];
    // A CLI that dies before it signs in would do the same for every job: that is the account's
    // trouble, and must not use up a whole batch.
    let broken = |failure: &&Failure| {
        matches!(failure.kind, Crash | Protocol | Stalled)
            && account.limits.signs_in
            && !report.signed_in
    };
    let failure = report.transcript.failure.as_ref();
    let outage = failure.filter(broken).map(|failure| Unavailable.because(&failure.message));
    let ending = schedule::Ending {
        failure: outage.as_ref().or(failure),
        worked: report.worked,
        usage: report.spent.usage,
        usd: report.spent.usd(),
    };
    account.finish(&running.claim, ending, board.now);
}

/// A reading during the attempt may have shown that it went past the plan.
fn mark_billed(board: &Board, running: &Running, report: &mut Report) {
    if let Some(cost) = &mut report.spent.cost {
        cost.billed |= board.accounts[running.account].is_billed(&running.claim.model, board.now);
    }
}

/// The git working tree that the job is in, if other jobs can be there too.
fn shared_tree(spec: &Spec) -> Option<&Path> {
    spec.tree.as_deref().filter(|_| spec.workspace() != Workspace::Worktree)
}

/// Has the guard judge what became of the tree. A breach outranks any other failure.
fn inspect(board: &Board, running: &Running, report: &mut Report) -> Result<Option<Verdict>> {
    let (spec, job) = (&running.ticket.spec, running.row.seq);
    let mut verdict = None;
    if let Some((changes, tree)) = report.changes.take().zip(spec.tree.as_deref()) {
        let mut others = Vec::new();
        if shared_tree(spec).is_some() && !changes.is_empty() {
            others = board.store.other_writes(job, running.claim.since)?;
            others.retain(|(other, _)| other.works_beside(tree));
        }
        let guard = Guard::new(spec, &board.setup.accounts[running.account].capabilities);
        let transcript = &mut report.transcript;
        let verdict = verdict.insert(guard.judge(tree, changes, &transcript.edited, &others));
        transcript.failure = verdict.failure.take().or(transcript.failure.take());
        transcript.notes.extend(verdict.note.take());
    }
    if spec.written_tree().is_some() {
        board.store.end_write(job, verdict.as_ref().map(|verdict| &verdict.changes), board.now)?;
    }
    Ok(verdict)
}

/// Fails an answer that was given without the tools it needed, and returns what it lacked.
fn blocked(running: &Running, report: &mut Report, verdict: Option<&Verdict>) -> Option<Need> {
    let transcript = &mut report.transcript;
    let unchanged = verdict
        .map_or(transcript.edited.is_empty(), |verdict| verdict.changes.files.is_empty())
        && report.inherited.is_empty()
        && !running.row.record.has_changed_files();
    let refused = &transcript.refused;
    let cause = match () {
        () if transcript.failure.is_some() || refused.is_empty() => return None,
        () if !transcript.any_tool_ran => "every tool call was refused",
        () if refused.contains(&ToolKind::Edit) && unchanged => {
            "a write was refused and nothing changed"
        }
        () => return None,
    };
    let spec = &running.ticket.spec;
    let (had, tools) = (spec.access(), spec.options.tools.as_deref());
    let only_edits = refused.iter().all(|kind| *kind == ToolKind::Edit);
    let needed = match tools {
        Some(tools) if refused.iter().any(|kind| leaves_out(tools, *kind)) => Need::Tools,
        _ if only_edits && had == Access::Read => Need::Access(Access::Edit),
        _ => Need::Access(Access::Full),
    };
    let advice = match (needed, had) {
        (Need::Tools, _) => {
            "The job's own `--tools` list leaves out a tool that it called".to_owned()
        }
        (_, Access::Full) => {
            "A hook, a deny rule or a policy of the vendor's refused it".to_owned()
        }
        (Need::Access(more), _) => format!("The job had {had} access, and needs `--access {more}`"),
    };
    transcript.failure = Some(FailureKind::Blocked.because(cause).advise(advice));
    Some(needed)
}

/// Whether a list of `tools` lacks one of this `kind`.
fn leaves_out(tools: &[ToolName], kind: ToolKind) -> bool {
    let of_kind: &[ToolName] = match kind {
        ToolKind::Read => &[ToolName::Read, ToolName::Grep, ToolName::Glob, ToolName::Web],
        ToolKind::Edit => &[ToolName::Edit],
        ToolKind::Shell => &[ToolName::Shell],
        _ => &[],
    };
    of_kind.iter().any(|tool| !tools.contains(tool))
}

/// Adds the attempt to the job's record.
fn remember(
    running: &mut Running,
    report: &mut Report,
    verdict: Option<Verdict>,
    account: &Account,
) {
    let (record, transcript) = (&mut running.row.record, &mut report.transcript);
    let error = transcript.failure.as_ref().map(|failure| failure.kind);
    record.attempts.push(Attempt { account: account.name.clone(), error });
    record.spent.caveat(&report.spent).into_iter().for_each(|caveat| record.note(caveat));
    record.spent = record.spent + report.spent;
    record.ran_for += transcript.duration;
    record.model = record.model.take().or(transcript.model.take());
    record.branch =
        transcript.branch.take().or(record.branch.take().filter(|_| !report.branch_removed));
    transcript.notes.drain(..).for_each(|note| record.note(note));
    let listed = verdict.is_some() && running.ticket.spec.access() > Access::Read;
    // Where git could not look, the agent's editing tools are all there is to go by.
    let mut files =
        verdict.map_or_else(|| std::mem::take(&mut transcript.edited), |found| found.changes.files);
    files.extend(report.inherited.drain(..));
    if listed || !files.is_empty() {
        record.changed.get_or_insert_default().append(&mut files);
    }
    if let Some(thread) = &mut record.thread {
        thread.primed |= report.worked || error.is_none();
    }
    let has_paid = match error {
        Some(FailureKind::Stopped | FailureKind::Timeout) => report.worked,
        Some(FailureKind::Budget) => true,
        _ => false,
    };
    // A remote run may be going on without us, and a second one would be billed as well.
    let cut_off = has_paid || account.capabilities.remote;
    record.under_way |= transcript.used_tools
        || record.has_changed_files()
        || running.continued
        || report.answered && error.is_some()
        || cut_off && record.thread.is_some();
    if !report.reached_vendor || error.is_none_or(FailureKind::needs_person) {
        record.may_have_written_unseen = running.wrote_unseen_before;
    }
    (record.in_flight, record.baseline) = (false, None);
}

fn log_attempt(board: &Board, running: &Running, report: &Report) -> Result<()> {
    let (row, account) = (&running.row, &board.setup.accounts[running.account]);
    let detail = AttemptDetail {
        account: account.name.clone(),
        model: row.record.model.clone(),
        reason: running.reason.clone(),
        started_at: running.claim.since,
        duration_ms: report.transcript.duration.as_millis() as u64,
        error: report.transcript.failure.as_ref().map(|failure| failure.kind),
    };
    crate::telemetry::attempted(account, report.transcript.duration, report.spent.usage);
    board.store.append_events(row.seq, &report.events)?;
    board.store.insert_attempt(&NewAttempt {
        job: row.seq,
        number: row.record.attempts.len(),
        batch: row.batch,
        ended_at: board.now,
        detail: &detail,
        spent: report.spent,
    })
}
