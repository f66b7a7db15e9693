//! Translates one thread's notifications into progress. It does no I/O.

use std::collections::HashSet;

use fleet_core::{
    Quota, Tool, ToolKind, ToolStatus, Usage, Window,
    adapter::{Answer, Progress},
};
use serde::{Deserialize, de::value::MapDeserializer};
use serde_json::Value;

use super::{failure::Complaint, quota::Report};

/// A notification that calls for more than a report.
pub(super) enum Signal {
    /// The CLI will try the API again. The count is of failures in a row.
    Retrying(u32, Complaint),
    /// This window is full, and going on may spend bought credits.
    Overage(Window),
    End(Result<Answer, Box<Complaint>>),
}

#[derive(Deserialize)]
#[serde(tag = "method", content = "params", rename_all_fields = "camelCase")]
enum Notice {
    #[serde(rename = "turn/started")]
    TurnStarted { turn: Turn },
    #[serde(rename = "turn/completed")]
    TurnCompleted { turn: Turn },
    #[serde(rename = "item/started")]
    ItemStarted { item: Item },
    #[serde(rename = "item/completed")]
    ItemCompleted { item: Item },
    #[serde(rename = "item/agentMessage/delta")]
    Text { item_id: String, delta: String },
    #[serde(rename = "item/reasoning/summaryTextDelta")]
    Thinking { item_id: String, delta: String },
    #[serde(rename = "thread/tokenUsage/updated")]
    Tokens { turn_id: String, token_usage: TokenUsage },
    #[serde(rename = "account/rateLimits/updated")]
    Limits(Report),
    #[serde(rename = "model/rerouted")]
    Rerouted { from_model: String, to_model: String },
    #[serde(rename = "error")]
    Error { error: Complaint, will_retry: bool },
}

#[derive(Deserialize)]
struct Turn {
    id: String,
    status: String,
    error: Option<Complaint>,
}

#[derive(Deserialize)]
struct Item {
    id: String,
    status: Option<String>,
    #[serde(flatten)]
    body: Body,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Body {
    AgentMessage {
        text: String,
    },
    Reasoning {
        summary: Vec<String>,
    },
    CommandExecution {
        command: String,
    },
    FileChange {
        changes: Vec<Change>,
    },
    McpToolCall {
        server: String,
        tool: String,
    },
    WebSearch {
        query: String,
    },
    ImageView {
        path: String,
    },
    ImageGeneration {},
    Sleep {},
    #[serde(alias = "subAgentActivity")]
    CollabAgentToolCall {},
}

#[derive(Deserialize)]
struct Change {
    path: String,
}

#[derive(Deserialize)]
struct TokenUsage {
    total: Tokens,
    last: Tokens,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tokens {
    input_tokens: u64,
    cached_input_tokens: u64,
    cache_write_input_tokens: u64,
    output_tokens: u64,
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        let (cache_read, cache_write) =
            (tokens.cached_input_tokens, tokens.cache_write_input_tokens);
        let input = tokens.input_tokens.saturating_sub(cache_read).saturating_sub(cache_write);
        Self { input, output: tokens.output_tokens, cache_read, cache_write }
    }
}

#[derive(Default)]
pub(super) struct Stream {
    pub(super) model: String,
    /// The turn's id, for as long as it runs.
    pub(super) running: Option<String>,
    /// Whether the model has produced anything.
    pub(super) answered: bool,
    pub(super) used_tools: bool,
    /// Whether it started agents, whose threads are not seen here.
    pub(super) delegated: bool,
    streamed: HashSet<String>,
    /// The thread's tokens before this turn.
    baseline: Option<Usage>,
    usage: Option<Usage>,
    retries: u32,
    spent: Option<Window>,
    bills_overage: Option<bool>,
}

impl Stream {
    pub(super) fn read(
        &mut self,
        method: &str,
        params: Value,
        out: &mut Vec<Progress>,
    ) -> Option<Signal> {
        let own = params.get("threadId").is_some();
        let notice = [("method", method.into()), ("params", params)];
        match Notice::deserialize(MapDeserializer::new(notice.into_iter())) {
            Ok(notice) => self.take(notice, out),
            // Nothing would follow an ending that is passed over.
            Err(error) if method == "turn/completed" => {
                let message = format!("the end of codex's turn makes no sense: {error}");
                Some(Signal::End(Err(Complaint::saying(message).into())))
            }
            Err(_) => {
                out.extend(own.then_some(Progress::Alive));
                None
            }
        }
    }

