//! The real binary under SIGSTOP, which it cannot catch, while its agent goes on.

use std::time::Duration;

use fleet_tests::{Sandbox, built, cli::Running, eventually};
use rustix::process::Signal;

use crate::{is_stopped, outlast};

const TIMEOUT: Duration = Duration::from_secs(3);

/// Starts a job that answers when the file `go` appears, and stops fleet while it waits.
fn stopped_mid_turn(sandbox: &Sandbox, account: &str) -> Running {
    sandbox.config(&format!("[accounts.a]\n{account}"));
    let prompt =
        "RUN touch started; until [ -e go ]; do sleep 0.01; done; touch finished\nSAY the answer";
    let timeout = format!("{}s", TIMEOUT.as_secs());
    let options = ["--json", "--access", "full", "--timeout", &timeout];
    let fleet = sandbox.start_fleet(&[&["run", prompt], &options[..]].concat());
    eventually("the agent has started", || sandbox.path("project/started").exists());
    fleet.signal(Signal::STOP);
    eventually("fleet is stopped", || is_stopped(fleet.id()));
    fleet
}

async fn answer_is_kept(account: &str) {
    let sandbox = Sandbox::default();
    let fleet = stopped_mid_turn(&sandbox, account);
    sandbox.write("project/go", "");
    eventually("the agent has finished", || sandbox.path("project/finished").exists());
    outlast(TIMEOUT).await;
    fleet.signal(Signal::CONT);
    assert_eq!(fleet.finish().ok().json()["text"], "the answer");
}

const COMMAND: &str = "vendor = 'command'\ncommand = ['{agent}']";

#[tokio::test]
async fn an_answer_that_waits_in_the_pipe_is_no_timeout() {
    answer_is_kept(COMMAND).await;
}

#[tokio::test]
async fn nor_is_one_that_waits_on_a_shared_connection() {
    let agent = built("stand-in-acp");
    answer_is_kept(&format!("vendor = 'acp'\ncommand = ['{}']", agent.display())).await;
}

#[tokio::test]
async fn an_agent_that_has_not_finished_still_times_out() {
    let sandbox = Sandbox::default();
    let fleet = stopped_mid_turn(&sandbox, COMMAND);
    outlast(TIMEOUT).await;
    fleet.signal(Signal::CONT);
    assert_eq!(fleet.finish().json()["error"]["kind"], "timeout");
}
