//! Short ways to set a scene. Times are minutes from the start of a test.

use std::time::Duration;

use fleet_core::{
    Quota, Strategy, Window,
    schedule::{Account, Allowance, Claim, Demand, Ending, Limits, Offer, Period, Unit},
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
    account.read(Quota::from_iter(windows), at(0.0));
    account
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
