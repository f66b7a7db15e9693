//! Keeps connections warm between turns, and retires them by age, idleness and use.

use std::{
    ops::Deref,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use fleet_core::Failure;
use tokio::{sync::OnceCell, time::Instant};
use tokio_util::task::TaskTracker;

/// A connection that can serve many turns.
pub(crate) trait Reusable: Send + Sync + 'static {
    /// Whether its process is still running.
    fn is_open(&self) -> bool;

    /// Ends it in the vendor's clean way.
    fn close(&self) -> impl Future<Output = ()> + Send;
}

/// When a connection stops taking turns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lifespan {
    /// Turns in all.
    pub(crate) turns: usize,
    /// Turns at once.
    pub(crate) at_once: usize,
    pub(crate) age: Duration,
    pub(crate) idle: Duration,
}

impl Lifespan {
    pub(crate) const DEFAULT: Self = Self {
        turns: 200,
        at_once: 16,
        age: Duration::from_mins(30),
        idle: Duration::from_secs(30),
    };
}

/// Connections, each under the key of all that was fixed when its process started.
pub(crate) struct Pool<K, C> {
    shared: Arc<Shared<K, C>>,
}

struct Shared<K, C> {
    lifespan: Lifespan,
    entries: Mutex<Vec<Entry<K, C>>>,
    closing: TaskTracker,
}

struct Entry<K, C> {
    key: K,
    connection: Arc<OnceCell<C>>,
    born: Instant,
    last_used: Instant,
    turns: usize,
    active: usize,
    retired: bool,
}

/// One turn's share of a connection.
pub(crate) struct Checkout<K: Send + 'static, C: Reusable> {
    shared: Arc<Shared<K, C>>,
    connection: Arc<OnceCell<C>>,
    /// Whether the connection had served a turn before this one.
    pub(crate) reused: bool,
}

impl<K: PartialEq + Send + 'static, C: Reusable> Pool<K, C> {
    pub(crate) fn new(lifespan: Lifespan) -> Self {
        let shared = Shared { lifespan, entries: Mutex::default(), closing: TaskTracker::new() };
        Self { shared: Arc::new(shared) }
    }

    /// A share of a connection for `key`. Turns that arrive together wait for one `connect`.
    pub(crate) async fn checkout(
        &self,
        key: K,
        connect: impl Future<Output = Result<C, Failure>>,
    ) -> Result<Checkout<K, C>, Failure> {
        let checkout = self.reserve(key);
        checkout.connection.get_or_try_init(|| connect).await?;
        Ok(checkout)
    }

    /// Gives the present connections no more turns. Busy ones close when their turns end.
    pub(crate) fn retire_all(&self) {
        for entry in self.shared.entries().iter_mut() {
            entry.retired = true;
        }
        self.shared.close_spent();
    }

    /// Retires all connections, and waits for the idle ones to close.
    pub(crate) async fn close(&self) {
        self.retire_all();
        self.shared.closing.close();
        self.shared.closing.wait().await;
    }

    fn reserve(&self, key: K) -> Checkout<K, C> {
        let lifespan = &self.shared.lifespan;
        let mut entries = self.shared.entries();
        let has_room = |entry: &Entry<K, C>| {
            entry.key == key && entry.active < lifespan.at_once && !entry.is_spent(lifespan)
        };
        let index = entries.iter().position(has_room).unwrap_or_else(|| {
            let now = Instant::now();
            entries.push(Entry {
                key,
                connection: Arc::default(),
                born: now,
                last_used: now,
                turns: 0,
                active: 0,
                retired: false,
            });
            entries.len() - 1
        });
        let entry = &mut entries[index];
        let reused = entry.connection.initialized() && entry.turns > entry.active;
        entry.turns += 1;
        entry.active += 1;
        Checkout { shared: self.shared.clone(), connection: entry.connection.clone(), reused }
    }
}

impl<K, C: Reusable> Entry<K, C> {
    fn is_spent(&self, lifespan: &Lifespan) -> bool {
        self.retired
            || self.turns >= lifespan.turns
            || self.born.elapsed() >= lifespan.age
            || self.active == 0 && self.last_used.elapsed() >= lifespan.idle
            || self.connection.get().is_some_and(|connection| !connection.is_open())
    }
}

impl<K, C: Reusable> Shared<K, C> {
    fn entries(&self) -> MutexGuard<'_, Vec<Entry<K, C>>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn close_spent(&self) {
        /// Each can hold hundreds of megabytes, so a batch of many keys must not keep them all.
        const MAX_IDLE: usize = 4;
        let mut entries = self.entries();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.last_used));
        let idle = entries.iter_mut().filter(|entry| entry.active == 0);
        for entry in idle.skip(MAX_IDLE) {
            entry.retired = true;
        }
        for entry in entries.extract_if(.., |e| e.active == 0 && e.is_spent(&self.lifespan)) {
            self.closing.spawn(async move {
                if let Some(connection) = entry.connection.get() {
                    connection.close().await;
                }
            });
        }
    }
}

impl<K: Send + 'static, C: Reusable> Checkout<K, C> {
    /// Gives the connection no more turns. It closes when those that it has are over.
    pub(crate) fn retire(&self) {
        self.update(|entry| entry.retired = true);
    }

    fn update(&self, change: impl FnOnce(&mut Entry<K, C>)) {
        let mut entries = self.shared.entries();
        let own = entries.iter_mut().find(|entry| Arc::ptr_eq(&entry.connection, &self.connection));
        change(own.expect("an entry stays while it has a turn"));
    }
}

impl<K: Send + 'static, C: Reusable> Deref for Checkout<K, C> {
    type Target = C;

    fn deref(&self) -> &C {
        self.connection.get().expect("a checkout is handed out once it is connected")
    }
}

impl<K: Send + 'static, C: Reusable> Drop for Checkout<K, C> {
    fn drop(&mut self) {
        self.update(|entry| {
            entry.active -= 1;
            entry.last_used = Instant::now();
        });
        // With no runtime left, dropping the pool kills the process.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        self.shared.close_spent();
        let shared = Arc::downgrade(&self.shared);
        let idle = self.shared.lifespan.idle;
        runtime.spawn(async move {
            tokio::time::sleep(idle).await;
            if let Some(shared) = shared.upgrade() {
                shared.close_spent();
            }
        });
    }
}
