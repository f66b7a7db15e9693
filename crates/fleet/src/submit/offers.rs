//! Which of a job's accounts are able to serve it, and with what model.

use std::sync::Arc;

use fleet_core::{
    Access, Budget, Catalog, Speed, Strategy,
    adapter::{Support, ToolControl},
    schedule::{self, Demand, Offer, Unit},
};
use jiff::Timestamp;

use crate::{
    Error, Result,
    setup::{Account, Setup},
    spec::Spec,
};

/// The part of a job that routing looks at. Jobs with equal needs queue together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Needs {
    /// Each candidate's index, and whether the user named it.
    pub(crate) accounts: Vec<(usize, bool)>,
    strategy: Strategy,
    /// The bits of the percentage, which can be hashed.
    ceiling: Option<u64>,
    model: Option<String>,
    effort: Option<String>,
    access: Access,
    tools: ToolControl,
    mcp: bool,
    remote: bool,
    counts_tokens: bool,
    counts_dollars: bool,
    pub(crate) is_lease: bool,
}

/// An account that can serve a job.
#[derive(Clone, Debug)]
pub(crate) struct Fit {
    pub(crate) offer: Offer,
    /// The id to ask the vendor for.
    pub(crate) model: Option<String>,
    pub(crate) notes: Vec<String>,
}

impl Fit {
    /// The model as an outcome names it.
    pub(crate) fn shown_model(&self) -> Option<String> {
        self.model
            .clone()
            .or_else(|| Some(self.offer.model.clone()).filter(|model| !model.is_empty()))
    }
}

/// A job's accounts, sorted into those that can serve it and those that cannot.
#[derive(Clone, Debug, Default)]
pub(crate) struct Offers {
    pub(crate) fits: Vec<Fit>,
    pub(crate) unfit: Vec<(usize, String)>,
}

impl Needs {
    pub(crate) fn of(setup: &Setup, spec: &Spec, batch_budget: Option<Budget>) -> Self {
        let options = &spec.options;
        let candidate = |name| Some((setup.index_of(name)?, spec.named.iter().any(|n| n == name)));
        let budgets = || options.budget.into_iter().chain(batch_budget);
        let usual = if options.prefer.is_some() { Strategy::Prefer } else { Strategy::Expiring };
        Self {
            accounts: spec.accounts.iter().map(String::as_str).filter_map(candidate).collect(),
            strategy: options.strategy.unwrap_or(usual),
            ceiling: options.ceiling.map(f64::to_bits),
            model: options.model.clone(),
            effort: options.effort.clone(),
            access: spec.access(),
            tools: match options.tools.as_deref() {
                None => ToolControl::No,
                Some([]) => ToolControl::AllOrNone,
                Some(_) => ToolControl::List,
            },
            mcp: options.mcp.is_some(),
            remote: options.repository.is_some(),
            counts_tokens: budgets().any(|budget| matches!(budget, Budget::Tokens(_))),
            counts_dollars: budgets().any(|budget| matches!(budget, Budget::Usd(_))),
            is_lease: false,
        }
    }

    /// Whether routing to `account` depends on its catalog.
    pub(crate) fn wants_catalog(
        &self,
        account: &Account,
        state: &schedule::Account,
        now: Timestamp,
    ) -> bool {
        let unknown_default = account.capabilities.default_model.is_none();
        let has_pools =
            || state.quota(now).windows.iter().any(|window| !window.scope.is_everything());
        self.lacks(account).is_none()
            && (self.model.is_some()
                || self.effort.is_some()
                || self.strategy == Strategy::Fastest
                || unknown_default && (self.counts(account, Unit::Usd) || has_pools()))
    }

    /// The candidates that have the capabilities.
    pub(crate) fn able(&self, setup: &Setup) -> Vec<usize> {
        let indices = self.accounts.iter().map(|(index, _)| *index);
        indices.filter(|&index| self.lacks(&setup.accounts[index]).is_none()).collect()
    }

    /// Sorts the candidates. `catalogs` has an entry for every account.
    pub(crate) fn offers(&self, setup: &Setup, catalogs: &[Option<Arc<Catalog>>]) -> Offers {
        let catalog = |index: usize| catalogs[index].as_deref();
        let lists = |index: usize| {
            let name = self.model_name(setup, &setup.accounts[index]).ok().flatten();
            name.and_then(|name| catalog(index)?.find(name, self.effort.as_deref())).is_some()
        };
        let listed_somewhere = self.able(setup).into_iter().any(lists);

        let mut offers = Offers::default();
        for &(index, named) in &self.accounts {
            match self.fit(setup, index, named, catalog(index), listed_somewhere) {
                Ok(fit) => offers.fits.push(fit),
                Err(reason) => offers.unfit.push((index, reason)),
            }
        }
        offers
    }

