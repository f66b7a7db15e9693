//! Stored jobs: listing and following them, from any process.

use std::{collections::VecDeque, fmt};

use fleet_core::{Event, Failure, Options, Outcome};
use fleet_process::{Redactor, suspension::is_suspended};
use futures_util::Stream;
use jiff::Timestamp;
use serde::Serialize;

use super::{Fleet, Pause};
use crate::{
    Error, Problem, Result,
    engine::Command,
    error::refuse,
    ids::JobId,
    setup::Setup,
    step,
    store::{AttemptDetail, JobFilter, JobSummary, Store, UsageGroup, UsageRow, conversation_lock},
    submit::batch::command_line::masked,
    workspace::pool::PrivateCheckout,
};

/// All that is stored about a job, but for its events.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct JobDetail {
    /// Where it stands. Here its prompt is whole.
    #[serde(flatten)]
    pub summary: JobSummary,
    /// Its options, with the defaults that applied. Secrets in `check` and `setup` are masked.
    pub options: Options,
    /// Its finished attempts, each with why it was routed there.
    pub attempts: Vec<AttemptDetail>,
    /// How it ended, if it has.
    pub outcome: Option<Outcome>,
    /// What it waits for, if that is a reset, the end of an outage or its suspended process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<String>,
}

/// A conversation that is open in its vendor's own interface. No job can continue it until this is
/// dropped.
pub struct Interactive {
    /// The command to run on the user's terminal.
    pub command: std::process::Command,
    fleet: Fleet,
    owner: JobId,
    checkout: Option<PrivateCheckout>,
}

impl Interactive {
    /// Ends it. What was changed in a `worktree` job's checkout is committed to the job's branch,
    /// and this gives a note if some of it could not be. After a mere drop, that is done when the
    /// checkout is next needed.
    pub async fn close(mut self) -> Result<Option<String>> {
        let Some(mut checkout) = self.checkout.take() else { return Ok(None) };
        Ok(checkout.leave(&self.fleet.setup().host).await.map_err(refusal)?.note)
    }
}

/// It leaves out the command's environment, which holds keys.
impl fmt::Debug for Interactive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Interactive")
            .field("program", &self.command.get_program())
            .finish_non_exhaustive()
    }
}

impl Drop for Interactive {
    fn drop(&mut self) {
        self.fleet.engine().send(Command::Unlock { owner: self.owner });
    }
}

impl Fleet {
    /// The stored jobs that match, newest first.
    pub async fn jobs(&self, filter: JobFilter) -> Result<Vec<JobSummary>> {
        self.read(move |store, holders| store.list(&filter, holders)).await
    }

    /// A job, by its id or by a prefix that no other has. So it is for every method that takes one.
    pub async fn show(&self, job: &str) -> Result<JobDetail> {
        let seq = self.find(job).await?;
        let setup = self.setup().clone();
        self.read(move |store, holders| {
            let row = store.job(seq)?;
            let summary = JobSummary { prompt: row.prompt, ..store.summary(seq, holders)? };
            let pid = row.holder.and_then(|holder| holders.pid(holder));
            let waiting = match pid {
                Some(pid) if is_suspended(pid) => Some(format!("its process, {pid}, is suspended")),
                _ if summary.state.is_active() => store.parked_for(seq)?,
                _ => None,
            };
            let mut options = store.spec(row.spec)?.options;
            let redactor = Redactor::new(setup.secrets().to_vec());
            for command in [&mut options.check, &mut options.setup].into_iter().flatten() {
                *command = masked(command, &redactor);
            }
            Ok(JobDetail {
                waiting,
                summary,
                options,
                attempts: store.attempts(seq)?,
                outcome: advised_outcome(store, seq, &setup)?,
            })
        })
        .await
    }

    /// A job's stored events and, if `follow`, the later ones until it ends.
    pub async fn logs(
        &self,
        job: &str,
        follow: bool,
    ) -> Result<impl Stream<Item = Result<Event>> + use<>> {
        let tail = Tail {
            fleet: self.clone(),
            seq: self.find(job).await?,
            follow,
            from: Some(0),
            read: VecDeque::new(),
        };
        Ok(futures_util::stream::try_unfold(tail, async |mut tail| {
            Ok(tail.next().await?.map(|event| (event, tail)))
        }))
    }

    /// Waits for a job that any process is running. It is `None` if that process ended first.
    pub async fn wait(&self, job: &str) -> Result<Option<Outcome>> {
        let seq = self.find(job).await?;
        let mut pause = Pause::default();
        while self.read(move |store, holders| store.is_active(seq, holders)).await? {
            pause.wait().await;
        }
        let setup = self.setup().clone();
        self.read(move |store, _| advised_outcome(store, seq, &setup)).await
    }

