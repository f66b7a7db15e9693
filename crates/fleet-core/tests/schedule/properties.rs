//! Random accounts, vendors that misbehave and a clock that jumps, served as the dispatcher would.

use std::num::NonZeroU32;

use fastrand::Rng;
use fleet_core::{
    Failure, FailureKind, Quota, Strategy, Window,
    schedule::{Account, Action, Claim, Demand, Limits, Period, State, Unit, decide},
};
use jiff::Timestamp;

use crate::support::*;

const JOBS: u64 = 60;

/// An account's one window, as its vendor knows it.
struct Vendor {
    length: f64,
    /// The percentage that a job costs.
    cost: f64,
    bills_overage: bool,
    used: f64,
    resets: f64,
}

impl Vendor {
    fn reading(&self) -> Quota {
        let window = Window::new("w", self.used.floor()).lasting(minutes(self.length));
        let windows = vec![window.resetting(at(self.resets))];
        Quota { windows, bills_overage: Some(self.bills_overage), ..Quota::default() }
    }
}

struct World {
    seed: u64,
    random: Rng,
    minute: f64,
    demand: Demand,
    accounts: Vec<Account>,
    vendors: Vec<Vendor>,
    waiting: Vec<u64>,
    /// When each running job ends, and where.
    running: Vec<(f64, usize, Claim)>,
    done: Vec<u64>,
}

fn minute_of(time: Timestamp) -> f64 {
    (time.duration_since(at(0.0)).as_secs_f64().ceil() + 1.0) / 60.0
}

impl World {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let count = random.usize(1..=3);
        let (accounts, vendors) = (0..count).map(|_| random_account(&mut random)).unzip();
        let strategy: Strategy = random.choice(Strategy::WORDS).unwrap().parse().unwrap();
        let patience = minutes(random.choice([0.0, HOUR, WEEK]).unwrap());
        let demand = Demand { patience, ..demand(strategy, count) };
        let (waiting, running, done) = ((0..JOBS).collect(), Vec::new(), Vec::new());
        Self { seed, random, minute: 0.0, demand, accounts, vendors, waiting, running, done }
    }

    fn step(&mut self) {
        for vendor in self.vendors.iter_mut().filter(|vendor| vendor.resets <= self.minute) {
            (vendor.used, vendor.resets) = (0.0, self.minute + vendor.length);
        }
        while let Some(due) = self.running.iter().position(|(ends, ..)| *ends <= self.minute) {
            let (_, index, claim) = self.running.swap_remove(due);
            self.finish(index, &claim);
        }
        let next_probe = self.probe();
        let review = self.dispatch();
        let ends = self.running.iter().map(|(ends, ..)| *ends);
        let next = ends.chain(review).chain(next_probe).reduce(f64::min);
        assert!(next.is_some() || self.waiting.is_empty(), "seed {} is stuck", self.seed);
        let jump = if self.random.u8(..50) == 0 { self.random.i32(-120..600).into() } else { 0.0 };
        self.minute = next.unwrap_or(self.minute) + jump;
    }

    fn finish(&mut self, index: usize, claim: &Claim) {
        use FailureKind::{Auth, Crash, Quota, Throttle, Unavailable};
        let (account, vendor) = (&mut self.accounts[index], &mut self.vendors[index]);
        let failure: Option<Failure> = match self.random.u8(..10) {
            _ if vendor.used >= 100.0 && !vendor.bills_overage => {
                Some(Quota.because("").until(self.random.bool().then(|| at(vendor.resets))))
            }
            0 => self
                .random
                .choice([Auth, Crash, Quota, Throttle, Unavailable])
                .map(|k| k.because("")),
            _ => None,
        };
        if let Some(failure) = failure {
            fail(account, claim, &failure, self.minute);
            return self.waiting.push(claim.serial);
        }
        vendor.used += vendor.cost;
        if account.limits.quota_in_jobs {
            account.read(vendor.reading(), at(self.minute));
        }
        succeed(account, claim, self.minute);
        self.done.push(claim.serial);
    }

    fn probe(&mut self) -> Option<f64> {
        let now = at(self.minute);
        for (account, vendor) in self.accounts.iter_mut().zip(&self.vendors) {
            if account.probe_due(now).is_some_and(|due| due <= now) {
                let down = FailureKind::Unavailable.because("down");
                let result =
                    if self.random.u8(..5) == 0 { Err(down) } else { Ok(vendor.reading()) };
                probe(account, result, self.minute);
            }
        }
        self.accounts.iter().filter_map(|account| account.probe_due(now)).min().map(minute_of)
    }

    fn dispatch(&mut self) -> Option<f64> {
        let (seed, now) = (self.seed, at(self.minute));
        while let Some(&serial) = self.waiting.last() {
            let decision = decide(&self.accounts, &self.demand, now);
            let Action::Start(index) = decision.action else {
                // Every due probe has just been made, so nothing else could wake the job.
                let wakes = decision.review_at.is_some() || !self.running.is_empty();
                assert!(wakes || decision.action == Action::Refuse, "seed {seed}: {decision:?}");
                assert!(decision.review_at.is_none_or(|at| at > now), "seed {seed}");
                return decision.review_at.map(minute_of);
            };
            let account = &mut self.accounts[index];
            assert!(account.running().len() < account.limits.slots, "seed {seed}");
            let windows = account.quota(now).windows;
            assert!(windows.iter().all(|w| w.used_percent < account.limits.ceiling), "seed {seed}");
            let Limits { ceiling, quota_in_jobs, allowances, .. } = &account.limits;
            if *ceiling < 100.0 && !quota_in_jobs && allowances.is_empty() {
                let age = now.duration_since(account.read_at().unwrap()).unsigned_abs();
                assert!(age < 4 * account.limits.quota_interval.unwrap(), "seed {seed}");
            }
            let stated = account.holds().filter(|hold| hold.stated);
            assert_eq!(stated.filter(|hold| hold.is_active(now)).count(), 0, "seed {seed}");

            let claim = Claim { serial, owner: 1, model: String::new(), since: now };
            account.start(claim.clone());
            self.running.push((self.minute + f64::from(self.random.u8(0..20)), index, claim));
            self.waiting.pop();
        }
        None
    }
}

