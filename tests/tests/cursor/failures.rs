//! Cursor's errors, and the ways in which its program misbehaves.

use std::time::Duration;

use fleet_core::{Access, FailureKind::*, Usage};
use fleet_tests::cursor::{Quirk, error_text};
use jiff::Timestamp;

use crate::*;

#[tokio::test]
async fn every_error_has_its_kind_its_words_and_its_advice() {
    let rig = rig();
    for (row, kind, cause, advice) in [
        ("auth", Auth, "Authentication required", "Run `cursor-agent login`"),
        ("bad-key", Auth, "key is invalid", "Run `cursor-agent login`"),
        ("keychain", Auth, "keychain is locked", "unlock-keychain"),
        ("pool-limit", Quota, "usage limit", "Wait for the reset"),
        ("free-limit", Quota, "Get Cursor Pro", "Wait for the reset"),
        ("weekly-limit", Quota, "Weekly usage limit", "Wait for the reset"),
        ("error-result", Quota, "Weekly usage limit", "Wait for the reset"),
        ("outside-plan", Model, "not included", "Cursor's own models"),
        ("named-model", Model, "Named models", "`auto`"),
        ("throttle", Throttle, "high demand", "shortly"),
        ("capacity", Throttle, "resource_exhausted", "shortly"),
        ("payment", Billing, "unpaid invoice", "dashboard"),
        ("unworded", Unavailable, "nobody has seen", "dashboard"),
        ("connection", Unavailable, "ECONNRESET", "shortly"),
        ("offline", Unavailable, "Failed to reach", "Check the network"),
        ("bad-request", Invalid, "malformed", "change the job"),
        ("blocked", Invalid, "Request blocked", "Reword"),
        ("force-banned", Invalid, "Run Everything", "`read` or `edit`"),
        ("headless-banned", Policy, "headless", "another account"),
        ("sandbox", Policy, "Sandbox mode", "sandbox disable"),
        ("no-prompt", Invalid, "No prompt", "Give the job a prompt"),
        ("old-build", NotInstalled, "'--trust'", "cursor-agent update"),
        ("session-in-use", Invalid, "already in use", "new job"),
        ("project-config", Invalid, "cli.json", "Mend or remove"),
        ("anything-else", Crash, "failed unexpectedly", "without a result"),
        ("crash", Crash, "exit status: 1", "without a result"),
        ("no-result", Crash, "exit status: 0", "without a result"),
    ] {
        let run = rig.ask(&format!("SAY so far\nFAIL {row}")).await;
        let failure = run.failed(kind);
        assert_mentions(&failure.message, cause);
        assert_mentions(&failure.message, advice);
        assert_eq!(run.text, "so far");
    }
}

#[tokio::test]
async fn a_limit_says_when_it_ends_and_which_models_it_bars() {
    let mut rig = rig();
    let before = Timestamp::now();
    let weekly = rig.ask("FAIL weekly-limit").await.failed(Quota).clone();
    assert!(weekly.scope.is_everything());
    assert!(weekly.retry_at.unwrap() >= before + Duration::from_hours(5 * 24));

    let barred = |scope: &fleet_core::Scope| {
        ["auto", "composer-2.5", "grok-4.7-low", "gpt-5.2"].map(|model| scope.contains(model))
    };
    let routed = rig.ask("FAIL pool-limit").await;
    assert_eq!(barred(&routed.failed(Quota).scope), [true, false, false, true]);
    rig.template.model = Some("gpt-5.3-codex".into());
    let named = rig.ask("FAIL pool-limit").await.failed(Quota).clone();
    assert_eq!(barred(&named.scope), [false, false, false, true]);
    assert_eq!(named.retry_at, "2099-09-12T00:00:00Z".parse().ok());
}

#[tokio::test]
async fn an_error_between_events_on_stdout_is_read_too() {
    let rig = rig();
    stand_in(&rig).behave(&[Quirk::ErrorsOnStdout]);
    rig.ask("SAY so far\nFAIL limit").await.failed(Quota);
}

#[tokio::test]
async fn an_unknown_model_is_named_without_the_whole_list() {
    let run = rig().ask_with("hi", |turn| turn.model = Some("gpt-9".into())).await;
    let message = &run.failed(Model).message;
    assert_eq!(message, "Cannot use this model: gpt-9.");
}

#[tokio::test]
async fn neither_words_nor_tool_output_explain_a_crash() {
    let mut rig = rig();
    stand_in(&rig).behave(&[Quirk::EventsOnStderr]);
    rig.template.access = Access::Full;
    rig.sandbox.write("project/log", format!("{} Hook blocked with message", error_text("limit")));
    let run = rig.ask("RUN cat log; exit 1\nREAD log\nFAIL crash").await;
    assert!(!run.failed(Crash).message.contains("usage limit"));
    assert!(run.notes.is_empty() && run.refused.is_empty(), "{run:#?}");
}

#[tokio::test]
async fn a_plain_text_answer_is_salvaged_whole() {
    let rig = rig();
    stand_in(&rig).behave(&[Quirk::PlainText]);
    for text in ["One.\n\n  You've hit your usage limit, it says.", r#"{"n": 1}"#] {
        let run = rig.ask(text).await;
        assert_eq!((run.answer(), run.usage), (text, None));
        assert_mentions(&run.notes.concat(), "plain text");
    }
}

#[tokio::test]
async fn plain_text_that_ends_in_an_error_or_is_a_warning_is_no_answer() {
    let rig = rig();
    stand_in(&rig).behave(&[Quirk::PlainText]);
    for text in ["Error: command failed unexpectedly.", "⚠ Something new", "Half a\nT: Aborted"] {
        assert_mentions(&rig.ask(text).await.failed(Crash).message, text);
    }
}

#[tokio::test]
async fn bad_lines_and_retries_lose_and_repeat_nothing() {
    let run =
        rig().ask("SAY one \nFAIL garbage\nFAIL huge-line\nSAY two \nFAIL retry\nSAY three").await;
    assert_eq!((run.answer(), run.said().as_str()), ("one two three", "one two three"));
    assert_mentions(&run.notes.concat(), "skipped");
}

#[tokio::test]
async fn the_result_ends_the_turn_though_the_program_lingers() {
    let rig = rig();
    stand_in(&rig).behave(&[Quirk::Lingers]);
    assert_eq!(rig.ask("SAY done").await.answer(), "done");
    #[cfg(target_os = "linux")]
    rig.until_gone("sleep 619").await;
}

#[tokio::test]
async fn usage_is_as_stated_or_unknown() {
    let rig = rig();
    let stated = Usage { input: 10, output: 5, cache_read: 100, cache_write: 20 };
    assert_eq!(rig.ask("hi").await.usage, Some(stated));
    stand_in(&rig).behave(&[Quirk::NoUsage]);
    assert_eq!(rig.ask("hi").await.usage, None);
}

#[tokio::test]
async fn a_team_that_forbids_force_is_reported_either_way() {
    let mut rig = rig();
    rig.template.access = Access::Full;
    stand_in(&rig).behave(&[Quirk::ForceBanned]);
    rig.ask("RUN true").await.failed(Invalid);
    stand_in(&rig).behave(&[Quirk::AllowlistFallback]);
    let run = rig.ask("RUN true").await;
    assert!(!run.any_tool_ran && !run.refused.is_empty());
    assert_mentions(&run.notes.concat(), "team's policy");
}
