//! OpenAI's chat completions API, as opencode, Copilot and Qwen Code use it.

use serde_json::{Value, json};

use super::{Action, Call, Dialogue, Exchange, Fault, USAGE, items, serial, texts};
use crate::{http::Responder, script::pieces};

/// A word for which the provider's filter stops every reply of a conversation.
pub(super) const FILTERED: &str = "UNSPEAKABLE";

pub(super) fn complete(exchange: &Exchange, responder: Responder) {
    let body = &exchange.body;
    let model = body["model"].as_str().unwrap_or_default();
    let dialogue = dialogue(body);
    let actions = match exchange.reply(model, &dialogue) {
        Ok(actions) => actions,
        Err(fault) => return refuse(fault, exchange, responder),
    };
    let id = format!("chatcmpl-{}", serial());
    let chunk = |delta: Value, finish: Option<&str>| {
        json!({"id": id, "object": "chat.completion.chunk", "created": 1, "model": model,
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})
    };
    let mut events = responder.events(&[]);
    let mut send = |delta: Value| events.send(&format!("data: {}", chunk(delta, None)));
    let client = exchange.request.header("user-agent");
    // Copilot is served a shell when its own cannot be confined.
    let mut tools =
        items(&body["tools"]).iter().filter_map(|tool| tool["function"]["name"].as_str());
    let shell = tools.find(|name| name.ends_with("-shell"));
    let mut finish = if dialogue.runs_out() {
        "length"
    } else if exchange.request.body.contains(FILTERED) {
        "content_filter"
    } else {
        "stop"
    };
    send(json!({"role": "assistant"}));
    for action in actions {
        match action {
            Action::Say(text) => pieces(&text).for_each(|text| send(json!({"content": text}))),
            Action::Think(text) => send(json!({"reasoning_content": text})),
            Action::Pause(pause) => pause.wait(),
            Action::Call(call) => {
                finish = "tool_calls";
                let (id, function) = (format!("call_{}", serial()), function(call, client, shell));
                let call = json!({"index": 0, "id": id, "type": "function", "function": function});
                send(json!({"tool_calls": [call]}));
            }
            Action::Cut => return,
        }
    }
    let (mut last, input) = (chunk(json!({}), Some(finish)), USAGE.input + USAGE.cache_read);
    last["usage"] = json!({
        "prompt_tokens": input, "prompt_tokens_details": {"cached_tokens": USAGE.cache_read},
        "completion_tokens": USAGE.output, "completion_tokens_details": {"reasoning_tokens": 5},
        "total_tokens": input + USAGE.output,
    });
    events.send(&format!("data: {last}"));
    events.send("data: [DONE]");
    events.end();
}

fn function(call: Call, client: &str, served_shell: Option<&str>) -> Value {
    let (is_opencode, is_qwen) = (client.contains("opencode"), client.contains("Qwen"));
    let (name, arguments) = match call {
        Call::Write(path) if is_qwen => {
            ("write_file".into(), json!({"file_path": path, "content": "hello\n"}))
        }
        Call::Read(path) if is_qwen => ("read_file".into(), json!({"file_path": path})),
        Call::Run(mut command) if is_qwen => {
            if command.starts_with("sleep ") {
                // It refuses a long `sleep` that it can see.
                command.insert_str(0, "env ");
            }
            ("run_shell_command".into(), json!({"command": command, "is_background": false}))
        }
        Call::Write(path) if is_opencode => {
            ("write".into(), json!({"filePath": path, "content": "hello\n"}))
        }
        Call::Write(path) => ("create".into(), json!({"path": path, "file_text": "hello\n"})),
        Call::Read(path) if is_opencode => ("read".into(), json!({"filePath": path})),
        Call::Read(path) => ("view".into(), json!({"path": path})),
        Call::Run(command) => match served_shell {
            Some(name) => (name.into(), json!({"command": command})),
            None => ("bash".into(), json!({"command": command, "description": "run"})),
        },
        Call::Named(name, arguments) => (name, arguments),
    };
    json!({"name": name, "arguments": arguments.to_string()})
}

fn dialogue(body: &Value) -> Dialogue {
    let mut dialogue = Dialogue::default();
    for message in items(&body["messages"]) {
        let text = texts(&message["content"]).join("\n");
        match message["role"].as_str() {
            Some("user") => dialogue.user(&text),
            Some("assistant") => dialogue.assistant(),
            Some("tool") => dialogue.tool_result(&text),
            _ => dialogue.system(&text),
        }
    }
    dialogue
}

fn refuse(fault: Fault, exchange: &Exchange, responder: Responder) {
    let (status, code, message) = match fault {
        // At any other words, Qwen Code sleeps in silence until the reset.
        Fault::Limit if exchange.request.header("user-agent").contains("Qwen") => {
            (429, "insufficient_quota", "Quota exhausted. It will reset at the end of the month.")
        }
        Fault::Limit => (429, "insufficient_quota", "Monthly usage limit reached."),
        Fault::Auth => (401, "invalid_api_key", "Incorrect API key provided."),
        Fault::Throttle => (429, "rate_limit_exceeded", "Rate limit reached."),
        Fault::Credit => (402, "insufficient_balance", "Insufficient balance."),
        Fault::Server => (500, "server_error", "The server had an error."),
        Fault::Overloaded => (503, "overloaded", "The engine is overloaded."),
        Fault::Model => (404, "model_not_found", "The model does not exist."),
        Fault::Context => (400, "context_length_exceeded", "The input is too long."),
        Fault::Terms => (400, "terms_not_accepted", "Please agree to the revised terms to go on."),
    };
    let wait = match fault {
        Fault::Limit => exchange.account().resets_at - jiff::Timestamp::now().as_second(),
        _ => 1,
    };
    let error = json!({"type": code, "code": code, "message": message});
    responder.json(status, &[("retry-after", wait.to_string())], &json!({"error": error}));
}
