//! The tools' arguments. Their comments are what the calling model reads.

use std::borrow::Cow;

use fleet::{Access, Grant, Options, Strategy, ToolName, Workspace};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Map, Value, json};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Accounts {
    /// Only this account or vendor. The default is all of them.
    pub(super) account: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Route {
    #[serde(flatten)]
    pub(super) options: JobOptions,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Task {
    /// The task. The agent sees nothing of your conversation, so say all that it needs.
    pub(super) prompt: String,
    #[serde(flatten)]
    pub(super) options: JobOptions,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Resume {
    /// The job whose conversation to continue.
    pub(super) job: String,
    /// The next message. Leave it out to continue a job that did not get to its end.
    #[serde(default)]
    pub(super) message: String,
    /// Has the message reach the running turn of a job that you started, and returns at once. Otherwise it waits for that job's end.
    #[serde(default)]
    pub(super) now: bool,
    #[serde(flatten)]
    pub(super) options: JobOptions,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Status {
    /// The job. Leave it out to list those of yours that have not ended.
    pub(super) job: Option<String>,
    /// How long to wait for the job to end, like `30s`. The default is not at all.
    pub(super) wait: Option<String>,
    /// Where to go on reading a long answer: the `next_offset` of the last result.
    #[serde(default)]
    pub(super) offset: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Stop {
    /// The job, or the batch.
    pub(super) job: String,
}

/// A job's options as they were sent. They are read as a job file's are, with the same errors.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct JobOptions(Map<String, Value>);

impl JobOptions {
    pub(super) fn parse(self) -> serde_json::Result<Options> {
        serde_json::from_value(self.0.into())
    }
}

impl JsonSchema for JobOptions {
    fn schema_name() -> Cow<'static, str> {
        "JobOptions".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let text = |about: &str| json!({"type": "string", "description": about});
        let word = |words: &[&str], about: &str| json!({"type": "string", "enum": words, "description": about});
        let list = |items: Value, about: &str| json!({"type": "array", "items": items, "description": about});
        let name = json!({"type": "string"});
        json_schema!({"type": "object", "properties": {
            "prefer": list(name.clone(), "The accounts or vendors that may run it, best first. The default is the one whose quota would otherwise expire."),
            "strategy": word(Strategy::WORDS, "How to choose among the accounts."),
            "ceiling": {"type": "number", "description": "It does not start on a quota window that is this full, in percent."},
            "priority": {"type": "integer", "description": "A job with a higher one starts first. The default is 0."},
            "model": text("A model id from the `models` tool, or an alias from the user's config."),
            "effort": text("How hard the model thinks, such as low or high."),
            "cwd": text("The folder to work in, inside the server's."),
            "access": word(Access::WORDS, "What the agent may do. The default is read."),
            "workspace": word(Workspace::WORDS, "How a writing job shares the tree; worktree gives it a branch of its own."),
            "base": text("The revision that a worktree job starts from. The default is HEAD."),
            "grant": word(Grant::WORDS, "Lets the agent commit or push."),
            "network": {"type": "boolean", "description": "Lets the commands of an edit job use the network."},
            "timeout": text("The limit on its running time, like 90s or 10m."),
            "budget": text("The limit on its spending, like 200k (tokens) or 1.50usd."),
            "system": text("Standing instructions. A line `@./file` stands for that file."),
            "system_text": text("More standing instructions, in which no line names a file."),
            "schema": {"type": "object", "description": "A JSON Schema that the answer must match; the result's `data` then holds it."},
            "tools": list(json!({"type": "string", "enum": ToolName::WORDS}), "The only built-in tools that it gets."),
            "mcp": list(name, "The only MCP servers that it gets."),
        }})
    }
}
