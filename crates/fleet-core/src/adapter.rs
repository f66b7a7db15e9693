//! The contract between fleet and a vendor.
//!
//! An adapter starts a turn and translates what comes back. Deadlines, the transcript, retries,
//! guards and the store are handled above it, once for all vendors.

use std::{collections::BTreeMap, ffi::OsString, fmt, path::PathBuf, time::Duration};

pub use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{mpsc, watch};
pub use tokio_util::sync::CancellationToken;

use crate::{
    Access, Billing, Catalog, Failure, FailureKind, Quota, Tool, ToolName, Usage,
    confinement::{Commands, Policy, Shell},
    text::keywords,
};

/// One account at one vendor.
#[async_trait]
pub trait Adapter: Send + Sync + 'static {
    /// The vendor's name.
    fn vendor(&self) -> &str;

    /// What this account can do. Routing sends it no job that needs more.
    fn capabilities(&self) -> Capabilities;

    /// Runs one turn, reporting as it goes.
    ///
    /// Once [`Reporter::stopping`] resolves, end the turn in the vendor's clean way and return any
    /// failure. A few seconds later the future is dropped, which must leave nothing running.
    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure>;

    /// Reads the account's quota. A failure means "unknown"; its `retry_at` puts off the next read.
    async fn quota(&self) -> Result<Quota, Failure> {
        Err(FailureKind::Invalid.because("this vendor reports no quota"))
    }

    /// Reads the quota for a person who has just asked for it, so a refusal that the adapter
    /// remembers, such as a keychain's, is put to the test again.
    async fn refresh_quota(&self) -> Result<Quota, Failure> {
        self.quota().await
    }

    /// Lists the account's models. An empty list means that any name is passed on.
    async fn models(&self) -> Result<Catalog, Failure> {
        Ok(Catalog::default())
    }

    /// Checks, without spending anything, that the account could run a job.
    async fn login(&self) -> Result<Login, Failure> {
        Ok(Login::default())
    }

    /// Checks that the vendor's [own sandbox](Commands::OwnSandbox) starts on this machine.
    async fn check_sandbox(&self) -> Result<(), Failure> {
        Ok(())
    }

    /// The command that opens a turn's conversation in the vendor's own interface.
    async fn interactive(&self, _turn: &Turn) -> Result<Launch, Failure> {
        Err(FailureKind::Invalid.because("this vendor has no interactive interface"))
    }

    /// Values that must never appear in any output, such as the account's API key.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }

    /// Ends the processes that were kept for later turns.
    async fn close(&self) {}
}

keywords! {
    /// How well a vendor keeps an agent to an access level.
    pub enum Support as "support" {
        /// It cannot run at this level.
        Unsupported = "unsupported",
        /// It may not hold, so fleet checks the working tree afterwards.
        Guarded = "guarded",
        /// The vendor refuses whatever goes beyond it.
        Enforced = "enforced",
    }
}

keywords! {
    /// How far a vendor can restrict an agent's built-in tools.
    pub enum ToolControl as "tool control" {
        /// Not at all.
        No = "no",
        /// It can take them all away.
        AllOrNone = "all or none",
        /// It can keep to any list.
        List = "list",
    }
}

