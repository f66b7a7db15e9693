//! What passes between an adapter and fleet while a turn runs.

use tokio::sync::{mpsc, watch};

use super::{CancellationToken, Conversation};
use crate::{Failure, FailureKind, Quota, Tool, Usage};

/// Something that an adapter learned during a turn.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Progress {
    /// The agent is at work, with nothing to show. It puts off the idle deadline.
    Alive,
    /// The vendor accepted the login. Text, thinking and tool calls imply it.
    Authenticated,
    /// The conversation's handle. Report it as soon as it is known, and again if it changes.
    Conversation(Conversation),
    /// The id of the model that is answering.
    Model(String),
    /// New text from the agent. Each piece is reported once.
    Text(String),
    /// The text that follows is a new message, though no tool call came between.
    NextMessage,
    /// New thinking.
    Thinking(String),
    /// A tool call began or ended.
    Tool(Tool),
    /// This turn's tokens so far.
    Usage(Usage),
    /// This turn's cost so far in US dollars, as the vendor states it.
    Cost(f64),
    /// The vendor has begun to bill for this turn, beyond the plan. Unless [`Turn::overage`](super::Turn::overage) allows
    /// that, the adapter must end a turn that is still going with a [`FailureKind::Quota`].
    Billed,
    /// A quota reading, perhaps of some windows only.
    Quota(Box<Quota>),
    /// Something that the caller should know.
    Note(String),
    /// The model has been given the [`Message`] with this id. One that is never reported is sent again.
    Heard(u64),
}

/// Something that a person says to a turn while it runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// A later message has a higher id.
    pub id: u64,
    /// It is text, as a prompt is.
    pub text: String,
}

/// The messages for a running turn. The default never has any.
#[derive(Clone, Debug, Default)]
pub struct Inbox {
    messages: Option<watch::Receiver<Vec<Message>>>,
    last: u64,
}

impl Inbox {
    /// An inbox of those `messages` whose ids are above `last`.
    pub fn new(messages: watch::Receiver<Vec<Message>>, last: u64) -> Self {
        Self { messages: Some(messages), last }
    }

    /// Waits for the next message. It is cancel-safe.
    pub async fn next(&mut self) -> Message {
        while let Some(messages) = &mut self.messages {
            let next = messages.borrow_and_update().iter().find(|it| it.id > self.last).cloned();
            if let Some(message) = next {
                self.last = message.id;
                return message;
            }
            if messages.changed().await.is_err() {
                break;
            }
        }
        std::future::pending().await
    }
}

/// An adapter's line to whoever supervises its turn.
#[derive(Clone, Debug)]
pub struct Reporter {
    progress: mpsc::Sender<Progress>,
    stop: CancellationToken,
    inbox: Inbox,
}

impl Reporter {
    /// A reporter that sends to `progress`, and asks the turn to end when `stop` is cancelled.
    pub fn new(progress: mpsc::Sender<Progress>, stop: CancellationToken) -> Self {
        Self { progress, stop, inbox: Inbox::default() }
    }

    /// The same reporter, for a turn that may be sent messages.
    pub fn with_inbox(self, inbox: Inbox) -> Self {
        Self { inbox, ..self }
    }

    /// The messages that come while the turn runs, for an adapter with [`Capabilities::steer`](super::Capabilities::steer).
    pub fn inbox(&self) -> Inbox {
        self.inbox.clone()
    }

    /// Reports progress, waiting while the supervisor is behind.
    pub async fn report(&self, progress: Progress) {
        // A closed channel means that this turn's future is about to be dropped.
        let _ = self.progress.send(progress).await;
    }

    /// Resolves when the turn should end early, with the failure to return.
    pub async fn stopping(&self) -> Failure {
        self.stop.cancelled().await;
        FailureKind::Stopped.because("the job was stopped")
    }
}
