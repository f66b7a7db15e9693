//! Talking to a job that has not ended.

use super::Fleet;
use crate::{Result, engine::Command, submit::check_prompt};

impl Fleet {
    /// Adds `message` to the task of a job that any process has, and returns once that is stored.
    /// The job's own outcome answers it.
    ///
    /// It reaches the running turn. Where the vendor cannot do that, the turn is stopped and resumed.
    /// If nothing has the job any more, this is `false` and stores nothing:
    /// [`resume`](Self::resume) sends a message then.
    pub async fn steer(&self, job: &str, message: impl Into<String>) -> Result<bool> {
        let text = message.into();
        check_prompt(&text)?;
        let job = self.find(job).await?;
        self.engine().ask(|reply| Command::Steer { job, text, reply }).await
    }

    /// The job of this one's conversation that is running, or else is next to run, if any is.
    pub async fn active_job(&self, job: &str) -> Result<Option<String>> {
        let seq = self.find(job).await?;
        let active = self.read(move |store, holders| store.active_in_thread(seq, holders)).await?;
        Ok(active.into_iter().next().map(|job| job.id))
    }
}
