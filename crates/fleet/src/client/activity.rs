//! What all fleet processes are doing, as it changes.

use std::time::Duration;

use futures_util::Stream;

use super::Fleet;
use crate::{Activity, Result};

/// How often to look for a change.
const POLL: Duration = Duration::from_millis(500);

impl Fleet {
    /// The work of all fleet processes: as it is now, and again after each change. Each list holds
    /// at most `most` jobs. While nothing changes no job is read, however many are stored.
    pub fn activity(&self, most: usize) -> impl Stream<Item = Result<Activity>> + use<> {
        futures_util::stream::try_unfold((self.clone(), None), move |(fleet, seen)| async move {
            loop {
                if seen.is_some() {
                    tokio::time::sleep(POLL).await;
                }
                let seen = seen.clone();
                let changed = fleet.read(move |store, holders| {
                    // A process that is killed changes nothing in the store.
                    let now = Some((store.version()?, holders.living()));
                    (now != seen).then(|| Ok((store.activity(most, holders)?, now))).transpose()
                });
                if let Some((activity, now)) = changed.await? {
                    return Ok(Some((activity, (fleet, now))));
                }
            }
        })
    }
}
