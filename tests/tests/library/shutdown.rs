//! Shutting a fleet down with a grace period.

use std::time::Duration;

use fleet::{Account, Batch, BatchRun, Error, Fleet, Halt, Status, Usage};

use crate::support::*;

async fn statuses(batch: &mut BatchRun) -> Vec<(Status, bool)> {
    let mut statuses = Vec::new();
    while let Some(outcome) = soon(async { batch.next().await.transpose() }).await {
        statuses.push((outcome.status, outcome.carried_over));
    }
    statuses
}

async fn total_usage(fleet: &Fleet) -> (u64, Option<Usage>) {
    let rows = soon(fleet.usage(&[], None)).await;
    (rows[0].attempts, rows[0].usage)
}

#[tokio::test]
async fn running_jobs_end_within_the_grace_and_nothing_new_starts() {
    let (machine, puppet) = (Machine::new(), Puppet::default());
    let fleet = machine.fleet(Account::new(puppet.clone()).slots(1));
    let running = soon(fleet.start("hold")).await;
    let queued = soon(fleet.start("queued")).await;
    puppet.until_asked(1).await;
    let meanwhile = async {
        assert!(matches!(fleet.run("late").await, Err(Error::Closed)));
        assert!(matches!(fleet.batch(Batch::new(["late"])).await, Err(Error::Closed)));
        assert!(matches!(fleet.lease("").await, Err(Error::Closed)));
        puppet.release("hold");
    };
    tokio::join!(biased; soon(fleet.clone().shutdown(HOUR)), meanwhile);

    assert_eq!(soon(running.outcome()).await.text, "hold");
    let queued = soon(queued.outcome()).await;
    assert_eq!((queued.status, puppet.prompts()), (Status::Stopped, vec!["hold".to_owned()]));
    assert_eq!(soon(machine.fleet(puppet).resume(&queued.job, "")).await.text, "queued");
}

#[tokio::test]
async fn after_the_grace_jobs_are_stopped_with_their_outcomes_stored() {
    let (machine, puppet) = (Machine::new(), Puppet::default());
    let fleet = machine.fleet(puppet.clone());
    let run = soon(fleet.start("hold")).await;
    puppet.until_asked(1).await;
    soon(fleet.shutdown(Duration::from_millis(1))).await;

    let stored = soon(machine.fleet(puppet).show(run.job())).await.outcome.unwrap();
    assert_eq!((stored.status, stored.conversation.as_deref()), (Status::Stopped, Some("talk-1")));
    assert_eq!(soon(run.outcome()).await, stored);
}

#[tokio::test]
async fn a_batch_that_was_shut_down_continues() {
    let (machine, puppet) = (Machine::new(), Puppet::default());
    let batch = || Batch::new(["first", "hold", "last"]).at_once(1).ordered(true);
    let fleet = machine.fleet(puppet.clone());
    let mut cut_short = soon(fleet.batch(batch())).await;
    puppet.until_asked(2).await;
    soon(fleet.shutdown(Duration::ZERO)).await;
    assert_eq!(statuses(&mut cut_short).await, [(Status::Ok, false), (Status::Stopped, false)]);
    assert_eq!(cut_short.halt(), Some(Halt::Stopped));

    puppet.release("hold");
    let mut continued = soon(machine.fleet(puppet).batch(batch())).await;
    assert_eq!(statuses(&mut continued).await, [true, false, false].map(|it| (Status::Ok, it)));
}

#[tokio::test]
async fn a_lease_has_the_grace_to_end_and_is_then_counted_as_dropped() {
    let machine = Machine::new();
    let usage = Some(Usage { input: 7, ..Usage::default() });
    let fleet = machine.fleet(Account::for_leases().slots(1));
    let lease = soon(fleet.lease("")).await;
    let meanwhile = async {
        assert!(matches!(fleet.lease("").await, Err(Error::Closed)));
        soon(lease.succeeded(usage)).await;
    };
    tokio::join!(biased; soon(fleet.clone().shutdown(HOUR)), meanwhile);

    let fleet = machine.fleet(Account::for_leases().slots(1));
    let lease = soon(fleet.try_lease("")).await;
    soon(fleet.shutdown(Duration::ZERO)).await;
    assert!(matches!(lease.succeeded(usage).await, Err(Error::Closed)));
    assert_eq!(total_usage(&machine.fleet(Account::for_leases())).await, (2, usage));
}
