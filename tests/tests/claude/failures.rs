//! Every known message of the CLI, and of the providers behind it.

use fleet_core::{Failure, FailureKind, FailureKind::*};
use serde_json::{Value, json};

use crate::replay;

fn result(status: Option<u16>, text: &str) -> Value {
    json!({"type": "result", "subtype": "success", "is_error": true, "api_error_status": status, "result": text})
}

fn failure(events: &[Value]) -> Failure {
    replay(events).1.unwrap().unwrap_err()
}

fn rejected(kind: &str, resets_at: Option<i64>) -> Value {
    let info = json!({"status": "rejected", "rateLimitType": kind, "resetsAt": resets_at});
    json!({"type": "rate_limit_event", "rate_limit_info": info})
}

#[test]
fn a_spent_window_has_its_reset() {
    #[rustfmt::skip]
    let cases = [
        ("Claude AI usage limit reached|1799161200", Some("2027-01-05T15:00:00Z")),
        ("Claude usage limit reached. Your limit will reset at 1pm (Etc/GMT+5).", Some("2027-01-05T18:00:00Z")),
        ("5-hour limit reached ∙ resets 3pm", Some("2027-01-05T07:00:00Z")),
        ("5-hour limit reached · resets 6am (Asia/Seoul) · /upgrade to Max 20x or turn on /extra-usage", Some("2027-01-05T21:00:00Z")),
        ("Weekly limit reached · resets 10am (Asia/Seoul) · /upgrade to Max or turn on /extra-usage", Some("2027-01-06T01:00:00Z")),
        ("You've hit your limit · resets 8pm (Australia/Sydney)", Some("2027-01-05T09:00:00Z")),
        ("You're out of extra usage · resets 1pm (America/Los_Angeles)", Some("2027-01-05T21:00:00Z")),
        ("You’ve hit your session limit · resets 3:45pm", Some("2027-01-05T07:45:00Z")),
        ("You've hit your weekly limit · resets Mon 12:00am", Some("2027-01-10T16:00:00Z")),
        ("You've hit your limit · resets Jan 8 at 11pm (America/Bogota)", Some("2027-01-09T04:00:00Z")),
        ("API Error: Request rejected (429) · Usage limit reached for 5 hour. Your limit will reset at 2027-01-05 15:00:22", Some("2027-01-05T07:00:22Z")),
        ("API Error: Request rejected (429) · Weekly/Monthly Limit Exhausted.", None),
        ("API Error: Request rejected (429) · 已达到 5 小时的使用上限", None),
        ("API Error: Request rejected (429) · usage limit exceeded (2056)", None),
        ("Please run /login · API Error: 403 You've reached your usage limit for this billing cycle.", None),
        ("API Error: 403 You've reached your 5-hour usage limit.", None),
        ("API Error: 403 You've reached your weekly (7-day) usage limit.", None),
        ("API Error: 403 You've reached your monthly usage limit.", None),
    ];
    for (text, reset) in cases {
        let failure = failure(&[result(None, text)]);
        let expected = (Quota, reset.map(|at| at.parse().unwrap()), text);
        assert_eq!((failure.kind, failure.retry_at, &*failure.message), expected);
        assert!(failure.scope.is_everything(), "{text}");
    }
}

