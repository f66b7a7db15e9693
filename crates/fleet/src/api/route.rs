//! Asks the scheduler what it would do, and runs nothing.

use std::{collections::HashSet, sync::Arc};

use fleet_core::{
    Failure,
    schedule::{self, Action, Decision, Demand, Obstacle, Waiter},
};
use jiff::Timestamp;
use serde::Serialize;

use super::{Fleet, Request};
use crate::{
    Batch, Result,
    dispatch::{Board, Probe, describe, obstruction},
    offers::{Needs, Offers},
};

/// Where a job would go.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Route {
    /// The account that would get it now.
    pub account: Option<String>,
    /// The model that it would get, where that is known.
    pub model: Option<String>,
    /// Every account that may see the job.
    pub candidates: Vec<Candidate>,
    /// Why none could take it, unless it would only wait for a slot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

/// How one account fared.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// Its name.
    pub account: String,
    /// Whether it could take the job now.
    pub eligible: bool,
    /// Why not, or else what the strategy saw in it.
    pub reason: String,
}

/// A forecast of a batch.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// How many jobs the batch has.
    pub jobs: usize,
    /// How many of them an earlier run has finished.
    pub done: usize,
    /// Where the others would run.
    pub accounts: Vec<PlanShare>,
    /// How many no account can take until a person acts.
    pub unplaced: usize,
    /// When the last of the rest would end.
    pub finishes_at: Option<Timestamp>,
    /// What the forecast had to guess.
    pub guesses: Vec<String>,
}

/// One account's part in a [`Plan`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PlanShare {
    /// Its name.
    pub account: String,
    /// The jobs that fit without waiting for a reset.
    pub now: usize,
    /// The jobs that it would take after one.
    pub later: usize,
}

/// A job's offers and the decision among them.
pub(super) struct Routed {
    pub(super) offers: Offers,
    pub(super) demand: Demand,
    pub(super) decision: Decision,
}

/// Routes as the dispatcher does, for a `lease` if there is one. `None` means that a catalog or a reading is on its way.
pub(super) fn route(
    board: &mut Board,
    needs: &Needs,
    since: Timestamp,
    deadline: Timestamp,
    lease: Option<Waiter>,
) -> Result<Option<Routed>> {
    for account in needs.able(&board.setup) {
        board.probe(account, Probe::WhenDue);
    }
    let Some(offers) = board.offers(needs)? else { return Ok(None) };
    let mut demand = needs.demand(&offers.fits, since);
    demand.patience = fleet_core::time::between(board.now, deadline);
    demand.waiter = lease;
    demand.reports_quota = lease.is_some();
    let decision = board.decide(&mut demand);
    Ok(Some(Routed { offers, demand, decision }))
}

/// As [`route`], but it also waits for the readings that are being refreshed, to give a full answer.
fn route_settled(board: &mut Board, needs: &Needs, since: Timestamp) -> Result<Option<Routed>> {
    let routed = route(board, needs, since, since, None)?;
    let unread = |routed: &Routed| {
        routed.decision.verdicts.iter().any(|v| matches!(v, Err(Obstacle::Unread { .. })))
    };
    let probing =
        needs.able(&board.setup).into_iter().any(|account| board.accounts[account].is_probing());
    Ok(routed.filter(|routed| !probing && !unread(routed)))
}

impl Fleet {
    /// Which account a job would get now, and why not each of the others. Its prompt is not used.
    pub async fn route(&self, request: impl Into<Request>) -> Result<Route> {
        let (needs, since) = (self.needs_of(request.into())?, self.setup().host.now());
        self.recheck_missing(needs.able(self.setup())).await?;
        self.until(move |dispatcher| {
            let board = &mut dispatcher.board;
            Ok(route_settled(board, &needs, since)?.map(|routed| explain(board, &routed)))
        })
        .await
    }

    /// As [`route`](Self::route), for a job that has been in the caller's own queue `since` then.
    ///
    /// It waits for no reading. Nor does it give an account that has failed since then another
    /// try, as a new request would, so it can be asked again and again.
    pub async fn route_queued(
        &self,
        request: impl Into<Request>,
        since: Timestamp,
    ) -> Result<Route> {
        let needs = self.needs_of(request.into())?;
        self.until(move |dispatcher| {
            let board = &mut dispatcher.board;
            Ok(route(board, &needs, since, since, None)?.map(|routed| explain(board, &routed)))
        })
        .await
    }

