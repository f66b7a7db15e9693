//! What a caller can do about a failure or a refusal.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Access, Grant, Workspace};

/// The next step, as data. Each front end words it for its own users: a command line names a flag,
/// and [`Display`](fmt::Display) words it for a program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Hint {
    /// Give the job this access.
    Access(Access),
    /// Allow jobs to ask for this access.
    AllowAccess(Access),
    /// Give the job this grant.
    Grant(Grant),
    /// Give the job's commands the network.
    Network,
    /// Give the batch these options again, each with its value, as its earlier run had them.
    Repeat(Vec<(String, String)>),
    /// Add to the job's list of tools.
    Tools,
    /// Let the job use this MCP server.
    Mcp(String),
    /// Name these accounts or vendors in the job's preference.
    Prefer(String),
    /// Give the hosted repository as an option of the caller's own.
    Repository,
    /// Give another folder as an option of the caller's own.
    Folder,
    /// Give the job a larger budget.
    Budget,
    /// Give the job this workspace.
    Workspace(Workspace),
    /// Move what the prompts share to the standing instructions.
    System,
    /// Make prompts with a template, such as this one.
    Template(String),
    /// Name the file's layout.
    Format,
    /// Read the file as one job to a line.
    Lines,
    /// Write a config. This vendor's program is installed, if any is.
    SetUp(Option<String>),
    /// Delete old jobs.
    Prune,
    /// Have pruning take unfinished jobs too.
    PruneUnfinished,
    /// Wait for this job or batch to end.
    WaitFor(String),
    /// List the stored jobs, or those of this batch.
    ListJobs(Option<String>),
    /// List the stored batches.
    ListBatches,
    /// Grant the command that the job had for this option.
    SameCommand(String),
    /// List the account's models.
    ListModels,
    /// Check the account's program and login.
    CheckHealth,
    /// Sign this account in again.
    SignIn {
        /// Its vendor.
        vendor: String,
        /// Its name.
        account: String,
    },
    /// Name another variable for the account's key.
    KeyVariable,
    /// Lift the holds on this account.
    LiftHolds(String),
    /// Continue the conversation with another message.
    Resume,
    /// Continue the conversation with the answer to the agent's question.
    Answer,
    /// Mend the command in the option `setup`, or what it needs.
    MendSetup,
    /// Mend the command in the option `check`, or what it needs.
    MendCheck,
}

impl fmt::Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Access(access) => write!(f, "Set `access` to `{access}`"),
            Self::AllowAccess(access) => write!(f, "Grant it `{access}` access to allow that"),
            Self::Grant(grant) => write!(f, "Set `grant` to `{grant}` to allow that"),
            Self::Network => f.write_str("Set `network` to allow that"),
            Self::Repeat(options) => {
                let names = Vec::from_iter(options.iter().map(|(name, _)| format!("`{name}`")));
                write!(f, "Set {} again, or run it afresh", names.join(" and "))
            }
            Self::Tools => f.write_str("Its `tools` leave out a tool that it called"),
            Self::Mcp(name) => write!(f, "Add `{name}` to the `mcp` option"),
            Self::Prefer(names) => write!(f, "Name `{names}` in `prefer` to allow that"),
            Self::Repository => f.write_str("Set the `repository` option"),
            Self::Folder => f.write_str("Set `cwd` to allow another"),
            Self::Budget => f.write_str("Resume it with a larger `budget`"),
            Self::Workspace(workspace) => write!(f, "Set `workspace` to `{workspace}`"),
            Self::System => f.write_str("Or move what they share to `system`"),
            Self::Template(template) => write!(
                f,
                "A template such as `{template}` makes prompts from the fields that it names"
            ),
            Self::Format => f.write_str("Or set its format"),
            Self::Lines => f.write_str("The format `lines` makes a job of each line"),
            Self::SetUp(Some(vendor)) => {
                write!(f, "Add an account, or name `{vendor}` in `prefer`")
            }
            Self::SetUp(None) => f.write_str("Write a config, or add accounts to the builder"),
            Self::Prune => f.write_str("Pruning old jobs makes room"),
            Self::PruneUnfinished => f.write_str("Set `unfinished` to delete it all the same"),
            Self::CheckHealth => f.write_str("Check the account's health"),
            Self::SignIn { account, .. } => write!(f, "Sign {account} in again"),
            Self::KeyVariable => f.write_str("Name another variable for the key"),
            Self::LiftHolds(account) => write!(f, "Lift the holds on {account} to try it now"),
            Self::WaitFor(id) => write!(f, "Wait for {id} to end"),
            Self::ListJobs(None) => f.write_str("List the jobs to find its id"),
            Self::ListJobs(Some(batch)) => write!(f, "List the jobs of batch {batch}"),
            Self::ListBatches => f.write_str("List the batches to find its id"),
            Self::SameCommand(option) => write!(f, "Grant the same `{option}`"),
            Self::ListModels => f.write_str("List the account's models"),
            Self::MendSetup => f.write_str("Mend `setup`, and run it again"),
            Self::MendCheck => f.write_str("Mend `check`, and run it again"),
            Self::Answer => f.write_str("Resume the job with the answer"),
            Self::Resume => f.write_str("Continue it with another message"),
        }
    }
}
