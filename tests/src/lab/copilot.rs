//! The real Copilot CLI.

use fleet_vendors::Settings;

use super::Lab;

impl Lab {
    /// Copilot with a provider of its own, and a key that the mock model knows by `name`.
    pub fn copilot(&self, name: &str) -> Settings {
        self.install("copilot");
        // The binary unpacks itself on its first run, which all labs may as well share.
        let cache = self.sandbox.path("").with_file_name("copilot-cache");
        self.account(
            name,
            [
                ("COPILOT_OFFLINE", "true".to_owned()),
                ("COPILOT_PROVIDER_BASE_URL", format!("{}/v1", self.model.url())),
                ("COPILOT_PROVIDER_API_KEY", format!("key-{name}")),
                ("COPILOT_MODEL", "m1".to_owned()),
                ("XDG_CACHE_HOME", cache.display().to_string()),
            ],
        )
    }
}
