//! Agents that speak a vendor's protocol and do as little else as they can.

use std::{
    io::{self, BufWriter, Write},
    time::Duration,
};

use serde_json::{Value, json};

/// A vendor for each protocol that streams events.
pub(crate) const VENDORS: [&str; 4] = ["cursor", "claude", "codex", "acp"];

/// The config of an account whose agent sends `count` events with `bytes` of text, `pause` apart.
pub(crate) fn account(vendor: &str, count: usize, bytes: usize, pause: Duration) -> String {
    let this = std::env::current_exe().unwrap();
    let pause = pause.as_millis();
    format!(
        "[accounts.{vendor}]\nslots = 500\n\
         command = [{this:?}, 'agent', '{vendor}', '{count}', '{bytes}', '{pause}']\n"
    )
}

/// One event's line, with the fields that the real program sends.
pub(crate) fn event(vendor: &str, bytes: usize) -> String {
    let text: String = "It seems that \"this\" is so.\n".chars().cycle().take(bytes).collect();
    let id = session();
    let event = match vendor {
        "cursor" => {
            json!({"type": "thinking", "subtype": "delta", "text": text, "session_id": id, "timestamp_ms": 1})
        }
        "claude" => {
            json!({"type": "stream_event", "session_id": id, "parent_tool_use_id": null, "uuid": id,
            "event": {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": text}}})
        }
        "codex" => json!({"method": "item/reasoning/summaryTextDelta",
            "params": {"threadId": id, "turnId": id, "itemId": id, "delta": text, "summaryIndex": 0}}),
        _ => json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": id,
            "update": {"sessionUpdate": "agent_thought_chunk", "content": {"type": "text", "text": text}}}}),
    };
    format!("{event}\n")
}

fn session() -> String {
    format!("00000000-0000-4000-8000-{:012x}", std::process::id())
}

pub(crate) fn act(args: &[String]) {
    let vendor = args[0].as_str();
    if vendor == "cursor" && args.iter().any(|arg| arg == "--version") {
        return println!("{}", fleet_tests::cursor::VERSION);
    }
    let [count, bytes, pause] = [1, 2, 3].map(|index| args[index].parse::<usize>().unwrap());
    let (id, event) = (session(), event(vendor, bytes));
    let think = || {
        let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        for _ in 0..count {
            out.write_all(event.as_bytes()).unwrap();
            if pause > 0 {
                out.flush().unwrap();
                std::thread::sleep(Duration::from_millis(pause as u64));
            }
        }
    };
    let say = |message: Value| println!("{message}");
    let print_mode = || {
        say(json!({"type": "system", "subtype": "init", "session_id": id}));
        think();
        say(
            json!({"type": "result", "subtype": "success", "is_error": false, "result": "ok", "session_id": id}),
        );
    };
    if vendor == "cursor" {
        return print_mode();
    }

    // One answer serves for every request of these protocols.
    let answer = json!({"account": {"subscriptionType": "max"}, "authMethod": "chatgpt", "config": {},
        "claude_code_version": "99.0.0", "userAgent": "fleet/99.0.0", "state": {"rules": []}, "exitCode": 0,
        "data": [], "thread": {"id": id}, "model": "any", "sessionId": id, "protocolVersion": 1, "stopReason": "end_turn"});
    for line in io::stdin().lines() {
        let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
        match message["method"].as_str().or(message["type"].as_str()) {
            Some("user") => print_mode(),
            Some("control_request") => {
                say(json!({"type": "control_response", "response": {"response": answer}}))
            }
            Some("session/prompt") => think(),
            Some("turn/start") => {
                think();
                say(
                    json!({"method": "turn/completed", "params": {"threadId": id, "turn": {"id": id, "status": "completed"}}}),
                );
            }
            _ => {}
        }
        if let Some(id) = message.get("id") {
            say(json!({"id": id, "result": answer}));
        }
    }
}
