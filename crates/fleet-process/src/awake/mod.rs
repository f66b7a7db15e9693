//! Keeps the machine from going to sleep by itself while there is work.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::{
    sync::{
        OnceLock,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    time::{Duration, Instant},
};

use system::Hold;

use crate::host::Host;

/// Work that is over sooner than this starts no program.
const DELAY: Duration = Duration::from_secs(2);
/// A machine that has long been idle sleeps as soon as it may, so a hold bridges short gaps, such as
/// that between a batch and its merge.
const LINGER: Duration = Duration::from_secs(3);

/// Holds the machine awake for as long as any of its [`Awake`]s lives.
///
/// The hold ends when this and they are dropped, or when the process ends in any way. A machine that
/// has no means, or refuses, is left to sleep.
#[derive(Debug, Default)]
pub struct Keeper(OnceLock<Sender<Change>>);

/// A reason to stay awake.
#[must_use = "dropping it lets the machine sleep"]
#[derive(Debug)]
pub struct Awake(Sender<Change>);

enum Change {
    Claimed,
    Released,
    /// The sender is dropped once the hold has been given up.
    Interrupted(Sender<()>),
}

impl Keeper {
    /// Gives it a reason. It does not block.
    pub fn claim(&self, host: &Host) -> Awake {
        let changes = self.0.get_or_init(|| {
            let (sender, changes) = mpsc::channel();
            let host = host.clone();
            // With no thread there is no hold, which is no reason to stop the work.
            let _ = std::thread::Builder::new().spawn(move || keep(&host, &changes));
            sender
        });
        let _ = changes.send(Change::Claimed);
        Awake(changes.clone())
    }

    /// Gives up the hold now, for a process that is about to be stopped. If there is still a reason,
    /// it is taken again after a while. This may block for a moment.
    pub fn interrupt(&self) {
        let Some(changes) = self.0.get() else { return };
        let (done, wait) = mpsc::channel();
        let _ = changes.send(Change::Interrupted(done));
        let _ = wait.recv_timeout(Duration::from_millis(500));
    }
}

impl Drop for Awake {
    fn drop(&mut self) {
        let _ = self.0.send(Change::Released);
    }
}

/// One thread takes and gives up every hold, since on Windows a hold belongs to its thread.
fn keep(host: &Host, changes: &Receiver<Change>) {
    let mut claims = 0_usize;
    let mut hold: Option<Hold> = None;
    let mut is_refused = false;
    // When to take the hold, or to give it up.
    let mut due: Option<Instant> = None;
    loop {
        let wait = due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
        let change = changes.recv_timeout(wait);
        if change.is_err() {
            due = None;
        }
        match change {
            Ok(Change::Claimed) => claims += 1,
            Ok(Change::Released) => claims -= 1,
            Ok(Change::Interrupted(_done)) => {
                hold = None;
                due = None;
            }
            Err(RecvTimeoutError::Timeout) if claims == 0 => hold = None,
            Err(RecvTimeoutError::Timeout) => match Hold::take(host) {
                Ok(taken) => {
                    tracing::info!("keeping the machine awake");
                    hold = Some(taken);
                }
                Err(error) => {
                    tracing::warn!("cannot keep the machine awake: {error}");
                    is_refused = true;
                }
            },
            Err(RecvTimeoutError::Disconnected) => return,
        }
        // Later work may ask again.
        is_refused &= claims > 0;
        due = match (claims > 0, hold.is_some()) {
            (true, false) if !is_refused => due.or(Some(Instant::now() + DELAY)),
            (false, true) => due.or(Some(Instant::now() + LINGER)),
            // A run of short jobs counts as one piece of work.
            (false, false) => due,
            (true, _) => None,
        };
    }
}
