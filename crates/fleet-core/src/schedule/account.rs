//! What the scheduler knows of one account, and how events change it.

use std::{num::NonZeroU32, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Allowance, Demand, Hold,
    allowance::Tally,
    gauge::{Gauge, Room},
    line::Line,
    pace::Pace,
    probe::Probe,
};
use crate::{Billing, Failure, FailureKind, Quota, Usage, Window, time::between};

/// The time that a job is taken to last until one has been timed.
const USUAL_JOB: Duration = Duration::from_mins(5);

/// An account: its settings, and what has been learned about it.
#[derive(Clone, Debug, Default)]
pub struct Account {
    /// What its config and its adapter say.
    pub limits: Limits,
    /// What all fleet processes share.
    pub state: State,
}

/// The fixed facts about an account.
#[derive(Clone, Debug)]
pub struct Limits {
    /// Jobs at once.
    pub slots: usize,
    /// Starts in a minute.
    pub starts_per_minute: Option<NonZeroU32>,
    /// The percentage of a window past which no job starts.
    pub ceiling: f64,
    /// Whether it may spend money beyond its plan.
    pub overage: bool,
    /// Who pays. It outranks what readings say.
    pub billing: Option<Billing>,
    /// Limits that fleet counts by itself.
    pub allowances: Vec<Allowance>,
    /// The least time between probes; `None` if it cannot be probed.
    pub quota_interval: Option<Duration>,
    /// Whether running jobs report quota.
    pub quota_in_jobs: bool,
    /// Whether its first start goes alone.
    pub signs_in: bool,
    /// Whether it is used only when named, as a vendor's default login is.
    pub implicit: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            slots: 4,
            starts_per_minute: None,
            ceiling: 100.0,
            overage: false,
            billing: None,
            allowances: Vec::new(),
            quota_interval: None,
            quota_in_jobs: false,
            signs_in: false,
            implicit: false,
        }
    }
}

/// What has been learned about an account. It is stored, so old forms must keep loading.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub(super) running: Vec<Claim>,
    pub(super) line: Line,
    pub(super) gauges: Vec<Gauge>,
    pub(super) tallies: Vec<Tally>,
    /// The latest of each field of a reading, but for its windows.
    pub(super) facts: Quota,
    pub(super) probe: Probe,
    pub(super) holds: Vec<Hold>,
    pub(super) pace: Pace,
    /// Jobs at once, while a throttle keeps that below `slots`.
    pub(super) lowered_slots: Option<usize>,
    pub(super) signed_in_at: Option<Timestamp>,
    pub(super) served_at: Option<Timestamp>,
    pub(super) seconds_per_job: Option<f64>,
}

/// A slot and a share of headroom, held by a running job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// Tells it from its owner's other claims.
    pub serial: u64,
    /// The process that holds it.
    pub owner: u64,
    /// The model in use, or `""`.
    pub model: String,
    /// When it was taken.
    pub since: Timestamp,
}

/// How a claim ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ending<'a> {
    /// Why it gave no answer.
    pub failure: Option<&'a Failure>,
    /// Whether the model did any work.
    pub worked: bool,
    /// Tokens used.
    pub usage: Option<Usage>,
    /// Their value in dollars.
    pub usd: Option<f64>,
}

impl Account {
    /// An account about which nothing has been learned.
    pub fn new(limits: Limits) -> Self {
        Self { limits, state: State::default() }
    }

    /// Takes a slot.
    pub fn start(&mut self, claim: Claim) {
        if let Some(rate) = self.limits.starts_per_minute {
            self.state.pace.spend(rate, claim.since);
        }
        self.leave_line(claim.owner);
        self.state.running.push(claim);
    }

    /// The vendor accepted a job's login.
    pub fn signed_in(&mut self, now: Timestamp) {
        self.state.signed_in_at = Some(now);
    }

    /// The model answered `claim`'s job, which disproves the holds placed before it started.
    pub fn served(&mut self, claim: &Claim, now: Timestamp) {
        (self.state.signed_in_at, self.state.served_at) = (Some(now), Some(now));
        for hold in self.state.holds.extract_if(.., |hold| hold.disproved_by(claim, now)) {
            if hold.kind.needs_person() {
                self.state.probe.mended();
            }
        }
    }

    /// Frees a slot, and learns from how its job went.
    pub fn finish(&mut self, claim: &Claim, ending: Ending, now: Timestamp) {
        let state = &mut self.state;
        let others = state.running.len().saturating_sub(1);
        state.running.retain(|held| (held.owner, held.serial) != (claim.owner, claim.serial));
        let took = between(claim.since, now);
        if ending.worked || ending.failure.is_none() {
            state.gauges.iter_mut().for_each(|gauge| gauge.count_job(&claim.model, took));
            for allowance in &self.limits.allowances {
                allowance.count(&mut state.tallies, &claim.model, &ending, now);
            }
        }
        let Some(failure) = ending.failure else {
            let mean = state.seconds_per_job.get_or_insert(took.as_secs_f64());
            *mean += (took.as_secs_f64() - *mean) / 8.0;
            let raised = state.lowered_slots.map(|slots| slots + 1);
            state.lowered_slots = raised.filter(|&slots| slots < self.limits.slots);
            return self.served(claim, now);
        };
        let is_news = self.hold(failure, claim, now);
        if is_news && matches!(failure.kind, FailureKind::Throttle | FailureKind::Unavailable) {
            self.state.lowered_slots = Some(others.div_ceil(2).max(1));
        }
    }

