//! Checks the accounts and the machine, and says how to mend what is wrong.

use fleet_core::{Billing, Catalog, Hint, confinement::Commands, schedule, text, time};
use fleet_process::{Host, Platform};
use jiff::Timestamp;
use serde::Serialize;

use super::{
    Fleet,
    accounts::{AccountHealth, Freshness, QuotaState, limit_on_shells, probe_problem, quota_of},
};
use crate::{
    Result,
    engine::Probe,
    setup::{Account, Setup, exact_name},
    submit::accounts_named,
    workspace::git_version,
};

/// What [`Fleet::checkup`] found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Checkup {
    /// Each account that was asked about.
    pub accounts: Vec<AccountCheckup>,
    /// What all accounts depend on: git, confinement and any default model.
    pub shared: Vec<Finding>,
}

/// One account in a [`Checkup`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AccountCheckup {
    /// Whether it could run a job.
    #[serde(flatten)]
    pub health: AccountHealth,
    /// Whether it pays by use.
    pub metered: bool,
    /// What may keep jobs off it although its login works, each with its remedy.
    pub warnings: Vec<String>,
    /// Whether its [`shell_limit`](AccountHealth::shell_limit) is the machine's, which the
    /// `confinement` finding gives for all accounts.
    #[serde(skip)]
    pub shell_limit_is_shared: bool,
}

/// The result of one check that concerns no single account.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What was checked: `git`, `confinement` or `model`.
    pub subject: &'static str,
    /// Whether all is well with it.
    pub is_ok: bool,
    /// What was found, with the remedy if it needs one.
    pub message: String,
}

impl Finding {
    fn new(subject: &'static str, result: Result<String, String>) -> Self {
        Self { subject, is_ok: result.is_ok(), message: result.unwrap_or_else(|problem| problem) }
    }
}

impl Fleet {
    /// As [`health`](Self::health), and also checks the accounts' models, quota and holds, git and
    /// confinement. It asks the vendors afresh, and spends nothing.
    pub async fn checkup(&self, names: &[String]) -> Result<Checkup> {
        let setup = self.setup();
        let indices = accounts_named(setup, names)?;
        let healths = self.health(names).await?;
        self.quotas(names, Freshness::Now).await?;
        let mut catalogs = vec![Catalog::default(); indices.len()];
        let has_model = |&index: &usize| setup.accounts[index].model.is_some();
        if setup.defaults.model.is_some() || indices.iter().any(has_model) {
            let listed = self.models(names, Freshness::Now).await?;
            catalogs = listed.into_iter().map(|account| account.catalog).collect();
        }
        let view = self.probe(Vec::new(), Probe::WhenDue).await?;

        let mut accounts = Vec::new();
        let mut has_default_model = false;
        for ((index, health), catalog) in indices.into_iter().zip(healths).zip(&catalogs) {
            let account = &setup.accounts[index];
            let known = &view.accounts[index];
            let lacks =
                |model: &Option<String>| lack_of_model(setup, account, catalog, model.as_deref()?);
            has_default_model |= lacks(&setup.defaults.model).is_none();
            let mut warnings = Vec::new();
            if health.error.is_none() {
                warnings.extend(lacks(&account.model).map(|lack| {
                    setup.advised(
                        &text::sentences(&lack, "Mend the account's `model`"),
                        &Hint::ListModels,
                    )
                }));
                warnings.extend(quota_warnings(setup, account, known, view.now));
            }
            let billing = known.billing().or(health.login.as_ref().and_then(|login| login.billing));
            accounts.push(AccountCheckup {
                health,
                metered: billing == Some(Billing::Metered),
                warnings,
                shell_limit_is_shared: account.capabilities.commands == Commands::Shim,
            });
        }

        let git = git_version::on(&setup.host).await.map_err(|failure| failure.message);
        let host = setup.host.clone();
        let confinement = crate::blocking(move || confinement(&host)).await;
        let mut shared = vec![Finding::new("git", git), Finding::new("confinement", confinement)];
        // Where only some accounts were asked about, another may have it.
        if let Some(model) = &setup.defaults.model
            && !has_default_model
            && names.is_empty()
        {
            let problem = format!("no account lists `{model}`. Mend `model` in [defaults]");
            shared.push(Finding::new("model", Err(setup.advised(&problem, &Hint::ListModels))));
        }
        Ok(Checkup { accounts, shared })
    }
}