/// What an account can do. The default is a vendor that can only answer a prompt.
#[derive(Clone, Debug, PartialEq)]
pub struct Capabilities {
    /// How `read` access is kept.
    pub read: Support,
    /// How `edit` access is kept.
    pub edit: Support,
    /// Whether `full` access is on offer.
    pub full: Support,
    /// Whether it can continue a conversation.
    pub resume: bool,
    /// Whether a running turn takes messages from [`Reporter::inbox`]. Otherwise fleet ends the turn,
    /// and sends them in another.
    pub steer: bool,
    /// Whether it takes [`Turn::fork`]. Otherwise fleet puts a record of that conversation in the prompt.
    pub fork: bool,
    /// Whether it takes [`Turn::system`]. Otherwise fleet puts that text in the prompt.
    pub system: bool,
    /// Whether it takes [`Turn::schema`]. Otherwise fleet puts the schema in the prompt.
    pub schema: bool,
    /// Whether it takes [`Turn::effort`].
    pub effort: bool,
    /// How far it keeps to [`Turn::tools`].
    pub tools: ToolControl,
    /// Whether it gives the agent exactly the servers in [`Turn::mcp`].
    pub mcp: bool,
    /// Whether it keeps the agent's tools away from [`Turn::deny`]. Under `full`, commands get past.
    pub deny_paths: bool,
    /// How its commands are confined under `edit`.
    pub commands: Commands,
    /// Whether it reports tokens.
    pub usage: bool,
    /// Whether it reports what a turn cost.
    pub cost: bool,
    /// Whether it reports tool calls. Otherwise any turn may have written files, and one that
    /// ends in silence may have done its work.
    pub reports_tools: bool,
    /// Whether it reports as it works, so that a long silence means that it has stalled.
    pub streams: bool,
    /// The least time between two calls of [`Adapter::quota`]; `None` if it has no such reading.
    pub quota_interval: Option<Duration>,
    /// Whether running jobs report quota.
    pub quota_in_jobs: bool,
    /// Whether starting it may refresh a login, so that the first start should go alone.
    pub signs_in: bool,
    /// Whether it works elsewhere, on a hosted repository, and outlives fleet.
    pub remote: bool,
    /// Who pays, where the account's settings are enough to tell.
    pub billing: Option<Billing>,
    /// Whether it counts as metered until a reading shows a plan, as a key that may have none does.
    pub metered_unless_plan: bool,
    /// Whether its settings send the work to another company than the vendor.
    pub third_party: bool,
    /// The model that a turn gets when it names none.
    pub default_model: Option<&'static str>,
    /// The names that stand for a choice among models, which therefore have no price.
    pub routing_models: &'static [&'static str],
}

impl Default for Capabilities {
    fn default() -> Self {
        Self {
            read: Support::Guarded,
            edit: Support::Guarded,
            full: Support::Enforced,
            resume: false,
            steer: false,
            fork: false,
            system: false,
            schema: false,
            effort: false,
            tools: ToolControl::No,
            mcp: false,
            deny_paths: false,
            commands: Commands::None,
            usage: false,
            cost: false,
            reports_tools: false,
            streams: false,
            quota_interval: None,
            quota_in_jobs: false,
            signs_in: false,
            remote: false,
            billing: None,
            metered_unless_plan: false,
            third_party: false,
            default_model: None,
            routing_models: &[],
        }
    }
}

impl Capabilities {
    /// How `access` is kept.
    pub fn support(&self, access: Access) -> Support {
        match access {
            Access::Read => self.read,
            Access::Edit => self.edit,
            Access::Full => self.full,
        }
    }
}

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
    /// What commands are kept to under `edit`. A vendor with [`Commands::OwnSandbox`] enforces it.
    pub policy: Option<Policy>,
    /// The only way to run commands under `edit`, for a vendor with [`Commands::Shim`]. With none,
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

    /// Whether its access lets it run commands, for a vendor with [`Commands::Shim`].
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

/// The end of a turn that went well.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    /// The closing message. The default is the text reported since the last tool call.
    pub text: Option<String>,
    /// The structured answer, where the vendor gives it apart from the text.
    pub data: Option<Value>,
    /// The branch that a remote agent pushed.
    pub branch: Option<String>,
}

/// The state of a working login.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Login {
    /// Who is signed in, or by what means.
    pub identity: Option<String>,
    /// The version of the vendor's program.
    pub version: Option<String>,
    /// Who pays.
    pub billing: Option<Billing>,
}

/// A program to start.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Launch {
    /// The program.
    pub program: PathBuf,
    /// Its arguments. Other users can read these, so they hold no prompt or token.
    pub args: Vec<OsString>,
    /// Its whole environment. Nothing else is inherited.
    pub env: BTreeMap<OsString, OsString>,
    /// Its working folder.
    pub cwd: PathBuf,
}

/// It leaves out the arguments and the environment, which may be secret.
impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch")
            .field("program", &self.program)
            .field("cwd", &self.cwd)
            .finish_non_exhaustive()
    }
}

