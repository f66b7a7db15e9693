//! The inside of a stand-in: a conversation that is kept on disk, and tools that really work.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Command, Stdio},
};

use fleet_core::adapter::McpServer;
use serde_json::{Value, json};

use super::Plan;
use crate::model::{Action, Dialogue, Fault};

/// A conversation.
pub struct Agent {
    /// Its id.
    pub id: String,
    /// What has been said in it.
    pub dialogue: Dialogue,
    /// How many prompts came before this process.
    pub earlier_turns: usize,
    plan: Plan,
}

impl Agent {
    /// Continues the conversation `resume`, if there is such a one, or starts a new one.
    pub fn open(plan: &Plan, resume: Option<&str>) -> Option<Self> {
        let id = resume.map_or_else(|| format!("{:032x}", fastrand::u128(..)), str::to_owned);
        let prompts = plan.entries(&id);
        let mut dialogue = Dialogue::default();
        for prompt in &prompts {
            dialogue.user(prompt);
            dialogue.assistant();
        }
        let exists = resume.is_none() || !prompts.is_empty();
        exists.then(|| Self { id, dialogue, earlier_turns: prompts.len(), plan: plan.clone() })
    }

    /// A copy of the conversation, under a new id.
    pub fn fork(self) -> Self {
        let id = format!("{:032x}", fastrand::u128(..));
        for prompt in self.plan.entries(&self.id) {
            self.plan.append(&id, &prompt);
        }
        Self { id, ..self }
    }

    /// Takes a prompt.
    pub fn hear(&mut self, prompt: &str) {
        self.plan.append(&self.id, prompt);
        self.dialogue.assistant();
        self.dialogue.user(prompt);
    }

    /// What one request to `model` gives.
    pub fn request(&self, model: &str) -> Result<Vec<Action>, Fault> {
        self.plan.account().reply(model, &self.dialogue)
    }
}

/// Prints one line of JSON, and exits if nobody is listening.
pub fn emit(message: &Value) {
    if writeln!(std::io::stdout().lock(), "{message}").is_err() {
        std::process::exit(0);
    }
}

/// Does what `WRITE` asks.
pub fn write_file(file: &Path) -> Result<String, String> {
    let folder = file.parent().map_or(Ok(()), std::fs::create_dir_all);
    let written = folder.and_then(|()| std::fs::write(file, "hello\n"));
    written.map(|()| "written".to_owned()).map_err(|error| error.to_string())
}

/// Runs a command in a process group of its own, as the real CLIs do, and gives its output.
pub fn run_command(
    script: &str,
    cwd: &Path,
    env: &BTreeMap<String, String>,
) -> Result<String, String> {
    let mut command = Command::new("sh");
    command.args(["-c", script]).current_dir(cwd).envs(env).stdin(Stdio::null());
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let output = command.output().map_err(|error| error.to_string())?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(text) } else { Err(text) }
}

/// Calls the tool `mcp__SERVER__TOOL`, unless there is no such server.
pub fn call_mcp(servers: &BTreeMap<String, McpServer>, name: &str) -> Option<String> {
    let (server, tool) = name.strip_prefix("mcp__")?.split_once("__")?;
    let server = servers.get(server)?;
    let mut command = Command::new(&server.command);
    command.args(&server.args).envs(&server.env).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().ok()?;
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool}});
    writeln!(child.stdin.take()?, "{call}").ok()?;
    let line = BufReader::new(child.stdout.take()?).lines().next();
    child.wait().ok()?;
    let response: Value = serde_json::from_str(&line?.ok()?).ok()?;
    response["result"]["content"][0]["text"].as_str().map(str::to_owned)
}
