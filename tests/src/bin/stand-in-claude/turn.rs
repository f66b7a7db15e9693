//! One turn: requests to the model, and tool calls between them.

use std::{collections::BTreeMap, path::Path, process::exit, sync::mpsc::Receiver};

use fleet_tests::{
    model::{Account, Action, Call, Fault, USAGE, claude_tool},
    plan::{call_mcp, emit, run_command, write_file},
    script::pieces,
};
use serde_json::{Value, json};

use crate::{MODELS, Session, key_source};

const USD_PER_REQUEST: f64 = 0.001;

/// A message joins the running turn after a tool call, and otherwise gets a turn of its own.
pub(crate) fn serve(mut session: Session, verdicts: &Receiver<Value>, queue: &Receiver<Value>) {
    for message in queue {
        if message["type"] == "control_request" {
            session.answer(&message);
        } else if message["message"]["content"] == "/clear" && message["client_composed"] != true {
            session.clear();
        } else {
            take_in(&mut session, &message);
            run(&mut session, verdicts, queue);
        }
    }
}

fn take_in(session: &mut Session, prompt: &Value) {
    assert_eq!(prompt["client_composed"], true, "the prompt would be parsed");
    session.agent.hear(prompt["message"]["content"].as_str().expect("a prompt"));
    if let Some(uuid) = prompt.get("uuid") {
        emit(&json!({"type": "command_lifecycle", "command_uuid": uuid, "state": "started"}));
    }
}

fn run(session: &mut Session, verdicts: &Receiver<Value>, queue: &Receiver<Value>) {
    let name = session.flags.get("--model").map_or("default", String::as_str);
    let model =
        MODELS.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, id)| id).to_owned();
    emit(
        &json!({"type": "system", "subtype": "init", "session_id": session.agent.id, "model": model}),
    );
    for requests in 1.. {
        let actions = match session.agent.request(&model) {
            Ok(actions) => actions,
            Err(fault) => return fail(fault, session.plan.account()),
        };
        let id = format!("msg_{requests}");
        let (text, call) = speak(&id, actions);
        match session.plan.dictated("event.json") {
            Some(info) => emit(&json!({"type": "rate_limit_event", "rate_limit_info": info})),
            None => report_limits(session.plan.account()),
        }
        let mut ending = success(session, &model, &text, requests);
        let cap = session.flags.get("--max-budget-usd").map(|usd| usd.parse::<f64>().unwrap());
        if cap.is_some_and(|cap| USD_PER_REQUEST * requests as f64 >= cap) {
            (ending["subtype"], ending["is_error"]) = (json!("error_max_budget_usd"), json!(true));
            ending["result"] = json!("Reached maximum budget");
            return emit(&ending);
        }
        let Some(call) = call else { return emit(&ending) };
        let result = use_tool(session, verdicts, &id, call);
        session.agent.dialogue.tool_result(&result);
        queue.try_iter().for_each(|prompt| take_in(session, &prompt));
    }
}

/// Streams one message, and gives its last text and the call that it ends with.
fn speak(id: &str, actions: Vec<Action>) -> (String, Option<Call>) {
    let event = |event: Value| emit(&json!({"type": "stream_event", "event": event}));
    let block = |kind: &str, text: &str| {
        for piece in pieces(text) {
            let delta = json!({"type": format!("{kind}_delta"), kind: piece});
            event(json!({"type": "content_block_delta", "delta": delta}));
        }
        let content = [json!({"type": kind, kind: text})];
        emit(&json!({"type": "assistant", "message": {"id": id, "content": content}}));
    };
    let usage = json!({"input_tokens": USAGE.input, "cache_read_input_tokens": USAGE.cache_read});
    event(json!({"type": "message_start", "message": {"id": id, "usage": usage}}));
    let (mut said, mut called) = (String::new(), None);
    for action in actions {
        match action {
            Action::Say(text) => {
                block("text", &text);
                said = text;
            }
            Action::Think(text) => block("thinking", &text),
            Action::Pause(pause) => pause.wait(),
            Action::Call(call) => called = Some(call),
            Action::Cut => exit(1),
        }
    }
    event(json!({"type": "message_delta", "delta": {}, "usage": {"output_tokens": USAGE.output}}));
    (said, called)
}

