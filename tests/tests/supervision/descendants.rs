use std::time::Duration;

use fleet_core::{FailureKind, adapter::Turn};
use fleet_process::{Output, Process};
use fleet_tests::{Sandbox, eventually, eventually_async};

use crate::support::*;

/// Ways to start a process that would outlive the agent. Each inherits the agent's pipes.
const ESCAPES: &[&str] = &[
    "",
    "env -i",
    #[cfg(target_os = "linux")]
    "setsid",
    #[cfg(target_os = "linux")]
    "setsid env -i",
];

/// A script that reads its prompt, leaves an orphan that ignores SIGTERM, and does `next`.
fn leaving_orphan(escape: &str, next: &str) -> String {
    let orphan = r#"trap "" TERM HUP; echo $$ > orphan; exec /bin/sleep 600"#;
    format!(
        "cat > /dev/null; ({escape} /bin/sh -c '{orphan}' &)
         until [ -s orphan ]; do sleep 0.01; done; echo $$ > agent; {next}"
    )
}

fn is_alive(sandbox: &Sandbox, name: &str) -> bool {
    fleet_tests::is_alive(sandbox.read(format!("project/{name}")).trim().parse().unwrap())
}

fn assert_all_die(sandbox: &Sandbox, escape: &str) {
    let all_dead = || !is_alive(sandbox, "agent") && !is_alive(sandbox, "orphan");
    eventually(&format!("the agent and its `{escape}` orphan are dead"), all_dead);
}

#[tokio::test]
async fn none_outlives_a_success_or_holds_it_up() {
    for escape in ESCAPES {
        let sandbox = Sandbox::default();
        let transcript = run(&sandbox, &leaving_orphan(escape, "echo done"), "").await;
        assert_eq!((transcript.failure, &*transcript.text), (None, "done"));
        assert_all_die(&sandbox, escape);
    }
}

#[tokio::test]
async fn none_outlives_a_stop_that_the_agent_ignores() {
    for escape in ESCAPES {
        let sandbox = Sandbox::default();
        let script = leaving_orphan(escape, "trap '' TERM; printf half; sleep 600");
        let turn = Turn::new("", sandbox.project());
        let transcript =
            PATIENT.run(&shell(&sandbox, &script), &turn, &mut CutShort::default()).await;
        assert_eq!(failure_kind(&transcript), Some(FailureKind::Timeout));
        assert_eq!(transcript.text, "half");
        assert_all_die(&sandbox, escape);
    }
}

#[tokio::test]
async fn none_outlives_a_dropped_future() {
    for escape in ESCAPES {
        let sandbox = Sandbox::default();
        let script = leaving_orphan(escape, "sleep 600");
        let started = || !sandbox.read("project/agent").is_empty();
        tokio::select! {
            transcript = run(&sandbox, &script, "") => panic!("it ended: {transcript:?}"),
            () = eventually_async("the agent has started", started) => {}
        }
        assert_all_die(&sandbox, escape);
    }
}

#[tokio::test]
async fn none_outlives_a_dropped_capture() {
    for escape in ESCAPES {
        let sandbox = Sandbox::default();
        let host = sandbox.host();
        let launch = launch(&sandbox, &leaving_orphan(escape, "sleep 600"));
        let started = || !sandbox.read("project/agent").is_empty();
        tokio::select! {
            captured = Process::capture(&host, &launch, LONG) => panic!("it ended: {captured:?}"),
            () = eventually_async("the agent has started", started) => {}
        }
        assert_all_die(&sandbox, escape);
    }
}

#[test]
fn none_outlives_its_runtime() {
    let sandbox = Sandbox::default();
    let script = leaving_orphan(ESCAPES.last().unwrap(), "echo ready; sleep 600");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let mut process = runtime.block_on(spawn(&sandbox, &script));
    process.close_stdin();
    assert!(matches!(runtime.block_on(process.next()), Output::Line(b"ready")));
    runtime.spawn(async move { process.exited().await });
    drop(runtime);
    assert_all_die(&sandbox, "last");
}

/// With the one blocking thread taken, only a search on the async thread could find the orphan.
#[cfg(target_os = "linux")]
#[test]
fn the_search_for_strays_is_kept_off_the_async_thread() {
    use std::sync::Arc;

    use fleet_process::{UntilKilled, kills_finished};

    let sandbox = Sandbox::default();
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.max_blocking_threads(1).enable_all().build().unwrap().block_on(async {
        let mut process = spawn(&sandbox, &leaving_orphan("setsid", "echo ready; sleep 600")).await;
        process.close_stdin();
        assert!(matches!(process.next().await, Output::Line(b"ready")));
        let (release, held) = std::sync::mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || held.recv());

        let lock = Arc::new(());
        drop((process, UntilKilled::new(lock.clone())));
        eventually("the agent is dead", || !is_alive(&sandbox, "agent"));
        assert!(is_alive(&sandbox, "orphan"));
        assert_eq!(Arc::strong_count(&lock), 2, "the lock is held while the orphan lives");

        drop(release);
        kills_finished().await;
        eventually("the lock is given up", || Arc::strong_count(&lock) == 1);
    });
    assert_all_die(&sandbox, "setsid");
}

#[tokio::test]
async fn a_program_that_lingers_after_its_result_is_killed() {
    let sandbox = Sandbox::default();
    let mut process = spawn(&sandbox, &leaving_orphan("", "echo result; sleep 600")).await;
    process.close_stdin();
    assert!(matches!(process.next().await, Output::Line(b"result")));
    assert!(is_alive(&sandbox, "orphan"));
    process.finish(Duration::from_millis(10)).await;
    assert_all_die(&sandbox, "");
}

#[tokio::test]
async fn a_terminated_program_can_clean_up() {
    let sandbox = Sandbox::default();
    let script = "trap 'echo tidy; exit 0' TERM; echo ready; while :; do sleep 0.01; done";
    let mut process = spawn(&sandbox, script).await;
    assert!(matches!(process.next().await, Output::Line(b"ready")));
    process.terminate();
    assert!(matches!(process.next().await, Output::Line(b"tidy")));
    assert!(process.exited().await.success());
}

#[tokio::test]
async fn the_end_of_one_job_spares_the_processes_of_another() {
    let (long, short) = (Sandbox::default(), Sandbox::default());
    let escape = ESCAPES.last().unwrap();
    let mut process = spawn(&long, &leaving_orphan(escape, "echo ready; sleep 600")).await;
    process.close_stdin();
    assert!(matches!(process.next().await, Output::Line(b"ready")));
    run(&short, &leaving_orphan(escape, "true"), "").await;
    assert_all_die(&short, escape);
    assert!(is_alive(&long, "agent") && is_alive(&long, "orphan"));
}
