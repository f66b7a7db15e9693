//! `--notify`: tells a command of the user's how a batch has ended.

use std::{path::Path, time::Duration};

use anyhow::{Result, bail};
use fleet::{
    BatchRun, Fleet,
    internal::{in_shell, text},
};
use fleet_process::{Host, Process, suspension::timeout};

use crate::{advice, exit::Exit, interrupts::Interrupts, output};

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Runs `command` for a batch that has `ended` so. Whatever comes of that is only a warning.
pub(super) async fn after(
    ended: &Result<Exit>,
    fleet: &Fleet,
    run: &mut BatchRun,
    command: &str,
    folder: &Path,
    interrupts: &mut Interrupts,
) {
    // Whoever sent the signal knows, and wants the process gone.
    if matches!(ended, Ok(Exit::Interrupted | Exit::Terminated)) {
        return;
    }
    let notify = async {
        // After an error, jobs may still be running.
        run.abandon().await;
        let report = fleet.report(&run.info().id).await?;
        send(command, folder, output::report::json(report)?).await
    };
    tokio::select! {
        sent = notify => if let Err(error) = sent {
            output::warn(format!("--notify failed: {}", advice::on_error(&error)));
        },
        _ = interrupts.next() => output::warn("--notify was interrupted"),
    }
}

async fn send(command: &str, folder: &Path, json: String) -> Result<()> {
    let host = Host::default();
    let folder = if folder.is_dir() { folder } else { Path::new(".") };
    let mut process = Process::spawn(&host, &in_shell(&host, command, folder)).await?;
    process.send(json + "\n");
    process.close_stdin();
    let Ok(status) = timeout(TIME_LIMIT, process.exited()).await else {
        bail!("it took longer than {}s, and was killed", TIME_LIMIT.as_secs());
    };
    match text::last_words(process.stderr(), 500) {
        _ if status.success() => Ok(()),
        "" => bail!("{status}"),
        said => bail!("{status}: {said}"),
    }
}
