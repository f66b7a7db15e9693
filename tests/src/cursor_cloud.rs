//! Cursor's cloud-agent service, on loopback. Its agents obey the [script], but
//! only pretend to use tools.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    thread,
    time::{Duration, Instant},
};

use fleet_vendors::Settings;
use serde_json::{Value, json};

use crate::{
    cursor::{API_KEY, EMAIL, uuid},
    cursor_quota::Dashboard,
    http::{Request, Responder, Server},
    script::{self, Step},
};

/// The branch that every agent pushes.
pub const BRANCH: &str = "cursor/the-work";
const TICK: Duration = Duration::from_millis(5);

/// Something that goes wrong with one request.
#[derive(Clone, Debug)]
pub enum Mishap {
    /// The request is refused with this status and body.
    Refuse(u16, Value),
    /// The connection drops before the request is acted on.
    LoseRequest,
    /// The request is acted on, and the connection drops before the answer.
    LoseAnswer,
    /// A stream drops after this many events.
    CutAfter(usize),
    /// A stream goes on with heartbeats where its `result` is due.
    WithholdResult,
}

/// A run of an agent.
#[derive(Clone, Debug)]
pub struct Run {
    /// The agent's id.
    pub agent: String,
    /// Its own id.
    pub id: String,
    /// What it was asked.
    pub prompt: String,
    /// `RUNNING`, `FINISHED`, `ERROR` or `CANCELLED`.
    pub status: &'static str,
    events: Vec<(&'static str, Value)>,
    closing: String,
    error: Value,
}

#[derive(Default)]
struct State {
    runs: Vec<Run>,
    mishaps: Vec<(String, Mishap)>,
    charged_cents: f64,
    usage_was_read: bool,
}

#[derive(Clone, Default)]
struct Service(Arc<Mutex<State>>);

/// A cloud account, with a quota service of its own.
pub struct Cloud {
    /// The service that its quota is read from.
    pub dashboard: Dashboard,
    server: Server,
    service: Service,
}

impl Default for Cloud {
    fn default() -> Self {
        let service = Service::default();
        let serving = service.clone();
        let server = Server::start(move |request, responder| serving.serve(request, responder));
        Self { dashboard: Dashboard::default(), server, service }
    }
}

impl Cloud {
    /// The account's settings.
    pub fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        (settings.api_url, settings.quota_url) =
            (Some(self.server.url()), Some(self.dashboard.url()));
        settings.env.insert("CURSOR_API_KEY".into(), API_KEY.into());
        settings
    }

    /// The table of an account `name` in fleet's config. More keys can be added after it.
    pub fn config(&self, name: &str) -> String {
        let (api, quota) = (self.server.url(), self.dashboard.url());
        format!(
            "[accounts.{name}]\nvendor = \"cursor-cloud\"\napi_url = {api:?}\nquota_url = {quota:?}\n\
             env = {{ CURSOR_API_KEY = {API_KEY:?} }}\n"
        )
    }

    /// Makes one more request whose path ends in `path` meet with `mishap`.
    pub fn suffer(&self, path: &str, mishap: Mishap) {
        self.service.state().mishaps.push((path.to_owned(), mishap));
    }

    /// Has each run cost this much beyond the plan.
    pub fn charge(&self, cents: f64) {
        self.service.state().charged_cents = cents;
    }

    /// Every run so far, oldest first.
    pub fn runs(&self) -> Vec<Run> {
        self.service.state().runs.clone()
    }

    /// The requests so far whose paths end in `path`.
    pub fn requests(&self, path: &str) -> Vec<Request> {
        self.server.requests().into_iter().filter(|request| request.path.ends_with(path)).collect()
    }
}

impl Run {
    fn describe(&self) -> Value {
        let result = (self.status == "FINISHED").then_some(&self.closing);
        json!({"id": self.id, "agentId": self.agent, "status": self.status, "result": result,
            "error": self.error, "git": {"branches": [{"repoUrl": "example.com/r", "branch": BRANCH}]}})
    }

    fn say(&mut self, text: &str) {
        self.closing.push_str(text);
        self.events.extend(script::pieces(text).map(|piece| ("assistant", json!({"text": piece}))));
        self.events.push(("interaction_update", json!({"type": "text-delta", "text": text})));
    }

