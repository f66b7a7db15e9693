//! Tells what kind of failure the CLI reported.

use fleet_core::{Failure, FailureKind, text};

use super::{account, quota, quota::Limits};
use crate::{Profile, classify};

/// The CLI's own sentences. Those of the providers behind it are in [`classify`].
const WORDING: &[(&str, FailureKind)] = &[
    ("not your usage limit", FailureKind::Throttle),
    ("No conversation found", FailureKind::Invalid),
    ("Prompt is too long", FailureKind::Invalid),
    // Another process was writing it, so the next start will do.
    ("is corrupted", FailureKind::Crash),
    ("inside another Claude Code session", FailureKind::Policy),
    ("has disabled Claude subscription access", FailureKind::Policy),
    ("organization has been disabled", FailureKind::Policy),
    ("disabled by your admin", FailureKind::Policy),
    ("Usage credits required", FailureKind::Billing),
    ("org's monthly usage limit", FailureKind::Billing),
    ("specified API usage limits", FailureKind::Billing),
    ("spend limit", FailureKind::Billing),
    ("(1008)", FailureKind::Billing),
    ("out of extra usage", FailureKind::Quota),
    ("ve hit your", FailureKind::Quota),
    ("hour limit reached", FailureKind::Quota),
    // Kimi's spent plan is a 403, which the CLI introduces as a failed login.
    ("ve reached your", FailureKind::Quota),
    ("/login", FailureKind::Auth),
    ("Failed to authenticate: OAuth", FailureKind::Auth),
    ("unknown option", FailureKind::NotInstalled),
];

/// All that the CLI said about a failure, and nothing that the agent or a tool said.
#[derive(Debug, Default)]
pub(super) struct Complaint {
    pub(super) message: String,
    pub(super) status: Option<u16>,
    /// The values of its `api_error`, `terminal_reason` and `error` fields.
    pub(super) codes: Vec<String>,
    pub(super) limits: Limits,
}

impl Complaint {
    pub(super) fn saying(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub(super) fn classify(&self, profile: &Profile) -> Failure {
        let kind = (self.by_precise_code().or_else(|| self.by_wording(profile)))
            .or_else(|| self.by_broad_code())
            .unwrap_or(FailureKind::Crash);
        let failure = kind.because(text::clip(&self.message, 2000));
        match kind {
            FailureKind::Quota => {
                let reset = self.limits.reset().filter(|_| self.limits.spent());
                // "You've hit your Opus limit" is about Opus. The advice after it may name others.
                let subject = self.message.split("limit").next().unwrap_or_default();
                let named = quota::family(subject).map(quota::family_scope);
                let stated = self.limits.scope().filter(|_| self.limits.spent());
                (failure.until(reset.or_else(|| profile.reset_in(&self.message))))
                    .only(stated.or(named).unwrap_or_default())
            }
            FailureKind::Billing => (failure.until(profile.reset_in(&self.message)))
                .advise("Add credit or raise the limit, or use another account"),
            FailureKind::Throttle => failure.until(profile.reset_in(&self.message)),
            FailureKind::Auth => failure.advise(account::how_to_sign_in(profile)),
            FailureKind::Policy => failure.advise("Ask the account's administrator"),
            FailureKind::NotInstalled => failure.advise("Update Claude Code with `claude update`"),
            _ => failure,
        }
    }

    fn by_precise_code(&self) -> Option<FailureKind> {
        let spent = self.status == Some(429) && self.limits.spent();
        spent.then_some(FailureKind::Quota).or_else(|| {
            self.codes.iter().find_map(|code| match code.as_str() {
                "usage_limit_reached" => Some(FailureKind::Quota),
                "no_credential" => Some(FailureKind::Auth),
                "connection_failed" => Some(FailureKind::Unavailable),
                "prompt_too_long" | "max_output_tokens" => Some(FailureKind::Invalid),
                "oauth_org_not_allowed" => Some(FailureKind::Policy),
                "billing_error" => Some(FailureKind::Billing),
                "model_not_found" => Some(FailureKind::Model),
                "error_max_structured_output_retries" => Some(FailureKind::Schema),
                "error_max_budget_usd" => Some(FailureKind::Budget),
                _ => None,
            })
        })
    }

    fn by_wording(&self, profile: &Profile) -> Option<FailureKind> {
        let own = WORDING.iter().find(|(phrase, _)| self.message.contains(phrase));
        own.map(|&(_, kind)| kind)
            .or_else(|| Some(classify::failure(profile, self.status, &self.message)?.kind))
    }

    /// Codes that only restate the status, which other providers use for spent plans too.
    fn by_broad_code(&self) -> Option<FailureKind> {
        self.codes.iter().find_map(|code| match code.as_str() {
            "authentication_failed" => Some(FailureKind::Auth),
            "rate_limit" => Some(FailureKind::Throttle),
            "overloaded" | "server_error" => Some(FailureKind::Unavailable),
            "invalid_request" => Some(FailureKind::Invalid),
            _ => None,
        })
    }
}
