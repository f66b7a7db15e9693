//! Every way into the engine.

use std::sync::{Arc, mpsc};

use fleet_core::{Catalog, Failure, Quota, batch::Halt};
use fleet_process::suspension::Frozen;
use jiff::Timestamp;
use tokio::{runtime::Handle, sync::oneshot, task::JoinSet};

use super::{
    Accepted, Engine, LeaseAnswer, LeaseEnd, LeaseRequest, Presence, Probe, Refetch, Rival,
    Routing, View,
};
use crate::{
    Error, Result,
    ids::{BatchId, CallerId, JobId},
    step::{Outlet, Update, check::Finding},
    store::{ForeignBatch, MergeWrite, StopTarget},
    submit::{
        Rules, Submission,
        batch::{Addition, CheckedBatch},
        offers::Needs,
    },
    workspace::Pins,
};

/// Takes a command's answer, once the tick that gave it has been committed.
pub(crate) type Reply<T> = oneshot::Sender<Result<T>>;

pub(crate) enum Command {
    /// Runs one job. The answer is its id.
    Run {
        caller: CallerId,
        job: Box<Submission>,
        rules: Rules,
        outlet: Outlet,
        reply: Reply<String>,
    },
    /// Runs a batch, unless another fleet is running it. `awaited` is a run that this one waited for.
    RunBatch {
        caller: CallerId,
        batch: Arc<CheckedBatch>,
        pins: Pins,
        awaited: Option<BatchId>,
        outlet: Outlet,
        reply: Reply<Option<Result<Accepted, Rival>>>,
    },
    /// Starts no more of a caller's jobs and, if `halt` says so, stops those that run.
    Halt {
        caller: CallerId,
        halt: Halt,
    },
    /// Says something to a job that any fleet has. The answer is whether any has.
    Steer {
        job: JobId,
        text: String,
        reply: Reply<bool>,
    },
    /// Pauses a batch that any fleet is running. The answer is whether any is.
    Pause {
        batch: BatchId,
        reply: Reply<bool>,
    },
    /// Adds jobs to a batch. The answer is whether a fleet is running it, or `None` to check again.
    AddJobs {
        addition: Arc<Addition>,
        pins: Pins,
        reply: Reply<Option<bool>>,
    },
    /// The caller has had every outcome of a batch.
    FinishBatch {
        batch: BatchId,
        reply: Reply<()>,
    },
    /// The caller of a batch takes no more of it, whether or not it has finished it.
    LeaveBatch {
        batch: BatchId,
    },
    /// Stores what a merge has done, all or none of it.
    RecordMerge {
        writes: Vec<MergeWrite>,
        reply: Reply<()>,
    },
    /// Stores a batch that other fleets have run.
    Import {
        batch: Box<ForeignBatch>,
        reply: Reply<()>,
    },
    /// Asks whichever fleet has a job or a batch to stop it. The answer is whether any has.
    Stop {
        target: StopTarget,
        reply: Reply<bool>,
    },
    /// Ends an unfinished job that nothing is running. The answer is whether it was such a job.
    GiveUp {
        job: JobId,
        reply: Reply<bool>,
    },
    /// Locks a conversation for a person at a terminal. The answer is whether it was free.
    Lock {
        name: String,
        owner: JobId,
        reply: Reply<bool>,
    },
    /// Locks a core for a merge's check. The answer is whether one was free.
    LockCore {
        owner: JobId,
        reply: Reply<bool>,
    },
    /// Gives up what either of those has locked.
    Unlock {
        owner: JobId,
    },

    /// Begins to read some accounts' quota. The answer is what is known of every account.
    Probe {
        accounts: Vec<usize>,
        when: Probe,
        reply: Reply<View>,
    },
    /// Begins to fetch some accounts' catalogs. The answer is those that are still being fetched.
    FetchCatalogs {
        accounts: Vec<usize>,
        when: Refetch,
        reply: Reply<Vec<usize>>,
    },
    /// An account's login has been checked, and this is what is wrong with it.
    LoginChecked {
        account: usize,
        failure: Option<Failure>,
        reply: Reply<()>,
    },
    LiftHolds {
        accounts: Vec<usize>,
        reply: Reply<()>,
    },
    /// Names the accounts that a caller's next job is not given, each with the reason.
    Idle {
        caller: CallerId,
        reply: Reply<Vec<(String, String)>>,
    },
    /// Says where jobs with each of these needs would go; `None` while a catalog is on its way.
    Route {
        needs: Arc<[Needs]>,
        since: Timestamp,
        reply: Reply<Option<Routing>>,
    },

