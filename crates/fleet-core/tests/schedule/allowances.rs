use fleet_core::{
    Billing, FailureKind, Scope, Strategy, Usage,
    schedule::{Account, Action::*, Allowance, Demand, Ending, Period, Unit, decide},
};
use jiff::{Timestamp, tz::TimeZone};

use crate::support::*;

fn daily(amount: f64, unit: Unit) -> Account {
    allowed(allowance(amount, unit, Period::Days(1)))
}

fn spend(account: &mut Account, usage: Option<Usage>, usd: Option<f64>) {
    let claim = start(account, 0.0);
    account.finish(&claim, Ending { failure: None, worked: true, usage, usd }, at(0.0));
}

fn used(account: &Account) -> f64 {
    account.quota(at(0.0)).windows[0].used_percent
}

#[test]
fn a_count_of_jobs_is_exact_and_starts_afresh_each_period() {
    let mut account = daily(3.0, Unit::Jobs);
    assert_eq!(admits(&account, 0.0), 3);
    (0..3).for_each(|_| run_one(&mut account, 0.0, 1.0));
    assert_eq!(ask(&account, 1.0).lifts_at(), Some(at(DAY)));
    assert_eq!(admits(&account, DAY), 3);
}

#[test]
fn a_job_that_was_turned_away_is_free_and_one_whose_process_died_is_not() {
    let mut account = daily(4.0, Unit::Jobs);
    fail_one(&mut account, FailureKind::Throttle.because("slow down"), 0.0);
    assert_eq!(used(&account), 0.0);
    let claim = start(&mut account, 0.0);
    account.release(claim.owner, at(0.0));
    assert_eq!(used(&account), 25.0);
}

#[test]
fn an_attempt_that_showed_nothing_counts_unless_it_was_turned_away() {
    use FailureKind::*;
    let counted = |kind: FailureKind, usage| {
        let mut account = daily(1.0, Unit::Jobs);
        let (claim, failure) = (start(&mut account, 0.0), kind.because("alas"));
        let ending = Ending { failure: Some(&failure), usage, ..Ending::default() };
        account.finish(&claim, ending, at(0.0));
        used(&account) > 0.0
    };
    for kind in [Crash, Empty, Protocol, Stalled, Timeout, Stopped] {
        assert!(counted(kind, None), "{kind}");
    }
    for kind in [Quota, Throttle, Unavailable, Auth, Billing, Policy, NotInstalled, Model, Invalid]
    {
        assert!(!counted(kind, Some(Usage::default())), "{kind}");
        assert!(counted(kind, Some(Usage { input: 1, ..Usage::default() })), "{kind}");
    }
}

#[test]
fn tokens_count_cache_reads_at_a_tenth() {
    let mut account = daily(1000.0, Unit::Tokens);
    spend(
        &mut account,
        Some(Usage { input: 50, output: 30, cache_read: 1000, cache_write: 20 }),
        None,
    );
    assert_eq!(used(&account), 20.0);
}

#[test]
fn dollars_go_one_job_at_a_time_until_one_has_been_priced() {
    let mut account = daily(10.0, Unit::Usd);
    assert_eq!(admits(&account, 0.0), 1);
    spend(&mut account, None, Some(2.5));
    assert_eq!(admits(&account, 0.0), 3);
}

#[test]
fn an_unknown_cost_is_never_zero() {
    let mut priced_once = daily(10.0, Unit::Usd);
    spend(&mut priced_once, None, Some(2.0));
    spend(&mut priced_once, None, None);
    assert_eq!(used(&priced_once), 40.0);

    let mut never_priced = daily(10.0, Unit::Usd);
    (0..10).for_each(|_| spend(&mut never_priced, None, None));
    assert_eq!(ask(&never_priced, 0.0).action, Park(0));
}

#[test]
fn a_metered_account_starts_no_job_that_is_expected_to_pass_its_allowance() {
    let mut account = daily(10.0, Unit::Usd);
    spend(&mut account, None, Some(6.0));
    assert_eq!(ask(&account, 0.0).action, Start(0));
    account.limits.billing = Some(Billing::Metered);
    assert_eq!(ask(&account, 0.0).lifts_at(), Some(at(DAY)));
}

#[test]
fn a_job_dearer_than_a_whole_period_does_not_wait_for_ever() {
    let mut account = daily(10.0, Unit::Usd);
    spend(&mut account, None, Some(12.0));
    let patient = Demand { patience: minutes(WEEK), ..demand(Strategy::Expiring, 1) };
    assert_eq!(decide(&[account], &patient, at(DAY)).action, Start(0));
}

#[test]
fn a_pool_counts_and_limits_only_its_own_models() {
    let scope = Scope::only(["big"]);
    let mut account = allowed(Allowance { scope, ..allowance(1.0, Unit::Jobs, Period::Month) });
    for model in ["small", "big"] {
        assert_eq!(admits_of("big", &account, 0.0), 1);
        let claim = start_model(&mut account, model, 0.0);
        succeed(&mut account, &claim, 0.0);
    }
    assert_eq!([admits_of("big", &account, 0.0), admits_of("small", &account, 0.0)], [0, 4]);
}

#[test]
fn periods_follow_the_calendar_of_their_zone() {
    let time = |text: &str| text.parse::<Timestamp>().unwrap();
    let new_york = TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
    let five_hours = Period::Fixed(minutes(5.0 * HOUR));
    for (period, anchor, now, reset) in [
        (Period::Days(1), "2027-01-01T00:00-05", "2027-03-14T12:00-04", "2027-03-15T00:00-04"),
        (Period::Days(1), "2027-07-01T09:00-04", "2027-01-04T08:30-05", "2027-01-04T09:00-05"),
        (Period::Days(7), "2027-01-04T00:00-05", "2027-01-11T00:00-05", "2027-01-18T00:00-05"),
        (Period::Month, "2027-01-31T00:00-05", "2027-02-10T00:00-05", "2027-02-28T00:00-05"),
        (Period::Month, "2027-01-31T00:00-05", "2047-03-01T00:00-05", "2047-03-31T00:00-04"),
        (five_hours, "2027-03-14T00:00-05", "2027-03-14T01:00-05", "2027-03-14T06:00-04"),
    ] {
        let anchor = time(anchor).to_zoned_datetime(new_york.clone());
        let account = allowed(Allowance { anchor, ..allowance(1.0, Unit::Jobs, period) });
        assert_eq!(account.quota(time(now)).windows[0].resets_at, Some(time(reset)), "{now}");
    }
}

#[test]
fn a_count_survives_a_small_step_of_the_clock_but_not_a_wrong_year() {
    let mut account = daily(1.0, Unit::Jobs);
    run_one(&mut account, 365.0 * DAY, 365.0 * DAY);
    assert_eq!([admits(&account, 365.0 * DAY - HOUR), admits(&account, 0.0)], [0, 1]);
}
