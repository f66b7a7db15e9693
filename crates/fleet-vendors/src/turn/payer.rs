//! Stops a turn that was routed to a plan, and whose login has since become one that pays by use.

use fleet_core::{
    Billing, Failure, FailureKind, Quota,
    adapter::{Progress, Reporter, Turn},
};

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
