//! Reports on the accounts: quota, models and health.

use fleet_core::{Catalog, Failure, FailureKind, Quota, adapter::Login, schedule::Hold};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use serde::Serialize;

use super::Fleet;
use crate::{
    Result,
    dispatch::{Board, Probe},
    spec,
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
}

impl Fleet {
    /// The quota of the accounts or vendors in `names`, or of all accounts if it is empty.
    pub async fn quotas(
        &self,
        names: &[String],
        freshness: Freshness,
    ) -> Result<Vec<AccountQuota>> {
        let ask = move |board: &mut Board, index, first| {
            let is_forced = first && freshness == Freshness::Now;
            board.probe(index, if is_forced { Probe::ForPerson } else { Probe::WhenDue });
            Ok(board.accounts[index].is_probing())
        };
        self.survey(names, freshness, ask, quota_of).await
    }

    /// The models of the accounts or vendors in `names`, or of all accounts if it is empty.
    pub async fn models(
        &self,
        names: &[String],
        freshness: Freshness,
    ) -> Result<Vec<AccountModels>> {
        let ask = move |board: &mut Board, index, first| {
            board.want_catalog(index, false)?;
            // Whoever asks again after a guess may well have logged in since.
            if first && (freshness == Freshness::Now || board.catalogs.is_guess(index)) {
                board.want_catalog(index, true)?;
            }
            Ok(board.catalogs.is_fetching(index))
        };
        self.survey(names, freshness, ask, |board, index| {
            let account = &board.setup.accounts[index];
            let stored = || Ok(board.store.catalog(&account.key())?.catalog.unwrap_or_default());
            let catalog = account.catalog.clone().map_or_else(stored, Ok::<_, crate::Error>)?;
            Ok(AccountModels {
                account: account.name.clone(),
                vendor: account.vendor().to_owned(),
                catalog,
            })
        })
        .await
    }

    /// Checks the program and login of each account in `names`, or of all if it is empty. It spends
    /// nothing, and lifts the hold on an account that has been mended.
    pub async fn health(&self, names: &[String]) -> Result<Vec<AccountHealth>> {
        let accounts = spec::accounts_named(self.setup(), names)?;
        try_join_all(accounts.into_iter().map(|index| self.check_health(index))).await
    }

    /// Lifts every hold on the accounts or vendors in `names`, or on all accounts if it is empty,
    /// whatever its cause and however long it was to last. One job then goes first, to test each.
    pub async fn lift_holds(&self, names: &[String]) -> Result<()> {
        let accounts = spec::accounts_named(self.setup(), names)?;
        self.mailbox()
            .call(move |dispatcher| {
                let board = &mut dispatcher.board;
                for index in accounts {
                    board.accounts[index].lift(board.now);
                }
                Ok(())
            })
            .await
    }

    /// Looks again for the programs that were missing, which is quick and leaves no doubt.
    pub(super) async fn recheck_missing(&self, mut accounts: Vec<usize>) -> Result<()> {
        let missing = self.mailbox().call(move |dispatcher| {
            let holds = |index: usize| dispatcher.board.accounts[index].holds();
            accounts.retain(|&i| holds(i).any(|hold| hold.kind == FailureKind::NotInstalled));
            Ok(accounts)
        });
        try_join_all(missing.await?.into_iter().map(|index| self.check_health(index))).await?;
        Ok(())
    }

    async fn check_health(&self, index: usize) -> Result<AccountHealth> {
        let account = &self.setup().accounts[index];
        let login = self.setup().ask(index, account.adapter.login()).await;
        let (vendor, error) = (account.vendor().to_owned(), login.clone().err());
        let health =
            AccountHealth { account: account.name.clone(), vendor, login: login.ok(), error };
        self.mailbox()
            .call(move |dispatcher| {
                match &health.error {
                    Some(failure) => dispatcher.board.hold_if_missing(index, failure),
                    None => dispatcher.board.accounts[index].mended(),
                }
                Ok(health)
            })
            .await
    }

    /// Has each account asked, waits while `ask` says that it is being, and then reports on it.
    /// `ask` is told whether this is its first call for the account.
    async fn survey<T: Send + 'static>(
        &self,
        names: &[String],
        freshness: Freshness,
        ask: impl Fn(&mut Board, usize, bool) -> Result<bool> + Send + 'static,
        report: fn(&Board, usize) -> Result<T>,
    ) -> Result<Vec<T>> {
        let accounts = spec::accounts_named(self.setup(), names)?;
        let (mut awaited, mut first) = (accounts.clone(), true);
        self.until(move |dispatcher| {
            for index in std::mem::take(&mut awaited) {
                if freshness != Freshness::Stored && ask(&mut dispatcher.board, index, first)? {
                    awaited.push(index);
                }
            }
            first = false;
            let reports = accounts.iter().map(|&index| report(&dispatcher.board, index));
            awaited.is_empty().then(|| reports.collect()).transpose()
        })
        .await
    }
}

fn quota_of(board: &Board, index: usize) -> Result<AccountQuota> {
    let (account, known) = (&board.setup.accounts[index], &board.accounts[index]);
    let quota = known.quota(board.now);
    let active = || known.holds().filter(|hold| hold.is_active(board.now));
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
        (None, None) if quota.windows.is_empty() => (QuotaState::Unknown, None),
        (None, None) => (QuotaState::Ok, None),
    };
    let silent = || match (state, account.limits.quota_in_jobs) {
        (QuotaState::Unknown, true) => Some("it is read while a job runs".to_owned()),
        (QuotaState::Unknown, false) => Some("the account reports no quota".to_owned()),
        _ => None,
    };
    let reason =
        hold.or(active().next()).map(|hold| hold.message.as_str()).or(known.probe_problem());
    Ok(AccountQuota {
        account: account.name.clone(),
        vendor: account.vendor().to_owned(),
        state,
        read_at: known.read_at(),
        reason: reason.map(str::to_owned).or_else(silent),
        until,
        running: known.running().len(),
        slots: known.limits.slots,
        quota,
    })
}
