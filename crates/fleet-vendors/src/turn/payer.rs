//! Keeps a job from paying by use where it was taken for granted that a plan pays.

use fleet_core::{
    Billing, Failure, FailureKind, Quota,
    adapter::{Progress, Reporter, Turn},
};

use crate::Profile;

/// Lets `turn` be billed through `source`, such as a key, unless it was sent here for a plan.
pub(crate) async fn allow_metered(
    turn: &Turn,
    source: &str,
    reporter: &Reporter,
) -> Result<(), Failure> {
    if turn.billing != Some(Billing::Plan) {
        return Ok(());
    }
    let reading = Quota { billing: Some(Billing::Metered), ..Quota::default() };
    reporter.report(Progress::Quota(Box::new(reading))).await;
    if turn.overage {
        return Ok(());
    }
    Err(FailureKind::Billing
        .because(format!("the account was on a plan, and would now bill through {source}"))
        .advise("Sign in to the plan again, or try again to use it as a metered account")
        .unless_overage())
}

/// Who pays for a program that fleet knows nothing of. A key is taken to cost money.
pub(crate) fn of_any_program(profile: &Profile) -> Option<Billing> {
    profile.settings.api_key_env.is_some().then_some(Billing::Metered)
}
