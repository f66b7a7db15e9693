//! A machine that runs the cluster's jobs through its own fleet.

mod attempt;
mod counter;
mod journal;
mod lane;
mod lanes;
mod policy;
mod presence;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use fleet::{Fleet, JobDetail, internal::text};
use fleet_cli::{exit::Exit, interrupts::Interrupts, output};
pub(crate) use policy::{Allowed, Policy};
use tokio::{
    sync::{Mutex, Notify, watch},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    cluster::{Cluster, Kind},
    protocol::Presence,
};

/// The time between heartbeats, and so about how long a stop takes to reach an agent.
const BEAT: Duration = Duration::from_secs(2);

pub(crate) struct Worker {
    name: String,
    cluster: Cluster,
    fleet: Fleet,
    policy: Policy,
    presence: watch::Sender<Presence>,
    /// Whether the presence has a change that the server has not heard of.
    is_amended: AtomicBool,
    /// Held from seeing a free slot until a job has it, so that two lanes do not poll for one slot.
    turn: Arc<Mutex<()>>,
    job_ended: Notify,
    /// The lanes that are being served and the jobs that are running.
    tasks: TaskTracker,
    /// Stops the agents, and has their jobs handed back.
    abort: CancellationToken,
}

impl Worker {
    pub(crate) fn new(name: String, cluster: Cluster, fleet: Fleet, policy: Policy) -> Arc<Self> {
        let presence = watch::Sender::new(Presence {
            name: name.clone(),
            aliases: policy.aliases.clone(),
            offer: policy.offer(),
            ..Presence::default()
        });
        Arc::new(Self {
            name,
            cluster,
            fleet,
            policy,
            presence,
            is_amended: AtomicBool::new(false),
            turn: Arc::default(),
            job_ended: Notify::new(),
            tasks: TaskTracker::new(),
            abort: CancellationToken::new(),
        })
    }

    /// Serves until a signal, and then until the running jobs have ended.
    pub(crate) async fn run(self: &Arc<Self>, mut interrupts: Interrupts) -> Result<Exit> {
        let id = self.cluster.id(Kind::Worker, &format!("{}/{}", self.name, uuid::Uuid::new_v4()));
        let serve = async {
            tokio::select! {
                never = lanes::follow(self) => match never {},
                _ = interrupts.next() => self.drain(&mut interrupts).await,
            }
        };
        let exit = tokio::select! {
            never = presence::attend(self, &id) => match never {},
            never = presence::tell_quota(self) => match never {},
            never = counter::serve(self) => match never {},
            exit = serve => exit,
        };
        // If the server is out of reach, it will notice by itself.
        let _ = timeout(BEAT, self.cluster.close(&id)).await;
        Ok(exit)
    }

    async fn drain(&self, interrupts: &mut Interrupts) -> Exit {
        self.presence.send_modify(|presence| presence.draining = true);
        let running = text::count(self.presence.borrow().running.len(), "running job");
        output::warn(format!("draining: waiting for {running}; another signal hands them back"));
        self.tasks.close();
        let signal = tokio::select! {
            () = self.tasks.wait() => return Exit::Ok,
            signal = interrupts.next() => signal,
        };
        self.abort.cancel();
        tokio::select! {
            () = self.tasks.wait() => signal,
            _ = interrupts.next() => signal,
        }
    }

    /// A job that this machine has run for the cluster. Its owner's own are out of reach.
    async fn clusters_job(&self, job: &str) -> Option<JobDetail> {
        let detail = self.fleet.show(job).await.ok()?;
        let is_ours = detail.summary.id.as_ref()?.starts_with(&self.cluster.id(Kind::Job, ""));
        is_ours.then_some(detail)
    }

    /// Makes a change to the presence that can wait for the next heartbeat.
    fn amend(&self, change: impl FnOnce(&mut Presence)) {
        self.presence.send_if_modified(|presence| {
            change(presence);
            false
        });
        self.is_amended.store(true, Ordering::Relaxed);
    }
}
