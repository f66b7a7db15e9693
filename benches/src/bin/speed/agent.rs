//! Agents that speak Cursor's stream format and do as little else as they can.

use std::{
    io::{BufWriter, Write},
    time::Duration,
};

use serde_json::json;

/// The config of an account whose agent sends `count` events with `bytes` of text, `pause` apart.
pub(crate) fn account(count: usize, bytes: usize, pause: Duration) -> String {
    let this = std::env::current_exe().unwrap();
    let pause = pause.as_millis();
    format!(
        "[accounts.cursor]\nslots = 500\ncommand = [{this:?}, 'agent', '{count}', '{bytes}', '{pause}']\n"
    )
}

/// One event's line.
pub(crate) fn event(bytes: usize) -> String {
    let text: String = "It seems that \"this\" is so.\n".chars().cycle().take(bytes).collect();
    let event = json!({"type": "thinking", "subtype": "delta", "text": text, "session_id": "s", "timestamp_ms": 1});
    format!("{event}\n")
}

pub(crate) fn act(args: &[String]) {
    let [count, bytes, pause] = [0, 1, 2].map(|index| args[index].parse::<usize>().unwrap());
    let session = format!("session-{}", std::process::id());
    let event = event(bytes).replace("\"s\"", &format!("{session:?}"));
    let mut out = BufWriter::with_capacity(64 << 10, std::io::stdout().lock());
    writeln!(out, "{}", json!({"type": "system", "subtype": "init", "session_id": session}))
        .unwrap();
    for _ in 0..count {
        out.write_all(event.as_bytes()).unwrap();
        if pause > 0 {
            out.flush().unwrap();
            std::thread::sleep(Duration::from_millis(pause as u64));
        }
    }
    let result = json!({"type": "result", "subtype": "success", "is_error": false, "result": "ok", "session_id": session});
    writeln!(out, "{result}").unwrap();
}
