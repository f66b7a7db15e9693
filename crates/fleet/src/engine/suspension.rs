//! Standing still while the process is suspended, and going on afterwards.
//!
//! Trees and conversations stay locked meanwhile, since a frozen agent may be halfway through them.

use std::time::Duration;

use fleet_core::time::after;
use fleet_process::suspension::Frozen;
use jiff::Timestamp;

use super::{Attempt, Engine, RunningCheck};
use crate::Result;

/// A fleet is often woken only to be stopped. Its agents must have that signal before they can act.
const LAST_WORD: Duration = Duration::from_millis(100);

/// Whether the engine's agents are running.
#[derive(Default)]
pub(super) enum Motion {
    #[default]
    Running,
    /// They are frozen, and the engine stays out of the store, so that it cannot be caught there.
    Suspended(Frozen),
    /// They are frozen until the slots that were lent are back.
    Resuming { _frozen: Frozen, thaw_at: Option<Timestamp> },
}

impl Engine {
    pub(super) fn suspend(&mut self, frozen: Frozen) -> Result<()> {
        self.motion = Motion::Suspended(frozen);
        self.suspended_at = Some(self.now);
        let owner = self.presence.id().as_owner();
        for account in self.accounts.iter_mut() {
            account.freeze(owner);
        }
        self.unlock_cores()?;
        self.leave_lines()?;
        self.leave_fetches()
    }

    pub(super) fn resume(&mut self) {
        self.motion = match std::mem::take(&mut self.motion) {
            Motion::Suspended(frozen) => Motion::Resuming { _frozen: frozen, thaw_at: None },
            other => other,
        };
    }

    /// Lets the agents go on if they have their slots back, or if one of them has to end.
    pub(super) fn thaw_when_ready(&mut self) {
        let Motion::Resuming { thaw_at, .. } = &mut self.motion else { return };
        let soon = after(self.now, LAST_WORD);
        let at = *thaw_at.get_or_insert(soon);
        if self.now < at && at <= soon {
            return self.alarm.set(Some(at));
        }
        let owner = self.presence.id().as_owner();
        let mut has_slots = true;
        for account in self.accounts.iter_mut() {
            has_slots &= account.reclaim(owner);
        }
        let has_to_end = self.attempts.values().any(Attempt::is_stopping)
            || self.checks.values().any(RunningCheck::is_stopping);
        if has_slots || has_to_end {
            for account in self.accounts.iter_mut() {
                account.thaw(owner);
            }
            self.motion = Motion::Running;
            return;
        }
        self.alarm.awaits_others = true;
        for session in self.sessions.values_mut() {
            let note = "waiting for the slots that other jobs took meanwhile";
            session.note(&mut self.outbox, note.to_owned());
        }
    }
}
