//! Starts a turn's run exactly once, whatever is lost on the way and whenever fleet dies.
//!
//! The conversation's handle is reported before each request that could start a run. It says enough
//! for a later turn to ask the service whether that request arrived.

use std::sync::OnceLock;

use fleet_core::{
    Failure, FailureKind,
    adapter::{Conversation, Progress, Reporter, Turn},
};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::api::{Api, Body, Endpoint, Error, Run, RunId, Status};
use crate::cursor::chat::vet_id;

const FOLLOW_UP_TRIES: u32 = 3;

/// How far the conversation's last turn got.
#[derive(Clone, Deserialize, Serialize)]
#[serde(tag = "stage", rename_all = "snake_case")]
enum Stage {
    /// Its run, if it came to have one, is the one after this. The first run comes after none.
    Asking {
        after: Option<String>,
    },
    Running {
        run: String,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Agent {
    latest_run_id: Option<String>,
}

#[derive(Deserialize)]
struct Started {
    run: Named,
}

#[derive(Deserialize)]
struct Named {
    id: String,
}

pub(super) struct Start<'a> {
    api: &'a Api,
    turn: &'a Turn,
    reporter: &'a Reporter,
    pub(super) agent: String,
    /// The agent's last run before this turn's, from when this turn may have one.
    after: OnceLock<Option<String>>,
}

impl<'a> Start<'a> {
    pub(super) fn new(
        api: &'a Api,
        turn: &'a Turn,
        reporter: &'a Reporter,
    ) -> Result<Self, Failure> {
        api.key()?;
        let agent =
            turn.resume.as_ref().map_or_else(|| format!("bc-{}", Uuid::new_v4()), |c| c.id.clone());
        vet_id(&agent)?;
        Ok(Self { api, turn, reporter, agent, after: OnceLock::new() })
    }

    /// Starts the turn's run, or finds the one that it has already.
    pub(super) async fn run(&self) -> Result<RunId, Failure> {
        let run = match &self.turn.resume {
            None => self.create().await?,
            Some(conversation) => self.resume(Stage::deserialize(&conversation.state).ok()).await?,
        };
        let id = self.id(run)?;
        self.record(Stage::Running { run: id.run.clone() }).await;
        Ok(id)
    }

    /// The run that this turn has started, if a request whose answer never came did start one.
    pub(super) async fn made_run(&self) -> Result<Option<RunId>, Error> {
        let Some(after) = self.after.get() else { return Ok(None) };
        let latest = self.agent().await?.and_then(|agent| agent.latest_run_id);
        Ok(latest.filter(|run| Some(run) != after.as_ref()).map(|run| self.id(run)).transpose()?)
    }

    async fn resume(&self, stage: Option<Stage>) -> Result<String, Failure> {
        if let (false, Some(Stage::Running { run })) = (self.turn.interrupted, &stage) {
            // From here on, the last turn's answer must not be taken for this one's.
            self.record(Stage::Asking { after: Some(run.clone()) }).await;
        }
        let latest = match (self.agent().await?, &stage) {
            (Some(agent), _) => agent.latest_run_id,
            (None, Some(Stage::Asking { after: None })) => return self.create().await,
            (None, _) => {
                return Err(FailureKind::Invalid
                    .because(format!("Cursor has no cloud agent {}", self.agent))
                    .advise("Check the id and the account, or start a new job"));
            }
        };
        let own = match stage {
            Some(Stage::Running { run }) => Some(run),
            Some(Stage::Asking { after }) => latest.clone().filter(|_| latest != after),
            None => latest.clone(),
        };
        if let Some(run) = own.filter(|_| self.turn.interrupted) {
            let described: Run = self.api.call(Endpoint::Run(&self.id(run.clone())?), None).await?;
            if matches!(described.status, Status::Going | Status::Finished) {
                return Ok(run);
            }
        }
        self.follow_up(latest).await
    }

