//! One turn, in a thread that is loaded for it and unloaded afterwards.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    pin::pin,
    time::Duration,
};

use fleet_core::{
    Billing, Failure, FailureKind,
    adapter::{Answer, Conversation, Message, Progress, Reporter, Turn},
};
use fleet_process::{
    Mark,
    paths::require_folder,
    suspension::{Instant, sleep, timeout},
};
use futures_util::FutureExt;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    STOP_GRACE,
    failure::{self, Complaint},
    server::Server,
    setup::{self, Setup},
    stream::{MESSAGE, Signal, Stream},
};
use crate::{
    Profile,
    account::logins,
    transport::{
        pool::Checkout,
        rpc::{Incoming, Subscription},
    },
    turn::{payer, question::Question},
};

/// How long a thread may stay locked by the turn before, here or in another process.
const UNLOAD_PATIENCE: Duration = Duration::from_secs(20);

/// A loaded thread. Dropping it ends its turn and its commands, and leaves the server running.
pub(super) struct Thread<'a> {
    profile: &'a Profile,
    turn: &'a Turn,
    server: Checkout<(), Server>,
    id: String,
    mark: Mark,
    parameters: Value,
    stream: Stream,
    /// Whether the server may have a turn going in this thread.
    busy: bool,
    _scratch: Option<tempfile::TempDir>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Opened {
    thread: Identified,
    model: String,
    service_tier: Option<String>,
}

#[derive(Deserialize)]
struct Identified {
    id: String,
}

impl<'a> Thread<'a> {
    pub(super) async fn open(
        profile: &'a Profile,
        server: Checkout<(), Server>,
        turn: &'a Turn,
    ) -> Result<Self, Failure> {
        require_folder(&turn.cwd)?;
        let mark = Mark::unused();
        let setup = Setup::new(profile, &server, turn, mark).await?;
        let opened: Opened = match turn.past() {
            None => server.ask(profile, "thread/start", setup.thread).await?,
            Some(parent) if turn.is_fork() => {
                server.ask(profile, "thread/fork", naming(&parent.id, setup.thread)).await?
            }
            Some(conversation) => resume(profile, &server, &conversation.id, setup.thread).await?,
        };
        let id = opened.thread.id;
        let mut parameters = setup.turn;
        parameters["threadId"] = id.as_str().into();
        if let Some(tier) = setup::service_tier(profile, opened.service_tier.as_deref()) {
            parameters["serviceTier"] = tier.into();
        }
        let mut stream = Stream::default();
        stream.model = opened.model;
        let memories = logins::codex_home(profile).join("memories");
        if !memories.starts_with(&turn.cwd) && !turn.cwd.starts_with(&memories) {
            stream.memories = Some(memories);
        }
        let thread = Self {
            profile,
            turn,
            server,
            id,
            mark,
            parameters,
            stream,
            busy: false,
            _scratch: setup.scratch,
        };
        thread.update_system_text().await?;
        Ok(thread)
    }

