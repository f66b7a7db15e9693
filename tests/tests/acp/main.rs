//! The ACP client and its vendors, against the stand-in agent. The real CLIs are in `lab`.
#![cfg(unix)]

mod client;
mod copilot;
mod cursor;
mod edits;
mod gemini;
mod opencode;
mod translation;
mod warm;

use fleet_tests::{Sandbox, built, conformance::Rig, model::Account};
use fleet_vendors::{Settings, Vendor};
use serde_json::{Value, json};

/// An account at `vendor`, whose program is the stand-in.
fn rig(vendor: &str) -> Rig {
    rig_with(vendor, |_, _| {})
}

fn rig_with(vendor: &str, adjust: impl FnOnce(&mut Sandbox, &mut Settings)) -> Rig {
    let (mut sandbox, mut settings) = (Sandbox::default(), Settings::default());
    let program = if vendor == "cursor-acp" { "cursor-agent" } else { vendor };
    sandbox.install(program, built("stand-in-acp"));
    if vendor == "acp" {
        settings.command = vec![program.to_owned()];
    }
    adjust(&mut sandbox, &mut settings);
    let adapter = (Vendor::named(vendor).unwrap().adapter)(sandbox.profile(|s| *s = settings));
    Rig::new(sandbox, adapter)
}

fn conforming(vendor: &str, account: Account) -> Rig {
    let rig = rig(vendor);
    rig.sandbox.write("home/agent/fault", json!(account.fault).as_str().unwrap_or_default());
    rig
}

/// All that the stand-in has received, and a message `start` for each of its processes.
fn log(rig: &Rig) -> Vec<Value> {
    let log = rig.sandbox.read("home/agent/log");
    log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn received(rig: &Rig, method: &str) -> Vec<Value> {
    log(rig).into_iter().filter(|message| message["method"] == method).collect()
}

fn starts(rig: &Rig) -> Vec<Value> {
    received(rig, "start")
}

fn chunk(text: &str) -> Value {
    json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}})
}

/// The step that sends `text` in one piece.
fn whole(text: &str) -> String {
    format!("CALL update {}", chunk(text))
}

/// The step that ends the prompt with an error.
fn error(code: i64, message: &str) -> String {
    format!("CALL reply {}", json!({"error": {"code": code, "message": message}}))
}