    fn call(&mut self, name: &str, args: &Value) {
        self.closing.clear();
        let mut call = json!({"callId": uuid(), "name": name, "status": "running", "args": args});
        self.events.push(("tool_call", call.clone()));
        // There is no MCP server, and a call that fails is `completed` too.
        let outcome = if name == "mcp" { "error" } else { "success" };
        call["status"] = json!("completed");
        call["result"] = json!({outcome: {}});
        self.events.push(("tool_call", call));
    }
}

impl Service {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn serve(&self, request: &Request, responder: Responder) {
        let path = request.path.split('?').next().unwrap_or_default();
        let mishap = {
            let mishaps = &mut self.state().mishaps;
            mishaps.iter().position(|(end, _)| path.ends_with(end)).map(|at| mishaps.remove(at).1)
        };
        if request.header("authorization") != format!("Bearer {API_KEY}") {
            let body = json!({"error": "Unauthorized", "message": "Invalid API key"});
            return responder.json(401, &[], &body);
        }
        self.state().usage_was_read |= path.ends_with("/usage");
        let parts: Vec<&str> = path.split('/').skip(1).collect();
        let run = self.state().runs.iter().position(|run| parts.contains(&run.id.as_str()));
        match (mishap, run.filter(|_| path.ends_with("/stream"))) {
            (Some(Mishap::Refuse(status, body)), _) => responder.json(status, &[], &body),
            (Some(Mishap::LoseRequest), _) => {}
            (Some(Mishap::LoseAnswer), _) => drop(self.answer(request, &parts, run)),
            (mishap, Some(run)) => self.stream(run, request, responder, mishap),
            (_, None) => match self.answer(request, &parts, run) {
                Ok(body) => responder.json(200, &[], &body),
                Err((status, code)) => {
                    responder.json(status, &[], &json!({"error": {"code": code, "message": code}}));
                }
            },
        }
    }

    fn answer(
        &self,
        request: &Request,
        path: &[&str],
        run: Option<usize>,
    ) -> Result<Value, (u16, &str)> {
        let body = request.json();
        let agent = path.get(2).copied().or(body["agentId"].as_str()).unwrap_or_default();
        let latest = self.state().runs.iter().rfind(|run| run.agent == agent).cloned();
        match (request.method.as_str(), path, latest, run) {
            ("GET", ["v1", "me"], ..) => Ok(json!({"apiKeyName": "tests", "userEmail": EMAIL})),
            ("GET", ["v1", "models"], ..) => Ok(json!({"items": [
                {"id": "composer-2.5", "displayName": "Composer 2.5", "aliases": ["composer"]},
                {"id": "gpt-5.3-codex", "displayName": "Codex 5.3"},
            ]})),
            ("POST", ["v1", "agents"], Some(_), _) => Err((409, "agent_id_conflict")),
            ("POST", ["v1", "agents"], None, _)
                if agent.len() == 39 && agent.starts_with("bc-") =>
            {
                self.start(agent, &body)
            }
            (_, ["v1", "agents", _, ..], None, _) => Err((404, "agent_not_found")),
            ("GET", ["v1", "agents", _], Some(latest), _) => {
                Ok(json!({"id": agent, "status": "ACTIVE", "latestRunId": latest.id}))
            }
            ("POST", [.., "runs"], Some(latest), _) if latest.status == "RUNNING" => {
                Err((409, "agent_busy"))
            }
            ("POST", [.., "runs"], ..) => self.start(agent, &body),
            ("GET", [.., "runs", _], _, Some(run)) => Ok(self.state().runs[run].describe()),
            ("POST", [.., "cancel"], _, Some(run)) => match self.end(run, "CANCELLED") {
                true => Ok(json!({"id": path[4]})),
                false => Err((409, "run_not_cancellable")),
            },
            ("GET", [.., "usage"], ..) => Ok(json!({"runs": [{
                "id": request.path.rsplit('=').next(), "usageUuid": uuid(),
                "usage": {"inputTokens": 10, "outputTokens": 5, "cacheReadTokens": 100, "cacheWriteTokens": 20},
                "cost": {"rawCostCents": 2.5, "chargedCents": self.state().charged_cents},
            }]})),
            _ => Err((400, "validation_error")),
        }
    }

