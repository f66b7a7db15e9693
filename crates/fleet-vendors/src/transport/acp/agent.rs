//! One running agent, and the requests that open its sessions.

use std::{
    collections::{BTreeSet, HashSet},
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use fleet_core::{
    Failure, FailureKind,
    adapter::{Launch, Turn},
    text,
};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{
    dialect::{Dialect, Quirks, Setup, SideChannel},
    wire::{self, AUTH_REQUIRED, Greeting, Opened},
};
use crate::transport::{
    pool::Reusable,
    rpc::{CallError, Connection},
};

const PROTOCOL_VERSION: u64 = 1;

pub(super) struct Agent {
    pub(super) rpc: Connection,
    pub(super) greeting: Greeting,
    pub(super) side_channel: SideChannel,
    pub(super) quirks: &'static Quirks,
    folders: Mutex<HashSet<PathBuf>>,
    own_processes: OnceCell<Option<BTreeSet<i32>>>,
}

impl Agent {
    pub(super) async fn start(
        dialect: &dyn Dialect,
        quirks: &'static Quirks,
        turn: &Turn,
        mut launch: Launch,
    ) -> Result<Self, Failure> {
        let side_channel = dialect.open_side_channel(turn, &mut launch)?;
        let rpc = Connection::start(&dialect.profile().host, &launch, "sessionId").await?;
        let mut agent = Self {
            rpc,
            greeting: Greeting::default(),
            side_channel,
            quirks,
            folders: Mutex::default(),
            own_processes: OnceCell::new(),
        };
        // No `authenticate` follows: with a login it is needless, and without it opens a browser.
        let mut hello = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": {
                "fs": {"readTextFile": false, "writeTextFile": false},
                "terminal": false,
                "elicitation": {"form": {}},
            },
            "clientInfo": {"name": "fleet", "version": env!("CARGO_PKG_VERSION")},
        });
        if let Some(extensions) = quirks.extensions {
            hello["clientCapabilities"]["_meta"] = extensions();
        }
        let greeting = agent.rpc.call("initialize", hello).await;
        let greeting =
            greeting.map_err(|error| agent.failure(dialect, error, FailureKind::Protocol))?;
        if greeting["protocolVersion"] != PROTOCOL_VERSION {
            let version = &greeting["protocolVersion"];
            return Err(FailureKind::NotInstalled
                .because(format!("the agent speaks version {version} of ACP"))
                .advise(format!("Install one that speaks version {PROTOCOL_VERSION}")));
        }
        agent.greeting = wire::read(greeting);
        if let Some(least) = quirks.least_version {
            least.check(agent.greeting.agent_info.version.as_deref())?;
        }
        Ok(agent)
    }

    /// Opens a session for `turn`. Nobody is subscribed yet, so a replayed history is dropped.
    pub(super) async fn open(
        &self,
        dialect: &dyn Dialect,
        turn: &Turn,
        setup: &Setup,
    ) -> Result<(String, Opened), Failure> {
        let servers = if setup.session_mcp { mcp_servers(turn) } else { Vec::new() };
        let mut params = json!({"cwd": turn.cwd.to_string_lossy(), "mcpServers": servers});
        let Some(conversation) = &turn.resume else {
            let (method, otherwise) = match &turn.fork {
                Some(parent) => {
                    params["sessionId"] = parent.id.as_str().into();
                    ("session/fork", FailureKind::Invalid)
                }
                None => ("session/new", FailureKind::Crash),
            };
            let opened = self.rpc.call(method, params).await;
            let opened = opened.map_err(|error| self.failure(dialect, error, otherwise))?;
            let mut opened: Opened = wire::read(opened);
            let unnamed = || FailureKind::Protocol.because("the agent gave its session no id");
            return Ok((opened.session_id.take().ok_or_else(unnamed)?, opened));
        };
        if !self.greeting.agent_capabilities.load_session {
            return Err(FailureKind::Invalid
                .because("this agent cannot continue a conversation")
                .advise("Start a new job"));
        }
        params["sessionId"] = conversation.id.as_str().into();
        match self.rpc.call("session/load", params).await {
            Ok(opened) => Ok((conversation.id.clone(), wire::read(opened))),
            Err(error) => Err(match self.failure(dialect, error, FailureKind::Invalid) {
                Failure { kind: FailureKind::Invalid, message, .. } => FailureKind::Invalid
                    .because(format!("cannot load conversation {}: {message}", conversation.id))
                    .advise("Check its account and folder, or start a new job"),
                other => other,
            }),
        }
    }

    /// Sets a session's `model` or `mode`, in whichever of the protocol's two ways it offers.
    pub(super) async fn choose(
        &self,
        (session, opened): (&str, &Opened),
        category: &str,
        value: &str,
    ) -> Result<Value, CallError> {
        let (method, mut params) = match opened.option_for(category) {
            Some(id) => ("session/set_config_option", json!({"configId": id, "value": value})),
            None if category == "model" => ("session/set_model", json!({"modelId": value})),
            None => ("session/set_mode", json!({"modeId": value})),
        };
        params["sessionId"] = session.into();
        self.rpc.call(method, params).await
    }

    /// The processes that it had before its first prompt, if they can be listed.
    pub(super) async fn own_processes(&self) -> Option<BTreeSet<i32>> {
        self.own_processes.get_or_init(|| self.rpc.processes()).await.clone()
    }

    /// Notes that the agent works in a turn's folder, and returns whether it has room for more.
    pub(super) fn enter(&self, turn: &Turn) -> bool {
        let mut folders = self.folders.lock().unwrap_or_else(PoisonError::into_inner);
        folders.insert(turn.cwd.clone());
        folders.len() < self.quirks.folders
    }

    /// What a failed call means. An answer that is not recognised is of the kind `otherwise`.
    pub(super) fn failure(
        &self,
        dialect: &dyn Dialect,
        error: CallError,
        otherwise: FailureKind,
    ) -> Failure {
        let error = match error {
            CallError::Remote(error) => error,
            CallError::Closed(crash) => {
                return self.explain(dialect, None, &crash.message, crash.kind);
            }
        };
        let details = ["details", "message"].into_iter().find_map(|key| error.data[key].as_str());
        let message = details.unwrap_or(&error.message);
        let status = match error.code {
            AUTH_REQUIRED => Some(401),
            code => u16::try_from(code).ok(),
        };
        self.explain(dialect, status, message, otherwise)
    }

    /// What one of the agent's own messages means.
    pub(super) fn explain(
        &self,
        dialect: &dyn Dialect,
        status: Option<u16>,
        message: &str,
        otherwise: FailureKind,
    ) -> Failure {
        let message = text::clip(message.trim(), 2000);
        let failure =
            dialect.explain(status, &message).unwrap_or_else(|| otherwise.because(message));
        match self.quirks.sign_in {
            Some(advice) if failure.kind == FailureKind::Auth => failure.advise(advice),
            _ => failure,
        }
    }
}

impl Reusable for Agent {
    fn is_open(&self) -> bool {
        self.rpc.is_open()
    }

    async fn close(&self) {
        self.rpc.close(self.quirks.terminate).await;
    }
}

fn mcp_servers(turn: &Turn) -> Vec<Value> {
    let servers = turn.mcp.iter().flatten().map(|(name, server)| {
        let env = server.env.iter().map(|(name, value)| json!({"name": name, "value": value}));
        let env: Vec<_> = env.collect();
        json!({"name": name, "command": server.command, "args": server.args, "env": env})
    });
    servers.collect()
}
