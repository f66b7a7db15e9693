//! One turn in one session.

use std::{pin::pin, time::Duration};

use fleet_core::{
    Failure, FailureKind,
    adapter::{Answer, Conversation, Launch, Progress, Reporter, Turn},
    text, time,
};
use fleet_process::{
    confine,
    paths::resolve,
    suspension::{sleep, timeout},
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    agent::Agent,
    call::Folders,
    dialect::{Dialect, FailedRequest, Replies, Review, SessionRef, Setup},
    ending::{DeadServer, conclude},
    mode, permission,
    translate::{LastReply, Translator},
    wire::{self, Location, Opened, PermissionRequest, Stop},
};
use crate::{
    transport::{
        pool::Checkout,
        rpc::{CallError, Incoming, Subscription},
    },
    turn::{classify, question::Question},
};

/// How long an agent has to confirm that a prompt is cancelled or a session closed.
const PATIENCE: Duration = Duration::from_secs(10);
/// The longest that an agent may wait to repeat a request. Beyond it, fleet has better choices.
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(10);
/// How often an agent that stops at a refusal is asked to go on.
const MAX_NUDGES: usize = 3;
const ELICITATION: &str = "elicitation/create";
const NUDGE: &str = "That request was declined, and nobody is here to answer questions. \
                     Do what you can without it, and give your answer in your reply.";

