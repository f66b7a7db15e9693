//! `fleet resume`.

use std::path::Path;

use anyhow::{Context as _, Result};
use fleet::{Fleet, Request};

use super::{batch::Resumption, run::Invocation};
use crate::{
    context::Context,
    exit::{Exit, usage},
    options::with_job_flags,
    platform::Signals,
};

/// Send another message in a job's conversation, or continue a batch
///
/// It keeps the job's account, folder, model and access, unless an option says otherwise. With
/// --prefer, the conversation is handed over to another account. With no message, a job that did not
/// get to its end is continued. A message to a job that is running waits for its end, unless you give --now.
///
/// A batch goes on as it was given, from any folder and with no file, and every outcome is printed.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet resume k3f9a2 \"Now list the risks\"
  fleet resume --last --access edit \"Make those changes\"
  fleet resume k3f --prefer codex \"Carry on\"
  fleet resume k3f --now \"Leave the tests alone\"
  fleet resume --last --interactive
  fleet resume nightly --retry-failed --detach")]
pub(crate) struct Args {
    /// A job's id, a batch's id or name, or the start of an id
    #[arg(required_unless_present_any = ["last", "conversation"])]
    job: Option<String>,
    /// The message; `-` reads it from stdin
    #[arg(conflicts_with_all = ["last", "conversation"])]
    message: Option<String>,
    /// Continue the newest job of this folder; give only the message
    #[arg(long)]
    last: bool,
    /// Have the message reach the turn that is running, and print that job's answer
    #[arg(long, conflicts_with_all = with_job_flags(&["interactive", "conversation", "events"]))]
    now: bool,
    /// Send the message in a copy of the conversation, and leave the job as it is
    #[arg(long, conflicts_with_all = ["interactive", "conversation", "now"])]
    fork: bool,
    /// Open the conversation in the vendor's own interface
    #[arg(short, long, conflicts_with_all = ["message", "conversation", "json", "events", "detach"])]
    interactive: bool,
    /// The account that has the conversation to adopt
    #[arg(long, requires = "conversation", conflicts_with = "prefer")]
    account: Option<String>,
    /// Adopt a conversation that fleet did not start, by the vendor's id; give only the message
    #[arg(long, value_name = "ID", requires = "account", conflicts_with = "last")]
    conversation: Option<String>,
    #[command(flatten)]
    how: Invocation,
    #[command(flatten)]
    of_batch: Resumption,
}

impl Args {
    pub(crate) async fn run(mut self, context: &Context) -> Result<Exit> {
        let names_job = !self.last && self.conversation.is_none();
        let (named, message) = if names_job { (self.job, self.message) } else { (None, self.job) };
        let message = self.how.job(context, message)?;
        context
            .with_fleet(async |fleet| {
                if let Some(batch) = &named
                    && fleet::internal::is_batch(fleet, batch).await?
                {
                    if !message.prompt.is_empty()
                        || self.fork
                        || self.interactive
                        || self.now
                        || self.how.events
                    {
                        return Err(not_for_batch(batch));
                    }
                    return self.of_batch.run(context, fleet, batch, &self.how).await;
                }
                if self.of_batch.is_given() {
                    return Err(usage("a flag that was given is only for a batch"));
                }
                if let Some((account, conversation)) = self.account.zip(self.conversation) {
                    let adopt = |message| Request::adopt(account, conversation, message);
                    return self.how.follow(context, fleet, message, adopt).await;
                }
                let job = match named {
                    Some(job) => job,
                    None => newest(fleet, message.options.cwd.as_deref()).await?,
                };
                if self.fork {
                    let fork = |message| Request::fork(job, message);
                    return self.how.follow(context, fleet, message, fork).await;
                }
                if self.interactive {
                    return open(fleet, &job).await;
                }
                if self.now {
                    if message.prompt.is_empty() {
                        return Err(usage("--now needs a message"));
                    }
                    if let Some(told) = steer(fleet, &job, &message.prompt).await? {
                        return await_answer(context, fleet, &told, &self.how).await;
                    }
                }
                self.how
                    .follow(context, fleet, message, |message| Request::resume(job, message))
                    .await
            })
            .await
    }
}

fn not_for_batch(batch: &str) -> anyhow::Error {
    usage(format!(
        "`{batch}` is a batch, which takes no message and has no conversation or events; `fleet jobs --batch {batch}` lists its jobs"
    ))
}

/// Gives a message to the job of this conversation that is at work, if any is, and says which.
pub(super) async fn steer(
    fleet: &Fleet,
    job: &str,
    message: &str,
) -> fleet::Result<Option<String>> {
    while let Some(active) = fleet.active_job(job).await? {
        if fleet.steer(&active, message).await? {
            return Ok(Some(active));
        }
    }
    Ok(None)
}

async fn await_answer(
    context: &Context,
    fleet: &Fleet,
    job: &str,
    how: &Invocation,
) -> Result<Exit> {
    if how.detach {
        let id =
            if how.json { serde_json::json!({"job": job}).to_string() } else { job.to_owned() };
        return context.announce(&id).map(|()| Exit::Ok);
    }
    crate::output::note(format!("job {job} has the message; waiting for its answer"));
    super::wait::for_job(fleet, job, how.json).await
}

/// Never a job of another folder, whose access would be to files that the user is not thinking of.
async fn newest(fleet: &Fleet, folder: Option<&Path>) -> Result<String> {
    fleet::internal::newest_job_near(fleet, folder.unwrap_or(Path::new("."))).await?.ok_or_else(|| {
        usage("no job has been run in this folder; `fleet jobs` lists all, and `fleet resume JOB` continues one")
    })
}

async fn open(fleet: &Fleet, job: &str) -> Result<Exit> {
    let mut conversation = fleet.interactive(job).await?;
    // Ctrl-C is the vendor's to handle, and must not make us let go of the conversation.
    let _signals = Signals::listen()?;
    let status = conversation.command.status().context("cannot open the vendor's interface")?;
    if let Some(note) = conversation.close().await? {
        eprintln!("{note}");
    }
    Ok(if status.success() { Exit::Ok } else { Exit::Failed })
}
