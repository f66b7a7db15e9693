//! Stands in for `codex app-server`. See [`fleet_tests::plan`].
//!
//! It has no sandbox, so below `full` it asks before any command. Like the real one it goes on
//! using the `auth.json` that it started with, which is refused once that file has changed.

mod turn;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, mpsc},
    thread,
};

use fleet_tests::{
    model::{Account, Fault},
    plan::{Agent, Plan, emit},
};
use serde_json::{Value, json};

use self::turn::{Line, Turn};

const MODELS: [&str; 3] = ["gpt-6.3-astra", "gpt-6.2-sol", "gpt-6-luna"];

struct Server {
    plan: Plan,
    login: Vec<u8>,
    by_key: bool,
    threads: HashMap<String, Thread>,
}

struct Thread {
    /// Until its turn starts.
    idle: Option<(Agent, Value, mpsc::Receiver<Value>)>,
    decisions: mpsc::Sender<Value>,
    line: Arc<Line>,
}

fn main() {
    let plan = Plan::of_this_process("codex", "CODEX_HOME");
    assert_eq!(std::env::args().nth(1).as_deref(), Some("app-server"));
    let mut server = Server { login: login(&plan), plan, by_key: false, threads: HashMap::new() };
    for line in std::io::stdin().lines().map_while(Result::ok) {
        let message: Value = serde_json::from_str(&line).expect("a line of JSON");
        let Some(id) = message.get("id") else { continue };
        let Some(method) = message["method"].as_str() else {
            // A request for approval has its thread's id for its own.
            let thread = id.as_str().and_then(|id| server.threads.get(id));
            thread.inspect(|thread| _ = thread.decisions.send(message["result"].clone()));
            continue;
        };
        emit(&match server.answer(method, &message["params"]) {
            Ok(result) => json!({"id": id, "result": result}),
            Err(text) => json!({"id": id, "error": {"code": -32600, "message": text}}),
        });
    }
}

fn login(plan: &Plan) -> Vec<u8> {
    std::fs::read(plan.home().join("auth.json")).unwrap_or_default()
}

fn limits(account: Account) -> Value {
    let window = |used: f64, minutes: u32, at: i64| json!({"usedPercent": used, "windowDurationMins": minutes, "resetsAt": at});
    json!({"rateLimits": {
        "limitId": "codex",
        "planType": "plus",
        "primary": window(account.used_percent, 300, account.resets_at),
        "secondary": window(account.weekly_percent, 10_080, account.week_resets_at()),
        "credits": {"hasCredits": account.overage, "unlimited": false},
    }})
}

impl Server {
    fn answer(&mut self, method: &str, params: &Value) -> Result<Value, &'static str> {
        let id = params["threadId"].as_str();
        let thread = id.and_then(|id| self.threads.get_mut(id)).ok_or("thread not found");
        Ok(match method {
            "initialize" => {
                let version = self.plan.dictated("version.json").unwrap_or(json!("0.177.4"));
                json!({"userAgent": format!("fleet/{} (stand-in)", version.as_str().unwrap())})
            }
            "account/login/start" => {
                self.by_key = true;
                json!({"type": "apiKey"})
            }
            "getAuthStatus" => {
                let method = if self.by_key { "apikey" } else { "chatgpt" };
                json!({"authMethod": self.plan.dictated("method.json").unwrap_or(method.into())})
            }
            "account/rateLimits/read" => match self.plan.account() {
                Account { fault: Some(Fault::Auth), .. } => {
                    return Err("failed to fetch codex rate limits: 401 Unauthorized");
                }
                account => self.plan.dictated("usage.json").unwrap_or_else(|| limits(account)),
            },
            "model/list" => {
                json!({"data": MODELS.map(|m| json!({"model": m, "isDefault": m == MODELS[0]}))})
            }
            "command/exec" => json!({"exitCode": 0, "stdout": "", "stderr": ""}),
            "config/read" => json!({"config": {}}),
            "thread/loaded/list" => json!({"data": self.threads.keys().collect::<Vec<_>>()}),
            "thread/start" | "thread/resume" => self.load(id, params, false)?,
            "thread/fork" => self.load(id, params, true)?,
            "thread/inject_items" => {
                let (agent, ..) = thread?.idle.as_mut().ok_or("a turn is running")?;
                agent.dialogue.system(params["items"][0]["content"][0]["text"].as_str().unwrap());
                json!({})
            }
            "turn/start" => {
                let thread = thread?;
                let (agent, settings, decisions) = thread.idle.take().ok_or("a turn is running")?;
                let (line, plan, params) = (thread.line.clone(), self.plan.clone(), params.clone());
                let (by_key, stale) = (self.by_key, self.login != login(&plan));
                let turn = Turn { agent, settings, params, decisions, line, plan, by_key, stale };
                thread::spawn(move || turn.run());
                json!({})
            }
            "turn/interrupt" => {
                thread?.line.end("interrupted", &Value::Null);
                json!({})
            }
            "thread/unsubscribe" => {
                json!({"was": id.and_then(|id| self.threads.remove(id)).is_some()})
            }
            _ => return Err("unknown method"),
        })
    }

    fn load(
        &mut self,
        resume: Option<&str>,
        params: &Value,
        forks: bool,
    ) -> Result<Value, &'static str> {
        let mut agent = Agent::open(&self.plan, resume).ok_or("no rollout found for thread id")?;
        if forks {
            agent = agent.fork();
        }
        if resume.is_none() {
            agent.dialogue.system(params["developerInstructions"].as_str().unwrap_or_default());
        }
        let mut settings = params.clone();
        settings["model"] = params["model"].as_str().unwrap_or(MODELS[0]).into();
        let opened = json!({"thread": {"id": agent.id}, "model": settings["model"]});
        let (id, (decisions, inbox)) = (agent.id.clone(), mpsc::channel());
        let line = Arc::new(Line { thread: id.clone(), over: Mutex::new(false) });
        self.threads.insert(id, Thread { idle: Some((agent, settings, inbox)), decisions, line });
        Ok(opened)
    }
}
