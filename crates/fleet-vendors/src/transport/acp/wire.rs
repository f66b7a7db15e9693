//! The parts of the Agent Client Protocol that fleet reads. Whatever else arrives is ignored.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

/// The error code for a missing login.
pub(super) const AUTH_REQUIRED: i64 = -32000;

/// Reads a field, taking one of an unexpected shape as absent so that the rest is still used.
fn lenient<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(read(Value::deserialize(from)?))
}

/// Reads a message, taking one of an unexpected shape as empty.
pub(super) fn read<T: DeserializeOwned + Default>(message: Value) -> T {
    serde_json::from_value(message).unwrap_or_default()
}

/// The answer to `initialize`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Greeting {
    #[serde(deserialize_with = "lenient")]
    pub(super) agent_capabilities: AgentCapabilities,
    #[serde(deserialize_with = "lenient")]
    pub(super) agent_info: AgentInfo,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct AgentCapabilities {
    pub(super) load_session: bool,
    #[serde(deserialize_with = "lenient")]
    pub(super) session_capabilities: SessionCapabilities,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct SessionCapabilities {
    pub(super) close: Option<Value>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct AgentInfo {
    pub(super) version: Option<String>,
}

/// The answer to `session/new` or `session/load`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Opened {
    pub(super) session_id: Option<String>,
    #[serde(deserialize_with = "lenient")]
    models: Models,
    #[serde(deserialize_with = "lenient")]
    modes: Modes,
    #[serde(deserialize_with = "lenient")]
    config_options: Vec<ConfigOption>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Models {
    current_model_id: Option<String>,
    available_models: Vec<Choice>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Modes {
    current_mode_id: Option<String>,
    available_modes: Vec<Mode>,
}

#[derive(Debug, Deserialize)]
struct Mode {
    id: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ConfigOption {
    id: String,
    category: Option<String>,
    #[serde(deserialize_with = "lenient")]
    current_value: Option<String>,
    options: Vec<Choice>,
}

/// A model or a mode to choose, or a group of them.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Choice {
    #[serde(alias = "modelId")]
    pub(super) value: String,
    pub(super) name: Option<String>,
    options: Vec<Choice>,
}

impl Opened {
    /// The id of the option that sets `category`, for agents that have options.
    pub(super) fn option_for(&self, category: &str) -> Option<&str> {
        self.option(category).map(|option| option.id.as_str())
    }

    pub(super) fn current_model(&self) -> Option<&str> {
        let option = || self.option("model")?.current_value.as_deref();
        self.models.current_model_id.as_deref().or_else(option)
    }

    pub(super) fn models(&self) -> impl Iterator<Item = &Choice> {
        let choices = match self.option("model") {
            Some(option) if self.models.available_models.is_empty() => &option.options,
            _ => &self.models.available_models,
        };
        let grouped = choices.iter().flat_map(|choice| &choice.options);
        choices.iter().chain(grouped).filter(|choice| !choice.value.is_empty())
    }

    pub(super) fn current_mode(&self) -> Option<&str> {
        let option = self.option("mode").and_then(|option| option.current_value.as_deref());
        option.or(self.modes.current_mode_id.as_deref())
    }

    pub(super) fn offers_mode(&self, id: &str) -> bool {
        match self.option("mode") {
            Some(option) => option.options.iter().any(|choice| choice.value == id),
            None => self.modes.available_modes.iter().any(|mode| mode.id == id),
        }
    }

    fn option(&self, category: &str) -> Option<&ConfigOption> {
        let mut options = self.config_options.iter();
        options.find(|option| option.category.as_ref().unwrap_or(&option.id) == category)
    }
}

/// The parameters of `session/update`.
#[derive(Debug, Default, Deserialize)]
pub(super) struct Notification {
    pub(super) update: Update,
}

#[derive(Debug, Default, Deserialize)]
#[serde(tag = "sessionUpdate", rename_all = "snake_case")]
pub(super) enum Update {
    AgentMessageChunk(Chunk),
    AgentThoughtChunk(Chunk),
    #[serde(alias = "tool_call_update")]
    ToolCall(ToolCall),
    #[serde(rename = "usage_update")]
    Meter {
        cost: Option<Cost>,
    },
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Chunk {
    pub(super) content: Content,
    pub(super) message_id: Option<String>,
    #[serde(rename = "_meta", deserialize_with = "lenient")]
    pub(super) meta: ChunkMeta,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ChunkMeta {
    /// The agent starts its message again, after a broken stream.
    pub(super) reset: bool,
}

/// A block of content. It is empty unless it is text.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Content {
    pub(super) text: String,
}

/// What a session has cost in all.
#[derive(Debug, Deserialize)]
pub(super) struct Cost {
    pub(super) amount: f64,
    pub(super) currency: String,
}

/// A tool call, or what has changed in one.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ToolCall {
    pub(super) tool_call_id: String,
    pub(super) title: Option<String>,
    pub(super) kind: Option<String>,
    pub(super) status: Option<String>,
    #[serde(deserialize_with = "lenient")]
    pub(super) locations: Vec<Location>,
    #[serde(deserialize_with = "lenient")]
    pub(super) content: Vec<ToolContent>,
    pub(super) raw_input: Value,
    pub(super) raw_output: Value,
}

impl ToolCall {
    /// What the tool has said.
    pub(super) fn results(&self) -> impl Iterator<Item = &str> {
        let texts = self.content.iter().map(|part| part.content.text.as_str());
        texts.chain(self.raw_output["message"].as_str())
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct Location {
    pub(super) path: PathBuf,
}

/// What a tool said, or the file that it changes.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ToolContent {
    pub(super) content: Content,
    pub(super) path: Option<PathBuf>,
}

/// The parameters of `session/request_permission`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PermissionRequest {
    pub(super) tool_call: ToolCall,
    pub(super) options: Vec<PermissionOption>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PermissionOption {
    pub(super) option_id: String,
    pub(super) kind: String,
}

/// The answer to `session/prompt`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Stop {
    pub(super) stop_reason: String,
    #[serde(deserialize_with = "lenient")]
    pub(super) usage: Option<Tokens>,
}

/// Token counts. What each one covers differs between agents.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Tokens {
    pub(super) input_tokens: u64,
    pub(super) output_tokens: u64,
    pub(super) thought_tokens: Option<u64>,
    pub(super) cached_read_tokens: Option<u64>,
    pub(super) cached_write_tokens: Option<u64>,
}
