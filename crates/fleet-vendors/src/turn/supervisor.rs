//! Runs any adapter's turn under deadlines, and keeps its transcript.

use std::{pin::pin, time::Duration};

use fleet_core::{
    Failure, FailureKind,
    adapter::{Adapter, Capabilities, Reporter, Turn},
    time::approximate,
};
use fleet_process::suspension::{Instant, sleep};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{
    Observer, Transcript,
    recorder::{BACKLOG, Recorder},
};

/// The deadlines of a turn. Neither a laptop's sleep nor time spent frozen counts towards them.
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
        let reporter = Reporter::new(sender, stop.clone()).with_inbox(observer.inbox());
        let Capabilities { streams, reports_tools, .. } = adapter.capabilities();
        let mut recorder = Recorder::new(adapter, turn, observer.secrets());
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
                    let watched = streams && !recorder.transcript.tool_running() && backlog.is_empty();
                    let Some(missed) = self.missed(started, heard, watched) else {
                        let left = self.timeout.saturating_sub(started.elapsed());
                        alarm.set(sleep(left.min(self.shortest_deadline() / 8)));
                        continue;
                    };
                    missed
                }
                Some(progress) = backlog.recv() => {
                    recorder.write(progress, observer).await;
                    recorder.catch_up(&mut backlog, observer).await;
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
        // Nothing that the turn started may touch its files once the caller has been told.
        fleet_process::kills_finished().await;

        recorder.catch_up(&mut backlog, observer).await;
        recorder.flush(observer).await;
        recorder.transcript.conclude(result);
        if reports_tools {
            recorder.transcript.require_evidence();
        }
        recorder.transcript.duration = started.elapsed();
        recorder.finish()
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
