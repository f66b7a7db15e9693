//! Ctrl-C and SIGTERM, for a command that ends its jobs in good order.

use std::{io, time::Duration};

use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{exit::Exit, platform::Signals};

/// How long a command may leave a signal unheard, as it does when it is stuck in a write.
const PATIENCE: Duration = Duration::from_secs(3);

/// While this exists a signal is the command's to handle. One that it does not take in a few
/// seconds ends the process, and with that its agents.
pub struct Interrupts {
    heard: mpsc::Receiver<Exit>,
    _listener: AbortOnDropHandle<()>,
}

impl Interrupts {
    /// Starts listening.
    pub fn listen() -> io::Result<Self> {
        let (mut signals, (tell, heard)) = (Signals::listen()?, mpsc::channel(1));
        let listener = tokio::spawn(async move {
            loop {
                let exit = signals.next().await;
                let _ = tell.try_send(exit);
                if timeout(PATIENCE, tell.reserve()).await.is_err() {
                    std::process::exit(exit as i32);
                }
            }
        });
        Ok(Self { heard, _listener: AbortOnDropHandle::new(listener) })
    }

    /// The exit code that the next signal calls for. It is cancel-safe.
    pub async fn next(&mut self) -> Exit {
        self.heard.recv().await.expect("the listener lives as long as this")
    }
}

/// Ends the process in a few seconds, unless the result is dropped first. It guards a write that
/// comes after a signal has been taken, which a reader that takes no more would hold up for ever.
pub(crate) fn exit_if_stuck(exit: Exit) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        sleep(PATIENCE).await;
        std::process::exit(exit as i32);
    }))
}