    /// Frees all that a dead process held. Its jobs may have spent, so they count.
    pub fn release(&mut self, owner: u64, now: Timestamp) {
        let died = FailureKind::Crash.because("");
        let held: Vec<_> = self.running().iter().filter(|c| c.owner == owner).cloned().collect();
        for claim in held {
            self.finish(
                &claim,
                Ending { failure: Some(&died), worked: true, ..Ending::default() },
                now,
            );
        }
        self.leave_line(owner);
        self.abandon_probe(owner);
    }

    /// Takes a reading, from a running job or a probe. What it leaves out stays as it was.
    pub fn read(&mut self, quota: Quota, now: Timestamp) {
        // Where overage would bill, every window must stay fresh, and a job reports only some.
        let spares_probe = !quota.windows.is_empty() && !self.must_not_fill();
        let state = &mut self.state;
        let (busy, mut emptied) = (!state.running.is_empty(), Vec::new());
        if spares_probe {
            state.probe.heard(self.limits.quota_interval, now);
        }
        for window in quota.windows.into_iter().filter(|window| window.used_percent.is_finite()) {
            match state.gauges.iter_mut().find(|gauge| gauge.window.label == window.label) {
                Some(gauge) => {
                    if gauge.read(window, busy, now) {
                        emptied.push(gauge.window.scope.clone());
                    }
                }
                None => state.gauges.push(Gauge::new(window, now)),
            }
        }
        // A limit error outranks a reading that merely shows room: the reading must have dropped.
        for hold in state.holds.iter_mut().filter(|hold| hold.kind == FailureKind::Quota) {
            if emptied.iter().any(|scope| scope.contains(&hold.model)) {
                hold.until = hold.until.min(now);
            }
        }
        let known = std::mem::take(&mut state.facts);
        state.facts = Quota {
            windows: Vec::new(),
            billing: quota.billing.or(known.billing),
            bills_overage: quota.bills_overage.or(known.bills_overage),
            outside_plan: quota.outside_plan.or(known.outside_plan),
            plan: quota.plan.or(known.plan),
            source: quota.source.or(known.source),
            included: quota.included.or(known.included),
            on_demand: quota.on_demand.or(known.on_demand),
            ..Quota::default()
        };
    }

    /// Lifts the holds that waited for a person, now that a check of the login has passed.
    pub fn mended(&mut self) {
        let checked = [FailureKind::Auth, FailureKind::NotInstalled];
        self.state.holds.retain(|hold| !checked.contains(&hold.kind));
        self.state.probe.mended();
    }

    /// The claims of all processes.
    pub fn running(&self) -> &[Claim] {
        &self.state.running
    }

    /// The processes that hold a slot, a place in line or a probe here.
    pub fn owners(&self) -> impl Iterator<Item = u64> {
        let running = self.running().iter().map(|claim| claim.owner);
        running.chain(self.state.line.owners()).chain(self.state.probe.owner)
    }

    /// The holds that have not been disproved, expired or not.
    pub fn holds(&self) -> &[Hold] {
        &self.state.holds
    }

    /// Who pays, if that is known.
    pub fn billing(&self) -> Option<Billing> {
        self.limits.billing.or(self.state.facts.billing)
    }

    /// The mean time of a job that went well.
    pub fn time_per_job(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.state.seconds_per_job?).ok()
    }

    /// All that has been read, with windows whose reset has passed left out, and the allowances.
    pub fn quota(&self, now: Timestamp) -> Quota {
        let read = self.state.gauges.iter().filter(|gauge| !gauge.has_reset(now));
        let counted = self.limits.allowances.iter().map(|a| a.window(&self.state.tallies, now));
        let windows: Vec<Window> = read.map(|gauge| gauge.window.clone()).chain(counted).collect();
        Quota { windows, billing: self.billing(), ..self.state.facts.clone() }
    }

    /// When the newest window was read.
    pub fn read_at(&self) -> Option<Timestamp> {
        self.state.gauges.iter().map(|gauge| gauge.read_at).max()
    }

    /// The failure that should stop a running job, because it has begun to cost money.
    pub fn overrun(&self, claim: &Claim, now: Timestamp) -> Option<Failure> {
        let mut gauges = self.state.gauges.iter().filter(|_| self.must_not_fill());
        let full = gauges.find(|gauge| {
            let window = &gauge.window;
            window.used_percent >= 100.0
                && window.scope.contains(&claim.model)
                && !gauge.has_reset(now)
        })?;
        let message =
            format!("the {} window is full, and going on would be billed", full.window.label);
        Some(
            FailureKind::Quota
                .because(message)
                .until(full.window.resets_at)
                .only(full.window.scope.clone()),
        )
    }

    /// Whether passing 100% would bill without the user's leave.
    pub(super) fn must_not_fill(&self) -> bool {
        self.state.facts.bills_overage == Some(true) && !self.limits.overage
    }

    pub(super) fn ceiling(&self, demand: &Demand) -> f64 {
        demand.ceiling.unwrap_or(100.0).min(self.limits.ceiling)
    }

    /// The time that the next job is expected to take, which is never zero.
    pub(super) fn usual_time(&self) -> Duration {
        self.time_per_job().unwrap_or(USUAL_JOB).max(Duration::from_millis(1))
    }

    pub(super) fn is_plan(&self) -> bool {
        !self.limits.implicit && self.billing() != Some(Billing::Metered)
    }

    /// The room in each window that `model` draws on.
    pub(super) fn rooms<'a>(
        &'a self,
        model: &'a str,
        now: Timestamp,
    ) -> impl Iterator<Item = Room<'a>> {
        let state = &self.state;
        let gauges = state.gauges.iter().filter(move |gauge| gauge.window.scope.contains(model));
        let allowances = self.limits.allowances.iter().filter(move |a| a.scope.contains(model));
        (gauges.map(move |gauge| gauge.room(model, &state.running, now)))
            .chain(allowances.map(move |a| a.room(&state.tallies, &state.running, now)))
    }
}
