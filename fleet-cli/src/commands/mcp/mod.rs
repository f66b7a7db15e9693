//! `fleet mcp`. The client is trusted no more than a job file is.

mod batches;
mod jobs;
mod keeper;
mod params;
mod reply;
mod server;
mod work;

use std::{io::IsTerminal, time::Duration};

use anyhow::{Context as _, Result};
use fleet::{Access, Fleet, Options, internal::time::parse_duration};
use jobs::Jobs;
use keeper::Keeper;
use rmcp::{ServiceExt, service::ServerInitializeError, transport::stdio};
use server::Server;
use work::Terms;

use crate::{
    context::Context,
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
  codex mcp add fleet -- fleet mcp --prefer cursor --access edit
  claude mcp add fleet -- fleet mcp --access edit --setup 'npm ci' --check 'npm test'")]
pub(crate) struct Args {
    /// The longest that a call waits before it gives the job's id; keep it under the client's limit
    #[arg(long, value_name = "DURATION", default_value = "50s", value_parser = parse_duration)]
    reply_within: Duration,
    #[command(flatten)]
    persistence: Persistence,
    #[command(flatten)]
    job: JobFlags,
}

impl Args {
    pub(crate) async fn run(self, context: &Context) -> Result<Exit> {
        context.with_agents_fleet(async |fleet| self.run_with(context, fleet).await).await
    }

    async fn run_with(self, context: &Context, fleet: &Fleet) -> Result<Exit> {
        let terms = Terms { granted: granted(self.job)?, persistence: self.persistence };
        if context.is_detached() {
            return keeper::serve(fleet, &terms).await;
        }
        let keeper =
            if context.forgets() { Keeper::InServer } else { Keeper::Apart(Default::default()) };
        let jobs = Jobs::default();
        let server = Server::new(fleet.clone(), terms, jobs.clone(), keeper, self.reply_within);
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
