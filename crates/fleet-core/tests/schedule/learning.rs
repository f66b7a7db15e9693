//! The learned cost of a job shows in how many jobs an account with endless slots starts at once.

use fleet_core::schedule::{Account, Action, Demand, decide};

use crate::support::*;

/// An account and its true use, of which it is told only whole percentages.
struct Meter {
    account: Account,
    used: f64,
    minute: f64,
}

impl Meter {
    fn new() -> Self {
        let mut account = plan([week(0.0, WEEK)]);
        account.limits.slots = usize::MAX;
        Self { account, used: 0.0, minute: 0.0 }
    }

    /// Runs some jobs one after another, and then takes a reading.
    fn run(&mut self, jobs: usize, model: &str, cost: f64) {
        for _ in 0..jobs {
            let claim = start_model(&mut self.account, model, self.minute);
            (self.used, self.minute) = (self.used + cost, self.minute + 1.0);
            succeed(&mut self.account, &claim, self.minute);
        }
        read(&mut self.account, [week(self.used.floor(), WEEK)], self.minute);
    }

    /// Each running job is reserved at twice its cost.
    fn learned_cost(&self, model: &str) -> f64 {
        (100.0 - self.used) / 2.0 / admits_of(model, &self.account, self.minute) as f64
    }
}

#[track_caller]
fn assert_near(learned: f64, truth: f64) {
    assert!((learned / truth - 1.0).abs() < 0.2, "learned {learned} for {truth}");
}

#[test]
fn a_cost_is_learned_through_rounding_and_from_rare_readings() {
    for (cost, jobs_per_reading) in [(0.1, 1), (0.1, 30), (0.7, 1), (0.7, 12), (2.5, 2)] {
        let mut meter = Meter::new();
        while meter.used < 25.0 {
            meter.run(jobs_per_reading, "", cost);
        }
        assert_near(meter.learned_cost(""), cost);
    }
}

#[test]
fn each_model_has_its_own_cost() {
    let mut meter = Meter::new();
    for _ in 0..5 {
        meter.run(20, "small", 0.1);
        meter.run(4, "big", 1.0);
    }
    assert_near(meter.learned_cost("small"), 0.1);
    assert_near(meter.learned_cost("big"), 1.0);
}

#[test]
fn what_the_person_uses_between_batches_is_not_learned() {
    let mut meter = Meter::new();
    for _ in 0..5 {
        meter.run(10, "", 0.3);
        (meter.used, meter.minute) = (meter.used + 8.0, meter.minute + 3.0 * HOUR);
        meter.run(1, "", 0.3);
    }
    assert_near(meter.learned_cost(""), 0.3);
}

#[test]
fn a_leap_during_a_batch_barely_moves_a_learned_cost() {
    let mut meter = Meter::new();
    (0..80).for_each(|_| meter.run(1, "", 0.3));
    meter.used += 40.0;
    meter.run(1, "", 0.3);
    assert_near(meter.learned_cost(""), 0.3);
}

#[test]
fn a_reset_is_not_taken_for_a_cost() {
    let mut meter = Meter::new();
    meter.run(40, "", 0.5);
    meter.used = 0.0;
    meter.run(10, "", 0.5);
    assert_near(meter.learned_cost(""), 0.5);
}

#[test]
fn jobs_are_counted_within_the_last_whole_percent() {
    let mut meter = Meter::new();
    let patient = Demand { patience: minutes(WEEK), ..demand(fleet_core::Strategy::Expiring, 1) };
    let starts = |meter: &Meter| {
        let accounts = std::slice::from_ref(&meter.account);
        decide(accounts, &patient, at(meter.minute)).action == Action::Start(0)
    };
    while starts(&meter) {
        meter.run(1, "", 0.13);
    }
    assert!((99.5..100.0).contains(&meter.used), "stopped at {}", meter.used);
}
