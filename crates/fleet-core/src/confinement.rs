//! The bounds that the operating system keeps a job's commands to.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::text::keywords;

/// The entries of a project that name commands which vendors' programs later run unconfined.
pub const EXECUTED_LATER: [&str; 3] = [".claude", ".cursor", ".mcp.json"];
/// The file with which a project limits its jobs.
pub const PROJECT_FILE: &str = ".fleet.toml";

/// What a command may touch. It can read whatever is not hidden, and change only what is writable.
///
/// Paths are absolute. Other users can see a policy while a command starts, so it holds no secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Policy {
    /// The folders that it may change. The first is the one that it works in.
    pub writable: Vec<PathBuf>,
    /// Entries of those folders that it may neither change nor create.
    pub read_only: Vec<PathBuf>,
    /// The files and folders that it cannot read.
    pub hidden: Vec<PathBuf>,
    /// Whether it has the network. Otherwise it has at most a loopback of its own.
    pub network: bool,
    /// Variables to set.
    pub env: BTreeMap<String, String>,
    /// Variables to drop, besides all that look secret.
    pub dropped: Vec<String>,
    /// Variables to keep, whatever they look like.
    pub kept: Vec<String>,
}

keywords! {
    /// How a vendor's commands are confined under `edit`.
    pub enum Commands as "way to confine commands" {
        /// They are not, so fleet gives the agent no shell.
        None = "none",
        /// By running them through a [`Shell`].
        Shim = "fleet",
        /// By the vendor's own sandbox, which is told the [`Policy`].
        OwnSandbox = "vendor",
    }
}

/// The programs through which an agent runs confined commands.
///
/// They are the same for all jobs with one policy, so they can be part of a warm process's key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shell {
    /// A stand-in for bash. It is named `bash`, and is alone in its folder.
    pub program: PathBuf,
    /// The same, for a vendor that gives it a command line as its only argument.
    pub prefix: PathBuf,
    /// A stdio MCP server that takes no arguments. Its one tool, `shell`, runs a `command`.
    pub server: PathBuf,
    /// The commands' temporary folder, which is their `TMPDIR`.
    pub temp: PathBuf,
}
