//! `fleet show`.

use anyhow::Result;
use console::style;
use fleet::{Fleet, JobDetail, Outcome, internal::text};

use super::jobs::coloured;
use crate::{
    exit::Exit,
    output::{self, Stdout, dollars, one_line, safe, took},
};

/// Show a job's outcome, and why it ran where it did
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  fleet show k3f9a2\n  fleet show k3f --diff\n  fleet show k3f --json | jq .attempts"
)]
pub(crate) struct Args {
    /// The job's id, or the start of it
    job: String,
    /// Print what a worktree job has changed, as a patch
    #[arg(long, conflicts_with = "json")]
    diff: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) async fn run(self, fleet: &Fleet) -> Result<Exit> {
        if self.diff {
            return print_diff(&fleet.diff(&self.job).await?).map(|()| Exit::Ok);
        }
        let job = fleet.show(&self.job).await?;
        let mut stdout = Stdout::default();
        if self.json {
            return stdout.json(&job).map(|()| Exit::Ok);
        }
        stdout.styled(format_args!(
            "{}  {}",
            style(&job.summary.job).bold(),
            coloured(job.summary.state)
        ))?;
        let facts = facts(&job).into_iter().chain(job.outcome.iter().flat_map(results));
        let rows = facts.filter_map(|(name, value)| {
            Some(vec![style(name).dim().to_string(), one_line(&value?)])
        });
        stdout.styled(output::columns(&[], rows, None))?;

        let mut section = |title: &str, body: &str| match body.trim_end() {
            "" => Ok(()),
            body => stdout.styled(format_args!("\n{}\n{}", style(title).bold(), safe(body))),
        };
        let attempts = job.attempts.iter().zip(1_usize..).map(|(attempt, number)| {
            let ended = attempt.error.map_or("ok", |kind| kind.as_str());
            let account = one_line(&attempt.account);
            let took = took(attempt.duration_ms);
            let why = one_line(&attempt.reason);
            let step =
                match job.outcome.as_ref().and_then(|outcome| outcome.attempts.get(number - 1)) {
                    Some(attempt) if attempt.step != fleet::Step::Task => {
                        format!(" ({})", attempt.step)
                    }
                    _ => String::new(),
                };
            format!("{number}. {account}{step}: {ended} after {took}\n   {why}\n")
        });
        section("Attempts", &attempts.collect::<String>())?;
        section("Prompt", &text::clip(&job.summary.prompt, 2000))?;
        let check = job.outcome.as_ref().and_then(|outcome| outcome.check.as_ref());
        section("Check", check.map_or("", |check| &check.output))?;
        section("Answer", job.outcome.as_ref().map_or("", |outcome| &outcome.text))
            .map(|()| Exit::Ok)
    }
}

fn print_diff(patch: &str) -> Result<()> {
    match patch.strip_suffix('\n') {
        Some(lines) => Stdout::default().line(lines)?,
        None => output::note("the job has changed nothing"),
    }
    Ok(())
}

type Fact = (&'static str, Option<String>);

fn facts(JobDetail { summary, options, waiting, .. }: &JobDetail) -> Vec<Fact> {
    vec![
        ("id", summary.id.clone()),
        ("batch", summary.batch.clone()),
        ("batch name", summary.batch_name.clone()),
        ("submitted", Some(output::ago(summary.created_at))),
        ("folder", options.cwd.as_ref().map(|cwd| cwd.display().to_string())),
        ("access", Some(options.access.unwrap_or_default().to_string())),
        ("account", summary.account.clone()),
        ("waiting", waiting.clone()),
    ]
}

fn results(outcome: &Outcome) -> Vec<Fact> {
    let usage = outcome.usage.map(|usage| {
        let fleet::Usage { input, output, cache_read, cache_write } = usage;
        format!(
            "{input} in, {output} out, {cache_read} read from cache, {cache_write} written to it"
        )
    });
    let cost = outcome.cost.map(|cost| {
        let how = if cost.billed { "billed" } else { "covered by the plan" };
        format!("{} ({}, {how})", dollars(cost.usd), cost.source)
    });
    let mut facts = vec![
        ("model", outcome.model.clone()),
        ("conversation", outcome.conversation.clone()),
        ("took", Some(took(outcome.duration_ms))),
        ("tokens", usage),
        ("cost", cost),
        (
            "changed",
            outcome
                .changed
                .as_ref()
                .map(|files| if files.is_empty() { "nothing".into() } else { files.join(", ") }),
        ),
        ("branch", outcome.branch.clone()),
        (
            "check",
            outcome.check.as_ref().map(|check| {
                let result = match check.passed {
                    Some(true) => "passed",
                    Some(false) => "failed",
                    None => "could not tell",
                };
                format!("{result}, after {}", text::count(check.runs as usize, "run"))
            }),
        ),
        ("error", outcome.error.as_ref().map(|failure| format!("{}: {failure}", failure.kind))),
    ];
    facts.extend(outcome.notes.iter().map(|note| ("note", Some(note.clone()))));
    facts
}
