//! Short ways to set a scene. Times are minutes from the start of a test.

use std::time::Duration;

use fleet_core::{
    Failure, Quota, Strategy, Window,
    schedule::{
        Account, Action, Allowance, Claim, Decision, Demand, Ending, Limits, Obstacle, Offer,
        Period, Unit, decide,
    },
};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};

pub(crate) const HOUR: f64 = 60.0;
pub(crate) const DAY: f64 = 24.0 * HOUR;
pub(crate) const WEEK: f64 = 7.0 * DAY;

/// So many minutes after midnight UTC on 4 January 2027.
pub(crate) fn at(minutes: f64) -> Timestamp {
    let start: Timestamp = "2027-01-04T00:00:00Z".parse().unwrap();
    start.checked_add(SignedDuration::from_millis((minutes * 60e3).round() as i64)).unwrap()
}

pub(crate) fn minutes(minutes: f64) -> Duration {
    Duration::from_secs_f64(minutes * 60.0)
}

pub(crate) fn five_hours(used: f64, resets: f64) -> Window {
    Window::new("5h", used).resetting(at(resets)).lasting(minutes(5.0 * HOUR))
}

pub(crate) fn week(used: f64, resets: f64) -> Window {
    Window::new("week", used).resetting(at(resets)).lasting(minutes(WEEK))
}

/// An account whose windows were read at minute 0.
pub(crate) fn plan(windows: impl IntoIterator<Item = Window>) -> Account {
    let mut account = Account::default();
    read(&mut account, windows, 0.0);
    account
}

/// An account that can be probed every five minutes, and has not been yet.
pub(crate) fn probed() -> Account {
    Account::new(Limits { quota_interval: Some(minutes(5.0)), ..Limits::default() })
}

/// An account whose `windows` were reached by 20 jobs of five minutes, each costing `costs`.
pub(crate) fn seasoned<const N: usize>(windows: [Window; N], costs: [f64; N]) -> Account {
    let mut account = Account::default();
    for to_go in (0..=20).rev().map(f64::from) {
        run_one(&mut account, -5.0 * to_go - 5.0, -5.0 * to_go);
        let earlier = windows.iter().zip(costs).map(|(window, cost)| Window {
            used_percent: window.used_percent - to_go * cost,
            ..window.clone()
        });
        read(&mut account, earlier, -5.0 * to_go);
    }
    account
}

pub(crate) fn read(account: &mut Account, windows: impl IntoIterator<Item = Window>, minute: f64) {
    account.read(Quota::from_iter(windows), at(minute));
}

pub(crate) fn probe(account: &mut Account, result: Result<Quota, Failure>, minute: f64) {
    account.begin_probe(1, at(minute));
    account.end_probe(result, at(minute));
}

/// An allowance that resets at minute 0.
pub(crate) fn allowance(amount: f64, unit: Unit, period: Period) -> Allowance {
    let anchor = at(0.0).to_zoned_datetime(TimeZone::UTC);
    Allowance { label: "own".into(), unit, amount, period, anchor, scope: Default::default() }
}

pub(crate) fn allowed(allowance: Allowance) -> Account {
    Account::new(Limits { allowances: vec![allowance], ..Limits::default() })
}

/// A demand made at minute 0, which the first `accounts` accounts could serve.
pub(crate) fn demand(strategy: Strategy, accounts: usize) -> Demand {
    let offers = (0..accounts).map(|account| Offer { account, ..Offer::default() });
    Demand::new(strategy, offers.collect(), at(0.0))
}

pub(crate) fn start_model(account: &mut Account, model: &str, minute: f64) -> Claim {
    let serial = account.running().iter().map(|claim| claim.serial + 1).max().unwrap_or(0);
    let claim = Claim { serial, owner: 1, model: model.into(), since: at(minute) };
    account.start(claim.clone());
    claim
}

pub(crate) fn start(account: &mut Account, minute: f64) -> Claim {
    start_model(account, "", minute)
}

pub(crate) fn succeed(account: &mut Account, claim: &Claim, minute: f64) {
    account.finish(claim, Ending { worked: true, ..Ending::default() }, at(minute));
}

pub(crate) fn fail(account: &mut Account, claim: &Claim, failure: &Failure, minute: f64) {
    account.finish(claim, Ending { failure: Some(failure), ..Ending::default() }, at(minute));
}

pub(crate) fn run_one(account: &mut Account, from: f64, to: f64) {
    let claim = start(account, from);
    succeed(account, &claim, to);
}

pub(crate) fn fail_one(account: &mut Account, failure: Failure, minute: f64) {
    let claim = start(account, minute);
    fail(account, &claim, &failure, minute);
}

pub(crate) fn for_model(model: &str, mut demand: Demand) -> Demand {
    demand.offers.iter_mut().for_each(|offer| offer.model = model.into());
    demand
}

/// What is done at minute 0 with a job that any of the accounts could serve.
pub(crate) fn choice(strategy: Strategy, accounts: &[Account]) -> Action {
    decide(accounts, &demand(strategy, accounts.len()), at(0.0)).action
}

/// The decision on a job for `model` that has only this account.
pub(crate) fn ask_for(model: &str, account: &Account, minute: f64) -> Decision {
    let demand = for_model(model, demand(Strategy::Expiring, 1));
    decide(std::slice::from_ref(account), &demand, at(minute))
}

pub(crate) fn ask(account: &Account, minute: f64) -> Decision {
    ask_for("", account, minute)
}

pub(crate) fn obstacle(account: &Account, minute: f64) -> Option<Obstacle> {
    ask(account, minute).verdicts.remove(0).err()
}

/// How many more jobs for `model` the account would start at once.
pub(crate) fn admits_of(model: &str, account: &Account, minute: f64) -> usize {
    let mut copy = account.clone();
    while ask_for(model, &copy, minute).action == Action::Start(0) {
        start_model(&mut copy, model, minute);
    }
    copy.running().len() - account.running().len()
}

pub(crate) fn admits(account: &Account, minute: f64) -> usize {
    admits_of("", account, minute)
}
