//! A machine that runs the cluster's jobs through its own fleet.

mod attempt;
mod journal;
mod lane;
mod policy;

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use fleet::{Fleet, internal::text};
use fleet_cli::{exit::Exit, interrupts::Interrupts, output};
pub(crate) use policy::{Allowed, Policy};
use tokio::{
    sync::{Mutex, Notify, watch},
    time::{sleep, timeout},
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use crate::{
    cluster::{Cluster, Kind},
    protocol::Presence,
};

/// How often new lanes are looked for.
const SCAN: Duration = Duration::from_millis(500);
/// The time between heartbeats, and so about how long a stop takes to reach an agent.
const BEAT: Duration = Duration::from_secs(2);

pub(crate) struct Worker {
    name: String,
    cluster: Cluster,
    fleet: Fleet,
    policy: Policy,
    presence: watch::Sender<Presence>,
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
        let aliases = policy.aliases.clone();
        let presence =
            watch::Sender::new(Presence { name: name.clone(), aliases, ..Presence::default() });
        let (turn, job_ended, tasks, abort) = Default::default();
        Arc::new(Self { name, cluster, fleet, policy, presence, turn, job_ended, tasks, abort })
    }

    /// Serves until a signal, and then until the running jobs have ended.
    pub(crate) async fn run(self: &Arc<Self>, mut interrupts: Interrupts) -> Result<Exit> {
        let id = self.cluster.id(Kind::Worker, &format!("{}/{}", self.name, uuid::Uuid::new_v4()));
        let serve = async {
            tokio::select! {
                never = self.follow_lanes() => match never {},
                _ = interrupts.next() => self.drain(&mut interrupts).await,
            }
        };
        let exit = tokio::select! {
            never = self.attend(&id) => match never {},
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

    /// Keeps this worker in the roster.
    async fn attend(&self, id: &str) -> Infallible {
        loop {
            let attendance = match self.cluster.sign_on(id).await {
                Ok(Some(attendance)) => attendance,
                Ok(None) => continue,
                Err(error) => {
                    output::warn(format!("cannot join the cluster, and will try again: {error:#}"));
                    sleep(BEAT).await;
                    continue;
                }
            };
            output::note(format!("{} has joined the queue `{}`", self.name, self.cluster.queue()));
            let changes = Mutex::new(self.presence.subscribe());
            changes.lock().await.mark_changed();
            let news = || async {
                let mut changes = changes.lock().await;
                let _ = timeout(BEAT, changes.changed()).await;
                changes.borrow_and_update().clone()
            };
            attendance.keep_alive(news).await;
            output::warn("lost touch with the server, and will join again when it is back");
        }
    }

    /// Serves each lane for as long as it is posted. Dropping this closes them all.
    async fn follow_lanes(self: &Arc<Self>) -> Infallible {
        let mut served: HashMap<String, DropGuard> = HashMap::new();
        loop {
            match self.cluster.notices(Kind::Lane, "", true).await {
                Ok(posted) => {
                    served.retain(|id, _| posted.iter().any(|notice| notice.id == *id));
                    for notice in posted {
                        served.entry(notice.id.clone()).or_insert_with(|| {
                            let closed = CancellationToken::new();
                            let lane = notice.value().map_err(|error| error.to_string());
                            self.tasks.spawn(lane::serve(
                                self.clone(),
                                notice.id,
                                lane,
                                closed.clone(),
                            ));
                            closed.drop_guard()
                        });
                    }
                    self.amend(|presence| presence.lanes.retain(|id, _| served.contains_key(id)));
                }
                Err(error) => tracing::info!("cannot list the lanes: {error:#}"),
            }
            sleep(SCAN).await;
        }
    }

    /// Makes a change to the presence that can wait for the next heartbeat.
    fn amend(&self, change: impl FnOnce(&mut Presence)) {
        self.presence.send_if_modified(|presence| {
            change(presence);
            false
        });
    }
}
