//! The real Qwen Code, which stands for any agent that speaks ACP.

use fleet_vendors::Settings;
use serde_json::json;

use super::Lab;

impl Lab {
    /// An `acp` account, with a key that the mock model knows by `name`.
    pub fn qwen(&self, name: &str) -> Settings {
        self.install("qwen");
        let user_settings = json!({
            "security": {"auth": {"selectedType": "openai"}},
            "privacy": {"usageStatisticsEnabled": false},
            "general": {"enableAutoUpdate": false},
        });
        self.sandbox.write(format!("home/{name}/.qwen/settings.json"), user_settings.to_string());
        let env = [
            ("OPENAI_API_KEY", format!("key-{name}")),
            ("OPENAI_BASE_URL", format!("{}/v1", self.model.url())),
            ("OPENAI_MODEL", "m1".to_owned()),
        ];
        let mut settings = self.account(name, env);
        settings.command = vec!["qwen".to_owned(), "--acp".to_owned()];
        settings
    }
}
