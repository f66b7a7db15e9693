//! Google's `generateContent` API.

use serde_json::{Value, json};

use super::{Action, Call, Dialogue, Exchange, Fault, USAGE, chat::FILTERED, items, texts};
use crate::{http::Responder, script::pieces};

const THINKING_TOKENS: u64 = 5;

pub(super) fn complete(exchange: &Exchange, responder: Responder) {
    let path = &exchange.request.path;
    let in_path = path.rsplit('/').next().and_then(|last| last.split(':').next());
    let model = exchange.body["model"].as_str().or(in_path).unwrap_or_default();
    // Code Assist, which serves Google logins, wraps the same requests and responses.
    let wrapped = exchange.body.get("request");
    let wrap = |chunk: Value| if wrapped.is_some() { json!({"response": chunk}) } else { chunk };
    let dialogue = dialogue(wrapped.unwrap_or(&exchange.body));
    let actions = match exchange.reply(model, &dialogue) {
        Ok(actions) => actions,
        Err(fault) => return refuse(fault, responder),
    };
    // The CLI streams its work, and not the request by which `auto` chooses a model.
    if !path.contains(":stream") {
        let choice = json!({"complexity_reasoning": "mock", "complexity_score": 1});
        let reply = last(chunk(json!({"text": choice.to_string()})), "STOP");
        return responder.json(200, &[], &wrap(reply));
    }
    let mut events = responder.events(&[]);
    let mut send = |chunk: Value| events.send(&format!("data: {}", wrap(chunk)));
    let mut finish = if dialogue.runs_out() {
        "MAX_TOKENS"
    } else if exchange.request.body.contains(FILTERED) {
        "SAFETY"
    } else {
        "STOP"
    };
    for action in actions {
        match action {
            Action::Say(text) => pieces(&text).for_each(|text| send(chunk(json!({"text": text})))),
            Action::Think(text) => send(chunk(json!({"text": text, "thought": true}))),
            Action::Pause(pause) => pause.wait(),
            Action::Call(call) => {
                finish = "STOP";
                send(chunk(json!({"functionCall": function(call)})));
            }
            Action::Cut => return,
        }
    }
    send(last(chunk(json!({"text": ""})), finish));
    events.end();
}

fn chunk(part: Value) -> Value {
    json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]})
}

fn last(mut chunk: Value, finish: &str) -> Value {
    chunk["candidates"][0]["finishReason"] = finish.into();
    chunk["usageMetadata"] = json!({
        "promptTokenCount": USAGE.input + USAGE.cache_read,
        "cachedContentTokenCount": USAGE.cache_read,
        "candidatesTokenCount": USAGE.output - THINKING_TOKENS,
        "thoughtsTokenCount": THINKING_TOKENS,
    });
    chunk
}

fn function(call: Call) -> Value {
    let (name, args) = match call {
        Call::Write(path) => {
            ("write_file".into(), json!({"file_path": path, "content": "hello\n"}))
        }
        Call::Read(path) => ("read_file".into(), json!({"file_path": path})),
        Call::Run(command) => ("run_shell_command".into(), json!({"command": command})),
        Call::Named(name, args) => (name, args),
    };
    json!({"name": name, "args": args})
}

fn dialogue(body: &Value) -> Dialogue {
    let mut dialogue = Dialogue::default();
    texts(&body["systemInstruction"]["parts"]).into_iter().for_each(|text| dialogue.system(text));
    for content in items(&body["contents"]) {
        if content["role"] == "model" {
            dialogue.assistant();
            continue;
        }
        for part in items(&content["parts"]) {
            if let Some(result) = part.get("functionResponse").map(|call| &call["response"]) {
                let said = result["output"].as_str().or(result["error"].as_str());
                dialogue.tool_result(said.unwrap_or_default());
            } else if let Some(text) = part["text"].as_str() {
                dialogue.user(text);
            }
        }
    }
    dialogue
}

fn refuse(fault: Fault, responder: Responder) {
    let (code, status, message) = match fault {
        Fault::Limit => (
            429,
            "RESOURCE_EXHAUSTED",
            "You have exhausted your capacity on this model. Your quota will reset after 2h0m0s.",
        ),
        Fault::Auth => (400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
        Fault::Throttle => (429, "RESOURCE_EXHAUSTED", "Resource has been exhausted."),
        Fault::Credit => (402, "FAILED_PRECONDITION", "Your prepayment is used up."),
        Fault::Server => (500, "INTERNAL", "An internal error has occurred."),
        Fault::Overloaded => (503, "UNAVAILABLE", "The model is overloaded."),
        Fault::Model => (404, "NOT_FOUND", "models/no-such-model is not found for API version v1."),
        Fault::Context => (400, "INVALID_ARGUMENT", "The input token count exceeds the maximum."),
        Fault::Terms => (400, "FAILED_PRECONDITION", "Please agree to the revised terms to go on."),
    };
    let error = json!({"code": code, "status": status, "message": message});
    responder.json(code, &[], &json!({"error": error}));
}
