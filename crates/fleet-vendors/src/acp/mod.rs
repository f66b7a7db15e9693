//! The Agent Client Protocol: one client for every agent that speaks it.
//!
//! A vendor supplies a [`Setup`] for each turn, a table of [`Quirks`], and a [`Dialect`] for what
//! a table cannot say. [`Acp`] is the vendor with no quirks.

mod agent;
mod call;
mod client;
mod dialect;
mod ending;
mod mode;
mod permission;
mod project;
mod session;
mod translate;
mod wire;

use std::sync::Arc;

use async_trait::async_trait;
pub(crate) use client::Client;
pub(crate) use dialect::{
    Aside, Counting, Dialect, Quirks, Review, Server, Setback, Setup, SideChannel, Signal, Tenancy,
    Whereabouts,
};
pub(crate) use ending::{Cut, DeadServer};
use fleet_core::{
    Catalog, Failure,
    adapter::{
        Adapter, Answer, Capabilities, Launch, Login, Progress, Reporter, Support, ToolControl,
        Turn,
    },
};
pub(crate) use permission::{exposed_paths, without_dots};
pub(crate) use project::project_files;
use serde_json::Value;
pub(crate) use translate::opening;

use crate::{Profile, Vendor};

pub(crate) const VENDOR: Vendor = Vendor {
    name: "acp",
    program: None,
    credentials: &[],
    login_files: |_| Vec::new(),
    adapter: |profile| Arc::new(Acp::new(profile)),
};

const QUIRKS: Quirks = Quirks { unknown_modes: true, ..Quirks::NONE };

/// Where well-known agents write notes and plans without asking, under their home folder.
const NOTE_FOLDERS: [&str; 5] =
    [".claude/plans", ".claude/projects", ".qwen/memories", ".qwen/plans", ".qwen/projects"];

/// An account at any agent that speaks the Agent Client Protocol. Its `command` starts the agent.
pub struct Acp {
    profile: Profile,
    client: Client,
}

impl Acp {
    /// The account that `profile` describes.
    pub fn new(profile: Profile) -> Self {
        Self { profile, client: Client::new(&QUIRKS) }
    }

    fn setup(&self, turn: &Turn) -> Result<Setup, Failure> {
        // An unknown agent may go by its own folder, or keep one model for all its sessions, so
        // both are part of the launch.
        let mut launch = self.profile.launch_command(&turn.cwd)?;
        launch.envs(&turn.env).env("FLEET_MODEL", turn.model.as_deref().unwrap_or_default());
        let home =
            self.profile.login_home("HOME").unwrap_or_else(|| self.profile.host.home.clone());
        let note_folders = NOTE_FOLDERS.map(|folder| home.join(folder)).into();
        Ok(Setup { launch, model: turn.model.clone(), note_folders, ..Setup::default() })
    }
}

impl Dialect for Acp {
    fn profile(&self) -> &Profile {
        &self.profile
    }
}

#[async_trait]
impl Adapter for Acp {
    fn vendor(&self) -> &str {
        VENDOR.name
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { deny_paths: true, ..capabilities() }
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        self.client.run(self, self.setup(turn)?, turn, reporter).await
    }

    async fn models(&self) -> Result<Catalog, Failure> {
        Ok(self.client.probe(self, |turn| self.setup(turn)).await?.catalog)
    }

    async fn login(&self) -> Result<Login, Failure> {
        Ok(self.client.probe(self, |turn| self.setup(turn)).await?.login)
    }

    fn secrets(&self) -> Vec<String> {
        self.profile.secrets()
    }

    async fn close(&self) {
        self.client.close().await;
    }
}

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

/// Translates the updates of one prompt and its reply as `vendor`'s, for property and fuzz tests.
/// Returns the progress, and the error that was written in place of an answer.
#[doc(hidden)]
pub fn translate(
    vendor: &str,
    updates: impl IntoIterator<Item = Value>,
    reply: Value,
) -> (Vec<Progress>, Option<String>) {
    let quirks = match vendor {
        "gemini" => &crate::gemini::QUIRKS,
        "opencode" => &crate::opencode::QUIRKS,
        "copilot" => &crate::copilot::QUIRKS,
        "cursor-acp" => &crate::cursor_acp::QUIRKS,
        _ => &QUIRKS,
    };
    let mut translator = translate::Translator::new(quirks, call::Folders::default());
    for update in updates {
        translator.update(serde_json::json!({"update": update}));
    }
    let error = match translator.finish(wire::read::<wire::Stop>(reply).usage) {
        translate::Ending::Error(error) => Some(error),
        _ => None,
    };
    (translator.drain(), error)
}
