//! Headroom for work that the caller runs itself.

use fleet_core::{
    Failure, FailureKind, Quota, Usage,
    schedule::{Action, Claim, Ending},
    time::after,
};

use super::{Fleet, Request, route::route};
use crate::{Error, Result, dispatch::obstruction, price::Spent};

/// A slot on an account, and a job's share of its quota, until the caller says what happened.
///
/// Dropping it frees the slot and counts the work as one job of unknown result.
pub struct Lease {
    fleet: Fleet,
    account: usize,
    model: Option<String>,
    claim: Option<Claim>,
}

impl Fleet {
    /// Picks an account as for `request`, whose prompt is not used, and reserves room there.
    ///
    /// It waits for a slot, and for a reset as long as the request says. If no account has room by
    /// then, the error is [`Error::Unavailable`].
    pub async fn lease(&self, request: impl Into<Request>) -> Result<Lease> {
        let (request, setup) = (request.into(), self.setup());
        let wait = request.wait.or(setup.wait).unwrap_or_default();
        let (needs, since) = (self.needs_of(request)?, setup.host.now());
        let deadline = after(since, wait);
        let fleet = self.clone();
        self.until(move |dispatcher| {
            let board = &mut dispatcher.board;
            let Some(routed) = route(board, &needs, since, deadline)? else { return Ok(None) };
            routed.offers.check(&board.setup)?;
            match routed.decision.action {
                Action::Start(index) => {
                    let fit = &routed.offers.fits[index];
                    let claim = Some(board.claim(&fit.offer));
                    Ok(Some(Lease {
                        fleet: fleet.clone(),
                        account: fit.offer.account,
                        model: fit.model.clone(),
                        claim,
                    }))
                }
                Action::Queue => Ok(None),
                _ if routed.decision.lifts_at().is_some_and(|at| at <= deadline) => Ok(None),
                _ => Err(Error::Unavailable(obstruction(
                    board,
                    &routed.offers.fits,
                    &routed.decision,
                ))),
            }
        })
        .await
    }
}

impl Lease {
    /// The name of the account to use.
    pub fn account(&self) -> &str {
        &self.fleet.setup().accounts[self.account].name
    }

    /// The id of the model to use, if the request or the account names one.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// Passes on a quota reading that the work produced. That also shows that the account works, so
    /// work that waited for this to go first can start.
    pub async fn report(&self, quota: Quota) -> Result<()> {
        let (index, claim) = (self.account, self.claim.clone());
        self.fleet
            .mailbox()
            .call(move |dispatcher| {
                let (account, now) = (&mut dispatcher.board.accounts[index], dispatcher.board.now);
                account.read(quota, now);
                claim.inspect(|claim| account.served(claim, now));
                dispatcher.stop_overruns(index);
                Ok(())
            })
            .await
    }

    /// Frees the slot after work that went well.
    pub async fn succeeded(mut self, usage: Option<Usage>) -> Result<()> {
        self.end(None, usage, true).await
    }

    /// Frees the slot after work that failed. A limit or a bad login holds the account for all jobs.
    pub async fn failed(mut self, failure: Failure) -> Result<()> {
        self.end(Some(failure), None, false).await
    }

    fn end(
        &mut self,
        failure: Option<Failure>,
        usage: Option<Usage>,
        worked: bool,
    ) -> impl Future<Output = Result<()>> + use<> {
        let (index, claim) = (self.account, self.claim.take());
        self.fleet.mailbox().call(move |dispatcher| {
            let (board, Some(claim)) = (&mut dispatcher.board, claim) else { return Ok(()) };
            let price = board.setup.price(&board.setup.accounts[index], &claim.model);
            let usd = Spent::new(usage, None, price, false).usd();
            let ending = Ending { failure: failure.as_ref(), worked, usage, usd };
            board.accounts[index].finish(&claim, ending, board.now);
            Ok(())
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.claim.is_some() {
            drop(self.end(Some(FailureKind::Stopped.because("the lease was dropped")), None, true));
        }
    }
}
