//! Asks a model provider for the quota or the balance of an API key.

mod replies;

use std::time::Duration;

use fleet_core::{Billing, Failure, FailureKind, Quota};
use jiff::Timestamp;
use reqwest::{Method, Url};
use secrecy::SecretString;
use serde_json::Value;

use self::replies::Unread;
use crate::{
    BadSetting, Profile,
    transport::http::{self, Service},
};

/// The least time between two readings.
pub(crate) const INTERVAL: Duration = Duration::from_mins(2);
const PATIENCE: Duration = Duration::from_secs(15);

/// Where a provider tells what a key has left. Each is a GET with the key as a bearer token.
pub(crate) struct Meter {
    /// The provider's hosts, the usual one first. The key goes to no other.
    pub(crate) hosts: &'static [&'static str],
    path: &'static str,
    /// The type of the error, under HTTP 403, by which it says that the key has no plan.
    no_plan: Option<&'static str>,
    read: fn(&Value, Timestamp) -> Result<Quota, Unread>,
}

pub(crate) const GLM: Meter = Meter {
    hosts: &["api.z.ai", "open.bigmodel.cn"],
    path: "/api/monitor/usage/quota/limit",
    no_plan: None,
    read: replies::glm,
};
pub(crate) const MINIMAX: Meter = Meter {
    hosts: &["api.minimax.io", "api.minimaxi.com", "api.minimax.cn"],
    path: "/v1/token_plan/remains",
    no_plan: None,
    read: replies::minimax,
};
pub(crate) const KIMI: Meter = Meter {
    hosts: &["api.kimi.com", "api.kimi.ai"],
    path: "/coding/v1/usages",
    no_plan: None,
    read: replies::kimi,
};
pub(crate) const DEEPSEEK: Meter = Meter {
    hosts: &["api.deepseek.com"],
    path: "/user/balance",
    no_plan: None,
    read: replies::deepseek,
};
pub(crate) const OPENCODE_GO: Meter = Meter {
    hosts: &["opencode.ai"],
    path: "/zen/go/v1/usage",
    no_plan: Some("EntitlementError"),
    read: replies::opencode_go,
};
pub(crate) const OPENROUTER: Meter = Meter {
    hosts: &["openrouter.ai"],
    path: "/api/v1/key",
    no_plan: None,
    read: replies::openrouter,
};

impl Meter {
    /// The origin that the key is sent to: the one `chosen` in a `setting`, or else the usual one.
    pub(crate) fn origin(
        &self,
        setting: &'static str,
        chosen: Option<&str>,
    ) -> Result<String, BadSetting> {
        let Some(chosen) = chosen else { return Ok(format!("https://{}", self.hosts[0])) };
        let is_allowed = |url: &Url| {
            let is_own = url.host_str().is_some_and(|host| self.hosts.contains(&host));
            url.path() == "/"
                && (url.scheme() == "https" && is_own
                    || url.scheme() == "http" && http::is_loopback(url))
        };
        match Url::parse(chosen) {
            Ok(url) if is_allowed(&url) => Ok(url.origin().ascii_serialization()),
            _ => {
                let own = Vec::from_iter(self.hosts.iter().map(|host| format!("https://{host}")));
                let own = own.join(", ");
                let rule = "with no path, as the key goes only to its own provider";
                Err((setting, format!("`{setting}` must be {own} or http on loopback, {rule}")))
            }
        }
    }
}

/// One account's line to a meter. It costs nothing until its first reading.
pub(crate) struct Reader {
    meter: &'static Meter,
    service: Result<Service, BadSetting>,
}

impl Reader {
    /// `origin` comes from [`Meter::origin`].
    pub(crate) fn new(
        meter: &'static Meter,
        profile: &Profile,
        origin: Result<String, BadSetting>,
    ) -> Self {
        Self { meter, service: origin.map(|origin| Service::new(profile, "quota_url", &origin)) }
    }

    pub(crate) async fn read(&self, key: &SecretString, now: Timestamp) -> Result<Quota, Failure> {
        let Meter { path, no_plan, read, .. } = *self.meter;
        let service = self.service.as_ref().map_err(misconfigured)?;
        let request = service.request(Method::GET, path, key)?.timeout(PATIENCE);
        let response = request.send().await.map_err(http::unreachable)?;
        let host = response.url().host_str().unwrap_or_default().to_owned();
        let reading = match response.status().as_u16() {
            200 => read(&http::json(response).await?, now),
            403 if no_plan.is_some() => {
                // A proxy or a firewall may answer 403 too.
                let reply: Value = http::json(response).await.unwrap_or_default();
                let has_no_plan = reply["error"]["type"].as_str() == no_plan;
                Err(if has_no_plan { Unread::NoPlan } else { Unread::BadKey })
            }
            401 | 403 => Err(Unread::BadKey),
            status => {
                let kind = match status {
                    429 => FailureKind::Throttle,
                    500.. => FailureKind::Unavailable,
                    _ => FailureKind::Protocol,
                };
                let failure = kind.because(format!("{host} answered {path} with HTTP {status}"));
                return Err(failure.until(http::retry_at(&response, now)));
            }
        };
        let quota = match reading {
            Ok(quota) => quota,
            Err(Unread::NoPlan) => Quota { billing: Some(Billing::Metered), ..Quota::default() },
            Err(Unread::BadKey) => {
                let refused = FailureKind::Auth.because(format!("{host} refused the key"));
                return Err(refused.advise("Check the account's key, and that it is for that host"));
            }
            Err(Unread::Error(said)) => {
                return Err(FailureKind::Protocol.because(format!("{host} answered: {said}")));
            }
            Err(Unread::UnknownForm) => return Err(http::unknown_form(path)),
        };
        Ok(Quota { source: Some(host), ..quota })
    }
}

/// The failure of an account that was made in code, and so has had no check of its settings.
pub(crate) fn misconfigured((_, cause): &BadSetting) -> Failure {
    FailureKind::Policy.because(cause)
}
