//! The REST API's endpoints and errors, called within its rate limit.

use std::{num::NonZeroU32, sync::LazyLock, time::Duration};

use fleet_core::{Failure, FailureKind, Hint, text, time::between};
use governor::{DefaultKeyedRateLimiter, RateLimiter};
use reqwest::{Method, RequestBuilder, Response};
use secrecy::SecretString;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Profile,
    cursor::{
        account::{SignIn, sign_in_advice},
        errors,
    },
    transport::http::{self, Service},
};

const URL: &str = "https://api.cursor.com";
/// Ten at once and ten more each minute never exceed an endpoint's limit of twenty a minute.
const PER_MINUTE: NonZeroU32 = NonZeroU32::new(10).unwrap();
/// Part of the refusal when the plan's number of agents are all at work.
const AT_AGENT_CAP: &str = "for more Cloud Agents";
/// Cursor says this of a missing branch, and also when the repository's host is slow to answer.
const BRANCH_UNVERIFIED: &str = "Failed to verify existence of branch";
const TRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// One run of one agent.
#[derive(Clone)]
pub(super) struct RunId {
    pub(super) agent: String,
    pub(super) run: String,
}

#[derive(Clone, Copy)]
pub(super) enum Endpoint<'a> {
    Me,
    Models,
    CreateAgent,
    Agent(&'a str),
    FollowUp(&'a str),
    Run(&'a RunId),
    Stream(&'a RunId),
    Cancel(&'a RunId),
    Usage(&'a RunId),
}

impl Endpoint<'_> {
    fn route(self) -> (Method, &'static str) {
        match self {
            Self::Me => (Method::GET, "/v1/me"),
            Self::Models => (Method::GET, "/v1/models"),
            Self::CreateAgent => (Method::POST, "/v1/agents"),
            Self::Agent(_) => (Method::GET, "/v1/agents/{agent}"),
            Self::FollowUp(_) => (Method::POST, "/v1/agents/{agent}/runs"),
            Self::Run(_) => (Method::GET, "/v1/agents/{agent}/runs/{run}"),
            Self::Stream(_) => (Method::GET, "/v1/agents/{agent}/runs/{run}/stream"),
            Self::Cancel(_) => (Method::POST, "/v1/agents/{agent}/runs/{run}/cancel"),
            Self::Usage(_) => (Method::GET, "/v1/agents/{agent}/usage?runId={run}"),
        }
    }

    fn path(self) -> String {
        let (_, route) = self.route();
        match self {
            Self::Me | Self::Models | Self::CreateAgent => route.to_owned(),
            Self::Agent(agent) | Self::FollowUp(agent) => route.replace("{agent}", agent),
            Self::Run(id) | Self::Stream(id) | Self::Cancel(id) | Self::Usage(id) => {
                route.replace("{agent}", &id.agent).replace("{run}", &id.run)
            }
        }
    }
}

/// A run, as the service describes it.
#[derive(Deserialize)]
pub(super) struct Run {
    pub(super) status: Status,
    #[serde(alias = "text")]
    pub(super) result: Option<String>,
    #[serde(default)]
    pub(super) error: Value,
    #[serde(default)]
    pub(super) git: Value,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum Status {
    Finished,
    Error,
    Cancelled,
    Expired,
    #[serde(other)]
    Going,
}

/// A request that failed.
pub(super) struct Error {
    /// The service's code, in lower case. It is empty if there was none.
    pub(super) code: String,
    pub(super) failure: Failure,
}

impl Error {
    /// Whether the same request may work a little later.
    pub(super) fn is_passing(&self) -> bool {
        matches!(self.failure.kind, FailureKind::Throttle | FailureKind::Unavailable)
            || self.failure.message.contains(BRANCH_UNVERIFIED)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self { code: String::new(), failure }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        error.failure
    }
}

/// A request's JSON, and the key by which the service knows a repeat of it.
#[derive(Clone, Copy)]
pub(super) struct Body<'a> {
    pub(super) json: &'a Value,
    pub(super) idempotency_key: &'a str,
}

pub(super) struct Api {
    pub(super) profile: Profile,
    service: Service,
    pace: LazyLock<DefaultKeyedRateLimiter<&'static str>>,
}

impl Api {
    pub(super) fn new(profile: Profile) -> Self {
        let url = profile.settings.api_url.as_deref().unwrap_or(URL);
        let service = Service::new(&profile, "api_url", url);
        let pace = || RateLimiter::keyed(governor::Quota::per_minute(PER_MINUTE));
        Self { profile, service, pace: LazyLock::new(pace) }
    }

    pub(super) fn key(&self) -> Result<SecretString, Failure> {
        match SignIn::of(&self.profile)? {
            SignIn::Key(key) => Ok(key),
            _ => Err(FailureKind::Auth
                .because("cloud agents take an API key, and not the CLI's login")
                .advise(
                    "Make one in the Cursor dashboard, and name its variable in `api_key_env`",
                )),
        }
    }

    /// Calls an endpoint, and tries again after a passing fault.
    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        endpoint: Endpoint<'_>,
        body: Option<Body<'_>>,
    ) -> Result<T, Error> {
        let mut failures = 0;
        loop {
            let error = match self.call_once(endpoint, body).await {
                Err(error) if error.is_passing() => error,
                settled => return settled,
            };
            failures += 1;
            let pause = self.pause(failures, Some(&error));
            if failures == TRIES || pause > LONGEST_PAUSE {
                return Err(error);
            }
            tokio::time::sleep(pause).await;
        }
    }

    pub(super) async fn call_once<T: DeserializeOwned>(
        &self,
        endpoint: Endpoint<'_>,
        body: Option<Body<'_>>,
    ) -> Result<T, Error> {
        let request = self.request(endpoint).await?;
        let request = match body {
            Some(body) => request.json(body.json).header("idempotency-key", body.idempotency_key),
            None => request,
        };
        let model = body.and_then(|body| body.json["model"]["id"].as_str()).unwrap_or_default();
        Ok(http::json(self.send(request, model).await?).await?)
    }

    /// Opens a run's stream of events, from after `last_event`.
    pub(super) async fn stream(&self, id: &RunId, last_event: &str) -> Result<Response, Error> {
        let request =
            self.request(Endpoint::Stream(id)).await?.header("accept", "text/event-stream");
        let request = match last_event {
            "" => request,
            id => request.header("last-event-id", id),
        };
        self.send(request, "").await
    }

    /// How long to wait after this many failures in a row, of which `error` was the last.
    pub(super) fn pause(&self, failures: u32, error: Option<&Error>) -> Duration {
        let asked = error.and_then(|error| error.failure.retry_at);
        let asked = asked.map(|at| between(self.profile.host.now(), at)).unwrap_or_default();
        let growing = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)));
        growing.min(LONGEST_PAUSE).max(asked)
    }

    /// What a code and a message mean, for a run of `model`.
    pub(super) fn classify(&self, code: &str, message: &str, model: &str) -> Option<Failure> {
        use FailureKind::*;
        let worded = || errors::classify(&self.profile, message, model);
        let (kind, advice) = match code {
            _ if message.contains(AT_AGENT_CAP) => {
                (Throttle, "Wait for an agent to end, or lower the account's `slots`")
            }
            _ if message.contains(BRANCH_UNVERIFIED) => {
                (Invalid, "Push the branch, and check that Cursor has access to the repository")
            }
            "unauthorized" => {
                return Some(Auth.because(message).advise(sign_in_advice(&self.profile)));
            }
            "usage_limit_exceeded" => {
                let worded = worded().filter(|failure| failure.kind == Quota);
                return worded
                    .or_else(|| Some(Quota.because(message).advise(errors::WAIT_FOR_RESET)));
            }
            "rate_limit_exceeded" => (Throttle, errors::LATER),
            "stream_unavailable" => (Unavailable, errors::LATER),
            "agent_busy" => (Unavailable, "Wait for the agent's run to end, or stop it"),
            "plan_required" => (Billing, "Upgrade the plan, or use another account"),
            "invalid_model" => return Some(Model.because(message).hinting(Hint::ListModels)),
            "repository_access" | "repository_required" => (
                Invalid,
                "Check the job's `repository`, and that Cursor has been given access to it",
            ),
            "integration_not_connected" => {
                (Invalid, "Connect the repository's host in the Cursor dashboard")
            }
            "agent_archived" | "agent_not_found" | "run_not_found" => (Invalid, "Start a new job"),
            _ => return worded(),
        };
        Some(kind.because(message).advise(advice))
    }

    async fn request(&self, endpoint: Endpoint<'_>) -> Result<RequestBuilder, Failure> {
        let (method, route) = endpoint.route();
        let request = self.service.request(method, &endpoint.path(), &self.key()?)?;
        // A cancel does not queue: the run spends for as long as it waits.
        if !matches!(endpoint, Endpoint::Cancel(_)) {
            self.pace.until_key_ready(&route).await;
        }
        Ok(request)
    }

    async fn send(&self, request: RequestBuilder, model: &str) -> Result<Response, Error> {
        let response = request.send().await.map_err(http::unreachable)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let retry_at = http::retry_at(&response, self.profile.host.now());
        let (code, message) = complaint(&http::json(response).await.unwrap_or_default());
        let message = format!("Cursor answered {status}: {message}");
        let message = message.trim_end_matches([':', ' ']);
        let known = if status == 401 { "unauthorized" } else { &code };
        let failure =
            self.classify(known, message, model).unwrap_or_else(|| match status.as_u16() {
                402 => FailureKind::Billing.because(message).advise("See the Cursor dashboard"),
                403 => FailureKind::Invalid.because(message).advise("See the Cursor dashboard"),
                429 => FailureKind::Throttle.because(message).advise(errors::LATER),
                408 | 500.. => FailureKind::Unavailable.because(message).advise(errors::LATER),
                400.. => FailureKind::Invalid.because(message),
                _ => FailureKind::Protocol.because(message).advise("Check the account's `api_url`"),
            });
        let retry_at = failure.retry_at.or(retry_at);
        Err(Error { code, failure: failure.until(retry_at) })
    }
}

/// The code and message of an error, in any of the shapes that the service gives one.
pub(super) fn complaint(body: &Value) -> (String, String) {
    let fields = if body["error"].is_object() { &body["error"] } else { body };
    let code = fields["code"].as_str().or(fields["error"].as_str()).unwrap_or_default();
    let message = fields["message"].as_str().or(body.as_str()).unwrap_or(code);
    (code.to_lowercase(), text::clip(message, 500))
}
