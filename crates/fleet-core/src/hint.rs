//! What a caller can do about a failure or a refusal.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Access, Grant};

/// The next step, as data. Each front end words it for its own users: a command line names a flag,
/// and [`Display`](fmt::Display) words it for a program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Hint {
    /// Give the job this access.
    Access(Access),
    /// Give the job this grant.
    Grant(Grant),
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
    /// Give each job a worktree of its own.
    Worktree,
    /// Make prompts from the file's columns with a template.
    Template,
    /// Use the template `{{ prompt }}`, which passes over other fields.
    PromptTemplate,
    /// Read the file as one job to a line.
    Lines,
    /// Set up accounts. These vendors' programs are installed.
    SetUp(Vec<String>),
    /// Wait for this job or batch to end.
    WaitFor(String),
    /// List the stored jobs, or those of this batch.
    ListJobs(Option<String>),
    /// List the account's models.
    ListModels,
    /// Continue the conversation with another message.
    Resume,
}

impl fmt::Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Access(access) => write!(f, "Set `access` to `{access}`"),
            Self::Grant(grant) => write!(f, "Set `grant` to `{grant}` to allow that"),
            Self::Tools => f.write_str("Its `tools` leave out a tool that it called"),
            Self::Mcp(name) => write!(f, "Add `{name}` to the `mcp` option"),
            Self::Prefer(names) => write!(f, "Name `{names}` in `prefer` to allow that"),
            Self::Repository => f.write_str("Set the `repository` option"),
            Self::Folder => f.write_str("Set `cwd` to allow another"),
            Self::Budget => f.write_str("Resume it with a larger `budget`"),
            Self::Worktree => f.write_str("Set `workspace` to `worktree` to keep jobs apart"),
            Self::Template => f.write_str("Add a header, or make prompts with a template"),
            Self::PromptTemplate => {
                f.write_str("Remove it, or pass over all such with the template `{{ prompt }}`")
            }
            Self::Lines => f.write_str("The format `lines` makes a job of each line"),
            Self::SetUp(installed) => match installed.first() {
                Some(first) => write!(f, "Add an account, or name `{first}` in `prefer`"),
                None => f.write_str("Install one, and add an account"),
            },
            Self::WaitFor(id) => write!(f, "Wait for {id} to end"),
            Self::ListJobs(None) => f.write_str("List the jobs to find its id"),
            Self::ListJobs(Some(batch)) => write!(f, "List the jobs of batch {batch}"),
            Self::ListModels => f.write_str("List the account's models"),
            Self::Resume => f.write_str("Continue it with another message"),
        }
    }
}
