//! Freezing, through the API.

use std::time::Duration;

use fleet_core::{
    FailureKind,
    adapter::{Launch, Turn},
};
use fleet_process::{
    Output, Process,
    suspension::{Instant, freeze},
};
use fleet_tests::{Sandbox, built, eventually, eventually_async, is_alive};
use fleet_vendors::{Command, Profile, Supervisor};
use futures_util::FutureExt;
use tokio::sync::Mutex;

use crate::{is_stopped, outlast};

/// Held by each test that freezes this process's children.
static ALONE: Mutex<()> = Mutex::const_new(());

/// A shell, a child in its group, and a stray with no environment in a session of its own.
///
/// It waits for a line first, as agents do, since it gets the mark that outlasts `env -i` just after it starts.
const TREE: &str = "read -r _; echo $$ > agent; sleep 600 & echo $! > child
    (setsid env -i /bin/sh -c 'echo $$ > stray; exec /bin/sleep 600' &)
    until [ -s stray ]; do sleep 0.01; done; echo ready; wait";
/// Answers when the file `go` appears.
const WAITS: &str = "echo $$ > agent; until [ -e go ]; do sleep 0.01; done; echo done";
const LIMIT: Duration = Duration::from_secs(2);

fn shell(sandbox: &Sandbox, script: &str) -> Profile {
    sandbox.profile(|settings| settings.command = ["sh", "-c", script].map(String::from).into())
}

fn launch(sandbox: &Sandbox, script: &str) -> Launch {
    shell(sandbox, script).launch("", &sandbox.project()).unwrap()
}

fn tree(sandbox: &Sandbox) -> [u32; 3] {
    let pid = |name| sandbox.read(format!("project/{name}")).trim().parse().unwrap();
    ["agent", "child", "stray"].map(pid)
}

/// Freezes [`WAITS`] for longer than [`LIMIT`], and then lets it answer.
async fn hold_up(sandbox: &Sandbox) {
    eventually_async("the agent has started", || !sandbox.read("project/agent").is_empty()).await;
    let _frozen = freeze();
    outlast(LIMIT).await;
    sandbox.write("project/go", "");
}

#[tokio::test]
async fn a_whole_tree_stops_until_the_last_freeze_ends() {
    let _alone = ALONE.lock().await;
    let sandbox = Sandbox::default();
    let mut process = Process::spawn(&sandbox.host(), &launch(&sandbox, TREE)).await.unwrap();
    process.send("\n");
    assert!(matches!(process.next().await, Output::Line(b"ready")));
    let tree = tree(&sandbox);

    let first = std::thread::spawn(freeze).join().unwrap();
    let second = freeze();
    let frozen_at = Instant::now();
    eventually("all are stopped", || tree.into_iter().all(is_stopped));
    drop(first);
    assert!(tree.into_iter().all(is_stopped));
    assert_eq!(frozen_at.elapsed(), Duration::ZERO);

    drop(second);
    eventually("all go on", || tree.into_iter().all(|pid| is_alive(pid) && !is_stopped(pid)));
    eventually("the clock goes on", || frozen_at.elapsed() > Duration::ZERO);
}

#[tokio::test]
async fn no_child_starts_while_frozen() {
    let _alone = ALONE.lock().await;
    let sandbox = Sandbox::default();
    let host = sandbox.host();
    let launch = launch(&sandbox, "echo started");
    let frozen = freeze();
    let mut spawning = Box::pin(Process::spawn(&host, &launch));
    assert!(spawning.as_mut().now_or_never().is_none());
    drop(frozen);
    assert!(matches!(spawning.await.unwrap().next().await, Output::Line(b"started")));
}

#[tokio::test]
async fn a_turn_is_not_charged_for_the_time_frozen() {
    let _alone = ALONE.lock().await;
    let sandbox = Sandbox::default();
    let agent = Command::new(shell(&sandbox, WAITS));
    let turn = Turn::new("", sandbox.project());
    let supervisor = Supervisor { timeout: LIMIT, ..Supervisor::default() };
    let mut progress = Vec::new();
    let (transcript, ()) =
        tokio::join!(supervisor.run(&agent, &turn, &mut progress), hold_up(&sandbox));
    assert_eq!((transcript.failure, &*transcript.text), (None, "done"));
    assert!(transcript.duration < LIMIT);
}

#[tokio::test]
async fn a_capture_is_not_charged_for_the_time_frozen() {
    let _alone = ALONE.lock().await;
    let sandbox = Sandbox::default();
    let host = sandbox.host();
    let launch = launch(&sandbox, WAITS);
    let (captured, ()) = tokio::join!(Process::capture(&host, &launch, LIMIT), hold_up(&sandbox));
    assert_eq!(captured.unwrap().stdout, "done\n");
}

#[tokio::test]
async fn a_deadline_still_comes_after_a_freeze() {
    let _alone = ALONE.lock().await;
    let sandbox = Sandbox::default();
    let host = sandbox.host();
    let launch = launch(&sandbox, "echo $$ > agent; sleep 600");
    let (captured, ()) = tokio::join!(Process::capture(&host, &launch, LIMIT), hold_up(&sandbox));
    assert_eq!(captured.unwrap_err().kind, FailureKind::Stalled);
}

#[test]
fn a_frozen_tree_dies_with_its_owner() {
    let sandbox = Sandbox::default();
    let owner = sandbox.start(sandbox.command(built("freezer")).arg(TREE));
    owner.until_it_says("frozen");
    let tree = tree(&sandbox);
    eventually("all are stopped", || tree.into_iter().all(is_stopped));
    owner.kill();
    eventually("all are dead", || !tree.into_iter().any(is_alive));
}
