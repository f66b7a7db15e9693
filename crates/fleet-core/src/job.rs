//! What a caller asks for.

use std::{fmt, path::PathBuf, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::text::keywords;

keywords! {
    /// What an agent may do.
    #[derive(Default)]
    pub enum Access as "access level" {
        /// Look, and change nothing.
        #[default]
        Read = "read",
        /// Change files in the workspace, and run commands where they can be confined.
        Edit = "edit",
        /// Run any command.
        Full = "full",
    }
}

keywords! {
    /// How to choose among the accounts that have room.
    #[non_exhaustive]
    pub enum Strategy as "strategy" {
        /// The first in order.
        Prefer = "prefer",
        /// The one whose quota is closest to expiring unused.
        Expiring = "expiring",
        /// The one with most left in its tightest window.
        Headroom = "headroom",
        /// The one with the lowest measured time per job.
        Fastest = "fastest",
    }
}

keywords! {
    /// How a job shares its working tree.
    #[derive(Default)]
    pub enum Workspace as "workspace" {
        /// One writing job at a time.
        #[default]
        Exclusive = "exclusive",
        /// Any number of jobs at once.
        Shared = "shared",
        /// A private checkout, and a branch of the job's own.
        Worktree = "worktree",
    }
}

keywords! {
    /// Something that a job may do to a repository only when told so.
    pub enum Grant as "grant" {
        /// Commit, reset and check out.
        Commit = "commit",
        /// Push, and commit too.
        Push = "push",
    }
}

keywords! {
    /// A built-in tool, under a name that means the same for every vendor.
    pub enum ToolName as "tool" {
        /// Read a file.
        Read = "read",
        /// Search in files.
        Grep = "grep",
        /// Find files by name.
        Glob = "glob",
        /// Change or create a file.
        Edit = "edit" | "write",
        /// Run a command.
        Shell = "shell" | "bash",
        /// Search the web and fetch pages.
        Web = "web" | "webfetch" | "websearch",
    }
}

/// A limit on spending, written `$2.50`, `2.50usd`, `200000` or `200k` (tokens).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "Value")]
pub enum Budget {
    /// Tokens, with cache reads counted at their price ratio.
    Tokens(u64),
    /// US dollars.
    Usd(f64),
}

impl FromStr for Budget {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = text.trim().to_lowercase();
        let positive =
            |digits: &str| digits.trim().parse::<f64>().ok().filter(|n| n.is_finite() && *n > 0.0);
        let budget = match word.strip_prefix('$').or(word.strip_suffix("usd")) {
            Some(dollars) => positive(dollars).map(Self::Usd),
            None => {
                let amount = word.trim_end_matches("tokens").trim();
                let (digits, scale) = (amount.strip_suffix('k').map(|digits| (digits, 1e3)))
                    .or(amount.strip_suffix('m').map(|digits| (digits, 1e6)))
                    .unwrap_or((amount, 1.0));
                // A bare `2.50` is more likely dollars that lost their sign to a shell than tokens.
                positive(digits)
                    .filter(|n| scale > 1.0 || !digits.contains('.') && *n >= 1.0)
                    .map(|n| Self::Tokens((n * scale).round() as u64))
            }
        };
        budget.ok_or_else(|| {
            format!("`{text}` is not a budget; write dollars like 2.50usd, or tokens like 200k")
        })
    }
}

impl TryFrom<Value> for Budget {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}

impl From<Budget> for String {
    fn from(budget: Budget) -> Self {
        budget.to_string()
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tokens(tokens) => write!(f, "{tokens} tokens"),
            Self::Usd(dollars) => write!(f, "${dollars}"),
        }
    }
}

/// A job's values, by name.
pub type Input = std::collections::BTreeMap<String, Value>;

