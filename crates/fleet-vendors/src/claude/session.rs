//! The exchange with one process: control requests, one turn, and the answers to its questions.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    pin::pin,
    time::Duration,
};

use fleet_core::{
    Access, Failure, FailureKind,
    adapter::{Answer, Message, Progress, Reporter, Turn},
    time::after,
};
use fleet_process::{
    Output,
    suspension::{sleep, timeout},
};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::{
    LEAST_VERSION,
    account::{self, Credential},
    ask_rules::{self, BarredCommands},
    failure::Complaint,
    overage, permission,
    project::Project,
    shell,
    stream::{Signal, Stream},
    tools,
    warm::{self, Cli},
    wire::{Ask, Greeting},
};
use crate::{
    Profile,
    turn::{payer, question::Question, schema},
};

/// A longer wait for the API is better spent on another account.
const LONGEST_RETRY: Duration = Duration::from_secs(15);
/// How long an interrupted turn has to give its result, which holds what it used.
const INTERRUPT_GRACE: Duration = Duration::from_secs(2);

/// How long after a result the CLI has to take up a message that it had queued.
const QUEUE_PATIENCE: Duration = Duration::from_secs(30);
/// After this long, a new process is the quicker way to a clean one.
const CLEAR_PATIENCE: Duration = Duration::from_secs(5);

/// The request `initialize` for a turn, which carries its system text and its schema.
pub(super) fn introduction(turn: &Turn, project: &Project) -> Value {
    // Without a repository's settings, the CLI leaves out the instructions in its subfolders.
    let after_reading = json!({"matcher": "Read", "hookCallbackIds": ["instructions"]});
    let mut request = json!({"subtype": "initialize", "hooks": {"PostToolUse": [after_reading]}});
    let mut system = project.other_instructions();
    system.extend(turn.system.clone());
    if !system.is_empty() {
        request["appendSystemPrompt"] = system.join("\n\n").into();
    }
    if let (_, Some(schema)) = prompt_and_schema(turn) {
        request["jsonSchema"] = schema;
    }
    request
}

fn prompt_and_schema(turn: &Turn) -> (String, Option<Value>) {
    // The schema becomes a tool's input, which is always an object.
    schema::place(turn, |schema| schema["type"] == "object")
}

pub(super) struct Session<'a> {
    profile: &'a Profile,
    cli: Cli,
    stream: Stream,
    unreported: Vec<Progress>,
    requests: u32,
    barred: BarredCommands,
    /// The subfolders whose instructions the agent has been given.
    instructed: HashSet<PathBuf>,
    /// Whether `/clear` is the CLI's own command. A user's of that name would be sent to the model.
    has_clear: bool,
}

impl<'a> Session<'a> {
    pub(super) fn new(profile: &'a Profile, mut cli: Cli, mut stream: Stream) -> Self {
        stream.earlier_limits = cli.limits.take();
        Self {
            profile,
            cli,
            stream,
            unreported: Vec::new(),
            requests: 0,
            barred: BarredCommands::default(),
            instructed: HashSet::new(),
            has_clear: false,
        }
    }

    pub(super) fn has_answered(&self) -> bool {
        self.stream.answered
    }

    pub(super) fn into_cli(self) -> Cli {
        self.cli
    }

    /// Makes a control request, before any prompt has been sent.
    pub(super) async fn request<T: DeserializeOwned>(
        &mut self,
        request: Value,
    ) -> Result<T, Failure> {
        let subtype = request["subtype"].clone();
        self.send_request(request);
        let answer = loop {
            match self.next().await? {
                Some(Signal::Response(answer)) => break answer,
                Some(Signal::End(Err(complaint))) => return Err(complaint.classify(self.profile)),
                _ => {}
            }
        };
        let parse = || serde_json::from_value(answer.response).map_err(|error| error.to_string());
        answer.error.map_or_else(parse, Err).map_err(|error| {
            FailureKind::Protocol.because(format!("claude failed the request {subtype}: {error}"))
        })
    }

