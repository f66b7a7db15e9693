//! Every known message of the CLI.

use fleet_core::{Failure, FailureKind::*};
use serde_json::{Value, json};

use crate::{ending, notice, replay};

fn failure(code: impl Into<Value>, message: &str) -> Failure {
    let error = json!({"message": message, "codexErrorInfo": code.into()});
    replay(&[ending("failed", error)]).1.unwrap().unwrap_err()
}

#[test]
fn a_spent_window_resets_in_the_programs_zone() {
    #[rustfmt::skip]
    let cases = [
        ("You’ve hit your usage limit. Upgrade to Pro, purchase more credits or try again at 7:58 PM.", Some("2027-01-05T11:58:00Z")),
        ("You've hit your usage limit. Try again at Jan 11th, 2027 12:27 AM.", Some("2027-01-10T16:27:00Z")),
        ("You've hit your usage limit. Try again later.", None),
    ];
    for (text, reset) in cases {
        for code in ["usageLimitExceeded", "other"] {
            let failure = failure(code, text);
            assert_eq!(
                (failure.kind, failure.retry_at),
                (Quota, reset.map(|at| at.parse().unwrap()))
            );
            assert!(failure.scope.is_everything() && failure.message == text);
        }
    }
}

#[test]
fn one_models_limit_leaves_the_others() {
    let text = "You've hit your usage limit for GPT-5.3-Codex-Spark. Switch to another model now, or try again at 7:58 PM.";
    let scope = failure("usageLimitExceeded", text).scope;
    assert!(scope.contains("gpt-5.3-codex-spark") && !scope.contains("gpt-5.3-codex"));
}

#[test]
fn every_other_message_has_its_kind() {
    #[rustfmt::skip]
    let cases = [
        (Billing, "usageLimitExceeded", "Your workspace is out of credits."),
        (Billing, "usageLimitExceeded", "You hit your spend cap set in your workspace."),
        (Billing, "usageLimitExceeded", "You hit your spend cap set by the owner of your workspace."),
        (Billing, "usageLimitExceeded", "Quota exceeded. Check your plan and billing details."),
        (Billing, "usageLimitExceeded", "To use Codex with your ChatGPT plan, upgrade to Plus"),
        (Billing, "projectSpendLimitExceeded", "Something never seen before"),
        (Quota, "usageLimitExceeded", "Something never seen before"),
        (Unavailable, "other", "Selected model is at capacity. Please try a different model."),
        (Unavailable, "other", "We're currently experiencing high demand, which may cause temporary errors."),
        (Unavailable, "other", "stream disconnected before completion: it closed"),
        (Unavailable, "other", "exceeded retry limit, last status: 502 Bad Gateway"),
        (Throttle, "other", "exceeded retry limit, last status: 429 Too Many Requests"),
        (Auth, "other", "Your access token could not be refreshed because your refresh token was already used. Please log out and sign in again."),
        (Invalid, "other", "Codex ran out of room in the model's context window."),
        (Invalid, "cyberPolicy", "This request was flagged."),
        (Policy, "other", "fs sandbox helper failed: bwrap: No permissions to create new namespace"),
        (Invalid, "other", "Something never seen before"),
        (Crash, "threadRollbackFailed", "Something never seen before"),
    ];
    for (kind, code, text) in cases {
        assert_eq!(failure(code, text).kind, kind, "{text}");
    }
    assert_eq!(
        failure(json!({"responseTooManyFailedAttempts": {"httpStatusCode": 429}}), "No").kind,
        Throttle
    );
}

fn message() -> Value {
    notice("item/completed", json!({"item": {"type": "agentMessage", "id": "m", "text": "hi"}}))
}

#[test]
fn after_some_work_only_the_body_of_a_400_is_taken_for_a_refusal() {
    for (text, kind) in [(r#"{"detail": "No"}"#, Invalid), ("Something never seen before", Crash)] {
        let error = json!({"message": text, "codexErrorInfo": "other"});
        assert_eq!(
            replay(&[message(), ending("failed", error)]).1.unwrap().unwrap_err().kind,
            kind
        );
    }
}

#[test]
fn a_hook_blocks_a_turn_only_if_it_has_the_last_word() {
    let hook = |event: &str, status: &str| {
        let run = json!({"eventName": event, "status": status, "entries": [{"text": "not today"}]});
        notice("hook/completed", json!({"run": run}))
    };
    for (events, kind) in [
        (vec![hook("userPromptSubmit", "blocked")], Some(Blocked)),
        (vec![message(), hook("stop", "stopped")], Some(Blocked)),
        (vec![hook("postToolUse", "stopped"), message()], None),
        (vec![message(), hook("preToolUse", "blocked")], None),
        (vec![message(), hook("stop", "completed")], None),
    ] {
        let (_, end) = replay(&[events.as_slice(), &[ending("completed", Value::Null)]].concat());
        assert_eq!(end.unwrap().err().map(|failure| failure.kind), kind, "{events:?}");
    }
}
