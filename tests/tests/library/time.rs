//! Resets, holds and waits, on a clock that jumps.

use std::{num::NonZeroU32, time::Duration};

use fleet::{Account, Batch, Failure, FailureKind, FailureKind::Quota, Job, Request, Status};
use fleet_tests::eventually_async;
use jiff::Timestamp;

use crate::support::*;

fn limit(until: Timestamp) -> Failure {
    Quota.because("limit reached").until(until)
}

fn patient(prompt: &str) -> Request {
    Request::new(prompt).wait(6 * HOUR)
}

#[tokio::test]
async fn a_parked_job_resumes_its_conversation_even_after_a_sleep_past_its_wait() {
    let (machine, puppet) = (Machine::new(), Puppet::default().fails(limit(START + 3 * HOUR)));
    let fleet = machine.fleet(puppet.clone());
    let mut run = fleet.start(patient("task")).await.unwrap();
    assert!(parked(&mut run).await.contains("until 04:00"));
    machine.set_clock(START + 12 * HOUR);
    let outcome = soon(run.outcome()).await;
    assert_eq!(errors(&outcome), [Some(Quota), None]);
    assert_eq!(outcome.conversation.unwrap(), "talk-1");
    assert!(puppet.strings().turns[1].interrupted);
}

#[tokio::test]
async fn a_restart_before_the_reset_goes_on_waiting_and_then_resumes() {
    let (machine, puppet) = (Machine::new(), Puppet::default().fails(limit(START + 3 * HOUR)));
    let fleet = machine.fleet(puppet.clone());
    let mut run = fleet.start(patient("task")).await.unwrap();
    parked(&mut run).await;
    fleet.close().await;

    machine.set_clock(START + HOUR);
    let fleet = machine.fleet(puppet.clone());
    let mut run = fleet.start(Request::resume(run.job(), "").wait(6 * HOUR)).await.unwrap();
    parked(&mut run).await;
    assert_eq!(puppet.prompts().len(), 1);
    machine.set_clock(START + 3 * HOUR);
    assert_eq!(soon(run.outcome()).await.conversation.unwrap(), "talk-1");
}

#[tokio::test]
async fn a_reset_beyond_the_wait_is_not_waited_for() {
    let machine = Machine::new();
    let fleet = machine.fleet(Puppet::default().fails(limit(START + 7 * HOUR)));
    let outcome = soon(fleet.run(patient("task"))).await;
    assert_eq!(outcome.status, Status::Waiting);
    assert_eq!(outcome.error.unwrap().retry_at, Some(START + 7 * HOUR));
}

#[tokio::test]
async fn after_a_reset_one_job_goes_first() {
    let (machine, puppet) = (Machine::new(), Puppet::default().fails(limit(START + HOUR)));
    let fleet = machine.fleet(puppet.clone());
    soon(fleet.run("spends it")).await;
    let runs = start_all(&fleet, ["hold first", "second", "third"].map(patient)).await;
    machine.set_clock(START + HOUR);
    puppet.until_asked(2).await;
    assert!(obstacle(&fleet).await.contains("one job goes first"));
    assert_eq!(puppet.prompts(), ["spends it", "hold first"]);
    puppet.release("hold first");
    all_succeed(runs).await;
}

#[tokio::test]
async fn a_stated_reset_that_proves_early_is_waited_for_again() {
    let machine = Machine::new();
    let puppet = Puppet::reading(window(100.0, START + HOUR));
    let fleet = machine.fleet(puppet.clone());
    let mut run = fleet.start(patient("task")).await.unwrap();
    assert!(parked(&mut run).await.contains("until 02:00"));
    puppet.reads(window(100.0, START + 2 * HOUR));
    machine.set_clock(START + HOUR);
    // One job may be sent to find out, and this vendor would answer it.
    let puppet = puppet.fails(limit(START + 2 * HOUR));
    assert!(parked(&mut run).await.contains("until 03:00"));
    puppet.strings().failures.clear();
    puppet.reads(window(0.0, START + 7 * HOUR));
    machine.set_clock(START + 2 * HOUR);
    assert!(soon(run.outcome()).await.is_ok());
}

