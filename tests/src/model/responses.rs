//! OpenAI's Responses API, with the headers and the endpoint that tell a ChatGPT plan its limits.

use serde_json::{Value, json};

use super::{Account, Action, Call, Dialogue, Exchange, Fault, USAGE};
use super::{chat::FILTERED, items, serial, texts, typed_event};
use crate::{
    http::{EventStream, Responder},
    script::pieces,
};

pub(super) fn complete(exchange: &Exchange, responder: Responder) {
    let body = &exchange.body;
    let account = exchange.account();
    let format = &body["text"]["format"];
    if format["strict"] == true && !is_strict(&format["schema"]) {
        let error = json!({"code": "invalid_json_schema", "message": "Invalid schema"});
        return responder.json(400, &[], &json!({"error": error}));
    }
    let dialogue = dialogue(body);
    let actions = match exchange.reply(body["model"].as_str().unwrap_or_default(), &dialogue) {
        Ok(actions) => actions,
        Err(fault) => return refuse(fault, account, responder),
    };
    let on_plan = !exchange.request.header("chatgpt-account-id").is_empty();
    let mut response = Response(responder.events(&if on_plan { limits(account) } else { vec![] }));
    let id = format!("resp_{}", serial());
    response.send(json!({"type": "response.created", "response": {"id": id}}));
    let code_mode = exchange.request.body.contains("declare const tools");
    let calls = actions.iter().any(|action| matches!(action, Action::Call(_)));
    for action in actions {
        match action {
            Action::Say(text) if exchange.request.body.contains(FILTERED) => {
                response.decline(&text)
            }
            Action::Say(text) => response.say(&text),
            Action::Think(text) => response.think(&text),
            Action::Pause(pause) => pause.wait(),
            Action::Call(call) => response.call(call, code_mode),
            Action::Cut => return,
        }
    }
    if !calls && (dialogue.runs_out() || dialogue.refuses()) {
        let reason = if dialogue.refuses() { "content_filter" } else { "max_output_tokens" };
        response.send(json!({"type": "response.incomplete", "response": {
            "id": id, "status": "incomplete", "incomplete_details": {"reason": reason},
        }}));
        return response.0.end();
    }
    let input = USAGE.input + USAGE.cache_read;
    response.send(json!({"type": "response.completed", "response": {"id": id, "usage": {
        "input_tokens": input, "input_tokens_details": {"cached_tokens": USAGE.cache_read},
        "output_tokens": USAGE.output, "output_tokens_details": {"reasoning_tokens": 5},
        "total_tokens": input + USAGE.output,
    }}}));
    response.0.end();
}

pub(super) fn usage(exchange: &Exchange, responder: Responder) {
    let account = exchange.account();
    if account.fault == Some(Fault::Auth) {
        return refuse(Fault::Auth, account, responder);
    }
    let window = |used: f64, seconds: i64, reset: i64| {
        json!({"used_percent": used as i64, "limit_window_seconds": seconds, "reset_at": reset,
            "reset_after_seconds": reset - jiff::Timestamp::now().as_second()})
    };
    let full = account.used_percent >= 100.0;
    let body = json!({
        "plan_type": "plus",
        "rate_limit": {
            "allowed": !full, "limit_reached": full,
            "primary_window": window(account.used_percent, 5 * 3600, account.resets_at),
            "secondary_window": window(account.weekly_percent, 7 * 86400, account.week_resets_at()),
        },
        "credits": {"has_credits": account.overage, "unlimited": false, "balance": null},
    });
    responder.json(200, &[], &body);
}

/// The best-known rule of strict mode: each object is closed, and requires all its properties.
fn is_strict(schema: &Value) -> bool {
    let required = |name: &String| items(&schema["required"]).iter().any(|item| item == name);
    let mut properties = schema["properties"].as_object().into_iter().flatten();
    schema["type"] != "object"
        || schema["additionalProperties"] == false
            && properties.all(|(name, property)| required(name) && is_strict(property))
}

fn dialogue(body: &Value) -> Dialogue {
    let mut dialogue = Dialogue::default();
    for item in items(&body["input"]) {
        let content = texts(&item["content"]).into_iter();
        match item["role"].as_str() {
            Some("user") => content.for_each(|text| dialogue.user(text)),
            Some("assistant") => dialogue.assistant(),
            Some(_) => content.for_each(|text| dialogue.system(text)),
            None if item["type"].as_str().is_some_and(|kind| kind.ends_with("_call_output")) => {
                dialogue.tool_result(&texts(&item["output"]).join("\n"));
            }
            None => {}
        }
    }
    dialogue
}

