//! Stopping work in any process, and suspending this one's.

use std::time::Duration;

use fleet_process::suspension;

use super::Fleet;
use crate::{Result, blocking, engine::Command, store::StopTarget};

/// How often a stop looks whether the process that it waits for is suspended.
const WAKE_INTERVAL: Duration = Duration::from_millis(200);

/// A fleet that has been [suspended](Fleet::suspend). Dropping this lets it go on.
#[must_use = "dropping it lets the fleet go on"]
pub struct Suspended(Fleet);

impl std::fmt::Debug for Suspended {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Suspended")
    }
}

impl Drop for Suspended {
    fn drop(&mut self) {
        self.0.engine().send(Command::Resume);
    }
}

impl Fleet {
    /// Gets ready for this process to be stopped, as on Ctrl-Z: freezes every agent that it has
    /// started, stops their clocks, and lends their slots to other processes. Until the result is
    /// dropped, the fleet answers nothing. Its jobs then go on as soon as they have their slots back.
    pub async fn suspend(&self) -> Result<Suspended> {
        let frozen = blocking(suspension::freeze).await;
        let suspended = Suspended(self.clone());
        self.engine().ask(|reply| Command::Suspend { frozen, reply }).await?;
        let fleet = self.clone();
        blocking(move || fleet.setup().keeper.interrupt()).await;
        Ok(suspended)
    }

    /// Stops a job that any process is running, and waits for that. Says whether it was running.
    pub async fn stop(&self, job: &str) -> Result<bool> {
        let target = StopTarget::Job(self.find(job).await?);
        self.stop_until(target, async { self.wait(job).await.map(drop) }).await
    }

    /// As [`stop`](Self::stop), for a batch or its merge, by its name or id. It can be continued later.
    pub async fn stop_batch(&self, batch: &str) -> Result<bool> {
        let batch = batch.to_owned();
        let seq = self.read(move |store, _| store.find_batch(&batch)).await?;
        let was_running = self.stop_until(StopTarget::Batch(seq), self.batch_at_rest(seq)).await?;
        Ok(was_running || self.stop_merges(seq).await?)
    }

    /// Ends an unfinished job that nothing is running, so that [`prune`](Self::prune) no longer
    /// keeps it for resuming. Says whether it was such a job.
    pub async fn give_up(&self, job: &str) -> Result<bool> {
        let job = self.find(job).await?;
        self.engine().ask(|reply| Command::GiveUp { job, reply }).await
    }

    /// Asks for a stop, and waits until the work has `ended`. A suspended process is woken to do
    /// that, and is suspended again if it has other jobs.
    async fn stop_until(
        &self,
        target: StopTarget,
        ended: impl Future<Output = Result<()>>,
    ) -> Result<bool> {
        let process = self.read(move |store, holders| {
            let holder = store.holder_of(target)?.filter(|&holder| holders.is_alive(holder));
            Ok(holder.and_then(|holder| Some((holder, holders.pid(holder)?))))
        });
        let Some((holder, pid)) = process.await? else { return Ok(false) };

        let mut was_woken = false;
        let keep_awake = async {
            loop {
                tokio::time::sleep(WAKE_INTERVAL).await;
                was_woken |= blocking(move || suspension::wake(pid)).await;
            }
        };
        let stop = async {
            let was_running = self.engine().ask(|reply| Command::Stop { target, reply }).await?;
            ended.await.map(|()| was_running)
        };
        let was_running = tokio::select! {
            was_running = stop => was_running?,
            never = keep_awake => never,
        };
        if was_woken && self.read(move |store, _| store.has_jobs(holder)).await? {
            suspension::suspend(pid);
        }
        Ok(was_running)
    }
}
