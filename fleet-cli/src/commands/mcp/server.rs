//! The tools. Their comments are what the calling model reads.

use std::{pin::pin, time::Duration};

use fleet::{
    Access, AccountModels, Event, Fleet, Freshness, Job, JobDetail, Options, Request,
    internal::{text, time::parse_duration},
};
use fleet_core::permissions::{Excess, excesses};
use futures_util::TryStreamExt;
use rmcp::{
    RoleServer, ServerHandler,
    handler::server::wrapper::Parameters,
    model::{Implementation, ProgressNotificationParam, ServerCapabilities, ServerConfig},
    service::RequestContext,
    tool, tool_handler, tool_router,
};
use serde_json::json;
use tokio::time::timeout;

use super::{
    jobs::{Jobs, Kind},
    keeper::Keeper,
    params::{self, JobOptions},
    reply::{self, Refusal, Reply},
    work::{Terms, Work},
};

/// How often a waiting caller hears of its job. Clients give up on a call that stays silent.
const HEARTBEAT: Duration = Duration::from_secs(10);

pub(super) type Call = RequestContext<RoleServer>;

pub(super) struct Server {
    pub(super) fleet: Fleet,
    terms: Terms,
    pub(super) jobs: Jobs,
    keeper: Keeper,
    /// The longest that a call waits. Clients give up on one after a time, whatever they hear of it.
    reply_within: Duration,
}

#[tool_router]
impl Server {
    /// Each account's quota: how much of each window is used, and when it resets.
    #[tool(annotations(title = "Read quota", read_only_hint = true))]
    async fn quota(&self, Parameters(only): Parameters<params::Accounts>) -> Reply {
        let names = self.accounts(only).await?;
        Ok(reply::report(json!({"accounts": self.fleet.quotas(&names, Freshness::Recent).await?})))
    }

    /// The ids of the models that each account can run. An account with none listed takes any name.
    #[tool(annotations(title = "List models", read_only_hint = true))]
    async fn models(&self, Parameters(only): Parameters<params::Accounts>) -> Reply {
        let catalogs = self.fleet.models(&self.accounts(only).await?, Freshness::Recent).await?;
        let brief = |AccountModels { account, vendor, catalog, .. }: &AccountModels| {
            let ids: Vec<_> = catalog.models.iter().map(|model| &model.id).collect();
            let default = catalog.models.iter().find(|model| model.default).map(|model| &model.id);
            json!({"account": account, "vendor": vendor, "default": default, "models": ids})
        };
        Ok(reply::report(json!({"accounts": Vec::from_iter(catalogs.iter().map(brief))})))
    }

    /// Which account a job with these options would get now, and why not each of the others. It runs nothing.
    #[tool(annotations(title = "Explain routing", read_only_hint = true))]
    async fn route(&self, Parameters(route): Parameters<params::Route>) -> Reply {
        let request = self.new_job(String::new(), route.options)?;
        Ok(reply::report(json!(self.fleet.route(request).await?)))
    }

    /// A job's outcome, or its latest output if it has not ended. It can also wait for the end.
    #[tool(annotations(title = "Check a job", read_only_hint = true))]
    async fn status(&self, Parameters(ask): Parameters<params::Status>, call: Call) -> Reply {
        let Some(job) = ask.job else {
            let mut unended = json!({"jobs": self.jobs.active(Kind::Job)});
            let batches = self.jobs.active(Kind::Batch);
            if !batches.is_empty() {
                unended["batches"] = batches.into();
            }
            return Ok(reply::report(unended));
        };
        let mut found = self.reachable(&job).await?;
        if let Some(wait) = ask.wait {
            let job = found.summary.job;
            self.wait_for(&call, &job, &wait, self.fleet.wait(&job)).await?;
            found = self.fleet.show(&job).await?;
        }
        self.standing(found, ask.offset).await
    }

    /// Hands a task to another coding agent, waits, and returns its answer. If that takes long, it returns the job's id and the job goes on: wait for it with `status`. It spends the user's quota.
    #[tool(annotations(title = "Run a job", read_only_hint = false))]
    async fn run(&self, Parameters(task): Parameters<params::Task>, call: Call) -> Reply {
        self.see_through(self.new_job(task.prompt, task.options)?, &call).await
    }

    /// As `run`, but returns the job's id at once, so that several can run together. The job goes on after you have left. Get the answer with `status`.
    #[tool(annotations(title = "Start a job", read_only_hint = false))]
    async fn start(&self, Parameters(task): Parameters<params::Task>) -> Reply {
        let work = Work::Job { prompt: task.prompt, options: task.options.parse()? };
        Ok(reply::report(json!({"job": self.leave_running(Kind::Job, work).await?})))
    }

