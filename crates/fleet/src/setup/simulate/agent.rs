//! A made-up vendor: its quota, and its turns.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use fleet_core::{
    Access, Failure, FailureKind, Hint, Model, Quota, Usage, Window,
    adapter::{
        Adapter, Answer, Capabilities, Conversation, Progress, Reporter, Support, ToolControl,
        Turn, async_trait,
    },
    text,
    time::after,
};
use fleet_process::Host;
use jiff::Timestamp;
use serde_json::json;

use super::edits::{self, Desk, Reply, Task};

const JOB_TIME: Duration = Duration::from_millis(300);
/// The model that manages what the others cannot, at five times their price.
const SMART: &str = "smart";
const USD_PER_TURN: f64 = 0.02;

pub(super) struct Simulated {
    host: Host,
    length: Duration,
    /// The jobs that a window holds.
    room: u32,
    period: Mutex<Period>,
}

#[derive(Clone, Copy, Default)]
struct Period {
    /// A period begins with its first job.
    ends_at: Option<Timestamp>,
    jobs: u32,
    /// Those of them that have not ended, which no reading shows yet.
    running: u32,
    /// Counted in jobs and not in time, so that it comes however slow the machine is.
    surprise_in: Option<u32>,
}

impl Simulated {
    /// It works only in the state folder of `host`.
    pub(super) fn new(host: &Host, length: Duration, room: u32, surprise_in: Option<u32>) -> Self {
        let period = Mutex::new(Period { surprise_in, ..Period::default() });
        Self { host: host.clone(), length, room, period }
    }

    /// Does what a turn asks for, and keeps its task in `conversation` for the next.
    fn reply(&self, turn: &Turn, conversation: &mut Conversation) -> Reply {
        if turn.schema.as_ref().is_some_and(|schema| schema["properties"]["objections"].is_object())
        {
            return Reply::Said(json!({"objections": edits::objections(&turn.prompt)}).to_string());
        }
        let folder = dunce::canonicalize(&turn.cwd).unwrap_or_default();
        if turn.access == Access::Read || !folder.starts_with(&self.host.state_dir) {
            let task = text::clip(turn.prompt.lines().next().unwrap_or_default(), 60);
            return Reply::Said(format!("Simulated answer to: {task}"));
        }
        let is_smart = turn.model.as_deref() == Some(SMART);
        let earlier = serde_json::from_value(conversation.state.take());
        let mut task = earlier.unwrap_or_else(|_| Task::of(&turn.prompt));
        let reply = task.work(&Desk { folder, conversation: &conversation.id, is_smart });
        conversation.state = json!(task);
        reply.unwrap_or_else(|error| Reply::Said(format!("I changed nothing: {error}.")))
    }

    fn period(&self) -> MutexGuard<'_, Period> {
        let mut period = self.period.lock().unwrap_or_else(PoisonError::into_inner);
        if period.ends_at.is_some_and(|end| end <= self.host.now()) {
            period.ends_at = None;
            period.jobs = 0;
        }
        period
    }

    /// Adds a job to the current period, and returns that.
    fn spend(&self) -> Period {
        let mut period = self.period();
        period.ends_at.get_or_insert_with(|| after(self.host.now(), self.length));
        period.surprise_in = period.surprise_in.and_then(|jobs| jobs.checked_sub(1));
        period.jobs += if period.surprise_in == Some(0) { self.room + 1 } else { 1 };
        period.running += u32::from(period.jobs <= self.room);
        *period
    }

    fn reading(&self, period: Period) -> Quota {
        // Half a job to spare, since the scheduler does not count on an exact fit.
        let ended = f64::from(period.jobs.saturating_sub(period.running));
        let used = if period.jobs > self.room {
            100.0
        } else {
            100.0 * ended / (f64::from(self.room) + 0.5)
        };
        let window = Window::new(format!("{}s", self.length.as_secs()), used);
        Quota::from_iter([window.resetting(period.ends_at).lasting(self.length)])
    }
}

#[async_trait]
impl Adapter for Simulated {
    fn vendor(&self) -> &str {
        "simulated"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            read: Support::Enforced,
            edit: Support::Enforced,
            resume: true,
            system: true,
            schema: true,
            effort: true,
            tools: ToolControl::List,
            mcp: true,
            usage: true,
            cost: true,
            reports_tools: true,
            quota_interval: Some(Duration::from_secs(10)),
            quota_in_jobs: true,
            ..Capabilities::default()
        }
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        let period = self.spend();
        reporter.report(Progress::Quota(self.reading(period).into())).await;
        if period.jobs > self.room {
            reporter.report(Progress::Usage(Usage::default())).await;
            reporter.report(Progress::Cost(0.0)).await;
            return Err(FailureKind::Quota.because("simulated usage limit").until(period.ends_at));
        }
        let fresh = || Conversation::new(format!("simulated-{:08x}", fastrand::u32(..)));
        let mut conversation = turn.resume.clone().unwrap_or_else(fresh);
        reporter.report(Progress::Conversation(conversation.clone())).await;
        let stopped = tokio::time::timeout(JOB_TIME, reporter.stopping()).await;
        self.period().running -= 1;
        if let Ok(stopped) = stopped {
            return Err(stopped);
        }
        let reply = self.reply(turn, &mut conversation);
        reporter.report(Progress::Conversation(conversation)).await;
        let (Reply::Said(text) | Reply::Asked(text)) = &reply;
        reporter.report(Progress::Text(text.clone())).await;
        let usage = Usage { input: turn.prompt.len() as u64 / 4, output: 20, ..Usage::default() };
        reporter.report(Progress::Usage(usage)).await;
        let dearness = if turn.model.as_deref() == Some(SMART) { 5.0 } else { 1.0 };
        reporter.report(Progress::Cost(dearness * USD_PER_TURN)).await;
        match reply {
            Reply::Said(_) => Ok(Answer::default()),
            Reply::Asked(_) => Err(FailureKind::Question
                .because("the agent asked a question")
                .hinting(Hint::Answer)),
        }
    }

    async fn quota(&self) -> Result<Quota, Failure> {
        Ok(self.reading(*self.period()))
    }

    async fn models(&self) -> Result<fleet_core::Catalog, Failure> {
        let default = Model { default: true, ..Model::new("simulated") };
        Ok([default, Model::new("fast"), Model::new(SMART)].into_iter().collect())
    }
}
