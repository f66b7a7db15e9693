//! What a person can do about each group of rows, as a title, a sentence and a command.

use std::borrow::Borrow;

use fleet::{
    FailureKind, Hint, Report,
    report::{Cause, Group, Row},
};

use crate::advice::for_command_line;

pub(super) fn title(group: &Group) -> String {
    let title = match group.cause {
        Cause::Account => "An account needs mending",
        Cause::Setup => return "The setup failed".to_owned(),
        Cause::Unchecked => return "Could not be checked".to_owned(),
        Cause::Question => return "Asked a question".to_owned(),
        Cause::Blocked => return "Needed more access".to_owned(),
        Cause::Check => return "Did not pass the check".to_owned(),
        Cause::Conflict => "Conflicts with what landed",
        Cause::BreaksTip => "Fails beside what landed",
        Cause::LeftOut => "Left out of the merge",
        Cause::Uncommitted => "Left work that is on no branch",
        Cause::CutShort => "Cut short",
        Cause::Interrupted => "Interrupted",
        Cause::Waiting => "Waiting for an account",
        Cause::Skipped => return "Skipped".to_owned(),
        Cause::NotStarted => "Not started",
        _ => "Failed",
    };
    match group.kind {
        Some(kind) => format!("{title} ({kind})"),
        None => title.to_owned(),
    }
}

/// It holds only fleet's own words, in which backticks mark what is to be typed.
pub(super) fn sentence(report: &Report, group: &Group) -> String {
    let again = if report.on_cluster {
        "the batch's own command".to_owned()
    } else {
        format!("`{} resume {}`", program(report), report.batch)
    };
    let sentence: &str = match (group.cause, &group.hint) {
        (Cause::Account, _) => &format!("Mend the account, and then continue with {again}"),
        (Cause::Setup, _) => &format!("Run {again} with a `--setup` that works"),
        (Cause::Unchecked, _) => {
            &format!("If `--check` is at fault, run {again} with another. Otherwise resume the job")
        }
        (Cause::Question, _) => "Answer, and the job goes on through its check",
        (Cause::Blocked, Some(hint @ (Hint::Access(_) | Hint::Network | Hint::Tools))) => {
            return for_command_line(hint) + ".";
        }
        (Cause::Blocked, _) => "Continue it with the access that it needs",
        (Cause::Check, _) => {
            "Look at the work with `fleet show JOB --diff`, and say what to change"
        }
        (Cause::Conflict | Cause::BreaksTip, _) => {
            "Its own branch still has the work. A merge with more repairs sends it back on the new tip"
        }
        (Cause::LeftOut, _) => "Merge again once the cause is mended",
        (Cause::Uncommitted, _) => {
            "The job's notes say where the work is. Take it from there, or have it done again"
        }
        (Cause::CutShort, _) => "Continue it from where it got to",
        (Cause::Waiting, _) => &format!("After the reset, {again} continues it"),
        (Cause::Interrupted | Cause::NotStarted, _) => &format!("Continue it with {again}"),
        (Cause::Skipped, _) => &format!(
            "Once the jobs that it comes after are ok, {again} runs it; after 12 hours, with `--retry-failed`"
        ),
        _ => &format!("With `--retry-failed`, {again} runs it again"),
    };
    format!("{sentence}.")
}

/// Whether each row has a command of its own, as opposed to one for the whole group.
pub(super) fn is_for_each_row(group: &Group) -> bool {
    !matches!(
        group.cause,
        Cause::Account
            | Cause::Conflict
            | Cause::BreaksTip
            | Cause::LeftOut
            | Cause::Waiting
            | Cause::Skipped
            | Cause::NotStarted
    )
}

/// The command for some of a group's `rows`, of which there is at least one.
pub(super) fn command(report: &Report, group: &Group, rows: &[impl Borrow<Row>]) -> String {
    let fleet = program(report);
    let batch = &report.batch;
    let for_job = |job: &str| match (group.cause, group.kind, &group.hint) {
        _ if report.on_cluster => for_job_on_cluster(group, job),
        (Cause::Question, ..) => format!("{fleet} resume {job} 'YOUR ANSWER'"),
        (Cause::Check, ..) => format!("{fleet} resume {job} 'WHAT TO CHANGE'"),
        (Cause::Blocked, _, Some(Hint::Access(access))) => {
            format!("{fleet} resume {job} --access {access}")
        }
        (Cause::Blocked, _, Some(Hint::Network)) => format!("{fleet} resume {job} --network"),
        (_, Some(FailureKind::Budget), _) => format!("{fleet} resume {job} --budget AMOUNT"),
        (Cause::Uncommitted, ..) => format!("{fleet} resume {job} 'WHAT TO DO AGAIN'"),
        (Cause::CutShort | Cause::Interrupted | Cause::Unchecked, ..) => {
            format!("{fleet} resume {job}")
        }
        (Cause::Failed | Cause::Blocked, ..) => format!("{fleet} logs {job}"),
        _ => format!("{fleet} show {job}"),
    };
    match (group.cause, rows) {
        _ if report.on_cluster && !is_for_each_row(group) => {
            format!("fleet-cluster status {batch}")
        }
        (Cause::Account, _) => format!("{fleet} doctor"),
        (Cause::Waiting, _) => format!("{fleet} quota"),
        (Cause::Skipped, _) => format!("{fleet} jobs --batch {batch} --status skipped"),
        (Cause::NotStarted, _) => format!("{fleet} jobs --batch {batch} --status not_started"),
        (Cause::Conflict | Cause::BreaksTip, _) => {
            let used = report.merge.as_ref().map_or(0, |merge| merge.repairs_used);
            format!("{} --repairs {}", merge(report), used + fleet::Options::DEFAULT_REPAIRS)
        }
        (Cause::LeftOut, _) => merge(report),
        (_, [row]) => for_job(&row.borrow().job),
        _ => {
            let jobs = Vec::from_iter(rows.iter().map(|row| row.borrow().job.as_str()));
            format!("for job in {}; do {}; done", jobs.join(" "), for_job("$job"))
        }
    }
}

fn for_job_on_cluster(group: &Group, job: &str) -> String {
    let resume = format!("fleet-cluster resume {job}");
    match (group.cause, &group.hint) {
        (Cause::Question, _) => format!("{resume} 'YOUR ANSWER'"),
        (Cause::Check, _) => format!("{resume} 'WHAT TO CHANGE'"),
        (Cause::Uncommitted, _) => format!("{resume} 'WHAT TO DO AGAIN'"),
        (Cause::Blocked, Some(Hint::Access(access))) => {
            format!("{resume} 'Go on' --access {access}")
        }
        (Cause::Blocked, Some(Hint::Network)) => format!("{resume} 'Go on' --network"),
        (Cause::CutShort | Cause::Unchecked, _) => format!("{resume} 'Go on'"),
        _ => format!("fleet-cluster wait {job} --json"),
    }
}

/// The command that merges the batch, into the same branch as before if there was one.
pub(super) fn merge(report: &Report) -> String {
    let branch = report.merge.as_ref().map_or("BRANCH", |merge| &merge.branch);
    let branch = shlex::try_quote(branch).unwrap_or_default();
    let merge = format!("{} merge {} --into {branch}", program(report), report.batch);
    if report.on_cluster {
        format!("fleet-cluster fetch {} && {merge}", report.batch)
    } else {
        merge
    }
}

pub(super) fn program(report: &Report) -> &'static str {
    if report.simulated { "fleet --simulate" } else { "fleet" }
}
