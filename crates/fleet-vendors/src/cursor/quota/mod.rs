//! An account's quota, or failing that, whether its plan is one that bills.

#[cfg_attr(not(feature = "http"), path = "without_http.rs")]
mod dashboard;
mod keychain;
mod plan;
#[cfg(feature = "http")]
mod reading;
mod report;
#[cfg(feature = "http")]
mod token;
mod visit;

use std::{sync::Arc, time::Duration};

use dashboard::Dashboard;
use fleet_core::{Billing, Failure, FailureKind, Quota, time::between};
use fleet_process::suspension::timeout;
pub use keychain::{Keychain, Lookup};
use plan::LastSeen;
pub(crate) use plan::Plan;
pub use report::QuotaReport;
use visit::{PATIENCE, Visit, no_answer};

use super::{
    account::SignIn,
    auth_info::AuthInfo,
    state::{self, Memo},
};
use crate::Profile;

/// As often as Cursor's editor asks.
pub(crate) const INTERVAL: Duration = Duration::from_mins(5);

/// What runs an account's jobs, which decides the team that pays for them.
pub(crate) enum Runner {
    /// The CLI, under whichever team it has been switched to.
    Cli,
    /// The cloud service, under the key's own team.
    Cloud,
}

/// Reads one account's quota.
pub(crate) struct Meter {
    profile: Profile,
    runner: Runner,
    dashboard: Dashboard,
}

impl Meter {
    pub(crate) fn new(profile: Profile, runner: Runner) -> Self {
        Self { dashboard: Dashboard::new(profile.clone()), profile, runner }
    }

    pub(super) fn set_keychain(&mut self, keychain: impl Keychain) {
        self.dashboard.keychain = Arc::new(keychain);
    }

    /// Reads the quota. If that fails for a team's plan, the reading has no windows and says why.
    ///
    /// `stated` asks the runner for the plan, and is awaited only after a failure.
    pub(crate) async fn read(&self, stated: impl Future<Output = Plan>) -> Result<Quota, Failure> {
        self.visit(&mut Visit::new(PATIENCE), stated).await
    }

    /// As [`read`](Self::read), with the raw replies, and all within `deadline`.
    pub(crate) async fn report(
        &self,
        deadline: Duration,
        stated: impl Future<Output = Plan>,
    ) -> Result<QuotaReport, Failure> {
        let mut visit = Visit::new(deadline);
        let read = timeout(deadline, self.visit(&mut visit, stated)).await;
        let quota = read.map_err(|_| no_answer(deadline))??;
        Ok(QuotaReport { quota, raw: visit.replies })
    }

    async fn visit(
        &self,
        visit: &mut Visit,
        stated: impl Future<Output = Plan>,
    ) -> Result<Quota, Failure> {
        let cli = match self.runner {
            Runner::Cli => AuthInfo::read(&self.profile),
            Runner::Cloud => AuthInfo::default(),
        };
        let read = match self.pause().recall() {
            Some((until, message)) => Err(FailureKind::Throttle.because(message).until(until)),
            None => self.dashboard.read(&cli, visit).await,
        };
        let quota = match read {
            Ok(quota) => quota,
            Err(failure) => return self.without_windows(failure, &cli, stated).await,
        };
        LastSeen::keep(&self.profile, cli.active_team(), &quota);
        if cli.is_in_a_team() || Plan::named(quota.plan.clone()).is_team {
            self.team_mark().keep("", Duration::MAX);
        } else {
            self.team_mark().forget();
        }
        if !quota.windows.is_empty() {
            return Ok(quota);
        }
        let silent = FailureKind::Protocol
            .because("Cursor states no usage for this plan")
            .advise("Give the account an `allowance` or a `quota_command`");
        if quota.bills_overage == Some(true) {
            return Ok(Quota { problem: quota.problem.or(Some(silent.message)), ..quota });
        }
        self.without_windows(silent, &cli, stated).await
    }

    /// Has the next reading ask whatever refused an earlier one.
    pub(crate) fn forget_refusals(&self) {
        keychain::back_off(&self.profile.host).forget();
        self.stated_plan().forget();
        self.pause().forget();
    }

    /// The reading of a team's plan, or of one that has left a team, or else the `failure`.
    async fn without_windows(
        &self,
        failure: Failure,
        cli: &AuthInfo,
        stated: impl Future<Output = Plan>,
    ) -> Result<Quota, Failure> {
        let now = self.profile.host.now();
        let seen = LastSeen::recall(&self.profile, cli.active_team());
        if seen.as_ref().is_some_and(|seen| seen.cannot_bill(now)) {
            return Err(failure);
        }
        let mut plan = self.ask_runner(stated).await;
        let is_stated = plan.name.is_some();
        if !is_stated && !plan.is_team {
            plan = Plan::named(seen.and_then(|seen| seen.name));
        }
        // A key or a token may be another user's than the one whom the CLI's config describes.
        let is_login =
            matches!(SignIn::of(&self.profile), Ok(SignIn::Default | SignIn::Separate(_)));
        let bills = plan.is_team || is_login && cli.is_in_a_team();
        // A failure erases nothing, so it takes a reading to say that a team has been left.
        let has_left_team = is_stated && self.team_mark().recall().is_some();
        if bills {
            self.team_mark().keep("", Duration::MAX);
        } else if !has_left_team {
            return Err(failure);
        }
        // A reading cannot carry the time that the service asked for, so it is kept to here.
        if let Some(retry_at) = failure.retry_at {
            self.pause().keep(&failure.message, between(now, retry_at));
        }
        Ok(Quota {
            billing: Some(Billing::Plan),
            bills_overage: Some(bills),
            plan: plan.name,
            problem: Some(failure.message),
            ..Quota::default()
        })
    }

    /// The CLI reads the keychain too, so while that is left alone, the CLI is asked only once.
    async fn ask_runner(&self, stated: impl Future<Output = Plan>) -> Plan {
        if keychain::back_off(&self.profile.host).recall().is_none() {
            return stated.await;
        }
        if let Some((_, text)) = self.stated_plan().recall() {
            return serde_json::from_str(&text).unwrap_or_default();
        }
        let plan = stated.await;
        self.stated_plan().keep(&serde_json::json!(plan).to_string(), keychain::BACK_OFF);
        plan
    }

    fn stated_plan(&self) -> Memo<'_> {
        Memo::at(&self.profile.host, state::account_dir(&self.profile).join("stated-plan"))
    }

    /// Stands if the last word on whether the account bills came from a team's plan.
    fn team_mark(&self) -> Memo<'_> {
        Memo::at(&self.profile.host, state::account_dir(&self.profile).join("team"))
    }

    /// Stands for as long as the service has asked to be left alone.
    fn pause(&self) -> Memo<'_> {
        Memo::at(&self.profile.host, state::account_dir(&self.profile).join("quota-pause"))
    }
}
