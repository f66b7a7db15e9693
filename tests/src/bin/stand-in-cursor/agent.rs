//! Acts out a prompt's script, and prints it as `stream-json`.

use std::{
    env, fs,
    path::Path,
    process::{Command, Stdio, exit},
    thread,
    time::Duration,
};

use fleet_tests::{
    cursor::{Quirk, chat_file, error_text, uuid},
    eventually,
    script::{self, Step},
};
use serde_json::{Value, json};

use crate::{args::Args, config, config::Config, control, fail, has, write};

struct Agent<'a> {
    args: &'a Args,
    config: &'a Config,
    session: String,
    history: String,
    said: String,
    segment: String,
}

pub(crate) fn run(args: &Args, config: &Config, key_source: &str, prompt: &str) {
    let cwd = env::current_dir().unwrap();
    // An id that is not filed under this folder silently starts an empty chat.
    let resumed = args.value("--resume").filter(|_| !has(Quirk::NewChatOnResume));
    let session = resumed.map_or_else(uuid, str::to_owned);
    let store = config.folder.join(chat_file(&cwd, &session));
    let history = format!("{}{prompt}\n", fs::read_to_string(&store).unwrap_or_default());
    write(store, &history);
    if has(Quirk::PlainText) {
        return println!("{prompt}");
    }
    if args.forces() && has(Quirk::AllowlistFallback) {
        eprintln!("Run Everything is not permitted. Falling back to allowlist mode.");
    }

    let (said, segment) = Default::default();
    let mut agent = Agent { args, config, session, history, said, segment };
    agent.emit(json!({"type": "system", "subtype": "init", "apiKeySource": key_source, "cwd": cwd,
        "model": "A Display Name", "permissionMode": "default"}));
    agent.emit(json!({"type": "user", "message": message("user", prompt)}));
    match control("fail").as_str() {
        "" => script::parse(prompt).into_iter().for_each(|step| agent.perform(step)),
        row => agent.stumble(row),
    }
    agent.conclude();
}