fn random_account(random: &mut Rng) -> (Account, Vendor) {
    let daily = allowance(random.u8(5..50).into(), Unit::Jobs, Period::Days(1));
    let mut limits = Limits {
        slots: random.usize(1..=6),
        starts_per_minute: NonZeroU32::new(random.u32(0..3)),
        ceiling: random.choice([100.0, 100.0, 90.0, 50.0]).unwrap(),
        allowances: (random.u8(..4) == 0).then_some(daily).into_iter().collect(),
        quota_interval: random.bool().then(|| minutes(random.u8(5..30).into())),
        quota_in_jobs: random.bool(),
        signs_in: random.bool(),
        ..Limits::default()
    };
    // With no way to read it, a ceiling would bar the account for good.
    limits.quota_in_jobs |= limits.ceiling < 100.0 && limits.quota_interval.is_none();
    let length = random.choice([HOUR, 5.0 * HOUR, DAY]).unwrap();
    let vendor = Vendor {
        length,
        cost: 0.1 + 15.0 * random.f64(),
        bills_overage: random.u8(..3) == 0,
        used: random.u8(..=100).into(),
        resets: (length * random.f64()).ceil(),
    };
    (Account::new(limits), vendor)
}

#[test]
fn every_job_ends_once_within_slots_ceilings_and_holds() {
    for seed in 0..300 {
        let mut world = World::new(seed);
        let mut steps = 0..20_000;
        while !(world.waiting.is_empty() && world.running.is_empty()) {
            assert!(steps.next().is_some(), "seed {seed} never ends");
            world.step();
        }
        world.done.sort();
        assert_eq!(world.done, Vec::from_iter(0..JOBS), "seed {seed}");
        assert!(world.accounts.iter().all(|account| account.running().is_empty()), "seed {seed}");
    }
}

#[test]
fn a_state_that_was_stored_decides_as_it_did_before() {
    for seed in 0..50 {
        let mut world = World::new(seed);
        for _ in 0..40 {
            world.step();
            let mut loaded = world.accounts.clone();
            for account in &mut loaded {
                let stored = serde_json::to_string(&account.state).unwrap();
                account.state = serde_json::from_str::<State>(&stored).unwrap();
            }
            let [before, after] = [&world.accounts, &loaded].map(|accounts| {
                let decision = decide(accounts, &world.demand, at(world.minute));
                (decision.action, decision.review_at)
            });
            assert_eq!(before, after, "seed {seed}");
        }
    }
}
