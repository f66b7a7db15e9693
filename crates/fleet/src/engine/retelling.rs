//! Reads back what a conversation has been through, for an agent that was not in it.

use super::family::Family;
use crate::{
    Error, Result,
    step::History,
    store::{JobRow, Store},
};

/// Adds to `history` all that followed the prompt of `job`: its parents' answers, the messages that
/// it heard, and what its agent said and did.
pub(crate) fn retell(store: &Store, job: &JobRow, history: &mut History) -> Result<()> {
    if let Some(briefing) = briefing_of(store, job)? {
        history.briefed(&briefing);
    }
    for message in store.heard_messages(job.seq)? {
        history.asked(&message);
    }
    history.happened(&store.events(job.seq, 0)?.0);
    Ok(())
}

fn briefing_of(store: &Store, job: &JobRow) -> Result<Option<String>> {
    let Some(batch) = job.batch else { return Ok(None) };
    if !store.has_parents(job.seq)? {
        return Ok(None);
    }
    match Family::at_rest(store.lineup(batch)?).parents(store, job.seq) {
        Ok(parents) => Ok(parents.briefing()),
        // A parent has been pruned since.
        Err(Error::NotFound(_)) => Ok(None),
        Err(error) => Err(error),
    }
}
