//! Batches that are wanted by some time, and accounts that are kept for their owner's hours.

use std::{sync::Arc, time::Duration};

use fleet::{
    Account, Batch, BatchRun, By, Fleet, Outcome, Quota, Request, Reserve, Window,
    jiff::tz::TimeZone,
};
use fleet_tests::eventually_async;

use crate::support::*;

const MINUTE: Duration = Duration::from_mins(1);

/// The quota of `soon` expires in three hours, and that of `late` in six days.
fn two_accounts(machine: &Machine) -> (Fleet, Puppet, Puppet) {
    let [late, soon] = [144, 3].map(|hours| {
        let week = Window::new("week", 10.0).resetting(START + hours * HOUR).lasting(168 * HOUR);
        Puppet::reading(Quota::from_iter([week]))
    });
    let builder = machine.builder().account("late", Account::new(late.clone()).slots(1));
    let fleet = builder.account("soon", Account::new(soon.clone()).slots(1)).build().unwrap();
    (fleet, soon, late)
}

/// Has both accounts read, and a job timed on each.
async fn warm_up(fleet: &Fleet) {
    for name in ["soon", "late"] {
        soon(fleet.run(fleet::Job::new("warm up").prefer([name]))).await;
    }
}

async fn finish(run: &mut BatchRun) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    while let Some(outcome) = soon(async { run.next().await.transpose() }).await {
        outcomes.push(outcome);
    }
    outcomes
}

#[tokio::test]
async fn quota_that_would_expire_does_the_work() {
    let machine = Machine::new();
    let (fleet, ..) = two_accounts(&machine);
    let batch = Batch::new((0..24).map(|n| format!("job {n}"))).by(8 * HOUR);
    let plan = soon(fleet.plan(batch.clone())).await;
    let quickest = plan.quickest.unwrap();
    assert_eq!((&*plan.accounts[0].account, plan.accounts[0].now), ("soon", 24));
    assert_eq!((quickest.accounts[0].now, quickest.accounts[1].now), (12, 12));
    assert_eq!((plan.unused[0].percent, quickest.unused[0].percent), (66.0, 78.0));

    // Until a job has been timed, every slot is used.
    let mut run = soon(fleet.batch(batch)).await;
    let outcomes = finish(&mut run).await;
    let on_late = outcomes.iter().filter(|it| it.account.as_deref() == Some("late")).count();
    assert_eq!((outcomes.len(), on_late), (24, 1));
    let deadline = soon(fleet.report(&run.info().id)).await.deadline.unwrap();
    assert_eq!((deadline.at, deadline.missed), (START + 8 * HOUR, false));
}

#[tokio::test]
async fn a_job_that_drags_on_widens_the_batch_and_a_miss_is_reported() {
    let machine = Machine::new();
    let (fleet, first, second) = two_accounts(&machine);
    warm_up(&fleet).await;
    let route = soon(fleet.route_by("", 2 * HOUR, 3)).await;
    assert!(route.candidates[0].reason.starts_with("not needed"), "{route:?}");

    let notes = Arc::new(std::sync::Mutex::new(String::new()));
    let heard = notes.clone();
    let batch = Batch::new(["hold 1", "hold 2", "last"]).by(2 * HOUR);
    let mut run = soon(fleet.batch(batch.on_note(move |it| *heard.lock().unwrap() += it))).await;
    first.until_asked(2).await;
    let idle = soon(run.control().unwrap().idle_accounts()).await;
    assert!(idle.len() == 1 && idle["late"].starts_with("not needed"), "{idle:?}");
    assert_eq!(second.prompts(), ["warm up"]);

    machine.set_clock(START + 40 * MINUTE);
    second.until_asked(2).await;
    assert!(!soon(fleet.report(&run.info().id)).await.deadline.unwrap().missed);
    machine.set_clock(START + 3 * HOUR);
    first.release("hold 1");
    second.release("hold 2");
    assert!(finish(&mut run).await.iter().all(Outcome::is_ok));
    let deadline = soon(fleet.report(&run.info().id)).await.deadline.unwrap();
    assert_eq!((deadline.missed, deadline.late), (true, 3));
    let notes = notes.lock().unwrap();
    assert!(notes.contains("late is left idle") && notes.contains("was missed"), "{notes}");
}

#[tokio::test]
async fn a_continued_batch_keeps_its_instant_until_it_is_given_another() {
    let (machine, puppet) = (Machine::new(), Puppet::default());
    let fleet = machine.fleet(Account::new(puppet.clone()).slots(1));
    let batch = || Batch::new(["first", "hold"]);
    let runs = [
        (batch().by(2 * HOUR), Some(2)),
        (batch().by(2 * HOUR), Some(2)),
        (batch(), Some(2)),
        (batch().by(5 * HOUR), Some(8)),
        (batch().by(By::None), None),
    ];
    for (hour, (batch, due)) in (0..).zip(runs) {
        machine.set_clock(START + hour * HOUR);
        let mut run = soon(fleet.batch(batch)).await;
        puppet.until_asked(hour as usize + 2).await;
        run.abandon().await;
        assert_eq!(run.info().carried_over, usize::from(hour > 0));
        let deadline = soon(fleet.report(&run.info().id)).await.deadline;
        assert_eq!(deadline.map(|it| it.at), due.map(|hours: u32| START + hours * HOUR));
    }
}

#[tokio::test]
async fn a_reset_before_the_deadline_is_waited_for_beyond_the_usual_wait() {
    let (machine, puppet) = (Machine::new(), Puppet::reading(window(100.0, START + 7 * HOUR)));
    let fleet = machine.fleet(puppet.clone());
    let run = soon(fleet.batch(Batch::new(["task"]).by(9 * HOUR))).await;
    let control = run.control().unwrap();
    soon(async {
        while !control.idle_accounts().await?.values().any(|why| why.contains("full until")) {}
        Ok(())
    })
    .await;
    puppet.reads(window(0.0, START + 12 * HOUR));
    machine.set_clock(START + 7 * HOUR);
    eventually_async("the job has started", || puppet.prompts() == ["task"]).await;
}

#[tokio::test]
async fn a_job_waits_for_the_end_of_the_reserved_hours() {
    let (machine, puppet) = (Machine::new(), Puppet::reading(window(50.0, START + 4 * HOUR)));
    let reserve = Reserve::new(60.0, "02:00-03:00".parse().unwrap(), TimeZone::UTC).unwrap();
    let fleet = machine.fleet(Account::new(puppet.clone()).reserve(reserve));
    let mut run = fleet.start(Request::new("task").wait(6 * HOUR)).await.unwrap();
    let note = parked(&mut run).await;
    assert!(note.contains("keeps 60% of its 5h window for your own hours, until 03:00"), "{note}");
    machine.set_clock(START + 2 * HOUR);
    assert!(soon(run.outcome()).await.is_ok());
}
