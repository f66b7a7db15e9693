//! Plays [`decide`] forward on copies of the accounts, in a world where every job is a usual one.

use std::{cmp::Reverse, collections::BinaryHeap, time::Duration};

use jiff::Timestamp;

use super::{Account, Action, Claim, Demand, Obstacle, Offer, decide, judge::Case};
use crate::{
    Billing,
    time::{after, approximate, between},
};

/// The offers that are judged before the rest of the work is extrapolated.
const EFFORT: usize = 200_000;
/// Large batches are placed in about this many stints, each a run of jobs in one slot.
const STINTS: usize = 5_000;

/// Where some work would run, and when it would end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Forecast {
    /// For each account, the jobs that it takes before any wait for a reset.
    pub now: Vec<usize>,
    /// For each account, the jobs that it takes after such a wait.
    pub later: Vec<usize>,
    /// The jobs that no account can take until a person acts.
    pub unplaced: usize,
    /// When the last of the other jobs ends.
    pub finishes_at: Option<Timestamp>,
    /// What had to be guessed about the accounts that take jobs, by their index.
    pub guesses: Vec<(usize, String)>,
    /// What each account's longest window would have left when it next resets.
    pub unused: Vec<Unused>,
}

/// Quota that is lost at a reset, unless other work uses it first.
#[derive(Clone, Debug, PartialEq)]
pub struct Unused {
    /// The account's index.
    pub account: usize,
    /// The window's label.
    pub window: String,
    /// The percentage of the window that jobs were allowed to use, and did not.
    pub percent: f64,
    /// When it resets.
    pub resets_at: Timestamp,
}

/// Forecasts `work`: groups of like jobs, most urgent first, each with its number of jobs.
///
/// Jobs wait for as long as it takes, whatever their demand's patience.
pub fn forecast(
    accounts: &[Account],
    work: &[(Demand, usize)],
    jobs_at_once: usize,
    now: Timestamp,
) -> Forecast {
    let total = work.iter().fold(0_usize, |sum, (_, jobs)| sum.saturating_add(*jobs));
    let mut groups: Vec<_> =
        work.iter().map(|(demand, jobs)| Group::new(accounts, demand, *jobs, now)).collect();
    let mut play = Play {
        accounts: accounts.iter().map(|account| stand_in(account, now)).collect(),
        jobs_at_once: jobs_at_once.max(1),
        grain: total.div_ceil(STINTS),
        effort: 0,
        queued: total,
        clock: now,
        stints: BinaryHeap::new(),
        forecast: Forecast {
            now: vec![0; accounts.len()],
            later: vec![0; accounts.len()],
            unused: unused_now(accounts, &groups, now),
            ..Forecast::default()
        },
    };
    play.run(&mut groups);
    let mut forecast = play.forecast;
    extrapolate(&mut forecast, &groups, now);
    for (index, account) in accounts.iter().enumerate() {
        let mut offers = work.iter().flat_map(|(demand, _)| &demand.offers);
        let takes_jobs = forecast.now[index] > 0 || forecast.later[index] > 0;
        if takes_jobs && let Some(offer) = offers.find(|offer| offer.account == index) {
            let guesses = guesses(account, &offer.model, now);
            forecast.guesses.extend(guesses.into_iter().map(|guess| (index, guess)));
        }
    }
    forecast
}

/// What would expire if no more jobs ran.
fn unused_now(accounts: &[Account], groups: &[Group], now: Timestamp) -> Vec<Unused> {
    let mut unused = Vec::new();
    for (index, account) in accounts.iter().enumerate() {
        let first_offer = groups.iter().find_map(|Group { demand, .. }| {
            Some((demand, demand.offers.iter().find(|offer| offer.account == index)?))
        });
        let Some((demand, offer)) = first_offer else { continue };
        let rooms = Vec::from_iter(account.rooms(&offer.model, now));
        let case = Case { account, offer, demand, rooms: &rooms, now };
        // Money that is not spent is not lost.
        if account.billing() != Some(Billing::Metered)
            && let Some(room) = case.longest().filter(|room| !room.is_closed(now))
            && let Some(resets_at) = room.resets_at
        {
            let window = room.label.to_owned();
            let percent = case.left(room).max(0.0);
            unused.push(Unused { account: index, window, percent, resets_at });
        }
    }
    unused
}

struct Group {
    demand: Demand,
    left: usize,
    has_waited: bool,
}

impl Group {
    fn new(accounts: &[Account], demand: &Demand, left: usize, now: Timestamp) -> Self {
        // A forecast assumes the readings that it needs, but not one that has been asked for in vain.
        // Nor does it assume new credit.
        let judged = demand.offers.iter().zip(decide(accounts, demand, now).verdicts);
        let offers = judged
            .filter(|(_, verdict)| {
                use Obstacle::{Blind, NoCredit, Unmeasured};
                !matches!(verdict, Err(Unmeasured { .. } | Blind { .. } | NoCredit { .. }))
            })
            .map(|(offer, _)| offer.clone())
            .collect();
        let demand = Demand { offers, patience: Duration::MAX, ..demand.clone() };
        Self { demand, left, has_waited: false }
    }
}

