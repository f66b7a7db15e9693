//! Runs a turn, and as many more as it takes for the agent to hear every message to its job.

use std::time::Duration;

use fleet_core::{Event, FailureKind, adapter::Turn, lifecycle::Phase};
use fleet_vendors::Transcript;

use super::{Assignment, History, Watcher, handover, mail::Interruption};

const GO_ON: &str = "There is more to your task. Take it into account, finish the task without repeating what is done, and give your whole answer.";

impl Assignment {
    /// A vendor that cannot take a message during a turn has that turn ended, and another begun.
    pub(super) async fn supervise(
        &self,
        turn: &mut Turn,
        timeout: Duration,
        watcher: &mut Watcher,
    ) -> Transcript {
        let can = &self.account().capabilities;
        let life = &self.record.life;
        let was_answered = life.is_answered() && life.rework.phase == Phase::Task;
        if turn.interrupted && was_answered && watcher.mail.has_unheard() {
            turn.prompt = GO_ON.to_owned();
            turn.interrupted = false;
        }
        let task = turn.prompt.clone();
        let mut earlier = Transcript::default();
        loop {
            let mail = &mut watcher.mail;
            // A remote run that is still going is joined again, and its prompt is not read.
            if !(can.remote && turn.interrupted) {
                mail.add_to(&mut turn.prompt, turn.resume.is_none());
            }
            // Ending a turn sooner could leave a remote run going, or a message in doubt.
            let must_begin = can.remote || turn.resume.is_some() && mail.is_any_in_prompt();
            mail.interruption = if can.steer {
                Interruption::Never
            } else if must_begin {
                Interruption::AfterWork
            } else {
                Interruption::AtOnce
            };

            let time_left = timeout.saturating_sub(earlier.duration);
            let mut transcript = self.one_turn(turn, time_left, watcher).await;
            let failure = transcript.failure.as_ref().map(|failure| failure.kind);
            if failure.is_none() {
                watcher.prompt_was_read().await;
            }
            let was_cut = watcher.mail.end_turn(can.steer)
                && matches!(failure, Some(FailureKind::Stopped | FailureKind::Empty));
            let has_worked =
                failure.is_none() || transcript.used_tools || !transcript.text.is_empty();
            take_up(&mut transcript, earlier);
            if !was_cut && (failure.is_some() || !watcher.mail.has_unheard()) {
                return transcript;
            }
            if let Some(cause) = watcher.reason_to_end() {
                if was_cut {
                    transcript.failure = Some(cause);
                }
                return transcript;
            }

            if can.resume && (has_worked || turn.resume.is_some()) {
                turn.resume = transcript.conversation.clone().or(turn.resume.take());
            }
            turn.interrupted = false;
            turn.prompt = match turn.resume {
                Some(_) if has_worked => GO_ON.to_owned(),
                Some(_) => handover::continuation(&task),
                None => self.start_over(&task, &transcript),
            };
            earlier = transcript;
        }
    }

    /// The prompt for a new conversation, after turns that did what `transcript` shows.
    fn start_over(&self, task: &str, transcript: &Transcript) -> String {
        let mut history = History::default();
        history.happened(&[Event::Text { text: transcript.text.clone() }]);
        let is_unwatched = !self.account().capabilities.reports_tools;
        if transcript.could_have_written || is_unwatched && self.spec.access() > crate::Access::Read
        {
            history.may_have_changed_files();
        }
        history.hand_over(task, transcript.edited.iter())
    }
}

/// Adds to a `transcript` what the turns before it did.
fn take_up(transcript: &mut Transcript, mut earlier: Transcript) {
    if transcript.failure.is_some() && transcript.text.is_empty() {
        transcript.text = std::mem::take(&mut earlier.text);
    }
    transcript.conversation = transcript.conversation.take().or(earlier.conversation.take());
    transcript.model = transcript.model.take().or(earlier.model.take());
    transcript.branch = transcript.branch.take().or(earlier.branch.take());
    transcript.follow(earlier);
}
