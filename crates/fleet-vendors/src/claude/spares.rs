//! Takes the CLI's start and exit out of a job's time. Each process still serves one turn.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use fleet_core::adapter::Launch;
use fleet_process::{Host, Process};
use tokio::{sync::oneshot, time::sleep};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::gate::Gate;

/// Each holds over a hundred megabytes.
const MOST_SPARES: usize = 2;
/// A spare has read the state of the repository, which goes out of date.
const SHELF_LIFE: Duration = Duration::from_secs(30);
const EXIT_GRACE: Duration = Duration::from_millis(1500);

/// All that is fixed when a process starts.
#[derive(Clone, PartialEq)]
pub(super) struct Recipe {
    pub(super) launch: Launch,
    pub(super) stamps: Vec<Option<SystemTime>>,
}

#[derive(Default)]
pub(super) struct Spares {
    state: Mutex<State>,
    tasks: TaskTracker,
}

#[derive(Default)]
struct State {
    spares: Vec<Spare>,
    last_recipe: Option<Recipe>,
    /// The conversations whose process has yet to exit, and so to finish its transcript.
    saving: HashMap<String, CancellationToken>,
}

/// A claim on a waiting process. Dropping it ends the process.
struct Spare {
    recipe: Recipe,
    /// It is locked until the process has started.
    process: Arc<tokio::sync::Mutex<Option<Process>>>,
    claim: oneshot::Sender<()>,
}

impl Spares {
    /// A process that was started from `recipe`. Those that it shows to be out of date are ended.
    pub(super) async fn take(&self, recipe: &Recipe) -> Option<Process> {
        let spare = {
            let spares = &mut lock(&self.state).spares;
            spares.retain(|spare| {
                let outdated = spare.recipe.launch == recipe.launch && spare.recipe != *recipe;
                !outdated && !spare.claim.is_closed()
            });
            spares.remove(spares.iter().position(|spare| spare.recipe == *recipe)?)
        };
        spare.process.lock().await.take()
    }

    /// Whether turns look alike so far. Where each has a checkout of its own, a spare is wasted.
    pub(super) fn repeats(&self, recipe: &Recipe) -> bool {
        let last = lock(&self.state).last_recipe.replace(recipe.clone());
        last.is_none_or(|last| last == *recipe)
    }

    /// Starts a process for a later turn. If that fails, the turn will find out for itself.
    pub(super) fn prepare(&self, gate: &Gate, host: &Host, recipe: &Recipe) {
        let mut state = lock(&self.state);
        state.spares.retain(|spare| !spare.claim.is_closed());
        if state.spares.len() >= MOST_SPARES {
            return;
        }
        let process = Arc::new(tokio::sync::Mutex::new(None));
        let mut starting = process.clone().try_lock_owned().expect("nobody else has it yet");
        let (gate, host, launch) = (gate.clone(), host.clone(), recipe.launch.clone());
        let (claim, released) = oneshot::channel();
        state.spares.push(Spare { recipe: recipe.clone(), process: process.clone(), claim });
        self.tasks.spawn(async move {
            *starting = gate.start(&host, &launch).await.ok();
            drop(starting);
            tokio::select! {
                _ = released => {}
                () = sleep(SHELF_LIFE) => {}
            }
            let unused = process.lock().await.take();
            if let Some(process) = unused {
                process.finish(EXIT_GRACE).await;
            }
        });
    }

    pub(super) fn discard(&self) {
        lock(&self.state).spares.clear();
    }

    /// Lets a process exit. That goes on whether or not the future is awaited.
    pub(super) fn retire(
        &self,
        process: Process,
        conversation: Option<String>,
    ) -> impl Future<Output = ()> + use<> {
        let exited = CancellationToken::new();
        let saving = &mut lock(&self.state).saving;
        saving.retain(|_, exited| !exited.is_cancelled());
        saving.extend(conversation.map(|id| (id, exited.clone())));
        let announce = exited.clone().drop_guard();
        self.tasks.spawn(async move {
            process.finish(EXIT_GRACE).await;
            drop(announce);
        });
        exited.cancelled_owned()
    }

    pub(super) async fn until_saved(&self, conversation: &str) {
        let exited = lock(&self.state).saving.get(conversation).cloned();
        if let Some(exited) = exited {
            exited.cancelled().await;
        }
    }

    pub(super) async fn close(&self) {
        self.discard();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
