//! `fleet merge`, and what `fleet batch --into` shares with it.

use anyhow::Result;
use fleet::{
    BatchRun, FailureKind, Fleet, Halt, Landing, LeftOutCause, Merge, MergeRequest, internal::text,
};

use crate::{
    exit::Exit,
    interrupts::Interrupts,
    options::Persistence,
    output::{self, Stdout, one_line},
};

/// The most rows that are named as left out. `--json` has them all.
const ROWS_SHOWN: usize = 20;

/// Gather a batch's work on one branch, with a commit for each job
///
/// The branch only ever moves to a commit that passes the check, and is never one that is checked
/// out. Work that conflicts, or that fails only beside other work, goes back to its job for a repair,
/// which spends quota. What cannot be repaired is left out, and the rest lands.
///
/// Run again, it adds only what is new.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet merge logging --into migrate/logging
  fleet merge b-4f2 --into migrate/logging --check 'cargo test' --repairs 0")]
pub(crate) struct Args {
    /// The batch's name or id
    batch: String,
    /// The branch, which is made at the batch's base if it is not there
    #[arg(long, value_name = "BRANCH")]
    into: String,
    /// A shell command that the branch must pass, or '' [default: the batch's, if it has no values]
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// How many repairs a job may have in all, for this branch [default: the job's own]
    #[arg(long, value_name = "N")]
    repairs: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    persistence: Persistence,
}

impl Args {
    pub(crate) async fn run(self, fleet: &Fleet) -> Result<Exit> {
        let mut request = request(&self.into, &self.persistence);
        if let Some(command) = &self.check {
            request = request.check(command);
        }
        if let Some(repairs) = self.repairs {
            request = request.repairs(repairs);
        }
        let mut interrupts = Interrupts::listen()?;
        let merge = tokio::select! {
            merge = fleet.merge(&self.batch, request) => merge?,
            signal = interrupts.next() => return Ok(interrupted(signal)),
        };
        warn_of_the_rest(&merge);
        if self.json {
            Stdout::default().json(&merge)?;
        } else {
            Stdout::default().line(&summary(&merge))?;
        }
        Ok(exit_of(&merge))
    }
}

pub(super) fn request(branch: &str, persistence: &Persistence) -> MergeRequest {
    let mut request = MergeRequest::new(branch).on_note(|text| output::note(text));
    if let Some(wait) = persistence.wait {
        request = request.wait(wait);
    }
    if let Some(retries) = persistence.retries {
        request = request.retries(retries);
    }
    request
}

/// Merges a batch that has just ended with `exit`, unless a person ended it. stdout is the batch's.
pub(super) async fn after_batch(
    run: &mut BatchRun,
    mut request: MergeRequest,
    exit: Exit,
    interrupts: &mut Interrupts,
) -> Result<Exit> {
    let is_signal = matches!(exit, Exit::Interrupted | Exit::Terminated | Exit::ClosedPipe);
    if is_signal || matches!(run.halt(), Some(Halt::Stopped | Halt::Drained | Halt::Paused)) {
        return Ok(exit);
    }
    // A batch that has halted starts no more jobs, and a repair is one.
    if run.halt().is_some() {
        request = request.repairs(0);
    }
    let merged = tokio::select! {
        merged = run.merge(request) => merged,
        signal = interrupts.next() => return Ok(interrupted(signal)),
    };
    let of_merge = match merged {
        Ok(merge) => {
            warn_of_the_rest(&merge);
            output::note(summary(&merge));
            let is_not_ok = |row: &fleet::MergedRow| {
                matches!(
                    row.landing,
                    fleet::Landing::LeftOut { cause: fleet::LeftOutCause::NotOk, .. }
                )
            };
            if merge.rows.iter().any(is_not_ok) {
                output::note(format!(
                    "`fleet resume {}` merges the jobs that are ok by then",
                    run.info().id
                ));
            }
            exit_of(&merge)
        }
        // It is no usage error by now, since jobs have run.
        Err(error) => {
            output::error(format!(
                "the merge is unfinished: {}",
                crate::advice::on_error(&error.into())
            ));
            Exit::Failed
        }
    };
    Ok(if exit == Exit::Ok { of_merge } else { exit })
}

/// How the merge that a batch was given with `--into` has ended. Without one, all is well.
pub(super) async fn exit_of_own(fleet: &Fleet, batch: &str) -> Result<Exit> {
    if fleet::internal::merged_into(fleet, batch).await?.is_none() {
        return Ok(Exit::Ok);
    }
    let Some(merge) = fleet.last_merge(batch).await?.filter(|it| it.finished_at.is_some()) else {
        output::error(format!("the merge is unfinished; `fleet resume {batch}` continues it"));
        return Ok(Exit::Failed);
    };
    output::note(summary(&merge));
    warn_of_the_rest(&merge);
    Ok(exit_of(&merge))
}

fn interrupted(signal: Exit) -> Exit {
    output::warn("the merge was stopped; the same command continues it");
    signal
}

fn summary(merge: &Merge) -> String {
    let count =
        |is_so: fn(&Landing) -> bool| merge.rows.iter().filter(|it| is_so(&it.landing)).count();
    let landed = count(|landing| matches!(landing, Landing::Landed { .. }));
    let mut parts = vec![format!("{landed} landed")];
    if merge.added != landed {
        parts[0] += &format!(" ({})", text::count(merge.added, "new commit"));
    }
    let unchanged = count(|landing| *landing == Landing::Unchanged);
    for (rows, how) in [(unchanged, "changed nothing"), (merge.left_out().count(), "left out")] {
        if rows > 0 {
            parts.push(format!("{rows} {how}"));
        }
    }
    let place = match &merge.tip {
        Some(tip) => format!("{} is at {}", merge.branch, &tip[..12]),
        None => format!("{} was not made", merge.branch),
    };
    format!("{place}: {}; {}", parts.join(", "), text::count(merge.checks as usize, "check"))
}

/// Says what is not on the branch, and why.
fn warn_of_the_rest(merge: &Merge) {
    let mut lines = Vec::new();
    for row in &merge.rows {
        let Landing::LeftOut { cause, evidence } = &row.landing else { continue };
        if *cause == LeftOutCause::Undecided && merge.error.is_some() {
            continue;
        }
        let value = row.input.values().find_map(|value| value.as_str());
        let name = match row.id.as_deref().or(value) {
            Some(name) => format!("{} ({})", row.job, text::clip(name, 80)),
            None => row.job.clone(),
        };
        let evidence = one_line(evidence);
        let end = text::tail(&evidence, 300);
        let cut = if end.len() < evidence.len() { "…" } else { "" };
        lines.push(one_line(&format!("left out {name}: {cause}: {cut}{end}")));
    }
    lines.iter().take(ROWS_SHOWN).for_each(output::warn);
    if lines.len() > ROWS_SHOWN {
        output::warn(format!("and {} more", lines.len() - ROWS_SHOWN));
    }
    if let Some(failure) = &merge.error {
        output::error(format!("the merge is unfinished: {failure}"));
    }
}

fn exit_of(merge: &Merge) -> Exit {
    match &merge.error {
        Some(failure) if failure.kind != FailureKind::Invalid => Exit::of_failure(failure),
        _ if merge.is_complete() => Exit::Ok,
        _ => Exit::Failed,
    }
}
