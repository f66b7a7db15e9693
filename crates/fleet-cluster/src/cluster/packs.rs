//! Gets a git pack from a worker, a piece at a time.

use anyhow::{Result, anyhow, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use temporalio_client::WorkflowStartOptions;

use super::{Cluster, Kind, unhurried};
use crate::{protocol::PackRequest, workflows::PackWorkflow};

impl Cluster {
    /// The pack of some of a worker's `jobs`, each up to a commit. git checks it as it takes it in.
    pub(crate) async fn pack(&self, worker: &str, jobs: Vec<(String, String)>) -> Result<Vec<u8>> {
        let mut request = PackRequest { counter: self.id(Kind::Pack, worker), jobs, offset: 0 };
        let mut pack = Vec::new();
        loop {
            let id = format!("{}/{}", request.counter, uuid::Uuid::new_v4());
            let options = WorkflowStartOptions::new(&self.queue, id).rpc_options(unhurried());
            let asked =
                self.client.start_workflow(PackWorkflow::run, request.clone(), options.build());
            let answer = asked.await?.get_result(Default::default()).await?;
            let piece = answer.map_err(|reason| anyhow!(reason))?;
            ensure!(!piece.base64.is_empty(), "its pack ended early");
            BASE64_STANDARD.decode_vec(piece.base64, &mut pack)?;
            if pack.len() >= piece.size {
                return Ok(pack);
            }
            request.offset = pack.len();
        }
    }
}
