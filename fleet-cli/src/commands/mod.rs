//! The commands, a file each.

pub(crate) mod batch;
mod batches;
mod completions;
mod doctor;
mod init;
mod jobs;
mod login;
mod logs;
mod mcp;
mod merge;
mod models;
mod page;
mod pause;
mod prune;
mod quota;
pub(crate) mod report;
mod resume;
mod route;
pub(crate) mod run;
mod show;
pub(crate) mod stop;
mod top;
mod usage;
mod wait;

use anyhow::Result;

use crate::{context::Context, exit::Exit};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Run(run::Args),
    Resume(resume::Args),
    Batch(batch::Args),
    Batches(batches::Args),
    Pause(pause::Args),
    Merge(merge::Args),
    Report(report::Args),
    Route(route::Args),
    Quota(quota::Args),
    Models(models::Args),
    Usage(usage::Args),
    Init(init::Args),
    Login(login::Args),
    Doctor(doctor::Args),
    Top(top::Args),
    Jobs(jobs::Args),
    Show(show::Args),
    Logs(logs::Args),
    Wait(wait::Args),
    Stop(stop::Args),
    Prune(prune::Args),
    Mcp(mcp::Args),
    Completions(completions::Args),
}

impl Command {
    pub(crate) async fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Run(args) => args.run(context).await,
            Self::Resume(args) => args.run(context).await,
            Self::Batch(args) => args.run(context).await,
            Self::Batches(args) => context.with_fleet(async |fleet| args.run(fleet).await).await,
            Self::Pause(args) => context.with_fleet(async |fleet| args.run(fleet).await).await,
            Self::Merge(args) => context.with_fleet(async |fleet| args.run(fleet).await).await,
            Self::Report(args) => args.run(context).await,
            Self::Route(args) => context.with_fleet(async |fleet| args.run(fleet).await).await,
            Self::Quota(args) => context.with_fleet(async |fleet| args.run(fleet).await).await,
            Self::Models(args) => context.with_fleet(async |fleet| args.run(fleet).await).await,
            Self::Usage(args) => context.with_fleet(async |fleet| args.run(fleet).await).await,
            Self::Init(args) => args.run(context),
            Self::Login(args) => args.run(context).await,
            Self::Doctor(args) => context.with_fleet(async |fleet| args.run(fleet).await).await,
            Self::Jobs(args) => context.with_fleet(async |fleet| args.run(fleet).await).await,
            Self::Show(args) => context.with_fleet(async |fleet| args.run(fleet).await).await,
            Self::Logs(args) => context.with_fleet(async |fleet| args.run(fleet).await).await,
            Self::Wait(args) => context.with_fleet(async |fleet| args.run(fleet).await).await,
            Self::Stop(args) => context.with_fleet(async |fleet| args.run(fleet).await).await,
            Self::Prune(args) => args.run(context).await,
            Self::Top(args) => context.with_fleet(async |fleet| args.run(fleet).await).await,
            Self::Mcp(args) => args.run(context).await,
            Self::Completions(args) => args.run(),
        }
    }
}
