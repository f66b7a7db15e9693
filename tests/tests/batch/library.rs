//! Batches as a program runs them.

use fleet::{
    Access, Batch, BatchRun, Error, Event, Fleet, Halt, Hint, Job, JobFile, Request, Rerun,
};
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
    assert_eq!(
        fleet.would_repeat(&jobs(&["SAY one", FRAGILE])).await.unwrap().unwrap().failures,
        1
    );
    assert_eq!(fleet.would_repeat(&jobs(&["SAY other"])).await.unwrap(), None);

    sandbox.write("project/mended", "mended");
    let retry = jobs(&["SAY one", FRAGILE]).rerun(Rerun::RetryFailed);
    let outcomes = rest(&mut fleet.batch(retry).await.unwrap()).await;
    assert_eq!(outcomes, [("one".into(), true), ("mended".into(), false)]);
}

#[tokio::test]
async fn a_batch_gives_each_jobs_events_before_its_outcome() {
    let sandbox = Sandbox::with_batch(2, &[]);
    let (tell, events) = std::sync::mpsc::channel();
    let jobs = ["one", "two"].map(|id| Job::new(format!("SAY {id}")).id(id).cwd(sandbox.project()));
    let batch = Batch::new(jobs).on_event(move |event| tell.send(event.clone()).unwrap());
    let mut run = fleet_in(&sandbox).batch(batch).await.unwrap();
    let mut seen = Vec::new();
    for _ in 0..2 {
        let outcome = run.next().await.unwrap().unwrap();
        seen.extend(events.try_iter());
        let own =
            Vec::from_iter(seen.iter().filter(|it| it.job == outcome.job && it.id == outcome.id));
        assert!(matches!(own[0].event, Event::Started { .. }));
        let said = own.iter().filter_map(|it| match &it.event {
            Event::Text { text } => Some(text.as_str()),
            _ => None,
        });
        assert_eq!(Some(said.collect::<String>().trim()), outcome.id.as_deref());
    }
}

#[tokio::test]
async fn system_text_names_no_file() {
    let sandbox = Sandbox::with_batch(1, &[]);
    let text = format!("@{}", sandbox.write("home/private.txt", "hidden").display());
    let job = Job::new("SAY hi").cwd(sandbox.project()).system("Be brief").system_text(&text);
    assert!(fleet_in(&sandbox).run(job).await.unwrap().is_ok());
    let prompt = format!("<instructions>\nBe brief\n\n{text}\n</instructions>\n\nSAY hi");
    assert_eq!(sandbox.agent_runs()[0]["prompt"], prompt);
}

#[tokio::test]
async fn errors_can_be_told_apart_and_name_no_flag() {
    let sandbox = Sandbox::with_batch(1, &[]);
    let fleet = fleet_in(&sandbox);
    let job = |prompt| Job::new(prompt).cwd(sandbox.project());
    let held = fleet.start(job(HELD)).await.unwrap();
    let busy = fleet.resume(held.job(), "").await.unwrap_err();
    assert!(matches!(busy, Error::Busy(_)));
    assert_eq!(busy.hint(), Some(&Hint::WaitFor(held.job().to_owned())));
    let missing = fleet.show("zzzzzzz").await.unwrap_err();
    assert!(matches!(missing, Error::NotFound(_)));
    let request = Request::new(job("hi").access(Access::Full)).within(job("").options);
    let refused = fleet.run(request).await.unwrap_err();
    assert!(matches!(refused, Error::NotPermitted(_)));

    // More jobs than ids have first characters.
    let _queued = fleet.batch(batch(&sandbox, &["hi"; 33])).await.unwrap();
    let mut ids =
        Vec::from_iter(fleet.jobs(Default::default()).await.unwrap().into_iter().map(|it| it.job));
    ids.sort();
    let shared = ids.windows(2).find(|pair| pair[0][..1] == pair[1][..1]).unwrap();
    assert!(matches!(fleet.show(&shared[0][..1]).await, Err(Error::Ambiguous(_))));

    let unread = JobFile::default().open(sandbox.path("absent.csv")).err().unwrap();
    let source = std::error::Error::source(&unread).unwrap().downcast_ref::<std::io::Error>();
    assert_eq!(source.unwrap().kind(), std::io::ErrorKind::NotFound);
    sandbox.config("[defaults]\nacess = 'read'");
    assert!(matches!(Fleet::builder().host(sandbox.host()).config(), Err(Error::Config(_))));
    for message in [busy, missing, refused].map(|error| error.to_string()) {
        assert!(!message.contains("--") && !message.contains("`fleet "), "{message}");
    }
}
