//! Keeps a task serving each lane, for as long as the lane is posted.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{sync::mpsc, time::sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{BEAT, Worker, lane};
use crate::cluster::Kind;

/// The bell tells of lanes. A listing only makes up for a process that died before it rang, so it
/// can be this rare. Each worker adds a part of its own, to keep many from listing together.
const BETWEEN_LISTINGS: Duration = Duration::from_mins(1);

enum News {
    Rung(String),
    Listed(Vec<String>),
}

/// Dropping this closes them all.
pub(super) async fn follow(worker: &Arc<Worker>) -> Infallible {
    let (tell, mut news) = mpsc::unbounded_channel();
    let tell = |news| _ = tell.send(news);
    let mut lanes = Lanes { worker, served: HashMap::new() };
    let take_news = async {
        loop {
            let ids = match news.recv().await {
                Some(News::Rung(id)) => vec![id],
                Some(News::Listed(ids)) => lanes.differing_from(ids),
                None => unreachable!("the sender outlives this"),
            };
            for id in ids {
                while let Err(error) = lanes.look_at(&id).await {
                    tracing::info!("cannot look at {id}: {error:#}");
                    sleep(BEAT).await;
                }
            }
        }
    };
    tokio::select! {
        never = worker.cluster.listen(|id| tell(News::Rung(id))) => never,
        never = list(worker, |ids| tell(News::Listed(ids))) => never,
        never = take_news => never,
    }
}

async fn list(worker: &Worker, tell: impl Fn(Vec<String>)) -> Infallible {
    loop {
        match worker.cluster.notices(Kind::Lane, "", true).await {
            Ok(posted) => tell(posted.into_iter().map(|notice| notice.id).collect()),
            Err(error) => tracing::info!("cannot list the lanes: {error:#}"),
        }
        sleep(BETWEEN_LISTINGS.mul_f64(1.0 + fastrand::f64())).await;
    }
}

struct Lanes<'a> {
    worker: &'a Arc<Worker>,
    served: HashMap<String, DropGuard>,
}

impl Lanes<'_> {
    fn differing_from(&self, listed: Vec<String>) -> Vec<String> {
        let gone = self.served.keys().filter(|id| !listed.contains(id));
        let new = listed.iter().filter(|id| !self.served.contains_key(*id));
        gone.chain(new).cloned().collect()
    }

    /// News can be old, so this asks how the lane stands now.
    async fn look_at(&mut self, id: &str) -> Result<()> {
        let worker = self.worker;
        match worker.cluster.notice(id).await?.filter(|notice| notice.is_open) {
            Some(_) if self.served.contains_key(id) => {}
            Some(notice) => {
                let closed = CancellationToken::new();
                let lane = notice.value().map_err(|error| error.to_string());
                worker.tasks.spawn(lane::serve(worker.clone(), notice.id, lane, closed.clone()));
                self.served.insert(id.to_owned(), closed.drop_guard());
            }
            None => {
                if self.served.remove(id).is_some() {
                    worker.amend(|presence| drop(presence.lanes.remove(id)));
                }
            }
        }
        Ok(())
    }
}
