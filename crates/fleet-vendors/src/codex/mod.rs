//! Codex, as one `app-server` process with a thread for each turn.

mod account;
mod failure;
mod quota;
mod sandbox;
mod server;
mod setup;
mod stream;
mod strict;
mod thread;

use std::{pin::pin, sync::Arc, time::Duration};

use async_trait::async_trait;
use fleet_core::{
    Access, Billing, Catalog, Failure, FailureKind, Model, Quota, Speed,
    adapter::{
        Adapter, Answer, Capabilities, Launch, Login, Progress, Reporter, Support, ToolControl,
        Turn,
    },
    confinement::Commands,
    text,
};
use fleet_process::suspension::timeout;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use self::{server::Server, thread::Thread};
use crate::{
    Profile, Vendor,
    account::{credentials, logins},
    transport::pool::{Checkout, Lifespan, Pool},
    turn::{
        retry::{self, FailedTry},
        version::LeastVersion,
    },
};

const QUOTA_INTERVAL: Duration = Duration::from_mins(1);
const STOP_GRACE: Duration = Duration::from_secs(2);
const PROBE_LIMIT: Duration = Duration::from_secs(30);
/// Older releases do not take a turn's own permission profile.
const LEAST_VERSION: LeastVersion = LeastVersion { program: "codex", version: "0.160.0" };

pub(crate) const VENDOR: Vendor = Vendor {
    program: Some("codex"),
    credentials: credentials::CODEX,
    login_files: logins::codex_files,
    sign_in: Some(account::sign_in),
    ..Vendor::new("codex", |profile| Arc::new(Codex::new(profile)))
};

/// An account that runs Codex: a ChatGPT plan or an API key.
pub struct Codex {
    profile: Profile,
    servers: Pool<(), Server>,
    /// Set once the sandbox has been seen to start on this machine.
    sandbox_works: OnceCell<()>,
}

crate::debug::opaque!(Codex);

impl Default for Codex {
    fn default() -> Self {
        Self::new(Profile::default())
    }
}

impl Codex {
    /// The account that `profile` describes.
    pub fn new(profile: Profile) -> Self {
        Self { profile, servers: Pool::new(Lifespan::DEFAULT), sandbox_works: OnceCell::new() }
    }

    /// What a turn reports when the CLI prints `output`, and how it ends. For tests and fuzzing.
    #[doc(hidden)]
    pub fn replay(&self, output: &[u8]) -> (Vec<Progress>, Option<Result<Answer, Failure>>) {
        let (mut stream, mut progress) = (stream::Stream::default(), Vec::new());
        let end = output.split(|&byte| byte == b'\n').find_map(|line| {
            let mut message: Value = serde_json::from_slice(line).ok()?;
            let params = message.get_mut("params")?.take();
            match stream.read(message["method"].as_str()?, params, &mut progress)? {
                stream::Signal::End(end) => {
                    Some(end.map_err(|error| error.classify(&self.profile)))
                }
                _ => None,
            }
        });
        (progress, end)
    }

    async fn server(&self) -> Result<Checkout<(), Server>, Failure> {
        self.servers.checkout((), Server::start(&self.profile)).await
    }

    async fn open_thread<'a>(&'a self, turn: &'a Turn) -> Result<Thread<'a>, Failure> {
        let server = self.server().await?;
        if sandbox::is_needed(turn) {
            self.sandbox_works.get_or_try_init(|| sandbox::check(&self.profile, &server)).await?;
        }
        Thread::open(&self.profile, server, turn).await
    }

    /// Runs the turn on one server.
    async fn attempt(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, FailedTry> {
        let mut open = pin!(self.open_thread(turn));
        let mut thread = tokio::select! {
            thread = &mut open => thread?,
            stopped = reporter.stopping() => {
                // A thread that is on its way would otherwise stay loaded, and locked.
                drop(timeout(STOP_GRACE, open).await);
                return Err(stopped.into());
            }
        };
        thread.run(reporter).await.map_err(|failure| {
            let stale = failure.kind == FailureKind::Auth && thread.suspect_stale_login(&failure);
            FailedTry { failure, stale }
        })
    }

    async fn probe<T>(
        &self,
        ask: impl AsyncFnOnce(&Server) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let exchange = async {
            let server = self.server().await?;
            // It may hold a login that has since been replaced.
            ask(&server).await.inspect_err(|failure| {
                if failure.kind == FailureKind::Auth {
                    server.retire();
                }
            })
        };
        let result = timeout(PROBE_LIMIT, exchange).await;
        result.unwrap_or_else(|_| Err(FailureKind::Stalled.because("codex did not answer")))
    }

    async fn read_limits(&self, server: &Server) -> Result<Quota, Failure> {
        if server.billing == Billing::Metered {
            return Ok(Quota { billing: Some(Billing::Metered), ..Quota::default() });
        }
        let report =
            server.ask::<quota::Report>(&self.profile, "account/rateLimits/read", Value::Null);
        Ok(report.await?.reading())
    }
}

#[async_trait]
impl Adapter for Codex {
    fn vendor(&self) -> &str {
        VENDOR.name
    }

