//! One job: running it, and following it.

use std::{fmt, time::Duration};

use fleet_core::{Event, Job, Options, Outcome};
use fleet_process::Process;
use futures_util::Stream;

use super::{Caller, Fleet};
use crate::{
    Error, Result,
    config::project::Project,
    engine::Command,
    error::refuse,
    spec::Spec,
    step::{Outlet, Signal, Signals},
    submit::{
        Resolver, Rules, Submission, Task, Trust, check_prompt, consent, offers::Needs, standards,
    },
    workspace::Pins,
};

/// A job, with how it is to be run. A [`Job`] or a prompt converts into one.
#[derive(Clone, Debug)]
pub struct Request {
    pub(super) job: Job,
    origin: Origin,
    pub(super) granted: Option<Options>,
    pub(super) projects: Vec<Project>,
    pub(super) wait: Option<Duration>,
    retries: Option<u32>,
    /// What its outcome is to note.
    pub(super) notes: Vec<String>,
}

#[derive(Clone, Debug)]
enum Origin {
    New,
    After { job: String },
    Forked { job: String },
    Adopted { account: String, conversation: String },
}

impl<J: Into<Job>> From<J> for Request {
    fn from(job: J) -> Self {
        Self::new(job)
    }
}

impl Request {
    /// How often a crash or a stall is retried, unless the request or the config says otherwise.
    pub const DEFAULT_RETRIES: u32 = 2;

    /// A job in a new conversation.
    pub fn new(job: impl Into<Job>) -> Self {
        Self {
            job: job.into(),
            origin: Origin::New,
            granted: None,
            projects: Vec::new(),
            wait: None,
            retries: None,
            notes: Vec::new(),
        }
    }

    /// A `message` in the conversation of an earlier job, on the same account and with the same
    /// options, unless the message has its own. With `prefer` it is handed over to another account.
    ///
    /// If the job has not ended, the message is queued until it has. [`Fleet::steer`] does not wait.
    /// If that job is stopped, the message is kept unsent, and its run ends with [`Error::Unavailable`].
    ///
    /// An empty message continues a job that did not get to its end.
    pub fn resume(job: impl Into<String>, message: impl Into<Job>) -> Self {
        Self { origin: Origin::After { job: job.into() }, ..Self::new(message) }
    }

    /// A `message` in a copy of the conversation of an earlier job, which is left as it is. Its
    /// options are inherited as in [`resume`](Self::resume). In a worktree it starts from that job's
    /// work, on a branch of its own. Where no copy can be made, it is given a record of the conversation.
    pub fn fork(job: impl Into<String>, message: impl Into<Job>) -> Self {
        Self { origin: Origin::Forked { job: job.into() }, ..Self::new(message) }
    }

    /// A `message` in a conversation that fleet did not start, known by the vendor's id for it.
    pub fn adopt(
        account: impl Into<String>,
        conversation: impl Into<String>,
        message: impl Into<Job>,
    ) -> Self {
        let origin = Origin::Adopted { account: account.into(), conversation: conversation.into() };
        Self { origin, ..Self::new(message) }
    }

    /// Treats the job as coming from someone who is not trusted. Its options default to `granted`
    /// and can only narrow them: accounts, access, grants, timeout, tools and MCP servers. Its
    /// folder and the files that it names must be inside the granted folder, and a job that it
    /// resumes must have kept to that folder and to the granted access.
    pub fn within(mut self, granted: Options) -> Self {
        self.granted = Some(granted);
        self
    }

    /// Sets how long to wait for a reset or an outage. The default is not at all.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.wait = Some(wait);
        self
    }

    /// Sets how often a crash or a stall is retried. The default is twice.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = Some(retries);
        self
    }
}

/// A job that has been started. Dropping it stops the job.
///
/// A job whose caller is some megabytes behind with its events waits for them to be read, until
/// it is stopped or times out.
pub struct Run {
    caller: Caller,
    job: String,
    signals: Signals,
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("job", &self.job).finish_non_exhaustive()
    }
}

impl Run {
    /// fleet's id for the job.
    pub fn job(&self) -> &str {
        &self.job
    }

    /// The next event, or `None` after [`Event::Done`]. It is cancel-safe.
    pub async fn next(&mut self) -> Option<Result<Event>> {
        if self.caller.is_over {
            return None;
        }
        let event = match self.signals.next().await {
            Signal::Event(mut event) => {
                if let Event::Done { outcome } = &mut event {
                    self.caller.fleet.setup().advise(outcome.error.as_mut());
                }
                Ok(event)
            }
            Signal::Failed(error) => Err(error),
            Signal::JobEvent(_) | Signal::Ended(_) | Signal::Added(_) | Signal::Over(_) => {
                unreachable!("only batches are sent these")
            }
        };
        self.caller.is_over = matches!(event, Ok(Event::Done { .. }) | Err(_));
        Some(event)
    }