fn refuse(fault: Fault, account: Account, responder: Responder) {
    let (status, code, message) = match fault {
        Fault::Limit => (429, "usage_limit_reached", "The usage limit has been reached"),
        Fault::Auth => (401, "invalid_api_key", "Incorrect API key provided."),
        Fault::Throttle => (429, "rate_limit_exceeded", "Rate limit reached."),
        Fault::Credit => (429, "insufficient_quota", "You exceeded your current quota."),
        Fault::Server => (500, "server_error", "The server had an error."),
        Fault::Overloaded => (503, "server_is_overloaded", "The servers are overloaded."),
        Fault::Model => (400, "model_not_found", "The requested model does not exist."),
        Fault::Context => (400, "context_length_exceeded", "The input is too long."),
        Fault::Terms => (400, "terms_not_accepted", "Please agree to the revised terms to go on."),
    };
    let headers = if fault == Fault::Limit { limits(account.after(fault)) } else { Vec::new() };
    let error = json!({"type": code, "code": code, "message": message, "plan_type": "plus",
        "resets_at": account.resets_at});
    responder.json(status, &headers, &json!({"error": error}));
}

fn limits(account: Account) -> Vec<(&'static str, String)> {
    vec![
        ("x-codex-primary-used-percent", account.used_percent.to_string()),
        ("x-codex-primary-window-minutes", "300".to_owned()),
        ("x-codex-primary-reset-at", account.resets_at.to_string()),
        ("x-codex-secondary-used-percent", account.weekly_percent.to_string()),
        ("x-codex-secondary-window-minutes", "10080".to_owned()),
        ("x-codex-secondary-reset-at", account.week_resets_at().to_string()),
        ("x-codex-credits-has-credits", account.overage.to_string()),
        ("x-codex-credits-unlimited", "false".to_owned()),
    ]
}

/// A reply that is being streamed.
struct Response(EventStream);

impl Response {
    fn say(&mut self, text: &str) {
        let id = format!("msg_{}", serial());
        let mut item = json!({"type": "message", "id": id, "role": "assistant", "content": []});
        self.send(json!({"type": "response.output_item.added", "item": item}));
        for piece in pieces(text) {
            self.send(json!({"type": "response.output_text.delta", "item_id": id, "delta": piece}));
        }
        item["content"] = json!([{"type": "output_text", "text": text}]);
        self.done(item);
    }

    /// The model's own refusal, which is a part of its own kind in a reply that is complete.
    fn decline(&mut self, text: &str) {
        let id = format!("msg_{}", serial());
        self.send(json!({"type": "response.refusal.delta", "item_id": id, "delta": text}));
        let content = [json!({"type": "refusal", "refusal": text})];
        self.done(json!({"type": "message", "id": id, "role": "assistant", "content": content}));
    }

    fn think(&mut self, text: &str) {
        let summary = [json!({"type": "summary_text", "text": text})];
        self.done(
            json!({"type": "reasoning", "id": format!("rs_{}", serial()), "summary": summary}),
        );
    }

    /// In code mode Codex offers one tool, which takes JavaScript that calls the others.
    fn call(&mut self, call: Call, code_mode: bool) {
        let shell = |command: String| ("exec_command".to_owned(), json!({"cmd": command}));
        let (mut name, mut input) = match call {
            Call::Write(file) => {
                let file = file.display();
                let patch =
                    format!("*** Begin Patch\n*** Add File: {file}\n+hello\n*** End Patch\n");
                ("apply_patch".to_owned(), patch.into())
            }
            Call::Read(file) => shell(format!("cat '{}'", file.display())),
            Call::Run(command) => shell(command),
            Call::Named(name, arguments) => (name, arguments),
        };
        // The tools for asking are never among those that a script can call.
        if code_mode && !name.starts_with("request_user_input") {
            input = format!("text(await tools.{name}({input}));").into();
            name = "exec".to_owned();
        }
        let id = format!("call_{}", serial());
        self.done(match input {
            Value::String(_) => {
                json!({"type": "custom_tool_call", "call_id": id, "name": name, "input": input})
            }
            _ => json!({"type": "function_call", "call_id": id, "name": name,
                "arguments": input.to_string()}),
        });
    }

    fn done(&mut self, item: Value) {
        self.send(json!({"type": "response.output_item.done", "item": item}));
    }

    fn send(&mut self, event: Value) {
        self.0.send(&typed_event(&event));
    }
}
