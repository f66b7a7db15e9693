//! Work that a caller starts and leaves, and how it is begun within what the server grants.

use std::num::NonZeroUsize;

use fleet::{Access, Batch, Fleet, Format, Job, JobFile, Options, Request, Workspace};
use futures_util::{FutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::reply::Refusal;
use crate::options::Persistence;

/// So that one call cannot queue work without end.
const MOST_ROWS: usize = 1000;

/// What the server's flags say. Nothing in it comes from a caller.
#[derive(Clone)]
pub(super) struct Terms {
    /// The most that a caller may ask for. It has an access, and the real path of a folder.
    pub(super) granted: Options,
    pub(super) persistence: Persistence,
}

/// What a caller has asked for. None of it is trusted.
#[derive(Serialize, Deserialize)]
pub(super) enum Work {
    Job {
        prompt: String,
        options: Options,
    },
    /// A follow-up to `job`, which waits for that job's end.
    Message {
        job: String,
        prompt: String,
        options: Options,
    },
    Batch {
        rows: Rows,
        options: Options,
    },
}

/// A batch's jobs, as a job file would have them.
#[derive(Serialize, Deserialize)]
pub(super) struct Rows {
    pub(super) jobs: Vec<Value>,
    pub(super) template: Option<String>,
    pub(super) halt: Option<NonZeroUsize>,
}

/// Work that has been stored. It runs for as long as `rest` is polled.
pub(super) struct Begun {
    pub(super) id: String,
    pub(super) rest: BoxFuture<'static, ()>,
}

impl Terms {
    pub(super) fn new_job(&self, prompt: String, mut options: Options) -> Request {
        options.access.get_or_insert(Access::Read);
        self.confine(Request::new(Job::new(prompt).options(options)))
    }

    pub(super) fn confine(&self, request: Request) -> Request {
        self.persistence.apply(request.within(self.granted.clone()))
    }

    /// Outcomes are passed over, since they are read from the store.
    pub(super) async fn begin(&self, fleet: &Fleet, work: Work) -> Result<Begun, Refusal> {
        match work {
            Work::Job { prompt, options } => begin_job(fleet, self.new_job(prompt, options)).await,
            Work::Message { job, prompt, options } => {
                let request = Request::resume(job, Job::new(prompt).options(options));
                begin_job(fleet, self.confine(request)).await
            }
            Work::Batch { rows, options } => {
                let mut run = fleet.batch(self.new_batch(rows, options)?).await?;
                let id = run.info().id.clone();
                let rest = async move { while let Some(Ok(_)) = run.next().await {} };
                Ok(Begun { id, rest: rest.boxed() })
            }
        }
    }

    fn new_batch(&self, rows: Rows, mut options: Options) -> Result<Batch, Refusal> {
        let mut batch = self.read(&rows)?;
        let access = *options.access.get_or_insert(Access::Read);
        let any_writes =
            batch.jobs().any(|job| job.options.access.unwrap_or(access) > Access::Read);
        if any_writes && options.repository.is_none() {
            options.workspace.get_or_insert(Workspace::Worktree);
        }
        // A name of its own keeps it from continuing, or taking the options of, any other batch.
        let name = format!("mcp-{:08x}", fastrand::u32(..));
        batch = batch.name(name).options(options).within(self.granted.clone());
        if let Some(failures) = rows.halt {
            batch = batch.halt_after(failures.get());
        }
        if let Some(wait) = self.persistence.wait {
            batch = batch.wait(wait);
        }
        if let Some(retries) = self.persistence.retries {
            batch = batch.retries(retries);
        }
        Ok(batch)
    }

    fn read(&self, Rows { jobs, template, .. }: &Rows) -> Result<Batch, Refusal> {
        if jobs.len() > MOST_ROWS {
            Err(format!("a batch has at most {MOST_ROWS} jobs here; split it"))?;
        }
        let mut reader = JobFile::default().format(Format::Json);
        if let Some(template) = template {
            reader = reader.template(template);
        }
        if let Some(check) = &self.granted.check {
            reader = reader.values_for(check);
        }
        let field = if template.is_some() { "line" } else { "prompt" };
        // One to a line, so that an error's line is the job's place in the list.
        let line = |job: &Value| match job {
            Value::String(text) => format!("{}\n", json!({field: text})),
            job => format!("{job}\n"),
        };
        Ok(reader.read_named("jobs", jobs.iter().map(line).collect::<String>().as_bytes())?)
    }
}

async fn begin_job(fleet: &Fleet, request: Request) -> Result<Begun, Refusal> {
    let run = fleet.start(request).await?;
    Ok(Begun { id: run.job().to_owned(), rest: run.outcome().map(drop).boxed() })
}