impl Launch {
    /// Adds arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item: Into<OsString>>) -> &mut Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Adds one argument.
    pub fn arg(&mut self, arg: impl Into<OsString>) -> &mut Self {
        self.args([arg])
    }

    /// Sets a variable.
    pub fn env(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> &mut Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets variables.
    pub fn envs(&mut self, variables: &BTreeMap<String, String>) -> &mut Self {
        self.env.extend(variables.iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// The command that starts the program.
    pub fn command(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.program);
        command.args(&self.args).env_clear().envs(&self.env).current_dir(&self.cwd);
        command
    }
}

/// Something that an adapter learned during a turn.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Progress {
    /// The agent is at work, with nothing to show. It puts off the idle deadline.
    Alive,
    /// The vendor accepted the login. Text, thinking and tool calls imply it.
    Authenticated,
    /// The conversation's handle. Report it as soon as it is known, and again if it changes.
    Conversation(Conversation),
    /// The id of the model that is answering.
    Model(String),
    /// New text from the agent. Each piece is reported once.
    Text(String),
    /// The text that follows is a new message, though no tool call came between.
    NextMessage,
    /// New thinking.
    Thinking(String),
    /// A tool call began or ended.
    Tool(Tool),
    /// This turn's tokens so far.
    Usage(Usage),
    /// This turn's cost so far in US dollars, as the vendor states it.
    Cost(f64),
    /// The vendor has begun to bill for this turn, beyond the plan. Unless [`Turn::overage`] allows
    /// that, the adapter must end a turn that is still going with a [`FailureKind::Quota`].
    Billed,
    /// A quota reading, perhaps of some windows only.
    Quota(Box<Quota>),
    /// Something that the caller should know.
    Note(String),
    /// The model has been given the [`Message`] with this id. One that is never reported is sent again.
    Heard(u64),
}

/// Something that a person says to a turn while it runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// A later message has a higher id.
    pub id: u64,
    /// It is text, as a prompt is.
    pub text: String,
}

/// The messages for a running turn. The default never has any.
#[derive(Clone, Debug, Default)]
pub struct Inbox {
    messages: Option<watch::Receiver<Vec<Message>>>,
    last: u64,
}

impl Inbox {
    /// An inbox of those `messages` whose ids are above `last`.
    pub fn new(messages: watch::Receiver<Vec<Message>>, last: u64) -> Self {
        Self { messages: Some(messages), last }
    }

    /// Waits for the next message. It is cancel-safe.
    pub async fn next(&mut self) -> Message {
        while let Some(messages) = &mut self.messages {
            let next = messages.borrow_and_update().iter().find(|it| it.id > self.last).cloned();
            if let Some(message) = next {
                self.last = message.id;
                return message;
            }
            if messages.changed().await.is_err() {
                break;
            }
        }
        std::future::pending().await
    }
}

/// An adapter's line to whoever supervises its turn.
#[derive(Clone, Debug)]
pub struct Reporter {
    progress: mpsc::Sender<Progress>,
    stop: CancellationToken,
    inbox: Inbox,
}

impl Reporter {
    /// A reporter that sends to `progress`, and asks the turn to end when `stop` is cancelled.
    pub fn new(progress: mpsc::Sender<Progress>, stop: CancellationToken) -> Self {
        Self { progress, stop, inbox: Inbox::default() }
    }

    /// The same reporter, for a turn that may be sent messages.
    pub fn with_inbox(self, inbox: Inbox) -> Self {
        Self { inbox, ..self }
    }

    /// The messages that come while the turn runs, for an adapter with [`Capabilities::steer`].
    pub fn inbox(&self) -> Inbox {
        self.inbox.clone()
    }

    /// Reports progress, waiting while the supervisor is behind.
    pub async fn report(&self, progress: Progress) {
        // A closed channel means that this turn's future is about to be dropped.
        let _ = self.progress.send(progress).await;
    }

    /// Resolves when the turn should end early, with the failure to return.
    pub async fn stopping(&self) -> Failure {
        self.stop.cancelled().await;
        FailureKind::Stopped.because("the job was stopped")
    }
}