/// A session. Dropping it before [`close`](Self::close) cancels it and retires its process.
pub(super) struct Session<'a> {
    pub(super) agent: Checkout<Launch, Agent>,
    pub(super) translator: Translator,
    pub(super) opened: Opened,
    dialect: &'a dyn Dialect,
    turn: &'a Turn,
    id: String,
    /// Whether the agent has been seen to start the turn's MCP servers.
    servers_checked: bool,
    closed: bool,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        agent: Checkout<Launch, Agent>,
        dialect: &'a dyn Dialect,
        turn: &'a Turn,
        setup: &Setup,
        (id, opened): (String, Opened),
    ) -> Self {
        // Some agents name a file by its real path, and others as they were told it.
        let mut notes = setup.note_folders.clone();
        notes.extend(setup.note_folders.iter().filter_map(|folder| resolve(folder)));
        let home = dialect.profile().host.home.clone();
        let folders = Folders { cwd: turn.cwd.clone(), home, notes };
        let translator = Translator::new(agent.quirks, folders);
        Self { agent, translator, opened, dialect, turn, id, servers_checked: false, closed: false }
    }

    /// Sets the session up and runs the turn.
    pub(super) async fn run(&mut self, setup: &Setup, to: &Reporter) -> Result<Answer, Failure> {
        tokio::select! {
            configured = self.configure(setup) => configured?,
            stopped = to.stopping() => return Err(stopped),
        }
        let conversation = Conversation { id: self.id.clone(), state: setup.state.clone() };
        to.report(Progress::Conversation(conversation)).await;
        if let Some(model) = self.turn.model.as_deref().or(self.opened.current_model()) {
            to.report(Progress::Model(model.to_owned())).await;
        }
        let start = Timestamp::now();
        let result = self.converse(start, to).await;
        // An agent that answers one prompt with an error has not failed to start for every job.
        let is_unexplained = result.as_ref().is_err_and(|error| error.kind == FailureKind::Crash);
        if is_unexplained && self.agent.rpc.is_open() {
            to.report(Progress::Authenticated).await;
        }
        // The protocol's figures are whole only for a new session's first request.
        let mut cost = if self.turn.past().is_none() { self.translator.cost } else { None };
        if (self.translator.used_tools() || self.turn.past().is_some())
            && let Some((usage, usd)) = self.dialect.tally(self.session_ref(), start).await
        {
            to.report(Progress::Usage(usage)).await;
            cost = Some(usd);
        }
        // An agent that knows no price for its model says that it is free.
        if let Some(usd) = cost.filter(|usd| *usd > 0.0) {
            to.report(Progress::Cost(usd)).await;
        }
        result
    }

    /// Frees the session's memory, where the agent can.
    pub(super) async fn close(&mut self) {
        if self.agent.greeting.agent_capabilities.session_capabilities.close.is_some() {
            let closing = self.agent.rpc.call("session/close", json!({"sessionId": self.id}));
            if !matches!(timeout(PATIENCE, closing).await, Ok(Ok(_))) {
                self.agent.retire();
            }
        }
        self.closed = true;
    }

    async fn configure(&self, setup: &Setup) -> Result<(), Failure> {
        if self.turn.is_fork() {
            self.dialect.place_fork(self.session_ref()).await?;
        }
        let model = setup.model.as_deref().filter(|&id| Some(id) != self.opened.current_model());
        let mut mode = setup.mode;
        if self.agent.quirks.unknown_modes {
            mode = mode::asking(&self.opened, self.turn.access)?;
        }
        let choices = [("mode", mode, FailureKind::Protocol), ("model", model, FailureKind::Model)];
        for (category, value, kind) in choices {
            let Some(value) = value else { continue };
            if let Err(error) = self.agent.choose((&self.id, &self.opened), category, value).await {
                let mut failure = self.agent.failure(self.dialect, error, kind);
                failure.message = format!("cannot use {category} `{value}`: {}", failure.message);
                return Err(failure);
            }
        }
        self.dialect.vet_shell(self.session_ref()).await
    }

    async fn converse(&mut self, start: Timestamp, to: &Reporter) -> Result<Answer, Failure> {
        let mut messages = self.agent.rpc.subscribe(&self.id);
        let mut prompt = as_text(&self.turn.prompt);
        for _ in 0..=MAX_NUDGES {
            let stop = self.prompt(prompt, &mut messages, to).await?;
            let ending = self.translator.finish(stop.usage);
            self.report(to).await;
            match ending {
                LastReply::Answered => return self.judge_answer(&stop.stop_reason, start).await,
                LastReply::GaveUp => prompt = NUDGE.to_owned(),
                LastReply::Error(error) => return self.judge_error(&error),
            }
        }
        Err(FailureKind::Blocked
            .because("the agent kept stopping at requests that were declined")
            .advise("Give the job more access, or a prompt that leaves nothing to ask"))
    }

    async fn judge_answer(
        &mut self,
        stop_reason: &str,
        start: Timestamp,
    ) -> Result<Answer, Failure> {
        self.servers_checked = false;
        self.check_servers().await?;
        let mut cut = self.translator.cut;
        if cut.is_none() {
            let replies = Replies {
                since: start,
                count: self.translator.meter_readings,
                last_opening: self.translator.reply_opening(),
            };
            cut = self.dialect.cut(self.session_ref(), replies).await;
        }
        conclude(stop_reason, cut)
    }

    fn judge_error(&self, error: &str) -> Result<Answer, Failure> {
        let error = error.trim().trim_start_matches("Error: ");
        let failure = self.agent.explain(self.dialect, None, error, FailureKind::Crash);
        if failure.kind != FailureKind::Empty {
            return Err(failure);
        }
        // The supervisor judges silence, by whether any work came before it.
        conclude("end_turn", self.translator.cut)
    }

    /// Fails if the job has lost an MCP server that it asked for.
    async fn check_servers(&mut self) -> Result<(), Failure> {
        let mut dead = std::mem::take(&mut self.translator.dead_servers);
        let Some(wanted) = self.turn.mcp.as_ref().filter(|servers| !servers.is_empty()) else {
            return Ok(());
        };
        // An agent waits for its servers to start before it turns to the model.
        if !self.servers_checked && !self.translator.is_blank() {
            self.servers_checked = true;
            dead.extend(self.dialect.dead_server(self.session_ref()).await);
        }
        let is_wanted = |server: &&DeadServer| {
            server.name.as_ref().is_none_or(|name| wanted.contains_key(name))
        };
        match dead.iter().find(is_wanted) {
            Some(server) => Err(server.failure()),
            None => Ok(()),
        }
    }

    async fn prompt(
        &mut self,
        text: String,
        messages: &mut Subscription,
        to: &Reporter,
    ) -> Result<Stop, Failure> {
        let params = json!({"sessionId": self.id, "prompt": [{"type": "text", "text": text}]});
        let mut reply = pin!(self.agent.rpc.call("session/prompt", params));
        let mut stopping = pin!(to.stopping());
        let mut asked = None;
        let reason = loop {
            tokio::select! {
                biased;
                stopped = &mut stopping => break stopped,
                Ok(message) = messages.next() => {
                    if let Some(question) = self.question_in(&message) {
                        asked = Some((question, message));
                        break Failure::stopped();
                    }
                    if let Err(failure) = self.receive(message, to).await {
                        break failure;
                    }
                }
                reply = &mut reply => {
                    // Updates that came just before the reply may still be queued.
                    while let Some(message) = messages.try_next() {
                        self.translate(message).await;
                    }
                    self.report(to).await;
                    return reply.map(wire::read).map_err(|error| match error {
                        // The end of its stderr may tell of other sessions' errors.
                        CallError::Closed(crash) => crash,
                        error => self.agent.failure(self.dialect, error, FailureKind::Crash),
                    });
                }
            }
        };
        let (question, open) = asked.unzip();
        if let Some(stop) = self.cancel(reply, open, messages).await {
            self.translator.finish(stop.usage);
            self.report(to).await;
        }
        match question {
            Some(question) => Err(question.report(to).await),
            None => Err(reason),
        }
    }

    /// The question that `message` puts to a person, if it puts one.
    fn question_in(&self, message: &Incoming) -> Option<Question> {
        match message {
            Incoming::Request { method, params, .. } => match method.as_str() {
                "cursor/ask_question" => Some(Question::of_list(&params["questions"])),
                ELICITATION => Some(Question::of_form(params)),
                _ => None,
            },
            Incoming::Notification { params, .. } => {
                let (call, title) = (&params["update"], self.agent.quirks.silent_question?);
                let questions = &call["rawInput"]["questions"];
                (call["title"] == title && questions.is_array())
                    .then(|| Question::of_list(questions))
            }
            Incoming::Stderr(_) => None,
        }
    }

    /// Cancels the prompt, and then any `open` request, so that the model does not go on from its
    /// refusal. An agent that does not confirm it gets no more turns.
    async fn cancel(
        &self,
        reply: impl Future<Output = Result<Value, CallError>>,
        open: Option<Incoming>,
        messages: &mut Subscription,
    ) -> Option<Stop> {
        self.agent.rpc.notify("session/cancel", json!({"sessionId": self.id}));
        if let Some(message) = open {
            self.dismiss(message);
        }
        let (mut reply, mut patience) = (pin!(reply), pin!(sleep(PATIENCE)));
        loop {
            tokio::select! {
                reply = &mut reply => return reply.ok().map(wire::read),
                Ok(message) = messages.next() => self.dismiss(message),
                () = &mut patience => break,
            }
        }
        self.agent.retire();
        None
    }

    fn dismiss(&self, message: Incoming) {
        let Incoming::Request { id, method, .. } = message else { return };
        let reply = match method.as_str() {
            ELICITATION => json!({"action": "cancel"}),
            _ => json!({"outcome": {"outcome": "cancelled"}}),
        };
        self.agent.rpc.respond(id, reply);
    }

    /// Takes a message, and fails if the turn should not wait for the agent any longer.
    async fn receive(&mut self, message: Incoming, to: &Reporter) -> Result<(), Failure> {
        let failed_request = self.translate(message).await;
        self.report(to).await;
        self.check_servers().await?;
        if let Some(shell) = &self.turn.shell {
            // Agents run some commands unasked, and would fall back on the real bash.
            confine::require(shell)?;
        }
        let Some(failed_request) = failed_request else { return Ok(()) };
        let Some(FailedRequest { message, status, wait }) =
            self.dialect.inspect(self.session_ref(), failed_request).await
        else {
            return Ok(());
        };
        self.translator.failed_requests += 1;
        let mut failure =
            self.agent.explain(self.dialect, status, &message, FailureKind::Unavailable);
        let passing = matches!(
            failure.kind,
            FailureKind::Throttle | FailureKind::Unavailable | FailureKind::Protocol
        );
        match wait {
            Some(wait) if wait > LONGEST_RETRY_WAIT => {
                let next_try = time::after(self.dialect.profile().host.now(), wait);
                failure.retry_at = failure.retry_at.or(Some(next_try));
                if failure.kind == FailureKind::Throttle && wait > classify::LONGEST_THROTTLE {
                    failure.kind = FailureKind::Quota;
                }
            }
            Some(_) if passing && self.translator.failed_requests == 1 => return Ok(()),
            _ => {}
        }
        Err(failure)
    }

    async fn translate(&mut self, message: Incoming) -> Option<FailedRequest> {
        match message {
            Incoming::Notification { method, params } if method == "session/update" => {
                self.translator.update(params)
            }
            Incoming::Notification { method, params } => {
                let signal = (self.agent.quirks.signal_in_notification)(&method, &params)?;
                self.translator.signal(signal)
            }
            Incoming::Stderr(line) => (self.agent.quirks.failed_request_in_log)(&line, &self.id),
            Incoming::Request { id, method, params } => {
                match self.answer(&method, params).await {
                    Some(outcome) => self.agent.rpc.respond(id, json!({"outcome": outcome})),
                    None => self.agent.rpc.refuse(id),
                }
                None
            }
        }
    }

    /// The outcome of one of the agent's requests, if it is of a known kind.
    async fn answer(&mut self, method: &str, params: Value) -> Option<Value> {
        match method {
            "session/request_permission" => Some(self.decide(wire::read(params)).await),
            "cursor/create_plan" => {
                let plan = params["plan"].as_str().unwrap_or_default();
                let note = format!("the agent's plan was declined: {plan}");
                self.translator.decline(text::clip(&note, 8000));
                Some(json!({"outcome": "rejected"}))
            }
            _ => None,
        }
    }

    /// Never picks an "always" option: the grant would reach later jobs, or the user's settings.
    async fn decide(&mut self, request: PermissionRequest) -> Value {
        let PermissionRequest { mut tool_call, options } = request;
        let option = |kind: &str| options.iter().find(|option| option.kind == kind);
        if tool_call.kind.as_deref() == Some("switch_mode") {
            let title = tool_call.title.as_deref().unwrap_or_default();
            self.translator.decline(format!("the agent's change of mode was declined: {title}"));
            return selected(option("reject_once"));
        }
        let named: Vec<_> = tool_call.locations.iter().map(|place| place.path.clone()).collect();
        let review = self.dialect.review(self.session_ref(), &tool_call.tool_call_id, &named).await;
        let is_open = match review {
            Review::Forbidden => false,
            Review::Open { paths } => {
                tool_call.locations.extend(paths.into_iter().map(|path| Location { path }));
                option("allow_once").is_some()
            }
        };
        let shell = self.turn.shell.as_ref().filter(|_| self.agent.quirks.runs_shim);
        let permitted = self
            .translator
            .request(tool_call, |intent| is_open && permission::permits(self.turn, shell, intent));
        selected(option(if permitted { "allow_once" } else { "reject_once" }))
    }

    async fn report(&mut self, to: &Reporter) {
        for progress in self.translator.drain() {
            to.report(progress).await;
        }
    }

    fn session_ref(&self) -> SessionRef<'_> {
        SessionRef { id: &self.id, turn: self.turn, side_channel: &self.agent.side_channel }
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if !self.closed {
            self.agent.rpc.notify("session/cancel", json!({"sessionId": self.id}));
            self.agent.retire();
        }
    }
}

fn selected(option: Option<&wire::PermissionOption>) -> Value {
    match option {
        Some(option) => json!({"outcome": "selected", "optionId": option.option_id}),
        None => json!({"outcome": "cancelled"}),
    }
}

/// Agents run a prompt that starts with `/` or `$` as a command of their own, even after blanks.
/// A zero-width space in front is no blank to them.
fn as_text(prompt: &str) -> String {
    let start = prompt.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    if start.starts_with(['/', '$']) { format!("\u{200b}{prompt}") } else { prompt.to_owned() }
}
