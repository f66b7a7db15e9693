//! The way to the dispatcher, from any thread.

use std::sync::mpsc;

use tokio::{runtime::Handle, sync::oneshot};

use super::Dispatcher;
use crate::{Error, Result, attempt::Update};

/// Answers a call, given whether its tick was committed.
type Reply = Box<dyn FnOnce(Result<()>) + Send>;
/// Work to do inside a tick. It is given the error if the tick has already failed.
type Call = Box<dyn FnOnce(Result<&mut Dispatcher>) -> (Result<()>, Reply) + Send>;

pub(super) enum Message {
    Call(Option<Handle>, Call),
    Update(i64, Update),
    /// The sender is dropped once the dispatcher has let go of everything.
    Close(oneshot::Sender<()>),
}

#[derive(Clone)]
pub(crate) struct Mailbox(mpsc::Sender<Message>);

impl Mailbox {
    pub(super) fn open() -> (Self, mpsc::Receiver<Message>) {
        let (sender, inbox) = mpsc::channel();
        (Self(sender), inbox)
    }

    /// Runs `work` in the next tick's transaction. The result comes once that is committed.
    /// Work that refuses its input must do so before it changes anything.
    pub(crate) fn call<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Dispatcher) -> Result<T> + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        let call: Call = Box::new(|dispatcher| {
            let result = dispatcher.and_then(work);
            let fatal = match &result {
                Err(error @ Error::Store { .. }) => Err(error.clone()),
                _ => Ok(()),
            };
            (fatal, Box::new(|committed| drop(answer.send(committed.and(result)))))
        });
        self.send(Message::Call(Handle::try_current().ok(), call));
        async { answered.await.unwrap_or(Err(Error::Closed)) }
    }

    /// As [`call`](Self::call), for work whose result nobody waits for.
    pub(crate) fn post(&self, work: impl FnOnce(&mut Dispatcher) -> Result<()> + Send + 'static) {
        drop(self.call(work));
    }

    pub(crate) fn update(&self, job: i64, update: Update) {
        self.send(Message::Update(job, update));
    }

    /// Ends the dispatcher and all that it runs. The receiver wakes when that is done.
    pub(crate) fn close(&self) -> oneshot::Receiver<()> {
        let (closing, closed) = oneshot::channel();
        self.send(Message::Close(closing));
        closed
    }

    fn send(&self, message: Message) {
        // Once the dispatcher has ended, dropping the message is what tells its sender.
        let _ = self.0.send(message);
    }
}
