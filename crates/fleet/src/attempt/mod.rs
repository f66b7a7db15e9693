//! One try at a job on one account: prepare the tree, run the turn, check the answer, look again.

pub(crate) mod handover;
mod log;
pub(crate) mod schema;
mod watcher;

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use fleet_core::{
    Access, Event, Failure, FailureKind, Workspace,
    adapter::{Conversation, Turn},
};
use fleet_vendors::{Supervisor, Transcript};
use futures_util::FutureExt;
pub(crate) use log::size;
pub(crate) use watcher::{Meter, Update, Watcher};

use crate::{
    Account,
    builder::Setup,
    price::Spent,
    record::Record,
    spec::Spec,
    workspace::{Changes, Guard, Snapshot, Worktree, push_block},
};

/// How an attempt begins.
#[derive(Clone, Debug)]
pub(crate) enum Opening {
    /// A new conversation, with what it should know of earlier work, if there was any.
    Fresh(handover::History),
    /// A new message in a conversation.
    Reply(Conversation),
    /// The rest of a turn that was cut off.
    Continue(Conversation),
}

/// All that an attempt needs, so that it runs without the dispatcher.
pub(crate) struct Assignment {
    pub(crate) setup: Arc<Setup>,
    pub(crate) account: usize,
    pub(crate) job: String,
    pub(crate) prompt: String,
    pub(crate) spec: Arc<Spec>,
    pub(crate) opening: Opening,
    pub(crate) model: Option<String>,
    pub(crate) record: Record,
    pub(crate) more_coming: bool,
}

/// What came of an attempt.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) transcript: Transcript,
    pub(crate) spent: Spent,
    /// Whether the vendor accepted the login, and whether the model then did anything.
    pub(crate) signed_in: bool,
    pub(crate) worked: bool,
    /// What happened to the tree, if it was looked at.
    pub(crate) changes: Option<Changes>,
    /// The files that an earlier attempt changed before its fleet was killed.
    pub(crate) inherited: Vec<String>,
    /// The events that have not been stored yet.
    pub(crate) events: Vec<Event>,
}

/// Turns a panic, as in someone's own adapter, into a failure.
pub(crate) async fn unless_panic<T>(work: impl Future<Output = T>) -> Result<T, Failure> {
    let panicked = |_| FailureKind::Crash.because("the adapter panicked");
    AssertUnwindSafe(work).catch_unwind().await.map_err(panicked)
}

pub(crate) async fn run(assignment: Assignment, mut watcher: Watcher) {
    let mut report = Report::default();
    let result = unless_panic(assignment.carry_out(&mut watcher, &mut report)).await.flatten();
    if let Err(failure) = result {
        report.transcript.failure = Some(failure);
    }
    watcher.finish(report);
}

/// A turn with a job's options, as far as `account` takes them, and no message yet.
pub(crate) fn blank_turn(setup: &Setup, account: &Account, spec: &Spec) -> Turn {
    let (options, can) = (&spec.options, &account.capabilities);
    let server = |name: &String| Some((name.clone(), setup.mcp.get(name)?.clone()));
    let mut turn = Turn::new("", spec.cwd());
    turn.access = spec.access();
    turn.effort = options.effort.clone().filter(|_| can.effort);
    turn.system = options.system.clone().filter(|_| can.system);
    turn.schema = options.schema.clone().filter(|_| can.schema);
    turn.tools = options.tools.clone();
    turn.mcp = options.mcp.as_ref().map(|names| names.iter().filter_map(server).collect());
    turn.deny = if can.deny_paths { setup.denied_paths() } else { Vec::new() };
    turn.repository = options.repository.clone();
    turn.overage = account.limits.overage;
    turn
}

impl Assignment {
    fn account(&self) -> &Account {
        &self.setup.accounts[self.account]
    }

    async fn carry_out(&self, watcher: &mut Watcher, report: &mut Report) -> Result<(), Failure> {
        let (host, can) = (&self.setup.host, &self.account().capabilities);
        let guard = Guard::new(&self.spec, can);
        if let Some(baseline) = &self.record.baseline {
            let found = baseline.compare(host).await;
            report.inherited =
                found.map(|(changes, _)| Vec::from_iter(changes.files)).unwrap_or_default();
        }
        let mut turn = self.turn(&report.inherited);
        let worktree = self.worktree(watcher).await?;
        if let Some(worktree) = &worktree {
            turn.cwd = worktree.enter(host, self.spec.cwd()).await?;
        }
        let before = self.look_before(guard, worktree.as_ref(), watcher).await?;
        if guard.blocks_push() && !can.remote {
            turn.env = push_block(host, before.as_ref().map_or(&[], |before| &before.push_urls));
        }

        report.transcript = self.converse(turn, watcher).await;

        let Some(before) = before else { return Ok(()) };
        if !report.transcript.could_have_written && can.reports_tools && worktree.is_none() {
            report.changes = Some(Changes::default());
            return Ok(());
        }
        let unchecked = |failure| {
            FailureKind::Guard.because(format!("the tree could not be checked: {failure}"))
        };
        let (changes, now) = before.compare(host).await.map_err(unchecked)?;
        if let Some(worktree) = &worktree {
            // Committing runs filters, which are the agent's own if it changed git's config.
            let commits = self.spec.access() > Access::Read && !changes.touched_machinery();
            let left = worktree.leave(host, &now, commits.then_some(&self.prompt)).await;
            if let Err(failure) = &left {
                watcher
                    .note(format!(
                        "the changes are in {}, uncommitted: {failure}",
                        worktree.path.display()
                    ))
                    .await;
            }
            report.transcript.branch = left.unwrap_or(true).then(|| worktree.branch.clone());
        }
        report.changes = Some(changes);
        Ok(())
    }

