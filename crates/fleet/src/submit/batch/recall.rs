//! Gives a batch what the run that it continues was given, where it leaves that out.

use fleet_core::{Hint, Options};

use super::{Batch, CheckedBatch, Rerun, earlier::Continued};
use crate::{Result, error::refuse, setup::Setup, store::Store, submit::Resolver};

impl Batch {
    /// Checks the batch as it would be run now.
    pub(crate) fn recall(&self, setup: &Setup, store: &Store) -> Result<CheckedBatch> {
        if let Some(run) = &self.stored.run {
            return self.check_stored(run, setup, store);
        }
        let plain = self.check(setup, Options::default());
        if self.rerun == Rerun::Fresh {
            return plain;
        }
        let mut run = match &plain {
            Ok(plain) => plain.continued_run(store, None)?,
            Err(_) => None,
        };
        if run.is_none() {
            run = self.try_earlier_options(setup, store, plain.is_ok())?;
        }
        let Some(Continued { row, shared }) = run else { return plain };

        let mut left_out = row.options.unset_in(&self.options);
        let mut to_repeat = take_grants(&mut left_out, &setup.defaults);
        // The jobs have been read by now, and without it they are other jobs.
        if let (Some(template), None, 0) = (row.template, self.template(), shared) {
            to_repeat.push(("template".to_owned(), template));
        }
        if !to_repeat.is_empty() {
            let names = Vec::from_iter(to_repeat.iter().map(|(name, _)| format!("`{name}`")));
            let id = row.id;
            let names = names.join(" and ");
            refuse!(
                NotPermitted(Hint::Repeat(to_repeat)),
                "this continues {id}, whose {names} fleet does not give by itself"
            );
        }

        let budget = self.budget.or(row.budget);
        let fork = match &self.fork {
            Some(fork) => Some(fork.clone()),
            None => store.fork_of_batch(row.seq)?,
        };
        if left_out == Options::default() && budget == self.budget && fork == self.fork {
            return plain;
        }
        let mut checked = Self { budget, fork, ..self.clone() }.check(setup, left_out)?;
        if self.budget.is_none() {
            checked.remembered_budget = budget;
        }
        Ok(checked)
    }

    /// Looks for a run that only its own options make this batch match: because they are part of
    /// its jobs' content, or because the batch is not valid without them.
    fn try_earlier_options(
        &self,
        setup: &Setup,
        store: &Store,
        is_valid: bool,
    ) -> Result<Option<Continued>> {
        let resolver = Resolver::new(setup, self.options.clone())?;
        let Some(key) = self.key(resolver.base()) else { return Ok(None) };
        let former = self.former_key(resolver.base());
        for run in store.runs([&key, &former], (self.rerun == Rerun::RetryFailed).into())? {
            let more = run.options.unset_in(&self.options);
            let has_content =
                more.system.is_some() || more.system_text.is_some() || more.schema.is_some();
            if (has_content || !is_valid)
                && let Ok(checked) = self.check(setup, more)
                && let Some(run) = checked.continued_run(store, None)?
            {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }
}

/// Takes the grants out of `options`, since they are given each time. It lists those that the
/// config's `defaults` do not give.
fn take_grants(options: &mut Options, defaults: &Options) -> Vec<(String, String)> {
    let mut grants = Vec::new();
    if let Some(access) = options.access.take()
        && access > defaults.access.unwrap_or_default()
    {
        grants.push(("access".to_owned(), access.to_string()));
    }
    if let Some(grant) = options.grant.take()
        && Some(grant) > defaults.grant
    {
        grants.push(("grant".to_owned(), grant.to_string()));
    }
    // Having gone without the network is remembered, since that is no grant.
    if options.network.take_if(|had| *had).is_some() && defaults.network != Some(true) {
        grants.push(("network".to_owned(), true.to_string()));
    }
    grants
}