    fn needs_of(&self, Request { job, granted, projects, .. }: Request) -> Result<Needs> {
        let mut spec = self.resolve_within(job.options, granted)?;
        for project in &projects {
            crate::spec::consent::restrict(self.setup(), &mut spec, project)?;
        }
        Ok(Needs::of(self.setup(), &spec, None))
    }

    /// Forecasts a batch, and spends nothing.
    pub async fn plan(&self, batch: impl Into<Batch>) -> Result<Plan> {
        let checked = self.check(batch.into()).await?;
        let (since, shared) = (self.setup().host.now(), Arc::clone(&checked));
        let (accounts, work, now) = self
            .until(move |dispatcher| {
                let (board, prepared) = (&mut dispatcher.board, &shared.prepared);
                let routes: Vec<_> = prepared
                    .needs
                    .iter()
                    .map(|needs| route_settled(board, needs, since))
                    .collect::<Result<_>>()?;
                let work = routes.into_iter().map(|routed| Some((routed?.demand, 0)));
                let Some(mut work) = work.collect::<Option<Vec<_>>>() else { return Ok(None) };
                let earlier = shared.earlier(board, None)?;
                for (index, entry) in shared.batch.entries.iter().enumerate() {
                    let done =
                        earlier.as_ref().is_some_and(|earlier| shared.is_done(index, earlier));
                    work[prepared.variants[entry.variant].needs].1 += usize::from(!done);
                }
                Ok(Some((board.accounts.clone(), work, board.now)))
            })
            .await?;

        let jobs = checked.batch.entries.len();
        let done = jobs - work.iter().map(|(_, count)| count).sum::<usize>();
        let mut at_once = checked.prepared.rules.at_once.unwrap_or(usize::MAX);
        let trees = checked.prepared.variants.iter().map(|variant| variant.spec.exclusive_tree());
        if let Some(trees) = trees.collect::<Option<HashSet<_>>>() {
            at_once = at_once.min(trees.len().max(1));
        }
        let forecast =
            crate::blocking(move || schedule::forecast(&accounts, &work, at_once, now)).await;
        let name = |index: usize| self.setup().accounts[index].name.clone();
        let share = |(index, (&now, &later))| {
            (now + later > 0).then(|| PlanShare { account: name(index), now, later })
        };
        Ok(Plan {
            jobs,
            done,
            accounts: forecast
                .now
                .iter()
                .zip(&forecast.later)
                .enumerate()
                .filter_map(share)
                .collect(),
            unplaced: forecast.unplaced,
            finishes_at: forecast.finishes_at,
            guesses: forecast
                .guesses
                .iter()
                .map(|(index, guess)| format!("{}: {guess}", name(*index)))
                .collect(),
        })
    }
}

fn explain(board: &Board, Routed { offers, decision, .. }: &Routed) -> Route {
    let name = |index: usize| board.setup.accounts[index].name.clone();
    let judged = offers.fits.iter().zip(&decision.verdicts).map(|(fit, verdict)| {
        let mut holds = board.accounts[fit.offer.account].holds();
        let doubt = holds.find(|h| h.is_active(board.now) && h.scope.contains(&fit.offer.model));
        let doubt = doubt.filter(|_| verdict.is_ok()).map(|hold| format!(" ({})", hold.message));
        Candidate {
            account: name(fit.offer.account),
            eligible: verdict.is_ok(),
            reason: describe(board, verdict) + &doubt.unwrap_or_default(),
        }
    });
    let unfit = (offers.unfit.iter()).map(|(index, why)| Candidate {
        account: name(*index),
        eligible: false,
        reason: why.clone(),
    });
    let (chosen, error) = match (decision.action, offers.check(&board.setup)) {
        (_, Err(error)) => {
            (None, Some(fleet_core::FailureKind::Invalid.because(error.to_string())))
        }
        (Action::Start(index), _) => (Some(&offers.fits[index]), None),
        (Action::Queue, _) => (None, None),
        (Action::Park(_) | Action::Refuse, _) => {
            (None, Some(obstruction(board, &offers.fits, decision)))
        }
    };
    Route {
        account: chosen.map(|fit| name(fit.offer.account)),
        model: chosen.and_then(crate::offers::Fit::shown_model),
        candidates: judged.chain(unfit).collect(),
        error,
    }
}
