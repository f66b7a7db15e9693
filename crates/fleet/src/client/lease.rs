//! Headroom for work that the caller runs itself.

use std::{fmt, sync::Arc, time::Duration};

use fleet_core::{Event, Failure, Quota, Usage, time::after};

use super::{Fleet, Pause, Request};
use crate::{
    Result,
    engine::{Command, LeaseAnswer, LeaseEnd, LeaseRequest},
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

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease")
            .field("account", &self.account())
            .field("model", &self.model())
            .finish_non_exhaustive()
    }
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
    /// says. If no account has room by then, the error is [`not_now`](crate::Error::not_now).
    /// Accounts that are equally good take turns.
    pub async fn lease(&self, request: impl Into<Request>) -> Result<Lease> {
        self.lease_with(request, drop).await
    }

    /// As [`lease`](Self::lease), and gives `on_event` an [`Event::Waiting`] for each reset or
    /// outage that it waits for.
    pub async fn lease_with(
        &self,
        request: impl Into<Request>,
        on_event: impl FnMut(Event),
    ) -> Result<Lease> {
        let request = request.into();
        let wait = request.wait.or(self.setup().wait).unwrap_or_default();
        self.take_lease(request, Some(wait), on_event).await
    }

    /// As [`lease`](Self::lease), but it waits for nothing. Where that would wait for a slot or a
    /// first reading, the error is a [`Throttle`](crate::FailureKind::Throttle).
    pub async fn try_lease(&self, request: impl Into<Request>) -> Result<Lease> {
        self.take_lease(request.into(), None, drop).await
    }

    async fn take_lease(
        &self,
        request: Request,
        wait: Option<Duration>,
        mut on_event: impl FnMut(Event),
    ) -> Result<Lease> {
        let spec = self.spec_of(request)?;
        let since = self.setup().host.now();
        let mut needs = Needs::of(self.setup(), &spec, None);
        needs.is_lease = true;
        let priority = spec.options.priority.unwrap_or_default();
        let deadline = wait.map(|wait| after(since, wait));
        let request = Arc::new(LeaseRequest { needs, priority, since, deadline });

        let caller = self.new_caller();
        let mut hold = Hold { fleet: self.clone(), caller: Some(caller) };
        let mut pause = Pause::default();
        let mut told = None;
        loop {
            let ask = |reply| Command::Lease { caller, request: request.clone(), reply };
            match self.engine().ask(ask).await {
                Ok(LeaseAnswer::Granted(fit)) => return Ok(Lease { hold, fit }),
                Ok(LeaseAnswer::Queued) => {}
                Ok(LeaseAnswer::Parked(cause)) => {
                    let awaited = Some((cause.kind, cause.retry_at));
                    if told != awaited {
                        told = awaited;
                        on_event(Event::Waiting(cause));
                    }
                }
                Err(error) => {
                    // It joined no line, and leaving one would cost other leases their place.
                    if wait.is_none() {
                        hold.caller = None;
                    }
                    return Err(error);
                }
            }
            pause.wait().await;
        }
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
        let caller = self.hold.caller.expect("a lease holds its slot");
        let quota = Box::new(quota);
        self.hold.fleet.engine().ask(|reply| Command::ReportQuota { caller, quota, reply }).await
    }

    /// Frees the slot after work that went well. Its `usage` counts as a job's does.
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
            drop(self.end(LeaseEnd::unknown()));
        }
    }
}
