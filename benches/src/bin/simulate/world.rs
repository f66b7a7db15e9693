//! Runs one scenario under one policy, telling the scheduler what the dispatcher would.

use std::{collections::VecDeque, time::Duration};

use fleet_core::{
    Failure,
    schedule::{Account, Claim, Ending, Limits},
};
use jiff::Timestamp;

use crate::{
    mix::{Mix, Scenario},
    policy::Policy,
    vendor::Vendor,
};

#[derive(Clone, Copy, Default)]
pub(crate) struct Score {
    /// The cost of the jobs that finished.
    pub(crate) done: f64,
    /// The times that a running job hit a limit, and had to begin again.
    pub(crate) cut_short: u32,
}

#[derive(Clone, Copy)]
struct Job {
    arrived: i64,
    cost: f64,
}

struct Run {
    job: Job,
    account: usize,
    claim: Claim,
    draws_left: i64,
    next_draw: i64,
}

struct World<'a> {
    mix: &'a Mix,
    vendors: Vec<Vendor>,
    accounts: Vec<Account>,
    queue: VecDeque<Job>,
    runs: Vec<Run>,
    starts: u64,
    now: i64,
    score: Score,
}

pub(crate) fn timestamp(second: i64) -> Timestamp {
    Timestamp::from_second(second).expect("a time within the simulation")
}

pub(crate) fn play(scenario: &Scenario, policy: Policy) -> Score {
    let mut world = World::new(scenario);
    let mut batches = scenario.batches.iter().peekable();
    let mut personal = scenario.personal.iter().peekable();
    loop {
        while let Some(&(at, amount)) = personal.next_if(|(at, _)| *at <= world.now) {
            // At a limit, the person goes without.
            let _ = world.vendors[0].draw(amount, at);
        }
        while let Some(batch) = batches.next_if(|batch| batch.arrives <= world.now) {
            world
                .queue
                .extend(batch.costs.iter().map(|&cost| Job { arrived: batch.arrives, cost }));
        }
        world.advance_runs();
        let next_probe = world.probe();
        let review = world.dispatch(policy);
        let draws = world.runs.iter().map(|run| run.next_draw);
        let arrival = batches.peek().map(|batch| batch.arrives);
        match draws.chain(next_probe).chain(review).chain(arrival).min() {
            Some(next) => world.now = next.max(world.now + 1),
            None => return world.score,
        }
    }
}

impl<'a> World<'a> {
    fn new(Scenario { mix, windows, .. }: &Scenario<'a>) -> Self {
        let quota_interval = Some(Duration::from_secs(mix.probe_interval.unsigned_abs()));
        let limits = mix.plans.iter().map(|plan| Limits {
            quota_interval,
            quota_in_jobs: plan.reports_in_jobs,
            ..Limits::default()
        });
        Self {
            mix,
            vendors: windows.iter().map(|windows| Vendor::new(windows)).collect(),
            accounts: limits.map(Account::new).collect(),
            queue: VecDeque::new(),
            runs: Vec::new(),
            starts: 0,
            now: 0,
            score: Score::default(),
        }
    }

    fn advance_runs(&mut self) {
        while let Some(due) = self.runs.iter().position(|run| run.next_draw <= self.now) {
            let mut run = self.runs.swap_remove(due);
            let (vendor, account) =
                (&mut self.vendors[run.account], &mut self.accounts[run.account]);
            let drawn = vendor.draw(run.job.cost / self.mix.draws as f64, self.now);
            if account.limits.quota_in_jobs {
                account.read(vendor.reading(self.mix.rounding, self.now), timestamp(self.now));
            }
            run.draws_left -= 1;
            run.next_draw += self.mix.draw_time(run.job.cost);
            match drawn {
                Ok(()) if run.draws_left > 0 => self.runs.push(run),
                Ok(()) => self.finish(&run, None, true),
                Err(limit) => {
                    self.score.cut_short += 1;
                    self.finish(&run, Some(&limit), true);
                }
            }
        }
    }

    fn finish(&mut self, run: &Run, failure: Option<&Failure>, worked: bool) {
        let ending = Ending { failure, worked, ..Ending::default() };
        self.accounts[run.account].finish(&run.claim, ending, timestamp(self.now));
        match failure {
            Some(_) => self.queue.push_front(run.job),
            None => self.score.done += run.job.cost,
        }
    }

    /// While there is work, makes the probes that are due, and says when the next is.
    fn probe(&mut self) -> Option<i64> {
        if self.queue.is_empty() && self.runs.is_empty() {
            return None;
        }
        let now = timestamp(self.now);
        for (account, vendor) in self.accounts.iter_mut().zip(&self.vendors) {
            if account.probe_due(now).is_some_and(|at| at <= now) {
                account.begin_probe(0, now);
                account.end_probe(Ok(vendor.reading(self.mix.rounding, self.now)), now);
            }
        }
        Some(self.accounts.iter().filter_map(|account| account.probe_due(now)).min()?.as_second())
    }

    /// Starts what the policy will start, and says when it wants to be asked again.
    fn dispatch(&mut self, policy: Policy) -> Option<i64> {
        while self.runs.len() < self.mix.jobs_at_once {
            let job = self.queue.pop_front()?;
            let Ok(patience) = u64::try_from(job.arrived + self.mix.deadline - self.now) else {
                continue;
            };
            let (since, now) = (timestamp(job.arrived), timestamp(self.now));
            match policy.choose(&self.accounts, since, Duration::from_secs(patience), now) {
                Ok(account) => self.start(job, account),
                Err(review_at) => {
                    self.queue.push_front(job);
                    return review_at.map(Timestamp::as_second);
                }
            }
        }
        None
    }

    fn start(&mut self, job: Job, account: usize) {
        self.starts += 1;
        let since = timestamp(self.now);
        let claim = Claim { serial: self.starts, owner: 0, model: String::new(), since };
        self.accounts[account].start(claim.clone());
        let next_draw = self.now + self.mix.draw_time(job.cost);
        let run = Run { job, account, claim, draws_left: self.mix.draws, next_draw };
        match self.vendors[account].draw(0.0, self.now) {
            Ok(()) => {
                self.accounts[account].served(&run.claim, since);
                self.runs.push(run);
            }
            // A job that is turned away at once has lost nothing, so it was not cut short.
            Err(limit) => self.finish(&run, Some(&limit), false),
        }
    }
}
