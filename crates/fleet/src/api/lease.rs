//! Headroom for work that the caller runs itself.

use fleet_core::{
    Failure, FailureKind, Quota, Usage,
    schedule::{Action, Claim, Ending, Waiter},
    time::after,
};

use super::{
    Fleet, Request,
    route::{Routed, route},
};
use crate::{
    Error, Result,
    dispatch::{busy_accounts, obstruction},
    offers::{Fit, Needs},
    price::Spent,
};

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
    /// It takes turns with queued jobs for a slot, and waits for a reset as long as the request
    /// says. If no account has room by then, the error is [`Error::Unavailable`].
    pub async fn lease(&self, request: impl Into<Request>) -> Result<Lease> {
        let (Request { job, granted, projects, wait, .. }, setup) = (request.into(), self.setup());
        let mut spec = self.resolve_within(job.options, granted)?;
        for project in &projects {
            crate::spec::consent::restrict(setup, &mut spec, project)?;
        }
        let (needs, since) = (Needs::of(setup, &spec, None), setup.host.now());
        let deadline = after(since, wait.or(setup.wait).unwrap_or_default());
        let priority = spec.options.priority.unwrap_or_default();
        let (fleet, mut place) = (self.clone(), None);
        self.until(move |dispatcher| {
            let board = &mut dispatcher.board;
            let waiter = Waiter { owner: board.lease_waiter()?, priority };
            let routed = route(board, &needs, since, deadline, Some(waiter))?;
            let Some(Routed { offers, decision, .. }) = routed else { return Ok(None) };
            offers.check(&board.setup)?;
            match decision.action {
                Action::Start(index) => {
                    let Fit { offer, model, .. } = &offers.fits[index];
                    let (account, claim) = (offer.account, Some(board.claim(offer)));
                    board.accounts[account].leave_line(waiter.owner);
                    Ok(Some(Lease { fleet: fleet.clone(), account, model: model.clone(), claim }))
                }
                Action::Queue => {
                    for account in busy_accounts(&offers.fits, &decision) {
                        board.accounts[account].join_line(waiter, board.now);
                    }
                    place.get_or_insert_with(|| Place(fleet.clone(), waiter.owner));
                    Ok(None)
                }
                _ if decision.lifts_at().is_some_and(|at| at <= deadline) => {
                    place = None;
                    Ok(None)
                }
                _ => Err(Error::Unavailable(obstruction(board, &offers.fits, &decision))),
            }
        })
        .await
    }
}

/// A waiter's places in line. A slot is kept empty for each, until this is dropped.
struct Place(Fleet, u64);

impl Drop for Place {
    fn drop(&mut self) {
        let owner = self.1;
        self.0.mailbox().post(move |dispatcher| {
            dispatcher.board.accounts.iter_mut().for_each(|account| account.leave_line(owner));
            Ok(())
        });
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
