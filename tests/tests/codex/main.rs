//! The Codex adapter, against its stand-in and on recorded kinds of output.
#![cfg(unix)]

mod failures;
mod servers;
mod stream;

use fleet_core::{
    Failure,
    adapter::{Answer, Progress},
};
use fleet_tests::{
    conformance::Rig,
    model::Account,
    plan::{Plan, json_lines, profile_on_january_5},
};
use fleet_vendors::Codex;
use serde_json::{Value, json};

fn rig(account: Account) -> Rig {
    Plan::rig("codex", account, |_, _| {})
}

fleet_tests::conformance!(rig);

fn replay(messages: &[Value]) -> (Vec<Progress>, Option<Result<Answer, Failure>>) {
    Codex::new(profile_on_january_5()).replay(&json_lines(messages))
}

fn notice(method: &str, params: Value) -> Value {
    json!({"method": method, "params": params})
}

fn ending(status: &str, error: Value) -> Value {
    notice("turn/completed", json!({"turn": {"id": "this", "status": status, "error": error}}))
}
