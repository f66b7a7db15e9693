//! Any agent that speaks the Agent Client Protocol, taken to have no quirks.

use std::sync::Arc;

use async_trait::async_trait;
use fleet_core::{
    Catalog, Failure,
    adapter::{Adapter, Answer, Capabilities, Login, Reporter, Turn},
};

use crate::{
    Profile, Vendor,
    transport::acp::{self, Client, Dialect, Quirks, Setup},
    turn::payer,
};

pub(crate) const VENDOR: Vendor = Vendor::new("acp", |profile| Arc::new(Acp::new(profile)));

pub(crate) const QUIRKS: Quirks = Quirks { unknown_modes: true, ..Quirks::NONE };

/// Where well-known agents write notes and plans without asking, under their home folder.
const NOTE_FOLDERS: [&str; 5] =
    [".claude/plans", ".claude/projects", ".qwen/memories", ".qwen/plans", ".qwen/projects"];

/// An account at any agent that speaks the Agent Client Protocol. Its `command` starts the agent.
pub struct Acp {
    profile: Profile,
    client: Client,
}

crate::debug::opaque!(Acp);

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
        Ok(Setup {
            launch,
            model: turn.model.clone(),
            note_folders,
            outlasts_commands: true,
            ..Setup::default()
        })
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
        Capabilities {
            deny_paths: true,
            billing: payer::of_any_program(&self.profile),
            ..acp::capabilities()
        }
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