    fn start(&self, agent: &str, body: &Value) -> Result<Value, (u16, &str)> {
        let prompt = body["prompt"]["text"].as_str().ok_or((400, "validation_error"))?.to_owned();
        if body["model"]["id"] == crate::model::UNKNOWN_MODEL {
            return Err((400, "invalid_model"));
        }
        let (steps, id) = (script::parse(&prompt), format!("run-{}", uuid()));
        let (agent, (events, closing, error)) = (agent.to_owned(), Default::default());
        let run = Run { agent, id, prompt, status: "RUNNING", events, closing, error };
        let described = json!({"agent": {"id": run.agent}, "run": run.describe()});
        let (service, mut state) = (self.clone(), self.state());
        let index = state.runs.len();
        state.runs.push(run);
        thread::spawn(move || {
            steps.into_iter().for_each(|step| service.perform(index, step));
            service.end(index, "FINISHED");
        });
        Ok(described)
    }

    fn perform(&self, index: usize, step: Step) {
        let started = Instant::now();
        let waiting = || match &step {
            Step::Await(file) => !file.exists() && started.elapsed() < Duration::from_mins(2),
            Step::Sleep(duration) => started.elapsed() < *duration,
            _ => false,
        };
        while waiting() && self.state().runs[index].status == "RUNNING" {
            thread::sleep(TICK);
        }
        let runs = &mut self.state().runs;
        let of_agent = runs[..=index].iter().filter(|run| run.agent == runs[index].agent);
        let history = of_agent.map(|run| run.prompt.as_str()).collect::<Vec<_>>().join("\n");
        let run = &mut runs[index];
        match step {
            _ if run.status != "RUNNING" => {}
            Step::Say(text) => run.say(&text),
            Step::Recall => run.say(&history),
            Step::Think(text) => run.events.push(("thinking", json!({"text": text}))),
            Step::Write(path) => run.call("edit_file", &json!({"path": path})),
            Step::Read(path) => run.call("read_file", &json!({"path": path})),
            Step::Run(command) => run.call("run_terminal_cmd", &json!({"command": command})),
            Step::Call(_, args) => run.call("mcp", &args),
            Step::Await(_) | Step::Sleep(_) => {}
            Step::Fail(kind) => {
                run.status = "ERROR";
                run.error = match kind.as_str() {
                    "limit" => {
                        json!({"code": "USAGE_LIMIT_EXCEEDED", "message": "Out of included usage"})
                    }
                    "auth" => json!({"code": "unauthorized", "message": "The key was revoked"}),
                    _ => json!("the machine was lost"),
                };
            }
        }
    }

    /// Ends a run, unless it is over already.
    fn end(&self, index: usize, status: &'static str) -> bool {
        let run = &mut self.state().runs[index];
        (run.status == "RUNNING").then(|| run.status = status).is_some()
    }

    fn stream(
        &self,
        index: usize,
        request: &Request,
        responder: Responder,
        mishap: Option<Mishap>,
    ) {
        let most = if let Some(Mishap::CutAfter(most)) = mishap { most } else { usize::MAX };
        let mut stream = responder.events(&[]);
        stream.send(&format!("event: status\ndata: {}", json!({"status": "RUNNING"})));
        let first = request.header("last-event-id").parse().map_or(0, |last: usize| last + 1);
        let mut next = first;
        while next - first < most {
            let run = self.state().runs[index].clone();
            if let Some((name, data)) = run.events.get(next) {
                stream.send(&format!("id: {next}\r\nevent: {name}\r\ndata: {data}"));
                next += 1;
            } else if run.status == "RUNNING" {
                thread::sleep(TICK);
            } else if let Some(Mishap::WithholdResult) = mishap {
                // The connection is held until the client has gone on to ask for the bill.
                while !self.state().usage_was_read {
                    stream.send("event: heartbeat\ndata: {}");
                    thread::sleep(100 * TICK);
                }
                return;
            } else {
                let run = run.describe();
                let result =
                    json!({"status": run["status"], "text": run["result"], "git": run["git"]});
                stream.send(&format!("event: result\ndata: {result}"));
                stream.send("event: done\ndata: {}");
                return stream.end();
            }
        }
    }
}
