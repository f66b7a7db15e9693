//! The real opencode.

use std::process::Command;

use fleet_vendors::Settings;
use serde_json::json;

use super::Lab;

impl Lab {
    /// A provider `mock` with the models `m1`, `m2` and `gpt-5`, and a key that the mock
    /// model knows by `name`.
    pub fn opencode(&self, name: &str) -> Settings {
        self.install("opencode");
        self.install_ripgrep();
        let url = self.model.url();
        let priced = json!({"cost": {"input": 3, "output": 15, "cache_read": 0.3},
            "limit": {"context": 200_000, "output": 8000}});
        let config = json!({"enabled_providers": ["mock"], "model": "mock/m1", "provider": {"mock": {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": format!("{url}/v1"), "apiKey": "{env:MOCK_API_KEY}"},
            "models": {"m1": priced, "m2": {}, "gpt-5": {}},
        }}});
        let offline = [
            "OPENCODE_DISABLE_MODELS_FETCH",
            "OPENCODE_DISABLE_LSP_DOWNLOAD",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS",
            "npm_config_offline",
        ];
        let env = [
            ("OPENCODE_CONFIG_CONTENT", config.to_string()),
            ("MOCK_API_KEY", format!("key-{name}")),
            ("npm_config_registry", url),
        ];
        self.account(name, offline.map(|name| (name, "true".to_owned())).into_iter().chain(env))
    }

    /// opencode would download ripgrep for its searches, so it is lent the one that Codex brings.
    fn install_ripgrep(&self) {
        let codex = self.programs.join("../@openai");
        let found = Command::new("find").arg(codex).args(["-name", "rg", "-type", "f"]).output();
        let found = String::from_utf8(found.unwrap().stdout).unwrap();
        if !self.sandbox.path("bin/rg").exists() {
            self.sandbox.install("rg", found.lines().next().expect("Codex brings ripgrep"));
        }
    }
}