#[tokio::test]
async fn a_hold_lifts_early_once_a_reading_drops_and_not_before() {
    let machine = Machine::new();
    let puppet = Puppet::reading(window(80.0, START + 4 * HOUR)).fails(limit(START + 4 * HOUR));
    let fleet = machine.fleet(puppet.clone());
    let mut run = fleet.start(patient("task")).await.unwrap();
    parked(&mut run).await;
    machine.set_clock(START + PROBE_INTERVAL);
    eventually_async("it is probed during the hold", || puppet.strings().probes == 2).await;
    assert_eq!(soon(fleet.route("")).await.account, None);
    puppet.reads(window(0.0, START + 5 * HOUR));
    machine.set_clock(START + 2 * PROBE_INTERVAL);
    assert!(soon(run.outcome()).await.is_ok());
}

#[tokio::test]
async fn a_parked_job_notices_that_another_account_was_mended() {
    let machine = Machine::new();
    let signed_out = Puppet::default().fails(FailureKind::Auth.because("log in"));
    let spent = Puppet::reading(window(100.0, START + 4 * HOUR));
    let fleet =
        machine.builder().account("out", signed_out).account("spent", spent).build().unwrap();
    let mut run = fleet.start(patient("task")).await.unwrap();
    parked(&mut run).await;
    machine.set_clock(START + Duration::from_mins(1));
    assert_eq!(soon(run.outcome()).await.account.unwrap(), "out");
}

#[tokio::test]
async fn a_clock_that_is_set_back_stretches_no_short_wait() {
    let machine = Machine::new();
    let puppet = Puppet::default().fails(FailureKind::Throttle.because("slow down"));
    let fleet = machine.fleet(Account::new(puppet).starts_per_minute(NonZeroU32::MIN));
    let mut run = fleet.start("task").await.unwrap();
    while !matches!(run.next().await.unwrap().unwrap(), fleet::Event::Note { .. }) {}
    machine.set_clock(START - 24 * HOUR);
    assert_eq!(errors(&soon(run.outcome()).await), [Some(FailureKind::Throttle), None]);
}

#[tokio::test]
async fn a_sleep_is_not_running_time() {
    let (machine, puppet) = (Machine::new(), Puppet::default());
    let fleet = machine.fleet(puppet.clone());
    let run = fleet.start(Job::new("hold on").timeout(HOUR)).await.unwrap();
    puppet.until_asked(1).await;
    machine.set_clock(START + 8 * HOUR);
    soon(fleet.route("")).await;
    puppet.release("hold on");
    let outcome = soon(run.outcome()).await;
    assert!(outcome.is_ok() && outcome.duration_ms < HOUR.as_millis() as u64, "{outcome:?}");
}

#[tokio::test]
async fn a_simulation_shows_routing_a_failover_and_a_reset() {
    let machine = Machine::new();
    let fleet = machine.builder().simulate().unwrap().build().unwrap();
    let (notes, mut heard) = tokio::sync::mpsc::unbounded_channel();
    let jobs = include_str!("../../../examples/jobs.jsonl").lines();
    let batch = Batch::new(jobs).on_note(move |note| drop(notes.send(note.to_owned())));
    let mut batch = fleet.batch(batch).await.unwrap();
    let (mut story, mut accounts, mut now) = (String::new(), Vec::new(), START);
    loop {
        tokio::select! {
            outcome = soon(async { batch.next().await.transpose() }) => match outcome {
                Some(outcome) => accounts.extend(outcome.account.filter(|_| outcome.error.is_none())),
                None => break,
            },
            Some(note) = heard.recv() => {
                if note.starts_with("waiting") {
                    now += Duration::from_secs(10);
                    machine.set_clock(now);
                }
                story += &note;
            }
        }
    }
    assert_eq!(accounts.len(), 24);
    assert_eq!(std::collections::BTreeSet::from_iter(accounts).len(), 3);
    for part in ["failed (quota)", "no account has room until 01:00:04", "has room again"] {
        assert!(story.contains(part), "{story}");
    }
}

#[tokio::test]
async fn a_granted_timeout_caps_one_that_is_asked_for_or_inherited() {
    let machine = Machine::new();
    let fleet = machine.fleet(Puppet::default());
    let long = || Job::new("task").timeout(10 * HOUR);
    let first = soon(fleet.run(long())).await;
    for request in [Request::new(long()), Request::resume(&first.job, "more")] {
        let job = soon(fleet.run(request.within(Job::default().timeout(HOUR).options))).await.job;
        assert_eq!(soon(fleet.show(&job)).await.options.timeout, Some(HOUR));
    }
}
