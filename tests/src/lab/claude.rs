//! The real Claude Code.

use fleet_vendors::Settings;
use serde_json::json;

use super::Lab;

impl Lab {
    /// A Claude subscription, which the mock model knows by `name`.
    pub fn claude(&self, name: &str) -> Settings {
        self.install("claude");
        let login = json!({"claudeAiOauth": {
            "accessToken": format!("sk-ant-oat01-{name}"),
            "refreshToken": "sk-ant-ort01-made-up",
            "expiresAt": 4_102_444_800_000_u64,
            "scopes": ["user:inference", "user:profile"],
            "subscriptionType": "max",
        }});
        self.sandbox.write(format!("home/{name}/.credentials.json"), login.to_string());
        let quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".to_owned());
        self.account(name, [("ANTHROPIC_BASE_URL", self.model.url()), quiet])
    }
}
