//! Runs one scenario under one policy, telling the scheduler what the dispatcher would.

use std::{collections::VecDeque, time::Duration};

use fleet_core::{
    Failure, Strategy,
    schedule::{Account, Claim, Deadline, Demand, Ending, Limits, Offer, Waiter},
    time::between,
};
use jiff::Timestamp;

use crate::{
    mix::{Batch, Mix, Scenario},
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
    batch: usize,
    cost: f64,
}

/// A batch, as a fleet process of its own, which knows nothing of the others' queues.
struct Session {
    demand: Demand,
    due: i64,
    queue: VecDeque<f64>,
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
    policy: Policy,
    jobs_at_once: usize,
    sessions: Vec<Session>,
    /// The sessions before this one are past their deadlines.
    first_open: usize,
    runs: Vec<Run>,
    starts: u64,
    now: i64,
    score: Score,
}

pub(crate) fn timestamp(second: i64) -> Timestamp {
    Timestamp::from_second(second).expect("a time within the simulation")
}

pub(crate) fn play(scenario: &Scenario, policy: Policy, jobs_at_once: usize) -> Score {
    let mut world = World::new(scenario, policy, jobs_at_once);
    let mut batches = scenario.batches.iter().peekable();
    let mut personal = scenario.personal.iter().peekable();
    loop {
        while let Some(&(at, amount)) = personal.next_if(|(at, _)| *at <= world.now) {
            // At a limit, the person goes without.
            let _ = world.vendors[0].draw(amount, at);
        }
        while let Some(batch) = batches.next_if(|batch| batch.arrives <= world.now) {
            world.submit(batch);
        }
        world.advance_runs();
        let next_probe = world.probe();
        let review = world.dispatch();
        let draws = world.runs.iter().map(|run| run.next_draw);
        let arrival = batches.peek().map(|batch| batch.arrives);
        match draws.chain(next_probe).chain(review).chain(arrival).min() {
            Some(next) => world.now = next.max(world.now + 1),
            None => return world.score,
        }
    }
}

impl<'a> World<'a> {
    fn new(
        Scenario { mix, windows, .. }: &Scenario<'a>,
        policy: Policy,
        jobs_at_once: usize,
    ) -> Self {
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
            policy,
            jobs_at_once,
            sessions: Vec::new(),
            first_open: 0,
            runs: Vec::new(),
            starts: 0,
            now: 0,
            score: Score::default(),
        }
    }

    fn submit(&mut self, batch: &Batch) {
        let offers = (0..self.accounts.len()).map(|account| Offer { account, ..Offer::default() });
        let due = batch.arrives + self.mix.deadline;
        let mut demand =
            Demand::new(Strategy::Expiring, offers.collect(), timestamp(batch.arrives));
        demand.waiter = Some(Waiter { owner: self.sessions.len() as u64, priority: 0 });
        if self.policy == Policy::FleetBy {
            demand.deadline = Some(Deadline::new(timestamp(due), batch.costs.len()));
        }
        self.sessions.push(Session { demand, due, queue: batch.costs.iter().copied().collect() });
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
        let session = &mut self.sessions[run.job.batch];
        if let Some(deadline) = session.demand.deadline.as_mut().filter(|_| worked) {
            deadline.attempt_ended(between(run.claim.since, timestamp(self.now)));
            if failure.is_none() {
                deadline.job_ended();
            }
        }
        match failure {
            Some(_) => session.queue.push_front(run.job.cost),
            None => self.score.done += run.job.cost,
        }
    }

    /// While there is work, makes the probes that are due, and says when the next is.
    fn probe(&mut self) -> Option<i64> {
        let mut open = self.sessions[self.first_open..].iter();
        if self.runs.is_empty() && open.all(|session| session.queue.is_empty()) {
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
    fn dispatch(&mut self) -> Option<i64> {
        while self.sessions.get(self.first_open).is_some_and(|session| session.due < self.now) {
            self.first_open += 1;
        }
        (self.first_open..self.sessions.len()).filter_map(|batch| self.dispatch_from(batch)).min()
    }

    fn dispatch_from(&mut self, batch: usize) -> Option<i64> {
        let now = timestamp(self.now);
        while self.runs.len() < self.jobs_at_once {
            let Session { demand, due, queue } = &mut self.sessions[batch];
            let cost = *queue.front()?;
            demand.patience = between(now, timestamp(*due));
            if let Some(deadline) = &mut demand.deadline {
                deadline.queued = queue.len();
            }
            match self.policy.choose(&self.accounts, demand, now) {
                Ok(account) => {
                    queue.pop_front();
                    self.start(Job { batch, cost }, account);
                }
                Err(review_at) => return review_at.map(Timestamp::as_second),
            }
        }
        None
    }

    fn start(&mut self, job: Job, account: usize) {
        self.starts += 1;
        let since = timestamp(self.now);
        let claim =
            Claim { serial: self.starts, owner: job.batch as u64, model: String::new(), since };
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
