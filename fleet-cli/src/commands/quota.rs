//! `fleet quota`.

use anyhow::Result;
use console::{Color, style};
use fleet::{AccountQuota, Billing, Fleet, Freshness, QuotaState, Spend, Window};

use crate::{
    exit::Exit,
    output::{self, Gauge, Stdout, dollars, one_line},
};

/// Show each account's windows, and when they reset
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  fleet quota\n  fleet quota cursor --refresh --json\n  fleet quota claude --lift"
)]
pub(crate) struct Args {
    #[command(flatten)]
    survey: Survey,
    /// Lift every hold on these accounts, as after buying more, and ask the vendors again
    #[arg(long)]
    lift: bool,
}

/// Which accounts to report on, and how.
#[derive(clap::Args)]
pub(super) struct Survey {
    /// Accounts or vendors [default: all in the config]
    names: Vec<String>,
    /// The same, as other commands take them
    #[arg(long, value_name = "NAMES", value_delimiter = ',', hide = true)]
    prefer: Vec<String>,
    /// Ask the vendors now, however recent the stored answer is
    #[arg(long)]
    refresh: bool,
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
}

impl Survey {
    pub(super) fn names(&self) -> Vec<String> {
        [&self.names[..], &self.prefer].concat()
    }

    pub(super) fn freshness(&self) -> Freshness {
        if self.refresh { Freshness::Now } else { Freshness::Recent }
    }
}

impl Args {
    pub(crate) async fn run(self, fleet: &Fleet) -> Result<Exit> {
        let names = self.survey.names();
        let mut freshness = self.survey.freshness();
        if self.lift {
            fleet.lift_holds(&names).await?;
            freshness = Freshness::Now;
        }
        let accounts = fleet.quotas(&names, freshness).await?;
        let mut stdout = Stdout::default();
        if self.survey.json {
            return stdout.json(&accounts).map(|()| Exit::Ok);
        }
        let windows = || accounts.iter().flat_map(|account| &account.quota.windows);
        let label_width =
            windows().map(|window| window.label.chars().count()).max().unwrap_or_default();
        let bar_width =
            output::width().map_or(20, |width| width.saturating_sub(label_width + 46).clamp(5, 30));
        for account in &accounts {
            stdout.styled(heading(account))?;
            for window in &account.quota.windows {
                stdout.styled(window_line(window, label_width, bar_width))?;
            }
            details(account)
                .try_for_each(|detail| stdout.line(&format!("  {}", one_line(&detail))))?;
        }
        Ok(Exit::Ok)
    }
}

fn heading(account: &AccountQuota) -> String {
    let state = match account.state {
        QuotaState::Ok => style("ok").green(),
        QuotaState::Exhausted => style("exhausted").red(),
        QuotaState::Held => style("held").red(),
        _ => style("unknown").yellow(),
    };
    let facts = [
        Some(account.vendor.clone()).filter(|vendor| *vendor != account.account),
        account.quota.plan.clone(),
        (account.quota.billing == Some(Billing::Metered)).then(|| "metered".to_owned()),
        (account.running > 0).then(|| format!("{} running", account.running)),
        account.read_at.map(|at| format!("read {}", output::ago(at))),
        account.quota.source.as_ref().map(|source| format!("from {source}")),
    ];
    let facts = one_line(&facts.into_iter().flatten().collect::<Vec<_>>().join(", "));
    format!("{}  {state}  {}", style(&account.account).bold(), style(facts).dim())
}

fn window_line(window: &Window, label_width: usize, bar_width: usize) -> String {
    let gauge = Gauge::new(window, bar_width);
    let colour = gauge.colour([Color::Green, Color::Yellow, Color::Red]);
    let bar = style("█".repeat(gauge.filled)).fg(colour);
    let label = one_line(&window.label);
    let rest = style("░".repeat(gauge.empty)).dim();
    let reset =
        window.resets_at.map(|at| format!("  resets {}", output::when(at))).unwrap_or_default();
    format!("  {label:label_width$}  {bar}{rest} {:>3}%{reset}", gauge.percent)
}

fn details(account: &AccountQuota) -> impl Iterator<Item = String> {
    let spend = |what: &str, spend: Spend| {
        let limit = spend.limit_usd.map(|limit| format!(" of {}", dollars(limit)));
        format!("{what}: {}{}", dollars(spend.used_usd), limit.unwrap_or_default())
    };
    let quota = &account.quota;
    let next_try = if account.reason.is_some() { account.until } else { None };
    let lines = [
        quota.included.map(|included| spend("included", included)),
        quota.on_demand.map(|on_demand| spend("on demand", on_demand)),
        quota.balance.as_ref().map(|it| format!("balance: {:.2} {}", it.amount, it.currency)),
        (quota.bills_overage == Some(true)).then(|| "a full window goes on, and bills".to_owned()),
        account.reason.clone(),
        next_try.map(|at| format!("next try at {}, or sooner with `--lift`", output::when(at))),
    ];
    lines.into_iter().flatten()
}
