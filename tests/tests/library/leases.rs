//! Headroom for work that the caller runs itself.

use fleet::{Access, Account, Error, FailureKind, Fleet, Freshness, Job, Options, Request};

use crate::support::*;

async fn running(fleet: &Fleet) -> usize {
    soon(fleet.quotas(&[], Freshness::Stored)).await[0].running
}

#[tokio::test]
async fn it_holds_a_slot_against_every_fleet_until_it_ends_or_is_dropped() {
    let (machine, puppet) = (Machine::new(), Puppet::default());
    let [one, other] = [(); 2].map(|()| machine.fleet(Account::new(puppet.clone()).slots(1)));
    let lease = soon(one.lease(Job::default().model("large"))).await;
    assert_eq!((lease.account(), lease.model()), ("main", Some("large")));
    let run = other.start("task").await.unwrap();
    assert_eq!((running(&other).await, puppet.prompts().len()), (1, 0));
    soon(lease.succeeded(None)).await;
    assert!(soon(run.outcome()).await.is_ok());

    drop(soon(one.lease("")).await);
    assert_eq!(running(&one).await, 0);
}

#[tokio::test]
async fn a_reported_limit_holds_the_account_until_its_reset() {
    let machine = Machine::new();
    let fleet = machine.fleet(Puppet::default());
    let limit = FailureKind::Quota.because("limit reached").until(START + HOUR);
    soon(soon(fleet.lease("")).await.failed(limit)).await;
    let Err(Error::Unavailable(refusal)) = fleet.lease("").await else { panic!("it was leased") };
    assert_eq!((refusal.kind, refusal.retry_at), (FailureKind::Quota, Some(START + HOUR)));

    let reset = async {
        running(&fleet).await;
        machine.set_clock(START + HOUR);
    };
    let (lease, ()) = tokio::join!(soon(fleet.lease(Request::new("").wait(HOUR))), reset);
    assert_eq!(lease.account(), "main");
}

#[tokio::test]
async fn a_reported_reading_counts_and_lets_others_follow() {
    let (machine, puppet) = (Machine::new(), Puppet::default());
    puppet.strings().signs_in = true;
    let fleet = machine.fleet(puppet);
    let first = soon(fleet.lease("")).await;
    assert_eq!(soon(fleet.route("")).await.account, None);
    soon(first.report(window(50.0, START + HOUR))).await;
    let second = soon(fleet.lease("")).await;
    soon(second.report(window(99.0, START + HOUR))).await;
    assert!(soon(fleet.route("")).await.candidates[0].reason.contains("may use the rest"));
}

#[tokio::test]
async fn a_confined_request_gets_no_more_than_it_was_granted() {
    let machine = Machine::new();
    let fleet = machine.fleet(Puppet::default());
    let request = Request::new(Job::default().access(Access::Edit)).within(Options::default());
    let Err(Error::NotPermitted(refusal)) = fleet.lease(request).await else {
        panic!("it was leased")
    };
    assert!(refusal.contains("asks for edit access and has read"), "{refusal}");
    assert_eq!(running(&fleet).await, 0);
}

#[tokio::test]
async fn it_takes_turns_with_queued_jobs_and_keeps_no_slot_once_it_is_given_up() {
    let (machine, puppet) = (Machine::new(), Puppet::default());
    let fleet = machine.fleet(Account::new(puppet.clone()).slots(1));
    let runs = start_all(&fleet, ["hold 1", "hold 2", "hold 3", "last"]).await;
    puppet.until_asked(1).await;
    let release_in_turn = async {
        obstacle(&fleet).await;
        puppet.release("hold 1");
        puppet.release("hold 2");
    };
    let (lease, ()) = tokio::join!(biased; soon(fleet.lease("")), release_in_turn);
    assert_eq!(puppet.prompts(), ["hold 1", "hold 2"]);

    tokio::select! {
        biased;
        _ = fleet.lease("") => panic!("the one slot was leased twice"),
        _ = obstacle(&fleet) => {}
    }
    drop(lease);
    puppet.release("hold 3");
    all_succeed(runs).await;
}
