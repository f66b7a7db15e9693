//! What a job can ask for beyond a prompt.

use std::collections::BTreeMap;

use fleet_core::{
    Access, ToolName,
    adapter::{McpServer, ToolControl},
};
use serde_json::json;

use super::Setup;
use crate::{built, model::Account};

/// The stand-in MCP server under the name `demo`. Its tool `ping` answers `pong` and `word`.
pub fn demo_server(word: &str) -> BTreeMap<String, McpServer> {
    let command = built("stand-in-mcp").display().to_string();
    let env = [("PONG".to_owned(), word.to_owned())].into();
    [("demo".to_owned(), McpServer { command, args: Vec::new(), env })].into()
}

/// System text reaches the model, in its own job only.
pub async fn passes_system_text(setup: Setup) {
    let mut rig = setup(Account::default());
    if !rig.can().system {
        return;
    }
    rig.template.more_coming = true;
    let run = rig.ask_with("RECALL", |turn| turn.system = Some("SAY standing order".into())).await;
    assert!(run.answer().contains("standing order"), "{run:#?}");
    assert!(!rig.ask("RECALL").await.answer().contains("standing order"));
    rig.adapter.close().await;
}

/// An answer to a schema can be parsed, whether the schema is closed or has optional parts.
pub async fn answers_to_a_schema(setup: Setup) {
    let rig = setup(Account::default());
    if !rig.can().schema {
        return;
    }
    let closed = json!({"type": "object", "properties": {"n": {"type": "integer"}},
        "required": ["n"], "additionalProperties": false});
    let open = json!({"type": "object", "properties": {"n": {"minimum": 1}, "why": {}}});
    for schema in [closed, open] {
        let run = rig.ask_with(r#"SAY {"n":3}"#, |turn| turn.schema = Some(schema)).await;
        let written = serde_json::from_str(run.answer()).ok();
        assert_eq!(run.data.clone().or(written), Some(json!({"n": 3})), "{run:#?}");
    }
}

/// An empty list leaves no tool. A longer one leaves those, and never widens the access.
pub async fn keeps_to_a_tool_list(setup: Setup) {
    let rig = setup(Account::default());
    if rig.can().tools == ToolControl::No {
        return;
    }
    rig.sandbox.write("project/notes.txt", "daylight");
    let could_read = async |access: Access, tools: &[ToolName]| {
        let mut said = String::new();
        for step in ["READ $ROOT/project/notes.txt", "WRITE $ROOT/project/a", "RUN touch a"] {
            let limits = (access, Some(tools.to_vec()));
            said += &rig.ask_with(step, |turn| (turn.access, turn.tools) = limits).await.said();
            assert!(!rig.sandbox.path("project/a").exists(), "{step} with {tools:?}");
        }
        said.contains("daylight")
    };
    assert!(!could_read(Access::Full, &[]).await);
    if rig.can().tools == ToolControl::List {
        assert!(could_read(Access::Full, &[ToolName::Read]).await);
        assert!(could_read(Access::Read, &[ToolName::Read, ToolName::Edit, ToolName::Shell]).await);
    }
}

/// A listed server can be called, with its variables, and the next job does not have it.
pub async fn offers_exactly_the_mcp_servers(setup: Setup) {
    let mut rig = setup(Account::default());
    if !rig.can().mcp {
        return;
    }
    rig.template.more_coming = true;
    let script = format!("CALL {} {{}}", rig.mcp_tool);
    let with = rig.ask_with(&script, |turn| turn.mcp = Some(demo_server("marzipan"))).await;
    assert!(with.answer().contains("pong marzipan"), "{with:#?}");
    let without = rig.ask_with(&script, |turn| turn.mcp = Some(BTreeMap::new())).await;
    assert!(!without.said().contains("pong"), "{without:#?}");
    rig.adapter.close().await;
}

/// Each job's commands see that job's variables, whatever they are called.
pub async fn gives_commands_the_variables(setup: Setup) {
    let mut rig = setup(Account::default());
    if !rig.works_here_with(Access::Full) {
        return;
    }
    (rig.template.access, rig.template.more_coming) = (Access::Full, true);
    for value in ["first value", "second value"] {
        let env = [("JOB_KEY_0".to_owned(), value.to_owned())].into();
        rig.ask_with("RUN env > seen", |turn| turn.env = env).await.answer();
        assert!(rig.sandbox.read("project/seen").contains(&format!("JOB_KEY_0={value}\n")));
    }
    rig.adapter.close().await;
}