    async fn create(&self) -> Result<String, Failure> {
        let mut json = self.message();
        json["agentId"] = json!(self.agent);
        json["repos"] = json!([repository(self.turn.repository.as_deref())?]);
        // The work goes to a new branch, and what becomes of that is the user's to decide.
        json["workOnCurrentBranch"] = json!(false);
        json["autoCreatePR"] = json!(false);
        self.about_to_ask(None).await;
        let body = Body { json: &json, idempotency_key: &self.agent };
        match self.api.call::<Started>(Endpoint::CreateAgent, Some(body)).await {
            Ok(started) => Ok(started.run.id),
            Err(error) => self.despite(error).await,
        }
    }

    /// The service does not promise to notice a repeated follow-up, so each try looks first.
    async fn follow_up(&self, after: Option<String>) -> Result<String, Failure> {
        self.about_to_ask(after).await;
        let body = Body { json: &self.message(), idempotency_key: &Uuid::new_v4().to_string() };
        let mut failures = 0;
        loop {
            let endpoint = Endpoint::FollowUp(&self.agent);
            let error = match self.api.call_once::<Started>(endpoint, Some(body)).await {
                Ok(started) => return Ok(started.run.id),
                Err(error) => error,
            };
            failures += 1;
            if !error.is_passing()
                || error.failure.retry_at.is_some()
                || failures == FOLLOW_UP_TRIES
            {
                return self.despite(error).await;
            }
            tokio::time::sleep(self.api.pause(failures, None)).await;
            if let Some(id) = self.made_run().await? {
                return Ok(id.run);
            }
        }
    }

    /// The run that was started although its request failed, or else that failure.
    async fn despite(&self, error: Error) -> Result<String, Failure> {
        let may_have_arrived = error.code == "agent_id_conflict"
            || matches!(error.failure.kind, FailureKind::Unavailable | FailureKind::Protocol);
        if may_have_arrived && let Some(id) = self.made_run().await? {
            return Ok(id.run);
        }
        Err(error.failure)
    }

    async fn agent(&self) -> Result<Option<Agent>, Error> {
        match self.api.call(Endpoint::Agent(&self.agent), None).await {
            Err(error) if error.code == "agent_not_found" => Ok(None),
            found => found.map(Some),
        }
    }

    fn message(&self) -> Value {
        let mut json = json!({"prompt": {"text": self.turn.prompt}});
        if let Some(model) = &self.turn.model {
            json["model"] = json!({"id": model});
        }
        json
    }

    fn id(&self, run: String) -> Result<RunId, Failure> {
        vet_id(&run)?;
        Ok(RunId { agent: self.agent.clone(), run })
    }

    async fn about_to_ask(&self, after: Option<String>) {
        self.record(Stage::Asking { after: after.clone() }).await;
        self.after.get_or_init(|| after);
    }

    async fn record(&self, stage: Stage) {
        let conversation = Conversation { id: self.agent.clone(), state: json!(stage) };
        self.reporter.report(Progress::Conversation(conversation)).await;
        // The supervisor hands every report to its observer before it lets the turn go on.
        tokio::task::yield_now().await;
    }
}

/// The entry of `repos` for a job's `URL` or `URL#ref`.
fn repository(given: Option<&str>) -> Result<Value, Failure> {
    let invalid = |cause: &str| {
        FailureKind::Invalid
            .because(cause)
            .advise("Set `repository` to a URL like https://github.com/owner/name, or URL#branch")
    };
    let given = given.ok_or_else(|| invalid("a cloud agent cannot see local files"))?;
    let (url, reference) = given.split_once('#').unwrap_or((given, ""));
    match Url::parse(url) {
        Ok(parsed)
            if parsed.scheme() == "https"
                && parsed.username().is_empty()
                && parsed.password().is_none() => {}
        _ => return Err(invalid("the repository is not an https URL without a user or password")),
    }
    Ok(match reference {
        "" => json!({"url": url}),
        _ => json!({"url": url, "startingRef": reference}),
    })
}
