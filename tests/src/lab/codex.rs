//! The real Codex.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use fleet_vendors::Settings;
use serde_json::{Value, json};

use super::Lab;

impl Lab {
    /// A ChatGPT plan, which the mock model knows by `name`.
    pub fn codex(&self, name: &str) -> Settings {
        self.install("codex");
        let url = self.model.url();
        // Offline, analytics delay the exit by seconds; and the mock cannot read zstd.
        let config = format!(
            "openai_base_url = '{url}/v1'\nchatgpt_base_url = '{url}/backend-api'\n\
             analytics.enabled = false\n\
             features = {{ plugins = false, apps = false, enable_request_compression = false }}\n"
        );
        self.sandbox.write(format!("home/{name}/config.toml"), config);
        let token = unsigned_jwt(&json!({
            "email": "user@example.com",
            "exp": 4_102_444_800_u64,
            "https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": name,
                "chatgpt_user_id": "user"},
        }));
        let login = json!({"auth_mode": "chatgpt", "last_refresh": jiff::Timestamp::now(), "tokens": {
            "id_token": token, "access_token": token, "refresh_token": "made-up", "account_id": name,
        }});
        self.sandbox.write(format!("home/{name}/auth.json"), login.to_string());
        self.account(name, [("CODEX_REFRESH_TOKEN_URL_OVERRIDE", format!("{url}/oauth/token"))])
    }
}

fn unsigned_jwt(claims: &Value) -> String {
    let part = |value: &Value| URL_SAFE_NO_PAD.encode(value.to_string());
    format!("{}.{}.unsigned", part(&json!({"alg": "none"})), part(claims))
}
