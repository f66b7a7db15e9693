//! How news gets from the engine and from running attempts to a caller.

use std::sync::Arc;

use fleet_core::{Event, batch::Halt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::log;
use crate::{Error, ids::JobId, store::JobRow, submit::batch::BatchEvent};

/// How far a caller may fall behind with a job's events before the job waits for it.
const BACKLOG_BYTES: usize = 4 << 20;

/// Something that a caller is told.
pub(crate) enum Signal {
    Event(Event),
    /// An event of one of a batch's jobs.
    JobEvent(Box<BatchEvent>),
    /// A batch's job has an outcome, which is in the store.
    Ended(JobId),
    /// These jobs have been added to a batch.
    Added(Vec<JobId>),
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
    /// In a batch, the two ids of the job whose events these are.
    job: Option<Arc<(String, Option<String>)>>,
}

/// The receiving end.
pub(crate) struct Signals(mpsc::UnboundedReceiver<Parcel>);

impl Outlet {
    pub(crate) fn open() -> (Self, Signals) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (
            Self { sender, room: Arc::new(Semaphore::new(BACKLOG_BYTES)), job: None },
            Signals(receiver),
        )
    }

    /// The same outlet, for the events of one job of a batch.
    pub(crate) fn for_job(&self, job: &JobRow) -> Self {
        Self { job: Some(Arc::new((job.id.clone(), job.label.clone()))), ..self.clone() }
    }

    /// The signal that carries `event`.
    pub(crate) fn signal(&self, event: Event) -> Signal {
        match self.job.as_deref().cloned() {
            Some((job, id)) => Signal::JobEvent(Box::new(BatchEvent { job, id, event })),
            None => Signal::Event(event),
        }
    }

    /// Sends an event, waiting while the caller is far behind.
    pub(crate) async fn send_paced(&self, event: Event) {
        let size = log::size(&event).min(BACKLOG_BYTES) as u32;
        let room = self.room.clone().acquire_many_owned(size).await.ok();
        let _ = self.sender.send((self.signal(event), room));
    }

    pub(crate) fn send(&self, signal: Signal) {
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