fn use_tool(session: &Session, verdicts: &Receiver<Value>, message: &str, call: Call) -> String {
    let (id, (name, input)) = (format!("tool_of_{message}"), claude_tool(call.clone()));
    let content = [json!({"type": "tool_use", "id": id, "name": name, "input": input})];
    emit(&json!({"type": "assistant", "message": {"id": message, "content": content}}));
    let permitted = permit(session, verdicts, &name, &input);
    let decision = if permitted.is_ok() { "accept" } else { "reject" };
    let result = permitted.and_then(|()| match call {
        Call::Write(file) => write_file(&file),
        Call::Read(file) => std::fs::read_to_string(file).map_err(|error| error.to_string()),
        Call::Run(command) => {
            match session.settings()["env"]["CLAUDE_CODE_SHELL_PREFIX"].as_str() {
                Some(prefix) => {
                    let env = [
                        ("STAND_IN_PREFIX".into(), prefix.into()),
                        ("STAND_IN_COMMAND".into(), command),
                    ];
                    run_command(
                        r#""$STAND_IN_PREFIX" "$STAND_IN_COMMAND""#,
                        Path::new("."),
                        &env.into(),
                    )
                }
                None => run_command(&command, Path::new("."), &BTreeMap::new()),
            }
        }
        Call::Named(name, _) => call_mcp(&session.servers, &name).ok_or("No such tool".to_owned()),
    });
    let (Ok(text) | Err(text)) = &result;
    let block = json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": result.is_err()});
    let meta = json!({"id": id, "permission_decision": {"decision": decision}});
    emit(&json!({"type": "user", "message": {"content": [block]}, "tool_result_meta": [meta]}));
    text.clone()
}

fn permit(
    session: &Session,
    verdicts: &Receiver<Value>,
    name: &str,
    input: &Value,
) -> Result<(), String> {
    let offered =
        session.flags.get("--tools").is_none_or(|tools| tools.split(',').any(|tool| tool == name));
    if !offered && !name.starts_with("mcp__") {
        return Err(format!("No such tool available: {name}"));
    }
    let settings = session.settings();
    let denies = |file: &Path| {
        let rule = format!("{}(/{})", if name == "Read" { "Read" } else { "Edit" }, file.display());
        settings["permissions"]["deny"].as_array().is_some_and(|rules| rules.contains(&rule.into()))
    };
    if input["file_path"].as_str().is_some_and(|file| Path::new(file).ancestors().any(denies)) {
        return Err("Denied by your permission settings".to_owned());
    }
    let request = json!({"subtype": "can_use_tool", "tool_name": name, "input": input});
    emit(&json!({"type": "control_request", "request_id": "ask", "request": request}));
    let verdict = verdicts.recv().unwrap_or_default();
    if verdict["behavior"] == "allow" { Ok(()) } else { Err(verdict["message"].to_string()) }
}

fn report_limits(account: Account) {
    let full = account.used_percent >= 100.0;
    let window = |used: f64, at: i64| json!({"utilization": used / 100.0, "resetsAt": at});
    let info = json!({
        "status": if full { "rejected" } else { "allowed" },
        "rateLimitType": "five_hour",
        "resetsAt": account.resets_at,
        "overageStatus": if account.overage || account.on_credits { "allowed" } else { "rejected" },
        "isUsingOverage": full && account.overage,
        "overageInUse": account.on_credits,
        "overageResetsAt": account.credits_reset_at(),
        "unifiedWindows": {
            "five_hour": window(account.used_percent, account.resets_at),
            "seven_day": window(account.weekly_percent, account.week_resets_at()),
        },
    });
    if key_source().is_none() {
        emit(&json!({"type": "rate_limit_event", "rate_limit_info": info}));
    }
}

fn success(session: &Session, model: &str, text: &str, requests: u64) -> Value {
    let usd = USD_PER_REQUEST * requests as f64;
    json!({
        "type": "result", "subtype": "success", "is_error": false, "result": text,
        "structured_output": serde_json::from_str::<Value>(text).ok().filter(|_| session.structured),
        "total_cost_usd": usd + USD_PER_REQUEST * session.agent.earlier_turns as f64,
        "model_usage_since_last_result": {model: {
            "inputTokens": USAGE.input * requests, "outputTokens": USAGE.output * requests,
            "cacheReadInputTokens": USAGE.cache_read * requests, "costUSD": usd,
        }},
    })
}

fn fail(fault: Fault, account: Account) {
    let (status, error, text) = match fault {
        Fault::Limit => (429, "rate_limit", "You've hit your 5-hour limit"),
        Fault::Auth => (401, "authentication_failed", "Invalid API key · Fix external API key"),
        Fault::Throttle => (429, "rate_limit", "API Error: Request rejected (429)"),
        Fault::Credit => (400, "billing_error", "Credit balance is too low"),
        Fault::Server => (500, "server_error", "API Error: 500 Internal server error."),
        Fault::Overloaded => (529, "server_error", "API Error: 529 Overloaded."),
        Fault::Model => (404, "model_not_found", "There's an issue with the selected model."),
        Fault::Context => (400, "invalid_request", "Prompt is too long"),
        Fault::Terms => (400, "unknown", "API Error: 400 Please agree to the revised terms."),
    };
    if fault == Fault::Limit {
        report_limits(Account { overage: false, ..account.after(fault) });
    }
    let message =
        json!({"id": "error", "model": "<synthetic>", "content": [{"type": "text", "text": text}]});
    emit(&json!({"type": "assistant", "message": message, "error": error}));
    emit(
        &json!({"type": "result", "subtype": "success", "is_error": true, "result": text, "api_error_status": status}),
    );
}
