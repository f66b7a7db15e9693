//! Headroom for work that the caller runs itself.

use std::time::Duration;

use fleet::{
    Access, Account, Billing, Error, Event, FailureKind, Fleet, Freshness, Job, Lease, Options,
    Request, Usage, UsageGroup,
};
use serde_json::json;

use crate::support::*;

async fn running(fleet: &Fleet) -> usize {
    soon(fleet.quotas(&[], Freshness::Stored)).await[0].running
}

fn two_alike(machine: &Machine, account: impl Fn() -> Account) -> Fleet {
    machine.builder().account("a", account()).account("b", account()).build().unwrap()
}

/// How many of forty leases in a row go to the account `a`.
async fn share_of_a(fleet: &Fleet, job: Job, end: impl AsyncFn(Lease)) -> usize {
    let mut share = 0;
    for _ in 0..40 {
        let lease = soon(fleet.lease(job.clone())).await;
        share += usize::from(lease.account() == "a");
        end(lease).await;
    }
    share
}

async fn succeed(lease: Lease) {
    soon(lease.succeeded(None)).await;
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

#[tokio::test]
async fn equal_accounts_take_turns() {
    let accounts: [fn() -> Account; 4] = [
        Account::for_leases,
        || Account::for_leases().billing(Billing::Metered),
        || Puppet::default().into(),
        || Puppet::reading(window(10.0, START + HOUR)).into(),
    ];
    let report = async |lease: Lease| {
        soon(lease.report(window(10.0, START + HOUR))).await;
        succeed(lease).await;
    };
    for (number, account) in accounts.into_iter().enumerate() {
        let machines = [(); 3].map(|()| Machine::new());
        let [one, two, three] = machines.each_ref().map(|machine| two_alike(machine, account));
        let shares = [
            share_of_a(&one, Job::default(), succeed).await,
            share_of_a(&two, Job::default(), async |lease| drop(lease)).await,
            share_of_a(&three, Job::default(), report).await,
        ];
        assert_eq!(shares, [20; 3], "account {number}");
    }
}

#[tokio::test]
async fn a_preference_is_kept_and_an_account_that_was_idle_does_not_catch_up() {
    let machine = Machine::new();
    let fleet = two_alike(&machine, Account::for_leases);
    assert_eq!(share_of_a(&fleet, Job::default().prefer(["b", "a"]), succeed).await, 0);

    let take_time = async |lease| {
        machine.set_clock(machine.now() + Duration::from_secs(1));
        succeed(lease).await;
    };
    machine.set_clock(START + HOUR);
    assert_eq!(share_of_a(&fleet, Job::default(), take_time).await, 20);
}

#[tokio::test]
async fn no_job_goes_to_an_account_for_leases_or_is_kept_off_a_metered_one_by_it() {
    let (machine, kept_apart) = (Machine::new(), Puppet::default());
    let fleet = machine
        .builder()
        .account("bare", Account::for_leases())
        .account("apart", Account::new(kept_apart.clone()).leases_only())
        .account("main", Account::new(Puppet::default()).billing(Billing::Metered))
        .build()
        .unwrap();
    assert_eq!(soon(fleet.run("task")).await.account.as_deref(), Some("main"));
    for name in ["bare", "apart"] {
        let job = Job::new("task").prefer([name]);
        let refusal = fleet.run(job.clone()).await.unwrap_err().to_string();
        assert!(refusal.contains(&format!("{name}: it is only for leases")), "{refusal}");
        assert_eq!(soon(fleet.lease(job)).await.account(), name);
    }
    assert!(kept_apart.prompts().is_empty());
}

#[tokio::test]
async fn try_lease_waits_for_no_slot_reading_or_reset() {
    let (machine, puppet) = (Machine::new(), Puppet::reading(window(0.0, START + 5 * HOUR)));
    puppet.strings().probes_hang = true;
    let fleet = machine.fleet(Account::new(puppet.clone()).slots(1));
    let refusal = async || {
        let error = fleet.try_lease(Request::new("").wait(5 * HOUR)).await.unwrap_err();
        error.not_now().map(|failure| (failure.kind, failure.retry_at)).unwrap()
    };
    assert_eq!(refusal().await.0, FailureKind::Throttle);
    puppet.strings().probes_hang = false;
    obstacle(&fleet).await;

    let lease = soon(fleet.try_lease("")).await;
    assert_eq!(refusal().await, (FailureKind::Throttle, None));
    soon(lease.failed(FailureKind::Quota.because("limit reached").until(START + HOUR))).await;
    assert_eq!(refusal().await, (FailureKind::Quota, Some(START + HOUR)));
    assert_eq!(running(&fleet).await, 0);
}

#[tokio::test]
async fn a_job_and_a_lease_are_told_alike_to_come_back_and_that_they_wait() {
    let machine = Machine::new();
    let fleet = machine.fleet(Puppet::default());
    let limit = FailureKind::Quota.because("limit reached").until(START + HOUR);
    soon(soon(fleet.lease("")).await.failed(limit)).await;
    let outcome = soon(fleet.run("task")).await;
    let not_now = outcome.not_now().unwrap();
    assert_eq!(not_now.retry_at, Some(START + HOUR));
    assert_eq!(fleet.lease("").await.unwrap_err().not_now(), Some(not_now));

    let (patient, waiting) = (Request::new("task").wait(HOUR), Event::Waiting(not_now.clone()));
    let mut run = soon(fleet.start(patient.clone())).await;
    assert_eq!(run.next().await.unwrap().unwrap(), waiting);
    let mut events = Vec::new();
    let on_event = |event| {
        events.push(event);
        machine.set_clock(START + HOUR);
    };
    succeed(soon(fleet.lease_with(patient, on_event)).await).await;
    assert_eq!(events, [waiting]);
    assert_eq!(soon(run.outcome()).await.not_now(), None);
}

#[tokio::test]
async fn a_bad_login_is_not_a_matter_of_time() {
    let machine = Machine::new();
    let fleet = machine.fleet(Puppet::default());
    soon(soon(fleet.lease("")).await.failed(FailureKind::Auth.because("log in"))).await;
    let error = fleet.lease("").await.unwrap_err();
    assert!(matches!(error, Error::Unavailable(_)) && error.not_now().is_none(), "{error:?}");
    assert_eq!(soon(fleet.run("task")).await.not_now(), None);
}

#[tokio::test]
async fn usage_counts_in_reports_and_allowances_until_it_is_pruned() {
    let machine = Machine::new();
    machine.sandbox.config(
        r#"
        [accounts.api]
        leases_only = true
        billing = "metered"
        model = "large"
        allowance = { tokens = 2000, per = "day" }
        [prices.large]
        input = 1000
        output = 2000
        "#,
    );
    let fleet = machine.builder().config().unwrap().build().unwrap();
    let usage = Usage { input: 750, output: 250, ..Usage::default() };
    for now in [START, START + HOUR] {
        machine.set_clock(now);
        soon(soon(fleet.lease("")).await.succeeded(Some(usage))).await;
    }
    let spent = async || fleet.lease("").await.unwrap_err().not_now().unwrap().kind;
    assert_eq!(spent().await, FailureKind::Quota);
    let row = &machine.sandbox.fleet(&["usage", "--by=account,model", "--json"]).ok().json()[0];
    let counted = ["account", "model", "attempts", "usage", "billed_usd"].map(|key| &row[key]);
    assert_eq!(json!(counted), json!(["api", "large", 2, usage + usage, 2.5]));

    soon(fleet.prune(HOUR)).await;
    let rows = soon(fleet.usage(&[UsageGroup::Account], None)).await;
    assert_eq!((rows[0].attempts, rows[0].usage), (1, Some(usage)));
    assert_eq!(spent().await, FailureKind::Quota);
}
