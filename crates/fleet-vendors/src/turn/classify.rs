//! What model providers' error messages and HTTP statuses mean, whichever program passes them on.

use std::{sync::LazyLock, time::Duration};

use fleet_core::{Failure, FailureKind, time::between};
use regex_lite::Regex;

use crate::Profile;

/// A limit that lifts within this time is a throttle, and a longer one is a spent window.
pub(crate) const LONGEST_THROTTLE: Duration = Duration::from_mins(5);

/// Patterns, and what they mean. The first that matches decides.
#[rustfmt::skip]
const TABLE: &[(&str, FailureKind)] = {
    use FailureKind::*;
    &[
        (r"not your usage limit|high concurrency|model_capacity_exhausted", Throttle),
        (r"insufficient (balance|credits|funds)|balance is too low|out of credits|please recharge", Billing),
        (r"billing_not_configured|payment required|spend(ing)? (cap|limit)", Billing),
        (r"ineligibletier|client is no longer supported|tos_violation|organization has (been )?disabled", Policy),
        // These come under any status, and concern one prompt or one reply.
        (r"content.(filter|policy|management policy)|usage (policy|policies|guidelines)|prohibited_content", Invalid),
        (r"(prompt|input|content|request|message) (was|has been) flagged|safety (system|settings)", Invalid),
        (r"no response was returned|empty response", Empty),
        (r"usage[ _]limit|limit exhausted|使用上限|free_tier_limit|insufficient_quota|no quota", Quota),
        (r"exhausted your|exceeded your \w+ quota|quota[ _](exceeded|exhausted|reached)", Quota),
        (r"(session|weekly|monthly|daily) (rate )?limit|weekly_rate_limited", Quota),
        (r"rate.?limit|too many requests|resource.{1,10}exhausted", Throttle),
        (r"(incorrect|invalid|missing|expired).{1,3}api.?key|api.?key (is )?(not valid|missing|invalid|expired)", Auth),
        (r"unauthenticated|unauthori[sz]ed|authentication (failed|required)|no authentication", Auth),
        (r"not (logged in|authenticated)|token (has )?(expired|been revoked)|invalid_grant", Auth),
        (r"auth method|authorization is required", Auth),
        (r"model\b.{0,120}(not found|does not exist|not (available|supported))|model_?not_?found|unknown model", Model),
        (r"context.(length|window)|(prompt|input) is too long|input token count", Invalid),
        (r"overloaded|high demand|at capacity|unavailable|server (had an )?error|bad gateway", Unavailable),
        (r"\beconn|etimedout|enotfound|fetch failed|(unable to|cannot) connect|connection (error|reset|refused|closed)", Unavailable),
        (r"^terminated$|socket hang up|unexpected eof|error sending request", Unavailable),
    ]
};

/// The failure that a provider's `message` and HTTP `status` report, if it is of a known kind.
///
/// It must not be given an agent's words or a tool's output, which can quote any of these phrases.
pub(crate) fn failure(profile: &Profile, status: Option<u16>, message: &str) -> Option<Failure> {
    let kind = by_words(message).or_else(|| by_status(status.or_else(|| status_in(message))?))?;
    if !matches!(kind, FailureKind::Quota | FailureKind::Throttle) {
        return Some(kind.because(message));
    }
    let reset = profile.reset_in(message);
    let kind = match reset.map(|reset| between(profile.host.now(), reset)) {
        Some(wait) if wait > LONGEST_THROTTLE => FailureKind::Quota,
        Some(_) => FailureKind::Throttle,
        None => kind,
    };
    Some(kind.because(message).until(reset))
}

/// Words come first, as providers put spent plans and empty balances under 400, 403 and 429 alike.
fn by_words(message: &str) -> Option<FailureKind> {
    static PATTERNS: LazyLock<Vec<(Regex, FailureKind)>> = LazyLock::new(|| {
        let compile = |pattern| Regex::new(&format!("(?i){pattern}")).expect("a valid pattern");
        TABLE.iter().map(|(pattern, kind)| (compile(pattern), *kind)).collect()
    });
    PATTERNS.iter().find(|(pattern, _)| pattern.is_match(message)).map(|(_, kind)| *kind)
}

fn by_status(status: u16) -> Option<FailureKind> {
    Some(match status {
        // A 403 may be a firewall's or a filter's answer to one prompt.
        400 | 403 | 413 | 422 => FailureKind::Invalid,
        401 => FailureKind::Auth,
        402 => FailureKind::Billing,
        404 => FailureKind::Model,
        429 => FailureKind::Throttle,
        408 | 500..600 => FailureKind::Unavailable,
        _ => return None,
    })
}

fn status_in(message: &str) -> Option<u16> {
    static STATUS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i)(?:^|error: |HTTP |status:? |"code": ?)([45]\d\d)\b"#)
            .expect("a valid pattern")
    });
    STATUS.captures(message)?[1].parse().ok()
}