    /// Makes the request `initialize`, and refuses a CLI that is too old.
    pub(super) async fn greet(&mut self, request: Value) -> Result<Greeting, Failure> {
        let greeting: Greeting = self.request(request).await?;
        LEAST_VERSION.check(greeting.claude_code_version.as_deref())?;
        Ok(greeting)
    }

    /// Sets the turn up, checks who would pay for it, and only then sends the prompt.
    pub(super) async fn begin(
        &mut self,
        turn: &Turn,
        project: &Project,
        introduction: Value,
        reporter: &Reporter,
    ) -> Result<(), Failure> {
        let greeting = self.greet(introduction).await?;
        self.has_clear = greeting.has_built_in("clear");
        account::payer(self.profile, &greeting.account)?;
        if !turn.overage {
            account::refuse_stray_key(self.profile, &greeting.account)?;
        }
        if let Some(source) = greeting.account.metered_by() {
            payer::allow_metered(turn, source, reporter).await?;
        }
        reporter.report(Progress::Alive).await;
        if turn.access == Access::Full || turn.shell.is_some() {
            self.deny_commands_that_need_asking(turn, project).await?;
        }
        if let Some(shell) = &turn.shell {
            shell::check(shell, &self.request(json!({"subtype": "get_settings"})).await?)?;
        }
        self.connect_servers(turn).await?;

        let (mut prompt, _) = prompt_and_schema(turn);
        let branch = project.branch();
        self.cli.branches.insert(branch.clone());
        if self.cli.branches.len() > 1 {
            prompt.insert_str(0, &branch_reminder(branch.as_deref()));
        }
        if self.cli.turns == 0 && warm::suits(turn) {
            self.cli.own_processes = self.cli.process.mark().carriers().await;
        }

        self.cli.turns += 1;
        // Without `client_composed`, a leading `/` is a command and `@file` is read in.
        let message = json!({"role": "user", "content": prompt});
        self.cli
            .process
            .send_json(&json!({"type": "user", "client_composed": true, "message": message}));
        Ok(())
    }

    /// Follows the turn to its result.
    pub(super) async fn follow(
        &mut self,
        turn: &Turn,
        project: &Project,
        reporter: &Reporter,
    ) -> Result<Answer, Failure> {
        let mut stopping = pin!(reporter.stopping());
        let mut inbox = reporter.inbox();
        // An answer that came while a message was queued, which the CLI answers in a turn of its own.
        let mut early: Option<Answer> = None;
        let reason = loop {
            let signal = tokio::select! {
                signal = self.next() => signal?,
                message = inbox.next() => {
                    self.pass_on(message);
                    continue;
                }
                () = async { sleep(QUEUE_PATIENCE).await }, if early.is_some() => {
                    self.interrupt(reporter).await;
                    return self.accept(turn, early.unwrap_or_default());
                }
                stopped = &mut stopping => break stopped,
            };
            if self.unreported.iter().any(|progress| matches!(progress, Progress::Heard(_))) {
                early = None;
            }
            self.report(reporter).await;
            match signal {
                Some(Signal::End(Ok(answer))) if !self.stream.queued.is_empty() => {
                    early = Some(answer)
                }
                Some(Signal::End(Ok(answer))) => return self.accept(turn, answer),
                Some(Signal::End(Err(complaint))) => {
                    // The CLI would go on to a queued message, with nobody watching.
                    if !self.stream.queued.is_empty() {
                        self.interrupt(reporter).await;
                    }
                    return Err(complaint.classify(self.profile));
                }
                Some(Signal::Request { request, .. }) if request["tool_name"] == tools::ASKER => {
                    self.interrupt(reporter).await;
                    let question = Question::of_list(&request["input"]["questions"]);
                    return Err(question.report(reporter).await);
                }
                Some(Signal::Request { id, request }) if request["subtype"] == "hook_callback" => {
                    self.instruct(project, id, &request["input"]["tool_input"]);
                }
                Some(Signal::Request { id, request }) => self.answer(turn, id, request),
                Some(Signal::Retrying(delay, complaint)) if delay > LONGEST_RETRY => {
                    break complaint
                        .classify(self.profile)
                        .until(after(self.profile.host.now(), delay));
                }
                Some(Signal::Overage(limits)) if !overage::is_allowed(turn, &limits) => {
                    let now = self.profile.host.now();
                    let failure = overage::failure(&limits, self.stream.model_names(), now);
                    if limits.spent_window().is_some() {
                        break failure;
                    }
                    // No reading shows this, so only a failure keeps the next job from paying too.
                    self.interrupt(reporter).await;
                    return Err(failure);
                }
                _ => {}
            }
        };
        let answer = self.interrupt(reporter).await.ok_or(reason)?;
        self.accept(turn, answer)
    }

