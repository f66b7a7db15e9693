//! Reads an account's quota from Cursor's dashboard service, as the CLI's own `/usage` does.

mod keychain;
mod reading;
mod token;

use std::{sync::Arc, time::Duration};

use fleet_core::{Failure, FailureKind, Quota};
pub use keychain::{Keychain, Lookup};
use reqwest::Method;
use secrecy::SecretString;
use serde::{Deserialize, de::DeserializeOwned};
use token::{Search, Token};
use tokio::{sync::Mutex, time::timeout};

use super::{
    account::{AUTH_TOKEN, SignIn, sign_in_advice},
    http::{self, Service},
};
use crate::Profile;

/// As often as Cursor's editor asks.
pub(crate) const INTERVAL: Duration = Duration::from_mins(5);
const URL: &str = "https://api2.cursor.sh";
const PATIENCE: Duration = Duration::from_secs(10);

/// Reads one account's quota.
pub(crate) struct Meter {
    profile: Profile,
    service: Service,
    pub(crate) keychain: Arc<dyn Keychain>,
    /// The token that the account's API key was last exchanged for.
    exchanged: Mutex<Option<Token>>,
}

impl Meter {
    pub(crate) fn new(profile: Profile) -> Self {
        let url = profile.settings.quota_url.as_deref().unwrap_or(URL);
        let service = Service::new(&profile, "quota_url", url);
        Self { profile, service, keychain: Arc::new(keychain::System), exchanged: Mutex::default() }
    }

    pub(crate) async fn read(&self) -> Result<Quota, Failure> {
        let token = self.token().await?;
        let usage = match self.ask("GetCurrentPeriodUsage", &token).await {
            Ok(usage) => usage,
            Err(failure) => {
                if failure.kind == FailureKind::Auth {
                    self.exchanged.lock().await.take();
                }
                return Err(failure);
            }
        };
        // These only add detail, so a reading does without those that fail.
        let (plan, hard_limit, credit) = tokio::join!(
            self.ask("GetPlanInfo", &token),
            self.ask("GetHardLimit", &token),
            self.ask("GetCreditGrantsBalance", &token),
        );
        let quota = reading::assemble(usage, plan.ok(), hard_limit.ok(), credit.ok());
        if quota.windows.is_empty() {
            return Err(FailureKind::Protocol
                .because("Cursor states no usage for this plan")
                .advise("Give the account an `allowance` or a `quota_command`"));
        }
        Ok(Quota { source: Some(token.source.to_owned()), ..quota })
    }

    async fn token(&self) -> Result<Token, Failure> {
        let token = match SignIn::of(&self.profile)? {
            SignIn::Key(key) => return self.exchange(&key).await,
            SignIn::Token(token) => Token::new(token, AUTH_TOKEN),
            SignIn::Separate(_) | SignIn::Default => {
                return Search::run(&self.profile, &*self.keychain).await;
            }
        };
        if token.has_expired(self.profile.host.now()) {
            return Err(self.signed_out(format!("{AUTH_TOKEN} has expired")));
        }
        Ok(token)
    }

    /// The dashboard refuses an API key itself, but takes the token that it can be exchanged for.
    async fn exchange(&self, key: &SecretString) -> Result<Token, Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Exchanged {
            access_token: String,
        }
        let mut kept = self.exchanged.lock().await;
        if let Some(token) = kept.as_ref().filter(|t| !t.has_expired(self.profile.host.now())) {
            return Ok(token.clone());
        }
        let exchanged: Exchanged = self.post("/auth/exchange_user_api_key", key).await?;
        Ok(kept.insert(Token::new(exchanged.access_token.into(), "API key")).clone())
    }

    async fn ask<T: DeserializeOwned>(&self, method: &str, token: &Token) -> Result<T, Failure> {
        self.post(&format!("/aiserver.v1.DashboardService/{method}"), &token.secret).await
    }

    async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        secret: &SecretString,
    ) -> Result<T, Failure> {
        let request = self.service.request(Method::POST, path, secret)?;
        let request = request.header("connect-protocol-version", "1").json(&serde_json::json!({}));
        let exchange = async {
            let response = request.send().await.map_err(http::unreachable)?;
            let answered = format!("Cursor's quota service answered {}", response.status());
            let kind = match response.status().as_u16() {
                200 => return http::json(response).await,
                401 | 403 => return Err(self.signed_out(answered)),
                429 => FailureKind::Throttle,
                500.. => FailureKind::Unavailable,
                _ => FailureKind::Protocol,
            };
            Err(kind.because(answered).until(http::retry_at(&response, self.profile.host.now())))
        };
        timeout(PATIENCE, exchange).await.unwrap_or_else(|_| {
            Err(FailureKind::Unavailable.because("Cursor's quota service did not answer in 10s"))
        })
    }

    fn signed_out(&self, cause: String) -> Failure {
        FailureKind::Auth.because(cause).advise(sign_in_advice(&self.profile))
    }
}
