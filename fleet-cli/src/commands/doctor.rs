//! `fleet doctor`.

use anyhow::Result;
use console::style;
use fleet::{AccountHealth, AccountQuota, Billing, Fleet, Freshness, QuotaState};

use crate::{
    exit::Exit,
    output::{Stdout, one_line},
};

/// Check each account, and say how to mend it
///
/// It spends nothing. It exits with 1 if some account is unusable, and 69 if all are.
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
        let accounts = fleet.health(&self.names).await?;
        let quotas = fleet.quotas(&self.names, Freshness::Now).await?;
        let mut stdout = Stdout::default();
        if self.json {
            stdout.json(&accounts)?;
        } else {
            accounts
                .iter()
                .zip(&quotas)
                .try_for_each(|(health, quota)| stdout.styled(report(health, quota)))?;
        }
        Ok(match accounts.iter().filter(|account| account.error.is_some()).count() {
            0 => Exit::Ok,
            broken if broken == accounts.len() => Exit::NeedsPerson,
            _ => Exit::Failed,
        })
    }
}

fn report(health: &AccountHealth, quota: &AccountQuota) -> String {
    let name = style(&health.account).bold();
    if let Some(failure) = &health.error {
        return format!("{} {name}  {}", style("✗").red(), one_line(&failure.message));
    }
    let login = health.login.clone().unwrap_or_default();
    let metered = login.billing.or(quota.quota.billing) == Some(Billing::Metered);
    let facts = [
        Some(health.vendor.clone()).filter(|vendor| *vendor != health.account),
        login.version,
        login.identity,
        metered.then(|| "metered".into()),
    ];
    let facts = one_line(&facts.into_iter().flatten().collect::<Vec<_>>().join(", "));
    let mut caveat = match (quota.state, &quota.reason) {
        (QuotaState::Unknown, Some(why)) => format!("\n  quota unknown: {}", one_line(why)),
        (_, Some(why)) => format!("\n  {}", one_line(why)),
        (QuotaState::Exhausted, None) => {
            "\n  out of quota; `fleet quota` says until when".to_owned()
        }
        _ => String::new(),
    };
    if let Some(limit) = &health.shell_limit {
        caveat += &format!("\n  {}", one_line(limit));
    }
    format!("{} {name}  {facts}{}", style("✓").green(), style(caveat).dim())
}
