//! Keeps a worker in the roster, with what it says of itself.

use std::{convert::Infallible, sync::atomic::Ordering, time::Duration};

use fleet::{AccountQuota, Freshness};
use fleet_cli::output;
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

use super::{BEAT, Worker};
use crate::protocol::Room;

/// The time between heartbeats while there is no news. Temporal's cloud bills for each.
const IDLE_BEAT: Duration = Duration::from_secs(10);
/// A little less than the server's.
const PATIENCE: Duration = Duration::from_secs(25);

pub(super) async fn attend(worker: &Worker, id: &str) -> Infallible {
    loop {
        let attendance = match worker.cluster.sign_on(id).await {
            Ok(Some(attendance)) => attendance,
            Ok(None) => continue,
            Err(error) => {
                output::warn(format!("cannot join the cluster, and will try again: {error:#}"));
                sleep(BEAT).await;
                continue;
            }
        };
        output::note(format!("{} has joined the queue `{}`", worker.name, worker.cluster.queue()));
        let changes = Mutex::new(worker.presence.subscribe());
        changes.lock().await.mark_changed();
        let news = || async {
            let mut changes = changes.lock().await;
            let any_change = async {
                while timeout(BEAT, changes.changed()).await.is_err()
                    && !worker.is_amended.swap(false, Ordering::Relaxed)
                {}
            };
            let _ = timeout(IDLE_BEAT, any_change).await;
            changes.borrow_and_update().clone()
        };
        attendance.keep_alive_for(PATIENCE, news).await;
        output::warn("lost touch with the server, and will join again when it is back");
    }
}

/// Keeps the quota in the presence up to date. It asks the vendors once; after that, jobs do.
pub(super) async fn tell_quota(worker: &Worker) -> Infallible {
    let mut freshness = Freshness::Recent;
    loop {
        let job_ended = worker.job_ended.notified();
        match worker.fleet.quotas(worker.policy.accounts(), freshness).await {
            Ok(accounts) => {
                let quota = accounts.into_iter().map(room).collect();
                // The first is sent at once, and the rest go with whichever heartbeat is next.
                worker.presence.send_if_modified(|presence| {
                    std::mem::replace(&mut presence.quota, quota).is_empty()
                });
            }
            Err(error) => tracing::info!("cannot read the quota: {error}"),
        }
        freshness = Freshness::Stored;
        sleep(BEAT / 2).await;
        let _ = timeout(IDLE_BEAT, job_ended).await;
    }
}

fn room(AccountQuota { account, vendor, state, read_at, quota, until, .. }: AccountQuota) -> Room {
    let state = serde_json::json!(state).as_str().unwrap_or_default().to_owned();
    Room { account, vendor, state, windows: quota.windows, read_at, until }
}
