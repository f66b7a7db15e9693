//! The rules of print mode, as they serve Cursor over ACP.

use std::{fs, path::Path, time::SystemTime};

use fleet_core::{Access, ToolKind};
use fleet_tests::built;
use fleet_vendors::CursorAcp;
use serde_json::{Value, json};

use crate::{Arc, Rig, Sandbox};

fn rig(access: Access) -> Rig {
    let sandbox = Sandbox::default();
    sandbox.install("cursor-agent", built("stand-in-acp"));
    let adapter = CursorAcp::new(sandbox.profile(|_| {}));
    let mut rig = Rig::new(sandbox, Arc::new(adapter));
    rig.template.access = access;
    rig
}

fn log(rig: &Rig) -> Vec<Value> {
    let log = rig.sandbox.read("home/agent/log");
    log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The config folder of the last start.
fn config_dir(rig: &Rig) -> String {
    let start = log(rig).into_iter().rfind(|message| message["method"] == "start").unwrap();
    start["env"]["CURSOR_CONFIG_DIR"].as_str().unwrap().to_owned()
}

fn denied(rig: &Rig) -> Value {
    let config = fs::read(Path::new(&config_dir(rig)).join("cli-config.json")).unwrap();
    serde_json::from_slice::<Value>(&config).unwrap()["permissions"]["deny"].take()
}

/// A step in which a call of `kind` begins and ends, and asks no leave.
fn unasked(kind: &str, path: &str, output: Value) -> String {
    let call = json!({"sessionUpdate": "tool_call", "toolCallId": kind, "kind": kind,
        "status": "completed", "locations": [{"path": path}], "rawOutput": output});
    format!("CALL update {call}\n")
}

#[tokio::test]
async fn a_session_is_found_under_the_rules_of_each_turn() {
    let mut rig = rig(Access::Read);
    let session = rig.ask("SAY hi").await.conversation.clone().unwrap();
    assert_eq!(denied(&rig), json!(["Mcp(*:*)", "Shell(*)", "Write(**)"]));
    let store = format!("acp-sessions/{}/store.db", session.id);
    rig.sandbox.write(Path::new(&config_dir(&rig)).join(&store), "");

    rig.template.resume = Some(session);
    for (access, rules) in
        [(Access::Edit, json!(crate::DENIED_UNDER_EDIT)), (Access::Full, json!([]))]
    {
        rig.template.access = access;
        rig.template.resume = rig.ask("SAY hi").await.conversation.clone();
        assert_eq!(denied(&rig), rules);
        assert!(Path::new(&config_dir(&rig)).join(&store).exists(), "{access}");
    }
}

#[tokio::test]
async fn a_call_that_a_rule_denied_is_a_refusal() {
    let script =
        unasked("execute", ".", Value::Null) + &unasked("edit", "a", json!({"error": "no"}));
    for (access, refused) in [
        (Access::Read, vec![ToolKind::Edit, ToolKind::Shell]),
        (Access::Edit, vec![ToolKind::Shell]),
        (Access::Full, vec![]),
    ] {
        let run = rig(access).ask(&format!("{script}SAY done")).await;
        assert_eq!(run.refused, refused.into_iter().collect(), "{access}");
    }
}

#[tokio::test]
async fn a_request_to_read_past_the_boundary_is_refused_below_full() {
    for (access, answer) in [(Access::Edit, "no"), (Access::Full, "yes")] {
        let rig = rig(access);
        let outside = rig.sandbox.write("home/private", "");
        let request = json!({"method": "session/request_permission", "params": {
            "toolCall": {"toolCallId": "a", "kind": "read", "locations": [{"path": outside}]},
            "options": [{"optionId": "yes", "kind": "allow_once"},
                {"optionId": "no", "kind": "reject_once"}]}});
        rig.ask(&format!("CALL request {request}\nSAY done")).await.answer();
        let chosen = |reply: &Value| reply["result"]["outcome"]["optionId"] == answer;
        assert!(log(&rig).iter().any(chosen), "{access}: {:?}", log(&rig).last());
    }
}

#[tokio::test]
async fn a_plan_of_cursors_own_is_no_edit() {
    let rig = rig(Access::Edit);
    let plan = rig.sandbox.path("home/.cursor/plans/a.plan.md").display().to_string();
    let run = rig.ask(&format!("{}WRITE a\nSAY done", unasked("edit", &plan, Value::Null))).await;
    assert_eq!(run.edited, [rig.sandbox.path("project/a").display().to_string()].into());
}

#[tokio::test]
async fn an_edit_that_left_no_trace_is_a_refusal_though_it_reports_no_error() {
    for access in [Access::Read, Access::Edit] {
        let rig = rig(access);
        let file = fs::File::create(rig.sandbox.path("project/old")).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let run = rig.ask(&format!("{}SAY done", unasked("edit", "old", Value::Null))).await;
        assert!(run.refused.contains(&ToolKind::Edit) && run.edited.is_empty(), "{run:#?}");
        // One that got past the rules is left for the guard to find.
        let run = rig.ask("WRITE old\nSAY done").await;
        assert!(run.refused.is_empty() && run.could_have_written, "{run:#?}");
    }
}

#[tokio::test]
async fn a_denied_folder_does_not_shut_a_job_out_of_its_own() {
    let mut rig = rig(Access::Edit);
    let secret = rig.sandbox.write("home/secret", "");
    rig.template.deny = vec![rig.sandbox.path(""), secret];
    let request = json!({"method": "session/request_permission", "params": {
        "toolCall": {"toolCallId": "a", "kind": "read", "locations": [{"path": "own"}]},
        "options": [{"optionId": "yes", "kind": "allow_once"}]}});
    let run = rig.ask(&format!("CALL request {request}\nSAY done")).await;
    assert!(run.refused.is_empty(), "{run:#?}");
    let rules: Vec<String> = serde_json::from_value(denied(&rig)).unwrap();
    let reads: Vec<_> = rules.iter().filter(|rule| rule.starts_with("Read")).collect();
    assert!(!reads.is_empty() && reads.iter().all(|rule| rule.contains("secret")), "{reads:?}");
    assert!(rig.can().deny_paths);
}
