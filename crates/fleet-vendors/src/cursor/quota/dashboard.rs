//! Calls Cursor's dashboard service, as the CLI's own `/usage` does.

use std::{sync::Arc, time::Duration};

use fleet_core::{Failure, FailureKind, Quota};
use fleet_process::suspension::timeout;
use reqwest::Method;
use secrecy::SecretString;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::sync::Mutex;

use super::{
    keychain::{self, Keychain},
    reading,
    token::{Search, Token},
    visit::{Visit, no_answer},
};
use crate::{
    Profile,
    cursor::{
        account::{AUTH_TOKEN, SignIn, sign_in_advice},
        auth_info::AuthInfo,
    },
    transport::http::{self, Service},
};

const URL: &str = "https://api2.cursor.sh";
/// Without it, the dashboard answers for the user's default team.
const TEAM_HEADER: &str = "x-cursor-team-id";

/// A method, and what it answered.
type Reply = (&'static str, Result<Value, Failure>);

impl Visit {
    /// Reads the reply to `method`, and keeps it as it came.
    fn read<T: DeserializeOwned>(&mut self, (method, reply): Reply) -> Result<T, Failure> {
        let reply = reply?;
        let read = T::deserialize(&reply).map_err(|_| http::unknown_form(&path_of(method)));
        self.replies.insert(method.to_owned(), reply);
        read
    }
}

/// One account's dashboard.
pub(super) struct Dashboard {
    profile: Profile,
    service: Service,
    pub(super) keychain: Arc<dyn Keychain>,
    /// The token that the account's API key was last exchanged for.
    exchanged: Mutex<Option<Token>>,
}

impl Dashboard {
    pub(super) fn new(profile: Profile) -> Self {
        let url = profile.settings.quota_url.as_deref().unwrap_or(URL);
        let service = Service::new(&profile, "quota_url", url);
        Self { profile, service, keychain: Arc::new(keychain::System), exchanged: Mutex::default() }
    }

    /// The reading for the team that `cli` works under. It has no windows if the plan states none.
    pub(super) async fn read(&self, cli: &AuthInfo, visit: &mut Visit) -> Result<Quota, Failure> {
        let patience = visit.patience;
        let token = self.token(patience).await?;
        let team = token.active_team(cli);
        let ask = async |method| {
            (method, self.post(&path_of(method), &token.secret, team, patience).await)
        };
        let usage = match visit.read(ask("GetCurrentPeriodUsage").await) {
            Ok(usage) => usage,
            Err(failure) => {
                if failure.kind == FailureKind::Auth {
                    self.exchanged.lock().await.take();
                }
                return Err(failure);
            }
        };
        // These only add detail, so a reading does without those that fail.
        let (plan, hard_limit, credit) =
            tokio::join!(ask("GetPlanInfo"), ask("GetHardLimit"), ask("GetCreditGrantsBalance"),);
        let quota = reading::assemble(
            usage,
            visit.read(plan).ok(),
            visit.read(hard_limit).ok(),
            visit.read(credit).ok(),
        );
        Ok(Quota { source: Some(token.source.to_owned()), ..quota })
    }

    async fn token(&self, patience: Duration) -> Result<Token, Failure> {
        let token = match SignIn::of(&self.profile)? {
            SignIn::Key(key) => return self.exchange(&key, patience).await,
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
    async fn exchange(&self, key: &SecretString, patience: Duration) -> Result<Token, Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Exchanged {
            access_token: String,
        }
        let mut kept = self.exchanged.lock().await;
        if let Some(token) = kept.as_ref().filter(|t| !t.has_expired(self.profile.host.now())) {
            return Ok(token.clone());
        }
        let exchanged: Exchanged =
            self.post("/auth/exchange_user_api_key", key, None, patience).await?;
        Ok(kept.insert(Token::new(exchanged.access_token.into(), "API key")).clone())
    }

    async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        secret: &SecretString,
        team: Option<i64>,
        patience: Duration,
    ) -> Result<T, Failure> {
        let mut request = self.service.request(Method::POST, path, secret)?;
        request = request.header("connect-protocol-version", "1").json(&serde_json::json!({}));
        if let Some(team) = team {
            request = request.header(TEAM_HEADER, team);
        }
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
        timeout(patience, exchange).await.unwrap_or_else(|_| Err(no_answer(patience)))
    }

    fn signed_out(&self, cause: String) -> Failure {
        FailureKind::Auth.because(cause).advise(sign_in_advice(&self.profile))
    }
}

fn path_of(method: &str) -> String {
    format!("/aiserver.v1.DashboardService/{method}")
}
