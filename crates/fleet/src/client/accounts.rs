//! Reports on the accounts: quota, models and health.

use fleet_core::{
    Catalog, Failure, FailureKind, Hint, Quota,
    adapter::Login,
    schedule::{self, Hold},
};
use fleet_process::{
    Host,
    confine::{self, Commands},
};
use fleet_vendors::Vendor;
use futures_util::future::try_join_all;
use jiff::Timestamp;
use serde::Serialize;

use super::{Fleet, Pause};
use crate::{
    Result,
    engine::{Command, Probe, Refetch, View},
    setup::Account,
    submit::accounts_named,
};

/// How new a report has to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Freshness {
    /// What is stored. No vendor is asked.
    Stored,
    /// What is stored, unless it is due to be read again.
    #[default]
    Recent,
    /// What the vendors say now.
    Now,
}

/// Whether an account has room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum QuotaState {
    /// Some model has room.
    Ok,
    /// It has none until a reset.
    Exhausted,
    /// It failed for another reason, such as its login.
    Held,
    /// Nothing is known. It is still used, unless a ceiling or a bill is at stake.
    Unknown,
}

/// An account's quota.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AccountQuota {
    /// Its name.
    pub account: String,
    /// Its vendor.
    pub vendor: String,
    /// Whether it has room.
    pub state: QuotaState,
    /// When the newest window was read.
    pub read_at: Option<Timestamp>,
    /// Its windows, its plan and its spending.
    #[serde(flatten)]
    pub quota: Quota,
    /// Why it is held, or why the quota could not be read.
    pub reason: Option<String>,
    /// When an exhausted or held account is next tried.
    pub until: Option<Timestamp>,
    /// Its running jobs, over all processes.
    pub running: usize,
    /// How many may run at once.
    pub slots: usize,
}

/// An account's models.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AccountModels {
    /// Its name.
    pub account: String,
    /// Its vendor.
    pub vendor: String,
    /// Its catalog.
    #[serde(flatten)]
    pub catalog: Catalog,
}

/// Whether an account could run a job.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AccountHealth {
    /// Its name.
    pub account: String,
    /// Its vendor.
    pub vendor: String,
    /// Its login, if that works.
    pub login: Option<Login>,
    /// What is wrong, and how to mend it.
    pub error: Option<Failure>,
    /// Where its `edit` jobs have no shell on this machine, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shell_limit: Option<String>,
}

impl Fleet {
    /// The quota of the accounts or vendors in `names`, or of all accounts if it is empty.
    pub async fn quotas(
        &self,
        names: &[String],
        freshness: Freshness,
    ) -> Result<Vec<AccountQuota>> {
        let accounts = accounts_named(self.setup(), names)?;
        let (mut awaited, mut when) = match freshness {
            Freshness::Stored => (Vec::new(), Probe::WhenDue),
            Freshness::Recent => (accounts.clone(), Probe::WhenDue),
            Freshness::Now => (accounts.clone(), Probe::ForPerson),
        };
        let mut pause = Pause::default();
        loop {
            let view = self.probe(awaited.clone(), when).await?;
            awaited.retain(|&index| view.accounts[index].is_probing());
            if awaited.is_empty() {
                let report =
                    |i: usize| quota_of(&self.setup().accounts[i], &view.accounts[i], view.now);
                return Ok(accounts.into_iter().map(report).collect());
            }
            when = Probe::WhenDue;
            pause.wait().await;
        }
    }

    pub(super) async fn probe(&self, accounts: Vec<usize>, when: Probe) -> Result<View> {
        self.engine().ask(|reply| Command::Probe { accounts, when, reply }).await
    }

    /// The models of the accounts or vendors in `names`, or of all accounts if it is empty.
    pub async fn models(
        &self,
        names: &[String],
        freshness: Freshness,
    ) -> Result<Vec<AccountModels>> {
        let accounts = accounts_named(self.setup(), names)?;
        let (mut awaited, mut when) = match freshness {
            Freshness::Stored => (Vec::new(), Refetch::WhenOld),
            Freshness::Recent => (accounts.clone(), Refetch::WhenOldOrGuessed),
            Freshness::Now => (accounts.clone(), Refetch::Now),
        };
        let mut pause = Pause::default();
        loop {
            let fetch = |reply| Command::FetchCatalogs { accounts: awaited, when, reply };
            awaited = self.engine().ask(fetch).await?;
            if awaited.is_empty() {
                break;
            }
            when = Refetch::WhenOld;
            pause.wait().await;
        }
        let setup = self.setup().clone();
        self.read(move |store, _| {
            let mut reports = Vec::new();
            for account in accounts.into_iter().map(|index| &setup.accounts[index]) {
                let catalog = match &account.catalog {
                    Some(listed) => listed.clone(),
                    None => store.catalog(&account.key())?.catalog.unwrap_or_default(),
                };
                let vendor = account.vendor().to_owned();
                reports.push(AccountModels { account: account.name.clone(), vendor, catalog });
            }
            Ok(reports)
        })
        .await
    }

    /// Checks the program and login of each account in `names`, or of all if it is empty. It spends
    /// nothing, and lifts the hold on an account that has been mended.
    pub async fn health(&self, names: &[String]) -> Result<Vec<AccountHealth>> {
        let accounts = accounts_named(self.setup(), names)?;
        try_join_all(accounts.into_iter().map(|index| self.check_health(index))).await
    }

