//! A session, and what it does with a prompt.

use std::{
    env, fs,
    ops::ControlFlow::{self, Break, Continue},
    path::{Path, PathBuf},
    process::{Command, Stdio, exit},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use fleet_core::Scope;
use fleet_tests::script::{self, Step, pieces};
use serde_json::{Value, json};

use crate::{append, ask, control, demand, envelope, is_cursor, send};

pub(crate) struct Session {
    pub(crate) id: String,
    pub(crate) cancelled: AtomicBool,
    cwd: PathBuf,
}

impl Session {
    pub(crate) fn new(id: String, cwd: PathBuf) -> Self {
        Self { id, cancelled: AtomicBool::new(false), cwd }
    }

    /// Replays the session's history, if it has one.
    pub(crate) fn load(id: &str, cwd: PathBuf) -> Option<Self> {
        let session = Self::new(id.to_owned(), cwd);
        let history = session.history();
        history.iter().for_each(|prompt| session.say(&format!("replayed: {prompt}")));
        (!history.is_empty()).then_some(session)
    }

    /// Runs a prompt, and returns the reply to it.
    pub(crate) fn prompt(&self, text: &str) -> Value {
        if text.trim_start().starts_with('/') {
            return stop("end_turn");
        }
        append(&self.id, &text.into());
        let fault = Some(control("fault")).filter(|fault| !fault.is_empty()).map(Step::Fail);
        let mut steps = fault.into_iter().chain(script::parse(text));
        steps.try_for_each(|step| self.take(step)).break_value().unwrap_or_else(|| stop("end_turn"))
    }

    fn take(&self, step: Step) -> ControlFlow<Value> {
        match step {
            Step::Say(text) => pieces(&text).for_each(|piece| self.say(piece)),
            Step::Think(text) => self.chunk("agent_thought_chunk", &text),
            Step::Recall => self.say(&self.history().join("\n")),
            Step::Await(file) => self.wait(|| file.exists())?,
            Step::Sleep(duration) => {
                let start = Instant::now();
                self.wait(|| start.elapsed() >= duration)?;
            }
            Step::Read(path) => {
                let said = self.call("read", json!({"locations": [{"path": path}]}), || {
                    let file = self.cwd.join(&path);
                    if is_cursor() && is_denied_to_cursor(&file) {
                        return Continue(String::new());
                    }
                    Continue(fs::read_to_string(file).unwrap_or_default())
                })?;
                self.say(&said);
            }
            Step::Write(path) => {
                self.call("edit", json!({"locations": [{"path": path}]}), || {
                    Continue(format!("{:?}", fs::write(self.cwd.join(&path), "hello\n")))
                })?;
            }
            Step::Run(command) => {
                let call = json!({"rawInput": {"command": command}});
                self.say(&self.call("execute", call, || self.run(&command))?);
            }
            Step::Call(name, given) => return self.obey(&name, given),
            Step::Fail(kind) => return Break(self.fail(&kind)),
        }
        Continue(())
    }

    fn obey(&self, order: &str, mut given: Value) -> ControlFlow<Value> {
        match order {
            "update" => self.update(given),
            "request" => {
                if given["params"]["sessionId"] == "$ID" {
                    given["params"]["sessionId"] = self.id.as_str().into();
                }
                ask(given);
            }
            "log" => {
                eprintln!("{}", given["line"].take().as_str().unwrap().replace("$ID", &self.id))
            }
            _ => return Break(given),
        }
        Continue(())
    }

    fn fail(&self, kind: &str) -> Value {
        let (code, message, cursors) = match kind {
            "limit" => {
                (429, "Usage limit reached. It resets in 2h.", "Upgrade your plan to continue")
            }
            "auth" => (-32000, "Authentication required", "Please sign in to continue"),
            _ => exit(1),
        };
        if !is_cursor() {
            return envelope(Err((code, message)));
        }
        self.say(&format!("\n\n{cursors}"));
        stop("end_turn")
    }

    /// Makes a tool call if the client permits it, and returns what came of it.
    fn call(
        &self,
        kind: &str,
        mut call: Value,
        work: impl FnOnce() -> ControlFlow<Value, String>,
    ) -> ControlFlow<Value, String> {
        let id = format!("call-{}", fastrand::u32(..));
        call["toolCallId"] = id.as_str().into();
        self.update(json!({"sessionUpdate": "tool_call", "toolCallId": id, "title": kind,
            "kind": kind, "status": "pending", "rawInput": {}}));
        let permitted = if is_cursor() && kind != "execute" {
            call["sessionUpdate"] = "tool_call_update".into();
            self.update(call);
            true
        } else {
            self.is_permitted(&call)
        };
        let result = if permitted { work()? } else { "not permitted".to_owned() };
        let status = if permitted || is_cursor() { "completed" } else { "failed" };
        self.update(
            json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "status": status}),
        );
        Continue(result)
    }

    fn is_permitted(&self, call: &Value) -> bool {
        let kinds = ["allow_always", "reject_always", "allow_once", "reject_once"];
        let options = kinds.map(|kind| json!({"optionId": format!("id-{kind}"), "kind": kind}));
        let params = json!({"sessionId": self.id, "toolCall": call, "options": options});
        let reply = ask(json!({"method": "session/request_permission", "params": params}));
        let chosen = reply["result"]["outcome"]["optionId"].as_str().unwrap_or_default();
        demand(!chosen.ends_with("always"), "no lasting grant");
        chosen == "id-allow_once"
    }

    fn run(&self, command: &str) -> ControlFlow<Value, String> {
        let output = tempfile::NamedTempFile::new().unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).current_dir(&self.cwd).stdin(Stdio::null());
        let mut child = shell.stdout(output.reopen().unwrap()).spawn().unwrap();
        let waited = self.wait(|| child.try_wait().unwrap().is_some());
        let _ = child.kill();
        child.wait().unwrap();
        waited?;
        Continue(fs::read_to_string(output).unwrap())
    }

    fn wait(&self, mut over: impl FnMut() -> bool) -> ControlFlow<Value> {
        while !over() {
            if self.cancelled.load(Ordering::SeqCst) {
                return Break(stop("cancelled"));
            }
            thread::sleep(Duration::from_millis(5));
        }
        Continue(())
    }

    fn history(&self) -> Vec<String> {
        control(&self.id).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn say(&self, text: &str) {
        self.chunk("agent_message_chunk", text);
    }

    fn chunk(&self, kind: &str, text: &str) {
        self.update(json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}}));
    }

    fn update(&self, update: Value) {
        let params = json!({"sessionId": self.id, "update": update});
        send(json!({"method": "session/update", "params": params}));
    }
}

/// Whether a deny rule in Cursor's config forbids reading `file`.
fn is_denied_to_cursor(file: &Path) -> bool {
    let folder = PathBuf::from(env::var_os("CURSOR_CONFIG_DIR").unwrap());
    let config: Value =
        serde_json::from_slice(&fs::read(folder.join("cli-config.json")).unwrap()).unwrap();
    let rules = config["permissions"]["deny"].as_array().unwrap().iter();
    let mut globs =
        rules.filter_map(|rule| rule.as_str()?.strip_prefix("Read(")?.strip_suffix(')'));
    globs.any(|glob| Scope::only([glob]).contains(&file.to_string_lossy()))
}

fn stop(reason: &str) -> Value {
    envelope(Ok(json!({"stopReason": reason})))
}
