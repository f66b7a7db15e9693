//! Translates the CLI's lines into progress.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use fleet_core::{
    FailureKind, Scope, Tool, ToolKind, ToolStatus, Usage,
    adapter::{Answer, Conversation, Progress, Turn},
    text,
};
use serde_json::Value;

use super::{
    failure::Complaint,
    quota::Limits,
    tools::{self, Notes},
    wire::{Block, Conclusion, Delta, Line, Message, Response, StreamEvent, System},
};
use crate::Profile;

/// The model of a message that the CLI wrote itself.
const SYNTHETIC: &str = "<synthetic>";
/// The tool that carries a structured answer. It is the answer, and no action.
const STRUCTURED_OUTPUT: &str = "StructuredOutput";

/// A line that calls for more than a report.
pub(super) enum Signal {
    /// The CLI waits for an answer to this.
    Request {
        id: Value,
        request: Value,
    },
    Response(Response),
    /// The CLI will try the API again after this long.
    Retrying(Duration, Complaint),
    /// The turn has begun to cost money.
    Overage(Limits),
    End(Result<Answer, Box<Complaint>>),
}

#[derive(Default)]
pub(super) struct Stream {
    pub(super) conversation: Option<String>,
    /// Whether the model has begun any message.
    pub(super) answered: bool,
    pub(super) ran_commands: bool,
    /// Whether something happened whose effect on the process would outlast a `/clear`.
    pub(super) marked_process: bool,
    /// The limits that the process stated in an earlier turn, until it states others.
    pub(super) earlier_limits: Option<Limits>,
    /// The MCP servers that were gone when they were last called.
    pub(super) lost_servers: BTreeSet<String>,
    /// The ids of the messages that the CLI has queued, by the uuids that it knows them by.
    pub(super) queued: HashMap<String, u64>,
    /// What the process's earlier results counted. A message that comes late gets a result of its own.
    concluded_usage: Usage,
    concluded_usd: f64,
    notes: Notes,
    /// The name by which the turn asked for its model, which is empty for the default.
    asked_model: String,
    /// The message that is arriving, and whether its text has come in pieces.
    message: String,
    streamed: bool,
    /// Whether the last message hit the output limit, so that the next one continues it.
    unfinished: bool,
    said_anything: bool,
    earlier_usage: Usage,
    message_usage: Usage,
    tools: HashMap<String, Tool>,
    model: Option<String>,
    limits: Option<Limits>,
    error: Option<String>,
    /// What a hook said as it stopped the turn.
    hook_notice: Option<String>,
}

impl Stream {
    pub(super) fn of(turn: &Turn, profile: &Profile) -> Self {
        let asked_model = turn.model.clone().unwrap_or_default();
        Self { asked_model, notes: Notes::of(profile, &turn.cwd), ..Self::default() }
    }

    /// The turn's model, by its id and by the name that it was asked for.
    pub(super) fn model_names(&self) -> Scope {
        let names = BTreeSet::from_iter(self.model.iter().chain([&self.asked_model]));
        Scope::only(names)
    }

    pub(super) fn known_limits(&self) -> Option<Limits> {
        self.limits.clone().or_else(|| self.earlier_limits.clone())
    }

