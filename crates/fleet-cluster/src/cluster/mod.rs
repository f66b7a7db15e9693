//! The connection to Temporal, and all that is asked of it.

mod bell;
mod delivery;
mod jobs;
mod notices;
mod packs;
mod roster;
mod settings;

use std::{pin::pin, time::Duration};

use anyhow::{Context, Result, anyhow};
pub(crate) use delivery::{Delivery, Revoked};
use fleet::{Error, FailureKind};
use futures_util::{Stream, TryStreamExt};
pub(crate) use jobs::{Earlier, Execution};
use serde::de::DeserializeOwned;
use temporalio_client::{
    Client, GrpcCompression, NamespacedClient, RetryOptions, RpcOptions, UntypedWorkflow,
    WorkflowDescribeOptions, WorkflowExecution, WorkflowExecutionDescription,
    WorkflowExecutionInfo, WorkflowListOptions, WorkflowTerminateOptions,
    errors::{ClientError, WorkflowInteractionError, WorkflowStartError},
    tonic::Status,
};
use temporalio_common::{
    protos::temporal::api::common::v1::Payloads, worker::WorkerDeploymentOptions,
};
use temporalio_sdk::{Runtime, Worker, WorkerOptions, runtime::RuntimeOptions};

use crate::protocol::VERSION;
use crate::workflows::{JobWorkflow, NoticeWorkflow, PackWorkflow, PresenceWorkflow};

/// How many calls are made at once where there is one for each job.
pub(crate) const CALLS_AT_ONCE: usize = 16;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a process that is leaving waits for its last workflow steps to be recorded.
const PARTING: Duration = Duration::from_secs(3);

/// The kinds of workflow that make up a cluster.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Job,
    Batch,
    Lane,
    /// How long a submitter will wait for a lane that is held up.
    Wait,
    Worker,
    /// Which jobs are the latest of a conversation.
    Thread,
    /// Which jobs a batch has.
    Roll,
    Bell,
    /// A request for commits. Each worker has a task queue for them.
    Pack,
}

/// One fleet on one server.
#[derive(Clone)]
pub(crate) struct Cluster {
    client: Client,
    queue: String,
}

