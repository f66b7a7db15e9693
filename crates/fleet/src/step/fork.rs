//! The first turn of a job that starts from another job's conversation.

use std::{path::Path, time::Duration};

use fleet_core::{Failure, FailureKind, adapter::Turn, lifecycle::Opening};

use super::{Assignment, Report, Watcher};
use crate::spec::Fork;

/// How an attempt gets the conversation that its job is a fork of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Descent {
    /// Its vendor copies it.
    Copy,
    /// Its prompt has a record of it.
    Record,
}

impl Assignment {
    /// The conversation that this attempt starts from, unless it goes on with one of its own.
    pub(super) fn fork(&self) -> Option<&Fork> {
        if self.opening == Opening::Fresh { self.spec.fork.as_deref() } else { None }
    }

    /// Notes a fork that got no copy. One whose vendor turned it down, as it does once it has deleted
    /// the conversation, is sent again with the record.
    pub(super) async fn finish_fork(
        &self,
        turn: &mut Turn,
        timeout: Duration,
        watcher: &mut Watcher,
        report: &mut Report,
    ) -> Result<(), Failure> {
        let Some(Fork { job, .. }) = self.fork() else { return Ok(()) };
        let note =
            format!("it was given a record of job {job}, and not a copy of its conversation");
        if turn.fork.take().is_none() {
            report.transcript.notes.push(note);
            return Ok(());
        }
        let first = &report.transcript;
        let Some(refusal) = &first.failure else { return Ok(()) };
        if refusal.kind != FailureKind::Invalid || first.used_tools || first.usage.is_some() {
            return Ok(());
        }
        watcher.note(format!("{note}: {refusal}")).await;
        turn.prompt = self.turn(&turn.cwd, &report.inherited, Descent::Record).await?.prompt;
        let second = self.supervise(turn, timeout.saturating_sub(first.duration), watcher).await;
        let first = std::mem::replace(&mut report.transcript, second);
        report.transcript.follow(first);
        Ok(())
    }
}

impl Fork {
    /// The message that starts `task` in `cwd`. What all forks are told comes first, to be cached.
    pub(super) fn message(&self, task: &str, cwd: &Path, descent: Descent) -> String {
        let mut message = match descent {
            Descent::Copy => "A new job starts here, from a copy of this conversation.".to_owned(),
            Descent::Record => format!(
                "Your job starts from another agent's conversation, of which this is a record. What \
                 the user said there still holds. What the tools showed is left out, so read again \
                 what you need.\n\n{}\nA new job starts here.",
                self.record
            ),
        };
        let has_moved = cwd != self.worked_in;
        if has_moved {
            let earlier = self.worked_in.display();
            message += &format!(
                " The paths so far are in {earlier}, which is not your folder: use the same paths in your own."
            );
        }
        // A pooled checkout is reset for each job, so even the same folder may lack them.
        let had_checkout = !self.folders.contains(&self.worked_in);
        if self.has_changed_files && self.start.is_none() && (has_moved || had_checkout) {
            message += " The changes made so far may be missing from your folder.";
        }
        format!("{message} Your folder is {}. Do only this task:\n\n{task}", cwd.display())
    }
}
