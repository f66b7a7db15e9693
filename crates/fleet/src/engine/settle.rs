//! Takes in what running attempts report, and settles each when it ends.

use std::path::Path;

use fleet_core::{
    Access, Failure, Usage, Workspace,
    lifecycle::{AttemptEnd, Elsewhere, Input, Policy, Reach, ToolUse, advance},
    schedule::{Action, Ending, Hold},
};

use super::{Attempt, Engine, Session, Slot, jobs::Job, telemetry};
use crate::{
    Result,
    ids::JobId,
    setup::Spent,
    spec::Spec,
    step::{self, Report, Update, from_top},
    store::{Answer, AttemptDetail, NewAttempt},
    workspace::{Changes, Evidence, Guard, Verdict, Writer},
};

impl Engine {
    pub(super) fn take_update(&mut self, job: JobId, update: Update) -> Result<()> {
        // An attempt that was abandoned may still have had news on its way.
        let Some(attempt) = self.attempts.get_mut(&job) else { return Ok(()) };
        let account = attempt.slot.account;
        let record = &mut attempt.job.row.record;
        match update {
            Update::SignedIn => self.accounts[account].signed_in(self.now),
            Update::Served => self.accounts[account].served(&attempt.slot.claim, self.now),
            Update::Quota(quota) => self.take_reading(account, *quota),
            Update::Heard(message) => self.store.message_was_heard(message)?,
            Update::Events(events) => self.store.append_events(job, &events)?,
            Update::Spent(spent) => {
                record.spent = attempt.earlier + spent;
                self.store.save_job(job, record)?;
            }
            Update::Conversation(handle) => {
                advance(
                    &mut record.life,
                    Input::Conversation(handle),
                    &Policy::default(),
                    self.now,
                );
                self.store.save_job(job, record)?;
            }
            // Logged at once, so that a job which ends before this one is not blamed.
            Update::Edited(path) => {
                let spec = &attempt.spec;
                if let Some(tree) = shared_tree(spec) {
                    let mut writer = Writer::new(&self.setup.host, tree);
                    writer.certain = true;
                    let changes = Changes::of_files([from_top(tree, spec.cwd(), &path)]);
                    self.store.log_write(&writer, job, &changes, self.now)?;
                }
            }
            Update::Baseline(snapshot) => {
                if record.life.attempts.is_empty() && record.baseline.is_none() {
                    record.first_commit.clone_from(&snapshot.commit);
                }
                record.baseline = Some(*snapshot);
                self.store.save_job(job, record)?;
            }
            // A reviewer's checkout is not the one that the job's conversation returns to.
            Update::Worktree(_) if record.life.is_in_review() => {}
            Update::Worktree(worktree) => {
                record.branch = Some(worktree.branch.clone());
                record.worktree = Some(worktree);
                self.store.save_job(job, record)?;
            }
            Update::Flush(reply) => self.outbox.reply(reply, Ok(())),
            Update::Finished(report) => {
                let attempt = self.attempts.remove(&job).expect("it was just found");
                if !attempt.job.row.record.life.is_in_review() {
                    self.store.unsend_messages(job, report.last_message)?;
                }
                self.with_session(attempt.caller, |engine, session| {
                    engine.settle(session, attempt, *report)
                })?;
            }
        }
        Ok(())
    }

