//! When an account's quota is asked for, and by whom.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Account, reading::Age};
use crate::{Failure, FailureKind, Quota, time::after};

const ABANDONED_PAUSE: Duration = Duration::from_secs(30);
/// The most environments whose failures are remembered.
const MAX_ENVIRONMENTS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Probe {
    /// The process that is asking now.
    pub(super) owner: Option<u64>,
    pub(super) asked_at: Option<Timestamp>,
    pub(super) due_at: Option<Timestamp>,
    /// Whether any probe has come to an end, well or badly.
    pub(super) answered: bool,
    /// Whether the latest one's process ended before it did.
    pub(super) abandoned: bool,
    failures: u32,
    problem: Option<String>,
    /// Whether the problem is one that a person mends, such as a login.
    pub(super) awaits_person: bool,
    /// The environments that have met the problem, if it is of a kind that they can cause.
    failed_in: Vec<u64>,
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
            probe.abandoned = true;
            probe.due_at = if can_wait { probe.asked_at.map(|at| after(at, pause)) } else { None };
        }
    }

    /// When the quota may next be asked for; `None` if it cannot be, or is being asked for now.
    pub fn probe_due(&self, now: Timestamp) -> Option<Timestamp> {
        let probe = &self.state.probe;
        if self.limits.quota_interval.is_none() || probe.owner.is_some() {
            return None;
        }
        if self.probe_failed_elsewhere() {
            return Some(now);
        }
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
        if self.probe_failed_elsewhere() { None } else { self.state.probe.problem.as_deref() }
    }

    /// Whether the last probe failed only in other environments, which says nothing about this one.
    pub(super) fn probe_failed_elsewhere(&self) -> bool {
        let failed_in = &self.state.probe.failed_in;
        !failed_in.is_empty() && !failed_in.contains(&self.limits.environment)
    }

    /// Claims the probe, so that other processes wait for its result.
    pub fn begin_probe(&mut self, owner: u64, now: Timestamp) {
        let probe = &mut self.state.probe;
        probe.owner = Some(owner);
        probe.asked_at = Some(now);
        probe.abandoned = false;
    }

    /// Takes a probe's result. A failure keeps the last reading and backs off.
    pub fn end_probe(&mut self, result: Result<Quota, Failure>, now: Timestamp) {
        let probe = &mut self.state.probe;
        probe.owner = None;
        probe.answered = true;
        let asked_at = probe.asked_at.unwrap_or(now);
        let failure = match result {
            Ok(quota) => {
                let unread = quota.problem.as_ref().map(|why| FailureKind::Auth.because(why));
                let age = Age::of(&quota, asked_at, now);
                self.read_whole(quota, age);
                unread
            }
            Err(failure) => Some(failure),
        };
        match failure {
            Some(failure) => self.back_off(failure, now),
            None => {
                let due_at = Some(after(now, self.limits.quota_interval.unwrap_or_default()));
                self.state.probe =
                    Probe { asked_at: Some(asked_at), due_at, answered: true, ..Probe::default() };
            }
        }
    }

    fn back_off(&mut self, failure: Failure, now: Timestamp) {
        let interval = self.limits.quota_interval.unwrap_or_default();
        let environment = self.environment_behind(failure.kind);
        let probe = &mut self.state.probe;
        let pause = interval * 2_u32.pow(probe.failures.min(2));
        probe.due_at = failure.retry_at.max(Some(after(now, pause)));
        probe.failures += 1;
        probe.awaits_person = failure.kind.needs_person() && failure.retry_at.is_none();
        probe.problem = Some(failure.message);
        match environment {
            None => probe.failed_in.clear(),
            Some(environment) if probe.failed_in.contains(&environment) => {}
            Some(environment) => {
                probe.failed_in.insert(0, environment);
                probe.failed_in.truncate(MAX_ENVIRONMENTS);
            }
        }
    }
}
