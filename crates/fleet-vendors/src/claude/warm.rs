//! Keeps a process for a later turn, which is several times cheaper than starting one.
//!
//! `/clear` gives the process a new conversation, and makes it read the project's instructions and
//! git status again. What it does not reset is either part of the [`Recipe`], or a reason to end it.

use std::{
    collections::BTreeSet,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use fleet_core::{
    Access,
    adapter::{Launch, Turn},
};
use fleet_process::Process;
use serde_json::Value;

use super::quota::Limits;
use crate::transport::pool::{Lifespan, Reusable};

pub(super) const LIFESPAN: Lifespan = Lifespan { at_once: 1, ..Lifespan::DEFAULT };
const EXIT_GRACE: Duration = Duration::from_millis(1500);

/// All that is fixed once a process has started and been greeted.
#[derive(Clone, PartialEq)]
pub(super) struct Recipe {
    pub(super) launch: Launch,
    /// The request `initialize`. A later one changes neither the system text nor the schema.
    pub(super) introduction: Value,
    pub(super) stamps: Vec<Option<SystemTime>>,
}

/// A running CLI, and what it keeps from one turn to the next.
pub(super) struct Cli {
    pub(super) process: Process,
    /// The plan's limits as it last stated them. It states them again only when they change.
    pub(super) limits: Option<Limits>,
    /// The branches that its turns have begun on.
    pub(super) branches: BTreeSet<Option<String>>,
    /// The processes that it had before its first prompt, if they can be listed.
    pub(super) own_processes: Option<BTreeSet<i32>>,
    pub(super) turns: usize,
}

impl Cli {
    pub(super) fn new(process: Process) -> Self {
        Self { process, limits: None, branches: BTreeSet::new(), own_processes: None, turns: 0 }
    }

    /// Whether a command or a hook may have left a program running, which `/clear` would not end.
    pub(super) async fn has_strays(&self, ran_commands: bool) -> bool {
        match (&self.own_processes, self.process.mark().carriers().await) {
            (Some(own), Some(running)) => !running.is_subset(own),
            _ => ran_commands,
        }
    }

    /// Lets it finish its transcript and exit, and kills whatever is left.
    pub(super) async fn finish(self) {
        self.process.finish(EXIT_GRACE).await;
    }
}

/// Whether the process of `turn` is worth keeping, and can be cleared of all that the turn may do.
pub(super) fn suits(turn: &Turn) -> bool {
    // MCP servers have memories of their own, and `full` can move the session or load skills.
    let is_contained = turn.access != Access::Full && !turn.has_mcp_servers();
    // A conversation is resumed by a flag, so such a process matches no other turn.
    turn.more_coming && is_contained && turn.past().is_none()
}

/// Where a process waits between turns. It is empty during one, so a dropped turn kills its process.
#[derive(Default)]
pub(super) struct Berth(Mutex<Option<Cli>>);

impl Berth {
    pub(super) fn take(&self) -> Option<Cli> {
        self.occupant().take()
    }

    pub(super) fn keep(&self, cli: Cli) {
        *self.occupant() = Some(cli);
    }

    fn occupant(&self) -> MutexGuard<'_, Option<Cli>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Reusable for Berth {
    fn is_open(&self) -> bool {
        self.occupant().is_some()
    }

    async fn close(&self) {
        if let Some(cli) = self.take() {
            cli.finish().await;
        }
    }
}
