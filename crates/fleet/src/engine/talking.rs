//! Messages to a job that has not ended: those for its running turn, and follow-ups that wait for it.

use std::{collections::HashSet, time::Duration};

use fleet_core::{FailureKind, Hint, Status, adapter::Message, time::after};
use tokio::sync::watch;

use super::{Engine, Session, session::Behind};
use crate::{
    Result,
    error::refuse,
    ids::JobId,
    step::Mail,
    store::{ActiveJob, JobRow},
};

/// How often a follow-up looks whether the process that it waits for has died.
const LOOK_AGAIN: Duration = Duration::from_millis(500);

impl Engine {
    /// Stores a message for whichever fleet has `job`, and says whether any has.
    pub(super) fn steer(&mut self, job: JobId, text: &str) -> Result<bool> {
        if !self.store.is_active(job, &self.presence.others)? {
            return Ok(false);
        }
        self.store.insert_message(job, text)?;
        self.may_have_requests = true;
        Ok(true)
    }

    /// The mail of an attempt that is beginning. A reviewer gets none, and reads it in the task.
    pub(super) fn open_mail(
        &self,
        row: &mut JobRow,
    ) -> Result<(Mail, watch::Sender<Vec<Message>>)> {
        if let Some(root) = row.root {
            self.store.inherit_messages(root, row.seq)?;
        }
        let mut messages = self.store.messages(row.seq)?;
        if row.record.life.is_in_review() {
            for (message, _) in messages.drain(..) {
                row.prompt += &format!("\n\n{}", message.text);
            }
        }
        if !messages.is_empty() {
            self.store.send_messages(row.seq)?;
        }
        let last_inherited =
            if messages.is_empty() { 0 } else { self.store.last_inherited_message(row.seq)? };
        Ok(Mail::open(messages, last_inherited))
    }

    /// Hands new messages to the attempts that are running here.
    pub(super) fn pass_on_messages(&mut self) -> Result<()> {
        for (&job, attempt) in &self.attempts {
            if attempt.job.row.record.life.is_in_review() || !self.store.send_messages(job)? {
                continue;
            }
            let all = Vec::from_iter(self.store.messages(job)?.into_iter().map(|(it, _)| it));
            let mail = attempt.mail.clone();
            // As a task, so that no agent has them before the commit. Tasks may run in any order.
            self.outbox.spawn(async move {
                mail.send_modify(|known| {
                    if all.len() > known.len() {
                        *known = all;
                    }
                });
            });
        }
        Ok(())
    }

    /// The jobs of the conversation that came before `job`, and that a fleet still has, oldest first.
    fn active_before(&self, root: JobId, job: JobId) -> Result<Vec<ActiveJob>> {
        let mut active = self.store.active_in_thread(root, &self.presence.others)?;
        active.retain(|other| other.seq < job);
        Ok(active)
    }

    /// Refuses a follow-up that could never be sent. Any other waits for the jobs before it.
    pub(super) fn check_can_wait(&self, root: JobId, job: JobId) -> Result<()> {
        match self.active_before(root, job)?.pop() {
            Some(ActiveJob { id, holder, .. }) if self.locks.is_ancestor(holder) => {
                refuse!(
                    Busy(Hint::WaitFor(id.clone())),
                    "job {id} has not ended, and may be waiting for this one"
                )
            }
            Some(_) => Ok(()),
            None => self.check_can_follow(&self.store.job(root)?),
        }
    }

    /// Takes a session's one job, a follow-up that has not begun, out of the queue until its turn.
    pub(super) fn line_up(session: &mut Session, root: JobId) {
        let ticket = session.queue.extract(|_| true).pop();
        session.behind =
            ticket.map(|ticket| Behind { ticket, root, awaited: None, ahead: HashSet::new() });
    }

    /// Queues a follow-up once the jobs before it have ended, on the account where they left off.
    pub(super) fn wake_follow_up(&mut self, session: &mut Session) -> Result<()> {
        let Some(Behind { mut ticket, root, awaited, mut ahead }) = session.behind.take() else {
            return Ok(());
        };
        let active = self.active_before(root, ticket.job)?;
        ahead.extend(active.iter().map(|job| job.seq));
        if let Some(other) = active.last() {
            if awaited != Some(other.seq) {
                let note = format!("queued until job {} has ended", other.id);
                session.note(&mut self.outbox, note);
            }
            self.alarm.set(Some(after(self.now, LOOK_AGAIN)));
            session.behind = Some(Behind { ticket, root, awaited: Some(other.seq), ahead });
            return Ok(());
        }

        let thread = self.store.thread(root)?;
        let is_in_the_way = |job: &&JobRow| {
            ahead.contains(&job.seq) && is_unsent(job)
                || Some(job.seq) == awaited && !can_be_followed(job)
        };
        let cause = match thread.iter().find(is_in_the_way) {
            Some(before) if is_unsent(before) => {
                Some(format!("the one before it, job {}, is unsent", before.id))
            }
            Some(before) => Some(format!("job {} did not get to its end", before.id)),
            None => None,
        };
        if let Some(cause) = cause {
            let id = self.store.job(ticket.job)?.id;
            let cause = format!("the message is kept unsent as job {id}, since {cause}");
            return self.keep_unsent(session, &ticket, FailureKind::Stopped.because(cause));
        }
        for earlier in thread.iter().filter(|job| job.seq < ticket.job && is_unsent(job)) {
            session.note(
                &mut self.outbox,
                format!("an earlier message, job {}, is still unsent", earlier.id),
            );
        }
        let mut home = None;
        if let Some(latest) = thread.iter().rfind(|job| job.record.life.has_context()) {
            ticket.conversation = Some(latest.record.follow_up_lock(root).into());
            home = latest.record.life.account().and_then(|name| self.setup.index_of(name));
        }
        let needs = self.needs(session, &ticket.spec, &self.store.job(ticket.job)?.record.life);
        let lane = session.queue.lane_for(needs, home);
        session.queue.push(lane, ticket);
        Ok(())
    }
}

/// Whether a message that has waited for this job is sent now that the job has ended.
///
/// It is not if the job was stopped, since whoever stopped it wants no more spent. Nor is it if the
/// job is an unfinished row, since its batch would take the message's answer for the row's.
fn can_be_followed(job: &JobRow) -> bool {
    let life = &job.record.life;
    life.has_context()
        && life.state.status() != Some(Status::Stopped)
        && (job.batch.is_none() || life.state.is_final())
}

/// Whether a job that no fleet has is a message that never began.
fn is_unsent(job: &JobRow) -> bool {
    job.root.is_some()
        && job.record.started_at.is_none()
        && job.record.life.state.status().is_none()
}
