//! One job: running it, following it, and continuing its conversation.

use std::{sync::Arc, time::Duration};

use fleet_core::{Event, Job, Options, Outcome, adapter::Conversation};
use fleet_vendors::process::Process;
use futures_util::Stream;

use super::Fleet;
use crate::{
    Error, Result,
    dispatch::{Halt, Outlet, Rules, Session, Signal, Signals, Ticket},
    error::refuse,
    offers::Needs,
    record::{Record, Thread},
    spec::{Resolver, Spec, accounts_named, check_prompt},
    store::{JobRow, NewJob},
};

/// A job, with how it is to be run. A [`Job`] or a prompt converts into one.
#[derive(Clone, Debug)]
pub struct Request {
    pub(super) job: Job,
    origin: Origin,
    pub(super) granted: Option<Options>,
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
        Self { job: job.into(), origin: Origin::New, granted: None, wait: None, retries: None }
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
/// A job whose caller is some megabytes behind with its events waits for them to be read.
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

/// A request that has been checked, and is ready for the queue.
struct Submission {
    spec: Spec,
    /// The stored job to continue, in place of a new one.
    reopens: Option<i64>,
    root: Option<i64>,
    record: Option<Record>,
    conversation: Option<String>,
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
        let Request { job, origin, granted, wait, retries } = request.into();
        let setup = self.setup();
        let submission = match origin {
            Origin::New => Submission::new(self.resolve_within(job.options, granted)?),
            Origin::After { job: earlier } => self.follow_up(earlier, &job, granted).await?,
            Origin::Adopted { .. } if granted.is_some() => {
                refuse!("a confined job cannot adopt a conversation, whose folder is unknown")
            }
            Origin::Adopted { account, conversation } => {
                self.adoption(account, conversation, job.options)?
            }
        };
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

    fn resolve(&self, options: Options) -> Result<Spec> {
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

    /// A job, and the latest of its conversation that got as far as an account, with its spec.
    pub(super) async fn latest_in_thread(&self, job: String) -> Result<(JobRow, JobRow, Spec)> {
        self.read(move |store, holders| {
            let named = store.job(store.find_job(&job)?)?;
            check_idle(&named, holders)?;
            let thread = store.thread(named.root.unwrap_or(named.seq))?;
            let latest = thread.into_iter().rfind(|job| job.record.has_context());
            let latest = latest.map_or_else(|| store.job(named.seq), Ok)?;
            let spec = store.spec(latest.spec)?;
            Ok((named, latest, spec))
        })
        .await
    }

    async fn follow_up(
        &self,
        earlier: String,
        message: &Job,
        granted: Option<Options>,
    ) -> Result<Submission> {
        let (named, latest, latest_spec) = self.latest_in_thread(earlier).await?;
        let root = named.root.unwrap_or(named.seq);
        let conversation =
            Some(latest.record.thread.as_ref().map_or(format!("job {root}"), Thread::lock));
        let own = message.options.clone();
        if message.prompt.is_empty() {
            if named.settled && named.record.is_answered() {
                refuse!("job {} has finished; give a message to go on with", named.id);
            }
            let stored = self.read(move |store, _| store.spec(named.spec)).await?;
            // Left to itself the job may go to any of its accounts, and not only the last.
            let ran = own.prefer.is_some().then_some(&named.record);
            let spec = self.carry_over(own, stored, ran, granted)?;
            return Ok(Submission {
                reopens: Some(named.seq),
                conversation,
                ..Submission::new(spec)
            });
        }
        let mut inherited = latest_spec;
        // These belong to one answer, and not to the conversation.
        (inherited.options.schema, inherited.options.budget) = (None, None);
        let spec = self.carry_over(
            own,
            inherited,
            Some(&latest.record).filter(|record| record.has_context()),
            granted,
        )?;
        let record = Some(Record { follow_up: true, ..Record::default() });
        Ok(Submission { root: Some(root), record, conversation, ..Submission::new(spec) })
    }

    /// An earlier spec with `own` options on top, kept to the account and model of `ran`.
    fn carry_over(
        &self,
        own: Options,
        mut earlier: Spec,
        ran: Option<&Record>,
        granted: Option<Options>,
    ) -> Result<Spec> {
        let confined = granted.is_some();
        if let Some(granted) = &granted {
            // The conversation holds whatever it saw, however little the new message asks for.
            let past = Job::default().cwd(earlier.cwd()).access(earlier.access());
            self.resolve_within(past.options, Some(granted.clone()))?;
        }
        // It holds its files' text by now, in which a line that looks like `@path` names nothing.
        let system = earlier.options.system.take().filter(|_| own.system.is_none());
        let (moves, chose_model) = (own.prefer.is_some(), own.model.is_some());
        let account = ran.and_then(Record::account);
        // A default that has changed since must not widen it.
        earlier.options.access = Some(earlier.access());
        let mut options = own.or(&earlier.options);
        if !moves {
            options.prefer = Some(
                account.map_or_else(|| earlier.accounts.clone(), |name| vec![name.to_owned()]),
            );
        }
        if let Some((ran, account)) = ran.zip(account).filter(|_| !chose_model) {
            let chosen =
                accounts_named(self.setup(), options.prefer.as_deref().unwrap_or_default())?;
            let stays =
                chosen.into_iter().all(|index| self.setup().accounts[index].name == account);
            let alias =
                options.model.take().filter(|model| self.setup().aliases.contains_key(model));
            options.model =
                if stays { ran.model.clone().filter(|_| ran.chose_model) } else { alias };
        }
        let mut spec = self.resolve_within(options, granted)?;
        spec.options.system = system.or(spec.options.system);
        if !moves && !confined {
            // Being continued there is no new consent to an account's bills.
            spec.named = earlier.named;
            spec.options.prefer = earlier.options.prefer;
        }
        Ok(spec)
    }

    fn adoption(
        &self,
        account: String,
        conversation: String,
        mut options: Options,
    ) -> Result<Submission> {
        options.prefer = Some(vec![account.clone()]);
        let spec = self.resolve(options)?;
        let [name] = &spec.accounts[..] else {
            refuse!("`{account}` means several accounts; name the one that has the conversation");
        };
        let can_resume = |index: usize| self.setup().accounts[index].capabilities.resume;
        if !self.setup().index_of(name).is_some_and(can_resume) {
            refuse!("{name} cannot continue a conversation");
        }
        if conversation.is_empty() || conversation.starts_with('-') {
            refuse!("{conversation:?} is not the id of a conversation");
        }
        let thread = Thread {
            account: name.clone(),
            conversation: Conversation::new(conversation),
            primed: true,
        };
        let conversation = Some(thread.lock());
        let record = Some(Record { follow_up: true, thread: Some(thread), ..Record::default() });
        Ok(Submission { record, conversation, ..Submission::new(spec) })
    }
}

impl Submission {
    fn new(spec: Spec) -> Self {
        Self { spec, reopens: None, root: None, record: None, conversation: None }
    }
}

fn check_idle(job: &JobRow, holders: &crate::store::Holders) -> Result<()> {
    if job.holder.is_some_and(|holder| holders.is_alive(holder)) {
        refuse!("job {0} has not ended; `fleet wait {0}` waits for it", job.id);
    }
    Ok(())
}
