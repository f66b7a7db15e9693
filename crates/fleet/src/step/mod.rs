//! One try at a job on one account: prepare the tree, run the turn, check the answer, look again.

mod brief;
pub(crate) mod check;
mod checkout;
mod fork;
mod handover;
mod log;
mod mail;
mod messages;
mod outlet;
mod parents;
mod script;
mod setup_command;
mod shell;
mod talk;
mod tree;
mod watcher;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

pub(crate) use brief::blank_turn;
pub(crate) use checkout::reopen;
use fleet_core::{
    Access, Billing, Event, Failure, FailureKind,
    adapter::Turn,
    lifecycle::{Opening, Reach},
};
use fleet_process::Redactor;
use fleet_vendors::{Supervisor, Transcript};
pub(crate) use fork::Descent;
pub use handover::History;
pub(crate) use mail::Mail;
pub(crate) use messages::objections;
pub(crate) use outlet::{Outlet, Signal, Signals};
pub(crate) use parents::{Legacy, Parents};
pub use script::in_shell;
use serde_json::Value;
pub(crate) use tree::from_top;
pub(crate) use watcher::{Meter, Update, Watcher};

use crate::{
    blocking, schema,
    setup::{Account, Setup, Spent},
    spec::Spec,
    store::Record,
    unless_panic,
    workspace::{
        Bounds, Changes, GitEffect, Guard,
        pool::{Claim, PrivateCheckout},
        push_block,
    },
};

/// How long git may go on once its job is to end. That is mostly enough to commit what was done.
const GIT_GRACE: Duration = Duration::from_secs(5);
/// The wait for a checkout or for the store is no part of the job's running time.
const NO_LIMIT: Duration = Duration::from_hours(24 * 365);

/// All that an attempt needs, so that it runs without the engine.
pub(crate) struct Assignment {
    pub(crate) setup: Arc<Setup>,
    pub(crate) account: usize,
    pub(crate) job: String,
    pub(crate) prompt: String,
    pub(crate) input: crate::Input,
    pub(crate) spec: Spec,
    pub(crate) parents: Parents,
    pub(crate) opening: Opening,
    /// What a new conversation is told of earlier work.
    pub(crate) history: History,
    pub(crate) descent: Descent,
    pub(crate) model: Option<String>,
    pub(crate) record: Record,
    pub(crate) billing: Option<Billing>,
    pub(crate) more_coming: bool,
}

/// What came of an attempt.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) transcript: Transcript,
    pub(crate) spent: Spent,
    pub(crate) reach: Reach,
    /// Whether the task was answered, though perhaps not in the form that was asked for.
    pub(crate) answered: bool,
    /// Whether the job left no work, and so has no branch.
    pub(crate) branch_removed: bool,
    /// Whether it left work that is not on its branch.
    pub(crate) uncommitted: bool,
    /// Whether some of that work belongs on the branch, as opposed to ignored files.
    pub(crate) is_partial: bool,
    /// What happened to the tree, if it was looked at.
    pub(crate) changes: Option<Changes>,
    /// What the agent's git commands may have changed there.
    pub(crate) git_effects: BTreeSet<GitEffect>,
    /// The files that an earlier attempt changed before its fleet was killed.
    pub(crate) inherited: Vec<String>,
    /// Keeps its checkout for a repair.
    pub(crate) claim: Option<Claim>,
    /// No agent was given any message to the job with a higher id than this.
    pub(crate) last_message: u64,
    /// The events that have not been stored yet.
    pub(crate) events: Vec<Event>,
}

pub(crate) async fn run(assignment: Assignment, mut watcher: Watcher) {
    let mut report = Report::default();
    let result = unless_panic(assignment.carry_out(&mut watcher, &mut report)).await.flatten();
    if let Err(mut failure) = result {
        assignment.redactor().speech(&mut failure.message);
        report.transcript.failure = Some(failure);
    }
    watcher.finish(report);
}

/// Does `work`, unless the `cutoff` comes first. The work is then dropped, which kills its processes.
async fn unless<T>(
    cutoff: impl Future<Output = Failure>,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    tokio::select! {
        biased;
        done = work => done,
        cause = tokio::task::coop::unconstrained(cutoff) => Err(cause),
    }
}

impl Assignment {
    fn account(&self) -> &Account {
        &self.setup.accounts[self.account]
    }

    fn redactor(&self) -> Redactor {
        self.setup.redactor(self.account)
    }

