use std::time::Duration;

use fleet_core::{FailureKind, adapter::Turn};
use fleet_process::{Output, Process};
use fleet_tests::Sandbox;
use fleet_vendors::Command;

use crate::support::*;

async fn stdout_lines(mut process: Process) -> Vec<String> {
    let mut lines = Vec::new();
    loop {
        match process.next().await {
            Output::Line(line) => lines.push(String::from_utf8_lossy(line).into_owned()),
            Output::Oversized => lines.push("(oversized)".into()),
            Output::Stderr(_) => {}
            Output::Exited(_) => return lines,
        }
    }
}

#[tokio::test]
async fn a_70_mb_line_is_skipped_and_the_result_after_it_is_read() {
    let sandbox = Sandbox::default();
    let script = "echo first; head -c 70000000 /dev/zero; echo; echo result";
    assert_eq!(
        stdout_lines(spawn(&sandbox, script).await).await,
        ["first", "(oversized)", "result"]
    );
}

#[tokio::test]
async fn malformed_lines_and_a_last_line_with_no_newline_are_given() {
    let sandbox = Sandbox::default();
    let lines = stdout_lines(spawn(&sandbox, r"printf 'one\r\n\n\377{\nlast'").await).await;
    assert_eq!(lines, ["one", "\u{fffd}{", "last"]);
}

#[tokio::test]
async fn a_character_split_between_writes_stays_whole() {
    let sandbox = Sandbox::default();
    let script = r"printf 'a\360\237'; read go; printf '\246\200b\342\202'";
    let mut process = spawn(&sandbox, script).await;
    assert_eq!(process.next_text().await.as_deref(), Some("a"));
    process.send("\n");
    assert_eq!(process.next_text().await.as_deref(), Some("🦀b"));
    assert_eq!(process.next_text().await.as_deref(), Some("\u{fffd}"));
    assert_eq!(process.next_text().await, None);
}

#[tokio::test]
async fn closing_stdout_does_not_end_the_turn() {
    let sandbox = Sandbox::default();
    let script = "echo early; exec >&-; cat > prompt; echo 'gave up' >&2; exit 3";
    let prompt = "x".repeat(300_000);
    let transcript = run(&sandbox, script, &prompt).await;
    let failure = transcript.failure.unwrap();
    assert_eq!((failure.kind, &*transcript.text), (FailureKind::Crash, "early"));
    assert!(failure.message.ends_with("3): gave up"), "{failure}");
    assert!(sandbox.read("project/prompt") == prompt);
}

#[tokio::test]
async fn a_300_kb_prompt_is_written_while_both_outputs_are_drained() {
    let sandbox = Sandbox::default();
    let prompt = format!("--{}", "prömpt ".repeat(40_000));
    let transcript = run(&sandbox, "yes noise | head -c 200000 >&2; cat", &prompt).await;
    assert_eq!(transcript.failure, None);
    assert!(transcript.text == prompt);
}

#[tokio::test]
async fn a_program_need_not_read_its_prompt() {
    let sandbox = Sandbox::default();
    for script in ["echo fine", "exec <&-; echo fine"] {
        let transcript = run(&sandbox, script, &"x".repeat(300_000)).await;
        assert_eq!((transcript.failure, &*transcript.text), (None, "fine"));
    }
}

#[tokio::test]
async fn an_answer_past_the_limit_is_a_failure_that_keeps_its_start() {
    let sandbox = Sandbox::default();
    let transcript = run(&sandbox, "yes 0123456789 | head -c 11000000", "").await;
    assert_eq!(failure_kind(&transcript), Some(FailureKind::Invalid));
    assert_eq!(transcript.text.len(), 10 << 20);
}

#[tokio::test]
async fn a_crash_quotes_the_end_of_stderr_without_colours() {
    let sandbox = Sandbox::default();
    let script = r"yes noise | head -n 9000 >&2; printf '\033[31mthe cause\033[0m' >&2; exit 1";
    let message = run(&sandbox, script, "").await.failure.unwrap().message;
    assert!(message.ends_with("noise\nthe cause") && message.len() < 1100, "{message}");
}

#[tokio::test]
async fn exit_75_is_a_spent_quota_with_its_reset() {
    let sandbox = Sandbox::default();
    let script = "echo 'resets 2099-01-02 03:04 UTC' >&2; exit 75";
    let failure = run(&sandbox, script, "").await.failure.unwrap();
    assert_eq!(failure.kind, FailureKind::Quota);
    assert_eq!(failure.retry_at, "2099-01-02T03:04:00Z".parse().ok());
}

#[tokio::test]
async fn only_a_missing_program_is_reported_as_not_installed() {
    let sandbox = Sandbox::default();
    let kind = async |command: &[&str], folder: &str| {
        let command = command.iter().map(|word| word.to_string()).collect();
        let adapter = Command::new(sandbox.profile(|settings| settings.command = command));
        failure_kind(&PATIENT.run(&adapter, &Turn::new("", sandbox.path(folder)), &mut ()).await)
    };
    assert_eq!(kind(&["no-such-program"], "project").await, Some(FailureKind::NotInstalled));
    assert_eq!(kind(&["true"], "no-such-folder").await, Some(FailureKind::Invalid));
    assert_eq!(kind(&["true", &"x".repeat(4 << 20)], "project").await, Some(FailureKind::Invalid));
}

#[tokio::test]
async fn capturing_closes_stdin_and_has_a_deadline() {
    let sandbox = Sandbox::default();
    let capture = async |script: &str, limit| {
        let mut launch = sandbox.profile(|_| {}).launch("sh", &sandbox.project()).unwrap();
        Process::capture(&sandbox.host(), launch.args(["-c", script]), limit).await
    };
    let captured = capture("cat; echo out; echo err >&2; exit 4", LONG).await.unwrap();
    assert_eq!((&*captured.stdout, &*captured.stderr), ("out\n", "err"));
    assert_eq!(captured.status.code(), Some(4));
    let stalled = capture("sleep 600", Duration::from_millis(10)).await.unwrap_err();
    assert_eq!(stalled.kind, FailureKind::Stalled);
}
