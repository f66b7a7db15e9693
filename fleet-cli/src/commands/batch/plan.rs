//! `fleet batch --plan`.

use anyhow::Result;
use fleet::{Plan, PlanShare, Unused, internal::text};
use jiff::Timestamp;

use crate::{
    exit::Exit,
    output::{self, Stdout},
};

pub(super) fn show(plan: &Plan, json: bool) -> Result<Exit> {
    let mut stdout = Stdout::default();
    if json {
        return stdout.json(plan).map(|()| Exit::Ok);
    }
    let now: usize = plan.accounts.iter().map(|share| share.now).sum();
    let later: usize = plan.accounts.iter().map(|share| share.later).sum();
    let counts = [
        (plan.done, "done already"),
        (plan.skipped, "would be skipped"),
        (now, "fit now"),
        (later, "wait for a reset"),
        (plan.unplaced, "cannot run until a person acts"),
    ];
    let parts: Vec<_> = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} {what}"))
        .collect();
    stdout.line(&format!("{}: {}", text::count(plan.jobs, "job"), parts.join(", ")))?;
    if let Some(by) = plan.by {
        let is_missed = plan.unplaced > 0 || plan.finishes_at.is_some_and(|at| at > by);
        let verdict = if is_missed { ", which would be missed" } else { "" };
        stdout.line(&format!("\nWith the deadline of {}{verdict}:", output::when(by)))?;
    }
    show_forecast(&mut stdout, &plan.accounts, plan.finishes_at, &plan.unused)?;
    if let Some(quickest) = &plan.quickest {
        stdout.line("\nAs quickly as it can be done, with `--by none`:")?;
        show_forecast(&mut stdout, &quickest.accounts, quickest.finishes_at, &quickest.unused)?;
    }
    if !plan.guesses.is_empty() {
        stdout.line(&format!("This forecast guesses:\n  {}", plan.guesses.join("\n  ")))?;
    }
    Ok(Exit::Ok)
}

fn show_forecast(
    stdout: &mut Stdout,
    shares: &[PlanShare],
    finishes_at: Option<Timestamp>,
    unused: &[Unused],
) -> Result<()> {
    if !shares.is_empty() {
        let row = |share: &PlanShare| {
            vec![share.account.clone(), share.now.to_string(), share.later.to_string()]
        };
        output::table(&["ACCOUNT", "NOW", "AFTER A RESET"], shares.iter().map(row))?;
    }
    if let Some(at) = finishes_at {
        stdout.line(&format!("They would be done by about {}.", output::when(at)))?;
    }
    for Unused { account, window, percent, resets_at, .. } in unused {
        let window = output::one_line(window);
        let at = output::when(*resets_at);
        stdout.line(&format!(
            "{percent}% of {account}'s {window} window would expire unused at {at}."
        ))?;
    }
    Ok(())
}