    pub(super) async fn run(&mut self, reporter: &Reporter) -> Result<Answer, Failure> {
        if self.server.billing == Billing::Metered {
            payer::allow_metered(self.turn, self.server.identity, reporter).await?;
        }
        let conversation = Conversation { id: self.id.clone(), state: state(self.turn) };
        reporter.report(Progress::Conversation(conversation)).await;
        reporter.report(Progress::Model(self.stream.model.clone())).await;
        let mut messages = self.server.connection.subscribe(&self.id);
        let mut started =
            pin!(self.server.connection.call("turn/start", self.parameters.take()).fuse());
        self.busy = true;
        let mut stopping = pin!(reporter.stopping());
        let mut inbox = reporter.inbox();
        let reason = loop {
            let message = tokio::select! {
                Err(error) = &mut started => {
                    self.busy = false;
                    return Err(failure::of_call(self.profile, error));
                }
                message = messages.next() => message?,
                message = inbox.next(), if self.stream.running.is_some() => {
                    self.pass_on(message);
                    continue;
                }
                stopped = &mut stopping => break stopped,
            };
            match self.receive(message, reporter).await {
                Some(Signal::End(Ok(answer))) => return self.accept(answer),
                Some(Signal::End(Err(complaint))) => return Err(complaint.classify(self.profile)),
                Some(Signal::Retrying(count, complaint)) => {
                    let failure = complaint.classify(self.profile);
                    if count >= patience(&failure, &complaint) {
                        break failure;
                    }
                }
                Some(Signal::Asked(question)) => {
                    _ = timeout(STOP_GRACE, self.interrupt(&mut messages, reporter)).await;
                    return Err(question.report(reporter).await);
                }
                Some(Signal::Overage(window)) if !self.turn.overage => {
                    break FailureKind::Quota
                        .because(format!(
                            "the {} window is spent, and going on could bill credits",
                            window.label
                        ))
                        .advise("Set `overage = true` on the account to allow that")
                        .until(window.resets_at)
                        .only(window.scope)
                        .unless_overage();
                }
                _ => {}
            }
        };
        // An answer that was already on its way has been paid for, and is kept.
        match timeout(STOP_GRACE, self.interrupt(&mut messages, reporter)).await {
            Ok(Some(Ok(answer))) => self.accept(answer),
            // A full window is announced just before the limit error, which says more.
            Ok(Some(Err(own))) => match own.classify(self.profile) {
                own if own.kind == FailureKind::Crash => Err(reason),
                own => Err(own),
            },
            _ => Err(reason),
        }
    }

    /// The server refuses a message that comes too late. That one is never heard, and so is sent again.
    fn pass_on(&self, Message { id, text }: Message) {
        let params = json!({
            "threadId": self.id,
            "expectedTurnId": self.stream.running,
            "clientUserMessageId": format!("{MESSAGE}{id}"),
            "input": [{"type": "text", "text": text}],
        });
        drop(self.server.connection.call("turn/steer", params));
    }

    /// Takes an answer, unless it had to do without an MCP server that the job listed.
    fn accept(&self, answer: Answer) -> Result<Answer, Failure> {
        match self.stream.lost_servers.first() {
            Some(name) if self.turn.has_mcp_servers() => {
                Err(FailureKind::Invalid.because(format!("the MCP server `{name}` died")))
            }
            _ => Ok(answer),
        }
    }

    /// Retires a server whose login failed, and tells whether a fresh one may have a better.
    pub(super) fn suspect_stale_login(&self, failure: &Failure) -> bool {
        self.server.retire();
        // Of several processes that refresh a login at once, all but one are told this.
        !self.stream.answered && (self.server.reused || failure.message.contains("already used"))
    }

    /// A resumed or forked thread ignores new instructions, so those are added to its history.
    async fn update_system_text(&self) -> Result<(), Failure> {
        let changed = self.turn.past().is_some_and(|last| last.state != state(self.turn));
        if let Some(text) = self.turn.system.as_ref().filter(|_| changed) {
            let content = [json!({"type": "input_text", "text": text})];
            let item = json!({"type": "message", "role": "developer", "content": content});
            let params = json!({"threadId": self.id, "items": [item]});
            self.server.ask::<IgnoredAny>(self.profile, "thread/inject_items", params).await?;
        }
        Ok(())
    }

    async fn interrupt(
        &mut self,
        messages: &mut Subscription,
        reporter: &Reporter,
    ) -> Option<Result<Answer, Box<Complaint>>> {
        let mut asked = false;
        loop {
            asked = asked || self.ask_to_stop();
            if let Some(Signal::End(end)) =
                self.receive(messages.next().await.ok()?, reporter).await
            {
                return Some(end);
            }
        }
    }

    /// Returns false if the turn has yet to start.
    fn ask_to_stop(&self) -> bool {
        let params =
            self.stream.running.as_ref().map(|turn| json!({"threadId": self.id, "turnId": turn}));
        params.map(|params| self.server.connection.call("turn/interrupt", params)).is_some()
    }