    /// Takes a slot for work that the caller runs.
    Lease {
        caller: CallerId,
        request: Arc<LeaseRequest>,
        reply: Reply<LeaseAnswer>,
    },
    /// That work has produced a reading.
    ReportQuota {
        caller: CallerId,
        quota: Box<Quota>,
        reply: Reply<()>,
    },
    /// Frees that slot, or the caller's places in line if it has none.
    EndLease {
        caller: CallerId,
        end: LeaseEnd,
        reply: Reply<()>,
    },

    /// News from a running attempt.
    Update {
        job: JobId,
        update: Update,
    },
    Checked {
        job: JobId,
        finding: Box<Finding>,
    },
    Probed {
        account: usize,
        asked_at: Timestamp,
        reading: Box<Result<Quota, Failure>>,
    },
    CatalogFetched {
        account: usize,
        catalog: Catalog,
    },

    /// Takes no more work, and halts every caller's. The answer is `None` until all of it has ended.
    WindDown {
        halt: Halt,
        reply: Reply<Option<()>>,
    },
    /// Gives up what other fleets need, and does nothing more until `Resume`.
    Suspend {
        frozen: Frozen,
        reply: Reply<()>,
    },
    Resume,
    /// Ends the engine and all that it runs.
    Close(oneshot::Sender<Closing>),
}

/// What is left of an engine that has ended.
pub(crate) struct Closing {
    /// They have been told to end too.
    pub(super) tasks: JoinSet<()>,
    pub(super) presence: Presence,
}

impl Closing {
    /// Waits for the tasks and then for `cleanup`. Only then may another fleet take over the slots
    /// and locks, since an agent may be writing until it is killed.
    pub(crate) async fn finish(mut self, cleanup: impl Future) {
        self.tasks.shutdown().await;
        cleanup.await;
        fleet_process::kills_finished().await;
        drop(self.presence);
    }
}