/// One task for one agent.
///
/// ```
/// # use fleet_core::{Access, Job};
/// let job = Job::new("Fix the failing test").prefer(["work", "home"]).access(Access::Edit);
/// assert_eq!(job.options.access, Some(Access::Edit));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Job {
    /// The caller's own name for the job, repeated in its outcome.
    pub id: Option<String>,
    /// The task.
    pub prompt: String,
    /// The values that the prompt was made from. They are repeated in its outcome.
    #[serde(default, skip_serializing_if = "Input::is_empty")]
    pub input: Input,
    /// The jobs of its batch that must be `ok` before it starts, as ids or patterns of ids.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    /// Everything else.
    pub options: Options,
}

impl Job {
    /// A job with every option at its default.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self { prompt: prompt.into(), ..Self::default() }
    }

    /// Names the job.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Adds a value to its input, which its `check` can name.
    pub fn input(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.input.insert(name.into(), value.into());
        self
    }

    /// Has it start once the jobs of its batch with these ids are `ok`, from their work and with
    /// their answers in its prompt. A `*` stands for any text.
    ///
    /// ```
    /// # use fleet_core::Job;
    /// let summary = Job::new("Sum up these reviews").after(["review-*"]);
    /// ```
    pub fn after(mut self, ids: impl IntoIterator<Item: Into<String>>) -> Self {
        self.after = strings(ids);
        self
    }

    /// Replaces all its options.
    pub fn options(mut self, options: Options) -> Self {
        self.options = options;
        self
    }
}

impl From<&str> for Job {
    fn from(prompt: &str) -> Self {
        Self::new(prompt)
    }
}

impl From<String> for Job {
    fn from(prompt: String) -> Self {
        Self::new(prompt)
    }
}

