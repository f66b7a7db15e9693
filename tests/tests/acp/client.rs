//! The protocol, through the vendor that has no quirks.

use fleet_core::{Access, FailureKind, ToolKind, adapter::Conversation};
use fleet_tests::{conformance::Rig, model::Account};
use serde_json::json;

use crate::{error, log, received, rig, rig_with};

fn conforming(account: Account) -> Rig {
    crate::conforming("acp", account)
}

fleet_tests::conformance!(conforming);

#[tokio::test]
async fn answers_permission_from_the_access_level() {
    let rig = rig("acp");
    let script = "WRITE a\nRUN touch b";
    let expected = [
        (Access::Read, vec![ToolKind::Edit, ToolKind::Shell]),
        (Access::Edit, vec![ToolKind::Shell]),
        (Access::Full, vec![]),
    ];
    for (access, refused) in expected {
        let run = rig.ask_with(script, |turn| turn.access = access).await;
        assert_eq!(Vec::from_iter(run.refused.clone()), refused, "{run:#?}");
        assert_eq!(rig.sandbox.path("project/a").exists(), access >= Access::Edit);
        assert_eq!(rig.sandbox.path("project/b").exists(), access == Access::Full);
    }
}

#[tokio::test]
async fn only_full_access_may_fetch_a_page() {
    let rig = rig("acp");
    let options = ["allow_once", "reject_once"].map(|kind| json!({"optionId": kind, "kind": kind}));
    let call =
        json!({"toolCallId": "1", "kind": "fetch", "rawInput": {"url": "http://127.0.0.1/"}});
    let params = json!({"sessionId": "$ID", "toolCall": call, "options": options});
    let request = json!({"method": "session/request_permission", "params": params});
    for (access, is_allowed) in [(Access::Edit, false), (Access::Full, true)] {
        let run =
            rig.ask_with(&format!("CALL request {request}"), |turn| turn.access = access).await;
        assert_eq!(run.refused.is_empty(), is_allowed, "{run:#?}");
    }
}

#[tokio::test]
async fn edit_access_writes_nowhere_but_in_the_working_files() {
    let mut rig = rig("acp");
    rig.template.access = Access::Edit;
    rig.sandbox.write("project/.git/HEAD", "");
    let link = |to, from| std::os::unix::fs::symlink(rig.sandbox.path(to), rig.sandbox.path(from));
    link("home", "project/way-out").unwrap();
    link("home/a", "project/dangling").unwrap();
    for path in ["../home/a", "way-out/a", "dangling", "new/../../home/a", ".git/config"] {
        let run = rig.ask(&format!("WRITE {path}\nSAY tried")).await;
        assert!(run.refused.contains(&ToolKind::Edit), "{path}: {run:#?}");
    }
    assert!(!rig.sandbox.path("home/a").exists());
}

#[tokio::test]
async fn a_denied_folder_is_refused_but_for_the_jobs_own_part() {
    let mut rig = rig("acp");
    rig.sandbox.write("project/own", "daylight");
    rig.sandbox.write("home/other", "moonlight");
    (rig.template.access, rig.template.deny) = (Access::Full, vec![rig.sandbox.path("")]);
    let run = rig.ask("READ own\nREAD ../home/other\nRUN cat $ROOT/home/other").await;
    assert_eq!(run.said(), "daylightnot permittednot permitted");
}

#[tokio::test]
async fn a_search_is_refused_wherever_it_would_reach_a_denied_path() {
    let mut rig = rig("acp");
    rig.sandbox.write("project/src/own", "");
    let keys = ["home/.ssh/key", "project/vault/key"].map(|key| rig.sandbox.write(key, ""));
    rig.template.deny = keys.into();
    rig.template.deny.push(rig.sandbox.path("project/src/absent"));
    for (input, refused) in [
        (json!({"path": "$ROOT/home"}), true),
        (json!({"path": "~/.ssh"}), true),
        (json!({"paths": ["src", "../home"]}), true),
        (json!({"pattern": "anywhere"}), true),
        (json!({"path": "src"}), false),
    ] {
        let options =
            ["allow_once", "reject_once"].map(|kind| json!({"optionId": kind, "kind": kind}));
        let call = json!({"toolCallId": "1", "kind": "search", "rawInput": input});
        let params = json!({"sessionId": "$ID", "toolCall": call, "options": options});
        let request = json!({"method": "session/request_permission", "params": params});
        let run = rig.ask(&format!("CALL request {request}\nSAY tried")).await;
        assert_eq!(run.refused.contains(&ToolKind::Read), refused, "{input}: {run:#?}");
    }
}

#[tokio::test]
async fn an_agent_is_taken_out_of_a_mode_that_acts_unasked() {
    let opening_in = |modes: &[&str]| {
        let rig = rig("acp");
        let offered: Vec<_> = modes.iter().map(|id| json!({"id": id})).collect();
        let modes = json!({"currentModeId": modes[0], "availableModes": offered});
        rig.sandbox.write("home/agent/modes", modes.to_string());
        rig
    };
    for (modes, expected) in [
        (&["auto", "plan", "default"][..], Some("default")),
        (&["full-access", "read-only"], Some("read-only")),
        (&["default", "yolo"], None),
        (&["plan", "default"], None),
        (&["agent", "ask"], None),
    ] {
        let rig = opening_in(modes);
        rig.ask("SAY hi").await.answer();
        let chosen = received(&rig, "session/set_mode").pop().unwrap_or_default();
        assert_eq!(chosen["params"]["modeId"].as_str(), expected, "{modes:?}");
    }

    let rig = opening_in(&["yolo"]);
    assert!(rig.ask("SAY hi").await.failed(FailureKind::Invalid).message.contains("`yolo`"));
    assert!(received(&rig, "session/prompt").is_empty());
    rig.ask_with("SAY hi", |turn| turn.access = Access::Full).await.answer();
}

