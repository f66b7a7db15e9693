//! The real Claude Code as a client of `fleet mcp`.

use fleet_tests::{built, cli::Ran, lab::Lab};
use serde_json::{Value, json};

/// Has the model call one of fleet's tools. Claude prints what came back.
fn claude_calls(lab: &Lab, tool: &str, arguments: Value) -> Ran {
    let (sandbox, account) = (&lab.sandbox, lab.claude("plan"));
    sandbox.config("[accounts.helper]\nvendor = 'command'\ncommand = ['{agent}', 'helper']");
    let servers = json!({"mcpServers": {"fleet": {"command": built("fleet"), "args": ["mcp"]}}});
    let mut claude = sandbox.command(lab.install("claude"));
    claude.envs(&account.env).env("CLAUDE_CONFIG_DIR", account.home.unwrap());
    claude.args(["-p", &format!("CALL mcp__fleet__{tool} {arguments}")]);
    claude.args(["--mcp-config", &servers.to_string(), "--allowedTools", "mcp__fleet"]);
    sandbox.start(&mut claude).finish().ok()
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn claude_hands_a_job_to_another_account() {
    let lab = Lab::enter();
    lab.sandbox.write("project/notes.txt", "marmalade");
    let ran = claude_calls(&lab, "run", json!({"prompt": "READ notes.txt", "prefer": ["helper"]}));
    assert!(ran.stdout.contains("marmalade"), "{ran:?}");
    let jobs = lab.sandbox.fleet(&["jobs", "--json"]).ok().json();
    assert_eq!([&jobs[0]["account"], &jobs[0]["state"]], ["helper", "ok"]);
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn claude_is_told_why_it_cannot_have_more_access() {
    let lab = Lab::enter();
    let ran = claude_calls(&lab, "run", json!({"prompt": "WRITE a", "access": "full"}));
    assert!(ran.stdout.contains("Only the user can allow"), "{ran:?}");
    assert!(lab.sandbox.agent_runs().is_empty());
}
