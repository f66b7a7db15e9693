//! The contract between fleet and a vendor.
//!
//! An adapter starts a turn and translates what comes back. Deadlines, the transcript, retries,
//! guards and the store are handled above it, once for all vendors.

mod capabilities;
mod launch;
mod reporter;
mod turn;

pub use async_trait::async_trait;
pub use capabilities::{Capabilities, Support, ToolControl};
pub use launch::Launch;
pub use reporter::{Inbox, Message, Progress, Reporter};
use serde::Serialize;
use serde_json::Value;
pub use tokio_util::sync::CancellationToken;
pub use turn::{Conversation, McpServer, Turn};

use crate::{Billing, Catalog, Failure, FailureKind, Quota};

/// One account at one vendor.
#[async_trait]
pub trait Adapter: Send + Sync + 'static {
    /// The vendor's name.
    fn vendor(&self) -> &str;

    /// What this account can do. Routing sends it no job that needs more.
    fn capabilities(&self) -> Capabilities;

    /// Runs one turn, reporting as it goes.
    ///
    /// Once [`Reporter::stopping`] resolves, end the turn in the vendor's clean way and return any
    /// failure. A few seconds later the future is dropped, which must leave nothing running.
    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure>;

    /// Reads the account's quota. A failure means "unknown"; its `retry_at` puts off the next read.
    async fn quota(&self) -> Result<Quota, Failure> {
        Err(FailureKind::Invalid.because("this vendor reports no quota"))
    }

    /// Reads the quota for a person who has just asked for it, so a refusal that the adapter
    /// remembers, such as a keychain's, is put to the test again.
    async fn refresh_quota(&self) -> Result<Quota, Failure> {
        self.quota().await
    }

    /// Lists the account's models. An empty list means that any name is passed on.
    async fn models(&self) -> Result<Catalog, Failure> {
        Ok(Catalog::default())
    }

    /// Checks, without spending anything, that the account could run a job.
    async fn login(&self) -> Result<Login, Failure> {
        Ok(Login::default())
    }

    /// Checks that the vendor's [own sandbox](crate::confinement::Commands::OwnSandbox) starts on this machine.
    async fn check_sandbox(&self) -> Result<(), Failure> {
        Ok(())
    }

    /// The command that opens a turn's conversation in the vendor's own interface.
    async fn interactive(&self, _turn: &Turn) -> Result<Launch, Failure> {
        Err(FailureKind::Invalid.because("this vendor has no interactive interface"))
    }

    /// Values that must never appear in any output, such as the account's API key.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }

    /// Ends the processes that were kept for later turns.
    async fn close(&self) {}
}

/// The end of a turn that went well.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    /// The closing message. The default is the text reported since the last tool call.
    pub text: Option<String>,
    /// The structured answer, where the vendor gives it apart from the text.
    pub data: Option<Value>,
    /// The branch that a remote agent pushed.
    pub branch: Option<String>,
}

/// The state of a working login.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Login {
    /// Who is signed in, or by what means.
    pub identity: Option<String>,
    /// The version of the vendor's program.
    pub version: Option<String>,
    /// Who pays.
    pub billing: Option<Billing>,
}