    async fn receive(&mut self, message: Incoming, reporter: &Reporter) -> Option<Signal> {
        match message {
            // Newer models' tool does not wait, and the model would go on with a guess.
            Incoming::Notification { method, params }
                if method == "item/completed" && params["item"]["questions"][0].is_object() =>
            {
                return Some(Signal::Asked(Question::of_list(&params["item"]["questions"])));
            }
            Incoming::Notification { method, params } => {
                let mut progress = Vec::new();
                let signal = self.stream.read(&method, params, &mut progress);
                self.busy &= !matches!(signal, Some(Signal::End(_)));
                for progress in progress {
                    reporter.report(progress).await;
                }
                return signal;
            }
            // It is left open, since the model would go on from any reply.
            Incoming::Request { method, params, .. } if method == "item/tool/requestUserInput" => {
                return Some(Signal::Asked(Question::of_list(&params["questions"])));
            }
            // Whatever needs asking for is beyond the turn's access.
            Incoming::Request { id, method, .. } => match method.as_str() {
                "item/commandExecution/requestApproval" | "item/fileChange/requestApproval" => {
                    self.server.connection.respond(id, json!({"decision": "decline"}));
                }
                _ => self.server.connection.refuse(id),
            },
            Incoming::Stderr(_) => {}
        }
        None
    }
}

impl Drop for Thread<'_> {
    fn drop(&mut self) {
        self.ask_to_stop();
        drop(self.server.connection.call("thread/unsubscribe", json!({"threadId": self.id})));
        // Neither an interrupt nor the end of a turn ends its commands.
        if self.busy || self.stream.used_tools || self.turn.mcp.is_some() {
            self.mark.kill();
        }
        if self.busy || self.stream.delegated {
            self.server.retire();
        }
    }
}

/// `params` for a request about the stored thread `id`, whose turns need not be sent back.
fn naming(id: &str, mut params: Value) -> Value {
    params["threadId"] = id.into();
    params["excludeTurns"] = true.into();
    params
}

/// Loads a thread anew. One that is still loaded would keep its last turn's settings.
async fn resume(
    profile: &Profile,
    server: &Server,
    id: &str,
    params: Value,
) -> Result<Opened, Failure> {
    let params = naming(id, params);
    let began = Instant::now();
    while began.elapsed() < UNLOAD_PATIENCE {
        let loaded: Value = server.ask(profile, "thread/loaded/list", json!({})).await?;
        if !loaded["data"].as_array().is_some_and(|ids| ids.iter().any(|other| other == id)) {
            match server.ask(profile, "thread/resume", params.clone()).await {
                Err(failure)
                    if ["is closing", "active writer"]
                        .iter()
                        .any(|w| failure.message.contains(w)) => {}
                result => return result,
            }
        }
        sleep(Duration::from_millis(25)).await;
    }
    Err(FailureKind::Invalid
        .because(format!("the conversation {id} is open elsewhere"))
        .advise("Close it there and try again"))
}

/// How many failures in a row are sat through. The CLI may go on for minutes, or for ever.
fn patience(failure: &Failure, complaint: &Complaint) -> u32 {
    match complaint.status() {
        // Each try at a reply that a filter stops is paid for, and stopped again.
        _ if failure.kind == FailureKind::Invalid && complaint.status().is_none() => 1,
        _ if failure.kind.needs_person() => 2,
        // Each of these stands for five requests.
        Some(500..) => 2,
        _ if complaint.message.contains("waiting for network") => 2,
        // It tries a WebSocket five times before it falls back to what may work.
        _ => 12,
    }
}

/// Remembers which system text a conversation has had, without storing it.
fn state(turn: &Turn) -> Value {
    let mut hasher = DefaultHasher::new();
    turn.system.hash(&mut hasher);
    json!({"system": format!("{:x}", hasher.finish())})
}