    /// Readies the process for another turn, and returns whether nothing of this one is left in it.
    pub(super) async fn clear(&mut self, reporter: &Reporter) -> bool {
        let ended = std::mem::take(&mut self.stream);
        if !self.has_clear || ended.marked_process || !ended.queued.is_empty() {
            return false;
        }
        let message = json!({"role": "user", "content": "/clear"});
        self.cli.process.send_json(&json!({"type": "user", "message": message}));
        // By the time of its result, the ended conversation's transcript is whole.
        let result = async {
            while !matches!(self.next().await.ok()?, Some(Signal::End(_))) {}
            self.stream.conversation.clone()
        };
        let conversation = tokio::select! {
            result = timeout(CLEAR_PATIENCE, result) => result.ok().flatten(),
            _ = reporter.stopping() => None,
        };
        let is_new = conversation.is_some() && conversation != ended.conversation;
        self.cli.limits = ended.known_limits();
        is_new && !self.stream.marked_process && !self.cli.has_strays(ended.ran_commands).await
    }

    /// The CLI gives it to the model after the tool call that is running, or else after its answer.
    fn pass_on(&mut self, Message { id, text }: Message) {
        let (uuid, message) =
            (uuid::Uuid::new_v4().to_string(), json!({"role": "user", "content": text}));
        self.cli.process.send_json(
            &json!({"type": "user", "uuid": uuid, "client_composed": true, "message": message}),
        );
        self.stream.queued.insert(uuid, id);
    }

    /// Takes an answer, unless it had to do without an MCP server that the job listed.
    fn accept(&self, turn: &Turn, answer: Answer) -> Result<Answer, Failure> {
        match self.stream.lost_servers.first() {
            Some(name) if turn.has_mcp_servers() => {
                Err(FailureKind::Invalid.because(format!("the MCP server `{name}` died")))
            }
            _ => Ok(answer),
        }
    }

    /// Ends the turn. An answer that was already on its way has been paid for, and is kept.
    async fn interrupt(&mut self, reporter: &Reporter) -> Option<Answer> {
        let mut request = json!({"subtype": "interrupt"});
        if !self.stream.queued.is_empty() {
            request["cancel_queued"] = true.into();
        }
        self.send_request(request);
        let result = async {
            loop {
                if let Some(Signal::End(end)) = self.next().await.ok()? {
                    return end.ok();
                }
            }
        };
        let answer = timeout(INTERRUPT_GRACE, result).await.ok().flatten();
        self.report(reporter).await;
        answer
    }

    async fn deny_commands_that_need_asking(
        &mut self,
        turn: &Turn,
        project: &Project,
    ) -> Result<(), Failure> {
        let listing: ask_rules::Listing =
            self.request(json!({"subtype": "list_permission_rules"})).await?;
        self.barred = listing.state.barred_commands();
        let rules = listing.state.asking_about_commands();
        if rules.is_empty() {
            return Ok(());
        }
        let settings = permission::settings(turn, project, rules);
        let request = json!({"subtype": "apply_flag_settings", "settings": settings});
        self.request::<IgnoredAny>(request).await?;
        Ok(())
    }

