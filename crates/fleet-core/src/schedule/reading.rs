//! How a reading changes what is known. One that is not known to be newer never makes room.

use jiff::Timestamp;

use super::{
    Account,
    gauge::{Emptied, Gauge},
};
use crate::{Billing, FailureKind, Quota, Window};

/// When a reading's figures were true.
#[derive(Clone, Copy, Debug)]
pub(super) struct Age {
    /// They are no older than this. It orders the reading against others.
    earliest: Timestamp,
    /// The time that the reading is kept under.
    pub(super) read_at: Timestamp,
    is_cached: bool,
    now: Timestamp,
}

impl Age {
    /// The age of `quota`, which was asked for at `asked_at` and has come `now`.
    pub(super) fn of(quota: &Quota, asked_at: Timestamp, now: Timestamp) -> Self {
        let read_at = quota.as_of.map_or(now, |as_of| as_of.min(now));
        // A cache that was filled in answer to this very question is as good as none.
        let is_cached = quota.as_of.is_some_and(|as_of| as_of < asked_at);
        Self { earliest: read_at.min(asked_at), read_at, is_cached, now }
    }

    /// Whether what was learned `at` that time may be newer. A time in the future only shows that
    /// the clock has been set back.
    pub(super) fn may_predate(&self, at: Timestamp) -> bool {
        let is_same_cache = self.is_cached && self.earliest == at;
        (self.earliest < at || is_same_cache) && at <= self.now
    }
}

impl Account {
    /// Takes a reading from a running job. What it leaves out stays as it was.
    pub fn read(&mut self, quota: Quota, now: Timestamp) {
        // Where overage would bill, every window must stay fresh, and a job reports only some.
        if !quota.windows.is_empty() && !self.must_not_fill() {
            self.state.probe.heard(self.limits.quota_interval, now);
        }
        let age = Age::of(&quota, now, now);
        self.take_reading(quota, age);
    }

    /// Takes a probe's reading. Unless it comes from a cache it is whole: what it leaves out is gone.
    pub(super) fn read_whole(&mut self, quota: Quota, age: Age) {
        if !age.is_cached && quota.problem.is_none() {
            // Only a reading that says so ends the care over money.
            let Quota { billing, bills_overage, .. } = self.state.facts;
            self.state.facts = Quota { billing, bills_overage, ..Quota::default() };
            if lists_its_windows(&quota) {
                self.state.gauges.retain(|gauge| {
                    let is_listed = quota.windows.iter().any(|w| w.label == gauge.window.label);
                    is_listed || age.may_predate(gauge.read_at)
                });
            }
        }
        self.take_reading(quota, age);
    }

    fn take_reading(&mut self, mut quota: Quota, age: Age) {
        let is_outdated = self.read_at().is_some_and(|at| age.may_predate(at));
        for window in std::mem::take(&mut quota.windows) {
            if window.used_percent.is_finite() {
                self.take_window(window, age);
            }
        }
        let known = std::mem::take(&mut self.state.facts);
        if is_outdated {
            quota.bills_overage = quota.bills_overage.max(known.bills_overage);
        }
        self.state.facts = Quota {
            billing: quota.billing.or(known.billing),
            bills_overage: quota.bills_overage.or(known.bills_overage),
            outside_plan: quota.outside_plan.or(known.outside_plan),
            plan: quota.plan.or(known.plan),
            source: quota.source.or(known.source),
            included: quota.included.or(known.included),
            on_demand: quota.on_demand.or(known.on_demand),
            balance: quota.balance.or(known.balance),
            ..Quota::default()
        };
    }

    fn take_window(&mut self, window: Window, age: Age) {
        let is_busy = !self.state.running.is_empty();
        let gauges = &mut self.state.gauges;
        match gauges.iter_mut().find(|gauge| gauge.window.label == window.label) {
            None => gauges.push(Gauge::new(window, age.read_at)),
            Some(gauge) if age.may_predate(gauge.read_at) => gauge.raise(&window),
            Some(gauge) => {
                if let Some(emptied) = gauge.read(window, is_busy, age.read_at) {
                    self.lift_holds_behind(&emptied, age);
                }
            }
        }
    }

    /// A limit error outranks a reading that merely shows room: its window must have emptied since.
    fn lift_holds_behind(&mut self, emptied: &Emptied, age: Age) {
        for hold in &mut self.state.holds {
            let was_its_window = emptied.scope.contains(&hold.model)
                && (!hold.stated || emptied.could_have_lasted_until(hold.until));
            if hold.kind == FailureKind::Quota && was_its_window && !age.may_predate(hold.placed_at)
            {
                hold.until = hold.until.min(age.now);
            }
        }
    }
}

/// A reading with no windows shows that there are none only if the account has no limit to pass.
fn lists_its_windows(quota: &Quota) -> bool {
    let has_no_limit = match quota.billing {
        Some(Billing::Metered) => true,
        Some(Billing::Plan) => quota.bills_overage == Some(false),
        None => false,
    };
    has_no_limit || !quota.windows.is_empty()
}
