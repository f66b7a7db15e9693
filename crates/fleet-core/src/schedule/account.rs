//! What the scheduler knows of one account, and how events change it.

use std::{collections::BTreeMap, num::NonZeroU32, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Allowance, Demand, Hold, Reserve,
    allowance::Tally,
    frozen::Frozen,
    gauge::{Gauge, Room},
    line::Line,
    pace::Pace,
    probe::Probe,
    refusals::Refusals,
};
use crate::{Billing, Failure, FailureKind, Quota, Usage, Window, time::between};

/// The time that a job is taken to last until one has been timed.
const USUAL_JOB: Duration = Duration::from_mins(5);
/// Where overage bills, this much of a window is never planned for, besides one more job's cost.
const BILLING_MARGIN: f64 = 2.0;

/// An account: its settings, and what has been learned about it.
#[derive(Clone, Debug, Default)]
pub struct Account {
    /// What its config and its adapter say.
    pub limits: Limits,
    /// What all fleet processes share.
    pub state: State,
    /// Whether its readings are a forecast's own, which never grow old.
    pub(super) is_forecast: bool,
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
    /// What is kept for the person's own hours.
    pub reserve: Option<Reserve>,
    /// Whether it may spend money beyond its plan.
    pub overage: bool,
    /// Who pays. It outranks what readings say.
    pub billing: Option<Billing>,
    /// Whether it is metered if its probes have not said who pays.
    pub metered_unless_plan: bool,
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
    /// Whether it takes leases, and no jobs.
    pub leases_only: bool,
    /// A fingerprint of this process's environment. A failure that the environment can cause, such
    /// as a missing program, binds only the processes that have the same one.
    pub environment: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            slots: 4,
            starts_per_minute: None,
            ceiling: 100.0,
            reserve: None,
            overage: false,
            billing: None,
            metered_unless_plan: false,
            allowances: Vec::new(),
            quota_interval: None,
            quota_in_jobs: false,
            signs_in: false,
            implicit: false,
            leases_only: false,
            environment: 0,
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
    /// The owners whose jobs are frozen.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) frozen: BTreeMap<u64, Frozen>,
    /// The latest of each field of a reading, but for its windows.
    pub(super) facts: Quota,
    pub(super) probe: Probe,
    pub(super) holds: Vec<Hold>,
    pub(super) pace: Pace,
    /// Jobs at once, while a throttle keeps that below `slots`.
    pub(super) lowered_slots: Option<usize>,
    /// The environment that `lowered_slots` applies to; `None` for all.
    pub(super) lowered_in: Option<u64>,
    pub(super) refusals: Refusals,
    pub(super) signed_in_at: Option<Timestamp>,
    pub(super) served_at: Option<Timestamp>,
    /// The environment of the job that was served then.
    pub(super) served_in: Option<u64>,
    /// When the newest of the jobs that were served began.
    pub(super) last_served_start: Option<Timestamp>,
    pub(super) seconds_per_job: Option<f64>,
    pub(super) starts: Starts,
}

/// The work that an account has been given. Of two accounts, it is the turn of the lesser.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Starts {
    /// This comes first, so that an account that has been away does not catch up all at once.
    pub(super) latest: Option<Timestamp>,
    count: u64,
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

impl Ending<'_> {
    /// Whether the attempt may have cost something. Only one that was turned away surely did not.
    fn may_have_spent(&self) -> bool {
        use FailureKind::{Invalid, Model, Quota, Throttle, Unavailable};
        let was_turned_away = self.failure.is_some_and(|failure| {
            failure.kind.needs_person()
                || matches!(failure.kind, Quota | Throttle | Unavailable | Model | Invalid)
        });
        let used_tokens = self.usage.is_some_and(|usage| usage != Usage::default());
        self.worked || used_tokens || !was_turned_away
    }
}

impl Account {
    /// An account about which nothing has been learned.
    pub fn new(limits: Limits) -> Self {
        Self { limits, ..Self::default() }
    }

    /// Takes a slot.
    pub fn start(&mut self, claim: Claim) {
        if let Some(rate) = self.limits.starts_per_minute {
            self.state.pace.spend(rate, claim.since);
        }
        self.leave_line(claim.owner);
        self.state.starts =
            Starts { latest: Some(claim.since), count: self.state.starts.count + 1 };
        self.state.running.push(claim);
    }

    /// The vendor accepted a job's login.
    pub fn signed_in(&mut self, now: Timestamp) {
        self.state.signed_in_at = Some(now);
    }