    pub(super) fn read(&mut self, line: &[u8], out: &mut Vec<Progress>) -> Option<Signal> {
        let line = match serde_json::from_slice(line) {
            Ok(line) => line,
            Err(error) => return unfamiliar(line, &error, out),
        };
        match line {
            Line::System(System::Init { session_id, model }) => {
                self.conversation = Some(session_id.clone());
                out.push(Progress::Conversation(Conversation::new(session_id)));
                self.model.clone_from(&model);
                out.extend(model.map(Progress::Model));
            }
            Line::System(System::ApiRetry { retry_delay_ms, error_status: status, error }) => {
                let delay = Duration::from_millis(retry_delay_ms as u64);
                let message = format!("the API answered `{}`", error.as_deref().unwrap_or("error"));
                out.push(Progress::Alive);
                let complaint = self.complaint(message, status, Vec::from_iter(error));
                return Some(Signal::Retrying(delay, complaint));
            }
            Line::System(System::PermissionDenied { tool_use_id }) => {
                self.end_tool(&tool_use_id, ToolStatus::Refused, out);
            }
            Line::System(System::Informational { content, prevent_continuation }) => {
                if prevent_continuation == Some(true) {
                    self.hook_notice = Some(content);
                }
                out.push(Progress::Alive);
            }
            // What a hook adds as a session starts is for that session, and may be about the last one.
            Line::System(System::HookStarted) => {
                self.marked_process = true;
                out.push(Progress::Alive);
            }
            Line::System(System::ModelFallback { original_model, fallback_model }) => {
                self.marked_process = true;
                let note = format!("claude switched from {original_model} to {fallback_model}");
                out.extend([Progress::Note(note), Progress::Model(fallback_model)]);
            }
            Line::StreamEvent { parent_tool_use_id: Some(_), .. } => out.push(Progress::Alive),
            Line::StreamEvent { event, .. } => self.piece(event, out),
            Line::Assistant { error: error @ Some(_), .. } => self.error = error,
            Line::Assistant { message, .. } if message.model.as_deref() == Some(SYNTHETIC) => {}
            Line::Assistant { message, parent_tool_use_id, .. } => {
                self.whole(message, parent_tool_use_id.is_none(), out);
            }
            Line::User { message, tool_result_meta } => {
                self.tool_results(message, &tool_result_meta.unwrap_or_default(), out);
            }
            Line::RateLimitEvent { rate_limit_info: limits } => {
                out.push(Progress::Quota(Box::new(limits.reading())));
                self.limits = Some(limits.clone());
                if limits.bills() {
                    // It would not say so again, and a later turn's bill would go unseen.
                    self.marked_process = true;
                    out.push(Progress::Billed);
                    return Some(Signal::Overage(limits));
                }
            }
            Line::ControlRequest { request_id: id, request } => {
                return Some(Signal::Request { id, request });
            }
            Line::CommandLifecycle { command_uuid, state } => {
                if state != "queued"
                    && let Some(id) = self.queued.remove(&command_uuid)
                    && state == "started"
                {
                    out.push(Progress::Heard(id));
                }
                out.push(Progress::Alive);
            }
            Line::ControlResponse { response } => return Some(Signal::Response(response)),
            // A resumed session first concludes the background tasks that an earlier process left.
            Line::Result(end)
                if end.origin.as_ref().is_some_and(|o| o["kind"] == "task-notification") => {}
            Line::Result(end) => return Some(Signal::End(self.conclude(*end, out))),
        }
        None
    }

    fn complaint(&self, message: String, status: Option<u16>, codes: Vec<String>) -> Complaint {
        let limits = self.known_limits().unwrap_or_default();
        Complaint { message, status, codes, limits, model: self.model_names(), known_kind: None }
    }

    fn piece(&mut self, event: StreamEvent, out: &mut Vec<Progress>) {
        match event {
            StreamEvent::MessageStart { message } => self.begin_message(&message, out),
            StreamEvent::ContentBlockDelta { delta } => {
                self.streamed = true;
                match delta {
                    Delta::TextDelta { text } => self.say(text, out),
                    Delta::ThinkingDelta { thinking } => out.push(Progress::Thinking(thinking)),
                }
            }
            StreamEvent::MessageDelta { delta, usage } => {
                self.unfinished = delta.stop_reason.as_deref() == Some("max_tokens");
                self.message_usage = usage.unwrap_or_default().over(self.message_usage);
                out.push(Progress::Usage(self.earlier_usage + self.message_usage));
            }
        }
    }

    fn begin_message(&mut self, message: &Message, out: &mut Vec<Progress>) {
        if !std::mem::replace(&mut self.answered, true) {
            out.push(Progress::Authenticated);
        } else if !std::mem::take(&mut self.unfinished) {
            out.push(Progress::NextMessage);
        }
        (self.message, self.streamed, self.error) = (message.id.clone(), false, None);
        self.earlier_usage = self.earlier_usage + self.message_usage;
        self.message_usage =
            message.usage.as_ref().map(|u| u.over(Usage::default())).unwrap_or_default();
    }

    /// Whole blocks repeat the pieces, except when the CLI has fallen back to not streaming.
    fn whole(&mut self, message: Message, top_level: bool, out: &mut Vec<Progress>) {
        if top_level && (message.id != self.message || !self.answered) {
            self.begin_message(&message, out);
        }
        let news = top_level && !self.streamed;
        for block in message.content {
            match block {
                Block::Text { text } if news => self.say(text, out),
                Block::Thinking { thinking } if news => out.push(Progress::Thinking(thinking)),
                Block::ToolUse { id, name, input } if name != STRUCTURED_OUTPUT => {
                    let tool = tools::started(id.clone(), name, &input, &self.notes);
                    out.push(Progress::Tool(tool.clone()));
                    self.tools.insert(id, tool);
                }
                _ => {}
            }
        }
    }

    fn say(&mut self, text: String, out: &mut Vec<Progress>) {
        self.said_anything = true;
        out.push(Progress::Text(text));
    }

    fn tool_results(&mut self, message: Message, notes: &[Value], out: &mut Vec<Progress>) {
        for block in message.content {
            let Block::ToolResult { tool_use_id: id, is_error } = block else { continue };
            let note = notes.iter().find(|note| note["id"] == *id).unwrap_or(&Value::Null);
            let refused = note["permission_decision"]["decision"] == "reject"
                || note["call_ended"] == "target_unavailable";
            if let Some(server) = self.tools.get(&id).and_then(|tool| tools::server_of(&tool.name))
            {
                // The CLI starts a server again for the next call.
                if note["mcp_error_source"] == "downstream_unreachable" {
                    self.lost_servers.insert(server.to_owned());
                } else if !refused {
                    self.lost_servers.remove(server);
                }
            }
            let status = match is_error {
                Some(true) if refused => ToolStatus::Refused,
                Some(true) => ToolStatus::Failed,
                _ => ToolStatus::Done,
            };
            self.end_tool(&id, status, out);
        }
    }

