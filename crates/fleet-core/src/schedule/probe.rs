//! When an account's quota is asked for, and by whom.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Account;
use crate::{Failure, Quota, time::after};

const ABANDONED_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Probe {
    /// The process that is asking now.
    pub(super) owner: Option<u64>,
    pub(super) asked_at: Option<Timestamp>,
    pub(super) due_at: Option<Timestamp>,
    /// Whether any probe has come to an end, well or badly.
    pub(super) answered: bool,
    failures: u32,
    problem: Option<String>,
    /// Whether the problem is one that a person mends, such as a login.
    awaits_person: bool,
}

impl Probe {
    /// Readings from jobs put off the next probe, though not for ever: they leave things out.
    pub(super) fn heard(&mut self, interval: Option<Duration>, now: Timestamp) {
        if let Some((interval, asked_at)) = interval.zip(self.asked_at) {
            let put_off = after(now, interval).min(after(asked_at, 3 * interval));
            self.due_at = self.due_at.max(Some(put_off));
        }
    }

    /// The login works again, so a probe that failed for want of it need not sit out its back-off.
    pub(super) fn mended(&mut self) {
        if std::mem::take(&mut self.awaits_person) {
            self.due_at = None;
        }
    }
}

impl Account {
    /// Gives up the probe of a process that has ended. The vendor was still asked, so a run of
    /// short-lived processes must not each ask again, unless jobs cannot do without the answer.
    pub(super) fn abandon_probe(&mut self, owner: u64) {
        let can_wait = self.state.probe.answered && !self.must_not_fill();
        let pause = self.limits.quota_interval.unwrap_or_default().min(ABANDONED_PAUSE);
        let probe = &mut self.state.probe;
        if probe.owner.take_if(|asking| *asking == owner).is_some() {
            probe.due_at = probe.asked_at.filter(|_| can_wait).map(|at| after(at, pause));
        }
    }

    /// When the quota may next be asked for; `None` if it cannot be, or is being asked for now.
    pub fn probe_due(&self, now: Timestamp) -> Option<Timestamp> {
        let probe = &self.state.probe;
        self.limits.quota_interval.filter(|_| probe.owner.is_none())?;
        // A probe from the future means that the clock was set back.
        let asked_at = probe.asked_at.filter(|at| *at <= now);
        let Some((asked_at, due_at)) = asked_at.zip(probe.due_at) else { return Some(now) };
        let resets = self.state.gauges.iter().filter_map(|gauge| gauge.window.resets_at);
        let next_reset = resets.filter(|at| *at > asked_at && probe.failures == 0).min();
        Some(next_reset.map_or(due_at, |reset| reset.min(due_at)))
    }

    /// Whether some process is asking for the quota now.
    pub fn is_probing(&self) -> bool {
        self.state.probe.owner.is_some()
    }

    /// Why the last probe failed, if it did.
    pub fn probe_problem(&self) -> Option<&str> {
        self.state.probe.problem.as_deref()
    }

    /// Claims the probe, so that other processes wait for its result.
    pub fn begin_probe(&mut self, owner: u64, now: Timestamp) {
        (self.state.probe.owner, self.state.probe.asked_at) = (Some(owner), Some(now));
    }

    /// Takes a probe's result. A failure keeps the last reading and backs off.
    pub fn end_probe(&mut self, result: Result<Quota, Failure>, now: Timestamp) {
        let interval = self.limits.quota_interval.unwrap_or_default();
        let probe = &mut self.state.probe;
        (probe.owner, probe.answered) = (None, true);
        probe.awaits_person =
            result.as_ref().is_err_and(|f| f.kind.needs_person() && f.retry_at.is_none());
        match result {
            Ok(quota) => {
                (probe.failures, probe.problem) = (0, None);
                probe.due_at = Some(after(now, interval));
                // Unlike a job's reading, a probe's is whole: what it leaves out is gone.
                // Only a reading that says so ends the care over money.
                let Quota { billing, bills_overage, .. } = self.state.facts;
                self.state.facts = Quota { billing, bills_overage, ..Quota::default() };
                if !quota.windows.is_empty() {
                    let listed = |label: &str| quota.windows.iter().any(|w| w.label == label);
                    self.state.gauges.retain(|gauge| listed(&gauge.window.label));
                }
                self.read(quota, now);
            }
            Err(failure) => {
                let back_off = after(now, interval * 2_u32.pow(probe.failures.min(2)));
                probe.due_at = failure.retry_at.max(Some(back_off));
                probe.failures += 1;
                probe.problem = Some(failure.message);
            }
        }
    }
}
