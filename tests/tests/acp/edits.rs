//! The events of an edit, by which a job is judged.

use fleet_core::{ToolKind, ToolStatus, adapter::Progress};
use serde_json::{Value, json};

use crate::rig;

/// How each path ends when an agent sends `call`, with `$ROOT/` left off.
async fn endings(mut call: Value) -> Vec<(ToolKind, ToolStatus, String)> {
    let rig = rig("acp");
    call["sessionUpdate"] = "tool_call".into();
    let run = rig.ask(&format!("CALL update {call}")).await;
    let root = rig.sandbox.path("").display().to_string();
    let mut endings = Vec::new();
    for progress in run.progress {
        if let Progress::Tool(tool) = progress
            && tool.status != ToolStatus::Started
        {
            endings.push((tool.kind, tool.status, tool.detail.unwrap().replace(&root, "")));
        }
    }
    endings
}

#[tokio::test]
async fn each_path_is_reported_whole() {
    let long = "deep/".repeat(500) + "file";
    let call = json!({"kind": "move", "status": "completed", "rawInput": {"command": "rename"},
        "locations": [{"path": long}, {"path": "$ROOT/home/moved"}]});
    let done = |path: String| (ToolKind::Edit, ToolStatus::Done, path);
    assert_eq!(endings(call).await, [done(format!("project/{long}")), done("home/moved".into())]);
}

#[tokio::test]
async fn no_path_of_a_failed_edit_is_done() {
    let call = json!({"kind": "edit", "status": "completed", "rawOutput": {"error": "no room"},
        "locations": [{"path": "a"}, {"path": "b"}]});
    let failed = |path: &str| (ToolKind::Edit, ToolStatus::Failed, path.to_owned());
    assert_eq!(endings(call).await, [failed("project/a"), failed("project/b")]);
}

#[tokio::test]
async fn only_a_write_that_stays_in_the_agents_notes_is_thinking() {
    let call = json!({"kind": "edit", "status": "completed", "locations": [
        {"path": "$ROOT/home/.claude/plans/next.md"},
        {"path": "$ROOT/home/.claude/plans/../settings.json"},
    ]});
    let kinds: Vec<_> = endings(call).await.into_iter().map(|(kind, ..)| kind).collect();
    assert_eq!(kinds, [ToolKind::Think, ToolKind::Edit]);
}
