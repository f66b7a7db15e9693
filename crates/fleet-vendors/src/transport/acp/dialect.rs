//! What one ACP agent does differently from the next.

use std::{path::PathBuf, time::Duration};

use async_trait::async_trait;
use fleet_core::{
    Failure, Usage,
    adapter::{Launch, Turn},
};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    ending::{Cut, DeadServer},
    log_folder::LogFolder,
    wire::Tokens,
};
use crate::{
    Profile,
    transport::pool::Lifespan,
    turn::{classify, version::LeastVersion},
};

/// An account at an agent that speaks ACP.
#[async_trait]
pub(crate) trait Dialect: Sync {
    fn profile(&self) -> &Profile;

    /// Adds to a launch what must differ for each process. `turn` is the first that it serves.
    fn open_side_channel(
        &self,
        _turn: &Turn,
        _launch: &mut Launch,
    ) -> Result<SideChannel, Failure> {
        Ok(SideChannel::None)
    }

    /// Fails if a session that opens with this model shows that the account cannot work.
    fn vet(&self, _current_model: Option<&str>) -> Result<(), Failure> {
        Ok(())
    }

    /// Makes sure that a session which has just been forked works in its turn's folder.
    async fn place_fork(&self, _session: SessionRef<'_>) -> Result<(), Failure> {
        Ok(())
    }

    /// Fails if the session would run commands through anything but its turn's shell.
    async fn vet_shell(&self, _session: SessionRef<'_>) -> Result<(), Failure> {
        Ok(())
    }

    /// The failure that one of the agent's own messages reports, if it is a known one.
    fn explain(&self, status: Option<u16>, message: &str) -> Option<Failure> {
        classify::failure(self.profile(), status, message)
    }

    /// Finds out what the agent does about a failed request. `None` if it is not trying again.
    async fn inspect(
        &self,
        _session: SessionRef<'_>,
        failed_request: FailedRequest,
    ) -> Option<FailedRequest> {
        Some(failed_request)
    }

    /// Finds out what the protocol leaves out of the request for permission that `call` has made.
    async fn review(
        &self,
        _session: SessionRef<'_>,
        _call: &str,
        _locations: &[PathBuf],
    ) -> Review {
        Review::Open { paths: Vec::new() }
    }

    /// Finds out whether the last of the model's `replies` ended early.
    async fn cut(&self, _session: SessionRef<'_>, _replies: Replies<'_>) -> Option<Cut> {
        None
    }

    /// Finds out whether one of the turn's MCP servers is not running.
    async fn dead_server(&self, _session: SessionRef<'_>) -> Option<DeadServer> {
        None
    }

    /// The tokens and cost of a session since `start`, where the protocol's are not enough.
    async fn tally(&self, _session: SessionRef<'_>, _start: Timestamp) -> Option<(Usage, f64)> {
        None
    }
}

/// What a turn needs of a process and of its session there.
#[derive(Default)]
pub(crate) struct Setup {
    /// Turns can share a process only if their launches are equal.
    pub(crate) launch: Launch,
    pub(crate) sharing: Sharing,
    /// Whether a process that has run commands is kept if they left nothing running. That is always
    /// so where they are confined.
    pub(crate) outlasts_commands: bool,
    /// The session's mode. With none, [`Quirks::unknown_modes`] decides.
    pub(crate) mode: Option<&'static str>,
    /// The session's model, unless the launch has settled that.
    pub(crate) model: Option<String>,
    /// Whether the turn's MCP servers are passed with the session.
    pub(crate) session_mcp: bool,
    /// Where the agent keeps its own notes and plans.
    pub(crate) note_folders: Vec<PathBuf>,
    /// What the conversation's handle carries besides its id.
    pub(crate) state: Value,
    /// What the caller should know about these choices.
    pub(crate) notes: Vec<String>,
}

/// How far a turn shares its process.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Sharing {
    /// It can start no program, so it runs beside others.
    Shared,
    /// It might start programs, and nothing would tell them from another session's. So it runs
    /// alone, and if any may be left running, the process ends with it.
    #[default]
    Exclusive,
    /// The process serves no other turn.
    Sole,
}

impl Setup {
    /// For an agent whose `launch` lets it run commands only under `full` access, or through the
    /// turn's shell.
    pub(crate) fn enforced(mut launch: Launch, turn: &Turn) -> Self {
        let sharing = if turn.has_shell() || turn.has_mcp_servers() {
            // Only programs need a turn's variables, which would keep other turns from sharing.
            launch.envs(&turn.env);
            Sharing::Exclusive
        } else {
            Sharing::Shared
        };
        Self { launch, sharing, model: turn.model.clone(), ..Self::default() }
    }
}

/// Where a process tells what the protocol leaves out.
pub(crate) enum SideChannel {
    None,
    Server(Server),
    /// A folder of logs, which is removed with the process.
    Logs(LogFolder),
}

/// An HTTP server that an agent runs beside the protocol.
pub(crate) struct Server {
    pub(crate) port: u16,
    pub(crate) password: String,
}

/// Where a session is.
#[derive(Clone, Copy)]
pub(crate) struct SessionRef<'a> {
    pub(crate) id: &'a str,
    pub(crate) turn: &'a Turn,
    pub(crate) side_channel: &'a SideChannel,
}

