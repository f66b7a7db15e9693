//! Requests to vendors' services, each of which carries a token.

use std::{net::IpAddr, sync::OnceLock, time::Duration};

use fleet_core::{Failure, FailureKind, time::after};
use fleet_process::MAX_LINE_BYTES;
use jiff::Timestamp;
use reqwest::{Client, Method, Proxy, RequestBuilder, Response, Url, header, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;

use crate::Profile;

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// Longer than the pause between a stream's heartbeats.
const READ_PATIENCE: Duration = Duration::from_secs(90);

/// A vendor's service. It costs nothing until its first request.
pub(crate) struct Service {
    /// The account's setting that can move it.
    setting: &'static str,
    base: String,
    proxy: Option<String>,
    client: OnceLock<Result<Client, Failure>>,
}

impl Service {
    pub(crate) fn new(profile: &Profile, setting: &'static str, base: &str) -> Self {
        let env = &profile.settings.env;
        let proxy = env.get("HTTPS_PROXY").or(env.get("https_proxy")).filter(|url| !url.is_empty());
        let base = base.trim_end_matches('/').to_owned();
        Self { setting, base, proxy: proxy.cloned(), client: OnceLock::new() }
    }

    pub(crate) fn request(
        &self,
        method: Method,
        path: &str,
        token: &SecretString,
    ) -> Result<RequestBuilder, Failure> {
        let client = self.client.get_or_init(|| self.connect()).clone()?;
        Ok(client
            .request(method, format!("{}{path}", self.base))
            .bearer_auth(token.expose_secret()))
    }

    fn connect(&self) -> Result<Client, Failure> {
        let misconfigured =
            |what: &str| FailureKind::Policy.because(what).advise("Mend the config");
        // A redirect would take the token somewhere that nobody chose.
        let builder = Client::builder()
            .redirect(redirect::Policy::none())
            .user_agent(concat!("fleet/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_PATIENCE)
            .read_timeout(READ_PATIENCE);
        let builder = match (Url::parse(&self.base), &self.proxy) {
            (Ok(url), _) if url.scheme() == "http" && is_loopback(&url) => {
                builder.no_proxy().tls_certs_only([])
            }
            (Ok(url), None) if url.scheme() == "https" => builder,
            (Ok(url), Some(proxy)) if url.scheme() == "https" => builder.proxy(
                Proxy::https(proxy)
                    .map_err(|_| misconfigured("the account's HTTPS_PROXY is not a URL"))?,
            ),
            _ => {
                let setting = self.setting;
                let rule = format!("`{setting}` must be an https URL, or plain http on loopback");
                return Err(misconfigured(&rule));
            }
        };
        builder.build().map_err(unreachable)
    }
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// The failure of a request that got no answer.
pub(crate) fn unreachable(error: reqwest::Error) -> Failure {
    if error.is_builder() {
        return FailureKind::Auth
            .because("the account's key or token has characters that no real one has")
            .advise("Copy it again");
    }
    let host = error.url().and_then(Url::host_str).unwrap_or("the vendor").to_owned();
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    FailureKind::Unavailable
        .because(format!("cannot reach {host}: {cause}"))
        .advise("Check the network")
}

/// Reads a JSON body, in bounded memory.
pub(crate) async fn json<T: DeserializeOwned>(mut response: Response) -> Result<T, Failure> {
    let mut body = Vec::new();
    while body.len() < MAX_LINE_BYTES
        && let Some(chunk) = response.chunk().await.map_err(unreachable)?
    {
        body.extend_from_slice(&chunk);
    }
    serde_json::from_slice(&body).map_err(|_| unknown_form(response.url().path()))
}

/// The failure of a body that cannot be read. serde's message would quote it, token and all.
pub(crate) fn unknown_form(path: &str) -> Failure {
    FailureKind::Protocol
        .because(format!("the answer to {path} is not in a known form"))
        .advise("A newer fleet may read it")
}

/// When a response asks to be tried again.
pub(crate) fn retry_at(response: &Response, now: Timestamp) -> Option<Timestamp> {
    let seconds =
        response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.trim().parse().ok()?;
    Some(after(now, Duration::from_secs(seconds)))
}
