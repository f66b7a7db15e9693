//! How readings hold up a job, and how they do not.

use fleet::{FailureKind, Freshness, Quota, Request, Status};
use fleet_tests::eventually_async;

use crate::support::*;

#[tokio::test]
async fn a_slow_probe_does_not_hold_up_a_job_that_has_an_earlier_reading() {
    let (machine, puppet) = (Machine::new(), Puppet::reading(window(10.0, START + 4 * HOUR)));
    let fleet = machine.fleet(puppet.clone());
    soon(fleet.quotas(&[], Freshness::Recent)).await;
    puppet.strings().probes_hang = true;
    machine.set_clock(START + HOUR);
    assert!(soon(fleet.run("task")).await.is_ok());
    let stored = soon(fleet.quotas(&[], Freshness::Stored)).await.remove(0);
    assert_eq!((puppet.strings().probes, stored.read_at, stored.reason), (2, Some(START), None));
}

#[tokio::test]
async fn first_probes_run_side_by_side_and_a_slow_one_is_left_behind() {
    let machine = Machine::new();
    let [slow, quick] = [(); 2].map(|()| Puppet::reading(window(10.0, START + HOUR)));
    slow.strings().probes_hang = true;
    let builder = machine.builder().account("slow", slow.clone()).account("quick", quick.clone());
    let fleet = builder.build().unwrap();
    let run = fleet.start("task").await.unwrap();
    eventually_async("both are asked", || slow.strings().probes + quick.strings().probes == 2)
        .await;
    machine.set_clock(START + std::time::Duration::from_secs(3));
    assert_eq!(soon(run.outcome()).await.account.unwrap(), "quick");
}

#[tokio::test]
async fn where_overage_bills_nothing_starts_on_a_stale_reading() {
    let billing = Quota { bills_overage: Some(true), ..window(10.0, START + 4 * HOUR) };
    let (machine, puppet) = (Machine::new(), Puppet::reading(billing.clone()));
    let fleet = machine.fleet(puppet.clone());
    soon(fleet.quotas(&[], Freshness::Recent)).await;
    puppet.strings().quota = Some(Err(FailureKind::Unavailable.because("offline")));
    machine.set_clock(START + HOUR);
    assert_eq!(soon(fleet.run("task")).await.status, Status::Waiting);

    let mut run = fleet.start(Request::new("task").wait(HOUR)).await.unwrap();
    assert!(parked(&mut run).await.contains("its quota cannot be read"));
    assert!(puppet.prompts().is_empty());
    puppet.reads(billing);
    machine.set_clock(START + HOUR + PROBE_INTERVAL);
    assert!(soon(run.outcome()).await.is_ok());
}

#[tokio::test]
async fn a_mended_login_is_read_at_once() {
    let (machine, puppet) = (Machine::new(), Puppet::default());
    puppet.strings().quota = Some(Err(FailureKind::Auth.because("log in")));
    let fleet = machine.fleet(puppet.clone().fails(FailureKind::Auth.because("log in")));
    assert_eq!(soon(fleet.run("task")).await.status, Status::Failed);
    puppet.reads(window(10.0, START + HOUR));
    machine.set_clock(START + std::time::Duration::from_secs(5));
    assert!(soon(fleet.run("task")).await.is_ok());
    assert_eq!(soon(fleet.quotas(&[], Freshness::Recent)).await[0].quota.windows.len(), 1);
}

#[tokio::test]
async fn short_lived_fleets_do_not_each_begin_a_slow_probe() {
    let (machine, puppet) = (Machine::new(), Puppet::reading(window(10.0, START + 4 * HOUR)));
    soon(machine.fleet(puppet.clone()).quotas(&[], Freshness::Recent)).await;
    puppet.strings().probes_hang = true;
    machine.set_clock(START + HOUR);
    for _ in 0..3 {
        let fleet = machine.fleet(puppet.clone());
        assert!(soon(fleet.run("task")).await.is_ok());
        fleet.close().await;
    }
    assert_eq!(puppet.strings().probes, 2);
}

#[tokio::test]
async fn asking_again_for_a_queued_job_is_no_sign_of_a_mended_login() {
    let machine = Machine::new();
    let fleet = machine.fleet(Puppet::default().fails(FailureKind::Auth.because("log in")));
    assert_eq!(soon(fleet.run("task")).await.status, Status::Failed);
    machine.set_clock(START + std::time::Duration::from_secs(5));
    let queued = soon(fleet::internal::route_queued(&fleet, "task".into(), START)).await;
    assert_eq!(queued.error.map(|failure| failure.kind), Some(FailureKind::Auth));
    assert!(soon(fleet.route("task")).await.account.is_some());
}
