//! Google's Gemini CLI, over ACP.

mod account;
mod logs;
mod policy;
mod project;
mod retries;
mod shell;
mod telemetry;
mod user_rules;

use std::sync::Arc;

use account::Account;
use async_trait::async_trait;
use fleet_core::{
    Access, Billing, Catalog, Failure, FailureKind, Scope,
    adapter::{Adapter, Answer, Capabilities, Launch, Login, Reporter, Turn},
};

use crate::{
    Profile, Vendor,
    account::{credentials, logins},
    transport::{
        acp::{
            self, Client, Counting, Cut, DeadServer, Dialect, Quirks, Replies, SessionRef, Setup,
            SideChannel,
        },
        pool::Lifespan,
    },
    turn::{classify, version::LeastVersion},
};

const PROGRAM: &str = "gemini";

pub(crate) const VENDOR: Vendor = Vendor {
    program: Some(PROGRAM),
    credentials: credentials::GEMINI,
    login_files: logins::gemini_files,
    // It has no command for that, and asks when it starts.
    sign_in: Some(|profile| Account::read(profile).launch(&profile.neutral_dir()?)),
    sign_in_note: Some("sign in when Gemini asks, and then leave it with /quit"),
    ..Vendor::new("gemini", |profile| Arc::new(Gemini::new(profile)))
};

pub(crate) const QUIRKS: Quirks = Quirks {
    // Older releases report neither tokens nor retries.
    least_version: Some(LeastVersion { program: PROGRAM, version: "0.72.0" }),
    sign_in: Some("Run `gemini` and sign in, or set the account's `api_key_env`"),
    // It cannot close a session, and each one keeps about 7 MB.
    lifespan: Lifespan { turns: 60, ..Lifespan::DEFAULT },
    terminate: true,
    counting: Some(Counting {
        input_includes_cache: true,
        output_includes_thinking: false,
        cumulative: false,
    }),
    signal_in_thought: retries::signal,
    refusals: &["Path not in workspace", "Tool execution for"],
    runs_shim: true,
    ..Quirks::NONE
};

/// An account at Google, driven through `gemini --acp`. The default is the CLI's own login.
pub struct Gemini {
    profile: Profile,
    client: Client,
    billing: Billing,
}

crate::debug::opaque!(Gemini);

impl Default for Gemini {
    fn default() -> Self {
        Self::new(Profile::default())
    }
}

impl Gemini {
    /// The account that `profile` describes.
    pub fn new(profile: Profile) -> Self {
        Self { billing: Account::read(&profile).billing(), profile, client: Client::new(&QUIRKS) }
    }

    fn setup(&self, account: &Account, turn: &Turn) -> Result<Setup, Failure> {
        let mut launch = account.launch(&self.profile.neutral_dir()?)?;
        launch.args(["--acp", "--approval-mode=default"]);
        // The relaunch only raises Node's heap limit, at the price of a second process.
        launch.env("GEMINI_CLI_NO_RELAUNCH", "true").env("NO_BROWSER", "true");
        let withheld = policy::apply(account, turn, &mut launch)?;
        if turn.mcp.is_some() || turn.access != Access::Full {
            // An empty list would allow every server.
            let names = turn.mcp.iter().flat_map(|servers| servers.keys()).map(String::as_str);
            let names = names.chain(["fleet-none"]);
            launch.args(names.map(|name| format!("--allowed-mcp-server-names={name}")));
        }
        let mut setup = Setup::enforced(launch, turn);
        let masked = project::mask_env_file(account, turn, &mut setup.launch);
        setup.notes.extend(project::contain(account, turn, &mut setup.launch)?);
        if let Some(shell) = &turn.shell {
            shell::apply(&self.profile, shell, &masked, &mut setup.launch)?;
        }
        setup.notes.extend(withheld);
        Ok(Setup { session_mcp: true, note_folders: vec![account.folder().join("tmp")], ..setup })
    }
}

#[async_trait]
impl Dialect for Gemini {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn open_side_channel(&self, turn: &Turn, launch: &mut Launch) -> Result<SideChannel, Failure> {
        logs::open(&Account::read(&self.profile), turn, launch).map(SideChannel::Logs)
    }

    async fn cut(&self, session: SessionRef<'_>, replies: Replies<'_>) -> Option<Cut> {
        let SideChannel::Logs(folder) = session.side_channel else { return None };
        logs::cut(folder.path(), session.id, replies).await
    }

    async fn dead_server(&self, session: SessionRef<'_>) -> Option<DeadServer> {
        let SideChannel::Logs(folder) = session.side_channel else { return None };
        logs::dead_server(folder.path())
    }

    fn explain(&self, status: Option<u16>, message: &str) -> Option<Failure> {
        if message == retries::UNFINISHED {
            return Some(FailureKind::Protocol.because("the model's replies break off unfinished"));
        }
        // Most errors are the provider's JSON body, as it came.
        let body: serde_json::Value = serde_json::from_str(message).unwrap_or_default();
        let message = body["error"]["message"].as_str().unwrap_or(message);
        // A 404 for an unknown model is passed on as a 500.
        let unknown_model = message.contains("entity was not found");
        classify::failure(&self.profile, if unknown_model { Some(404) } else { status }, message)
    }
}

#[async_trait]
impl Adapter for Gemini {
    fn vendor(&self) -> &str {
        VENDOR.name
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            billing: Some(self.billing),
            routing_models: &["auto"],
            ..acp::enforced_capabilities()
        }
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        let account = Account::read(&self.profile);
        account.vet_overage(turn)?;
        let setup = self.setup(&account, turn)?;
        let turn = &*shell::exempt_servers(&self.profile, turn);
        self.client.run(self, setup, turn, reporter).await.map_err(|failure| {
            // Aliases such as `auto` and `pro` draw on other names' quota.
            match turn.model.as_deref().filter(|model| model.starts_with("gemini-")) {
                Some(model)
                    if failure.kind == FailureKind::Quota
                        && failure.message.contains("on this model") =>
                {
                    failure.only(Scope::only([model]))
                }
                _ => failure,
            }
        })
    }

    async fn models(&self) -> Result<Catalog, Failure> {
        let account = Account::read(&self.profile);
        Ok(self.client.probe(self, |turn| self.setup(&account, turn)).await?.catalog)
    }

    async fn login(&self) -> Result<Login, Failure> {
        let account = Account::read(&self.profile);
        let login = self.client.probe(self, |turn| self.setup(&account, turn)).await?.login;
        Ok(Login { billing: Some(account.billing()), identity: account.method, ..login })
    }

    async fn interactive(&self, turn: &Turn) -> Result<Launch, Failure> {
        let launch = Account::read(&self.profile).launch(&turn.cwd)?;
        Ok(acp::for_a_terminal(launch, turn, "--resume"))
    }

    fn secrets(&self) -> Vec<String> {
        self.profile.secrets()
    }

    async fn close(&self) {
        self.client.close().await;
    }
}