/// When a stint ends, on which account, and its claim's serial.
type Stint = Reverse<(Timestamp, usize, u64)>;

struct Play {
    accounts: Vec<Account>,
    jobs_at_once: usize,
    /// The most jobs in a stint.
    grain: usize,
    effort: usize,
    /// The jobs that have yet to start, in all groups.
    queued: usize,
    clock: Timestamp,
    stints: BinaryHeap<Stint>,
    forecast: Forecast,
}

impl Play {
    fn run(&mut self, mut groups: &mut [Group]) {
        while self.effort < EFFORT {
            let placed = groups.iter().take_while(|group| group.left == 0).count();
            groups = &mut groups[placed..];
            let mut review_at = None;
            for group in groups.iter_mut() {
                if self.stints.len() >= self.jobs_at_once {
                    break;
                }
                review_at = review_at.into_iter().chain(self.place(group)).min();
            }
            let next_end = self.stints.peek().map(|Reverse((at, ..))| *at);
            let Some(next) = next_end.into_iter().chain(review_at).min() else { return };
            self.clock = next;
            self.end_stints();
        }
    }

    /// Starts what can start of `group`, and says when to try the rest again.
    fn place(&mut self, group: &mut Group) -> Option<Timestamp> {
        self.effort += 1;
        while group.left > 0 && self.stints.len() < self.jobs_at_once && self.effort < EFFORT {
            self.effort += group.demand.offers.len();
            if let Some(deadline) = &mut group.demand.deadline {
                deadline.queued = self.queued;
            }
            let decision = decide(&self.accounts, &group.demand, self.clock);
            match decision.action {
                Action::Start(index) => self.start(group, index),
                Action::Refuse => {
                    self.queued = self.queued.saturating_sub(group.left);
                    self.forecast.unplaced += std::mem::take(&mut group.left);
                }
                Action::Queue => {
                    // With nothing running, it waits for a reset though another account has room.
                    group.has_waited |= self.stints.is_empty() && group.demand.deadline.is_some();
                    return decision.review_at;
                }
                Action::Park(_) => {
                    group.has_waited = true;
                    return decision.review_at;
                }
            }
        }
        None
    }

    fn start(&mut self, group: &mut Group, index: usize) {
        let offer = &group.demand.offers[index];
        let jobs = self.stint_size(group, offer);
        let account = &mut self.accounts[offer.account];
        let now = self.clock;
        let serial = self.effort as u64;
        let claim = Claim { serial, owner: 0, model: offer.model.clone(), since: now };
        // The claim reserves the stint's last job, and the others are charged at once.
        account.assume(&claim.model, jobs - 1, now);
        account.served(&claim, now);
        account.start(claim);
        let unused = self.forecast.unused.iter_mut().find(|it| it.account == offer.account);
        if let Some(unused) = unused.filter(|unused| now < unused.resets_at)
            && let Some(room) =
                account.rooms(&offer.model, now).find(|it| it.label == unused.window)
        {
            unused.percent = (unused.percent - jobs as f64 * room.cost).max(0.0);
        }

        let takes = Duration::try_from_secs_f64(account.usual_time().as_secs_f64() * jobs as f64);
        let ends_at = after(now, takes.unwrap_or(Duration::MAX));
        self.stints.push(Reverse((ends_at, offer.account, serial)));
        let Forecast { now, later, finishes_at, .. } = &mut self.forecast;
        let counts = if group.has_waited { later } else { now };
        counts[offer.account] = counts[offer.account].saturating_add(jobs);
        *finishes_at = (*finishes_at).max(Some(ends_at));
        group.left -= jobs;
        self.queued = self.queued.saturating_sub(jobs);
    }

    /// Stints shrink to one job as a limit, a reset or the end of the group comes near.
    fn stint_size(&self, group: &Group, offer: &Offer) -> usize {
        let account = &self.accounts[offer.account];
        let sharers = account.limits.slots.min(self.jobs_at_once) as f64;
        let rooms = Vec::from_iter(account.rooms(&offer.model, self.clock));
        let case = Case { account, offer, demand: &group.demand, rooms: &rooms, now: self.clock };
        let bounds = rooms.iter().map(|room| {
            let to_limit = (case.left(room) + room.reserved) / room.cost / (2.0 * sharers);
            let to_reset = between(self.clock, room.reopens_at);
            to_limit.min(to_reset.div_duration_f64(account.usual_time())) as usize
        });
        let hours_change =
            account.limits.reserve.as_ref().and_then(|it| it.next_change(self.clock));
        let to_change = hours_change.map(|at| between(self.clock, at));
        let bounds =
            bounds.chain(to_change.map(|it| it.div_duration_f64(account.usual_time()) as usize));
        let slots = group.demand.offers.iter().map(|o| self.accounts[o.account].limits.slots);
        let at_once = slots.fold(0, usize::saturating_add).clamp(1, self.jobs_at_once);
        bounds.fold(self.grain.min(group.left / at_once / 2), usize::min).max(1)
    }

