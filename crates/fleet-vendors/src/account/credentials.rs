//! The variables that would change who pays. No child of any vendor inherits them.
//!
//! They are listed here, and not with their vendors, because each vendor withholds them all.

/// Each of these replaces the stored login without a word.
pub(crate) const CLAUDE: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "ANTHROPIC_PROFILE",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
];

pub(crate) const CODEX: &[&str] = &["CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "OPENAI_API_KEY"];

pub(crate) const COPILOT: &[&str] = &[
    "COPILOT_GITHUB_TOKEN",
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "COPILOT_PROVIDER_BASE_URL",
    "COPILOT_PROVIDER_API_KEY",
    "COPILOT_PROVIDER_API_KEY_COMMAND",
    "COPILOT_PROVIDER_BEARER_TOKEN",
    "COPILOT_PROVIDER_HEADERS",
    "COPILOT_PROVIDERS_CONFIG",
    "GITHUB_COPILOT_API_TOKEN",
];

pub(crate) const CURSOR: &[&str] = &["CURSOR_API_KEY", "CURSOR_AUTH_TOKEN", "CURSOR_SESSION_TOKEN"];

pub(crate) const GEMINI: &[&str] = &[
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_GEMINI_BASE_URL",
    "GOOGLE_VERTEX_BASE_URL",
    "GOOGLE_GENAI_USE_VERTEXAI",
    "GOOGLE_GENAI_USE_GCA",
    "GOOGLE_CLOUD_ACCESS_TOKEN",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GEMINI_CLI_USE_COMPUTE_ADC",
    "GEMINI_CLI_AUTH_OVERRIDE",
];

pub(crate) const OPENCODE: &[&str] =
    &["OPENCODE_API_KEY", "OPENCODE_AUTH_CONTENT", "OPENCODE_CONSOLE_TOKEN"];

/// The usual keys of GLM, MiniMax, Kimi and DeepSeek.
const PROVIDERS: &[&str] = &["GLM_API_KEY", "MINIMAX_API_KEY", "KIMI_API_KEY", "DEEPSEEK_API_KEY"];

/// Whether `name` is one of any vendor's.
pub(crate) fn includes(name: &str) -> bool {
    let mut all =
        [CLAUDE, CODEX, COPILOT, CURSOR, GEMINI, OPENCODE, PROVIDERS].into_iter().flatten();
    all.any(|credential| credential.eq_ignore_ascii_case(name))
}
