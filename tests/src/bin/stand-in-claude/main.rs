//! Stands in for `claude -p` with stream-json in both directions. See [`fleet_tests::plan`].
//!
//! With `STAND_IN_LINGERS` set, it stays alive after its stdin has closed. A test may put another
//! version in `version.json`.

mod turn;

use std::{collections::BTreeMap, process::exit, sync::mpsc, thread};

use fleet_core::adapter::McpServer;
use fleet_tests::{
    model::Fault,
    plan::{Agent, Plan, emit},
};
use jiff::Timestamp;
use serde_json::{Value, json};

const FLAGS: &str = "-p --verbose --input-format --output-format --setting-sources --settings \
    --include-partial-messages --permission-mode --permission-prompt-tool --tools --add-dir \
    --strict-mcp-config --system-prompt-snapshot --no-session-persistence --resume --effort --model \
    --max-budget-usd --fork-session";
const MODELS: [(&str, &str); 4] = [
    ("default", "claude-opus-5-6"),
    ("opus", "claude-opus-5-6"),
    ("sonnet", "claude-sonnet-5-6"),
    ("haiku", "claude-haiku-5-5"),
];

/// All that a turn depends on.
struct Session {
    flags: BTreeMap<String, String>,
    plan: Plan,
    agent: Agent,
    /// The system text of the first `initialize`. A later one changes nothing.
    system: Option<String>,
    structured: bool,
    servers: BTreeMap<String, McpServer>,
}

fn main() {
    let flags = flags();
    let plan = Plan::of_this_process("claude", "CLAUDE_CONFIG_DIR");
    let Some(agent) = Agent::open(&plan, flags.get("--resume").map(String::as_str)) else {
        abort("No conversation found with session ID");
        exit(1);
    };
    let agent = if flags.contains_key("--fork-session") { agent.fork() } else { agent };
    let session =
        Session { flags, plan, agent, system: None, structured: false, servers: BTreeMap::new() };
    let (verdicts, inbox) = mpsc::channel();
    let (messages, queue) = mpsc::channel();
    thread::spawn(move || turn::serve(session, &inbox, &queue));
    for line in std::io::stdin().lines().map_while(Result::ok) {
        let message: Value = serde_json::from_str(&line).expect("a line of JSON");
        match message["type"].as_str() {
            Some("control_response") => _ = verdicts.send(message["response"]["response"].clone()),
            _ if message["request"]["subtype"] == "interrupt" => abort("aborted"),
            _ => _ = messages.send(message),
        }
    }
    while std::env::var_os("STAND_IN_LINGERS").is_some() {
        thread::park();
    }
}

fn flags() -> BTreeMap<String, String> {
    let (mut flags, mut args) = (BTreeMap::new(), std::env::args().skip(1));
    while let Some(arg) = args.next() {
        let (name, value) = arg.split_once('=').unwrap_or((&arg, ""));
        if !FLAGS.split_whitespace().any(|flag| flag == name) {
            eprintln!("error: unknown option '{name}'");
            exit(1);
        }
        let apart = matches!(name, "--tools" | "--add-dir").then(|| args.next()).flatten();
        flags.insert(name.to_owned(), apart.unwrap_or(value.to_owned()));
    }
    flags
}

fn abort(error: &str) {
    emit(
        &json!({"type": "result", "subtype": "error_during_execution", "is_error": true, "errors": [error]}),
    );
}

/// The variable that has taken the place of the stored login.
fn key_source() -> Option<&'static str> {
    ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"]
        .into_iter()
        .find(|key| std::env::var_os(key).is_some())
}

impl Session {
    fn answer(&mut self, message: &Value) {
        emit(&json!({"type": "control_response", "response": {
            "subtype": "success",
            "request_id": message["request_id"],
            "response": self.control(&message["request"]),
        }}));
    }

    fn clear(&mut self) {
        self.agent = Agent::open(&self.plan, None).expect("a new conversation");
        self.agent.dialogue.system(self.system.as_deref().unwrap_or_default());
        emit(&json!({"type": "system", "subtype": "init", "session_id": self.agent.id}));
        emit(&json!({"type": "result", "subtype": "success", "num_turns": 0}));
    }

    fn control(&mut self, request: &Value) -> Value {
        match request["subtype"].as_str() {
            Some("initialize") => {
                if self.system.is_none() {
                    let system = request["appendSystemPrompt"].as_str().unwrap_or_default();
                    self.agent.dialogue.system(system);
                    self.system = Some(system.to_owned());
                    self.structured = request["jsonSchema"].is_object();
                }
                let models = MODELS.map(|(id, model)| json!({"value": id, "resolvedModel": model}));
                let version = self.plan.dictated("version.json").unwrap_or(json!("2.1.358"));
                json!({"models": models, "account": self.identity(), "claude_code_version": version,
                    "commands": [{"name": "clear", "builtin": true}]})
            }
            Some("mcp_set_servers") => {
                self.servers = serde_json::from_value(request["servers"].clone()).unwrap();
                json!({"errors": {}})
            }
            Some("list_permission_rules") => json!({"state": {"rules": []}}),
            Some("get_settings") => json!({"effective": self.settings()}),
            Some("get_usage") if key_source().is_none() => self.usage(),
            _ => json!({}),
        }
    }

    fn settings(&self) -> Value {
        serde_json::from_str(&self.flags["--settings"]).unwrap()
    }

    fn identity(&self) -> Value {
        match key_source() {
            Some(token @ "ANTHROPIC_AUTH_TOKEN") => json!({"tokenSource": token}),
            Some(key) => json!({"apiKeySource": key}),
            None if self.plan.account().fault == Some(Fault::Auth) => {
                json!({"tokenSource": "none"})
            }
            None => json!({"email": "user@example.com", "subscriptionType": "Claude Max"}),
        }
    }

    /// A test may put any answer in `usage.json`.
    fn usage(&self) -> Value {
        let account = self.plan.account();
        let window = |used: f64, at| json!({"utilization": used, "resets_at": Timestamp::from_second(at).ok()});
        let limits = self.plan.dictated("usage.json").unwrap_or_else(|| {
            json!({
                "five_hour": window(account.used_percent, account.resets_at),
                "seven_day": window(account.weekly_percent, account.week_resets_at()),
                "extra_usage": {"is_enabled": account.overage},
                "limits": [],
            })
        });
        json!({"subscription_type": "max", "rate_limits_available": true, "rate_limits": limits})
    }
}
