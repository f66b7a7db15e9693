use std::num::NonZeroU32;

use fleet_core::{
    Strategy::{Expiring, Prefer},
    schedule::{Account, Action::*, Claim, Demand, Limits, Obstacle, State, decide},
};

use crate::support::*;

#[test]
fn slots_are_shared_by_all_processes_and_freed_when_one_dies() {
    let mut account = Account::default();
    for owner in [7, 7, 7, 8] {
        let serial = account.running().len() as u64;
        account.start(Claim { serial, owner, model: String::new(), since: at(0.0) });
    }
    assert_eq!(obstacle(&account, 0.0), Some(Obstacle::Busy { slots: 4 }));
    account.release(7, at(1.0));
    assert_eq!((account.owners().collect::<Vec<_>>(), admits(&account, 1.0)), (vec![8], 3));
}

#[test]
fn a_job_inside_a_job_does_not_wait_for_its_parents_slot() {
    let mut account = Account::new(Limits { slots: 1, ..Limits::default() });
    let parent = start(&mut account, 0.0);
    let nested = Demand { inside: vec![parent.owner], ..demand(Prefer, 1) };
    assert_eq!(decide(&[account], &nested, at(0.0)).action, Start(0));
}

#[test]
fn the_first_launch_goes_alone_until_it_has_signed_in() {
    let signs_in = Account::new(Limits { signs_in: true, ..Limits::default() });
    let mut accounts = [signs_in, Account::default()];
    assert_eq!(admits(&accounts[0], 0.0), 1);
    start(&mut accounts[0], 0.0);
    assert_eq!([choice(Prefer, &accounts), choice(Expiring, &accounts)], [Queue, Start(1)]);

    // One that shows nothing lets a second through, in time.
    assert_eq!(ask(&accounts[0], 0.0).review_at, Some(at(0.5)));
    assert_eq!(admits(&accounts[0], 0.5), 1);

    accounts[0].signed_in(at(0.1));
    assert_eq!([admits(&accounts[0], 0.1), admits(&accounts[0], HOUR)], [3, 1]);
}

#[test]
fn starts_are_spaced_evenly_also_after_the_clock_is_set_back() {
    let starts_per_minute = NonZeroU32::new(4);
    let mut account = Account::new(Limits { starts_per_minute, ..Limits::default() });
    for minute in [0.0, 0.25, HOUR, -DAY] {
        assert_eq!(admits(&account, minute), 1);
        run_one(&mut account, minute, minute);
        assert_eq!(obstacle(&account, minute), Some(Obstacle::Paced { until: at(minute + 0.25) }));
    }
}

#[test]
fn a_stored_state_loads_whatever_it_lacks_or_has_gained() {
    let stored: State = serde_json::from_str(r#"{"from_a_later_version": 1}"#).unwrap();
    assert_eq!(stored, State::default());
}