    fn settle(
        &mut self,
        session: &mut Session,
        attempt: Attempt,
        mut report: Report,
    ) -> Result<()> {
        let Attempt { mut job, earlier, spec, model, slot, reason, task, .. } = attempt;
        let is_review = job.row.record.life.is_in_review();
        let model = model.or_else(|| report.transcript.model.clone());
        let hold = self.free_slot(&slot, &mut report);
        let verdict = self.inspect(&job, &spec, &slot, &mut report)?;
        record_cost(&mut job, earlier, &mut report);
        let mut changed_work = false;
        if !is_review {
            changed_work = record_work(&mut job, &mut report, verdict);
            check_tool_use(&job, &mut report);
        }
        self.log_attempt(&job, &spec, &slot, model, reason, &report)?;
        if let Some(claim) = report.claim.take() {
            session.keep_claim(job.ticket.job, claim);
        }

        let Report { transcript, spent, reach, answered, .. } = report;
        session.running -= 1;
        session.spend(spent);
        if reach == Reach::Worked || transcript.failure.is_none() {
            session.stuck_since = None;
            if let Some(deadline) = &mut session.deadline {
                deadline.attempt_ended(fleet_core::time::between(slot.claim.since, self.now));
            }
        }
        let budget = job.ticket.spec.options.budget;
        let over_budget = budget.and_then(|budget| job.row.record.spent.check(budget).err());
        if over_budget.is_some() && transcript.failure.is_none() {
            job.row.record.note("the job went over its budget before it could be stopped");
        }
        let answer = Answer { text: transcript.text, data: transcript.data };
        if spec.access() == Access::Read && !is_review {
            changed_work = job
                .row
                .record
                .answer
                .as_ref()
                .is_none_or(|earlier| earlier.content() != answer.content());
        }
        let end = AttemptEnd {
            changed_work,
            objections: if is_review { step::objections(answer.data.as_ref()) } else { Vec::new() },
            elsewhere: match transcript.failure {
                Some(_) => self.elsewhere(session, &job, slot.account),
                None => Elsewhere::Nowhere,
            },
            failure: transcript.failure,
            reach,
            used_tokens: spent.usage.is_some_and(|usage| usage != Usage::default()),
            used_tools: transcript.used_tools,
            answered,
            has_changed_files: job.row.record.has_changed_files(),
            over_budget,
            claim: slot.claim,
            task,
            chose_model: spec.options.model.is_some(),
            capabilities: self.setup.accounts[slot.account].capabilities.clone(),
            hold,
        };
        self.move_on(session, job, Input::Ended(Box::new(end)), (!is_review).then_some(answer))
    }

    /// Charges the account with the attempt, and returns the hold that its failure has placed.
    fn free_slot(&mut self, slot: &Slot, report: &mut Report) -> Option<Hold> {
        let account = &mut self.accounts[slot.account];
        let capabilities = &self.setup.accounts[slot.account].capabilities;
        let failure = report.transcript.failure.as_ref();
        let charged: Option<Failure> = failure.map(|it| report.reach.charge(it, capabilities));
        let ending = Ending {
            failure: charged.as_ref(),
            worked: report.reach == Reach::Worked,
            usage: report.spent.usage,
            usd: report.spent.usd(),
        };
        account.finish(&slot.claim, ending, self.now);
        // A reading during the attempt may have shown that it went past the plan.
        if let Some(cost) = &mut report.spent.cost {
            cost.billed |= account.is_billed(&slot.claim.model, self.now);
        }
        let kind = failure?.kind;
        account.holds().find(|hold| hold.kind == kind).cloned()
    }

    /// Has the guard judge what became of the tree. A breach outranks any other failure.
    fn inspect(
        &self,
        job: &Job,
        spec: &Spec,
        slot: &Slot,
        report: &mut Report,
    ) -> Result<Option<Verdict>> {
        let transcript = &mut report.transcript;
        let mut verdict = None;
        if let (Some(changes), Some(tree)) = (report.changes.take(), &spec.tree) {
            let mut others = Vec::new();
            if shared_tree(spec).is_some() && !changes.is_empty() {
                others = self.store.other_writes(job.ticket.job, slot.claim.since)?;
                others.retain(|(other, _)| other.touches(tree));
            }
            let mut edited = transcript.edited.clone();
            for (nested, did) in others.extract_if(.., |(other, _)| other.is_nested()) {
                edited.extend(
                    nested.paths(&did).map(|path| from_top(tree, tree, &path.to_string_lossy())),
                );
            }
            let evidence = match shared_tree(spec) {
                Some(_) => {
                    Evidence::Traces { edited, git: std::mem::take(&mut report.git_effects) }
                }
                None => Evidence::Alone,
            };
            let guard = Guard::new(spec, &self.setup.accounts[slot.account].capabilities);
            let verdict = verdict.insert(guard.judge(tree, changes, &evidence, &others));
            if let Some(breach) = verdict.failure.take() {
                transcript.failure = Some(breach);
            }
            transcript.notes.extend(verdict.note.take());
        }
        if spec.written_tree().is_some() {
            let changes = verdict.as_ref().map(|verdict| &verdict.changes);
            self.store.end_write(job.ticket.job, changes, self.now)?;
        }
        Ok(verdict)
    }

