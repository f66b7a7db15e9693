//! `fleet batch`.

mod add;
mod destination;
mod follow;
mod input;
mod notify;
mod plan;
mod resume;

use std::{io::IsTerminal, num::NonZeroUsize, time::Duration};

use anyhow::Result;
pub use destination::BatchOutput;
use fleet::{
    Batch, BatchInfo, BatchRun, Budget, FinishedRun, Fleet, Options, Rerun,
    internal::{CommandLine, given_by, text, time::between},
};
pub(super) use follow::follow;
pub use input::BatchInput;
use jiff::Timestamp;
pub(super) use resume::Resumption;

use crate::{
    context::Context,
    exit::{Exit, usage},
    interrupts::Interrupts,
    options::{JobFlags, Persistence, as_flags, parse_count, with_job_flags},
    output,
};

/// How lately a batch must have finished for a person to be asked before it is repeated.
const RECENT: Duration = Duration::from_hours(6);

/// Those of this command's own flags that a batch has already when jobs are added to it.
const NOT_WITH_ADD: &[&str] = &[
    "output",
    "ordered",
    "jobs",
    "fresh",
    "retry_failed",
    "halt",
    "batch_budget",
    "into",
    "from",
    "by",
    "notify",
    "plan",
    "detach",
];

/// Run many jobs, and print an outcome for each
///
/// Every outcome is stored before it is printed. After a crash, a Ctrl-C or a wait that ran out, the
/// same command continues, and runs no finished job again. The first Ctrl-C lets running jobs
/// finish; the second stops them.
#[derive(clap::Args, Default)]
#[command(after_help = "Examples:
  fleet batch jobs.jsonl > results.jsonl
  fleet batch TODO.md --access edit
  fleet batch files.csv --template 'Review {{ path }}' -o results.csv
  git ls-files | fleet batch - --template 'Document {{ line }}' --access edit --workspace worktree
  fleet batch jobs.jsonl --by 08:00 --plan")]
pub(crate) struct Args {
    #[command(flatten)]
    input: BatchInput,
    #[command(flatten)]
    output: BatchOutput,
    /// How many jobs run at once [default: every slot]
    #[arg(short, long, value_name = "N", value_parser = parse_count)]
    jobs: Option<NonZeroUsize>,
    /// When the batch is wanted, like 08:00 or 8h; it then uses the cheapest quota that will do
    /// [default: none, which is as quick as it can be]
    #[arg(long, value_name = "TIME")]
    by: Option<fleet::By>,
    /// Know the batch by this name, and not by its file and folder
    #[arg(long)]
    name: Option<String>,
    /// Add these jobs to the batch of that name, under its options and template, and return
    #[arg(long, requires = "name", conflicts_with_all = with_job_flags(NOT_WITH_ADD))]
    add: bool,
    /// Start every job from a copy of this job's conversation, so that what it read is read once
    #[arg(long, value_name = "JOB")]
    from: Option<String>,
    /// Run anew, even if the last run is unfinished
    #[arg(long)]
    fresh: bool,
    /// Reopen the last run, and run again the jobs that are not ok
    #[arg(long, conflicts_with = "fresh")]
    retry_failed: bool,
    /// Start no more jobs once this many have failed
    #[arg(long, value_name = "N", value_parser = parse_count)]
    halt: Option<NonZeroUsize>,
    /// Start no more jobs once the batch has spent this, like 5m (tokens) or 20usd
    #[arg(long, value_name = "AMOUNT")]
    batch_budget: Option<Budget>,
    /// When the batch ends, merge its work into this branch, as `fleet merge` does
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// When the batch ends or needs a person, run this with the report's JSON on its stdin
    #[arg(long, value_name = "COMMAND")]
    notify: Option<String>,
    /// Forecast the batch, and run nothing
    #[arg(long)]
    plan: bool,
    /// Print the batch's id, and go on in the background
    #[arg(short, long, conflicts_with = "plan")]
    detach: bool,
    /// Print a plan or an id as JSON; outcomes always are
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    persistence: Persistence,
    #[command(flatten)]
    job: JobFlags,
    /// The command that gave the batch, if this one resumes it.
    #[arg(skip)]
    earlier: Option<CommandLine>,
}

