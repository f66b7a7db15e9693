//! Tells what kind of failure the CLI reported.

use fleet_core::{Failure, FailureKind, Scope, text};

use super::{account, quota, quota::Limits};
use crate::{Profile, turn::classify};

/// Said of a model, such as one with a long context, that the plan does not include.
const NEEDS_CREDITS: &str = "Usage credits required";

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
    ("service is disabled for your org", FailureKind::Policy),
    (NEEDS_CREDITS, FailureKind::Billing),
    ("requires usage credits", FailureKind::Billing),
    ("re out of usage credits", FailureKind::Billing),
    ("org is out of usage", FailureKind::Billing),
    ("seat type doesn", FailureKind::Billing),
    ("usage limit is set to $0", FailureKind::Billing),
    ("org's monthly usage limit", FailureKind::Billing),
    ("specified API usage limits", FailureKind::Billing),
    ("spend limit", FailureKind::Billing),
    ("(1008)", FailureKind::Billing),
    ("out of extra usage", FailureKind::Quota),
    ("ve hit your", FailureKind::Quota),
    ("hour limit reached", FailureKind::Quota),
    // Kimi's spent plan, which is a 403.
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
    /// The values of its `api_error`, `terminal_reason`, `stop_reason` and `error` fields.
    pub(super) codes: Vec<String>,
    pub(super) limits: Limits,
    /// The names of the turn's model.
    pub(super) model: Scope,
    /// The kind, where it is fleet that found the fault.
    pub(super) known_kind: Option<FailureKind>,
}

impl Complaint {
    pub(super) fn saying(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub(super) fn of_kind(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { known_kind: Some(kind), ..Self::saying(message) }
    }

    pub(super) fn classify(&self, profile: &Profile) -> Failure {
        let kind = self.known_kind.unwrap_or_else(|| self.kind(profile));
        let failure = kind.because(text::clip(&self.message, 2000));
        match kind {
            FailureKind::Quota => {
                let reset = self.limits.spent_until().or_else(|| profile.reset_in(&self.message));
                failure.until(reset).only(self.scope())
            }
            FailureKind::Billing => failure
                .until(profile.reset_in(&self.message))
                .only(self.scope())
                .advise("Add credit or raise the limit, or use another account"),
            FailureKind::Throttle => failure.until(profile.reset_in(&self.message)),
            FailureKind::Auth => failure.advise(account::how_to_sign_in(profile)),
            FailureKind::Policy => failure.advise("Ask the account's administrator"),
            FailureKind::NotInstalled => failure.advise("Update Claude Code with `claude update`"),
            _ => failure,
        }
    }

    fn kind(&self, profile: &Profile) -> FailureKind {
        let refused_by_limit = self.status == Some(429) && self.limits.spent_until().is_some();
        if refused_by_limit && self.limits.spent_window().is_some() {
            return FailureKind::Quota;
        }
        let worded = self.by_own_wording();
        // These come with the code and the reset of a usage limit, though only a person mends them.
        if let Some(kind @ (FailureKind::Billing | FailureKind::Policy)) = worded {
            return kind;
        }
        if refused_by_limit {
            return FailureKind::Quota;
        }
        self.by_precise_code()
            .or(worded)
            .or_else(|| Some(classify::failure(profile, self.status, &self.message)?.kind))
            .or_else(|| self.by_broad_code())
            .unwrap_or(FailureKind::Crash)
    }

    /// The models that a limit, or a want of credit, concerns.
    fn scope(&self) -> Scope {
        if let Some(window) = self.limits.spent_window() {
            return window.scope;
        }
        if self.limits.lacks_credits() || self.message.contains(NEEDS_CREDITS) {
            return self.model.clone();
        }
        // "You've hit your Opus limit" is about Opus. The advice after it may name others.
        let subject = self.message.split("limit").next().unwrap_or_default();
        quota::family(subject).map(quota::family_scope).unwrap_or_default()
    }

    fn by_precise_code(&self) -> Option<FailureKind> {
        self.codes.iter().find_map(|code| match code.as_str() {
            "usage_limit_reached" => Some(FailureKind::Quota),
            "no_credential" | "cloud_credential_error" => Some(FailureKind::Auth),
            "connection_failed" => Some(FailureKind::Unavailable),
            "prompt_too_long" | "max_output_tokens" | "refusal" => Some(FailureKind::Invalid),
            "oauth_org_not_allowed" | "account_on_hold" | "verification_required" => {
                Some(FailureKind::Policy)
            }
            "billing_error" | "model_requires_usage_credits" => Some(FailureKind::Billing),
            "model_not_found" => Some(FailureKind::Model),
            "error_max_structured_output_retries" => Some(FailureKind::Schema),
            "error_max_budget_usd" => Some(FailureKind::Budget),
            _ => None,
        })
    }

    fn by_own_wording(&self) -> Option<FailureKind> {
        // The CLI introduces any 403 as a failed login, so only the service's words count.
        let said =
            self.message.split_once("API Error: 403").map_or(&*self.message, |(_, said)| said);
        let (_, kind) = WORDING.iter().find(|(phrase, _)| said.contains(phrase))?;
        Some(*kind)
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
