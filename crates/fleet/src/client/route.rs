//! Asks the scheduler what it would do, and runs nothing.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use fleet_core::{
    Failure,
    batch::Fate,
    schedule::{self, Action, Obstacle},
};
use jiff::Timestamp;
use serde::Serialize;

use super::{Fleet, Pause, Request};
use crate::{
    Result,
    engine::{Command, Routed, Routing, View},
    store::Store,
    submit::{batch::Batch, offers::Needs},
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
    /// How many would be skipped, since they come after a finished job that is not `ok`.
    pub skipped: usize,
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

impl Fleet {
    /// Which account a job would get now, and why not each of the others. Its prompt is not used.
    pub async fn route(&self, request: impl Into<Request>) -> Result<Route> {
        let needs = Needs::of(self.setup(), &self.spec_of(request.into())?, None);
        let since = self.setup().host.now();
        self.recheck_missing(needs.able(self.setup())).await?;
        let Routing { routes, view } = self.route_when_read([needs].into(), since).await?;
        Ok(self.explain(&routes[0], &view))
    }

    pub(super) async fn route_each(
        &self,
        needs: &Arc<[Needs]>,
        since: Timestamp,
    ) -> Result<Routing> {
        self.poll(|reply| Command::Route { needs: needs.clone(), since, reply }).await
    }

    /// Also waits for the readings that are being taken, to give a full answer.
    async fn route_when_read(&self, needs: Arc<[Needs]>, since: Timestamp) -> Result<Routing> {
        let accounts: HashSet<usize> = needs.iter().flat_map(|it| it.able(self.setup())).collect();
        let mut pause = Pause::default();
        loop {
            let routing = self.route_each(&needs, since).await?;
            let mut verdicts = routing.routes.iter().flat_map(|routed| &routed.decision.verdicts);
            let is_unread = verdicts.any(|verdict| matches!(verdict, Err(Obstacle::Unread { .. })));
            if !is_unread && !accounts.iter().any(|&i| routing.view.accounts[i].is_probing()) {
                return Ok(routing);
            }
            pause.wait().await;
        }
    }

    /// Forecasts a batch, and spends nothing.
    pub async fn plan(&self, batch: impl Into<Batch>) -> Result<Plan> {
        let checked = self.check(batch.into()).await?;
        checked.tell_note();
        let (needs, since) = (checked.prepared.needs.clone(), self.setup().host.now());
        let Routing { routes, view: View { accounts, now } } =
            self.route_when_read(needs.into(), since).await?;
        let unread = self.unread_accounts(&routes, now);
        let mut work: Vec<_> = routes.into_iter().map(|routed| (routed.demand, 0)).collect();
        let shared = Arc::clone(&checked);
        let last = self.read(move |store, _| shared.last_run(store)).await?;
        let continues = checked.continues(last.as_ref(), None)?;
        let stored = match last {
            Some(last) if continues => last.jobs,
            _ => Default::default(),
        };
        let shared = Arc::clone(&checked);
        let foresee = move |store: &Store| {
            let fates = shared.fates(&stored)?;
            Ok((shared.doomed(store, &stored, &fates)?, fates))
        };
        let (doomed, fates) = self.read(move |store, _| foresee(store)).await?;
        let runs = |index: usize| fates[index] != Fate::Kept && !doomed[index];
        let jobs = fates.len();
        for index in (0..jobs).filter(|&index| runs(index)) {
            work[checked.variant(index).needs].1 += 1;
        }
        let to_run: usize = work.iter().map(|(_, count)| count).sum();
        let skipped = doomed.iter().filter(|is_doomed| **is_doomed).count();
        let done = jobs - to_run - skipped;
        let mut at_once = checked.prepared.rules.at_once.unwrap_or(usize::MAX);
        let chain = checked.prepared.graph.longest_chain(runs);
        let mut stages = None;
        if chain > 1 {
            at_once = at_once.min(to_run.div_ceil(chain));
            stages = Some(format!("`after` is taken to make {chain} stages of equal size"));
        }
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
            skipped,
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
                .chain(unread)
                .chain(stages)
                .collect(),
        })
    }

    /// Says which accounts a forecast leaves out, since their quota cannot be read.
    fn unread_accounts(&self, routes: &[Routed], now: Timestamp) -> BTreeSet<String> {
        let mut lines = BTreeSet::new();
        for routed in routes {
            for (offer, verdict) in routed.demand.offers.iter().zip(&routed.decision.verdicts) {
                if let Err(obstacle @ (Obstacle::Blind { .. } | Obstacle::Unmeasured { .. })) =
                    verdict
                {
                    let why =
                        obstacle.describe(&now.to_zoned_datetime(self.setup().host.zone(None)));
                    lines.insert(format!(
                        "{}: it takes no job while {why}",
                        self.setup().accounts[offer.account].name
                    ));
                }
            }
        }
        lines
    }

    pub(super) fn explain(&self, routed: &Routed, view: &View) -> Route {
        let setup = self.setup();
        let name = |index: usize| setup.accounts[index].name.clone();
        let now = view.now.to_zoned_datetime(setup.host.zone(None));
        let mut candidates = Vec::new();
        for (index, offer) in routed.demand.offers.iter().enumerate() {
            let eligible = routed.decision.verdicts[index].is_ok();
            let mut reason = routed.verdict(index, &now);
            let mut holds = view.accounts[offer.account].holds();
            let doubt = holds.find(|it| it.is_active(view.now) && it.scope.contains(&offer.model));
            if eligible && let Some(hold) = doubt {
                reason = format!("{reason} ({})", hold.message);
            }
            candidates.push(Candidate { account: name(offer.account), eligible, reason });
        }
        for (index, why) in &routed.offers.unfit {
            candidates.push(Candidate {
                account: name(*index),
                eligible: false,
                reason: why.clone(),
            });
        }

        let mut route = Route { account: None, model: None, candidates, error: None };
        match routed.decision.action {
            Action::Start(chosen) => {
                let fit = &routed.offers.fits[chosen];
                route.account = Some(name(fit.offer.account));
                route.model = fit.shown_model();
            }
            Action::Queue => {}
            Action::Park(_) | Action::Refuse => route.error = Some(routed.obstruction(setup, &now)),
        }
        route
    }
}
