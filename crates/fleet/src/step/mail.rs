//! One attempt's account of the messages that people send to its job.

use std::collections::HashSet;

use fleet_core::adapter::{Inbox, Message};
use tokio::sync::watch;

use crate::store::Delivery;

const IN_DOUBT: &str = "This may have reached you already. If so, do not act on it twice.";

pub(crate) struct Mail {
    /// All the job's messages, oldest first. The engine adds to them.
    messages: watch::Receiver<Vec<Message>>,
    heard: HashSet<u64>,
    /// Any message up to this id may have reached an agent.
    last_sent: u64,
    /// Any message up to this id was sent before the job's own prompt was.
    last_inherited: u64,
    /// The messages in the running turn's prompt, until the agent shows that it has read that.
    in_prompt: Vec<u64>,
    pub(super) interruption: Interruption,
}

/// Whether a new message ends the running turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Interruption {
    Never,
    /// Once the agent has shown any work.
    AfterWork,
    AtOnce,
    /// One has.
    Done,
}

impl Mail {
    /// The mail of a job that has these `stored` messages, and the means to replace them by more.
    pub(crate) fn open(
        stored: Vec<(Message, Delivery)>,
        last_inherited: u64,
    ) -> (Self, watch::Sender<Vec<Message>>) {
        let ids =
            |is: fn(Delivery) -> bool| stored.iter().filter(move |it| is(it.1)).map(|it| it.0.id);
        let heard = ids(|delivery| delivery == Delivery::Heard).collect();
        let last_sent = ids(|delivery| delivery != Delivery::New).max().unwrap_or_default();
        let (sender, messages) = watch::channel(stored.into_iter().map(|it| it.0).collect());
        let interruption = Interruption::Never;
        (
            Self {
                messages,
                heard,
                last_sent,
                last_inherited,
                in_prompt: Vec::new(),
                interruption,
            },
            sender,
        )
    }

    pub(super) fn has_unheard(&self) -> bool {
        self.messages.borrow().iter().any(|message| !self.heard.contains(&message.id))
    }

    pub(super) fn last_sent(&self) -> u64 {
        self.last_sent
    }

    /// Puts messages around a prompt, in the order in which they were sent. A new conversation is
    /// told everything, and any other only what it has not heard.
    pub(super) fn add_to(&mut self, prompt: &mut String, is_new_conversation: bool) {
        let mut before = String::new();
        for message in self.messages.borrow().iter() {
            let is_heard = self.heard.contains(&message.id);
            if is_heard && !is_new_conversation {
                continue;
            }
            let mut text = message.text.clone();
            if message.id <= self.last_sent && !is_new_conversation {
                text += &format!("\n\n{IN_DOUBT}");
            }
            if message.id <= self.last_inherited {
                before += &format!("The user said earlier:\n\n{text}\n\n");
            } else {
                *prompt += &format!("\n\nThe user adds:\n\n{text}");
            }
            if !is_heard {
                self.in_prompt.push(message.id);
            }
            self.last_sent = self.last_sent.max(message.id);
        }
        if !before.is_empty() {
            *prompt = format!("{before}And since then:\n\n{prompt}");
        }
    }

    pub(super) fn is_any_in_prompt(&self) -> bool {
        !self.in_prompt.is_empty()
    }

    /// The messages that come after those.
    pub(super) fn inbox(&self) -> Inbox {
        Inbox::new(self.messages.clone(), self.last_sent)
    }

    /// Takes in that the agent has read its prompt, and gives the messages that were in that.
    pub(super) fn prompt_was_read(&mut self) -> Vec<u64> {
        if self.interruption == Interruption::AfterWork {
            self.interruption = Interruption::AtOnce;
        }
        std::mem::take(&mut self.in_prompt)
    }

    /// Takes in that the model has a message, and gives its text if that is news.
    pub(super) fn was_heard(&mut self, id: u64) -> Option<String> {
        let text = self.messages.borrow().iter().find(|message| message.id == id)?.text.clone();
        self.heard.insert(id).then_some(text)
    }

    /// Ends a turn, whose adapter has read its inbox if it `steers`. Says whether a message ended it.
    pub(super) fn end_turn(&mut self, steers: bool) -> bool {
        self.in_prompt.clear();
        if steers && let Some(last) = self.messages.borrow().last() {
            self.last_sent = last.id;
        }
        std::mem::replace(&mut self.interruption, Interruption::Never) == Interruption::Done
    }

    /// Resolves when a message is to end the running turn. It is cancel-safe.
    pub(super) async fn interrupts(&mut self) {
        if self.interruption != Interruption::AtOnce {
            return std::future::pending().await;
        }
        self.inbox().next().await;
        self.interruption = Interruption::Done;
    }
}
