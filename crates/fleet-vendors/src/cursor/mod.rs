//! Cursor, through its CLI's print mode, over ACP, and through its cloud agents.

mod account;
#[cfg(feature = "cursor-acp")]
pub(crate) mod acp;
mod auth_info;
mod build;
mod chat;
mod cli;
#[cfg(feature = "cursor-cloud")]
pub(crate) mod cloud;
mod errors;
mod home;
mod models;
mod notes;
mod print;
mod project;
mod quota;
mod rules;
mod state;
mod stream;
mod trust;

use std::{path::Path, sync::Arc, time::Duration};

#[cfg(feature = "cursor-acp")]
pub use acp::CursorAcp;
use async_trait::async_trait;
use cli::{Attendance, Cli};
#[cfg(feature = "cursor-cloud")]
pub use cloud::CursorCloud;
use fleet_core::{
    Billing, Catalog, Failure, FailureKind, Quota,
    adapter::{
        Adapter, Answer, Capabilities, Conversation, Launch, Login, Progress, Reporter, Support,
        Turn,
    },
};
#[doc(hidden)]
pub use models::parse as parse_models;
pub use quota::{Keychain, Lookup, QuotaReport};
use quota::{Meter, Runner};
#[doc(hidden)]
pub use stream::StreamEnd;

use crate::{
    Profile, Vendor,
    account::{credentials, logins},
};

pub(crate) const VENDOR: Vendor = Vendor {
    program: Some(build::PROGRAM),
    credentials: credentials::CURSOR,
    login_files: logins::cursor::files,
    also_at: Some(build::INSTALLED),
    sign_in: Some(sign_in),
    ..Vendor::new("cursor", |profile| Arc::new(Cursor::new(profile)))
};

fn sign_in(profile: &Profile) -> Result<Launch, Failure> {
    let (mut launch, has_shared_name) = build::locate(profile, &profile.neutral_dir()?)?;
    // `agent login` might sign in to another vendor's program.
    if has_shared_name {
        launch = profile.launch(build::PROGRAM, &launch.cwd)?;
    }
    account::SignIn::of(profile)?.apply(profile, &mut launch);
    if profile.settings.home.is_some() {
        // The CLI notes who is signed in there, which must not replace the default login's note.
        launch.env(account::CONFIG_DIR, account::user_config_dir(profile));
    }
    launch.arg("login");
    Ok(launch)
}

/// An account at Cursor, driven through `cursor-agent --print`. The default is the CLI's own login.
///
/// ```no_run
/// use fleet_core::adapter::{Adapter, Turn};
/// use fleet_vendors::{Cursor, Supervisor};
///
/// # async fn example() -> Result<(), fleet_core::Failure> {
/// let cursor = Cursor::default();
/// for window in cursor.quota().await?.windows {
///     println!("{}: {}% used", window.label, window.used_percent);
/// }
/// let turn = Turn::new("Summarise this repository", "/src/app");
/// println!("{}", Supervisor::default().run(&cursor, &turn, &mut ()).await.text);
/// # Ok(())
/// # }
/// ```
pub struct Cursor {
    cli: Cli,
    meter: Meter,
}

crate::debug::opaque!(Cursor);

impl Default for Cursor {
    fn default() -> Self {
        Self::new(Profile::default())
    }
}

impl Cursor {
    /// The account that `profile` describes.
    pub fn new(profile: Profile) -> Self {
        Self { meter: Meter::new(profile.clone(), Runner::Cli), cli: Cli::new(profile) }
    }

    /// Reads the login's token from `keychain`, in place of the macOS login keychain.
    pub fn keychain(mut self, keychain: impl Keychain) -> Self {
        self.meter.set_keychain(keychain);
        self
    }

    /// Reads the quota, with the replies that it was read from. It spends nothing.
    ///
    /// `deadline` covers finding the token and every request. Past it, the failure is `Unavailable`.
    pub async fn read_quota(&self, deadline: Duration) -> Result<QuotaReport, Failure> {
        self.meter.report(deadline, self.cli.plan()).await
    }

    /// Makes an empty conversation that a turn in `cwd` can resume. It spends nothing.
    pub async fn create_chat(&self, cwd: impl AsRef<Path>) -> Result<Conversation, Failure> {
        self.cli.create_chat(cwd.as_ref()).await
    }
}

#[async_trait]
impl Adapter for Cursor {
    fn vendor(&self) -> &str {
        VENDOR.name
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            // Commands are refused at both levels, but it is not known that every other tool is.
            read: Support::Guarded,
            edit: Support::Guarded,
            resume: true,
            effort: true,
            deny_paths: true,
            usage: true,
            reports_tools: true,
            streams: true,
            quota_interval: Some(quota::INTERVAL),
            billing: Some(Billing::Plan),
            default_model: Some(models::AUTO),
            routing_models: &[models::AUTO],
            ..Capabilities::default()
        }
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        refuse_tool_lists(turn)?;
        print::run(&self.cli, turn, reporter).await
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

    async fn interactive(&self, turn: &Turn) -> Result<Launch, Failure> {
        let prepared = self.cli.prepare(turn, Attendance::Person, &[]).await?;
        if let Some(chat) = &turn.resume {
            chat::confirm(chat, &prepared.chat_home, &turn.cwd)?;
        }
        let mut launch = self.cli.for_a_terminal(&prepared);
        launch.args(["--model", &self.cli.choose_model(turn).await?.0]);
        print::describe_turn(&mut launch, turn);
        Ok(launch)
    }

    fn secrets(&self) -> Vec<String> {
        self.cli.profile.secrets()
    }
}

/// Cursor has no way to keep an agent to a list of tools or of MCP servers.
fn refuse_tool_lists(turn: &Turn) -> Result<(), Failure> {
    if turn.tools.is_none() && turn.mcp.is_none() {
        return Ok(());
    }
    Err(FailureKind::Invalid
        .because("Cursor cannot be kept to a list of tools or MCP servers")
        .advise("Leave out `tools` and `mcp`, or use another vendor"))
}

/// Reads print-mode output that arrives in `chunks`, as a turn does. It is for tests and fuzzers.
#[doc(hidden)]
pub fn replay<'a>(
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> (Vec<Progress>, Option<StreamEnd>) {
    use fleet_process::{Lines, MAX_LINE_BYTES, Split};

    let (mut lines, mut stream) = (Lines::new(MAX_LINE_BYTES), stream::Stream::default());
    let mut progress = Vec::new();
    for chunk in chunks.into_iter().map(Some).chain([None]) {
        match chunk {
            Some(chunk) => lines.space().extend_from_slice(chunk),
            None => lines.end(),
        }
        while let Some(split) = lines.advance() {
            let Split::Line(line) = split else { continue };
            let ending = stream.feed(lines.get(line));
            progress.append(&mut stream.take_progress());
            if ending.is_some() {
                return (progress, ending);
            }
        }
    }
    stream.flush();
    progress.append(&mut stream.take_progress());
    (progress, None)
}
