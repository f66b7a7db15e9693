//! Carries a running attempt's progress to its caller, its log and the engine.

use std::{sync::Arc, time::Duration};

use fleet_core::{
    Budget, Event, Failure, FailureKind, Quota, ToolKind, ToolStatus, Usage,
    adapter::{Conversation, Inbox, Progress},
    lifecycle::Reach,
    text,
};
use fleet_process::suspension::{Instant, sleep};
use fleet_vendors::Observer;
use tokio::sync::{oneshot, watch};

use super::{Mail, NO_LIMIT, Outlet, Report, log::Log, unless};
use crate::{
    setup::{Setup, Spent},
    workspace::{Bounds, Snapshot, Worktree},
};

/// What a running attempt tells the engine.
pub(crate) enum Update {
    SignedIn,
    Served,
    Conversation(Conversation),
    Quota(Box<Quota>),
    Events(Vec<Event>),
    /// What it has used so far. If fleet is killed, that still counts towards the budget.
    Spent(Spent),
    /// The model has been given the message with this id.
    Heard(u64),
    /// The agent's editing tool changed this path.
    Edited(String),
    Baseline(Box<Snapshot>),
    Worktree(Worktree),
    /// It is answered once all the updates before it have been committed.
    Flush(oneshot::Sender<crate::Result<()>>),
    Finished(Box<Report>),
}

/// What an attempt's tokens are worth, and how much it may use.
pub(crate) struct Meter {
    pub(crate) setup: Arc<Setup>,
    pub(crate) account: usize,
    /// The names under which the model may be priced, most exact first.
    pub(crate) models: Vec<String>,
    pub(crate) billed: bool,
    pub(crate) budget: Option<Budget>,
    /// What the job's earlier attempts used.
    pub(crate) earlier: Spent,
}

impl Meter {
    fn value(&self, usage: Option<Usage>, reported: Option<f64>) -> Spent {
        let account = &self.setup.accounts[self.account];
        // A router bills by rules of its own, whichever model it says that it chose.
        let routers = account.capabilities.routing_models;
        let routed = self.models.iter().any(|model| routers.contains(&model.as_str()));
        let price = self.models.iter().find_map(|model| self.setup.price(account, model));
        Spent::new(usage, reported, if routed { None } else { price }, self.billed)
    }
}

/// Waits until the engine tells a step to `stop`, or has gone, and gives the cause.
pub(super) async fn until_stopped(mut stop: watch::Receiver<Option<Failure>>) -> Failure {
    let cause = stop.wait_for(Option::is_some).await.ok().and_then(|cause| cause.clone());
    cause.unwrap_or_else(Failure::stopped)
}

/// One attempt's line to the engine and the caller. It passes progress on, and says when to stop.
pub(crate) struct Watcher {
    tell_engine: Box<dyn Fn(Update) + Send + Sync>,
    /// The caller, if it takes events.
    outlet: Option<Outlet>,
    stop: watch::Receiver<Option<Failure>>,
    pub(super) mail: Mail,
    log: Log,
    meter: Meter,
    /// What this attempt's finished turns used.
    spent: Spent,
    /// The running turn's tokens and reported cost.
    turn_usage: Option<Usage>,
    turn_cost: Option<f64>,
    notes: Vec<String>,
    reach: Reach,
    /// When the latest turn began, and its timeout.
    timer: (Instant, Duration),
    bounds: Option<Bounds>,
    /// The first edit outside `bounds`, which ends the turn.
    breach: Option<Failure>,
}

impl Watcher {
    pub(crate) fn new(
        tell_engine: Box<dyn Fn(Update) + Send + Sync>,
        outlet: Option<Outlet>,
        stop: watch::Receiver<Option<Failure>>,
        mail: Mail,
        meter: Meter,
        started: &Event,
    ) -> Self {
        let mut log = Log::default();
        log.push(started);
        Self {
            tell_engine,
            outlet,
            stop,
            mail,
            log,
            meter,
            spent: Spent::default(),
            turn_usage: None,
            turn_cost: None,
            notes: Vec::new(),
            reach: Reach::Nowhere,
            timer: (Instant::now(), Duration::MAX),
            bounds: None,
            breach: None,
        }
    }

    pub(super) fn update(&self, update: Update) {
        (self.tell_engine)(update);
    }

    /// Waits until the store has every update so far, unless the attempt is told to stop first.
    pub(super) async fn flush(&mut self) -> Result<(), Failure> {
        let (reply, answer) = oneshot::channel();
        self.update(Update::Flush(reply));
        let stored = async {
            match answer.await {
                Ok(Ok(())) => Ok(()),
                // The engine has given up all its work.
                _ => Err(Failure::stopped()),
            }
        };
        unless(self.cutoff(NO_LIMIT, Duration::ZERO), stored).await
    }

    /// A note of fleet's own, as opposed to the adapter's.
    pub(super) async fn note(&mut self, mut text: String) {
        self.meter.setup.redactor(self.meter.account).speech(&mut text);
        self.notes.push(text.clone());
        self.emit(Event::Note { text }).await;
    }

    /// Ends `grace` after the attempt is told to stop, or once `limit` has passed.
    pub(super) fn cutoff(
        &self,
        limit: Duration,
        grace: Duration,
    ) -> impl Future<Output = Failure> + use<> {
        let stop = self.stop.clone();
        let stopped = async move {
            let cause = until_stopped(stop).await;
            sleep(grace).await;
            cause
        };
        async move {
            tokio::select! {
                cause = stopped => cause,
                () = sleep(limit.max(grace)) => {
                    FailureKind::Timeout.because("git took longer than the job's timeout")
                }
            }
        }
    }

