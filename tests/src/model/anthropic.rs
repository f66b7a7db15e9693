//! Anthropic's Messages API, with the headers that tell a subscription its limits.

use serde_json::{Value, json};

use super::{Account, Action, Call, Dialogue, Exchange, Fault, USAGE};
use super::{items, serial, texts, typed_event};
use crate::{
    http::{EventStream, Responder},
    script::pieces,
};

/// The tool through which Claude Code takes an answer that has a schema.
const STRUCTURED_OUTPUT: &str = "StructuredOutput";

pub(super) fn complete(exchange: &Exchange, responder: Responder) {
    let model = exchange.body["model"].as_str().unwrap_or_default();
    let account = exchange.account();
    let dialogue = dialogue(&exchange.body);
    let actions = match exchange.reply(model, &dialogue) {
        Ok(actions) => actions,
        Err(fault) => return refuse(fault, account, responder),
    };
    let on_plan = exchange.request.header("anthropic-beta").contains("oauth");
    let headers = if on_plan { limits(account) } else { Vec::new() };
    let mut message = Message { stream: responder.events(&headers), blocks: 0, called: false };
    message.send(json!({"type": "message_start", "message": {
        "id": format!("msg_{}", serial()), "type": "message", "role": "assistant", "model": model,
        "content": [], "stop_reason": null, "stop_sequence": null,
        "usage": {"input_tokens": USAGE.input, "output_tokens": 1,
            "cache_read_input_tokens": USAGE.cache_read,
            "cache_creation_input_tokens": USAGE.cache_write},
    }}));
    let structured = items(&exchange.body["tools"]).iter().any(|t| t["name"] == STRUCTURED_OUTPUT);
    for action in actions {
        match action {
            Action::Say(text) => match serde_json::from_str(&text) {
                Ok(data) if structured => message.call(STRUCTURED_OUTPUT, &data),
                _ => message.say(&text),
            },
            Action::Think(text) => message.think(&text),
            Action::Pause(pause) => pause.wait(),
            Action::Call(call) => {
                let (name, input) = claude_tool(call);
                message.call(&name, &input);
            }
            Action::Cut => return,
        }
    }
    message.end(&dialogue);
}

/// The name and input of Claude Code's tool for `call`.
pub fn claude_tool(call: Call) -> (String, Value) {
    match call {
        Call::Write(file) => ("Write".into(), json!({"file_path": file, "content": "hello\n"})),
        Call::Read(file) => ("Read".into(), json!({"file_path": file})),
        Call::Run(command) => ("Bash".into(), json!({"command": command})),
        Call::Named(name, input) => (name, input),
    }
}

fn dialogue(body: &Value) -> Dialogue {
    let mut dialogue = Dialogue::default();
    texts(&body["system"]).into_iter().for_each(|text| dialogue.system(text));
    for message in items(&body["messages"]) {
        let content = &message["content"];
        match message["role"].as_str() {
            Some("assistant") => dialogue.assistant(),
            Some("user") => {
                for result in items(content).iter().filter(|part| part["type"] == "tool_result") {
                    dialogue.tool_result(&texts(&result["content"]).join("\n"));
                }
                texts(content).into_iter().for_each(|text| dialogue.user(text));
            }
            _ => texts(content).into_iter().for_each(|text| dialogue.system(text)),
        }
    }
    dialogue
}

fn refuse(fault: Fault, account: Account, responder: Responder) {
    let (status, kind, message) = match fault {
        Fault::Limit => (429, "rate_limit_error", "The account is over its limit."),
        Fault::Auth => (401, "authentication_error", "invalid x-api-key"),
        Fault::Throttle => (429, "rate_limit_error", "Too many requests per minute."),
        Fault::Credit => (400, "invalid_request_error", "Your credit balance is too low."),
        Fault::Server => (500, "api_error", "Internal server error"),
        Fault::Overloaded => (529, "overloaded_error", "Overloaded"),
        Fault::Model => (404, "not_found_error", "model: unknown"),
        Fault::Context => {
            (400, "invalid_request_error", "prompt is too long: 3 tokens > 2 maximum")
        }
        Fault::Terms => {
            (400, "invalid_request_error", "Please agree to the revised terms to go on.")
        }
    };
    let spent = Account { overage: false, ..account.after(fault) };
    let headers = if fault == Fault::Limit { limits(spent) } else { Vec::new() };
    let error = json!({"type": "error", "error": {"type": kind, "message": message}});
    responder.json(status, &headers, &error);
}

fn limits(account: Account) -> Vec<(&'static str, String)> {
    macro_rules! unified {
        ($($name:literal: $value:expr,)+) => {
            vec![$((concat!("anthropic-ratelimit-unified-", $name), $value.to_string())),+]
        };
    }
    let verdict = |allowed: bool| if allowed { "allowed" } else { "rejected" };
    let mut headers = unified! {
        "status": verdict(account.used_percent < 100.0),
        "overage-status": verdict(account.overage || account.on_credits),
        "overage-in-use": account.on_credits,
        "overage-reset": account.credits_reset_at(),
    };
    if account.has_windows {
        headers.extend(unified! {
            "reset": account.resets_at,
            "representative-claim": "five_hour",
            "5h-status": verdict(account.used_percent < 100.0),
            "5h-utilization": account.used_percent / 100.0,
            "5h-reset": account.resets_at,
            "7d-status": "allowed",
            "7d-utilization": account.weekly_percent / 100.0,
            "7d-reset": account.week_resets_at(),
        });
    }
    headers
}

/// A reply that is being streamed.
struct Message {
    stream: EventStream,
    blocks: usize,
    called: bool,
}

impl Message {
    fn say(&mut self, text: &str) {
        let deltas = pieces(text).map(|piece| json!({"type": "text_delta", "text": piece}));
        self.block(json!({"type": "text", "text": ""}), deltas);
    }

    fn think(&mut self, text: &str) {
        let deltas = [
            json!({"type": "thinking_delta", "thinking": text}),
            json!({"type": "signature_delta", "signature": "c2lnbmVk"}),
        ];
        self.block(json!({"type": "thinking", "thinking": "", "signature": ""}), deltas);
    }

    fn call(&mut self, name: &str, input: &Value) {
        self.called = true;
        let id = format!("toolu_{}", serial());
        let delta = json!({"type": "input_json_delta", "partial_json": input.to_string()});
        self.block(json!({"type": "tool_use", "id": id, "name": name, "input": {}}), [delta]);
    }

    fn block(&mut self, start: Value, deltas: impl IntoIterator<Item = Value>) {
        let index = self.blocks;
        self.blocks += 1;
        self.send(json!({"type": "content_block_start", "index": index, "content_block": start}));
        for delta in deltas {
            self.send(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
        self.send(json!({"type": "content_block_stop", "index": index}));
    }

    fn end(mut self, dialogue: &Dialogue) {
        let reason = if self.called {
            "tool_use"
        } else if dialogue.runs_out() {
            "max_tokens"
        } else if dialogue.refuses() {
            "refusal"
        } else {
            "end_turn"
        };
        self.send(json!({"type": "message_delta", "usage": {"output_tokens": USAGE.output},
            "delta": {"stop_reason": reason, "stop_sequence": null}}));
        self.send(json!({"type": "message_stop"}));
        self.stream.end();
    }

    fn send(&mut self, event: Value) {
        self.stream.send(&typed_event(&event));
    }
}
