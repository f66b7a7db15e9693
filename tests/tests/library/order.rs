//! Which job goes when.

use std::{num::NonZeroU32, time::Duration};

use fleet::{Account, FailureKind, Job, Request, Strategy};

use crate::support::*;

#[tokio::test]
async fn a_higher_priority_goes_first_and_then_the_older() {
    let (machine, puppet) = (Machine::new(), Puppet::default());
    let fleet = machine.fleet(Account::new(puppet.clone()).slots(1));
    let jobs = [("hold", 0), ("low", -1), ("older", 0), ("newer", 0), ("high", 5)];
    let runs = start_all(&fleet, jobs.map(|(name, rank)| Job::new(name).priority(rank))).await;
    puppet.release("hold");
    all_succeed(runs).await;
    assert_eq!(puppet.prompts(), ["hold", "high", "older", "newer", "low"]);
}

#[tokio::test]
async fn a_job_that_cannot_run_holds_up_no_other() {
    let machine = Machine::new();
    let fleet = machine.fleet(Puppet::reading(window(60.0, START + HOUR)));
    let stuck = Request::new(Job::new("stuck").ceiling(50.0).priority(9)).wait(6 * HOUR);
    let mut stuck = fleet.start(stuck).await.unwrap();
    parked(&mut stuck).await;
    assert!(soon(fleet.run("behind it")).await.is_ok());
}

#[tokio::test]
async fn the_first_start_goes_alone_until_it_has_signed_in() {
    let (machine, puppet) = (Machine::new(), Puppet::default());
    puppet.strings().signs_in = true;
    let fleet = machine.fleet(puppet.clone());
    let runs = start_all(&fleet, ["hold a", "hold b", "hold c"]).await;
    puppet.until_asked(1).await;
    assert!(obstacle(&fleet).await.contains("one job goes first"));
    assert_eq!(puppet.prompts().len(), 1);
    puppet.release("hold a");
    puppet.until_asked(3).await;
    ["hold b", "hold c"].iter().for_each(|prompt| puppet.release(prompt));
    all_succeed(runs).await;
}

#[tokio::test]
async fn a_throttle_lowers_concurrency_and_success_raises_it() {
    let machine = Machine::new();
    let puppet = Puppet::default().fails(FailureKind::Throttle.because("slow down"));
    let fleet = machine.fleet(puppet.clone());
    soon(fleet.run(Request::new("throttled").retries(0))).await;
    machine.set_clock(START + Duration::from_secs(1));
    let _runs = start_all(&fleet, ["hold a", "hold b", "hold c", "hold d"]).await;
    assert!(obstacle(&fleet).await.contains("1 in use"));
    puppet.release("hold a");
    puppet.until_asked(4).await;
    assert!(obstacle(&fleet).await.contains("2 in use"));
}

#[tokio::test]
async fn starts_are_paced_over_all_fleets() {
    let machine = Machine::new();
    let paced = || Account::new(Puppet::default()).starts_per_minute(NonZeroU32::new(2).unwrap());
    let (one, other) = (machine.fleet(paced()), machine.fleet(paced()));
    soon(one.run("first")).await;
    let second = other.start("second").await.unwrap();
    assert!(obstacle(&other).await.contains("starts_per_minute"));
    machine.set_clock(START + Duration::from_secs(30));
    assert_eq!(soon(second.outcome()).await.finished_at, START + Duration::from_secs(30));
}

#[tokio::test]
async fn an_account_with_little_left_is_not_stampeded() {
    let (machine, puppet) = (Machine::new(), Puppet::reading(window(92.0, START + HOUR)));
    let (one, other) = (machine.fleet(puppet.clone()), machine.fleet(puppet.clone()));
    let _runs = (start_all(&one, ["hold"; 10]).await, start_all(&other, ["hold"; 10]).await);
    puppet.until_asked(1).await;
    assert!(obstacle(&other).await.contains("running jobs may use the rest"));
    assert_eq!((puppet.prompts().len(), puppet.strings().probes), (1, 1));
}

#[tokio::test]
async fn fastest_goes_by_measured_time() {
    let (machine, puppet) = (Machine::new(), Puppet::default());
    let builder = machine.builder().account("slow", puppet.clone());
    let fleet = builder.account("quick", Puppet::default()).build().unwrap();
    let slow = fleet.start(Job::new("hold").prefer(["slow"])).await.unwrap();
    machine.set_clock(START + Duration::from_mins(1));
    puppet.release("hold");
    soon(slow.outcome()).await;
    soon(fleet.run(Job::new("task").prefer(["quick"]))).await;
    let route = soon(fleet.route(Job::default().strategy(Strategy::Fastest))).await;
    assert_eq!(route.account.unwrap(), "quick");
}

#[tokio::test]
async fn a_place_in_line_is_kept_for_another_fleet_though_the_slot_is_freed_here() {
    let (machine, puppet) = (Machine::new(), Puppet::default());
    let [one, other] = [(); 2].map(|()| machine.fleet(Account::new(puppet.clone()).slots(1)));
    let mut runs = start_all(&one, ["hold"]).await;
    runs.extend(start_all(&other, ["other's"]).await);
    runs.extend(start_all(&one, ["next"]).await);
    puppet.release("hold");
    all_succeed(runs).await;
    assert_eq!(puppet.prompts(), ["hold", "other's", "next"]);
}
