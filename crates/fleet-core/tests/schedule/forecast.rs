use std::num::NonZeroU32;

use fleet_core::{
    FailureKind, Strategy, Window,
    schedule::{Account, Forecast, Period, Unit, forecast},
};

use crate::support::*;

fn play(accounts: &[Account], jobs: usize, at_once: usize) -> Forecast {
    let work = [(demand(Strategy::Expiring, accounts.len()), jobs)];
    let forecast = forecast(accounts, &work, at_once, at(0.0));
    let placed: usize = forecast.now.iter().chain(&forecast.later).sum();
    assert_eq!(placed + forecast.unplaced, jobs, "{forecast:?}");
    forecast
}

#[test]
fn what_does_not_fit_waits_for_the_reset() {
    let accounts = [plan([week(90.0, DAY)]), plan([week(80.0, 2.0 * DAY)])];
    let forecast = play(&accounts, 38, 4);
    assert_eq!((forecast.now, forecast.later), (vec![10, 20], vec![8, 0]));
    assert_eq!(forecast.finishes_at, Some(at(DAY + 10.0)));
}

#[test]
fn it_says_what_it_guesses() {
    let accounts = [plan([Window::new("pool", 98.0)]), Account::default()];
    let guesses = play(&accounts, 10, 8).guesses;
    let guesses: Vec<_> = guesses.iter().map(|(account, text)| (*account, &**text)).collect();
    assert_eq!(
        guesses,
        [
            (0, "a job is taken to cost 1.00% of its pool window"),
            (0, "its pool window is taken to reset in 7d"),
            (0, "a job is taken to last 5m"),
            (1, "its quota is unknown, and is taken to have no limit"),
            (1, "a job is taken to last 5m"),
        ]
    );
}

#[test]
fn measured_times_and_counted_jobs_need_no_guess() {
    let mut account = allowed(allowance(11.0, Unit::Jobs, Period::Days(1)));
    run_one(&mut account, 0.0, 1.0);
    let forecast = play(&[account], 25, 1);
    assert_eq!((forecast.now, forecast.later), (vec![10], vec![15]));
    assert_eq!(forecast.finishes_at, Some(at(2.0 * DAY + 4.0)));
    assert_eq!(forecast.guesses, []);
}

#[test]
fn an_account_that_needs_a_person_takes_nothing() {
    let mut account = Account::default();
    fail_one(&mut account, FailureKind::Auth.because("logged out"), -0.5);
    let alone = play(&[account.clone()], 7, 4);
    assert_eq!((alone.unplaced, alone.finishes_at), (7, None));
    assert_eq!(play(&[account, Account::default()], 70, 8).now, [0, 70]);
}

#[test]
fn a_million_jobs_take_as_long_as_their_slots_or_their_pace_allow() {
    let mut account = Account::default();
    assert_eq!(play(&[account.clone()], 1_000_000, 8).finishes_at, Some(at(1_250_000.0)));
    account.limits.slots = 100;
    account.limits.starts_per_minute = NonZeroU32::new(10);
    assert_eq!(play(&[account], 1_000_000, 100).finishes_at, Some(at(100_000.0)));
}

#[test]
fn work_for_years_is_extrapolated() {
    let accounts = [10.0, 30.0].map(|jobs| allowed(allowance(jobs, Unit::Jobs, Period::Days(1))));
    let forecast = play(&accounts, 1_000_000, 4);
    assert_eq!(forecast.now, [10, 30]);
    assert!(forecast.later[0].abs_diff(250_000) < 500, "{forecast:?}");
    let end = forecast.finishes_at.unwrap();
    assert!(at(24_900.0 * DAY) < end && end < at(25_100.0 * DAY), "{end}");
}

#[test]
fn it_ends_when_nothing_can_ever_start() {
    let mut no_slots = Account::default();
    no_slots.limits.slots = 0;
    let mut no_room = plan([five_hours(0.0, HOUR)]);
    no_room.limits.ceiling = 0.0;
    for accounts in [vec![], vec![no_slots], vec![no_room]] {
        assert_eq!(play(&accounts, usize::MAX, 0).unplaced, usize::MAX);
    }
}