    /// What the job needs and `account` cannot give, whatever its catalog says.
    fn lacks(&self, account: &Account) -> Option<String> {
        let can = &account.capabilities;
        let lack = if account.limits.leases_only && !self.is_lease {
            "it is only for leases"
        } else if can.remote && !self.remote {
            "it works in the cloud, on a `repository`"
        } else if self.remote && !can.remote {
            "it cannot clone a `repository`"
        } else if can.support(self.access) == Support::Unsupported {
            return Some(format!("it has no {} access", self.access));
        } else if self.tools > can.tools {
            "it cannot keep to a list of tools"
        } else if self.mcp && !can.mcp {
            "it cannot promise exactly these MCP servers"
        } else if self.counts(account, Unit::Tokens) && !can.usage {
            "it reports no tokens, so they cannot be limited"
        } else {
            return None;
        };
        Some(lack.to_owned())
    }

    fn counts(&self, account: &Account, unit: Unit) -> bool {
        let budgeted = if unit == Unit::Usd { self.counts_dollars } else { self.counts_tokens };
        budgeted || account.limits.allowances.iter().any(|allowance| allowance.unit == unit)
    }

    /// The model's name on `account`, through any alias.
    fn model_name<'a>(
        &'a self,
        setup: &'a Setup,
        account: &'a Account,
    ) -> Result<Option<&'a str>, String> {
        let Some(name) = self.model.as_ref().or(account.model.as_ref()) else {
            return Ok(account.capabilities.default_model);
        };
        setup.model_on(account, name).map(Some)
    }

    fn fit(
        &self,
        setup: &Setup,
        index: usize,
        named: bool,
        catalog: Option<&Catalog>,
        listed_somewhere: bool,
    ) -> Result<Fit, String> {
        let account = &setup.accounts[index];
        self.lacks(account).map_or(Ok(()), Err)?;
        if account.capabilities.remote && !named {
            return Err("a cloud account takes only jobs that name it".into());
        }
        let name = self.model_name(setup, account)?;
        let entry = catalog.and_then(|catalog| match name {
            Some(name) => catalog.find(name, self.effort.as_deref()),
            None => catalog.default_model(),
        });

        let mut notes = Vec::new();
        if let (Some(asked), Some(name), None) = (&self.model, name, entry) {
            let unread = catalog.is_some_and(|catalog| catalog.fallback.is_some());
            let chosen_for_it =
                setup.aliases.contains_key(asked) || account.model.as_ref() == Some(asked);
            if account.catalog.is_some() || listed_somewhere && !unread && !chosen_for_it {
                return Err(format!("its catalog has no model `{name}`"));
            }
            if catalog.is_some_and(|catalog| !catalog.models.is_empty()) {
                notes.push(format!(
                    "`{name}` is not in {}'s catalog, and was passed on as it is",
                    account.name
                ));
            }
        }
        if self.effort.is_some() && !account.capabilities.effort {
            notes.push(format!("{} has no setting for effort", account.name));
        }

        let resolved = entry.map(|model| model.resolves_to.as_deref().unwrap_or(&model.id));
        let judged = resolved.or(name).unwrap_or_default();
        let can = &account.capabilities;
        let priced =
            [Some(judged), name].into_iter().flatten().any(|m| setup.price(account, m).is_some());
        // With no name and no catalog yet, it is too early to say.
        let may_be_priced =
            priced || name.is_none() && catalog.is_none() && !setup.prices.is_empty();
        if self.counts(account, Unit::Usd) && !can.cost && !(can.usage && may_be_priced) {
            let model = if judged.is_empty() { "its model".into() } else { format!("`{judged}`") };
            return Err(format!(
                "it reports no cost and {model} has no price, so dollars cannot be limited"
            ));
        }
        let fast = match (entry, &self.model) {
            (Some(model), Some(_)) => model.speed == Speed::Fast,
            _ => catalog.is_some_and(|c| c.models.iter().any(|model| model.speed == Speed::Fast)),
        };
        // Only effort changes the id: a full name stays as it is, though an alias resolves to it.
        let by_effort = entry.filter(|model| self.effort.is_some() && model.effort == self.effort);
        let model = name.map(|name| by_effort.map_or(name, |model| &model.id).to_owned());
        Ok(Fit {
            offer: Offer { account: index, model: judged.to_owned(), named, fast },
            model,
            notes,
        })
    }

    /// Refuses a job that no account could serve with any catalog.
    pub(crate) fn check(&self, setup: &Setup) -> Result<()> {
        self.offers(setup, &setup.listed_catalogs()).check(setup)
    }

    pub(crate) fn demand(&self, fits: &[Fit], since: Timestamp) -> Demand {
        let offers = fits.iter().map(|fit| fit.offer.clone()).collect();
        Demand {
            ceiling: self.ceiling.map(f64::from_bits),
            is_lease: self.is_lease,
            ..Demand::new(self.strategy, offers, since)
        }
    }
}

impl Offers {
    pub(crate) fn check(&self, setup: &Setup) -> Result<()> {
        if !self.fits.is_empty() {
            return Ok(());
        }
        let reasons =
            self.unfit.iter().map(|(i, why)| format!("{}: {why}", setup.accounts[*i].name));
        let reasons: Vec<_> = reasons.collect();
        Err(Error::Input(format!("no account can serve the job ({})", reasons.join("; ")).into()))
    }
}