impl Engine {
    /// Carries out a command, unless the tick has already failed. Returns how the tick stands then.
    pub(super) fn obey(&mut self, command: Command, health: Result<()>) -> Result<()> {
        match command {
            Command::Run { caller, job, rules, outlet, reply } => {
                self.answer(health, reply, |engine| {
                    engine.if_open()?.run(caller, *job, rules, outlet)
                })
            }
            Command::RunBatch { caller, batch, pins, awaited, outlet, reply } => {
                self.answer(health, reply, |engine| {
                    engine.if_open()?.run_batch(caller, &batch, pins, awaited, outlet)
                })
            }
            Command::Halt { caller, halt } => health.map(|()| self.halt(caller, halt)),
            Command::Steer { job, text, reply } => {
                self.answer(health, reply, |engine| engine.steer(job, &text))
            }
            Command::Pause { batch, reply } => {
                self.answer(health, reply, |engine| engine.pause_batch(batch))
            }
            Command::AddJobs { addition, pins, reply } => {
                self.answer(health, reply, |engine| engine.add_jobs(&addition, pins))
            }
            Command::FinishBatch { batch, reply } => {
                self.answer(health, reply, |engine| engine.store.finish_batch(batch, engine.now))
            }
            Command::LeaveBatch { batch } => {
                health.and_then(|()| self.store.end_closing(batch, self.presence.id()))
            }
            Command::RecordMerge { writes, reply } => {
                self.answer(health, reply, |engine| engine.store.record_merge(&writes))
            }
            Command::Import { batch, reply } => {
                self.answer(health, reply, |engine| engine.store.import(*batch, engine.now))
            }
            Command::Stop { target, reply } => {
                self.answer(health, reply, |engine| engine.request_stop(target))
            }
            Command::GiveUp { job, reply } => {
                self.answer(health, reply, |engine| engine.give_up(job))
            }
            Command::Lock { name, owner, reply } => {
                self.answer(health, reply, |engine| engine.try_lock(&name, owner))
            }
            Command::LockCore { owner, reply } => {
                self.answer(health, reply, |engine| engine.lock_core(owner))
            }
            Command::Unlock { owner } => health.and_then(|()| self.unlock(owner)),

            Command::Probe { accounts, when, reply } => {
                self.answer(health, reply, |engine| Ok(engine.probe_each(&accounts, when)))
            }
            Command::FetchCatalogs { accounts, when, reply } => {
                self.answer(health, reply, |engine| engine.fetch_catalogs(accounts, when))
            }
            Command::LoginChecked { account, failure, reply } => {
                self.answer(health, reply, |engine| {
                    engine.accounts.login_checked(account, failure.as_ref(), engine.now);
                    Ok(())
                })
            }
            Command::LiftHolds { accounts, reply } => self.answer(health, reply, |engine| {
                accounts.into_iter().for_each(|account| engine.accounts[account].lift(engine.now));
                Ok(())
            }),
            Command::Idle { caller, reply } => {
                self.answer(health, reply, |engine| Ok(engine.idle_accounts(caller)))
            }
            Command::Route { needs, since, reply } => {
                self.answer(health, reply, |engine| engine.route_each(&needs, since))
            }

            Command::Lease { caller, request, reply } => {
                self.answer(health, reply, |engine| engine.if_open()?.lease(caller, &request))
            }
            Command::ReportQuota { caller, quota, reply } => self.answer(health, reply, |engine| {
                engine.report_quota(caller, *quota);
                Ok(())
            }),
            Command::EndLease { caller, end, reply } => {
                self.answer(health, reply, |engine| engine.end_lease(caller, &end))
            }

            Command::Update { job, update } => health.and_then(|()| self.take_update(job, update)),
            Command::Checked { job, finding } => {
                health.and_then(|()| self.end_check(job, *finding))
            }
            Command::Probed { asked_at, .. } if Some(asked_at) <= self.suspended_at => health,
            Command::Probed { account, reading, .. } => {
                health.map(|()| self.end_probe(account, *reading))
            }
            Command::CatalogFetched { account, catalog } => {
                health.and_then(|()| self.keep_catalog(account, catalog))
            }
            Command::WindDown { halt, reply } => {
                self.answer(health, reply, |engine| Ok(engine.wind_down(halt)?.then_some(())))
            }
            Command::Suspend { frozen, reply } => {
                self.answer(health, reply, |engine| engine.suspend(frozen))
            }
            // It took effect as it arrived, and brings on the tick that thaws the agents.
            Command::Resume => health,
            Command::Close(_) => unreachable!("it is taken out before the tick"),
        }
    }

    /// Does the `work` of a command that has an answer. If that is refused, it writes nothing.
    fn answer<T: Send + 'static>(
        &mut self,
        health: Result<()>,
        reply: Reply<T>,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<()> {
        let answer = health.and_then(|()| {
            self.store.savepoint()?;
            let answer = work(self);
            match &answer {
                Err(Error::Store { .. }) => {}
                answer => self.store.end_savepoint(answer.is_ok())?,
            }
            answer
        });
        let health = match &answer {
            Err(error @ Error::Store { .. }) => Err(error.clone()),
            _ => Ok(()),
        };
        self.outbox.reply(reply, answer);
        health
    }
}

/// A command, with the runtime of whoever sent it. The engine has none of its own.
pub(super) struct Envelope {
    pub(super) command: Command,
    pub(super) runtime: Option<Handle>,
}

/// Sends commands to the engine, from any thread.
#[derive(Clone)]
pub(crate) struct Mailbox(mpsc::Sender<Envelope>);

impl Mailbox {
    pub(super) fn open() -> (Self, mpsc::Receiver<Envelope>) {
        let (sender, inbox) = mpsc::channel();
        (Self(sender), inbox)
    }

    pub(crate) fn send(&self, command: Command) {
        // Once the engine has ended, dropping the command is what tells its sender.
        let _ = self.0.send(Envelope { command, runtime: None });
    }

    /// Sends a command at once, and gives a future of its answer.
    pub(crate) fn ask<T, F: FnOnce(Reply<T>) -> Command>(
        &self,
        command: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let (reply, answer) = oneshot::channel();
        let _ =
            self.0.send(Envelope { command: command(reply), runtime: Handle::try_current().ok() });
        async { answer.await.unwrap_or(Err(Error::Closed)) }
    }
}