    fn take(&mut self, notice: Notice, out: &mut Vec<Progress>) -> Option<Signal> {
        match notice {
            Notice::TurnStarted { turn } => self.running = Some(turn.id),
            Notice::TurnCompleted { turn } => return Some(Signal::End(self.conclude(turn, out))),
            Notice::ItemStarted { item } => self.item(item, false, out),
            Notice::ItemCompleted { item } => self.item(item, true, out),
            Notice::Text { item_id, delta } => {
                self.streamed.insert(item_id);
                out.push(Progress::Text(delta));
            }
            Notice::Thinking { item_id, delta } => {
                self.streamed.insert(item_id);
                out.push(Progress::Thinking(delta));
            }
            Notice::Tokens { turn_id, token_usage } => self.count(&turn_id, token_usage, out),
            Notice::Limits(report) => return self.limits(report.into(), out),
            Notice::Rerouted { from_model, to_model } => {
                out.push(Progress::Note(format!(
                    "codex answered with {to_model}, not {from_model}"
                )));
                out.push(Progress::Model(to_model));
            }
            Notice::Error { error, will_retry: true } => {
                self.retries = self.retries.saturating_add(1);
                out.push(Progress::Alive);
                return Some(Signal::Retrying(self.retries, error));
            }
            Notice::Error { .. } => {}
        }
        None
    }

    fn item(&mut self, item: Item, complete: bool, out: &mut Vec<Progress>) {
        (self.answered, self.retries) = (true, 0);
        let (name, kind, details) = match item.body {
            Body::AgentMessage { .. } if !complete => return out.push(Progress::NextMessage),
            Body::Reasoning { .. } if !complete => return out.push(Progress::Alive),
            Body::AgentMessage { .. } | Body::Reasoning { .. }
                if self.streamed.remove(&item.id) =>
            {
                return;
            }
            Body::AgentMessage { text } => return out.push(Progress::Text(text)),
            Body::Reasoning { summary } => {
                return out.push(Progress::Thinking(summary.join("\n\n")));
            }
            Body::CommandExecution { command } => ("shell".into(), ToolKind::Shell, vec![command]),
            Body::FileChange { changes } => (
                "apply_patch".into(),
                ToolKind::Edit,
                changes.into_iter().map(|c| c.path).collect(),
            ),
            Body::McpToolCall { server, tool } => {
                (format!("{server}.{tool}"), ToolKind::Other, vec![])
            }
            Body::WebSearch { query } => ("web_search".into(), ToolKind::Read, vec![query]),
            Body::ImageView { path } => ("view_image".into(), ToolKind::Read, vec![path]),
            Body::ImageGeneration {} => ("image_generation".into(), ToolKind::Other, vec![]),
            Body::Sleep {} => ("sleep".into(), ToolKind::Think, vec![]),
            Body::CollabAgentToolCall {} => {
                self.delegated = true;
                ("agent".into(), ToolKind::Other, vec![])
            }
        };
        self.used_tools = true;
        let status = match item.status.as_deref() {
            _ if !complete => ToolStatus::Started,
            Some("declined") => ToolStatus::Refused,
            Some("failed") => ToolStatus::Failed,
            _ => ToolStatus::Done,
        };
        let mut details = details.into_iter();
        let tool = Tool { id: item.id, name, kind, status, detail: details.next() };
        out.push(Progress::Tool(tool.clone()));
        // A patch of several files counts as a call for each.
        for detail in details.filter(|_| complete) {
            let id = format!("{} {detail}", tool.id);
            let each = Tool { id, detail: Some(detail), ..tool.clone() };
            out.extend(
                [ToolStatus::Started, status]
                    .map(|status| Progress::Tool(Tool { status, ..each.clone() })),
            );
        }
    }

    /// The CLI counts over the whole thread, and repeats an earlier turn's figures on a resume.
    fn count(
        &mut self,
        turn: &str,
        TokenUsage { total, last }: TokenUsage,
        out: &mut Vec<Progress>,
    ) {
        let total = Usage::from(total);
        if self.running.as_deref() != Some(turn) {
            self.baseline = Some(total);
            return;
        }
        self.usage = Some(total.since(*self.baseline.get_or_insert(total.since(last.into()))));
        out.extend(self.usage.filter(|_| self.answered).map(Progress::Usage));
    }

    fn limits(&mut self, quota: Quota, out: &mut Vec<Progress>) -> Option<Signal> {
        self.bills_overage = quota.bills_overage.or(self.bills_overage);
        let full = quota
            .windows
            .iter()
            .filter(|w| w.used_percent >= 100.0 && w.scope.contains(&self.model));
        let spent = full.max_by_key(|window| window.resets_at).cloned();
        self.spent = spent.clone().or(self.spent.take());
        // An API key's responses give an empty reading.
        if !quota.windows.is_empty() {
            out.push(Progress::Quota(Box::new(quota)));
        }
        spent.filter(|_| self.bills_overage != Some(false)).map(Signal::Overage)
    }

    fn conclude(&mut self, turn: Turn, out: &mut Vec<Progress>) -> Result<Answer, Box<Complaint>> {
        self.running = None;
        if turn.status == "completed" {
            out.extend(self.usage.filter(|_| !self.answered).map(Progress::Usage));
            return Ok(Answer::default());
        }
        let unexplained = || Complaint::saying(format!("codex's turn was {}", turn.status));
        let mut complaint = turn.error.unwrap_or_else(unexplained);
        complaint.window = self.spent.take();
        Err(complaint.into())
    }
}