impl Args {
    pub(crate) async fn run(mut self, context: &Context) -> Result<Exit> {
        if self.add
            && let Some(name) = &self.name
        {
            return context.with_fleet(async |fleet| self.add_to(fleet, name).await).await;
        }
        if self.detach {
            context.detach()?;
        }
        self.input.values_for = fleet::Options::from(self.job.clone()).check;
        let batch = self.configure(self.input.read()?);
        context
            .with_fleet(async |fleet| {
                if self.plan {
                    self.check_merge(fleet, &batch).await?;
                    plan::show(&fleet.plan(batch).await?, self.json)
                } else {
                    self.execute(context, fleet, batch).await
                }
            })
            .await
    }

    fn configure(&self, batch: Batch) -> Batch {
        let rerun = if self.fresh {
            Rerun::Fresh
        } else if self.retry_failed {
            Rerun::RetryFailed
        } else {
            Rerun::Continue
        };
        let mut batch =
            batch.options(self.job.clone().into()).ordered(self.output.ordered).rerun(rerun);
        if let Some(branch) = &self.into {
            batch = batch.to_be_merged_into(branch);
        }
        if let Some(job) = &self.from {
            batch = batch.forked_from(job);
        }
        if let Some(name) = &self.name {
            batch = batch.name(name);
        }
        if let Some(jobs) = self.jobs {
            batch = batch.at_once(jobs.get());
        }
        if let Some(by) = self.by {
            batch = batch.by(by);
        }
        if let Some(failures) = self.halt {
            batch = batch.halt_after(failures.get());
        }
        if let Some(budget) = self.batch_budget {
            batch = batch.budget(budget);
        }
        if let Some(wait) = self.persistence.wait {
            batch = batch.wait(wait);
        }
        if let Some(retries) = self.persistence.retries {
            batch = batch.retries(retries);
        }
        given_by(batch, self.command_line()).on_note(|text| output::note(text))
    }

    async fn execute(&self, context: &Context, fleet: &Fleet, mut batch: Batch) -> Result<Exit> {
        self.check_merge(fleet, &batch).await?;
        let has_keys = std::io::stdin().is_terminal() || self.input.is_stdin();
        let has_person = has_keys && std::io::stderr().is_terminal();
        if has_person
            && !self.fresh
            && !self.retry_failed
            && let Some(last) = fleet.would_repeat(&batch).await?
            && (last.failures > 0 || between(last.finished_at, Timestamp::now()) < RECENT)
        {
            batch = batch.rerun(ask_how_to_repeat(last)?);
        }
        if context.simulate {
            self.output.check_empty()?;
        }
        self.output.protect_sources(fleet, &self.input, &batch).await?;

        let mut writer = self.output.open(&self.input, &[])?;
        writer.add_inputs(&batch);
        let mut interrupts = Interrupts::listen()?;
        let start = async {
            if self.detach {
                fleet.try_batch(batch).await
            } else {
                fleet.batch(batch).await.map(Ok)
            }
        };
        let started = tokio::select! {
            started = start => started?,
            signal = interrupts.next() => return Ok(signal),
        };
        let mut run = match started {
            Ok(run) => run,
            Err(id) => return self.point_to_running(context, &id),
        };
        if self.into.is_some() {
            run.expect_merge()?;
        }
        writer.begin()?;
        introduce(run.info(), self.retry_failed);
        if self.detach {
            self.announce(context, &run.info().id)?;
        }
        let prints = !self.detach || self.output.path().is_some();
        let ended = match follow(fleet, &mut run, prints.then_some(writer), &mut interrupts).await {
            Ok(exit) => self.merge(&mut run, exit, &mut interrupts).await,
            failed => failed,
        };
        if let Some(command) = &self.notify {
            let folder = self.command_line().folder;
            notify::after(&ended, fleet, &mut run, command, folder.as_ref(), &mut interrupts).await;
        }
        ended
    }

