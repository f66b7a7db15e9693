//! Takes what an adapter reports to the transcript and the observer.

use fleet_core::adapter::{Adapter, Progress, Turn};
use fleet_process::Redactor;
use tokio::sync::mpsc;

use super::{Observer, Transcript};

/// Enough to keep an adapter reading, few enough that a slow observer bounds memory.
pub(super) const BACKLOG: usize = 128;
/// With more pieces than this waiting, text comes faster than it can be passed on.
const FLOOD: usize = 16;
/// A flood is joined into pieces of up to this size, since each one wakes the caller's thread.
const JOINED_BYTES: usize = 16 << 10;

/// Masks secrets in what an adapter reports, then records it and passes it on.
pub(super) struct Recorder {
    pub(super) transcript: Transcript,
    redactor: Redactor,
    held_text: String,
    held_thinking: String,
}

impl Recorder {
    pub(super) fn new(adapter: &dyn Adapter, turn: &Turn, mut secrets: Vec<String>) -> Self {
        secrets.extend(adapter.secrets());
        for server in turn.mcp.iter().flat_map(|servers| servers.values()) {
            secrets.extend(fleet_process::secrets::configured(&server.env).map(str::to_owned));
        }
        Self {
            transcript: Transcript::default(),
            redactor: Redactor::new(secrets),
            held_text: String::new(),
            held_thinking: String::new(),
        }
    }

    pub(super) async fn write(&mut self, mut progress: Progress, observer: &mut impl Observer) {
        match &mut progress {
            Progress::Alive => return,
            Progress::Text(text) => self.redactor.piece(&mut self.held_text, text),
            Progress::Thinking(text) => self.redactor.piece(&mut self.held_thinking, text),
            Progress::Note(note) => self.redactor.message(note),
            Progress::NextMessage => self.flush(observer).await,
            Progress::Tool(tool) => {
                if let Some(detail) = &mut tool.detail {
                    self.redactor.excerpt(detail);
                }
                self.flush(observer).await;
            }
            _ => {}
        }
        self.pass(progress, observer).await;
    }

    /// Takes what is waiting without a look at the deadlines, which would slow a flood of events.
    pub(super) async fn catch_up(
        &mut self,
        backlog: &mut mpsc::Receiver<Progress>,
        observer: &mut impl Observer,
    ) {
        let is_flood = backlog.len() > FLOOD;
        let mut waiting = std::iter::from_fn(|| backlog.try_recv().ok()).take(BACKLOG).peekable();
        while let Some(mut progress) = waiting.next() {
            while is_flood && waiting.next_if(|next| join(&mut progress, next)).is_some() {}
            self.write(progress, observer).await;
        }
    }

    pub(super) async fn flush(&mut self, observer: &mut impl Observer) {
        let thinking = std::mem::take(&mut self.held_thinking);
        self.pass(Progress::Thinking(thinking), observer).await;
        let text = std::mem::take(&mut self.held_text);
        self.pass(Progress::Text(text), observer).await;
    }

    async fn pass(&mut self, progress: Progress, observer: &mut impl Observer) {
        if !matches!(&progress, Progress::Text(text) | Progress::Thinking(text) if text.is_empty())
        {
            self.transcript.record(&progress);
            observer.observe(progress).await;
        }
    }

    pub(super) fn finish(mut self) -> Transcript {
        self.redactor.speech(&mut self.transcript.text);
        if let Some(data) = &mut self.transcript.data {
            self.redactor.value(data);
        }
        if let Some(failure) = &mut self.transcript.failure {
            self.redactor.message(&mut failure.message);
        }
        self.transcript
    }
}

/// Adds `next` to `piece` if both are small pieces of the same speech, and says whether it did.
fn join(piece: &mut Progress, next: &Progress) -> bool {
    match (piece, next) {
        (Progress::Text(piece), Progress::Text(next))
        | (Progress::Thinking(piece), Progress::Thinking(next))
            if piece.len() + next.len() <= JOINED_BYTES =>
        {
            piece.push_str(next);
            true
        }
        _ => false,
    }
}