    fn end_tool(&mut self, id: &str, status: ToolStatus, out: &mut Vec<Progress>) {
        if let Some(tool) = self.tools.remove(id) {
            self.ran_commands |= tool.kind == ToolKind::Shell && status != ToolStatus::Refused;

            out.push(Progress::Tool(Tool { status, ..tool }));
        }
    }

    fn conclude(
        &mut self,
        end: Conclusion,
        out: &mut Vec<Progress>,
    ) -> Result<Answer, Box<Complaint>> {
        let parts = match &end.model_usage_since_last_result {
            Some(by_model) => by_model.values().collect(),
            None => Vec::from_iter(&end.usage),
        };
        let usage = parts.iter().map(|part| part.over(Usage::default())).reduce(|a, b| a + b);
        if let Some(usage) = usage.filter(|&usage| usage != Usage::default()) {
            self.concluded_usage = self.concluded_usage + usage;
            self.earlier_usage = self.concluded_usage;
            self.message_usage = Usage::default();
            out.push(Progress::Usage(self.concluded_usage));
        }
        if let Some(usd) = parts.iter().filter_map(|part| part.usd).reduce(|a, b| a + b) {
            self.concluded_usd += usd;
            out.push(Progress::Cost(self.concluded_usd));
        }

        if end.subtype == "success" && end.is_error != Some(true) {
            if let Some((kind, message)) = self.cut_short(&end) {
                return Err(Complaint::of_kind(kind, message).into());
            }
            if let (None, Some(unchanged)) = (&self.limits, &self.earlier_limits) {
                out.push(Progress::Quota(Box::new(unchanged.reading())));
            }
            // `result` holds only the last block of the closing message.
            let text =
                end.result.filter(|_| end.structured_output.is_some() || !self.said_anything);
            return Ok(Answer { text, data: end.structured_output, branch: None });
        }
        // Under any other subtype, `result` may be the agent's words.
        let stated = end.result.filter(|_| end.subtype == "success");
        let message =
            stated.or(end.errors.map(|errors| errors.join("; "))).filter(|m| !m.is_empty());
        let message = message.unwrap_or_else(|| format!("claude ended with {}", end.subtype));
        let codes = [
            end.api_error,
            end.terminal_reason,
            end.stop_reason,
            self.error.take(),
            Some(end.subtype),
        ];
        let codes = codes.into_iter().flatten().collect();
        Err(self.complaint(message, end.api_error_status, codes).into())
    }

    /// Why a turn that the CLI calls a success did not reach the end of the model's answer.
    fn cut_short(&self, end: &Conclusion) -> Option<(FailureKind, String)> {
        let reason = end.terminal_reason.as_deref().unwrap_or("completed");
        // A prompt that a hook stops has no reason, and the hook's notice as its result.
        let prompt_stopped = end.num_turns == Some(0) && self.hook_notice.is_some();
        if prompt_stopped || matches!(reason, "hook_stopped" | "stop_hook_prevented") {
            let mut message = "one of Claude Code's hooks stopped the turn".to_owned();
            if let Some(notice) = &self.hook_notice {
                let notice = notice.split("Original prompt:").next().unwrap_or_default();
                message = format!("{message}: {}", text::clip(notice.trim(), 500));
            }
            return Some((FailureKind::Blocked, message));
        }
        if reason != "completed" {
            return Some((FailureKind::Crash, format!("claude ended the turn with `{reason}`")));
        }
        let (kind, message) = match end.stop_reason.as_deref() {
            _ if end.num_turns == Some(0) => (FailureKind::Empty, "claude asked no model"),
            Some("refusal") => (FailureKind::Invalid, "the model refused the request"),
            Some("max_tokens" | "model_context_window_exceeded") => {
                (FailureKind::Invalid, "the reply was cut off at the output limit")
            }
            Some("pause_turn") => (FailureKind::Crash, "the service paused the reply"),
            _ => return None,
        };
        Some((kind, message.to_owned()))
    }
}

/// Any other event is a sign of life, but nothing would follow a result that is passed over.
fn unfamiliar(line: &[u8], error: &serde_json::Error, out: &mut Vec<Progress>) -> Option<Signal> {
    let event: Value = serde_json::from_slice(line).ok()?;
    out.push(Progress::Alive);
    let complaint = || Complaint::saying(format!("claude's result makes no sense: {error}"));
    (event["type"] == "result").then(|| Signal::End(Err(complaint().into())))
}
