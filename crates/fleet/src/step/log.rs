//! Gathers an attempt's events for the store, in bounded memory however fast they come.

use std::{collections::VecDeque, pin::Pin, time::Duration};

use fleet_core::{Event, text};
use tokio::time::{Sleep, sleep};

/// How long an event may wait before other processes can see it.
const LATENCY: Duration = Duration::from_millis(200);
const MAX_BYTES: usize = 128 << 10;
/// Pieces of text are joined up to this size.
const JOINED_BYTES: usize = 8 << 10;

#[derive(Default)]
pub(super) struct Log {
    events: VecDeque<Event>,
    bytes: usize,
    dropped: bool,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Log {
    pub(super) fn push(&mut self, event: &Event) {
        let kept = |text| text::tail(text, MAX_BYTES / 2);
        match (self.events.back_mut(), event) {
            (Some(Event::Text { text: open }), Event::Text { text })
            | (Some(Event::Thinking { text: open }), Event::Thinking { text })
                if open.len() + text.len() <= JOINED_BYTES =>
            {
                open.push_str(text);
                self.bytes += text.len();
            }
            _ => {
                let stored = match event {
                    Event::Text { text } => Event::Text { text: kept(text).to_owned() },
                    Event::Thinking { text } => Event::Thinking { text: kept(text).to_owned() },
                    other => other.clone(),
                };
                self.dropped |= size(&stored) < size(event);
                self.bytes += size(&stored);
                self.events.push_back(stored);
            }
        }
        while self.bytes > MAX_BYTES
            && let Some(oldest) = self.events.pop_front()
        {
            self.bytes -= size(&oldest);
            self.dropped = true;
        }
    }

    pub(super) fn take(&mut self) -> Vec<Event> {
        let Self { events, dropped, .. } = std::mem::take(self);
        let gap =
            dropped.then(|| Event::Note { text: "some events came too fast to be kept".into() });
        gap.into_iter().chain(events).collect()
    }

    /// Takes the events once they have waited long enough. It is cancel-safe.
    pub(super) async fn due(&mut self) -> Vec<Event> {
        if self.events.is_empty() {
            return std::future::pending().await;
        }
        self.timer.get_or_insert_with(|| Box::pin(sleep(LATENCY))).await;
        self.take()
    }
}

/// About how much memory an event takes.
pub(super) fn size(event: &Event) -> usize {
    size_of::<Event>()
        + match event {
            Event::Text { text } | Event::Thinking { text } | Event::Note { text } => text.len(),
            Event::Tool(tool) => tool.id.len() + tool.detail.as_ref().map_or(0, String::len),
            _ => 0,
        }
}