/// Lists each option once, for its field, its place in a merge and its method on [`Job`].
macro_rules! options {
    ($(
        $(#[doc = $doc:literal])+
        $(#[serde($($serde:tt)*)])?
        $name:ident: $type:ty = |$arg:ident: $arg_type:ty| $convert:expr;
    )+) => {
        /// A job's options. They have the same names as flags, in job files and in the config.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct Options {
            $(
                $(#[doc = $doc])+
                #[serde(skip_serializing_if = "Option::is_none")]
                $(#[serde($($serde)*)])?
                pub $name: Option<$type>,
            )+
        }

        impl Options {
            /// The name of every option.
            pub const NAMES: &[&str] = &[$(stringify!($name)),+];

            /// These options, with the gaps filled from `defaults`.
            pub fn or(self, defaults: &Self) -> Self {
                Self { $($name: self.$name.or_else(|| Option::clone(&defaults.$name)),)+ }
            }

            /// Those of these options that `others` leaves unset.
            pub fn unset_in(self, others: &Self) -> Self {
                Self { $($name: if others.$name.is_none() { self.$name } else { None },)+ }
            }
        }

        impl Job {
            $(
                $(#[doc = $doc])+
                pub fn $name(mut self, $arg: $arg_type) -> Self {
                    self.options.$name = Some($convert);
                    self
                }
            )+
        }
    };
}

options! {
    /// The accounts or vendors that may run the job, best first.
    #[serde(deserialize_with = "list")]
    prefer: Vec<String> = |names: impl IntoIterator<Item: Into<String>>| strings(names);
    /// How to choose an account. The default is `prefer` with a preference, else `expiring`.
    strategy: Strategy = |strategy: Strategy| strategy;
    /// The percentage of a window past which the job does not start.
    ceiling: f64 = |percent: f64| percent;
    /// A model id, or an alias from the config.
    model: String = |model: impl Into<String>| model.into();
    /// How hard the model thinks, such as `low` or `high`.
    effort: String = |effort: impl Into<String>| effort.into();
    /// The folder to work in.
    cwd: PathBuf = |folder: impl Into<PathBuf>| folder.into();
    /// What the agent may do. The default is `read`.
    access: Access = |access: Access| access;
    /// How the job shares its working tree. The default is `exclusive`.
    workspace: Workspace = |workspace: Workspace| workspace;
    /// The limit on time spent running. The default is an hour.
    #[serde(with = "crate::time::written")]
    timeout: Duration = |timeout: Duration| timeout;
    /// Standing instructions, added to the vendor's own. A line that is only `@path` stands for that file.
    system: String = |text: impl Into<String>| text.into();
    /// More standing instructions, which are only text: no line of them names a file.
    system_text: String = |text: impl Into<String>| text.into();
    /// A JSON Schema that the answer must match.
    schema: Value = |schema: Value| schema;
    /// The only built-in tools that the agent gets. An empty list gives a text-only answer.
    #[serde(deserialize_with = "list")]
    tools: Vec<ToolName> = |tools: impl IntoIterator<Item = ToolName>| tools.into_iter().collect();
    /// The only MCP servers that the agent gets, by their names in the config.
    #[serde(deserialize_with = "list")]
    mcp: Vec<String> = |names: impl IntoIterator<Item: Into<String>>| strings(names);
    /// Higher goes first. The default is 0.
    priority: i32 = |priority: i32| priority;
    /// Lets the job commit, or commit and push.
    grant: Grant = |grant: Grant| grant;
    /// Lets the commands of an `edit` job use the network.
    network: bool = |network: bool| network;
    /// Stops the job once it has spent this much.
    budget: Budget = |budget: Budget| budget;
    /// The hosted repository for a cloud agent to clone, as `URL` or `URL#ref`.
    repository: String = |url: impl Into<String>| url.into();
    /// The revision that a `worktree` job starts from. The default is `HEAD`.
    base: String = |revision: impl Into<String>| revision.into();
    /// The untracked files that a `worktree` job gets, as patterns like those in `.gitignore`.
    #[serde(deserialize_with = "list")]
    copy: Vec<String> = |patterns: impl IntoIterator<Item: Into<String>>| strings(patterns);
    /// A shell command that makes a `worktree` job's checkout ready, such as `npm ci`.
    setup: String = |command: impl Into<String>| command.into();
    /// A shell command that must pass for the job to be `ok`. `{{ name }}` is a value of its input.
    check: String = |command: impl Into<String>| command.into();
    /// The paths that the job must leave as they are, as patterns like those in `.gitignore`.
    #[serde(deserialize_with = "list")]
    protect: Vec<String> = |patterns: impl IntoIterator<Item: Into<String>>| strings(patterns);
    /// The criteria by which another agent judges the work, once it has passed its check.
    review: String = |criteria: impl Into<String>| criteria.into();
    /// How often each model is asked to mend work that fails. The default is twice.
    repairs: u32 = |repairs: u32| repairs;
    /// The model that takes over a job whose repairs have failed.
    escalate: String = |model: impl Into<String>| model.into();
    /// The effort with which such a job is taken over.
    escalate_effort: String = |effort: impl Into<String>| effort.into();
}

impl Options {
    /// How often each model is asked to mend its work, unless `repairs` says otherwise.
    pub const DEFAULT_REPAIRS: u32 = 2;

    /// What a later message in the same conversation inherits.
    pub fn for_follow_up(self) -> Self {
        // These belong to one answer.
        Self { schema: None, budget: None, ..self }
    }
}

fn strings(names: impl IntoIterator<Item: Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}

/// Reads an array of words, or one string of them with commas between.
fn list<'de, D, T>(from: D) -> Result<Option<Vec<T>>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: fmt::Display>,
{
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a list of names")]
    enum Written {
        Joined(String),
        Apart(Vec<String>),
    }
    let words = match Option::deserialize(from)? {
        None => return Ok(None),
        Some(Written::Joined(text)) => strings(text.split(',')),
        Some(Written::Apart(words)) => words,
    };
    let words = words.iter().map(|word| word.trim()).filter(|word| !word.is_empty());
    words.map(str::parse).collect::<Result<_, _>>().map(Some).map_err(serde::de::Error::custom)
}
