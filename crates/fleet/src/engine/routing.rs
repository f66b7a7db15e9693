//! Puts a job's needs to the scheduler, and its answer into words.

use fleet_core::{
    Failure, FailureKind,
    schedule::{self, Decision, Demand, Obstacle},
    text,
    time::moment,
};
use jiff::{Timestamp, ZonedDateTime};

use super::{Engine, Probe, Routed, Routing};
use crate::{Result, setup::Setup, submit::offers::Needs};

impl Engine {
    pub(super) fn route_each(
        &mut self,
        needs: &[Needs],
        since: Timestamp,
    ) -> Result<Option<Routing>> {
        let mut routes = Vec::new();
        for needs in needs {
            routes.push(self.route(needs, since, |_| {})?);
        }
        let routes: Option<Vec<Routed>> = routes.into_iter().collect();
        Ok(routes.map(|routes| Routing { routes, view: self.view() }))
    }

    /// Routes a job that was asked for `since` then; `None` while a catalog is on its way.
    pub(super) fn route(
        &mut self,
        needs: &Needs,
        since: Timestamp,
        adjust: impl FnOnce(&mut Demand),
    ) -> Result<Option<Routed>> {
        for account in needs.able(&self.setup) {
            let due = self.probe(account, Probe::WhenDue);
            self.alarm.set(due);
        }
        let Some(offers) = self.offers(needs)? else { return Ok(None) };
        let mut demand = needs.demand(&offers.fits, since);
        adjust(&mut demand);
        let decision = self.decide(&mut demand);
        Ok(Some(Routed { offers, demand, decision }))
    }

    /// Decides for a job of this process, and asks for the readings that it is to wait for.
    pub(super) fn decide(&mut self, demand: &mut Demand) -> Decision {
        if self.locks.is_nested() {
            let ancestors = self.company().filter(|&holder| self.locks.is_ancestor(holder));
            demand.inside = ancestors.map(|holder| holder.as_owner()).collect();
        }
        let decision = schedule::decide(&self.accounts, demand, self.now);
        for (offer, verdict) in demand.offers.iter().zip(&decision.verdicts) {
            if matches!(verdict, Err(Obstacle::Unread { asked_at: None })) {
                self.probe(offer.account, Probe::ForJob);
            }
        }
        decision
    }
}

impl Routed {
    /// The accounts on which the job lacks only a slot.
    pub(super) fn busy_accounts(&self) -> impl Iterator<Item = usize> {
        let judged = self.demand.offers.iter().zip(&self.decision.verdicts);
        let busy = judged.filter(|(_, verdict)| matches!(verdict, Err(Obstacle::Busy { .. })));
        busy.map(|(offer, _)| offer.account)
    }

    /// The verdict on the offer at `index`, in words.
    pub(crate) fn verdict(&self, index: usize, now: &ZonedDateTime) -> String {
        match &self.decision.verdicts[index] {
            Ok(merit) => merit.describe(),
            Err(obstacle) => obstacle.describe(now),
        }
    }

    /// Why the job went to the offer at `chosen`: every account's verdict, with that one first.
    /// Only an obstacle needs the local time, which takes a short run a millisecond to find.
    pub(super) fn reason(
        &self,
        chosen: usize,
        setup: &Setup,
        now: impl Fn() -> ZonedDateTime,
    ) -> String {
        let mut verdicts = self.name_each(setup, |index| match &self.decision.verdicts[index] {
            Ok(merit) => merit.describe(),
            Err(obstacle) => obstacle.describe(&now()),
        });
        verdicts[..=chosen].rotate_right(1);
        text::clip(&verdicts.join("; "), 600)
    }

    /// The failure of a job that the scheduler parks or refuses.
    pub(crate) fn obstruction(&self, setup: &Setup, now: &ZonedDateTime) -> Failure {
        if let Err(error) = self.offers.check(setup) {
            return FailureKind::Invalid.because(error.to_string());
        }
        let verdicts = self.named_verdicts(setup, now).join("; ");
        let lifts_at = self.decision.lifts_at();
        let message = match lifts_at {
            Some(at) if self.offers.fits.len() > 1 => {
                format!("no account has room until {} ({verdicts})", moment(at, now))
            }
            _ => verdicts,
        };
        let mut failure = self.decision.blocker().unwrap_or(FailureKind::Quota).because(message);
        failure.awaits_reading = self.decision.awaits_reading();
        failure.until(lifts_at)
    }

    /// The failure of work that the scheduler queues, and that cannot wait.
    pub(super) fn delay(&self, setup: &Setup, now: &ZonedDateTime) -> Failure {
        // The review may be for another account's reset, and a slot is likely to come far sooner.
        let retry_at = match self.busy_accounts().next() {
            Some(_) => None,
            None => self.decision.review_at,
        };
        FailureKind::Throttle.because(self.named_verdicts(setup, now).join("; ")).until(retry_at)
    }

    fn named_verdicts(&self, setup: &Setup, now: &ZonedDateTime) -> Vec<String> {
        self.name_each(setup, |index| self.verdict(index, now))
    }

    fn name_each(&self, setup: &Setup, verdict: impl Fn(usize) -> String) -> Vec<String> {
        let names = self.demand.offers.iter().map(|offer| &setup.accounts[offer.account].name);
        names.enumerate().map(|(index, name)| format!("{name}: {}", verdict(index))).collect()
    }
}
