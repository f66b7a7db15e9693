//! `fleet batch --plan`.

use anyhow::Result;
use fleet::{Plan, internal::text};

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
    if !plan.accounts.is_empty() {
        let row = |share: &fleet::PlanShare| {
            vec![share.account.clone(), share.now.to_string(), share.later.to_string()]
        };
        output::table(&["ACCOUNT", "NOW", "AFTER A RESET"], plan.accounts.iter().map(row))?;
    }
    if let Some(at) = plan.finishes_at {
        stdout.line(&format!("They would be done by about {}.", output::when(at)))?;
    }
    if !plan.guesses.is_empty() {
        stdout.line(&format!("This forecast guesses:\n  {}", plan.guesses.join("\n  ")))?;
    }
    Ok(Exit::Ok)
}
