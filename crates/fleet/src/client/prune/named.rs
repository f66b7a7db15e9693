//! The jobs that pruning by id takes.

use fleet_core::Hint;
use fleet_process::Host;

use crate::{
    Result,
    error::refuse,
    ids::{BatchId, JobId},
    report::activity::BatchActivity,
    store::{Holders, Store},
};

/// Every job of the batch or the conversation that `id` means, each with whether it had a worktree.
pub(super) fn named(
    store: &Store,
    host: &Host,
    holders: &Holders,
    id: &str,
    takes_unfinished: bool,
) -> Result<Vec<(JobId, bool)>> {
    let check_at_rest = |batch: BatchId| {
        let batch = store.batch(batch)?;
        if BatchActivity::of(host, &batch.id, batch.is_being_run(holders)) != BatchActivity::Idle {
            let hint = Hint::WaitFor(batch.id.clone());
            refuse!(Busy(hint), "batch {} is being run or merged", batch.id);
        }
        Ok(())
    };
    let roots = if store.names_a_batch(id)? {
        let batch = store.find_batch(id)?;
        check_at_rest(batch)?;
        store.rows_ever(batch)?
    } else {
        let job = store.job(store.find_job(id)?)?;
        let first = store.job(job.root.unwrap_or(job.seq))?;
        if let Some(batch) = first.batch {
            check_at_rest(batch)?;
        }
        vec![first.seq]
    };

    let mut jobs = Vec::new();
    for root in roots {
        for job in store.thread(root)? {
            job.check_idle(holders)?;
            if !takes_unfinished && !job.record.life.state.is_final() {
                refuse!(Input(Hint::PruneUnfinished), "job {} is unfinished", job.id);
            }
            jobs.push((job.seq, job.record.worktree.is_some()));
        }
    }
    Ok(jobs)
}
