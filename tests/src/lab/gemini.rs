//! The real Gemini CLI.

use fleet_vendors::Settings;
use serde_json::json;

use super::Lab;
use crate::model::Dictated;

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

    /// A Google login, which the mock model knows by `name`.
    pub fn gemini_login(&self, name: &str) -> Settings {
        self.gemini(name);
        let file = format!("home/{name}/.gemini/settings.json");
        self.sandbox
            .write(&file, self.sandbox.read(&file).replace("gemini-api-key", "oauth-personal"));
        let plan =
            json!({"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "lab"});
        self.model.dictate(":loadCodeAssist", Dictated::json(200, plan));
        self.account(
            name,
            [
                ("GOOGLE_GENAI_USE_GCA", "true".to_owned()),
                ("GOOGLE_CLOUD_ACCESS_TOKEN", format!("token-{name}")),
                ("CODE_ASSIST_ENDPOINT", self.model.url()),
            ],
        )
    }
}
