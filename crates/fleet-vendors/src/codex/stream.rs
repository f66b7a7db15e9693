//! Translates one thread's notifications into progress.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use fleet_core::{
    FailureKind, Quota, Tool, ToolKind, ToolStatus, Usage, Window,
    adapter::{Answer, Progress},
    text,
};
use fleet_process::paths::resolve;
use serde::{Deserialize, de::value::MapDeserializer};
use serde_json::Value;

use super::{failure::Complaint, quota::Report};
use crate::turn::question::Question;

/// Begins the id that the server is given for a message to a running turn.
pub(super) const MESSAGE: &str = "fleet-";

/// A notification that calls for more than a report.
pub(super) enum Signal {
    /// The CLI will try the API again. The count is of failures in a row.
    Retrying(u32, Complaint),
    /// This window is full, and going on may spend bought credits.
    Overage(Window),
    /// The agent has a question for a person.
    Asked(Question),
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
    #[serde(rename = "hook/completed")]
    HookCompleted { run: HookRun },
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
    UserMessage {
        client_id: Option<String>,
    },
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
        /// Why the call had no result at all, not even a failing one.
        error: Option<CallError>,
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
    #[serde(default)]
    kind: ChangeKind,
}

#[derive(Default, Deserialize)]
struct ChangeKind {
    move_path: Option<String>,
}

impl Change {
    fn paths(self) -> impl Iterator<Item = String> {
        [self.path].into_iter().chain(self.kind.move_path)
    }
}

#[derive(Deserialize)]
struct CallError {
    message: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HookRun {
    event_name: String,
    status: String,
    entries: Vec<HookEntry>,
}

#[derive(Deserialize)]
struct HookEntry {
    text: String,
}

impl HookRun {
    /// Whether it asked for the turn to end. To block a tool or a stop is to have the model go on.
    fn ends_turn(&self) -> bool {
        let guards_request = matches!(&*self.event_name, "userPromptSubmit" | "preModelRequest");
        self.status == "stopped" || self.status == "blocked" && guards_request
    }

    fn complaint(&self) -> Complaint {
        let said: Vec<_> = self.entries.iter().map(|entry| entry.text.as_str()).collect();
        let said = said.join("; ");
        let message = format!("one of Codex's hooks stopped the turn: {}", text::clip(&said, 500));
        Complaint::of_kind(FailureKind::Blocked, message)
    }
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
    /// The MCP servers that were gone when they were called.
    pub(super) lost_servers: BTreeSet<String>,
    /// The folder in which Codex keeps its memories, unless the job works there.
    pub(super) memories: Option<PathBuf>,
    /// A hook that asked for the turn to end, after which the model has done nothing.
    stopping_hook: Option<HookRun>,
    /// The messages that have joined the turn, and that the model has yet to say anything after.
    joined: BTreeSet<u64>,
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
            Notice::Limits(report) => return self.limits(report.update(), out),
            Notice::Rerouted { from_model, to_model } => {
                out.push(Progress::Note(format!(
                    "codex answered with {to_model}, not {from_model}"
                )));
                out.push(Progress::Model(to_model));
            }
            Notice::HookCompleted { run } => {
                if run.ends_turn() {
                    self.stopping_hook = Some(run);
                }
                out.push(Progress::Alive);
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
        if let Body::UserMessage { client_id } = &item.body {
            self.joined.extend(
                client_id.as_ref().and_then(|id| id.strip_prefix(MESSAGE)?.parse::<u64>().ok()),
            );
            return out.push(Progress::Alive);
        }
        out.extend(std::mem::take(&mut self.joined).into_iter().map(Progress::Heard));
        self.answered = true;
        self.retries = 0;
        self.stopping_hook = None;
        let (name, kind, details) = match item.body {
            Body::UserMessage { .. } => return,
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
                changes.into_iter().flat_map(Change::paths).collect(),
            ),
            Body::McpToolCall { server, tool, error } => {
                if error.is_some_and(|error| error.message.contains("Transport closed")) {
                    self.lost_servers.insert(server.clone());
                }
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
            None | Some("completed") => ToolStatus::Done,
            Some("declined") => ToolStatus::Refused,
            Some(_) => ToolStatus::Failed,
        };
        let mut details = details.into_iter();
        let tool = Tool { id: item.id, name, kind, status, detail: details.next() };
        self.report_tool(tool.clone(), out);
        if !complete {
            return;
        }
        // A patch of several files counts as a call for each.
        for detail in details {
            let each =
                Tool { id: format!("{} {detail}", tool.id), detail: Some(detail), ..tool.clone() };
            self.report_tool(Tool { status: ToolStatus::Started, ..each.clone() }, out);
            self.report_tool(each, out);
        }
    }

    fn report_tool(&self, mut tool: Tool, out: &mut Vec<Progress>) {
        if tool.kind == ToolKind::Edit
            && tool.detail.as_ref().is_some_and(|file| self.is_memory(file))
        {
            tool.kind = ToolKind::Think;
        }
        out.push(Progress::Tool(tool));
    }

    fn is_memory(&self, file: &str) -> bool {
        let Some(memories) = self.memories.as_deref().and_then(resolve) else { return false };
        resolve(Path::new(file)).is_some_and(|file| file.starts_with(memories))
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
        let baseline = *self.baseline.get_or_insert(total.since(last.into()));
        let earlier = self.usage.replace(total.since(baseline));
        // A further response, after one that showed a full window, is paid for with credits.
        let is_further = earlier.is_some() && earlier != self.usage;
        if is_further && self.spent.is_some() && self.bills_overage == Some(true) {
            out.push(Progress::Billed);
        }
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
            return match self.stopping_hook.take() {
                Some(hook) => Err(hook.complaint().into()),
                None => Ok(Answer::default()),
            };
        }
        let unexplained = || Complaint::saying(format!("codex's turn was {}", turn.status));
        let mut complaint = turn.error.unwrap_or_else(unexplained);
        complaint.window = self.spent.take();
        complaint.before_any_work = !self.answered;
        Err(complaint.into())
    }
}