    fn end_stints(&mut self) {
        while let Some(&Reverse((at, index, serial))) = self.stints.peek()
            && at <= self.clock
        {
            self.stints.pop();
            let account = &mut self.accounts[index];
            let running = &mut account.state.running;
            if let Some(position) = running.iter().position(|claim| claim.serial == serial) {
                let claim = running.swap_remove(position);
                account.assume(&claim.model, 1, at);
            }
        }
    }
}

/// A copy of `account` that needs no readings, and in which what runs now has finished.
fn stand_in(account: &Account, now: Timestamp) -> Account {
    let mut copy = Account { is_forecast: true, ..account.clone() };
    copy.state.gauges.iter_mut().for_each(|gauge| gauge.assume_present(now));
    for claim in std::mem::take(&mut copy.state.running) {
        copy.assume(&claim.model, 1, now);
    }
    for hold in copy.state.holds.iter_mut().filter(|h| h.kind.needs_person() && h.is_active(now)) {
        hold.until = Timestamp::MAX;
        hold.stated = true;
    }
    // Pacing comes to the same as jobs that take longer.
    let rate = copy.limits.starts_per_minute.take();
    let paced = rate.map_or(0.0, |rate| 60.0 * copy.limits.slots as f64 / f64::from(rate.get()));
    copy.state.seconds_per_job = Some(account.usual_time().as_secs_f64().max(paced));
    copy.limits.quota_interval = None;
    copy.limits.signs_in = false;
    copy.state.lowered_slots = None;
    copy.state.probe = Default::default();
    copy
}

impl Account {
    /// Charges every window with `jobs` usual jobs.
    fn assume(&mut self, model: &str, jobs: usize, now: Timestamp) {
        for gauge in &mut self.state.gauges {
            gauge.assume_reset(now);
            gauge.assume_jobs(model, jobs as f64);
        }
        for allowance in self.limits.allowances.iter().filter(|a| a.scope.contains(model)) {
            allowance.assume_jobs(&mut self.state.tallies, jobs as f64, now);
        }
    }
}

/// Shares out the jobs that were not played, at the pace that each account has kept so far.
fn extrapolate(forecast: &mut Forecast, groups: &[Group], began: Timestamp) {
    let taken = |forecast: &Forecast| -> Vec<f64> {
        forecast.now.iter().zip(&forecast.later).map(|(a, b)| *a as f64 + *b as f64).collect()
    };
    let played = taken(forecast);
    let has_waited = groups.iter().any(|group| group.has_waited);
    let counts = if has_waited { &mut forecast.later } else { &mut forecast.now };
    for group in groups.iter().filter(|group| group.left > 0) {
        let takers = || group.demand.offers.iter().map(|o| o.account).filter(|&a| played[a] > 0.0);
        let mut left = group.left;
        let mut weight = takers().map(|a| played[a]).sum::<f64>();
        for account in takers() {
            let share = ((left as f64 * played[account] / weight).round() as usize).min(left);
            counts[account] = counts[account].saturating_add(share);
            left -= share;
            weight -= played[account];
        }
        forecast.unplaced = forecast.unplaced.saturating_add(left);
    }
    let growth = taken(forecast).iter().zip(&played).map(|(all, p)| all / p).fold(1.0, f64::max);
    if growth > 1.0
        && let Some(end) = &mut forecast.finishes_at
    {
        let takes = Duration::try_from_secs_f64(between(began, *end).as_secs_f64() * growth);
        *end = after(began, takes.unwrap_or(Duration::MAX));
    }
}

fn guesses(account: &Account, model: &str, now: Timestamp) -> Vec<String> {
    let mut guesses = Vec::new();
    if account.rooms(model, now).next().is_none() {
        guesses.push("its quota is unknown, and is taken to have no limit".to_owned());
    }
    let mut charged = stand_in(account, now);
    charged.assume(model, 0, now);
    for (room, assumed) in account.rooms(model, now).zip(charged.rooms(model, now)) {
        let label = room.label;
        let cost = assumed.cost;
        if !room.learned {
            guesses.push(format!("a job is taken to cost {cost:.2}% of its {label} window"));
        }
        if room.resets_at.is_none() {
            let wait = approximate(between(now, assumed.reopens_at));
            guesses.push(format!("its {label} window is taken to reset in {wait}"));
        }
    }
    if account.time_per_job().is_none() {
        guesses.push(format!("a job is taken to last {}", approximate(account.usual_time())));
    }
    guesses
}
