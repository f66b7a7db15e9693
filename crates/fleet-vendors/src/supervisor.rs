//! Runs any adapter's turn under deadlines, and keeps its transcript.

use std::{future::Future, pin::pin, time::Duration};

use fleet_core::{
    Failure, FailureKind,
    adapter::{Adapter, Capabilities, Progress, Reporter, Turn},
    time::approximate,
};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use crate::{Redactor, Transcript};

/// Enough to keep an adapter reading, few enough that a slow observer bounds memory.
const BACKLOG: usize = 128;
/// With more pieces than this waiting, text comes faster than it can be passed on.
const FLOOD: usize = 16;
/// A flood is joined into pieces of up to this size, since each one wakes the caller's thread.
const JOINED_BYTES: usize = 16 << 10;

/// Watches a turn, and may end it.
pub trait Observer: Send {
    /// Takes the next piece of progress, with secrets already masked.
    fn observe(&mut self, progress: Progress) -> impl Future<Output = ()> + Send;

    /// Resolves, with the reason, when the turn should end early. It must be cancel-safe.
    fn interruption(&mut self) -> impl Future<Output = Failure> + Send {
        std::future::pending()
    }

    /// What to mask besides the adapter's own secrets.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }
}

impl Observer for () {
    async fn observe(&mut self, _: Progress) {}
}

impl Observer for Vec<Progress> {
    async fn observe(&mut self, progress: Progress) {
        self.push(progress);
    }
}

/// The deadlines of a turn. They run on the monotonic clock, so a laptop's sleep does not count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Supervisor {
    /// For the whole turn.
    pub timeout: Duration,
    /// For the first sign of life from an adapter that streams.
    pub first_output: Duration,
    /// For each later sign of life, unless a tool is running.
    pub idle: Duration,
    /// For the adapter to stop cleanly, before its processes are killed.
    pub grace: Duration,
}

impl Default for Supervisor {
    fn default() -> Self {
        Self {
            timeout: Duration::from_hours(1),
            first_output: Duration::from_mins(2),
            idle: Duration::from_mins(10),
            grace: Duration::from_secs(3),
        }
    }
}

impl Supervisor {
    /// Runs `turn` to its end. Dropping the future kills whatever the turn started.
    pub async fn run(
        &self,
        adapter: &dyn Adapter,
        turn: &Turn,
        observer: &mut impl Observer,
    ) -> Transcript {
        let (sender, mut backlog) = mpsc::channel(BACKLOG);
        let stop = CancellationToken::new();
        let reporter = Reporter::new(sender, stop.clone());
        let Capabilities { streams, reports_tools, .. } = adapter.capabilities();
        let mut scribe = Scribe::new(adapter, turn, observer.secrets());
        let started = Instant::now();
        let mut heard = None;
        let mut ending: Option<Failure> = None;

        let mut running = adapter.run(turn, &reporter);
        // The alarm may ring early: it is only moved when it does, not for every event.
        let mut alarm = pin!(sleep(self.shortest_deadline()));
        let result = loop {
            let reason = tokio::select! {
                biased;
                reason = observer.interruption(), if ending.is_none() => reason,
                () = &mut alarm => {
                    if let Some(reason) = &ending {
                        break Err(reason.clone());
                    }
                    let watched = streams && !scribe.transcript.tool_running() && backlog.is_empty();
                    let Some(missed) = self.missed(started, heard, watched) else {
                        let left = self.timeout.saturating_sub(started.elapsed());
                        alarm.set(sleep(left.min(self.shortest_deadline() / 8)));
                        continue;
                    };
                    missed
                }
                Some(progress) = backlog.recv() => {
                    scribe.write(progress, observer).await;
                    scribe.catch_up(&mut backlog, observer).await;
                    heard = Some(Instant::now());
                    continue;
                }
                // An answer that beat the stop is kept: it has been paid for.
                result = &mut running => break result.map_err(|own| ending.take().unwrap_or(own)),
            };
            ending = Some(reason);
            stop.cancel();
            alarm.set(sleep(self.grace));
        };
        drop(running);

        scribe.catch_up(&mut backlog, observer).await;
        scribe.flush(observer).await;
        scribe.transcript.conclude(result);
        if reports_tools {
            scribe.transcript.require_evidence();
        }
        scribe.transcript.duration = started.elapsed();
        scribe.finish()
    }

    fn shortest_deadline(&self) -> Duration {
        self.timeout.min(self.first_output).min(self.idle)
    }

    fn missed(&self, started: Instant, heard: Option<Instant>, watched: bool) -> Option<Failure> {
        let (kind, what, limit) = match heard {
            _ if started.elapsed() >= self.timeout => {
                (FailureKind::Timeout, "the job timed out after", self.timeout)
            }
            None if watched && started.elapsed() >= self.first_output => {
                (FailureKind::Stalled, "the agent printed nothing in its first", self.first_output)
            }
            Some(heard) if watched && heard.elapsed() >= self.idle => {
                (FailureKind::Stalled, "the agent was silent for", self.idle)
            }
            _ => return None,
        };
        Some(kind.because(format!("{what} {}", approximate(limit))))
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

/// Masks secrets in what an adapter reports, then records it and passes it on.
struct Scribe {
    transcript: Transcript,
    redactor: Redactor,
    held_text: String,
    held_thinking: String,
}

impl Scribe {
    fn new(adapter: &dyn Adapter, turn: &Turn, mut secrets: Vec<String>) -> Self {
        secrets.extend(adapter.secrets());
        for server in turn.mcp.iter().flat_map(|servers| servers.values()) {
            secrets.extend(crate::secrets::configured(&server.env).map(str::to_owned));
        }
        Self {
            transcript: Transcript::default(),
            redactor: Redactor::new(secrets),
            held_text: String::new(),
            held_thinking: String::new(),
        }
    }

    async fn write(&mut self, mut progress: Progress, observer: &mut impl Observer) {
        match &mut progress {
            Progress::Alive => return,
            Progress::Text(text) => self.redactor.piece(&mut self.held_text, text),
            Progress::Thinking(text) => self.redactor.piece(&mut self.held_thinking, text),
            Progress::Note(note) => self.redactor.message(note),
            Progress::NextMessage => self.flush(observer).await,
            Progress::Tool(tool) => {
                tool.detail.iter_mut().for_each(|detail| self.redactor.excerpt(detail));
                self.flush(observer).await;
            }
            _ => {}
        }
        self.pass(progress, observer).await;
    }

    /// Takes what is waiting without a look at the deadlines, which would slow a flood of events.
    async fn catch_up(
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

    async fn flush(&mut self, observer: &mut impl Observer) {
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

    fn finish(mut self) -> Transcript {
        self.redactor.speech(&mut self.transcript.text);
        self.transcript.data.iter_mut().for_each(|data| self.redactor.value(data));
        if let Some(failure) = &mut self.transcript.failure {
            self.redactor.message(&mut failure.message);
        }
        self.transcript
    }
}
