//! The Agent Client Protocol: one client for every agent that speaks it.
//!
//! A vendor supplies a [`Setup`] for each turn, a table of [`Quirks`], and a [`Dialect`] for what
//! a table cannot say.

mod agent;
mod call;
mod client;
mod dialect;
mod ending;
mod log_folder;
mod mode;
mod permission;
mod session;
mod translate;
mod wire;

pub(crate) use client::Client;
pub(crate) use dialect::{
    Counting, Dialect, FailedRequest, ProgramText, Quirks, Replies, Review, Server, SessionRef,
    Setup, Sharing, SideChannel, Signal,
};
pub(crate) use ending::{Cut, DeadServer};
use fleet_core::{
    adapter::{Capabilities, Launch, Progress, Support, ToolControl, Turn},
    confinement::Commands,
};
pub(crate) use log_folder::LogFolder;
pub use log_folder::erase_abandoned_logs;
pub(crate) use permission::{exposed_paths, without_dots};
use serde_json::Value;
pub(crate) use translate::opening;

/// What the protocol gives every agent.
pub(crate) fn capabilities() -> Capabilities {
    Capabilities {
        resume: true,
        reports_tools: true,
        streams: true,
        signs_in: true,
        ..Capabilities::default()
    }
}

/// What an agent can do whose launch holds it to a turn's access, tools and servers.
pub(crate) fn enforced_capabilities() -> Capabilities {
    Capabilities {
        read: Support::Enforced,
        edit: Support::Enforced,
        tools: ToolControl::List,
        mcp: true,
        deny_paths: true,
        commands: Commands::Shim,
        usage: true,
        ..capabilities()
    }
}

/// Makes `launch` open a turn's conversation, which the flag `resume` names, for a person.
pub(crate) fn for_a_terminal(mut launch: Launch, turn: &Turn, resume: &str) -> Launch {
    launch.args(turn.resume.iter().map(|conversation| format!("{resume}={}", conversation.id)));
    launch.args(turn.model.iter().map(|model| format!("--model={model}"))).envs(&turn.env);
    launch
}

/// Translates the updates of one prompt and its reply, with no agent.
/// Returns the progress, and the error that was written in place of an answer.
pub(crate) fn replay(
    quirks: &'static Quirks,
    updates: impl IntoIterator<Item = Value>,
    reply: Value,
) -> (Vec<Progress>, Option<String>) {
    let mut translator = translate::Translator::new(quirks, call::Folders::default());
    for update in updates {
        translator.update(serde_json::json!({"update": update}));
    }
    let error = match translator.finish(wire::read::<wire::Stop>(reply).usage) {
        translate::LastReply::Error(error) => Some(error),
        _ => None,
    };
    (translator.drain(), error)
}