    /// The events as a stream.
    pub fn into_stream(self) -> impl Stream<Item = Result<Event>> {
        futures_util::stream::unfold(self, async |mut run| Some((run.next().await?, run)))
    }

    /// Asks the agent to stop. The job's last event still comes.
    pub fn stop(&self) {
        self.caller.stop();
    }

    /// Waits for the end, passing over the events before it.
    pub async fn outcome(mut self) -> Result<Outcome> {
        loop {
            if let Event::Done { outcome } = self.next().await.ok_or(Error::Closed)?? {
                return Ok(*outcome);
            }
        }
    }
}

impl Fleet {
    /// Runs a job to its end. Dropping the future stops the job.
    pub async fn run(&self, request: impl Into<Request>) -> Result<Outcome> {
        self.start(request).await?.outcome().await
    }

    /// Sends another message in a job's conversation; see [`Request::resume`].
    pub async fn resume(&self, job: &str, message: impl Into<Job>) -> Result<Outcome> {
        self.run(Request::resume(job, message)).await
    }

    /// Starts a job, and returns once it is stored.
    pub async fn start(&self, request: impl Into<Request>) -> Result<Run> {
        let Request { job, origin, granted, projects, wait, retries, notes } = request.into();
        if !job.after.is_empty() {
            refuse!("`after` names jobs of a batch, and this job is in none");
        }
        let setup = self.setup();
        let is_new = matches!(origin, Origin::New);
        let mut submission = match origin {
            Origin::New => Submission {
                spec: self.resolve_within(job.options.clone(), granted)?,
                task: Task::new(job, None, Default::default()),
                conversation: None,
            },
            Origin::After { job: earlier } => self.follow_up(earlier, job, granted).await?,
            Origin::Forked { job: parent } => self.single_fork(parent, job, granted).await?,
            Origin::Adopted { .. } if granted.is_some() => {
                refuse!(
                    NotPermitted,
                    "a confined job cannot adopt a conversation, whose folder is unknown"
                )
            }
            Origin::Adopted { account, conversation } => {
                self.adoption(account, conversation, job)?
            }
        };
        submission.spec.notes.extend(notes);
        for project in &projects {
            consent::restrict(setup, &mut submission.spec, project)?;
        }
        if is_new && submission.spec.options.base.is_some() {
            // A base that is no commit is bad input, as it is for a batch, and not a failed job.
            let pins = Pins::resolve(&setup.host, vec![&submission.spec]).await;
            pins.apply(&mut submission.spec)?;
        }
        self.start_submission(submission, wait, retries).await
    }

    pub(super) async fn start_submission(
        &self,
        submission: Submission,
        wait: Option<Duration>,
        retries: Option<u32>,
    ) -> Result<Run> {
        let setup = self.setup();
        if let Task::New { prompt, .. } = &submission.task {
            check_prompt(prompt)?;
        }
        Needs::of(setup, &submission.spec, None).check(setup)?;
        if let Task::New { input, root, .. } = &submission.task {
            // A follow-up or a fork is kept to one account, which need not have the model to escalate to.
            if root.is_none() && submission.spec.fork.is_none() {
                standards::check_accounts(setup, &submission.spec, None)?;
            }
            if let Some(command) = standards::parse(&submission.spec)? {
                standards::check_input(&command, input)?;
            }
        }
        let wait = wait.or(setup.wait).unwrap_or_default();
        let rules = Rules {
            wait,
            retries: retries.unwrap_or(setup.retries),
            takes_events: true,
            ..Rules::default()
        };

        let caller = Caller::new(self);
        let job = Box::new(submission);
        let (outlet, signals) = Outlet::open();
        let stored = self.engine().ask(|reply| Command::Run {
            caller: caller.id,
            job,
            rules,
            outlet,
            reply,
        });
        Process::prepare();
        let job = stored.await?;
        Ok(Run { caller, job, signals })
    }

    /// The spec of a request that is only routed, and not run.
    pub(super) fn spec_of(&self, request: Request) -> Result<Spec> {
        let mut spec = self.resolve_within(request.job.options, request.granted)?;
        for project in &request.projects {
            consent::restrict(self.setup(), &mut spec, project)?;
        }
        Ok(spec)
    }

    pub(super) fn resolve(&self, options: Options) -> Result<Spec> {
        Resolver::new(self.setup(), options)?.resolve(Options::default(), Trust::Caller)
    }

    pub(super) fn resolve_within(
        &self,
        options: Options,
        granted: Option<Options>,
    ) -> Result<Spec> {
        match granted {
            Some(granted) => {
                Resolver::new(self.setup(), granted)?.resolve(options, Trust::Stranger)
            }
            None => self.resolve(options),
        }
    }
}
