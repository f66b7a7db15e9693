//! One job: running it, and following it.

use std::{sync::Arc, time::Duration};

use fleet_core::{Event, Job, Options, Outcome};
use fleet_vendors::process::Process;
use futures_util::Stream;

use super::{
    Fleet,
    submission::{Submission, check_idle},
};
use crate::{
    Error, Project, Result,
    dispatch::{Halt, Outlet, Rules, Session, Signal, Signals, Ticket},
    error::refuse,
    offers::Needs,
    spec::{Resolver, Spec, check_prompt, consent},
    store::NewJob,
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
}

#[derive(Clone, Debug)]
enum Origin {
    New,
    After { job: String },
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
        }
    }

    /// A `message` in the conversation of an earlier job, on the same account and with the same
    /// options, unless the message has its own. With `prefer` it is handed over to another account.
    ///
    /// An empty message continues a job that did not get to its end.
    pub fn resume(job: impl Into<String>, message: impl Into<Job>) -> Self {
        Self { origin: Origin::After { job: job.into() }, ..Self::new(message) }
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

    /// Keeps the job to the `vendors` and `access` of a project file that is not on this machine.
    pub fn limited_by(mut self, project: Project) -> Self {
        self.projects.push(project);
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
    fleet: Fleet,
    job: String,
    session: u64,
    signals: Signals,
    ended: bool,
}

impl Run {
    /// fleet's id for the job.
    pub fn job(&self) -> &str {
        &self.job
    }

    /// The next event, or `None` after [`Event::Done`]. It is cancel-safe.
    pub async fn next(&mut self) -> Option<Result<Event>> {
        if self.ended {
            return None;
        }
        let event = match self.signals.next().await {
            Signal::Event(event) => Ok(event),
            Signal::Failed(error) => Err(error),
            Signal::Ended(_) | Signal::Over(_) => unreachable!("only batches are sent these"),
        };
        self.ended = matches!(event, Ok(Event::Done { .. }) | Err(_));
        Some(event)
    }

    /// The events as a stream.
    pub fn into_stream(self) -> impl Stream<Item = Result<Event>> {
        futures_util::stream::unfold(self, async |mut run| Some((run.next().await?, run)))
    }

    /// Asks the agent to stop. The job's last event still comes.
    pub fn stop(&self) {
        self.fleet.halt(self.session, Halt::Stopped);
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

impl Drop for Run {
    fn drop(&mut self) {
        if !self.ended {
            self.stop();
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
        let Request { job, origin, granted, projects, wait, retries } = request.into();
        let setup = self.setup();
        let mut submission = match origin {
            Origin::New => Submission::new(self.resolve_within(job.options, granted)?),
            Origin::After { job: earlier } => self.follow_up(earlier, &job, granted).await?,
            Origin::Adopted { .. } if granted.is_some() => {
                refuse!("a confined job cannot adopt a conversation, whose folder is unknown")
            }
            Origin::Adopted { account, conversation } => {
                self.adoption(account, conversation, job.options)?
            }
        };
        for project in &projects {
            consent::restrict(setup, &mut submission.spec, project)?;
        }
        if submission.reopens.is_none() {
            check_prompt(&job.prompt)?;
        }
        let needs = Needs::of(setup, &submission.spec, None);
        needs.check(setup)?;
        let wait = wait.or(setup.wait).unwrap_or_default();
        let rules = Rules { wait, retries: retries.unwrap_or(setup.retries), ..Rules::default() };

        let (fleet, (outlet, signals)) = (self.clone(), Outlet::open());
        let (label, prompt) = (job.id, job.prompt);
        // The `Run` is made inside, so that it stops the job even if this future is dropped first.
        let stored = self.mailbox().call(move |dispatcher| {
            let board = &dispatcher.board;
            let Submission { spec, reopens, root, record, conversation } = submission;
            let seq = reopens.map_or_else(|| board.store.next_job_seq(), Ok)?;
            let spec_seq = board.store.intern_spec(&spec)?;
            let ticket = Ticket {
                job: seq,
                spec: Arc::new(spec),
                conversation: conversation.map(Into::into),
            };
            let mut session = Session::new(board, None, rules, outlet);
            let job = if reopens.is_some() {
                let row = board.store.job(seq)?;
                check_idle(&row, &board.holders)?;
                board.store.requeue_job(seq, spec_seq, board.holder())?;
                session.reopen(board, ticket)?;
                row.id
            } else {
                let (label, record) = (label.as_deref(), record.as_ref());
                let new = NewJob {
                    root,
                    spec: spec_seq,
                    label,
                    prompt: &prompt,
                    record,
                    ..NewJob::default()
                };
                session.enqueue(&needs, ticket);
                board.store.insert_job(seq, &new, board.holder(), board.now)?
            };
            Ok(Run { fleet, job, session: dispatcher.open_session(session), signals, ended: false })
        });
        Process::prepare();
        stored.await
    }

    pub(super) fn resolve(&self, options: Options) -> Result<Spec> {
        Resolver::new(self.setup(), options)?.resolve(Options::default(), false)
    }

    pub(super) fn resolve_within(
        &self,
        options: Options,
        granted: Option<Options>,
    ) -> Result<Spec> {
        match granted {
            Some(granted) => Resolver::new(self.setup(), granted)?.resolve_untrusted(options),
            None => self.resolve(options),
        }
    }

    pub(super) fn halt(&self, session: u64, halt: Halt) {
        self.mailbox().post(move |dispatcher| {
            dispatcher.halt(session, halt);
            Ok(())
        });
    }
}
