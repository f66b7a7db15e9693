//! Adapters from outside the crate, and fleets that are put together in code.

use std::time::Duration;

use fleet::{
    Access, Account, Error, Failure, FailureKind, Freshness, Job, Quota, QuotaState, Request,
    Status, Usage,
    adapter::{Adapter, Answer, Capabilities, Progress, Reporter, Turn, async_trait},
    vendors::Command,
};
use fleet_tests::{eventually_async, is_alive};

use crate::support::*;

struct Panicky;

#[async_trait]
impl Adapter for Panicky {
    fn vendor(&self) -> &str {
        "panicky"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { quota_interval: Some(PROBE_INTERVAL), ..Capabilities::default() }
    }

    async fn run(&self, _: &Turn, _: &Reporter) -> Result<Answer, Failure> {
        panic!("in a turn")
    }

    async fn quota(&self) -> Result<Quota, Failure> {
        panic!("in a probe")
    }
}

#[tokio::test]
async fn an_outside_adapter_runs_and_resumes() {
    let (machine, puppet) = (Machine::new(), Puppet::default());
    let fleet = machine.fleet(puppet.clone());
    let first = soon(fleet.run(Job::new("one").model("large"))).await;
    let second = soon(fleet.resume(&first.job, "two")).await;
    assert_eq!((&*first.text, &*second.text), ("one", "two"));
    let turn = puppet.strings().turns.remove(1);
    assert_eq!((&*turn.resume.unwrap().id, turn.model.as_deref()), ("talk-1", Some("large")));
}

#[tokio::test]
async fn a_panic_is_one_jobs_crash_and_frees_its_slot() {
    let machine = Machine::new();
    let fleet = machine.fleet(Account::new(Panicky).slots(1));
    for _ in 0..2 {
        let outcome = soon(fleet.run(Request::new("task").retries(0))).await;
        assert_eq!(errors(&outcome), [Some(FailureKind::Crash)]);
    }
    assert_eq!(soon(fleet.quotas(&[], Freshness::Now)).await[0].state, QuotaState::Unknown);
}

#[tokio::test]
async fn the_last_rows_of_the_failure_table_end_the_job() {
    use FailureKind::{Budget, Guard, Protocol, Schema};
    for kind in [Guard, Schema, Budget, Protocol] {
        let machine = Machine::new();
        let fleet = machine.fleet(Puppet::default().fails(kind.because("no")));
        let retries = u32::from(kind != Protocol);
        let outcome = soon(fleet.run(Request::new("task").retries(retries))).await;
        assert_eq!((outcome.status, errors(&outcome)), (Status::Failed, vec![Some(kind)]));
    }
}

#[tokio::test]
async fn a_dropped_future_leaves_nothing_running_and_frees_its_slot() {
    let machine = Machine::new();
    let script = "read -r word; [ $word = quick ] && exit; sleep 600 & echo $$ $! > pids; wait";
    let profile =
        machine.sandbox.profile(|s| s.command = ["sh", "-c", script].map(Into::into).into());
    let fleet = machine.fleet(Account::new(Command::new(profile)).slots(1));
    let pids = || -> Vec<u32> {
        machine.sandbox.read("project/pids").split_whitespace().flat_map(str::parse).collect()
    };
    tokio::select! {
        outcome = fleet.run("slow") => panic!("it ended: {outcome:?}"),
        () = eventually_async("the job is at work", || pids().len() == 2) => {}
    }
    eventually_async("its processes are dead", || !pids().into_iter().any(is_alive)).await;
    assert!(soon(fleet.run("quick")).await.is_ok());
}

#[tokio::test]
async fn what_the_program_sets_outranks_the_config() {
    let machine = Machine::new();
    machine.sandbox.config("[defaults]\naccess = \"full\"\nmodel = \"large\"");
    let builder = machine.builder().defaults(Job::default().access(Access::Read).options);
    let fleet = builder.config().unwrap().account("main", Puppet::default()).build().unwrap();
    let outcome = soon(fleet.run("task")).await;
    assert_eq!((outcome.access, outcome.model.as_deref()), (Access::Read, Some("large")));
}

#[test]
fn a_bad_account_is_refused() {
    let (machine, puppet) = (Machine::new(), Puppet::default);
    for builder in [
        machine.builder().account("same", puppet()).account("same", puppet()),
        machine.builder().account("main", Account::new(puppet()).ceiling(0.9)),
        machine.builder().account("main", Account::new(puppet()).ceiling(f64::NAN)),
    ] {
        assert!(matches!(builder.build(), Err(Error::Input(_))));
    }
}

#[tokio::test]
async fn a_job_that_met_its_own_limit_before_any_tool_goes_on_in_its_conversation() {
    let (job, tokens) = (|| Job::new("hold on"), fleet::Budget::Tokens);
    let spending = Progress::Usage(Usage { input: 7, ..Usage::default() });
    let thinking = Progress::Thinking("so".into());
    for (job, opening, kind) in [
        (job().budget(tokens(5)), spending, FailureKind::Budget),
        (job().timeout(Duration::from_millis(50)), thinking, FailureKind::Timeout),
    ] {
        let (machine, puppet) = (Machine::new(), Puppet::default());
        puppet.strings().opening = Some(opening);
        let fleet = machine.fleet(puppet.clone());
        let cut_short = soon(fleet.run(job)).await;
        assert_eq!(errors(&cut_short), [Some(kind)]);

        puppet.release("hold on");
        let more = Job::default().budget(tokens(100)).timeout(HOUR);
        assert!(soon(fleet.resume(&cut_short.job, more)).await.is_ok());
        let resumed = puppet.strings().turns.remove(1).resume.map(|talk| talk.id);
        assert_eq!(resumed.as_deref(), Some("talk-1"), "after {kind}");
    }
}

#[tokio::test]
async fn an_extreme_option_is_refused_or_else_can_be_read_back() {
    use fleet::Budget::{Tokens, Usd};
    let machine = Machine::new();
    let fleet = machine.fleet(Puppet::default());
    for budget in [Tokens(0), Usd(0.0), Usd(-1.0), Usd(f64::NAN), Usd(f64::INFINITY)] {
        let refusal = fleet.run(Job::new("hi").budget(budget)).await;
        assert!(matches!(refusal, Err(Error::Input(why)) if why.contains("is not a budget")));
    }
    for timeout in [Duration::MAX, Duration::new(59, 999_999_999)] {
        let job = Job::new("hi").timeout(timeout).budget(Tokens(u64::MAX)).priority(i32::MIN);
        let outcome = soon(fleet.run(job)).await;
        assert!(soon(fleet.show(&outcome.job)).await.outcome.unwrap().is_ok());
    }
}
