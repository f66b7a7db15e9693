//! Cursor, through `cursor-agent acp`. The account, its models and its quota are those of print mode.

mod denials;
mod errors;
mod relay;

use std::sync::Arc;

use async_trait::async_trait;
use denials::Denials;
use errors::{explain, program_text};
use fleet_core::{
    Access, Billing, Catalog, Failure, FailureKind, Hint, Quota, Tool,
    adapter::{Adapter, Answer, Capabilities, Launch, Login, Reporter, Turn},
};

use super::{
    cli::{Attendance, Cli},
    models::AUTO,
    quota,
};
use crate::{
    Profile, Vendor,
    transport::acp::{self, Client, Dialect, Quirks, Setup, Sharing},
};

pub(crate) const VENDOR: Vendor = Vendor {
    name: "cursor-acp",
    program: None,
    adapter: |profile| Arc::new(CursorAcp::new(profile)),
    ..super::VENDOR
};

pub(crate) const QUIRKS: Quirks =
    Quirks { sign_in: None, terminate: true, program_text, ..Quirks::NONE };

/// What it says alike for a bad key and for no network.
const NO_SERVICES: &str = "Failed to initialize session services";

/// An account at Cursor, driven through `cursor-agent acp`. The default is the CLI's own login.
///
/// [`Cursor`](crate::Cursor) starts sooner and reports tokens, so it is the usual choice.
pub struct CursorAcp {
    cli: Cli,
    meter: quota::Meter,
    client: Client,
}

crate::debug::opaque!(CursorAcp);

impl Default for CursorAcp {
    fn default() -> Self {
        Self::new(Profile::default())
    }
}

impl CursorAcp {
    /// The account that `profile` describes.
    pub fn new(profile: Profile) -> Self {
        let meter = quota::Meter::new(profile.clone(), quota::Runner::Cli);
        Self { cli: Cli::new(profile), meter, client: Client::new(&QUIRKS) }
    }
}

/// The turn as its requests for permission are judged: below `full`, all but its folder is denied.
///
/// Cursor asks before a read only where that would cross the user's or the team's read boundary.
fn within_its_folder(turn: &Turn) -> Turn {
    let mut turn = turn.clone();
    if turn.access != Access::Full {
        turn.deny.extend(turn.cwd.ancestors().last().map(Into::into));
    }
    turn
}

/// The account, as it runs one model.
struct Running<'a> {
    profile: &'a Profile,
    model: &'a str,
}

impl Dialect for Running<'_> {
    fn profile(&self) -> &Profile {
        self.profile
    }

    fn explain(&self, _: Option<u16>, message: &str) -> Option<Failure> {
        explain(self.profile, message, self.model)
    }
}

#[async_trait]
impl Adapter for CursorAcp {
    fn vendor(&self) -> &str {
        VENDOR.name
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            effort: true,
            deny_paths: true,
            signs_in: false,
            quota_interval: Some(quota::INTERVAL),
            billing: Some(Billing::Plan),
            default_model: Some(AUTO),
            routing_models: &[AUTO],
            ..acp::capabilities()
        }
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        super::refuse_tool_lists(turn)?;
        let (model, note) = tokio::select! {
            chosen = self.cli.choose_model(turn) => chosen?,
            stopped = reporter.stopping() => return Err(stopped),
        };
        let dialect = Running { profile: &self.cli.profile, model: &model };
        // The session would name the model by an id of its own, which no catalog has.
        let mut turn = turn.clone();
        turn.model = Some(model.clone());
        let denials = Denials::from_now(turn.access);
        let answering = within_its_folder(&turn);
        let resumed = turn.resume.as_ref().map(|chat| chat.id.clone()).unwrap_or_default();
        loop {
            let prepared = self.cli.prepare(&turn, Attendance::Nobody, &[]).await?;
            let mut setup = Setup {
                launch: prepared.launch.clone(),
                // The model is a setting of the whole process.
                sharing: Sharing::Sole,
                // Over ACP, ask mode has been seen to write files, and plan mode has not.
                mode: Some(if turn.access == Access::Read { "plan" } else { "agent" }),
                state: prepared.handle(resumed.clone()).state,
                notes: Vec::from_iter(note.clone()),
                ..Setup::default()
            };
            setup.launch.args(["--model", &model, "acp"]);
            let correct = |tool: &mut Tool| {
                prepared.relabel(tool);
                denials.mark(tool);
            };
            let (client, dialect, answering) = (&self.client, &dialect, &answering);
            let run =
                |reporter| async move { client.run(dialect, setup, answering, &reporter).await };
            match relay::correcting(reporter, correct, run).await {
                Err(failure) if self.cli.drops_a_flag(&prepared, &failure) => {}
                Err(failure) if failure.message.contains(NO_SERVICES) => {
                    let outage = FailureKind::Unavailable.because(failure.message);
                    return Err(self.cli.login().await.err().unwrap_or(outage));
                }
                result => return result,
            }
        }
    }

    async fn quota(&self) -> Result<Quota, Failure> {
        self.meter.read(self.cli.plan()).await
    }

    async fn refresh_quota(&self) -> Result<Quota, Failure> {
        self.meter.forget_refusals();
        self.quota().await
    }

    async fn models(&self) -> Result<Catalog, Failure> {
        Ok(self.cli.models().await)
    }

    async fn login(&self) -> Result<Login, Failure> {
        self.cli.login().await
    }

    async fn interactive(&self, _: &Turn) -> Result<Launch, Failure> {
        Err(FailureKind::Invalid
            .because("Cursor's own interface cannot open a conversation that was held over ACP")
            .hinting(Hint::Resume))
    }

    fn secrets(&self) -> Vec<String> {
        self.cli.profile.secrets()
    }

    async fn close(&self) {
        self.client.close().await;
    }
}
