//! `fleet doctor`.

use anyhow::Result;
use console::{StyledObject, style};
use fleet::{AccountCheckup, Checkup, Finding, Fleet};

use crate::{
    exit::Exit,
    output::{self, Stdout, one_line},
};

/// Check each account and this machine, and say how to mend them
///
/// It spends nothing. It exits with 1 if some account is unusable, and 69 if all are. A
/// warning, marked `!`, does not change the exit code.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleet doctor\n  fleet doctor cursor --json")]
pub(crate) struct Args {
    /// Accounts or vendors [default: all in the config]
    names: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) async fn run(self, fleet: &Fleet) -> Result<Exit> {
        let Checkup { accounts, shared, .. } = fleet.checkup(&self.names).await?;
        let mut stdout = Stdout::default();
        if self.json {
            stdout.json(&accounts)?;
            for finding in shared.iter().filter(|finding| !finding.is_ok) {
                output::warn(format!("{}: {}", finding.subject, one_line(&finding.message)));
            }
        } else {
            accounts.iter().try_for_each(|account| stdout.styled(report(account)))?;
            for Finding { subject, is_ok, message, .. } in &shared {
                stdout.styled(line(mark(*is_ok), subject, message))?;
            }
        }
        Ok(match accounts.iter().filter(|account| account.health.error.is_some()).count() {
            0 => Exit::Ok,
            broken if broken == accounts.len() => Exit::NeedsPerson,
            _ => Exit::Failed,
        })
    }
}

fn report(account: &AccountCheckup) -> String {
    let AccountCheckup { health, metered, warnings, shell_limit_is_shared, .. } = account;
    if let Some(failure) = &health.error {
        return line(style("✗").red(), &health.account, &failure.message);
    }
    let login = health.login.clone().unwrap_or_default();
    let facts = [
        Some(health.vendor.clone()).filter(|vendor| *vendor != health.account),
        login.version,
        login.identity,
        metered.then(|| "metered".into()),
    ];
    let facts = facts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let mut caveats = warnings.clone();
    if !shell_limit_is_shared {
        caveats.extend(health.shell_limit.clone());
    }
    let mut report = line(mark(caveats.is_empty()), &health.account, &facts);
    for caveat in caveats {
        report += &format!("\n  {}", one_line(&caveat));
    }
    report
}

fn mark(is_ok: bool) -> StyledObject<&'static str> {
    if is_ok { style("✓").green() } else { style("!").yellow() }
}

fn line(mark: StyledObject<&str>, subject: &str, text: &str) -> String {
    format!("{mark} {}  {}", style(subject).bold(), one_line(text))
}
