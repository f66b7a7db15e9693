//! A strict agent that speaks ACP, and obeys the [script](fleet_tests::script) in each prompt.
//!
//! It exits as soon as its client breaks the protocol. Under the name `cursor-agent` it has
//! Cursor's habits. Tests steer and watch it through files in `$HOME/agent`:
//!
//! | File | Meaning |
//! | --- | --- |
//! | `log` | It appends a line of JSON when it starts, and each message that it receives |
//! | `fault` | Every prompt fails in this way, as after `FAIL` |
//! | `login` | A process whose copy is out of date refuses prompts. `none` refuses sessions |
//! | `modes` | The `modes` that a session opens with |
//! | `version` | The version that it states, if not 12.3.4 |
//! | `quota` | The result of Copilot's `account.getQuota` |
//!
//! `CALL update {…}`, `CALL request {…}`, `CALL log {…}` and `CALL reply {…}` in a script send a
//! session update, a request, a `line` of stderr and the prompt's reply, as they are given.

mod prompt;

use std::{
    collections::HashMap,
    env, fs,
    io::{BufRead, Read, Write},
    path::{Path, PathBuf},
    process::exit,
    sync::{Arc, LazyLock, Mutex, atomic::Ordering, mpsc},
    thread,
};

use fleet_tests::model::UNKNOWN_MODEL;
use prompt::Session;
use serde_json::{Value, json};

