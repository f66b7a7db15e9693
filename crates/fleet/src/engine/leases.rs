//! Slots for work that the caller runs itself.

use fleet_core::{
    Failure, Quota, Usage,
    schedule::{Action, Ending, Waiter},
    time::between,
};
use jiff::Timestamp;

use super::{Engine, Slot};
use crate::{
    Error, Result,
    ids::CallerId,
    setup::Spent,
    submit::offers::{Fit, Needs},
};

pub(crate) struct LeaseRequest {
    pub(crate) needs: Needs,
    pub(crate) priority: i32,
    pub(crate) since: Timestamp,
    /// Until when it waits for a reset.
    pub(crate) deadline: Timestamp,
}

/// How a lease's work went.
pub(crate) struct LeaseEnd {
    pub(crate) failure: Option<Failure>,
    pub(crate) usage: Option<Usage>,
    pub(crate) worked: bool,
}

impl Engine {
    pub(super) fn lease(
        &mut self,
        caller: CallerId,
        request: &LeaseRequest,
    ) -> Result<Option<Fit>> {
        let owner = self.presence.id_for_leases()?.as_owner();
        let waiter = Waiter { owner, priority: request.priority };
        let patience = between(self.now, request.deadline);
        let routed = self.route(&request.needs, request.since, |demand| {
            demand.patience = patience;
            demand.waiter = Some(waiter);
            demand.reports_quota = true;
        })?;
        let Some(routed) = routed else { return Ok(None) };
        routed.offers.check(&self.setup)?;
        match routed.decision.action {
            Action::Start(chosen) => {
                let fit = routed.offers.fits[chosen].clone();
                let slot = self.accounts.take_slot(&fit.offer, self.presence.id(), self.now);
                self.leases.insert(caller, slot);
                self.leave_lines()?;
                Ok(Some(fit))
            }
            Action::Queue => {
                for account in routed.busy_accounts() {
                    self.accounts[account].join_line(waiter, self.now);
                }
                Ok(None)
            }
            _ if routed.decision.lifts_at().is_some_and(|at| at <= request.deadline) => {
                self.leave_lines()?;
                Ok(None)
            }
            _ => Err(Error::Unavailable(routed.obstruction(&self.setup, &self.local_time()))),
        }
    }

    /// A reading also shows that the account works, so whatever waited for that can start.
    pub(super) fn report_quota(&mut self, caller: CallerId, quota: Quota) {
        let Some(Slot { account, claim }) = self.leases.get(&caller) else { return };
        self.accounts[*account].served(claim, self.now);
        self.take_reading(*account, quota);
    }

    pub(super) fn end_lease(&mut self, caller: CallerId, end: &LeaseEnd) -> Result<()> {
        let Some(Slot { account, claim }) = self.leases.remove(&caller) else {
            return self.leave_lines();
        };
        let price = self.setup.price(&self.setup.accounts[account], &claim.model);
        let ending = Ending {
            failure: end.failure.as_ref(),
            worked: end.worked,
            usage: end.usage,
            usd: Spent::new(end.usage, None, price, false).usd(),
        };
        self.accounts[account].finish(&claim, ending, self.now);
        Ok(())
    }

    /// A slot is kept empty for each place in line. Leases that still wait take theirs again.
    fn leave_lines(&mut self) -> Result<()> {
        let owner = self.presence.id_for_leases()?.as_owner();
        self.accounts.iter_mut().for_each(|account| account.leave_line(owner));
        Ok(())
    }
}
