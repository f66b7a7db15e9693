//! The real Gemini CLI.

use fleet_vendors::Settings;
use serde_json::json;

use super::Lab;

impl Lab {
    /// A Gemini API key, which the mock model knows by `name`.
    pub fn gemini(&self, name: &str) -> Settings {
        self.install("gemini");
        let user_settings = json!({
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": "gemini-2.5-pro"},
            "privacy": {"usageStatisticsEnabled": false},
            "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
        });
        self.sandbox.write(format!("home/{name}/.gemini/settings.json"), user_settings.to_string());
        self.account(
            name,
            [
                ("GEMINI_API_KEY", format!("key-{name}")),
                ("GOOGLE_GEMINI_BASE_URL", self.model.url()),
            ],
        )
    }
}
