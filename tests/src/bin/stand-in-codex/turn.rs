//! One turn: requests to the model, and tool calls between them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, mpsc::Receiver},
};

use fleet_core::adapter::McpServer;
use fleet_tests::{
    model::{Action, Call, Fault, USAGE},
    plan::{Agent, Plan, call_mcp, emit, run_command, write_file},
    script::pieces,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::limits;

const TURN: &str = "turn";

/// A turn's way to the client, which falls silent once the turn is over.
pub(crate) struct Line {
    pub(crate) thread: String,
    pub(crate) over: Mutex<bool>,
}

impl Line {
    fn notify(&self, method: &str, mut params: Value) {
        let mut over = self.over.lock().unwrap();
        (params["threadId"], params["turnId"]) = (self.thread.as_str().into(), TURN.into());
        if !*over {
            emit(&json!({"method": method, "params": params}));
        }
        *over |= method == "turn/completed";
    }

    pub(crate) fn end(&self, status: &str, error: &Value) {
        self.notify(
            "turn/completed",
            json!({"turn": {"id": TURN, "status": status, "error": error}}),
        );
    }
}

pub(crate) struct Turn {
    pub(crate) agent: Agent,
    /// The parameters of the thread.
    pub(crate) settings: Value,
    pub(crate) params: Value,
    pub(crate) decisions: Receiver<Value>,
    pub(crate) line: Arc<Line>,
    pub(crate) plan: Plan,
    pub(crate) by_key: bool,
    pub(crate) stale: bool,
}

impl Turn {
    pub(crate) fn run(mut self) {
        self.agent.hear(self.params["input"][0]["text"].as_str().expect("a prompt"));
        self.line.notify("turn/started", json!({"turn": {"id": TURN, "status": "inProgress"}}));
        for requests in (1..).take_while(|_| !*self.line.over.lock().unwrap()) {
            let reply = self.agent.request(self.settings["model"].as_str().unwrap());
            let actions = match if self.stale { Err(Fault::Auth) } else { reply } {
                Ok(actions) => actions,
                Err(fault) => return self.fail(fault),
            };
            let call = self.speak(actions);
            self.account_for(requests);
            let Some(call) = call else { return self.line.end("completed", &Value::Null) };
            let result = self.use_tool(format!("call_{requests}"), call);
            self.agent.dialogue.tool_result(&result);
        }
    }

    fn speak(&self, actions: Vec<Action>) -> Option<Call> {
        for action in actions {
            let id = format!("item_{}", fastrand::u32(..));
            match action {
                Action::Say(text) => {
                    let message =
                        |text| json!({"item": {"type": "agentMessage", "id": id, "text": text}});
                    self.line.notify("item/started", message(""));
                    for piece in pieces(&text) {
                        self.line.notify(
                            "item/agentMessage/delta",
                            json!({"itemId": id, "delta": piece}),
                        );
                    }
                    self.line.notify("item/completed", message(&text));
                }
                Action::Think(text) => {
                    let item = json!({"type": "reasoning", "id": id, "summary": [text]});
                    self.line.notify("item/completed", json!({"item": item}));
                }
                Action::Pause(pause) => pause.wait(),
                Action::Call(call) => return Some(call),
                Action::Cut => std::process::exit(1),
            }
        }
        None
    }

    fn account_for(&self, requests: u64) {
        let tokens = |n: u64| {
            json!({"inputTokens": (USAGE.input + USAGE.cache_read) * n,
                "cachedInputTokens": USAGE.cache_read * n, "outputTokens": USAGE.output * n})
        };
        let usage =
            json!({"total": tokens(self.agent.earlier_turns as u64 + requests), "last": tokens(1)});
        self.line.notify("thread/tokenUsage/updated", json!({"tokenUsage": usage}));
        if !self.by_key {
            emit(
                &json!({"method": "account/rateLimits/updated", "params": limits(self.plan.account())}),
            );
        }
    }

    fn use_tool(&self, id: String, call: Call) -> String {
        let config = &self.settings["config"];
        if config["features.shell_tool"] == false && matches!(call, Call::Read(_) | Call::Run(_)) {
            return "no such tool".to_owned();
        }
        let mut item = match &call {
            Call::Write(file) => {
                json!({"type": "fileChange", "changes": [{"path": self.cwd().join(file)}]})
            }
            Call::Read(file) => {
                json!({"type": "commandExecution", "command": format!("cat {file:?}")})
            }
            Call::Run(command) => json!({"type": "commandExecution", "command": command}),
            Call::Named(name, _) => json!({"type": "mcpToolCall", "server": "mcp", "tool": name}),
        };
        item["id"] = id.into();
        self.line.notify("item/started", json!({"item": item}));
        let permitted = self.within_sandbox(&call) || self.approved(&item);
        let (status, text) = match permitted.then(|| self.perform(call)) {
            None => ("declined", "rejected by user".to_owned()),
            Some(Ok(text)) => ("completed", text),
            Some(Err(text)) => ("failed", text),
        };
        item["status"] = status.into();
        self.line.notify("item/completed", json!({"item": item}));
        text
    }

    fn within_sandbox(&self, call: &Call) -> bool {
        let name = self.params["permissions"].as_str().expect("a permission profile");
        let profile = &self.settings["config"][format!("permissions.{name}")];
        let denied = |path: &Path| profile["filesystem"][&*path.to_string_lossy()] == "deny";
        match call {
            _ if name == ":danger-full-access" => true,
            Call::Write(file) => {
                profile["extends"] == ":workspace" && self.cwd().join(file).starts_with(self.cwd())
            }
            Call::Read(file) => !self.cwd().join(file).ancestors().any(denied),
            Call::Run(_) => false,
            Call::Named(..) => true,
        }
    }

    fn approved(&self, item: &Value) -> bool {
        let method = format!("item/{}/requestApproval", item["type"].as_str().unwrap());
        emit(
            &json!({"id": self.agent.id, "method": method, "params": {"threadId": self.agent.id}}),
        );
        self.decisions.recv().is_ok_and(|answer| answer["decision"] == "accept")
    }

    fn perform(&self, call: Call) -> Result<String, String> {
        let config = &self.settings["config"];
        match call {
            Call::Write(file) => write_file(&self.cwd().join(file)),
            Call::Read(file) => {
                std::fs::read_to_string(self.cwd().join(file)).map_err(|e| e.to_string())
            }
            Call::Run(command) => {
                let env = BTreeMap::deserialize(&config["shell_environment_policy.set"]).unwrap();
                run_command(&command, &self.cwd(), &env)
            }
            Call::Named(name, _) => {
                let listed = config["mcp_servers"].as_object().into_iter().flatten();
                let servers = listed.filter_map(|(name, server)| {
                    let core = json!({"command": server["command"], "args": server["args"], "env": server["env"]});
                    Some((name.clone(), McpServer::deserialize(core).ok()?))
                });
                call_mcp(&servers.collect(), &name).ok_or("no such tool".to_owned())
            }
        }
    }

    fn cwd(&self) -> PathBuf {
        self.settings["cwd"].as_str().expect("a folder").into()
    }

    fn fail(&self, fault: Fault) {
        let (code, message) = match fault {
            Fault::Limit => ("usageLimitExceeded", "You’ve hit your usage limit. Try again later."),
            Fault::Auth => ("unauthorized", "unexpected status 401 Unauthorized"),
            Fault::Throttle => {
                ("other", "exceeded retry limit, last status: 429 Too Many Requests")
            }
            Fault::Credit => {
                ("usageLimitExceeded", "Quota exceeded. Check your plan and billing details.")
            }
            Fault::Server => ("internalServerError", "We’re currently experiencing high demand."),
            Fault::Overloaded => ("serverOverloaded", "Selected model is at capacity."),
            Fault::Model => ("modelNotFound", "The requested model does not exist."),
            Fault::Context => {
                ("contextWindowExceeded", "Codex ran out of room in the model's context window.")
            }
            Fault::Terms => ("other", r#"{"detail": "Please agree to the revised terms."}"#),
        };
        if fault == Fault::Limit {
            let spent = limits(self.plan.account().after(fault));
            emit(&json!({"method": "account/rateLimits/updated", "params": spent}));
        }
        self.line.end("failed", &json!({"message": message, "codexErrorInfo": code}));
    }
}
