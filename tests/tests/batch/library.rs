//! Batches as a program runs them.

use fleet::{Batch, BatchRun, Fleet, Halt, Job, Rerun};
use fleet_tests::{Sandbox, eventually_async};
use futures_util::FutureExt;

use crate::{FRAGILE, HELD};

fn fleet_in(sandbox: &Sandbox) -> Fleet {
    Fleet::builder().host(sandbox.host()).config().unwrap().build().unwrap()
}

fn batch(sandbox: &Sandbox, prompts: &[&str]) -> Batch {
    let jobs = prompts.iter().map(|prompt| Job::new(*prompt).cwd(sandbox.project()));
    Batch::new(jobs).ordered(true).retries(0)
}

/// The text of each outcome, and whether it was carried over.
async fn rest(run: &mut BatchRun) -> Vec<(String, bool)> {
    let mut outcomes = Vec::new();
    while let Some(outcome) = run.next().await.transpose().unwrap() {
        outcomes.push((outcome.text, outcome.carried_over));
    }
    outcomes
}

#[tokio::test]
async fn a_batch_is_finished_only_once_every_outcome_has_been_taken() {
    let sandbox = Sandbox::with_batch(1, &[]);
    let (fleet, prompts) = (fleet_in(&sandbox), ["SAY one", HELD]);
    let mut dropped = fleet.batch(batch(&sandbox, &prompts)).await.unwrap();
    assert_eq!(dropped.next().await.unwrap().unwrap().text, "one");
    drop(dropped);

    let mut continued = fleet.batch(batch(&sandbox, &prompts)).await.unwrap();
    assert_eq!((continued.info().carried_over, continued.info().continues.is_some()), (1, true));
    sandbox.write("project/go", "");
    assert_eq!(rest(&mut continued).await, [("one".into(), true), ("released".into(), false)]);
    let anew = fleet.batch(batch(&sandbox, &prompts)).await.unwrap();
    assert_eq!((anew.info().carried_over, anew.info().continues), (0, None));
}

#[tokio::test]
async fn an_ordered_batch_tells_its_progress_and_gives_what_it_has_when_stopped() {
    let sandbox = Sandbox::with_batch(2, &[]);
    let prompts = [HELD, "SAY two", "SLEEP 600", "SAY never"];
    let mut run = fleet_in(&sandbox).batch(batch(&sandbox, &prompts)).await.unwrap();
    let one_ended = || run.next().now_or_never().is_none() && run.ended() == 1;
    eventually_async("the second job has ended", one_ended).await;
    run.control().unwrap().stop();
    let texts: Vec<_> = rest(&mut run).await.into_iter().map(|(text, _)| text).collect();
    assert_eq!(
        (texts, run.halt()),
        (["", "two", ""].map(String::from).into(), Some(Halt::Stopped))
    );
}

#[tokio::test]
async fn failures_count_against_repeating_only_the_same_jobs() {
    let sandbox = Sandbox::with_batch(1, &[]);
    let (fleet, jobs) = (fleet_in(&sandbox), |prompts| batch(&sandbox, prompts).name("nightly"));
    rest(&mut fleet.batch(jobs(&["SAY one", FRAGILE])).await.unwrap()).await;
    assert_eq!(fleet.failures_last_time(&jobs(&["SAY one", FRAGILE])).await.unwrap(), 1);
    assert_eq!(fleet.failures_last_time(&jobs(&["SAY other"])).await.unwrap(), 0);

    sandbox.write("project/mended", "mended");
    let retry = jobs(&["SAY one", FRAGILE]).rerun(Rerun::RetryFailed);
    let outcomes = rest(&mut fleet.batch(retry).await.unwrap()).await;
    assert_eq!(outcomes, [("one".into(), true), ("mended".into(), false)]);
}
