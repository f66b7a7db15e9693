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

use super::{
    jobs::Jobs,
    params::{self, JobOptions},
    reply::{self, Refusal, Reply},
};
use crate::options::Persistence;

/// How often a waiting caller hears of its job. Clients give up on a call that stays silent.
const HEARTBEAT: Duration = Duration::from_secs(10);

type Call = RequestContext<RoleServer>;

pub(super) struct Server {
    fleet: Fleet,
    /// The most that a caller may ask for. It has an access, and the real path of a folder.
    granted: Options,
    persistence: Persistence,
    jobs: Jobs,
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
            return Ok(reply::report(json!({"jobs": self.jobs.active()})));
        };
        let mut found = self.reachable(&job).await?;
        if let Some(wait) = ask.wait {
            let job = found.summary.job;
            let ended = tokio::time::timeout(parse_duration(&wait)?, self.fleet.wait(&job));
            attend(&call, &job, ended).await;
            found = self.fleet.show(&job).await?;
        }
        self.standing(found, ask.offset).await
    }

    /// Hands a task to another coding agent, waits, and returns its answer. It spends the user's quota.
    #[tool(annotations(title = "Run a job", read_only_hint = false))]
    async fn run(&self, Parameters(task): Parameters<params::Task>, call: Call) -> Reply {
        self.see_through(self.new_job(task.prompt, task.options)?, &call).await
    }

    /// As `run`, but returns the job's id at once, so that several can run together. Get the answer with `status`.
    #[tool(annotations(title = "Start a job", read_only_hint = false))]
    async fn start(&self, Parameters(task): Parameters<params::Task>, call: Call) -> Reply {
        let run = self.launch(self.new_job(task.prompt, task.options)?, &call).await?;
        let started = reply::report(json!({"job": run.job()}));
        self.jobs.keep(run);
        Ok(started)
    }

    /// Sends another message in an ended job's conversation, waits, and returns the answer. Options that are left out stay as they were.
    #[tool(annotations(title = "Resume a job", read_only_hint = false))]
    async fn resume(&self, Parameters(ask): Parameters<params::Resume>, call: Call) -> Reply {
        let job = self.reachable(&ask.job).await?.summary.job;
        let message = Job::new(ask.message).options(ask.options.parse()?);
        self.see_through(self.confine(Request::resume(job, message)), &call).await
    }

    /// Stops a job that you started, and returns what it had said. It can be resumed.
    #[tool(annotations(title = "Stop a job", read_only_hint = false, idempotent_hint = true))]
    async fn stop(&self, Parameters(ask): Parameters<params::Stop>) -> Reply {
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

#[tool_handler]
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
        granted: Options,
        persistence: Persistence,
        jobs: Jobs,
    ) -> Self {
        Self { fleet, granted, persistence, jobs }
    }

    fn access(&self) -> Access {
        self.granted.access.unwrap_or_default()
    }

    fn folder(&self) -> &std::path::Path {
        self.granted.cwd.as_deref().expect("a folder is always granted")
    }

    /// The granted accounts that are meant. A vendor's login that is not granted is never looked at.
    async fn accounts(&self, only: params::Accounts) -> Result<Vec<String>, Refusal> {
        let granted = self.granted.prefer.as_deref().unwrap_or_default();
        let all = self.fleet.quotas(granted, Freshness::Stored).await?;
        let names = || all.iter().map(|quota| quota.account.as_str());
        let Some(name) = only.account else { return Ok(names().map(str::to_owned).collect()) };
        let meant = all.iter().filter(|quota| quota.account == name || quota.vendor == name);
        let meant: Vec<_> = meant.map(|quota| quota.account.clone()).collect();
        if meant.is_empty() {
            Err(text::unknown("account", &name, &Vec::from_iter(names())))?;
        }
        Ok(meant)
    }

    fn new_job(&self, prompt: String, sent: JobOptions) -> Result<Request, Refusal> {
        let mut options = sent.parse()?;
        options.access.get_or_insert(Access::Read);
        Ok(self.confine(Request::new(Job::new(prompt).options(options))))
    }

    fn confine(&self, request: Request) -> Request {
        self.persistence.apply(request.within(self.granted.clone()))
    }

    /// A job that could have been started here. Any other may have seen what the caller must not.
    async fn reachable(&self, job: &str) -> Result<JobDetail, Refusal> {
        let found = self.fleet.show(job).await?;
        if !found.options.cwd.as_ref().is_some_and(|cwd| cwd.starts_with(self.folder())) {
            Err(format!("job {job} is outside this server's folder"))?;
        }
        let excesses = excesses(&found.options, &self.granted);
        if excesses.iter().any(|excess| matches!(excess, Excess::Access(_))) {
            Err(format!("job {job} has more than the {} access of this server", self.access()))?;
        }
        Ok(found)
    }

    async fn launch(&self, request: Request, call: &Call) -> Result<fleet::Run, Refusal> {
        let _place = self.jobs.reserve()?;
        let run = call.ct.run_until_cancelled(self.fleet.start(request));
        Ok(run.await.ok_or("the call was cancelled")??)
    }

    async fn see_through(&self, request: Request, call: &Call) -> Reply {
        let run = self.launch(request, call).await?;
        let job = run.job().to_owned();
        let Some(ended) = attend(call, &job, self.jobs.keep(run)).await else {
            self.jobs.stop(&job);
            return Err("the call was cancelled".into());
        };
        let outcome = ended??;
        let is_error = Some(!outcome.is_ok());
        let mut result = reply::outcome(outcome, 0);
        result.is_error = is_error;
        Ok(result)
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
        let (mut events, mut said) = (pin!(self.fleet.logs(job, false).await?), String::new());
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
        })))
    }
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
