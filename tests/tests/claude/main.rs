//! The Claude adapter, against its stand-in and on recorded kinds of output.
#![cfg(unix)]

mod accounts;
mod failures;
mod processes;
mod stream;

use fleet_core::{
    Failure,
    adapter::{Answer, Progress},
};
use fleet_tests::{conformance::Rig, model::Account, plan::Plan};
use fleet_vendors::Claude;
use serde_json::Value;

fn rig(account: Account) -> Rig {
    Plan::rig("claude", account, |_, _| {})
}

fleet_tests::conformance!(rig);

fn replay(events: &[Value]) -> (Vec<Progress>, Option<Result<Answer, Failure>>) {
    Claude::new(fleet_tests::plan::profile_on_january_5())
        .replay(&fleet_tests::plan::json_lines(events))
}