    /// The model answered `claim`'s job, which disproves the holds placed before it started.
    pub fn served(&mut self, claim: &Claim, now: Timestamp) {
        let state = &mut self.state;
        let environment = self.limits.environment;
        state.signed_in_at = Some(now);
        state.served_at = Some(now);
        state.served_in = Some(environment);
        let newest = state.last_served_start.filter(|start| *start <= now);
        state.last_served_start = newest.max(Some(claim.since));
        state.refusals.served(claim);
        let disproved = |hold: &mut Hold| hold.binds(environment) && hold.disproved_by(claim, now);
        for hold in state.holds.extract_if(.., disproved) {
            if hold.kind.needs_person() {
                state.probe.mended();
            }
        }
    }

    /// Frees a slot, and learns from how its job went.
    pub fn finish(&mut self, claim: &Claim, ending: Ending, now: Timestamp) {
        let state = &mut self.state;
        let others = state.running.len().saturating_sub(1);
        state.running.retain(|held| (held.owner, held.serial) != (claim.owner, claim.serial));
        let took = between(claim.since, now);
        // A window's cost per job is learned only from jobs that are known to have moved it.
        if ending.worked || ending.failure.is_none() {
            state.gauges.iter_mut().for_each(|gauge| gauge.count_job(&claim.model, took));
        }
        if ending.may_have_spent() {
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
            self.state.lowered_in = self.environment_behind(failure.kind);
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
        self.thaw(owner);
        self.leave_line(owner);
        self.abandon_probe(owner);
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

    /// Who pays, if that is known.
    pub fn billing(&self) -> Option<Billing> {
        // Until the first probe ends no job starts, and one must wait for it and not be refused.
        let was_asked = self.state.probe.answered && !self.probe_failed_elsewhere();
        let is_in_doubt = self.limits.metered_unless_plan && was_asked;
        self.limits.billing.or(self.state.facts.billing).or(is_in_doubt.then_some(Billing::Metered))
    }

    /// The value for [`Turn::billing`](crate::adapter::Turn::billing). A plan that the settings
    /// declare is left out, as it is not for the vendor to overrule.
    pub fn billing_for_turn(&self) -> Option<Billing> {
        if self.limits.billing == Some(Billing::Plan) { None } else { self.billing() }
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
        if !self.must_not_fill() {
            return None;
        }
        let mut gauges = self.state.gauges.iter();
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
                .only(full.window.scope.clone())
                .unless_overage(),
        )
    }

    /// Whether a job for `model` is paid for with money, and not from the plan.
    pub fn is_billed(&self, model: &str, now: Timestamp) -> bool {
        let facts = &self.state.facts;
        let is_outside_plan =
            facts.outside_plan.as_ref().is_some_and(|scope| scope.contains(model));
        let is_past_plan = facts.bills_overage == Some(true)
            && self.rooms(model, now).any(|room| room.read_at.is_some() && room.read >= 100.0);
        self.billing() == Some(Billing::Metered) || is_outside_plan || is_past_plan
    }

    /// How many jobs may run at once just now.
    pub(super) fn slots(&self) -> usize {
        let is_lowered_here = self.state.lowered_in.is_none_or(|e| e == self.limits.environment);
        match self.state.lowered_slots {
            Some(lowered) if is_lowered_here => lowered.min(self.limits.slots),
            _ => self.limits.slots,
        }
    }

    /// This process's environment, if that can be the cause of a failure of this `kind`.
    pub(super) fn environment_behind(&self, kind: FailureKind) -> Option<u64> {
        let is_vendors_word =
            matches!(kind, FailureKind::Quota | FailureKind::Throttle | FailureKind::Billing);
        (!is_vendors_word).then_some(self.limits.environment)
    }

    /// Whether passing 100% would bill without the user's leave.
    pub(super) fn must_not_fill(&self) -> bool {
        self.state.facts.bills_overage == Some(true) && !self.limits.overage
    }

    pub(super) fn ceiling(&self, demand: &Demand) -> f64 {
        demand.ceiling.unwrap_or(100.0).min(self.limits.ceiling)
    }

    /// The ceiling, lowered where filling `room` would bill.
    pub(super) fn ceiling_in(&self, room: &Room, demand: &Demand) -> f64 {
        let ceiling = self.ceiling(demand);
        if room.read_at.is_some() && self.must_not_fill() {
            return ceiling.min(100.0 - BILLING_MARGIN - room.cost);
        }
        ceiling
    }

    /// The time that the next job is expected to take, which is never zero.
    pub(super) fn usual_time(&self) -> Duration {
        self.time_per_job().unwrap_or(USUAL_JOB).max(Duration::from_millis(1))
    }

    /// An account in doubt may be one: that doubt is no consent to another account's bills.
    pub(super) fn may_be_plan_for(&self, demand: &Demand) -> bool {
        let is_open = demand.is_lease || !self.limits.leases_only;
        let stated = self.limits.billing.or(self.state.facts.billing);
        is_open && !self.limits.implicit && stated != Some(Billing::Metered)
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
