//! Slots for work that the caller runs itself.

use fleet_core::{
    FailureKind, Quota,
    schedule::{Action, Ending, Waiter},
    time::between,
};

use super::{Engine, LeaseAnswer, LeaseEnd, LeaseRequest, Slot, telemetry};
use crate::{Error, Result, ids::CallerId, setup::Spent, store::AttemptDetail};

impl Engine {
    pub(super) fn lease(
        &mut self,
        caller: CallerId,
        request: &LeaseRequest,
    ) -> Result<LeaseAnswer> {
        let LeaseRequest { needs, priority, since, deadline } = request;
        let owner = self.presence.id_for_leases()?.as_owner();
        let waiter = Waiter { owner, priority: *priority };
        let patience = between(self.now, deadline.unwrap_or(self.now));
        let routed = self.route(needs, *since, |demand| {
            demand.patience = patience;
            demand.waiter = Some(waiter);
        })?;
        let Some(routed) = routed else {
            let unread = FailureKind::Throttle.because("the accounts' models are being read");
            return deadline.map(|_| LeaseAnswer::Queued).ok_or(Error::Unavailable(unread));
        };
        routed.offers.check(&self.setup)?;
        match routed.decision.action {
            Action::Start(chosen) => {
                let fit = routed.offers.fits[chosen].clone();
                let slot = self.accounts.take_slot(&fit.offer, self.presence.id(), self.now);
                self.leases.insert(caller, slot);
                self.leave_lines()?;
                Ok(LeaseAnswer::Granted(fit))
            }
            Action::Queue if deadline.is_some() => {
                for account in routed.busy_accounts() {
                    self.accounts[account].join_line(waiter, self.now);
                }
                Ok(LeaseAnswer::Queued)
            }
            Action::Queue => Err(Error::Unavailable(routed.delay(&self.setup, &self.local_time()))),
            Action::Park(_) | Action::Refuse => {
                let cause = routed.obstruction(&self.setup, &self.local_time());
                match (routed.decision.lifts_at(), *deadline) {
                    (Some(lifts_at), Some(deadline)) if lifts_at <= deadline => {
                        self.leave_lines()?;
                        Ok(LeaseAnswer::Parked(cause))
                    }
                    _ => Err(Error::Unavailable(cause)),
                }
            }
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
        let known = &mut self.accounts[account];
        let account = &self.setup.accounts[account];
        let price = self.setup.price(account, &claim.model);
        let spent = Spent::new(end.usage, None, price, known.is_billed(&claim.model, self.now));
        let failure = end.failure.as_ref();
        let ending = Ending { failure, worked: end.worked, usage: end.usage, usd: spent.usd() };
        known.finish(&claim, ending, self.now);

        let took = between(claim.since, self.now);
        telemetry::attempted(account, took, end.usage);
        let detail = AttemptDetail {
            account: account.name.clone(),
            model: Some(claim.model).filter(|model| !model.is_empty()),
            reason: "a lease".to_owned(),
            started_at: claim.since,
            duration_ms: took.as_millis() as u64,
            error: failure.map(|failure| failure.kind),
        };
        self.store.insert_lease(&detail, spent, self.now)
    }

    /// A slot is kept empty for each place in line. Leases that still wait take theirs again.
    pub(super) fn leave_lines(&mut self) -> Result<()> {
        let owner = self.presence.id_for_leases()?.as_owner();
        self.accounts.iter_mut().for_each(|account| account.leave_line(owner));
        Ok(())
    }
}