    /// The tokens and cost of the attempts begun since a time, in groups.
    pub async fn usage(
        &self,
        by: &[UsageGroup],
        since: Option<Timestamp>,
    ) -> Result<Vec<UsageRow>> {
        let by = by.to_vec();
        self.read(move |store, _| store.usage(&by, since.unwrap_or(Timestamp::MIN))).await
    }

    /// For the same groups as [`usage`](Self::usage), the jobs that passed for each 1% of each window.
    pub async fn yields(
        &self,
        by: &[UsageGroup],
        since: Option<Timestamp>,
    ) -> Result<Vec<crate::Yield>> {
        let by = by.to_vec();
        let since = since.unwrap_or(Timestamp::MIN);
        self.read(move |store, _| crate::report::yields(store, &by, since)).await
    }

    /// Prepares to open a job's conversation in the vendor's own interface.
    pub async fn interactive(&self, job: &str) -> Result<Interactive> {
        let (named, latest, spec) = self.latest_in_thread(job.to_owned()).await?;
        let setup = self.setup();
        let model = latest.record.chosen_model();
        let Some(thread) = latest.record.life.thread else {
            refuse!(NotFound, "job {} has no conversation to open", named.id)
        };
        let Some(index) = setup.index_of(&thread.account) else {
            refuse!(NotFound, "the account `{}` is no longer in the config", thread.account);
        };
        let account = &setup.accounts[index];
        let name = conversation_lock(&thread);
        let mut cwd = spec.cwd().to_owned();
        let mut checkout = None;
        match &latest.record.worktree {
            Some(worktree) if worktree.pooled.is_some() => {
                let opened = step::reopen(setup, &spec, &latest.id, worktree).await;
                let Some(opened) = opened.map_err(refusal)? else {
                    refuse!(
                        Busy,
                        "that conversation's checkout is in use; try again when it is free"
                    );
                };
                cwd = checkout.insert(opened).folder_for(&cwd).map_err(refusal)?;
            }
            Some(linked) => cwd = linked.enter_linked(&setup.host, &cwd).await.map_err(refusal)?,
            None => {}
        }
        let mut turn = step::blank_turn(setup, account, &spec, &cwd);
        turn.model = model;
        turn.resume = Some(thread.conversation);
        let launch = account.adapter.interactive(&turn).await.map_err(refusal)?;
        let owner = JobId::of_no_job();
        let open = Interactive { command: launch.command(), fleet: self.clone(), owner, checkout };
        if !self.engine().ask(|reply| Command::Lock { name, owner, reply }).await? {
            refuse!(Busy, "that conversation is in use; try again when its turn has ended");
        }
        Ok(open)
    }

    pub(super) async fn find(&self, job: &str) -> Result<JobId> {
        let job = job.to_owned();
        self.read(move |store, _| store.find_job(&job)).await
    }
}

fn refusal(failure: Failure) -> Error {
    if failure.kind.needs_person() {
        return Error::Unavailable(failure);
    }
    Error::Input(Problem::new(failure.message).hinting(failure.hint))
}

fn advised_outcome(store: &Store, job: JobId, setup: &Setup) -> Result<Option<Outcome>> {
    let mut outcome = store.outcome(job)?;
    setup.advise(outcome.as_mut().and_then(|outcome| outcome.error.as_mut()));
    Ok(outcome)
}

/// Reads a job's events as they are stored.
struct Tail {
    fleet: Fleet,
    seq: JobId,
    follow: bool,
    /// Where to read on from; `None` once there is no more.
    from: Option<i64>,
    read: VecDeque<Event>,
}

impl Tail {
    async fn next(&mut self) -> Result<Option<Event>> {
        let mut pause = Pause::default();
        while self.read.is_empty()
            && let Some(from) = self.from
        {
            let seq = self.seq;
            let setup = self.fleet.setup().clone();
            // The state is read first, so that no event can slip in between it and the end.
            let (active, outcome, (events, next)) = self
                .fleet
                .read(move |store, holders| {
                    Ok((
                        store.is_active(seq, holders)?,
                        advised_outcome(store, seq, &setup)?,
                        store.events(seq, from)?,
                    ))
                })
                .await?;
            self.from = (self.follow && active && outcome.is_none()).then_some(next);
            self.read.extend(events);
            self.read.extend(outcome.map(|outcome| Event::Done { outcome: Box::new(outcome) }));
            if self.read.is_empty() && self.from.is_some() {
                pause.wait().await;
            }
        }
        Ok(self.read.pop_front())
    }
}