    async fn carry_out(&self, watcher: &mut Watcher, report: &mut Report) -> Result<(), Failure> {
        let can = &self.account().capabilities;
        let cutoff = watcher.cutoff(self.spec.timeout(), GIT_GRACE);
        report.inherited = unless(cutoff, async { Ok(self.inherited(watcher).await) }).await?;
        if let Some(spent) = watcher.over_budget() {
            return Err(spent);
        }
        let guard = Guard::new(&self.spec, can);
        let site = match self.pool_origin() {
            Some(origin) => self.enter_checkout(origin, watcher, report).await?,
            None => {
                let cutoff = watcher.cutoff(self.spec.timeout(), GIT_GRACE);
                unless(cutoff, self.arrive(guard, watcher)).await?
            }
        };
        // After a crash, the agent's changes can be found only by what was stored of their place.
        if self.spec.access() > Access::Read && self.spec.tree.is_some() {
            watcher.flush().await?;
        }
        let mut turn = self.turn(&site.cwd, &report.inherited, self.descent).await?;
        if turn.access < Access::Full && !can.remote {
            watcher.keep_edits_within(Bounds::new(
                &self.setup.host,
                self.account(),
                &self.spec,
                &site.cwd,
            ));
        }
        if guard.blocks_push() && !can.remote {
            turn.env = push_block(&self.setup.host);
        }
        turn.env.extend(site.private.as_ref().map(PrivateCheckout::variable));
        let confinement = self.confine_commands(&mut turn, site.checkout(), watcher).await;

        if turn.access == Access::Read {
            turn.project = self.project_to_protect();
        }
        let trace = self.trace_git(guard, &mut turn)?;
        let time_left = self.spec.timeout().saturating_sub(self.record.ran_for);
        report.transcript = self.supervise(&mut turn, time_left, watcher).await;
        self.finish_fork(&mut turn, time_left, watcher, report).await?;
        report.answered = report.transcript.failure.is_none();
        if report.answered
            && let Some(schema) = &self.spec.options.schema
        {
            self.conform(schema, turn, time_left, watcher, &mut report.transcript).await;
        }
        if let Some(confinement) = confinement {
            crate::blocking(move || drop(confinement)).await;
        }
        let cutoff = watcher.cutoff(self.spec.timeout(), GIT_GRACE);
        unless(cutoff, self.depart(site, watcher, report)).await?;
        if let (Some(trace), Some(tree), Some(changes)) =
            (trace, self.spec.tree.clone(), &report.changes)
            && !changes.is_empty()
        {
            report.git_effects = blocking(move || trace.effects(&tree)).await;
        }
        Ok(())
    }

    /// Checks the answer to `turn` and, if it does not fit the schema, asks once for a repair.
    async fn conform(
        &self,
        schema: &Value,
        mut turn: Turn,
        timeout: Duration,
        watcher: &mut Watcher,
        answer: &mut Transcript,
    ) {
        let Err(fault) = schema::extract(schema, answer) else { return };
        if let Some(spent) = watcher.over_budget() {
            let cause = format!("the answer does not fit the schema ({fault}), and {spent}");
            answer.failure = Some(spent.kind.because(cause));
            return;
        }
        let note = format!("the answer did not fit the schema, so a repair was asked for: {fault}");
        watcher.note(note).await;
        let conversation = answer.conversation.clone().or(turn.resume.take());
        turn.resume = if self.account().capabilities.resume { conversation } else { None };
        let earlier = turn.resume.is_none().then_some((&self.prompt, &answer.text));
        turn.prompt = schema::repair(schema, &fault, earlier);
        turn.interrupted = false;

        let repair =
            self.supervise(&mut turn, timeout.saturating_sub(answer.duration), watcher).await;
        let mut first = std::mem::replace(answer, repair);
        if answer.failure.is_some() {
            answer.text = std::mem::take(&mut first.text);
            answer.data = None;
        } else if let Err(fault) = schema::extract(schema, answer) {
            let cause = format!("the answer does not fit the schema: {fault}");
            answer.failure = Some(FailureKind::Schema.because(cause));
        }
        answer.model = answer.model.take().or(first.model.take());
        answer.branch = answer.branch.take().or(first.branch.take());
        answer.follow(first);
    }

    async fn one_turn(
        &self,
        turn: &mut Turn,
        timeout: Duration,
        watcher: &mut Watcher,
    ) -> Transcript {
        let account = self.account();
        turn.budget_usd = if account.capabilities.cost { watcher.dollars_left() } else { None };
        let supervisor = Supervisor { timeout, ..account.deadlines };
        watcher.begin_turn(timeout);
        let mut transcript = supervisor.run(&*account.adapter, turn, watcher).await;
        if let Some(breach) = watcher.end_turn() {
            transcript.failure = Some(breach);
        }
        if let Some(failure) = &mut transcript.failure {
            self.reclassify(failure);
            // A vendor's own words would name only what was left of the budget.
            if let (FailureKind::Budget, Some(spent)) = (failure.kind, watcher.over_budget()) {
                *failure = spent;
            }
        }
        transcript
    }

    /// Applies the config's patterns, for wording that the adapter does not know yet.
    fn reclassify(&self, failure: &mut Failure) {
        use FailureKind::{Crash, Invalid, Protocol, Throttle, Unavailable};
        let message = failure.message.to_lowercase();
        let matches = |patterns: &[String]| {
            patterns.iter().any(|p| !p.is_empty() && message.contains(&p.to_lowercase()))
        };
        let found = self.setup.patterns.iter().find(|(_, patterns)| matches(patterns));
        if let (Crash | Invalid | Protocol | Throttle | Unavailable, Some((kind, _))) =
            (failure.kind, found)
        {
            let host = &self.setup.host;
            failure.kind = *kind;
            failure.retry_at =
                fleet_vendors::reset::parse(&failure.message, host.now(), &host.zone(None));
        }
    }
}