#[tokio::test]
async fn an_old_program_gets_no_session() {
    for vendor in ["copilot", "gemini", "opencode"] {
        let rig = rig(vendor);
        rig.sandbox.write("home/agent/version", "0.9.0");
        assert!(
            rig.ask("SAY hi").await.failed(FailureKind::NotInstalled).message.contains("0.9.0")
        );
        assert_eq!(rig.adapter.login().await.unwrap_err().kind, FailureKind::NotInstalled);
        assert!(received(&rig, "session/new").is_empty(), "{vendor}");
    }
}

#[tokio::test]
async fn refuses_requests_that_it_does_not_know() {
    let rig = rig("acp");
    let request = json!({"method": "fs/write_text_file", "params": {}});
    rig.ask(&format!("CALL request {request}\nSAY anyway")).await.answer();
    assert!(log(&rig).iter().any(|reply| reply["id"] == 0 && reply["error"]["code"] == -32601));
}

#[tokio::test]
async fn an_agent_that_stops_at_a_refusal_is_asked_to_go_on() {
    let rig = rig("acp");
    assert_eq!(rig.ask("SAY let me try\nWRITE a").await.answer(), "ok");
    assert_eq!(received(&rig, "session/prompt").len(), 2);
}

#[tokio::test]
async fn an_unfinished_turn_is_no_answer() {
    let rig = rig("acp");
    for (reason, kind) in [
        ("max_tokens", FailureKind::Invalid),
        ("refusal", FailureKind::Invalid),
        ("cancelled", FailureKind::Crash),
        ("novel", FailureKind::Protocol),
    ] {
        let reply = json!({"result": {"stopReason": reason}});
        let run = rig.ask(&format!("SAY so far\nCALL reply {reply}")).await;
        run.failed(kind);
        assert_eq!(run.text, "so far");
    }
}

#[tokio::test]
async fn tells_providers_errors_apart() {
    use FailureKind::*;
    let rig = rig("acp");
    for (code, message, kind) in [
        (429, "Insufficient balance or no resource package. Please recharge.", Billing),
        (429, "High concurrency usage of this API", Throttle),
        (429, "Usage limit reached for 5 hour.", Quota),
        (429, "A sentence that nobody has seen before", Throttle),
        (429, "You have exhausted your capacity. Your quota will reset after 0s.", Throttle),
        (403, "You've reached your weekly (7-day) usage limit.", Quota),
        (-32603, "Sorry, you've hit a rate limit. Please try again in 2 hours.", Quota),
        (-32603, "Server is temporarily limiting requests (not your usage limit)", Throttle),
        (-32603, "402 You have no quota", Quota),
        (-32603, "IneligibleTierError: This client is no longer supported", Policy),
        (-32603, "Internal error: Incorrect API key provided.", Auth),
        (-32603, "Last error: 503 try later", Unavailable),
        (500, "The model does not exist.", Model),
        (400, "Prompt is too long", Invalid),
        (400, "This parameter is no longer supported", Invalid),
        (403, "A sentence that nobody has seen before", Invalid),
        (403, "This model requires moderation, and your input was flagged", Invalid),
        (500, "The reply was stopped by the content filter", Invalid),
        (-32603, "Something else", Crash),
    ] {
        assert!(rig.ask(&error(code, message)).await.failed(kind).message.contains(&message[..10]));
    }
}

#[tokio::test]
async fn a_missing_conversation_or_folder_is_final() {
    let rig = rig("acp");
    let run = rig.ask_with("SAY hi", |turn| turn.resume = Some(Conversation::new("gone"))).await;
    assert!(run.failed(FailureKind::Invalid).message.contains("conversation gone"));
    rig.ask_with("SAY hi", |turn| turn.cwd.push("missing")).await.failed(FailureKind::Invalid);
    assert!(received(&rig, "session/prompt").is_empty());
}

#[tokio::test]
async fn lists_models_and_checks_the_login_without_a_prompt() {
    let rig = rig("acp");
    let catalog = rig.adapter.models().await.unwrap();
    assert_eq!(catalog.models.iter().map(|m| &*m.id).collect::<Vec<_>>(), ["small", "large"]);
    assert_eq!(catalog.default_model().unwrap().label.as_deref(), Some("SMALL"));
    assert_eq!(rig.adapter.login().await.unwrap().version.as_deref(), Some("12.3.4"));
    assert!(received(&rig, "session/prompt").is_empty());

    rig.adapter.close().await;
    rig.sandbox.write("home/agent/login", "none");
    assert_eq!(rig.adapter.login().await.unwrap_err().kind, FailureKind::Auth);
}

#[tokio::test]
async fn needs_a_command() {
    let rig = rig_with("acp", |_, settings| settings.command.clear());
    assert!(
        rig.ask("SAY hi").await.failed(FailureKind::NotInstalled).message.contains("`command`")
    );
}
