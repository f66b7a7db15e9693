//! A running `codex app-server`, signed in as one account.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use fleet_core::{Billing, Failure, FailureKind};
use secrecy::{ExposeSecret, SecretString};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::Instant};

use super::{LEAST_VERSION, account, failure};
use crate::{
    Profile,
    transport::{pool::Reusable, rpc::Connection},
};

/// The ways of signing in that draw on a ChatGPT plan.
const PLAN_LOGINS: [&str; 4] =
    ["chatgpt", "chatgptAuthTokens", "personalAccessToken", "agentIdentity"];

/// Notifications that repeat others, or carry the whole output of commands.
const UNWANTED: [&str; 4] = [
    "thread/started",
    "thread/status/changed",
    "turn/diff/updated",
    "item/commandExecution/outputDelta",
];

pub(super) struct Server {
    pub(super) connection: Connection,
    pub(super) billing: Billing,
    pub(super) identity: &'static str,
    pub(super) version: Option<String>,
    last_config: Mutex<Option<(PathBuf, Instant, Config)>>,
}

/// What Codex's own settings say in some folder.
#[derive(Clone, Deserialize)]
pub(super) struct Config {
    pub(super) mcp_servers: Option<BTreeMap<String, IgnoredAny>>,
    pub(super) project_doc_fallback_filenames: Option<Vec<String>>,
    #[serde(default)]
    pub(super) shell_environment_policy: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AuthStatus {
    auth_method: Option<String>,
    requires_openai_auth: Option<bool>,
}

impl Server {
    pub(super) async fn start(profile: &Profile) -> Result<Self, Failure> {
        let key = profile.api_key()?.or(profile.var(account::API_KEY).map(SecretString::from));
        let mut launch = account::launch(profile, &profile.neutral_dir()?)?;
        // A thread stays locked against other processes for as long as it is loaded.
        launch.args(["app-server", "-c", "thread_unload_delay_secs=0"]);
        if key.is_some() {
            // The key is then kept in memory, and the stored login is neither read nor replaced.
            launch.args(["-c", "cli_auth_credentials_store=ephemeral"]);
            launch.env.remove(std::ffi::OsStr::new(account::API_KEY));
        }
        let mut server = Self {
            connection: Connection::start(&profile.host, &launch, "threadId").await?,
            billing: Billing::Plan,
            identity: "ChatGPT",
            version: None,
            last_config: Mutex::default(),
        };
        let introduction = json!({
            "clientInfo": {"name": "fleet", "version": env!("CARGO_PKG_VERSION")},
            "capabilities": {"experimentalApi": true, "optOutNotificationMethods": UNWANTED},
        });
        let greeting: Value = server.ask(profile, "initialize", introduction).await?;
        let agent = greeting["userAgent"].as_str().unwrap_or_default();
        server.version = agent.split(['/', ' ']).nth(1).map(str::to_owned);
        if let Err(too_old) = LEAST_VERSION.check(server.version.as_deref()) {
            server.close().await;
            return Err(too_old);
        }
        server.connection.notify("initialized", json!({}));
        if let Some(key) = key {
            let login = json!({"type": "apiKey", "apiKey": key.expose_secret()});
            server.ask::<IgnoredAny>(profile, "account/login/start", login).await?;
        }
        // A turn would go out with no credentials at all, and be retried for seconds.
        let status: AuthStatus = server.ask(profile, "getAuthStatus", json!({})).await?;
        match (status.requires_openai_auth, status.auth_method.as_deref()) {
            (Some(false), _) => {
                (server.billing, server.identity) = (Billing::Metered, "another provider")
            }
            (_, Some(method)) if PLAN_LOGINS.contains(&method) => {}
            (_, Some(_)) => (server.billing, server.identity) = (Billing::Metered, "an API key"),
            (_, None) => {
                server.close().await;
                let failure = FailureKind::Auth.because("codex is not logged in");
                return Err(failure.advise(account::how_to_sign_in(profile)));
            }
        }
        Ok(server)
    }

    /// Makes a call. Whoever holds a subscription must not, as it goes unread meanwhile.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        profile: &Profile,
        method: &'static str,
        params: Value,
    ) -> Result<T, Failure> {
        let result = self.connection.call(method, params).await;
        serde_json::from_value(result.map_err(|error| failure::of_call(profile, error))?).map_err(
            |error| {
                FailureKind::Protocol
                    .because(format!("codex's answer to {method} makes no sense: {error}"))
            },
        )
    }

    /// The settings that a thread in `cwd` would start from.
    pub(super) async fn config(&self, profile: &Profile, cwd: &Path) -> Result<Config, Failure> {
        /// Reading them costs a tenth of a short job.
        const FRESH: Duration = Duration::from_secs(2);
        #[derive(Deserialize)]
        struct Answer {
            config: Config,
        }
        let mut last = self.last_config.lock().await;
        if let Some((folder, read_at, config)) = &*last
            && folder == cwd
            && read_at.elapsed() < FRESH
        {
            return Ok(config.clone());
        }
        let params = json!({"cwd": cwd.to_string_lossy()});
        let Answer { config } = self.ask(profile, "config/read", params).await?;
        *last = Some((cwd.to_owned(), Instant::now(), config.clone()));
        Ok(config)
    }
}

impl Reusable for Server {
    fn is_open(&self) -> bool {
        self.connection.is_open()
    }

    async fn close(&self) {
        self.connection.close(false).await;
    }
}