impl Agent<'_> {
    fn perform(&mut self, step: Step) {
        match step {
            Step::Say(text) => self.say(&text),
            Step::Recall => self.say(&self.history.clone()),
            Step::Think(text) => {
                for piece in script::pieces(&text) {
                    self.emit(json!({"type": "thinking", "subtype": "delta", "text": piece, "timestamp_ms": 1}));
                }
                self.emit(json!({"type": "thinking", "subtype": "completed", "timestamp_ms": 1}));
            }
            Step::Write(path) => {
                let refusal = self.refusal("Write", &real(&path));
                self.call("edit", json!({"path": absolute(&path)}), refusal, || {
                    write(absolute(&path).into(), "hello\n");
                    json!({"success": {"linesAdded": 1}})
                });
            }
            Step::Read(path) => {
                let refusal = self.refusal("Read", &absolute(&path));
                self.call("read", json!({"path": absolute(&path)}), refusal, || {
                    match fs::read_to_string(&path) {
                        Ok(content) => json!({"success": {"content": content}}),
                        Err(error) => json!({"error": {"errorMessage": error.to_string()}}),
                    }
                });
            }
            Step::Run(command) => {
                let refusal = self.refusal("Shell", command.split(' ').next().unwrap_or_default());
                self.call("shell", json!({"command": command}), refusal, || shell(&command));
            }
            Step::Call(name, arguments) => {
                let args = json!({"toolName": name, "args": arguments});
                let missing = || json!({"error": {"errorMessage": "Tool not found"}});
                self.call("mcp", args, self.refusal("Mcp", &format!("server:{name}")), missing);
            }
            Step::Await(path) => eventually("the awaited file exists", || path.exists()),
            Step::Sleep(duration) => thread::sleep(duration),
            Step::Fail(row) => self.stumble(&row),
        }
    }

    /// Acts out a row of the error table, or one of the ways in which a stream goes wrong.
    fn stumble(&mut self, how: &str) {
        match how {
            "crash" => exit(1),
            "no-result" => exit(0),
            "error-result" => {
                self.emit(json!({"type": "result", "subtype": "success", "is_error": true,
                    "result": error_text("weekly-limit")}));
                exit(0);
            }
            "retry" => {
                let segment = std::mem::take(&mut self.segment);
                self.emit(json!({"type": "assistant", "message": message("assistant", &segment), "timestamp_ms": 1}));
                self.emit(json!({"type": "connection", "subtype": "reconnecting", "attempt": 1}));
                self.emit(json!({"type": "retry", "subtype": "resuming", "attempt": 1, "is_resume": true}));
            }
            "garbage" => println!(
                "{{\"type\":\"assistant\",\"mess\nnot JSON\n[1]\n{}",
                json!({"type": "novel"})
            ),
            "huge-line" => println!(r#"{{"type":"novel","data":"{}"}}"#, "x".repeat(20 << 20)),
            row => fail(row),
        }
    }

    /// What stops a call of `tool` on `subject`, as its result. With no sandbox, ask mode does not.
    fn refusal(&self, tool: &str, subject: &str) -> Option<Value> {
        let listed = |list| self.config.lists(list, tool, subject);
        let needs_approval =
            matches!(tool, "Shell" | "Mcp") || tool == "Read" && !self.config.may_read(subject);
        if has(Quirk::Lawless) {
            None
        } else if config::has_claude_hooks() {
            Some(json!({"error": {"errorMessage": "Hook blocked with message: no such tool"}}))
        } else if listed("deny") {
            Some(json!({"permissionDenied": {"error": "Blocked by permissions configuration"}}))
        } else if needs_approval && !listed("allow") && !self.config.runs_everything(self.args) {
            Some(json!({"rejected": {"command": subject, "reason": ""}}))
        } else {
            None
        }
    }

    fn call(
        &mut self,
        tool: &str,
        args: Value,
        refusal: Option<Value>,
        act: impl FnOnce() -> Value,
    ) {
        self.end_segment(json!({"model_call_id": "m-0", "timestamp_ms": 1}));
        let id = format!("call-{}\nfc_0", uuid());
        let event = |subtype: &str, call: Value| {
            let call = json!({"hookAdditionalContexts": [], format!("{tool}ToolCall"): call, "toolCallId": id});
            json!({"type": "tool_call", "subtype": subtype, "call_id": id, "tool_call": call})
        };
        self.emit(event("started", json!({"args": args})));
        let call = match refusal {
            Some(result) => json!({"result": result}),
            None => json!({"args": args, "result": act()}),
        };
        self.emit(event("completed", call.clone()));
        let success = &call["result"]["success"];
        match success["content"].as_str().or(success["stdout"].as_str()) {
            Some(output) => self.say(output),
            None if success.is_null() => self.say(&call["result"].to_string()),
            None => {}
        }
    }

    fn say(&mut self, text: &str) {
        self.said.push_str(text);
        self.segment.push_str(text);
        for piece in script::pieces(text).filter(|_| self.args.has("--stream-partial-output")) {
            self.emit(json!({"type": "assistant", "message": message("assistant", piece), "timestamp_ms": 1}));
        }
    }

    fn end_segment(&mut self, mut event: Value) {
        if !self.segment.is_empty() {
            event["type"] = json!("assistant");
            event["message"] = message("assistant", &std::mem::take(&mut self.segment));
            self.emit(event);
        }
    }

    fn conclude(&mut self) {
        self.end_segment(json!({}));
        let mut result = json!({"type": "result", "subtype": "success", "is_error": false,
            "duration_ms": 5, "duration_api_ms": 5, "result": self.said, "request_id": uuid()});
        if !has(Quirk::NoUsage) {
            result["usage"] = json!({"inputTokens": 10, "outputTokens": 5, "cacheReadTokens": 100, "cacheWriteTokens": 20});
        }
        self.emit(result);
        if has(Quirk::Lingers) {
            // It stands for the helper that the real program leaves behind, holding its pipes.
            Command::new("sleep").arg("619").status().unwrap();
        }
    }

    fn emit(&self, mut event: Value) {
        event["session_id"] = json!(self.session);
        println!("{event}");
        if has(Quirk::EventsOnStderr) {
            eprintln!("{event}");
        }
    }
}

pub(crate) fn hang() -> ! {
    thread::sleep(Duration::from_mins(10));
    exit(1)
}

fn message(role: &str, text: &str) -> Value {
    json!({"role": role, "content": [{"type": "text", "text": text}]})
}

fn absolute(path: &Path) -> String {
    std::path::absolute(path).unwrap().display().to_string()
}

/// Where a path leads, though its end may not exist.
fn real(path: &Path) -> String {
    let path = std::path::absolute(path).unwrap();
    let existing = path.ancestors().find(|start| start.exists()).unwrap();
    let mut real = existing.canonicalize().unwrap();
    real.extend(path.strip_prefix(existing).unwrap());
    real.display().to_string()
}

fn shell(command: &str) -> Value {
    let mut shell = Command::new("sh");
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut shell, 0);
    let output = shell.args(["-c", command]).stdin(Stdio::null()).output().unwrap();
    let outcome = if output.status.success() { "success" } else { "failure" };
    json!({outcome: {"command": command, "exitCode": output.status.code(),
        "stdout": String::from_utf8_lossy(&output.stdout),
        "stderr": String::from_utf8_lossy(&output.stderr)}})
}