    /// Sends another message in a job's conversation, waits, and returns the answer. If the job is running, the message is queued, unless `now` is set. Options that are left out stay as they were.
    #[tool(annotations(title = "Resume a job", read_only_hint = false))]
    async fn resume(&self, Parameters(ask): Parameters<params::Resume>, call: Call) -> Reply {
        let found = self.reachable(&ask.job).await?.summary;
        let message = Job::new(ask.message).options(ask.options.parse()?);
        if ask.now && self.steer(&found, &message).await? {
            return self.standing(self.fleet.show(&found.job).await?, 0).await;
        }
        let job = found.job;
        if self.fleet.active_job(&job).await?.is_some() {
            let work = Work::Message { job, prompt: message.prompt, options: message.options };
            return self.queue(work, &call).await;
        }
        self.see_through(self.confine(Request::resume(job, message)), &call).await
    }

    /// Stops a job or a batch that you started, and returns how far it got. A job can be resumed.
    #[tool(annotations(title = "Stop a job", read_only_hint = false, idempotent_hint = true))]
    async fn stop(&self, Parameters(ask): Parameters<params::Stop>) -> Reply {
        if fleet::internal::is_batch(&self.fleet, &ask.job).await? {
            return self.stop_batch(&ask.job).await;
        }
        let found = self.reachable(&ask.job).await?.summary;
        let job = found.job;
        if self.jobs.stop(&job) {
            self.fleet.wait(&job).await?;
        } else if self.fleet.show(&job).await?.summary.state.is_active() {
            Err(format!("job {job} was not started here, so only the user can stop it"))?;
        }
        self.standing(self.fleet.show(&job).await?, 0).await
    }
}

#[tool_handler(router = (Self::tool_router() + Self::batch_tools()))]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let instructions = format!(
            "fleet hands tasks to other coding agents, on whichever of the user's accounts has \
             quota. Jobs can have at most {} access, and work in {} or a folder below it.",
            self.access(),
            self.folder().display(),
        );
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("fleet", env!("CARGO_PKG_VERSION")))
            .with_instructions(instructions)
    }
}

impl Server {
    pub(super) fn new(
        fleet: Fleet,
        terms: Terms,
        jobs: Jobs,
        keeper: Keeper,
        reply_within: Duration,
    ) -> Self {
        Self { fleet, terms, jobs, keeper, reply_within }
    }

    fn access(&self) -> Access {
        self.terms.granted.access.unwrap_or_default()
    }

    fn folder(&self) -> &std::path::Path {
        self.terms.granted.cwd.as_deref().expect("a folder is always granted")
    }

    /// The granted accounts that are meant. A vendor's login that is not granted is never looked at.
    async fn accounts(&self, only: params::Accounts) -> Result<Vec<String>, Refusal> {
        let granted = self.terms.granted.prefer.as_deref().unwrap_or_default();
        let all = self.fleet.quotas(granted, Freshness::Stored).await?;
        let names = || all.iter().map(|quota| quota.account.as_str());
        let Some(name) = only.account else {
            return Ok(names().map(fleet::internal::exact_name).collect());
        };
        let meant = all.iter().filter(|quota| quota.account == name || quota.vendor == name);
        let meant: Vec<_> =
            meant.map(|quota| fleet::internal::exact_name(&quota.account)).collect();
        if meant.is_empty() {
            Err(text::unknown("account", &name, &Vec::from_iter(names())))?;
        }
        Ok(meant)
    }

    fn new_job(&self, prompt: String, sent: JobOptions) -> Result<Request, Refusal> {
        Ok(self.terms.new_job(prompt, sent.parse()?))
    }

    fn confine(&self, request: Request) -> Request {
        self.terms.confine(request)
    }

    /// A job that could have been started here. Any other may have seen what the caller must not.
    pub(super) async fn reachable(&self, job: &str) -> Result<JobDetail, Refusal> {
        let found = self.fleet.show(job).await?;
        self.check_reach(&format!("job {job}"), &found.options)?;
        Ok(found)
    }

    pub(super) fn check_reach(&self, what: &str, options: &Options) -> Result<(), Refusal> {
        if !options.cwd.as_ref().is_some_and(|cwd| cwd.starts_with(self.folder())) {
            Err(format!("{what} is outside this server's folder"))?;
        }
        let excesses = excesses(options, &self.terms.granted);
        if excesses.iter().any(|excess| matches!(excess, Excess::Access(_))) {
            Err(format!("{what} has more than the {} access of this server", self.access()))?;
        }
        Ok(())
    }

