//! The tools for batches. Their comments are what the calling model reads.

use std::num::NonZeroUsize;

use rmcp::{handler::server::wrapper::Parameters, tool, tool_router};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    jobs::Kind,
    params::JobOptions,
    reply::{self, Refusal, Reply},
    server::{Call, Server},
    work::{Rows, Work},
};
use crate::output;

#[derive(Deserialize, JsonSchema)]
struct BatchParams {
    /// Up to 1000 jobs. Each is a prompt, or an object with `prompt` and, if you like, `id`, `after` (the ids that it waits for) and options of its own. With a template, each is a text or an object of values.
    #[schemars(extend("items" = {"anyOf": [{"type": "string"}, {"type": "object"}]}))]
    jobs: Vec<Value>,
    /// Makes each prompt from a job's values, as in `Review {{ path }}`. A text is `{{ line }}`.
    template: Option<String>,
    /// Start no more jobs once this many have failed.
    halt: Option<NonZeroUsize>,
    #[serde(flatten)]
    options: JobOptions,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReportParams {
    /// The batch.
    batch: String,
    /// How long to wait for the batch to end, like `30s`. The default is not at all.
    wait: Option<String>,
    /// How many rows of each list to pass over, to read on in a list that was cut.
    #[serde(default)]
    skip: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DiffParams {
    /// The job.
    job: String,
    /// Where to go on reading a long patch: the `next_offset` of the last result.
    #[serde(default)]
    offset: usize,
}

#[tool_router(router = batch_tools, vis = "pub(super)")]
impl Server {
    /// Starts many jobs with the same options, and returns the batch's id at once. It goes on after you have left. Jobs that write each get a branch of their own, and must pass any check that the user has set. Follow it with `report`. It spends the user's quota.
    #[tool(annotations(title = "Start a batch", read_only_hint = false))]
    async fn batch(&self, Parameters(ask): Parameters<BatchParams>) -> Reply {
        let BatchParams { jobs, template, halt, options } = ask;
        let work = Work::Batch { rows: Rows { jobs, template, halt }, options: options.parse()? };
        Ok(reply::report(json!({"batch": self.leave_running(Kind::Batch, work).await?})))
    }

    /// What has become of a batch: the rows that need attention with their evidence, and those that are done or pending. Each row has a `job` for `status`, `diff` and `resume`. It can also wait for the end.
    #[tool(annotations(title = "Report on a batch", read_only_hint = true))]
    async fn report(&self, Parameters(ask): Parameters<ReportParams>, call: Call) -> Reply {
        let batch = self.reachable_batch(&ask.batch).await?;
        if let Some(wait) = &ask.wait {
            self.wait_for(&call, &batch, wait, self.fleet.wait_batch(&batch)).await?;
        }
        self.report_on(&batch, ask.skip).await
    }

    /// What a job that had a branch of its own has changed, as a patch.
    #[tool(annotations(title = "Read a job's changes", read_only_hint = true))]
    async fn diff(&self, Parameters(ask): Parameters<DiffParams>) -> Reply {
        let job = self.reachable(&ask.job).await?.summary.job;
        let patch = fleet::internal::masked_diff(&self.fleet, &job).await?;
        let mut value = json!({"job": job});
        reply::add_page(&mut value, "patch", &patch, ask.offset);
        Ok(rmcp::model::CallToolResult::structured(value))
    }
}

impl Server {
    pub(super) async fn stop_batch(&self, batch: &str) -> Reply {
        let batch = self.reachable_batch(batch).await?;
        if self.jobs.stop(&batch) {
            self.fleet.wait_batch(&batch).await?;
        } else if self.fleet.report(&batch).await?.state == fleet::report::BatchState::Running {
            Err(format!("batch {batch} was not started here, so only the user can stop it"))?;
        }
        self.report_on(&batch, 0).await
    }

    /// The id of a batch whose every job could have been started here.
    async fn reachable_batch(&self, batch: &str) -> Result<String, Refusal> {
        let (id, all_options) = fleet::internal::batch_options(&self.fleet, batch).await?;
        for options in &all_options {
            self.check_reach(&format!("batch {id}"), options)?;
        }
        Ok(id)
    }

    async fn report_on(&self, batch: &str, skip: usize) -> Reply {
        let mut report = self.fleet.report(batch).await?;
        // The timeline is for a person's page.
        for account in &mut report.accounts {
            account.attempts.clear();
            account.windows.iter_mut().for_each(|window| window.readings.clear());
        }
        let mut value: Value = serde_json::from_str(&output::report::json(report)?)?;
        let skip_in = |list: &mut Value| {
            if let Value::Array(rows) = list {
                rows.drain(..skip.min(rows.len()));
            }
        };
        for list in ["landed", "done", "unchanged", "pending"] {
            skip_in(&mut value[list]);
        }
        // Apart from the rest, since cutting this list would hide whole causes.
        let mut groups = value["needs_you"].take();
        for group in groups.as_array_mut().into_iter().flatten() {
            skip_in(&mut group["rows"]);
            reply::shorten(group);
        }
        reply::shorten(&mut value);
        value["needs_you"] = groups;
        Ok(rmcp::model::CallToolResult::structured(value))
    }
}
