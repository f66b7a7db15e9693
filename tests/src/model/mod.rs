//! A model server for real vendor CLIs to talk to, which does what the prompt's [script] says.
//!
//! [`Dialogue`] decides what comes next, and [`Account`] whether the key may have it. A file per
//! wire format translates in both directions.
//!
//! [script]: crate::script

mod account;
mod anthropic;
mod chat;
mod dialogue;
mod gemini;
mod responses;
mod weight;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

pub use account::{Account, Fault};
pub use anthropic::claude_tool;
pub use dialogue::{Action, Call, Dialogue, Pause};
use fleet_core::Usage;
use serde_json::{Value, json};
pub use weight::Weight;

use crate::http::{Request, Responder, Server};

/// The tokens that every reply reports, in so far as its format can say them.
pub const USAGE: Usage = Usage { input: 100, output: 20, cache_read: 1000, cache_write: 0 };
/// A model that no account has.
pub const UNKNOWN_MODEL: &str = "no-such-model";

/// A running mock model, which stops when it is dropped.
pub struct MockModel {
    server: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    accounts: BTreeMap<String, Account>,
    stumbles: VecDeque<Fault>,
    dictated: BTreeMap<&'static str, Dictated>,
}

/// A response that a test spells out.
#[derive(Clone)]
pub struct Dictated {
    /// Its HTTP status.
    pub status: u16,
    /// Its headers.
    pub headers: Vec<(&'static str, String)>,
    /// Its body.
    pub body: Value,
}

impl Dictated {
    /// A response with no headers of its own.
    pub fn json(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), body }
    }
}

impl Default for MockModel {
    fn default() -> Self {
        let state = Arc::default();
        let shared = Arc::clone(&state);
        let server = Server::start(move |request, responder| {
            route(&Exchange { request, body: request.json(), state: &shared }, responder);
        });
        Self { server, state }
    }
}

impl MockModel {
    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Sets the state of the account whose credentials contain `key`. Any other key is healthy.
    pub fn set(&self, key: &str, account: Account) {
        self.state.lock().unwrap().accounts.insert(key.to_owned(), account);
    }

    /// Makes one more of the coming completions fail, whoever asks for it.
    pub fn stumble(&self, fault: Fault) {
        self.state.lock().unwrap().stumbles.push_back(fault);
    }

    /// Sets the response to every request whose path ends with `ending`.
    pub fn dictate(&self, ending: &'static str, response: Dictated) {
        self.state.lock().unwrap().dictated.insert(ending, response);
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.server.requests()
    }
}

fn route(exchange: &Exchange, responder: Responder) {
    let path = exchange.request.path.split('?').next().unwrap_or_default();
    if let Some(Dictated { status, headers, body }) = exchange.dictated(path) {
        return responder.json(status, &headers, &body);
    }
    match path {
        // A client that would rather use a WebSocket then falls back at once.
        _ if !exchange.request.header("upgrade").is_empty() => responder.json(426, &[], &json!({})),
        path if path.ends_with("/messages") => anthropic::complete(exchange, responder),
        path if path.ends_with("/responses") => responses::complete(exchange, responder),
        path if path.ends_with("/chat/completions") => chat::complete(exchange, responder),
        path if path.ends_with("enerateContent") => gemini::complete(exchange, responder),
        path if path.ends_with("/wham/usage") => responses::usage(exchange, responder),
        "/oauth/token" => {
            responder.json(401, &[], &json!({"error": {"code": "refresh_token_expired"}}))
        }
        _ => responder.json(404, &[], &json!({"error": {"message": "not mocked"}})),
    }
}

/// One request, as a wire format sees it.
struct Exchange<'a> {
    request: &'a Request,
    body: Value,
    state: &'a Mutex<State>,
}

impl Exchange<'_> {
    /// The state of the account that sent the request.
    fn account(&self) -> Account {
        const CARRIERS: [&str; 4] =
            ["authorization", "x-api-key", "x-goog-api-key", "chatgpt-account-id"];
        let sent = |key: &str| CARRIERS.iter().any(|name| self.request.header(name).contains(key));
        let state = self.state.lock().unwrap();
        let known = state.accounts.iter().filter(|(key, _)| sent(key));
        known.max_by_key(|(key, _)| key.len()).map(|(_, account)| *account).unwrap_or_default()
    }

    fn dictated(&self, path: &str) -> Option<Dictated> {
        let state = self.state.lock().unwrap();
        let (_, response) = state.dictated.iter().find(|(ending, _)| path.ends_with(*ending))?;
        Some(response.clone())
    }

    /// What `model` does next in `dialogue`, or the error to answer with.
    fn reply(&self, model: &str, dialogue: &Dialogue) -> Result<Vec<Action>, Fault> {
        let stumble = self.state.lock().unwrap().stumbles.pop_front();
        stumble.map_or_else(|| self.account().reply(model, dialogue), Err)
    }
}

/// A number for a message or a tool call that no other has.
fn serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// The elements of an array, and none of anything else.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The texts of a `content` field, which is a string or a list of parts.
fn texts(content: &Value) -> Vec<&str> {
    let parts = items(content).iter().filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(parts).collect()
}

/// The lines of a server-sent event that is named after its `type`.
fn typed_event(event: &Value) -> String {
    format!("event: {}\ndata: {event}", event["type"].as_str().unwrap_or_default())
}