    /// Gives a message to a job, unless that has ended. One of the user's may have grants that this server lacks.
    async fn steer(&self, job: &fleet::JobSummary, message: &Job) -> Result<bool, Refusal> {
        if !job.state.is_active() {
            return Ok(false);
        }
        let in_own_batch =
            job.batch.as_ref().is_some_and(|it| self.jobs.active(Kind::Batch).contains(it));
        if !in_own_batch && !self.jobs.active(Kind::Job).contains(&job.job) {
            Err(format!(
                "job {} was not started here, so only the user can interrupt it",
                job.job
            ))?;
        }
        if message.options != fleet::Options::default() {
            Err("a running turn keeps its options; leave them out, or leave out `now`")?;
        }
        Ok(self.fleet.steer(&job.job, &message.prompt).await?)
    }

    /// Starts work that outlasts the client, and gives its id.
    pub(super) async fn leave_running(&self, kind: Kind, work: Work) -> Result<String, Refusal> {
        let place = self.jobs.reserve(kind)?;
        let id = self.keeper.start(&self.fleet, &self.terms, work).await?;
        drop(place);
        self.jobs.watch(self.fleet.clone(), kind, id.clone());
        Ok(id)
    }

    /// Waits for something to end, for as long as the caller has `asked` and a call may last.
    pub(super) async fn wait_for(
        &self,
        call: &Call,
        id: &str,
        asked: &str,
        end: impl Future,
    ) -> Result<(), Refusal> {
        attend(call, id, timeout(parse_duration(asked)?.min(self.reply_within), end)).await;
        Ok(())
    }

    async fn launch(&self, request: Request, call: &Call) -> Result<fleet::Run, Refusal> {
        let _place = self.jobs.reserve(Kind::Job)?;
        let run = call.ct.run_until_cancelled(self.fleet.start(request));
        Ok(run.await.ok_or("the call was cancelled")??)
    }

    async fn see_through(&self, request: Request, call: &Call) -> Reply {
        let run = self.launch(request, call).await?;
        let job = run.job().to_owned();
        let ended = timeout(self.reply_within, self.jobs.keep(run));
        let Some(ended) = attend(call, &job, ended).await else {
            self.jobs.stop(&job);
            return Err("the call was cancelled".into());
        };
        let Ok(ended) = ended else { return self.standing(self.fleet.show(&job).await?, 0).await };
        Ok(answer(ended??))
    }

    /// Queues a message so that it outlasts the client, as the job before it may, and waits for its answer.
    async fn queue(&self, message: Work, call: &Call) -> Reply {
        let job = self.leave_running(Kind::Job, message).await?;
        match attend(call, &job, timeout(self.reply_within, self.fleet.wait(&job))).await {
            Some(Ok(Ok(Some(outcome)))) => Ok(answer(outcome)),
            Some(_) => self.standing(self.fleet.show(&job).await?, 0).await,
            None => {
                self.jobs.stop(&job);
                Err("the call was cancelled".into())
            }
        }
    }

    async fn standing(
        &self,
        JobDetail { summary, outcome, .. }: JobDetail,
        offset: usize,
    ) -> Reply {
        let job = &summary.job;
        if let Some(outcome) = outcome {
            return Ok(reply::outcome(outcome, offset));
        }
        let mut events = pin!(self.fleet.logs(job, false).await?);
        let mut said = String::new();
        while let Some(event) = events.try_next().await? {
            match event {
                Event::Text { text } => said.push_str(&text),
                Event::Started { .. } => said.clear(),
                _ => {}
            }
        }
        Ok(reply::report(json!({
            "job": job,
            "status": summary.state,
            "account": summary.account,
            "latest_output": text::tail(&said, reply::LONGEST_TEXT),
            "next": if summary.state.is_active() { "It has not ended. Call `status` with this job and a `wait`; do not start it again" } else { "Nothing is running it. `resume` continues it" },
        })))
    }
}

/// The reply to a call that has waited for this outcome.
fn answer(outcome: fleet::Outcome) -> rmcp::model::CallToolResult {
    let is_error = Some(!outcome.is_ok());
    let mut result = reply::outcome(outcome, 0);
    result.is_error = is_error;
    result
}

/// Waits for `work`, telling a client that wants to know. It is `None` if the call is cancelled.
async fn attend<T>(call: &Call, job: &str, work: impl Future<Output = T>) -> Option<T> {
    let heartbeat = async {
        if let Some(token) = call.meta.get_progress_token() {
            for beat in 1..=u32::MAX {
                let progress = ProgressNotificationParam::new(token.clone(), beat.into());
                // A client that has gone is noticed by its closed stdin.
                let _ =
                    call.peer.notify_progress(progress.with_message(format!("job {job}"))).await;
                tokio::time::sleep(HEARTBEAT).await;
            }
        }
        std::future::pending().await
    };
    tokio::select! {
        done = call.ct.run_until_cancelled(work) => done,
        never = heartbeat => never,
    }
}
