//! A wall clock that jumps, as after a laptop's sleep or a correction.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering},
    mpsc,
};

use fleet::{Batch, BatchRun, Fleet, Job, Outcome};
use fleet_tests::{Sandbox, eventually_async};
use futures_util::FutureExt;
use jiff::{SignedDuration, Timestamp};

/// A batch of one job, on a machine whose clock can be set.
struct Machine {
    sandbox: Sandbox,
    hours_ahead: Arc<AtomicI64>,
    run: BatchRun,
    notes: mpsc::Receiver<String>,
}

impl Machine {
    async fn start(sandbox: Sandbox, prompt: &str) -> Self {
        let (mut host, hours_ahead) = (sandbox.host(), Arc::new(AtomicI64::new(0)));
        let hours = hours_ahead.clone();
        host.clock = Arc::new(move || {
            Timestamp::now() + SignedDuration::from_hours(hours.load(Ordering::Relaxed))
        });
        let fleet = Fleet::builder().host(host).config().unwrap().build().unwrap();
        let (tell, notes) = mpsc::channel();
        let batch = Batch::new([Job::new(prompt).cwd(sandbox.project())]).retries(50);
        let batch = batch.on_note(move |note| drop(tell.send(note.to_owned())));
        Self { run: fleet.batch(batch).await.unwrap(), sandbox, hours_ahead, notes }
    }

    fn jump(&self, hours: i64) {
        self.hours_ahead.fetch_add(hours, Ordering::Relaxed);
    }

    async fn until_it_notes(&mut self, text: &str) {
        eventually_async(&format!("fleet notes {text:?}"), || {
            assert!(self.run.next().now_or_never().is_none(), "the job has ended");
            self.notes.try_iter().any(|note| note.contains(text))
        })
        .await;
    }

    async fn outcome(&mut self) -> Outcome {
        let mut next = None;
        eventually_async("the job ends", || {
            next = self.run.next().now_or_never();
            next.is_some()
        })
        .await;
        next.flatten().unwrap().unwrap()
    }
}

#[tokio::test]
async fn a_reset_that_passes_during_sleep_is_noticed_on_waking() {
    // The second sleep is longer than the batch would have waited.
    for hours in [4, 40] {
        let sandbox = Sandbox::with_batch(1, &[]);
        let limit = sandbox.write("home/a.limit", "resets in 3h");
        let mut machine = Machine::start(sandbox, "SAY awake").await;
        machine.until_it_notes("waiting").await;
        std::fs::remove_file(limit).unwrap();
        machine.jump(hours);
        assert_eq!(machine.outcome().await.text, "awake");
        assert_eq!(machine.sandbox.agent_runs().len(), 2);
    }
}

#[tokio::test]
async fn a_jump_is_no_part_of_a_jobs_running_time() {
    for hours in [48, -48] {
        let mut machine = Machine::start(Sandbox::with_batch(1, &[]), "AWAIT go\nSAY done").await;
        eventually_async("the job starts", || !machine.sandbox.agent_runs().is_empty()).await;
        machine.jump(hours);
        machine.sandbox.write("project/go", "");
        let outcome = machine.outcome().await;
        assert!(outcome.is_ok() && outcome.attempts.len() == 1, "{outcome:?}");
        assert!(outcome.duration_ms < 3_600_000, "{outcome:?}");
    }
}

#[tokio::test]
async fn a_clock_that_is_set_back_stretches_no_pause() {
    let mut crashing = Machine::start(Sandbox::with_batch(1, &[]), "READ mended").await;
    crashing.until_it_notes("crash").await;
    crashing.jump(-48);
    crashing.sandbox.write("project/mended", "mended");
    assert_eq!(crashing.outcome().await.text, "mended");

    let sandbox = Sandbox::with_batch(1, &[]);
    let limit = sandbox.write("home/a.limit", "resets in 3h");
    let mut limited = Machine::start(sandbox, "SAY room").await;
    limited.until_it_notes("waiting").await;
    std::fs::remove_file(limit).unwrap();
    limited.jump(-48);
    assert_eq!(limited.outcome().await.text, "room");
}
