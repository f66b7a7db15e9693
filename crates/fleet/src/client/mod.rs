//! [`Fleet`], and its methods by topic. Each sends the engine a command, or reads the store.

mod accounts;
mod activity;
mod batch;
mod builder;
mod checkup;
mod diff;
mod export;
mod follow_up;
mod fork;
mod history;
mod import;
pub mod internal;
mod lease;
mod merge;
mod prune;
mod report;
mod route;
mod run;
mod steer;
mod stop;
mod tidy;
mod trace;

use std::{
    fmt,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

pub use accounts::{AccountHealth, AccountModels, AccountQuota, Freshness, QuotaState};
pub use batch::{Added, BatchControl, BatchInfo, BatchRun, BatchSummary, FinishedRun};
pub use builder::Builder;
pub use checkup::{AccountCheckup, Checkup, Finding};
use fleet_core::batch::Halt;
pub use history::{Interactive, JobDetail};
pub use lease::Lease;
pub use merge::MergeRequest;
pub use prune::{Prune, Pruned};
pub use route::{Candidate, Plan, PlanShare, Quickest, Route, Unused};
pub use run::{Request, Run};
pub use stop::Suspended;
use tidy::Tidier;
use tokio::sync::oneshot;

use crate::{
    Result, blocking,
    engine::{Closing, Command, Engine, Mailbox, Reply},
    ids::CallerId,
    setup::Setup,
    store::{Holders, Store},
};

/// A set of accounts, and the engine that runs jobs on them. Clones share both.
///
/// Dropping the last clone kills whatever is still running. [`shutdown`](Self::shutdown) is gentler.
#[derive(Clone)]
pub struct Fleet(Arc<Shared>);

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let setup = self.setup();
        f.debug_struct("Fleet")
            .field("accounts", &setup.accounts)
            .field("host", &setup.host)
            .finish_non_exhaustive()
    }
}

struct Shared {
    setup: Arc<Setup>,
    engine: Mailbox,
    /// A second connection, so that reading never holds up the engine.
    reader: Mutex<Option<(Store, Holders)>>,
    tidier: Option<Tidier>,
}

impl Shared {
    fn close(&self) -> oneshot::Receiver<Closing> {
        let (reply, closing) = oneshot::channel();
        self.engine.send(Command::Close(reply));
        closing
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        drop(self.close());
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

    fn open(setup: Setup, tidier: Option<Tidier>) -> Result<Self> {
        let setup = Arc::new(setup);
        let engine = Engine::spawn(setup.clone())?;
        Ok(Self(Arc::new(Shared { setup, engine, reader: Mutex::default(), tidier })))
    }

    /// Starts nothing more, and gives the running jobs and leases `grace` to end. It then stops the
    /// jobs that are left, waits until their outcomes are stored, and [closes](Self::close).
    ///
    /// A job that was stopped or never started can be resumed, and a batch continues when it is run
    /// again. New work, through any clone, is refused with [`Error::Closed`](crate::Error::Closed).
    pub async fn shutdown(self, grace: Duration) -> Result<()> {
        let wind_down = |halt| self.poll(move |reply| Command::WindDown { halt, reply });
        let ended = match tokio::time::timeout(grace, wind_down(Halt::Drained)).await {
            Ok(ended) => ended,
            Err(_) => wind_down(Halt::Stopped).await,
        };
        self.close().await;
        ended
    }

    /// Ends the processes that were kept warm, and lets go of the store. Jobs that are still
    /// running are killed, and can be continued later.
    pub async fn close(self) {
        let closing = self.0.close().await;
        let adapters = self.setup().accounts.iter().map(|account| account.adapter.close());
        let adapters_closed = futures_util::future::join_all(adapters);
        match closing {
            Ok(closing) => closing.finish(adapters_closed).await,
            // A clone has closed it already.
            Err(_) => _ = adapters_closed.await,
        }
        if let Some(tidier) = &self.0.tidier {
            tidier.finish().await;
        }
        // The program may exit before the engine's thread, or a clone, has let go of this.
        if let Some(simulation) = &self.setup().simulation {
            simulation.clear();
        }
    }

    /// The id for a new run, batch or lease. Those are what make history, so old history goes now.
    fn new_caller(&self) -> CallerId {
        if let Some(tidier) = &self.0.tidier {
            tidier.begin_if_due(&self.setup().host);
        }
        CallerId::unused()
    }

    fn setup(&self) -> &Arc<Setup> {
        &self.0.setup
    }

    fn engine(&self) -> &Mailbox {
        &self.0.engine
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
            store.check_format()?;
            query(store, holders)
        })
        .await
    }

    /// Sends a command again and again, until it has an answer.
    async fn poll<T>(&self, command: impl Fn(Reply<Option<T>>) -> Command) -> Result<T> {
        let mut pause = Pause::default();
        loop {
            if let Some(answer) = self.engine().ask(&command).await? {
                return Ok(answer);
            }
            pause.wait().await;
        }
    }
}

/// A run's or a batch's hold on its jobs. Dropping it stops those that have not ended.
struct Caller {
    fleet: Fleet,
    id: CallerId,
    /// Whether the engine has nothing more to run for it.
    is_over: bool,
}

impl Caller {
    fn new(fleet: &Fleet) -> Self {
        Self { fleet: fleet.clone(), id: fleet.new_caller(), is_over: false }
    }

    fn stop(&self) {
        if !self.is_over {
            self.fleet.engine().send(Command::Halt { caller: self.id, halt: Halt::Stopped });
        }
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.stop();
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
