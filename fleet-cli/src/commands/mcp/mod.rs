//! `fleet mcp`. The client is trusted no more than a job file is.

mod jobs;
mod params;
mod reply;
mod server;

use std::io::IsTerminal;

use anyhow::{Context, Result};
use fleet::{Access, Fleet, Options};
use jobs::Jobs;
use rmcp::{ServiceExt, service::ServerInitializeError, transport::stdio};
use server::Server;

use crate::{
    exit::{Exit, usage},
    interrupts::Interrupts,
    options::{JobFlags, Persistence},
    output,
};

/// Serve fleet to an agent, as an MCP server on stdio
///
/// The agent can read quota, and hand work to other accounts and models. The job options here are
/// the most that it may ask for. Without them it gets read access, in this folder and those below.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  claude mcp add fleet -- fleet mcp
  codex mcp add fleet -- fleet mcp --prefer cursor --access edit")]
pub(crate) struct Args {
    #[command(flatten)]
    persistence: Persistence,
    #[command(flatten)]
    job: JobFlags,
}

impl Args {
    pub(crate) async fn run(self, fleet: &Fleet) -> Result<Exit> {
        let jobs = Jobs::default();
        let server = Server::new(fleet.clone(), granted(self.job)?, self.persistence, jobs.clone());
        if std::io::stdin().is_terminal() {
            output::note(
                "waiting for an MCP client on stdin; `fleet mcp --help` says how to add one",
            );
        }
        let mut interrupts = Interrupts::listen()?;
        let exit = tokio::select! {
            served = serve(server) => served.map(|()| Exit::Ok),
            signal = interrupts.next() => Ok(signal),
        };
        tokio::select! {
            () = jobs.stop_all() => exit,
            signal = interrupts.next() => Ok(signal),
        }
    }
}

/// What the flags grant. The config's default access and folder are for the user's own jobs.
fn granted(flags: JobFlags) -> Result<Options> {
    let mut granted = Options::from(flags);
    granted.access.get_or_insert(Access::Read);
    granted.network.get_or_insert(false);
    let folder = granted.cwd.take().unwrap_or_else(|| ".".into());
    let real = dunce::canonicalize(&folder)
        .map_err(|error| usage(format!("cannot work in {}: {error}", folder.display())))?;
    granted.cwd = Some(real);
    Ok(granted)
}

async fn serve(server: Server) -> Result<()> {
    match server.serve(stdio()).await {
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        started => Ok(started
            .context("the client did not open an MCP session")?
            .waiting()
            .await
            .map(drop)?),
    }
}
