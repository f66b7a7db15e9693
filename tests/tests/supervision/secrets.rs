use fleet_core::{
    FailureKind, ToolStatus,
    adapter::{Answer, Progress, Turn},
};
use fleet_process::Redactor;
use fleet_tests::Sandbox;
use fleet_vendors::{Command, Transcript};
use serde_json::json;

use crate::support::*;

const SECRET: &str = "made-up-made-up-sécret";

async fn overhear(progress: Vec<Progress>, then: Then) -> (Transcript, Vec<Progress>) {
    let agent = Scripted { secrets: vec![SECRET.into()], ..Scripted::new(progress, then) };
    let mut seen = Vec::new();
    (PATIENT.run(&agent, &Turn::default(), &mut seen).await, seen)
}

#[tokio::test]
async fn a_secret_is_masked_however_it_is_split() {
    let said: Vec<char> = format!("made-up-{SECRET}{SECRET}, or made-up").chars().collect();
    for size in 1..=said.len() {
        let pieces = said.chunks(size).map(|piece| Progress::Text(piece.iter().collect()));
        let (transcript, seen) =
            overhear(pieces.collect(), Then::Return(Ok(Answer::default()))).await;
        let streamed = seen.iter().map(|progress| match progress {
            Progress::Text(text) => text.as_str(),
            other => panic!("{other:?}"),
        });
        assert_eq!(streamed.collect::<String>(), "made-up-[redacted][redacted], or made-up");
        assert_eq!(transcript.text, "made-up-[redacted][redacted], or made-up");
    }
}

#[tokio::test]
async fn a_secret_is_masked_wherever_it_appears() {
    let (start, end) = SECRET.split_at(9);
    let progress = vec![
        Progress::Thinking(start.into()),
        Progress::Thinking(end.into()),
        tool(ToolStatus::Done, SECRET),
        Progress::Note(SECRET.into()),
    ];
    let data = Some(json!({"key": SECRET}));
    let answer = Answer { text: Some(SECRET.into()), data, branch: None };
    for result in [Ok(answer), Err(FailureKind::Auth.because(SECRET))] {
        let everything = format!("{:?}", overhear(progress.clone(), Then::Return(result)).await);
        assert!(everything.contains("[redacted]") && !everything.contains(end), "{everything}");
    }
}

#[tokio::test]
async fn a_programs_own_key_is_masked_in_its_answer_and_its_error() {
    let mut sandbox = Sandbox::default();
    sandbox.set("MY_LOGIN", SECRET);
    let adapter = Command::new(sandbox.profile(|settings| {
        let script = "echo got $MY_LOGIN; echo bad $MY_LOGIN >&2; exit 1";
        settings.command = ["sh", "-c", script].map(String::from).into();
        settings.api_key_env = Some("MY_LOGIN".into());
    }));
    let transcript = PATIENT.run(&adapter, &Turn::new("", sandbox.project()), &mut ()).await;
    assert_eq!(transcript.text, "got [redacted]");
    assert!(transcript.failure.unwrap().message.ends_with("bad [redacted]"));
}

#[tokio::test]
async fn a_cut_leaves_no_part_of_a_secret_to_be_seen() {
    const KEY: &str = "0123456789abcdefghijklmnopqrstuv";
    let mut sandbox = Sandbox::default();
    sandbox.set("MY_LOGIN", KEY);
    // An error keeps the last 1,000 bytes of stderr, and of a long line only the first 4,096.
    for (before, after) in [(1, 985), (4080, 1)] {
        let adapter = Command::new(sandbox.profile(|settings| {
            let script = format!("printf '%{before}s%s%{after}s' '' $MY_LOGIN end >&2; exit 1");
            settings.command = ["sh", "-c", &script].map(String::from).into();
            settings.api_key_env = Some("MY_LOGIN".into());
        }));
        let transcript = PATIENT.run(&adapter, &Turn::new("", sandbox.project()), &mut ()).await;
        let message = transcript.failure.unwrap().message;
        assert!(!message.contains(&KEY[..8]) && !message.contains(&KEY[24..]), "{message}");
    }
    let clipped = tool(ToolStatus::Done, &format!("login {}…", &SECRET[..12]));
    let (_, seen) = overhear(vec![clipped], Then::Return(Ok(Answer::default()))).await;
    assert_eq!(seen, [tool(ToolStatus::Done, "login [redacted]…")]);
}

#[test]
fn a_secret_that_holds_another_is_masked_whole() {
    let mut text = "made-up-user:made-up-password".to_owned();
    Redactor::new(vec!["made-up-user".into(), text.clone()]).speech(&mut text);
    assert_eq!(text, "[redacted]");
}

#[test]
fn what_looks_like_a_token_is_masked_in_messages_but_not_in_answers() {
    let redactor = Redactor::new(vec!["test".into()]);
    for token in ["sk-madeupmadeupmadeup", "Bearer madeupmadeupmadeup", "eyJmadeupmade.upmadeup.x"]
    {
        let (mut message, mut answer) = (format!("test {token}!"), format!("test {token}!"));
        redactor.message(&mut message);
        redactor.speech(&mut answer);
        assert_eq!((&*message, answer), ("test [redacted]!", format!("test {token}!")));
    }
}
