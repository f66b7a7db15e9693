//! Whether trying a cheap model or effort first is saving a batch anything.

use serde::Serialize;

/// Fewer jobs than these could have been bad luck.
const LEAST_TRIED: usize = 10;
const LEAST_ESCALATED: usize = 5;
/// Where costs cannot be compared, a first try is taken to cost this share of an escalated one.
/// It is low, so that a warning is more likely missed than wrong.
const ASSUMED_COST: f64 = 0.1;

/// What some attempts cost. Each measure is `None` unless it is known for all of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outlay {
    /// Their list price.
    pub usd: Option<f64>,
    /// Their tokens, as a budget counts them.
    pub tokens: Option<f64>,
}

impl Outlay {
    /// The cost of no attempt.
    pub const NOTHING: Self = Self { usd: Some(0.0), tokens: Some(0.0) };

    /// The cost of both.
    pub fn and(self, other: Self) -> Self {
        let sum = |own: Option<f64>, other: Option<f64>| Some(own? + other?);
        Self { usd: sum(self.usd, other.usd), tokens: sum(self.tokens, other.tokens) }
    }
}

/// The first tries of a batch's jobs, each with its repairs, and the escalations that followed.
#[derive(Clone, Debug)]
pub struct FirstTries {
    passed: usize,
    escalated: usize,
    before: Outlay,
    after: Outlay,
    /// Whether any escalation was to another model, whose tokens are worth another amount.
    changes_model: bool,
}

/// A first try that passes too rarely to pay for itself.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct WastedFirstTry {
    /// The jobs whose first try has passed or been escalated.
    pub tried: usize,
    /// Those of them that passed.
    pub passed: usize,
    /// What a first try costs, as a share of an escalated one, where that is known.
    pub cost_share: Option<f64>,
}

impl Default for FirstTries {
    fn default() -> Self {
        let nothing = Outlay::NOTHING;
        Self { passed: 0, escalated: 0, before: nothing, after: nothing, changes_model: false }
    }
}

impl FirstTries {
    /// Counts a job that passed without being escalated.
    pub fn passed(&mut self, cost: Outlay) {
        self.passed += 1;
        self.before = self.before.and(cost);
    }

    /// Counts a job that was escalated, with what it cost `before` that and `after`.
    pub fn escalated(&mut self, before: Outlay, after: Outlay, changes_model: bool) {
        self.escalated += 1;
        self.before = self.before.and(before);
        self.after = self.after.and(after);
        self.changes_model |= changes_model;
    }

    /// Every job pays for a first try, and only one that passes is spared an escalated one. So the
    /// first try is a waste if its pass rate is under its share of that cost.
    pub fn waste(&self) -> Option<WastedFirstTry> {
        let tried = self.passed + self.escalated;
        if tried < LEAST_TRIED || self.escalated < LEAST_ESCALATED {
            return None;
        }
        let share = |before: Option<f64>, after: Option<f64>| {
            let each_escalated = after.filter(|after| *after > 0.0)? / self.escalated as f64;
            Some(before? / tried as f64 / each_escalated)
        };
        let mut cost_share = share(self.before.usd, self.after.usd);
        if cost_share.is_none() && !self.changes_model {
            cost_share = share(self.before.tokens, self.after.tokens);
        }
        // One more pass is granted, so that a close call early in a batch is not reported.
        let pass_rate = (self.passed + 1) as f64 / (tried + 1) as f64;
        let wasted = WastedFirstTry { tried, passed: self.passed, cost_share };
        (pass_rate < cost_share.unwrap_or(ASSUMED_COST)).then_some(wasted)
    }
}
