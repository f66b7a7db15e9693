//! [`Fleet`], and its methods by topic.

mod accounts;
mod activity;
mod batch;
mod history;
mod lease;
mod prune;
mod route;
mod run;
mod submission;

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

pub use accounts::{AccountHealth, AccountModels, AccountQuota, Freshness, QuotaState};
pub use batch::{BatchControl, BatchInfo, BatchRun};
pub use history::{Interactive, JobDetail};
pub use lease::Lease;
pub use prune::Pruned;
pub use route::{Candidate, Plan, PlanShare, Route};
pub use run::{Request, Run};

use crate::{
    Builder, Result, blocking,
    builder::Setup,
    dispatch::{Dispatcher, Mailbox},
    store::{Holders, Store},
};

/// A set of accounts, and the dispatcher that runs jobs on them. Clones share both.
///
/// Dropping the last clone kills whatever is still running. [`close`](Self::close) is gentler.
#[derive(Clone)]
pub struct Fleet(Arc<Shared>);

struct Shared {
    setup: Arc<Setup>,
    mailbox: Mailbox,
    /// A second connection, so that reading never holds up dispatching.
    reader: Mutex<Option<(Store, Holders)>>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        drop(self.mailbox.close());
    }
}

impl Fleet {
    /// A fleet of the accounts in the user's config. With none, a job can still name a vendor.
    pub async fn from_config() -> Result<Self> {
        blocking(|| Self::builder().config()?.build()).await
    }

    /// Starts building a fleet with no accounts.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn open(setup: Setup) -> Result<Self> {
        let setup = Arc::new(setup);
        let mailbox = Dispatcher::spawn(setup.clone())?;
        Ok(Self(Arc::new(Shared { setup, mailbox, reader: Mutex::default() })))
    }

    /// Ends the processes that were kept warm, and lets go of the store. Jobs that are still
    /// running are killed, and can be continued later.
    pub async fn close(self) {
        let _ = self.0.mailbox.close().await;
        let closing = self.setup().accounts.iter().map(|account| account.adapter.close());
        futures_util::future::join_all(closing).await;
    }

    fn setup(&self) -> &Arc<Setup> {
        &self.0.setup
    }

    fn mailbox(&self) -> &Mailbox {
        &self.0.mailbox
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Store, &Holders) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.0.clone();
        blocking(move || {
            let mut reader = shared.reader.lock().unwrap_or_else(PoisonError::into_inner);
            let host = &shared.setup.host;
            let (store, holders) = match &mut *reader {
                Some(open) => open,
                unopened => unopened.insert((Store::open(host)?, Holders::open(host)?)),
            };
            query(store, holders)
        })
        .await
    }

    /// Asks the dispatcher again and again until it has an answer.
    async fn until<T: Send + 'static>(
        &self,
        mut ask: impl FnMut(&mut Dispatcher) -> Result<Option<T>> + Send + 'static,
    ) -> Result<T> {
        let mut pause = Pause::default();
        loop {
            match self.mailbox().call(move |dispatcher| Ok((ask(dispatcher)?, ask))).await? {
                (Some(answer), _) => return Ok(answer),
                (None, returned) => ask = returned,
            }
            pause.wait().await;
        }
    }
}

/// The time between two looks at something that another process will change. It grows, so that a
/// short wait ends promptly and a long one costs nothing.
#[derive(Default)]
struct Pause(Duration);

impl Pause {
    async fn wait(&mut self) {
        self.0 = (self.0 * 5 / 4).clamp(Duration::from_millis(2), Duration::from_millis(200));
        tokio::time::sleep(self.0).await;
    }
}