#[test]
fn every_other_message_has_its_kind() {
    #[rustfmt::skip]
    let cases: &[(FailureKind, Option<u16>, &str)] = &[
        (Billing, Some(400), "Credit balance is too low"),
        (Billing, Some(429), "spend limit reached (daily; resets 2027-01-06 00:00 UTC)"),
        (Billing, Some(429), "API Error: Usage credits required for 1M context"),
        (Billing, Some(429), "You've hit your org's monthly usage limit"),
        (Billing, Some(429), "You've hit your individual spend limit"),
        (Billing, Some(400), "You have reached your specified API usage limits. You will regain access on 2027-02-01 at 00:00 UTC."),
        (Billing, Some(429), "API Error: Request rejected (429) · Insufficient balance or no resource package. Please recharge."),
        (Billing, Some(500), "API Error: 500 insufficient balance (1008)"),
        (Billing, Some(429), "Your org is out of usage · add funds to continue"),
        (Billing, Some(429), "Your group's usage limit is set to $0"),
        (Policy, Some(429), "This service is disabled for your org"),
        (Policy, None, "Your usage allocation has been disabled by your admin"),
        (Policy, Some(403), "Your organization has disabled Claude subscription access for Claude Code"),
        (Policy, Some(400), "This organization has been disabled."),
        (Policy, None, "Claude Code cannot be launched inside another Claude Code session"),
        (Throttle, Some(429), "API Error: Server is temporarily limiting requests (not your usage limit)"),
        (Throttle, Some(429), "API Error: Request rejected (429) · this may be a temporary capacity issue."),
        (Throttle, Some(429), "API Error: Request rejected (429) · High concurrency usage of this API (1302)"),
        (Throttle, Some(429), "Something never seen before"),
        (Unavailable, Some(529), "API Error: Repeated 529 Overloaded errors"),
        (Auth, None, "Not logged in · Please run /login"),
        (Auth, Some(401), "Invalid API key · Fix external API key"),
        (Auth, Some(403), "OAuth token revoked · Please run /login"),
        (Auth, None, "OAuth token has expired · Please run /login"),
        (Auth, None, "Login expired · Please run /login"),
        (Auth, None, "Failed to authenticate: OAuth session expired and could not be refreshed"),
        (Auth, Some(401), "Please run /login · API Error: 401 Invalid authentication credentials"),
        (Invalid, Some(400), "Prompt is too long"),
        (Invalid, Some(403), "Please run /login · API Error: 403 Something never seen before"),
        (Invalid, None, "No conversation found with session ID: 1cef6baa"),
        (Crash, None, "Claude configuration file at /home/user/.claude.json is corrupted"),
        (Crash, None, "Something never seen before"),
    ];
    for &(kind, status, text) in cases {
        let failure = failure(&[result(status, text)]);
        assert_eq!(failure.kind, kind, "{text}");
        assert!(failure.message.starts_with(text.trim_end_matches('.')), "{failure}");
    }
}

#[test]
fn fields_decide_when_the_wording_is_new() {
    let spent =
        failure(&[rejected("five_hour", Some(1_799_161_200)), result(Some(429), "Time for tea")]);
    assert_eq!((spent.kind, spent.retry_at.unwrap().as_second()), (Quota, 1_799_161_200));
    assert_eq!(
        failure(&[rejected("five_hour", None), result(Some(429), "Time for tea")]).kind,
        Throttle
    );
    for (error, kind) in [
        ("oauth_org_not_allowed", Policy),
        ("account_on_hold", Policy),
        ("verification_required", Policy),
        ("cloud_credential_error", Auth),
        ("billing_error", Billing),
        ("overloaded", Unavailable),
    ] {
        let said = json!({"type": "assistant", "message": {}, "error": error});
        assert_eq!(failure(&[said, result(None, "Time for tea")]).kind, kind);
    }
}

#[test]
fn a_spent_window_is_no_matter_for_a_person_whatever_else_is_said() {
    let text = "You've hit your 5-hour limit · and your monthly spend limit";
    let spent = failure(&[rejected("five_hour", Some(1_799_161_200)), result(Some(429), text)]);
    assert!(spent.kind == Quota && spent.scope.is_everything());
}

#[test]
fn a_success_that_stops_short_of_the_answer_is_none() {
    for (field, value, kind) in [
        ("terminal_reason", json!("aborted_tools"), Crash),
        ("stop_reason", json!("max_tokens"), Invalid),
        ("stop_reason", json!("refusal"), Invalid),
        ("num_turns", json!(0), Empty),
    ] {
        let end =
            json!({"type": "result", "subtype": "success", "result": "A notice", field: value});
        assert_eq!(failure(&[end]).kind, kind, "{field}");
    }
}

#[test]
fn one_models_limit_leaves_the_others() {
    let worded =
        failure(&[result(Some(429), "You've hit your Opus limit · resets 3:45pm · try Sonnet")]);
    let stated =
        failure(&[rejected("seven_day_opus", Some(1_799_161_200)), result(Some(429), "No")]);
    for failure in [worded, stated] {
        assert_eq!(failure.kind, Quota);
        assert!(
            failure.scope.contains("claude-opus-5-6")
                && !failure.scope.contains("claude-sonnet-5-6")
        );
    }
}

#[tokio::test]
async fn a_tools_output_does_not_explain_a_crash() {
    let rig = crate::rig(Default::default());
    rig.sandbox.write("project/log", "429 You've hit your usage limit");
    rig.ask("READ log\nFAIL crash").await.failed(Crash);
}
