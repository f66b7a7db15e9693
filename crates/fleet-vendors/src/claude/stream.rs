//! Translates the CLI's lines into progress. It does no I/O.

use std::{collections::HashMap, time::Duration};

use fleet_core::{
    Scope, Tool, ToolStatus, Usage,
    adapter::{Answer, Conversation, Progress},
};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    failure::Complaint,
    permission,
    quota::Limits,
    wire::{Block, Conclusion, Delta, Line, Message, Response, StreamEvent, System},
};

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
    Overage {
        until: Option<Timestamp>,
        scope: Scope,
    },
    End(Result<Answer, Box<Complaint>>),
}

#[derive(Default)]
pub(super) struct Stream {
    pub(super) conversation: Option<String>,
    /// Whether the model has begun any message.
    pub(super) answered: bool,
    pub(super) could_have_written: bool,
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
    limits: Limits,
    error: Option<String>,
}

impl Stream {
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
                let (codes, limits) = (Vec::from_iter(error), self.limits.clone());
                out.push(Progress::Alive);
                return Some(Signal::Retrying(delay, Complaint { message, status, codes, limits }));
            }
            Line::System(System::PermissionDenied { tool_use_id }) => {
                self.end_tool(&tool_use_id, ToolStatus::Refused, out);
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
                self.limits = limits;
                return self.limits.bills().then(|| self.overage());
            }
            Line::ControlRequest { request_id: id, request } => {
                return Some(Signal::Request { id, request });
            }
            Line::ControlResponse { response } => return Some(Signal::Response(response)),
            // A resumed session first concludes the background tasks that an earlier process left.
            Line::Result(end)
                if end.origin.as_ref().is_some_and(|o| o["kind"] == "task-notification") => {}
            Line::Result(end) => return Some(Signal::End(self.conclude(*end, out))),
        }
        None
    }

    /// With no spent window to explain it, it is this model that the plan does not cover.
    fn overage(&self) -> Signal {
        let spent = self.limits.scope().filter(|_| self.limits.spent());
        let scope = spent.unwrap_or_else(|| Scope::only(self.model.clone()));
        Signal::Overage { until: self.limits.reset(), scope }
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
                    let fields =
                        ["file_path", "notebook_path", "command", "pattern", "url", "query"];
                    let detail = fields.iter().find_map(|&f| input[f].as_str()).map(str::to_owned);
                    let kind = permission::kind_of(&name);
                    let tool =
                        Tool { id: id.clone(), name, kind, status: ToolStatus::Started, detail };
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
            let refused = notes.iter().filter(|note| note["id"] == *id).any(|note| {
                note["permission_decision"]["decision"] == "reject"
                    || note["call_ended"] == "target_unavailable"
            });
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
            self.could_have_written |= tool.kind.could_write() && status != ToolStatus::Refused;
            out.push(Progress::Tool(Tool { status, ..tool }));
        }
    }

    fn conclude(
        &mut self,
        end: Conclusion,
        out: &mut Vec<Progress>,
    ) -> Result<Answer, Box<Complaint>> {
        let parts = match end.model_usage_since_last_result {
            Some(by_model) => by_model.into_values().collect(),
            None => Vec::from_iter(end.usage),
        };
        let usage = parts.iter().map(|part| part.over(Usage::default())).reduce(|a, b| a + b);
        out.extend(usage.filter(|&usage| usage != Usage::default()).map(Progress::Usage));
        out.extend(
            parts.iter().filter_map(|part| part.usd).reduce(|a, b| a + b).map(Progress::Cost),
        );

        if end.subtype == "success" && end.is_error != Some(true) {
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
        let codes = [end.api_error, end.terminal_reason, self.error.take(), Some(end.subtype)];
        Err(Box::new(Complaint {
            message,
            status: end.api_error_status,
            codes: codes.into_iter().flatten().collect(),
            limits: self.limits.clone(),
        }))
    }
}

/// Any other event is a sign of life, but nothing would follow a result that is passed over.
fn unfamiliar(line: &[u8], error: &serde_json::Error, out: &mut Vec<Progress>) -> Option<Signal> {
    let event: Value = serde_json::from_slice(line).ok()?;
    out.push(Progress::Alive);
    let complaint = || Complaint::saying(format!("claude's result makes no sense: {error}"));
    (event["type"] == "result").then(|| Signal::End(Err(complaint().into())))
}