/// What is known of the model's replies in a turn.
#[derive(Clone, Copy)]
pub(crate) struct Replies<'a> {
    /// When the turn began.
    pub(crate) since: Timestamp,
    /// How many the agent has reported the tokens of.
    pub(crate) count: usize,
    /// The [`opening`](super::opening) of the last.
    pub(crate) last_opening: &'a str,
}

/// What an agent's own rules make of a request for permission.
pub(crate) enum Review {
    /// The user's rules deny the call, or would put it to a person.
    Forbidden,
    /// It is left to the job's access. It touches `paths`, besides any that the request names.
    Open { paths: Vec<PathBuf> },
}

/// Something that an agent says in a way of its own.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Signal {
    FailedRequest(FailedRequest),
    /// A reply of the model has ended, early or not.
    Finished(Option<Cut>),
    /// The text that follows is the program's error, and not the model's words.
    Error,
    ServersDied(Vec<DeadServer>),
}

/// A request to the model that failed, and that the agent means to repeat.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FailedRequest {
    pub(crate) message: String,
    pub(crate) status: Option<u16>,
    /// How long the agent waits first.
    pub(crate) wait: Option<Duration>,
}

/// A piece of message text that looks like the program's own, and not the model's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ProgramText {
    /// Something to note, or to pass over.
    Notice,
    /// A notice that the message so far is void, and will be sent again.
    Restart,
    /// An error, unless the model is known to have answered.
    Error,
    /// An error in words that the program is known to use.
    KnownError,
}

/// What an agent's token counts cover.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Counting {
    pub(crate) input_includes_cache: bool,
    pub(crate) output_includes_thinking: bool,
    /// Whether they run on from one prompt of a session to the next.
    pub(crate) cumulative: bool,
}

impl Counting {
    pub(super) fn usage(self, tokens: Tokens) -> Usage {
        let cache_read = tokens.cached_read_tokens.unwrap_or(0);
        let cache_write = tokens.cached_write_tokens.unwrap_or(0);
        let cached =
            if self.input_includes_cache { cache_read.saturating_add(cache_write) } else { 0 };
        let thinking =
            if self.output_includes_thinking { 0 } else { tokens.thought_tokens.unwrap_or(0) };
        Usage {
            input: tokens.input_tokens.saturating_sub(cached),
            output: tokens.output_tokens.saturating_add(thinking),
            cache_read,
            cache_write,
        }
    }
}

/// The fixed facts about an agent.
pub(crate) struct Quirks {
    /// The oldest release that fleet will drive.
    pub(crate) least_version: Option<LeastVersion>,
    /// Whether a mode in which it asks must be looked for among those that it offers.
    pub(crate) unknown_modes: bool,
    /// What a person does to sign in, unless the dialect's failures say so.
    pub(crate) sign_in: Option<&'static str>,
    /// When a process stops taking turns.
    pub(crate) lifespan: Lifespan,
    /// How many different folders a process may work in.
    pub(crate) folders: usize,
    /// Whether it needs SIGTERM to exit promptly, besides the end of its input.
    pub(crate) terminate: bool,
    /// `None` if it is not known what its counts mean.
    pub(crate) counting: Option<Counting>,
    /// Recognises its own words among the model's.
    pub(crate) program_text: fn(&str) -> Option<ProgramText>,
    /// The `_meta` of the client's capabilities, which turns on its extensions of the protocol.
    pub(crate) extensions: Option<fn() -> Value>,
    /// Reads a notification of its own, from its method and its parameters.
    pub(crate) signal_in_notification: fn(&str, &Value) -> Option<Signal>,
    /// Recognises its own words among the model's thoughts.
    pub(crate) signal_in_thought: fn(&str) -> Option<Signal>,
    /// Recognises, in a line of stderr, a failed request of the session with the given id.
    pub(crate) failed_request_in_log: fn(&str, &str) -> Option<FailedRequest>,
    /// How the result of a failed tool call begins when the agent's own rules refused it.
    pub(crate) refusals: &'static [&'static str],
    /// The title under which it completes a call that it could not make.
    pub(crate) misfire: Option<&'static str>,
    /// Whether a launch for a turn with a shell has the agent's own commands run through that.
    pub(crate) runs_shim: bool,
    /// The title of a call to the shell that fleet serves it, which it takes for any other tool.
    pub(crate) served_shell: Option<&'static str>,
    /// The title of a call that asks a person, if it sends no request and only waits.
    pub(crate) silent_question: Option<&'static str>,
}

impl Quirks {
    /// An agent that keeps to the protocol.
    pub(crate) const NONE: Self = Self {
        least_version: None,
        unknown_modes: false,
        sign_in: Some("Sign in with the agent's own program"),
        lifespan: Lifespan::DEFAULT,
        folders: usize::MAX,
        terminate: false,
        counting: None,
        program_text: |_| None,
        extensions: None,
        signal_in_notification: |_, _| None,
        signal_in_thought: |_| None,
        failed_request_in_log: |_, _| None,
        refusals: &[],
        misfire: None,
        runs_shim: false,
        served_shell: None,
        silent_question: None,
    };
}
