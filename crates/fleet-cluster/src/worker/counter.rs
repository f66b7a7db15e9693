//! Hands out the commits of the jobs that this worker has run for the cluster.

use std::convert::Infallible;

use base64::{Engine, prelude::BASE64_STANDARD};
use tokio::time::sleep;

use super::{BEAT, Worker};
use crate::{
    cluster::Kind,
    protocol::{PackPiece, PackRequest},
};

/// As base64 it still fits in a payload.
const PIECE: usize = 1_000_000;

pub(super) async fn serve(worker: &Worker) -> Infallible {
    let queue = worker.cluster.id(Kind::Pack, &worker.name);
    let mut counter = Counter { worker, unfinished: None };
    loop {
        let delivery = match worker.cluster.poll(&queue).await {
            Ok(Some(delivery)) => delivery,
            Ok(None) => continue,
            Err(error) => {
                tracing::info!("cannot poll {queue}: {error:#}");
                sleep(BEAT).await;
                continue;
            }
        };
        let answer =
            async { counter.answer(delivery.input().map_err(|error| error.to_string())?).await };
        let answer = tokio::select! {
            answer = answer => answer,
            _ = delivery.keep_alive(|| sleep(BEAT)) => continue,
        };
        if let Err(error) = delivery.complete(answer).await {
            tracing::info!("the server did not take a pack: {error:#}");
        }
    }
}

struct Counter<'a> {
    worker: &'a Worker,
    unfinished: Option<Unfinished>,
}

/// A pack whose next piece is expected to be asked for.
struct Unfinished {
    jobs: Vec<(String, String)>,
    pack: Vec<u8>,
}

impl Counter<'_> {
    async fn answer(&mut self, request: PackRequest) -> Result<PackPiece, String> {
        let pack = match self.unfinished.take() {
            Some(Unfinished { jobs, pack }) if jobs == request.jobs => pack,
            _ => self.pack(&request.jobs).await?,
        };
        let rest = pack.get(request.offset..).unwrap_or_default();
        let base64 = BASE64_STANDARD.encode(&rest[..rest.len().min(PIECE)]);
        let piece = PackPiece { size: pack.len(), base64 };
        if rest.len() > PIECE {
            self.unfinished = Some(Unfinished { jobs: request.jobs, pack });
        }
        Ok(piece)
    }

    async fn pack(&self, wanted: &[(String, String)]) -> Result<Vec<u8>, String> {
        let mut ours = Vec::new();
        for (job, tip) in wanted {
            if let Some(found) = self.worker.clusters_job(job).await {
                ours.push((found.summary.job, tip.clone()));
            }
        }
        fleet::internal::pack(&self.worker.fleet, &ours).await.map_err(|error| error.to_string())
    }
}
