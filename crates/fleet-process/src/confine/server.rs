//! A shim as a stdio MCP server, for vendors whose own shell cannot be replaced.

use std::{collections::HashMap, ffi::OsString, io, time::Duration};

use fleet_core::{adapter::Launch, text};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    task::{AbortHandle, JoinSet},
};

use crate::{host::Host, process::Process};

/// The name of the server's one tool.
pub const SERVER_TOOL: &str = "shell";
/// The longest that the server lets a command run.
pub const LONGEST_CALL: Duration = Duration::from_secs(3600);
const USUAL_CALL: Duration = Duration::from_secs(600);
/// How much of the end of a command's output the agent gets.
const OUTPUT_BYTES: usize = 30_000;
const METHOD_NOT_FOUND: i32 = -32601;

/// Serves until stdin closes, and then kills what is still running.
pub(super) fn serve(shim: OsString) -> io::Result<()> {
    let shell = Launch {
        program: shim.into(),
        args: vec!["-c".into()],
        env: std::env::vars_os().collect(),
        cwd: std::env::current_dir()?,
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(answer(shell))
}

async fn answer(shell: Launch) -> io::Result<()> {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    let mut tasks = JoinSet::new();
    let mut calls: HashMap<String, AbortHandle> = HashMap::new();
    while let Some(line) = lines.next_line().await? {
        while tasks.try_join_next().is_some() {}
        calls.retain(|_, call| !call.is_finished());
        let Ok(message) = serde_json::from_str::<Value>(&line) else { continue };
        let (id, params) = (message["id"].clone(), &message["params"]);
        match message["method"].as_str() {
            Some("notifications/cancelled") => {
                if let Some(call) = calls.remove(&params["requestId"].to_string()) {
                    call.abort();
                }
            }
            None => {}
            Some(_) if id.is_null() => {}
            Some("initialize") => reply(&id, "result", greeting(params)),
            Some("ping") => reply(&id, "result", json!({})),
            Some("tools/list") => reply(&id, "result", json!({"tools": [tool()]})),
            Some("tools/call") if params["name"] == SERVER_TOOL => {
                let (key, call) =
                    (id.to_string(), call(shell.clone(), params["arguments"].clone()));
                calls.insert(key, tasks.spawn(async move { reply(&id, "result", call.await) }));
            }
            Some(_) => reply(&id, "error", json!({"code": METHOD_NOT_FOUND, "message": "unknown"})),
        }
    }
    tasks.shutdown().await;
    Ok(())
}

fn reply(id: &Value, field: &str, value: Value) {
    println!("{}", json!({"jsonrpc": "2.0", "id": id, field: value}));
}

fn greeting(params: &Value) -> Value {
    json!({
        // A single tool with text for its result is the same in every version.
        "protocolVersion": params["protocolVersion"],
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "fleet", "version": env!("CARGO_PKG_VERSION")},
    })
}

fn tool() -> Value {
    let timeout = format!("Seconds to allow. The default is {}.", USUAL_CALL.as_secs());
    json!({
        "name": SERVER_TOOL,
        "description": "Runs a bash command in the working folder, and returns its output. It can \
            write only there and in $TMPDIR, and may have no network. Nothing outlives the call.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "command": {"type": "string", "description": "The command."},
                "timeout": {"type": "integer", "description": timeout},
            },
            "required": ["command"],
        },
    })
}

async fn call(mut shell: Launch, arguments: Value) -> Value {
    let result = |text: &str, is_error: bool| json!({"content": [{"type": "text", "text": text}], "isError": is_error});
    let Some(command) = arguments["command"].as_str() else {
        return result("`command` is missing", true);
    };
    let limit = arguments["timeout"].as_u64().map_or(USUAL_CALL, Duration::from_secs);
    shell.arg(format!("exec 2>&1\n{command}"));
    let mut process = match Process::spawn(&Host::default(), &shell).await {
        Ok(process) => process,
        Err(failure) => return result(&failure.message, true),
    };
    process.close_stdin();
    let mut output = String::new();
    let finish = async {
        while let Some(more) = process.next_text().await {
            output.push_str(&more);
            if output.len() > 2 * OUTPUT_BYTES {
                output = text::last_words(&output, OUTPUT_BYTES).to_owned();
            }
        }
        process.exited().await
    };
    let (ending, is_error) = match tokio::time::timeout(limit.min(LONGEST_CALL), finish).await {
        Ok(status) => (status.to_string(), false),
        Err(_) => ("killed: out of time".to_owned(), true),
    };
    let output = text::last_words(&output, OUTPUT_BYTES);
    result(&format!("{output}{}\n[{ending}]", process.stderr()), is_error)
}
