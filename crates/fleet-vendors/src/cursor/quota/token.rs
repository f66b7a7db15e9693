//! Finds the access token of a login. Tokens are only ever read: never renewed, moved or written.

use std::{fs, io, path::Path};

use fleet_core::{Failure, FailureKind};
use fleet_process::Platform;
use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;

use super::keychain::{self, Keychain};
use crate::{
    Profile,
    account::logins,
    cursor::{
        account::{self, SESSION_TOKEN, STORE},
        auth_info::{AuthInfo, user_in},
    },
};

/// An access token, and where it came from.
#[derive(Clone)]
pub(super) struct Token {
    pub(super) secret: SecretString,
    pub(super) source: &'static str,
    claims: Claims,
}

/// What a token says of itself, unverified.
#[derive(Clone, Default, Deserialize)]
struct Claims {
    sub: Option<String>,
    exp: Option<f64>,
}

impl Token {
    pub(super) fn new(secret: SecretString, source: &'static str) -> Self {
        let claims = jsonwebtoken::dangerous::insecure_decode_claims(secret.expose_secret());
        Self { claims: claims.unwrap_or_default(), secret, source }
    }

    pub(super) fn has_expired(&self, now: Timestamp) -> bool {
        self.claims.exp.is_some_and(|expiry| expiry <= now.as_second() as f64)
    }

    /// The team that the CLI would use this token for, in place of its owner's default one.
    pub(super) fn active_team(&self, cli: &AuthInfo) -> Option<i64> {
        if user_in(self.claims.sub.as_deref()?) != user_in(cli.subject()?) {
            return None;
        }
        cli.active_team()
    }
}

/// Looks in each place in turn, and notes why it had to go on.
pub(super) struct Search<'a> {
    profile: &'a Profile,
    reasons: Vec<String>,
    /// The `sub` of the CLI's own token, where one was found but had expired.
    subject: Option<String>,
}

impl<'a> Search<'a> {
    /// The token of the login that the account's jobs run under.
    pub(super) async fn run(
        profile: &'a Profile,
        keychain: &dyn Keychain,
    ) -> Result<Token, Failure> {
        let mut search = Self { profile, reasons: Vec::new(), subject: None };
        // The keychain, the desktop app and fleet's own environment are the default login's.
        let is_default = profile.settings.home.is_none();
        let store = if is_default { profile.var(STORE) } else { Some("file") };
        let is_stored = store != Some("memory");

        let mut found = None;
        if !is_stored {
            search.reasons.push(format!("{STORE} is `memory`, so no login is stored"));
        } else if profile.host.platform == Platform::MacOs && store != Some("file") {
            let read = keychain::read(keychain, &profile.host).await;
            found = search.cli_token(read.map(|secret| Token::new(secret, "keychain")));
        }
        (found.or_else(|| is_stored.then(|| search.cli_token(auth_file(profile)))?))
            .or_else(|| search.session_token(is_default))
            .or_else(|| (is_default && is_stored).then(|| search.desktop_token())?)
            .ok_or_else(|| {
                let advice = account::sign_in_advice(profile);
                FailureKind::Auth
                    .because(search.reasons.join("; "))
                    .advise(format!("{advice}, or set {SESSION_TOKEN}"))
            })
    }

    fn cli_token(&mut self, read: Result<Token, String>) -> Option<Token> {
        let token = read.map_err(|reason| self.reasons.push(reason)).ok()?;
        self.subject = self.subject.take().or(token.claims.sub.clone());
        self.unexpired(token)
    }

    fn session_token(&mut self, is_default: bool) -> Option<Token> {
        let ambient = self.profile.host.var(SESSION_TOKEN).filter(|_| is_default);
        let cookie = self.profile.var(SESSION_TOKEN).or(ambient)?.replace("%3A%3A", "::");
        // The dashboard's cookie is `user::token`.
        let token = Token::new(cookie.rsplit("::").next()?.trim().into(), SESSION_TOKEN);
        if self.is_cli_user(&token, None) == Some(false) {
            self.reasons.push(format!("{SESSION_TOKEN} is another user's"));
            return None;
        }
        self.unexpired(token)
    }

    fn desktop_token(&mut self) -> Option<Token> {
        let (secret, email) = desktop_login(&logins::cursor::desktop_database(self.profile))?;
        let token = Token::new(secret.as_str().into(), "desktop app");
        let objection = match self.is_cli_user(&token, email.as_deref()) {
            _ if secret.starts_with("cursor-safe-storage:") => "is encrypted",
            Some(true) => return self.unexpired(token),
            Some(false) => "is another user's",
            None => "cannot be shown to be the same user's",
        };
        self.reasons.push(format!("the desktop app's login {objection}"));
        None
    }

    fn unexpired(&mut self, token: Token) -> Option<Token> {
        if token.has_expired(self.profile.host.now()) {
            self.reasons.push(format!("the token from {} has expired", token.source));
            return None;
        }
        Some(token)
    }

    /// Whether `token` belongs to whoever the CLI is signed in as, if that can be told.
    fn is_cli_user(&self, token: &Token, email: Option<&str>) -> Option<bool> {
        let cli = AuthInfo::read(self.profile);
        let cli_subject = self.subject.as_deref().or(cli.subject());
        match (token.claims.sub.as_deref(), cli_subject) {
            (Some(theirs), Some(ours)) => Some(user_in(theirs) == user_in(ours)),
            (Some(theirs), None) if Some(user_in(theirs)) == cli.user_id() => Some(true),
            _ => Some(email?.eq_ignore_ascii_case(cli.email()?)),
        }
    }
}

fn auth_file(profile: &Profile) -> Result<Token, String> {
    let [current, older] = logins::cursor::auth_files(profile);
    let file = if !current.exists() && older.exists() { older } else { current };
    let content = fs::read(&file).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => format!("there is no login in {}", file.display()),
        _ => format!("cannot read {}: {error}", file.display()),
    })?;
    let login: Value = serde_json::from_slice(&content).unwrap_or_default();
    let token = login["accessToken"].as_str().filter(|token| !token.is_empty());
    (token.map(|token| Token::new(token.into(), "auth.json")))
        .ok_or_else(|| format!("{} holds no token", file.display()))
}

/// The desktop app's token and e-mail address.
fn desktop_login(database: &Path) -> Option<(String, Option<String>)> {
    let database = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY).ok()?;
    database.busy_timeout(std::time::Duration::from_millis(200)).ok()?;
    let item = |key: &str| {
        let query = "SELECT CAST(value AS TEXT) FROM ItemTable WHERE key = ?1";
        let value: String = database.query_row(query, [key], |row| row.get(0)).ok()?;
        Some(value.trim_matches('"').to_owned()).filter(|value| !value.is_empty())
    };
    Some((item("cursorAuth/accessToken")?, item("cursorAuth/cachedEmail")))
}
