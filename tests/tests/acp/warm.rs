//! When a process is shared, kept and replaced.

use fleet_core::{Access, FailureKind, adapter::Progress};
use fleet_vendors::Observer;
use futures_util::future::join_all;
use tokio::sync::oneshot;

use crate::{received, rig, starts};

#[tokio::test]
async fn jobs_that_run_no_command_share_one_process() {
    for vendor in ["gemini", "opencode", "copilot"] {
        let mut rig = rig(vendor);
        rig.sandbox.write("project/.git/HEAD", "");
        rig.template.deny = vec![rig.sandbox.path("state")];
        rig.adapter.models().await.unwrap();
        let job = async |n: usize| {
            let env = [("JOB".to_owned(), n.to_string())].into();
            let run = rig.ask_with(&format!("SAY job {n}"), |turn| turn.env = env).await;
            assert_eq!(run.answer(), format!("job {n}"));
        };
        join_all((0..8).map(job)).await;
        assert_eq!(starts(&rig).len(), 1, "{vendor}");
        assert_eq!(received(&rig, "session/close").len(), 9, "{vendor}");
    }
}

#[tokio::test]
async fn a_process_ends_with_the_job_that_ran_a_command() {
    let mut rig = rig("copilot");
    rig.template.access = Access::Full;
    for (script, started) in [("SAY hi", 1), ("WRITE a", 1), ("RUN true", 1), ("SAY hi", 2)] {
        rig.ask(script).await.answer();
        assert_eq!(starts(&rig).len(), started, "after {script}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_plain_agent_stays_warm_unless_a_command_leaves_something_running() {
    let mut rig = rig("acp");
    rig.template.access = Access::Full;
    let leave = "RUN sleep 600 >/dev/null 2>&1 &";
    for (script, started) in [("SAY hi", 1), ("RUN true", 1), (leave, 1), ("SAY hi", 2)] {
        rig.ask(script).await.answer();
        assert_eq!(starts(&rig).len(), started, "after {script}");
    }
    assert!(!rig.processes().iter().any(|line| line.contains("sleep")));
}

#[tokio::test]
async fn a_process_is_retired_by_its_sessions_or_its_folders() {
    let gemini = rig("gemini");
    for _ in 0..61 {
        gemini.ask("SAY hi").await.answer();
    }
    assert_eq!(starts(&gemini).len(), 2);

    let opencode = rig("opencode");
    for n in 0..9 {
        let cwd = opencode.sandbox.write(format!("project/{n}/file"), "").with_file_name("");
        opencode.ask_with("SAY hi", |turn| turn.cwd = cwd).await.answer();
    }
    assert_eq!(starts(&opencode).len(), 2);
}

#[tokio::test]
async fn a_stale_sign_in_gets_a_fresh_process_and_another_try() {
    let rig = rig("copilot");
    rig.ask("SAY first").await.answer();
    rig.sandbox.write("home/agent/login", "renewed");
    assert_eq!(rig.ask("SAY second").await.answer(), "second");
    assert_eq!(starts(&rig).len(), 2);

    rig.sandbox.write("home/agent/login", "none");
    let run = rig.ask("SAY third").await;
    assert!(run.failed(FailureKind::Auth).message.contains("copilot login"));
    assert_eq!(starts(&rig).len(), 3);
}

#[tokio::test]
async fn a_process_that_dies_costs_only_its_own_jobs() {
    let rig = rig("gemini");
    let (waiting, crashing) = tokio::join!(rig.ask("WRITE a\nSLEEP 600"), async {
        let prompted = || !received(&rig, "session/prompt").is_empty();
        fleet_tests::eventually_async("the first job has begun", prompted).await;
        rig.ask("FAIL crash").await
    },);
    waiting.failed(FailureKind::Crash);
    crashing.failed(FailureKind::Crash);
    assert_eq!(rig.ask("SAY again").await.answer(), "again");
}

#[tokio::test]
async fn stopping_one_job_leaves_its_neighbour_running() {
    let rig = rig("gemini");
    let stopped = async {
        let both_begun = || received(&rig, "session/prompt").len() == 2;
        let run = rig.watch(&rig.turn("SLEEP 600"), |_| {}, both_begun).await;
        rig.sandbox.write("over", "");
        run
    };
    let (stopped, neighbour) = tokio::join!(stopped, rig.ask("AWAIT $ROOT/over\nSAY still here"));
    stopped.failed(FailureKind::Stopped);
    assert_eq!(neighbour.answer(), "still here");
    assert_eq!((starts(&rig).len(), received(&rig, "session/cancel").len()), (1, 1));
}

/// Takes no progress after the first thought, until it is released.
struct Unread {
    stalled: Option<oneshot::Sender<()>>,
    release: oneshot::Receiver<()>,
    thoughts: String,
}

impl Observer for Unread {
    async fn observe(&mut self, progress: Progress) {
        let Progress::Thinking(thought) = progress else { return };
        self.thoughts.push_str(&thought);
        if let Some(stalled) = self.stalled.take() {
            stalled.send(()).unwrap();
            (&mut self.release).await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_job_that_is_not_read_holds_up_no_neighbour_and_loses_nothing() {
    let rig = rig("gemini");
    let thoughts: Vec<_> = (0..3000).map(|n| format!("<{n}>")).collect();
    let turn = rig.turn(&format!("THINK {}\nSAY at last", thoughts.join("\nTHINK ")));
    let (stalled, has_stalled) = oneshot::channel();
    let (release, released) = oneshot::channel();
    let mut unread = Unread { stalled: Some(stalled), release: released, thoughts: String::new() };
    let neighbour = async {
        has_stalled.await.unwrap();
        // Its answer is longer than any queue, so it cannot slip through before they fill.
        let run = rig.ask(&format!("{}SAY still here", "THINK hm\n".repeat(3000))).await;
        release.send(()).unwrap();
        run
    };
    let (late, neighbour) =
        tokio::join!(rig.supervisor.run(&*rig.adapter, &turn, &mut unread), neighbour);
    assert_eq!(neighbour.answer(), "still here");
    assert_eq!((late.failure, &*late.text), (None, "at last"));
    assert_eq!(unread.thoughts, thoughts.concat());
    assert_eq!(starts(&rig).len(), 1);
}
