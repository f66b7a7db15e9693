use std::time::Duration;

use fleet_core::{
    FailureKind, ToolStatus,
    adapter::{Answer, Progress, Turn},
};
use fleet_tests::Sandbox;
use fleet_vendors::{Supervisor, Transcript};

use crate::support::*;

const SHORT: Duration = Duration::from_millis(10);
/// Many times `SHORT`, so that a deadline of that length would have its turn first.
const LATER: Duration = Duration::from_millis(300);

async fn supervise(supervisor: Supervisor, agent: Scripted) -> Transcript {
    supervisor.run(&agent, &Turn::default(), &mut ()).await
}

#[tokio::test]
async fn a_timeout_keeps_the_text_so_far() {
    let agent = Scripted::new([text("half "), text("done")], Then::StopWhenAsked);
    let transcript = supervise(Supervisor { timeout: SHORT, ..PATIENT }, agent).await;
    assert_eq!(failure_kind(&transcript), Some(FailureKind::Timeout));
    assert_eq!(transcript.text, "half done");
}

#[tokio::test]
async fn a_program_that_never_ends_times_out() {
    let sandbox = Sandbox::default();
    let turn = Turn::new("", sandbox.project());
    let supervisor = Supervisor { timeout: SHORT, ..PATIENT };
    let transcript = supervisor.run(&shell(&sandbox, "sleep 600"), &turn, &mut ()).await;
    assert_eq!(failure_kind(&transcript), Some(FailureKind::Timeout));
}

#[tokio::test]
async fn an_agent_that_ignores_the_stop_is_dropped_after_the_grace() {
    let supervisor = Supervisor { timeout: SHORT, grace: SHORT, ..PATIENT };
    let transcript = supervise(supervisor, Scripted::new([], Then::Hang)).await;
    assert_eq!(failure_kind(&transcript), Some(FailureKind::Timeout));
}

#[tokio::test]
async fn an_answer_that_beats_the_stop_is_kept() {
    let agent = Scripted::new([text("just in time")], Then::AnswerWhenAsked);
    let transcript = supervise(Supervisor { timeout: SHORT, ..PATIENT }, agent).await;
    assert_eq!((transcript.failure, &*transcript.text), (None, "just in time"));
}

#[tokio::test]
async fn no_first_output_is_a_stall() {
    let agent = Scripted::new([], Then::StopWhenAsked);
    let transcript = supervise(Supervisor { first_output: SHORT, ..PATIENT }, agent).await;
    let failure = transcript.failure.unwrap();
    assert_eq!(failure.kind, FailureKind::Stalled);
    assert!(failure.message.contains("printed nothing"), "{failure}");
}

#[tokio::test]
async fn silence_after_any_sign_of_life_is_a_stall() {
    let finished_tool = vec![tool(ToolStatus::Started, "ls"), tool(ToolStatus::Done, "ls")];
    for progress in [vec![Progress::Alive], vec![text("hm")], finished_tool] {
        let agent = Scripted::new(progress, Then::StopWhenAsked);
        let failure =
            supervise(Supervisor { idle: SHORT, ..PATIENT }, agent).await.failure.unwrap();
        assert_eq!(failure.kind, FailureKind::Stalled);
        assert!(failure.message.contains("was silent"), "{failure}");
    }
}

#[tokio::test]
async fn a_running_tool_is_not_idleness() {
    let agent = Scripted::new([tool(ToolStatus::Started, "make")], Then::StopWhenAsked);
    let transcript = supervise(Supervisor { idle: SHORT, timeout: LATER, ..PATIENT }, agent).await;
    assert_eq!(failure_kind(&transcript), Some(FailureKind::Timeout));
    assert!(transcript.could_have_written);
}

#[tokio::test]
async fn an_agent_that_does_not_stream_cannot_stall() {
    let agent = Scripted { streams: false, ..Scripted::new([], Then::StopWhenAsked) };
    let supervisor = Supervisor { first_output: SHORT, idle: SHORT, timeout: LATER, ..PATIENT };
    assert_eq!(failure_kind(&supervise(supervisor, agent).await), Some(FailureKind::Timeout));
}

#[tokio::test]
async fn deadlines_may_be_endless() {
    let never = Duration::MAX;
    let supervisor = Supervisor { timeout: never, first_output: never, idle: never, grace: never };
    let agent = Scripted::new([text("hello")], Then::AnswerWhenAsked);
    let transcript = supervisor.run(&agent, &Turn::default(), &mut CutShort::default()).await;
    assert_eq!(transcript.text, "hello");
}

#[tokio::test]
async fn the_answer_is_the_last_message_and_the_observer_sees_everything() {
    let mut progress = vec![text("Looking."), tool(ToolStatus::Started, "ls")];
    progress.push(tool(ToolStatus::Done, "ls"));
    progress.extend(std::iter::repeat_n(text("ab"), 100));
    let agent = Scripted::new(progress.clone(), Then::Return(Ok(Answer::default())));
    let mut seen = Vec::new();
    let transcript = PATIENT.run(&agent, &Turn::default(), &mut seen).await;
    assert_eq!((transcript.text, &seen[..3]), ("ab".repeat(100), &progress[..3]));
    let said = seen[3..].iter().map(|piece| match piece {
        Progress::Text(text) => text.as_str(),
        other => panic!("{other:?}"),
    });
    assert_eq!(said.collect::<String>(), "ab".repeat(100));
    assert!(seen.len() < 50, "a flood is passed on in fewer pieces");
}
