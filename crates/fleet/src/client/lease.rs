//! Headroom for work that the caller runs itself.

use std::sync::Arc;

use fleet_core::{Failure, FailureKind, Quota, Usage, time::after};

use super::{Fleet, Request};
use crate::{
    Result,
    engine::{Command, LeaseEnd, LeaseRequest},
    ids::CallerId,
    submit::offers::{Fit, Needs},
};

/// A slot on an account, and a job's share of its quota, until the caller says what happened.
///
/// Dropping it frees the slot and counts the work as one job of unknown result.
pub struct Lease {
    hold: Hold,
    fit: Fit,
}

/// A slot, or a place in line for one, which is given up when this is dropped.
struct Hold {
    fleet: Fleet,
    /// Present until it has been given up.
    caller: Option<CallerId>,
}

impl Fleet {
    /// Picks an account as for `request`, whose prompt is not used, and reserves room there.
    ///
    /// It takes turns with queued jobs for a slot, and waits for a reset as long as the request
    /// says. If no account has room by then, the error is [`Error::Unavailable`](crate::Error::Unavailable).
    pub async fn lease(&self, request: impl Into<Request>) -> Result<Lease> {
        let (request, setup) = (request.into(), self.setup());
        let (since, wait) = (setup.host.now(), request.wait.or(setup.wait).unwrap_or_default());
        let spec = self.spec_of(request)?;
        let request = Arc::new(LeaseRequest {
            needs: Needs::of(setup, &spec, None),
            priority: spec.options.priority.unwrap_or_default(),
            since,
            deadline: after(since, wait),
        });
        let caller = CallerId::unused();
        let hold = Hold { fleet: self.clone(), caller: Some(caller) };
        let fit =
            self.poll(|reply| Command::Lease { caller, request: request.clone(), reply }).await?;
        Ok(Lease { hold, fit })
    }
}

impl Lease {
    /// The name of the account to use.
    pub fn account(&self) -> &str {
        &self.hold.fleet.setup().accounts[self.fit.offer.account].name
    }

    /// The id of the model to use, if the request or the account names one.
    pub fn model(&self) -> Option<&str> {
        self.fit.model.as_deref()
    }

    /// Passes on a quota reading that the work produced. That also shows that the account works, so
    /// work that waited for this to go first can start.
    pub async fn report(&self, quota: Quota) -> Result<()> {
        let (caller, quota) = (self.hold.caller.expect("a lease holds its slot"), Box::new(quota));
        self.hold.fleet.engine().ask(|reply| Command::ReportQuota { caller, quota, reply }).await
    }

    /// Frees the slot after work that went well.
    pub async fn succeeded(mut self, usage: Option<Usage>) -> Result<()> {
        self.hold.end(LeaseEnd { failure: None, usage, worked: true }).await
    }

    /// Frees the slot after work that failed. A limit or a bad login holds the account for all jobs.
    pub async fn failed(mut self, failure: Failure) -> Result<()> {
        self.hold.end(LeaseEnd { failure: Some(failure), usage: None, worked: false }).await
    }
}

impl Hold {
    fn end(&mut self, end: LeaseEnd) -> impl Future<Output = Result<()>> + use<> {
        let caller = self.caller.take().expect("it is ended once");
        self.fleet.engine().ask(move |reply| Command::EndLease { caller, end, reply })
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.caller.is_some() {
            let failure = Some(FailureKind::Stopped.because("the lease was dropped"));
            drop(self.end(LeaseEnd { failure, usage: None, worked: true }));
        }
    }
}
