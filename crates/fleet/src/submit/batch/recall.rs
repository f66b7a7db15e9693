//! Gives a batch the options of the run that it continues, where it leaves them out.

use fleet_core::{Hint, Options};

use super::{Batch, CheckedBatch, Rerun};
use crate::{Result, error::refuse, setup::Setup, store::Store, submit::Resolver};

impl Batch {
    /// Checks the batch as it would be run now.
    pub(crate) fn recall(&self, setup: &Setup, store: &Store) -> Result<CheckedBatch> {
        let plain = self.check(setup, Options::default());
        if self.rerun == Rerun::Fresh {
            return plain;
        }
        let mut given = match &plain {
            Ok(plain) => plain.options_of_continued_run(store)?,
            Err(_) => None,
        };
        if given.is_none() {
            given = self.try_earlier_options(setup, store, plain.is_ok())?;
        }
        let mut left_out = given.unwrap_or_default().unset_in(&self.options);

        // A grant is given each time. The config's default counts, if it is as much.
        let access =
            left_out.access.take().filter(|had| *had > setup.defaults.access.unwrap_or_default());
        let grant = left_out.grant.take().filter(|had| Some(*had) > setup.defaults.grant);
        // Having gone without the network is remembered, since that is no grant.
        let had_network = left_out.network.take_if(|had| *had).is_some();
        let network = had_network && setup.defaults.network != Some(true);
        if access.is_some() || grant.is_some() || network {
            let had = [
                access.map(|it| format!("{it} access")),
                grant.map(|it| format!("leave to {it}")),
                network.then(|| "the network".to_owned()),
            ];
            let had = Vec::from_iter(had.into_iter().flatten()).join(" and ");
            refuse!(
                NotPermitted(Hint::Regrant(access, grant, network)),
                "the run that this continues had {had}, and a grant is not remembered"
            );
        }
        if left_out == Options::default() { plain } else { self.check(setup, left_out) }
    }

    /// Looks for a run that only its own options make this batch match: because they are part of
    /// its jobs' content, or because the batch is not valid without them.
    fn try_earlier_options(
        &self,
        setup: &Setup,
        store: &Store,
        is_valid: bool,
    ) -> Result<Option<Options>> {
        let Some(key) = self.key(Resolver::new(setup, self.options.clone())?.base()) else {
            return Ok(None);
        };
        for run in store.runs([&key, &key], (self.rerun == Rerun::RetryFailed).into())? {
            let more = run.options.unset_in(&self.options);
            let has_content =
                more.system.is_some() || more.system_text.is_some() || more.schema.is_some();
            if (has_content || !is_valid)
                && let Ok(checked) = self.check(setup, more)
                && let Some(given) = checked.options_of_continued_run(store)?
            {
                return Ok(Some(given));
            }
        }
        Ok(None)
    }
}

impl CheckedBatch {
    fn options_of_continued_run(&self, store: &Store) -> Result<Option<Options>> {
        match self.last_run(store)? {
            Some(last) if self.continues(Some(&last), None)? => Ok(Some(last.row.options)),
            _ => Ok(None),
        }
    }
}