    /// Lifts every hold on the accounts or vendors in `names`, or on all accounts if it is empty,
    /// whatever its cause and however long it was to last. One job then goes first, to test each.
    pub async fn lift_holds(&self, names: &[String]) -> Result<()> {
        let accounts = accounts_named(self.setup(), names)?;
        self.engine().ask(|reply| Command::LiftHolds { accounts, reply }).await
    }

    /// Looks again for the programs that were missing, which is quick and leaves no doubt.
    pub(super) async fn recheck_missing(&self, mut accounts: Vec<usize>) -> Result<()> {
        let view = self.probe(Vec::new(), Probe::WhenDue).await?;
        let is_missing = |hold: &Hold| hold.kind == FailureKind::NotInstalled;
        accounts.retain(|&index| view.accounts[index].holds().any(is_missing));
        try_join_all(accounts.into_iter().map(|index| self.check_health(index))).await?;
        Ok(())
    }

    async fn check_health(&self, index: usize) -> Result<AccountHealth> {
        let account = &self.setup().accounts[index];
        let login = self.setup().ask(index, account.adapter.login()).await;
        let failure = login.clone().err();
        self.engine().ask(|reply| Command::LoginChecked { account: index, failure, reply }).await?;
        let mut error = login.clone().err().map(|failure| with_remedy(account, failure));
        self.setup().advise(error.as_mut());
        let shell_limit = match account.capabilities.commands {
            Commands::Shim => {
                let host = self.setup().host.clone();
                crate::blocking(move || limit_on_shells(&host)).await
            }
            Commands::OwnSandbox if error.is_none() => {
                let refusal = self.setup().ask(index, account.adapter.check_sandbox()).await.err();
                refusal.map(|why| format!("only `full` jobs can run commands, as {}", why.message))
            }
            Commands::OwnSandbox | Commands::None => None,
        };
        Ok(AccountHealth {
            shell_limit,
            account: account.name.clone(),
            vendor: account.vendor().to_owned(),
            error,
            login: login.ok(),
        })
    }
}

/// Adds the next step to a failed check, where the vendor's words may give none.
fn with_remedy(account: &Account, failure: Failure) -> Failure {
    use FailureKind::{Auth, Billing, Crash, Protocol, Quota, Stalled, Throttle, Unavailable};
    let has_login = Vendor::named(account.vendor()).is_some_and(|it| it.sign_in.is_some())
        && account.profile.as_ref().is_some_and(|it| it.settings.api_key_env.is_none());
    match failure.kind {
        _ if failure.hint.is_some() => failure,
        Auth if has_login => {
            let vendor = account.vendor().to_owned();
            failure.hinting(Hint::SignIn { vendor, account: account.name.clone() })
        }
        Crash | Protocol | Stalled => {
            failure.advise("Run the account's program by hand to see what it needs, or update it")
        }
        Quota | Throttle | Unavailable => {
            failure.advise("If that does not pass, see the vendor's status page")
        }
        Billing => failure.advise("Look at the account's plan on the vendor's site"),
        _ => failure,
    }
}

pub(super) fn limit_on_shells(host: &Host) -> Option<String> {
    match confine::probe(host) {
        Ok(confiner) => confiner
            .shortfall()
            .map(|why| format!("`edit` has a shell only in a worktree, as {why}")),
        Err(why) => Some(format!("`edit` has no shell, as commands cannot be confined: {why}")),
    }
}

pub(super) fn quota_of(
    account: &Account,
    known: &schedule::Account,
    now: Timestamp,
) -> AccountQuota {
    let quota = known.quota(now);
    let active = || known.holds().filter(|hold| hold.is_active(now));
    let hold = active().filter(|hold| hold.scope.is_everything()).max_by_key(|hold| hold.until);
    let may_bill = known.limits.overage && quota.bills_overage == Some(true);
    let full =
        |window: &&fleet_core::Window| window.used_percent >= known.limits.ceiling && !may_bill;
    // One full pool leaves the others, unless every window is full.
    let all_full = quota.windows.iter().all(|window| full(&window));
    let binding =
        quota.windows.iter().filter(full).filter(|window| all_full || window.scope.is_everything());
    let (state, until) = match (hold, binding.map(|window| window.resets_at).max()) {
        (Some(Hold { kind: FailureKind::Quota, until, .. }), reset) => {
            (QuotaState::Exhausted, reset.flatten().max(Some(*until)))
        }
        (Some(hold), _) => (QuotaState::Held, Some(hold.until)),
        (None, Some(reset)) => (QuotaState::Exhausted, reset),
        (None, None) if quota.windows.is_empty() && quota.balance.is_none() => {
            (QuotaState::Unknown, None)
        }
        (None, None) => (QuotaState::Ok, None),
    };
    let silent = || match (state, account.limits.quota_in_jobs) {
        (QuotaState::Unknown, true) => Some("it is read while a job runs".to_owned()),
        (QuotaState::Unknown, false) => Some("the account reports no quota".to_owned()),
        _ => None,
    };
    let reason =
        hold.or(active().next()).map(|hold| hold.message.as_str()).or(probe_problem(known));
    AccountQuota {
        account: account.name.clone(),
        vendor: account.vendor().to_owned(),
        state,
        read_at: known.read_at(),
        reason: reason.map(str::to_owned).or_else(silent),
        until,
        running: known.occupying().count(),
        slots: known.limits.slots,
        quota,
    }
}

/// Why the quota could not be read. A source that has left the config leaves its last error behind.
pub(super) fn probe_problem(known: &schedule::Account) -> Option<&str> {
    known.limits.quota_interval.and(known.probe_problem())
}