/// Why `account` seems not to have the model `name`. With no true catalog there is no telling.
fn lack_of_model(
    setup: &Setup,
    account: &Account,
    catalog: &Catalog,
    name: &str,
) -> Option<String> {
    let name = match setup.model_on(account, name) {
        Ok(name) => name,
        Err(no_entry) => return Some(no_entry),
    };
    let is_family = catalog.models.iter().any(|model| model.family.as_deref() == Some(name));
    let is_known = !catalog.models.is_empty() && catalog.fallback.is_none();
    if !is_known || is_family || catalog.find(name, None).is_some() {
        return None;
    }
    let nearest = text::nearest(name, catalog.models.iter().map(|model| model.id.as_str()));
    let guess = nearest.map(|id| format!("; the nearest is `{id}`")).unwrap_or_default();
    Some(format!("its catalog has no model `{name}`{guess}"))
}

/// A hold is told of without its error, which is an earlier job's and may no longer be true.
fn quota_warnings(
    setup: &Setup,
    account: &Account,
    known: &schedule::Account,
    now: Timestamp,
) -> Vec<String> {
    let mut warnings = Vec::new();
    let local = now.to_zoned_datetime(setup.host.zone(None));
    let quota = quota_of(account, known, now);
    if let Some(hold) =
        known.holds().filter(|hold| hold.is_active(now)).max_by_key(|hold| hold.until)
    {
        let what = if hold.scope.is_everything() { "it is" } else { "some of its models are" };
        let until = time::moment(hold.until, &local);
        let kind = hold.kind;
        let held = format!("{what} held until {until}, since an earlier job failed with `{kind}`");
        warnings.push(setup.advised(&held, &Hint::LiftHolds(exact_name(&account.name))));
    } else if quota.state == QuotaState::Exhausted {
        warnings.push(match quota.until {
            Some(reset) => format!("it is out of quota until {}", time::moment(reset, &local)),
            None => "it is out of quota, and no reset is known. Add credit, or raise its limit"
                .to_owned(),
        });
    }
    if let Some(problem) = probe_problem(known) {
        let remedy = match account.quota_command {
            Some(_) => "Run its `quota_command` by hand, and mend it",
            None => "If that lasts, give it an `allowance` or a `quota_command`",
        };
        warnings.push(text::sentences(&format!("quota unknown: {problem}"), remedy));
    }
    let limits = &known.limits;
    let has_source =
        limits.quota_interval.is_some() || limits.quota_in_jobs || !quota.quota.windows.is_empty();
    let awaits_windows = has_source && quota.quota.windows.is_empty();
    if known.has_idle_reserve(now) && !awaits_windows {
        warnings.push(text::sentences(
            "it has no window shorter than a day, so its `reserve` keeps nothing",
            "Set its `percent` to 100 to keep jobs off it in those hours, or remove it",
        ));
    }
    if limits.ceiling < 100.0 && !has_source {
        let remedy = "Give it an `allowance` or a `quota_command`, or remove the ceiling";
        warnings.push(text::sentences(
            "it reports no quota, so its `ceiling` lets no job start",
            remedy,
        ));
    }
    warnings
}

fn confinement(host: &Host) -> Result<String, String> {
    let Some(limit) = limit_on_shells(host) else {
        return Ok("`edit` jobs have a confined shell".to_owned());
    };
    let remedy = match host.platform {
        _ if host.var("FLEET_CONFINE").is_some() => "Unset FLEET_CONFINE to lift that limit",
        Platform::Linux => {
            "A shell everywhere needs Linux 6.2 with Landlock, and user namespaces allowed"
        }
        Platform::MacOs => "Run fleet outside any other sandbox",
        Platform::Windows => "Run fleet under WSL 2, or give jobs that need commands `full` access",
    };
    Err(text::sentences(&limit, remedy))
}