    pub(super) fn begin_turn(&mut self, timeout: Duration) {
        self.timer = (Instant::now(), timeout);
        self.reach = self.reach.max(Reach::Asked);
    }

    /// Returns the breach that fails the turn, even if its answer came before it could be stopped.
    pub(super) fn end_turn(&mut self) -> Option<Failure> {
        self.spent = self.total_if_ended();
        self.turn_usage = None;
        self.turn_cost = None;
        self.breach.take()
    }

    pub(super) fn keep_edits_within(&mut self, bounds: Bounds) {
        self.bounds = Some(bounds);
    }

    fn saw_edit(&mut self, path: &str) {
        self.update(Update::Edited(path.to_owned()));
        if let (Some(bounds), None) = (&self.bounds, &self.breach) {
            self.breach = bounds.check(path).err();
        }
    }

    pub(super) fn finish(mut self, mut report: Report) {
        report.transcript.notes.append(&mut self.notes);
        report.spent = self.total_if_ended();
        report.reach = self.reach;
        report.last_message = self.mail.last_sent();
        report.events = self.log.take();
        self.update(Update::Finished(Box::new(report)));
    }

    fn total(&self) -> Spent {
        self.spent + self.meter.value(self.turn_usage, self.turn_cost)
    }

    fn total_if_ended(&self) -> Spent {
        self.spent + self.meter.value(self.turn_usage, self.turn_cost).at_end_of_turn()
    }

    pub(super) fn over_budget(&self) -> Option<Failure> {
        (self.meter.earlier + self.total()).check(self.meter.budget?).err()
    }

    /// What is left of a budget in dollars.
    pub(super) fn dollars_left(&self) -> Option<f64> {
        let Budget::Usd(budget) = self.meter.budget? else { return None };
        Some(budget - (self.meter.earlier + self.total()).budgeted_usd())
    }

    async fn emit(&mut self, event: Event) {
        self.log.push(&event);
        if let Some(outlet) = &self.outlet {
            let (began, timeout) = self.timer;
            tokio::select! {
                biased;
                () = outlet.send_paced(event) => {}
                // A caller that has stopped reading must not keep the job from ending.
                _ = self.stop.wait_for(Option::is_some) => {}
                () = async { sleep(timeout.saturating_sub(began.elapsed())).await } => {}
            }
        }
    }

    /// Why no other turn may begin, if none may.
    pub(super) fn reason_to_end(&self) -> Option<Failure> {
        self.stop.borrow().clone().or_else(|| self.over_budget())
    }

    pub(super) async fn prompt_was_read(&mut self) {
        for id in self.mail.prompt_was_read() {
            self.was_heard(id).await;
        }
    }

    async fn was_heard(&mut self, id: u64) {
        let Some(mut message) = self.mail.was_heard(id) else { return };
        self.update(Update::Heard(id));
        self.meter.setup.redactor(self.meter.account).speech(&mut message);
        let text = format!("the agent was told: {}", text::clip(&message, 200));
        self.emit(Event::Note { text }).await;
    }

    fn saw_work(&mut self) {
        // What a plain program prints proves nothing until it has exited well.
        let streams = self.meter.setup.accounts[self.meter.account].capabilities.streams;
        if self.reach < Reach::Worked && streams {
            self.update(Update::Served);
        }
        self.reach = Reach::Worked;
    }
}

impl Observer for Watcher {
    async fn observe(&mut self, progress: Progress) {
        if let Progress::Text(_) | Progress::Thinking(_) | Progress::Tool(_) = progress {
            self.saw_work();
            self.prompt_was_read().await;
        }
        let event = match progress {
            Progress::Text(text) => Event::Text { text },
            Progress::Thinking(text) => Event::Thinking { text },
            Progress::Tool(tool) => {
                if (tool.kind, tool.status) == (ToolKind::Edit, ToolStatus::Done)
                    && let Some(path) = &tool.detail
                {
                    self.saw_edit(path);
                }
                Event::Tool(tool)
            }
            Progress::Note(text) => Event::Note { text },
            Progress::Usage(usage) => {
                self.turn_usage = Some(usage);
                self.update(Update::Spent(self.total_if_ended()));
                Event::Usage(self.total().usage.unwrap_or(usage))
            }
            Progress::Quota(quota) => {
                let windows = quota.windows.clone();
                self.update(Update::Quota(quota));
                Event::Quota { windows }
            }
            Progress::Heard(id) => return self.was_heard(id).await,
            Progress::Billed => {
                self.meter.billed = true;
                return;
            }
            Progress::Cost(usd) => {
                self.turn_cost = Some(usd);
                return;
            }
            Progress::Model(model) => return self.meter.models.insert(0, model),
            Progress::Conversation(handle) => return self.update(Update::Conversation(handle)),
            Progress::Authenticated if self.reach < Reach::SignedIn => {
                self.reach = Reach::SignedIn;
                return self.update(Update::SignedIn);
            }
            _ => return,
        };
        self.emit(event).await;
    }

    fn inbox(&self) -> Inbox {
        self.mail.inbox()
    }

    fn secrets(&self) -> Vec<String> {
        self.meter.setup.secrets().to_vec()
    }

    async fn interruption(&mut self) -> Failure {
        loop {
            let stopped = self.stop.borrow_and_update().clone();
            if let Some(failure) = self.breach.clone().or(stopped).or_else(|| self.over_budget()) {
                return failure;
            }
            tokio::select! {
                changed = self.stop.changed() => if changed.is_err() {
                    return FailureKind::Stopped.because("the fleet was closed");
                },
                () = self.mail.interrupts() => return Failure::stopped(),
                events = self.log.due() => (self.tell_engine)(Update::Events(events)),
            }
        }
    }
}
