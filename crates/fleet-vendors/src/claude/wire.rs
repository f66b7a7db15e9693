//! The parts of the CLI's output that fleet reads.

use std::collections::BTreeMap;

use fleet_core::{Catalog, Model, Scope, Speed, Usage};
use serde::Deserialize;
use serde_json::Value;

use super::quota::Limits;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Line {
    System(System),
    StreamEvent { event: StreamEvent, parent_tool_use_id: Option<String> },
    Assistant { message: Message, error: Option<String>, parent_tool_use_id: Option<String> },
    User { message: Message, tool_result_meta: Option<Vec<Value>> },
    RateLimitEvent { rate_limit_info: Limits },
    ControlRequest { request_id: Value, request: Value },
    ControlResponse { response: Response },
    CommandLifecycle { command_uuid: String, state: String },
    Result(Box<Conclusion>),
}

#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub(super) enum System {
    Init {
        session_id: String,
        model: Option<String>,
    },
    ApiRetry {
        retry_delay_ms: f64,
        error_status: Option<u16>,
        error: Option<String>,
    },
    PermissionDenied {
        tool_use_id: String,
    },
    Informational {
        content: String,
        prevent_continuation: Option<bool>,
    },
    /// Only the hooks that run as a session starts are announced.
    HookStarted,
    #[serde(alias = "model_refusal_fallback")]
    ModelFallback {
        original_model: String,
        fallback_model: String,
    },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum StreamEvent {
    MessageStart { message: Message },
    ContentBlockDelta { delta: Delta },
    MessageDelta { delta: Stop, usage: Option<Tokens> },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Delta {
    TextDelta { text: String },
    ThinkingDelta { thinking: String },
}

#[derive(Deserialize)]
pub(super) struct Stop {
    pub(super) stop_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Message {
    pub(super) id: String,
    pub(super) model: Option<String>,
    pub(super) content: Vec<Block>,
    pub(super) usage: Option<Tokens>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Block {
    Text {
        text: String,
    },
    Thinking {
        thinking: String,
    },
    ToolUse {
        id: String,
        name: String,
        input: Value,
    },
    ToolResult {
        tool_use_id: String,
        is_error: Option<bool>,
    },
    #[serde(other)]
    Other,
}

/// Tokens, as the API spells them or as the CLI's totals for a model do.
#[derive(Default, Deserialize)]
pub(super) struct Tokens {
    #[serde(alias = "inputTokens")]
    input_tokens: Option<u64>,
    #[serde(alias = "outputTokens")]
    output_tokens: Option<u64>,
    #[serde(alias = "cacheReadInputTokens")]
    cache_read_input_tokens: Option<u64>,
    #[serde(alias = "cacheCreationInputTokens")]
    cache_creation_input_tokens: Option<u64>,
    #[serde(rename = "costUSD")]
    pub(super) usd: Option<f64>,
}

impl Tokens {
    /// These counts, with the gaps filled from `earlier`.
    pub(super) fn over(&self, earlier: Usage) -> Usage {
        Usage {
            input: self.input_tokens.unwrap_or(earlier.input),
            output: self.output_tokens.unwrap_or(earlier.output),
            cache_read: self.cache_read_input_tokens.unwrap_or(earlier.cache_read),
            cache_write: self.cache_creation_input_tokens.unwrap_or(earlier.cache_write),
        }
    }
}

/// The `result` event. An API failure has the subtype `success` too.
#[derive(Deserialize)]
pub(super) struct Conclusion {
    pub(super) subtype: String,
    pub(super) is_error: Option<bool>,
    pub(super) result: Option<String>,
    pub(super) structured_output: Option<Value>,
    pub(super) errors: Option<Vec<String>>,
    pub(super) api_error: Option<String>,
    pub(super) api_error_status: Option<u16>,
    pub(super) terminal_reason: Option<String>,
    pub(super) stop_reason: Option<String>,
    /// How many times the model was asked.
    pub(super) num_turns: Option<u64>,
    pub(super) origin: Option<Value>,
    /// Unlike `usage` it counts subagents, and unlike `total_cost_usd` only this turn.
    pub(super) model_usage_since_last_result: Option<BTreeMap<String, Tokens>>,
    pub(super) usage: Option<Tokens>,
}

/// The answer to one of fleet's control requests.
#[derive(Deserialize)]
pub(super) struct Response {
    #[serde(default)]
    pub(super) response: Value,
    pub(super) error: Option<String>,
}

/// The control request `can_use_tool`.
#[derive(Deserialize)]
pub(super) struct Ask {
    pub(super) tool_name: String,
    pub(super) input: Value,
    pub(super) decision_reason_type: Option<String>,
    pub(super) decision_reason_rule_source: Option<String>,
    pub(super) matched_ask_rule: Option<MatchedRule>,
    pub(super) hook_asked: Option<bool>,
    pub(super) requires_user_interaction: Option<bool>,
}

#[derive(Deserialize)]
pub(super) struct MatchedRule {
    pub(super) source: String,
}

/// The answer to `initialize`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Greeting {
    pub(super) account: Account,
    pub(super) claude_code_version: Option<String>,
    pub(super) models: Vec<Listed>,
    commands: Vec<SlashCommand>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SlashCommand {
    name: String,
    builtin: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Listed {
    value: String,
    resolved_model: Option<String>,
    display_name: Option<String>,
    description: Option<String>,
}

impl Listed {
    /// Only the text that the CLI shows beside a model says so.
    fn needs_credits(&self) -> bool {
        let description = self.description.as_deref().unwrap_or_default();
        ["Requires usage credits", "Draws from usage credits"]
            .iter()
            .any(|label| description.contains(label))
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        [&self.value].into_iter().chain(&self.resolved_model)
    }
}

impl Greeting {
    /// Whether `/name` is one of the CLI's own commands, with no other in its place.
    pub(super) fn has_built_in(&self, name: &str) -> bool {
        let named = Vec::from_iter(self.commands.iter().filter(|command| command.name == name));
        !named.is_empty() && named.iter().all(|command| command.builtin)
    }

    /// The models that cost usage credits from the first token.
    pub(super) fn outside_plan(&self) -> Scope {
        let (billed, included): (Vec<_>, Vec<_>) =
            self.models.iter().partition(|listed| listed.needs_credits());
        let included: Vec<_> = included.into_iter().flat_map(Listed::names).collect();
        let mut names: Vec<_> = billed.into_iter().flat_map(Listed::names).collect();
        names.retain(|name| !included.contains(name));
        if names.is_empty() { Scope::except(["*"]) } else { Scope::only(names) }
    }

    /// The catalog, in which the default is the model `applied`, or else the CLI's own.
    pub(super) fn catalog(self, applied: Option<&str>) -> Catalog {
        let model = |listed: Listed| Model {
            speed: if listed.value.contains("haiku") { Speed::Fast } else { Speed::Standard },
            label: listed.display_name,
            resolves_to: listed.resolved_model.filter(|resolved| *resolved != listed.value),
            ..Model::new(listed.value)
        };
        let mut models: Vec<Model> = self.models.into_iter().map(model).collect();
        let name = applied.unwrap_or("default");
        match models.iter_mut().find(|m| m.id == name || m.resolves_to.as_deref() == Some(name)) {
            Some(listed) => listed.default = true,
            None => models.extend(applied.map(|id| Model { default: true, ..Model::new(id) })),
        }
        models.into_iter().collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Account {
    email: Option<String>,
    pub(super) subscription_type: Option<String>,
    pub(super) token_source: Option<String>,
    api_key_source: Option<String>,
    api_provider: Option<String>,
}

impl Account {
    /// The cloud provider, key or token that is billed, if one is.
    pub(super) fn metered_by(&self) -> Option<&str> {
        let billed = |source: &&str| matches!(*source, "ANTHROPIC_AUTH_TOKEN" | "apiKeyHelper");
        let provider = self.api_provider.as_deref().filter(|&provider| provider != "firstParty");
        let key = self.api_key_source.as_deref().filter(|&source| source != "none");
        provider.or(self.token_source.as_deref().filter(billed)).or(key)
    }

    /// Whether it is an Enterprise seat, which may be a plan or may pay by use.
    pub(super) fn is_enterprise(&self) -> bool {
        self.subscription_type.as_deref().is_some_and(|plan| plan.contains("Enterprise"))
    }

    pub(super) fn identity(&self) -> Option<String> {
        let billed = self.metered_by().map(str::to_owned);
        billed
            .or(self.email.clone())
            .or(self.subscription_type.clone())
            .or(self.token_source.clone())
    }
}
