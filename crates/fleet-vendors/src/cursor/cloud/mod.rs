//! Cursor's cloud agents, over its REST API.
//!
//! An agent is a lasting conversation with a machine of its own, and each turn is one run of it. A
//! run goes on, and goes on spending, whether or not anybody is listening.

mod api;
mod events;
mod follow;
mod start;

use std::{pin::pin, sync::Arc, time::Duration};

use api::{Api, Endpoint, RunId};
use async_trait::async_trait;
use fleet_core::{
    Access, Billing, Catalog, Failure, FailureKind, Model, Quota,
    adapter::{Adapter, Answer, Capabilities, Login, Progress, Reporter, Support, Turn},
};
use serde::{Deserialize, de::IgnoredAny};
use start::Start;
use tokio::time::{sleep, timeout};

use super::{
    models,
    quota::{self, Meter, Plan, Runner},
    refuse_tool_lists,
};
use crate::{Profile, Vendor};

/// How long a stop waits for a request that is on its way to start a run.
const LAST_CALL: Duration = Duration::from_secs(1);

pub(crate) const VENDOR: Vendor = Vendor {
    name: "cursor-cloud",
    program: None,
    sign_in: None,
    adapter: |profile| Arc::new(CursorCloud::new(profile)),
    ..super::VENDOR
};

/// An account at Cursor whose jobs run on Cursor's machines, in a clone of a hosted repository.
///
/// It needs an API key, and takes only turns that have `full` access and a repository. Stopping a
/// turn cancels its run. Dropping the turn's future does not, and the run can be reattached.
pub struct CursorCloud {
    api: Api,
    meter: Meter,
}

crate::debug::opaque!(CursorCloud);

/// Whose key it is.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Me {
    user_id: Option<IgnoredAny>,
    user_email: Option<String>,
    api_key_name: Option<String>,
}

impl CursorCloud {
    /// The account that `profile` describes.
    pub fn new(profile: Profile) -> Self {
        Self { meter: Meter::new(profile.clone(), Runner::Cloud), api: Api::new(profile) }
    }

    /// The service names no plan, but a key with no user is a service account's, and so a team's.
    async fn plan(&self) -> Plan {
        let me = self.api.call_once::<Me>(Endpoint::Me, None).await;
        let is_team = me.is_ok_and(|me| me.user_id.is_none() && me.user_email.is_none());
        Plan { name: None, is_team }
    }

    /// Cancels the turn's run, if it has one, and says so if that is in doubt.
    async fn cancel(&self, start: &Start<'_>, run: Option<RunId>, reporter: &Reporter) {
        let mut cancelling = pin!(async {
            let run = match run {
                Some(run) => Some(run),
                None => start.made_run().await?,
            };
            let Some(run) = run else { return Ok(()) };
            match self.api.call::<IgnoredAny>(Endpoint::Cancel(&run), None).await {
                Err(error) if error.code != "run_not_cancellable" => Err(error),
                _ => Ok(()),
            }
        });
        // The supervisor's patience may end first, so a slow answer is reported while it is awaited.
        let early = timeout(LAST_CALL * 3 / 2, &mut cancelling).await;
        if !matches!(early, Ok(Ok(()))) {
            reporter.report(Progress::Note(may_be_running(&start.agent))).await;
        }
        if early.is_err() {
            let _ = cancelling.await;
        }
    }
}

#[async_trait]
impl Adapter for CursorCloud {
    fn vendor(&self) -> &str {
        VENDOR.name
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            read: Support::Unsupported,
            edit: Support::Unsupported,
            resume: true,
            usage: true,
            cost: true,
            reports_tools: true,
            streams: true,
            remote: true,
            quota_interval: Some(quota::INTERVAL),
            billing: Some(Billing::Plan),
            routing_models: &[models::AUTO, "default"],
            ..Capabilities::default()
        }
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        refuse_tool_lists(turn)?;
        if turn.access != Access::Full {
            return Err(FailureKind::Invalid
                .because("a cloud agent runs any command and pushes a branch")
                .advise("Give the job `full` access"));
        }
        let start = Start::new(&self.api, turn, reporter)?;
        let mut starting = pin!(start.run());
        let run = tokio::select! {
            run = &mut starting => run?,
            stopped = reporter.stopping() => {
                let run = timeout(LAST_CALL, starting).await.ok().and_then(Result::ok);
                self.cancel(&start, run, reporter).await;
                return Err(stopped);
            }
        };
        let ended = tokio::select! {
            ended = follow::to_its_end(&self.api, &run, reporter) => {
                ended.map_err(|failure| failure.advise(may_be_running(&run.agent)))?
            }
            stopped = reporter.stopping() => {
                self.cancel(&start, Some(run.clone()), reporter).await;
                return Err(stopped);
            }
        };
        // An answer that has been paid for does not wait long for its bill.
        tokio::select! {
            () = follow::report_usage(&self.api, &run, reporter) => {}
            () = sleep(Duration::from_secs(15)) => {}
            _ = reporter.stopping() => {}
        }
        follow::conclude(ended, &self.api, turn.model.as_deref().unwrap_or_default())
    }

    async fn quota(&self) -> Result<Quota, Failure> {
        // Without a key, the meter would read the CLI's login, which may be somebody else's.
        self.api.key()?;
        self.meter.read(self.plan()).await
    }

    async fn refresh_quota(&self) -> Result<Quota, Failure> {
        self.meter.forget_refusals();
        self.quota().await
    }

    async fn models(&self) -> Result<Catalog, Failure> {
        #[derive(Deserialize)]
        struct Page {
            items: Vec<Listed>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Listed {
            id: String,
            display_name: Option<String>,
            #[serde(default)]
            aliases: Vec<String>,
        }
        let page: Page = self.api.call(Endpoint::Models, None).await?;
        let models = page.items.into_iter().flat_map(|Listed { id, display_name, aliases }| {
            let Model { pool, speed, .. } = models::describe(&id);
            let model = Model { label: display_name, pool, speed, ..Model::new(&id) };
            let alias = |alias| Model { id: alias, resolves_to: Some(id.clone()), ..model.clone() };
            let aliases: Vec<Model> = aliases.into_iter().map(alias).collect();
            [model].into_iter().chain(aliases)
        });
        Ok(models.collect())
    }

    async fn login(&self) -> Result<Login, Failure> {
        let me: Me = self.api.call(Endpoint::Me, None).await?;
        let identity = me.user_email.or(me.api_key_name);
        Ok(Login { identity, version: None, billing: Some(Billing::Plan) })
    }

    fn secrets(&self) -> Vec<String> {
        self.api.profile.secrets()
    }
}

fn may_be_running(agent: &str) -> String {
    format!("Cloud agent {agent} may still be running; see cursor.com/agents")
}
