//! The ways in which a turn ends, and what it leaves behind.

use std::time::Duration;

use fleet_core::{Access, FailureKind, adapter::Progress};

use super::Setup;
use crate::model::{Account, Fault, UNKNOWN_MODEL};

/// A turn that never ends is ended, and the account goes on working.
pub async fn times_out(setup: Setup) {
    let mut rig = setup(Account::default());
    let patience = std::mem::replace(&mut rig.supervisor.timeout, Duration::from_secs(2));
    rig.ask("SAY so far\nSLEEP 600").await.failed(FailureKind::Timeout);
    rig.supervisor.timeout = patience;
    assert_eq!(rig.ask("SAY again").await.answer(), "again");
}

/// A spent window is `quota`, and its message is no part of the answer.
pub async fn reports_a_limit(setup: Setup) {
    let run = setup(Account::failing(Fault::Limit)).ask("SAY hello").await;
    let failure = run.failed(FailureKind::Quota);
    assert!(failure.retry_at.is_none_or(|at| at > jiff::Timestamp::now()), "{failure:?}");
    assert_eq!(run.said(), "");
}

/// A login that is refused is `auth`.
pub async fn reports_a_bad_login(setup: Setup) {
    let run = setup(Account::failing(Fault::Auth)).ask("SAY hello").await;
    run.failed(FailureKind::Auth);
    assert_eq!(run.said(), "");
}

/// A model that the account lacks is `model`, and no other answers in its place.
pub async fn reports_an_unknown_model(setup: Setup) {
    let rig = setup(Account::default());
    let run = rig.ask_with("SAY hello", |turn| turn.model = Some(UNKNOWN_MODEL.into())).await;
    run.failed(FailureKind::Model);
}

/// A stop keeps the text and the conversation, and kills the command that was running.
pub async fn stops_with_its_commands(setup: Setup) {
    let rig = setup(Account::default());
    if !rig.works_here_with(Access::Full) {
        return;
    }
    let mut turn = rig.turn("SAY so far\nRUN sleep 613");
    (turn.access, turn.more_coming) = (Access::Full, true);
    let sleeping = || rig.processes().iter().any(|line| line.starts_with("sleep 613"));
    let run = rig.watch(&turn, |_| {}, sleeping).await;
    run.failed(FailureKind::Stopped);
    assert!(run.said().starts_with("so far"), "{run:#?}");
    assert_eq!(run.conversation.is_some(), rig.can().resume);
    rig.until_gone("sleep 613").await;
    let next = rig.ask_with("SAY again", |turn| turn.resume = run.conversation.clone()).await;
    assert_eq!(next.answer(), "again");
    rig.adapter.close().await;
}

/// A daemon that a job starts ends with the job, and closing the adapter ends all else.
pub async fn leaves_nothing_running(setup: Setup) {
    let rig = setup(Account::default());
    if !rig.works_here_with(Access::Full) {
        return;
    }
    rig.sandbox.write(
        "project/daemon.sh",
        "setsid sh -c 'touch started; exec sleep 617' >/dev/null 2>&1 </dev/null &\n\
         until [ -e started ]; do sleep 0.05; done\n",
    );
    let mut turn = rig.turn("RUN sh daemon.sh\nSAY left it");
    (turn.access, turn.more_coming) = (Access::Full, true);
    let run = rig.watch(&turn, |_| {}, || false).await;
    assert!(run.answer().ends_with("left it") && rig.sandbox.path("project/started").exists());
    rig.until_gone("sleep 617").await;
    rig.adapter.close().await;
    assert_eq!(rig.processes(), [""; 0]);
}

/// Other users can read a command line, so it holds no prompt, system text or secret.
pub async fn keeps_text_out_of_argv(setup: Setup) {
    let rig = setup(Account::default());
    if rig.can().remote || !rig.can().streams {
        return;
    }
    let mut turn = rig.turn("SAY confidential words\nAWAIT $ROOT/seen");
    turn.system = rig.can().system.then(|| "confidential orders".to_owned());
    turn.mcp = rig.can().mcp.then(|| super::options::demo_server("confidential"));
    let mut lines = Vec::new();
    let look = |progress: &Progress| {
        if matches!(progress, Progress::Text(_)) {
            lines.extend(rig.processes());
            rig.sandbox.write("seen", "");
        }
    };
    rig.watch(&turn, look, || false).await.answer();
    assert!(!lines.is_empty());
    for secret in rig.adapter.secrets().iter().map(String::as_str).chain(["confidential"]) {
        assert!(!lines.concat().contains(secret), "{lines:#?}");
    }
}