    async fn check_merge(&self, fleet: &Fleet, batch: &Batch) -> Result<()> {
        let Some(branch) = &self.into else { return Ok(()) };
        fleet.check_merge(batch, branch).await?;
        if self.input.values_for.as_deref().is_some_and(fleet::internal::has_values) {
            output::warn(format!(
                "the check names a row's values, so it can judge each job but not {branch} as a whole"
            ));
        }
        Ok(())
    }

    async fn merge(
        &self,
        run: &mut BatchRun,
        exit: Exit,
        interrupts: &mut Interrupts,
    ) -> Result<Exit> {
        let Some(branch) = &self.into else { return Ok(exit) };
        let mut request = super::merge::request(branch, &self.persistence);
        if let Some(jobs) = self.jobs {
            request = request.at_once(jobs.get());
        }
        super::merge::after_batch(run, request, exit, interrupts).await
    }

    fn point_to_running(&self, context: &Context, id: &str) -> Result<Exit> {
        let running = format!("batch {id} is already running, so nothing was started");
        if self.fresh || self.retry_failed {
            return Err(usage(format!(
                "{running}; try again after `fleet wait {id}` or `fleet stop {id}`"
            )));
        }
        output::warn(format!(
            "{running}; it keeps the jobs, options and output that it began with"
        ));
        self.announce(context, id).map(|()| Exit::Ok)
    }

    fn announce(&self, context: &Context, id: &str) -> Result<()> {
        if self.json {
            context.announce(&serde_json::json!({"batch": id}).to_string())
        } else {
            context.announce(id)
        }
    }
}

/// Asks at the terminal, even if stdin has carried the jobs.
fn ask(question: &str) -> Result<String> {
    if std::io::stdin().is_terminal() {
        return super::init::ask(question);
    }
    let terminal = console::Term::stderr();
    terminal.write_str(question)?;
    Ok(terminal.read_line()?.trim().to_lowercase())
}

fn ask_how_to_repeat(last: FinishedRun) -> Result<Rerun> {
    if last.failures == 0 {
        output::warn(format!(
            "this batch was finished {}, with every job ok",
            output::ago(last.finished_at)
        ));
        return match ask("Run it all again? [y/N] ")?.as_str() {
            "y" | "yes" => Ok(Rerun::Fresh),
            _ => Err(usage(
                "nothing was run; --fresh repeats it, and --retry-failed prints its outcomes",
            )),
        };
    }
    output::warn(format!(
        "the last run of this batch ended with {} not ok",
        text::count(last.failures, "job")
    ));
    match ask("Run [a]ll jobs again, only the [f]ailed ones, or [n]one? ")?.as_str() {
        "a" | "all" => Ok(Rerun::Fresh),
        "f" | "failed" => Ok(Rerun::RetryFailed),
        _ => Err(usage(
            "nothing was run; --fresh repeats all jobs, and --retry-failed the failed ones",
        )),
    }
}

fn introduce(info: &BatchInfo, retrying: bool) {
    let earlier = info.continues.map(|since| {
        let since = fleet::internal::time::moment(since, &jiff::ZonedDateTime::now());
        let verb = if retrying { "reopening" } else { "continuing" };
        format!("; {verb} the run begun at {since}, with {} carried over", info.carried_over)
    });
    let id = &info.id;
    let jobs = text::count(info.jobs, "job");
    let access = info.access;
    let name = info.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    output::note(format!(
        "batch {id}{name}: {jobs} with {access} access{}",
        earlier.unwrap_or_default()
    ));
    if info.remembered != Options::default() {
        output::warn(format!("keeping that run's {}", as_flags(&info.remembered)));
    }
    if let Some(budget) = info.remembered_budget {
        output::warn(format!("keeping that run's --batch-budget of {budget}"));
    }
}
