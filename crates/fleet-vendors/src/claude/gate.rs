//! Spaces the CLI's starts. Two in the same instant can corrupt the config file that each rewrites.

use std::{
    fs::{File, TryLockError},
    sync::Arc,
    time::Duration,
};

use fleet_core::{Failure, adapter::Launch};
use fleet_process::{Host, Process};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

const STAGGER: Duration = Duration::from_millis(15);
/// A fleet that keeps the gate shut for this long has been suspended.
const PATIENCE: Duration = Duration::from_secs(2);

/// Lets one process start at a time. Its mutex keeps this fleet's in order, and a lock on a file
/// keeps other fleets out.
#[derive(Clone, Default)]
pub(super) struct Gate(Arc<Mutex<()>>);

impl Gate {
    pub(super) async fn start(&self, host: &Host, launch: &Launch) -> Result<Process, Failure> {
        let turn = self.0.clone().lock_owned().await;
        let lock = shut(host).await;
        let process = Process::spawn(host, launch).await;
        tokio::spawn(async move {
            sleep(STAGGER).await;
            drop((lock, turn));
        });
        process
    }
}

async fn shut(host: &Host) -> Option<File> {
    let file = File::create(host.private_dir("claude").ok()?.join("start.lock")).ok()?;
    let began = Instant::now();
    while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && began.elapsed() < PATIENCE {
        sleep(STAGGER / 5).await;
    }
    Some(file)
}