    async fn worktree(&self, watcher: &mut Watcher) -> Result<Option<Worktree>, Failure> {
        let isolated =
            self.spec.workspace() == Workspace::Worktree && !self.account().capabilities.remote;
        let Some(origin) = self.spec.tree.as_ref().filter(|_| isolated) else { return Ok(None) };
        if self.record.worktree.is_some() {
            return Ok(self.record.worktree.clone());
        }
        let (worktree, leaves_out) = Worktree::plan(&self.setup.host, origin, &self.job).await?;
        if leaves_out {
            watcher
                .note(format!(
                    "the worktree leaves out uncommitted changes in {}",
                    origin.display()
                ))
                .await;
        }
        watcher.update(Update::Worktree(worktree.clone()));
        Ok(Some(worktree))
    }

    async fn look_before(
        &self,
        guard: Guard,
        worktree: Option<&Worktree>,
        watcher: &mut Watcher,
    ) -> Result<Option<Snapshot>, Failure> {
        let tree = self
            .spec
            .tree
            .as_ref()
            .filter(|_| guard.looks() && !self.account().capabilities.remote);
        let Some(tree) = worktree.map(|worktree| &worktree.path).or(tree) else { return Ok(None) };
        match Snapshot::take(&self.setup.host, tree).await {
            Ok(snapshot) => {
                if self.spec.access() > Access::Read && self.record.baseline.is_none() {
                    watcher.update(Update::Baseline(Box::new(snapshot.clone())));
                }
                Ok(Some(snapshot))
            }
            Err(failure) if guard.is_needed() || worktree.is_some() => Err(failure),
            Err(failure) => {
                watcher.note(format!("git could not list the changed files: {failure}")).await;
                Ok(None)
            }
        }
    }

    fn turn(&self, inherited: &[String]) -> Turn {
        let (options, can) = (&self.spec.options, &self.account().capabilities);
        let changed = self.record.changed.iter().flatten().chain(inherited);
        let (task, resume) = match &self.opening {
            Opening::Fresh(history) => (history.hand_over(&self.prompt, changed), None),
            Opening::Continue(handle) if !can.remote => {
                (handover::continuation(&self.prompt), Some(handle.clone()))
            }
            Opening::Reply(handle) | Opening::Continue(handle) => {
                (self.prompt.clone(), Some(handle.clone()))
            }
        };
        // What the vendor has no other way to be told goes in the prompt.
        let system = options.system.as_ref().filter(|_| !can.system);
        let system = system.map(|text| format!("<instructions>\n{text}\n</instructions>"));
        let schema = options.schema.as_ref().filter(|_| !can.schema).map(schema::request);

        let mut turn = blank_turn(&self.setup, self.account(), &self.spec);
        turn.prompt =
            [system, Some(task), schema].into_iter().flatten().collect::<Vec<_>>().join("\n\n");
        turn.model = self.model.clone();
        turn.resume = resume;
        turn.interrupted = matches!(self.opening, Opening::Continue(_));
        turn.more_coming = self.more_coming;
        turn
    }

    /// Runs the turn and, if its answer does not fit the schema, one more that asks for a repair.
    async fn converse(&self, mut turn: Turn, watcher: &mut Watcher) -> Transcript {
        let time_left = self.spec.timeout().saturating_sub(self.record.ran_for);
        let mut first = self.supervise(&turn, time_left, watcher).await;
        let Some(schema) = self.spec.options.schema.as_ref().filter(|_| first.failure.is_none())
        else {
            return first;
        };
        let Err(fault) = schema::extract(schema, &mut first) else { return first };

        watcher
            .note(format!("the answer did not fit the schema, so a repair was asked for: {fault}"))
            .await;
        turn.resume = first.conversation.clone().filter(|_| self.account().capabilities.resume);
        turn.prompt = schema::repair(
            schema,
            &fault,
            turn.resume.is_none().then_some((&self.prompt, &first.text)),
        );
        turn.interrupted = false;
        let mut second =
            self.supervise(&turn, time_left.saturating_sub(first.duration), watcher).await;
        if second.failure.is_none()
            && let Err(fault) = schema::extract(schema, &mut second)
        {
            second.failure = Some(
                FailureKind::Schema.because(format!("the answer does not fit the schema: {fault}")),
            );
        }
        second.follow(first);
        second
    }

    async fn supervise(&self, turn: &Turn, timeout: Duration, watcher: &mut Watcher) -> Transcript {
        let account = self.account();
        let supervisor = Supervisor { timeout, ..account.deadlines };
        let mut transcript = supervisor.run(&*account.adapter, turn, watcher).await;
        watcher.end_turn();
        if let Some(failure) = &mut transcript.failure {
            self.reclassify(failure);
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
