//! What a tick is to start, to tell and to answer, once it has been committed.

use std::sync::mpsc;

use fleet_core::Event;
use futures_util::future::BoxFuture;
use tokio::{runtime::Handle, task::JoinSet};

use super::{Presence, Reply};
use crate::{
    Result,
    step::{Outlet, Signal},
    store::Durability,
};

/// Sends an answer, or else the error that kept its tick from being committed.
type Answer = Box<dyn FnOnce(Result<()>) + Send>;

pub(super) struct Outbox {
    signals: Vec<(Outlet, Signal)>,
    to_spawn: Vec<BoxFuture<'static, ()>>,
    answers: Vec<Answer>,
    /// The runtime of the latest caller, on which tasks run.
    runtime: Option<Handle>,
    tasks: JoinSet<()>,
    /// Leads to the thread that holds back outcomes until they are on the disk.
    after_sync: mpsc::Sender<(Outlet, Signal)>,
}

impl Outbox {
    pub(super) fn new(durability: Durability) -> Self {
        let (after_sync, inbox) = mpsc::channel();
        std::thread::spawn(move || sync_and_send(&inbox, &durability));
        Self {
            signals: Vec::new(),
            to_spawn: Vec::new(),
            answers: Vec::new(),
            runtime: None,
            tasks: JoinSet::new(),
            after_sync,
        }
    }

    pub(super) fn use_runtime(&mut self, runtime: Option<Handle>) {
        if runtime.is_some() {
            self.runtime = runtime;
        }
    }

    pub(super) fn publish(&mut self, outlet: &Outlet, signal: Signal) {
        self.signals.push((outlet.clone(), signal));
    }

    pub(super) fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.to_spawn.push(Box::pin(task));
    }

    pub(super) fn reply<T: Send + 'static>(&mut self, reply: Reply<T>, answer: Result<T>) {
        // Whoever asked may have stopped listening.
        self.answers.push(Box::new(|committed| drop(reply.send(committed.and(answer)))));
    }

    pub(super) fn deliver(&mut self, committed: &Result<()>, presence: &Presence) {
        // Signals go first, so that a job's own events come after its `started`.
        self.send_signals();
        while self.tasks.try_join_next().is_some() {}
        if let Some(runtime) = &self.runtime {
            for task in self.to_spawn.drain(..) {
                self.tasks.spawn_on(presence.outlast(task), runtime);
            }
        }
        for answer in self.answers.drain(..) {
            answer(committed.clone());
        }
    }

    /// Takes back all that this tick was to do, and ends the tasks of earlier ones.
    pub(super) fn abort(&mut self) {
        self.signals.clear();
        self.to_spawn.clear();
        self.tasks.abort_all();
    }

    pub(super) fn close(mut self) -> JoinSet<()> {
        self.send_signals();
        self.tasks
    }

    fn send_signals(&mut self) {
        for (outlet, signal) in self.signals.drain(..) {
            match &signal {
                Signal::Event(event) if !matches!(event, Event::Done { .. }) => outlet.send(signal),
                Signal::JobEvent(_) => outlet.send(signal),
                // That thread ends only when this sender is dropped.
                _ => drop(self.after_sync.send((outlet, signal))),
            }
        }
    }
}

/// Jobs go on starting while the disk is synced, and one sync covers all the outcomes that came
/// during the last.
fn sync_and_send(inbox: &mpsc::Receiver<(Outlet, Signal)>, durability: &Durability) {
    while let Ok(first) = inbox.recv() {
        let waiting: Vec<_> = [first].into_iter().chain(inbox.try_iter()).collect();
        let has_outcome =
            waiting.iter().any(|(_, signal)| matches!(signal, Signal::Event(_) | Signal::Ended(_)));
        let synced = if has_outcome { durability.sync() } else { Ok(()) };
        for (outlet, signal) in waiting {
            match &synced {
                Ok(()) => outlet.send(signal),
                Err(error) => outlet.send(Signal::Failed(error.clone())),
            }
        }
    }
}
