//! What an adapter is asked to run.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Access, Billing, ToolName,
    confinement::{Policy, Shell},
};

/// One message to an agent, with all that it needs to be answered.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Turn {
    /// The message. It is text: a leading `-` or `/` must reach the model.
    pub prompt: String,
    /// The folder to work in, as an absolute path.
    pub cwd: PathBuf,
    /// What the agent may do.
    pub access: Access,
    /// The model's id.
    pub model: Option<String>,
    /// How hard the model thinks.
    pub effort: Option<String>,
    /// Instructions to add to the vendor's own.
    pub system: Option<String>,
    /// A JSON Schema for the answer.
    pub schema: Option<Value>,
    /// The only built-in tools to offer. It never widens `access`.
    pub tools: Option<Vec<ToolName>>,
    /// The only MCP servers to offer, by name.
    pub mcp: Option<BTreeMap<String, McpServer>>,
    /// Files and folders that the agent's tools should not touch.
    pub deny: Vec<PathBuf>,
    /// What commands are kept to under `edit`. A vendor with [`Commands::OwnSandbox`](crate::confinement::Commands::OwnSandbox) enforces it.
    pub policy: Option<Policy>,
    /// The only way to run commands under `edit`, for a vendor with [`Commands::Shim`](crate::confinement::Commands::Shim). With none,
    /// the agent must have no shell.
    pub shell: Option<Shell>,
    /// Under `read`, the working tree that the system may be asked to keep read-only.
    pub project: Option<PathBuf>,
    /// Variables that the agent's commands must see.
    pub env: BTreeMap<String, String>,
    /// The repository for a remote agent to clone, as `URL` or `URL#ref`.
    pub repository: Option<String>,
    /// The conversation to continue.
    pub resume: Option<Conversation>,
    /// Whether `resume` was cut off in mid-turn. A remote run may then still be going.
    ///
    /// It may also never have begun, so for a remote vendor `prompt` must be the one that was cut off.
    pub interrupted: bool,
    /// A conversation to begin from a copy of, unless `resume` is set. It must be left as it is, and
    /// the copy gets this turn's folder and permissions.
    pub fork: Option<Conversation>,
    /// Whether the turn may spend money beyond the plan.
    pub overage: bool,
    /// Who pays, as routing took it. `Plan` comes only from a reading, which may be out of date.
    ///
    /// `Metered` consents to the account's own bill, and to no other.
    pub billing: Option<Billing>,
    /// The dollars that the turn may spend, for a vendor that would state its cost too late.
    pub budget_usd: Option<f64>,
    /// Whether more turns like this one are queued, so that it pays to keep a process warm.
    pub more_coming: bool,
}

impl Turn {
    /// A new conversation in `cwd`, with `read` access.
    pub fn new(prompt: impl Into<String>, cwd: impl Into<PathBuf>) -> Self {
        Self { prompt: prompt.into(), cwd: cwd.into(), ..Self::default() }
    }

    /// The conversation whose messages come before this one: its own, or the one that it forks.
    pub fn past(&self) -> Option<&Conversation> {
        self.resume.as_ref().or(self.fork.as_ref())
    }

    /// Whether it begins a new conversation from a copy of its [`past`](Self::past).
    pub fn is_fork(&self) -> bool {
        self.resume.is_none() && self.fork.is_some()
    }

    /// Whether its access lets it run commands, for a vendor with [`Commands::Shim`](crate::confinement::Commands::Shim).
    pub fn has_shell(&self) -> bool {
        self.access == Access::Full || self.access == Access::Edit && self.shell.is_some()
    }

    /// Whether it lists any MCP server.
    pub fn has_mcp_servers(&self) -> bool {
        self.mcp.as_ref().is_some_and(|servers| !servers.is_empty())
    }
}

/// An MCP server that is started as a child of the agent.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct McpServer {
    /// The program.
    pub command: String,
    /// Its arguments.
    #[serde(default)]
    pub args: Vec<String>,
    /// Its variables. They may be secret, so they must stay out of any argv.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

/// It leaves out the arguments and the values of variables, which may be secret.
impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer")
            .field("command", &self.command)
            .field("env", &self.env.keys())
            .finish_non_exhaustive()
    }
}

/// All that an adapter needs to continue a conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    /// The vendor's id.
    pub id: String,
    /// Whatever else the adapter wants back. It is null for one that fleet did not start.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub state: Value,
}

impl Conversation {
    /// A conversation that is known by its id alone.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), state: Value::Null }
    }
}
