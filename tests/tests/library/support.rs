//! A machine whose clock stands still, and a vendor that does as it is told.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use fleet::{
    Builder, Event, Failure, Fleet, Job, Outcome, Quota, Request, Run, Tool, ToolKind, ToolStatus,
    Usage, Window,
    adapter::{Adapter, Answer, Capabilities, Conversation, Progress, Reporter, Turn, async_trait},
};
use fleet_tests::{Sandbox, eventually_async};
use jiff::Timestamp;

pub(crate) const HOUR: Duration = Duration::from_hours(1);
pub(crate) const PROBE_INTERVAL: Duration = Duration::from_mins(5);
pub(crate) const START: Timestamp = Timestamp::constant(1_799_110_800, 0);
const PATIENCE: Duration = Duration::from_mins(1);

pub(crate) struct Machine {
    pub(crate) sandbox: Sandbox,
    now: Arc<Mutex<Timestamp>>,
}

impl Machine {
    pub(crate) fn new() -> Self {
        Self { sandbox: Sandbox::default(), now: Arc::new(START.into()) }
    }

    pub(crate) fn now(&self) -> Timestamp {
        *self.now.lock().unwrap()
    }

    pub(crate) fn set_clock(&self, now: Timestamp) {
        *self.now.lock().unwrap() = now;
    }

    pub(crate) fn builder(&self) -> Builder {
        let (mut host, now) = (self.sandbox.host(), self.now.clone());
        host.clock = Arc::new(move || *now.lock().unwrap());
        Fleet::builder().host(host).defaults(Job::default().cwd(self.sandbox.project()).options)
    }

    /// A fleet whose one account is `main`.
    pub(crate) fn fleet(&self, account: impl Into<fleet::Account>) -> Fleet {
        self.builder().account("main", account).build().unwrap()
    }
}

/// It answers with its prompt. The prompt `hold…` lasts until it is [released](Self::release).
#[derive(Clone, Default)]
pub(crate) struct Puppet(Arc<Mutex<Strings>>);

#[derive(Default)]
pub(crate) struct Strings {
    /// What a probe gives. It has to be set before the fleet is built for there to be probes.
    pub(crate) quota: Option<Result<Quota, Failure>>,
    pub(crate) probes_hang: bool,
    pub(crate) probes: usize,
    /// How the next turns end, after they have used a tool.
    pub(crate) failures: VecDeque<Failure>,
    /// What the next turn reports before it is held.
    pub(crate) opening: Option<Progress>,
    pub(crate) turns: Vec<Turn>,
    pub(crate) signs_in: bool,
    released: Vec<String>,
}

impl Puppet {
    pub(crate) fn reading(quota: Quota) -> Self {
        let puppet = Self::default();
        puppet.reads(quota);
        puppet
    }

    pub(crate) fn reads(&self, quota: Quota) {
        self.strings().quota = Some(Ok(quota));
    }

    pub(crate) fn fails(self, failure: Failure) -> Self {
        self.strings().failures.push_back(failure);
        self
    }

    pub(crate) fn strings(&self) -> MutexGuard<'_, Strings> {
        self.0.lock().unwrap()
    }

    pub(crate) fn prompts(&self) -> Vec<String> {
        self.strings().turns.iter().map(|turn| turn.prompt.clone()).collect()
    }

    pub(crate) fn release(&self, prompt: &str) {
        self.strings().released.push(prompt.to_owned());
    }

    pub(crate) async fn until_asked(&self, turns: usize) {
        eventually_async("the turns have begun", || self.strings().turns.len() >= turns).await;
    }
}

#[async_trait]
impl Adapter for Puppet {
    fn vendor(&self) -> &str {
        "puppet"
    }

    fn capabilities(&self) -> Capabilities {
        let strings = self.strings();
        Capabilities {
            resume: true,
            usage: true,
            signs_in: strings.signs_in,
            quota_interval: strings.quota.is_some().then_some(PROBE_INTERVAL),
            ..Capabilities::default()
        }
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        self.strings().turns.push(turn.clone());
        let fresh = Conversation::new(format!("talk-{}", self.strings().turns.len()));
        reporter.report(Progress::Conversation(turn.resume.clone().unwrap_or(fresh))).await;
        let opening = self.strings().opening.take();
        if let Some(progress) = opening {
            reporter.report(progress).await;
        }
        let free =
            || !turn.prompt.starts_with("hold") || self.strings().released.contains(&turn.prompt);
        tokio::select! {
            () = eventually_async("the turn is released", free) => {}
            stopped = reporter.stopping() => return Err(stopped),
        }
        let failure = self.strings().failures.pop_front();
        if let Some(failure) = failure {
            for status in [ToolStatus::Started, ToolStatus::Done] {
                let (id, name) = ("1".to_owned(), "look".to_owned());
                let tool = Tool { id, name, kind: ToolKind::Read, status, detail: None };
                reporter.report(Progress::Tool(tool)).await;
            }
            return Err(failure);
        }
        reporter.report(Progress::Text(turn.prompt.clone())).await;
        reporter.report(Progress::Usage(Usage { input: 7, ..Usage::default() })).await;
        Ok(Answer::default())
    }

    async fn quota(&self) -> Result<Quota, Failure> {
        self.strings().probes += 1;
        eventually_async("the probe may end", || !self.strings().probes_hang).await;
        self.strings().quota.clone().expect("it is probed only if it has a quota")
    }
}

/// A reading of one window.
pub(crate) fn window(used: f64, resets_at: Timestamp) -> Quota {
    Quota::from_iter([Window::new("5h", used).resetting(resets_at).lasting(5 * HOUR)])
}

/// Awaits what should not take long.
pub(crate) async fn soon<T>(work: impl Future<Output = fleet::Result<T>>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("it took too long").unwrap()
}

/// Reads a job's events until it says that it waits, and gives that note.
pub(crate) async fn parked(run: &mut Run) -> String {
    loop {
        match soon(async { run.next().await.unwrap() }).await {
            Event::Note { text } if text.starts_with("waiting") => return text,
            Event::Done { outcome } => panic!("it did not wait: {outcome:#?}"),
            _ => {}
        }
    }
}

pub(crate) fn errors(outcome: &Outcome) -> Vec<Option<fleet::FailureKind>> {
    outcome.attempts.iter().map(|attempt| attempt.error).collect()
}

pub(crate) async fn start_all(
    fleet: &Fleet,
    jobs: impl IntoIterator<Item: Into<Request>>,
) -> Vec<Run> {
    let mut runs = Vec::new();
    for job in jobs {
        runs.push(fleet.start(job).await.unwrap());
    }
    runs
}

pub(crate) async fn all_succeed(runs: Vec<Run>) {
    for run in runs {
        assert!(soon(run.outcome()).await.is_ok());
    }
}

pub(crate) async fn obstacle(fleet: &Fleet) -> String {
    soon(fleet.route("")).await.candidates.remove(0).reason
}
