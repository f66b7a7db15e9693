//! Whom the CLI is signed in as, and under which team, as its config records it.

use std::fs;

use serde_json::Value;

use super::{account, rules::CONFIG_FILE};
use crate::Profile;

/// The `authInfo` of the user's config, which is carried into the config of every job.
#[derive(Default)]
pub(super) struct AuthInfo(Value);

impl AuthInfo {
    /// It is empty if the config cannot be read.
    pub(super) fn read(profile: &Profile) -> Self {
        let content = fs::read(account::user_config_dir(profile).join(CONFIG_FILE));
        let config: Value =
            serde_json::from_slice(&content.unwrap_or_default()).unwrap_or_default();
        Self(config["authInfo"].clone())
    }

    /// The `sub` of the login's token.
    pub(super) fn subject(&self) -> Option<&str> {
        self.0["authId"].as_str()
    }

    pub(super) fn user_id(&self) -> Option<&str> {
        self.0["userId"].as_str()
    }

    pub(super) fn email(&self) -> Option<&str> {
        self.0["email"].as_str()
    }

    /// The team that the user has switched the CLI to.
    pub(super) fn active_team(&self) -> Option<i64> {
        self.0["activeTeamId"].as_i64().filter(|id| *id > 0)
    }

    /// Whether the login works under a team: the active one, or with no choice made, its own.
    pub(super) fn is_in_a_team(&self) -> bool {
        let team = self.0["activeTeamId"].as_i64().or(self.0["teamId"].as_i64());
        team.is_some_and(|id| id > 0)
    }
}

/// The user in a token's subject, which is `provider|user`.
pub(super) fn user_in(subject: &str) -> &str {
    subject.rsplit_once('|').map_or(subject, |(_, user)| user)
}
