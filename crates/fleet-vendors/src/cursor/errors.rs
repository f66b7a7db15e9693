//! What Cursor's error messages mean.

use fleet_core::{Failure, FailureKind, Hint, Scope, text};

use super::{account::sign_in_advice, models};
use crate::Profile;

const LONGEST_MESSAGE: usize = 500;
const UPDATE: &str = "Run `cursor-agent update`";
const ASK_ADMIN: &str = "Ask the team's administrator, or use another account";
pub(super) const LATER: &str = "Try again shortly";
pub(super) const WAIT_FOR_RESET: &str = "Wait for the reset, or use another account or model";
const CHECK_NETWORK: &str = "Check the network, and any HTTPS_PROXY in the account's `env`";
pub(super) const UNTRUSTED: &str = "workspace trust required";
pub(super) const TRUST_ADVICE: &str =
    "Run `cursor-agent` in that folder once and trust it, or take `trust = false` off the account";

/// Phrases in lower case, what they mean, and the next step. The first row that matches decides.
///
/// Messages quote paths, so no phrase is a word that a folder might be named.
/// An `Auth` row with no advice gets the account's own way of signing in, and a `Model` row a hint.
/// What concerns one job, its folder or its access is `Invalid`, which holds no account.
#[rustfmt::skip]
const TABLE: &[(&[&str], FailureKind, &str)] = {
    use FailureKind::*;
    &[
        (&["cannot use this model"], Model, ""),
        (&["not included in your"], Model, "Choose one of Cursor's own models, or buy credits"),
        (&["named models unavailable"], Model, "Use the model `auto`, or upgrade the plan"),
        (&["keychain is locked"], Auth, "Run `security unlock-keychain`, or give the account an API key"),
        (&["authentication required", "api key is invalid", "[unauthenticated]", "please sign in",
           "not logged in", "authentication error"], Auth, ""),
        (&["rate limit", "too many requests", "high demand"], Throttle, LATER),
        (&["usage limit", "requests limit", "spend limit", "out of usage",
           "upgrade your plan to continue"], Quota, WAIT_FOR_RESET),
        (&["unpaid invoice", "payment required", "payment failed", "payment method"], Billing, "Settle it in the Cursor dashboard"),
        (&[UNTRUSTED], Invalid, TRUST_ADVICE),
        (&["disabled the 'run everything'"], Invalid,
            "Use `read` or `edit` access on this account, or ask the team's administrator"),
        (&["administrator has disabled"], Policy, ASK_ADMIN),
        (&["check your settings to continue"], Invalid, "See the account's settings in the Cursor dashboard"),
        (&["request blocked"], Invalid, "Reword the job, or use another model"),
        (&["sandbox mode is enabled but not available"], Policy, "Run `cursor-agent sandbox disable`"),
        (&["invalid project config"], Invalid, "Mend or remove that file"),
        (&["no prompt provided"], Invalid, "Give the job a prompt"),
        (&["is already in use"], Invalid, "Resume that conversation, or start a new job"),
        (&["[invalid_argument]"], Invalid, "Cursor refuses the request as it is; change the job"),
        (&["error: unknown option", "error: unknown command", "is outdated", "update required"],
            NotInstalled, UPDATE),
        (&["[resource_exhausted]"], Throttle, LATER),
        (&["failed to reach the cursor api"], Unavailable, CHECK_NETWORK),
        // The class alone does not tell a spent plan from a passing limit.
        (&["actionrequirederror:"], Unavailable, "If it persists, see the Cursor dashboard"),
        (&["nonretriableerror:"], Crash, "If it persists, run `cursor-agent update`"),
        (&["retriableerror:", "[unavailable]", "[internal]", "[deadline_exceeded]"],
            Unavailable, LATER),
        (&["connection lost"], Unavailable, CHECK_NETWORK),
    ]
};

/// The failure that Cursor's own error text describes, for a run of `model`.
///
/// It must not be given an agent's words or a tool's output, which can quote any of these phrases.
pub(crate) fn classify(profile: &Profile, said: &str, model: &str) -> Option<Failure> {
    let lower = said.to_ascii_lowercase();
    let (at, kind, advice) = TABLE.iter().find_map(|(phrases, kind, advice)| {
        Some((phrases.iter().filter_map(|phrase| lower.find(phrase)).min()?, *kind, *advice))
    })?;
    let message = &said[said[..at].rfind('\n').map_or(0, |end| end + 1)..];
    let failure = kind.because(quote(message));
    Some(match kind {
        FailureKind::Auth if advice.is_empty() => failure.advise(sign_in_advice(profile)),
        FailureKind::Quota => {
            // A cycle ends at an unstated hour, so on its last day the date alone is already past.
            let reset = profile.reset_in(message).filter(|reset| *reset > profile.host.now());
            failure.until(reset).only(limited_models(&lower, model)).advise(advice)
        }
        FailureKind::Model => {
            let scope = if model.is_empty() { Scope::default() } else { Scope::only([model]) };
            let failure = failure.only(scope);
            if advice.is_empty() {
                failure.hinting(Hint::ListModels)
            } else {
                failure.advise(advice)
            }
        }
        _ => failure.advise(advice),
    })
}

/// Whether a line opens as Cursor's errors do. Some builds print them on stdout and exit with 0.
pub(super) fn is_error_line(line: &str) -> bool {
    let classes = ["Error", "ActionRequiredError", "RetriableError", "NonRetriableError", "S", "T"];
    line.starts_with('✗')
        || line.starts_with("Cannot use this model:")
        || line.split_once(": ").is_some_and(|(class, _)| classes.contains(&class))
}

/// A note for the caller, if Cursor's own text says that something other than access stopped a tool.
pub(crate) fn obstruction(said: &str) -> Option<String> {
    if let Some(at) = said.find("Hook blocked with message") {
        return Some(format!(
            "a hook blocked a tool ({}); Cursor also runs the hooks in the project's .claude folder",
            quote(&said[at..])
        ));
    }
    let by_team = ["Falling back to allowlist mode", "Blocked by team policy"];
    by_team.iter().any(|phrase| said.contains(phrase)).then(|| {
        "the team's policy forbids running every command, so Cursor refuses some tools".to_owned()
    })
}

/// The models that a usage limit bars. One that suggests another model concerns a single pool.
fn limited_models(lower: &str, model: &str) -> Scope {
    let signs = ["switch to a", "api model usage", "usage limit for"];
    if !signs.iter().any(|sign| lower.contains(sign)) {
        Scope::default()
    } else if models::other_pool().contains(model) {
        models::other_pool()
    } else if lower.contains("api model usage") && Scope::only(models::ROUTED).contains(model) {
        Scope::except(models::OWN)
    } else {
        models::own_pool()
    }
}

/// Cursor's message on one line, without the list of every model or its generic last words.
fn quote(message: &str) -> String {
    let endings = [" Available models:", "Error: command failed unexpectedly", "To proceed, you"];
    let end = endings.iter().filter_map(|ending| message.find(ending)).min();
    let words: Vec<&str> = message[..end.unwrap_or(message.len())].split_whitespace().collect();
    text::clip(words.join(" ").trim_start_matches(['⚠', '✗', ' ']), LONGEST_MESSAGE)
}