    /// Sent on stdin, since their variables may be secret.
    async fn connect_servers(&mut self, turn: &Turn) -> Result<(), Failure> {
        let servers = shell::exempt_servers(turn);
        if servers.is_empty() {
            return Ok(());
        }
        let outcome: Value =
            self.request(json!({"subtype": "mcp_set_servers", "servers": servers})).await?;
        match outcome["errors"].as_object().and_then(|errors| errors.iter().next()) {
            None => Ok(()),
            Some((name, error)) => Err(FailureKind::Invalid
                .because(format!("the MCP server `{name}` did not start: {error}"))
                .advise("Check its `command` in the config")),
        }
    }

    /// Answers the hook that follows a read, with the instructions for the file's folder.
    fn instruct(&mut self, project: &Project, id: Value, input: &Value) {
        let file = Path::new(input["file_path"].as_str().unwrap_or_default());
        let instructions = project.instructions_for(file, &mut self.instructed).join("\n\n");
        let mut output = json!({"hookEventName": "PostToolUse"});
        if !instructions.is_empty() {
            output["additionalContext"] = instructions.into();
        }
        self.respond(id, Ok(json!({"hookSpecificOutput": output})));
    }

    fn answer(&mut self, turn: &Turn, id: Value, request: Value) {
        let verdict = |ask: Ask| match permission::decide(turn, &ask, &self.barred) {
            Ok(()) => json!({"behavior": "allow", "updatedInput": ask.input}),
            Err(reason) => json!({"behavior": "deny", "message": reason}),
        };
        let answer = serde_json::from_value(request).map(verdict).map_err(|_| "not supported");
        self.respond(id, answer);
    }

    fn respond(&mut self, id: Value, answer: Result<Value, &str>) {
        let response = match answer {
            Ok(response) => json!({"subtype": "success", "request_id": id, "response": response}),
            Err(error) => json!({"subtype": "error", "request_id": id, "error": error}),
        };
        self.cli.process.send_json(&json!({"type": "control_response", "response": response}));
    }

    fn send_request(&mut self, request: Value) {
        self.requests += 1;
        let id = self.requests.to_string();
        self.cli
            .process
            .send_json(&json!({"type": "control_request", "request_id": id, "request": request}));
    }

    /// Reads one line, or fails with the reason that there are no more. It is cancel-safe.
    async fn next(&mut self) -> Result<Option<Signal>, Failure> {
        match self.cli.process.next().await {
            Output::Line(line) => Ok(self.stream.read(line, &mut self.unreported)),
            Output::Oversized | Output::Stderr(_) => Ok(None),
            Output::Exited(status) => {
                let crash = self.cli.process.crash(status);
                // Once the model is at work, stderr may hold what its tools and servers wrote.
                let explained = Complaint::saying(self.cli.process.stderr()).classify(self.profile);
                let unexplained = self.stream.answered || explained.kind == FailureKind::Crash;
                Err(if unexplained { crash } else { explained })
            }
        }
    }

    async fn report(&mut self, reporter: &Reporter) {
        for progress in self.unreported.drain(..) {
            // The CLI prices another company's model as if it were Claude.
            if !matches!(progress, Progress::Cost(_))
                || Credential::of(self.profile) != Credential::Foreign
            {
                reporter.report(progress).await;
            }
        }
    }
}

/// The CLI looks for a new branch only once a second, so its git status may name the last turn's.
fn branch_reminder(branch: Option<&str>) -> String {
    let place = branch.map_or("no branch".to_owned(), |branch| format!("the branch {branch}"));
    format!("<system-reminder>Whatever gitStatus says, you are now on {place}.</system-reminder>\n")
}
