//! Tells what kind of failure the CLI reported.

use fleet_core::{Failure, FailureKind, Window, text};
use serde::Deserialize;
use serde_json::Value;

use super::{account, quota};
use crate::{Profile, transport::rpc::CallError, turn::classify};

/// Sentences that the code `usageLimitExceeded` covers, though no reset will mend them.
const UNPAID: [&str; 4] =
    ["out of credits", "spend cap", "billing details", "To use Codex with your"];

/// The CLI's own sentences. Those of the provider behind it are in [`classify`].
const WORDING: &[(&str, FailureKind)] = &[
    ("could not be refreshed", FailureKind::Auth),
    ("authentication required", FailureKind::Auth),
    ("ve hit your usage limit", FailureKind::Quota),
    ("required MCP server", FailureKind::Invalid),
    ("no rollout found", FailureKind::Invalid),
    ("missing source rollout", FailureKind::Invalid),
    ("invalid session id", FailureKind::Invalid),
    // The reply met the output limit or a filter. Codex may call that a lost stream.
    ("Incomplete response returned", FailureKind::Invalid),
    ("Invalid prompt", FailureKind::Invalid),
    // The machine does not let the sandbox start, as in many containers.
    ("create new namespace", FailureKind::Policy),
    ("create a new namespace", FailureKind::Policy),
    ("Creating new namespace failed", FailureKind::Policy),
    ("setting up uid map", FailureKind::Policy),
    ("stream disconnected", FailureKind::Unavailable),
    ("waiting for network", FailureKind::Unavailable),
];

pub(super) const SANDBOX_ADVICE: &str =
    "Allow user namespaces, which it needs on Linux, or give the job `full` access";

/// An error of a turn, which holds nothing that the agent or a tool said.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Complaint {
    pub(super) message: String,
    additional_details: Option<String>,
    /// A word, or an object whose one key is the word.
    #[serde(default)]
    codex_error_info: Value,
    /// The spent window, if the turn was told of one.
    #[serde(skip)]
    pub(super) window: Option<Window>,
    /// Whether the model had produced nothing in the turn.
    #[serde(skip)]
    pub(super) before_any_work: bool,
    /// The kind, where it is fleet that found the fault.
    #[serde(skip)]
    known_kind: Option<FailureKind>,
}

impl Complaint {
    pub(super) fn saying(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub(super) fn of_kind(kind: FailureKind, message: String) -> Self {
        Self { message, known_kind: Some(kind), ..Self::default() }
    }

    pub(super) fn status(&self) -> Option<u16> {
        let detail = self.codex_error_info.as_object()?.values().next()?;
        detail["httpStatusCode"].as_u64()?.try_into().ok()
    }

    pub(super) fn classify(&self, profile: &Profile) -> Failure {
        let message = match &self.additional_details {
            Some(details) => format!("{}: {details}", self.message),
            None => self.message.clone(),
        };
        if let Some(kind) = self.known_kind {
            return kind.because(message);
        }
        let unpaid = UNPAID.iter().any(|phrase| message.contains(phrase));
        let own =
            WORDING.iter().find(|(phrase, _)| message.contains(phrase)).map(|&(_, kind)| kind);
        let kind = (unpaid.then_some(FailureKind::Billing).or_else(|| self.by_code()).or(own))
            .or_else(|| Some(classify::failure(profile, self.status(), &message)?.kind))
            .unwrap_or_else(|| self.kind_of_unfamiliar());
        let failure = kind.because(text::clip(&message, 2000));
        match kind {
            FailureKind::Quota => {
                let named = message
                    .split_once("usage limit for ")
                    .and_then(|(_, rest)| rest.split_once(". "));
                let scope = named.map(|(model, _)| quota::model_scope(model));
                let reset = self.window.as_ref().and_then(|window| window.resets_at);
                failure
                    .until(reset.or_else(|| profile.reset_in(&message)))
                    .only(scope.unwrap_or_default())
            }
            FailureKind::Throttle => failure.until(profile.reset_in(&message)),
            FailureKind::Policy if own == Some(kind) => failure.advise(SANDBOX_ADVICE),
            FailureKind::Auth => failure.advise(account::how_to_sign_in(profile)),
            FailureKind::Billing => {
                failure.advise("Add credit or raise the limit, or use another account")
            }
            _ => failure,
        }
    }

    fn kind_of_unfamiliar(&self) -> FailureKind {
        // Codex passes on the body of a 400 as it is, with no status and no code of its own.
        let is_refusal = self.before_any_work || self.message.starts_with('{');
        match &self.codex_error_info {
            // The codes that are objects are all about the connection.
            Value::Object(_) => FailureKind::Unavailable,
            code if code == "badRequest" || code == "other" && is_refusal => FailureKind::Invalid,
            _ => FailureKind::Crash,
        }
    }

    fn by_code(&self) -> Option<FailureKind> {
        Some(match self.codex_error_info.as_str()? {
            "usageLimitExceeded" => FailureKind::Quota,
            "rateLimitExceeded" => FailureKind::Throttle,
            "unauthorized" => FailureKind::Auth,
            "modelNotFound" => FailureKind::Model,
            "sessionBudgetExceeded" => FailureKind::Budget,
            "tooManyDenials" => FailureKind::Blocked,
            "serverOverloaded"
            | "internalServerError"
            | "flexUnavailable"
            | "policyCapacityUnavailable" => FailureKind::Unavailable,
            code if code.ends_with("SpendLimitExceeded") => FailureKind::Billing,
            // A refusal of this job's content is no reason to hold the account.
            "contextWindowExceeded"
            | "cyberPolicy"
            | "bioPolicy"
            | "misalignmentPolicyViolation"
            | "inferenceHookDenied" => FailureKind::Invalid,
            _ => return None,
        })
    }
}

/// The failure for a call that has no result.
pub(super) fn of_call(profile: &Profile, error: CallError) -> Failure {
    match error {
        CallError::Closed(failure) => failure,
        CallError::Remote(error) => {
            // These words name the call, and would pass for its cause.
            let cause = error.message.trim_start_matches("failed to fetch codex rate limits: ");
            Complaint::saying(cause).classify(profile)
        }
    }
}
