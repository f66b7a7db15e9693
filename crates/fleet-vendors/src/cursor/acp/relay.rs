//! Corrects a turn's tool calls on their way from a transport to the supervisor.

use std::pin::pin;

use fleet_core::{
    Tool,
    adapter::{Progress, Reporter},
};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

/// Runs `turn` with a reporter of its own, and passes on what it reports to `reporter`.
pub(super) async fn correcting<F: Future>(
    reporter: &Reporter,
    correct: impl Fn(&mut Tool),
    turn: impl FnOnce(Reporter) -> F,
) -> F::Output {
    let (sender, mut reports) = mpsc::channel(1);
    let stop = CancellationToken::new();
    let pass_on = async |mut progress| {
        if let Progress::Tool(tool) = &mut progress {
            correct(tool);
        }
        reporter.report(progress).await;
    };
    let mut turn = pin!(turn(Reporter::new(sender, stop.clone())));
    let output = loop {
        tokio::select! {
            output = &mut turn => break output,
            Some(progress) = reports.recv() => pass_on(progress).await,
            _ = reporter.stopping(), if !stop.is_cancelled() => stop.cancel(),
        }
    };
    while let Ok(progress) = reports.try_recv() {
        pass_on(progress).await;
    }
    output
}