    fn capabilities(&self) -> Capabilities {
        let by_key = account::uses_key(&self.profile);
        Capabilities {
            read: Support::Enforced,
            edit: Support::Enforced,
            resume: true,
            steer: true,
            fork: true,
            system: true,
            schema: true,
            effort: true,
            tools: ToolControl::AllOrNone,
            mcp: true,
            deny_paths: true,
            commands: Commands::OwnSandbox,
            usage: true,
            reports_tools: true,
            streams: true,
            quota_interval: (!by_key).then_some(QUOTA_INTERVAL),
            quota_in_jobs: !by_key,
            signs_in: !by_key,
            billing: by_key.then_some(Billing::Metered),
            ..Capabilities::default()
        }
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        retry::once_if_stale(|| self.attempt(turn, reporter)).await
    }

    async fn check_sandbox(&self) -> Result<(), Failure> {
        if !cfg!(unix) {
            return Ok(());
        }
        self.probe(async |server| sandbox::check(&self.profile, server).await).await
    }

    async fn quota(&self) -> Result<Quota, Failure> {
        self.probe(async |server| self.read_limits(server).await).await
    }

    async fn models(&self) -> Result<Catalog, Failure> {
        self.probe(async |server| {
            let list = server.ask::<ModelList>(&self.profile, "model/list", json!({"limit": 500}));
            Ok(list.await?.data.into_iter().map(Model::from).collect())
        })
        .await
    }

    async fn login(&self) -> Result<Login, Failure> {
        self.probe(async |server| {
            // Only the service knows whether a stored login still works.
            let reading = match self.read_limits(server).await {
                Err(failure) if failure.kind == FailureKind::Auth => return Err(failure),
                reading => reading.unwrap_or_default(),
            };
            let identity = match reading.plan {
                Some(plan) => format!("ChatGPT {plan}"),
                None => server.identity.to_owned(),
            };
            let version = server.version.clone();
            let billing = reading.billing.or(Some(server.billing));
            Ok(Login { identity: Some(identity), version, billing })
        })
        .await
    }

    async fn interactive(&self, turn: &Turn) -> Result<Launch, Failure> {
        // The interface would use the stored login, and so another account.
        if account::uses_key(&self.profile) {
            return Err(FailureKind::Invalid
                .because("codex's own interface takes no API key from the environment")
                .advise("Give the account a `home`, and sign in there with `codex login`"));
        }
        let mut launch = account::launch(&self.profile, &turn.cwd)?;
        let sandbox = match turn.access {
            Access::Read => "read-only",
            Access::Edit => "workspace-write",
            Access::Full => "danger-full-access",
        };
        launch.args(turn.resume.is_some().then_some("resume")).args(["--sandbox", sandbox]);
        launch.args(turn.model.iter().map(|model| format!("--model={model}")));
        launch.arg("--cd").arg(&turn.cwd);
        if let Some(conversation) = &turn.resume {
            if conversation.id.starts_with('-') {
                let id = text::clip(&conversation.id, 80);
                return Err(
                    FailureKind::Invalid.because(format!("`{id}` is not a codex thread id"))
                );
            }
            launch.arg(&conversation.id);
        }
        Ok(launch)
    }

    fn secrets(&self) -> Vec<String> {
        self.profile.secrets()
    }

    async fn close(&self) {
        self.servers.close().await;
    }
}

#[derive(Deserialize)]
struct ModelList {
    data: Vec<Listed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    model: String,
    display_name: Option<String>,
    #[serde(default)]
    is_default: bool,
}

impl From<Listed> for Model {
    fn from(listed: Listed) -> Self {
        let small =
            listed.model.split('-').any(|word| ["mini", "nano", "spark", "luna"].contains(&word));
        Self {
            label: listed.display_name,
            speed: if small { Speed::Fast } else { Speed::Standard },
            default: listed.is_default,
            ..Self::new(listed.model)
        }
    }
}
