//! Asks the scheduler what it would do, and runs nothing.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use fleet_core::{
    Failure, Options,
    batch::Fate,
    schedule::{self, Action, Deadline, Forecast, Obstacle},
    time::after,
};
use jiff::Timestamp;
use serde::Serialize;

use super::{Fleet, Pause, Request};
use crate::{
    Result,
    engine::{Command, Routed, Routing, View},
    spec::Spec,
    store::Store,
    submit::{
        accounts_named,
        batch::{Batch, By, deadline},
        offers::Needs,
    },
};

/// A plan lists the quota that expires up to this long after the batch.
const SOON_AFTER: Duration = Duration::from_hours(24);

/// Where a job would go.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Route {
    /// The account that would get it now.
    pub account: Option<String>,
    /// The model that it would get, where that is known.
    pub model: Option<String>,
    /// Every account that may see the job, and then those that are left out.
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
    /// The quota that would expire unused, up to a day after the batch's deadline or its end.
    pub unused: Vec<Unused>,
    /// The batch's deadline, which the rest of the plan keeps to if it can.
    pub by: Option<Timestamp>,
    /// How the batch would go without its deadline, if it has one.
    pub quickest: Option<Quickest>,
}

/// The forecast of a batch that is as quick as it can be.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Quickest {
    /// Where its jobs would run.
    pub accounts: Vec<PlanShare>,
    /// When the last would end.
    pub finishes_at: Option<Timestamp>,
    /// The quota that would expire unused, over the same time as in the [`Plan`].
    pub unused: Vec<Unused>,
}

/// What an account's longest window would have left when it resets, if nothing else used it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Unused {
    /// The account's name.
    pub account: String,
    /// The window's label.
    pub window: String,
    /// The percentage of the window, to the nearest whole number.
    pub percent: f64,
    /// When it resets.
    pub resets_at: Timestamp,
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
        self.route_by(request, By::None, 1).await
    }

    /// As [`route`](Self::route), for the first job of a batch of so many `jobs` that is wanted
    /// [`by`](Batch::by) then.
    pub async fn route_by(
        &self,
        request: impl Into<Request>,
        by: impl Into<By>,
        jobs: usize,
    ) -> Result<Route> {
        let request = request.into();
        let granted = request.granted.clone();
        let spec = self.spec_of(request)?;
        let needs = Needs::of(self.setup(), &spec, None);
        let since = self.setup().host.now();
        let due = deadline::instant(by.into(), self.setup(), since)?;
        self.recheck_missing(needs.able(self.setup())).await?;
        let Routing { mut routes, view } = self.route_when_read([needs].into(), since).await?;
        let routed = &mut routes[0];
        if let Some(at) = due {
            let deadline = routed.demand.deadline.insert(Deadline::new(at, jobs));
            if spec.exclusive_tree().is_some() {
                deadline.at_once = 1;
            }
            routed.decision = schedule::decide(&view.accounts, &routed.demand, view.now);
        }
        let mut route = self.explain(routed, &view);
        route.candidates.extend(self.left_out(&spec, granted)?);
        Ok(route)
    }

    /// The accounts that may not see a job. A stranger is told only of those that it was `granted`.
    fn left_out(&self, spec: &Spec, granted: Option<Options>) -> Result<Vec<Candidate>> {
        let setup = self.setup();
        let named = |prefer: &Option<Vec<String>>| {
            accounts_named(setup, prefer.as_deref().unwrap_or_default())
        };
        let shown = match granted {
            Some(granted) => named(&granted.or(&setup.defaults).prefer)?,
            None => setup.configured(),
        };
        let preferred = named(&spec.options.prefer)?;
        let mut candidates = Vec::new();
        for index in shown {
            let account = setup.accounts[index].name.clone();
            if spec.accounts.contains(&account) {
                continue;
            }
            let reason = if preferred.contains(&index) {
                "the project's `vendors` leave it out"
            } else {
                "`prefer` leaves it out"
            };
            candidates.push(Candidate { account, eligible: false, reason: reason.to_owned() });
        }
        Ok(candidates)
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
        let needs = checked.prepared.needs.clone();
        let since = self.setup().host.now();
        let Routing { routes, view: View { accounts, now } } =
            self.route_when_read(needs.into(), since).await?;
        let unread = self.unread_accounts(&routes, now);
        let mut work: Vec<_> = routes.into_iter().map(|routed| (routed.demand, 0)).collect();
        let shared = Arc::clone(&checked);
        let last = self.read(move |store, _| shared.last_run(store)).await?;
        let continues = checked.continues(last.as_ref(), None)?;
        let (run, stored) = match last {
            Some(last) if continues => (Some(last.row), last.jobs),
            _ => Default::default(),
        };
        let shared = Arc::clone(&checked);
        let setup = self.setup().clone();
        let due = self.read(move |store, _| shared.due(&setup, store, run.as_ref())).await?;
        let by = due.and_then(|due| due.at);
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
        let mut at_once = checked.most_at_once();
        let chain = checked.prepared.graph.longest_chain(runs);
        let mut stages = None;
        if chain > 1 {
            at_once = at_once.min(to_run.div_ceil(chain));
            stages = Some(format!("`after` is taken to make {chain} stages of equal size"));
        }
        let deadline = by.map(|at| checked.deadline(at, runs));
        let (forecast, quickest) = crate::blocking(move || {
            let quickest = schedule::forecast(&accounts, &work, at_once, now);
            if deadline.is_none() {
                return (quickest, None);
            }
            work.iter_mut().for_each(|(demand, _)| demand.deadline = deadline);
            (schedule::forecast(&accounts, &work, at_once, now), Some(quickest))
        })
        .await;
        let horizon = after(by.max(forecast.finishes_at).unwrap_or(now), SOON_AFTER);
        let name = |index: usize| &self.setup().accounts[index].name;
        Ok(Plan {
            jobs,
            done,
            skipped,
            accounts: self.shares(&forecast),
            unused: self.unused(&forecast, horizon),
            by,
            quickest: quickest.map(|quickest| Quickest {
                accounts: self.shares(&quickest),
                finishes_at: quickest.finishes_at,
                unused: self.unused(&quickest, horizon),
            }),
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

    fn shares(&self, forecast: &Forecast) -> Vec<PlanShare> {
        let counts = forecast.now.iter().zip(&forecast.later);
        let shares = self.setup().accounts.iter().zip(counts).map(|(account, (&now, &later))| {
            PlanShare { account: account.name.clone(), now, later }
        });
        shares.filter(|share| share.now + share.later > 0).collect()
    }

    fn unused(&self, forecast: &Forecast, horizon: Timestamp) -> Vec<Unused> {
        let unused = forecast.unused.iter().map(|unused| Unused {
            account: self.setup().accounts[unused.account].name.clone(),
            window: unused.window.clone(),
            percent: unused.percent.round(),
            resets_at: unused.resets_at,
        });
        unused.filter(|unused| unused.resets_at <= horizon && unused.percent > 0.0).collect()
    }

    /// Says which accounts a forecast leaves out, since their quota cannot be read or has no reset.
    fn unread_accounts(&self, routes: &[Routed], now: Timestamp) -> BTreeSet<String> {
        let mut lines = BTreeSet::new();
        for routed in routes {
            for (offer, verdict) in routed.demand.offers.iter().zip(&routed.decision.verdicts) {
                if let Err(
                    obstacle @ (Obstacle::Blind { .. }
                    | Obstacle::Unmeasured { .. }
                    | Obstacle::NoCredit { .. }),
                ) = verdict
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