    fn log_attempt(
        &self,
        job: &Job,
        spec: &Spec,
        slot: &Slot,
        model: Option<String>,
        reason: String,
        report: &Report,
    ) -> Result<()> {
        let row = &job.row;
        let account = &self.setup.accounts[slot.account];
        let detail = AttemptDetail {
            account: account.name.clone(),
            model,
            reason,
            started_at: slot.claim.since,
            duration_ms: report.transcript.duration.as_millis() as u64,
            error: report.transcript.failure.as_ref().map(|failure| failure.kind),
        };
        telemetry::attempted(account, report.transcript.duration, report.spent.usage);
        self.store.append_events(row.seq, &report.events)?;
        self.store.insert_attempt(&NewAttempt {
            job: row.seq,
            number: row.record.life.attempts.len() + 1,
            batch: row.batch,
            ended_at: self.now,
            detail: &detail,
            spent: report.spent,
            effort: if account.capabilities.effort { spec.options.effort.as_deref() } else { None },
            is_review: row.record.life.is_in_review(),
        })
    }

    /// Whether an account other than `failed` could take the job.
    fn elsewhere(&mut self, session: &Session, job: &Job, failed: usize) -> Elsewhere {
        let mut needs = self.needs(session, &job.ticket.spec, &job.row.record.life);
        needs.accounts.retain(|(account, _)| *account != failed);
        match self.outlook(session, &needs) {
            None => Elsewhere::Nowhere,
            Some(Action::Refuse) => Elsewhere::AwaitsPerson,
            Some(_) => Elsewhere::Possible,
        }
    }
}

/// The git working tree that the job is in, if other jobs can be there too.
fn shared_tree(spec: &Spec) -> Option<&Path> {
    if spec.workspace() == Workspace::Worktree { None } else { spec.tree.as_deref() }
}

/// Adds what the attempt used, and its notes, to the job's record.
fn record_cost(job: &mut Job, earlier: Spent, report: &mut Report) {
    let record = &mut job.row.record;
    let transcript = &mut report.transcript;
    if let Some(caveat) = earlier.caveat(&report.spent) {
        record.note(caveat);
    }
    transcript.notes.drain(..).for_each(|note| record.note(note));
    record.spent = earlier + report.spent;
    record.ran_for += transcript.duration;
}

/// Adds what the attempt changed to the job's record, and says whether that was anything.
fn record_work(job: &mut Job, report: &mut Report, verdict: Option<Verdict>) -> bool {
    let record = &mut job.row.record;
    let transcript = &mut report.transcript;
    record.baseline = None;
    record.uncommitted = report.uncommitted;
    record.is_partial = report.is_partial;
    if record.model.is_none() {
        record.model = transcript.model.take();
    }
    if report.branch_removed || transcript.branch.is_some() {
        record.branch = transcript.branch.take();
    }

    let is_listed = verdict.is_some() && job.ticket.spec.access() > Access::Read;
    // Where git could not look, the agent's editing tools are all there is to go by.
    let mut files = match verdict {
        Some(verdict) => verdict.changes.files,
        None => std::mem::take(&mut transcript.edited),
    };
    // Where git could not look, a command may have changed anything.
    let has_changed = !files.is_empty() || !is_listed && transcript.could_have_written;
    files.extend(report.inherited.drain(..));
    if is_listed || !files.is_empty() {
        record.changed.get_or_insert_default().append(&mut files);
    }
    has_changed
}

/// Fails an answer that was given without the tools that it needed.
fn check_tool_use(job: &Job, report: &mut Report) {
    let spec = &job.ticket.spec;
    let transcript = &mut report.transcript;
    let tool_use = ToolUse {
        refused: &transcript.refused,
        any_ran: transcript.any_tool_ran,
        has_changed_files: job.row.record.has_changed_files(),
    };
    if transcript.failure.is_none() {
        transcript.failure = tool_use.check(spec.access(), spec.options.tools.as_deref()).err();
    }
}