/// A result, or else an error's code and message.
type Reply = Result<Value, (i64, &'static str)>;

static ARGS: LazyLock<Vec<String>> = LazyLock::new(|| env::args().collect());
/// Where the answer to each of the agent's own requests goes. The index is the request's id.
static ASKED: Mutex<Vec<mpsc::Sender<Value>>> = Mutex::new(Vec::new());

fn main() {
    if is_cursor() && ARGS.iter().any(|arg| arg == "--version") {
        return println!("{}", fleet_tests::cursor::VERSION);
    }
    let variables: HashMap<_, _> = env::vars().collect();
    record(&json!({"method": "start", "args": ARGS[1..], "env": variables}));
    if ARGS.iter().any(|arg| arg == "--headless") {
        return report_quota();
    }
    let mut agent = Agent { login: control("login"), ..Agent::default() };
    for line in std::io::stdin().lines() {
        let message: Value = serde_json::from_str(&line.unwrap()).unwrap_or_default();
        record(&message);
        demand(message["jsonrpc"] == "2.0", "a line of JSON-RPC");
        agent.receive(&message);
    }
    // Cursor does not exit when its input ends.
    while is_cursor() {
        thread::park();
    }
}

#[derive(Default)]
struct Agent {
    initialized: bool,
    login: String,
    sessions: HashMap<String, Arc<Session>>,
}

impl Agent {
    fn receive(&mut self, message: &Value) {
        let (id, params) = (message["id"].clone(), &message["params"]);
        let Some(method) = message["method"].as_str() else {
            let asked = id.as_u64().and_then(|id| ASKED.lock().unwrap().get(id as usize).cloned());
            demand(asked.is_some(), "answers only to requests");
            return asked.into_iter().for_each(|asker| drop(asker.send(message.clone())));
        };
        demand(self.initialized != (method == "initialize"), "`initialize` first, and once");
        demand(id.is_null() == (method == "session/cancel"), "an id on requests alone");
        let session = params["sessionId"].as_str().and_then(|id| self.sessions.get(id)).cloned();
        let reply = match (method, session) {
            ("initialize", _) => self.initialize(params),
            ("session/load", Some(_)) => Err((-32602, "The session is already loaded")),
            ("session/new" | "session/load", _) => self.open(params),
            ("session/cancel", session) => {
                return session.iter().for_each(|s| s.cancelled.store(true, Ordering::SeqCst));
            }
            ("session/prompt", _) if self.login != control("login") => {
                Err((-32000, "Authentication required"))
            }
            ("session/prompt", Some(session)) => {
                let text = params["prompt"][0]["text"].as_str().expect("a text prompt").to_owned();
                session.cancelled.store(false, Ordering::SeqCst);
                return drop(thread::spawn(move || respond(&id, session.prompt(&text))));
            }
            ("session/set_model", _) if params["modelId"] == UNKNOWN_MODEL => {
                Err((-32602, "Invalid model value"))
            }
            ("session/set_model" | "session/set_mode", Some(_)) => Ok(json!({})),
            ("session/close", Some(session)) if !is_cursor() => {
                self.sessions.remove(&session.id);
                Ok(json!({}))
            }
            _ => unexpected(method),
        };
        respond(&id, envelope(reply));
    }

    fn initialize(&mut self, params: &Value) -> Reply {
        demand(params["protocolVersion"] == 1, "version 1");
        self.initialized = true;
        let sessions = if is_cursor() { json!({"list": {}}) } else { json!({"close": {}}) };
        let mut version = control("version");
        if version.is_empty() {
            version = "12.3.4".to_owned();
        }
        Ok(json!({"protocolVersion": 1, "agentInfo": {"name": "stand-in", "version": version},
            "agentCapabilities": {"loadSession": true, "sessionCapabilities": sessions}}))
    }

    fn open(&mut self, params: &Value) -> Reply {
        let cwd = PathBuf::from(params["cwd"].as_str().unwrap_or_default());
        demand(cwd.is_absolute() && params["mcpServers"].is_array(), "`cwd` and `mcpServers`");
        if self.login == "none" {
            return Err((-32000, "Authentication required"));
        }
        if is_cursor() {
            demand(self.sessions.is_empty(), "a process for each conversation");
            if ARGS.iter().any(|arg| arg == UNKNOWN_MODEL) {
                eprintln!("Cannot use this model: {UNKNOWN_MODEL}. Available models: auto");
                exit(1);
            }
        }
        let session = match params["sessionId"].as_str() {
            Some(id) => Session::load(id, cwd).ok_or((-32602, "Session not found"))?,
            None => Session::new(format!("{:016x}", fastrand::u64(..)), cwd),
        };
        let models = ["small", "large"].map(|id| json!({"modelId": id, "name": id.to_uppercase()}));
        let modes: Value = serde_json::from_str(&control("modes")).unwrap_or_default();
        let opened = json!({"sessionId": session.id, "modes": modes,
            "models": {"currentModelId": "small", "availableModels": models}});
        self.sessions.insert(session.id.clone(), Arc::new(session));
        Ok(opened)
    }
}

/// Answers one request of Copilot's headless mode, after a notification as a decoy.
fn report_quota() {
    let mut stdin = std::io::stdin().lock();
    let headers: Vec<_> =
        stdin.by_ref().lines().map_while(Result::ok).take_while(|h| !h.is_empty()).collect();
    let length = headers[0].strip_prefix("Content-Length: ").and_then(|n| n.parse().ok());
    let request: Value = serde_json::from_reader(stdin.take(length.expect("a length"))).unwrap();
    demand(request["method"] == "account.getQuota", "a request for quota");
    let result: Value = serde_json::from_str(&control("quota")).unwrap();
    for message in [json!({"method": "ready"}), json!({"id": request["id"], "result": result})] {
        print!("Content-Length: {}\r\n\r\n{message}", message.to_string().len());
    }
}

fn is_cursor() -> bool {
    Path::new(&ARGS[0]).ends_with("cursor-agent")
}

fn envelope(reply: Reply) -> Value {
    match reply {
        Ok(result) => json!({"result": result}),
        Err((code, message)) => json!({"error": {"code": code, "message": message}}),
    }
}

fn respond(id: &Value, mut reply: Value) {
    reply["id"] = id.clone();
    send(reply);
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    println!("{message}");
}

/// Sends a request, and waits for the client's whole reply.
fn ask(mut request: Value) -> Value {
    let (asker, reply) = mpsc::channel();
    let mut asked = ASKED.lock().unwrap();
    request["id"] = asked.len().into();
    asked.push(asker);
    drop(asked);
    send(request);
    reply.recv().unwrap()
}

fn demand(kept: bool, rule: &str) {
    if !kept {
        unexpected(&format!("a breach of the rule: {rule}"));
    }
}

fn unexpected(what: &str) -> ! {
    eprintln!("the client sent {what}");
    exit(3)
}

fn file(name: &str) -> PathBuf {
    let folder = PathBuf::from(env::var_os("HOME").expect("a home folder")).join("agent");
    fs::create_dir_all(&folder).unwrap();
    folder.join(name)
}

fn control(name: &str) -> String {
    fs::read_to_string(file(name)).unwrap_or_default()
}

fn append(name: &str, line: &Value) {
    let log = fs::File::options().create(true).append(true).open(file(name));
    log.unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
}

fn record(message: &Value) {
    append("log", message);
}
