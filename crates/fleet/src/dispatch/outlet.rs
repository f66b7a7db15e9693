//! How news gets from the dispatcher to a caller.

use std::sync::{Arc, mpsc as sync_mpsc};

use fleet_core::Event;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::Halt;
use crate::{Error, store::Durability};

/// How far a caller may fall behind with a job's events before the job waits for it.
const BACKLOG_BYTES: usize = 4 << 20;

/// Something that a caller is told.
pub(crate) enum Signal {
    Event(Event),
    /// A batch's job has an outcome, which is in the store.
    Ended(i64),
    /// A batch has nothing more to run.
    Over(Option<Halt>),
    Failed(Error),
}

type Parcel = (Signal, Option<OwnedSemaphorePermit>);

/// The sending end of one caller's signals.
#[derive(Clone)]
pub(crate) struct Outlet {
    sender: mpsc::UnboundedSender<Parcel>,
    room: Arc<Semaphore>,
}

/// The receiving end.
pub(crate) struct Signals(mpsc::UnboundedReceiver<Parcel>);

impl Outlet {
    pub(crate) fn open() -> (Self, Signals) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self { sender, room: Arc::new(Semaphore::new(BACKLOG_BYTES)) }, Signals(receiver))
    }

    /// Sends an event, waiting while the caller is far behind.
    pub(crate) async fn send_paced(&self, event: Event) {
        let size = crate::attempt::size(&event).min(BACKLOG_BYTES) as u32;
        let room = self.room.clone().acquire_many_owned(size).await.ok();
        let _ = self.sender.send((Signal::Event(event), room));
    }

    fn send(&self, signal: Signal) {
        // A caller that has gone has also had its work stopped.
        let _ = self.sender.send((signal, None));
    }
}

impl Signals {
    /// It is cancel-safe.
    pub(crate) async fn next(&mut self) -> Signal {
        self.0.recv().await.map_or(Signal::Failed(Error::Closed), |(signal, _)| signal)
    }

    pub(crate) fn try_next(&mut self) -> Option<Signal> {
        self.0.try_recv().ok().map(|(signal, _)| signal)
    }
}

/// Holds back each outcome until it is on the disk. It has a thread of its own, so that jobs go on
/// starting meanwhile and one sync covers all the outcomes that came during the last.
pub(super) struct Publisher(sync_mpsc::Sender<(Outlet, Signal)>);

impl Publisher {
    pub(super) fn new(durability: Durability) -> Self {
        let (sender, inbox) = sync_mpsc::channel::<(Outlet, Signal)>();
        std::thread::spawn(move || {
            while let Ok(first) = inbox.recv() {
                let waiting: Vec<_> = [first].into_iter().chain(inbox.try_iter()).collect();
                let is_outcome =
                    |signal: &Signal| matches!(signal, Signal::Event(_) | Signal::Ended(_));
                let synced = if waiting.iter().any(|(_, s)| is_outcome(s)) {
                    durability.sync()
                } else {
                    Ok(())
                };
                for (outlet, signal) in waiting {
                    outlet.send(synced.clone().map_or_else(Signal::Failed, |()| signal));
                }
            }
        });
        Self(sender)
    }

    pub(super) fn send(&self, outlet: &Outlet, signal: Signal) {
        match signal {
            Signal::Event(ref event) if !matches!(event, Event::Done { .. }) => outlet.send(signal),
            _ => drop(self.0.send((outlet.clone(), signal))),
        }
    }
}