impl Cluster {
    pub(crate) async fn connect(queue: String) -> Result<Self> {
        let (mut connection, options) = settings::load()?;
        // An outage is waited out, however long it is. What must end has a deadline of its own.
        let patient = RetryOptions::builder().max_retries(0).max_elapsed_time(None);
        connection.retry_options = patient.max_interval(Duration::from_secs(2)).build();
        connection.grpc_compression = GrpcCompression::None;
        connection.identity = format!("{}@{}", std::process::id(), host_name());

        let server = connection.target.origin().ascii_serialization();
        let advice = match connection.tls_options {
            Some(_) => "Check that a server there speaks TLS, and the TEMPORAL_TLS_ settings",
            None => "Start a server there, or set TEMPORAL_ADDRESS",
        };
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, Client::connect(connection, options));
        let client = async { anyhow::Ok(connected.await??) }.await.map_err(|error| {
            let cause = format!("cannot reach Temporal at {server}: {}", error.root_cause());
            Error::Unavailable(FailureKind::Unavailable.because(cause).advise(advice))
        })?;
        Ok(Self { client, queue })
    }

    pub(crate) fn queue(&self) -> &str {
        &self.queue
    }

    /// A workflow's id. Those of lanes and workers are also the names of their task queues.
    pub(crate) fn id(&self, kind: Kind, name: &str) -> String {
        let kind = match kind {
            Kind::Job => "job",
            Kind::Batch => "batch",
            Kind::Lane => "lane",
            Kind::Wait => "wait",
            Kind::Worker => "worker",
            Kind::Thread => "thread",
            Kind::Roll => "roll",
            Kind::Bell => "bell",
            Kind::Pack => "pack",
        };
        format!("{}/{kind}/{name}", self.queue)
    }

    /// Does `work`, and meanwhile takes a share in running the workflows. Submitters do so as well
    /// as workers, so that a job can be stopped or concluded when no worker is left.
    pub(crate) async fn hosting<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let runtime = RuntimeOptions::builder().heartbeat_interval(None).build();
        let runtime = Runtime::from_current_tokio(runtime.map_err(|error| anyhow!(error))?)?;
        let build = WorkerDeploymentOptions::from_build_id(VERSION.to_owned());
        let options = WorkerOptions::new(&self.queue)
            .deployment_options(build)
            // A cached workflow would wait for this process after it has gone.
            .max_cached_workflows(0)
            .register_workflow::<JobWorkflow>()?
            .register_workflow::<NoticeWorkflow>()?
            .register_workflow::<PackWorkflow>()?
            .register_workflow::<PresenceWorkflow>()?;
        let mut host = Worker::new(&runtime, self.client.clone(), options.build())?;
        let shut_down = host.shutdown_handle();
        let mut running = pin!(host.run());
        let result = tokio::select! {
            result = work => result,
            ended = &mut running => {
                ended.context("cannot run workflows")?;
                return Err(anyhow!("the server ended this process's workflows; run it again"));
            }
        };
        shut_down();
        // A step that is left unrecorded is done again by another process.
        let _ = tokio::time::timeout(PARTING, running).await;
        result
    }

    /// Ends a notice or a worker's presence, unless it has ended.
    pub(crate) async fn close(&self, id: &str) -> Result<()> {
        self.terminate(id, None).await?;
        self.ring_for(id).await;
        Ok(())
    }

    /// Ends one `run` of a workflow, or else whichever is the latest.
    async fn terminate(&self, id: &str, run: Option<&str>) -> Result<()> {
        let options = WorkflowTerminateOptions::builder()
            .reason("no longer needed")
            .rpc_options(unhurried())
            .build();
        let info = WorkflowExecutionInfo::builder()
            .namespace(self.client.namespace())
            .workflow_id(id)
            .maybe_run_id(run);
        if_found(info.build().bind_untyped(self.client.clone()).terminate(options).await).map(drop)
    }

    async fn describe(&self, id: &str) -> Result<Option<WorkflowExecutionDescription>> {
        let handle = self.client.get_workflow_handle::<UntypedWorkflow>(id);
        if_found(
            handle
                .describe(WorkflowDescribeOptions::builder().rpc_options(unhurried()).build())
                .await,
        )
    }

    /// The workflows whose names start with `prefix`. A listing can be a moment out of date.
    fn list(
        &self,
        kind: Kind,
        prefix: &str,
        only_open: bool,
    ) -> impl Stream<Item = Result<WorkflowExecution>> + use<> {
        let workflow_type = match kind {
            Kind::Job => "fleet-job",
            Kind::Batch | Kind::Lane | Kind::Wait | Kind::Thread | Kind::Roll | Kind::Bell => {
                "fleet-notice"
            }
            Kind::Pack => "fleet-pack",
            Kind::Worker => "fleet-worker",
        };
        let query = format!(
            "WorkflowType = '{workflow_type}' AND TaskQueue = '{}' AND WorkflowId STARTS_WITH '{}'{}",
            self.queue,
            self.id(kind, prefix),
            if only_open { " AND ExecutionStatus = 'Running'" } else { "" }
        );
        let options = WorkflowListOptions::builder().rpc_options(unhurried()).build();
        self.client.list_workflows(query, options).map_err(|error| match error {
            ClientError::Rpc(status) => refused(&status),
            error => error.into(),
        })
    }
}

/// This machine's name, without its domain.
pub(crate) fn host_name() -> String {
    let name = sysinfo::System::host_name().unwrap_or_default();
    name.split('.').next().unwrap_or_default().to_owned()
}

fn if_found<T>(result: Result<T, WorkflowInteractionError>) -> Result<Option<T>> {
    match result {
        Err(WorkflowInteractionError::NotFound(_)) => Ok(None),
        Err(WorkflowInteractionError::Rpc(status)) => Err(refused(&status)),
        result => Ok(Some(result?)),
    }
}

/// The workflow that was started, which none is if its id is taken.
fn started<T>(result: Result<T, WorkflowStartError>) -> Result<Option<T>> {
    match result {
        Ok(handle) => Ok(Some(handle)),
        Err(WorkflowStartError::AlreadyStarted { .. }) => Ok(None),
        Err(WorkflowStartError::Rpc(status)) => Err(refused(&status)),
        Err(error) => Err(error.into()),
    }
}

fn refused(status: &Status) -> anyhow::Error {
    let cause = status.message().trim_end_matches('.');
    anyhow!("a call to Temporal failed: {cause}. Check the server and the TEMPORAL_ settings")
}

/// A slow server is waited for. A dead connection is found out by the client's own pings.
fn unhurried() -> RpcOptions {
    RpcOptions::builder().timeout(Duration::from_mins(10)).build()
}

fn decode<T: DeserializeOwned>(payloads: Option<&Payloads>) -> serde_json::Result<T> {
    let first = payloads.and_then(|all| all.payloads.first());
    serde_json::from_slice(first.map_or(&[][..], |payload| &payload.data))
}
